//! Stages: the actions that a front end adds during a build to do a part of another action's work.

use crate::{ActionId, Inputs, Kind, Work};
use std::sync::Arc;

pub struct Stage {
    pub kind: Kind,
    /// The action whose work this is. The parent fails if the stage does.
    pub parent: ActionId,
    pub description: String,
    /// A guess at the duration, for scheduling until one has been recorded.
    pub estimate_ms: u32,
    pub work: Work,
    /// For reports. It decides nothing.
    pub change: Option<Box<Change>>,
}

impl Stage {
    pub fn is_pure(&self) -> bool {
        matches!(self.work, Work::Command(_, Inputs::Declared(_)))
    }
}

/// How a stage differs from that of the last time that its parent was staged.
pub struct Change {
    /// What the stage works on.
    pub subject: Arc<str>,
    pub reason: &'static str,
    /// The other subjects that it takes from, if a change in what it takes is the reason.
    pub sources: Vec<Arc<str>>,
}
