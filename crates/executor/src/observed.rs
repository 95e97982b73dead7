//! Gets the result of an observed command: plays a stored run again, or records a new one.

mod adoption;
mod attempts;
mod effects;
mod paths;
mod verdict;

pub use adoption::adopt;

use crate::cache::{ActionCache, Miss, explain};
use crate::key::CacheKey;
use crate::traced::own_files::is_plainly_inside;
use crate::{ActionResult, Executor, Outcome, Task, TraceResult};
use effects::Recorded;
use hone_base::{Command, Digest, Relay, Streams, Transcript, lock, path};
use hone_graph::{Fact, Footprint, Observed, Reuse, Uncacheable};
use hone_os::{Ending, Exit};
use hone_store::{CacheEntry, Content, HeldResult};
use serde::{Deserialize, Serialize};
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

    if let (Some(ticket), Some(_)) = (observed.ticket, doubted) {
        // The runner may kill this process, and that failure must count too.
        let held = HeldResult { key: key.digest, doubted, entry: None, shareable: None };
        let _ = verdict::hold(executor, Some(ticket), held);
    }
    let run = attempts::run(&cache, command, observed, relay);
    relay.finish();
    finish(&cache, (observed, relay), run, doubted, miss)
}

/// Keeps or holds a run. `doubted` is the id of an entry that held, and was not used.
fn finish(
    &ActionCache { executor, task, key }: &ActionCache<'_>,
    (observed, relay): (&Observed, &Relay),
    (mut result, recorded): (ActionResult, Recorded),
    doubted: Option<Digest>,
    miss: Miss,
) -> ActionResult {
    let Recorded { facts, outputs, emptied, uncacheable } = recorded;
    let transcript = relay.transcript(result.exit.code()).unwrap_or_default();
    let replay = postcard::to_stdvec(&Replay { transcript, emptied }).unwrap_or_default();
    let entry = uncacheable.is_none().then(|| CacheEntry::new(&facts, outputs.clone(), replay));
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

/// What an entry keeps in place of diagnostics.
#[derive(Serialize, Deserialize)]
struct Replay {
    transcript: Transcript,
    /// As in [`Recorded`].
    emptied: Vec<Vec<u8>>,
}

/// Removes the trees that the command would, before an entry's outputs are put in place.
pub fn clear_for(entry: &CacheEntry) -> io::Result<()> {
    let Replay { emptied, .. } =
        postcard::from_bytes(&entry.diagnostics).map_err(io::Error::other)?;
    let is_own = |it: &&Vec<u8>| {
        is_plainly_inside(it) && entry.outputs.iter().any(|output| output.path == **it)
    };
    emptied.iter().filter(is_own).for_each(|it| _ = hone_base::remove_tree(path::from_bytes(it)));
    Ok(())
}

/// For an entry whose outputs have just been put in place.
pub fn replay(
    cache: &ActionCache<'_>,
    observed: &Observed,
    entry: &CacheEntry,
    facts: Vec<Fact>,
    outcome: Outcome,
) -> io::Result<ActionResult> {
    let Replay { transcript, .. } =
        postcard::from_bytes(&entry.diagnostics).map_err(io::Error::other)?;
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
        verdict::share(cache.executor, cache.key.digest, entry, shareable, false);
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
