//! How a project is to be built.

use hone_graph::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

const PREFIX_OPTIONS: [&str; 2] = ["CMAKE_INSTALL_PREFIX", "prefix"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Debug,
    Release,
    ReleaseDebug,
    Small,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::Debug, Self::Release, Self::ReleaseDebug, Self::Small];

    pub fn name(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Release => "release",
            Self::ReleaseDebug => "release-debug",
            Self::Small => "small",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lto {
    Off,
    Thin,
}

/// What is `None` or empty was not asked for, and stays as the build directory has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Configuration {
    pub mode: Option<Mode>,
    pub lto: Option<Lto>,
    pub sanitizers: Option<Vec<String>>,
    /// A triple, as [`hone_cc::Platform`] spells it.
    pub target: Option<String>,
    /// The project's options. For CMake, a name may carry a `:TYPE`.
    pub defines: BTreeMap<String, String>,
    /// `cmake` or `meson`, for a source directory that has more than one kind of build file.
    pub generator: Option<String>,
    /// They follow all others on the generator's command line.
    pub generator_arguments: Vec<String>,
    /// Those of the packages that the generator is to find. They are never remembered.
    pub packages: Vec<PathBuf>,
    pub preset: Option<String>,
    pub toolchain_file: Option<PathBuf>,
    /// A script that fills CMake's cache.
    pub cache_file: Option<PathBuf>,
    pub cross_files: Vec<PathBuf>,
    pub native_files: Vec<PathBuf>,
    /// Those of [`Configuration::VARIABLES`] that are set.
    pub variables: BTreeMap<String, String>,
    pub prefix: Option<PathBuf>,
    /// A directory that `hone optimize` wrote. An empty path takes one back. Generators do not see it.
    pub profile: Option<PathBuf>,
}

/// A named configuration of a project with a `BUILD.hone`, from its `hone.toml`.
#[derive(Clone, Default)]
pub struct Preset {
    pub mode: Option<Mode>,
    pub lto: Option<Lto>,
    pub sanitizers: Option<Vec<String>>,
    pub target: Option<String>,
    pub options: BTreeMap<String, String>,
}

impl Configuration {
    pub const VARIABLES: [&str; 5] = hone_cc::TOOL_VARIABLES;

    /// All of it that decides how code is compiled.
    pub(crate) fn of_setup(setup: &hone_rules::Setup) -> Self {
        Self {
            mode: Mode::ALL.into_iter().find(|mode| mode.name() == setup.mode),
            lto: setup.thin_lto.then_some(Lto::Thin),
            sanitizers: Some(setup.sanitizers.clone()),
            target: setup.target.clone(),
            variables: setup.variables.clone(),
            ..Self::default()
        }
    }

    pub fn is_thin(&self) -> bool {
        self.lto == Some(Lto::Thin)
    }

