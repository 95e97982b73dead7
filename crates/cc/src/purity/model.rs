//! What hone knows of a command before it runs.

use super::steps::Recognized;
use crate::{Changes, Checkout, Scanner};
use hone_graph::CachePolicy;
use std::sync::Arc;

/// What is known of the tools in one command.
pub struct CommandModel {
    pub policy: CachePolicy,
    pub recognized: Recognized,
    pub checkout: Option<Arc<Checkout>>,
    pub changes: Changes,
    /// What [`shield`](crate::shield) has put before the line.
    pub shield: Vec<u8>,
    pub scanner: Arc<Scanner>,
    /// Present if the command is a compile whose headers may be precompiled.
    pub precompiling: Option<Arc<crate::precompile::Workspace>>,
}
