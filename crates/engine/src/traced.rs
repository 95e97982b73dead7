//! Does a command that may be pure: from the store if some earlier run's facts still hold, and
//! otherwise under the tracer.

mod own_files;
mod path_search;
mod recording;
mod search_directory;

pub use search_directory::offers_nothing;

use crate::Outcome;
use crate::job::{Done, Tools};
use crate::journal::Observed;
use crate::reason::command_difference;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_exec::{Exit, Sighting, Streams, Watch};
use hone_graph::{Aspect, Command, Digest, KeyBuilder, Objection, Probe, Purity, Seen, Time, path};
use hone_store::{Candidate, Content, Description, Store, mark};
use recording::Recording;
use std::fs;
use std::sync::Arc;
use std::time::Instant;

/// More reasons than this explain nothing more.
pub const MOST_REASONS: usize = 8;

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
    /// The outputs that a check found to differ.
    pub differing: Vec<Vec<u8>>,
}

impl TracedJob {
    pub fn run(&self, tools: &Tools) -> Done {
        let started = Instant::now();
        let mut done = self.restore_or_trace(tools);
        if let Some(traced) = &mut done.traced {
            traced.only_searches = self.subject.purity.terms().only_searches;
        }
        Done { ms: started.elapsed().as_millis() as u32, ..done }
    }

    fn restore_or_trace(&self, tools: &Tools) -> Done {
        let observe = |input: &Vec<u8>| {
            (Probe::new(Aspect::Content, input), tools.observer.observe(Aspect::Content, input))
        };
        let declared: Vec<_> = self.subject.inputs.iter().map(observe).collect();
        if let Some((input, _)) =
            declared.iter().find(|(_, it)| matches!(it.seen, Seen::Absent | Seen::Unknown))
        {
            let reason =
                format!("its input {} is no file, so it always runs", input.name.as_bstr());
            let traced = Traced { objection: Some(Objection::Opaque(reason)), ..Traced::default() };
            let done = tools.run(&Command::Shell(self.line.clone()), self.streams);
            return Done { traced: Some(Box::new(traced)), ..done };
        }
        let description = self.describe(&declared);
        let key = self.key(&description, &declared);
        let candidates =
            tools.store.iter().flat_map(|store| store.candidates(key)).collect::<Vec<_>>();
        let mut answers = Answers {
            tools,
            only_searches: self.subject.purity.terms().only_searches,
            known: declared.iter().map(|(probe, it)| (probe, *it)).collect(),
        };
        let found = candidates.iter().find_map(|it| Some((it, answers.confirm(it)?)));
        let hit = found.as_ref().map(|found| found.0);

        let misses = match (&tools.store, found) {
            (None, _) => Vec::new(),
            (Some(_), Some(_)) if self.check.is_some() => Vec::new(),
            (Some(store), Some((candidate, read))) => {
                match restore(tools, store, key, candidate, self) {
                    Ok(made) => {
                        let traced = Traced {
                            read,
                            made,
                            results: vec![(key, candidate.id)],
                            ..Traced::default()
                        };
                        let exit =
                            Exit { output: candidate.diagnostics.clone(), ..Exit::default() };
                        return Done {
                            outcome: Outcome::Restored,
                            traced: Some(Box::new(traced)),
                            ..Done::ran(exit, 0)
                        };
                    }
                    Err(error) => vec![format!("its stored result could not be restored: {error}")],
                }
            }
            (Some(_), None) if let Some(newest) = candidates.first() => answers.differences(newest),
            (Some(_), None) if self.is_stage => Vec::new(),
            (Some(store), None) => {
                explain_new_key(store.latest(&self.subject.outputs[0]), &description)
            }
        };

        if self.starts_afresh {
            self.subject
                .outputs
                .iter()
                .for_each(|file| drop(fs::remove_file(path::from_bytes(file))));
        }
        let terms = self.subject.purity.terms();
        let mut recording = Recording::new(&tools.observer, self, &declared);
        let mut variables = terms.variables.clone();
        // Tools would otherwise record whichever link the shell had come through.
        variables.push(("PWD".into(), path::from_bytes(tools.observer.directory()).into()));
        let watch =
            Watch { reads_links: terms.reads_links, see: &mut |access| recording.see(access) };
        let mut done = Done::of_attempt(|| {
            tools.runner.run_traced(&self.line, &variables, self.streams, watch)
        });
        if done.exit.code != 0 {
            let is_wanted = terms.explains_failure && !self.is_stage;
            return Done { traced: is_wanted.then(|| Box::new(recording.abandon())), ..done };
        }

        let (mut traced, candidate) = recording.conclude(&done.exit.output);
        traced.misses = if candidate.is_some() { misses } else { Vec::new() };
        if let (Some(expected), Some(candidate), false) = (&self.check, &candidate, self.is_stage) {
            traced.differing = differing(candidate, hit, expected);
        }
        if let (Some(store), Some(candidate)) = (&tools.store, candidate) {
            traced.results.push((key, candidate.id));
            let kept = store.keep_candidate(key, candidate).and_then(|()| match self.is_stage {
                true => Ok(()),
                false => store.keep_latest(&self.subject.outputs[0], &description),
            });
            done.note = kept.err().map(|error| crate::job::unwritable(store, &error));
        }
        Done { traced: Some(Box::new(traced)), ..done }
    }

