"""The files by which CMake's `find_package` finds an installed project. Each finds its prefix from where it lies."""

load("@hone/project.star", "settings")

# At the start of a word, these stand for the installed directories.
INCLUDE_FLAG = "-I${includedir}"
LIBRARY_PATH = "${libdir}"

_CONFIG = """\
if(CMAKE_VERSION VERSION_LESS 3.13)
  message(FATAL_ERROR "@NAME@ needs CMake 3.13 or later")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.13)
set(_hone_package "@NAME@")
# The prefix may be reached through a link, as /lib leads to /usr/lib.
get_filename_component(_hone_here "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
@DIRECTORIES@
set(_hone_parts @PARTS@)

function(_hone_link target item)
  if(item MATCHES "^-l:([^ ]+)$" AND EXISTS "${_hone_libdir}/${CMAKE_MATCH_1}")
    set(item "${_hone_libdir}/${CMAKE_MATCH_1}")
  endif()
  set_property(TARGET "${target}" APPEND PROPERTY INTERFACE_LINK_LIBRARIES "${item}")
endfunction()

# A module is a library of this package, or else one that pkg-config knows. An empty `form` has it give all its flags.
function(_hone_require target module form)
  string(MAKE_C_IDENTIFIER "${_hone_package}_${module}" name)
  if("library-${module}.cmake" IN_LIST _hone_parts)
    set(item "${_hone_package}::${module}")
  else()
    find_package(PkgConfig QUIET)
    if(PKG_CONFIG_FOUND)
      pkg_check_modules(${name} QUIET IMPORTED_TARGET "${module}")
    endif()
    if(NOT ${name}_FOUND)
      set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE PARENT_SCOPE)
      set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "${target} needs ${module}, which pkg-config does not find" PARENT_SCOPE)
      return()
    endif()
    set(item "PkgConfig::${name}")
  endif()
  if(form)
    set(item "$<${form}:${item}>")
  endif()
  _hone_link("${target}" "${item}")
endfunction()

foreach(_hone_part IN LISTS _hone_parts)
  include("${_hone_here}/${_hone_part}")
endforeach()
foreach(_hone_name package here bindir libdir includedir parts part target name)
  unset(_hone_${_hone_name})
endforeach()
cmake_policy(POP)
"""

_VERSION = """\
set(PACKAGE_VERSION @VERSION@)
string(REGEX MATCH "^[0-9]+" _hone_major "${PACKAGE_VERSION}")
set(PACKAGE_VERSION_COMPATIBLE FALSE)
if(PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)
  return()
elseif(PACKAGE_FIND_VERSION_RANGE)
  if(PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION_MAX
      OR (PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION_MAX AND PACKAGE_FIND_VERSION_RANGE_MAX STREQUAL "INCLUDE"))
    set(PACKAGE_VERSION_COMPATIBLE TRUE)
  endif()
elseif(NOT PACKAGE_FIND_VERSION_COUNT OR PACKAGE_FIND_VERSION_MAJOR EQUAL _hone_major)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
  if(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
    set(PACKAGE_VERSION_EXACT TRUE)
  endif()
endif()
"""

def cmake_name(name: str) -> str:
    """With only what CMake takes in the name of a target."""
    return "".join([c if c.lower() in "abcdefghijklmnopqrstuvwxyz0123456789_.+-" else "_" for c in name.elems()])

def _escape(text: str) -> str:
    """For double quotes."""
    return text.replace("\\", "\\\\").replace("\"", "\\\"").replace("$", "\\$").replace("\n", "\\n")

def _item(text: str) -> str:
    """One item of a property's list, in which generator expressions are evaluated."""
    return "\"{}\"".format(_escape(text.replace("$<", "$<1:$><").replace(";", "\\;")))

def _shell_word(word: str) -> str:
    is_plain = word and all([c.isalnum() or c in "_+-./,=:@" for c in word.elems()])
    return word if is_plain else "\"{}\"".format("".join(["\\" + c if c in "\\\"$`" else c for c in word.elems()]))

def _link_items(group: list[str]) -> list[str]:
    """CMake puts an item that starts with a dash in the command as it is, which keeps flags and their files together."""

    def spelled(word: str, quote: typing.Callable) -> str:
        # The space has a shell's quotes put around the directory.
        return _item(quote(word.replace(LIBRARY_PATH, " \0", 1) if word.startswith(LIBRARY_PATH) else word))[1:-1].replace(" \0", "${_hone_libdir}")

    first = ([index for index, word in enumerate(group) if word.startswith("-")] + [len(group)])[0]
    flags = ["-" + spelled(word[1:], _shell_word) if word.startswith("-") else spelled(word, _shell_word) for word in group[first:]]

    # It gives a run path only for a shared library that is an item by itself.
    shared = [word for word in group[first:] if word.startswith(LIBRARY_PATH) and not word.endswith(".a")]
    items = [spelled(it, str) for it in group[:first]] + ([" ".join(flags)] if flags else []) + [spelled(it, str) for it in shared]
    return ["\"{}\"".format(it) for it in items]

def _options(groups: list) -> list[str]:
    groups = [group for group in groups if group and not group[0].startswith(INCLUDE_FLAG)]
    return [_item(group[0] if len(group) == 1 else "SHELL:" + " ".join([_shell_word(it) for it in group])) for group in groups]

