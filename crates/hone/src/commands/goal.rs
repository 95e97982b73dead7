//! What `build`, `run`, `test` and `install` are asked to do, and how they end.

use crate::arguments::TestOptions;
use anyhow::{Context, Result};
use hone_project::PresetKind;
use hone_rules::build_graph::InstallOptions;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process;

/// What a command that builds is for.
pub enum Goal {
    Build(Vec<String>),
    Run(String, Vec<OsString>),
    Test(TestOptions),
    Install(PathBuf, InstallOptions),
}

impl Goal {
    pub fn preset_kind(&self) -> PresetKind {
        if matches!(self, Self::Test(_)) { PresetKind::Test } else { PresetKind::Build }
    }
}

/// How such a command ends.
pub enum End {
    Status(i32),
    /// With this command, whose status is to be hone's.
    Command(process::Command),
}

/// Replaces hone with the command, so that its signals and its exit status are the user's.
pub fn become_command(command: &mut process::Command) -> Result<i32> {
    Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}
