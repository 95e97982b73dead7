//! Named builders: what CI does, as recipes that run anywhere. Scheduling belongs to CI servers.

mod changes;
pub mod export;
mod plan;
mod recipe;
mod workspace;

pub use plan::{Step, Work};
pub use recipe::{Builder, BuilderFile, FILE, reference};
pub use workspace::Workspace;
