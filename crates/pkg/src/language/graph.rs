//! What the specs of one build share, and what its methods may see of the files.

use crate::question::About;
use crate::{FileQuestion, Recipe, Solution};
use anyhow::{Result, ensure};
use hone_base::lock;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

#[derive(Debug)]
pub struct Graph {
    pub solution: Solution,
    pub prefixes: BTreeMap<String, String>,
    /// By package, its recipe and what the prelude makes its `self` from.
    pub recipes: BTreeMap<String, (Arc<Recipe>, serde_json::Value)>,
    pub is_dry_run: bool,
    /// The package that is being built.
    pub built: String,
    /// The directories that the build itself fills, after it has been planned.
    pub unmade: Vec<PathBuf>,
    /// The packages whose methods may do otherwise in the build than they have in a dry run.
    pub unsettled: Mutex<BTreeSet<String>>,
}

impl Graph {
    /// A dry run must give the same plan whether or not the dependencies are installed, so it guesses.
    pub fn look(&self, question: &FileQuestion, asker: &str) -> Result<serde_json::Value> {
        let path = Path::new(&question.path);
        let is_unmade = path.is_relative() || self.unmade.iter().any(|it| path.starts_with(it));
        ensure!(
            !is_unmade || (asker != self.built && path.is_absolute()),
            "only `steps` can look at {}, which the build itself makes",
            question.path
        );
        let is_of_system = |name: &String| {
            self.solution.packages.get(name).is_some_and(|it| it.external.is_some())
        };
        let is_built = self.prefixes.iter().any(|it| path.starts_with(it.1) && !is_of_system(it.0));
        match &question.about {
            // As in Spack, a dependency finds nothing there yet.
            About::Exists | About::IsFile | About::IsDirectory if is_unmade => Ok(false.into()),
            About::Find { suffixes, .. } if self.is_dry_run && *suffixes != [""] => {
                Ok(question.guess())
            }
            _ if self.is_dry_run && is_built => {
                lock(&self.unsettled).insert(asker.into());
                Ok(question.guess())
            }
            _ => question.answer("/".as_ref()),
        }
    }
}
