//! Turns what the tracer sees into facts and outputs.
//!
//! Each path is observed before the command first uses it, and again at the end. So a result is
//! never kept under a content that arrived, or left, while the command ran.

use super::own_files::{self, Change, OwnFiles};
use super::path_search::PathSearch;
use super::{Keyed, Subject, Traced, TracedJob};
use crate::journal::Observed;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_exec::{
    Access, DISTURBED, LOADER_CACHE, Observer, Sighting, ambient_variables, program_loader,
};
use hone_graph::{
    Aspect, Evidence, Objection, Places, Probe, Role, Scope, Seen, Time, is_device, is_installed,
    path,
};
use hone_store::{Candidate, Content, Output, mark};
use std::path::{Path, PathBuf};

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

struct Lookup {
    probe: Probe,
    before: Sighting,
    /// How often it was asked, other than as a step of a search of `PATH`.
    uses: usize,
    opened: bool,
    executed: bool,
}

pub struct Recording<'a> {
    observer: &'a Observer,
    subject: &'a Subject,
    line: &'a [u8],
    /// The places that the line names.
    named: Places,
    began: Time,
    lookups: Vec<Lookup>,
    contents: HashMap<Vec<u8>, usize>,
    others: HashMap<Probe, usize>,
    followed_links: HashSet<PathBuf>,
    own: OwnFiles<'a>,
    search: PathSearch<'a>,
    /// Under `/dev`, `/proc` and `/sys`.
    devices: Vec<Vec<u8>>,
    beyond: Option<&'static str>,
    /// Undeclared outputs that it looked for before it made them.
    vacancies: Vec<Vec<u8>>,
    /// Tracing may have made one of its calls fail.
    pub was_disturbed: bool,
}

impl<'a> Recording<'a> {
    pub(super) fn new(observer: &'a Observer, job: &'a TracedJob, keyed: &Keyed) -> Self {
        let TracedJob { subject, line, is_stage, .. } = job;
        let mut recording = Self {
            observer,
            subject,
            line,
            named: keyed.places.clone(),
            began: keyed.began,
            lookups: Vec::new(),
            contents: HashMap::default(),
            others: HashMap::default(),
            followed_links: HashSet::default(),
            own: OwnFiles::new(subject, observer.directory(), *is_stage),
            search: PathSearch::new(observer.search_path()),
            devices: Vec::new(),
            beyond: None,
            vacancies: Vec::new(),
            was_disturbed: false,
        };
        for (probe, before) in &keyed.declared {
            recording.contents.insert(probe.name.clone(), recording.lookups.len());
            recording.add(probe.clone(), *before);
            recording.lookups.last_mut().into_iter().for_each(|lookup| lookup.uses = 1);
        }
        recording
    }

    pub fn see(&mut self, access: Access<'_>) {
        use Access::*;
        let file = match access {
            Beyond(DISTURBED) => return self.was_disturbed = true,
            Beyond(what) => return self.beyond = self.beyond.or(Some(what)),
            Look(file) | ReadLink(file) | Read(file) | Execute(file) | List(file)
            | Create(file) | Replace(file) | Edit(file) | Append(file) | Remove(file)
            | MakeDirectory(file) => path::tidy(file),
        };
        if self.subject.purity.is_private(&file) {
            return;
        }
        let is_derived = |name: &&[u8]| match access {
            _ if name.is_empty() => false,
            // A step after a link may enter a directory by its full path, which its key lacks.
            Look(_) | MakeDirectory(_) if path::from_bytes(name).is_dir() => {
                self.subject.purity.terms().checkout.is_some()
            }
            _ => {
                self.subject.purity.derives_full_path(self.line, name)
                    && !self.line.contains_str(&file)
            }
        };
        let file =
            path::within(&file, self.observer.directory()).filter(is_derived).unwrap_or(&file);
        if is_device(file) {
            if file.contains_str("/root/") || file.contains_str("/cwd/") {
                self.beyond = Some("reaches files through /proc");
            }
            return self.devices.extend(matches!(access, Read(_)).then(|| file.to_vec()));
        }
        match access {
            // Each library that is opened stands for its own part of this.
            Read(_) if file == LOADER_CACHE => {}
            Look(_) | Read(_) | Execute(_) => self.use_content(file, access),
            // What a command lists in a directory of its own making is its own as well.
            ReadLink(_) | List(_) if self.own.has(file) => {}
            ReadLink(_) => self.ask(Aspect::Link, file),
            List(_) => self.ask(Aspect::Listing, file),
            MakeDirectory(_) if path::from_bytes(file).is_dir() => {
                self.use_content(file, Look(file))
            }
            MakeDirectory(_) => self.own.see_change(file, Change::MakeDirectory),
            Create(_) => self.own.see_change(file, Change::Create),
            Replace(_) => self.own.see_change(file, Change::Replace),
            Edit(_) => self.own.see_change(file, Change::Edit),
            Append(_) => self.own.see_change(file, Change::Append),
            Remove(_) => self.own.see_change(file, Change::Remove),
            Beyond(_) => {}
        }
    }

