//! What a generator's command and scripts speak of, where no trace can show what they use.

use super::Recognized;
use bstr::ByteSlice;
use hone_base::{Mapping, is_device, is_installed, path};
use hone_graph::{Places, TraceSummary};
use std::fs::File;

pub struct Mentions<'a> {
    line: &'a [Vec<u8>],
    words: &'a [Vec<u8>],
    /// The files that it read, other than programs, headers and the parts of an interpreter or the C library.
    texts: Vec<Mapping>,
}

impl<'a> Mentions<'a> {
    pub fn new(line: &'a Recognized, summary: &TraceSummary<'_>, places: &Places) -> Self {
        let files = summary.opened.iter().filter(|it| !is_device(it) && !is_library(it, places));
        // Node tells what its packages really do.
        let files = files.filter(|it| !it.contains_str("node_modules/"));
        let files = files.map(|it| path::from_bytes(it)).filter(|it| it.is_file());
        let texts = files.filter_map(|it| Mapping::whole(&File::open(it).ok()?).ok());
        let texts = texts.filter(|it| !it.starts_with(b"\x7fELF")).collect();
        Self { line: &line.arguments, words: &line.words, texts }
    }

    pub fn word(&self, word: &str) -> bool {
        self.line.iter().chain(self.words).any(|it| it.contains_str(word))
            || self.texts.iter().any(|it| it.contains_str(word))
    }

    pub fn argument(&self, word: &str) -> bool {
        self.line.iter().any(|it| it == word.as_bytes()) || self.word(&format!(" {word} "))
    }

    /// Whether the variable is mentioned, as a shell, Perl or a call of `getenv` would spell it.
    pub fn variable(&self, name: &str) -> bool {
        self.line.iter().any(|it| it == name.as_bytes())
            || ["$", "{", "\"", "'"].iter().any(|start| self.word(&format!("{start}{name}")))
    }
}

/// Whether a file is a part of an interpreter, a toolchain or the C library. These speak of
/// everything. A project's own directories may have the same names as theirs.
pub fn is_library(file: &[u8], places: &Places) -> bool {
    let has = |parts: &str| parts.split(' ').any(|it| file.contains_str(it));
    let is_foreign = file.starts_with(b"/") && places.enclosing(file).is_none();
    let is_systems = is_foreign && (is_installed(file) || file.starts_with(b"/etc/"));
    has("/lib/python3. /lib/python2.")
        || (is_foreign && has("/lib/perl5/ /lib/ruby/"))
        || (is_foreign && has("/include/") && file.ends_with(b".h"))
        || (is_systems
            && has(
                "/lib/python /perl5/ /perl/ /perl-base/ /include/ /ld.so. /locale/ /gconv/ /nodejs/ /ssl/",
            ))
}
