//! What a solve takes as given: the system that packages are built for, and the compilers.

use crate::{Node, Spec, Version, Wanted};
use hone_cc::{Os, Platform, Toolset};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The virtual packages that the toolchain provides.
pub const LANGUAGES: [&str; 3] = ["c", "cxx", "fortran"];

/// Spack's names for each compiler. After `%`, any other name is that of a direct dependency.
const COMPILERS: [&[&str]; 17] = [
    &["gcc"],
    &["clang", "llvm"],
    &["apple-clang"],
    &["zig"],
    &["msvc"],
    &["intel", "intel-oneapi-compilers-classic"],
    &["oneapi", "dpcpp", "intel-oneapi-compilers"],
    &["rocmcc", "llvm-amdgpu"],
    &["arm", "acfl"],
    &["nvhpc"],
    &["pgi"],
    &["aocc"],
    &["cce"],
    &["fj"],
    &["nag"],
    &["xl"],
    &["xl_r"],
];

/// In each line, a processor runs the code of those before it.
const LINEAGES: [&str; 9] = [
    "x86_64 nocona core2 x86_64_v2 nehalem westmere sandybridge ivybridge x86_64_v3 haswell broadwell \
     skylake x86_64_v4 skylake_avx512 cascadelake icelake sapphirerapids",
    "x86_64 k10",
    "x86_64 x86_64_v2 x86_64_v3 zen zen2 zen3 x86_64_v4 zen4 zen5",
    "aarch64 armv8.1a armv8.2a neoverse_n1 armv8.3a armv8.4a neoverse_v1 armv8.5a armv9.0a neoverse_v2",
    "aarch64 armv8.1a armv8.2a a64fx",
    "aarch64 armv8.1a armv8.2a armv8.3a armv8.4a m1 m2 m3 m4",
    "ppc64le power8le power9le power10le",
    "ppc64 power7 power8 power9 power10",
    "x86 i686",
];

pub(crate) fn is_compiler(name: &str) -> bool {
    COMPILERS.iter().any(|names| names.contains(&name))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// `linux`, `darwin` or `windows`.
    pub platform: String,
    /// A family of processors, such as `x86_64`, or one of them.
    pub target: String,
    /// A distribution. hone builds for none in particular.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub os: Option<String>,
    /// The compiler for C and C++. Fortran is assumed to use GCC.
    pub compiler: String,
    pub compiler_version: Option<Version>,
}

impl Machine {
    pub fn of(toolset: &Toolset) -> Self {
        Self::new(&toolset.platform, toolset.family.name(), Version::parse(&toolset.version).ok())
    }

    pub fn new(platform: &Platform, compiler: &str, compiler_version: Option<Version>) -> Self {
        let system = if platform.os == Os::MacOs { "darwin" } else { platform.os.name() };
        let target = match &*platform.arch {
            "powerpc64le" => "ppc64le",
            "powerpc64" => "ppc64",
            arch => arch,
        };
        let (platform, target, compiler) = (system.into(), target.into(), compiler.into());
        Self { platform, target, os: None, compiler, compiler_version }
    }

    /// The machine that `specs` ask for, for a solve from which nothing is built.
    pub fn assuming(mut self, specs: &[Spec]) -> Self {
        let mut nodes: Vec<_> = specs.iter().flat_map(Spec::nodes).collect();
        nodes.sort();
        for (key, value) in nodes.iter().flat_map(|node| &node.machine) {
            let first = value.split([',', ':']).find(|it| !it.is_empty()).unwrap_or_default();
            match &**key {
                _ if self.has(key, value) => {}
                "platform" if ["linux", "darwin", "windows", "freebsd"].contains(&first) => {
                    self.platform = first.into();
                }
                "target" if !first.is_empty() => self.target = first.into(),
                "os" => self.os = Some(first.into()),
                _ => {}
            }
        }
        for node in self.compilers_named(specs) {
            if self.compiles_with(node) == Some(false) {
                let lowest = node.versions.0.iter().find_map(|range| range.lowest());
                (self.compiler, self.compiler_version) = (node.name.clone(), lowest.cloned());
            }
        }
        self
    }

    /// The compilers for C and C++ that `specs` ask for, unless the machine or the spec rules out their condition.
    pub fn compilers_named<'a>(&self, specs: &'a [Spec]) -> Vec<&'a Node> {
        let may_hold = |owner: &Node, when: &Node| {
            let is_denied = |(name, wanted): (&String, &Wanted)| {
                owner.variants.get(name).is_some_and(|it| it.values.is_disjoint(&wanted.values))
            };
            when.machine.iter().all(|(key, value)| self.has(key, value))
                && when.versions.intersects(&owner.versions)
                && !when.variants.iter().any(is_denied)
        };
        let mut named = Vec::new();
        for owner in specs.iter().flat_map(Spec::nodes) {
            named.extend(owner.direct.iter().filter(|it| {
                is_compiler(&it.name)
                    && it.virtuals != ["fortran"]
                    && it.when.iter().all(|when| may_hold(owner, &when.node))
            }));
        }
        named.sort();
        named
    }

    pub(crate) fn has(&self, key: &str, value: &str) -> bool {
        let runs = |newer: &str, older: &str| {
            let follows = |line: &&str| {
                line.split_whitespace().skip_while(|it| *it != older).any(|it| it == newer)
            };
            newer.is_empty() || older.is_empty() || newer == older || LINEAGES.iter().any(follows)
        };
        value.split(',').any(|value| match (key, value.split_once(':')) {
            ("platform", _) => self.platform == value,
            ("os", _) => self.os.as_deref() == Some(value),
            (_, Some((low, high))) => runs(&self.target, low) && runs(high, &self.target),
            _ => self.target == value,
        })
    }

    /// Whether `%node` holds, or nothing if it is no compiler.
    pub(crate) fn compiles_with(&self, node: &Node) -> Option<bool> {
        let names = COMPILERS.iter().find(|names| names.contains(&&*node.name))?;
        if node.virtuals.iter().any(|it| !LANGUAGES.contains(&&**it)) {
            return None;
        }
        let has_version = node.versions.is_any()
            || self.compiler_version.as_ref().is_some_and(|it| node.versions.contains(it));
        let is_ours = names.contains(&&*self.compiler) && has_version;
        let compiles = |language: &String| match &**language {
            "fortran" if self.compiler == "clang" => node.name == "gcc" && node.versions.is_any(),
            _ => is_ours,
        };
        Some(if node.virtuals.is_empty() { is_ours } else { node.virtuals.iter().all(compiles) })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "platform={} target={} %{}", self.platform, self.target, self.compiler)?;
        self.compiler_version.iter().try_for_each(|version| write!(f, "@{version}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clang() -> Machine {
        let platform = Platform::parse("x86_64-linux-gnu").unwrap();
        Machine::new(&platform, "clang", Version::parse("22.1").ok())
    }

    #[test]
    fn a_range_of_targets_follows_their_lineage() {
        let has = |value| clang().has("target", value);
        assert!(["x86_64", "x86_64:", ":haswell", "aarch64:,x86_64:"].into_iter().all(has));
        assert!(!["x86_64_v3:", "aarch64:", "x86:", "zen2", ":a64fx"].into_iter().any(has));
    }

    #[test]
    fn a_request_can_name_another_machine() {
        let assumed = |text| clang().assuming(&Spec::parse_many(text).unwrap()).to_string();
        assert_eq!(assumed("a target=x86_64: %llvm@20:"), clang().to_string());
        assert_eq!(
            assumed("a platform=darwin target=aarch64: %gcc@12"),
            "platform=darwin target=aarch64 %gcc@12"
        );
    }
}
