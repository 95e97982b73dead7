//! Adds the result of an observed command to the store and the shared cache, once it is known to be good.

use crate::remote::describe_stored;
use crate::{Executor, Task};
use hone_base::{Digest, path};
use hone_graph::{Fact, Query, QueryKind, Value};
use hone_remote::SharedResult;
use hone_store::{CacheEntry, Content, HeldResult, Mode, Output};
use std::io;
use std::os::unix::fs::MetadataExt;

type Shareable = Option<(Vec<(Query, u32)>, Digest)>;

impl Executor {
    /// Settles the result that is held under `ticket`, if there is one. A store that cannot be
    /// written has been reported by the run itself.
    pub fn give_verdict(&self, ticket: Digest, has_passed: bool) {
        if let Some(held) = self.store.as_ref().and_then(|it| it.take_held(ticket)) {
            let _ = settle(self, held, has_passed);
        }
    }
}

/// The outputs are copied at once, since the next command may remove them.
pub fn hold(executor: &Executor, ticket: Option<Digest>, mut held: HeldResult) -> io::Result<()> {
    let Some(store) = &executor.store else { return Ok(()) };
    held.entry.iter_mut().try_for_each(|entry| store.keep_outputs(entry))?;
    match ticket {
        Some(_) if held.entry.is_none() && held.doubted.is_none() => Ok(()),
        Some(ticket) => store.hold(ticket, &held),
        None => settle(executor, held, true),
    }
}

fn settle(executor: &Executor, held: HeldResult, has_passed: bool) -> io::Result<()> {
    let Some(store) = &executor.store else { return Ok(()) };
    let HeldResult { key, doubted, entry, shareable } = held;
    let ids = [doubted, entry.as_ref().map(|it| it.id), shareable.as_ref().map(|it| it.1)];
    for id in ids.into_iter().flatten() {
        store.set_refuted(key, id, !has_passed)?;
    }
    let Some(entry) = entry.filter(|_| has_passed) else { return Ok(()) };
    share(executor, key, &entry, shareable, true);
    store.add_entry(key, entry)
}

/// A server may learn no variable's value, so it gets the facts without those that count only in
/// the store. `None` if the command names a variable that may be secret, or reads or leaves a private file.
pub fn shareable(task: &Task, facts: &[Fact], outputs: &[Output]) -> Shareable {
    let is_private =
        |file: &[u8]| path::from_bytes(file).metadata().is_ok_and(|it| it.mode() & 0o044 == 0);
    let is_secret = |Fact { query, value, .. }: &Fact| {
        (query.kind == QueryKind::Mode && is_private(&query.name))
            || (value.file_digest().is_some() && task.model().is_personal(&query.name))
            || query.kind == QueryKind::Variable
                && *value != Value::Absent
                && !task.model().is_public(&query.name)
    };
    let is_unfit = |output: &Output| {
        matches!(output.content, Content::File(_, Mode::Exactly(_)) | Content::Link(_))
            || !task.model().may_write(&[], &output.path)
    };
    let secrets = facts.iter().filter(|it| is_secret(it)).map(|it| &it.query.name);
    let causes: Vec<_> =
        secrets.chain(outputs.iter().filter(|it| is_unfit(it)).map(|it| &it.path)).collect();
    if !causes.is_empty() {
        log::debug!(
            "it is not shared, because of {}",
            String::from_utf8_lossy(&bstr::join(", ", causes))
        );
        return None;
    }
    let is_kept = |it: &&Fact| it.query.kind != QueryKind::Ambient || it.query.name.is_empty();
    let kept: Vec<_> = facts.iter().filter(is_kept).cloned().collect();
    let CacheEntry { queries, id, .. } = CacheEntry::new(&kept, Vec::new(), Vec::new());
    Some((queries, id))
}

/// Uploads from the store, since the files in the build directory may have changed by now.
pub fn share(
    executor: &Executor,
    key: Digest,
    entry: &CacheEntry,
    shareable: Shareable,
    is_new: bool,
) {
    let (Some(remote), Some(store), Some((queries, id))) =
        (executor.writable_remote(), &executor.store, shareable)
    else {
        return;
    };
    let (outputs, files) = describe_stored(store, &entry.outputs);
    let diagnostics = entry.diagnostics.clone();
    remote.share(key, SharedResult { queries, id, outputs, diagnostics }, files, is_new);
}
