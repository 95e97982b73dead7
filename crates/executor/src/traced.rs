//! Runs a command under the tracer, and turns its trace into facts and outputs.

mod idle_plugins;
pub mod own_files;
mod path_search;
mod recording;

use crate::key::CacheKey;
use crate::remote::{DownloadedOutputs, Executed, materialize_deferred};
use crate::{ActionResult, Executor, FactReader, Outcome, Reading, Task};
use bstr::ByteSlice;
use hone_base::{Command, lock, path};
use hone_graph::{Fact, Query, QueryKind, Traced, Uncacheable, Value};
use hone_os::{Access, Ending, Tracing};
use hone_store::CacheEntry;
use recording::Recording;
use std::io;
use std::path::PathBuf;

/// What has been found at a path on a command's behalf, before it runs.
pub struct Known {
    pub query: Query,
    pub reading: Reading,
    pub is_opened: bool,
}

/// There is an entry if the result can be kept. `key` is made again if an input has to be downloaded.
pub fn run(
    executor: &Executor,
    task: &Task,
    command: &Command,
    key: &mut CacheKey,
    known: &[Known],
) -> (ActionResult, Option<CacheEntry>) {
    conclude(task, record(executor, task, command, key, known))
}

/// The first half of [`run`]. `None` if the server has lost an input.
pub fn record<'a>(
    executor: &'a Executor,
    task: &'a Task,
    command: &Command,
    key: &mut CacheKey,
    known: &[Known],
) -> Option<(Recording<'a>, ActionResult)> {
    let reader = &*executor.facts;
    let command = as_traced(reader, command);
    let mut deferred = deferred_among(key.inputs.iter().map(|(query, it)| (query, it)));
    let spawn = |tracing: Option<Tracing<'_>>| executor.spawn(&command, tracing);
    let clear = || task.removes_outputs.then(|| task.remove_outputs());
    let mut was_disturbed = false;
    Some(loop {
        if !deferred.is_empty() {
            match materialize_deferred(executor, &deferred).then(|| CacheKey::of(executor, task)) {
                Some(Ok(again)) => {
                    *key = CacheKey { choice: std::mem::take(&mut key.choice), ..again }
                }
                _ => return None,
            }
        }
        clear();
        let mut recording = Recording::new(reader, task, key);
        known.iter().for_each(|it| recording.add_known(it));
        recording.remove_state();
        let on_access = &mut |access: Access<'_>| recording.on_access(access);
        let (scope, directory) = (task.policy().scope, reader.directory());
        let result = spawn(Some(Tracing::new(scope, directory, on_access)));
        // The command may have met an output that it does not declare, and that is still on the server.
        deferred = deferred_among(recording.readings());
        if result.exit.ending == Ending::Interrupted || executor.stopping.is_cancelled() {
            break (recording, result);
        } else if !deferred.is_empty() {
            continue;
        } else if !recording.was_disturbed() {
            break (recording, result);
        }
        // One disturbed run may be chance. After two, only an untraced run is sure to be right.
        if !recording.undo() || std::mem::replace(&mut was_disturbed, true) {
            clear();
            break (recording, spawn(None));
        }
    })
}

pub fn conclude(
    task: &Task,
    run: Option<(Recording<'_>, ActionResult)>,
) -> (ActionResult, Option<CacheEntry>) {
    let Some((recording, mut result)) = run else { return (ActionResult::lost_input(), None) };
    if result.has_failed() {
        let is_wanted = task.policy().explains_failure && !task.is_stage;
        result.trace = is_wanted.then(|| Box::new(recording.abandon()));
        return (result, None);
    }
    let (trace, entry) = recording.conclude(&result.exit.output);
    (ActionResult { trace: Some(Box::new(trace)), ..result }, entry)
}

pub fn as_traced(reader: &FactReader, command: &Command) -> Command {
    let mut command = command.clone();
    // Tools would otherwise record whichever link the shell had come through.
    command.variables.push(("PWD".into(), reader.environment.directory.clone().into()));
    // Opaque commands may get another `PATH`, and facts are checked against this one.
    let search_path = reader.environment.variable("PATH").map(path::from_bytes);
    command.variables.extend(search_path.map(|it| ("PATH".into(), it.into())));
    command
}

/// Takes over the result of a worker. Its trace is played into the recording that a run here would
/// have had, so the result has the same facts.
pub fn adopt(
    executor: &Executor,
    task: &Task,
    key: &CacheKey,
    Executed { response, agreed, .. }: &Executed,
    outputs: &DownloadedOutputs,
) -> io::Result<(ActionResult, CacheEntry)> {
    task.remove_outputs();
    let mut recording = Recording::new(&executor.facts, task, key);
    response.accesses.iter().for_each(|it| recording.on_access(Access::Path(it.kind, &it.path)));
    let materialized = outputs.materialize(&task.files.outputs);
    let (trace, entry) = recording.conclude(&response.output);
    let has_changed = |fact: &&Fact| match fact.query.kind {
        QueryKind::Content => agreed.get(&fact.query.name).is_some_and(|&it| it != fact.value),
        kind => kind == QueryKind::Date,
    };
    let changed = trace.read.iter().find(has_changed);
    let changed = changed.map(|it| format!("{} changed", it.query.name.as_bstr()));
    let fault = materialized.err().map(|it| it.to_string()).or(changed);
    let (Some(entry), None) = (entry, &fault) else {
        task.remove_outputs();
        let uncacheable = trace.uncacheable.map(|it| it.text().to_owned());
        return Err(io::Error::other(fault.or(uncacheable).unwrap_or_default()));
    };
    let result = ActionResult::obtained(Outcome::Remote, response.output.clone());
    Ok((ActionResult { trace: Some(Box::new(trace)), ..result }, entry))
}

/// Completes any result with the facts of the action's untraced stages.
pub fn finish(executor: &Executor, task: &Task, traced: &Traced, result: &mut ActionResult) {
    let Some(trace) = &mut result.trace else { return };
    trace.only_searches = task.policy().only_searches;
    let Some(since) = task.staged_since else { return };
    if traced.read_by_stages.is_empty() {
        let reason = "its stages did not say what they read";
        trace.uncacheable.get_or_insert(Uncacheable::Unrepeatable(reason.into()));
    }
    for file in &traced.read_by_stages {
        let query = Query::new(QueryKind::Content, path::tidy(path::to_bytes(file)));
        let reading = executor.facts.read(query.kind, &query.name);
        // A deferred input arrives after the action has begun, and before any stage reads it.
        let has_arrived = || {
            let both = executor.cluster.as_ref().zip(reading.value.file_digest());
            both.is_some_and(|(it, digest)| {
                lock(&it.downloaded).contains(&(digest, reading.changed))
            })
        };
        let is_known = reading.changed <= since || has_arrived();
        let value = if is_known { reading.value } else { Value::Unknown };
        trace.read.push(Fact { query, value, fingerprint: reading.fingerprint() });
    }
}

/// A deferred output has a digest, and no stamp.
fn deferred_among<'a>(readings: impl Iterator<Item = (&'a Query, &'a Reading)>) -> Vec<PathBuf> {
    let deferred = readings.filter(|(_, it)| it.stamp == 0 && it.value.file_digest().is_some());
    deferred.map(|(query, _)| path::from_bytes(&query.name).to_owned()).collect()
}
