//! What an evaluation found out about the world. Its result stands for as long as they all hold.

use crate::file_pattern::Search;
use crate::source_text;
use hone_graph::{Digest, Stamp, path};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Question {
    Content(PathBuf),
    /// Whether it is a directory, a file or nothing.
    Presence(PathBuf),
    /// For a program, which is too large to read.
    Stamp(PathBuf),
    Glob(Search),
    Variable(String),
    Program(String),
}

/// The answer is kept as a digest, since a variable may hold a secret.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Observation(Question, Option<Digest>);

impl Observation {
    pub fn holds(&self) -> bool {
        *self == Self::of(self.0.clone())
    }

    /// The file that it is about, or the patterns.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        match &self.0 {
            Question::Content(file) | Question::Presence(file) => vec![file.clone()],
            Question::Glob(it) => {
                it.include.iter().map(|pattern| it.directory.join(pattern)).collect()
            }
            Question::Stamp(_) | Question::Variable(_) | Question::Program(_) => Vec::new(),
        }
    }

    pub(crate) fn of(question: Question) -> Self {
        let answer = match &question {
            Question::Content(file) => source_text::read_bytes(file).ok(),
            Question::Presence(file) => {
                presence(file).map(|is_directory| vec![u8::from(is_directory)])
            }
            Question::Stamp(file) => Stamp::of(file).ok().map(Stamp::to_bytes),
            Question::Glob(search) => search.run().ok().map(|names| names.join("\0").into()),
            Question::Variable(name) => std::env::var_os(name).map(OsString::into_encoded_bytes),
            Question::Program(name) => {
                hone_cc::find_program(name).map(|it| path::to_bytes(&it).into())
            }
        };
        Self::given(question, answer.as_deref())
    }

    /// For an answer that has been used, and which asking again might not give.
    pub(crate) fn given(question: Question, answer: Option<&[u8]>) -> Self {
        Self(question, answer.map(Digest::of))
    }
}

/// Whether it is a directory, if it is anything.
pub(crate) fn presence(file: &Path) -> Option<bool> {
    file.metadata().ok().map(|metadata| metadata.is_dir())
}
