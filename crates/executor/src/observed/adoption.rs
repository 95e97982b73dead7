//! Takes over a test's run on a worker, as if the test had run here.

use super::effects::Effects;
use crate::cache::{ActionCache, Miss};
use crate::remote::{DownloadedOutputs, Executed};
use crate::{ActionResult, Outcome};
use bstr::ByteSlice;
use hone_base::{Streams, path};
use hone_graph::{Observed, QueryKind};
use hone_os::{Access, AccessKind};
use hone_store::Content;
use std::{fs, io};

/// The worker's trace is played into the effects that a run here would have had.
pub fn adopt(
    cache: &ActionCache<'_>,
    observed: &Observed,
    Executed { response, agreed, .. }: &Executed,
    outputs: &DownloadedOutputs,
) -> io::Result<ActionResult> {
    let facts = &*cache.executor.facts;
    let streams = cache.task.cacheable().map(|it| &it.streams);
    let (Some(Streams::Relayed(relay)), Some(transcript)) = (streams, &response.transcript) else {
        return Err(io::Error::other("what it printed was not kept"));
    };
    let has_changed =
        |(name, value): &(&Vec<u8>, _)| facts.read(QueryKind::Content, name).value != *value;
    if let Some((name, _)) = agreed.iter().map(|(name, &it)| (name, it)).find(has_changed) {
        return Err(io::Error::other(format!("{} changed", name.as_bstr())));
    }
    let is_left = |directory: &[u8]| {
        let inner = path::within(directory, facts.directory()).map(path::canonical);
        let mut outputs = response.outputs.iter();
        outputs.any(|it| it.content == Content::Directory && Some(&it.path) == inner.as_ref())
    };
    let mut effects = Effects::new(facts, observed);
    for access in &response.accesses {
        effects.on_access(Access::Path(access.kind, &access.path));
        // A write in a directory that is missing would count as one that has failed.
        if access.kind == AccessKind::MakeDirectory && is_left(&access.path) {
            fs::create_dir_all(path::from_bytes(&access.path))?;
        }
    }
    outputs.materialize(&[])?;
    relay.play(transcript);
    let recorded = effects.conclude(transcript, cache.key.began, true);
    let result = ActionResult::obtained(Outcome::Remote, Vec::new());
    Ok(super::finish(cache, (observed, relay), (result, recorded), None, Miss::default()))
}
