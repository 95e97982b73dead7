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
pub use manifest::{Files, Manifest, ManifestError, Options, Rule, shell_quote};
pub use syntax_error::SyntaxError;

use std::path::{Path, PathBuf};

/// The release of Ninja whose behaviour hone has. Generators choose features by it.
pub const VERSION: &str = "1.13.2";

/// The directory for what hone adds to a build: the generator's settings and the stages of links.
pub const STATE_DIRECTORY: &str = ".hone";

/// The files of stages, which `-t clean` removes with the outputs.
pub fn stage_directory(log_directory: &Path) -> PathBuf {
    log_directory.join(STATE_DIRECTORY).join("stages")
}

/// A file that hone keeps in every directory that it builds in. It is named like Ninja's own, so
/// that whatever ignores those, from a `.gitignore` to CMake's tests, ignores it too.
pub fn state_file(directory: &Path, name: &str) -> PathBuf {
    directory.join(format!(".ninja_hone_{name}"))
}

/// An error of the operating system, without the number that Rust adds to it.
pub fn strerror(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error ").next().unwrap_or(&text).to_owned()
}

fn unreadable(file: &[u8], error: &std::io::Error) -> String {
    format!("loading '{}': {}", String::from_utf8_lossy(file), strerror(error))
}
