//! A spec: what is asked of a package and of its dependencies. It is never a solution.

mod parse;

use crate::Versions;
pub use parse::SyntaxError;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The keys that describe the machine, and no variant.
pub(crate) const MACHINE_KEYS: [&str; 3] = ["platform", "os", "target"];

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
    pub variants: BTreeMap<String, Wanted>,
    /// By one of [`MACHINE_KEYS`].
    pub machine: BTreeMap<String, String>,
    /// `%name`: the compiler, or a direct dependency.
    pub direct: Vec<Node>,
    /// `^[virtuals=mpi] mpich` or `%cxx=gcc`: what it must be the provider of.
    pub virtuals: Vec<String>,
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
        let mut words = vec![format!("{provided}{}{}", self.name, self.versions)];
        for (name, Wanted { values, is_exact }) in &self.variants {
            let values = Vec::from_iter(values.iter().map(String::as_str)).join(",");
            words.push(match &*values {
                "true" if !is_exact => format!("+{name}"),
                "false" if !is_exact => format!("~{name}"),
                "" => format!("{name}=*"),
                _ => format!("{name}{}={}", if *is_exact { ":" } else { "" }, quoted(&values)),
            });
        }
        words.extend(self.machine.iter().map(|(key, value)| format!("{key}={value}")));
        words.extend(self.direct.iter().map(|node| format!("%{node}")));
        f.write_str(words.join(" ").trim_start())
    }
}

pub(crate) fn quoted(value: &str) -> String {
    match !value.is_empty() && value.bytes().all(parse::is_value_byte) {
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
