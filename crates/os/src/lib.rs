//! Processes and their tracer, the disk, job slots, locks and signals: all that is specific to Linux.

mod activity;
mod capture;
mod check_socket;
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
pub mod process;
mod runner;
mod signals;
mod stat_batch;
mod supervision;
mod system;
mod tracer;
mod watcher;

pub use activity::{Activity, ProcessGroup};
pub use capture::{has_pending_input, relay_to_own_streams};
pub use check_socket::CheckSocket;
pub use disk::{Disk, LocalDisk};
pub use files::{clone_file, has_capabilities, owner, touch, wait_for_later_stamps};
pub use foreground::Foreground;
pub use found::{Found, Links};
pub use job_slots::JobSlots;
pub use loader::{LOADER_CACHE, LoaderCache, program_loader};
pub use local_runner::LocalRunner;
pub use lock::DirectoryLock;
pub use machine::{environment, umask};
pub use parallel::fill_in_parallel;
pub use runner::{Ending, Exit, Runner};
pub use signals::{Signal, SignalWatch, die_by, outlast_signals, signal_name};
pub use system::{host_name, kernel, local_date, resource_limits};
pub use tracer::{
    Access, AccessKind, CHECK_SOCKET, DISTURBED, LEAVES_PROCESS, Tracing, assume_tracing_works,
    is_traced,
};
pub use watcher::{Change, DirectoryWatcher};
