//! What a build directory remembers of how hone configured it.

use crate::Configuration;
use anyhow::Context;
use hone_base::layout::STATE_DIRECTORY;
use hone_base::publish;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub(crate) version: u32,
    pub source: PathBuf,
    pub build: PathBuf,
    /// The last that was configured with success.
    pub configuration: Configuration,
    /// What `hone.toml` added to that. It is never remembered, but a change to it is noticed.
    #[serde(default)]
    pub defaults: Configuration,
    /// A digest of everything else that the generator was told.
    #[serde(default)]
    pub context: String,
    /// The top of the checkout, if that is above the source directory.
    #[serde(default)]
    pub root: Option<PathBuf>,
    /// The project's own commands do something with `compile_commands.json`.
    #[serde(default)]
    pub places_database: bool,
    /// hone runs the `configure` of this Make project, so what that leaves is not the user's.
    #[serde(default)]
    pub runs_configure: bool,
    /// The programs that the generator was told of. If one goes, it must be told again.
    pub programs: Vec<PathBuf>,
    /// False from when the generator starts until it has succeeded.
    pub complete: bool,
}

impl Record {
    /// `None` if hone has never configured the directory. A record that cannot be understood
    /// counts as an attempt that failed.
    pub fn load(build: &Path) -> Option<Self> {
        let text = std::fs::read(file(build)).ok()?;
        let record = serde_json::from_slice(&text).ok();
        let mut record = record.filter(|it: &Self| it.version == VERSION).unwrap_or_default();
        // A directory that was given LLVM's tools for no reason of its own keeps them.
        record.configuration.uses_llvm |=
            record.programs.len() > 1 && !record.effective().needs_llvm();
        Some(record)
    }

    /// For a directory whose generator has yet to succeed.
    pub fn new(source: &Path, build: &Path, configuration: Configuration) -> Self {
        let (source, build) = (source.to_owned(), build.to_owned());
        Self { version: VERSION, source, build, configuration, ..Self::default() }
    }

    /// All that the directory was configured with.
    pub fn effective(&self) -> Configuration {
        self.configuration.over_defaults(&self.defaults).normalized()
    }

    /// The source directory of the record's build directory, which is now at `build`. If that was
    /// copied or moved together with its sources, they are where they were relative to it.
    pub fn source_for(&self, build: &Path) -> PathBuf {
        let build = build.canonicalize().unwrap_or_default();
        let mut ancestors = self.build.ancestors().zip(build.ancestors());
        let moved =
            ancestors.find_map(|(old, new)| Some(new.join(self.source.strip_prefix(old).ok()?)));
        moved
            .filter(|it| crate::top::is_project(it) || crate::make::is_project(it))
            .unwrap_or_else(|| self.source.clone())
    }

    pub fn save(&self) -> anyhow::Result<()> {
        let build = &self.build;
        let save = || anyhow::Ok(publish(&file(build), &serde_json::to_vec_pretty(self)?)?);
        save().with_context(|| format!("cannot write {}", file(build).display()))
    }
}

fn file(build: &Path) -> PathBuf {
    build.join(STATE_DIRECTORY).join("configuration.json")
}
