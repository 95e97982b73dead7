//! The tools besides compilers of C, archivers and linkers that are known to be deterministic.

use super::steps::is_tool;
use crate::invocation::{is_fortran_driver, unversioned};
use crate::word_list::{ends_with_any, is_one_of};
use bstr::ByteSlice;
use hone_base::path;
use hone_base::shell::Word;

const ANALYZERS: &str = "clang-tidy cppcheck include-what-you-use iwyu";
const PARSER_GENERATORS: &str = "bison yacc byacc flex flex++ lex";
const CMAKE_SCANS: &str = "cmake_ninja_depends cmake_ninja_dyndep cmake_module_compile_db";
const LISTING_SCRIPTS: &str = "GoogleTestAddTests.cmake CatchAddTests.cmake doctestAddTests.cmake";
/// What `protoc` writes without a plugin, as in `--cpp_out`.
const PROTOC_OUTPUTS: &str =
    "cpp csharp java kotlin objc php pyi python rbs ruby rust descriptor_set dependency";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OtherTool {
    Fortran,
    /// Reads the source as a compiler does, and only prints.
    Analyzer,
    /// CMake runs a command, or scans and collates modules.
    Cmake,
    /// Meson does the same.
    Meson,
    /// `moc`, `uic` or `rcc`.
    Qt,
    /// CMake runs Qt's tools.
    Autogen,
    Protoc,
    ParserGenerator,
    Tablegen,
    /// CMake asks the program that the line has linked for the names of its tests.
    TestListing,
}

use OtherTool::*;

impl OtherTool {
    /// `words` start at the program.
    pub fn of(words: &[Word]) -> Option<Self> {
        let name = unversioned(path::split(&words[0].text).1);
        let argument = |index: usize| words.get(index).map_or(&b""[..], |word| &word.text);
        match (name, argument(1), argument(2)) {
            (b"cmake", b"-E", b"cmake_autogen" | b"cmake_autorcc") => Some(Autogen),
            (b"cmake", b"-E", command) => is_one_of(command, CMAKE_SCANS).then_some(Cmake),
            (b"cmake", ..) => lists_tests(words).then_some(TestListing),
            (b"meson" | b"meson.py", b"--internal", b"depscan" | b"depaccumulate") => Some(Meson),
            (b"protoc", ..) => Some(Protoc),
            _ if is_tool(name, "tblgen") => Some(Tablegen),
            _ if is_one_of(name, PARSER_GENERATORS) => Some(ParserGenerator),
            _ => [Analyzer, Qt].into_iter().find(|tool| tool.runs(name)),
        }
    }

    /// Whether its trace may show a program of this name, besides those of a compile.
    pub fn runs(self, name: &[u8]) -> bool {
        match self {
            Fortran => is_fortran_driver(name) || name == b"f951",
            Analyzer => is_one_of(name, ANALYZERS),
            Cmake | TestListing => name == b"cmake",
            Meson => {
                is_part_of_meson(name)
                    || name.starts_with(b"python")
                    || is_one_of(name, "perl dpkg")
            }
            Qt => is_one_of(without_qt_version(name), "moc uic rcc"),
            Autogen => name == b"cmake" || Qt.runs(name),
            Protoc => name == b"protoc",
            ParserGenerator => is_one_of(name, PARSER_GENERATORS) || is_one_of(name, "m4 gm4"),
            Tablegen => is_tool(name, "tblgen"),
        }
    }

    /// The variables that it heeds, besides those of a compile.
    pub fn variables(self) -> &'static str {
        match self {
            Meson => "PYTHONPATH PYTHONHOME PYTHONHASHSEED",
            Qt | Autogen => {
                "QT_SELECT QTCHOOSER_RUNTOOL QT_HASH_SEED QT_RCC_SOURCE_DATE_OVERRIDE SOURCE_DATE_EPOCH"
            }
            ParserGenerator => {
                "M4 M4PATH BISON_PKGDATADIR BISON_PROGRAM_NAME BISON_USE_PUSH_FOR_PULL"
            }
            Fortran | Analyzer | Cmake | Protoc | Tablegen | TestListing => "",
        }
    }

    /// Whether it looks for headers as a compiler does, or runs one.
    pub fn preprocesses(self) -> bool {
        matches!(self, Analyzer | Qt | Autogen)
    }

    /// Whether it looks for a directory only in order to search it.
    pub fn only_searches(self) -> bool {
        matches!(self, Fortran | Analyzer | Cmake)
    }
}

