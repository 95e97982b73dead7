//! SHA-256 digests of files and keys, and the cheap checksum that guards stored state.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

#[derive(
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        Self::of_stream(&mut File::open(path)?, |_| Ok(()))
    }

    /// Also shows each part to `see`, so that one pass can digest, copy and search.
    pub fn of_stream(
        stream: &mut impl Read,
        mut see: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Self> {
        let (mut hasher, mut reader) = (Sha256::new(), BufReader::with_capacity(1 << 16, stream));
        loop {
            let part = match reader.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok([]) => return Ok(Self(hasher.finalize().into())),
                part => part?,
            };
            hasher.update(part);
            see(part)?;
            let len = part.len();
            reader.consume(len);
        }
    }

    /// The inverse of `to_string`.
    pub fn parse(text: &str) -> Option<Self> {
        let byte = |index: usize| u8::from_str_radix(text.get(2 * index..2 * index + 2)?, 16).ok();
        let bytes: Vec<_> =
            (0..32).map(byte).collect::<Option<_>>().filter(|_| text.len() == 64)?;
        bytes.try_into().ok().map(Self)
    }

    /// Sixteen hex digits: enough to keep the names in one directory apart.
    pub fn short(&self) -> String {
        self.to_string()[..16].to_owned()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
        let text: String =
            self.0.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(digit).collect();
        formatter.write_str(&text)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Digests a sequence of fields. Each is prefixed by its length, so no two sequences collide.
pub struct KeyBuilder(Sha256);

impl KeyBuilder {
    /// `domain` names the kind of key and its version.
    pub fn new(domain: &str) -> Self {
        Self(Sha256::new()).with(domain)
    }

    #[must_use]
    pub fn with(mut self, field: impl AsRef<[u8]>) -> Self {
        self.0.update((field.as_ref().len() as u64).to_le_bytes());
        self.0.update(field);
        self
    }

    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Detects damage, not forgery. Its values are stored, so the function must never change.
pub fn checksum(bytes: &[u8]) -> u64 {
    rapidhash::v3::rapidhash_v3(bytes)
}

/// `body` and then its checksum, for a small file of state.
pub fn sealed(mut body: Vec<u8>) -> Vec<u8> {
    body.extend(checksum(&body).to_le_bytes());
    body
}

/// What was [`sealed`], unless it has been damaged.
pub fn unsealed(bytes: &[u8]) -> Option<&[u8]> {
    let (body, sum) = bytes.split_last_chunk()?;
    (checksum(body) == u64::from_le_bytes(*sum)).then_some(body)
}
