"""How long a project of many sources takes to be ready to build: with hone, CMake and Meson."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from measure import Cost, median, options, print_header, print_row, run_command

SOURCES_IN_A_LIBRARY = 50
DEPENDENCIES = 3


def write_project(root: Path, libraries: int) -> None:
    """Each library has a directory and a build file of each kind, and lists its sources."""
    for number in range(libraries):
        name, directory = f"lib{number}", root / f"lib{number}"
        # Layers of twenty, so that dependencies are wide and not one long chain.
        below = number - number % 20 - 20
        deps = [f"lib{below + (number + step) % 20}" for step in range(DEPENDENCIES) if below >= 0]
        sources = [f"s{index}.c" for index in range(SOURCES_IN_A_LIBRARY)]
        (directory / "include").mkdir(parents=True)
        for index, source in enumerate(sources):
            (directory / source).write_text(f"int {name}_{index}(void) {{ return LEVEL; }}\n")
        loads = "".join(f'load("//{dep}/BUILD.hone", "{dep}")\n' for dep in deps)
        listed = ", ".join(deps)
        (directory / "BUILD.hone").write_text(
            f'{loads}{name} = cc_library("{name}", srcs = {sources}, defines = {{"LEVEL": 1}},'
            f' public_includes = ["include"], deps = [{listed}])\n'
        )
        (directory / "CMakeLists.txt").write_text(
            f"add_library({name} STATIC {' '.join(sources)})\n"
            f"target_compile_definitions({name} PRIVATE LEVEL=1)\n"
            f"target_include_directories({name} PUBLIC include)\n"
            f"target_link_libraries({name} PUBLIC {' '.join(deps)})\n"
        )
        (directory / "meson.build").write_text(
            f"built = static_library('{name}', {sources}, c_args: '-DLEVEL=1',"
            f" include_directories: 'include', dependencies: [{listed}])\n"
            f"{name} = declare_dependency(link_with: built,"
            f" include_directories: 'include', dependencies: [{listed}])\n"
        )
    names = [f"lib{number}" for number in range(libraries)]
    (root / "main.c").write_text("int main(void) { return 0; }\n")
    (root / "BUILD.hone").write_text(
        f'project("big")\nprint("evaluated")\nentered = [subdirectory(it) for it in {names}]\n'
        f'cc_binary("app", srcs = ["main.c"], deps = [entered[-1].{names[-1]}])\n'
    )
    (root / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(big C)\n"
        + "".join(f"add_subdirectory({name})\n" for name in names)
        + f"add_executable(app main.c)\ntarget_link_libraries(app {names[-1]})\n"
    )
    (root / "meson.build").write_text(
        "project('big', 'c')\n"
        + "".join(f"subdir('{name}')\n" for name in names)
        + f"executable('app', 'main.c', dependencies: {names[-1]})\n"
    )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--sources", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--build", action="store_true", help="also build it, and then again")
    given = parser.parse_args()
    hone, tools = str(given.hone.with_name("hone")), given.ninja.parent
    source, build = given.scratch / "source", given.scratch / "build"
    libraries = given.sources // SOURCES_IN_A_LIBRARY
    write_project(source, libraries)

    cmake = [str(tools / "cmake"), "-GNinja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    commands = {
        "CMake": [*cmake, "-DCMAKE_BUILD_TYPE=Debug", "-B", str(build)],
        "Meson": [str(tools / "meson"), "setup", "--buildtype=debug", str(build)],
        "hone": [hone, "configure", "--mode", "debug", "-B", str(build)],
    }
    variables = {"CC": f"clang{given.llvm}", "PATH": f"{tools}:{os.environ['PATH']}"}
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(given.rounds):
        for name, command in commands.items():
            for directory in (build, Path(os.environ["HONE_CACHE_DIR"])):
                shutil.rmtree(directory, ignore_errors=True)
            costs[name].append(run_command(command, source, variables))
            compiles = len(json.loads((build / "compile_commands.json").read_text()))
            if compiles != libraries * SOURCES_IN_A_LIBRARY + 1:
                raise SystemExit(f"{name} has {compiles} compiles")

    own = median(costs["hone"])
    print_header(f"{given.sources} sources", "Wall s", "CPU s", "Wall, over hone's")
    for name, cost in ((name, median(rounds)) for name, rounds in costs.items()):
        print_row(name, f"{cost.wall:.2f}", f"{cost.cpu:.2f}", f"{cost.wall / own.wall:.1f}")

    again = [hone, "build" if given.build else "configure", "--mode", "debug", "-B", str(build)]
    run_command(again, source, variables)
    said = subprocess.run(again, cwd=source, env=os.environ | variables, capture_output=True)
    if said.returncode != 0 or b"evaluated" in said.stderr:
        raise SystemExit("a build with nothing to do has evaluated the build files")
    idle = median([run_command(again, source, variables) for _ in range(7)])
    print(f"\n`hone {again[1]}` with nothing to do: {idle.wall:.3f} s, and no Starlark evaluated")


if __name__ == "__main__":
    main()
