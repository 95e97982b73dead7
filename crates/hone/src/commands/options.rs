//! `hone options`.

use super::output::print;
use super::project_build::ProjectBuild;
use crate::arguments::BuildOptions;
use anyhow::{Context, Result, bail};
use hone_base::Environment;
use hone_rules::OptionEntry;

pub fn options(options: &BuildOptions, json: bool, environment: &Environment) -> Result<i32> {
    let build_files = ProjectBuild::list_options(options, environment)?
        .build_files
        .context("the project has no BUILD.hone")?;
    let entries = &build_files.catalog().options;
    match json {
        true => print(&format!("{:#}\n", serde_json::json!({ "options": entries }))),
        false if entries.is_empty() && build_files.stopped_by.is_none() => {
            print("The project has no options.\n")
        }
        false => print(&entries.iter().map(describe).collect::<Vec<_>>().join("\n")),
    }
    // A placeholder for a missing value can make the evaluation fail, which is not the project's fault.
    let lacks_value =
        entries.iter().any(|it| it.value.is_none() && (it.is_required || it.origin.is_some()));
    match &build_files.stopped_by {
        Some(failure) if !lacks_value => {
            bail!("there may be more options, after this error:\n{failure}")
        }
        _ => Ok(0),
    }
}

fn describe(entry: &OptionEntry) -> String {
    let value = match (&entry.value, &entry.origin) {
        (Some(value), Some(origin)) => format!(" = {value}  (from {origin})"),
        (Some(value), None) => format!(" = {value}"),
        (None, Some(origin)) => format!("  ({origin} gives a wrong value)"),
        (None, None) => "  (not set)".into(),
    };
    let default = match &entry.default {
        Some(default) if default.is_empty() => "empty by default".into(),
        Some(default) => format!("default {default}"),
        None if entry.is_required => "required".into(),
        None => "optional".into(),
    };
    let variable =
        entry.variable.as_ref().map(|name| format!("; variable {name}")).unwrap_or_default();
    let help: String = entry.help.lines().map(|line| format!("    {line}\n")).collect();
    format!("{}{value}\n{help}    {}; {default}{variable}\n", entry.name, entry.allowed)
}
