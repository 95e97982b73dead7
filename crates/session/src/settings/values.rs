//! Reads the values of settings: variables, paths and switches.

use hone_base::Environment;
use std::path::{Path, PathBuf};

pub fn user_directory(
    variable_name: &str,
    in_home: &str,
    environment: &Environment,
) -> Option<PathBuf> {
    let given =
        environment.non_empty(variable_name).map(PathBuf::from).filter(|path| path.is_absolute());
    given.or_else(|| Some(hone_os::machine::home(environment)?.join(in_home)))
}

/// Expands a leading `~`, since no shell has done so for a path in a file.
pub fn with_home(path: &str, environment: &Environment) -> PathBuf {
    let rest = Path::new(path).strip_prefix("~").ok();
    rest.and_then(|rest| Some(hone_os::machine::home(environment)?.join(rest)))
        .unwrap_or(path.into())
}

pub fn parse_switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "on" | "true" | "1" => Some(true),
        "off" | "false" | "0" => Some(false),
        _ => None,
    }
}
