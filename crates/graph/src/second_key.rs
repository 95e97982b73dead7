//! The second key: getting a result from an earlier run whose command or sources differ in ways that cannot matter.

use hone_base::CommandLine;
use std::path::{Path, PathBuf};

/// What a front end knows of one command, by which it can be compared with others.
pub trait SecondKey {
    /// The same for all commands that may give this one's result.
    fn name(&self) -> &[u8];

    /// Whether a later run may want to compare this input with its present text.
    fn keeps_text_of(&self, file: &[u8]) -> bool;

    /// The paths and contents of the outputs that the command would leave, if they follow from the
    /// earlier run's. It would then print the same, too. `run` says whether a trial has succeeded,
    /// printed nothing, and read no file that the earlier run did not.
    fn derive(
        &self,
        earlier: &EarlierRun<'_>,
        run: &mut dyn FnMut(&Trial<'_>) -> bool,
    ) -> Option<Vec<Text>>;
}

/// A run whose facts all hold, but for its edits.
pub struct EarlierRun<'a> {
    pub line: &'a [u8],
    pub edits: &'a [Edit],
    /// All the files that it found.
    pub files: &'a [&'a [u8]],
    pub diagnostics: &'a [u8],
    /// Reads its outputs from the store.
    pub outputs: &'a dyn Fn() -> Option<Vec<Text>>,
}

pub struct Edit {
    pub path: Vec<u8>,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

pub struct Text {
    pub path: Vec<u8>,
    pub bytes: Vec<u8>,
}

/// A command that shows that some difference does not matter. It costs far less than the real one.
pub struct Trial<'a> {
    pub line: CommandLine,
    /// The directory of its own files.
    pub scratch: &'a Path,
    /// Whenever it opens one of these paths, it gets the other file.
    pub substitutes: Vec<(Vec<u8>, PathBuf)>,
}
