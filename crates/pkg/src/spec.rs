//! A spec: what is asked of a package and of its dependencies. It is never a solution.

mod parse;

use crate::{DependencyType, Versions};
pub use parse::SyntaxError;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The keys that describe the machine, and no variant.
pub(crate) const MACHINE_KEYS: [&str; 3] = ["platform", "os", "target"];
/// The keys that give flags to compilers.
pub(crate) const FLAG_KEYS: [&str; 6] =
    ["cppflags", "cflags", "cxxflags", "fflags", "ldflags", "ldlibs"];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spec {
    pub node: Node,
    /// `^name`: dependencies at any depth.
    pub below: Vec<Node>,
}

/// What is asked of one package.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node {
    /// Empty in a spec such as `@2 +asan`, which is about the package of its recipe.
    pub name: String,
    pub versions: Versions,
    /// `@git.REF=1.2`: the branch, tag or commit that is built as the one version.
    pub git: Option<String>,
    pub variants: BTreeMap<String, Wanted>,
    /// `++name` or `name==value`: for the package and all below it that can have that value.
    pub propagated: BTreeMap<String, Wanted>,
    pub flags: Vec<Flags>,
    /// By one of [`MACHINE_KEYS`].
    pub machine: BTreeMap<String, String>,
    /// `%name`: the compiler, or a direct dependency.
    pub direct: Vec<Node>,
    /// `^[virtuals=mpi] mpich` or `%cxx=gcc`: what it must be the provider of.
    pub virtuals: Vec<String>,
    /// `^[deptypes=link] zlib`: the types that the dependency on it must have.
    pub types: BTreeSet<DependencyType>,
    /// `^[when=+mpi] mpich`: nothing is asked unless its dependent is as this says.
    pub when: Option<Box<Spec>>,
}

/// `cflags=-O3`, or with `==` also for all that the package links with.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flags {
    /// One of [`FLAG_KEYS`].
    pub kind: String,
    pub text: String,
    pub is_propagated: bool,
}

/// `+name` wants the value `true`. With no values, from `name=*`, the variant need only exist.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wanted {
    pub values: BTreeSet<String>,
    /// `name:=a,b` allows no other value.
    pub is_exact: bool,
}

/// Python writes `True`, and people `true`.
pub(crate) fn spelled(value: &str) -> &str {
    ["true", "false"].into_iter().find(|it| it.eq_ignore_ascii_case(value)).unwrap_or(value)
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        Ok(parse::specs(text, false)?.pop().unwrap_or_default())
    }

    /// A request, in which each name starts another spec.
    pub fn parse_many(text: &str) -> Result<Vec<Self>, SyntaxError> {
        parse::specs(text, true)
    }

    /// Its own node, and then those of all that it names.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        let nodes = [&self.node].into_iter().chain(&self.below);
        nodes.flat_map(|node| [node].into_iter().chain(&node.direct))
    }

    /// References, flags and propagation tell how to build, so a solve cannot take them as a condition.
    pub(crate) fn is_condition(&self) -> bool {
        self.nodes()
            .all(|node| node.git.is_none() && node.flags.is_empty() && node.propagated.is_empty())
    }

    /// In the recipe of `owner`, a spec that names another package is about a dependency.
    pub(crate) fn about(mut self, owner: &str) -> Self {
        if self.node.name == owner {
            self.node.name.clear();
        } else if !self.node.name.is_empty() {
            self.below.insert(0, std::mem::take(&mut self.node));
        }
        self
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let provided = match self.virtuals.is_empty() {
            true => String::new(),
            false => self.virtuals.join(",") + "=",
        };
        let mut edge = Vec::new();
        if !self.types.is_empty() {
            let types = Vec::from_iter(self.types.iter().map(|it| it.name()));
            edge.push(format!("deptypes={}", types.join(",")));
        }
        edge.extend(self.when.iter().map(|it| format!("when={}", quoted(&it.to_string()))));
        let edge = if edge.is_empty() { String::new() } else { format!("[{}] ", edge.join(" ")) };
        let versions = self.versions.to_string();
        let versions = self
            .git
            .as_ref()
            .map_or(versions.clone(), |it| versions.replacen('@', &format!("@git.{it}"), 1));
        let mut words = vec![format!("{edge}{provided}{}{versions}", self.name)];
        for (variants, signs) in [(&self.variants, 1), (&self.propagated, 2)] {
            let [on, off, equals] = ["+", "~", "="].map(|it| it.repeat(signs));
            for (name, Wanted { values, is_exact }) in variants {
                let values = Vec::from_iter(values.iter().map(String::as_str)).join(",");
                let colon = if *is_exact { ":" } else { "" };
                words.push(match &*values {
                    "true" if !is_exact => format!("{on}{name}"),
                    "false" if !is_exact => format!("{off}{name}"),
                    "" => format!("{name}{equals}*"),
                    _ => format!("{name}{colon}{equals}{}", quoted(&values)),
                });
            }
        }
        for Flags { kind, text, is_propagated } in &self.flags {
            words.push(format!(
                "{kind}{}{}",
                if *is_propagated { "==" } else { "=" },
                quoted(text)
            ));
        }
        words.extend(self.machine.iter().map(|(key, value)| format!("{key}={value}")));
        words.extend(self.direct.iter().map(|node| format!("%{node}")));
        f.write_str(words.join(" ").trim_start())
    }
}

pub(crate) fn quoted(value: &str) -> String {
    match !value.is_empty() && !value.starts_with('=') && value.bytes().all(parse::is_value_byte) {
        true => value.to_owned(),
        false if value.contains('\'') => format!("\"{value}\""),
        false => format!("'{value}'"),
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let below: String = self.below.iter().map(|node| format!(" ^{node}")).collect();
        f.write_str(format!("{}{below}", self.node).trim_start())
    }
}
