//! `hone pkg`: from its arguments to one of its commands.

mod common;
mod import;
mod info;
mod install;
mod installed;
mod locking;
mod solve;

use crate::arguments::pkg::{PkgArguments, PkgCommand};
use anyhow::Result;
use hone_base::Environment;

pub fn pkg(arguments: &PkgArguments, environment: &Environment) -> Result<i32> {
    match &arguments.command {
        PkgCommand::Import { from, to } => import::import(from, to, arguments.json, environment),
        PkgCommand::Info { names } => info::info(arguments, names, environment),
        PkgCommand::Solve(options) => solve::solve(arguments, options, environment),
        PkgCommand::Install(options) => install::install(arguments, options, false, environment),
        PkgCommand::Fetch(options) => install::install(arguments, options, true, environment),
        PkgCommand::Lock(options) => install::lock(arguments, options, environment),
        PkgCommand::Find(options) => installed::find(arguments, options, environment),
        PkgCommand::List { specs } => installed::list(arguments, specs, environment),
        PkgCommand::Uninstall { specs } => installed::uninstall(arguments, specs, environment),
    }
}
