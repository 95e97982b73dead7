//! Reads the values of settings: variables, paths and switches.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub fn user_directory(variable_name: &str, in_home: &str) -> Option<PathBuf> {
    let given = variable(variable_name).map(PathBuf::from).filter(|path| path.is_absolute());
    given.or_else(|| Some(env::home_dir()?.join(in_home)))
}

/// Expands a leading `~`, since no shell has done so for a path in a file.
pub fn with_home(path: &str) -> PathBuf {
    let rest = Path::new(path).strip_prefix("~").ok();
    rest.and_then(|rest| Some(env::home_dir()?.join(rest))).unwrap_or(path.into())
}

pub fn parse_switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "on" | "true" | "1" => Some(true),
        "off" | "false" | "0" => Some(false),
        _ => None,
    }
}
