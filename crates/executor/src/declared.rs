//! Runs a command whose inputs are all declared, and so needs no tracer.

use crate::key::{CacheKey, digest_of};
use crate::remote::{DownloadedOutputs, Executed};
use crate::{ActionResult, DeclaredRun, DoneAhead, Executor, Outcome, Task};
use hone_base::{Command, Digest, Stamp, checksum, lock, path};
use hone_graph::Declared;
use hone_os::{Ending, Exit};
use hone_store::{CacheEntry, Output};
use std::{fs, io};
use zerocopy::IntoBytes;

/// Whether the outputs are still those of the last run, and that had this key.
pub fn is_up_to_date(task: &Task, key: &CacheKey) -> bool {
    let last_run = task.last_run.filter(|_| task.done_ahead.is_none());
    last_run.is_some_and(|it| it.key == key.digest && stamps_of_outputs(task) == Some(it.outputs))
}

/// Whether the result is in this build directory already, so that no cache need be asked.
pub fn is_at_hand(executor: &Executor, task: &Task, key: &CacheKey) -> bool {
    is_up_to_date(task, key) || lock(&executor.finished).contains_key(&key.digest)
}

/// There is an entry if the result can be kept.
pub fn run(
    executor: &Executor,
    task: &Task,
    command: &Command,
    declared: &Declared,
    key: &CacheKey,
) -> io::Result<(ActionResult, Option<CacheEntry>)> {
    let mut result = match &task.done_ahead {
        Some(ahead) => {
            fs::rename(&ahead.output, path::from_bytes(&task.files.outputs[0]))?;
            ActionResult::ran(ahead.exit.clone())
        }
        None if let Some(result) = copy_duplicate(executor, task, key) => {
            return Ok((result, None));
        }
        None => run_commands(executor, task, command, declared)?,
    };
    let mut is_suspect = !matches!(result.exit.code(), 0 | 1);
    if result.exit.is_success() && stamps_of_outputs(task).is_none() {
        // Some tools end with 0 when they cannot read an input.
        result.exit.output.extend(b"hone: the command succeeded but left no output\n");
        (result, is_suspect) =
            (ActionResult::ran(Exit { ending: Ending::Exited(1), ..result.exit }), true);
    }
    if let Some(suspects) = declared.suspects.as_ref().filter(|_| is_suspect) {
        result.exit.output.extend(suspects().bytes());
    }
    let is_sound = !result.has_failed() && declared.inputs.is_unchanged();
    let entry = is_sound.then(|| entry_of(task, &result.exit.output)).transpose()?;
    Ok((result, entry))
}

/// Takes over the result of a worker.
pub fn adopt(
    task: &Task,
    declared: &Declared,
    executed: &Executed,
    outputs: &DownloadedOutputs,
) -> io::Result<(ActionResult, CacheEntry)> {
    outputs.materialize(&[])?;
    if !declared.inputs.is_unchanged() {
        return Err(io::Error::other("its inputs changed while it ran"));
    }
    let printed = &executed.response.output;
    Ok((ActionResult::obtained(Outcome::Remote, printed.clone()), entry_of(task, printed)?))
}

/// Completes any result: forgives a failure that is allowed, and describes a success for the journal.
pub fn finish(
    executor: &Executor,
    task: &Task,
    declared: &Declared,
    result: &mut ActionResult,
) -> io::Result<()> {
    if result.has_failed() {
        if declared.may_fail && result.exit.ending != Ending::Interrupted {
            task.remove_outputs();
            *result =
                ActionResult::ran(Exit { wall: result.exit.wall, ..Exit::success(Vec::new()) });
        }
        return Ok(());
    } else if result.outcome == Outcome::Ran && !declared.inputs.is_unchanged() {
        return Ok(());
    }
    let key = CacheKey::of(executor, task).map_err(io::Error::other)?.digest;
    let finished = || (task.files.outputs.clone(), result.exit.output.clone());
    lock(&executor.finished).entry(key).or_insert_with(finished);
    if result.outcome == Outcome::UpToDate {
        return Ok(());
    }
    let (last, subject) = (task.last_run.unwrap_or_default(), subject_of(executor, declared)?);
    let (ms, peak_kb) = match result.outcome {
        Outcome::Ran => (result.ms(), result.exit.peak_kb),
        _ => (result.ms().max(last.ms), last.peak_kb),
    };
    if let (Some(store), Some(subject), Outcome::Ran) = (&executor.store, subject, result.outcome) {
        // Without the mark, the shortcut is only taken again.
        let _ = store.mark(subject);
    }
    let subject = subject.unwrap_or_default();
    result.declared_run =
        stamps_of_outputs(task).map(|outputs| DeclaredRun { key, subject, outputs, ms, peak_kb });
    Ok(())
}

