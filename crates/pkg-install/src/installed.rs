//! The record that makes a directory an installed package.

use crate::external::Evidence;
use crate::image::{LIBRARY_DIRECTORIES, MODULE_DIRECTORIES, remove_all};
use crate::install_tree::InstallTree;
use crate::log::Log;
use anyhow::{Context, Result, ensure};
use hone_base::{Digest, OrCannot, publish};
use hone_cc::Platform;
use hone_pkg::{Machine, Package, Solution, Spec};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Later releases may add fields, but must go on reading these.
const FORMAT: u32 = 1;
pub const LOG: &str = ".hone/build.log";
/// Tools search these anyway, and naming one would put all of the system before other packages.
pub const SYSTEM_PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Installed {
    format: u32,
    pub package: Package,
    pub prefix: PathBuf,
    /// How its code was compiled, for people.
    #[serde(default, rename = "flavor")]
    pub compiled_as: String,
    /// The prefixes of the packages that it links with or runs.
    #[serde(default)]
    pub needs: Vec<PathBuf>,
    #[serde(default)]
    pub is_tested: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shared: Option<Shared>,
    /// The directory of this machine that it was built from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<PathBuf>,
    /// Stands for the content of its checkout and of those of its dependencies. The prefix's hash does
    /// not, so that an edit leaves the commands of its users as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) revision: Option<String>,
    /// Present only for an external package.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
}

/// How a package is kept in the store and the shared cache.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Shared {
    pub key: String,
    /// Nothing in it, or in what it was built with, was chosen for one processor.
    pub suits_any_processor: bool,
}

impl Installed {
    pub(crate) fn new(package: Package, prefix: PathBuf) -> Self {
        let (compiled_as, needs, is_tested, shared, evidence) = Default::default();
        let (checkout, revision) = Default::default();
        Self {
            format: FORMAT,
            package,
            prefix,
            compiled_as,
            needs,
            is_tested,
            shared,
            checkout,
            revision,
            evidence,
        }
    }

    pub fn cache_key(&self) -> Option<Digest> {
        Digest::parse(&self.shared.as_ref()?.key)
    }

    #[must_use]
    pub(crate) fn shared_as(self, shared: Option<Shared>) -> Self {
        Self { shared, ..self }
    }

    /// `None` if the installation is incomplete or has been moved, since its files name their prefix.
    pub(crate) fn at(prefix: &Path) -> Option<Self> {
        let record: Self = serde_json::from_slice(&fs::read(Self::record(prefix)).ok()?).ok()?;
        (record.prefix == prefix).then_some(record)
    }

    pub(crate) fn record(prefix: &Path) -> PathBuf {
        prefix.join(hone_base::layout::PACKAGE_RECORD)
    }

    /// In the order of their names.
    pub fn all(install_tree: &InstallTree) -> Vec<Self> {
        let entries = install_tree.prefixes().read_dir().into_iter().flatten().flatten();
        let mut all: Vec<_> = entries.filter_map(|entry| Self::at(&entry.path())).collect();
        all.sort_by(|a, b| a.prefix.cmp(&b.prefix));
        all
    }

    /// `directory` is the prefix, or the image that will be renamed to it.
    pub(crate) fn save_in(&self, directory: &Path) -> Result<()> {
        let file = Self::record(directory);
        Ok(publish(&file, &serde_json::to_vec_pretty(self)?).or_cannot("write", &file)?)
    }

    /// Uninstalls atomically, by a rename. The caller must check that no package needs this one.
    pub fn remove(&self, install_tree: &InstallTree) -> Result<()> {
        ensure!(self.evidence.is_none(), "{} belongs to the system", self.package);
        let log =
            Log::open(install_tree.log_file(self.directory_name()), Default::default(), || ())?;
        let work = install_tree.work(self.directory_name()).0;
        remove_all(&work)?;
        let moved = fs::create_dir_all(work.with_file_name(""))
            .and_then(|()| fs::rename(&self.prefix, &work));
        moved.with_context(|| format!("cannot remove {}", self.prefix.display()))?;
        remove_all(&work).map(|()| drop(log))
    }

    /// `others` must include its dependencies. The spec's compiler and machine are ignored.
    pub fn satisfies(&self, spec: &Spec, others: &[Self]) -> bool {
        let (mut packages, mut pending) = (BTreeMap::new(), vec![self]);
        while let Some(next) = pending.pop() {
            if packages.insert(next.package.name.clone(), next.package.clone()).is_none() {
                let is_needed = |it: &&Self| {
                    next.needs.contains(&it.prefix)
                        && next.package.dependencies.iter().any(|edge| edge.name == it.package.name)
                };
                pending.extend(others.iter().filter(is_needed));
            }
        }
        let mut spec = spec.clone();
        (spec.node.direct, spec.node.machine) = Default::default();
        let machine = Machine::new(&Platform::host(), "", None);
        let solution = Solution { roots: Vec::new(), packages, machine };
        self.package.answers_to(&spec.node.name) && solution.satisfies(&self.package.name, &spec)
    }

    /// `NAME-VERSION-HASH`.
    pub fn directory_name(&self) -> &str {
        self.prefix.file_name().and_then(|it| it.to_str()).unwrap_or_default()
    }

    /// The subdirectories among `names` that exist. A system prefix has none, as tools search it anyway.
    pub(crate) fn directories(&self, names: &[&str]) -> Vec<PathBuf> {
        let is_system = SYSTEM_PREFIXES.iter().any(|it| self.prefix == Path::new(it));
        let directories =
            names.iter().map(|name| self.prefix.join(name).components().collect::<PathBuf>());
        directories.filter(|it| !is_system && it.is_dir()).collect()
    }

    pub(crate) fn library_directories(&self) -> Vec<PathBuf> {
        self.directories_and_own(&LIBRARY_DIRECTORIES, |evidence| evidence.libraries.first())
    }

    pub(crate) fn module_directories(&self) -> Vec<PathBuf> {
        self.directories_and_own(&MODULE_DIRECTORIES, |evidence| evidence.modules.first())
    }

    fn directories_and_own(
        &self,
        names: &[&str],
        file: fn(&Evidence) -> Option<&PathBuf>,
    ) -> Vec<PathBuf> {
        let mut directories = self.directories(names);
        let own = self.evidence.as_ref().and_then(file).and_then(|it| it.parent());
        let is_usual = |own: &Path| {
            ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share", "/usr/local/lib"]
                .iter()
                .any(|it| own.starts_with(it))
        };
        let own = own.filter(|own| {
            (!self.directories(&[""]).is_empty() || !is_usual(own))
                && !directories.iter().any(|it| it == own)
        });
        directories.extend(own.map(Path::to_owned));
        directories
    }
}
