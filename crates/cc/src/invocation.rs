//! What one command of a line does: compile, archive or link.

use crate::word_list::{is_one_of, starts_with_any};
use crate::{response_file, search};
use bstr::ByteSlice;
use hone_base::shell::{Step, is_assignment};
use hone_base::{Environment, path};
use hone_graph::Kind;
use std::path::PathBuf;

/// Programs that go before a compiler and run it.
pub const LAUNCHERS: [&str; 4] = ["ccache", "sccache", "distcc", "icecc"];
const STOPS_BEFORE_LINKING: [&str; 7] =
    ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--precompile"];

const SOURCE_SUFFIXES: &str = "c cc cp cpp cxx c++ C CPP cppm ixx i ii m mm M s S sx cu hip ll \
    f for ftn fpp f77 f90 f95 f03 f08 F FOR FTN FPP F77 F90 F95 F03 F08";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// GCC, Clang, or something with a name like theirs.
    Driver,
    Archiver,
    Linker,
}

pub struct Invocation<'a> {
    pub tool: Tool,
    pub step: &'a Step,
    /// The index of the tool among the step's words, after any assignments and launchers.
    pub program: usize,
    /// With response files expanded.
    pub arguments: Vec<Vec<u8>>,
}

impl<'a> Invocation<'a> {
    pub fn of(step: &'a Step) -> Option<Self> {
        Self::by_name(step, tool_named)
    }

    /// [`Self::of`] leaves Fortran out, since hone neither respells its commands nor gives them flags.
    pub(crate) fn of_fortran(step: &'a Step) -> Option<Self> {
        Self::by_name(step, |name| is_fortran_driver(name).then_some(Tool::Driver))
    }

    fn by_name(step: &'a Step, tool_named: fn(&[u8]) -> Option<Tool>) -> Option<Self> {
        let is_prefix =
            |word: &[u8]| is_assignment(word) || is_launcher(word) || base_name(word) == b"env";
        let program = step.words.iter().position(|word| !is_prefix(&word.text))?;
        let tool = tool_named(base_name(&step.words[program].text))?;
        let arguments =
            response_file::expand(step.words[program + 1..].iter().map(|word| word.text.clone()));
        Some(Self { tool, step, program, arguments })
    }

    pub fn kind(&self) -> Kind {
        match self.tool {
            Tool::Archiver => crate::kind::ARCHIVE,
            Tool::Driver if STOPS_BEFORE_LINKING.iter().any(|flag| self.has(flag)) => {
                crate::kind::COMPILE
            }
            Tool::Driver | Tool::Linker => crate::kind::LINK,
        }
    }

    /// Whether it reads source code, as a link does that is given some.
    pub fn compiles(&self) -> bool {
        let names_language = self.arguments.iter().any(|argument| argument.starts_with(b"-x"));
        self.tool == Tool::Driver
            && (self.kind() == crate::kind::COMPILE
                || names_language
                || self.sources().next().is_some())
    }

    pub fn sources(&self) -> impl Iterator<Item = &[u8]> {
        self.arguments.iter().map(Vec::as_slice).filter(|argument| is_source(argument))
    }

    pub fn has(&self, flag: &str) -> bool {
        self.arguments.iter().any(|argument| argument == flag.as_bytes())
    }

    pub fn output(&self) -> Option<&[u8]> {
        let value = |(index, argument): (usize, &'_ Vec<u8>)| match &argument[..] {
            b"-o" | b"--output" => self.arguments.get(index + 1).map(Vec::as_slice),
            _ => self.arguments[index]
                .strip_prefix(b"--output=")
                .or_else(|| self.arguments[index].strip_prefix(b"-o")),
        };
        self.arguments.iter().enumerate().rev().find_map(value)
    }

    pub fn sets_variables(&self) -> bool {
        self.step.words[..self.program].iter().any(|word| is_assignment(&word.text))
    }

    /// The file that does the work, behind links and launchers.
    pub fn real_program(&self, environment: &Environment) -> Option<PathBuf> {
        search::resolve_compiler(
            path::from_bytes(&self.step.words[self.program].text).as_os_str(),
            environment,
        )
    }
}

/// The linker's arguments in one of the driver's: the items of a `-Wl,` list, or else itself.
pub fn linker_words(argument: &[u8]) -> Vec<Vec<u8>> {
    match argument.strip_prefix(b"-Wl,") {
        Some(list) => list.split_str(",").map(Vec::from).collect(),
        None => vec![argument.to_vec()],
    }
}

/// A path as compilers and linkers write it in a depfile.
pub fn escape_for_depfile(file: &[u8]) -> Vec<u8> {
    file.replace(" ", r"\ ").replace("#", r"\#").replace("$", "$$")
}

pub(crate) fn is_launcher(word: &[u8]) -> bool {
    LAUNCHERS.iter().any(|name| base_name(word) == name.as_bytes())
}

fn base_name(word: &[u8]) -> &[u8] {
    path::split(word).1
}

pub fn is_source(argument: &[u8]) -> bool {
    let is_known = |(_, suffix)| is_one_of(suffix, SOURCE_SUFFIXES);
    !argument.starts_with(b"-") && argument.rsplit_once_str(".").is_some_and(is_known)
}

/// Whether the argument may turn on debug information. In doubt, it says yes.
pub(crate) fn asks_for_debug_info(argument: &[u8]) -> bool {
    let is_other = argument == b"-g0" || starts_with_any(argument, "-gno- -gcc-");
    (argument.starts_with(b"-g") && !is_other)
        || starts_with_any(argument, "--debug --gdwarf")
        || (argument.starts_with(b"-Wa,")
            && (argument.contains_str(",-g") || argument.contains_str(",--g")))
}

/// A program's name, less a version or MinGW's kind of threads at its end.
pub(crate) fn unversioned(mut name: &[u8]) -> &[u8] {
    while let Some((rest, last)) = name.rsplit_once_str("-")
        && (matches!(last, b"posix" | b"win32")
            || last.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.'))
    {
        name = rest;
    }
    name
}

/// Sees through a target before the name and a version after it: `aarch64-linux-gnu-g++-12`.
pub(crate) fn tool_named(name: &[u8]) -> Option<Tool> {
    match unversioned(name).rsplit_str("-").next()? {
        b"cc" | b"c++" | b"gcc" | b"g++" | b"clang" | b"clang++" => Some(Tool::Driver),
        b"ar" | b"ranlib" => Some(Tool::Archiver),
        b"ld" | b"ld.lld" | b"ld.bfd" | b"ld.gold" | b"ld.mold" | b"ld64.lld" => Some(Tool::Linker),
        _ => None,
    }
}

pub(crate) fn is_fortran_driver(name: &[u8]) -> bool {
    let name = unversioned(name);
    let last = name.strip_suffix(b"-new").unwrap_or(name).rsplit_str("-").next();
    last.is_some_and(|it| is_one_of(it, "gfortran f95 flang"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_known_by_their_tool_and_flags() {
        for (line, expected) in [
            ("ccache /usr/bin/clang++-22 -c a.cc", Some(crate::kind::COMPILE)),
            ("A=b aarch64-linux-gnu-gcc-12.2 a.o -o a", Some(crate::kind::LINK)),
            ("\"llvm-ar\" qc a.a a.o", Some(crate::kind::ARCHIVE)),
            ("clang-scan-deps-22 -- clang -c a.cc", None),
            ("cp cc b", None),
        ] {
            let steps = hone_base::shell::split(line.as_bytes()).unwrap();
            assert_eq!(
                Invocation::of(&steps[0]).map(|invocation| invocation.kind()),
                expected,
                "{line}"
            );
        }
    }
}
