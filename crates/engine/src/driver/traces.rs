//! The traces that the journal keeps of actions, and the outputs that those describe.

use super::task::Attempt;
use crate::error::journal_error;
use crate::freshness::{FactChecks, Freshness};
use crate::journal::Trace;
use crate::{Discovered, Event, Run, Workspace};
use foldhash::HashSet;
use hone_base::{Error, OrCannot, path};
use hone_executor::TraceResult;
use hone_graph::{ActionId, Fact, FactSource, QueryKind};
use std::io;
use std::mem::take;

/// Gives an action what its stages read and made, but for the stages' own files.
pub fn merge_stages(attempt: &mut Attempt, trace: &mut TraceResult) {
    let (Some((_, model)), true) = (&attempt.traced, attempt.has_stages) else { return };
    for stage in attempt.stage_traces.drain(..) {
        trace.read.extend(stage.read);
        trace.made.extend(stage.made);
        trace.entries.extend(stage.entries);
        trace.differing.extend(stage.differing);
        trace.uncacheable = trace.uncacheable.take().or(stage.uncacheable);
    }
    let is_kept = |fact: &Fact| path::within(&fact.query.name, &model.policy().scratch).is_none();
    trace.made.retain(is_kept);
    let made: HashSet<_> = trace.made.iter().map(|fact| &fact.query.name).collect();
    let mut seen = HashSet::default();
    trace.read.retain(|fact| {
        is_kept(fact)
            && !made.contains(&fact.query.name)
            && seen.insert((fact.query.clone(), fact.value))
    });
}

/// `settings` name those of hone's own that have shaped the action.
pub fn record(
    workspace: &mut Workspace<'_>,
    freshness: &mut Freshness<'_>,
    id: ActionId,
    settings: &[&str],
    result: Option<&mut TraceResult>,
) -> io::Result<()> {
    let output = workspace.graph.action(id).outputs()[0];
    if result.is_none() && settings.is_empty() {
        return workspace.journal.forget_trace(workspace.graph, output);
    }
    let is_pure = result.as_ref().is_some_and(|it| it.is_pure());
    let (only_searches, mut read, made, entries) = result
        .map(|it| (it.only_searches, take(&mut it.read), take(&mut it.made), take(&mut it.entries)))
        .unwrap_or_default();
    read.retain(|fact| {
        !matches!(
            fact.query.kind,
            QueryKind::Ambient | QueryKind::Vacancy | QueryKind::Origin | QueryKind::Today
        )
    });
    let setting = |name: &&str| workspace.facts.fact(QueryKind::Setting, name.as_bytes());
    read.splice(..0, settings.iter().map(setting));
    let entries: Vec<_> = entries.into_iter().map(Into::into).collect();
    let trace = Trace {
        command_hash: workspace.graph.action(id).command_hash(),
        declared: freshness.declared_checksum(workspace.graph, id),
        is_pure,
        only_searches,
        read: &freshness.checks().intern(workspace, output, &read),
        made: workspace.journal.facts_mut().intern_made(if is_pure { &made } else { &[] }),
        entries: &entries,
    };
    workspace.journal.record_trace(workspace.graph, output, trace)
}

/// Dates the outputs of a pure action as a run would have, which is what opaque actions and Ninja go by.
pub fn redate(
    workspace: &mut Workspace<'_>,
    freshness: &mut Freshness<'_>,
    id: ActionId,
) -> Result<(), Error> {
    let (action, journal) = (workspace.graph.action(id), &mut *workspace.journal);
    let first = action.outputs()[0];
    let (Some(made), Some(&run)) =
        (journal.pure_trace(first).map(|it| it.made), journal.run(first))
    else {
        return Ok(());
    };
    let (started, mut output_time) = (workspace.disk.now(), 0);
    for (&output, file) in action.outputs().iter().zip(action.output_paths()) {
        workspace.disk.touch(file).or_cannot("date", path::from_bytes(file))?;
        output_time =
            output_time.max(freshness.files_mut().stat_again(workspace.graph, output)?.modified());
    }
    for id in journal.facts().chunk(made).to_vec() {
        let fact = journal.facts().fact(id);
        if let (Some(digest), Ok(metadata)) =
            (fact.value.file_digest(), path::from_bytes(fact.name).metadata())
        {
            journal
                .facts_mut()
                .set_fingerprint(id, workspace.facts.vouch(&metadata, digest).fingerprint());
        }
    }
    if journal.facts().has_dates {
        freshness.checks().forget();
    }
    let discovery = run.discovered.map(|_| Discovered { output_time });
    let run = Run { started, time: started, discovered: discovery, ..run };
    let discovered = journal.discovered(first).to_vec();
    journal
        .record_run(workspace.graph, action.outputs(), run, &discovered)
        .map_err(journal_error)?;
    workspace.sink.on_event(&Event::Redated { action, run: &run, discovered: &discovered });
    Ok(())
}

/// An opaque action may change the output of a pure one in place, to strip or sign it. That is no
/// damage to mend, but the pure action must then make the file afresh whenever the opaque one is to run.
#[derive(Default)]
pub struct InPlaceEdits {
    /// The pure actions whose outputs may have been changed, if an opaque action has run.
    candidates: Vec<ActionId>,
    has_run_opaque: bool,
}

impl InPlaceEdits {
    pub fn note_run(&mut self, workspace: &Workspace<'_>, id: ActionId, is_pure: bool) {
        if is_pure {
            self.candidates.push(id);
        } else if workspace.journal.facts().fact_count() > 0 {
            self.has_run_opaque = true;
            let inputs = workspace.graph.action(id).inputs();
            self.candidates.extend(inputs.iter().filter_map(|&it| workspace.graph.producer(it)));
        }
    }

    /// Has each pure action whose outputs were changed go by dates from now on.
    pub fn allow(
        &self,
        workspace: &mut Workspace<'_>,
        checks: &mut FactChecks,
    ) -> Result<(), Error> {
        for &id in self.candidates.iter().filter(|_| self.has_run_opaque) {
            let output = workspace.graph.action(id).outputs()[0];
            let made = workspace.journal.pure_trace(output).map(|it| it.made);
            if made.is_some_and(|it| !checks.chunk_holds(workspace, it)) {
                workspace
                    .journal
                    .record_impurity(workspace.graph, output)
                    .map_err(journal_error)?;
            }
        }
        Ok(())
    }
}
