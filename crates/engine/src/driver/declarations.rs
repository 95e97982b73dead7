//! Holding an action to what its author has declared.

use crate::{Outcome, Workspace};
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_base::path;
use hone_executor::ActionResult;
use hone_graph::{ActionId, FileId, Flags, QueryKind, Value};
use hone_os::{Found, Links};

/// Removes old outputs, which could otherwise become a part of this run's result.
pub fn remove_outputs(workspace: &Workspace<'_>, id: ActionId) {
    workspace.graph.action(id).output_paths().for_each(|output| workspace.disk.remove_tree(output));
    let facts = workspace.journal.facts();
    let trace = workspace.journal.pure_trace(workspace.graph.action(id).outputs()[0]);
    let earlier = trace.into_iter().flat_map(|trace| facts.chunk(trace.made));
    let undeclared = earlier
        .map(|&fact| facts.fact(fact).name)
        .filter(|name| generated(workspace, name).is_none());
    undeclared.for_each(|file| workspace.disk.remove(file));
}

/// A file in a directory output has no producer of its own, so its date alone would be read too early.
pub fn add_enclosing_outputs(workspace: &Workspace<'_>, discovered: &mut Vec<FileId>) {
    let enclosing = discovered.iter().filter_map(|&file| {
        generated(workspace, workspace.graph.path(file)).filter(|&it| it != file)
    });
    let mut enclosing: Vec<_> = enclosing.collect();
    enclosing.sort();
    enclosing.dedup();
    discovered.extend(enclosing);
}

/// The output that a path names, or the directory output that it is in.
fn generated(workspace: &Workspace<'_>, name: &[u8]) -> Option<FileId> {
    let name = path::within(name, workspace.facts.directory()).unwrap_or(name);
    let name = path::canonical((!name.starts_with(b"/")).then_some(name)?);
    // An action waits for its own stages, though they are not among its inputs.
    let is_made = |&file: &FileId| {
        let producer = workspace.graph.producer(file);
        let producer = producer.map(|it| workspace.graph.action(it));
        producer.is_some_and(|it| it.stage().is_none() && !it.is(Flags::PHONY))
    };
    std::iter::successors(Some(&name[..]), |it| path::split(it).0)
        .filter_map(|it| workspace.graph.find(it))
        .find(is_made)
}

/// Fails an action that has left out an output, or used a generated file that nothing orders
/// before it. Such a build would depend on which of the two actions ran first.
pub fn enforce(
    workspace: &Workspace<'_>,
    id: ActionId,
    result: &mut ActionResult,
    found: &[FileId],
) {
    let action = workspace.graph.action(id);
    let name = |file: FileId| workspace.graph.path(file).as_bstr();
    let used = generated_files_used(workspace, result, found);
    let mut faults: Vec<_> = unordered(workspace, id, used)
    .into_iter()
    .map(|file| {
        format!(
            "hone: error: {} reads the generated file {} without depending on it, which is a race\n\
                 hint: add the target that makes it to the sources, inputs or dependencies\n",
            action.name().as_bstr(),
            name(file)
        )
    })
    .collect();
    let has_failed = result.has_failed();
    let is_missing = |file: &&[u8]| workspace.disk.stat(file, Links::Count) == Found::Missing;
    for output in action.output_paths().filter(|_| !has_failed).filter(is_missing) {
        let output = output.as_bstr();
        faults.push(format!("hone: error: the command did not write its output {output}\n"));
    }
    if !faults.is_empty() {
        let output = &mut result.exit.output;
        output.extend(output.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
        output.extend(faults.concat().bytes());
        result.outcome = if has_failed { result.outcome } else { Outcome::Failed { code: 1 } };
    }
    result.trace.take_if(|_| matches!(result.outcome, Outcome::Failed { .. }));
}

/// Failed look-ups count too, since the file would be there if the actions ran in another order.
fn generated_files_used(
    workspace: &Workspace<'_>,
    result: &ActionResult,
    discovered: &[FileId],
) -> Vec<FileId> {
    let facts = result.trace.iter().flat_map(|traced| &traced.read);
    let traced = facts
        .filter(|fact| matches!(fact.query.kind, QueryKind::Content | QueryKind::Listing))
        .map(|fact| &fact.query.name[..]);
    let names = traced.chain(discovered.iter().map(|&file| workspace.graph.path(file)));
    let read = names.filter_map(|name| generated(workspace, name));
    let mut files: Vec<_> = read.chain(sought_in_vain(workspace, result)).collect();
    files.sort();
    files.dedup();
    files
}

/// A tool searches no directory that is yet to be made, so the trace of a command that fails has
/// only the directory. The generated files there that the command complains of are those it wanted.
fn sought_in_vain(workspace: &Workspace<'_>, result: &ActionResult) -> Vec<FileId> {
    let facts =
        result.trace.iter().filter(|_| !result.exit.is_success()).flat_map(|traced| &traced.read);
    let missing: HashSet<_> =
        facts.filter(|fact| fact.value == Value::Absent).map(|fact| &fact.query.name[..]).collect();
    let is_sought = |&file: &FileId| {
        let name = workspace.graph.path(file);
        let mut parents = name.rfind_iter("/").map(|end| &name[..end]);
        parents.any(|parent| {
            missing.contains(parent) && result.exit.output.contains_str(&name[parent.len() + 1..])
        })
    };
    let actions = workspace.graph.actions().take_while(|_| !missing.is_empty());
    let actions = actions.filter(|it| it.stage().is_none());
    actions.flat_map(|action| action.outputs()).copied().filter(is_sought).collect()
}

/// Those of `files` whose producers the action does not wait for, directly or not.
fn unordered(workspace: &Workspace<'_>, id: ActionId, mut files: Vec<FileId>) -> Vec<FileId> {
    let mut sought: HashSet<_> =
        files.iter().filter_map(|&file| workspace.graph.producer(file)).collect();
    sought.remove(&id);
    let (mut seen, mut reached, mut next) = (HashSet::default(), vec![id], 0);
    while let (Some(&action), false) = (reached.get(next), sought.is_empty()) {
        next += 1;
        let inputs = workspace.graph.action(action).inputs().iter();
        for producer in inputs.filter_map(|&file| workspace.graph.producer(file)) {
            sought.remove(&producer);
            reached.extend(seen.insert(producer).then_some(producer));
        }
    }
    files.retain(|&file| workspace.graph.producer(file).is_some_and(|it| sought.contains(&it)));
    files
}
