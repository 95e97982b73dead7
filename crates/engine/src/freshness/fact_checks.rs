//! Checks the facts in the journal, each at most once until some command has run.

use super::FileStates;
use super::searches::{self, MissingEntries, Searches};
use crate::Workspace;
use crate::journal::{ChunkId, FactId, FactRef, Facts, Trace};
use bstr::ByteSlice;
use hone_executor::{Directories, FactReader, MAX_REASONS, has_none_of};
use hone_graph::{Fact, FileId, Query, QueryKind, Value};
use hone_os::{Found, fill_in_parallel};

#[derive(Default)]
pub struct FactChecks {
    facts: Answers,
    chunks: Answers,
    searches: Searches,
    /// Those above the failed look-ups that have been recorded. They only choose how those are held.
    directories: Directories,
    /// The searches that have been recorded without a fingerprint.
    new_searches: Vec<FactId>,
    /// The chunks whose digests the executor has been given.
    lent: foldhash::HashSet<ChunkId>,
}

/// By id, whether something holds. All can be forgotten at once, at no cost.
#[derive(Default)]
struct Answers {
    /// Each is `2 * (epoch + 1)` for the epoch of its check, plus one if the fact holds.
    answers: Vec<u32>,
    epoch: u32,
}

impl Answers {
    fn get(&self, id: u32) -> Option<bool> {
        let answer = self.answers.get(id as usize).filter(|&&it| it / 2 == self.epoch + 1)?;
        Some(answer % 2 == 1)
    }

