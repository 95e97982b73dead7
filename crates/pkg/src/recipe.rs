//! What a recipe declares, as plain data. Its methods are called in `methods`.

use crate::{DependencyType, Solution, Source, Spec, Version, Versions};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub const RECIPE_FILE: &str = "recipe.hone";
pub const BUILD_SYSTEMS: [&str; 7] =
    ["cmake", "meson", "autotools", "makefile", "hone", "generic", "bundle"];

/// Files that are part of the program: each path, such as `zlib/recipe.hone`, and its text.
pub type Embedded = &'static [(&'static str, &'static str)];

#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub name: String,
    /// For an embedded recipe, only a name for messages.
    pub file: PathBuf,
    pub(crate) embedded: Option<Embedded>,
    pub(crate) text: String,
    pub(crate) methods: Vec<&'static str>,
    pub description: String,
    pub homepage: Option<String>,
    pub licenses: Vec<Stated<String>>,
    pub maintainers: Vec<String>,
    pub tags: Vec<String>,
    /// `url` and then `urls`, which have the address of some version.
    pub urls: Vec<String>,
    pub git: Option<String>,
    /// The names of its modules for pkg-config.
    pub pkg_config: Vec<String>,
    /// Regular expressions for the names of its programs.
    pub executables: Vec<String>,
    /// Regular expressions for the names of its libraries.
    pub libraries: Vec<String>,
    pub releases: Vec<Release>,
    /// Of several with one name, the last whose condition holds counts.
    pub variants: Vec<Stated<Variant>>,
    pub dependencies: Vec<Stated<Dependency>>,
    pub conflicts: Vec<Stated<Conflict>>,
    pub requirements: Vec<Stated<Requirement>>,
    /// The virtual packages of one `provides` are provided together, or not at all.
    pub provisions: Vec<Stated<Vec<(String, Versions)>>>,
    pub patches: Vec<Stated<Patch>>,
    pub resources: Vec<Stated<Resource>>,
    pub unconverted: Vec<Stated<Unconverted>>,
}

/// A directive, with its line.
#[derive(Clone, Debug)]
pub struct Stated<T> {
    pub what: T,
    /// The directive applies if all of these hold.
    pub when: Vec<Spec>,
    pub line: usize,
}

