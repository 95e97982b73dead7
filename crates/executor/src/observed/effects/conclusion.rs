//! The facts and the outputs of an observed command that has ended.

use super::{Effects, Used};
use crate::facts::ambient_variables;
use crate::observed::paths::{ancestors, join};
use bstr::ByteSlice;
use hone_base::Identity;
use hone_base::{Digest, Time, Transcript, is_installed, path};
use hone_graph::{Fact, Query, QueryKind, TraceSummary, Value, names_in};
use hone_os::{AccessKind, umask};
use hone_store::{Content, Mode, Output};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;

/// Every process that is measured adds its counts to these.
const COUNTERS: [&str; 2] = [".gcda", ".profraw"];

#[derive(Default)]
pub struct Recorded {
    pub facts: Vec<Fact>,
    pub outputs: Vec<Output>,
    /// The directories that it would have removed with all that is in them, and then made anew.
    pub emptied: Vec<Vec<u8>>,
    pub uncacheable: Option<String>,
}

impl Recorded {
    pub fn failure(reason: String) -> Self {
        Self { uncacheable: Some(reason), ..Self::default() }
    }
}

impl Effects<'_> {
    /// For a run that cannot be kept: only what it has changed.
    pub fn abandon(mut self) -> Recorded {
        Recorded { outputs: self.outputs(), ..Recorded::default() }
    }

    pub fn conclude(
        mut self,
        transcript: &Transcript,
        began: Time,
        may_be_shared: bool,
    ) -> Recorded {
        self.take_delegated();
        let outputs = self.outputs();
        let mut facts = self.facts_of_paths();
        let files = |wanted: fn(&Used) -> bool| {
            Vec::from_iter(BTreeSet::from_iter(
                self.used.iter().filter(|it| wanted(it.1)).map(|it| &it.0[..]),
            ))
        };
        let written = outputs.iter().filter(|it| matches!(it.content, Content::File(..)));
        let review = self.observed.model.review(&TraceSummary {
            executed: files(|it| it.is_executed),
            opened: files(|it| it.is_opened),
            written: written.map(|it| &it.path[..]).collect(),
            printed: !transcript.parts.is_empty(),
            transcript: Some(transcript),
            began,
            may_be_shared,
            ..TraceSummary::default()
        });
        let mut queries = [std::mem::take(&mut self.queries), review.queries].concat();
        queries.extend(self.searched.iter().map(|name| Query::new(QueryKind::Search, name)));
        if !self.searched.is_empty()
            && self.reader.search_path().iter().any(|it| !it.starts_with(b"/"))
        {
            queries.push(Query::new(QueryKind::Variable, "PATH"));
        }
        if queries.contains(&Query::new(QueryKind::Ambient, "")) {
            let ambient = ambient_variables(&self.reader.environment);
            queries.extend(ambient.into_iter().map(|name| Query::new(QueryKind::Ambient, name)));
        }
        let mut seen = foldhash::HashSet::default();
        queries.retain(|query| seen.insert(query.clone()));
        // They come first, since they are the cheapest to check.
        let read = |query: Query| self.reader.read(query.kind, &query.name).to_fact(query);
        facts.splice(..0, queries.into_iter().map(read));
        let uncacheable =
            self.uncacheable.take().or(review.uncacheable.map(|it| it.text().to_owned()));
        let is_emptied = |output: &&Output| {
            let used = self.used.get(&join(self.reader.directory(), &output.path));
            output.content == Content::Directory && used.is_some_and(|it| it.is_cleared)
        };
        let emptied = outputs.iter().filter(is_emptied).map(|it| it.path.clone()).collect();
        // Nobody may take the facts of such a run for all that it needs.
        facts.retain(|_| !self.is_incomplete);
        Recorded { facts, outputs, emptied, uncacheable }
    }

    fn facts_of_paths(&mut self) -> Vec<Fact> {
        let (mut facts, mut faults) = (Vec::new(), Vec::new());
        let counts = |it: &Used| !it.readings.is_empty() && (it.change.is_none() || it.is_heeded);
        let is_absent =
            |file: &[u8]| self.used.get(file).is_some_and(|it| it.before.is_none() && counts(it));
        for (file, used) in BTreeMap::from_iter(self.used.iter().filter(|it| counts(it.1))) {
            // The absence of a directory stands for all that was looked for in it.
            if used.before.is_none() && ancestors(file).any(is_absent) {
                continue;
            }
            for &(kind, before) in &used.readings {
                let is_steady = match kind {
                    QueryKind::Listing => {
                        !path::from_bytes(file).is_dir()
                            || self.earlier_listing(file) == before.value
                    }
                    _ if used.change.is_some() || (before.stamp == 0 && is_installed(file)) => true,
                    _ => {
                        let after = self.reader.read(kind, file);
                        (after.value, after.stamp) == (before.value, before.stamp)
                    }
                };
                let is_deferred = before.stamp == 0 && before.value.file_digest().is_some();
                if before.value == Value::Unknown || is_deferred {
                    faults.push(format!("it reads {}, which is no regular file", file.as_bstr()));
                } else if !is_steady {
                    faults.push(format!("{} changed while it ran", file.as_bstr()));
                }
                // Of a file that it has only found and then replaced, all that counts is that it was there.
                let is_replaced = matches!(
                    used.change,
                    Some(AccessKind::Create | AccessKind::Replace | AccessKind::Remove)
                );
                let (kind, value) = match kind {
                    QueryKind::Content
                        if is_replaced
                            && !used.was_read
                            && before.value.file_digest().is_some() =>
                    {
                        (QueryKind::FileType, Value::of([u8::from(false)]))
                    }
                    _ => (kind, before.value),
                };
                facts.push(Fact::new(Query::new(kind, file), value));
            }
        }
        faults.into_iter().for_each(|fault| self.refuse(fault));
        facts
    }

    /// What is removed comes last, and a directory after all that was in it.
    fn outputs(&mut self) -> Vec<Output> {
        let changed = self.used.iter().filter(|it| it.1.change.is_some());
        let mut pending: BTreeSet<_> = changed.map(|it| it.0.clone()).collect();
        let (mut outputs, mut removed) = (Vec::new(), Vec::new());
        while let Some(file) = pending.pop_first() {
            if self.is_in_moved_tree(&join(&file, b"-")) && !path::from_bytes(&file).is_symlink() {
                let names = names_in(path::from_bytes(&file)).unwrap_or_default();
                pending.extend(names.keys().map(|name| join(&file, name)));
            }
            match self.examine(&file) {
                Ok(Some(output @ Output { content: Content::Removed, .. })) => removed.push(output),
                Ok(output) => outputs.extend(output),
                Err(reason) => self.refuse(reason),
            }
        }
        outputs.into_iter().chain(removed.into_iter().rev()).collect()
    }

    fn examine(&mut self, file: &[u8]) -> Result<Option<Output>, String> {
        let (name, after) = (file.as_bstr(), path::from_bytes(file).symlink_metadata().ok());
        let (reader, has_rivals) = (self.reader, self.observed.has_rivals);
        let used = self.used.entry(file.to_vec()).or_default();
        let inner = path::within(file, reader.directory()).filter(|it| !it.is_empty());
        let is_same = match (&used.before, &after) {
            (Some(old), Some(new)) if old.is_dir() && new.is_dir() => old.mode() == new.mode(),
            (Some(old), Some(new)) => Identity::of(old) == Identity::of(new),
            (old, new) => old.is_none() && new.is_none(),
        };
        let is_directory = after.as_ref().is_some_and(Metadata::is_dir);
        if is_same && (inner.is_none() || used.is_heeded || (after.is_some() && !is_directory)) {
            // The change has failed, or was taken back. What the command then read was there before.
            if after.is_some() && !used.readings.iter().any(|it| it.0 == QueryKind::Content) {
                used.readings.push((QueryKind::Content, reader.read(QueryKind::Content, file)));
            }
            used.is_heeded = true;
            return Ok(None);
        }
        let inner =
            inner.ok_or_else(|| format!("it changes {name}, outside the build directory"))?;
        let unreadable = |error: std::io::Error| format!("{name} cannot be read: {error}");
        let content = match after {
            None => Content::Removed,
            Some(it) if it.is_dir() && (it.mode() & 0o777 == 0o777 & !umask() || is_same) => {
                Content::Directory
            }
            Some(it) if it.is_symlink() => Content::Link(
                fs::read_link(path::from_bytes(file))
                    .map_err(unreadable)?
                    .into_os_string()
                    .into_vec(),
            ),
            Some(it) if it.is_file() && it.mode() & 0o7000 == 0 => {
                let digest = Digest::of_file(path::from_bytes(file)).map_err(unreadable)?;
                let earlier = used.readings.iter().find_map(|it| it.1.value.file_digest());
                let is_added_to = match used.change {
                    Some(AccessKind::Edit) => used.before.is_some(),
                    change => change == Some(AccessKind::Append),
                };
                let is_counter = COUNTERS.iter().any(|it| file.ends_with_str(it));
                if has_rivals && (is_counter || (is_added_to && earlier != Some(digest))) {
                    return Err(format!("it adds to {name}, as others may at the same time"));
                }
                Content::File(digest, Mode::of(&it))
            }
            Some(_) => return Err(format!("what it does to {name} cannot be replayed")),
        };
        Ok(Some(Output::new(inner.to_vec(), content)))
    }
}
