//! The engine's view of the machine: processes, the disk, job slots, locks and signals.
//! All that is specific to Linux lives here.

mod capture;
mod disk;
mod job_slots;
mod local_runner;
mod lock;
pub mod machine;
mod plain_line;
mod runner;
mod signals;
mod stat_batch;

pub use disk::{Disk, Found, Links, LocalDisk};
pub use job_slots::JobSlots;
pub use local_runner::LocalRunner;
pub use lock::DirectoryLock;
pub use runner::{Exit, Runner, Streams};
pub use signals::{Signal, SignalWatch};
