//! A solution that later solves keep to.

mod file;

use crate::{Package, Repository, Solution};
use anyhow::{Result, bail};
pub use file::{LockFile, Purpose};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// By package, or by `PACKAGE/RESOURCE`, a branch or a tag and the commit that it led to.
pub type Commits = BTreeMap<String, (String, String)>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub roots: Vec<String>,
    /// By name. An external has no prefix here, which would be that of one machine.
    pub packages: Vec<Package>,
    /// By package, the SHA-256 of its archive or its commit.
    #[serde(default)]
    sources: BTreeMap<String, String>,
    /// A solve asks no server, so these are added by installing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub commits: Commits,
}

impl Lock {
    pub fn of(solution: &Solution, repository: &Repository) -> Result<Self> {
        let (mut packages, mut sources) = (Vec::new(), BTreeMap::new());
        for package in solution.packages.values() {
            if package.external.is_none()
                && package.git.is_none()
                && let Some(recipe) = repository.recipe(&package.name)?
                && let Some(release) = recipe.release(&package.version)
                && let Some(pin) = release.sha256.as_ref().or(release.commit.as_ref())
            {
                sources.insert(package.name.clone(), pin.clone());
            }
            let external = package.external.as_ref().map(|_| "system".into());
            packages.push(Package { external, ..package.clone() });
        }
        let (roots, commits) = (solution.roots.clone(), Commits::new());
        Ok(Self { roots, packages, sources, commits })
    }

    /// The locked commits of the packages whose version is unchanged in `solution`.
    pub fn commits_for(&self, solution: &Solution) -> Commits {
        let is_kept = |old: &&Package| {
            solution.packages.get(&old.name).is_some_and(|new| new.version == old.version)
        };
        let kept = Vec::from_iter(self.packages.iter().filter(is_kept).map(|it| &*it.name));
        let mut commits = self.commits.clone();
        commits.retain(|key, _| key.split('/').next().is_some_and(|it| kept.contains(&it)));
        commits
    }

    /// Refuses a solution in which a locked version has other sources than it had.
    pub fn check(&self, solution: &Solution, repository: &Repository) -> Result<()> {
        let new = Self::of(solution, repository)?;
        for Package { name, version, .. } in
            new.packages.iter().filter(|it| it.external.is_none() && it.git.is_none())
        {
            let pin = new.sources.get(name).map_or("no checksum or commit", String::as_str);
            // A branch or a tag is pinned by its commit, which says nothing of another kind of source.
            let recipe = repository.recipe(name)?;
            let is_directory =
                recipe.is_some_and(|it| it.release(version).is_some_and(|it| it.path.is_some()));
            let commit = self.commits.get(name).map(|it| &it.1);
            let commit = commit.filter(|_| is_directory || new.sources.contains_key(name));
            if self.packages.iter().any(|it| it.name == *name && it.version == *version)
                && let Some(locked) =
                    self.sources.get(name).or(commit).filter(|locked| *locked != pin)
            {
                bail!(
                    "the source of {name}@{version} has changed: the lock file has {locked}, and the recipe has {pin}\nhint: if the recipe is right, `--update {name}` for `hone pkg lock` or `solve` renews the lock file"
                );
            }
        }
        Ok(())
    }

    /// Takes over the pins of the packages that only `other` has.
    fn fill_from(&mut self, other: &Self) {
        for package in &other.packages {
            if self.packages.iter().any(|it| it.name == package.name) {
                continue;
            }
            let is_its = |key: &String| key.split('/').next() == Some(&package.name);
            self.sources.extend(other.sources.clone().into_iter().filter(|it| is_its(&it.0)));
            self.commits.extend(other.commits.clone().into_iter().filter(|it| is_its(&it.0)));
            self.packages.push(package.clone());
        }
    }

    /// Describes each package that is new or different in `newer`.
    pub fn changes(&self, newer: &Self) -> Vec<String> {
        let change = |new: &Package| match self.packages.iter().find(|it| it.name == new.name) {
            None => Some(format!("{new} is new")),
            Some(old) if old.external.is_some() && new.external.is_none() => {
                Some(format!("the system's {old} is not used, and {new} comes from its recipe"))
            }
            Some(old) if old.to_string() != new.to_string() => Some(format!("{old} becomes {new}")),
            Some(old) if old.external != new.external => {
                Some(format!("{} now comes from the system", new.name))
            }
            Some(old) => (old.dependencies != new.dependencies)
                .then(|| format!("{} has other dependencies", new.name)),
        };
        newer.packages.iter().filter_map(change).collect()
    }

    /// Lets the next solve choose these packages afresh.
    pub fn forget(&mut self, names: &[String]) {
        self.packages.retain(|package| !names.contains(&package.name));
    }
}