    pub fn sightings(&self) -> impl Iterator<Item = (&Probe, &Sighting)> {
        self.lookups.iter().map(|lookup| (&lookup.probe, &lookup.before))
    }

    /// Returns whether the command can now run as if for the first time.
    pub fn undo(&self) -> bool {
        self.own.undo() && self.beyond.is_none()
    }

    /// For a command that has failed: only what it looked at.
    pub fn abandon(self) -> Traced {
        let looked_at = self.lookups.into_iter().filter(|it| !self.own.has(&it.probe.name));
        let read =
            looked_at.map(|it| Observed { probe: it.probe, seen: it.before.seen, witness: 0 });
        Traced { read: read.collect(), ..Traced::default() }
    }

    /// For a command that has succeeded. There is a candidate if the result can be kept.
    pub fn conclude(mut self, diagnostics: &[u8]) -> (Traced, Option<Candidate>) {
        let terms = self.subject.purity.terms();
        // A place that the line names is looked for later, and only if the result is to be relocated.
        let directory = self.named.get(Role::Build).is_none().then(|| self.observer.directory());
        let places: Vec<_> = directory
            .into_iter()
            .chain(terms.checkout.as_deref())
            .filter(|it| it.len() > 1)
            .collect();
        self.drop_what_is_no_input(&places);
        let (outputs, names_place) = self.own.collect(&places);
        let names = |wanted: fn(&Lookup) -> bool| {
            self.lookups
                .iter()
                .filter(move |lookup| wanted(lookup))
                .map(|lookup| &lookup.probe.name[..])
        };
        let files = outputs.iter().filter(|output| matches!(output.content, Content::File(..)));
        let review = self.subject.purity.review(&Evidence {
            executed: names(|lookup| lookup.executed).collect(),
            opened: names(|lookup| lookup.opened)
                .chain(self.devices.iter().map(Vec::as_slice))
                .collect(),
            written: files.map(|output| &output.path[..]).collect(),
            printed: !diagnostics.is_empty(),
            began: self.began,
            places: self.named.clone(),
        });
        let mut objection = review.objection;
        if let Some(what) = self.beyond.filter(|_| !matches!(objection, Some(Objection::Opaque(_))))
        {
            objection = Some(Objection::Opaque(format!("it {what}")));
        }
        if matches!(objection, Some(Objection::Opaque(_))) {
            self.lookups.retain(|lookup| lookup.executed);
        }
        self.lookups.retain(|lookup| !review.lists_idly || lookup.probe.aspect != Aspect::Listing);
        objection = objection.or(self.own.objection.take().map(Objection::Unrepeatable));
        objection = objection
            .or(self.was_disturbed.then(|| Objection::Unrepeatable(format!("it {DISTURBED}"))));

        let mut probes = review.probes;
        if probes.contains(&Probe::new(Aspect::Ambient, "")) {
            probes.extend(ambient_variables().iter().map(|name| Probe::new(Aspect::Ambient, name)));
        }
        if names_place
            || places.iter().any(|place| own_files::holds(diagnostics, place))
            || self.spelled_out(&places)
        {
            probes.push(Probe::new(Aspect::Place, ""));
        }
        probes.extend(self.named.to_probes());
        probes.extend((!self.named.is_empty() && !review.is_movable).then(Probe::immovable));
        probes.extend(self.implied_probes(review.records_date));
        probes.extend(review.minds_sameness.into_iter().flat_map(|it| self.sameness_probes(it)));
        let observe = |probe: Probe| Observed {
            seen: self.observer.observe(probe.aspect, &probe.name).seen,
            probe,
            witness: 0,
        };
        let mut read: Vec<_> = probes.into_iter().map(observe).collect();
        let is_vacancy = |output: &&Output| {
            self.vacancies.iter().any(|it| path::split(it).1 == path::split(&output.path).1)
        };
        for output in outputs.iter().filter(|_| terms.minds_existing_files).filter(is_vacancy) {
            read.push(Observed {
                probe: Probe::new(Aspect::Vacancy, &output.path),
                seen: Seen::Absent,
                witness: 0,
            });
        }
        for lookup in std::mem::take(&mut self.lookups) {
            let (fact, reason) = self.confirm(lookup);
            read.extend(fact);
            objection = objection.or(reason.map(Objection::Unrepeatable));
        }

        let made =
            own_files::facts_of(self.observer, self.subject, &outputs).unwrap_or_else(|error| {
                objection
                    .get_or_insert(Objection::Unrepeatable(format!("an output has gone: {error}")));
                Vec::new()
            });
        let candidate = objection.is_none().then(|| Candidate {
            probes: read.iter().map(|fact| (fact.probe.clone(), mark(fact.seen))).collect(),
            id: Candidate::id_of(read.iter().map(|fact| (&fact.probe, fact.seen))),
            outputs,
            diagnostics: diagnostics.to_vec(),
        });
        (Traced { read, made, objection, ..Traced::default() }, candidate)
    }

