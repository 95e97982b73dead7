//! Does a command that may be pure: from the store if some earlier run's facts still hold, and
//! otherwise under the tracer.

mod answers;
mod own_files;
mod path_search;
mod recording;
mod relocation;
mod search_directory;
mod task;

pub use search_directory::offers_nothing;
pub use task::Travel;

use crate::Outcome;
use crate::job::{Done, Tools};
use crate::journal::Observed;
use crate::reason::command_difference;
use crate::remote::fetch_placeholders;
use answers::Answers;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_exec::{Exit, Sighting, Streams, Watch};
use hone_graph::{
    Aspect, Command, Digest, KeyBuilder, Objection, Places, Probe, Purity, Seen, Stamp, Time, path,
};
use hone_store::{Candidate, Content, Description, Store, mark};
use recording::Recording;
use relocation::translate;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

/// More reasons than this explain nothing more.
pub const MOST_REASONS: usize = 8;
const ONLY_THE_PLACE: &str = "only its place differs: the store has this result from another checkout or build \
    directory, but it may depend on the path of the build directory or the checkout";

/// An action's files, as its command spells them.
pub struct Subject {
    pub purity: Arc<dyn Purity>,
    /// With aliases expanded.
    pub inputs: Vec<Vec<u8>>,
    pub outputs: Vec<Vec<u8>>,
    /// Each is empty if there is none.
    pub depfile: Vec<u8>,
    pub response_file: Vec<u8>,
}

pub struct TracedJob {
    pub subject: Arc<Subject>,
    pub line: Vec<u8>,
    pub streams: Streams,
    /// A stage need not write its action's outputs.
    pub is_stage: bool,
    /// The outputs are this command's own work, which it must not build on.
    pub starts_afresh: bool,
    /// Run it in any case. It is expected to give these files, if the store knows no better.
    pub check: Option<Vec<(Vec<u8>, Digest)>>,
    pub travel: Travel,
    /// When its stages began, if it has any, and the paths that they read where no tracer saw it.
    pub staged_since: Option<Time>,
    pub consulted: Vec<PathBuf>,
}

/// What is known of a command that has succeeded.
#[derive(Default)]
pub struct Traced {
    pub read: Vec<Observed>,
    pub made: Vec<Observed>,
    /// As in [`hone_graph::Terms`].
    pub only_searches: bool,
    pub objection: Option<Objection>,
    pub results: Vec<(Digest, Digest)>,
    /// Why the store could not give it.
    pub misses: Vec<String>,
    pub missed_by_place: bool,
    /// The outputs that a check found to differ.
    pub differing: Vec<Vec<u8>>,
}

/// A command's declared inputs as they are now, and the key that they give it.
struct Keyed {
    declared: Vec<(Probe, Sighting)>,
    description: Description,
    key: Digest,
    /// The places that it names, which the key lacks.
    places: Places,
    began: Time,
}

impl TracedJob {
    fn restore_or_trace(&self, tools: &Tools) -> Done {
        let keyed = match self.keyed(tools) {
            Ok(keyed) => keyed,
            Err(reason) => {
                let traced =
                    Traced { objection: Some(Objection::Opaque(reason)), ..Traced::default() };
                let done = tools.run(&Command::Shell(self.line.clone()), self.streams);
                return Done { traced: Some(Box::new(traced)), ..done };
            }
        };
        let Some(store) = &tools.store else { return self.trace(tools, keyed, None, Vec::new()) };
        let (candidates, mut answers) = (store.candidates(keyed.key), self.answers(tools, &keyed));
        let mut own = candidates.iter().filter(|it| keyed.is_local(&it.probes));
        let found = own.clone().find_map(|it| Some((it, answers.confirm(&it.probes, it.id)?)));
        let hit = found.as_ref().map(|found| found.0);
        let unrestorable =
            |error| vec![format!("its stored result could not be restored: {error}")];
        let misses = match found {
            Some(_) if self.check.is_some() => Vec::new(),
            Some((candidate, read)) => match self.restore(tools, store, keyed.key, candidate, read)
            {
                Ok(done) => return done,
                Err(error) => unrestorable(error),
            },
            None if self.check.is_none()
                && let Some((candidate, found)) =
                    self.first_elsewhere(tools, &keyed, &candidates) =>
            {
                let moved = self.relocated(tools, store, candidate, &found);
                match moved.map(|it| self.restore_relocated(tools, store, &keyed, &it, found)) {
                    Some(Ok(done)) => return done,
                    Some(Err(error)) => unrestorable(error),
                    None => vec![ONLY_THE_PLACE.into()],
                }
            }
            None if let Some(newest) = own.next().or(candidates.first())
                && let Some((_, probes)) = translate(&newest.probes, &keyed.places) =>
            {
                self.answers(tools, &keyed).differences(&probes)
            }
            None if self.is_stage => Vec::new(),
            None => explain_new_key(store.latest(&self.first_output()), &keyed),
        };
        self.trace(tools, keyed, hit, misses)
    }

