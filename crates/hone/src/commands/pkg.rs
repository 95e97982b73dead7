//! `hone pkg`: its arguments, and from them to one of its commands.

mod import;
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
    /// Convert Spack's recipes, and report by file and line what could not be converted
    Import {
        /// A directory with `package.py` files somewhere under it
        from: PathBuf,
        /// The directory of recipes to write
        to: PathBuf,
    },
    /// Choose a version and variants for packages and all that they depend on
    Solve(solve::SolveOptions),
}

pub fn pkg(arguments: &PkgArguments) -> Result<i32> {
    match &arguments.command {
        PkgCommand::Import { from, to } => import::import(from, to, arguments.json),
        PkgCommand::Solve(options) => solve::solve(arguments, options),
    }
}
