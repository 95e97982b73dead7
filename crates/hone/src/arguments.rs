//! The command line of `hone`.

pub mod ci;
mod directories;
pub mod optimize;
pub mod pkg;
mod project;

pub use directories::Directories;
pub use project::{BuildOptions, ProjectOptions};

use self::ci::CiArguments;
use self::optimize::OptimizeOptions;
use self::pkg::PkgArguments;
use clap::{Args, Parser, Subcommand};
use hone_project::Selection;
use std::ffi::OsString;
use std::path::PathBuf;

/// A build system for C and C++.
#[derive(Parser)]
#[command(name = "hone", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a project: a BUILD.hone, a library, a program and a test
    Init {
        /// Where to put it; its name is the project's
        #[arg(default_value = ".")]
        directory: PathBuf,
        /// Write C++, and not C
        #[arg(long)]
        cxx: bool,
    },
    /// Configure and build a project that has a BUILD.hone, CMakeLists.txt, meson.build, build.ninja, configure or Makefile
    Build {
        /// What to build [default: the project's default targets]
        targets: Vec<String>,
        /// Configure, and then only list what is out of date
        #[arg(short = 'n', long, conflicts_with_all = ["watch", "check"])]
        dry_run: bool,
        /// Do it again whenever a source changes
        #[arg(short, long)]
        watch: bool,
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Only configure, which also writes compile_commands.json
    Configure {
        /// Where a later `hone install` is to install
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
        #[command(flatten)]
        options: BuildOptions,
        #[command(flatten)]
        directories: Directories,
    },
    /// List the options of a project that has a BUILD.hone
    Options {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        options: BuildOptions,
    },
    /// List the targets, and say what depends on what
    Targets(TargetsOptions),
    /// Describe the functions and rules of build files, in Markdown
    Reference {
        /// One of them, such as cc_library [default: all]
        name: Option<String>,
    },
    /// Build a program or a step, and run it
    Run {
        /// The name of its target
        target: String,
        /// The program's arguments
        #[arg(last = true)]
        arguments: Vec<OsString>,
        /// Do it again whenever a source changes
        #[arg(short, long)]
        watch: bool,
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Build the project and run its tests
    Test {
        #[command(flatten)]
        tests: TestOptions,
        /// Do it again whenever a source changes
        #[arg(short, long)]
        watch: bool,
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Build the project and install it
    Install {
        /// Where to install
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
        /// Also install the shared libraries of packages, and have programs load those
        #[arg(long)]
        bundle: bool,
        /// Strip programs and shared libraries, and install their debug information apart
        #[arg(long)]
        separate_debug: bool,
        #[command(flatten)]
        options: BuildOptions,
        #[command(flatten)]
        directories: Directories,
    },
    /// Make a program faster with ThinLTO, profiles and BOLT, and prove it
    Optimize(Box<OptimizeOptions>),
    /// List, run or export the builders of a CI.hone
    Ci(CiArguments),
    /// Solve, install or import packages
    Pkg(PkgArguments),
    #[command(name = hone_optimize::bolt::STEP, hide = true)]
    BoltStep { arguments: Vec<OsString> },
    /// Remove built files: of the configuration that the options name, or else of all
    Clean {
        #[command(flatten)]
        project: ProjectOptions,
    },
    /// Say why a file was last rebuilt, or missed the cache
    Why {
        /// An output: its path from here or from the build directory, or the end of it
        file: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        project: ProjectOptions,
    },
    /// Write a page about the last build: its timeline, critical path, misses and costly headers
    Report(ReportOptions),
    /// Inspect, trim or move the store of cached results
    Cache {
        #[command(subcommand)]
        command: CacheCommand,
        /// Print JSON
        #[arg(global = true, long)]
        json: bool,
        #[command(flatten)]
        project: ProjectOptions,
    },
    /// Run one compiler command through the cache, as a launcher in ccache's place
    Compile {
        /// A compile, a link or an archiver's command. Any other runs as it is
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Say what works on this machine, and give the command that mends each gap
    Doctor {
        /// The project whose hone.toml counts [default: the current directory]
        #[arg(short = 'C', value_name = "SOURCE_DIR")]
        source: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run one link command with cached, per-module ThinLTO
    Link {
        /// How many jobs to run at once, 0 for no limit
        #[arg(short, long, value_name = "N")]
        jobs: Option<usize>,
        /// The link. Any other command runs as it is
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Print a script with which a shell completes hone's arguments
    Completions {
        /// The shell that is to read it
        shell: clap_complete::Shell,
        /// For hone-ninja
        #[arg(long)]
        ninja: bool,
    },
    /// Write the man pages of both programs
    Manual {
        /// Where to put them
        directory: PathBuf,
    },
}

#[derive(Args)]
pub struct TargetsOptions {
    /// Targets, or patterns such as 'net_*'; with --users, also sources [default: all]
    pub names: Vec<String>,
    /// List all that they depend on
    #[arg(long, requires = "names", conflicts_with = "users")]
    pub deps: bool,
    /// List all that depends on them
    #[arg(long, requires = "names")]
    pub users: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub options: BuildOptions,
}

#[derive(Args)]
pub struct ReportOptions {
    /// Where to write the page; - for standard output [default: hone-report.html in the build directory]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also write a trace, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Print JSON, and write a page only with -o
    #[arg(long)]
    pub json: bool,
    /// Have Clang parse this many of the slowest C++ sources again, to time headers and templates [default: a few after a build with --precompile]
    #[arg(long, value_name = "N")]
    pub time_sources: Option<usize>,
    #[command(flatten)]
    pub project: ProjectOptions,
}

#[derive(Subcommand)]
pub enum CacheCommand {
    /// Show its size, its hits, and which commands could not be cached and why
    Stats {
        /// Then set the counts to zero
        #[arg(long)]
        zero: bool,
    },
    /// Remove what has gone longest without use, down to its limit
    Gc {
        /// Another limit, such as 2G; 0 empties the store
        #[arg(long, value_name = "SIZE", value_parser = |text: &str| hone_base::size::parse(text).ok_or("expected a size such as 500M or 2G"))]
        max_size: Option<u64>,
    },
    /// Read every file, and remove those that are damaged
    Verify,
    /// Write the results and packages that a project's build directories use to one file
    Export {
        /// The file to write
        file: PathBuf,
    },
    /// Add the results in a file that `export` wrote
    Import {
        /// The file to read
        file: PathBuf,
    },
}

#[derive(Args)]
pub struct TestOptions {
    /// Tests, their labels or suites, the targets that they run, or patterns such as 'net_*' [default: all]
    pub targets: Vec<String>,
    /// Further arguments: for each test of a BUILD.hone, or else for ctest, meson test or make
    #[arg(last = true)]
    pub arguments: Vec<OsString>,
    /// Leave out the tests that this names
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<String>,
    /// The limit for each test, in place of its own; 0 for none
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<u64>,
    /// Write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Run the tests even if their passes are cached
    #[arg(long)]
    pub again: bool,
    /// Name the tests, and run none
    #[arg(long)]
    pub list: bool,
    /// With --list, print JSON
    #[arg(long, requires = "list")]
    pub json: bool,
}

impl TestOptions {
    pub fn selection(&self) -> Selection<'_> {
        Selection { wanted: &self.targets, unwanted: &self.exclude }
    }

    /// What `--list` prints.
    pub fn listing<'a>(&self, names: impl Iterator<Item = &'a String>) -> String {
        match self.json {
            true => format!("{:#}\n", serde_json::json!({ "tests": names.collect::<Vec<_>>() })),
            false => names.map(|name| format!("{name}\n")).collect(),
        }
    }
}
