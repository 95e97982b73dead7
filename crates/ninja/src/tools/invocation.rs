//! One call of a tool: its arguments, its streams and its result.

use crate::getopt::Getopt;
use crate::{Manifest, ManifestError, Options};
use hone_base::Environment;
use std::io::{self, Write};

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("{0}")]
    Error(String),
    #[error("{0}")]
    Fatal(String),
    #[error("{0}")]
    Usage(&'static str),
    #[error(transparent)]
    Output(#[from] io::Error),
}

impl From<String> for ToolError {
    fn from(message: String) -> Self {
        Self::Error(message)
    }
}

impl From<ManifestError> for ToolError {
    fn from(error: ManifestError) -> Self {
        match error {
            ManifestError::Fatal(message) => Self::Fatal(message),
            other => Self::Error(other.to_string()),
        }
    }
}

/// The exit status.
pub type ToolResult = Result<i32, ToolError>;

pub struct Invocation<'a> {
    pub manifest: &'a [u8],
    pub options: Options,
    pub arguments: Vec<Vec<u8>>,
    pub dry_run: bool,
    pub verbose: bool,
    pub out: &'a mut dyn Write,
    pub err: &'a mut dyn Write,
    pub environment: &'a Environment,
}

impl Invocation<'_> {
    pub(super) fn load(&mut self) -> Result<Manifest, ToolError> {
        let mut manifest = Manifest::load(self.manifest, self.options)?;
        if !manifest.graph.verify_texts() {
            manifest = Manifest::load_without_snapshot(self.manifest, self.options)?;
        }
        for warning in manifest.warnings() {
            writeln!(self.err, "ninja: warning: {warning}")?;
        }
        Ok(manifest)
    }

    /// Takes the options out of the arguments. `-h`, or one that is wrong, gives the usage.
    pub(super) fn options(
        &mut self,
        letters: &'static str,
        long: &'static [(&'static str, char)],
        usage: &'static str,
    ) -> Result<ParsedOptions, ToolError> {
        let mut getopt = Getopt::new(std::mem::take(&mut self.arguments), letters, long);
        let given: Result<Vec<_>, _> = getopt.by_ref().collect();
        self.arguments = getopt.into_operands();
        given.ok().map(ParsedOptions).filter(|given| !given.has('h')).ok_or(ToolError::Usage(usage))
    }

    /// Writes bytes as they are, since a path need not be text.
    pub(super) fn line(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        parts.iter().chain([&&b"\n"[..]]).try_for_each(|part| self.out.write_all(part))
    }
}

pub(super) struct ParsedOptions(Vec<(char, Vec<u8>)>);

impl ParsedOptions {
    pub(super) fn value(&self, letter: char) -> Option<&[u8]> {
        self.0.iter().rfind(|(given, _)| *given == letter).map(|(_, value)| &value[..])
    }

    pub(super) fn has(&self, letter: char) -> bool {
        self.value(letter).is_some()
    }
}
