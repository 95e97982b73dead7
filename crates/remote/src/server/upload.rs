//! Uploads the blobs that the server lacks. No blob is asked about twice, or sent twice.

use super::batches::{Answer, Batches};
use super::capabilities::Capabilities;
use super::connection::{Call, Connection, service};
use super::status::{embedded, is_too_large};
use crate::credentials::unique_name;
use crate::link::{Failure, Lane, Outlook};
use crate::wire::{self, api};
use crate::{Blob, RemoteError};
use api::content_addressable_storage_client::ContentAddressableStorageClient as Storage;
use bazel_remote_apis::google::bytestream::WriteRequest;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use foldhash::{HashMap, HashSet};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hone_base::{Digest, lock};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use tokio::sync::{Semaphore, mpsc};
use tonic::Status;

/// Servers limit the digests in one request: one that accepts 10,000 refuses 70,000.
const MAX_DIGESTS: u64 = 10_000;
const MAX_STREAMS: usize = 8;
/// Under the smallest limit on a message that a server is likely to have.
const CHUNK: usize = 60 << 10;
/// Below this, compression saves less than it costs.
const WORTH_COMPRESSING: usize = 256;

#[derive(Clone)]
pub enum Source {
    Bytes(Arc<[u8]>),
    File(PathBuf),
    /// Only the server has it.
    Nowhere,
}

type Upload = Shared<BoxFuture<'static, Result<(), RemoteError>>>;

pub struct Uploads {
    connection: Arc<Connection>,
    largest_blob: u64,
    compresses_streams: bool,
    /// `None` once the server is known to have it.
    known: Mutex<HashMap<Blob, Option<Upload>>>,
    missing: Batches<Blob, bool>,
    small: Batches<(Blob, Source), Answer<()>>,
    streams: Semaphore,
}

impl Uploads {
    pub fn start(connection: Arc<Connection>, capabilities: &Capabilities) -> Arc<Self> {
        let Capabilities {
            largest_batch,
            largest_blob,
            compresses_streams,
            compresses_batches,
            ..
        } = *capabilities;
        let (first, second) = (connection.clone(), connection.clone());
        Arc::new(Self {
            missing: Batches::start(MAX_DIGESTS, move |blobs| find_missing(first.clone(), blobs)),
            small: Batches::start(largest_batch, move |it| {
                send_batch(second.clone(), it, compresses_batches)
            }),
            streams: Semaphore::new(MAX_STREAMS),
            known: Mutex::default(),
            connection,
            largest_blob,
            compresses_streams,
        })
    }

    /// The uploads go on even if this is dropped, since other actions may be waiting for them.
    pub async fn ensure(self: &Arc<Self>, blobs: Vec<(Blob, Source)>) -> Result<(), RemoteError> {
        let mut uploads = Vec::new();
        {
            let mut known = lock(&self.known);
            // Every server has the empty blob.
            for (blob, source) in blobs.into_iter().filter(|(blob, _)| blob.size > 0) {
                let start = || {
                    let (this, is_missing) = (self.clone(), self.missing.ask(blob, 1));
                    let task = tokio::spawn(async move {
                        let result = match is_missing.await {
                            Ok(Ok(false)) => Ok(()),
                            Ok(Ok(true)) => this.send(blob, source).await,
                            Ok(Err(status)) => Err(RemoteError::Unfit(status.cause())),
                            Err(fault) => Err(fault),
                        };
                        match result {
                            Ok(()) => lock(&this.known).insert(blob, None),
                            Err(_) => lock(&this.known).remove(&blob),
                        };
                        result
                    });
                    let sent = task.map(|result| result.unwrap_or(Err(RemoteError::Cancelled)));
                    Some(sent.boxed().shared())
                };
                uploads.extend(known.entry(blob).or_insert_with(start).clone());
            }
        }
        for upload in uploads {
            upload.await?;
        }
        Ok(())
    }

    /// Records that the server has just shown that it has these blobs.
    pub fn note_present(&self, blobs: impl Iterator<Item = Blob>) {
        lock(&self.known).extend(blobs.map(|blob| (blob, None)));
    }

