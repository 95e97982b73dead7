//! The action cache for a file that no task makes, such as the archive of a built package.

use super::matcher::Matcher;
use crate::Executor;
use crate::remote::{describe_outputs, describe_stored};
use hone_base::{Digest, path};
use hone_graph::{FileCache, Query};
use hone_remote::{Download, RemoteOutput, SharedResult, Upload};
use hone_store::{CacheEntry, Mode, Output, Store};
use std::path::Path;
use std::time::Duration;

impl FileCache for Executor {
    fn restore(&self, key: Digest, to: &Path) -> Option<Vec<u8>> {
        self.store.as_ref().is_none_or(|it| !it.is_refuted(key, Store::ANY_ENTRY)).then_some(())?;
        self.restore_from_store(key, to).or_else(|| self.restore_from_server(key, to))
    }

    fn keep(&self, key: Digest, queries: Vec<Query>, file: &Path, note: Vec<u8>) {
        let Ok(output) = Output::of_file(file) else { return };
        let read = |query: Query| self.facts.read(query.kind, &query.name).to_fact(query);
        let facts: Vec<_> = queries.into_iter().map(read).collect();
        let entry = CacheEntry::new(&facts, vec![output], note);
        let store = self.store.as_ref();
        store.iter().for_each(|it| drop(it.set_refuted(key, Store::ANY_ENTRY, false)));
        if store.is_some_and(|it| it.keep(key, entry.clone()).is_ok()) {
            self.upload_stored(key, true);
        } else if let Ok(described) = describe_outputs(&entry.outputs, b"") {
            // The caller is about to remove the only copy.
            self.upload(key, &entry, described, true);
            while !self.settle(Duration::from_secs(1)) {}
        }
    }

    fn share(&self, key: Digest) {
        self.upload_stored(key, false);
    }

    fn settle(&self, patience: Duration) -> bool {
        self.remote().is_none_or(|it| it.settle(patience))
    }

    fn is_in_use(&self) -> bool {
        self.store.is_some() || self.cluster.is_some()
    }

    fn take_warning(&self) -> Option<String> {
        self.remote()?.take_warning()
    }
}

impl Executor {
    fn restore_from_store(&self, key: Digest, to: &Path) -> Option<Vec<u8>> {
        let store = self.store.as_ref()?;
        let holds = |it: &CacheEntry| it.outputs.len() == 1 && self.holds(&it.queries, it.id);
        let mut entry = store.entries(key).into_iter().find(holds)?;
        entry.outputs[0].path = path::to_bytes(to).into();
        store.restore(key, &entry).ok().map(|()| entry.diagnostics)
    }

    fn restore_from_server(&self, key: Digest, to: &Path) -> Option<Vec<u8>> {
        let remote = self.remote()?;
        let mut results = remote.look_up(key, &self.stopping).ok()?.into_iter();
        let SharedResult { queries, id, outputs, diagnostics } =
            results.find(|it| it.outputs.len() == 1 && self.holds(&it.queries, it.id))?;
        match (outputs[0].blob(), &outputs[0].inline) {
            (Some((blob, _)), _) => {
                let download = Download { blob, to: to.into(), mode: Mode::Plain };
                remote.fetch(&[download], &self.stopping).ok()?
            }
            (None, inline) => hone_base::publish(to, inline.as_ref()?).ok()?,
        }
        let output = Output::of_file(to).ok().filter(|it| it.content == outputs[0].content)?;
        let entry = CacheEntry { queries, id, outputs: vec![output], diagnostics };
        self.store.iter().for_each(|store| drop(store.keep(key, entry.clone())));
        Some(entry.diagnostics)
    }

    fn holds(&self, queries: &[(Query, u32)], id: Digest) -> bool {
        Matcher::new(&self.facts, false, &[]).confirm(queries, id).is_some()
    }

    fn upload_stored(&self, key: Digest, is_new: bool) {
        if let (Some(store), Some(_)) = (&self.store, self.writable_remote()) {
            for entry in store.entries(key).iter().take(1) {
                self.upload(key, entry, describe_stored(store, &entry.outputs), is_new);
            }
        }
    }

    fn upload(
        &self,
        key: Digest,
        entry: &CacheEntry,
        (mut outputs, files): (Vec<RemoteOutput>, Vec<Upload>),
        is_new: bool,
    ) {
        let Some(remote) = self.writable_remote() else { return };
        outputs.iter_mut().for_each(|it| it.path.clear());
        let (queries, diagnostics) = (entry.queries.clone(), entry.diagnostics.clone());
        remote.share(
            key,
            SharedResult { queries, id: entry.id, outputs, diagnostics },
            files,
            is_new,
        );
    }
}
