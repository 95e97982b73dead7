//! From a solved graph to installed packages: fetching, unpacking, patching, building and publishing
//! them, finding those of the system, and telling a project how to use them.

mod build;
mod console;
mod crew;
mod download;
pub mod external;
mod file_lock;
mod flavor;
mod git;
mod image;
mod installed;
mod installer;
mod log;
mod order;
mod provider;
mod schedule;
mod settings;
mod site;
mod sources;
mod unpack;
mod usage;

pub use build::Engine;
pub use console::Console;
pub use crew::Interrupted;
pub use flavor::{Flavor, Tuning};
pub use installed::Installed;
pub use installer::Installer;
pub use provider::{LOCK_FILE, Provider};
pub use schedule::{Role, Schedule};
pub use settings::{Settings, Solved};
pub use site::Site;

/// The recipes that are a part of the program.
pub const SHIPPED: hone_pkg::Embedded = include!(concat!(env!("OUT_DIR"), "/recipes.rs"));
