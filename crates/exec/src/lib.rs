//! The engine's view of the machine: processes and their tracer, the disk, job slots, locks and signals.
//! All that is specific to Linux lives here.

mod capture;
mod disk;
mod foreground;
mod job_slots;
mod loader;
mod local_runner;
mod lock;
pub mod machine;
mod observer;
mod parallel;
mod plain_line;
pub mod remote;
mod runner;
mod signals;
mod stat_batch;
mod supervised;
pub mod timed;
mod tracer;
mod watcher;

pub use disk::{Disk, Found, Links, LocalDisk};
pub use foreground::Foreground;
pub use job_slots::JobSlots;
pub use loader::program_loader;
pub use local_runner::LocalRunner;
pub use lock::DirectoryLock;
pub use observer::{Directories, LOADER_CACHE, Observer, Sighting, ambient_variables};
pub use parallel::fill_in_parallel;
pub use runner::{Exit, Runner, Streams};
pub use signals::{Signal, SignalWatch};
pub use supervised::{Ending, supervise};
pub use tracer::{Access, DISTURBED, Watch};
pub use watcher::{Change, DirectoryWatcher};
