//! Ninja's languages and files: manifests, depfiles, dyndep files, its logs and its `-t` tools.

pub mod depfile;
mod discovery;
pub mod dyndep;
pub mod getopt;
mod lexer;
pub mod logs;
mod manifest;
mod numbers;
mod show_includes;
mod syntax_error;
pub mod targets;
pub mod tools;

pub use discovery::Discoveries;
pub use manifest::{Files, Manifest, ManifestError, Options, Rule};
pub use syntax_error::SyntaxError;

use hone_base::strerror;

/// The release of Ninja whose behaviour hone has. Generators choose features by it.
pub const VERSION: &str = "1.13.2";

fn unreadable(file: &[u8], error: &std::io::Error) -> String {
    format!("loading '{}': {}", String::from_utf8_lossy(file), strerror(error))
}
