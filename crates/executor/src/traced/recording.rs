//! Turns what the tracer sees into facts and outputs.
//!
//! Each path is read before the command first uses it, and again at the end. So a result is
//! never kept under a content that arrived, or left, while the command ran.

use super::idle_plugins::{IdlePlugins, is_system_library};
use super::own_files::{self, OwnFiles};
use super::path_search::PathSearch;
use crate::facts::ambient_variables;
use crate::key::CacheKey;
use crate::{ActionFiles, FactReader, Reading, Task, TraceResult};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{Stamp, Time, TraceScope, is_device, is_installed, path};
use hone_graph::{
    Fact, Places, Query, QueryKind, Role, ToolModel, TraceSummary, Uncacheable, Value,
};
use hone_os::{Access, AccessKind, DISTURBED, LOADER_CACHE, program_loader};
use hone_store::{CacheEntry, Content, Output};
use std::path::{Path, PathBuf};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
const MINUTE: Time = 60_000_000_000;

struct Lookup {
    query: Query,
    before: Reading,
    /// How often it was asked, other than as a step of a search of `PATH`.
    uses: usize,
    opened: bool,
    executed: bool,
}

pub struct Recording<'a> {
    facts: &'a FactReader,
    files: &'a ActionFiles,
    model: &'a dyn ToolModel,
    line: Vec<u8>,
    /// The places that the line names.
    named: Places,
    began: Time,
    lookups: Vec<Lookup>,
    contents: HashMap<Vec<u8>, usize>,
    others: HashMap<Query, usize>,
    followed_links: HashSet<PathBuf>,
    own: OwnFiles<'a>,
    search: PathSearch<'a>,
    plugins: IdlePlugins,
    /// Under `/dev`, `/proc` and `/sys`.
    devices: Vec<Vec<u8>>,
    untraceable: Option<&'static str>,
    /// Undeclared outputs that it looked for before it made them.
    vacancies: Vec<Vec<u8>>,
    /// A signal has withdrawn one of its calls.
    has_lost_call: bool,
    /// The programs that it has started, in order.
    started: Vec<Vec<u8>>,
    /// Those among them that it had made, as its outputs are spelled.
    own_programs: Vec<Vec<u8>>,
}

impl<'a> Recording<'a> {
    pub(super) fn new(facts: &'a FactReader, task: &'a Task, key: &CacheKey) -> Self {
        let mut recording = Self {
            facts,
            files: &task.files,
            model: task.model(),
            line: task.line(),
            named: key.places.clone(),
            began: key.began,
            lookups: Vec::new(),
            contents: HashMap::default(),
            others: HashMap::default(),
            followed_links: HashSet::default(),
            own: OwnFiles::new(task, facts.directory()),
            search: PathSearch::new(facts.search_path()),
            plugins: IdlePlugins::default(),
            devices: Vec::new(),
            untraceable: None,
            vacancies: Vec::new(),
            has_lost_call: false,
            started: Vec::new(),
            own_programs: Vec::new(),
        };
        for (query, before) in &key.inputs {
            recording.contents.insert(query.name.clone(), recording.lookups.len());
            recording.add(query.clone(), *before);
            recording.lookups.last_mut().into_iter().for_each(|lookup| lookup.uses = 1);
        }
        recording
    }

    pub fn add_known(&mut self, super::Known { query, reading, is_opened }: &super::Known) {
        if query.kind != QueryKind::Content {
            return self.ask(query.kind, &query.name);
        }
        let index = self.contents.get(&query.name).copied().unwrap_or_else(|| {
            self.contents.insert(query.name.clone(), self.lookups.len());
            self.add(query.clone(), *reading)
        });
        self.lookups[index].uses += 1;
        self.lookups[index].opened |= is_opened;
    }

    /// Has the command start as in a new build directory, so that its trace shows all its work.
    pub fn remove_state(&mut self) {
        for file in &self.model.policy().state {
            let _ = std::fs::remove_file(path::from_bytes(file));
            self.own.on_write(file, AccessKind::Remove);
        }
    }

    /// Whether tracing may have made one of its calls fail.
    pub fn was_disturbed(&self) -> bool {
        let started = || self.started.iter().map(Vec::as_slice).collect::<Vec<_>>();
        self.has_lost_call && !self.model.restarts_calls(&started())
    }

