//! Where packages and their recipes are, and solving with what is there.

use crate::external::{self, Search};
use crate::install_tree::InstallTree;
use crate::{Installed, SHIPPED};
use anyhow::{Context, Result};
use hone_base::Environment;
use hone_pkg::{Repository, Request, Solution, Spec};
use std::path::PathBuf;

/// What `[pkg]` in `hone.toml`, and the variables, say.
#[derive(Clone)]
pub struct PackageSettings {
    pub install_tree: InstallTree,
    /// Directories of recipes, which come before those that hone has.
    pub recipes: Vec<PathBuf>,
    /// The project's specs. The dependencies in a `BUILD.hone` are solved together with them.
    pub specs: Vec<String>,
    pub environment: Environment,
}

pub struct Solved {
    pub solution: Solution,
    /// The external packages that the solution may use.
    pub externals: Vec<Installed>,
}

impl PackageSettings {
    pub fn repository(&self) -> Result<Repository> {
        Repository::open(&self.recipes, SHIPPED)
    }

    pub fn parsed_specs(&self) -> Result<Vec<Spec>> {
        let specs: Result<Vec<_>, _> = self.specs.iter().map(|it| Spec::parse_many(it)).collect();
        Ok(specs.context("in pkg.specs")?.concat())
    }

    /// Solves with the known externals, and prefers installed packages unless `is_fresh` names them.
    pub fn solve(
        &self,
        repository: &Repository,
        mut request: Request,
        is_cross: bool,
        is_fresh: &dyn Fn(&str) -> bool,
    ) -> Result<Solved> {
        let mut externals = external::known(&self.install_tree, repository, &self.environment)?;
        // This machine's libraries are of no use to another.
        externals
            .retain(|it| !is_cross || it.evidence.as_ref().is_some_and(|it| it.is_only_programs()));
        let installed = Installed::all(&self.install_tree).into_iter().map(|it| it.package);
        request.installed = installed.filter(|it| !is_fresh(&it.name)).collect();
        request.installed.dedup();
        loop {
            request.externals = externals.iter().map(|it| it.package.clone()).collect();
            let solution = hone_pkg::solve(repository, &request);
            // Only a solve shows which tools are wanted, and asking all for their versions is slow.
            match Search::missed_tools(repository, &externals, &self.environment) {
                tools if tools.is_empty() => return Ok(Solved { solution: solution?, externals }),
                tools => externals.extend(tools),
            }
        }
    }
}
