//! Gets blobs from the server, and believes none that does not have its digest.

use super::batches::{Answer, Batches};
use super::capabilities::Capabilities;
use super::connection::{Call, Connection, service};
use super::status::embedded;
use crate::link::Lane;
use crate::wire::{self, api};
use crate::{Blob, Download, RemoteError};
use api::content_addressable_storage_client::ContentAddressableStorageClient as Storage;
use bazel_remote_apis::google::bytestream::ReadRequest;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use foldhash::{HashMap, HashSet};
use hone_base::Digest;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::sync::{Semaphore, mpsc};
use tonic::Code;

const MAX_STREAMS: usize = 8;

pub struct Downloads {
    connection: Arc<Connection>,
    compresses: bool,
    small: Batches<Blob, Result<Vec<u8>, Code>>,
    streams: Semaphore,
}

impl Downloads {
    pub fn start(connection: Arc<Connection>, capabilities: &Capabilities) -> Self {
        let Capabilities { largest_batch, compresses_streams: compresses, .. } = *capabilities;
        let other = connection.clone();
        let read = move |blobs| read_batch(other.clone(), blobs, compresses);
        let (small, streams) = (Batches::start(largest_batch, read), Semaphore::new(MAX_STREAMS));
        Self { connection, compresses, small, streams }
    }

    pub async fn bytes(&self, blob: Blob) -> Result<Vec<u8>, RemoteError> {
        (blob.size <= wire::LARGEST_RECORD).then_some(()).ok_or(RemoteError::Gone)?;
        match self.in_batch(blob).await? {
            Some(bytes) => Ok(bytes),
            None => self.stream(blob, || Ok(Vec::new())).await,
        }
    }

    pub async fn file(&self, download: &Download) -> Result<(), RemoteError> {
        match self.in_batch(download.blob).await? {
            Some(bytes) => download.write(&bytes),
            None => download.commit(self.stream(download.blob, || download.create()).await?),
        }
    }

