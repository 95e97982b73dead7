//! Whether a result from another machine may be used.

use crate::traced::own_files::is_plainly_inside;
use crate::{Executor, Task};
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_base::path;
use hone_graph::{Query, QueryKind, TraceSummary, Value};
use hone_os::AccessKind;
use hone_remote::{RemoteOutput, Request, Response};
use hone_store::Content;

/// The first of `outputs` that is not the task's to write.
pub fn stray_output<'a>(
    executor: &Executor,
    task: &Task,
    outputs: &'a [RemoteOutput],
) -> Option<&'a RemoteOutput> {
    let (files, here) = (&task.files, executor.facts.directory());
    let inner = |it: &[u8]| path::canonical(path::within(it, here).unwrap_or(it));
    let declared: Vec<_> = files.outputs.iter().map(|it| inner(it)).collect();
    let stage_directory = task.remote.stage_directory.as_deref().map(inner);
    let is_allowed = |RemoteOutput { path: name, content, .. }: &RemoteOutput| {
        let file = path::tidy(path::within(name, here).unwrap_or(name));
        let is_in = |directory: &Vec<u8>| path::within(&file, directory).is_some();
        let is_beside = || {
            stage_directory.iter().any(is_in)
                || *file == inner(&files.depfile)
                || task.model().may_write(&declared, &file)
        };
        files.outputs.contains(name)
            || (!name.is_empty() && *name == files.depfile)
            || (is_plainly_inside(&file)
                && *file != *b"."
                && (declared.iter().any(is_in)
                    || (!matches!(content, Content::Link(_)) && is_beside())))
    };
    let leaves = outputs.iter().filter(|it| !matches!(it.content, Content::Directory));
    let leaves: HashSet<_> = leaves.map(|it| inner(&it.path)).collect();
    let is_under_leaf = |output: &RemoteOutput| {
        let file = inner(&output.path);
        file.find_iter("/").any(|end| leaves.contains(&file[..end]))
    };
    outputs.iter().find(|output| !is_allowed(output) || is_under_leaf(output))
}

/// Returns whether a worker's run depends on the path of the build directory. The error says why the run is of no use.
pub fn review_run(
    executor: &Executor,
    task: &Task,
    request: &Request,
    response: &Response,
) -> Result<bool, String> {
    if let Some(output) =
        task.declared().is_none().then(|| stray_output(executor, task, &response.outputs)).flatten()
    {
        return Err(format!("it writes {}, which it does not declare", output.path.as_bstr()));
    }
    let paths =
        |kind| response.accesses.iter().filter(move |it| it.kind == kind).map(|it| &it.path[..]);
    let is_there = |name: &&[u8]| {
        !response.accesses.iter().any(|it| it.value == Some(Value::Absent) && it.path == *name)
    };
    let review = task.model().review(&TraceSummary {
        executed: paths(AccessKind::Execute).filter(is_there).collect(),
        opened: paths(AccessKind::Read).collect(),
        printed: !response.output.is_empty(),
        may_be_shared: true,
        ..TraceSummary::default()
    });
    let is_withheld = |query: &&Query| match query.kind {
        // A worker's passes are kept apart, as those of a test that had only the variables which it names.
        _ if query.name.is_empty() && task.observed().is_some() => false,
        QueryKind::Variable | QueryKind::Ambient => {
            let is_sent = request.variables.iter().any(|(name, _)| name.as_bytes() == query.name);
            query.name.is_empty()
                || (executor.facts.environment.variable(&query.name).is_some() && !is_sent)
        }
        kind => kind == QueryKind::Processor,
    };
    match (review.uncacheable, review.queries.iter().find(is_withheld)) {
        _ if review.asks_date => Err(hone_graph::EXPANDS_CLOCK.into()),
        (Some(uncacheable), _) => Err(uncacheable.text().into()),
        (_, Some(query)) if query.name.is_empty() => {
            Err("it depends on this machine's variables or processor".into())
        }
        (_, Some(query)) => {
            Err(format!("it heeds the variable {}, which is not sent", query.name.as_bstr()))
        }
        _ => Ok(review.queries.iter().any(|query| query.kind == QueryKind::Place)),
    }
}