    fn describe(&self, declared: &[(Probe, Sighting)]) -> Description {
        let mut command = self.subject.purity.identify(&self.line);
        if !self.subject.response_file.is_empty() {
            command.push(b'\0');
            command.extend(
                fs::read(path::from_bytes(&self.subject.response_file)).unwrap_or_default(),
            );
        }
        let inputs = declared.iter().map(|(probe, it)| (probe.name.clone(), mark(it.seen)));
        Description { command, inputs: inputs.collect() }
    }

    fn key(&self, description: &Description, declared: &[(Probe, Sighting)]) -> Digest {
        KeyBuilder::new("command")
            .with(&description.command)
            .with(self.subject.outputs.join(&0))
            .with(Candidate::id_of(declared.iter().map(|(probe, it)| (probe, it.seen))))
            .finish()
    }
}

impl Traced {
    /// Adds paths that were read where no tracer saw it, at some time after `since`.
    pub fn add_consulted(&mut self, tools: &Tools, paths: Vec<Vec<u8>>, since: Time) {
        for name in paths {
            let sighting = tools.observer.observe(Aspect::Content, &name);
            let seen = if sighting.changed > since { Seen::Unknown } else { sighting.seen };
            let probe = Probe { aspect: Aspect::Content, name };
            self.read.push(Observed { probe, seen, witness: sighting.witness() });
        }
    }
}

/// Candidates share most of their probes, so each is asked once.
struct Answers<'a> {
    tools: &'a Tools,
    only_searches: bool,
    known: HashMap<&'a Probe, Sighting>,
}

impl<'a> Answers<'a> {
    fn ask(&mut self, probe: &'a Probe) -> Sighting {
        *self
            .known
            .entry(probe)
            .or_insert_with(|| self.tools.observer.observe(probe.aspect, &probe.name))
    }

    /// The candidate's facts, if they all hold.
    fn confirm(&mut self, candidate: &'a Candidate) -> Option<Vec<Observed>> {
        let mut facts = Vec::with_capacity(candidate.probes.len());
        for (probe, expected) in &candidate.probes {
            let mut sighting = self.ask(probe);
            if sighting.seen == Seen::Directory
                && *expected == mark(Seen::Absent)
                && self.only_searches
            {
                let names = candidate.probes.iter().map(|(probe, _)| &probe.name[..]);
                offers_nothing(&self.tools.observer, &probe.name, names).then_some(())?;
                sighting = Sighting::of(Seen::Absent);
            }
            (mark(sighting.seen) == *expected).then_some(())?;
            facts.push(Observed {
                probe: probe.clone(),
                seen: sighting.seen,
                witness: sighting.witness(),
            });
        }
        (Candidate::id_of(facts.iter().map(|fact| (&fact.probe, fact.seen))) == candidate.id)
            .then_some(facts)
    }

    fn differences(&mut self, candidate: &'a Candidate) -> Vec<String> {
        let differences = candidate.probes.iter().filter_map(|(probe, expected)| {
            let now = self.ask(probe).seen;
            (mark(now) != *expected)
                .then(|| probe.describe_change(*expected == mark(Seen::Absent), now))
        });
        differences.take(MOST_REASONS).collect()
    }
}

fn restore(
    tools: &Tools,
    store: &Store,
    key: Digest,
    candidate: &Candidate,
    job: &TracedJob,
) -> std::io::Result<Vec<Observed>> {
    let is_ours = |file: &Vec<u8>| {
        job.subject.outputs.contains(file)
            || *file == job.subject.depfile
            || own_files::is_plainly_inside(file)
    };
    if !candidate.outputs.iter().all(|output| is_ours(&output.path)) {
        return Err(std::io::Error::other("it names a file outside the build directory"));
    }
    store.restore_candidate(key, candidate)?;
    own_files::facts_of(&tools.observer, &job.subject, &candidate.outputs)
}

fn explain_new_key(latest: Option<Description>, now: &Description) -> Vec<String> {
    let Some(latest) = latest else {
        return vec!["the store has no result for this output".into()];
    };
    let before: HashMap<_, _> = latest.inputs.iter().map(|(name, mark)| (name, mark)).collect();
    let changed =
        now.inputs.iter().filter(|(name, mark)| before.get(name).is_some_and(|old| *old != mark));
    let reasons: Vec<_> = command_difference(&latest.command, &now.command)
        .into_iter()
        .chain(changed.map(|(name, _)| format!("the content of {} changed", name.as_bstr())))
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
