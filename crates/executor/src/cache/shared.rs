//! The shared cache: the level of the action cache that is on a server.

use super::{ActionCache, Hit};
use crate::remote::{DownloadedOutputs, RemoteCall, describe_outputs, stray_output};
use hone_graph::{Fact, Relocation};
use hone_remote::{RemoteError, SharedResult};
use hone_store::CacheEntry;

impl ActionCache<'_> {
    /// Looks in the store and then on the server, first for a result of this checkout and then for one of another.
    pub fn find_anywhere(&self, call: &RemoteCall<'_>) -> Result<Option<Hit>, RemoteError> {
        let (local_work, store) = (&call.cluster.local_work, self.executor.store.as_deref());
        let entries =
            local_work.pass(|| store.map(|it| it.entries(self.key.digest)).unwrap_or_default());
        if let Some(hit) = local_work.pass(|| self.find_among(&entries)) {
            return Ok(Some(hit).filter(|it| !self.is_refuted(it.entry.id)));
        }
        let mut shared = call.cluster.remote.look_up(self.key.digest, call.cancel)?;
        shared
            .retain_mut(|it| self.task.name_outputs(it.outputs.iter_mut().map(|it| &mut it.path)));
        let own = local_work.pass(|| {
            let mut matcher = self.matcher();
            let mut own = shared
                .iter()
                .filter(|it| self.key.has_places_of(&it.queries) && self.is_believable(it));
            own.find_map(|it| Some((matcher.confirm(&it.queries, it.id)?, it.clone())))
        });
        if let Some((facts, result)) =
            own.filter(|it| self.is_usable(it.1.outputs.len()) && !self.is_refuted(it.1.id))
        {
            return self.download(call, result, facts, None);
        }
        if let Some(Ok(hit)) = local_work.pass(|| self.find_relocated(store?, &entries)) {
            return Ok(Some(hit));
        }
        let find = || {
            shared.iter().find_map(|it| Some((it.clone(), self.relocatable(&it.queries, it.id)?)))
        };
        let Some((mut result, found)) = local_work.pass(find).filter(|it| !it.1.is_bound) else {
            return Ok(None);
        };
        for output in &mut result.outputs {
            output.path = found.relocation.apply(&output.path).into_owned();
        }
        if !self.is_believable(&result) {
            return Ok(None);
        }
        let hit =
            self.download(call, result, found.facts.clone(), Some(found.relocation.clone()))?;
        Ok(hit.filter(|Hit { entry, downloaded, .. }| {
            let Some(files) = downloaded else { return false };
            local_work.pass(|| {
                self.can_relocate(&found, &entry.outputs, &|it, judge| files.inspect(it, judge))
            })
        }))
    }

    /// Starts to upload an entry whose outputs are in place, unless it could give a variable away.
    pub(super) fn share(&self, entry: &CacheEntry, is_new: bool) {
        if let Some(remote) = self.executor.writable_remote()
            && !entry.reveals_variable(&|name| self.task.model().is_public(name))
            && let Ok((mut outputs, files)) =
                describe_outputs(&entry.outputs, &self.task.files.depfile)
            && stray_output(self.executor, self.task, &outputs).is_none()
        {
            if self.task.declared().is_some() {
                outputs.iter_mut().for_each(|it| it.path.clear());
            }
            let (queries, diagnostics) = (entry.queries.clone(), entry.diagnostics.clone());
            let result = SharedResult { queries, id: entry.id, outputs, diagnostics };
            remote.share(self.key.digest, result, files, is_new);
        }
    }

    fn is_believable(&self, result: &SharedResult) -> bool {
        stray_output(self.executor, self.task, &result.outputs).is_none()
    }

    /// `None` if the server has lost an output.
    fn download(
        &self,
        call: &RemoteCall<'_>,
        SharedResult { queries, id, outputs, diagnostics }: SharedResult,
        facts: Vec<Fact>,
        relocation: Option<Relocation>,
    ) -> Result<Option<Hit>, RemoteError> {
        let defers = self.task.remote.may_defer_output && relocation.is_none();
        let downloaded = match DownloadedOutputs::fetch(call, self.task, outputs, defers, false) {
            Err(RemoteError::Gone | RemoteError::Unfit(_)) => return Ok(None),
            downloaded => downloaded?,
        };
        let entry = CacheEntry { queries, id, outputs: downloaded.outputs(), diagnostics };
        Ok(Some(Hit { entry, facts, relocation, downloaded: Some(downloaded) }))
    }
}