    pub fn sanitizers(&self) -> &[String] {
        self.sanitizers.as_deref().unwrap_or_default()
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.trim().is_empty())
    }

    pub fn define(&self, name: &str) -> Option<&str> {
        self.defines
            .iter()
            .find(|(defined, _)| untyped(defined) == name)
            .map(|(_, value)| value.as_str())
    }

    /// Whether a file of the user's may choose the compiler.
    pub(crate) fn has_toolchain_files(&self) -> bool {
        self.preset.is_some()
            || self.toolchain_file.is_some()
            || self.cache_file.is_some()
            || self.define("CMAKE_TOOLCHAIN_FILE").is_some()
            || !self.cross_files.is_empty()
            || !self.native_files.is_empty()
    }

    /// This request, with what it leaves open taken from `earlier`.
    pub fn over(&self, earlier: &Self) -> Self {
        let (mut new, earlier) = (self.clone(), earlier.clone());
        let files = |new: Vec<PathBuf>, earlier| if new.is_empty() { earlier } else { new };
        new.defines
            .extend(earlier.defines.into_iter().filter(|(name, _)| !self.decides(untyped(name))));
        Self {
            mode: new.mode.or(earlier.mode),
            lto: new.lto.or(earlier.lto),
            sanitizers: new.sanitizers.or(earlier.sanitizers),
            target: new.target.or(earlier.target),
            defines: new.defines,
            generator: new.generator.or(earlier.generator),
            generator_arguments: Some(new.generator_arguments)
                .filter(|it| !it.is_empty())
                .unwrap_or(earlier.generator_arguments),
            packages: new.packages,
            preset: new.preset.or(earlier.preset),
            toolchain_file: new.toolchain_file.or(earlier.toolchain_file),
            cache_file: new.cache_file.or(earlier.cache_file),
            cross_files: files(new.cross_files, earlier.cross_files),
            native_files: files(new.native_files, earlier.native_files),
            variables: earlier.variables.into_iter().chain(new.variables).collect(),
            profile: new.profile.or(earlier.profile),
            prefix: new.prefix.or(earlier
                .prefix
                .filter(|_| !PREFIX_OPTIONS.iter().any(|name| self.define(name).is_some()))),
        }
    }

    /// Whether it sets this option of a generator, by name or through a flag.
    fn decides(&self, option: &str) -> bool {
        self.define(option).is_some()
            || match option {
                "CMAKE_BUILD_TYPE" | "buildtype" | "optimization" | "debug" => self.mode.is_some(),
                "CMAKE_INTERPROCEDURAL_OPTIMIZATION" | "b_lto" | "b_lto_mode" => self.lto.is_some(),
                "b_sanitize" => self.sanitizers.is_some(),
                _ => PREFIX_OPTIONS.contains(&option) && self.prefix.is_some(),
            }
    }

    /// Whether this differs from `other` only in its prefix, its profile, and options that it sets.
    pub(crate) fn has_same_tools_as(&self, other: &Self) -> bool {
        let Self { defines, prefix, profile, .. } = self.clone();
        *self == Self { defines, prefix, profile, ..other.clone() }
            && other.defines.keys().all(|name| self.define(untyped(name)).is_some())
    }

    /// The same, with defaults spelled out, so that asking for a default is no change.
    pub(crate) fn normalized(mut self) -> Self {
        let may_have_mode = self.preset.is_some() || self.cache_file.is_some();
        self.mode = self.mode.or((!may_have_mode).then_some(Mode::default()));
        self.sanitizers = self.sanitizers.filter(|list| !list.is_empty());
        self.variables.retain(|_, value| !value.trim().is_empty());
        self
    }

    /// The name of its build directory. The prefix is left out, so that installing builds nothing anew.
    pub fn directory_name(&self) -> String {
        let this = self.clone().normalized();
        let plain =
            |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let mut parts: Vec<_> = this
            .preset
            .iter()
            .chain(&this.generator)
            .chain(&this.target)
            .map(|name| plain(name))
            .chain(this.mode.map(|mode| mode.name().to_owned()))
            .collect();
        parts
            .extend(this.lto.map(|lto| if lto == Lto::Thin { "thin" } else { "nolto" }.to_owned()));
        parts.extend(this.sanitizers().iter().map(|name| plain(name)));
        let profile = this.profile.as_ref().filter(|it| !it.as_os_str().is_empty());
        parts.extend(profile.map(|_| "profile".to_owned()));
        let rest = Self {
            profile: None,
            mode: None,
            lto: None,
            sanitizers: None,
            target: None,
            preset: None,
            prefix: None,
            generator: None,
            packages: Vec::new(),
            ..this
        };
        if rest != Self::default() {
            let fields = (
                &rest.defines,
                &rest.variables,
                &rest.toolchain_file,
                &rest.cache_file,
                &rest.cross_files,
                &rest.native_files,
            );
            let mut text = serde_json::to_vec(&fields).unwrap_or_default();
            text.extend(rest.generator_arguments.join("\0").bytes());
            parts.push(Digest::of(&text).short()[..8].to_owned());
        }
        parts.join("-")
    }
}

/// Meson's `subproject:option` has a colon too, but never a capitalised type after it.
fn untyped(name: &str) -> &str {
    let is_type = |kind: &str| ["BOOL", "STRING", "PATH", "FILEPATH", "INTERNAL"].contains(&kind);
    name.rsplit_once(':').filter(|(_, kind)| is_type(kind)).map_or(name, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn defining(pairs: &[(&str, &str)]) -> Configuration {
        Configuration {
            defines: pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            ..Default::default()
        }
    }

    #[test]
    fn a_later_define_replaces_an_earlier_one_whatever_its_type() {
        let earlier =
            Configuration { lto: Some(Lto::Thin), ..defining(&[("A:BOOL", "1"), ("sub:a", "2")]) };
        let merged = defining(&[("A", "3"), ("sub:b", "4")]).over(&earlier);
        assert_eq!(
            merged,
            Configuration {
                lto: Some(Lto::Thin),
                ..defining(&[("A", "3"), ("sub:a", "2"), ("sub:b", "4")])
            }
        );
    }

    #[test]
    fn each_configuration_has_a_directory_and_the_prefix_is_no_part_of_it() {
        let thin = Configuration {
            mode: Some(Mode::Release),
            lto: Some(Lto::Thin),
            prefix: Some("/x".into()),
            ..Default::default()
        };
        assert_eq!(thin.directory_name(), "release-thin");
        assert_eq!(Configuration::default().directory_name(), "debug");
        assert_ne!(
            defining(&[("A", "1")]).directory_name(),
            defining(&[("A", "2")]).directory_name()
        );
    }
}
