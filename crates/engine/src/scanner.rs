//! The scanner: walks the graph from the targets, and keeps the plan true as expansions change the graph.

mod rescan;
mod walk;

use crate::freshness::{Freshness, Verdict};
use crate::plan::{Plan, State};
use crate::{Event, Lookahead, Workspace};
use foldhash::HashSet;
use hone_base::Error;
use hone_graph::{ActionId, FileId, Flags, Graph};

/// Differences in duration below this are noise, and should not reorder a build.
const PRIORITY_UNIT_MS: u64 = 50;

pub struct Scanner<'a> {
    plan: Plan,
    freshness: Freshness<'a>,
    /// The targets, and the validations met on the way to them.
    roots: Vec<FileId>,
    /// Files to expand as soon as they are up to date.
    awaited_expansions: HashSet<FileId>,
    expanded: HashSet<FileId>,
    /// Files that were taken for sources, and have since gained a producer.
    misjudged: Vec<FileId>,
    /// Absent until a running build has misjudged a file.
    readers: Option<ReaderIndex>,
}

#[derive(Default)]
struct ReaderIndex {
    /// By file, the actions that read it.
    readers: Vec<Vec<ActionId>>,
    indexed: HashSet<ActionId>,
}

impl<'a> Scanner<'a> {
    pub fn new(graph: &Graph, freshness: Freshness<'a>) -> Self {
        let (mut plan, roots, awaited_expansions, expanded, misjudged, readers) =
            Default::default();
        Plan::grow(&mut plan, graph);
        Self { plan, freshness, roots, awaited_expansions, expanded, misjudged, readers }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn plan_mut(&mut self) -> &mut Plan {
        &mut self.plan
    }

    pub fn freshness(&self) -> &Freshness<'a> {
        &self.freshness
    }

    pub fn freshness_mut(&mut self) -> &mut Freshness<'a> {
        &mut self.freshness
    }

    pub fn scan(
        &mut self,
        workspace: &mut Workspace<'_>,
        targets: &[FileId],
        lookahead: Option<Lookahead>,
    ) -> Result<(), Error> {
        self.freshness.look_at_all(workspace, targets, lookahead);
        self.roots = targets.to_vec();
        self.scan_from(workspace, 0, Vec::new())
    }

    /// Makes room for the files and actions that the graph has gained.
    pub fn grow(&mut self, graph: &Graph) {
        self.freshness.files_mut().grow(graph);
        self.plan.grow(graph);
    }

    /// Decides whether the action must run, as things stand, and announces any change of mind.
    pub fn judge(
        &mut self,
        workspace: &mut Workspace<'_>,
        id: ActionId,
        inputs_are_final: bool,
    ) -> Result<Verdict, Error> {
        let verdict = self.freshness.judge(workspace, id, inputs_are_final)?;
        let runs = matches!(verdict, Verdict::Stale(_));
        if runs != self.plan.is_expected(id) && !workspace.graph.action(id).is(Flags::PHONY) {
            self.set_expected(workspace, id, runs);
            if let (Verdict::Stale(first), true) = (&verdict, workspace.options.explain) {
                for reason in &self.freshness.all_reasons(workspace, id, first.clone()) {
                    workspace
                        .sink
                        .on_event(&Event::Explained { action: workspace.graph.action(id), reason });
                }
            }
        }
        Ok(verdict)
    }

    /// The action's outputs are final: runs the expansions that read them, and frees its waiters.
    pub fn complete(&mut self, workspace: &mut Workspace<'_>, id: ActionId) -> Result<(), Error> {
        self.plan.set_done(id);
        if !self.awaited_expansions.is_empty() {
            let mut amended = Vec::new();
            for output in workspace.graph.action(id).outputs().to_vec() {
                if self.awaited_expansions.remove(&output) {
                    amended.extend(self.expand(workspace, output)?);
                }
            }
            amended.retain(|&id| self.plan.state(id) == State::Waiting);
            amended.iter().for_each(|&id| self.unvisit(workspace, id));
            self.scan_from(workspace, self.roots.len(), amended)?;
        }
        for waiter in self.plan.waiters(id).collect::<Vec<_>>().into_iter().rev() {
            self.plan.end_wait(waiter);
        }
        Ok(())
    }

    /// Gives each action the length of the longest path from it to a target. Each of `actions`
    /// must come before the actions that wait for it.
    pub fn prioritize(&mut self, workspace: &Workspace<'_>, actions: &[ActionId]) {
        let duration = |&id| {
            expected_ms(workspace, id).filter(|_| workspace.options.use_durations).map(u64::from)
        };
        let durations: Vec<_> = actions.iter().map(duration).collect();
        let known = durations.iter().flatten();
        let typical_ms = known.clone().sum::<u64>() / u64::max(known.count() as u64, 1);
        for (&id, ms) in actions.iter().zip(durations).rev() {
            let is_phony = workspace.graph.action(id).is(Flags::PHONY);
            let cost = if is_phony { 0 } else { 1 + ms.unwrap_or(typical_ms) / PRIORITY_UNIT_MS };
            self.plan.set_cost(id, cost);
        }
    }

    fn set_expected(&mut self, workspace: &mut Workspace<'_>, id: ActionId, is_expected: bool) {
        self.plan.set_expected(id, is_expected);
        let action = workspace.graph.action(id);
        let event = match is_expected {
            true => Event::Expected { action, recorded_ms: expected_ms(workspace, id) },
            false => Event::Spared { action },
        };
        workspace.sink.on_event(&event);
    }
}

fn expected_ms(workspace: &Workspace<'_>, id: ActionId) -> Option<u32> {
    let (action, journal) = (workspace.graph.action(id), &workspace.journal);
    let output = action.outputs()[0];
    match action.stage() {
        Some(stage) => {
            let recorded = journal.declared_run(output).map(|run| run.ms);
            recorded.filter(|&ms| ms > 0).or(Some(stage.estimate_ms))
        }
        None => journal.run(output).filter(|run| run.time != 0).map(|run| run.ms),
    }
}