    /// `None` if the blob needs a stream of its own: it is large, or its batch has failed.
    async fn in_batch(&self, blob: Blob) -> Result<Option<Vec<u8>>, RemoteError> {
        let weight = blob.size.saturating_add(wire::FRAMING);
        if blob == Blob::of(b"") {
            return Ok(Some(Vec::new()));
        } else if !self.small.takes(weight) {
            return Ok(None);
        }
        match self.small.ask(blob, weight).await? {
            Ok(Ok(bytes)) if Blob::of(&bytes) == blob => Ok(Some(bytes)),
            Ok(Err(Code::NotFound)) => Err(RemoteError::Gone),
            Ok(Ok(_)) => {
                self.connection.link.report_damage();
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    /// A second try mends damage in transit, and no further try mends damage on the server.
    async fn stream<W: Write + Send + 'static>(
        &self,
        blob: Blob,
        create: impl Fn() -> Result<W, RemoteError>,
    ) -> Result<W, RemoteError> {
        let _turn = self.streams.acquire().await;
        for compresses in [self.compresses, false] {
            let ((sender, chunks), mut to) = (mpsc::channel(4), create()?);
            let writer = tokio::task::spawn_blocking(move || {
                let chunks = Chunks { chunks, rest: io::Cursor::default() };
                let plain: Box<dyn Read> = if compresses {
                    Box::new(zstd::Decoder::new(chunks)?)
                } else {
                    Box::new(chunks)
                };
                let mut failure = None;
                let write =
                    |part: &[u8]| to.write_all(part).inspect_err(|it| failure = Some(it.kind()));
                let digest =
                    Digest::of_stream(&mut plain.take(blob.size.saturating_add(1)), write).ok();
                failure.map_or(Ok((digest == Some(blob.digest)).then_some(to)), |kind| {
                    Err(kind.into())
                })
            });
            let is_whole = self.feed(blob, compresses, sender).await?;
            match writer.await.map_err(|_| RemoteError::Cancelled)?.map_err(Download::unwritable)? {
                Some(to) => return Ok(to),
                None if is_whole => self.connection.link.report_damage(),
                None => {}
            }
        }
        Err(RemoteError::Gone)
    }

    /// Goes on where a stream has been dropped. Returns `false` if it cannot, which is so when
    /// the stream is compressed.
    async fn feed(
        &self,
        blob: Blob,
        compresses: bool,
        to: mpsc::Sender<Vec<u8>>,
    ) -> Result<bool, RemoteError> {
        let (connection, offset) = (&*self.connection, &AtomicU64::new(0));
        let kind = if compresses { "compressed-blobs/zstd" } else { "blobs" };
        let (name, to) =
            (&connection.resource(&format!("{kind}/{}/{}", blob.digest, blob.size)), &to);
        let read = |call: Call| async move {
            let read_offset = offset.load(Ordering::Relaxed) as i64;
            if compresses && read_offset > 0 {
                return Ok(Some(false));
            }
            let request = ReadRequest { resource_name: name.clone(), read_offset, read_limit: 0 };
            let mut client = service!(ByteStreamClient, call.channel);
            let mut stream = client.read(call.request(request)).await?.into_inner();
            loop {
                let chunk = match stream.message().await {
                    Ok(Some(chunk)) => chunk.data,
                    Ok(None) => return Ok(Some(true)),
                    // A dropped stream is resumed without limit, as long as each try makes progress.
                    Err(_) if offset.load(Ordering::Relaxed) as i64 > read_offset => {
                        return Ok(None);
                    }
                    Err(status) => return Err(status),
                };
                connection.link.note_alive();
                offset.fetch_add(chunk.len() as u64, Ordering::Relaxed);
                if to.send(chunk).await.is_err() {
                    return Ok(Some(true));
                }
            }
        };
        loop {
            match connection.call(Lane::Download, blob.size, read).await? {
                Ok(Some(is_whole)) => return Ok(is_whole),
                Ok(None) => {}
                Err(status) if matches!(status.code(), Code::NotFound | Code::DataLoss) => {
                    return Err(RemoteError::Gone);
                }
                Err(status) => {
                    return Err(connection.link.fault(Lane::Download, "send a file", &status));
                }
            }
        }
    }
}

async fn read_batch(
    connection: Arc<Connection>,
    blobs: Vec<Blob>,
    compresses: bool,
) -> Answer<Vec<Result<Vec<u8>, Code>>> {
    let unique: HashSet<_> = blobs.iter().copied().collect();
    let request = api::BatchReadBlobsRequest {
        instance_name: connection.instance(),
        digests: unique.iter().copied().map(wire::digest).collect(),
        acceptable_compressors: compresses.then_some(wire::ZSTD).into_iter().collect(),
        digest_function: wire::SHA256,
    };
    let read = |call: Call| {
        let request = call.request(request.clone());
        async move { service!(Storage, call.channel).batch_read_blobs(request).await }
    };
    let bytes = unique.iter().map(|blob| blob.size).sum();
    let answer = match connection.call(Lane::Download, bytes, read).await? {
        Ok(answer) => answer.into_inner(),
        Err(status) => return Ok(Err(status)),
    };
    let found = answer.responses.into_iter().filter_map(|response| {
        let blob = wire::blob(response.digest.as_ref()).filter(|blob| unique.contains(blob))?;
        let data = match (embedded(response.status), response.compressor) {
            (Some(status), _) => Err(status.code()),
            (None, wire::ZSTD) => {
                Ok(zstd::bulk::decompress(&response.data, blob.size as usize).unwrap_or_default())
            }
            (None, _) => Ok(response.data),
        };
        Some((blob, data))
    });
    let found: HashMap<_, _> = found.collect();
    let answer = |blob| found.get(blob).cloned().unwrap_or(Err(Code::Unknown));
    Ok(Ok(blobs.iter().map(answer).collect()))
}

struct Chunks {
    chunks: mpsc::Receiver<Vec<u8>>,
    rest: io::Cursor<Vec<u8>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.rest.read(buffer)? {
                0 if !buffer.is_empty()
                    && let Some(chunk) = self.chunks.blocking_recv() =>
                {
                    self.rest = io::Cursor::new(chunk)
                }
                len => return Ok(len),
            }
        }
    }
}
