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
mod spelling;
mod syntax_error;
pub mod targets;
pub mod tools;

pub use discovery::Discoveries;
pub use manifest::{Files, Manifest, ManifestError, Options, Rule, shell_quote};
pub use spelling::did_you_mean;
pub use syntax_error::SyntaxError;

/// The release of Ninja whose behaviour hone has. Generators choose features by it.
pub const VERSION: &str = "1.13.2";

/// The directory for hone's own files, beside Ninja's logs.
pub const STATE_DIRECTORY: &str = ".hone";

/// The directory within that for the files of stages, which `-t clean` removes with the outputs.
pub const STAGE_DIRECTORY: &str = "stages";

/// An error of the operating system, without the number that Rust adds to it.
pub fn strerror(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error ").next().unwrap_or(&text).to_owned()
}

fn unreadable(file: &[u8], error: &std::io::Error) -> String {
    format!("loading '{}': {}", String::from_utf8_lossy(file), strerror(error))
}

fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
