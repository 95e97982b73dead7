//! The executor: gets the result of a prepared action from the store, from a shared cache, from a
//! process of this machine or from a remote worker.
//!
//! It decides nothing about when, and starts no thread. The engine's scheduler does both.

mod cache;
mod declared;
mod executor;
mod facts;
mod hybrid_dispatch;
mod key;
mod observed;
mod precompiled;
mod remote;
mod result;
mod search_directory;
mod stack;
mod task;
mod traced;

pub use cache::explain::command_difference;
pub use cache::matcher::MAX_REASONS;
pub use executor::Executor;
pub use facts::{Directories, FactReader, Reading, is_missing};
pub use hybrid_dispatch::{Dispatcher, Report, Step};
pub use precompiled::{PartUse, Precompilation};
pub use result::{ActionResult, DeclaredRun, DoneAhead, Outcome, TraceResult};
pub use search_directory::has_none_of;
pub use task::{ActionFiles, RemoteOptions, Task};
