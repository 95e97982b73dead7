//! From a solved graph to installed packages: fetching, unpacking, patching, building and publishing
//! them, finding those of the system, and telling a project how to use them.

mod build;
mod console;
mod crew;
mod download;
pub mod external;
mod flavor;
mod git;
mod image;
mod installed;
mod installer;
mod log;
mod order;
mod provider;
mod schedule;
mod site;
mod sources;
mod unpack;
mod usage;

pub use build::Engine;
pub use console::Console;
pub use flavor::{Flavor, Tuning};
pub use installed::Installed;
pub use installer::Installer;
pub use log::Interrupted;
pub use provider::{LOCK_FILE, Provider, Settings};
pub use schedule::{Role, Schedule};
pub use site::Site;

/// The recipes that are a part of the program.
pub const SHIPPED: hone_pkg::Embedded = include!(concat!(env!("OUT_DIR"), "/recipes.rs"));
