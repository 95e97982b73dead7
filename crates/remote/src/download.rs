//! Gets blobs from the server, and believes none that does not have its digest.

use crate::batches::Batches;
use crate::connection::{Call, Capabilities, Connection, service};
use crate::wire::{self, api};
use crate::{Blob, Download, RemoteError};
use api::content_addressable_storage_client::ContentAddressableStorageClient as Storage;
use bazel_remote_apis::google::bytestream::ReadRequest;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use foldhash::{HashMap, HashSet};
use hone_base::Digest;
use hone_store::{Mode, NewFile};
use std::fs::Permissions;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::sync::{Semaphore, mpsc};
use tonic::Code;

const MAX_STREAMS: usize = 8;
/// A second try mends damage in transit, and no further try mends damage on the server.
const TRIES: usize = 2;

pub struct Downloads {
    connection: Arc<Connection>,
    largest_batch: u64,
    compresses: bool,
    /// `None` for a blob that the server lacks.
    small: Batches<Blob, Option<Vec<u8>>>,
    streams: Semaphore,
    warn: Box<dyn Fn(String) + Send + Sync>,
}

impl Downloads {
    pub fn start(
        connection: Arc<Connection>,
        capabilities: &Capabilities,
        warn: Box<dyn Fn(String) + Send + Sync>,
    ) -> Self {
        let Capabilities { largest_batch, compresses_streams: compresses, .. } = *capabilities;
        let other = connection.clone();
        let read = move |blobs| read_batch(other.clone(), blobs, compresses);
        let (small, streams) = (Batches::start(largest_batch, read), Semaphore::new(MAX_STREAMS));
        Self { connection, largest_batch, compresses, small, streams, warn }
    }

    pub async fn bytes(&self, blob: Blob) -> Result<Vec<u8>, RemoteError> {
        match blob.size {
            0 if blob == Blob::of(b"") => return Ok(Vec::new()),
            size if size > wire::LARGEST_RECORD => return Err(RemoteError::Gone),
            _ if !self.is_small(blob) => return self.stream(blob, || Ok(Vec::new())).await,
            _ => {}
        }
        for _ in 0..TRIES {
            let bytes =
                self.small.ask(blob, blob.size + wire::FRAMING).await?.ok_or(RemoteError::Gone)?;
            if Blob::of(&bytes) == blob {
                return Ok(bytes);
            }
            self.report_damage();
        }
        Err(RemoteError::Gone)
    }

    pub async fn file(&self, Download { blob, to, mode }: &Download) -> Result<(), RemoteError> {
        let create = || {
            let prepared =
                NewFile::create(to, if *mode == Mode::Executable { 0o777 } else { 0o666 })?;
            if let Mode::Exactly(bits) = mode {
                prepared.file.set_permissions(Permissions::from_mode(bits & 0o777))?;
            }
            Ok(prepared)
        };
        let written = match self.is_small(*blob) {
            true => self
                .bytes(*blob)
                .await
                .map(|bytes| create().and_then(|mut it| it.write_all(&bytes).map(|()| it))),
            false => self.stream(*blob, create).await.map(Ok),
        };
        let close =
            |it: NewFile| if *mode == Mode::Plain { it.close() } else { it.close_program() };
        written?.and_then(|prepared| close(prepared).commit()).map_err(unwritable)
    }

    fn is_small(&self, blob: Blob) -> bool {
        blob.size.saturating_add(wire::FRAMING) <= self.largest_batch
    }

    async fn stream<W: Write + Send + 'static>(
        &self,
        blob: Blob,
        create: impl Fn() -> io::Result<W>,
    ) -> Result<W, RemoteError> {
        let _turn = self.streams.acquire().await;
        for compresses in [self.compresses, false] {
            let ((sender, chunks), mut to) = (mpsc::channel(4), create().map_err(unwritable)?);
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
            match writer.await.map_err(|_| RemoteError::Cancelled)?.map_err(unwritable)? {
                Some(to) => return Ok(to),
                None if is_whole => self.report_damage(),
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
                connection.note_alive();
                offset.fetch_add(chunk.len() as u64, Ordering::Relaxed);
                if to.send(chunk).await.is_err() {
                    return Ok(Some(true));
                }
            }
        };
        loop {
            match connection.call(blob.size, read).await? {
                Ok(Some(is_whole)) => return Ok(is_whole),
                Ok(None) => {}
                Err(status) if matches!(status.code(), Code::NotFound | Code::DataLoss) => {
                    return Err(RemoteError::Gone);
                }
                Err(status) => return Err(connection.fail("send a file", &status)),
            }
        }
    }

    fn report_damage(&self) {
        let address = &self.connection.settings.address;
        (self.warn)(format!(
            "the remote server {address} sent a file that does not match its digest, which was not used"
        ));
    }
}

fn unwritable(error: io::Error) -> RemoteError {
    RemoteError::Unfit(format!("a download could not be written: {error}"))
}

async fn read_batch(
    connection: Arc<Connection>,
    blobs: Vec<Blob>,
    compresses: bool,
) -> Result<Vec<Option<Vec<u8>>>, RemoteError> {
    let unique: HashSet<_> = blobs.iter().copied().collect();
    let request = api::BatchReadBlobsRequest {
        instance_name: connection.instance(),
        digests: unique.iter().copied().map(wire::digest).collect(),
        acceptable_compressors: compresses.then_some(wire::ZSTD).into_iter().collect(),
        ..Default::default()
    };
    let read = |call: Call| {
        let request = call.request(request.clone());
        async move { service!(Storage, call.channel).batch_read_blobs(request).await }
    };
    let bytes = unique.iter().map(|blob| blob.size).sum();
    let answer =
        connection.call(bytes, read).await?.map_err(|it| connection.fail("send files", &it))?;
    let found = answer.into_inner().responses.into_iter().filter_map(|response| {
        let blob = wire::blob(response.digest.as_ref()).filter(|blob| unique.contains(blob))?;
        let data = match response.compressor {
            _ if response.status.is_some_and(|status| status.code != 0) => return None,
            wire::ZSTD => {
                zstd::bulk::decompress(&response.data, blob.size as usize).unwrap_or_default()
            }
            _ => response.data,
        };
        Some((blob, data))
    });
    let found: HashMap<_, _> = found.collect();
    Ok(blobs.iter().map(|blob| found.get(blob).cloned()).collect())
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
