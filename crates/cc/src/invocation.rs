//! What one command of a line does: compile, archive or link.

use crate::shell::Step;
use crate::{response_file, search};
use bstr::ByteSlice;
use hone_graph::{Kind, path};
use std::path::PathBuf;

/// Programs that go before a compiler and run it.
pub const LAUNCHERS: [&str; 4] = ["ccache", "sccache", "distcc", "icecc"];
const STOPS_BEFORE_LINKING: [&str; 7] =
    ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--precompile"];

const SOURCE_SUFFIXES: &str =
    "c cc cp cpp cxx c++ C CPP cppm ixx i ii m mm M s S sx cu hip ll f f90";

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
        let is_prefix = |word: &[u8]| {
            is_assignment(word)
                || LAUNCHERS.iter().chain(&["env"]).any(|name| base_name(word) == name.as_bytes())
        };
        let program = step.words.iter().position(|word| !is_prefix(&word.text))?;
        let tool = tool_named(base_name(&step.words[program].text))?;
        let arguments =
            response_file::expand(step.words[program + 1..].iter().map(|word| word.text.clone()));
        Some(Self { tool, step, program, arguments })
    }

    pub fn kind(&self) -> Kind {
        match self.tool {
            Tool::Archiver => Kind::ARCHIVE,
            Tool::Driver if STOPS_BEFORE_LINKING.iter().any(|flag| self.has(flag)) => Kind::COMPILE,
            Tool::Driver | Tool::Linker => Kind::LINK,
        }
    }

    /// Whether it reads source code, as a link does that is given some.
    pub fn compiles(&self) -> bool {
        let names_language = self.arguments.iter().any(|argument| argument.starts_with(b"-x"));
        self.tool == Tool::Driver
            && (self.kind() == Kind::COMPILE || names_language || self.sources().next().is_some())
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
    pub fn real_program(&self) -> Option<PathBuf> {
        search::resolve_compiler(path::from_bytes(&self.step.words[self.program].text).as_os_str())
    }
}

impl Step {
    /// Whether it changes the shell that runs it, or is part of a compound command. `cd` aside.
    pub fn affects_shell(&self) -> bool {
        const WORDS: &str = ". source eval exec export unset set umask ulimit alias trap read exit pushd popd \
            command { } ! if then else elif fi for while until do done case esac";
        let first = &self.words[0].text;
        self.words.iter().all(|word| is_assignment(&word.text))
            || first.ends_with(b"()")
            || WORDS.split_whitespace().any(|word| word.as_bytes() == first)
    }
}

/// What a driver's argument is to the linker: each of a `-Wl,` list, or else itself.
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

pub(crate) fn is_assignment(word: &[u8]) -> bool {
    word.split_once_str("=").is_some_and(|(name, _)| {
        !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
    })
}

fn base_name(word: &[u8]) -> &[u8] {
    path::split(word).1
}

pub(crate) fn is_source(argument: &[u8]) -> bool {
    let is_known = |(_, suffix): (&[u8], &[u8])| {
        SOURCE_SUFFIXES.split(' ').any(|known| known.as_bytes() == suffix)
    };
    !argument.starts_with(b"-") && argument.rsplit_once_str(".").is_some_and(is_known)
}

/// Errs towards yes.
pub(crate) fn asks_for_debug_info(argument: &[u8]) -> bool {
    let is_other =
        argument == b"-g0" || argument.starts_with(b"-gno-") || argument.starts_with(b"-gcc-");
    (argument.starts_with(b"-g") && !is_other)
        || argument.starts_with(b"--debug")
        || argument.starts_with(b"--gdwarf")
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_known_by_their_tool_and_flags() {
        for (line, expected) in [
            ("ccache /usr/bin/clang++-22 -c a.cc", Some(Kind::COMPILE)),
            ("A=b aarch64-linux-gnu-gcc-12.2 a.o -o a", Some(Kind::LINK)),
            ("\"llvm-ar\" qc a.a a.o", Some(Kind::ARCHIVE)),
            ("clang-scan-deps-22 -- clang -c a.cc", None),
            ("cp cc b", None),
        ] {
            let steps = crate::shell::split(line.as_bytes()).unwrap();
            assert_eq!(
                Invocation::of(&steps[0]).map(|invocation| invocation.kind()),
                expected,
                "{line}"
            );
        }
    }
}
