//! The options that choose a project and its configuration, and those of a build.

use super::pkg::DevelopOptions;
use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use hone_cc::{Mode, Platform};
use hone_project::{Configuration, Lto};
use hone_session::parse_sanitizer;
use std::path::{Path, PathBuf};

const CONFIGURATION: &str = "Configuration";
const GENERATORS: &str = "CMake, Meson and Make";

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
    /// Precompile the headers that C++ sources share; debug information may differ
    #[arg(long)]
    pub precompile: bool,
    /// Fail unless hone.lock pins every package as it is to be built
    #[arg(long)]
    pub locked: bool,
    #[command(flatten)]
    pub develop: DevelopOptions,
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
    #[arg(global = true, help_heading = GENERATORS, long, value_parser = ["cmake", "meson", "make", "autotools"])]
    generator: Option<String>,
    /// A further argument for `cmake`, `meson setup` or `configure`, or else for `make`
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
