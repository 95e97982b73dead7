//! The environment of a package's build. Make takes any variable for a setting, so few are passed on.

use super::Build;
use anyhow::{Context, Result};
use hone_base::Environment;
use hone_pkg::Change;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

const KEPT: [&str; 10] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "LD_LIBRARY_PATH",
    "SDKROOT",
    "SOURCE_DATE_EPOCH",
    "PYTHONPATH",
    "VIRTUAL_ENV",
];
const KEPT_FAMILIES: [&str; 7] = ["HONE_", "XDG_", "ZIG_", "QEMU_", "PYENV_", "SSL_CERT_", "WINE"];

/// Turns leak detection off, except in tests: `configure`'s trial programs and code generators leak,
/// and would seem to fail.
pub const LEAK_OPTIONS: &str = "LSAN_OPTIONS";

pub struct Variables {
    values: BTreeMap<OsString, OsString>,
    /// hone's own, of which a build gets only a part.
    environment: Environment,
}

impl Variables {
    pub fn for_build(build: &Build<'_>) -> Result<Self> {
        let is_kept = |name: &str| {
            KEPT.contains(&name)
                || KEPT_FAMILIES.iter().any(|it| name.starts_with(it))
                || name.ends_with("_FOR_BUILD")
        };
        let environment = build.configuration.environment.clone();
        let kept =
            environment.variables.iter().filter(|it| str::from_utf8(it.0).is_ok_and(is_kept));
        let inherited = kept.map(|(name, value)| {
            (hone_base::path::from_bytes(name).into(), hone_base::path::from_bytes(value).into())
        });
        let values = inherited.chain(build.engine.variables.iter().cloned()).collect();
        let mut variables = Self { values, environment };
        variables.set("LC_ALL", "C.UTF-8");
        // `git describe` must not find a repository that the install tree happens to be in.
        variables.set("GIT_CEILING_DIRECTORIES", &build.work.0);
        // CMake 4 refuses a project that says it works with an older one than this.
        variables.set("CMAKE_POLICY_VERSION_MINIMUM", "3.5");
        if !build.configuration.settings.sanitizers().is_empty() {
            variables.set(LEAK_OPTIONS, "detect_leaks=0");
        }

        let runnable = build.libraries.iter().filter(|_| !build.configuration.is_cross());
        let programs = || build.tools.iter().chain(runnable.clone());
        let all = || {
            build
                .libraries
                .iter()
                .chain(build.tools.iter().filter(|_| !build.configuration.is_cross()))
        };
        variables.search("PATH", programs().flat_map(|it| it.directories(&["bin"])))?;
        variables
            .search("ACLOCAL_PATH", programs().flat_map(|it| it.directories(&["share/aclocal"])))?;
        variables.search("PKG_CONFIG_PATH", all().flat_map(|it| it.module_directories()))?;
        variables.search("CMAKE_PREFIX_PATH", all().flat_map(|it| it.directories(&[""])))?;
        Ok(variables)
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.values.insert(name.into(), value.as_ref().into());
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.values.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Puts directories before those that the variable has.
    pub fn search(&mut self, name: &str, first: impl Iterator<Item = PathBuf>) -> Result<()> {
        let all: Vec<_> =
            first.chain(self.get(name).into_iter().flat_map(std::env::split_paths)).collect();
        if !all.is_empty() {
            let joined = std::env::join_paths(all).with_context(|| format!("cannot set {name}"))?;
            self.set(name, joined);
        }
        Ok(())
    }

    pub fn apply(&mut self, changes: &[Change]) {
        for change in changes {
            let old =
                |name: &str| self.get(name).unwrap_or_default().to_string_lossy().into_owned();
            let join = |parts: &[&str], by: &str| {
                parts.iter().copied().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(by)
            };
            match change {
                Change::Set { name, value } => self.set(name, value),
                Change::Unset { name } => drop(self.values.remove(OsStr::new(name))),
                Change::Prepend { name, value, separator } => {
                    self.set(name, join(&[value, &old(name)], separator))
                }
                Change::Append { name, value, separator } => {
                    self.set(name, join(&[&old(name), value], separator))
                }
            }
        }
    }

    pub fn find_program(&self, name: &str) -> Result<PathBuf> {
        let mut directories = std::env::split_paths(self.get("PATH").unwrap_or_default());
        directories.find_map(|it| hone_cc::find_program(it.join(name), &self.environment)).with_context(|| {
            format!("{name} is not on PATH\nhint: install it, or make it a build dependency in the recipe")
        })
    }

    pub fn command(&self, program: &Path, directory: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.values).current_dir(directory);
        command
    }
}
