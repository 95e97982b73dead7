//! From a solved graph to installed packages: fetching, unpacking, patching, building and publishing
//! them, finding those of the system, and telling a project how to use them.

mod build;
mod checkout;
mod configuration;
mod download;
pub mod external;
mod file_lock;
mod git;
mod image;
mod install_tree;
mod installed;
mod installer;
mod interrupted;
mod log;
mod provider;
mod schedule;
mod settings;
mod sharing;
mod source_plan;
mod sources;
mod unpack;
mod usage;

pub use build::Engine;
pub use configuration::{PackageConfiguration, Tuning};
pub use install_tree::InstallTree;
pub use installed::Installed;
pub use installer::Installer;
pub use interrupted::Interrupted;
pub use provider::{LOCK_FILE, Provider, prefixes_given_to};
pub use schedule::{Role, Schedule};
pub use settings::{PackageSettings, Solved};

/// The recipes that are a part of the program.
pub const SHIPPED: hone_pkg::Embedded = include!(concat!(env!("OUT_DIR"), "/recipes.rs"));
