//! Gets the result of an observed command: plays a stored run again, or records a new one.

mod effects;
mod paths;
mod verdict;

use crate::cache::{ActionCache, Miss, explain};
use crate::key::CacheKey;
use crate::{ActionResult, Executor, Outcome, Task, TraceResult};
use effects::{Effects, Recorded};
use hone_base::{
    Command, KeyBuilder, LONGEST_TRANSCRIPT, Relay, Streams, TraceScope, Transcript, lock, path,
};
use hone_graph::{Fact, Footprint, Observed, Reuse, Uncacheable};
use hone_os::{Access, DISTURBED, Ending, Exit, LEAVES_PROCESS, Signal, Tracing};
use hone_store::{CacheEntry, Content, HeldResult};
use std::fs::File;
use std::io;
use std::time::SystemTime;

pub fn restore_or_run(
    executor: &Executor,
    task: &Task,
    command: &Command,
    observed: &Observed,
) -> ActionResult {
    let (Streams::Relayed(relay), Ok(key)) = (&command.streams, CacheKey::of(executor, task))
    else {
        return ActionResult::ran(Exit::failure(
            "hone: an observed command has no relay or no key",
        ));
    };
    let (cache, mut doubted) = (ActionCache { executor, task, key: &key }, None);
    let miss = match cache.find() {
        Ok(hit) => {
            doubted = Some(hit.entry.id);
            match (observed.reuse != Reuse::Never).then(|| cache.restore(hit)) {
                Some(Ok(result)) => return result,
                Some(Err(error)) => Miss::because(error.to_string()),
                None => Miss::default(),
            }
        }
        Err(miss) => miss,
    };
    if observed.reuse == Reuse::Only {
        return ActionResult::ran(Exit::failure(""));
    }

    let (mut result, recorded) = run(&cache, command, observed, relay);
    relay.finish();
    let Recorded { facts, outputs, uncacheable } = recorded;
    let transcript = relay.transcript(result.exit.code()).unwrap_or_default().to_bytes();
    let entry = uncacheable.is_none().then(|| CacheEntry::new(&facts, outputs.clone(), transcript));
    if let Some(store) = &executor.store {
        let shareable = entry.as_ref().and_then(|_| verdict::shareable(task, &facts, &outputs));
        let held = HeldResult { key: key.digest, doubted, entry, shareable };
        let kept = verdict::hold(executor, observed.ticket, held)
            .and_then(|()| store.keep_latest(&explain::name_of(task), &key.description));
        let root = store.root().display();
        result.note =
            kept.err().map(|it| format!("some results are not kept: cannot write to {root}: {it}"));
    }
    report(executor, observed, facts, &outputs, uncacheable.clone());
    let (misses, uncacheable) = (miss.reasons, uncacheable.map(Uncacheable::Unrepeatable));
    ActionResult {
        trace: Some(TraceResult { misses, uncacheable, ..Default::default() }.into()),
        ..result
    }
}

