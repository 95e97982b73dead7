//! Whether an action is out of date. An opaque action goes by dates, and a traced one by its facts.

mod by_content;
mod by_date;
mod fact_checks;
mod file_states;
mod reason;
mod searches;

pub use fact_checks::FactChecks;
pub use file_states::{FileStates, Status, is_source, links};
pub use reason::Reason;

use crate::{Journal, Lookahead, Workspace};
use file_states::Dates;
use foldhash::{HashMap, HashSet};
use hone_base::Error;
use hone_graph::{Action, ActionId, Discovery, FileId, Flags, Graph, Listed};
use hone_os::Found;

pub enum Verdict {
    Stale(Reason),
    /// With the dates of the action's newest inputs.
    Current(Dates),
    /// The action would give the same files, but one before it has run. Its outputs need new dates,
    /// for the sake of later actions that go by dates.
    Redate,
}

pub struct Freshness<'a> {
    files: FileStates<'a>,
    checks: FactChecks,
    /// The actions whose discovered inputs are not to be trusted, and why.
    distrusted: HashMap<ActionId, Reason>,
    /// The inputs read from depfiles that stay on disk.
    listed: HashMap<ActionId, Vec<FileId>>,
    /// For each alias, a checksum of the names that it stands for.
    aliases: HashMap<ActionId, u64>,
    targets: Vec<FileId>,
    /// What the targets stand for. It is worked out when it is first needed.
    wanted: Option<HashSet<FileId>>,
}

impl<'a> Freshness<'a> {
    pub fn new(workspace: &Workspace<'a>) -> Self {
        let files = FileStates::new(workspace.disk, workspace.options.adopts_sources);
        let (checks, distrusted, listed, aliases, targets, wanted) = Default::default();
        Self { files, checks, distrusted, listed, aliases, targets, wanted }
    }

