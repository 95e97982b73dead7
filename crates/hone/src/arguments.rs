//! The command line of `hone`.

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use hone_project::{Configuration, Lto, Mode};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// A build system for C and C++.
#[derive(Parser)]
#[command(name = "hone", version, after_help = "Example:\n  hone build --mode release --lto thin")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Configure and build a CMake, Meson or Ninja project
    Build {
        /// What to build [default: the project's default targets]
        targets: Vec<String>,
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Build a program and run it
    Run {
        target: String,
        /// The program's arguments
        #[arg(last = true)]
        arguments: Vec<OsString>,
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Build the project and run its tests
    Test {
        /// Tests, or the targets that they run [default: all]
        targets: Vec<String>,
        /// Further arguments for ctest or meson test
        #[arg(last = true)]
        arguments: Vec<OsString>,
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
    /// Remove built files: of the configuration that the options name, or else of all
    Clean {
        #[command(flatten)]
        project: ProjectOptions,
    },
    /// Run one link command with cached, per-module ThinLTO
    #[command(
        after_help = "Example:\n  hone link -- clang -O2 -flto=thin -fuse-ld=lld a.o b.o -o app"
    )]
    Link {
        /// How many jobs to run at once, 0 for no limit
        #[arg(short, long, value_name = "N")]
        jobs: Option<usize>,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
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
}

#[derive(Args)]
pub struct ProjectOptions {
    /// The source directory [default: the current one]
    #[arg(short = 'C', value_name = "SOURCE_DIR")]
    pub source: Option<PathBuf>,
    /// The build directory, which keeps the options that it was last given [default: one for each configuration, under hone-out]
    #[arg(short = 'B', value_name = "BUILD_DIR")]
    pub build: Option<PathBuf>,
    /// How to optimise [default: debug]
    #[arg(long, value_parser = mode_parser())]
    mode: Option<Mode>,
    /// Link-time optimisation [default: as the project has it]
    #[arg(long, value_parser = PossibleValuesParser::new(["off", "thin"]).map(|name| if name == "thin" { Lto::Thin } else { Lto::Off }))]
    lto: Option<Lto>,
    /// Sanitizers, such as address,undefined; or none
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_sanitizer)]
    sanitize: Option<Vec<String>>,
    /// Set an option of CMake or Meson
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = parse_define)]
    defines: Vec<(String, String)>,
    /// A CMake configure preset
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// A CMake toolchain file
    #[arg(long, value_name = "FILE")]
    toolchain: Option<PathBuf>,
    /// A Meson cross file
    #[arg(long, value_name = "FILE")]
    cross_file: Vec<PathBuf>,
    /// A Meson native file
    #[arg(long, value_name = "FILE")]
    native_file: Vec<PathBuf>,
}

impl ProjectOptions {
    /// What the flags ask for.
    pub fn configuration(&self) -> Result<Configuration> {
        let existing = |file: &PathBuf| {
            Path::canonicalize(file).with_context(|| format!("cannot open {}", file.display()))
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
            defines: self.defines.iter().cloned().collect(),
            preset: self.preset.clone(),
            toolchain_file: self.toolchain.as_ref().map(existing).transpose()?,
            cross_files: self.cross_file.iter().map(existing).collect::<Result<_>>()?,
            native_files: self.native_file.iter().map(existing).collect::<Result<_>>()?,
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

fn parse_sanitizer(name: &str) -> Result<String, &'static str> {
    let is_name =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    is_name
        .then(|| name.to_owned())
        .ok_or("expected a sanitizer's name, such as address, undefined, thread, memory or leak")
}
