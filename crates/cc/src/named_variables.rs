//! Finds the names of variables in programs and scripts, since no tracer sees one being read.

use crate::word_list::is_one_of;
use aho_corasick::{AhoCorasick, AhoCorasickKind};
use bstr::ByteSlice;
use hone_base::{Environment, Mapping, VOLATILE, is_volatile, path};
use object::{Object, ObjectSection, SectionKind};
use std::collections::BTreeSet;
use std::fs::File;

/// The shell sets these itself.
pub const NEVER_COUNT: &str = "_ PWD OLDPWD SHLVL MALLOC_PERTURB_";

pub struct Search {
    /// Look for any volatile name, whether it is set or not.
    pub volatile: bool,
    /// The start or the end of a name is enough, since a program may join it from parts.
    pub parts: bool,
}

/// The variables that are named in `texts`.
pub fn found_in<'a>(
    environment: &Environment,
    texts: impl Iterator<Item = &'a [u8]>,
    search: Search,
) -> BTreeSet<Vec<u8>> {
    // Each with the variable that it stands for, or else it is the start of a volatile name.
    let mut patterns: Vec<(&[u8], Option<&[u8]>)> = Vec::new();
    let starts = VOLATILE
        .split_whitespace()
        .filter(|it| search.volatile && !is_one_of(it.as_bytes(), NEVER_COUNT));
    patterns.extend(starts.filter_map(|it| Some((it.split('*').next()?.as_bytes(), None))));
    for name in environment.variables.keys().filter(|it| it.len() > 1) {
        match is_volatile(name) {
            // Rust and Go put strings end to end, so such a name need not stand alone.
            true => patterns.extend(
                (search.volatile && name.len() >= 8).then_some((&name[..], Some(&name[..]))),
            ),
            false => {
                let first = name.find_byte(b'_').map(|end| &name[..=end]);
                let last = name.rfind_byte(b'_').map(|start| &name[start..]);
                let parts = first.into_iter().chain(last).filter(|it| search.parts && it.len() > 2);
                patterns.extend(parts.chain([&name[..]]).map(|it| (it, Some(&name[..]))));
            }
        }
    }
    let texts: Vec<_> = texts.collect();
    let Some(searcher) = searcher_for(patterns.iter().map(|it| it.0), &texts) else {
        return BTreeSet::new();
    };
    let mut names = BTreeSet::new();
    for text in texts {
        for found in searcher.find_overlapping_iter(text) {
            let is_start = found.start() == 0 || !is_in_name(text[found.start() - 1]);
            let word =
                text[found.start()..].split(|it| !is_in_name(*it)).next().unwrap_or_default();
            let name = match patterns[found.pattern()] {
                (_, None) => Some(word).filter(|it| is_start && is_volatile(it)),
                (pattern, Some(name)) if pattern == name => {
                    Some(name).filter(|it| it.len() > 4 || (is_start && word == name))
                }
                ([b'_', ..], name) => name.filter(|_| {
                    word.len() == found.len()
                        && (is_start || text[..found.start()].ends_with(b"%s"))
                }),
                (_, name) => name.filter(|_| {
                    word.len() == found.len()
                        || text.get(found.end()).is_some_and(u8::is_ascii_lowercase)
                }),
            };
            names.extend(name.filter(|it| !names.contains(*it)).map(Vec::from));
        }
    }
    names
}

/// The automaton that searches fastest takes longer to build than a small text takes to search.
pub fn searcher_for<'a>(
    patterns: impl Iterator<Item = &'a [u8]>,
    texts: &[&[u8]],
) -> Option<AhoCorasick> {
    let is_small = texts.iter().map(|it| it.len()).sum::<usize>() < 256 << 10;
    let kind = is_small.then_some(AhoCorasickKind::NoncontiguousNFA);
    AhoCorasick::builder().kind(kind).build(patterns).ok()
}

/// Most of a program may be debug information and symbols, which it cannot read.
pub fn parts_with_names(bytes: &[u8]) -> Vec<&[u8]> {
    let Ok(file) = object::File::parse(bytes) else { return vec![bytes] };
    let is_loaded = |kind| {
        matches!(
            kind,
            SectionKind::Text
                | SectionKind::Data
                | SectionKind::ReadOnlyData
                | SectionKind::ReadOnlyString
        )
    };
    file.sections().filter(|it| is_loaded(it.kind())).filter_map(|it| it.data().ok()).collect()
}

pub fn map(file: &[u8]) -> Option<Mapping> {
    let file = Some(path::from_bytes(file)).filter(|it| it.is_file())?;
    Mapping::whole(&File::open(file).ok()?).ok()
}

pub fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
