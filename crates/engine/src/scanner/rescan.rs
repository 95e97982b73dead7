//! Expansions, and taking judgements back when one changes the graph under them.

use super::{ReaderIndex, Scanner};
use crate::Workspace;
use crate::freshness::Status;
use crate::plan::State;
use hone_base::Error;
use hone_graph::{ActionId, FileId, Flags};
use hone_os::Found;

impl Scanner<'_> {
    /// Forgets every judgement that has not been acted on, and scans again.
    pub fn rescan(&mut self, workspace: &mut Workspace<'_>) -> Result<(), Error> {
        self.unvisit_all(workspace);
        self.scan_from(workspace, 0, Vec::new())
    }

    /// Returns the amended actions.
    pub(super) fn expand(
        &mut self,
        workspace: &mut Workspace<'_>,
        file: FileId,
    ) -> Result<Vec<ActionId>, Error> {
        self.expanded.insert(file);
        let files = self.freshness.files();
        if workspace.options.dry_run
            && files.status(file) == Status::Dirty
            && files.found(file) == Found::Missing
        {
            return Ok(Vec::new());
        }
        let amended = workspace.front_end.expand(workspace.graph, file)?;
        self.grow(workspace.graph);
        for action in amended.iter().map(|&id| workspace.graph.action(id)) {
            self.readers.iter_mut().for_each(|index| _ = index.indexed.remove(&action.id));
            if action.is(Flags::PHONY) {
                self.freshness.forget_aliases();
            }
            for &output in action.outputs() {
                if matches!(self.freshness.files().status(output), Status::Source | Status::Missing)
                {
                    self.freshness.files_mut().set_status(output, Status::Unexamined);
                    self.misjudged.push(output);
                }
            }
        }
        Ok(amended)
    }

    /// Puts an action back to before the scan met it.
    pub(super) fn unvisit(&mut self, workspace: &mut Workspace<'_>, id: ActionId) {
        if self.plan.is_expected(id) {
            self.set_expected(workspace, id, false);
        }
        self.plan.reset(id);
        for &output in workspace.graph.action(id).outputs() {
            self.freshness.files_mut().set_status(output, Status::Unexamined);
        }
    }

    /// Unvisits every action that has not begun.
    pub(super) fn unvisit_all(&mut self, workspace: &mut Workspace<'_>) {
        self.undecided(workspace).into_iter().for_each(|id| self.unvisit(workspace, id));
    }

    /// Unvisits the actions that took `files` for sources, and all that were judged up to date
    /// because those were. Returns the unvisited actions.
    pub(super) fn unvisit_readers(
        &mut self,
        workspace: &mut Workspace<'_>,
        mut files: Vec<FileId>,
    ) -> Vec<ActionId> {
        if self.readers.is_none() {
            self.readers = Some(ReaderIndex::default());
            self.undecided(workspace).into_iter().for_each(|id| self.index_inputs(workspace, id));
        }
        let mut unvisited = Vec::new();
        while let Some(file) = files.pop() {
            let readers = self.readers.as_ref().and_then(|index| index.readers.get(file.index()));
            for reader in readers.cloned().unwrap_or_default() {
                if !self.is_undecided(workspace, reader) {
                    continue;
                }
                // The readers of an action that was expected to run already wait for it.
                if !self.plan.is_expected(reader) {
                    files.extend(workspace.graph.action(reader).outputs());
                }
                self.unvisit(workspace, reader);
                unvisited.push(reader);
            }
        }
        unvisited
    }

    /// Keeps the index of readers complete, once there is one.
    pub(super) fn index_inputs(&mut self, workspace: &Workspace<'_>, id: ActionId) {
        let Some(index) = self.readers.as_mut() else { return };
        if index.indexed.insert(id) {
            let action = workspace.graph.action(id);
            index.readers.resize(workspace.graph.file_count(), Vec::new());
            for input in
                action.inputs().iter().chain(self.freshness.discovered(workspace.journal, action))
            {
                index.readers[input.index()].push(id);
            }
        }
    }

    fn undecided(&self, workspace: &Workspace<'_>) -> Vec<ActionId> {
        let actions = workspace.graph.actions().map(|action| action.id);
        actions.filter(|&id| self.is_undecided(workspace, id)).collect()
    }

    fn is_undecided(&self, workspace: &Workspace<'_>, id: ActionId) -> bool {
        matches!(self.plan.state(id), State::Current | State::Waiting | State::Queued)
            && workspace.graph.action(id).stage().is_none()
    }
}
