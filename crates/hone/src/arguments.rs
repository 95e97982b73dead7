//! The command line of `hone`.

use crate::commands::ci::CiArguments;
use crate::commands::optimize::arguments::OptimizeOptions;
use crate::commands::pkg::PkgArguments;
use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use hone_cc::Platform;
use hone_project::{Configuration, Lto, Mode, Selection};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const CONFIGURATION: &str = "Configuration";
const GENERATORS: &str = "CMake and Meson";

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
    /// Configure and build a project that has a BUILD.hone, CMakeLists.txt, meson.build or build.ninja
    Build {
        /// What to build [default: the project's default targets]
        targets: Vec<String>,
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
    },
    /// List the options of a project that has a BUILD.hone
    Options {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        options: BuildOptions,
    },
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
        #[command(flatten)]
        options: BuildOptions,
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
    #[command(hide = true)]
    Compile {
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
        #[arg(long, value_name = "SIZE", value_parser = |text: &str| crate::size::parse(text).ok_or("expected a size such as 500M or 2G"))]
        max_size: Option<u64>,
    },
    /// Read every file, and remove those that are damaged
    Verify,
    /// Write the results that a project's build directories use to one file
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
    /// Further arguments: for each test of a BUILD.hone, or else for ctest or meson test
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
    /// Name the tests, and run none
    #[arg(long)]
    pub list: bool,
    /// With --list, print JSON
    #[arg(long, requires = "list")]
    pub json: bool,
}

#[derive(Args)]
pub struct BuildOptions {
    #[command(flatten)]
    pub project: ProjectOptions,
    /// How many jobs to run at once, 0 for no limit
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<usize>,
    /// Go on after a failure with all that does not depend on it
    #[arg(short, long)]
    pub keep_going: bool,
    /// Print each command
    #[arg(short, long)]
    pub verbose: bool,
    /// Run cached actions again, and name those whose result differs
    #[arg(long)]
    pub check: bool,
}

// They are global so that they may follow a command of `hone cache`.
#[derive(Args, Clone)]
pub struct ProjectOptions {
    /// The source directory [default: the top of the project that the current one is in]
    #[arg(global = true, help_heading = CONFIGURATION, short = 'C', value_name = "SOURCE_DIR")]
    pub source: Option<PathBuf>,
    /// The build directory, which keeps the options that it was last given [default: one for each configuration, under hone-out]
    #[arg(global = true, help_heading = CONFIGURATION, short = 'B', value_name = "BUILD_DIR")]
    pub build: Option<PathBuf>,
    /// How to optimise [default: as the project has it; debug for a BUILD.hone]
    #[arg(global = true, help_heading = CONFIGURATION, long, value_parser = mode_parser())]
    mode: Option<Mode>,
    /// Link-time optimisation [default: as the project has it]
    #[arg(global = true, help_heading = CONFIGURATION, long, value_parser = PossibleValuesParser::new(["off", "thin"]).map(|name| if name == "thin" { Lto::Thin } else { Lto::Off }))]
    lto: Option<Lto>,
    /// Sanitizers, such as address,undefined; or none
    #[arg(global = true, help_heading = CONFIGURATION, long, value_name = "LIST", value_delimiter = ',', value_parser = parse_sanitizer)]
    sanitize: Option<Vec<String>>,
    /// The system to build for, such as aarch64-linux-gnu, aarch64-macos or x86_64-windows-gnu [default: this one]
    #[arg(global = true, help_heading = CONFIGURATION, id = "triple", long = "target", value_name = "TRIPLE", value_parser = |text: &str| Platform::parse(text).map(|it| it.to_string()))]
    target: Option<String>,
    /// A profile directory of `hone optimize`, whose options are then the defaults; or none
    #[arg(global = true, help_heading = CONFIGURATION, long, value_name = "DIR")]
    pub profile: Option<PathBuf>,
    /// Set an option of the project
    #[arg(global = true, help_heading = CONFIGURATION, short = 'D', value_name = "NAME=VALUE", value_parser = parse_define)]
    defines: Vec<(String, String)>,
    /// A preset of hone.toml, or a configure, build or test preset of CMake
    #[arg(global = true, help_heading = CONFIGURATION, long, value_name = "NAME")]
    preset: Option<String>,
    /// Which to use, if the source directory has more than one kind of build file
    #[arg(global = true, help_heading = GENERATORS, long, value_parser = ["cmake", "meson"])]
    generator: Option<String>,
    /// A further argument for `cmake` or `meson setup`
    #[arg(global = true, help_heading = GENERATORS, long, value_name = "ARG", allow_hyphen_values = true)]
    generator_argument: Vec<String>,
    /// A CMake toolchain file
    #[arg(global = true, help_heading = GENERATORS, long, value_name = "FILE")]
    toolchain: Option<PathBuf>,
    /// A script that fills CMake's cache, as for cmake -C
    #[arg(global = true, help_heading = GENERATORS, long, value_name = "FILE")]
    cache_file: Option<PathBuf>,
    /// A Meson cross file
    #[arg(global = true, help_heading = GENERATORS, long, value_name = "FILE")]
    cross_file: Vec<PathBuf>,
    /// A Meson native file
    #[arg(global = true, help_heading = GENERATORS, long, value_name = "FILE")]
    native_file: Vec<PathBuf>,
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

impl ProjectOptions {
    /// What the flags ask for.
    pub fn configuration(&self) -> Result<Configuration> {
        let existing = |file: &PathBuf| {
            Path::canonicalize(file).with_context(|| format!("cannot open {}", file.display()))
        };
        let profile = |directory: &PathBuf| match directory.as_os_str() == "none" {
            true => Ok(PathBuf::new()),
            false => std::path::absolute(directory),
        };
        let mut sanitizers = self.sanitize.clone();
        if let Some(list) = &mut sanitizers {
            list.retain(|name| name != "none");
            list.sort();
            list.dedup();
        }
        Ok(Configuration {
            mode: self.mode,
            lto: self.lto,
            sanitizers,
            target: self.target.clone(),
            defines: self.defines.iter().cloned().collect(),
            generator: self.generator.clone(),
            generator_arguments: self.generator_argument.clone(),
            preset: self.preset.clone(),
            toolchain_file: self.toolchain.as_ref().map(existing).transpose()?,
            cache_file: self.cache_file.as_ref().map(existing).transpose()?,
            cross_files: self.cross_file.iter().map(existing).collect::<Result<_>>()?,
            native_files: self.native_file.iter().map(existing).collect::<Result<_>>()?,
            profile: self.profile.as_ref().map(profile).transpose()?,
            ..Configuration::default()
        })
    }
}

fn mode_parser() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(Mode::ALL.map(Mode::name))
        .map(|name| Mode::ALL.into_iter().find(|mode| mode.name() == name).unwrap_or_default())
}

fn parse_define(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub fn parse_sanitizer(name: &str) -> Result<String, &'static str> {
    let is_name =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    is_name
        .then(|| name.to_owned())
        .ok_or("expected a sanitizer's name, such as address, undefined, thread, memory or leak")
}
