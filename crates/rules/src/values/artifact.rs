//! A file or a directory, among the sources or made by an action.

use super::Datum;
use crate::evaluation::Evaluation;
use crate::place::{Place, within};
use anyhow::{Context, Result, bail, ensure};
use hone_base::did_you_mean;
use starlark::collections::StarlarkHasher;
use starlark::environment::{Methods, MethodsBuilder};
use starlark::starlark_module;
use starlark::values::{Heap, StarlarkValue, Value, starlark_value};
use std::fmt;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct File {
    /// As commands spell it.
    pub path: Arc<str>,
    /// Where the name that it was declared by starts in `path`.
    name_start: usize,
    pub is_source: bool,
    pub is_directory: bool,
}

handle!(Artifact(File));
handle!(OutputArtifact(Artifact));
handle!(ArtifactContent(PathBuf));

impl Artifact {
    /// `directory` is empty or ends in a slash.
    pub fn output(directory: &str, name: &str, is_directory: bool) -> Self {
        let path = format!("{directory}{name}").into();
        Self(Arc::new(File { path, name_start: directory.len(), is_source: false, is_directory }))
    }

    pub fn source(evaluation: &Evaluation, place: &Place, name: &str) -> Result<Self> {
        ensure!(
            !name.is_empty() && !name.contains(char::is_control),
            "{name:?} is no path of a source"
        );
        let (setup, file) = (&evaluation.setup, place.resolve(name));
        let Some(is_directory) = evaluation.listings.presence(&file) else {
            bail!("there is no file or directory '{}'{}", setup.show(&file), suggestion(&file));
        };
        ensure!(
            within(&file, &setup.build).is_none(),
            "'{name}' is in the build directory; use the target that makes it"
        );
        let path = setup.spell(&file);
        let inner = within(&file, &place.project.directory).or_else(|| within(&file, "/".as_ref()));
        let name_start = path.len().saturating_sub(inner.map_or(0, str::len));
        Ok(Self(Arc::new(File { path: path.into(), name_start, is_source: true, is_directory })))
    }

    pub fn source_within(&self, name: &str) -> Self {
        let path = format!("{}/{name}", self.path).into();
        let name_start = self.path.len() + 1;
        Self(Arc::new(File { path, name_start, is_source: true, is_directory: false }))
    }

    fn basename(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn short_path(&self) -> &str {
        &self.path[self.name_start..]
    }
}

fn suggestion(file: &Path) -> String {
    let entries = file.with_file_name("").read_dir().into_iter().flatten().flatten();
    let names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    let wanted = file.file_name().unwrap_or_default().as_encoded_bytes();
    did_you_mean(wanted, names.iter().map(|name| name.as_encoded_bytes()))
}

impl fmt::Display for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_source {
            true => write!(f, "<source {}>", self.short_path()),
            false => write!(f, "<output {}>", self.path),
        }
    }
}

#[starlark_value(type = "Artifact")]
impl<'v> StarlarkValue<'v> for Artifact {
    fn get_methods() -> Option<&'static Methods> {
        starlark::methods_static!(METHODS = artifact_methods);
        Some(METHODS.methods())
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(Self::from_value(other).is_some_and(|other| other.path == self.path))
    }

    fn write_hash(&self, hasher: &mut StarlarkHasher) -> starlark::Result<()> {
        self.path.hash(hasher);
        Ok(())
    }
}

/// A file or a directory: a source, or the output of an action. In a command it is an input.
#[starlark_module]
fn artifact_methods(builder: &mut MethodsBuilder) {
    /// Its path from the build directory, where commands run. As text, it is no input.
    #[starlark(attribute)]
    fn path(this: &Artifact) -> anyhow::Result<String> {
        Ok(this.path.to_string())
    }

    /// A source's path from the top of its project, or the name that an output was declared by.
    #[starlark(attribute)]
    fn short_path(this: &Artifact) -> anyhow::Result<String> {
        Ok(this.short_path().to_owned())
    }

    /// The directory that `short_path` starts from, as commands spell it.
    #[starlark(attribute)]
    fn root(this: &Artifact) -> anyhow::Result<String> {
        Ok(match this.path[..this.name_start].trim_end_matches('/') {
            "" if this.is_source => "/",
            "" => ".",
            root => root,
        }
        .to_owned())
    }

    /// The last part of its path.
    #[starlark(attribute)]
    fn basename(this: &Artifact) -> anyhow::Result<String> {
        Ok(this.basename().to_owned())
    }

    /// Such as `".c"`, or empty.
    #[starlark(attribute)]
    fn extension(this: &Artifact) -> anyhow::Result<String> {
        Ok(this.basename().rfind('.').map_or("", |dot| &this.basename()[dot..]).to_owned())
    }

    /// Whether no action makes it.
    #[starlark(attribute)]
    fn is_source(this: &Artifact) -> anyhow::Result<bool> {
        Ok(this.is_source)
    }

    /// Whether it is a directory.
    #[starlark(attribute)]
    fn is_directory(this: &Artifact) -> anyhow::Result<bool> {
        Ok(this.is_directory)
    }

    /// Marks it, in a command, as an output of that command's action.
    fn as_output(this: &Artifact) -> anyhow::Result<OutputArtifact> {
        ensure!(!this.is_source, "{this} cannot be an output");
        Ok(OutputArtifact::new(this.clone()))
    }
}

impl OutputArtifact {
    pub fn new(artifact: Artifact) -> Self {
        Self(Arc::new(artifact))
    }

    /// For an argument that takes an output with or without `as_output()`.
    pub fn unwrap(datum: &Datum) -> Result<Artifact> {
        match datum {
            Datum::Artifact(artifact) | Datum::Output(artifact) => Ok(artifact.clone()),
            other => bail!("expected an artifact, not {}", other.kind()),
        }
    }
}

impl fmt::Display for OutputArtifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.as_output()", self.0)
    }
}

#[starlark_value(type = "OutputArtifact")]
impl<'v> StarlarkValue<'v> for OutputArtifact {}

impl ArtifactContent {
    pub fn new(file: PathBuf) -> Self {
        Self(Arc::new(file))
    }

    fn text(&self) -> Result<String> {
        let read = || {
            hone_base::text::decode(&hone_base::text::read_bytes(self)?).map_err(anyhow::Error::msg)
        };
        read().with_context(|| format!("cannot read {}", self.display()))
    }
}

impl fmt::Display for ArtifactContent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<the content of {}>", self.display())
    }
}

#[starlark_value(type = "ArtifactContent")]
impl<'v> StarlarkValue<'v> for ArtifactContent {
    fn get_methods() -> Option<&'static Methods> {
        starlark::methods_static!(METHODS = content_methods);
        Some(METHODS.methods())
    }
}

/// A file that the function of a `dynamic_output` can read.
#[starlark_module]
fn content_methods(builder: &mut MethodsBuilder) {
    /// Its text, as `read_file` would give it.
    fn read_string(this: &ArtifactContent) -> anyhow::Result<String> {
        this.text()
    }

    /// The value that its JSON stands for.
    fn read_json<'v>(this: &ArtifactContent, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
        let parsed = serde_json::from_str::<serde_json::Value>(&this.text()?);
        Ok(heap.alloc(parsed.with_context(|| format!("{} is not JSON", this.display()))?))
    }
}
