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

pub fn pkg(arguments: &PkgArguments) -> Result<i32> {
    match &arguments.command {
        PkgCommand::Import { from, to } => import::import(from, to, arguments.json),
        PkgCommand::Info { names } => info::info(arguments, names),
        PkgCommand::Solve(options) => solve::solve(arguments, options),
        PkgCommand::Install(options) => install::install(arguments, options, false),
        PkgCommand::Fetch(options) => install::install(arguments, options, true),
        PkgCommand::Lock(options) => install::lock(arguments, options),
        PkgCommand::Find(options) => installed::find(arguments, options),
        PkgCommand::List { specs } => installed::list(arguments, specs),
        PkgCommand::Uninstall { specs } => installed::uninstall(arguments, specs),
    }
}