    pub fn on_access(&mut self, access: Access<'_>) {
        use AccessKind::*;
        let (access, file) = match access {
            Access::Untraceable(DISTURBED) => return self.has_lost_call = true,
            Access::Untraceable(what) => return self.untraceable = self.untraceable.or(Some(what)),
            Access::Caller(_) => return,
            Access::Path(kind, file) => (kind, path::tidy(file)),
        };
        if self.model.is_private(&file) {
            return;
        }
        let is_derived = |name: &&[u8]| match access {
            _ if name.is_empty() => false,
            // A step after a link may enter a directory by its full path, which its key lacks.
            Look | MakeDirectory if path::from_bytes(name).is_dir() => {
                self.model.policy().checkout.is_some()
            }
            _ => self.model.derives_full_path(&self.line, name) && !self.line.contains_str(&file),
        };
        let file = path::within(&file, self.facts.directory()).filter(is_derived).unwrap_or(&file);
        if is_device(file) {
            if file.contains_str("/root/") || file.contains_str("/cwd/") {
                self.untraceable = Some("reaches files through /proc");
            }
            return self.devices.extend((access == Read).then(|| file.to_vec()));
        }
        let plugin = self.started.last().and_then(|program| self.model.plugin(program, file));
        if self.plugins.put_off(access, file, plugin) {
            return;
        }
        if let (Create, Some(drafted)) = (access, self.model.drafted_in(file)) {
            self.own.on_draft(file, drafted);
        }
        let is_own_directory = || {
            let tree = self.model.policy().output_tree.as_ref();
            tree.is_some_and(|it| path::within(file, it).is_some())
                && path::from_bytes(file).is_dir()
        };
        match access {
            Look | MakeDirectory if is_own_directory() => self.own.on_write(file, MakeDirectory),
            // Each library that is opened stands for its own part of this.
            Read if file == LOADER_CACHE => {}
            Look | Read | Execute => self.use_content(file, access),
            // What a command lists in a directory of its own making is its own as well.
            ReadLink | List if self.own.has(file) => {}
            ReadLink => self.ask(QueryKind::Link, file),
            List => self.ask(QueryKind::Listing, file),
            MakeDirectory if path::from_bytes(file).is_dir() => self.use_content(file, Look),
            MakeDirectory | Create | Replace | Edit | Append | Remove => {
                self.own.on_write(file, access)
            }
        }
    }

    pub fn readings(&self) -> impl Iterator<Item = (&Query, &Reading)> {
        self.lookups.iter().map(|lookup| (&lookup.query, &lookup.before))
    }

    /// Returns whether the command can now run as if for the first time.
    pub fn undo(&self) -> bool {
        self.own.undo() && self.untraceable.is_none()
    }

    /// For a command that has failed: only what it looked at.
    pub fn abandon(self) -> TraceResult {
        let looked_at = self.lookups.into_iter().filter(|it| !self.own.has(&it.query.name));
        let read =
            looked_at.map(|it| Fact { query: it.query, value: it.before.value, fingerprint: 0 });
        TraceResult { read: read.collect(), ..TraceResult::default() }
    }

