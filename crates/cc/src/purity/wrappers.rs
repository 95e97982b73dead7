//! The commands with which CMake and Meson run another.

use super::other_tools::{OtherTool, is_meson};
use super::steps::unknown;
use crate::Invocation;
use crate::invocation::unversioned;
use bstr::ByteSlice;
use hone_base::path;
use hone_base::shell::{Step, Word, is_assignment};
use hone_graph::Kind;

/// A step without its wrappers.
pub struct Unwrapped {
    /// Any assignments and launchers, and then the command.
    pub step: Step,
    pub wrappers: Vec<OtherTool>,
    /// What the analyzers that run before a compile are given.
    pub analyses: Vec<Vec<u8>>,
    /// Where `cmake -E chdir` runs it.
    pub directory: Vec<u8>,
}

impl Unwrapped {
    /// The error completes "it is not cached, because …".
    pub fn of(step: &Step) -> Result<Self, String> {
        let (mut wrappers, mut analyses, mut directory) = (Vec::new(), Vec::new(), Vec::new());
        let all: Vec<_> = step.words.iter().map(|word| &word.text[..]).collect();
        let (mut kept, mut rest) = (Vec::new(), &all[..]);
        while let [first, after @ ..] = rest {
            let name = path::split(first).1;
            let end_of_options = after.iter().position(|word| *word == b"--");
            let (wrapper, command) = match (name, after, end_of_options) {
                _ if name == b"env" || is_assignment(first) => {
                    kept.push(*first);
                    rest = after;
                    continue;
                }
                (b"cmake", [b"-E", b"env", command @ ..], _) => {
                    let is_option =
                        |word: &&&[u8]| **word == b"--" || word.starts_with(b"--unset=");
                    (OtherTool::Cmake, &command[command.iter().take_while(is_option).count()..])
                }
                (b"cmake", [b"-E", b"chdir", to, command @ ..], _) => {
                    directory = to.to_vec();
                    (OtherTool::Cmake, command)
                }
                (b"cmake", [b"-E", b"__run_co_compile", ..], Some(end)) => {
                    for option in &after[2..end] {
                        let (flag, list) = option.split_once_str("=").unwrap_or((option, b""));
                        match flag {
                            b"--source" => {}
                            b"--launcher" => kept.extend(list.split_str(";")),
                            _ => {
                                wrappers.push(analyzer(list)?);
                                analyses.extend(list.split_str(";").map(Vec::from));
                            }
                        }
                    }
                    (OtherTool::Cmake, &after[end + 1..])
                }
                (_, [b"--internal", b"exe", ..], Some(end)) if is_meson(name) => {
                    (OtherTool::Meson, &after[end + 1..])
                }
                (b"--", ..) if !wrappers.is_empty() => (OtherTool::Cmake, after),
                _ => break,
            };
            wrappers.push(wrapper);
            rest = command;
        }
        let word = |text: &&[u8]| Word { text: text.to_vec(), start: 0, end: 0, expands: false };
        let step = Step { words: kept.iter().chain(rest).map(word).collect(), ..*step };
        Ok(Self { step, wrappers, analyses, directory })
    }

    /// The step from its program on, past assignments and `env`.
    pub fn command(&self) -> Option<&[Word]> {
        let is_prefix =
            |word: &Word| is_assignment(&word.text) || path::split(&word.text).1 == b"env";
        let words = &self.step.words;
        Some(&words[words.iter().position(|word| !is_prefix(word))?..])
    }
}

/// The kind of a line whose compiler is behind a wrapper, or is one for Fortran.
pub fn kind_behind_wrappers(steps: &[Step]) -> Option<Kind> {
    steps.iter().filter_map(|step| Unwrapped::of(step).ok()).find_map(
        |Unwrapped { step, .. }| {
            Invocation::of(&step).or_else(|| Invocation::of_fortran(&step)).map(|it| it.kind())
        },
    )
}

/// The file after `-P`.
pub fn cmake_script(words: &[Word]) -> Option<&[u8]> {
    Some(&words.get(words.iter().position(|word| word.text == b"-P")? + 1)?.text)
}

/// `list` is a program and its arguments, as CMake writes lists.
fn analyzer(list: &[u8]) -> Result<OtherTool, String> {
    let name = path::split(list.split_str(";").next().unwrap_or_default()).1;
    match OtherTool::Analyzer.runs(unversioned(name)) {
        true => Ok(OtherTool::Analyzer),
        false => Err(unknown(name)),
    }
}
