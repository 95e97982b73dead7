//! What goes into parsing a manifest, and what comes out besides its graph.

use crate::SyntaxError;
use hone_base::Stamp;
use serde::{Deserialize, Serialize};
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error(transparent)]
    Syntax(#[from] Box<SyntaxError>),
    #[error("{0}")]
    Unreadable(String),
    /// An error that Ninja prints as `fatal:`, which scripts may look for.
    #[error("{0}")]
    Fatal(String),
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// Keep a phony action's mention of itself, so that it is reported as a cycle.
    pub phony_cycle_is_error: bool,
}

/// A rule of the outermost scope.
#[derive(Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    /// The description, with its variables not expanded.
    pub description: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct SourceFile {
    pub name: Vec<u8>,
    pub stamp: Stamp,
    /// Tells files apart, since a link may now lead to another file with the same stamp.
    pub identity: u128,
}

/// All that is known of a manifest besides its graph.
#[derive(Default, Serialize, Deserialize)]
pub struct Origin {
    pub options: Options,
    pub sources: Vec<SourceFile>,
    pub build_directory: Vec<u8>,
    pub rules: Vec<Rule>,
    pub warnings: Vec<String>,
}

/// Where the text of manifests comes from.
pub trait Files {
    /// The content, and a number that is the same for all names of one file.
    fn read(&mut self, path: &[u8]) -> io::Result<(Vec<u8>, u128)>;
}
