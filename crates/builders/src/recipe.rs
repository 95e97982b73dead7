//! The builders of a `CI.hone`, as `builders.star` describes them.

use anyhow::{Error, Result, bail, ensure};
use hone_graph::{Digest, no_such};
use hone_rules::{Host, Language};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const FILE: &str = "CI.hone";
const LANGUAGE: Language =
    Language { name: "builders.star", prelude: include_str!("../builders.star") };

pub struct Recipes {
    /// Absolute. Paths among the sources start from its directory.
    pub file: PathBuf,
    pub builders: Vec<Builder>,
    /// The files and patterns that evaluating it has asked about.
    pub(crate) consulted: Vec<PathBuf>,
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

/// The paths become absolute once it is known where the builder runs.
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
    /// The paths among the sources that it names, other than that of its project.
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

impl Recipes {
    pub fn load(file: &Path, host: &mut dyn Host) -> Result<Self> {
        let (declared, consulted) = LANGUAGE.evaluate(file, host).map_err(Error::msg)?;
        let builders: Vec<Builder> =
            declared.into_iter().map(serde_json::from_value).collect::<Result<_, _>>()?;
        Ok(Self { file: file.to_owned(), builders, consulted })
    }

    pub fn source(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Those with any of the names or tags, in the order of the file. With neither, all.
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
        Ok(self
            .builders
            .iter()
            .filter(|it| (names.is_empty() && tags.is_empty()) || is_chosen(it))
            .collect())
    }
}

/// The manual's page for the functions of a `CI.hone`.
pub fn reference() -> Result<String> {
    let start = "# Reference for builders\n\n`hone ci reference` prints this page. A `CI.hone` also has `load`, `glob`, `read_file`, `exists`,\n\
        `absolute_path` and `getenv`, as [build files](reference.md) do. A path is what `source`, `output` or `joined` gives.\n";
    Ok(start.to_owned() + &hone_rules::reference::of_language(LANGUAGE).map_err(Error::msg)?)
}

/// A name as that of a file or an identifier. One that has to change gets a digest, so that no two meet.
pub(crate) fn slug(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_', "_");
    match plain == name && name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => plain,
        false => format!(
            "x{}-{}",
            &plain[..plain.len().min(30)],
            &Digest::of(name.as_bytes()).short()[..8]
        ),
    }
}
