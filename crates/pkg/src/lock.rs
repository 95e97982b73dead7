//! The lock file: a solution that later solves keep to.

use crate::{Package, Repository, Solution};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const FORMAT: u64 = 1;

/// By package, or by `PACKAGE/RESOURCE`, a branch or a tag and the commit that it led to.
pub type Commits = BTreeMap<String, (String, String)>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    format: u64,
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
        Ok(Self { format: FORMAT, roots, packages, sources, commits })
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

    /// `None` if the file does not exist.
    pub fn read(file: &Path) -> Result<Option<Self>> {
        let bytes = match hone_base::text::read_bytes(file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes,
        };
        let parse = || {
            let text = hone_base::text::decode(&bytes?).map_err(|reason| anyhow!(reason))?;
            let value: serde_json::Value = serde_json::from_str(&text)?;
            let format = value["format"].as_u64().context("it has no \"format\"")?;
            ensure!(format == FORMAT, "its format is {format}, and this hone knows only {FORMAT}");
            Ok(Some(serde_json::from_str(&text)?))
        };
        parse().with_context(|| format!("cannot read the lock file {}", file.display()))
    }

    /// Leaves a file that would not change alone.
    pub fn write(&self, file: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        if hone_base::text::read_bytes(file).is_ok_and(|old| old == text.as_bytes()) {
            return Ok(());
        }
        hone_base::publish(file, text.as_bytes())
            .with_context(|| format!("cannot write {}", file.display()))
    }

    /// Refuses a solution in which a locked version has other sources than it had.
    pub fn check(&self, solution: &Solution, repository: &Repository) -> Result<()> {
        for (name, pin) in &Self::of(solution, repository)?.sources {
            let version = &solution.packages[name].version;
            if self.packages.iter().any(|it| it.name == *name && it.version == *version)
                && let Some(locked) = self.sources.get(name).filter(|locked| *locked != pin)
            {
                bail!(
                    "the source of {name}@{version} has changed: the lock file has {locked}, and the recipe has {pin}\nhint: if the recipe is right, `hone pkg solve --update {name}` renews the lock file"
                );
            }
        }
        Ok(())
    }

    /// Describes each package that is new or different in `newer`.
    pub fn changes(&self, newer: &Self) -> Vec<String> {
        let change = |new: &Package| match self.packages.iter().find(|it| it.name == new.name) {
            None => Some(format!("{new} is new")),
            Some(old) if old.to_string() != new.to_string() => Some(format!("{old} becomes {new}")),
            Some(old) if old.external != new.external => {
                let source = if new.external.is_some() { "the system" } else { "its recipe" };
                Some(format!("{} now comes from {source}", new.name))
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