    /// For a command that has succeeded. There is an entry if the result can be kept.
    pub fn conclude(mut self, diagnostics: &[u8]) -> (TraceResult, Option<CacheEntry>) {
        let policy = self.model.policy();
        // A place that the line names is looked for later, and only if the result is to be relocated.
        let directory = self.named.get(Role::Build).is_none().then(|| self.facts.directory());
        let places = directory.into_iter().chain(policy.checkout.as_deref());
        let places: Vec<_> = places.filter(|it| it.len() > 1).collect();
        self.use_needed_plugins();
        self.drop_what_is_no_input(&places);
        let (outputs, names_place) = self.own.collect(&places);
        let names = |wanted: fn(&Lookup) -> bool| {
            let lookups = self.lookups.iter().filter(move |lookup| wanted(lookup));
            lookups.map(|lookup| &lookup.query.name[..])
        };
        let files = outputs.iter().filter(|output| matches!(output.content, Content::File(..)));
        let devices = self.devices.iter().map(Vec::as_slice);
        let review = self.model.review(&TraceSummary {
            executed: names(|lookup| lookup.executed)
                .chain(self.own_programs.iter().map(Vec::as_slice))
                .collect(),
            opened: names(|lookup| lookup.opened).chain(devices).collect(),
            written: files.map(|output| &output.path[..]).collect(),
            printed: !diagnostics.is_empty(),
            began: self.began,
            places: self.named.clone(),
            ..TraceSummary::default()
        });
        let mut uncacheable = review.uncacheable;
        if let Some(what) =
            self.untraceable.filter(|_| !matches!(uncacheable, Some(Uncacheable::Opaque(_))))
        {
            uncacheable = Some(Uncacheable::Opaque(format!("it {what}")));
        }
        if matches!(uncacheable, Some(Uncacheable::Opaque(_))) {
            self.lookups.retain(|lookup| lookup.executed);
        }
        self.lookups.retain(|lookup| !review.lists_idly || lookup.query.kind != QueryKind::Listing);
        uncacheable = uncacheable.or(self.own.uncacheable.take().map(Uncacheable::Unrepeatable));
        uncacheable = uncacheable
            .or(self.was_disturbed().then(|| Uncacheable::Unrepeatable(format!("it {DISTURBED}"))));

        let mut queries = review.queries;
        if review.asks_date && self.has_todays_date(&outputs) {
            queries
                .extend([Query::new(QueryKind::Today, ""), Query::new(QueryKind::Ambient, "TZ")]);
        } else if review.asks_date {
            uncacheable.get_or_insert(Uncacheable::Unrepeatable(hone_graph::EXPANDS_CLOCK.into()));
        }
        if queries.contains(&Query::new(QueryKind::Ambient, "")) {
            let ambient = ambient_variables(&self.facts.environment);
            queries.extend(ambient.into_iter().map(|name| Query::new(QueryKind::Ambient, name)));
        }
        if names_place
            || places.iter().any(|place| own_files::holds(diagnostics, place))
            || self.spelled_out(&places)
        {
            queries.push(Query::new(QueryKind::Place, ""));
        }
        queries.extend(self.named.to_queries());
        queries.extend((!self.named.is_empty() && !review.is_movable).then(Query::immovable));
        queries.extend(self.implied_queries(review.records_date));
        queries.extend(review.minds_sameness.into_iter().flat_map(|it| self.sameness_queries(it)));
        let read_fact = |query: Query| Fact {
            value: self.facts.read(query.kind, &query.name).value,
            query,
            fingerprint: 0,
        };
        let mut read: Vec<_> = queries.into_iter().map(read_fact).collect();
        let is_vacancy = |output: &&Output| {
            self.vacancies.iter().any(|it| path::split(it).1 == path::split(&output.path).1)
        };
        for output in outputs.iter().filter(|_| policy.minds_existing_files).filter(is_vacancy) {
            let query = Query::new(QueryKind::Vacancy, &output.path);
            read.push(Fact { query, value: Value::Absent, fingerprint: 0 });
        }
        for lookup in std::mem::take(&mut self.lookups) {
            let (fact, reason) = self.confirm(lookup);
            read.extend(fact);
            uncacheable = uncacheable.or(reason.map(Uncacheable::Unrepeatable));
        }

        let made = own_files::facts_of(self.facts, self.files, &outputs).unwrap_or_else(|error| {
            uncacheable
                .get_or_insert(Uncacheable::Unrepeatable(format!("an output has gone: {error}")));
            Vec::new()
        });
        let entry =
            uncacheable.is_none().then(|| CacheEntry::new(&read, outputs, diagnostics.to_vec()));
        let is_as_it_seems = review.is_as_it_seems;
        (TraceResult { read, made, uncacheable, is_as_it_seems, ..TraceResult::default() }, entry)
    }

    fn use_content(&mut self, file: &[u8], access: AccessKind) {
        let (opens, executes) = (access == AccessKind::Read, access == AccessKind::Execute);
        if self.own.on_read(file, opens) {
            if executes {
                self.run_own_program(file);
            }
            return;
        }
        let index = self.contents.get(file).copied().unwrap_or_else(|| {
            self.contents.insert(file.to_vec(), self.lookups.len());
            let reading = self.facts.read(QueryKind::Content, file);
            self.add(Query::new(QueryKind::Content, file), reading)
        });
        let Lookup { before, uses, .. } = self.lookups[index];
        if before.value == Value::Directory && uses == 0 && !self.model.policy().only_searches {
            self.ask_links_to(path::from_bytes(file), MAX_LINKS);
        }
        let lookup = &mut self.lookups[index];
        let is_program = lookup.before.value.file_digest().is_some()
            && (executes || matches!(lookup.before.value, Value::Executable(_)));
        lookup.uses += 1;
        lookup.opened |= opens;
        if !opens {
            self.search.on_access(file, index, is_program);
        }
        if executes && is_program {
            self.started.push(file.to_vec());
            if !std::mem::replace(&mut lookup.executed, true) {
                self.use_loader(file);
            }
        }
    }

    fn use_needed_plugins(&mut self) {
        let is_handled = |it: &&Lookup| {
            it.opened
                && it.before.value.file_digest().is_some()
                && !is_system_library(&it.query.name)
        };
        let read = self.lookups.iter().filter(is_handled).map(|it| &it.query.name[..]);
        for (access, file) in self.plugins.take_needed(read.chain(self.own.files())) {
            self.use_content(&file, access);
            if self
                .contents
                .get(&file)
                .is_some_and(|&it| self.lookups[it].before.changed > self.began)
            {
                self.untraceable =
                    self.untraceable.or(Some("loads a library that has just changed"));
            }
        }
    }

