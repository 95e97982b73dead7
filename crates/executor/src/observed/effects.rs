//! Turns the trace of an observed command into a step from one state of the files to another.
//!
//! The facts are the earlier state of each path that mattered. The outputs are the last state of
//! each path that it changed in the build directory. A compile's recording cannot serve: there the
//! outputs are known beforehand, and are never read, listed or run.

mod conclusion;

pub use conclusion::Recorded;

use super::paths::{Resolver, ancestors, join};
use crate::{FactReader, Reading};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{is_device, is_installed, lock, path};
use hone_graph::{
    Fact, Footprint, Observed, ProcessTraits, Query, QueryKind, Value, listing, names_in,
};
use hone_os::process::{arguments_of, handles_signals};
use hone_os::{Access, AccessKind, DISTURBED, program_loader};
use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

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
    /// A process that removes trees has found nothing there.
    is_cleared: bool,
    is_opened: bool,
    is_executed: bool,
    /// Its earlier content was read or run, and not only looked at.
    was_read: bool,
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
    /// The reads of the system's files, as they were spelled. Compilers repeat them by the thousand.
    installed_reads: HashSet<(AccessKind, Vec<u8>)>,
    queries: Vec<Query>,
    /// The names that were looked for on `PATH`.
    searched: BTreeSet<Vec<u8>>,
    /// The thread that makes the calls, and its traits if they have been asked for.
    caller: (u32, Option<ProcessTraits>),
    /// The threads that may still be running.
    threads: BTreeSet<u32>,
    /// A signal has withdrawn one of its calls.
    pub has_lost_call: bool,
    /// The last call removed or renamed a directory that was not empty. True if the command made it.
    moving: Option<bool>,
    has_moved_trees: bool,
    /// It has done something that the trace does not show.
    is_incomplete: bool,
    uncacheable: Option<String>,
    /// Why tracing may have changed what the command did. It completes "it …".
    pub obstacle: Option<&'static str>,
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
            is_incomplete: false,
            threads: BTreeSet::new(),
            installed_reads: HashSet::default(),
            has_lost_call: false,
            uncacheable,
            obstacle,
        }
    }

    pub fn on_access(&mut self, access: Access<'_>) {
        self.take_delegated();
        match access {
            Access::Caller(thread) => {
                self.caller = (thread, None);
                self.threads.insert(thread);
            }
            Access::Untraceable(DISTURBED) => self.on_lost_call(),
            Access::Untraceable(what) => self.lose_sight(what),
            Access::Path(kind, file) => self.on_path(kind, &path::tidy(file)),
        }
    }

    /// Whether [`Self::undo`] leaves all as a second run should find it.
    pub fn can_undo(&self) -> bool {
        let is_lost = |it: &Used| match &it.before {
            Some(before) if before.is_dir() => it.change == Some(AccessKind::Remove),
            before => before.is_some() && it.change.is_some() && it.is_heeded,
        };
        !self.is_incomplete && !self.used.values().any(is_lost)
    }

    /// Removes what the command has made. If that might be the only copy of a file, it removes nothing.
    pub fn undo(&self) {
        let can_undo = self.can_undo();
        let made = self
            .used
            .iter()
            .filter(|(_, it)| can_undo && it.change.is_some() && it.before.is_none());
        for file in BTreeSet::from_iter(made.map(|it| it.0)).into_iter().rev() {
            let _ = hone_base::remove_entry(path::from_bytes(file));
        }
    }

    /// The kernel does not say whose call it was. It is made again unless a handler of its process forbids that.
    fn on_lost_call(&mut self) {
        self.has_lost_call = true;
        self.threads.retain(|&it| handles_signals(it).is_some());
        let model = &self.observed.model;
        let may_fail = |&it: &u32| {
            handles_signals(it) == Some(true)
                && !model.process_traits(&arguments_of(it)).restarts_calls
        };
        if self.threads.iter().any(may_fail) {
            self.obstacle = self.obstacle.or(Some(DISTURBED));
        }
    }

    fn on_path(&mut self, access: AccessKind, spelled: &[u8]) {
        use AccessKind::*;
        let moving = self.moving.take();
        if is_device(spelled) {
            if spelled.contains_str("/root/") || spelled.contains_str("/cwd/") {
                self.lose_sight("reaches files through /proc");
            } else if access == Read && spelled.contains_str("random") && self.caller().minds_chance
            {
                let program = arguments_of(self.caller.0).into_iter().next().unwrap_or_default();
                self.refuse(format!("it reads random numbers, in {}", program.as_bstr()));
            }
            return;
        }
        if matches!(access, Look | ReadLink | Read)
            && is_installed(spelled)
            && !spelled.contains_str("/src/")
            && path::within(spelled, self.reader.directory()).is_none()
            && !self.installed_reads.insert((access, spelled.to_vec()))
        {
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
                let is_heeded = !self.is_blind(file);
                self.ask(QueryKind::Link, file, is_heeded)
            }
            // That is all that `realpath` asks of a file. Compilers ask it of the system's by the thousand.
            ReadLink if is_installed(file) && self.entry(file).before.is_some() => {}
            ReadLink => {
                let is_heeded = !self.is_blind(file);
                self.ask(QueryKind::Presence, file, is_heeded);
                self.ask(QueryKind::Link, file, is_heeded);
            }
            Look if !is_installed(file) && self.caller().only_finds.is_some_and(|it| it(file)) => {
                let is_heeded = !self.is_blind(file);
                self.ask(QueryKind::FileType, file, is_heeded)
            }
            Look => {
                let is_heeded = !self.is_blind(file);
                self.ask(QueryKind::Content, file, is_heeded);
                self.ask_mode(file, is_heeded, |_| true);
                // Python only looks at a module whose compiled form is current.
                self.entry(file).is_opened |=
                    file.ends_with(b".py") && path::from_bytes(file).is_file();
            }
            Read => {
                self.ask(QueryKind::Content, file, true);
                // The mode of a private file keeps the result from a server.
                self.ask_mode(file, true, |mode| mode & 0o044 == 0);
                let used = self.entry(file);
                used.was_read |= used.change.is_none();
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
        let used = self.entry(file);
        used.was_read |= used.change.is_none();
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

    fn ask_mode(&mut self, file: &[u8], is_heeded: bool, is_wanted: fn(u32) -> bool) {
        let before = self.entry(file).before.as_ref();
        if before.is_some_and(|it| it.is_file() && is_wanted(it.mode())) && !is_installed(file) {
            self.ask(QueryKind::Mode, file, is_heeded);
        }
    }

    fn caller(&mut self) -> ProcessTraits {
        let (thread, known) = &mut self.caller;
        *known.get_or_insert_with(|| self.observed.model.process_traits(&arguments_of(*thread)))
    }

    /// Whether the caller is a tool such as `rm -f`, to which the earlier state of `file` is nothing.
    fn is_blind(&mut self, file: &[u8]) -> bool {
        if path::within(file, self.reader.directory()).is_none() {
            return false;
        }
        let (caller, used) = (self.caller(), self.entry(file));
        used.is_cleared |= caller.removes_trees && used.before.is_none();
        caller.overwrites_blindly
    }

    pub fn lose_sight(&mut self, what: &str) {
        self.is_incomplete = true;
        self.refuse(format!("it {what}"));
    }

    fn is_in_moved_tree(&self, file: &[u8]) -> bool {
        self.has_moved_trees
            && ancestors(file).any(|it| self.used.get(it).is_some_and(|it| it.is_moved_tree))
    }

    /// The names in a directory, without the command's own changes.
    fn earlier_listing(&self, directory: &[u8]) -> Value {
        let mut names = names_in(path::from_bytes(directory)).unwrap_or_default();
        for name in self.changed.get(directory).into_iter().flatten() {
            match self.used.get(&join(directory, name)).and_then(|it| it.before.as_ref()) {
                Some(before) => names.insert(name.clone(), Some(before.file_type())),
                None => names.remove(name),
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
                    QueryKind::Content
                    | QueryKind::Presence
                    | QueryKind::Link
                    | QueryKind::FileType => {
                        self.ask(query.kind, &query.name, true);
                        let used = self.entry(&query.name);
                        used.was_read |= used.change.is_none();
                    }
                    QueryKind::Processor => self.queries.push(query),
                    // A check's variables follow from the command's.
                    _ => {}
                }
            }
        }
    }

    fn refuse(&mut self, reason: String) {
        self.uncacheable.get_or_insert(reason);
    }
}
