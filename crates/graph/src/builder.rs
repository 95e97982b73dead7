//! How a front end has something built, knowing nothing of scheduling or the store.

use crate::{FileId, Graph};

pub trait Builder {
    /// Brings `targets` up to date. The error is a message for the user.
    fn build(&mut self, graph: &mut Graph, targets: &[FileId]) -> Result<(), String>;
}
