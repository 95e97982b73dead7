"""The programs that the ThinLTO benchmark links, and the edits that it makes to each, in order."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

STORE = " { volatile int edit = 1; (void)edit; }"
LINES = """
  static volatile int tracing;
  if (tracing)
    tracing = (int)__builtin_strlen(&"entered"[tracing]);"""


@dataclass(frozen=True)
class Edit:
    label: str
    file: str
    change: Callable[[str], str]

    def apply(self, sources: Path) -> None:
        path = sources / self.file
        before = path.read_text()
        after = self.change(before)
        if after == before:
            raise SystemExit(f"{self.label} changes nothing in {path}")
        path.write_text(after)


def in_function(kind: str, file: str, function: str, text: str) -> Edit:
    opening = re.compile(rf"^\w[^\n;]*\b{re.escape(function)} ?\([^;{{]*\{{", re.MULTILINE)
    return Edit(
        f"`{function}`, {kind}", file, lambda old: opening.sub(lambda m: m[0] + text, old, count=1)
    )


def large(file: str, function: str) -> Edit:
    """Adds a store, and no line, to a function that is too large to be imported."""
    return in_function("large", file, function, STORE)


def small(file: str, function: str) -> Edit:
    return in_function("small", file, function, STORE)


def lines(file: str, function: str) -> Edit:
    """Adds three lines to a large function, with a branch, a variable, a string and a call."""
    return in_function("large, added lines", file, function, LINES)


def header(what: str, file: str, old: str, new: str) -> Edit:
    return Edit(f"`{Path(file).name}`, {what}", file, lambda text: text.replace(old, new, 1))


def comment(file: str) -> Edit:
    return Edit(f"`{Path(file).name}`, a comment on top", file, lambda text: "/* new */\n" + text)


@dataclass(frozen=True)
class Program:
    corpus: str
    driver: str
    flags: str
    libraries: str
    own: Callable[[Path], list[Path]]
    """The sources that are linked as objects."""
    archived: Callable[[Path], list[Path]]
    check: str
    """A shell line that exercises ./program."""
    edits: list[Edit]


def matching(*patterns: str, without: str = "") -> Callable[[Path], list[Path]]:
    return lambda root: sorted(
        path for pattern in patterns for path in root.glob(pattern) if path.name != without
    )


def protobuf_libraries(root: Path) -> list[Path]:
    lists = (
        root / "cmake" / f"lib{name}.cmake" for name in ("protoc", "protobuf", "protobuf-lite")
    )
    names = (name for file in lists for name in re.findall(r"/(src/\S+\.cc)", file.read_text()))
    return [root / name for name in dict.fromkeys(names)]


PB = "src/google/protobuf/"

PROGRAMS = {
    "lua": Program(
        "lua",
        "clang",
        "-O3 -DLUA_USE_LINUX",
        "-lm",
        matching("src/*.c", without="luac.c"),
        matching(),
        "./program -e 'local t = {} for i = 1, 1000 do t[i] = i end collectgarbage() assert(t[9])'",
        [
            large("src/lapi.c", "lua_gc"),
            large("src/ldo.c", "lua_resume"),
            large("src/lgc.c", "luaC_fullgc"),
            large("src/ltable.c", "luaH_resize"),
            lines("src/lstrlib.c", "str_format"),
            lines("src/lobject.c", "luaO_pushvfstring"),
            lines("src/lapi.c", "lua_load"),
            small("src/lapi.c", "lua_gettop"),
            small("src/lmem.c", "luaM_free_"),
            header("a constant", "src/lgc.h", "LUAI_GCPAUSE    200", "LUAI_GCPAUSE    220"),
            comment("src/lcode.h"),
        ],
    ),
    "zstd": Program(
        "zstd",
        "clang",
        "-O3 -DZSTD_MULTITHREAD -DZSTD_DISABLE_ASM",
        "-pthread",
        matching("programs/*.c"),
        matching("lib/common/*.c", "lib/compress/*.c", "lib/decompress/*.c", "lib/dictB*/*.c"),
        "./program -qc build.ninja | ./program -qdc | cmp - build.ninja",
        [
            large("lib/compress/zstd_compress.c", "ZSTD_compressStream2"),
            large("lib/decompress/zstd_decompress.c", "ZSTD_decompressFrame"),
            large("lib/compress/fse_compress.c", "FSE_normalizeCount"),
            large("programs/zstdcli.c", "main"),
            lines("lib/compress/zstd_compress_literals.c", "ZSTD_compressLiterals"),
            lines("lib/compress/zstd_ldm.c", "ZSTD_ldm_generateSequences"),
            small("lib/common/zstd_common.c", "ZSTD_isError"),
            small("lib/compress/fse_compress.c", "FSE_optimalTableLog"),
            header(
                "a constant",
                "lib/compress/zstd_compress_internal.h",
                "LDM_BATCH_SIZE 64",
                "LDM_BATCH_SIZE 32",
            ),
            comment("lib/compress/hist.h"),
        ],
    ),
    "protoc": Program(
        "protobuf",
        "clang++",
        "-O2 -DNDEBUG -DHAVE_ZLIB=0 -Isources/src",
        "-pthread",
        matching(PB + "compiler/main.cc"),
        protobuf_libraries,
        "./program -Isources/src --cpp_out=. google/protobuf/descriptor.proto",
        [
            large(PB + "compiler/parser.cc", "Parser::Parse"),
            large(PB + "io/tokenizer.cc", "Tokenizer::Next"),
            large(PB + "compiler/cpp/message.cc", "MessageGenerator::GenerateClear"),
            large(PB + "wire_format.cc", "WireFormat::ParseAndMergeField"),
            lines(PB + "compiler/command_line_interface.cc", "CommandLineInterface::Run"),
            lines(PB + "stubs/strutil.cc", "safe_strtob"),
            small(PB + "io/printer.cc", "Printer::Outdent"),
            small(PB + "stubs/strutil.cc", "SimpleDtoa"),
            header(
                "a new field",
                PB + "compiler/zip_writer.h",
                "uint32_t crc32;",
                "uint32_t crc32;\n    uint32_t flags = 0;",
            ),
            comment(PB + "io/strtod.h"),
        ],
    ),
}
