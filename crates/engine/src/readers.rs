//! What some targets are made from, and which of their actions read a file. It only guides a
//! watcher: a build decides for itself what is out of date.

use crate::Journal;
use crate::freshness::is_source;
use hone_graph::{Action, ActionId, FileId, Flags, Graph, QueryKind};

pub struct Readers {
    /// The actions that the targets need.
    actions: Vec<ActionId>,
}

impl Readers {
    pub fn new(graph: &Graph, journal: &Journal, targets: &[FileId]) -> Self {
        let (mut is_needed, mut stack) = (vec![false; graph.action_count()], Vec::new());
        let mut need = |files: &[FileId], stack: &mut Vec<_>| {
            let producers = files.iter().filter_map(|&file| graph.producer(file));
            stack.extend(
                producers.filter(|id| !std::mem::replace(&mut is_needed[id.index()], true)),
            );
        };
        need(targets, &mut stack);
        while let Some(action) = stack.pop().map(|id| graph.action(id)) {
            for files in [action.inputs(), action.validations(), discovered(journal, action)] {
                need(files, &mut stack);
            }
        }
        let actions = graph.actions().map(|action| action.id).filter(|id| is_needed[id.index()]);
        Self { actions: actions.collect() }
    }

    /// Every file that is read and that no action makes, with its id if the graph has it.
    pub fn sources<'a>(
        graph: &'a Graph,
        journal: &'a Journal,
    ) -> impl Iterator<Item = (&'a [u8], Option<FileId>)> {
        let facts = (0..journal.facts().fact_count()).map(|id| journal.facts().fact(id as u32));
        let traced =
            facts.filter(|it| it.kind == QueryKind::Content && it.value.file_digest().is_some());
        let traced = traced.filter(|it| graph.find(it.name).is_none()).map(|it| (it.name, None));
        let named = graph.file_ids().filter(|&file| is_source(graph, file));
        named.map(|file| (graph.path(file), Some(file))).chain(traced)
    }

    /// The first outputs of the commands that read any of `files` themselves.
    pub fn of<'a>(
        &'a self,
        graph: &'a Graph,
        journal: &'a Journal,
        files: &'a [FileId],
    ) -> impl Iterator<Item = FileId> {
        let reads = move |action: &Action<'_>| {
            let lists = [action.read_inputs(), discovered(journal, *action)];
            // No early exit, so that the compiler can compare many at once.
            let has = |list: &[FileId], file| list.iter().fold(false, |is, it| is | (it == file));
            files.iter().any(|file| lists.iter().any(|list| has(list, file)))
        };
        let actions = self.actions.iter().map(|&id| graph.action(id));
        actions.filter(|it| !it.is(Flags::PHONY)).filter(reads).map(|it| it.outputs()[0])
    }
}

fn discovered<'a>(journal: &'a Journal, action: Action<'_>) -> &'a [FileId] {
    journal.discovered(action.outputs()[0])
}
