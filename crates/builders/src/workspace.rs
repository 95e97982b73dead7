//! A builder's directory: where its stages, checkouts and logs are, and when they are emptied.

use crate::recipe::{Part, Word, slug};
use crate::{Builder, Recipes};
use anyhow::{Context, Result, ensure};
use hone_graph::{Digest, KeyBuilder, create_state_directory, path, publish, remove_tree};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// Its presence is what allows hone to remove things in the directory.
const STATE: &str = ".hone-builder";

pub struct Workspace<'a> {
    pub builder: &'a Builder,
    pub source: &'a Path,
    pub directory: PathBuf,
}

impl<'a> Workspace<'a> {
    /// `root` is where builders go that name no directory, or a relative one.
    pub fn new(recipes: &'a Recipes, builder: &'a Builder, root: Option<&Path>) -> Self {
        let source = recipes.source();
        let directory = match (&builder.directory, root) {
            (Some(own), root) => root.unwrap_or(source).join(own),
            (None, Some(root)) => root.join(slug(&builder.name)),
            (None, None) => source.join("hone-out/ci").join(slug(&builder.name)),
        };
        Self { builder, source, directory: tidy(&directory) }
    }

    /// Creates it, unless it holds something else. Returns the directory of its state.
    pub fn claim(&self) -> Result<PathBuf> {
        let (state, shown) = (self.directory.join(STATE), self.directory.display());
        let is_empty =
            self.directory.read_dir().map_or(true, |mut entries| entries.next().is_none());
        ensure!(
            is_empty || state.is_dir(),
            "{shown} has files in it, and is no builder's directory\nhint: give '{}' another `directory`",
            self.builder.name
        );
        let own = self.source.join("hone-out");
        let create = || {
            self.directory.starts_with(&own).then(|| create_state_directory(&own)).transpose()?;
            fs::create_dir_all(&state)?;
            publish(&self.directory.join(".gitignore"), b"*\n")
        };
        create().with_context(|| format!("cannot create {shown}")).map(|()| state)
    }

    pub fn logs(&self) -> PathBuf {
        self.directory.join(".logs")
    }

    pub fn slug(&self) -> String {
        slug(&self.builder.name)
    }

    pub(crate) fn stage(&self, name: &str) -> PathBuf {
        self.directory.join(slug(name))
    }

    pub(crate) fn repository(&self, name: &str) -> PathBuf {
        self.directory.join(".repositories").join(slug(name))
    }

    pub(crate) fn spell(&self, word: &Word) -> OsString {
        let part = |part: &Part| match part {
            Part::Text(text) => text.into(),
            Part::Source(path) => tidy(&self.source.join(path)).into_os_string(),
            Part::Stage(name, path) => tidy(&self.stage(name).join(path)).into_os_string(),
            Part::Repository(name, path) => {
                tidy(&self.repository(name).join(path)).into_os_string()
            }
        };
        word.iter().map(part).collect()
    }

    /// Empties a stage's directory if it is to be clean, or was last used with another recipe or
    /// another compiler: a build directory remembers options, and Make would not notice the compiler.
    pub fn prepare(
        &self,
        stage: &str,
        recipe: Digest,
        files: &[PathBuf],
        is_clean: bool,
    ) -> Result<()> {
        let content = |file: &PathBuf| Digest::of_file(file).unwrap_or_default();
        let key = files
            .iter()
            .map(content)
            .fold(KeyBuilder::new("stage").with(recipe), KeyBuilder::with)
            .finish();
        let (directory, mark) = (
            self.stage(stage),
            self.directory.join(STATE).join(slug(stage)).with_extension("recipe"),
        );
        if is_clean || fs::read(&mark).ok().as_deref() != Some(&key.0) {
            remove_tree(&mark);
            ensure!(
                remove_tree(&directory) || !directory.exists(),
                "cannot remove {}",
                directory.display()
            );
        }
        fs::create_dir_all(&directory)
            .and_then(|()| publish(&mark, &key.0))
            .with_context(|| format!("cannot create {}", directory.display()))
    }
}

fn tidy(file: &Path) -> PathBuf {
    path::from_bytes(&path::canonical(path::to_bytes(file))).to_owned()
}