    pub fn files(&self) -> &FileStates<'a> {
        &self.files
    }

    pub fn files_mut(&mut self) -> &mut FileStates<'a> {
        &mut self.files
    }

    pub fn checks(&mut self) -> &mut FactChecks {
        &mut self.checks
    }

    /// Looks at every file and checks every fact that a scan will meet, on all cores at once.
    pub fn look_at_all(
        &mut self,
        workspace: &mut Workspace<'_>,
        targets: &[FileId],
        lookahead: Option<Lookahead>,
    ) {
        self.targets = targets.to_vec();
        let graph = &*workspace.graph;
        let (mut wanted, mut seen) =
            (vec![false; graph.file_count()], vec![false; graph.action_count()]);
        let mut stack = Vec::new();
        let mut want = |files: &[FileId], stack: &mut Vec<ActionId>| {
            for &file in files {
                if !std::mem::replace(&mut wanted[file.index()], true) {
                    let producer = graph.producer(file);
                    stack.extend(
                        producer.filter(|id| !std::mem::replace(&mut seen[id.index()], true)),
                    );
                }
            }
        };
        want(targets, &mut stack);
        while let Some(action) = stack.pop().map(|id| graph.action(id)) {
            let discovered = self.discovered(workspace.journal, action);
            for files in [action.outputs(), action.inputs(), action.validations(), discovered] {
                want(files, &mut stack);
            }
        }
        // Files that were declared together tend to lie together.
        let files = graph.file_ids().filter(|file| wanted[file.index()]);
        self.files.stat_all(graph, files, lookahead.map(Lookahead::finish).unwrap_or_default());
        if workspace.journal.facts().fact_count() > 0 {
            let outputs =
                graph.actions().filter(|it| seen[it.id.index()]).map(|it| it.outputs()[0]);
            // An action whose output has gone runs in any case.
            let outputs: Vec<_> =
                outputs.filter(|&it| self.files.found(it) != Found::Missing).collect();
            self.checks.check_all(workspace, &self.files, &outputs);
        }
    }

    /// Looks for the action's outputs, and for the inputs that it discovered last time.
    pub fn look_at_outputs(
        &mut self,
        workspace: &mut Workspace<'_>,
        id: ActionId,
    ) -> Result<(), Error> {
        let action = workspace.graph.action(id);
        for &output in action.outputs() {
            self.files.stat(workspace.graph, output)?;
        }
        let output = action.outputs()[0];
        let time = self.files.found(output).modified();
        let distrust = match action.discovery() {
            Discovery::Nowhere => None,
            Discovery::Journal => {
                match workspace.journal.run(output).and_then(|run| run.discovered) {
                    None => Some(Reason::DiscoveredMissing(output)),
                    // Its outputs are judged by their content.
                    Some(_) if workspace.journal.pure_trace(output).is_some() => None,
                    Some(it) => (time > it.output_time).then_some(Reason::DiscoveredOutdated {
                        output,
                        recorded: it.output_time,
                        time,
                    }),
                }
            }
            Discovery::Depfile => {
                let listed = workspace.front_end.listed_inputs(workspace.graph, id)?;
                self.files.grow(workspace.graph);
                match listed {
                    Listed::Inputs(inputs) => self.listed.insert(id, inputs).and(None),
                    Listed::Unknown(reason) => Some(Reason::Depfile(reason)),
                }
            }
        };
        self.distrusted.extend(distrust.map(|reason| (id, reason)));
        Ok(())
    }

    pub fn distrust(&mut self, id: ActionId, reason: Reason) {
        self.distrusted.insert(id, reason);
    }

    /// The inputs that the action was found to read besides those that it declares.
    #[inline]
    pub fn discovered<'b>(&'b self, journal: &'b Journal, action: Action<'_>) -> &'b [FileId] {
        match action.discovery() {
            Discovery::Nowhere => &[],
            _ if self.distrusted.contains_key(&action.id) => &[],
            Discovery::Journal => journal.discovered(action.outputs()[0]),
            Discovery::Depfile => self.listed.get(&action.id).map_or(&[], Vec::as_slice),
        }
    }

    /// Decides whether the action must run, as things stand, and marks its outputs to match.
    pub fn judge(
        &mut self,
        workspace: &mut Workspace<'_>,
        id: ActionId,
        inputs_are_final: bool,
    ) -> Result<Verdict, Error> {
        let verdict = self.verdict(workspace, id, inputs_are_final);
        let action = workspace.graph.action(id);
        let is_phony = action.is(Flags::PHONY);
        for &output in action.outputs() {
            let status = match verdict {
                Verdict::Current(_) if inputs_are_final => Status::Current,
                Verdict::Current(_) => Status::Pending,
                _ => Status::Dirty,
            };
            self.files.set_status(output, status);
            match (self.files.found(output), &verdict) {
                (Found::Missing, &Verdict::Current(newest)) if is_phony => {
                    self.files.set_dates(output, newest)
                }
                _ if is_phony && action.inputs().is_empty() => {
                    self.files.date_source(workspace.graph, workspace.journal, output)?;
                }
                (found, _) => self
                    .files
                    .set_dates(output, Dates { modified: found.modified(), replaced_at: 0 }),
            }
        }
        Ok(verdict)
    }

    #[inline]
    pub fn verdict(
        &mut self,
        workspace: &mut Workspace<'_>,
        id: ActionId,
        inputs_are_final: bool,
    ) -> Verdict {
        let action = workspace.graph.action(id);
        let output = action.outputs()[0];
        let trace = workspace.journal.trace(output).filter(|_| !action.is(Flags::PHONY));
        let verdict = match trace.map(|trace| trace.is_pure) {
            None | Some(false) if action.is(Flags::VOLATILE) => Err(Reason::Volatile),
            None => self.judge_by_date(workspace, id).map(Verdict::Current),
            Some(false) => self.judge_by_date(workspace, id).and_then(|dates| {
                let holds = self.checks.trace_holds(workspace, output);
                holds.then_some(Verdict::Current(dates)).ok_or(Reason::FactsChanged(output))
            }),
            Some(true) => {
                self.judge_by_content(workspace, id, inputs_are_final && !workspace.options.dry_run)
            }
        };
        verdict.unwrap_or_else(Verdict::Stale)
    }

    /// Every reason that `ninja -d explain` would give, of which `first` is one.
    pub fn all_reasons(
        &mut self,
        workspace: &mut Workspace<'_>,
        id: ActionId,
        first: Reason,
    ) -> Vec<String> {
        if let Reason::FactsChanged(output) = first {
            return self.checks.describe_changes(workspace, output);
        }
        let is_changing =
            |&input: &FileId| matches!(self.files.status(input), Status::Dirty | Status::Missing);
        let inputs = self.inputs(workspace.journal, workspace.graph.action(id));
        let others = inputs.filter(is_changing).map(Reason::InputDirty);
        let own =
            (!matches!(first, Reason::InputDirty(_) | Reason::InputMissing(_))).then_some(first);
        own.into_iter().chain(others).map(|reason| reason.describe(workspace.graph)).collect()
    }

    /// Whether the user has asked for the file, so that it may not be deferred.
    pub fn is_wanted(&mut self, workspace: &Workspace<'_>, file: FileId) -> bool {
        let find = || {
            let (mut wanted, mut pending) = (HashSet::default(), self.targets.clone());
            let graph = &*workspace.graph;
            pending.extend(graph.actions().flat_map(|action| action.validations()));
            while let Some(file) = pending.pop() {
                if wanted.insert(file) {
                    pending.extend(alias_of(workspace.graph, file).iter().flat_map(Action::inputs));
                }
            }
            wanted
        };
        workspace.options.downloads_all || self.wanted.get_or_insert_with(find).contains(&file)
    }

    fn inputs<'b>(
        &'b self,
        journal: &'b Journal,
        action: Action<'b>,
    ) -> impl Iterator<Item = FileId> + 'b {
        action.read_inputs().iter().chain(self.discovered(journal, action)).copied()
    }
}

/// The phony action that makes `file` stand for its inputs, if there is one.
pub fn alias_of(graph: &Graph, file: FileId) -> Option<Action<'_>> {
    let action = graph.action(graph.producer(file)?);
    (action.is(Flags::PHONY) && !action.inputs().is_empty()).then_some(action)
}
