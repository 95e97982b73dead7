//! A plain cache: a folder, an HTTP server or a bucket, which only keeps objects by name.
//!
//! `results/KEY` has the candidates of a key. `blobs/DIGEST` has a file's content, or for a large
//! file the digests of its parts, which are blobs themselves. All is compressed, and nothing is listed.

mod folder;
mod objects;
mod s3;
mod web;

use crate::link::{Lane, Link};
use crate::{Blob, Download, RemoteError, SharedResult, Upload, wire};
use foldhash::HashSet;
use futures_util::{StreamExt, TryStreamExt, stream};
use hone_base::{Digest, lock, sealed, unsealed};
use objects::Objects;
use sha2::{Digest as _, Sha256};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use tokio::sync::Semaphore;

/// A new format has a new directory, so it never meets an old one's objects.
const FORMAT: &str = "hone-v1";
/// Even with zstd's framing, this is under the 1 MiB that nginx takes by default.
const PART: u64 = 1_000_000;
const PARTS_AT_ONCE: usize = 8;
/// With the above, this bounds the memory that transfers take.
const LARGE_FILES_AT_ONCE: usize = 8;
const FILES_AT_ONCE: usize = 16;
/// Older candidates are dropped once those of a key take more than this, before compression.
const CANDIDATES_BUDGET: usize = 4 << 20;
const MAX_WRITES_OF_A_KEY: usize = 6;
/// The checksum after a list of parts.
const SEAL: u64 = 8;
const LEVEL: i32 = 3;

/// The candidates of a key, the newest first, each encoded and with its id.
type Listing = Vec<(Digest, Vec<u8>)>;

pub struct PlainCache {
    link: Arc<Link>,
    objects: Objects,
    /// The blobs that this build has sent or fetched. Any other is sent without asking, which
    /// mends a damaged one, and renews its date for a rule that deletes old objects.
    present: Mutex<HashSet<Digest>>,
    large_files: Semaphore,
}

impl PlainCache {
    pub fn open(link: Arc<Link>) -> Result<Self, RemoteError> {
        let objects = Objects::open(link.clone()).map_err(|message| link.close(message))?;
        let present = Mutex::default();
        let large_files = Semaphore::new(LARGE_FILES_AT_ONCE);
        Ok(Self { link, objects, present, large_files })
    }

    pub async fn look_up(&self, key: Digest) -> Result<Vec<SharedResult>, RemoteError> {
        let listing = self.listing(key).await?;
        Ok(listing.iter().filter_map(|(_, bytes)| postcard::from_bytes(bytes).ok()).collect())
    }

    /// The files go first, so that no reader finds a result without them.
    pub async fn share(
        &self,
        key: Digest,
        result: SharedResult,
        files: Vec<Upload>,
        is_new: bool,
    ) -> Result<(), RemoteError> {
        let is_listed = |listing: &Listing| listing.iter().any(|it| it.0 == result.id);
        if !is_new && is_listed(&self.listing(key).await?) {
            return Ok(());
        }
        let uploads =
            files.into_iter().map(|(blob, file)| async move { self.upload(blob, &file).await });
        stream::iter(uploads).buffer_unordered(FILES_AT_ONCE).try_collect::<()>().await?;

        // Not every cache can replace an object on a condition. So each writer reads its
        // listing back, and writes again if another has replaced it meanwhile.
        let own = (result.id, postcard::to_stdvec(&result).unwrap_or_default());
        let mut listing = self.listing(key).await?;
        for _ in 0..MAX_WRITES_OF_A_KEY {
            let object = encode_listing(key, &with_newest(listing, own.clone()));
            self.objects.put(Lane::Update, &name("results", key), object).await?;
            listing = self.listing(key).await?;
            if listing.is_empty() || is_listed(&listing) {
                break;
            }
        }
        Ok(())
    }

    pub async fn download(&self, download: &Download) -> Result<(), RemoteError> {
        let Blob { digest, size } = download.blob;
        if size <= PART {
            return download.write(&self.part(download.blob).await?);
        }
        let _turn = self.large_files.acquire().await;
        let mut file = download.create()?;
        let object = self.unpacked(digest, size.div_ceil(PART) * 32 + SEAL).await?;
        let list = object.as_deref().and_then(unsealed).ok_or_else(|| self.damage())?;
        let parts = list.as_chunks().0.iter().zip(0..).map(|(&digest, index): (_, u64)| {
            self.part(Blob { digest: Digest(digest), size: PART.min(size - index * PART) })
        });
        let (mut parts, mut whole) = (stream::iter(parts).buffered(PARTS_AT_ONCE), Sha256::new());
        while let Some(bytes) = parts.try_next().await? {
            whole.update(&bytes);
            file.write_all(&bytes).map_err(Download::unwritable)?;
        }
        if Digest(whole.finalize().into()) != digest {
            return Err(self.damage());
        }
        lock(&self.present).insert(digest);
        download.commit(file)
    }

    /// For the end of a build. A later one in this process may find the cache emptied.
    pub fn finish(&self) {
        lock(&self.present).clear();
        self.objects.warn_if_only_refused();
    }

    async fn listing(&self, key: Digest) -> Result<Listing, RemoteError> {
        let Some(object) = self.objects.get(Lane::LookUp, &name("results", key), 0).await? else {
            return Ok(Listing::new());
        };
        Ok(decode_listing(key, &object).unwrap_or_else(|| {
            self.link.report_damage();
            Listing::new()
        }))
    }