pub fn is_heeded(variable: &[u8]) -> bool {
    [Meson, Qt, ParserGenerator].iter().any(|tool| is_one_of(variable, tool.variables()))
}

pub fn is_meson(name: &[u8]) -> bool {
    is_one_of(name, "meson meson.py")
}

/// On Debian, Meson asks for the directory of libraries whenever it loads its options.
pub fn is_part_of_meson(name: &[u8]) -> bool {
    is_meson(name) || name == b"dpkg-architecture"
}

pub fn without_qt_version(name: &[u8]) -> &[u8] {
    name.strip_suffix(b"-qt5").or(name.strip_suffix(b"-qt6")).unwrap_or(name)
}

/// What `protoc` runs for a command.
#[derive(Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Plugins {
    None,
    /// Those of gRPC and protobuf-c, which heed no variable.
    Known,
    Any,
}

pub fn plugins_of_protoc(arguments: &[Vec<u8>]) -> Plugins {
    let of_argument = |argument: &Vec<u8>| {
        let flag = argument.split_str("=").next().unwrap_or_default();
        let language = flag.strip_prefix(b"--").and_then(|it| it.strip_suffix(b"_out"));
        let is_grpcs = argument.contains_str("grpc_") && argument.ends_with(b"_plugin");
        match language {
            Some(language) if is_one_of(language, PROTOC_OUTPUTS) => Plugins::None,
            Some(b"c" | b"grpc") => Plugins::Known,
            Some(_) => Plugins::Any,
            None if flag == b"--plugin" && !is_grpcs => Plugins::Any,
            None => Plugins::None,
        }
    };
    arguments.iter().map(of_argument).max().unwrap_or(Plugins::None)
}

/// The file whose new content a tool writes to `draft`, and then replaces only if the two differ.
pub fn drafted_in<'a>(tools: &[OtherTool], draft: &'a [u8]) -> Option<&'a [u8]> {
    if tools.contains(&Fortran) && ends_with_any(draft, ".mod0 .smod0") {
        return draft.strip_suffix(b"0");
    }
    let (file, tag) = draft.rsplit_once_str(".tmp")?;
    let is_cmakes = tools.iter().any(|it| matches!(it, Cmake | Autogen));
    (is_cmakes && tag.len() == 5 && tag.iter().all(u8::is_ascii_hexdigit)).then_some(file)
}

/// CMake 4.5 writes the arguments of the listing into a script of its own.
fn lists_tests(words: &[Word]) -> bool {
    let Some(script) = super::wrappers::cmake_script(words) else { return false };
    let is_generated = || {
        let text = std::fs::read(path::from_bytes(script)).unwrap_or_default();
        text.lines().nth(1) == Some(b"gtest_discover_tests_impl(")
    };
    is_one_of(path::split(script).1, LISTING_SCRIPTS)
        || (script.ends_with(b"_discovery.cmake") && is_generated())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugins_of_protoc_are_told_by_its_flags() {
        for (line, expected) in [
            ("--cpp_out=. --dependency_out a.d a_out", Plugins::None),
            ("--grpc_out . --plugin=protoc-gen-grpc=/bin/grpc_cpp_plugin", Plugins::Known),
            ("--c_out=. --plugin=protoc-gen-c=./mine", Plugins::Any),
            ("--cpp_out=. --nanopb_out=.", Plugins::Any),
        ] {
            let arguments: Vec<_> = line.split(' ').map(Vec::from).collect();
            assert_eq!(plugins_of_protoc(&arguments), expected, "{line}");
        }
    }
}
