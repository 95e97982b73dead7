//! The generators that the user lists: finding them in a command, and saying which could be listed.

use super::other_tools::OtherTool;
use super::steps::{is_known_step, is_unknown};
use super::wrappers::{Unwrapped, cmake_script};
use crate::word_list::is_one_of;
use bstr::ByteSlice;
use hone_base::path;
use hone_base::shell::{self, Word};
use std::path::{Path, PathBuf};

const INTERPRETERS: &str = "python perl ruby lua node nodejs sh bash dash awk gawk";
/// To list one of these would vouch for whatever it is given, or for what always differs.
const NOT_WORTH_LISTING: &str =
    "cmake ctest cpack meson ninja make hone git date hostname uuidgen shuf curl wget";

/// A program that the user says is deterministic.
#[derive(Clone, Debug)]
pub struct ListedProgram {
    /// A bare name, or the real path of a file.
    pub program: PathBuf,
    /// All the variables that it heeds, if the user knows.
    pub variables: Option<Vec<String>>,
}

impl ListedProgram {
    pub fn fingerprint(&self) -> String {
        let variables = self.variables.as_ref().map_or("*".into(), |names| names.join(" "));
        format!("{}\0{variables}\0", self.program.display())
    }
}

/// The generator that `command` runs in `directory`, by itself or through an interpreter.
pub fn listed<'a>(
    command: &[Word],
    directory: &Path,
    generators: &'a [ListedProgram],
) -> Option<&'a ListedProgram> {
    generators.first()?;
    let mut files = [&command[0].text[..]].into_iter().chain(script_of(command));
    files.find_map(|file| {
        let file = path::from_bytes(file);
        generators.iter().find(|generator| match generator.program.is_absolute() {
            true => directory.join(file).canonicalize().is_ok_and(|real| real == generator.program),
            false => file.file_name() == Some(generator.program.as_os_str()),
        })
    })
}

/// The names that would have to be listed for `line` to be traced. `reason` is why it is not cached.
/// Empty if listing would not help.
pub fn programs_to_list(line: &[u8], reason: &str) -> Vec<String> {
    let steps = shell::split(line).filter(|_| is_unknown(reason)).unwrap_or_default();
    let mut names = Vec::new();
    for step in &steps {
        let is_plain = step.then_and && step.words.iter().all(|word| !word.expands);
        let Some(unwrapped) = Unwrapped::of(step).ok().filter(|_| is_plain) else {
            return Vec::new();
        };
        let Some(command) = unwrapped.command().filter(|_| !is_known_step(&unwrapped)) else {
            continue;
        };
        let file = script_of(command).unwrap_or(&command[0].text);
        let name = path::split(file).1;
        let is_inline =
            is_interpreter(&command[0].text) && command.iter().any(|it| it.text == b"-c");
        if unwrapped.wrappers.contains(&OtherTool::Analyzer)
            || (is_inline && !path::from_bytes(file).is_file())
            || name.iter().any(|byte| b" ({;".contains(byte))
            || is_one_of(name, NOT_WORTH_LISTING)
            || is_interpreter(name)
        {
            return Vec::new();
        }
        let name = name.to_str_lossy().into_owned();
        names.extend((!names.contains(&name)).then_some(name));
    }
    names
}

pub fn is_interpreter(program: &[u8]) -> bool {
    let name = path::split(program).1.trim_end_with(|c| c.is_ascii_digit() || c == '.');
    is_one_of(name, INTERPRETERS)
}

fn script_of(command: &[Word]) -> Option<&[u8]> {
    if path::split(&command[0].text).1 == b"cmake" {
        return cmake_script(command);
    }
    let mut operands = command[1..].iter().filter(|word| !word.text.starts_with(b"-"));
    operands.next().filter(|_| is_interpreter(&command[0].text)).map(|word| &word.text[..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_program_whose_listing_would_help_is_named() {
        for (line, expected) in [
            ("cd x && python3 -B ../tools/gen.py a > b && cp b c && ./pack c", "gen.py pack"),
            ("meson --internal exe --capture b -- /bin/xxd -i a", "xxd"),
            ("cmake -E env A=b cmake -DX=1 -P /s/embed.cmake && cc -c a.c", "embed.cmake"),
            ("./gen | sort > b", ""),
            ("./gen $X", ""),
            ("sh -c gen", ""),
            ("git describe > b", ""),
            ("cc -c a.c", ""),
        ] {
            let reason = super::super::steps::unknown(b"it");
            assert_eq!(programs_to_list(line.as_bytes(), &reason).join(" "), expected, "{line}");
        }
        assert!(programs_to_list(b"./gen", "it reads random numbers").is_empty());
    }
}