pub fn digests_of_outputs(task: &Task) -> Vec<(Vec<u8>, Digest)> {
    entry_of(task, b"").iter().flat_map(CacheEntry::files).collect()
}

fn entry_of(task: &Task, diagnostics: &[u8]) -> io::Result<CacheEntry> {
    let outputs = task.output_paths().map(Output::of_file).collect::<io::Result<_>>()?;
    Ok(CacheEntry::new(&[], outputs, diagnostics.into()))
}

fn copy_duplicate(executor: &Executor, task: &Task, key: &CacheKey) -> Option<ActionResult> {
    let finished = lock(&executor.finished).get(&key.digest).cloned();
    let (files, diagnostics) = finished.filter(|_| task.check.is_none())?;
    task.remove_outputs();
    let mut pairs = files.iter().zip(task.output_paths());
    let is_copied = pairs.all(|(from, to)| fs::copy(path::from_bytes(from), to).is_ok());
    is_copied.then(|| ActionResult::obtained(Outcome::Restored, diagnostics))
}

fn run_commands(
    executor: &Executor,
    task: &Task,
    command: &Command,
    declared: &Declared,
) -> io::Result<ActionResult> {
    let is_new = |subject: Digest| {
        task.last_run.is_none_or(|last| last.subject != subject)
            && !executor.store.as_ref().is_some_and(|store| store.is_marked(subject))
    };
    let is_worth_it = subject_of(executor, declared)?.is_some_and(is_new);
    let shortcut = declared.shortcut.as_ref().filter(|_| is_worth_it);
    task.remove_outputs();
    let mut exit = Exit::success(Vec::new());
    for command in declared.first.iter().chain([shortcut.map_or(command, |it| &it.command)]) {
        let next = executor.spawn(command, None).exit;
        let (wall, peak_kb) = (exit.wall + next.wall, exit.peak_kb.max(next.peak_kb));
        exit = Exit { wall, peak_kb, output: [&exit.output[..], &next.output].concat(), ..next };
        if !exit.is_success() {
            break;
        }
    }
    for file in
        declared.temporary_files.iter().filter(|&file| shortcut.is_none_or(|it| *file != it.leaves))
    {
        let _ = fs::remove_file(file);
    }
    Ok(match shortcut {
        // The time and the diagnostics are the next stage's.
        Some(shortcut) if exit.is_success() && stamps_of_outputs(task).is_some() => ActionResult {
            done_ahead: Some(Box::new(DoneAhead { exit, output: shortcut.leaves.clone() })),
            ..ActionResult::obtained(Outcome::Ran, Vec::new())
        },
        _ => ActionResult::ran(exit),
    })
}

fn subject_of(executor: &Executor, declared: &Declared) -> io::Result<Option<Digest>> {
    declared.shortcut.as_ref().map(|it| digest_of(executor, &it.subject)).transpose()
}

/// `None` if an output is missing or empty.
fn stamps_of_outputs(task: &Task) -> Option<u64> {
    let stamps = task.output_paths().map(|it| Stamp::of(it).ok().filter(|stamp| stamp.size > 0));
    Some(checksum(stamps.collect::<Option<Vec<_>>>()?.as_bytes()))
}