    /// Whether an output has the date that it has been since the command began, and will be for a while.
    fn has_todays_date(&self, outputs: &[Output]) -> bool {
        let date = |time| hone_os::local_date(&self.facts.environment, time);
        let (began, soon) = (date(self.began), date(Stamp::now() + MINUTE));
        let texts = outputs.iter().filter_map(|it| std::fs::read(path::from_bytes(&it.path)).ok());
        began
            .filter(|it| Some(it) == soon.as_ref())
            .is_some_and(|it| { texts }.any(|text| text.contains_str(&it)))
    }

    fn run_own_program(&mut self, file: &[u8]) {
        match self.own.written_output(file).filter(|_| self.model.policy().runs_outputs) {
            Some(output) => {
                self.started.push(output.to_vec());
                self.own_programs.push(output.to_vec());
                self.use_loader(file);
            }
            // Its name says nothing of what it does.
            None => self.untraceable = self.untraceable.or(Some("runs a program that it has made")),
        }
    }

    /// The kernel opens a program's loader or interpreter itself, unseen by the tracer.
    fn use_loader(&mut self, program: &[u8]) {
        match program_loader(path::from_bytes(program)) {
            Some((loader, true)) => self.on_access(Access::Path(AccessKind::Execute, &loader)),
            Some((loader, false)) => self.on_access(Access::Path(AccessKind::Look, &loader)),
            None => {}
        }
    }

    /// A command that enters or opens a directory goes on from where the links have led it, and the
    /// paths that it uses there no longer pass through them.
    fn ask_links_to(&mut self, directory: &Path, depth: usize) {
        let checkout = self.model.policy().checkout.as_deref().map(path::from_bytes);
        for link in directory.ancestors().filter(|_| depth > 0) {
            let Ok(target) = link.read_link() else { continue };
            // Portable commands reach any checkout by one link.
            if (checkout.is_none() || link.canonicalize().ok().as_deref() != checkout)
                && self.followed_links.insert(link.to_owned())
            {
                self.ask(QueryKind::Link, path::to_bytes(link));
                self.ask_links_to(&link.with_file_name("").join(target), depth - 1);
            }
        }
    }

    fn ask(&mut self, kind: QueryKind, file: &[u8]) {
        let query = Query::new(kind, file);
        if !self.others.contains_key(&query) {
            let index = self.add(query.clone(), self.facts.read(kind, file));
            self.lookups[index].uses = 1;
            self.others.insert(query, index);
        }
    }

    fn add(&mut self, query: Query, before: Reading) -> usize {
        self.lookups.push(Lookup { query, before, uses: 0, opened: false, executed: false });
        self.lookups.len() - 1
    }

    fn drop_what_is_no_input(&mut self, places: &[&[u8]]) {
        self.search.steps.iter().for_each(|&index| self.lookups[index].uses -= 1);
        let reads_links = self.model.policy().scope == TraceScope::All;
        self.lookups.retain(|Lookup { query, before, uses, opened, .. }| {
            let is_above_us = || {
                let named =
                    self.named.iter().map(|it| &it.path[..]).filter(|it| it.starts_with(b"/"));
                let mut all = places.iter().copied().chain(named);
                all.any(|it| path::within(it, &query.name).is_some())
            };
            if self.own.has(&query.name) {
                if *opened
                    && before.value.file_digest().is_some()
                    && !self.model.spares(&query.name)
                {
                    self.own.object_to_update(&query.name);
                }
                if query.kind == QueryKind::Content && before.value == Value::Absent {
                    self.vacancies.push(query.name.clone());
                }
                return false;
            }
            match (query.kind, before.value) {
                (QueryKind::Content, Value::Absent) => *uses > 0,
                (QueryKind::Content, Value::Directory) => !is_above_us(),
                (QueryKind::Link, Value::Absent) => reads_links && !is_above_us(),
                _ => true,
            }
        });
    }

    /// Whether it used a full path that it may have derived from its directory. From elsewhere it
    /// would read another file, of which the facts say nothing.
    fn spelled_out(&self, places: &[&[u8]]) -> bool {
        let climb = |name: &[u8]| name.split_str("/").take_while(|part| *part == b"..").count();
        let height = self.lookups.iter().map(|lookup| climb(&lookup.query.name)).max().unwrap_or(0);
        let highest =
            (0..height).fold(self.facts.directory(), |it, _| path::split(it).0.unwrap_or(b"/"));
        let is_near = |name: &[u8]| {
            let place = self.model.policy().places.enclosing(name);
            place.is_none_or(|it| self.named.get(it.role).is_none())
                && places.iter().chain([&highest]).any(|it| path::within(name, it).is_some())
        };
        self.lookups
            .iter()
            .any(|lookup| lookup.before.value != Value::Directory && is_near(&lookup.query.name))
    }