/// Runs the command so that tracing cannot change what it does.
fn run(
    cache: &ActionCache<'_>,
    command: &Command,
    observed: &Observed,
    relay: &Relay,
) -> (ActionResult, Recorded) {
    let executor = cache.executor;
    let untraced = |reason: String| (executor.spawn(command, None), Recorded::failure(reason));
    let Some(store) = &executor.store else { return untraced("the cache is off".into()) };
    if let Err(reason) = executor.runner.can_trace() {
        return untraced(reason);
    }
    // The mark lasts for as long as the command's program stays the same.
    let program = match &command.line {
        hone_base::CommandLine::Program(program, _) => path::to_bytes(program),
        hone_base::CommandLine::Shell(_) => b"",
    };
    let program = executor.facts.read(hone_graph::QueryKind::Content, program).value.to_bytes();
    let mark = KeyBuilder::new("untraceable").with(cache.key.digest).with(program).finish();
    if store.is_marked(mark) {
        return untraced("tracing has disturbed it before".into());
    }
    let mut was_disturbed = false;
    loop {
        let own = Executor { runner: executor.runner.child_runner(), ..executor.clone() };
        let (mut effects, mut calls) = (Effects::new(&executor.facts, observed), 0);
        let on_access = &mut |access: Access<'_>| {
            calls += u64::from(matches!(access, Access::Path(..)));
            match calls > observed.max_calls {
                true => own.runner.stop(Signal::KILL, true),
                false => effects.on_access(access),
            }
        };
        let tracing = Tracing { scope: TraceScope::Effects, directory: b"", on_access };
        let result = own.spawn(command, Some(tracing));
        let obstacle = match effects.obstacle {
            _ if executor.stopping.is_cancelled() => {
                return (result, Recorded::failure("it was interrupted".into()));
            }
            _ if calls > observed.max_calls => "uses so many files that tracing slows it",
            Some(obstacle) => obstacle,
            None => {
                let recorded = conclude(cache, effects, &result.exit, relay);
                return (result, recorded);
            }
        };
        // One disturbed run may be chance.
        let is_final = obstacle != DISTURBED || std::mem::replace(&mut was_disturbed, true);
        if is_final && observed.ticket.is_some() {
            let _ = store.mark(mark);
        }
        // All that counts of a test is its verdict.
        let has_passed =
            observed.ticket.is_some() && calls <= observed.max_calls && result.exit.is_success();
        if has_passed && (is_final || !effects.can_undo()) {
            return (result, Recorded::failure(format!("it {obstacle}")));
        }
        let is_final = is_final || !effects.can_undo();
        effects.undo();
        relay.start_again();
        if is_final {
            return untraced(format!("it {obstacle}"));
        }
    }
}

fn conclude(cache: &ActionCache<'_>, effects: Effects<'_>, exit: &Exit, relay: &Relay) -> Recorded {
    let reason = match (exit.ending, relay.transcript(exit.code())) {
        _ if exit.left_process => format!("it {LEAVES_PROCESS}"),
        (_, None) => format!("it prints more than {} MiB", LONGEST_TRANSCRIPT >> 20),
        // What hone itself has to say of it, such as that it cannot be started.
        _ if !exit.output.is_empty() => "it did not run".into(),
        (Ending::Exited(_), Some(transcript)) => {
            let may_be_shared = cache.executor.remote().is_some();
            return effects.conclude(&transcript, cache.key.began, may_be_shared);
        }
        _ => "it did not end by itself".into(),
    };
    Recorded { uncacheable: Some(reason), ..effects.abandon() }
}

/// For an entry whose outputs have just been put in place.
pub fn replay(
    cache: &ActionCache<'_>,
    observed: &Observed,
    entry: &CacheEntry,
    facts: Vec<Fact>,
    outcome: Outcome,
) -> io::Result<ActionResult> {
    let transcript =
        Transcript::from_bytes(&entry.diagnostics).ok_or(io::ErrorKind::InvalidData)?;
    // Make and Ninja would configure again if any of a step's files were older than another.
    let now = SystemTime::now();
    for output in entry.outputs.iter().filter(|it| matches!(it.content, Content::File(..))) {
        File::open(path::from_bytes(&output.path))?.set_modified(now)?;
    }
    if let Some(Streams::Relayed(relay)) = cache.task.cacheable().map(|it| &it.streams) {
        relay.play(&transcript);
    }
    if outcome == Outcome::Restored && cache.executor.remote().is_some() {
        let shareable = verdict::shareable(cache.task, &facts, &entry.outputs);
        verdict::share(cache.executor, cache.key.digest, entry, shareable);
    }
    report(cache.executor, observed, facts, &entry.outputs, None);
    let exit = Exit::new(Ending::Exited(transcript.status), Vec::new());
    Ok(ActionResult { outcome, trace: Some(Box::default()), ..ActionResult::ran(exit) })
}

fn report(
    executor: &Executor,
    observed: &Observed,
    read: Vec<Fact>,
    outputs: &[hone_store::Output],
    uncacheable: Option<String>,
) {
    if let Some(to) = &observed.reports_to {
        let in_full = |it: &hone_store::Output| [executor.facts.directory(), &it.path].join(&b'/');
        lock(to).push(Footprint {
            read,
            written: outputs.iter().map(in_full).collect(),
            uncacheable,
        });
    }
}
