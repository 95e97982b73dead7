//! A server in memory, which evicts blobs and results, and whose workers hang or are lost.

use crate::chance::Chance;
use crate::machine::Machine;
use crate::project::run_tool;
use hone_base::{Cancel, Digest};
use hone_graph::Value;
use hone_os::AccessKind;
use hone_remote::{
    Blob, Download, Freshness, Input, Policy, Remote, RemoteError, RemoteMode, RemoteOutput,
    Request, Response, SharedResult, TracedAccess, Upload,
};
use hone_store::{Content, Mode};
use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// What outlasts a build.
#[derive(Default)]
pub struct Storage {
    results: BTreeMap<[u8; 32], Vec<SharedResult>>,
    blobs: BTreeMap<[u8; 32], Vec<u8>>,
}

pub struct FakeServer {
    policy: Policy,
    storage: Arc<Mutex<Storage>>,
    machine: Arc<Machine>,
}

impl Storage {
    pub fn evict(&mut self, chance: &mut Chance) {
        let (results, blobs) = (chance.below(32) as u8, chance.below(8) as u8);
        self.results.retain(|key, _| key[0] % 32 != results);
        self.blobs.retain(|digest, _| digest[0] % 8 != blobs);
    }

    fn put(&mut self, bytes: Vec<u8>) -> Blob {
        let blob = Blob::of(&bytes);
        self.blobs.insert(blob.digest.0, bytes);
        blob
    }

    fn get(&self, blob: Blob) -> Result<Vec<u8>, RemoteError> {
        self.blobs.get(&blob.digest.0).cloned().ok_or(RemoteError::Gone)
    }
}

impl FakeServer {
    pub fn new(mode: RemoteMode, storage: Arc<Mutex<Storage>>, machine: Arc<Machine>) -> Self {
        let (head_start, private_files) = Default::default();
        // With no patience, even look-ups are raced.
        let patience = Duration::from_secs((!machine.strikes("slow server", b"", 2)).into());
        let policy = Policy {
            mode,
            jobs: 4,
            runs_links: true,
            is_read_only: false,
            patience,
            head_start,
            private_files,
        };
        Self { policy, storage, machine }
    }

    /// Hangs, fails or lets a call go ahead.
    fn misbehave(&self, what: &str, subject: &[u8], cancel: &Cancel) -> Result<(), RemoteError> {
        // A worker hangs for longer than an idle core waits before it starts to race.
        let can_be_raced = what == "execute" && self.policy.mode == RemoteMode::Hybrid;
        let (since, longest) = (Instant::now(), if can_be_raced { 300 } else { 1 });
        let hangs = match can_be_raced {
            true => Digest::of(subject).0[0].is_multiple_of(2),
            false => self.machine.strikes(&format!("hang in {what}"), subject, 4),
        };
        while hangs && since.elapsed() < Duration::from_millis(longest) {
            if cancel.is_cancelled() {
                self.machine.overtaken_workers.fetch_add(u64::from(what == "execute"), SeqCst);
                return Err(RemoteError::Cancelled);
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        if self.machine.strikes(what, subject, 8) {
            self.machine.lost_workers.fetch_add(u64::from(what == "execute"), SeqCst);
            return Err(RemoteError::Server("the connection was lost".into()));
        }
        Ok(())
    }
}

impl Remote for FakeServer {
    fn policy(&self) -> &Policy {
        &self.policy
    }

    fn look_up(&self, key: Digest, cancel: &Cancel) -> Result<Vec<SharedResult>, RemoteError> {
        self.misbehave("look up", &key.0, cancel)?;
        Ok(self.storage.lock().unwrap().results.get(&key.0).cloned().unwrap_or_default())
    }

    fn share(&self, key: Digest, result: SharedResult, files: Vec<Upload>, _: bool) {
        let mut storage = self.storage.lock().unwrap();
        files
            .into_iter()
            .filter_map(|it| fs::read(it.1).ok())
            .for_each(|bytes| _ = storage.put(bytes));
        let results = storage.results.entry(key.0).or_default();
        results.retain(|it| it.id != result.id);
        results.insert(0, result);
    }

    fn fetch(&self, wanted: &[Download], _: &Cancel) -> Result<(), RemoteError> {
        let storage = self.storage.lock().unwrap();
        wanted
            .iter()
            .try_for_each(|it| storage.get(it.blob).map(|bytes| fs::write(&it.to, bytes).unwrap()))
    }

    fn keep(&self, blobs: &[Blob], _: &Cancel) -> Result<(), RemoteError> {
        blobs.iter().try_for_each(|&it| self.storage.lock().unwrap().get(it).map(drop))
    }

    fn executes(&self) -> bool {
        self.policy.mode != RemoteMode::Cache
    }

    fn has_only_workers_results(&self) -> bool {
        false
    }

    fn execute(
        &self,
        request: &Request,
        inputs: &[Input],
        _: Freshness,
        cancel: &Cancel,
    ) -> Result<Response, RemoteError> {
        self.misbehave("execute", request.line.as_bytes(), cancel)?;
        let mut tree = BTreeMap::new();
        for Input { path, file } in inputs {
            let (Some(name), Some(file)) =
                (path.strip_prefix(&format!("{}/", request.directory)), file)
            else {
                continue;
            };
            let sent = file.source.as_ref().and_then(|it| fs::read(it).ok());
            let bytes = sent.map_or_else(|| self.storage.lock().unwrap().get(file.blob), Ok);
            tree.insert(
                name,
                bytes.map_err(|_| {
                    RemoteError::Unfit("the server has lost one of its inputs".into())
                })?,
            );
        }
        let mut response = Response {
            directory: format!("/{}", request.directory).into(),
            code: 1,
            ..Response::default()
        };
        let mut read = |file: &str| {
            let value = tree.get(file).map_or(Value::Absent, |it| Value::File(Digest::of(it)));
            response.accesses.push(TracedAccess {
                kind: AccessKind::Read,
                path: file.into(),
                value: Some(value),
            });
            tree.get(file).map(|it| String::from_utf8_lossy(it).into_owned())
        };
        if let Some((output, text)) = run_tool(&request.line, &mut read) {
            let Blob { digest, size } = self.storage.lock().unwrap().put(text.into());
            response.accesses.push(TracedAccess {
                kind: AccessKind::Create,
                path: output.clone().into(),
                value: None,
            });
            response.outputs.push(RemoteOutput {
                path: output.into(),
                content: Content::File(digest, Mode::Plain),
                size,
                inline: None,
            });
            response.code = 0;
        }
        Ok(response)
    }

    fn stop_executing(&self, reason: String) {
        panic!("these workers are like this machine, but {reason}");
    }

    fn warn(&self, _: String) {}

    fn take_warning(&self) -> Option<String> {
        None
    }

    fn settle(&self, _: Duration) -> bool {
        true
    }
}
