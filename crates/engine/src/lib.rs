//! The engine: what is out of date, in what order it runs, and what is remembered of it.
//! It knows no language, no tool and no build file's syntax.

mod build;
mod driver;
mod error;
mod event;
mod freshness;
mod journal;
mod lookahead;
mod plan;
mod readers;
mod scanner;
mod scheduler;
mod workspace;

pub use build::Build;
pub use error::BuildError;
pub use event::{Account, Event, EventSink, Finished};
pub use hone_executor::{Outcome, Precompilation};
pub use journal::{Discovered, Journal, Run};
pub use lookahead::Lookahead;
pub use readers::Readers;
pub use scheduler::Limits;
pub use workspace::{EngineOptions, Workspace};
