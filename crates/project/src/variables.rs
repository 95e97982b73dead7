//! The variables that hone was started with, where a preset has since changed them.
//!
//! The engine reads its own environment, so hone starts itself again with that of a build preset.
//! Generators, tests and programs still get the user's.

use hone_base::Environment;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;

const NAME: &str = "HONE_OUTER_VARIABLES";

pub type Variables = BTreeMap<String, String>;

#[derive(Default, Serialize, Deserialize)]
struct Outer {
    /// It stays the same across `exec`. Any other process has only inherited this record.
    process: u32,
    values: BTreeMap<String, Option<OsString>>,
}

fn outer_values(environment: &Environment) -> BTreeMap<String, Option<OsString>> {
    let given = environment.text(NAME).and_then(|it| serde_json::from_str(it).ok());
    given.filter(|it: &Outer| it.process == std::process::id()).unwrap_or_default().values
}

/// The value that the user gave.
pub fn outer(name: &str, environment: &Environment) -> Option<OsString> {
    outer_values(environment)
        .remove(name)
        .unwrap_or_else(|| environment.os_str(name).map(Into::into))
}

/// Gives a command the user's variables.
pub fn restore<'a>(command: &'a mut Command, environment: &Environment) -> &'a mut Command {
    for (name, value) in outer_values(environment) {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.env_remove(NAME)
}

/// Gives `command` the user's variables with `wanted` on top, unless this process has just those.
pub fn restart(
    mut command: Command,
    wanted: &Variables,
    environment: &Environment,
) -> Option<Command> {
    // A preset is the project's, and must not pass for the user in saying where credentials go,
    // or how much the store that all projects share may hold.
    let is_users = |name: &str| name.starts_with("HONE_REMOTE") || name == "HONE_CACHE_SIZE";
    let allowed = || wanted.iter().filter(|(name, _)| !is_users(name));
    let changes = || {
        allowed().filter(|(name, value)| outer(name, environment).is_none_or(|it| it != ***value))
    };
    let is_current = changes().map(|it| it.0).eq(outer_values(environment).keys())
        && changes()
            .all(|(name, value)| environment.os_str(name).is_some_and(|it| it == value.as_str()));
    let values = changes().map(|(name, _)| (name.clone(), outer(name, environment))).collect();
    let record = serde_json::to_string(&Outer { process: std::process::id(), values }).ok()?;
    restore(&mut command, environment).envs(changes()).env(NAME, record);
    (!is_current).then_some(command)
}
