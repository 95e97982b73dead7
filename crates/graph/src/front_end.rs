//! What the engine asks of whoever made the graph, so that it need know no file format or tool.

use crate::{ActionId, Assessment, FileId, Graph, Kind, Means};
use std::path::PathBuf;

/// Errors are messages for the user.
pub trait FrontEnd {
    /// The expansion that reads `file`, which is now up to date. Returns the amended actions.
    fn expand(&mut self, graph: &mut Graph, file: FileId) -> Result<Vec<ActionId>, String>;

    /// Whether an action that must run may be pure. Asked once its response file is written, and
    /// before `stage`. Finding out the `means` has a cost, which an opaque action need not pay.
    fn assess(
        &mut self,
        graph: &Graph,
        action: ActionId,
        means: &mut dyn FnMut() -> Means,
    ) -> Result<Assessment, String>;

    /// The expansion of an action that must run. Asked again each time its stages have finished.
    fn stage(&mut self, graph: &mut Graph, action: ActionId) -> Result<Staging, String>;

    /// An action has succeeded, and its depfile is about to be read. Returns the names of those
    /// of hone's own settings that shaped it.
    fn conclude(
        &mut self,
        graph: &Graph,
        action: ActionId,
        kind: Kind,
        was_traced: bool,
    ) -> Result<Vec<&'static str>, String>;

    /// Whether an opaque action is known to read no output of the build that it does not declare.
    fn keeps_to_inputs(&self, _graph: &Graph, _action: ActionId) -> bool {
        false
    }

    /// Puts the graph's spellings of paths into text that has the commands'. `None` if it has none.
    fn respell(&self, text: &[u8]) -> Option<Vec<u8>>;

    /// The inputs that an action with [`Discovery::Journal`](crate::Discovery) has just reported.
    /// Lines that only served to report them are taken out of `output`.
    fn reported_inputs(
        &mut self,
        graph: &mut Graph,
        action: ActionId,
        output: &mut Vec<u8>,
    ) -> Result<Vec<FileId>, String>;

    /// The inputs in the depfile of an action with [`Discovery::Depfile`](crate::Discovery).
    fn listed_inputs(&mut self, graph: &mut Graph, action: ActionId) -> Result<Listed, String>;
}

pub enum Staging {
    /// These new stages come first. Each stands after those that it waits for.
    Await(Vec<ActionId>),
    Run {
        kind: Kind,
        /// Runs in place of the action's own command.
        command: Option<Vec<u8>>,
        /// Something that the user should know, such as why the action was not staged.
        note: Option<String>,
        /// Every path that its steps and pure stages read or looked for, but for the stages' own
        /// files. No tracer sees those, and they decide whether the action is out of date.
        consulted: Vec<PathBuf>,
    },
}

pub enum Listed {
    Inputs(Vec<FileId>),
    /// The depfile is of no use, for this reason, so the action must run.
    Unknown(String),
}
