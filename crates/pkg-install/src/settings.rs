//! Where packages and their recipes are, and solving with what is there.

use crate::external::{self, Declared, Search};
use crate::install_tree::InstallTree;
use crate::usage::requirements;
use crate::{Installed, SHIPPED};
use anyhow::{Context, Result, ensure};
use hone_base::Environment;
use hone_cc::Platform;
use hone_pkg::{DependencyType, Lock, Package, Repository, Request, Solution, Spec};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// What `[pkg]` in `hone.toml`, and the variables, say.
#[derive(Clone)]
pub struct PackageSettings {
    pub install_tree: InstallTree,
    /// Directories of recipes, which come before those that hone has.
    pub recipes: Vec<PathBuf>,
    /// The project's specs. The dependencies in a `BUILD.hone` are solved together with them.
    pub specs: Vec<String>,
    /// The project's come before the user's.
    pub externals: Vec<Declared>,
    /// By package, the directory that takes the place of its recipe's source.
    pub checkouts: BTreeMap<String, PathBuf>,
    pub environment: Environment,
}

pub struct Solved {
    pub solution: Solution,
    /// The external packages that the solution may use.
    pub externals: Vec<Installed>,
    /// Those of the settings that are for packages of the solution.
    pub checkouts: BTreeMap<String, PathBuf>,
    /// The directories in which declared externals were looked for.
    pub(crate) searched: Vec<PathBuf>,
}

/// Whether a linked package of the system needs the system's copy of one that is to be built, so that a
/// program would have both. One that has a recipe is then built too.
fn brings_a_twin(external: &Installed, solution: &Solution, repository: &Repository) -> bool {
    let (name, packages) = (&external.package.name, solution.packages.values());
    let links_it = |it: &Package| {
        it.dependencies
            .iter()
            .any(|it| it.name == *name && it.types.contains(&DependencyType::Link))
    };
    let is_linked = solution.roots.contains(name) || packages.clone().any(links_it);
    if !is_linked
        || !repository.has(name)
        || solution.packages.get(name).is_none_or(|it| it.external.is_none())
    {
        return false;
    }
    let modules = external.evidence.iter().flat_map(|it| &it.modules);
    let required = Vec::from_iter(
        modules.flat_map(|it| requirements(it, &["Requires:", "Requires.private:"])),
    );
    let mut built = packages
        .filter(|it| it.external.is_none())
        .filter_map(|it| repository.recipe(&it.name).ok()?);
    built.any(|recipe| external::modules_of(&recipe).iter().any(|it| required.contains(it)))
}

impl Solved {
    /// Describes each package that is not as `lock` pins it. A checkout counts only if `is_strict`.
    pub fn departures_from(
        &self,
        lock: &Lock,
        repository: &Repository,
        is_strict: bool,
    ) -> Result<Vec<String>> {
        let mut departures = lock.changes(&Lock::of(&self.solution, repository)?);
        let checkouts = self.checkouts.iter().filter(|_| is_strict);
        departures
            .extend(checkouts.map(|(name, it)| format!("{name} is built from {}", it.display())));
        Ok(departures)
    }
}

impl PackageSettings {
    /// Adds the checkouts of the command line.
    #[must_use]
    pub fn developing(mut self, checkouts: &[(String, PathBuf)]) -> Self {
        for (name, directory) in checkouts {
            self.checkouts.insert(name.clone(), self.environment.directory.join(directory));
        }
        self
    }

    pub fn repository(&self) -> Result<Repository> {
        Repository::open(&self.recipes, SHIPPED)
    }

    pub fn parsed_specs(&self) -> Result<Vec<Spec>> {
        let specs: Result<Vec<_>, _> = self.specs.iter().map(|it| Spec::parse_many(it)).collect();
        Ok(specs.context("in pkg.specs")?.concat())
    }

