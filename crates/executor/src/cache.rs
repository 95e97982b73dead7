//! The action cache: finding, restoring and adding the result of one task, whatever its kind of inputs.

pub mod explain;
pub mod matcher;
mod relocation;
mod second_key;
mod shared;
mod single_files;

pub use explain::Miss;

use crate::key::CacheKey;
use crate::remote::DownloadedOutputs;
use crate::traced::own_files::{facts_of, is_plainly_inside};
use crate::{ActionResult, Executor, Outcome, Task, TraceResult, observed};
use hone_base::Digest;
use hone_graph::{Fact, QueryKind, Relocation, Reuse, Value};
use hone_store::{CacheEntry, Content, Output, Store};
use matcher::{Matcher, translate};
use std::borrow::Cow;
use std::io;

pub struct ActionCache<'a> {
    pub executor: &'a Executor,
    pub task: &'a Task,
    pub key: &'a CacheKey,
}

/// An entry whose facts hold. Its outputs have the paths that they are to get.
pub struct Hit {
    pub entry: CacheEntry,
    facts: Vec<Fact>,
    /// Present if the entry was made in another checkout or build directory.
    relocation: Option<Relocation>,
    /// Present if the entry is from the shared cache.
    downloaded: Option<DownloadedOutputs>,
}

impl ActionCache<'_> {
    /// Looks in the store.
    pub fn find(&self) -> Result<Hit, Miss> {
        let Some(store) = &self.executor.store else { return Err(Miss::default()) };
        let entries = store.entries(self.key.digest);
        if let Some(hit) = self.find_among(&entries) {
            return Ok(hit);
        }
        let elsewhere = self.task.check.is_none().then(|| self.find_relocated(store, &entries));
        elsewhere.flatten().unwrap_or_else(|| Err(self.miss(store, &entries)))
    }

    /// The newest of `entries` that was made in these places, and whose facts hold.
    fn find_among(&self, entries: &[CacheEntry]) -> Option<Hit> {
        let mut matcher = self.matcher();
        entries.iter().filter(|it| self.key.has_places_of(&it.queries)).find_map(|entry| {
            let (facts, mut entry) = (matcher.confirm(&entry.queries, entry.id)?, entry.clone());
            let fits = self.task.name_outputs(entry.outputs.iter_mut().map(|it| &mut it.path));
            (fits && self.is_usable(entry.outputs.len())).then_some(Hit {
                entry,
                facts,
                relocation: None,
                downloaded: None,
            })
        })
    }

    /// Whether a test has failed while the facts of its entry held.
    pub fn is_refuted(&self, id: Digest) -> bool {
        let store = self.executor.store.as_ref().filter(|_| self.task.observed().is_some());
        store.is_some_and(|it| it.is_refuted(self.key.digest, id))
    }

    /// For an entry whose facts hold.
    fn is_usable(&self, outputs: usize) -> bool {
        outputs == 0 || self.task.observed().is_none_or(|it| it.reuse != Reuse::Only)
    }

    fn matcher(&self) -> Matcher<'_> {
        Matcher::new(&self.executor.facts, self.task.policy().only_searches, &self.key.inputs)
    }

    /// `entries` are those under the task's key, none of which holds.
    fn miss(&self, store: &Store, entries: &[CacheEntry]) -> Miss {
        let nearest =
            entries.iter().find(|it| self.key.has_places_of(&it.queries)).or(entries.first());
        let reasons = match nearest.and_then(|it| translate(&it.queries, &self.key.places)) {
            Some((_, queries)) => self.matcher().differences(&queries),
            None if self.task.is_stage => Vec::new(),
            None if self.task.observed().is_some() => {
                vec![explain::never_kept(store.latest(&explain::name_of(self.task)), self.key)]
            }
            None => explain::new_key(store.latest(&explain::name_of(self.task)), self.key),
        };
        Miss { reasons, is_by_place: false }
    }

    /// Puts the outputs in place.
    pub fn restore(&self, mut hit: Hit) -> io::Result<ActionResult> {
        if self.is_refuted(hit.entry.id) {
            return Err(io::Error::other("it has failed since it passed with these inputs"));
        }
        self.task.observed().map_or(Ok(()), |_| observed::clear_for(&hit.entry))?;
        let files = &self.task.files;
        let is_ours = |file: &Vec<u8>| {
            files.outputs.contains(file) || *file == files.depfile || is_plainly_inside(file)
        };
        let outcome = match (&hit.downloaded, &self.executor.store) {
            (Some(outputs), _) => {
                outputs.materialize(&files.outputs).map(|()| Outcome::RemoteRestored)?
            }
            (None, Some(store)) if hit.entry.outputs.iter().all(|it| is_ours(&it.path)) => store
                .restore(self.key.digest, &self.less_spared(&hit.entry))
                .map(|()| Outcome::Restored)?,
            _ => return Err(io::Error::other("it names a file outside the build directory")),
        };
        let is_moved = self.finish_relocation(&mut hit)?;
        let Hit { entry, facts: read, downloaded, .. } = hit;
        if let Some(observed) = self.task.observed() {
            let result = observed::replay(self, observed, &entry, read, outcome);
            downloaded.into_iter().for_each(|_| _ = self.keep(entry.clone()));
            return result;
        }
        let mut result = ActionResult::obtained(outcome, entry.diagnostics.clone());
        if self.task.traced().is_some() {
            let made = facts_of(&self.executor.facts, files, &entry.outputs)?;
            let entries = vec![(self.key.digest, entry.id)];
            result.trace =
                Some(Box::new(TraceResult { read, made, entries, ..Default::default() }));
        }
        match downloaded {
            Some(outputs) if !outputs.is_whole() => {}
            None if !is_moved => self.share(&entry, false),
            _ => result.note = self.keep(entry),
        }
        Ok(result)
    }

    /// An entry without the outputs that the command would find to be right, and leave alone.
    fn less_spared<'e>(&self, entry: &'e CacheEntry) -> Cow<'e, CacheEntry> {
        let is_spared = |output: &Output| {
            let found = || self.executor.facts.read(QueryKind::Content, &output.path).value;
            self.task.model().spares(&output.path)
                && matches!(output.content, Content::File(it, _) if found() == Value::File(it))
        };
        let mut rest = Cow::Borrowed(entry);
        if entry.outputs.iter().any(is_spared) {
            rest.to_mut().outputs.retain(|output| !is_spared(output));
        }
        rest
    }

    /// Adds a new result to the shared cache, and to the store if all its outputs are here.
    pub fn add(&self, entry: CacheEntry, is_here: bool, result: &mut ActionResult) {
        self.share(&entry, true);
        if let (Some(trace), Some(_)) = (&mut result.trace, self.task.traced()) {
            trace
                .entries
                .extend(self.executor.store.is_some().then_some((self.key.digest, entry.id)));
        }
        result.note = is_here.then(|| self.keep(entry)).flatten();
        if let Some(trace) = result.trace.as_ref().filter(|it| is_here && it.is_as_it_seems) {
            self.keep_under_second_key(&trace.read);
        }
    }

    /// Returns a note if the store cannot be written.
    fn keep(&self, entry: CacheEntry) -> Option<String> {
        let store = self.executor.store.as_ref()?;
        let mut kept = store.keep(self.key.digest, entry);
        if kept.is_ok() && !self.task.is_stage {
            kept = store.keep_latest(&explain::name_of(self.task), &self.key.description);
        }
        let root = store.root().display();
        kept.err()
            .map(|error| format!("some results are not kept: cannot write to {root}: {error}"))
    }
}
