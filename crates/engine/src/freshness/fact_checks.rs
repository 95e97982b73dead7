//! Checks the facts in the journal, each at most once until some command has run.

use crate::Workspace;
use crate::journal::{ChunkId, FactId, Trace};
use bstr::ByteSlice;
use hone_executor::{Directories, MAX_REASONS, has_none_of};
use hone_graph::{FileId, Query, QueryKind, Value};
use hone_os::fill_in_parallel;

#[derive(Default)]
pub struct FactChecks {
    facts: Answers,
    chunks: Answers,
    directories: Directories,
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
        self.answers.resize(self.answers.len().max(id as usize + 1), 0);
        self.answers[id as usize] = 2 * (self.epoch + 1) + u32::from(holds);
        holds
    }
}

impl FactChecks {
    /// A command may have changed any file, named in the graph or not.
    pub fn forget(&mut self) {
        self.facts.epoch += 1;
        self.chunks.epoch += 1;
        self.directories = Directories::default();
    }

    /// Checks the facts of the actions that make these files, on all cores at once.
    pub fn check_all(&mut self, workspace: &mut Workspace<'_>, outputs: &[FileId]) {
        let (facts, reader) = (workspace.journal.facts(), workspace.facts);
        let (mut seen, mut wanted) =
            (vec![false; facts.chunk_count()], vec![false; facts.fact_count()]);
        for chunk in
            outputs.iter().filter_map(|&it| workspace.journal.trace(it)).flat_map(Trace::chunks)
        {
            if !std::mem::replace(&mut seen[chunk as usize], true) {
                facts.chunk(chunk).iter().for_each(|&fact| wanted[fact as usize] = true);
            }
        }
        let mut answers: Vec<_> =
            (0..).zip(wanted).filter(|it| it.1).map(|it| (it.0, None)).collect();
        fill_in_parallel(&mut answers, |directories: &mut Directories, _, (id, answer)| {
            let fact = facts.fact(*id);
            *answer =
                reader.recheck(fact.kind, fact.name, fact.value, fact.fingerprint, directories);
        });
        for (id, fingerprint) in answers {
            self.note_check(workspace, id, fingerprint);
        }
    }

    /// Whether all the facts of the action that makes `output` hold, or fail to do so harmlessly.
    pub fn trace_holds(&mut self, workspace: &mut Workspace<'_>, output: FileId) -> bool {
        let mut position = 0;
        while let Some(chunk) =
            workspace.journal.trace(output).and_then(|it| it.chunks().nth(position))
        {
            if !self.chunk_holds(workspace, chunk) {
                let mut facts = workspace.journal.facts().chunk(chunk).to_vec().into_iter();
                if !facts
                    .all(|it| self.fact_holds(workspace, it) || is_harmless(workspace, output, it))
                {
                    return false;
                }
            }
            position += 1;
        }
        true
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
        let Some(trace) = workspace.journal.trace(output).cloned() else { return Vec::new() };
        let mut reasons = Vec::new();
        for chunk in trace.chunks() {
            for id in workspace.journal.facts().chunk(chunk).to_vec() {
                if reasons.len() == MAX_REASONS || self.fact_holds(workspace, id) {
                    continue;
                }
                let fact = workspace.journal.facts().fact(id);
                let (name, now) =
                    (fact.name.as_bstr(), workspace.facts.read(fact.kind, fact.name).value);
                let reason = workspace.respell(match fact.value {
                    _ if chunk == trace.made && now == Value::Absent => {
                        format!("output {name} doesn't exist")
                    }
                    _ if chunk == trace.made => {
                        format!("output {name} was changed by something else")
                    }
                    Value::Unknown => format!("{name} changed while it was being read"),
                    value => Query::new(fact.kind, fact.name)
                        .describe_change(value == Value::Absent, now),
                });
                reasons.extend((!reasons.contains(&reason)).then_some(reason));
            }
        }
        reasons
    }

    fn fact_holds(&mut self, workspace: &mut Workspace<'_>, id: FactId) -> bool {
        self.facts.get(id).unwrap_or_else(|| {
            let fact = workspace.journal.facts().fact(id);
            let (reader, directories) = (workspace.facts, &mut self.directories);
            let fingerprint =
                reader.recheck(fact.kind, fact.name, fact.value, fact.fingerprint, directories);
            self.note_check(workspace, id, fingerprint)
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

/// Whether a fact that no longer holds is only a search directory that has since been made, with nothing in it to find.
fn is_harmless(workspace: &Workspace<'_>, output: FileId, id: FactId) -> bool {
    let facts = workspace.journal.facts();
    let fact = facts.fact(id);
    let was_skipped = (fact.kind, fact.value) == (QueryKind::Content, Value::Absent);
    let trace = workspace.journal.trace(output).filter(|trace| was_skipped && trace.only_searches);
    let Some(trace) = trace else { return false };
    let read = trace.read.iter().flat_map(|&chunk| facts.chunk(chunk));
    has_none_of(workspace.facts, fact.name, read.map(|&id| facts.fact(id).name))
}
