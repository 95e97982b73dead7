//! The command line of `hone pkg`.

use super::project::ProjectOptions;
use clap::{Args, Subcommand};
use std::path::PathBuf;

#[derive(Args)]
pub struct PkgArguments {
    #[command(subcommand)]
    pub command: PkgCommand,
    /// A directory of recipes. Of several, the first that has a package counts
    #[arg(global = true, long, value_name = "DIR")]
    pub recipes: Vec<PathBuf>,
    /// A URL or a directory in which to look for sources first
    #[arg(global = true, long, value_name = "URL")]
    pub mirror: Vec<String>,
    #[command(flatten)]
    pub develop: DevelopOptions,
    /// Download nothing
    #[arg(global = true, long)]
    pub offline: bool,
    /// How many jobs to run at once, 0 for no limit
    #[arg(global = true, short, long, value_name = "N")]
    pub jobs: Option<usize>,
    /// Show the output of builds
    #[arg(global = true, short, long)]
    pub verbose: bool,
    /// Print JSON
    #[arg(global = true, long)]
    pub json: bool,
    #[command(flatten)]
    pub project: ProjectOptions,
}

#[derive(Args, Clone)]
pub struct DevelopOptions {
    /// Build a package from this directory, in place of its recipe's source
    #[arg(global = true, long = "develop", value_name = "NAME=DIR", value_parser = parse_checkout)]
    pub checkouts: Vec<(String, PathBuf)>,
}

fn parse_checkout(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts =
        text.split_once('=').filter(|it| hone_pkg::is_package_name(it.0) && !it.1.is_empty());
    parts.map(|(name, directory)| (name.into(), directory.into())).ok_or("expected NAME=DIR")
}

#[derive(Subcommand)]
pub enum PkgCommand {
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
    Solve(SolveOptions),
    /// Build and install packages and all that they depend on
    Install(InstallOptions),
    /// Only download their sources, for use offline
    Fetch(InstallOptions),
    /// Pin this configuration's packages in the project's hone.lock
    Lock(RelockOptions),
    /// Detect packages that are on the system, and use them from now on
    Find(FindOptions),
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

#[derive(Args)]
pub struct SolveOptions {
    /// What to solve, such as 'hdf5@1.14: +mpi ^mpich'
    #[arg(required = true, value_name = "SPEC")]
    pub specs: Vec<String>,
    /// Give these packages their dependencies of the type `test`
    #[arg(long)]
    pub test: bool,
    /// Show how these packages would be built: their sources, patches, arguments and environment
    #[arg(long, conflicts_with = "json")]
    pub plan: bool,
    #[command(flatten)]
    pub lock: LockOptions,
}

#[derive(Args)]
pub struct InstallOptions {
    /// Such as 'zstd@1.5: ~shared', for which the mode is release by default [default: the project's packages]
    #[arg(value_name = "SPEC")]
    pub specs: Vec<String>,
    /// Run the tests of these packages, and install only those that pass
    #[arg(long)]
    pub test: bool,
    /// Print only the prefix of each SPEC
    #[arg(long, conflicts_with = "json")]
    pub prefixes: bool,
    #[command(flatten)]
    pub lock: LockOptions,
}

#[derive(Args)]
pub struct RelockOptions {
    /// Choose this package afresh
    #[arg(long, value_name = "NAME")]
    pub update: Vec<String>,
    /// Choose all of this configuration's packages afresh
    #[arg(long)]
    pub fresh: bool,
    /// Remove the pins of all other configurations
    #[arg(long)]
    pub prune: bool,
    /// Only remove the pins of a configuration, named as in the file
    #[arg(long, value_name = "CONFIGURATION", conflicts_with_all = ["update", "fresh", "prune"])]
    pub remove: Vec<String>,
}

#[derive(Args)]
pub struct FindOptions {
    /// Packages, or modules of pkg-config [default: all that have a recipe, and common build tools]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Look only under this prefix
    #[arg(long, value_name = "DIR")]
    pub path: Vec<PathBuf>,
    /// Stop using those that have been found
    #[arg(long, conflicts_with = "path")]
    pub forget: bool,
}

#[derive(Args)]
pub struct LockOptions {
    /// Keep to this lock file, and write the solution to it [default: keep to hone.lock, and write nothing]
    #[arg(long, value_name = "FILE")]
    pub lock: Option<PathBuf>,
    /// Fail if the solution differs from the lock file
    #[arg(long, conflicts_with_all = ["update", "fresh"])]
    pub locked: bool,
    /// Choose this package afresh, and write the lock file
    #[arg(long, value_name = "NAME")]
    pub update: Vec<String>,
    /// Prefer nothing for being locked or installed
    #[arg(long)]
    pub fresh: bool,
}