    fn implied_queries(&self, records_date: Option<fn(&[u8]) -> bool>) -> Vec<Query> {
        let mut queries: Vec<_> =
            self.search.names.iter().map(|name| Query::new(QueryKind::Search, name)).collect();
        let sees_modes = self.model.policy().scope == TraceScope::All;
        for Lookup { query: Query { name, kind }, before, executed, opened, .. } in &self.lookups {
            let (is_absolute, last) = (name.starts_with(b"/"), path::split(name).1);
            let is_library = *opened && last.contains_str(".so");
            // An archiver or `cp -p` copies a mode. Those of the system's files stay as they are.
            if sees_modes && *opened && before.stamp != 0 && !self.is_systems(name) {
                queries.push(Query::new(QueryKind::Mode, name));
            }
            let date_query = || records_date?(name).then(|| Query::new(QueryKind::Date, name));
            match before.value.file_digest() {
                None if *kind == QueryKind::Listing && !self.is_systems(name) => {
                    queries.extend(date_query())
                }
                None => {}
                // A compiler driver finds its tools beside its real path, after following links.
                Some(_) if *executed => {
                    queries.extend(is_absolute.then(|| Query::new(QueryKind::Search, name)))
                }
                Some(_) if is_library => {
                    queries.push(Query::new(QueryKind::Library, last));
                    // A file of the project may be mere data, whatever its name.
                    let is_elsewhere =
                        is_absolute && self.model.policy().places.enclosing(name).is_none();
                    queries.extend(date_query().filter(|_| !is_elsewhere));
                }
                Some(_) => queries.extend(date_query()),
            }
        }
        queries
    }

    /// The fact to keep, and any reason why the result cannot be.
    fn confirm(&self, Lookup { query, before, .. }: Lookup) -> (Option<Fact>, Option<String>) {
        // Most failed look-ups are the system's. One could mislead only if a package were
        // installed in the microseconds between our look and the command's.
        let after = match before.value {
            Value::Absent | Value::Directory if self.is_systems(&query.name) => before,
            _ => self.facts.read(query.kind, &query.name),
        };
        let name = query.name.as_bstr();
        let is_steady = (before.value, before.stamp) == (after.value, after.stamp);
        if before.value == Value::Unknown {
            (None, Some(format!("it reads {name}, which is no regular file")))
        } else if query.kind == QueryKind::Listing && (!is_steady || self.holds_output(&query.name))
        {
            (None, Some(format!("it lists {name}, where the build writes")))
        } else if is_steady {
            (Some(Fact { query, value: after.value, fingerprint: after.fingerprint() }), None)
        } else {
            let reason = format!("{name} changed while it ran");
            (Some(Fact { query, value: Value::Unknown, fingerprint: 0 }), Some(reason))
        }
    }

    fn holds_output(&self, directory: &[u8]) -> bool {
        let is_there =
            |output: &Vec<u8>| self.own.has(&[directory, b"/", path::split(output).1].concat());
        self.files.outputs.iter().any(is_there)
    }

    /// A checkout or a build directory may lie in one of the system's trees, such as `/usr/src`.
    fn is_systems(&self, file: &[u8]) -> bool {
        (is_installed(file) || file.starts_with(b"/etc/"))
            && self.model.policy().places.enclosing(file).is_none()
    }

    /// A `Sameness` query for each pair of opened paths that have the same content.
    fn sameness_queries(&self, is_minded: fn(&[u8]) -> bool) -> Vec<Query> {
        let (mut by_content, mut queries) = (HashMap::<_, Vec<&[u8]>>::default(), Vec::new());
        for Lookup { query, before, .. } in self.lookups.iter().filter(|it| it.opened) {
            let Some(digest) = before.value.file_digest() else { continue };
            let earlier = by_content.entry(digest).or_default();
            let file = path::from_bytes(&query.name);
            if !earlier.is_empty() && std::fs::read(file).is_ok_and(|text| is_minded(&text)) {
                let pairs = earlier.iter().map(|it| [it, &query.name[..]].join(&0));
                queries.extend(pairs.map(|pair| Query::new(QueryKind::Sameness, pair)));
            }
            earlier.push(&query.name);
        }
        queries
    }
}
