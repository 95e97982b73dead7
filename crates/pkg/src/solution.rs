//! A solved graph: one version and one value of each variant, for each package.

use crate::spec::quoted;
use crate::{Flags, Machine, Node, Spec, Version, Versions};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Solution {
    /// The packages that were asked for. For a virtual one, its provider.
    pub roots: Vec<String>,
    pub packages: BTreeMap<String, Package>,
    pub machine: Machine,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: Version,
    /// The branch, tag or commit that a spec has put in the place of the version's source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<String>,
    /// `build_system` is among them only if the recipe offers several.
    #[serde(default)]
    pub variants: BTreeMap<String, Value>,
    /// By their kind, such as `cflags`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub flags: BTreeMap<String, String>,
    /// By name. They form no cycle.
    #[serde(default)]
    pub dependencies: Vec<Edge>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_system: Option<String>,
    /// Which of `c`, `cxx` and `fortran` it needs of the toolchain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub languages: Vec<String>,
    /// The virtual packages that it is the provider of in this graph, such as `mpi@:3.1`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub provides: Vec<String>,
    /// The prefix of an external package, which has no dependencies and is not built.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Switch(bool),
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge {
    pub name: String,
    pub types: BTreeSet<DependencyType>,
    /// The virtual packages that the dependency provides on this edge.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub virtuals: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DependencyType {
    Build,
    Link,
    Run,
    Test,
}

impl DependencyType {
    pub const ALL: [Self; 4] = [Self::Build, Self::Link, Self::Run, Self::Test];

    pub fn name(self) -> &'static str {
        ["build", "link", "run", "test"][self as usize]
    }
}

impl Edge {
    pub(crate) fn is_needed_to_run(&self) -> bool {
        self.types.contains(&DependencyType::Link) || self.types.contains(&DependencyType::Run)
    }
}

impl Value {
    /// What a spec states, where no recipe says which kind of variant it is.
    pub fn stated(wanted: &crate::Wanted) -> Self {
        match Vec::from_iter(wanted.values.iter().cloned()) {
            values if values == ["true"] || values == ["false"] => Self::Switch(values == ["true"]),
            values if values.len() == 1 => Self::One(values.concat()),
            values => Self::Many(values),
        }
    }

    /// As a spec spells them.
    pub fn words(&self) -> Vec<&str> {
        match self {
            Self::Switch(is_on) => vec![if *is_on { "true" } else { "false" }],
            Self::One(value) => vec![value],
            Self::Many(values) => values.iter().map(String::as_str).collect(),
        }
    }
}

impl Package {
    pub fn new(name: &str, version: Version) -> Self {
        Self {
            name: name.to_owned(),
            version,
            git: None,
            variants: BTreeMap::new(),
            flags: BTreeMap::new(),
            dependencies: Vec::new(),
            build_system: None,
            languages: Vec::new(),
            provides: Vec::new(),
            external: None,
        }
    }

    /// The values of a variant, if it has that variant.
    pub fn values(&self, variant: &str) -> Option<Vec<&str>> {
        let system = self.build_system.as_deref().filter(|_| variant == "build_system");
        self.variants.get(variant).map(Value::words).or(system.map(|it| vec![it]))
    }

    /// Each of `provides`, as a name and versions.
    pub(crate) fn provided(&self) -> impl Iterator<Item = (String, Versions)> {
        let specs = self.provides.iter().filter_map(|text| Spec::parse(text).ok());
        specs.map(|spec| (spec.node.name, spec.node.versions))
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.provided().any(|it| it.0 == name)
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let git = self.git.as_ref().map(|it| format!("git.{it}=")).unwrap_or_default();
        write!(f, "{}@{git}{}", self.name, self.version)?;
        let mut variants: Vec<_> = self.variants.iter().collect();
        variants.sort_by_key(|it| !matches!(it.1, Value::Switch(_)));
        variants.into_iter().try_for_each(|(name, value)| match value {
            Value::Switch(is_on) => write!(f, " {}{name}", if *is_on { '+' } else { '~' }),
            _ => write!(f, " {name}={}", quoted(&value.words().join(","))),
        })?;
        self.flags.iter().try_for_each(|(kind, text)| write!(f, " {kind}={}", quoted(text)))
    }
}

impl Solution {
    /// Each package follows its dependencies.
    pub fn in_build_order(&self) -> Vec<&Package> {
        self.closure(self.roots.iter().map(String::as_str))
    }

    /// The packages of these names and all that they depend on, each after its dependencies.
    pub fn closure<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&Package> {
        let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
        let mut pending: Vec<_> =
            names.filter_map(|it| Some((self.packages.get(it)?, false))).collect();
        pending.reverse();
        while let Some((package, is_ready)) = pending.pop() {
            if is_ready {
                order.push(package);
            } else if seen.insert(&package.name) {
                pending.push((package, true));
                let edges = package.dependencies.iter().rev();
                pending.extend(edges.filter_map(|it| Some((self.packages.get(&it.name)?, false))));
            }
        }
        order
    }