    fn use_content(&mut self, file: &[u8], access: Access<'_>) {
        let (opens, executes) =
            (matches!(access, Access::Read(_)), matches!(access, Access::Execute(_)));
        if self.own.see_read(file, opens) {
            // Its name says nothing of what it does.
            return self.beyond =
                self.beyond.or(executes.then_some("runs a program that it has made"));
        }
        let index = self.contents.get(file).copied().unwrap_or_else(|| {
            self.contents.insert(file.to_vec(), self.lookups.len());
            self.add(
                Probe::new(Aspect::Content, file),
                self.observer.observe(Aspect::Content, file),
            )
        });
        let Lookup { before, uses, .. } = self.lookups[index];
        if before.seen == Seen::Directory && uses == 0 && !self.subject.purity.terms().only_searches
        {
            self.ask_links_to(path::from_bytes(file), MOST_LINKS);
        }
        let lookup = &mut self.lookups[index];
        let is_program = lookup.before.seen.file_digest().is_some()
            && (executes || matches!(lookup.before.seen, Seen::Executable(_)));
        lookup.uses += 1;
        lookup.opened |= opens;
        if !opens {
            self.search.see(file, index, is_program);
        }
        if executes && is_program && !std::mem::replace(&mut lookup.executed, true) {
            // The kernel opens these itself, unseen.
            match program_loader(path::from_bytes(file)) {
                Some((loader, true)) => self.see(Access::Execute(&loader)),
                Some((loader, false)) => self.see(Access::Look(&loader)),
                None => {}
            }
        }
    }

    /// A command that enters or opens a directory goes on from where the links have led it, and the
    /// paths that it uses there no longer pass through them.
    fn ask_links_to(&mut self, directory: &Path, depth: usize) {
        let checkout = self.subject.purity.terms().checkout.as_deref().map(path::from_bytes);
        for link in directory.ancestors().filter(|_| depth > 0) {
            let Ok(target) = link.read_link() else { continue };
            // Portable commands reach any checkout by one link.
            if (checkout.is_none() || link.canonicalize().ok().as_deref() != checkout)
                && self.followed_links.insert(link.to_owned())
            {
                self.ask(Aspect::Link, path::to_bytes(link));
                self.ask_links_to(&link.with_file_name("").join(target), depth - 1);
            }
        }
    }

    fn ask(&mut self, aspect: Aspect, file: &[u8]) {
        let probe = Probe::new(aspect, file);
        if !self.others.contains_key(&probe) {
            let index = self.add(probe.clone(), self.observer.observe(aspect, file));
            self.lookups[index].uses = 1;
            self.others.insert(probe, index);
        }
    }

    fn add(&mut self, probe: Probe, before: Sighting) -> usize {
        self.lookups.push(Lookup { probe, before, uses: 0, opened: false, executed: false });
        self.lookups.len() - 1
    }

    fn drop_what_is_no_input(&mut self, places: &[&[u8]]) {
        self.search.steps.iter().for_each(|&index| self.lookups[index].uses -= 1);
        let reads_links = self.subject.purity.terms().scope == Scope::All;
        self.lookups.retain(|Lookup { probe, before, uses, opened, .. }| {
            let is_above_us = || {
                let named =
                    self.named.iter().map(|it| &it.path[..]).filter(|it| it.starts_with(b"/"));
                places
                    .iter()
                    .copied()
                    .chain(named)
                    .any(|it| path::within(it, &probe.name).is_some())
            };
            if self.own.has(&probe.name) {
                if *opened && before.seen.file_digest().is_some() {
                    self.own.object_to_update(&probe.name);
                }
                self.vacancies.extend(
                    (probe.aspect == Aspect::Content && before.seen == Seen::Absent)
                        .then(|| probe.name.clone()),
                );
                return false;
            }
            match (probe.aspect, before.seen) {
                (Aspect::Content, Seen::Absent) => *uses > 0,
                (Aspect::Content, Seen::Directory) => !is_above_us(),
                (Aspect::Link, Seen::Absent) => reads_links && !is_above_us(),
                _ => true,
            }
        });
    }

