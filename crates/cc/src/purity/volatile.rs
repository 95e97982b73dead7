//! The volatile variables of a command that may heed any variable. They differ in every shell or
//! CI run, so they count only if something that the command is made of names them.

use super::Recognized;
use super::listing::is_interpreter;
use super::mentions::is_library;
use crate::named_variables::{Search, found_in, map, parts_with_names};
use bstr::ByteSlice;
use hone_base::{is_device, is_installed, is_volatile, path};
use hone_graph::{Places, Query, QueryKind, TraceSummary};
use std::collections::BTreeSet;

/// `files` are the programs, libraries and scripts that may read a variable.
pub fn queries(line: &Recognized, files: Vec<&[u8]>) -> Vec<Query> {
    let files: Vec<_> = BTreeSet::from_iter(files).into_iter().filter_map(map).collect();
    let texts = files.iter().flat_map(|it| parts_with_names(it));
    let texts = texts.chain(line.words.iter().map(Vec::as_slice));
    let names = found_in(&line.environment, texts, Search { volatile: true, parts: false });
    // The trace shows what `PATH` leads to.
    let names = names.into_iter().filter(|name| is_volatile(name) && name != b"PATH");
    names.map(|name| Query::new(QueryKind::Ambient, name)).collect()
}

/// The programs that the line names or the project has made, and all that they read of the project's.
pub fn files_of_generator<'a>(
    line: &Recognized,
    summary: &TraceSummary<'a>,
    places: &Places,
) -> Vec<&'a [u8]> {
    let is_own = |file: &[u8]| !is_installed(file) || places.enclosing(file).is_some();
    let is_wrapper = |file: &[u8]| matches!(path::split(file).1, b"cmake" | b"meson" | b"env");
    let programs = summary.executed.iter().copied().filter(|file| {
        (is_own(file) || is_named(&line.words, file)) && !is_interpreter(file) && !is_wrapper(file)
    });
    let read = summary.opened.iter().copied().filter(|file| {
        !is_device(file)
            && !is_interpreter(file)
            && !is_wrapper(file)
            && (is_named(&line.words, file) || (is_own(file) && !is_library(file, places)))
    });
    programs.chain(read).collect()
}

/// The shared libraries that a command has loaded, other than the system's that no flag names.
pub fn loaded_libraries<'a>(words: &[&[u8]], summary: &TraceSummary<'a>) -> Vec<&'a [u8]> {
    let is_wanted = |file: &&[u8]| {
        let name = path::split(file).1;
        let is_compilers = name.starts_with(b"libLLVM") || name.starts_with(b"libclang");
        name.contains_str(".so")
            && !is_compilers
            && (!is_installed(file) || name.ends_with(b".so") || is_named(words, file))
    };
    summary.opened.iter().copied().filter(is_wanted).collect()
}

fn is_named(words: &[impl AsRef<[u8]>], file: &[u8]) -> bool {
    let name = path::split(file).1;
    words.iter().any(|word| word.as_ref().rsplit(|it| b"/=".contains(it)).next() == Some(name))
}
