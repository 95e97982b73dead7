//! A package that a build file asks for, and what it is told of it.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub spec: String,
    /// A tool is built for this machine, in a plain configuration.
    pub is_tool: bool,
    /// The modules of pkg-config to use. `None` for all that it has.
    pub modules: Option<Vec<String>>,
    /// The file and line that ask.
    pub place: String,
}

/// The default value is a placeholder for a package that is not solved yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub prefix: String,
    /// Its own and those of all that it links, unless they are the system's.
    pub prefixes: Vec<std::path::PathBuf>,
    pub switches: BTreeMap<String, bool>,
    pub choices: BTreeMap<String, Vec<String>>,
    pub compile_flags: Vec<String>,
    /// With those of all that it needs, each library after its users.
    pub link_flags: Vec<String>,
    /// Its users need the C++ runtime.
    pub is_cxx: bool,
}

impl Dependency {
    /// Whether both ask for the same package, wherever they were declared.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.spec, self.is_tool, &self.modules) == (&other.spec, other.is_tool, &other.modules)
    }
}
