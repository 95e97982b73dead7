//! The host of Starlark that build files, builders and recipes share: the dialect, the limits and the errors.

mod failure;
mod host;
mod nesting;

pub use failure::{Failure, file_and_line, unknown};
pub use host::{Limits, parse, spawn_deep, with_deep_stack};
pub use nesting::check_nesting;

/// Starts the names of hone's own files. An error is shown at the innermost place outside them.
pub const PRELUDE_DIRECTORY: &str = "@hone/";
