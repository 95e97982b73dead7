//! The run of the preprocessor that fails if any changed macro or line is used.

use super::Compile;
use super::difference::{Difference, MOVED_MARK};
use crate::named_variables::{is_in_name, map};
use crate::word_list::is_one_of;
use bstr::ByteSlice;
use hone_base::{CommandLine, Mapping, path};
use hone_graph::Trial;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// By these a program learns the line of its caller.
const ASKS_FOR_LINES: [&str; 2] = ["__builtin_LINE", "__builtin_source_location"];
/// A pragma with only these words, numbers and strings has no macro that the compiler would go on to expand.
const PRAGMA_WORDS: &str = "pragma GCC clang STDC diagnostic push pop ignored warning error visibility default hidden \
    system_header once pack push_options pop_options target optimize poison unroll ivdep push_macro pop_macro";

pub struct Plan<'a> {
    pub compile: &'a Compile<'a>,
    pub is_gcc: bool,
    /// Those that the project may use. The compiler's own headers undo theirs.
    pub defining_pragmas: Vec<&'static str>,
    pub poisoned: &'a BTreeSet<Vec<u8>>,
    pub differences: &'a [Difference<'a>],
}

type TryOut<'a> = &'a mut dyn FnMut(&Trial<'_>) -> bool;

impl Plan<'_> {
    /// An `earlier` compile that searched other directories must give the very same text.
    pub fn passes(&self, earlier: Option<&Compile<'_>>, try_out: TryOut<'_>) -> Option<()> {
        let variants: Vec<_> =
            self.differences.iter().map(|it| it.variant(self.poisoned)).collect::<Option<_>>()?;
        let (first, scratch) = (self.first_header()?, tempfile::tempdir().ok()?);
        let scratch = scratch.path();
        fs::write(scratch.join("first.h"), first).ok()?;
        for (index, variant) in variants.iter().enumerate() {
            fs::write(
                scratch.join(index.to_string()),
                [sign(index).as_bytes(), b"\n", variant].concat(),
            )
            .ok()?;
        }
        let is_shifted = self.differences.iter().any(Difference::shifts_code);
        // The markers of lines show how each header is spelled, and would hide a use of `__LINE__`.
        let has_markers = earlier.is_some() && !is_shifted;
        let text = self.preprocess(self.compile, has_markers, scratch, try_out)?;
        let is_right = (0..variants.len()).all(|it| text.contains_str(sign(it)))
            && !(is_shifted && self.minds_lines(&text))
            && !self.has_hidden_pragma(&text)
            && earlier.is_none_or(|it| {
                has_markers
                    && self.preprocess(it, true, scratch, try_out).is_some_and(|it| *it == *text)
            });
        is_right.then_some(())
    }

    /// The new definitions, so that any fault in them is found, and then the poison.
    fn first_header(&self) -> Option<Vec<u8>> {
        let definitions: Vec<_> =
            self.differences.iter().flat_map(|it| it.definitions(self.poisoned)).collect();
        // Whether two of one name clash depends on where they stand.
        (BTreeSet::from_iter(definitions.iter().map(|it| it.0)).len() == definitions.len())
            .then_some(())?;
        let poison = |name: &Vec<u8>| {
            [b"#undef ", &name[..], b"\n#pragma GCC poison ", name, b"\n"].concat()
        };
        let lines = definitions
            .iter()
            .map(|it| [it.1, b"\n"].concat())
            .chain(self.poisoned.iter().map(poison));
        Some(lines.flatten().collect())
    }

    fn preprocess(
        &self,
        compile: &Compile<'_>,
        has_markers: bool,
        scratch: &Path,
        try_out: TryOut<'_>,
    ) -> Option<Mapping> {
        let in_scratch = |name: &str| path::to_bytes(&scratch.join(name)).to_vec();
        let output = in_scratch("output");
        // An earlier output may still be mapped.
        let _ = fs::remove_file(path::from_bytes(&output));
        let mut words =
            vec![b"-include".to_vec(), in_scratch("first.h"), b"-o".to_vec(), output.clone()];
        words.extend_from_slice(&compile.flags);
        let more = [
            ("-E", true),
            ("-Wfatal-errors", true),
            ("-P", !has_markers),
            ("-Qunused-arguments", !self.is_gcc),
        ];
        words.extend(more.iter().filter(|it| it.1).map(|it| Vec::from(it.0)));
        let mut substitutes = Vec::new();
        for (index, Difference { path: file, .. }) in self.differences.iter().enumerate() {
            let variant = index.to_string();
            if self.is_gcc {
                substitutes.push((file.to_vec(), scratch.join(variant)));
            } else {
                // Clang may ask for a file's size by its path, so it has to be told.
                let pair = [file, &in_scratch(&variant)[..]].join(&b';');
                words.extend([&b"-Xclang"[..], b"-remap-file", b"-Xclang", &pair].map(Vec::from));
            }
        }
        let arguments = words.iter().map(|it| path::from_bytes(it).into()).collect();
        let line = CommandLine::Program(path::from_bytes(&compile.compiler).into(), arguments);
        try_out(&Trial { line, scratch, substitutes }).then(|| map(&output))?
    }

    fn minds_lines(&self, text: &[u8]) -> bool {
        // Clang names a lambda or an unnamed type by its line.
        let names_lines =
            !self.is_gcc && self.compile.may_be_cxx() && text.contains_str("__PRETTY_FUNCTION__");
        names_lines || ASKS_FOR_LINES.iter().chain(&[MOVED_MARK]).any(|it| text.contains_str(it))
    }

    /// Whether the compiler would heed a pragma in a way that its preprocessor alone does not.
    fn has_hidden_pragma(&self, text: &[u8]) -> bool {
        let mut pragmas = text.find_iter("#pragma").filter_map(|at| text[at..].lines().next());
        pragmas.any(|line| {
            let mut words =
                line.split_str("\"").step_by(2).flat_map(|it| it.split(|it| !is_in_name(*it)));
            let is_plain = |it: &[u8]| {
                it.first().is_none_or(u8::is_ascii_digit) || is_one_of(it, PRAGMA_WORDS)
            };
            let adds_warning = self.is_gcc
                && ["diagnostic error", "diagnostic warning"]
                    .iter()
                    .any(|it| line.contains_str(it));
            adds_warning
                || self.defining_pragmas.iter().any(|it| line.contains_str(it))
                || (!self.poisoned.is_empty() && !words.all(is_plain))
        })
    }
}

/// Its presence in the output shows that the variant was read in the source's place.
fn sign(index: usize) -> String {
    format!("hone_has_read_variant_{index}_")
}
