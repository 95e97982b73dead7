//! Packages that are on the system already, and the file that remembers them.

mod declared;
mod names;
mod search;

pub use declared::Declared;
pub(crate) use names::modules_of;
pub use search::Search;
pub(crate) use search::{hint_for_tool, pkg_config};

use crate::install_tree::InstallTree;
use crate::{Installed, file_lock};
use anyhow::{Context, Result, ensure};
use hone_base::{Environment, Stamp, publish};
use hone_pkg::Repository;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const FORMAT: u64 = 1;

/// The files by which a package was found.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// `.pc` files.
    pub modules: Vec<PathBuf>,
    pub libraries: Vec<PathBuf>,
    pub programs: Vec<PathBuf>,
    /// The stamp of each of those files when the version was read.
    stamps: Vec<Option<Stamp>>,
}

#[derive(Serialize, Deserialize)]
struct Listing {
    format: u64,
    packages: Vec<Installed>,
}

impl Evidence {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.modules.iter().chain(&self.libraries).chain(&self.programs)
    }

    pub(crate) fn is_only_programs(&self) -> bool {
        self.modules.is_empty() && self.libraries.is_empty()
    }

    fn current_stamps(&self) -> Vec<Option<Stamp>> {
        self.files().map(|file| Stamp::of(file).ok()).collect()
    }
}

/// The remembered externals. One whose files changed is detected again, or dropped if it is gone.
pub fn known(
    install_tree: &InstallTree,
    repository: &Repository,
    environment: &Environment,
) -> Result<Vec<Installed>> {
    let mut current = Vec::new();
    for external in load(install_tree)? {
        match external.evidence.as_ref().filter(|it| it.stamps != it.current_stamps()) {
            Some(old) => current.extend(
                Search::around(old, environment)
                    .find(&external.package.name, repository)
                    .unwrap_or_default(),
            ),
            None => current.push(external),
        }
    }
    Ok(current)
}

/// Stores `found`, and forgets the externals for which `is_replaced` holds.
pub fn remember(
    install_tree: &InstallTree,
    found: &[Installed],
    is_replaced: &dyn Fn(&Installed) -> bool,
) -> Result<()> {
    let (file, _lock) = (
        install_tree.externals_file(),
        file_lock::lock(&install_tree.lock_file("externals"), || ())?,
    );
    let mut packages = load(install_tree)?;
    packages.retain(|it| !is_replaced(it));
    packages.extend_from_slice(found);
    packages.sort_by(|a, b| a.package.name.cmp(&b.package.name));
    publish(&file, &serde_json::to_vec_pretty(&Listing { format: FORMAT, packages })?)
        .with_context(|| format!("cannot write {}", file.display()))
}

fn load(install_tree: &InstallTree) -> Result<Vec<Installed>> {
    let file = install_tree.externals_file();
    let read = || {
        let text = match std::fs::read(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            text => text?,
        };
        let format = serde_json::from_slice::<serde_json::Value>(&text)?["format"].clone();
        ensure!(
            format.as_u64() == Some(FORMAT),
            "its format is {format}, and this hone knows only {FORMAT}"
        );
        Ok(serde_json::from_slice::<Listing>(&text)?.packages)
    };
    read().map_err(|error| {
        anyhow::anyhow!(
            "cannot read {}: {error:#}\nhint: remove it, and run `hone pkg find` again",
            file.display()
        )
    })
}
