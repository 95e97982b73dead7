//! The engine: what is out of date, in what order it runs, and what is remembered of it.
//! It knows nothing of C++ or of any build file's syntax.

mod build;
mod error;
mod event;
mod file_states;
mod job;
mod journal;
mod limits;
mod lookahead;
mod pure;
mod queue;
mod readers;
mod reason;
mod remote;
mod traced;
mod workers;

pub use build::{Build, Resources, Settings};
pub use error::BuildError;
pub use event::{Account, Event, Finished, Outcome, Sink};
pub use journal::{Discovered, Journal, Run};
pub use limits::Limits;
pub use lookahead::Lookahead;
pub use readers::Readers;
pub use reason::command_difference;
