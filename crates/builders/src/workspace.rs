//! A builder's directory: where its stages, checkouts and logs are, and when they are emptied.

use crate::recipe::{Part, Word, slug};
use crate::{Builder, BuilderFile};
use anyhow::{Context, Result, ensure};
use hone_base::layout::create_state_directory;
use hone_base::{Digest, Environment, KeyBuilder, path, publish, remove_tree};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// Marks a builder's directory. hone removes files only from a directory that has this mark.
const STATE: &str = ".hone-builder";

pub struct Workspace<'a> {
    pub builder: &'a Builder,
    pub source: &'a Path,
    pub directory: PathBuf,
    pub(crate) environment: &'a Environment,
}

impl<'a> Workspace<'a> {
    /// `root` is the base for builders that name no directory, or a relative one.
    pub fn new(builder_file: &'a BuilderFile, builder: &'a Builder, root: Option<&Path>) -> Self {
        let source = builder_file.source();
        let directory = match (&builder.directory, root) {
            (Some(own), root) => root.unwrap_or(source).join(own),
            (None, Some(root)) => root.join(slug(&builder.name)),
            (None, None) => source.join("hone-out/ci").join(slug(&builder.name)),
        };
        Self {
            builder,
            source,
            directory: tidy(&directory),
            environment: &builder_file.environment,
        }
    }

    /// Creates the directory, or fails if it holds other files. Returns the state directory.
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
        let start = KeyBuilder::new("stage").with(recipe);
        let key = files.iter().map(content).fold(start, KeyBuilder::with).finish();
        let directory = self.stage(stage);
        let mark = self.directory.join(STATE).join(slug(stage)).with_extension("recipe");
        if is_clean || fs::read(&mark).ok().as_deref() != Some(&key.0) {
            remove_tree(&mark);
            let is_gone = remove_tree(&directory) || !directory.exists();
            ensure!(is_gone, "cannot remove {}", directory.display());
        }
        fs::create_dir_all(&directory)
            .and_then(|()| publish(&mark, &key.0))
            .with_context(|| format!("cannot create {}", directory.display()))
    }
}

fn tidy(file: &Path) -> PathBuf {
    path::from_bytes(&path::canonical(path::to_bytes(file))).to_owned()
}