    /// Forgets that the server has these blobs, since it may have evicted them.
    pub fn doubt(&self, blobs: impl Iterator<Item = Blob>) {
        let mut known = lock(&self.known);
        for blob in blobs {
            if let Some(None) = known.get(&blob) {
                known.remove(&blob);
            }
        }
    }

    async fn send(&self, blob: Blob, source: Source) -> Result<(), RemoteError> {
        let link = &self.connection.link;
        let refused = |status: Status| link.fault(Lane::Upload, "store a file", &status);
        if let Source::Nowhere = source {
            return Err(RemoteError::Gone);
        } else if blob.size > self.largest_blob {
            let limit = hone_base::size::show(self.largest_blob);
            let reason =
                format!("{} takes no file of more than {limit}", link.settings.address.title());
            link.warn(reason.clone());
            return Err(RemoteError::Unfit(reason));
        }
        let weight = blob.size + wire::FRAMING;
        if self.small.takes(weight) {
            let of_batch = self.small.ask((blob, source.clone()), weight).await?;
            match of_batch.unwrap_or_else(|status| Ok(Err(status)))? {
                Ok(()) => return Ok(()),
                Err(status) if status.outlook() == Outlook::Denied => return Err(refused(status)),
                // By itself, the blob cannot be blamed for a fault of its batch.
                Err(_) => {}
            }
        }
        let _turn = self.streams.acquire().await;
        let kind = if self.compresses_streams { "compressed-blobs/zstd" } else { "blobs" };
        let attempt = |call: Call| {
            let name = format!("uploads/{}/{kind}/{}/{}", unique_name(), blob.digest, blob.size);
            let destination = (self.connection.resource(&name), self.compresses_streams);
            stream(self.connection.clone(), call, destination, blob, source.clone())
        };
        // Few servers can resume an upload, so each try starts afresh.
        let answer = self.connection.call(Lane::Upload, blob.size, attempt).await?;
        answer.map_err(refused)?
    }
}

async fn find_missing(connection: Arc<Connection>, blobs: Vec<Blob>) -> Answer<Vec<bool>> {
    let request = api::FindMissingBlobsRequest {
        instance_name: connection.instance(),
        blob_digests: blobs.iter().copied().map(wire::digest).collect(),
        digest_function: wire::SHA256,
    };
    let ask = |call: Call| {
        let request = call.request(request.clone());
        async move { service!(Storage, call.channel).find_missing_blobs(request).await }
    };
    let digests = match connection.call(Lane::Download, 0, ask).await? {
        Ok(answer) => answer.into_inner().missing_blob_digests,
        Err(status) if blobs.len() > 1 && is_too_large(&status) => return Ok(Err(status)),
        Err(status) => {
            return Err(connection.link.fault(Lane::Download, "look for files", &status));
        }
    };
    let missing: HashSet<_> = digests.iter().filter_map(|it| wire::blob(Some(it))).collect();
    Ok(Ok(blobs.iter().map(|blob| missing.contains(blob)).collect()))
}

async fn send_batch(
    connection: Arc<Connection>,
    blobs: Vec<(Blob, Source)>,
    compresses: bool,
) -> Answer<Vec<Answer<()>>> {
    let names: Vec<_> = blobs.iter().map(|(blob, _)| *blob).collect();
    let load = move || {
        blobs.iter().map(|(blob, source)| load(*blob, source, compresses)).collect::<Vec<_>>()
    };
    let loaded = tokio::task::spawn_blocking(load).await.map_err(|_| RemoteError::Cancelled)?;
    let (instance_name, digest_function) = (connection.instance(), wire::SHA256);
    let mut request =
        api::BatchUpdateBlobsRequest { instance_name, digest_function, requests: Vec::new() };
    let loaded: Vec<_> =
        loaded.into_iter().map(|it| it.map(|it| request.requests.push(it))).collect();
    let send = |call: Call| {
        let request = call.request(request.clone());
        async move { service!(Storage, call.channel).batch_update_blobs(request).await }
    };
    let bytes = names.iter().map(|blob| blob.size).sum();
    let responses = match connection.call(Lane::Upload, bytes, send).await? {
        Ok(answer) => answer.into_inner().responses,
        Err(status) => return Ok(Err(status)),
    };
    let failed = responses.into_iter().filter_map(|response| {
        Some((wire::blob(response.digest.as_ref())?, embedded(response.status)?))
    });
    let failed: HashMap<_, _> = failed.collect();
    let answer = |(blob, loaded): (&Blob, Result<(), RemoteError>)| {
        loaded.map(|()| failed.get(blob).cloned().map_or(Ok(()), Err))
    };
    Ok(Ok(names.iter().zip(loaded).map(answer).collect()))
}

