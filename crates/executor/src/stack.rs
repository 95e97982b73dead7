//! The stack that a task goes down: the store, the shared cache, and then this machine or a worker.
//!
//! [`run`] is the whole stack of a build with no server. With one, the dispatcher calls
//! [`look_up`] first, and then [`run`], [`execute_remotely`] or both.

use crate::cache::{ActionCache, Miss};
use crate::key::CacheKey;
use crate::precompiled::Chosen;
use crate::remote::{PendingResult, RemoteAction, RemoteCall, materialize_deferred};
use crate::{ActionResult, Executor, Outcome, Task, TraceResult, declared, observed, traced};
use hone_base::{Command, Message};
use hone_graph::{FunctionContext, Inputs, Reuse, Uncacheable, Work};
use hone_os::Exit;
use hone_remote::{Freshness, RemoteError, RemoteMode};
use std::io;
use std::time::{Duration, Instant};

pub fn run(executor: &Executor, task: &Task, send: &dyn Fn(Message)) -> ActionResult {
    let result = complete(executor, task, || match &task.work {
        Work::Command(command, Inputs::Observed(observed)) => {
            Ok(observed::restore_or_run(&executor.for_task(task), task, command, observed))
        }
        Work::Command(command, _) if task.cacheable().is_some() => {
            restore_or_run(executor, task, command)
        }
        Work::Command(command, _) => Ok(executor.spawn(command, None)),
        Work::Function(function) => {
            let (started, makeflags) = (Instant::now(), executor.makeflags.as_deref());
            let exit =
                match function.call(&FunctionContext { stop: &executor.stopping, send, makeflags })
                {
                    Ok(output) => Exit::success(output.into()),
                    Err(message) => Exit::failure(&message),
                };
            Ok(ActionResult::ran(Exit { wall: started.elapsed(), ..exit }))
        }
    });
    result.unwrap_or_else(|error| ActionResult::ran(Exit::failure(&format!("hone: {error}"))))
}

fn restore_or_run(executor: &Executor, task: &Task, command: &Command) -> io::Result<ActionResult> {
    let mut key = match CacheKey::of(executor, task) {
        Ok(key) => key,
        Err(reason) if task.declared().is_some() => return Err(io::Error::other(reason)),
        Err(reason) => {
            let uncacheable = Some(Uncacheable::Opaque(reason));
            let trace = TraceResult { uncacheable, ..Default::default() };
            return Ok(ActionResult { trace: Some(trace.into()), ..executor.spawn(command, None) });
        }
    };
    if task.check.is_none() && declared::is_up_to_date(task, &key) {
        return Ok(ActionResult::obtained(Outcome::UpToDate, Vec::new()));
    }
    let cache = ActionCache { executor, task, key: &key };
    let (stored, miss) = match cache.find() {
        Ok(hit) if task.check.is_some() || task.done_ahead.is_some() => {
            (Some(hit.entry), Miss::default())
        }
        Ok(hit) => match cache.restore(hit) {
            Ok(result) => return Ok(result),
            Err(error) => {
                (None, Miss::because(format!("its stored result could not be restored: {error}")))
            }
        },
        Err(miss) => (None, miss),
    };
    let precompiled = Chosen::choose(executor, task, command);
    if let Some(it) = precompiled.as_ref().filter(|_| task.policy().is_precompiled) {
        key.choice = [b"\0", &it.choice[..]].concat();
    }
    if stored.is_none()
        && task.check.is_none()
        && let Some(result) = (ActionCache { executor, task, key: &key }).derive(command)
    {
        return Ok(result);
    }
    let expected = task.check.as_ref().map(|known| match &stored {
        Some(entry) => entry.files().collect(),
        None if declared::is_up_to_date(task, &key) => declared::digests_of_outputs(task),
        None => known.clone(),
    });
    let (mut result, entry) = match (task.declared(), precompiled) {
        (Some(inputs), _) => declared::run(executor, task, command, inputs, &key)?,
        (None, Some(precompiled)) => precompiled.run(&mut key),
        (None, None) => traced::run(executor, task, command, &mut key, &[]),
    };
    let Some(entry) = entry else { return Ok(result) };
    if let Some(trace) = result.trace.as_mut().filter(|it| it.holds_date())
        && !task.model().expands_only_date(&task.line(), &|line| executor.output_of(line))
    {
        trace.uncacheable = Some(Uncacheable::Unrepeatable(hone_graph::EXPANDS_CLOCK.into()));
        return Ok(result);
    }
    if let Some(expected) = expected.filter(|_| !task.is_stage || task.declared().is_some()) {
        // The order of a depfile's lines tells whether a preamble was tried.
        let is_compared = |file: &[u8]| !task.policy().is_precompiled || file != task.files.depfile;
        let differs =
            |file: &(Vec<u8>, _)| is_compared(&file.0) && !entry.files().any(|made| made == *file);
        let differing = expected.into_iter().filter(differs).map(|file| file.0);
        result.trace.get_or_insert_default().differing.extend(differing);
    }
    if let Some(trace) = &mut result.trace {
        (trace.misses, trace.missed_by_place) = (miss.reasons, miss.is_by_place);
    }
    ActionCache { executor, task, key: &key }.add(entry, true, &mut result);
    Ok(result)
}

