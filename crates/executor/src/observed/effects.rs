//! Turns the trace of an observed command into a step from one state of the files to another.
//!
//! The facts are the earlier state of each path that mattered. The outputs are the last state of
//! each path that it changed in the build directory. A compile's recording cannot serve: there the
//! outputs are known beforehand, and are never read, listed or run.

use super::paths::{Resolver, ancestors, join};
use crate::facts::{ambient_variables, listing, names_in};
use crate::{FactReader, Reading};
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Digest, Time, Transcript, is_device, is_installed, lock, path};
use hone_graph::{Fact, Footprint, Observed, Query, QueryKind, TraceSummary, Value};
use hone_os::process::arguments_of;
use hone_os::{Access, AccessKind, DISTURBED, program_loader, umask};
use hone_store::{Content, Identity, Mode, Output};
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
    pub uncacheable: Option<String>,
}

/// One path, with no link in it but perhaps the last component.
#[derive(Default)]
struct Used {
    /// From when it was first used. `None` if nothing was there.
    before: Option<Metadata>,
    /// What was asked of its earlier state.
    readings: Vec<(QueryKind, Reading)>,
    /// Its earlier state counts even if the command has since overwritten it.
    is_heeded: bool,
    /// The first change to it.
    change: Option<AccessKind>,
    is_opened: bool,
    is_executed: bool,
    /// It is a directory that was renamed to here, with all that is in it.
    is_moved_tree: bool,
}

pub struct Effects<'a> {
    reader: &'a FactReader,
    observed: &'a Observed,
    resolver: Resolver,
    used: HashMap<Vec<u8>, Used>,
    /// By directory, the names in it that were changed.
    changed: HashMap<Vec<u8>, Vec<Vec<u8>>>,
    queries: Vec<Query>,
    /// The names that were looked for on `PATH`.
    searched: BTreeSet<Vec<u8>>,
    /// The thread that makes the calls, and whether it overwrites blindly, if that has been asked.
    caller: (u32, Option<bool>),
    /// The last call removed or renamed a directory that was not empty. True if the command made it.
    moving: Option<bool>,
    has_moved_trees: bool,
    uncacheable: Option<String>,
    /// Why tracing may have changed what the command did. It completes "it …".
    pub obstacle: Option<&'static str>,
}

impl Recorded {
    pub fn failure(reason: String) -> Self {
        Self { uncacheable: Some(reason), ..Self::default() }
    }
}

impl<'a> Effects<'a> {
    pub fn new(reader: &'a FactReader, observed: &'a Observed) -> Self {
        let (resolver, used, changed, queries, searched, caller) = Default::default();
        let (moving, has_moved_trees, uncacheable, obstacle) = Default::default();
        Self {
            reader,
            observed,
            resolver,
            used,
            changed,
            queries,
            searched,
            caller,
            moving,
            has_moved_trees,
            uncacheable,
            obstacle,
        }
    }

    pub fn on_access(&mut self, access: Access<'_>) {
        self.take_delegated();
        match access {
            Access::Caller(thread) => self.caller = (thread, None),
            Access::Untraceable(DISTURBED) => self.obstacle = self.obstacle.or(Some(DISTURBED)),
            Access::Untraceable(what)
                if what.contains("io_uring")
                    && self.observed.model.only_polls(&arguments_of(self.caller.0)) => {}
            Access::Untraceable(what) => self.refuse(format!("it {what}")),
            Access::Path(kind, file) => self.on_path(kind, &path::tidy(file)),
        }
    }

    /// Whether [`Self::undo`] leaves all as a second run should find it.
    pub fn can_undo(&self) -> bool {
        let is_lost = |it: &Used| it.before.as_ref().is_some_and(|it| !it.is_dir()) && it.is_heeded;
        !self.used.values().any(|it| it.change.is_some() && is_lost(it))
    }

