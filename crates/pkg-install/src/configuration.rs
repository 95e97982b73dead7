//! How a package's code is compiled: as that of the program which uses it.

use crate::install_tree::InstallTree;
use anyhow::{Context, Error, Result, ensure};
use hone_base::{Digest, Environment, KeyBuilder, publish};
use hone_cc::{Mode, Platform, Preferences, Toolset};
use hone_project::{Configuration, Lto};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

/// Flags that count or use a profile.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub compile_flags: Vec<String>,
    /// The extra flags for a link that generates code, as with ThinLTO.
    pub backend_flags: Vec<String>,
    /// Maps each placeholder in the flags, which ends in a digest, to its profile.
    pub profiles: BTreeMap<String, PathBuf>,
}

pub struct PackageConfiguration {
    /// Has only a mode, LTO, sanitizers, a target and variables.
    pub(crate) settings: Configuration,
    pub(crate) tools: Toolset,
    tuning: Tuning,
    compiler_files: OnceLock<Vec<(PathBuf, Digest)>>,
    pub(crate) environment: Environment,
}

impl PackageConfiguration {
    pub fn new(
        project: &Configuration,
        tuning: &Tuning,
        environment: &Environment,
    ) -> Result<Self> {
        let has_file = project.toolchain_file.is_some()
            || project.define("CMAKE_TOOLCHAIN_FILE").is_some()
            || project.variable("CMAKE_TOOLCHAIN_FILE").is_some()
            || !project.cross_files.is_empty();
        ensure!(
            !has_file,
            "packages cannot be built with a toolchain file or a cross file\nhint: use --target, and name the compiler in CC"
        );
        let mut variables = project.variables.clone();
        variables.retain(|_, value| !value.trim().is_empty());
        for (define, name) in [("CMAKE_C_COMPILER", "CC"), ("CMAKE_CXX_COMPILER", "CXX")] {
            variables.extend(project.define(define).map(|it| (name.into(), it.into())));
        }
        let platform =
            project.target.as_deref().map(Platform::parse).transpose().map_err(Error::msg)?;
        let is_thin = project.is_thin() && !tuning.compile_flags.iter().any(|it| it == "-fno-lto");
        let other = platform.as_ref().filter(|it| **it != Platform::host());
        let settings = Configuration {
            mode: Some(mode_of(project)),
            lto: Some(if is_thin { Lto::Thin } else { Lto::Off }),
            sanitizers: project.sanitizers.clone(),
            target: other.map(Platform::to_string),
            variables,
            ..Configuration::default()
        };
        let tools = Toolset::choose(
            &Preferences {
                platform: platform.as_ref(),
                cc: settings.variable("CC"),
                cxx: settings.variable("CXX"),
                thin_lto: is_thin,
                sanitizes: !settings.sanitizers().is_empty(),
            },
            environment,
        );
        let tools = tools.map_err(Error::msg)?;
        Ok(Self {
            tools,
            settings,
            tuning: tuning.clone(),
            compiler_files: OnceLock::new(),
            environment: environment.clone(),
        })
    }

    /// The configuration for build tools. It is plain, so that all configurations share the tools.
    pub fn for_tools(&self) -> Result<Self> {
        let variable = |name: &str| match self.is_cross() {
            true => self.environment.text(format!("{name}_FOR_BUILD")),
            false => self.settings.variable(name).filter(|_| !name.ends_with("FLAGS")),
        };
        let variables = Configuration::VARIABLES
            .iter()
            .filter_map(|&it| Some((it.into(), variable(it)?.into())));
        let (mode, variables) = (Some(Mode::Release), variables.collect());
        let plain = Configuration { mode, variables, ..Default::default() };
        Self::new(&plain, &Tuning::default(), &self.environment)
    }

    pub fn is_cross(&self) -> bool {
        self.tools.platform != Platform::host()
    }

    pub fn platform(&self) -> &Platform {
        &self.tools.platform
    }

    pub fn machine(&self) -> hone_pkg::Machine {
        hone_pkg::Machine::of(&self.tools)
    }

    pub(crate) fn mode(&self) -> Mode {
        self.settings.mode.unwrap_or_default()
    }

    /// For people, as in `release, thin LTO, clang 22.1.8`.
    pub(crate) fn summary(&self) -> String {
        let Self { settings, tools, tuning, .. } = self;
        let mut parts = vec![self.mode().name().to_owned()];
        parts.extend(settings.is_thin().then(|| "thin LTO".into()));
        parts.extend(settings.sanitizers().iter().map(|it| format!("{it} sanitizer")));
        let counts = tuning.compile_flags.iter().any(|it| it.ends_with("profile-generate"));
        if !tuning.compile_flags.is_empty() {
            parts.push(if counts { "instrumented" } else { "profile" }.into());
        }
        parts.extend(self.is_cross().then(|| tools.platform.to_string()));
        parts.push(format!("{} {}", tools.family.name(), tools.version));
        parts.join(", ")
    }

    /// The programs and libraries that the compilers consist of, and their contents.
    pub(crate) fn compiler_files(&self) -> &[(PathBuf, Digest)] {
        self.compiler_files.get_or_init(|| {
            let digest = |file: PathBuf| Some((file.clone(), Digest::of_file(&file).ok()?));
            self.tools.files(&self.environment).into_iter().filter_map(digest).collect()
        })
    }

    pub(crate) fn digest(&self) -> Digest {
        let Self { settings, tools, tuning, .. } = self;
        let flags = ["CFLAGS", "CXXFLAGS", "LDFLAGS"].map(|it| settings.variable(it));
        // Resolve links, so that two names of one compiler give one digest.
        let command = |words: &[String]| {
            let program = words
                .first()
                .and_then(|it| hone_cc::find_program(it, &self.environment))
                .and_then(|it| it.canonicalize().ok());
            (program, words.get(1..).unwrap_or_default().to_vec())
        };
        let (cc, cxx) = (command(&tools.cc), command(&tools.cxx));
        let parts = (self.summary(), tools.platform.to_string(), cc, cxx, flags);
        let more = (&tuning.compile_flags, &tuning.backend_flags, self.environment.text("SDKROOT"));
        let key =
            KeyBuilder::new("flavor").with(serde_json::to_vec(&(parts, more)).unwrap_or_default());
        self.compiler_files().iter().fold(key, |key, it| key.with(it.1)).finish()
    }

    /// The flags for compiles, and the extra ones for links. Profiles are copied into the install tree,
    /// so that builds have a stable path to them.
    pub(crate) fn tuning_flags(
        &self,
        install_tree: &InstallTree,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let mut flags = self.tuning.compile_flags.clone();
        for (name, file) in &self.tuning.profiles {
            let copy = install_tree.profiles().join(name.rsplit('/').next().unwrap_or(name));
            if !copy.exists() {
                let copied = std::fs::read(file).and_then(|content| publish(&copy, &content));
                copied.with_context(|| {
                    format!("cannot copy {} to {}", file.display(), copy.display())
                })?;
            }
            flags.iter_mut().for_each(|flag| *flag = flag.replace(name, &copy.to_string_lossy()));
        }
        let makes_code = self.settings.is_thin() && self.tools.platform.os == hone_cc::Os::Linux;
        Ok((flags, self.tuning.backend_flags.iter().filter(|_| makes_code).cloned().collect()))
    }
}

/// A generator's own option for the mode overrides `--mode`.
fn mode_of(project: &Configuration) -> Mode {
    let named = project.define("CMAKE_BUILD_TYPE").or(project.define("buildtype"));
    named.and_then(Mode::named).or(project.mode).unwrap_or_default()
}