/// Looks in the store, and then in the shared cache. The error is `Unfit` if the task is best left to [`run`].
pub fn look_up(call: &RemoteCall<'_>, task: &Task) -> Result<Option<PendingResult>, RemoteError> {
    if task.observed().is_some_and(|it| it.reuse == Reuse::Never) {
        return Err(RemoteError::Unfit(String::new()));
    }
    let executor = &*call.executor.for_task(task);
    let key = call.cluster.local_work.pass(|| CacheKey::of(executor, task));
    let key = key.ok().filter(|key| !declared::is_at_hand(executor, task, key));
    let key = key.ok_or(RemoteError::Unfit(String::new()))?;
    let hit = ActionCache { executor, task, key: &key }.find_anywhere(call)?;
    let remote = &call.cluster.remote;
    // In remote mode the task is about to be sent, and its earlier run is then found.
    let may_have_run = task.remote.may_execute
        && task.observed().is_none()
        && remote.policy().mode != RemoteMode::Remote
        && remote.has_only_workers_results();
    Ok(match hit {
        Some(hit) => Some(Box::new(move |executor, task| {
            ActionCache { executor: &executor.for_task(task), task, key: &key }.restore(hit)
        })),
        None if may_have_run => obtain_from_workers(call, task, Freshness::Cached).ok(),
        None => None,
    })
}

pub fn execute_remotely(call: &RemoteCall<'_>, task: &Task) -> Result<PendingResult, RemoteError> {
    // Only a test's runner can say whether an earlier run was a pass.
    let freshness = if task.observed().is_some() { Freshness::Fresh } else { Freshness::Any };
    obtain_from_workers(call, task, freshness)
}

fn obtain_from_workers(
    call: &RemoteCall<'_>,
    task: &Task,
    freshness: Freshness,
) -> Result<PendingResult, RemoteError> {
    let call = &RemoteCall { executor: &call.executor.for_task(task), ..*call };
    let key = call.cluster.local_work.pass(|| CacheKey::of(call.executor, task));
    let key = key.map_err(RemoteError::Unfit)?;
    let (executed, outputs) = RemoteAction::new(call, task).execute_and_download(freshness)?;
    Ok(Box::new(move |executor, task| {
        if let Some(observed) = task.observed() {
            let cache = ActionCache { executor: &executor.for_task(task), task, key: &key };
            return observed::adopt(&cache, observed, &executed, &outputs);
        }
        let outcome =
            if executed.response.was_cached { Outcome::RemoteRestored } else { Outcome::Remote };
        let (mut result, entry) = match task.declared() {
            Some(inputs) => declared::adopt(task, inputs, &executed, &outputs)?,
            None => traced::adopt(executor, task, &key, &executed, &outputs)?,
        };
        result.exit.wall = Duration::from_millis(executed.response.ms.into());
        ActionCache { executor, task, key: &key }.add(entry, outputs.is_whole(), &mut result);
        Ok(ActionResult { outcome, ..result })
    }))
}

/// Does what every way of getting a result has in common, before and after `obtain`.
pub fn complete(
    executor: &Executor,
    task: &Task,
    obtain: impl FnOnce() -> io::Result<ActionResult>,
) -> io::Result<ActionResult> {
    let started = Instant::now();
    if !materialize_deferred(executor, &task.deferred_inputs) {
        return Ok(ActionResult::lost_input());
    }
    let mut result = obtain()?;
    if let Some(inputs) = task.declared() {
        declared::finish(executor, task, inputs, &mut result)?;
    } else if let Some(inputs) = task.traced() {
        traced::finish(executor, task, inputs, &mut result);
    }
    if task.traced().is_some() || result.outcome == Outcome::Restored {
        result.exit.wall = result.exit.wall.max(started.elapsed());
    }
    log::debug!(
        "{:?} {}",
        task.output_paths().next().unwrap_or("an action with no output".as_ref()),
        result.outcome.word()
    );
    Ok(result)
}
