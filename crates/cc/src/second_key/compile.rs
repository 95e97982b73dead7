//! A plain compile of C or C++, with the arguments that may differ from another's set apart.

use super::has_word;
use crate::invocation::{asks_for_debug_info, is_launcher};
use crate::named_variables::is_in_name;
use crate::relocation::arguments::{Argument, classify};
use crate::relocation::only_compile;
use crate::word_list::{ends_with_any, is_one_of};
use bstr::ByteSlice;
use hone_base::{Environment, path, shell};
use std::collections::BTreeSet;

const SOURCES: &str = ".c .cc .cpp .cxx .c++ .C";
const WITHOUT_LINE_COMMENTS: &str =
    "-ansi -std=c89 -std=c90 -std=gnu89 -std=gnu90 -std=iso9899:1990 -std=iso9899:199409";

#[derive(PartialEq)]
pub struct Macro {
    pub name: Vec<u8>,
    /// Such as `-DA=1` or `-UA`.
    pub text: Vec<u8>,
}

pub struct Compile<'a> {
    /// All of the command but its macros, its `-I` and the names of its outputs.
    pub name: Vec<u8>,
    pub environment: &'a Environment,
    pub compiler: Vec<u8>,
    /// Its arguments, less those for its outputs.
    pub flags: Vec<Vec<u8>>,
    pub macros: Vec<Macro>,
    pub directories: Vec<Vec<u8>>,
    source: Vec<u8>,
    /// Each flag that has to do with an output, and any value.
    outputs: Vec<Vec<Vec<u8>>>,
}

impl<'a> Compile<'a> {
    pub fn of(line: &[u8], environment: &'a Environment) -> Option<Self> {
        let steps = shell::split(line)?;
        let call = only_compile(&steps)?;
        let (launchers, words) = call.step.words.split_at(call.program);
        launchers.iter().all(|it| is_launcher(&it.text)).then_some(())?;
        let compiler = words[0].text.clone();
        let mut name = vec![path::to_bytes(&environment.directory).to_vec(), compiler.clone()];
        // An earlier line is read with today's response files, so it must name the same. Its facts show that they are unchanged.
        let responses = words.iter().filter(|it| it.text.starts_with(b"@"));
        name.extend(launchers.iter().chain(responses).map(|it| it.text.clone()));
        let (mut flags, mut macros, mut directories, mut sources, mut outputs) =
            (vec![], vec![], vec![], vec![], vec![]);
        for (argument, given) in classify(&call.arguments)? {
            match argument {
                Argument::Output => {
                    name.push(given[0].clone());
                    outputs.push(given.to_vec());
                    continue;
                }
                Argument::Define(text) if !given[0].starts_with(b"-Wp") => {
                    let name = text.split(|it| !is_in_name(*it)).next()?.to_vec();
                    macros.push(Macro { name, text: given.concat() });
                }
                Argument::Path { flag: b"-I", file } => directories.push(file.to_vec()),
                // Its macros are defined before any can be poisoned.
                Argument::Path { flag: b"-imacros", .. }
                | Argument::Other(b"assembler" | b"assembler-with-cpp") => return None,
                Argument::Path { flag: [], file } => {
                    sources.push(file.to_vec());
                    name.extend_from_slice(given);
                }
                _ => name.extend_from_slice(given),
            }
            flags.extend_from_slice(given);
        }
        let [source] =
            <[Vec<u8>; 1]>::try_from(sources).ok().filter(|[it]| ends_with_any(it, SOURCES))?;
        Some(Self {
            name: name.join(&0),
            environment,
            compiler,
            flags,
            macros,
            directories,
            source,
            outputs,
        })
    }

    /// The macros that the two define differently. `None` if the others come in another order.
    pub fn macros_unlike(&self, other: &Self) -> Option<BTreeSet<Vec<u8>>> {
        let differs = |name: &&Vec<u8>| {
            let [own, others] =
                [self, other].map(|it| it.macros.iter().filter(|it| it.name == **name));
            !own.eq(others)
        };
        let names = self.macros.iter().chain(&other.macros).map(|it| &it.name);
        let unlike: BTreeSet<_> = names.filter(differs).cloned().collect();
        let [own, others] =
            [self, other].map(|it| it.macros.iter().filter(|it| !unlike.contains(&it.name)));
        own.eq(others).then_some(unlike)
    }

    /// Whether another macro's definition has this name, or a flag that hone does not take apart.
    pub fn mentions(&self, name: &[u8]) -> bool {
        self.macros.iter().any(|it| it.name != name && has_word(&it.text, name))
            || self
                .flags
                .iter()
                .any(|it| it.starts_with(b"-Wp,") && has_word(it.get(6..).unwrap_or(it), name))
    }

    pub fn may_be_cxx(&self) -> bool {
        !self.source.ends_with(b".c")
            || self.flags.iter().chain([&self.compiler]).any(|it| it.contains_str("++"))
    }

    pub fn has_debug_info(&self) -> bool {
        self.flags.iter().any(|it| asks_for_debug_info(it))
    }

    pub fn has_line_comments(&self) -> bool {
        !self.flags.iter().any(|it| {
            is_one_of(
                it.strip_prefix(b"-").filter(|it| it.starts_with(b"-")).unwrap_or(it),
                WITHOUT_LINE_COMMENTS,
            )
        })
    }

    pub fn has_outputs_of(&self, other: &Self) -> bool {
        self.outputs == other.outputs
    }

    /// The value of the one flag among `names`.
    pub fn output(&self, names: &str) -> Option<&[u8]> {
        let mut values =
            self.outputs.iter().filter(|it| is_one_of(&it[0], names)).filter_map(|it| it.get(1));
        values.next().filter(|_| values.next().is_none()).map(Vec::as_slice)
    }

    pub fn has_output_flag(&self, names: &str) -> bool {
        self.outputs.iter().any(|it| is_one_of(&it[0], names))
    }
}