    fn set(&mut self, id: u32, holds: bool) -> bool {
        if self.answers.len() <= id as usize {
            self.answers.resize((id as usize + 1).next_multiple_of(1024), 0);
        }
        self.answers[id as usize] = 2 * (self.epoch + 1) + u32::from(holds);
        holds
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Glance {
    None,
    Holds,
    /// It takes a look of its own.
    Open,
}

impl FactChecks {
    /// A command may have changed any file, named in the graph or not.
    pub fn forget(&mut self) {
        self.facts.epoch += 1;
        self.chunks.epoch += 1;
        self.searches = Searches::default();
    }

    /// Checks the facts of the actions that make these files, on all cores at once.
    pub fn check_all(
        &mut self,
        workspace: &mut Workspace<'_>,
        files: &FileStates<'_>,
        outputs: &[FileId],
    ) {
        let facts = workspace.journal.facts();
        let (mut states, mut seen) =
            (vec![Glance::None; facts.fact_count()], vec![false; facts.chunk_count()]);
        let (mut open, mut open_chunks) = (Vec::new(), Vec::new());
        for chunk in
            outputs.iter().filter_map(|&it| workspace.journal.trace(it)).flat_map(Trace::chunks)
        {
            if std::mem::replace(&mut seen[chunk as usize], true) {
                continue;
            }
            let mut holds = true;
            for &id in facts.chunk(chunk) {
                let state = &mut states[id as usize];
                if *state == Glance::Holds {
                    continue;
                } else if *state == Glance::None && self.holds_at_a_glance(workspace, files, id) {
                    *state = Glance::Holds;
                } else {
                    open.extend(
                        (std::mem::replace(state, Glance::Open) == Glance::None).then_some(id),
                    );
                    holds = false;
                }
            }
            match holds {
                true => _ = self.chunks.set(chunk, true),
                false => open_chunks.push(chunk),
            }
        }
        open.sort_unstable();
        self.check_in_parallel(workspace, open, true);
        for chunk in open_chunks {
            let mut facts = workspace.journal.facts().chunk(chunk).iter();
            let holds = facts.all(|&id| self.facts.get(id) == Some(true));
            self.chunks.set(chunk, holds);
        }
    }

    /// Nearly all facts are answered by the look that the graph's files and the directories get.
    fn holds_at_a_glance(
        &mut self,
        workspace: &Workspace<'_>,
        files: &FileStates<'_>,
        id: FactId,
    ) -> bool {
        let facts = workspace.journal.facts();
        let fact = facts.fact(id);
        let now = match fact.directories {
            Some(directories) => self.searches.look_at(facts, directories),
            None if fact.kind == QueryKind::Content && fact.value.file_digest().is_some() => {
                match workspace.graph.find(fact.name).map(|it| files.found(it)) {
                    Some(Found::File(_, fingerprint)) => fingerprint,
                    _ => 0,
                }
            }
            None => 0,
        };
        now != 0 && now == fact.fingerprint && self.facts.set(id, true)
    }

    /// Gives the searches that this build has recorded their fingerprints, which the next would have to wait for.
    pub fn check_new_searches(&mut self, workspace: &mut Workspace<'_>) {
        let (facts, ids) = (workspace.journal.facts(), std::mem::take(&mut self.new_searches));
        self.forget();
        ids.iter()
            .filter_map(|&id| facts.fact(id).directories)
            .for_each(|it| _ = self.searches.look_at(facts, it));
        self.check_in_parallel(workspace, ids, false);
    }

    /// With `are_all`, no search that is left out will want to know how its directories used to be.
    fn check_in_parallel(
        &mut self,
        workspace: &mut Workspace<'_>,
        ids: Vec<FactId>,
        are_all: bool,
    ) {
        let (facts, reader) = (workspace.journal.facts(), workspace.facts);
        let mut answers: Vec<_> = ids.into_iter().map(|id| (id, None)).collect();
        fill_in_parallel(&mut answers, |missing, _, (id, answer)| {
            *answer = recheck((facts, reader), &self.searches, *id, missing);
        });
        for (id, fingerprint) in answers {
            self.note_check(workspace, id, fingerprint);
        }
        let facts = workspace.journal.facts_mut();
        for (id, fingerprint) in self.searches.fingerprints() {
            if are_all || facts.fact(id).fingerprint == 0 {
                facts.set_fingerprint(id, fingerprint);
            }
        }
    }

    /// Adds what the action that makes `output` has read to the journal's facts.
    pub fn intern(
        &mut self,
        workspace: &mut Workspace<'_>,
        output: FileId,
        read: &[Fact],
    ) -> Vec<ChunkId> {
        let old: Vec<_> =
            workspace.journal.trace(output).into_iter().flat_map(Trace::chunks).collect();
        workspace.journal.facts_mut().index_chunks(&old);
        let (facts, here) = (workspace.journal.facts_mut(), workspace.facts.directory());
        let first = facts.fact_count() as FactId;
        let chunks =
            facts.intern_read(read, |file| searches::split(file, here, &mut self.directories));
        let added = first..facts.fact_count() as FactId;
        self.new_searches.extend(added.filter(|&id| facts.fact(id).directories.is_some()));
        chunks
    }

    /// Spares the action that makes `output` reading again the files that it read last time.
    pub fn lend_digests(&mut self, workspace: &Workspace<'_>, output: FileId) {
        let (facts, trace) = (workspace.journal.facts(), workspace.journal.trace(output));
        let chunks = trace.into_iter().flat_map(Trace::chunks).filter(|&it| self.lent.insert(it));
        for fact in chunks.flat_map(|it| facts.chunk(it)).map(|&id| facts.fact(id)) {
            if let (QueryKind::Content, Some(digest), 1..) =
                (fact.kind, fact.value.file_digest(), fact.fingerprint)
            {
                workspace.facts.digests.vouch(fact.fingerprint, digest);
            }
        }
    }

    /// Whether all the facts of the action that makes `output` hold, or fail to do so harmlessly.
    pub fn trace_holds(&mut self, workspace: &mut Workspace<'_>, output: FileId) -> bool {
        let trace = workspace.journal.trace(output).into_iter().flat_map(Trace::chunks);
        let open: Vec<_> = trace.filter(|&it| self.chunks.get(it) != Some(true)).collect();
        let mut failed = Vec::new();
        for chunk in open {
            if self.chunk_holds(workspace, chunk) {
                continue;
            }
            for id in workspace.journal.facts().chunk(chunk).to_vec() {
                match self.fact_holds(workspace, id) {
                    true => {}
                    false if workspace.journal.facts().fact(id).directories.is_some() => {
                        failed.push(id)
                    }
                    false => return false,
                }
            }
        }
        failed.is_empty() || are_harmless(workspace, output, &failed)
    }

    pub fn chunk_holds(&mut self, workspace: &mut Workspace<'_>, chunk: ChunkId) -> bool {
        self.chunks.get(chunk).unwrap_or_else(|| {
            let holds = (0..workspace.journal.facts().chunk(chunk).len()).all(|index| {
                let fact = workspace.journal.facts().chunk(chunk)[index];
                self.fact_holds(workspace, fact)
            });
            self.chunks.set(chunk, holds)
        })
    }

    /// Each fact of the action that makes `output` that no longer holds, in words.
    pub fn describe_changes(
        &mut self,
        workspace: &mut Workspace<'_>,
        output: FileId,
    ) -> Vec<String> {
        let Some(trace) = workspace.journal.trace(output) else { return Vec::new() };
        let (made, mut reasons) = (trace.made, Vec::new());
        for chunk in trace.chunks().collect::<Vec<_>>() {
            for id in workspace.journal.facts().chunk(chunk).to_vec() {
                if reasons.len() == MAX_REASONS || self.fact_holds(workspace, id) {
                    continue;
                }
                let fact = workspace.journal.facts().fact(id);
                let Some((name, now)) = changes(workspace, id).next() else { continue };
                let name = name.as_bstr();
                let reason = workspace.respell(match fact.value {
                    _ if chunk == made && now == Value::Absent => {
                        format!("output {name} doesn't exist")
                    }
                    _ if chunk == made => format!("output {name} was changed by something else"),
                    Value::Unknown => format!("{name} changed while it was being read"),
                    value => {
                        Query::new(fact.kind, name).describe_change(value == Value::Absent, now)
                    }
                });
                reasons.extend((!reasons.contains(&reason)).then_some(reason));
            }
        }
        reasons
    }

    fn fact_holds(&mut self, workspace: &mut Workspace<'_>, id: FactId) -> bool {
        self.facts.get(id).unwrap_or_else(|| {
            let facts = workspace.journal.facts();
            let directories = facts.fact(id).directories;
            directories.into_iter().for_each(|it| _ = self.searches.look_at(facts, it));
            let missing = &mut MissingEntries::default();
            match recheck((facts, workspace.facts), &self.searches, id, missing) {
                // A search keeps the fingerprint that agrees with those of its directories.
                answer if directories.is_some() => self.facts.set(id, answer.is_some()),
                answer => self.note_check(workspace, id, answer),
            }
        })
    }

    fn note_check(
        &mut self,
        workspace: &mut Workspace<'_>,
        id: FactId,
        fingerprint: Option<u64>,
    ) -> bool {
        fingerprint
            .into_iter()
            .for_each(|it| workspace.journal.facts_mut().set_fingerprint(id, it));
        self.facts.set(id, fingerprint.is_some())
    }
}

fn recheck<'a>(
    (facts, reader): (&'a Facts, &FactReader),
    searches: &Searches,
    id: FactId,
    missing: &mut MissingEntries<'a>,
) -> Option<u64> {
    let fact @ FactRef { kind, name, value, directories, fingerprint } = facts.fact(id);
    match directories {
        Some(directories) => searches.recheck((facts, reader), fact, directories, missing),
        None => reader.recheck(kind, name, value, fingerprint, &mut Directories::default()),
    }
}

/// For a fact that no longer holds, each name that is to blame and its value now.
fn changes(workspace: &Workspace<'_>, id: FactId) -> impl Iterator<Item = (Vec<u8>, Value)> {
    let facts = workspace.journal.facts();
    let fact = facts.fact(id);
    facts.paths(id).into_iter().filter_map(move |name| {
        let now = workspace.facts.read(fact.kind, &name).value;
        (fact.directories.is_none() || now != Value::Absent).then_some((name, now))
    })
}

/// Whether searches that no longer hold have only found directories that have since been made, with nothing in them to find.
fn are_harmless(workspace: &Workspace<'_>, output: FileId, searches: &[FactId]) -> bool {
    let (facts, trace) = (workspace.journal.facts(), workspace.journal.trace(output));
    let Some(trace) = trace.filter(|it| it.only_searches) else { return false };
    let read = trace.read.iter().flat_map(|&chunk| facts.chunk(chunk));
    let names: Vec<_> = read.flat_map(|&id| facts.paths(id)).collect();
    let mut found = searches.iter().flat_map(|&id| changes(workspace, id));
    found.all(|(it, _)| has_none_of(workspace.facts, &it, names.iter().map(Vec::as_slice)))
}