    /// Removes what the command has made.
    pub fn undo(&self) {
        let made = self.used.iter().filter(|(_, it)| it.change.is_some() && it.before.is_none());
        for file in BTreeSet::from_iter(made.map(|it| it.0)).into_iter().rev() {
            let _ = hone_base::remove_entry(path::from_bytes(file));
        }
    }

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
        let mut queries = [self.queries, review.queries].concat();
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
        let uncacheable = self.uncacheable.or(review.uncacheable.map(|it| it.text().to_owned()));
        Recorded { facts, outputs, uncacheable }
    }

    fn on_path(&mut self, access: AccessKind, spelled: &[u8]) {
        use AccessKind::*;
        let moving = self.moving.take();
        if is_device(spelled) {
            if spelled.contains_str("/root/") || spelled.contains_str("/cwd/") {
                self.refuse("it reaches files through /proc".into());
            }
            return;
        }
        if let (Look | Execute, (Some(directory), name)) = (access, path::split(spelled))
            && self.reader.search_path().iter().any(|it| it == directory)
        {
            self.searched.insert(name.to_vec());
        }
        let follows = !matches!(access, ReadLink | Remove | Replace | MakeDirectory);
        let file = &self.resolver.resolve(spelled, follows);
        for passed in std::mem::take(&mut self.resolver.passed) {
            let is_link = self.entry(&passed).before.as_ref().is_some_and(Metadata::is_symlink);
            self.ask(if is_link { QueryKind::Link } else { QueryKind::Content }, &passed, true);
        }
        if is_device(file) || self.observed.model.is_private(file) || self.is_in_moved_tree(file) {
            return;
        }
        match access {
            ReadLink if self.entry(file).before.as_ref().is_some_and(Metadata::is_symlink) => {
                self.ask(QueryKind::Link, file, true)
            }
            ReadLink => {}
            Look => {
                let is_heeded = !self.is_blind(file);
                self.ask(QueryKind::Content, file, is_heeded);
                // Python only looks at a module whose compiled form is current.
                self.entry(file).is_opened |=
                    file.ends_with(b".py") && path::from_bytes(file).is_file();
            }
            Read => {
                self.ask(QueryKind::Content, file, true);
                let used = self.entry(file);
                used.is_opened |= used.before.is_some() || used.change.is_some();
            }
            Execute => self.on_execute(file),
            List => self.on_list(file),
            Create | Replace | Edit | Append | Remove | MakeDirectory => {
                self.on_write(access, file, moving)
            }
        }
    }

    fn on_execute(&mut self, file: &[u8]) {
        self.caller.1 = None;
        self.ask(QueryKind::Content, file, true);
        let Ok(metadata) = path::from_bytes(file).metadata() else { return };
        if std::mem::replace(&mut self.entry(file).is_executed, true) {
            return;
        }
        if metadata.mode() & 0o6000 != 0 || hone_os::has_capabilities(path::from_bytes(file)) {
            self.obstacle = Some("runs a program with privileges, which a traced one cannot gain");
        }
        // The kernel opens a program's loader or interpreter itself, unseen by the tracer.
        if let Some((loader, is_script)) =
            program_loader(path::from_bytes(file)).filter(|it| it.0.starts_with(b"/"))
        {
            self.on_path(if is_script { AccessKind::Execute } else { AccessKind::Look }, &loader);
        }
    }

    fn on_list(&mut self, directory: &[u8]) {
        let used = self.entry(directory);
        if used.before.is_none() {
            used.is_heeded = true;
        } else if !used.readings.iter().any(|it| it.0 == QueryKind::Listing) {
            let reading = Reading::of(self.earlier_listing(directory));
            let used = self.entry(directory);
            used.readings.push((QueryKind::Listing, reading));
            used.is_heeded = true;
        }
    }

    fn on_write(&mut self, access: AccessKind, file: &[u8], moving: Option<bool>) {
        use AccessKind::*;
        let (Some(parent), name) = path::split(file) else { return };
        self.ask(QueryKind::Content, parent, true);
        let is_directory = path::from_bytes(file).symlink_metadata().is_ok_and(|it| it.is_dir());
        // Such a call fails, or changes only the directory's dates.
        if !path::from_bytes(parent).is_dir() || (is_directory && matches!(access, Create | Append))
        {
            return self.ask(QueryKind::Content, file, true);
        }
        match access {
            Create | Replace => {}
            Remove | MakeDirectory => {
                let is_heeded = !self.is_blind(file);
                self.ask(QueryKind::Presence, file, is_heeded);
            }
            _ => self.ask(QueryKind::Content, file, true),
        }
        if access == Remove && is_directory {
            self.on_list(file);
            let is_filled = names_in(path::from_bytes(file)).is_some_and(|it| !it.is_empty());
            self.moving = is_filled.then(|| self.entry(file).before.is_none());
        }
        match moving.filter(|_| access == Replace) {
            Some(true) => (self.entry(file).is_moved_tree, self.has_moved_trees) = (true, true),
            Some(false) => self.refuse(format!("it moves a directory to {}", file.as_bstr())),
            None => {}
        }
        if matches!(access, Replace | Remove) {
            self.resolver.forget();
        }
        if self.entry(file).change.is_none() {
            self.entry(file).change = Some(access);
            self.changed.entry(parent.to_vec()).or_default().push(name.to_vec());
        }
    }

    /// Notes a question about the earlier state of a path, unless the command has made the answer itself.
    fn ask(&mut self, kind: QueryKind, file: &[u8], is_heeded: bool) {
        if self.is_in_moved_tree(file) {
            return;
        }
        let (reader, used) = (self.reader, self.entry(file));
        if used.change.is_none() {
            used.is_heeded |= is_heeded;
            if !used.readings.iter().any(|it| it.0 == kind) {
                used.readings.push((kind, reader.read(kind, file)));
            }
        }
    }

    fn entry(&mut self, file: &[u8]) -> &mut Used {
        let new =
            || Used { before: path::from_bytes(file).symlink_metadata().ok(), ..Used::default() };
        self.used.entry(file.to_vec()).or_insert_with(new)
    }

    /// Whether the caller is a tool such as `rm -f`, to which the earlier state of `file` is nothing.
    fn is_blind(&mut self, file: &[u8]) -> bool {
        let (thread, known) = &mut self.caller;
        let ask = || self.observed.model.overwrites_blindly(&arguments_of(*thread));
        path::within(file, self.reader.directory()).is_some() && *known.get_or_insert_with(ask)
    }

    fn is_in_moved_tree(&self, file: &[u8]) -> bool {
        self.has_moved_trees
            && ancestors(file).any(|it| self.used.get(it).is_some_and(|it| it.is_moved_tree))
    }

    /// The names in a directory, without the command's own changes.
    fn earlier_listing(&self, directory: &[u8]) -> Value {
        let mut names = names_in(path::from_bytes(directory)).unwrap_or_default();
        for name in self.changed.get(directory).into_iter().flatten() {
            match self.used.get(&join(directory, name)).is_some_and(|it| it.before.is_some()) {
                true => names.insert(name.clone()),
                false => names.remove(name),
            };
        }
        listing(names)
    }

    /// Counts what was run for the command as its own doing.
    fn take_delegated(&mut self) {
        let Some(delegated) = &self.observed.delegated else { return };
        let footprints = std::mem::take(&mut *lock(delegated));
        for Footprint { read, written, uncacheable } in footprints {
            uncacheable
                .into_iter()
                .for_each(|it| self.refuse(format!("of one of its checks, {it}")));
            for file in written {
                let (Some(parent), name) = path::split(&file) else { continue };
                if self
                    .used
                    .entry(file.clone())
                    .or_default()
                    .change
                    .replace(AccessKind::Create)
                    .is_none()
                {
                    self.changed.entry(parent.to_vec()).or_default().push(name.to_vec());
                }
            }
            for Fact { query, .. } in read {
                match query.kind {
                    QueryKind::Listing => self.on_list(&query.name),
                    QueryKind::Content | QueryKind::Presence | QueryKind::Link => {
                        self.ask(query.kind, &query.name, true)
                    }
                    QueryKind::Processor => self.queries.push(query),
                    // A check's variables follow from the command's.
                    _ => {}
                }
            }
        }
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
                facts.push(Fact::new(Query::new(kind, file), before.value));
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
                pending.extend(names.iter().map(|name| join(&file, name)));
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

    fn refuse(&mut self, reason: String) {
        self.uncacheable.get_or_insert(reason);
    }
}
