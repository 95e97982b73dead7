//! Processes and their tracer, the disk, job slots, locks and signals: all that is specific to Linux.

mod activity;
mod capture;
mod disk;
mod files;
mod foreground;
mod found;
mod job_slots;
mod loader;
mod local_runner;
mod lock;
pub mod machine;
mod parallel;
mod plain_line;
mod runner;
mod signals;
mod stat_batch;
mod supervision;
mod tracer;
mod watcher;

pub use activity::{Activity, ProcessGroup};
pub use disk::{Disk, LocalDisk};
pub use files::{clone_file, owner, touch, wait_for_later_stamps};
pub use foreground::Foreground;
pub use found::{Found, Links};
pub use job_slots::JobSlots;
pub use loader::{LOADER_CACHE, cached_libraries, program_loader};
pub use local_runner::LocalRunner;
pub use lock::DirectoryLock;
pub use machine::{environment, umask};
pub use parallel::fill_in_parallel;
pub use runner::{Ending, Exit, Runner};
pub use signals::{Signal, SignalWatch, signal_name};
pub use tracer::{Access, AccessKind, DISTURBED, Tracing};
pub use watcher::{Change, DirectoryWatcher};