fn load(
    blob: Blob,
    source: &Source,
    compresses: bool,
) -> Result<api::batch_update_blobs_request::Request, RemoteError> {
    let mut data = Vec::with_capacity(blob.size as usize);
    copy(blob, source, &mut data)?;
    let packed = (compresses && data.len() >= WORTH_COMPRESSING)
        .then(|| zstd::bulk::compress(&data, 1).ok());
    let (data, compressor) = match packed.flatten().filter(|packed| packed.len() < data.len()) {
        Some(packed) => (packed, wire::ZSTD),
        None => (data, 0),
    };
    let digest = Some(wire::digest(blob));
    Ok(api::batch_update_blobs_request::Request { digest, data, compressor })
}

/// A file that has changed since it was digested must not get onto the server under the old name.
fn copy(blob: Blob, source: &Source, to: &mut impl Write) -> Result<(), RemoteError> {
    match source {
        Source::Nowhere => Err(RemoteError::Gone),
        Source::Bytes(bytes) => to.write_all(bytes).map_err(|_| RemoteError::Cancelled),
        Source::File(file) => {
            let found = File::open(file).and_then(|it| {
                Digest::of_stream(&mut it.take(blob.size + 1), |part| to.write_all(part))
            });
            let changed =
                || RemoteError::Unfit(format!("{} changed while it was sent", file.display()));
            found.is_ok_and(|digest| digest == blob.digest).then_some(()).ok_or_else(changed)
        }
    }
}

async fn stream(
    connection: Arc<Connection>,
    call: Call,
    (resource, compresses): (String, bool),
    blob: Blob,
    source: Source,
) -> Result<Result<(), RemoteError>, Status> {
    let (sender, mut chunks) = mpsc::channel(32);
    let feeder = tokio::task::spawn_blocking(move || {
        let mut chunks = Chunks { sender, resource, offset: 0, data: Vec::new(), connection };
        let copied = match compresses {
            false => copy(blob, &source, &mut chunks),
            true => zstd::Encoder::new(&mut chunks, 1)
                .map_err(|_| RemoteError::Cancelled)
                .and_then(|mut encoder| {
                    copy(blob, &source, &mut encoder)?;
                    encoder.finish().map(drop).map_err(|_| RemoteError::Cancelled)
                }),
        };
        // A server that turns out to have the blob ends the call early.
        match copied {
            _ if chunks.sender.is_closed() => Ok(()),
            copied => copied.map(|()| drop(chunks.send(true))),
        }
    });
    let request =
        call.request(futures_util::stream::poll_fn(move |context| chunks.poll_recv(context)));
    let answer = service!(ByteStreamClient, call.channel).write(request).await;
    match feeder.is_finished().then_some(feeder).map(FutureExt::now_or_never) {
        Some(Some(Ok(Err(fault)))) => Ok(Err(fault)),
        _ => answer.map(|_| Ok(())),
    }
}

struct Chunks {
    sender: mpsc::Sender<WriteRequest>,
    resource: String,
    offset: usize,
    data: Vec<u8>,
    connection: Arc<Connection>,
}

impl Chunks {
    fn send(&mut self, finish_write: bool) -> io::Result<()> {
        let (resource_name, data) = (self.resource.clone(), std::mem::take(&mut self.data));
        let write_offset = self.offset as i64;
        self.offset += data.len();
        let request = WriteRequest { resource_name, write_offset, finish_write, data };
        let sent = self.sender.blocking_send(request);
        sent.map(|()| self.connection.link.note_alive())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.data.len() == CHUNK {
            self.send(false)?;
        }
        let len = bytes.len().min(CHUNK - self.data.len());
        self.data.extend(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
