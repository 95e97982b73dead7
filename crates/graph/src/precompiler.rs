//! A cheaper way to run a traced command, with parts that are made once and serve many commands.

use crate::{ToolModel, Value};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What a front end knows of one command. The methods are called in this order. Each error completes
/// "it is compiled as it stands, because …".
pub trait Precompiler {
    /// Chooses the parts, from nothing but the command and what `host` shows. Returns what stands for the choice.
    fn choose(&mut self, host: &mut dyn Host) -> Result<Vec<u8>, String>;

    /// Has the parts made, and returns the line that uses them.
    fn prepare(&mut self, host: &mut dyn Host, is_checked: bool) -> Result<Vec<u8>, String>;

    /// For a run of that line that has succeeded: judges what it printed, and completes its outputs.
    fn accept(&mut self, host: &mut dyn Host, printed: &[u8]) -> Result<(), String>;

    /// Runs the command as it stands, aside. Returns its output, unless that does the same and it prints the same.
    fn compare(&self, host: &mut dyn Host, printed: &[u8]) -> Option<Vec<u8>>;
}

/// What the executor does for a [`Precompiler`].
pub trait Host {
    /// What is at a path. That becomes a fact of the command.
    fn look(&mut self, file: &[u8]) -> Value;

    /// As [`Self::look`], but no more than this becomes a fact.
    fn exists(&mut self, file: &[u8]) -> bool;

    /// Runs or restores a part, unless its outputs are in place. `None` if it fails, or cannot be cached.
    fn make(&mut self, part: Part) -> Option<Made>;

    /// Runs a line that leaves nothing to keep. Returns what it has printed, if it succeeds.
    fn run(&mut self, line: Vec<u8>) -> Option<Vec<u8>>;
}

/// A traced action that no manifest has.
pub struct Part {
    pub description: String,
    pub line: Vec<u8>,
    pub model: Arc<dyn ToolModel>,
    /// The file that the line reads, and the text that hone gives it.
    pub source: (Vec<u8>, Vec<u8>),
    /// The first names the part.
    pub outputs: Vec<Vec<u8>>,
    pub role: PartRole,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartRole {
    /// It only helps to choose, so its facts are not the command's.
    Survey,
    Shared,
    /// It serves one command, and stays on this machine.
    Own,
}

#[derive(Clone)]
pub struct Made {
    pub printed: Vec<u8>,
    /// What its first output is.
    pub value: Value,
    /// Stands for all that it has read.
    pub inputs: hone_base::Digest,
}
