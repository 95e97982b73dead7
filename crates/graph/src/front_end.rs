//! What the engine asks of whoever made the graph, so that it need know no file format or tool.

use crate::{ActionId, FileId, Graph, Prepared};
use hone_base::Error;

/// The defaults suit a graph with no expansions and no depfiles.
pub trait FrontEnd {
    /// Prepares an action or a stage that must run, once its response file is written. An action
    /// that answers with stages is asked again when they have finished. Finding out the
    /// `capabilities` has a cost, which an opaque action need not pay.
    fn prepare(
        &mut self,
        graph: &mut Graph,
        action: ActionId,
        capabilities: &dyn Fn() -> Capabilities,
    ) -> Result<Preparation, Error>;

    /// Runs the expansion that reads `file`, which is now up to date. Returns the amended actions.
    fn expand(&mut self, _graph: &mut Graph, _file: FileId) -> Result<Vec<ActionId>, Error> {
        Ok(Vec::new())
    }

    /// An action has ended. Returns the inputs that it has reported, if it has
    /// [`Discovery::Journal`](crate::Discovery), and takes the lines that report them out of `output`.
    fn finish(
        &mut self,
        _graph: &mut Graph,
        _action: ActionId,
        _has_succeeded: bool,
        _output: &mut Vec<u8>,
    ) -> Result<Vec<FileId>, Error> {
        Ok(Vec::new())
    }

    /// The inputs in the depfile of an action with [`Discovery::Depfile`](crate::Discovery).
    fn listed_inputs(&mut self, _graph: &mut Graph, _action: ActionId) -> Result<Listed, Error> {
        Ok(Listed::Inputs(Vec::new()))
    }

    /// Turns the paths in `text` from the spelling of commands to that of the graph.
    fn respell(&self, _text: &mut Vec<u8>) {}
}

#[expect(clippy::large_enum_variant, reason = "it is returned once, and taken apart at once")]
pub enum Preparation {
    /// These new stages come first. Each stands after the stages that it waits for.
    Stages(Vec<ActionId>),
    Ready(Prepared),
}

/// What the executor can do with a command that may be pure.
pub struct Capabilities {
    /// The error says why commands cannot be traced.
    pub tracer: Result<(), String>,
    pub has_cache: bool,
}

pub enum Listed {
    Inputs(Vec<FileId>),
    /// The depfile is of no use, for this reason, so the action must run.
    Unknown(String),
}
