//! Between hone's types and the protocol's.

pub use bazel_remote_apis::build::bazel::remote::execution::v2 as api;

use crate::Blob;
use hone_base::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a blob adds to a batch besides its content.
pub const FRAMING: u64 = 128;
/// No report, and no description of a result, is larger, packed or not.
pub const LARGEST_RECORD: u64 = 256 << 20;
/// The most results that a shared cache keeps under one key.
pub const MAX_CANDIDATES: usize = 16;
/// Each request names it, since NativeLink may take an unset one for BLAKE3.
pub const SHA256: i32 = api::digest_function::Value::Sha256 as i32;
pub const ZSTD: i32 = api::compressor::Value::Zstd as i32;

pub fn digest(blob: Blob) -> api::Digest {
    api::Digest { hash: blob.digest.to_string(), size_bytes: blob.size as i64 }
}

pub fn blob(digest: Option<&api::Digest>) -> Option<Blob> {
    let api::Digest { hash, size_bytes } = digest?;
    Some(Blob { digest: Digest::parse(hash)?, size: u64::try_from(*size_bytes).ok()? })
}

/// Puts a candidate before the others of its key, in place of any with the same id.
pub fn list_first<T>(listing: &mut Vec<(Digest, T)>, newest: (Digest, T)) {
    listing.retain(|(id, _)| *id != newest.0);
    listing.insert(0, newest);
    listing.truncate(MAX_CANDIDATES);
}

pub fn pack(value: &impl Serialize) -> Vec<u8> {
    lz4_flex::compress_prepend_size(&postcard::to_stdvec(value).unwrap_or_default())
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (size, packed) = lz4_flex::block::uncompressed_size(bytes).ok()?;
    (size as u64 <= LARGEST_RECORD).then_some(())?;
    postcard::from_bytes(&lz4_flex::decompress(packed, size).ok()?).ok()
}