    fn keyed(&self, tools: &Tools) -> Result<Keyed, String> {
        let observe = |input: &Vec<u8>| {
            (Probe::new(Aspect::Content, input), tools.observer.observe(Aspect::Content, input))
        };
        let declared: Vec<_> = self.subject.inputs.iter().map(observe).collect();
        if let Some((input, _)) =
            declared.iter().find(|(_, it)| matches!(it.seen, Seen::Absent | Seen::Unknown))
        {
            return Err(format!(
                "its input {} is no file, so it always runs",
                input.name.as_bstr()
            ));
        }
        let (purity, file) = (&self.subject.purity, path::from_bytes(&self.subject.response_file));
        let response =
            (!self.subject.response_file.is_empty()).then(|| fs::read(file).unwrap_or_default());
        let (all, command) =
            (&purity.terms().places, purity.identify(&self.line, response.as_deref()));
        let outputs: Vec<_> = self.subject.outputs.iter().map(|it| all.anonymize(it)).collect();
        let inputs: Vec<_> = declared
            .iter()
            .map(|(probe, it)| (Probe::new(Aspect::Content, all.anonymize(&probe.name)), it.seen))
            .collect();
        let key = KeyBuilder::new("command")
            .with(&command)
            .with(outputs.join(&0))
            .with(Candidate::id_of(inputs.iter().map(|(probe, seen)| (probe, *seen))))
            .finish();
        let names = inputs.iter().map(|it| &it.0.name[..]).chain(outputs.iter().map(|it| &it[..]));
        let places = all.marked_in(&names.chain([&command[..]]).collect::<Vec<_>>());
        let inputs = inputs.into_iter().map(|(probe, seen)| (probe.name, mark(seen))).collect();
        Ok(Keyed {
            declared,
            description: Description { command, inputs },
            key,
            places,
            began: Stamp::now(),
        })
    }

    fn answers<'a>(&self, tools: &'a Tools, keyed: &'a Keyed) -> Answers<'a> {
        Answers::new(tools, self.subject.purity.terms().only_searches, &keyed.declared)
    }

    fn restore(
        &self,
        tools: &Tools,
        store: &Store,
        key: Digest,
        candidate: &Candidate,
        read: Vec<Observed>,
    ) -> std::io::Result<Done> {
        self.put_in_place(store, key, candidate)?;
        self.share(tools, key, candidate);
        self.restored(tools, key, candidate, read)
    }

    fn put_in_place(
        &self,
        store: &Store,
        key: Digest,
        candidate: &Candidate,
    ) -> std::io::Result<()> {
        let is_ours = |file: &Vec<u8>| {
            self.subject.outputs.contains(file)
                || *file == self.subject.depfile
                || own_files::is_plainly_inside(file)
        };
        if !candidate.outputs.iter().all(|output| is_ours(&output.path)) {
            return Err(std::io::Error::other("it names a file outside the build directory"));
        }
        store.restore_candidate(key, candidate)
    }

    /// For a candidate whose outputs have been put in place.
    fn restored(
        &self,
        tools: &Tools,
        key: Digest,
        candidate: &Candidate,
        read: Vec<Observed>,
    ) -> std::io::Result<Done> {
        let made = own_files::facts_of(&tools.observer, &self.subject, &candidate.outputs)?;
        let traced = Traced { read, made, results: vec![(key, candidate.id)], ..Traced::default() };
        let exit = Exit { output: candidate.diagnostics.clone(), ..Exit::default() };
        Ok(Done {
            outcome: Outcome::Restored,
            traced: Some(Box::new(traced)),
            ..Done::ran(exit, 0)
        })
    }

