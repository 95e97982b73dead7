//! The one wiring of engine, executor, front end and reporter, the settings behind it, and the
//! program `hone-ninja`. Nothing here needs Starlark.

mod cache_tally;
mod checks;
mod configuring;
pub mod launcher;
mod make;
mod meter;
pub mod ninja_command;
mod ninja_logs;
mod observer;
mod probing;
mod reporter;
mod session;
mod settings;
mod settings_file;
mod single_command;
pub mod test_wrapper;
mod wiring;

pub use configuring::configure;
pub use make::Make;
pub use meter::Meter;
pub use observer::{Observation, Observer};
pub use probing::Prober;
pub use reporter::{Reporter, Voice, start_debug_log};
pub use session::{GraphLoader, RECORD, Session, SessionError, Standby};
pub use settings::{Parallelism, Settings, ninja_program, unlimited_if_zero};
pub use settings_file::packages::{ExternalTable, PackageTable, mirror};
pub use settings_file::presets::parse_sanitizer;
pub use settings_file::{NAME as SETTINGS_FILE, SettingsFile};
pub use single_command::link;
pub use wiring::{Wiring, fact_source};