#[derive(Clone, Debug)]
pub struct Release {
    pub version: Version,
    pub line: usize,
    pub is_preferred: bool,
    pub is_deprecated: bool,
    pub sha256: Option<String>,
    pub url: Option<String>,
    pub expand: bool,
    pub git: Option<String>,
    pub branch: Option<String>,
    pub tag: Option<String>,
    pub commit: Option<String>,
    pub submodules: bool,
    /// A directory of sources, from that of the recipe.
    pub path: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Variant {
    pub name: String,
    pub description: String,
    /// A switch has the values `true` and `false`.
    pub is_switch: bool,
    pub is_multi: bool,
    /// The solver keeps the default unless a spec asks for another value.
    pub is_sticky: bool,
    pub default: Vec<String>,
    /// The allowed values, each with its condition. If it is empty, any value is allowed.
    pub values: Vec<(String, Vec<Spec>)>,
    /// If there are any, all values must come from one of them.
    pub groups: Vec<Vec<String>>,
    /// The values for which `with_or_without` gives no argument.
    pub non_features: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Dependency {
    pub spec: Spec,
    pub types: BTreeSet<DependencyType>,
    /// The package is a module for the dependency, such as one for Python.
    pub is_extended: bool,
}

#[derive(Clone, Debug)]
pub struct Conflict {
    pub spec: Spec,
    pub message: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Requirement {
    pub alternatives: Vec<Spec>,
    /// Exactly one must hold, and not just some.
    pub is_exclusive: bool,
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    /// A file beside the recipe, or a URL.
    pub source: String,
    /// Of the patch itself. A URL always has one.
    pub sha256: Option<String>,
    pub level: u32,
    pub working_dir: String,
    pub reverse: bool,
}

/// More sources, which are put among the package's own before those are patched.
#[derive(Clone, Debug)]
pub struct Resource {
    pub name: String,
    pub source: Source,
    pub destination: String,
    /// Maps paths in the resource to names in `destination`. If empty, the resource keeps its name.
    pub placement: Vec<(String, String)>,
}

/// Something in a Spack recipe that its conversion lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unconverted {
    /// A file and a line.
    pub origin: String,
    pub reason: String,
    pub affects: Affects,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Affects {
    /// Neither a solve nor a build: a test after installing, for example.
    Nothing,
    /// How the packages that depend on it are built.
    Dependents,
    /// The builds that reach one line of a method, which has a mark of its own.
    Branch,
    Build,
    /// A directive is missing, so a solution may be wrong too.
    Solve,
}

impl Affects {
    pub const ALL: [Self; 5] =
        [Self::Nothing, Self::Dependents, Self::Branch, Self::Build, Self::Solve];

    pub fn name(self) -> &'static str {
        ["nothing", "dependents", "branch", "build", "solve"][self as usize]
    }
}

fn condition(specs: &[Spec]) -> String {
    let words: Vec<_> = specs.iter().map(Spec::to_string).filter(|it| !it.is_empty()).collect();
    if words.is_empty() { String::new() } else { format!(" when {}", words.join(" and ")) }
}

pub(crate) fn listed(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let items: Vec<_> = items.into_iter().collect();
    let more = items.len().saturating_sub(most);
    let shown = items[..items.len() - more].join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

impl<T> Stated<T> {
    /// Such as ` when @2`, or nothing.
    pub fn condition(&self) -> String {
        condition(&self.when)
    }
}

impl Variant {
    /// Describes the allowed values, listing at most `most`.
    pub fn choices(&self, most: usize) -> String {
        let values =
            listed(self.values.iter().map(|it| format!("{}{}", it.0, condition(&it.1))), most);
        let group = |values: &Vec<String>| format!("some of {}", listed(values.clone(), most));
        match (self.is_switch, self.is_multi) {
            (true, _) if self.values.iter().all(|it| it.1.is_empty()) => "on or off".into(),
            (_, false) if values.is_empty() => "any one value".into(),
            _ if values.is_empty() => "any values".into(),
            (_, false) => format!("one of {values}"),
            _ if self.groups.is_empty() => format!("some of {values}"),
            _ => Vec::from_iter(self.groups.iter().map(group)).join("; or "),
        }
    }
}

impl Patch {
    pub fn is_url(&self) -> bool {
        self.source.contains("://")
    }
}

impl Recipe {
    pub fn place(&self, line: usize) -> String {
        format!("{}:{line}", self.file.display())
    }

    pub fn has_method(&self, name: &str) -> bool {
        self.methods.contains(&name)
    }

    /// Whether the original Spack recipe had this method, and the import lost it.
    pub fn has_lost_method(&self, name: &str) -> bool {
        !self.has_method(name)
            && self.unconverted.iter().any(|mark| mark.what.reason.contains(name))
    }

    pub fn release(&self, version: &Version) -> Option<&Release> {
        self.releases.iter().find(|release| release.version == *version)
    }

    /// Reads a file beside the recipe, such as a patch.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let file = self.file.with_file_name(name);
        let bytes = match self.embedded {
            Some(files) => {
                let wanted = Path::new(&self.name).join(name);
                let found = files.iter().find(|it| Path::new(it.0) == wanted);
                found.map(|it| it.1.into()).ok_or(std::io::ErrorKind::NotFound.into())
            }
            None => hone_base::text::read_bytes(&file),
        };
        bytes.with_context(|| format!("cannot read {}", file.display()))
    }

    pub(crate) fn holding<'a, T>(
        &self,
        directives: &'a [Stated<T>],
        solution: &Solution,
    ) -> impl Iterator<Item = &'a T> {
        let holds = |it: &&Stated<T>| it.when.iter().all(|it| solution.satisfies(&self.name, it));
        directives.iter().filter(holds).map(|it| &it.what)
    }

    /// In the order in which they are applied.
    pub fn patches_for(&self, solution: &Solution) -> Vec<&Patch> {
        self.holding(&self.patches, solution).collect()
    }

    pub fn resources_for(&self, solution: &Solution) -> Vec<&Resource> {
        self.holding(&self.resources, solution).collect()
    }

    /// An unconverted directive that could have changed this solution.
    pub fn missing_directive(&self, solution: &Solution) -> Option<&Unconverted> {
        self.holding(&self.unconverted, solution).find(|it| it.affects == Affects::Solve)
    }

    /// Refuses a converted recipe that would build otherwise than its original.
    pub fn check_buildable(&self, solution: &Solution) -> Result<()> {
        self.refuse_marks(solution, &self.name, |affects| affects >= Affects::Build)
    }

    pub(crate) fn refuse_marks(
        &self,
        solution: &Solution,
        built: &str,
        matters: fn(Affects) -> bool,
    ) -> Result<()> {
        let marks = self.holding(&self.unconverted, solution).filter(|mark| matters(mark.affects));
        let lines: String = marks.map(|it| format!("\n  {}: {}", it.origin, it.reason)).collect();
        if !lines.is_empty() {
            bail!(
                "{built} cannot be built, since the recipe of {} was not wholly converted:{lines}\nhint: complete {}, and remove its `unconverted` lines",
                self.name,
                self.file.display()
            );
        }
        Ok(())
    }
}
