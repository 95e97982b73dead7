//! What an evaluation found out about the machine. Its result stands for as long as all of it holds.

use crate::file_pattern::Search;
use foldhash::HashSet;
use hone_base::{Digest, Environment, lock, path, text};
use hone_graph::{Fact, FactSource, QueryKind, Value};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Observations {
    facts: Vec<Fact>,
    /// Each glob with a digest of its matches, which change less often than the directories do.
    globs: Vec<(Search, Digest)>,
}

/// Collects the observations of one evaluation.
pub struct Observer {
    /// Absent while only the prelude runs.
    source: Option<Arc<dyn FactSource>>,
    found: Mutex<(Observations, HashSet<Fact>)>,
}

impl Observations {
    pub fn hold(&self, source: &dyn FactSource) -> bool {
        let matches = |(search, digest): &(Search, Digest)| {
            search.run().is_ok_and(|it| digest_of(&it) == *digest)
        };
        source.all_hold(&self.facts) && self.globs.iter().all(matches)
    }

    pub fn are_like(&self, other: &Self) -> bool {
        let answers = |it: &'_ Self| {
            it.facts.iter().map(|it| (it.query.clone(), it.value)).collect::<HashSet<_>>()
        };
        self.globs == other.globs && answers(self) == answers(other)
    }

    /// The files that were asked about, and the patterns.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for Fact { query, .. } in &self.facts {
            if matches!(query.kind, QueryKind::Content | QueryKind::FileType) {
                paths.push(path::from_bytes(&query.name).into());
            }
        }
        for (search, _) in &self.globs {
            paths.extend(search.include.iter().map(|pattern| search.directory.join(pattern)));
        }
        paths
    }
}

impl Observer {
    pub fn new(source: Option<Arc<dyn FactSource>>) -> Self {
        Self { source, found: Mutex::default() }
    }

    /// Call it before using the answer, so that a change in between is noticed by the next build.
    pub fn observe(&self, kind: QueryKind, name: impl AsRef<Path>) {
        self.source
            .iter()
            .for_each(|source| self.add(source.fact(kind, path::to_bytes(name.as_ref()))));
    }

    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        self.observe(QueryKind::Variable, name);
        self.environment().variable(name)
    }

    /// What is read from it is not observed. It is empty while only the prelude runs.
    pub fn environment(&self) -> &Environment {
        static EMPTY: LazyLock<Environment> = LazyLock::new(Environment::default);
        self.source.as_ref().map_or(&EMPTY, |it| it.environment())
    }

    pub fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        let bytes = text::read_bytes(file)?;
        if let Some(source) = &self.source {
            let mut fact = source.fact(QueryKind::Content, path::to_bytes(file));
            if fact.value.file_digest() != Some(Digest::of(&bytes)) {
                fact.value = Value::Unknown;
            }
            self.add(fact);
        }
        Ok(bytes)
    }

    pub fn glob(&self, search: Search) -> Result<Vec<String>, String> {
        let (found, globs) = (search.run()?, &mut lock(&self.found).0.globs);
        globs.push((search, digest_of(&found)));
        Ok(found)
    }

    pub fn take(&self) -> Observations {
        std::mem::take(&mut *lock(&self.found)).0
    }

    pub fn add(&self, fact: Fact) {
        let (all, seen) = &mut *lock(&self.found);
        all.facts.extend(seen.insert(fact.clone()).then_some(fact));
    }
}

fn digest_of(names: &[String]) -> Digest {
    Digest::of(names.join("\0").as_bytes())
}

/// Whether `file` is a directory. `None` if it does not exist.
pub(crate) fn presence(file: &Path) -> Option<bool> {
    file.metadata().ok().map(|metadata| metadata.is_dir())
}
