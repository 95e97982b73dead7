//! The two programs: their arguments, their settings, and the wiring between the other crates.

mod arguments;
mod cache_tally;
mod commands;
mod environment;
mod help;
mod meter;
mod ninja_command;
mod ninja_logs;
mod probing;
mod reporter;
mod session;
mod settings_file;
mod size;
mod testing;

pub use commands::main as hone;
pub use ninja_command::main as hone_ninja;
