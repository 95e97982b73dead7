"""A synthetic Ninja project in CMake's shape.

Sources come in libraries of 100, each with 20 headers. A source depends on 60 headers, known only
through a depfile. Commands are cp and cat, so a build measures the build tool and not a compiler.
As with CMake, inputs have absolute paths.
"""

import os
import random

SOURCES_PER_LIB = 100
HEADERS_PER_LIB = 20
HEADERS_PER_SOURCE = 60
LIBS_PER_APP = 10

# The ':' builtin keeps the flags in the command line at no cost.
RULES = """\
rule CXX_COMPILER__{name}_Release
  depfile = $DEP_FILE
  deps = gcc
  command = : $DEFINES $INCLUDES $FLAGS && cp $in.d $DEP_FILE && cp $in $out
  description = Building CXX object $out

rule CXX_STATIC_LIBRARY_LINKER__{name}_Release
  command = $PRE_LINK && cat $in > $TARGET_FILE && $POST_BUILD
  description = Linking CXX static library $TARGET_FILE
  restat = $RESTAT

"""
LINK_RULE = """\
rule CXX_EXECUTABLE_LINKER_Release
  command = : $FLAGS && cat $in $LINK_LIBRARIES > $TARGET_FILE
  description = Linking CXX executable $TARGET_FILE

"""
FLAGS = (
    "-O2 -g -DNDEBUG -std=gnu++20 -fPIC -fvisibility=hidden -fvisibility-inlines-hidden "
    "-ffunction-sections -fdata-sections -fno-semantic-interposition -fdiagnostics-color "
    "-Wall -Wextra -Wpedantic -Wshadow -Wcast-qual -Wnon-virtual-dtor -Wsuggest-override "
    "-Wimplicit-fallthrough -Wno-unused-parameter -Wno-missing-field-initializers"
)


def write(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as f:
        f.write(text)


def lib_name(lib: int) -> str:
    return f"lib{lib:04}"


def headers_of(src: str, lib: int) -> list[str]:
    name = lib_name(lib)
    return [f"{src}/{name}/include/{name}/header{h:02}.h" for h in range(HEADERS_PER_LIB)]


def library(src: str, lib: int, count: int, rng: random.Random) -> tuple[str, str]:
    """Write one library's files and return its part of build.ninja, and its archive."""
    name = lib_name(lib)
    own = headers_of(src, lib)
    for header in own:
        write(header, f"// {os.path.relpath(header, src)}\n#pragma once\n")
    # Every library uses library 0, and up to five other earlier ones.
    uses = sorted({0, *rng.sample(range(lib), min(lib, 5))} - {lib})
    foreign = [h for used in uses for h in headers_of(src, used)]
    includes = " ".join(f"-I{src}/{lib_name(x)}/include" for x in [lib, *uses])
    order = "cmake_object_order_depends_target_"
    order_deps = " ".join(order + lib_name(x) for x in uses) or "."
    objdir = f"{name}/CMakeFiles/{name}.dir"
    parts = [f"build {order}{name}: phony || {order_deps}\n\n"]
    objects = []
    for i in range(count):
        source = f"{src}/{name}/source{i:02}.cpp"
        obj = f"{objdir}/source{i:02}.cpp.o"
        deps = own + rng.sample(foreign, min(len(foreign), HEADERS_PER_SOURCE - len(own)))
        write(source, f"int {name}_f{i}() {{ return {i}; }}\n")
        write(source + ".d", f"{obj}: " + " \\\n  ".join([source, *deps]) + "\n")
        objects.append(obj)
        parts.append(
            f"build {obj}: CXX_COMPILER__{name}_Release {source} || {order}{name}\n"
            f"  DEFINES = -D{name.upper()}_STATIC -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64\n"
            f"  DEP_FILE = {obj}.d\n"
            f"  FLAGS = {FLAGS}\n"
            f"  INCLUDES = {includes}\n"
            f"  OBJECT_DIR = {objdir}\n"
            f"  OBJECT_FILE_DIR = {objdir}\n\n"
        )
    archive = f"{name}/{name}.a"
    parts.append(
        f"build {archive}: CXX_STATIC_LIBRARY_LINKER__{name}_Release {' '.join(objects)}\n"
        f"  OBJECT_DIR = {objdir}\n  POST_BUILD = :\n  PRE_LINK = :\n"
        f"  TARGET_FILE = {archive}\n\n"
        f"build {name}/all: phony {archive}\n\n"
    )
    return "".join(parts), archive


def generate(root: str, total: int) -> None:
    """Write `total` sources under root/src, and root/build/build.ninja."""
    if not all(c.isalnum() or c in "/._-" for c in root):
        raise SystemExit(f"{root} may hold only letters, digits and / . _ -")
    rng = random.Random(1)
    rules, archives = [LINK_RULE], []
    manifest = ["ninja_required_version = 1.5\ninclude CMakeFiles/rules.ninja\n\n"]
    for lib, first in enumerate(range(0, total, SOURCES_PER_LIB)):
        text, archive = library(f"{root}/src", lib, min(SOURCES_PER_LIB, total - first), rng)
        rules.append(RULES.format(name=lib_name(lib)))
        manifest.append(text)
        archives.append(archive)
    apps = []
    for app, first in enumerate(range(0, len(archives), LIBS_PER_APP)):
        head, *rest = archives[first : first + LIBS_PER_APP]
        apps.append(f"bin/app{app:03}")
        manifest.append(
            f"build {apps[-1]}: CXX_EXECUTABLE_LINKER_Release {head} | {' '.join(rest)}\n"
            f"  FLAGS = {FLAGS}\n  LINK_LIBRARIES = {' '.join(rest)}\n"
            f"  TARGET_FILE = {apps[-1]}\n\n"
        )
    manifest.append(f"build all: phony {' '.join(apps)}\n\ndefault all\n")
    write(f"{root}/build/CMakeFiles/rules.ninja", "".join(rules))
    write(f"{root}/build/build.ninja", "".join(manifest))
