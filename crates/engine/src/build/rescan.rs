//! Taking judgements back when an expansion changes the graph under them.

use super::{Build, State};
use hone_graph::{ActionId, FileId};

impl Build<'_> {
    /// Puts every action that has not begun back to before the scan met it.
    pub(super) fn unvisit_all(&mut self) {
        self.undecided().into_iter().for_each(|id| self.unvisit(id));
        self.drop_unvisited_from_queue();
    }

    /// Does the same for the actions that took `files` for sources, and for all that was judged
    /// up to date on the strength of those. Returns them.
    pub(super) fn unvisit_readers(&mut self, mut files: Vec<FileId>) -> Vec<ActionId> {
        if self.readers.is_empty() {
            self.readers.push(Vec::new());
            self.undecided().into_iter().for_each(|id| self.index_inputs(id));
        }
        let (mut unvisited, mut any_queued) = (Vec::new(), false);
        while let Some(file) = files.pop() {
            for reader in self.readers.get(file.index()).cloned().unwrap_or_default() {
                if !self.is_undecided(reader) {
                    continue;
                }
                // The readers of an action that was expected to run already wait for it.
                if !self.node(reader).expected {
                    files.extend(self.graph.action(reader).outputs());
                }
                any_queued |= self.node(reader).state == State::Queued;
                self.unvisit(reader);
                unvisited.push(reader);
            }
        }
        if any_queued {
            self.drop_unvisited_from_queue();
        }
        unvisited
    }

    /// Keeps the index of readers complete, once there is one.
    pub(super) fn index_inputs(&mut self, id: ActionId) {
        if self.readers.is_empty() || std::mem::replace(&mut self.node(id).indexed, true) {
            return;
        }
        let (action, mut readers) = (self.graph.action(id), std::mem::take(&mut self.readers));
        readers.resize(self.graph.file_count(), Vec::new());
        action
            .inputs()
            .iter()
            .chain(self.discovered(action))
            .for_each(|input| readers[input.index()].push(id));
        self.readers = readers;
    }

    fn undecided(&self) -> Vec<ActionId> {
        self.graph.actions().map(|action| action.id).filter(|&id| self.is_undecided(id)).collect()
    }

    fn is_undecided(&self, id: ActionId) -> bool {
        matches!(self.nodes[id.index()].state, State::Current | State::Waiting | State::Queued)
            && self.graph.action(id).stage().is_none()
    }

    fn drop_unvisited_from_queue(&mut self) {
        self.queue.retain(|id| self.nodes[id.index()].state != State::Unvisited);
    }
}