    /// The dependencies of these types, with their link and run dependencies, in build order.
    pub(crate) fn seen_by_build(
        &self,
        package: &Package,
        types: &[DependencyType],
    ) -> Vec<&Package> {
        let has_type = |edge: &&Edge| types.iter().any(|it| edge.types.contains(it));
        let edges = package.dependencies.iter().filter(has_type);
        let mut seen: BTreeSet<_> = edges.map(|edge| &*edge.name).collect();
        let mut closure = self.closure(seen.iter().copied());
        for user in closure.iter().rev() {
            if seen.contains(&*user.name) {
                let needed = user.dependencies.iter().filter(|it| it.is_needed_to_run());
                seen.extend(needed.map(|edge| &*edge.name));
            }
        }
        closure.retain(|it| seen.contains(&*it.name));
        closure
    }

    /// The package `name`, or the provider of the virtual one, at or below the package `from`.
    pub fn find(&self, from: &str, name: &str) -> Option<&Package> {
        let closure = self.closure([from].into_iter());
        let named = closure.iter().find(|it| it.name == name);
        named.or_else(|| closure.iter().find(|it| it.answers_to(name))).copied()
    }

    /// Whether the package `name` is as `spec` says. A spec with another name is about a dependency.
    pub fn satisfies(&self, name: &str, spec: &Spec) -> bool {
        let Some(package) = self.packages.get(name) else { return false };
        let is_below = |node: &Node| {
            let below = self.closure(package.dependencies.iter().map(|edge| &*edge.name));
            let users = below.iter().copied().chain([package]);
            self.is_waived(package, node)
                || self.is_among(node, &below) && self.has_types(node, users)
                || below.iter().chain([&package]).any(|it| it.languages.contains(&node.name))
        };
        let holds = match spec.node.name.is_empty() || package.answers_to(&spec.node.name) {
            true => self.matches(package, &spec.node),
            false => is_below(&spec.node),
        };
        holds && spec.below.iter().all(is_below)
    }

    /// Whether `dependency` has a condition that does not hold.
    fn is_waived(&self, package: &Package, dependency: &Node) -> bool {
        dependency.when.as_ref().is_some_and(|when| !self.satisfies(&package.name, when))
    }

    fn has_types<'a>(&self, node: &Node, users: impl Iterator<Item = &'a Package>) -> bool {
        let leads_to_it =
            |edge: &&Edge| edge.name == node.name || edge.virtuals.contains(&node.name);
        let mut edges = users.flat_map(|it| &it.dependencies).filter(leads_to_it);
        node.types.is_empty() || edges.any(|it| it.types.is_superset(&node.types))
    }

    fn is_among(&self, node: &Node, packages: &[&Package]) -> bool {
        packages.iter().any(|it| it.answers_to(&node.name) && self.matches(it, node))
    }

    fn matches(&self, package: &Package, node: &Node) -> bool {
        let has_version = match node.name.is_empty() || node.name == package.name {
            true => node.versions.contains(&package.version),
            false => {
                package.provided().any(|it| it.0 == node.name && it.1.intersects(&node.versions))
            }
        };
        let is_direct = |direct: &Node| {
            self.is_waived(package, direct)
                || self.machine.compiles_with(direct).unwrap_or_else(|| {
                    let edges = package.dependencies.iter();
                    let packages: Vec<_> =
                        edges.filter_map(|it| self.packages.get(&it.name)).collect();
                    package.languages.contains(&direct.name)
                        || self.is_among(direct, &packages)
                            && self.has_types(direct, [package].into_iter())
                })
        };
        let propagated = node.propagated.iter().filter(|it| package.values(it.0).is_some());
        let has_flags = |wanted: &Flags| {
            let own = package.flags.get(&wanted.kind).map_or("", String::as_str);
            wanted.text.split_whitespace().all(|word| own.split_whitespace().any(|it| it == word))
        };
        has_version
            && (node.git.is_none() || node.git == package.git)
            && node.flags.iter().all(has_flags)
            && node.variants.iter().chain(propagated).all(|(name, wanted)| {
                package.values(name).is_some_and(|values| {
                    wanted.values.iter().all(|value| values.contains(&&**value))
                        && (!wanted.is_exact || values.len() == wanted.values.len())
                })
            })
            && node.machine.iter().all(|(key, value)| self.machine.has(key, value))
            && node.virtuals.iter().all(|name| package.answers_to(name))
            && node.direct.iter().all(is_direct)
    }
}
