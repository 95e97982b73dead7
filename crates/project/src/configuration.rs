//! How a project is to be built.

mod name;

use hone_cc::Mode;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

const PREFIX_OPTIONS: [&str; 2] = ["CMAKE_INSTALL_PREFIX", "prefix"];
/// Of the sanitizers, those that GCC has.
const COMMON_SANITIZERS: &str = "address undefined thread leak hwaddress kernel-address pointer-compare \
    pointer-subtract alignment bool bounds bounds-strict builtin enum float-cast-overflow \
    float-divide-by-zero integer-divide-by-zero nonnull-attribute null object-size pointer-overflow \
    return returns-nonnull-attribute shift shift-base shift-exponent signed-integer-overflow \
    unreachable vla-bound vptr";
const COMPILER_VARIABLES: [(&str, &str); 2] =
    [("CC", "CMAKE_C_COMPILER"), ("CXX", "CMAKE_CXX_COMPILER")];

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
    /// `cmake`, `meson`, `make` or `autotools`, for a source directory that has more than one kind of build file.
    pub generator: Option<String>,
    /// They follow all others on the generator's command line.
    pub generator_arguments: Vec<String>,
    /// The prefixes of the packages that the generator is to find. They are never remembered.
    pub packages: Vec<PathBuf>,
    pub preset: Option<String>,
    pub toolchain_file: Option<PathBuf>,
    /// A script that fills CMake's cache.
    pub cache_file: Option<PathBuf>,
    pub cross_files: Vec<PathBuf>,
    pub native_files: Vec<PathBuf>,
    /// The variables that are set, among [`Configuration::VARIABLES`] and those that the generator reads once.
    pub variables: BTreeMap<String, String>,
    pub prefix: Option<PathBuf>,
    /// Those of [`crate::directories::NAMES`] that are given. A relative one is under the prefix.
    pub directories: BTreeMap<String, String>,
    /// A directory that `hone optimize` wrote. An empty path clears an earlier one. Generators do not see it.
    pub profile: Option<PathBuf>,
    /// hone is to choose Clang and lld, and run paths that hold in any directory, as `hone optimize` needs.
    pub uses_llvm: bool,
}

impl Configuration {
    pub const VARIABLES: [&str; 5] = hone_cc::TOOL_VARIABLES;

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
        let (_, value) = self.defines.iter().find(|(defined, _)| untyped(defined) == name)?;
        Some(value)
    }

    pub(crate) fn has_profile(&self) -> bool {
        self.profile.as_ref().is_some_and(|it| !it.as_os_str().is_empty())
    }

    /// Whether it asks for something that only Clang can do.
    pub(crate) fn needs_llvm(&self) -> bool {
        let is_common = |name: &String| COMMON_SANITIZERS.split_whitespace().any(|it| it == name);
        self.is_thin()
            || self.uses_llvm
            || self.has_profile()
            || !self.sanitizers().iter().all(is_common)
    }

    /// The C and the C++ compiler, as far as it names them.
    pub(crate) fn compilers(&self) -> [Option<&str>; 2] {
        COMPILER_VARIABLES.map(|(variable, define)| self.define(define).or(self.variable(variable)))
    }

    /// As [`Self::over`], but a choice of either compiler replaces both, and so does a file that chooses them.
    pub fn over_defaults(&self, defaults: &Self) -> Self {
        let (mut defaults, has_file) = (defaults.clone(), self.toolchain_file.is_some());
        if self.compilers().iter().any(Option::is_some) || has_file || self.target.is_some() {
            defaults.variables.retain(|name, _| name != "CC" && name != "CXX");
        }
        self.over(&defaults)
    }

    /// This request, with what it leaves open taken from `earlier`.
    pub fn over(&self, earlier: &Self) -> Self {
        let (mut new, earlier) = (self.clone(), earlier.clone());
        let files = |new: Vec<PathBuf>, earlier| if new.is_empty() { earlier } else { new };
        let build_type = self.variable("CMAKE_BUILD_TYPE");
        let has_new_type =
            build_type.is_some() && build_type != earlier.variable("CMAKE_BUILD_TYPE");
        new.defines
            .extend(earlier.defines.into_iter().filter(|(name, _)| !self.decides(untyped(name))));
        let defines_prefix = || PREFIX_OPTIONS.iter().any(|name| self.define(name).is_some());
        Self {
            mode: new.mode.or(earlier.mode.filter(|_| !has_new_type)),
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
            directories: earlier.directories.into_iter().chain(new.directories).collect(),
            profile: new.profile.or(earlier.profile),
            uses_llvm: new.uses_llvm || earlier.uses_llvm,
            prefix: new.prefix.or(earlier.prefix.filter(|_| !defines_prefix())),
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
            && self.needs_llvm() == other.needs_llvm()
            && other.defines.keys().all(|name| self.define(untyped(name)).is_some())
    }

    /// An equivalent configuration, in which clearing a value that was never set is no change.
    pub(crate) fn normalized(mut self) -> Self {
        self.sanitizers = self.sanitizers.filter(|list| !list.is_empty());
        self.variables.retain(|_, value| !value.trim().is_empty());
        self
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
        let defines = pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Configuration { defines, ..Default::default() }
    }

    #[test]
    fn a_later_define_replaces_an_earlier_one_whatever_its_type() {
        let earlier =
            Configuration { lto: Some(Lto::Thin), ..defining(&[("A:BOOL", "1"), ("sub:a", "2")]) };
        let merged = defining(&[("A", "3"), ("sub:b", "4")]).over(&earlier);
        let expected = defining(&[("A", "3"), ("sub:a", "2"), ("sub:b", "4")]);
        assert_eq!(merged, Configuration { lto: Some(Lto::Thin), ..expected });
    }
}