    fn trace(
        &self,
        tools: &Tools,
        mut keyed: Keyed,
        hit: Option<&Candidate>,
        misses: Vec<String>,
    ) -> Done {
        let terms = self.subject.purity.terms();
        let mut variables = terms.variables.clone();
        // Tools would otherwise record whichever link the shell had come through.
        variables.push(("PWD".into(), path::from_bytes(tools.observer.directory()).into()));
        // Opaque commands may get another, and facts are checked against this one.
        variables.extend(std::env::var_os("PATH").map(|it| ("PATH".into(), it)));
        let mut stayed = placeholders(keyed.declared.iter().map(|(probe, it)| (probe, it)));
        let mut was_disturbed = false;
        let (recording, mut done) = loop {
            if !stayed.is_empty() {
                let Some(Ok(again)) = fetch_placeholders(tools, &stayed).then(|| self.keyed(tools))
                else {
                    return Done::lost();
                };
                keyed = again;
            }
            if self.starts_afresh {
                self.remove_outputs();
            }
            let mut recording = Recording::new(&tools.observer, self, &keyed);
            let watch = Watch { scope: terms.scope, see: &mut |access| recording.see(access) };
            let done = tools
                .attempt(|| tools.runner.run_traced(&self.line, &variables, self.streams, watch));
            // It has met an object that it does not declare, and that is still on the server.
            stayed = placeholders(recording.sightings());
            if done.exit.code == Exit::INTERRUPTED || tools.stopping.is_cancelled() {
                break (recording, done);
            } else if !stayed.is_empty() {
                continue;
            } else if !recording.was_disturbed {
                break (recording, done);
            }
            // Once may be chance. After twice, only a run with no tracer is sure to be right.
            if !recording.undo() || std::mem::replace(&mut was_disturbed, true) {
                if self.starts_afresh {
                    self.remove_outputs();
                }
                break (recording, tools.run(&Command::Shell(self.line.clone()), self.streams));
            }
        };
        if done.exit.code != 0 {
            let is_wanted = terms.explains_failure && !self.is_stage;
            return Done { traced: is_wanted.then(|| Box::new(recording.abandon())), ..done };
        }

        let (mut traced, candidate) = recording.conclude(&done.exit.output);
        traced.misses = if candidate.is_some() { misses } else { Vec::new() };
        traced.missed_by_place = traced.misses == [ONLY_THE_PLACE];
        if let (Some(expected), Some(candidate), false) = (&self.check, &candidate, self.is_stage) {
            traced.differing = differing(candidate, hit, expected);
        }
        if let Some(candidate) = candidate {
            self.share(tools, keyed.key, &candidate);
            traced.results.extend(tools.store.is_some().then_some((keyed.key, candidate.id)));
            done.note = self.keep(tools, &keyed, candidate);
        }
        Done { traced: Some(Box::new(traced)), ..done }
    }

    /// Returns a note if the store cannot be written.
    fn keep(&self, tools: &Tools, keyed: &Keyed, candidate: Candidate) -> Option<String> {
        let store = tools.store.as_ref()?;
        let kept = store.keep_candidate(keyed.key, candidate).and_then(|()| match self.is_stage {
            true => Ok(()),
            false => store.keep_latest(&self.first_output(), &keyed.description),
        });
        kept.err().map(|error| crate::job::unwritable(store, &error))
    }

    fn remove_outputs(&self) {
        self.subject.outputs.iter().for_each(|file| drop(fs::remove_file(path::from_bytes(file))));
    }

    /// Its name in any checkout.
    fn first_output(&self) -> Vec<u8> {
        self.subject.purity.terms().places.anonymize(&self.subject.outputs[0]).into_owned()
    }
}

impl Traced {
    fn add_consulted(&mut self, tools: &Tools, paths: &[PathBuf], since: Time) {
        if paths.is_empty() {
            let reason = "its stages did not say what they read";
            self.objection.get_or_insert(Objection::Unrepeatable(reason.into()));
        }
        for name in paths.iter().map(|it| path::tidy(path::to_bytes(it)).into_owned()) {
            let sighting = tools.observer.observe(Aspect::Content, &name);
            let seen = if sighting.changed > since { Seen::Unknown } else { sighting.seen };
            let probe = Probe { aspect: Aspect::Content, name };
            self.read.push(Observed { probe, seen, witness: sighting.witness() });
        }
    }
}

/// A placeholder has a digest, and no stamp.
fn placeholders<'a>(sightings: impl Iterator<Item = (&'a Probe, &'a Sighting)>) -> Vec<PathBuf> {
    let stayed = sightings.filter(|(_, it)| it.stamp == 0 && it.seen.file_digest().is_some());
    stayed.map(|(probe, _)| path::from_bytes(&probe.name).to_owned()).collect()
}

fn explain_new_key(latest: Option<Description>, keyed: &Keyed) -> Vec<String> {
    let now = &keyed.description;
    let Some(latest) = latest else {
        return vec!["the store has no result for this output".into()];
    };
    let before: HashMap<_, _> = latest.inputs.iter().map(|(name, mark)| (name, mark)).collect();
    let changed = now.inputs.iter().zip(&keyed.declared);
    let changed =
        changed.filter(|((name, mark), _)| before.get(name).is_some_and(|old| *old != mark));
    let reasons: Vec<_> = command_difference(&latest.command, &now.command)
        .into_iter()
        .chain(
            changed
                .map(|(_, (input, _))| format!("the content of {} changed", input.name.as_bstr())),
        )
        .take(MOST_REASONS)
        .collect();
    match reasons[..] {
        [] if latest.inputs != now.inputs => vec!["it declares other inputs".into()],
        [] => vec!["its result has left the store".into()],
        _ => reasons,
    }
}

fn differing(
    fresh: &Candidate,
    stored: Option<&Candidate>,
    expected: &[(Vec<u8>, Digest)],
) -> Vec<Vec<u8>> {
    let files = |candidate: &Candidate| {
        let file = |output: &hone_store::Output| match output.content {
            Content::File(digest, _) => Some((output.path.clone(), digest)),
            _ => None,
        };
        candidate.outputs.iter().filter_map(file).collect::<Vec<_>>()
    };
    let (fresh, expected) = (files(fresh), stored.map_or_else(|| expected.to_vec(), files));
    expected.into_iter().filter(|file| !fresh.contains(file)).map(|(name, _)| name).collect()
}