    async fn part(&self, blob: Blob) -> Result<Vec<u8>, RemoteError> {
        let bytes = match blob.size {
            0 => Some(Vec::new()),
            size => self.unpacked(blob.digest, size).await?,
        };
        let bytes = bytes.filter(|it| Blob::of(it) == blob).ok_or_else(|| self.damage())?;
        lock(&self.present).insert(blob.digest);
        Ok(bytes)
    }

    /// `None` unless the object unpacks to `size` bytes.
    async fn unpacked(&self, digest: Digest, size: u64) -> Result<Option<Vec<u8>>, RemoteError> {
        (size <= wire::LARGEST_RECORD).then_some(()).ok_or(RemoteError::Gone)?;
        let object = self.objects.get(Lane::Download, &name("blobs", digest), size).await?;
        let bytes = zstd::bulk::decompress(&object.ok_or(RemoteError::Gone)?, size as usize);
        Ok(bytes.ok().filter(|it| it.len() as u64 == size))
    }

    fn damage(&self) -> RemoteError {
        self.link.report_damage();
        RemoteError::Gone
    }

    /// A file that has changed since it was digested must not get into the cache under the old name.
    async fn upload(&self, blob: Blob, path: &Path) -> Result<(), RemoteError> {
        if blob.size == 0 || lock(&self.present).contains(&blob.digest) {
            return Ok(());
        }
        let _turn = match blob.size > PART {
            true => Some(self.large_files.acquire().await),
            false => None,
        };
        let changed =
            || RemoteError::Unfit(format!("{} changed while it was sent", path.display()));
        let mut file = File::open(path).map_err(|_| changed())?;
        let (mut whole, mut list) = (Sha256::new(), Vec::new());
        let parts = (0..blob.size.div_ceil(PART)).map(|_| {
            let bytes = read_part(&mut file).map_err(|_| changed())?;
            let digest = Digest::of(&bytes);
            if blob.size > PART {
                whole.update(&bytes);
            }
            list.extend(digest.0);
            Ok(self.put_blob(digest, bytes))
        });
        stream::iter(parts).try_buffer_unordered(PARTS_AT_ONCE).try_collect::<()>().await?;
        match blob.size > PART {
            true if Digest(whole.finalize().into()) == blob.digest => {
                self.put_blob(blob.digest, sealed(list)).await
            }
            false if list == blob.digest.0 => Ok(()),
            _ => Err(changed()),
        }
    }

    async fn put_blob(&self, digest: Digest, bytes: Vec<u8>) -> Result<(), RemoteError> {
        if lock(&self.present).contains(&digest) {
            return Ok(());
        }
        let packed = tokio::task::spawn_blocking(move || zstd::bulk::compress(&bytes, LEVEL)).await;
        let packed = packed.ok().and_then(Result::ok).ok_or(RemoteError::Cancelled)?;
        self.objects.put(Lane::Upload, &name("blobs", digest), packed).await?;
        lock(&self.present).insert(digest);
        Ok(())
    }
}

fn name(table: &str, digest: Digest) -> String {
    let digits = digest.to_string();
    format!("{FORMAT}/{table}/{}/{}", &digits[..2], &digits[2..])
}

fn read_part(file: &mut File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(PART).read_to_end(&mut bytes).map(|_| bytes)
}

fn with_newest(mut listing: Listing, newest: (Digest, Vec<u8>)) -> Listing {
    let mut taken = newest.1.len();
    listing.retain(|(_, bytes)| {
        taken += bytes.len();
        taken <= CANDIDATES_BUDGET
    });
    wire::list_first(&mut listing, newest);
    listing
}

/// It holds its key, so that it cannot pass for another's.
fn encode_listing(key: Digest, listing: &Listing) -> Vec<u8> {
    let bytes = postcard::to_stdvec(&(key, listing)).unwrap_or_default();
    sealed(zstd::bulk::compress(&bytes, LEVEL).unwrap_or_default())
}

fn decode_listing(key: Digest, object: &[u8]) -> Option<Listing> {
    let (unpacked, mut bytes) = (zstd::Decoder::with_buffer(unsealed(object)?).ok()?, Vec::new());
    unpacked.take(wire::LARGEST_RECORD).read_to_end(&mut bytes).ok()?;
    let (own_key, listing): (Digest, Listing) = postcard::from_bytes(&bytes).ok()?;
    (own_key == key).then_some(listing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn a_listing_has_each_newest_candidate_once_and_is_read_only_if_it_is_whole(
            ids in prop::collection::vec(0..24u8, 1..40),
            place in any::<prop::sample::Index>(),
        ) {
            let candidate = |id: u8| (Digest::of(&[id]), vec![id; 100]);
            let listing = ids.iter().fold(Listing::new(), |all, &id| with_newest(all, candidate(id)));
            let mut seen = HashSet::default();
            let newest = ids.iter().rev().filter(|it| seen.insert(**it)).take(wire::MAX_CANDIDATES);
            prop_assert_eq!(&listing, &newest.map(|&id| candidate(id)).collect::<Listing>());

            let key = Digest::of(b"key");
            let mut object = encode_listing(key, &listing);
            prop_assert_eq!(decode_listing(key, &object), Some(listing));
            prop_assert_eq!(decode_listing(Digest::of(b"other"), &object), None);
            let place = place.index(object.len());
            prop_assert_eq!(decode_listing(key, &object[..place]), None);
            object[place] ^= 1;
            prop_assert_eq!(decode_listing(key, &object), None);
        }
    }
}
