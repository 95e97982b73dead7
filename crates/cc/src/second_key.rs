//! Whether a compile would give what an earlier one gave, although comments, macros or inactive lines differ.
//!
//! A reworded comment is judged from the text alone. Anything else takes one run of the preprocessor, in
//! which each changed macro is poisoned and each changed line is an error, so that any use of one fails.

mod compile;
mod difference;
mod lines;
mod outputs;
mod trial;

pub use compile::Compile;

use crate::named_variables::{is_in_name, map};
use crate::purity::is_tool;
use crate::word_list::ends_with_any;
use bstr::ByteSlice;
use difference::Difference;
use hone_base::{Digest, Mapping, is_installed, path};
use hone_graph::{EarlierRun, SecondKey, Text, Trial};
use std::collections::BTreeSet;

const TEXTS: &str =
    ".c .cc .cpp .cxx .c++ .C .h .hh .hpp .hxx .h++ .H .inc .inl .ipp .tcc .tpp .def";
/// Parts of the names of warnings that read comments, blanks or definitions.
const READING_WARNINGS: &str =
    "documentation everything traditional whitespace unused-macros fallthrough=1 c90-c99";
/// With these a file may be read as data.
const DATA_WORDS: [&str; 5] = ["incbin", "INCBIN", "__has_embed", "\".include", "\\t.include"];

/// These define macros when GCC compiles, and not when it only preprocesses.
const DEFINING_PRAGMAS: [&str; 2] = ["GCC target", "GCC optimize"];
/// Each costs a search of all sources.
const MAX_MACROS: usize = 32;

impl SecondKey for Compile<'_> {
    fn name(&self) -> &[u8] {
        &self.name
    }

    fn keeps_text_of(&self, file: &[u8]) -> bool {
        let is_response = || self.name.contains_str([b"@", file].concat());
        ends_with_any(file, TEXTS) && !is_installed(file) && !is_response()
    }

    fn derive(
        &self,
        run: &EarlierRun<'_>,
        try_out: &mut dyn FnMut(&Trial<'_>) -> bool,
    ) -> Option<Vec<Text>> {
        let earlier = Compile::of(run.line, self.environment).filter(|it| it.name == self.name)?;
        let mut poisoned = self.macros_unlike(&earlier)?;
        let moves_search = self.directories != earlier.directories;
        let differences = run.edits.iter().map(|it| Difference::of(it, self.has_line_comments()));
        let mut differences: Vec<_> = differences.collect::<Option<_>>()?;
        let is_same_call = poisoned.is_empty() && !moves_search;
        let is_precompiled =
            run.files.iter().any(|it| ends_with_any(it, ".gch .pch") || it.contains_str(".gch/"));
        let is_shifted = differences.iter().any(Difference::shifts_code);
        let is_gcc = has_program(run, "cc1 cc1plus");
        // Another assembler has its own way to write Clang's checksums.
        let hides_checksums = !is_gcc && self.has_debug_info() && has_program(run, "as");
        (!(is_precompiled || hides_checksums || (is_shifted && self.has_debug_info())))
            .then_some(())?;

        let is_edited = |file: &[u8]| run.edits.iter().any(|it| it.path == file);
        let others = run.files.iter().filter(|it| !is_installed(it) && !is_edited(it));
        let others: Vec<_> =
            others.filter_map(|it| map(it)).filter(|it| !it.starts_with(b"\x7fELF")).collect();
        (run.edits.is_empty() || self.reads_edits_as_code(run, &others)).then_some(())?;

        // A trial is worth its cost only for a macro that nothing else seems to use.
        let is_mentioned = |name: &[u8], differences: &[Difference<'_>]| {
            others.iter().any(|text| has_word(text, name))
                || differences.iter().any(|it| it.mentions(name))
        };
        let changed: BTreeSet<_> = differences.iter().flat_map(Difference::macros).collect();
        (changed.len() + poisoned.len() <= MAX_MACROS).then_some(())?;
        (!poisoned.iter().any(|it| is_mentioned(it, &differences))).then_some(())?;
        let unused: Vec<_> = changed
            .into_iter()
            .filter(|it| !is_mentioned(it, &differences))
            .map(Vec::from)
            .collect();
        poisoned.extend(unused);
        (!poisoned.iter().any(|it| is_special(it) || self.mentions(it))).then_some(())?;

        // Warnings quote lines, and may be about flags or suggest the name of a macro.
        let is_quoted = |it: &Difference<'_>| {
            run.diagnostics.contains_str(path::split(it.path).1) || it.renames_lines()
        };
        let is_any_quoted = differences.iter().any(is_quoted);
        differences.retain(|it| !it.is_only_of_comments());
        let needs_trial = !is_same_call || !differences.is_empty();
        (run.diagnostics.is_empty() || !(needs_trial || is_any_quoted)).then_some(())?;
        if needs_trial {
            let edited = run.edits.iter().map(|it| &it.new[..]);
            let texts = others
                .iter()
                .map(|it| &it[..])
                .chain(edited)
                .chain(self.macros.iter().map(|it| &it.text[..]));
            let is_written =
                |pragma: &&str| is_gcc && texts.clone().any(|it| it.contains_str(pragma));
            let plan = trial::Plan {
                compile: self,
                is_gcc,
                defining_pragmas: DEFINING_PRAGMAS.into_iter().filter(is_written).collect(),
                poisoned: &poisoned,
                differences: &differences,
            };
            plan.passes(moves_search.then_some(&earlier), try_out)?;
        }
        outputs::adapt((run.outputs)()?, (&earlier, self), run.edits, is_gcc)
    }
}

