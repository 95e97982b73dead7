"""A C project in CMake's shape, whose compiles are real and short.

Sources come in libraries of 100, each with 20 headers. A source has 20 search directories, and
includes 60 of their headers in an order of its own. Half of the libraries keep their headers in a
subdirectory, as in `#include "lib/header.h"`. As with CMake, inputs have absolute paths.
"""

import random
import shutil
from pathlib import Path

SOURCES_PER_LIB = 100
HEADERS_PER_LIB = 20
HEADERS_PER_SOURCE = 60
SEARCH_DIRECTORIES = 20
LIBS_PER_APP = 10

RULES = """\
rule C_COMPILER__{name}_Debug
  depfile = $DEP_FILE
  deps = gcc
  command = {cc} $DEFINES $INCLUDES $FLAGS -MD -MT $out -MF $DEP_FILE -o $out -c $in
  description = Building C object $out

rule C_STATIC_LIBRARY_LINKER__{name}_Debug
  command = $PRE_LINK && {rm} -f $TARGET_FILE && {ar} qcs $TARGET_FILE $in && $POST_BUILD
  description = Linking C static library $TARGET_FILE
  restat = $RESTAT

"""
LINK_RULE = """\
rule C_EXECUTABLE_LINKER_Debug
  command = {cc} $FLAGS -o $TARGET_FILE $LINK_LIBRARIES
  description = Linking C executable $TARGET_FILE

"""
FLAGS = (
    "-std=gnu17 -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections "
    "-fno-semantic-interposition -Wall -Wextra -Wpedantic -Wshadow -Wcast-qual "
    "-Wimplicit-fallthrough -Wno-unused-parameter -Wno-missing-field-initializers"
)


def write(path: Path, text: str) -> None:
    """Leaves a file that exists alone, so that a project which has been built can grow."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def lib_name(lib: int) -> str:
    return f"lib{lib:04}"


def headers_of(lib: int) -> list[str]:
    joint = "/" if lib % 2 else "_"
    return [f"{lib_name(lib)}{joint}header{number:02}.h" for number in range(HEADERS_PER_LIB)]


def library(src: Path, lib: int) -> str:
    """Writes one library's sources, and returns its part of build.ninja."""
    name, rng = lib_name(lib), random.Random(lib)
    # Every library uses the first, and others that come before it or among the first twenty.
    others = [it for it in range(1, max(lib, SEARCH_DIRECTORIES)) if it != lib]
    uses = list(dict.fromkeys([lib, 0, *rng.sample(others, len(others))]))[:SEARCH_DIRECTORIES]
    foreign = [header for used in uses[1:] for header in headers_of(used)]
    includes = " ".join(f"-I{src}/{lib_name(used)}/include" for used in uses)
    order = "cmake_object_order_depends_target_"
    order_deps = " ".join(order + lib_name(used) for used in uses if used < lib) or "."
    objdir = f"{name}/CMakeFiles/{name}.dir"
    parts, objects = [f"build {order}{name}: phony || {order_deps}\n\n"], []
    for number in range(SOURCES_PER_LIB):
        source, obj = src / name / f"source{number:02}.c", f"{objdir}/source{number:02}.c.o"
        headers = headers_of(lib) + rng.sample(foreign, HEADERS_PER_SOURCE - HEADERS_PER_LIB)
        rng.shuffle(headers)
        function = "main" if (number, lib % LIBS_PER_APP) == (0, 0) else f"{name}_f{number}"
        lines = "".join(f'#include "{header}"\n' for header in headers)
        write(source, f"{lines}int {function}(void) {{ return {number}; }}\n")
        objects.append(obj)
        parts.append(
            f"build {obj}: C_COMPILER__{name}_Debug {source} || {order}{name}\n"
            f"  DEFINES = -D{name.upper()}_STATIC -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64\n"
            f"  DEP_FILE = {obj}.d\n"
            f"  FLAGS = {FLAGS}\n"
            f"  INCLUDES = {includes}\n"
            f"  OBJECT_DIR = {objdir}\n"
            f"  OBJECT_FILE_DIR = {objdir}\n\n"
        )
    archive = f"{name}/{name}.a"
    parts.append(
        f"build {archive}: C_STATIC_LIBRARY_LINKER__{name}_Debug {' '.join(objects)}\n"
        f"  OBJECT_DIR = {objdir}\n  POST_BUILD = :\n  PRE_LINK = :\n"
        f"  TARGET_FILE = {archive}\n\n"
        f"build {name}/all: phony {archive}\n\n"
    )
    return "".join(parts)


def generate(root: Path, sources: int, compiler: str) -> None:
    """Writes root/src and root/build/build.ninja. Each project is a part of every larger one."""
    if not all(c.isalnum() or c in "/._-" for c in str(root)):
        raise SystemExit(f"{root} may hold only letters, digits and / . _ -")
    src, libs = root / "src", range(sources // SOURCES_PER_LIB)
    for lib in range(max(len(libs), SEARCH_DIRECTORIES)):
        for number, header in enumerate(headers_of(lib)):
            text = f"#pragma once\nint {lib_name(lib)}_f{number}(void);\n"
            write(src / lib_name(lib) / "include" / header, text)
    tools = {"cc": shutil.which(compiler), "ar": shutil.which("ar"), "rm": shutil.which("rm")}
    rules = [LINK_RULE.format(**tools), *(RULES.format(name=lib_name(it), **tools) for it in libs)]
    manifest = ["ninja_required_version = 1.5\ninclude CMakeFiles/rules.ninja\n\n"]
    manifest += [library(src, lib) for lib in libs]
    archives, apps = [f"{lib_name(lib)}/{lib_name(lib)}.a" for lib in libs], []
    for app, first in enumerate(libs[::LIBS_PER_APP]):
        linked = " ".join(archives[first : first + LIBS_PER_APP])
        apps.append(f"bin/app{app:03}")
        manifest.append(
            f"build {apps[-1]}: C_EXECUTABLE_LINKER_Debug | {linked}\n"
            f"  FLAGS = {FLAGS}\n  LINK_LIBRARIES = {linked}\n  TARGET_FILE = {apps[-1]}\n\n"
        )
    manifest.append(f"build all: phony {' '.join(apps)}\n\ndefault all\n")
    (root / "build/CMakeFiles").mkdir(parents=True, exist_ok=True)
    (root / "build/CMakeFiles/rules.ninja").write_text("".join(rules))
    (root / "build/build.ninja").write_text("".join(manifest))
