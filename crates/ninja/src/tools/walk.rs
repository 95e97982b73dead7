//! Depth-first order over the declared graph, without recursion.

use foldhash::HashSet;
use hone_graph::{Action, FileId, Graph};

#[derive(Clone, Copy, PartialEq)]
pub enum Visit {
    /// Before the inputs of the file's action.
    Enter(FileId),
    Leave(FileId),
}

/// Visits each file that `roots` are built from, and the roots, once.
pub fn files(graph: &Graph, roots: &[FileId]) -> Vec<Visit> {
    let mut pending: Vec<_> = roots.iter().rev().map(|&root| Visit::Enter(root)).collect();
    let (mut order, mut seen_files, mut seen_actions) =
        (Vec::new(), HashSet::default(), HashSet::default());
    while let Some(visit) = pending.pop() {
        if let Visit::Enter(file) = visit {
            if !seen_files.insert(file) {
                continue;
            }
            pending.push(Visit::Leave(file));
            if let Some(id) = graph.producer(file).filter(|&id| seen_actions.insert(id)) {
                pending.extend(graph.action(id).inputs().iter().rev().copied().map(Visit::Enter));
            }
        }
        order.push(visit);
    }
    order
}

pub fn inputs_first(graph: &Graph, roots: &[FileId]) -> impl Iterator<Item = FileId> + use<> {
    files(graph, roots)
        .into_iter()
        .filter_map(|visit| if let Visit::Leave(file) = visit { Some(file) } else { None })
}

pub fn outputs_first(graph: &Graph, roots: &[FileId]) -> impl Iterator<Item = FileId> + use<> {
    files(graph, roots)
        .into_iter()
        .filter_map(|visit| if let Visit::Enter(file) = visit { Some(file) } else { None })
}

/// The actions that produce `files`, in order and without duplicates.
pub fn producers(
    graph: &Graph,
    files: impl IntoIterator<Item = FileId>,
) -> impl Iterator<Item = Action<'_>> {
    let mut seen = HashSet::default();
    let producers = files.into_iter().filter_map(|file| graph.producer(file));
    producers.filter(move |&id| seen.insert(id)).map(|id| graph.action(id))
}