    /// Whether it used a full path that it may have derived from its directory. From elsewhere it
    /// would read another file, of which the facts say nothing.
    fn spelled_out(&self, places: &[&[u8]]) -> bool {
        let climb = |name: &[u8]| name.split_str("/").take_while(|part| *part == b"..").count();
        let height = self.lookups.iter().map(|lookup| climb(&lookup.probe.name)).max().unwrap_or(0);
        let highest =
            (0..height).fold(self.observer.directory(), |it, _| path::split(it).0.unwrap_or(b"/"));
        let is_near = |name: &[u8]| {
            let place = self.subject.purity.terms().places.enclosing(name);
            place.is_none_or(|it| self.named.get(it.role).is_none())
                && places.iter().chain([&highest]).any(|it| path::within(name, it).is_some())
        };
        self.lookups
            .iter()
            .any(|lookup| lookup.before.seen != Seen::Directory && is_near(&lookup.probe.name))
    }

    fn implied_probes(&self, records_date: Option<fn(&[u8]) -> bool>) -> Vec<Probe> {
        let mut probes: Vec<_> =
            self.search.names.iter().map(|name| Probe::new(Aspect::Search, name)).collect();
        let sees_modes = self.subject.purity.terms().scope == Scope::All;
        for Lookup { probe: Probe { name, aspect }, before, executed, opened, .. } in &self.lookups
        {
            let (is_absolute, last) = (name.starts_with(b"/"), path::split(name).1);
            let is_library = *opened && last.contains_str(".so");
            // An archiver or `cp -p` copies a mode. Those of the system's files stay as they are.
            if sees_modes && *opened && before.stamp != 0 && !self.is_systems(name) {
                probes.push(Probe::new(Aspect::Mode, name));
            }
            match before.seen.file_digest() {
                None if *aspect == Aspect::Listing && !self.is_systems(name) => probes.extend(
                    records_date.is_some_and(|it| it(name)).then(|| Probe::new(Aspect::Date, name)),
                ),
                None => {}
                // A driver finds its parts beside its real self.
                Some(_) if *executed => {
                    probes.extend(is_absolute.then(|| Probe::new(Aspect::Search, name)))
                }
                Some(_) if is_library => probes.push(Probe::new(Aspect::Library, last)),
                Some(_) => probes.extend(
                    records_date.is_some_and(|it| it(name)).then(|| Probe::new(Aspect::Date, name)),
                ),
            }
        }
        probes
    }

    /// The fact to keep, and any reason why the result cannot be.
    fn confirm(&self, Lookup { probe, before, .. }: Lookup) -> (Option<Observed>, Option<String>) {
        // Most failed look-ups are the system's. One could mislead only if a package were
        // installed in the microseconds between our look and the command's.
        let after = match before.seen {
            Seen::Absent | Seen::Directory if self.is_systems(&probe.name) => before,
            _ => self.observer.observe(probe.aspect, &probe.name),
        };
        let name = probe.name.as_bstr();
        let is_steady = (before.seen, before.stamp) == (after.seen, after.stamp);
        if before.seen == Seen::Unknown {
            (None, Some(format!("it reads {name}, which is no regular file")))
        } else if probe.aspect == Aspect::Listing && (!is_steady || self.holds_output(&probe.name))
        {
            (None, Some(format!("it lists {name}, where the build writes")))
        } else if is_steady {
            (Some(Observed { probe, seen: after.seen, witness: after.witness() }), None)
        } else {
            let reason = format!("{name} changed while it ran");
            (Some(Observed { probe, seen: Seen::Unknown, witness: 0 }), Some(reason))
        }
    }

    fn holds_output(&self, directory: &[u8]) -> bool {
        let is_there =
            |output: &Vec<u8>| self.own.has(&[directory, b"/", path::split(output).1].concat());
        self.subject.outputs.iter().any(is_there)
    }

    /// A checkout or a build directory may lie in one of the system's trees, such as `/usr/src`.
    fn is_systems(&self, file: &[u8]) -> bool {
        (is_installed(file) || file.starts_with(b"/etc/"))
            && self.subject.purity.terms().places.enclosing(file).is_none()
    }

    /// One for each two paths that it opened and that have the same content.
    fn sameness_probes(&self, is_minded: fn(&[u8]) -> bool) -> Vec<Probe> {
        let (mut by_content, mut probes) = (HashMap::<_, Vec<&[u8]>>::default(), Vec::new());
        for Lookup { probe, before, .. } in self.lookups.iter().filter(|it| it.opened) {
            let Some(digest) = before.seen.file_digest() else { continue };
            let earlier = by_content.entry(digest).or_default();
            let file = path::from_bytes(&probe.name);
            if !earlier.is_empty() && std::fs::read(file).is_ok_and(|text| is_minded(&text)) {
                let pairs = earlier.iter().map(|it| [it, &probe.name[..]].join(&0));
                probes.extend(pairs.map(|pair| Probe::new(Aspect::Sameness, pair)));
            }
            earlier.push(&probe.name);
        }
        probes
    }
}