    /// Solves with the externals, and prefers installed packages unless `is_fresh` names them.
    pub fn solve(
        &self,
        repository: &Repository,
        mut request: Request,
        platform: &Platform,
        is_fresh: &dyn Fn(&str) -> bool,
    ) -> Result<Solved> {
        for (name, checkout) in &self.checkouts {
            ensure!(
                repository.has(name),
                "{name} cannot be developed in {}, since it has no recipe{}",
                checkout.display(),
                repository.did_you_mean(name)
            );
        }
        let declared = self.declared(platform)?;
        for (it, package) in declared.iter().filter(|it| !it.0.is_buildable) {
            request.declared.entry(package.name.clone()).or_insert(it.place());
        }
        let mut externals = self.found(repository, &request.locked)?;
        externals.retain(|Installed { package, evidence, .. }| {
            // This machine's libraries are of no use to another.
            (*platform == Platform::host()
                || evidence.as_ref().is_some_and(|it| it.is_only_programs()))
                && !self.checkouts.contains_key(&package.name)
                && declared.iter().all(|it| it.1.name != package.name)
        });
        let installed = Installed::all(&self.install_tree).into_iter().map(|it| it.package);
        let is_declared = |name: &str| declared.iter().any(|it| it.1.name == name);
        request.installed =
            installed.filter(|it| !is_fresh(&it.name) && !is_declared(&it.name)).collect();
        request.installed.dedup();
        let solution = loop {
            let found = externals.iter().map(|it| &it.package);
            request.externals = found.chain(declared.iter().map(|it| &it.1)).cloned().collect();
            let solution = hone_pkg::solve(repository, &request);
            // Only a solve shows which tools are wanted, and asking all for their versions is slow.
            match Search::missed_tools(repository, &request.externals, &self.environment) {
                tools if tools.is_empty() => {
                    let count = externals.len();
                    if let Ok(solution) = &solution {
                        externals.retain(|it| !brings_a_twin(it, solution, repository));
                    }
                    if externals.len() == count {
                        break solution;
                    }
                }
                tools => externals.extend(tools),
            }
        };

        // The user's file serves all projects, so an external is checked only where it matters.
        let mut searched = Vec::new();
        for (it, Package { name, .. }) in &declared {
            if solution
                .as_ref()
                .map_or(repository.was_asked_for(name), |it| it.packages.contains_key(name))
            {
                externals.push(it.inspect(repository, &self.environment)?);
                searched.extend(it.directories());
            }
        }
        let (solution, mut checkouts) = (solution?, self.checkouts.clone());
        checkouts.retain(|name, _| solution.packages.contains_key(name));
        Ok(Solved { solution, externals, checkouts, searched })
    }

    /// Those of one package are all from the first file that has any.
    fn declared(&self, platform: &Platform) -> Result<Vec<(&Declared, Package)>> {
        let mut declared: Vec<(&Declared, Package)> = Vec::new();
        for external in &self.externals {
            let package = external.package()?;
            let is_hidden =
                declared.iter().any(|it| it.1.name == package.name && it.0.file != external.file);
            if !is_hidden
                && !self.checkouts.contains_key(&package.name)
                && external.serves(platform)
            {
                declared.push((external, package));
            }
        }
        Ok(declared)
    }

    /// What `hone pkg find` has found, and what the system has of the externals that are `locked`.
    fn found(&self, repository: &Repository, locked: &[Package]) -> Result<Vec<Installed>> {
        let mut found = external::known(&self.install_tree, repository, &self.environment)?;
        let search = Search::of_system(&self.environment);
        let is_among = |all: &[Installed], package: &Package| {
            all.iter()
                .any(|it| it.package.name == package.name && it.package.version == package.version)
        };
        for package in locked.iter().filter(|it| it.external.is_some()) {
            if !is_among(&found, package) {
                let mut more = search.find(&package.name, repository).unwrap_or_default();
                more.retain(|it| {
                    !it.prefix.starts_with(&self.install_tree.root)
                        && !is_among(&found, &it.package)
                });
                found.extend(more);
            }
        }
        Ok(found)
    }
}