impl Compile<'_> {
    /// Whether nothing but the preprocessor reads the edited files, and no warning reads what it drops.
    fn reads_edits_as_code(&self, run: &EarlierRun<'_>, others: &[Mapping]) -> bool {
        let names_reader =
            |text: &[u8]| READING_WARNINGS.split(' ').any(|it| text.contains_str(it));
        let is_warning = |it: &&Vec<u8>| it.starts_with(b"-W") && !it.starts_with(b"-Wno-");
        let has_line = |text: &[u8], word: &str, is_wanted: &dyn Fn(&[u8]) -> bool| {
            text.find_iter(word).any(|at| {
                let start = text[..at].rfind_byte(b'\n').map_or(0, |it| it + 1);
                is_wanted(text[start..].lines().next().unwrap_or_default())
            })
        };
        let is_risky = |text: &[u8]| {
            DATA_WORDS.iter().any(|it| text.contains_str(it))
                || has_line(text, "embed", &|line| {
                    let directive = line.trim_ascii_start().strip_prefix(b"#");
                    directive.is_some_and(|it| it.trim_ascii_start().starts_with(b"embed"))
                })
                || has_line(text, "\"-W", &|line| {
                    names_reader(line) && !line.contains_str("ignored")
                })
        };
        // GCC takes two files with one content for one under `#pragma once`, and a checksum would stand for both.
        let edited = run.edits.iter().flat_map(|it| [&it.old[..], &it.new]);
        let has_twin = |text: &[u8]| others.iter().any(|it| **it == *text);
        let digests: BTreeSet<_> = edited.clone().map(|it| Digest::of(it).0).collect();
        !self.flags.iter().filter(is_warning).any(|it| names_reader(it))
            && !self.macros.iter().any(|it| is_risky(&it.text))
            && !others.iter().map(|it| &it[..]).chain(edited.clone()).any(is_risky)
            && !edited.clone().any(has_twin)
            && digests.len() == edited.count()
    }
}

fn has_program(run: &EarlierRun<'_>, names: &str) -> bool {
    run.files.iter().any(|it| is_tool(path::split(it).1, names))
}

/// The compiler itself may define or heed a reserved name.
fn is_special(name: &[u8]) -> bool {
    name.starts_with(b"_") || name.contains_str("__")
}

fn has_word(text: &[u8], word: &[u8]) -> bool {
    let is_edge = |byte: Option<&u8>| !byte.is_some_and(|it| is_in_name(*it));
    text.find_iter(word).any(|at| is_edge(text[..at].last()) && is_edge(text.get(at + word.len())))
}
