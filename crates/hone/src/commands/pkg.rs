//! `hone pkg`: its arguments, and from them to one of its commands.

mod console;
mod import;
mod info;
mod install;
mod locking;
mod site;
mod solve;

pub use console::Terminal;

use crate::arguments::{BuildOptions, ProjectOptions};
use crate::environment::Environment;
use crate::settings_file::packages::mirror;
use anyhow::Result;
use clap::{Args, Subcommand};
use hone_pkg_install::{Installed, Settings};
use std::path::PathBuf;

#[derive(Args)]
pub struct PkgArguments {
    #[command(subcommand)]
    command: PkgCommand,
    /// A directory of recipes. Of several, the first that has a package counts
    #[arg(global = true, long, value_name = "DIR")]
    recipes: Vec<PathBuf>,
    /// A URL or a directory in which to look for sources first
    #[arg(global = true, long, value_name = "URL")]
    mirror: Vec<String>,
    /// Download nothing
    #[arg(global = true, long)]
    offline: bool,
    /// How many jobs to run at once, 0 for no limit
    #[arg(global = true, short, long, value_name = "N")]
    jobs: Option<usize>,
    /// Show the output of builds
    #[arg(global = true, short, long)]
    verbose: bool,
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
    /// Show the versions, variants and dependencies of packages, or else list all recipes
    Info {
        /// Packages [default: list all recipes]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// Choose a version and variants for packages and all that they depend on
    Solve(solve::SolveOptions),
    /// Build and install packages and all that they depend on
    Install(install::InstallOptions),
    /// Only download their sources, for use offline
    Fetch(install::InstallOptions),
    /// Write the project's hone.lock
    Lock(install::RelockOptions),
    /// Detect packages that are on the system, and use them from now on
    Find(site::FindOptions),
    /// List the packages that are installed or have been found
    List {
        /// Only those that match [default: all]
        #[arg(value_name = "SPEC")]
        specs: Vec<String>,
    },
    /// Remove installed packages
    Uninstall {
        /// All that match are removed. A prefix names one
        #[arg(required = true, value_name = "SPEC")]
        specs: Vec<String>,
    },
}

pub fn pkg(arguments: &PkgArguments) -> Result<i32> {
    match &arguments.command {
        PkgCommand::Import { from, to } => import::import(from, to, arguments.json),
        PkgCommand::Info { names } => info::info(arguments, names),
        PkgCommand::Solve(options) => solve::solve(arguments, options),
        PkgCommand::Install(options) => install::install(arguments, options, false),
        PkgCommand::Fetch(options) => install::install(arguments, options, true),
        PkgCommand::Lock(options) => install::lock(arguments, options),
        PkgCommand::Find(options) => site::find(arguments, options),
        PkgCommand::List { specs } => site::list(arguments, specs),
        PkgCommand::Uninstall { specs } => site::uninstall(arguments, specs),
    }
}

impl PkgArguments {
    /// That of the project, whose `hone.toml` and `hone.lock` count.
    fn directory(&self) -> PathBuf {
        self.project.source.clone().unwrap_or(".".into())
    }

    fn settings(&self) -> Result<(Environment, Settings)> {
        let environment = Environment::read(&self.directory())?;
        let (mut settings, here) = (environment.package_settings()?, std::env::current_dir()?);
        settings.recipes.splice(..0, self.recipes.iter().cloned());
        settings.site.mirrors.splice(..0, self.mirror.iter().map(|it| mirror(it, &here)));
        settings.site.is_offline |= self.offline;
        Ok((environment, settings))
    }

    fn build_options(&self) -> BuildOptions {
        let (project, jobs, verbose) = (self.project.clone(), self.jobs, self.verbose);
        BuildOptions { project, jobs, verbose, keep_going: false, check: false }
    }
}

fn listing<'a>(packages: impl Iterator<Item = &'a Installed>, as_json: bool) -> String {
    let line = |it: &Installed| {
        let how = if it.evidence.is_some() { "of the system" } else { &it.flavor };
        format!("{}  ({how})  {}\n", it.package, it.prefix.display())
    };
    let object = |it: &Installed| {
        let mut object = serde_json::json!(it.package);
        object["prefix"] = it.prefix.to_string_lossy().into();
        object
    };
    match as_json {
        true => format!(
            "{:#}\n",
            serde_json::json!({"packages": packages.map(object).collect::<Vec<_>>()})
        ),
        false => packages.map(line).collect(),
    }
}