def library_file(ctx: Context, module: str, kind: str, imported: dict, public: struct, private: struct, interfaces: list[str], module_flags: list) -> Artifact:
    """`imported` has each property as a directory's name and a file in it, and `interfaces` the installed sources of modules, which take `module_flags` too."""

    def append(property: str, items: list[str]) -> list[str]:
        return ["set_property(TARGET \"${{_hone_target}}\" APPEND PROPERTY {} {})".format(property, " ".join(items))] if items else []

    def value(directory: str | None, name: str) -> str:
        return "\"{}{}\"".format("${{_hone_{}}}/".format(directory) if directory else "", _escape(name))

    lines = ["set(_hone_target \"${{_hone_package}}::{}\")".format(cmake_name(ctx.name)), "if(TARGET \"${_hone_target}\")", "  return()", "endif()"]
    lines.append("add_library(\"${{_hone_target}}\" {} IMPORTED)".format(kind if kind in ["STATIC", "SHARED"] else "INTERFACE"))
    if kind == "WHOLE":
        flags = "-Wl,--whole-archive \\\"{}\\\" -Wl,--no-whole-archive".format(value(*imported["LOCATION"])[1:-1])
        lines += append("INTERFACE_LINK_LIBRARIES", ["\"{}\"".format(flags)])
    else:
        lines += [line for name, place in imported.items() for line in append("IMPORTED_" + name, [value(*place)])]

    directories = [""] + [group[0].removeprefix(INCLUDE_FLAG) for group in public.cflags if group and group[0].startswith(INCLUDE_FLAG)]
    directories = ["\"${{_hone_includedir}}{}\"".format(_escape(it)) for it in directories]
    for directory in directories:
        lines += ["if(IS_DIRECTORY {})".format(directory), "  " + append("INTERFACE_INCLUDE_DIRECTORIES", [directory])[0], "endif()"]
    options = _options(public.cflags)
    options += ["\"$<$<COMPILE_LANGUAGE:{}>:{}>\"".format(kind, _item(word.replace(">", "\0"))[1:-1].replace("\0", "$<ANGLE-R>")) for kind, word in public.for_cmake if kind != "feature"]
    lines += append("INTERFACE_COMPILE_OPTIONS", options)
    lines += append("INTERFACE_COMPILE_FEATURES", [word for kind, word in public.for_cmake if kind == "feature"])

    for part, form in [(public, "")] + ([] if kind == "SHARED" else [(private, "LINK_ONLY")]):
        lines += ["_hone_require(\"${{_hone_target}}\" \"{}\" \"{}\")".format(_escape(it.replace(" ", "")), form) for it in part.requires]
    for group in list(public.libs) + ([] if kind == "SHARED" else list(private.libs)):
        lines += ["_hone_link(\"${{_hone_target}}\" {})".format(it) for it in _link_items(list(group))]

    if interfaces:
        files = " ".join([value("includedir", it) for it in interfaces])
        body = ["target_sources(\"${{_hone_target}}\" INTERFACE FILE_SET CXX_MODULES BASE_DIRS \"${{_hone_includedir}}\" FILES {})".format(files)]
        body += append("INTERFACE_COMPILE_FEATURES", ["cxx_std_20"]) + append("IMPORTED_CXX_MODULES_COMPILE_FEATURES", ["cxx_std_20"])
        body += append("IMPORTED_CXX_MODULES_INCLUDE_DIRECTORIES", directories) + append("IMPORTED_CXX_MODULES_COMPILE_OPTIONS", options + _options(module_flags))
        lines += ["if(NOT CMAKE_VERSION VERSION_LESS 3.28 AND CMAKE_CXX_SCANDEP_SOURCE)"] + ["  " + it for it in body] + ["endif()"]
    if cmake_name(module) != cmake_name(ctx.name):
        other = "\"${{_hone_package}}::{}\"".format(cmake_name(module))
        lines += ["add_library({} INTERFACE IMPORTED)".format(other), "_hone_link({} \"${{_hone_target}}\")".format(other)]
    return ctx.actions.write("library.cmake", lines)

def _package_directory() -> str:
    return "{}/cmake/{}".format(install_directory("libdir"), cmake_name(settings().name))

def _package(ctx: Context) -> list[Provider]:
    name, version = cmake_name(settings().name), settings().version or "0"
    line = "get_filename_component(_hone_{} \"${{_hone_here}}/{}\" ABSOLUTE)"
    directories = [line.format(it, _escape(install_directory(it, relative_to = _package_directory()))) for it in ["bindir", "libdir", "includedir"]]
    config = ctx.actions.write(name + "Config.cmake", _CONFIG.replace("@NAME@", name).replace("@DIRECTORIES@", "\n".join(directories)).replace("@PARTS@", " ".join(ctx.attrs.parts)))
    versions = ctx.actions.write(name + "ConfigVersion.cmake", _VERSION.replace("@VERSION@", "\"{}\"".format(_escape(version))))
    return [DefaultInfo(default_outputs = [config, versions])]

_cmake_package = rule(impl = _package, attrs = {"parts": attrs.list(attrs.string())})

def install_cmake_files(parts: dict[str, Artifact]) -> None:
    """A project with no name has no package."""
    if settings().name != None:
        install_files({"{}/library-{}.cmake".format(_package_directory(), cmake_name(module)): file for module, file in parts.items()})

def complete_package(installed: list[str]) -> list[str]:
    """Takes all of CMake's files that are to be installed, and returns those to leave out: a project's own package comes before hone's."""
    if settings().name == None:
        return []
    name, start = cmake_name(settings().name), "/" + _package_directory().removeprefix("./").removeprefix("/") + "/library-"
    parts = [it for it in installed if ("/" + it.removeprefix("/")).startswith(start)]
    if any([it.split("/")[-1] in [name + "Config.cmake", name.lower() + "-config.cmake"] for it in installed]):
        return parts
    if parts:
        package = _cmake_package("cmake-package", parts = [it.split("/")[-1] for it in parts], default = False)
        install_files({_package_directory() + "/" + file.basename: file for file in package.outputs})
    return []
