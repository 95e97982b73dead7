//! The builders of a `CI.hone`, as `builders.star` describes them.

use anyhow::{Error, Result, bail, ensure};
use hone_base::{Digest, Environment, no_such};
use hone_rules::{Host, Language};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const FILE: &str = "CI.hone";
const LANGUAGE: Language =
    Language { name: "builders.star", prelude: include_str!("../builders.star") };

pub struct BuilderFile {
    /// Absolute. Paths among the sources start from its directory.
    pub file: PathBuf,
    pub builders: Vec<Builder>,
    /// The files and glob patterns that the evaluation of `file` read.
    pub(crate) consulted: Vec<PathBuf>,
    pub(crate) environment: Environment,
}

#[derive(Deserialize)]
pub struct Builder {
    pub name: String,
    pub description: String,
    pub tags: Vec<String>,
    pub workers: Vec<String>,
    pub directory: Option<String>,
    pub collapses: bool,
    pub paths: Vec<String>,
    pub repositories: Vec<Repository>,
    pub is_clean: bool,
    pub stages: Vec<Stage>,
}

#[derive(Deserialize)]
pub struct Repository {
    pub name: String,
    pub url: String,
    pub revision: String,
}

#[derive(Deserialize)]
pub struct Stage {
    pub name: String,
    pub(crate) source: Word,
    pub(crate) compiler: Vec<Word>,
    pub(crate) cxx_compiler: Vec<Word>,
    pub(crate) variables: BTreeMap<String, Word>,
    pub(crate) arguments: Vec<Word>,
    pub(crate) targets: Vec<String>,
    pub(crate) script: Option<Vec<Word>>,
    pub(crate) installs: bool,
    pub(crate) optimization: Option<Optimization>,
    pub(crate) checks: Vec<NamedCheck>,
    pub(crate) timeout_seconds: u64,
}

pub(crate) type Word = Vec<Part>;

/// A piece of a word. Paths stay relative until the builder's directory is known.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Part {
    Text(String),
    Source(String),
    Stage(String, String),
    Repository(String, String),
}

#[derive(Deserialize)]
pub(crate) struct Optimization {
    pub target: String,
    pub arguments: Vec<Word>,
}

#[derive(Deserialize)]
pub(crate) struct NamedCheck {
    pub name: String,
    pub check: Check,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Check {
    Target(String),
    Tests(Vec<Word>),
    Run(Vec<Word>),
    Identical(Word, Word),
}

impl Stage {
    /// The source paths that the stage names, other than its project's directory.
    pub(crate) fn named_sources(&self) -> impl Iterator<Item = &String> {
        let of_checks = self.checks.iter().flat_map(|it| match &it.check {
            Check::Target(_) => Vec::new(),
            Check::Tests(words) | Check::Run(words) => words.iter().collect(),
            Check::Identical(one, other) => vec![one, other],
        });
        let words = [&self.compiler, &self.cxx_compiler, &self.arguments].into_iter();
        let words =
            words.chain(&self.script).chain(self.optimization.iter().map(|it| &it.arguments));
        let parts = words.flatten().chain(self.variables.values()).chain(of_checks).flatten();
        parts.filter_map(|part| if let Part::Source(path) = part { Some(path) } else { None })
    }
}

impl BuilderFile {
    pub fn load(file: &Path, host: &mut dyn Host) -> Result<Self> {
        let (declared, consulted) = LANGUAGE.evaluate(file, host).map_err(Error::msg)?;
        let builders: Vec<Builder> =
            declared.into_iter().map(serde_json::from_value).collect::<Result<_, _>>()?;
        let environment = host.facts().environment().clone();
        Ok(Self { file: file.to_owned(), builders, consulted, environment })
    }

    pub fn source(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// The builders with any of these names or tags, in file order; all if both lists are empty.
    pub fn choose(&self, names: &[String], tags: &[String]) -> Result<Vec<&Builder>> {
        ensure!(!self.builders.is_empty(), "{} declares no builder", self.file.display());
        let all_names: Vec<_> = self.builders.iter().map(|it| &it.name).collect();
        let all_tags: Vec<_> = self.builders.iter().flat_map(|it| &it.tags).collect();
        for (what, wanted, known) in [("builder", names, all_names), ("tag", tags, all_tags)] {
            if let Some(stray) = wanted.iter().find(|it| !known.contains(it)) {
                bail!(no_such(what, stray, known.iter().map(|it| it.as_str())));
            }
        }
        let is_chosen = |it: &&Builder| {
            names.contains(&it.name) || it.tags.iter().any(|tag| tags.contains(tag))
        };
        let wants_all = names.is_empty() && tags.is_empty();
        Ok(self.builders.iter().filter(|it| wants_all || is_chosen(it)).collect())
    }
}

/// The manual's page for the functions of a `CI.hone`.
pub fn reference() -> Result<String> {
    let start = "# Reference for builders\n\n`hone ci reference` prints this page. A `CI.hone` also has `load`, `glob`, `read_file`, `exists`,\n\
        `absolute_path` and `getenv`, as [build files](reference.md) do. A path is what `source`, `output` or `joined` gives.\n";
    Ok(start.to_owned() + &hone_rules::reference::of_language(LANGUAGE).map_err(Error::msg)?)
}

/// Makes a name safe as a file name or an identifier. A changed name gets a digest, to stay unique.
pub(crate) fn slug(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_', "_");
    if plain == name && name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return plain;
    }
    format!("x{}-{}", &plain[..plain.len().min(30)], &Digest::of(name.as_bytes()).short()[..8])
}
