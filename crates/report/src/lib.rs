//! What a person or a program sees of a build. All of it is drawn from the engine's events.

mod event_log;
mod history;
mod lines;
mod lto_summary;
mod panel;
mod progress;
mod record;
mod report;
mod status_format;
mod status_row;
mod tally;
mod why;

pub use event_log::EventLog;
pub use history::{Entry, History};
pub use lto_summary::LtoSummary;
pub use progress::{Progress, Style, Terminal, Verbosity};
pub use record::{Counts, MAKEFILE, Parts, Record, Recorder};
pub use report::{Header, HeaderCosts, ParseCosts, Report};
pub use status_format::StatusFormat;
pub use why::{explain, explain_as_json};
