//! `hone pkg`: its arguments, and from them to one of its commands.

mod solve;

use crate::arguments::ProjectOptions;
use anyhow::Result;
use clap::{Args, Subcommand};
use std::path::PathBuf;

#[derive(Args)]
pub struct PkgArguments {
    #[command(subcommand)]
    command: PkgCommand,
    /// A directory of recipes. Of several, the first that has a package counts
    #[arg(global = true, long, value_name = "DIR")]
    recipes: Vec<PathBuf>,
    /// Print JSON
    #[arg(global = true, long)]
    json: bool,
    #[command(flatten)]
    project: ProjectOptions,
}

#[derive(Subcommand)]
enum PkgCommand {
    /// Choose a version and variants for packages and all that they depend on
    Solve(solve::SolveOptions),
}

pub fn pkg(arguments: &PkgArguments) -> Result<i32> {
    match &arguments.command {
        PkgCommand::Solve(options) => solve::solve(arguments, options),
    }
}
