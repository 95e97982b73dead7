//! The store's layout: tables of files named by digest, and the entries that they hold.

use hone_base::{Digest, checksum, publish};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, DirEntry, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

/// Each version of the layout has a directory of its own.
const VERSION: &str = "v2";
pub(crate) const LEDGER: &str = "ledger";
pub(crate) const COLLECTORS_LOCK: &str = "collecting";
pub const DEFAULT_LIMIT: u64 = 10 << 30;
/// LZ4 cannot shrink anything by more than this, so an entry that claims so is damaged.
const BEST_RATIO: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Table {
    Blobs,
    /// By command and declared inputs: the results seen, each with the facts that led to it.
    Commands,
    /// By output: the last command that was kept, to explain a miss. Also the commands of each second key.
    Latest,
    /// Only in the stores and exports of the first release: the results of stages.
    Results,
    Marks,
    /// By inode and stamp: the digest of a large file. Also batches of digests, by their names.
    Files,
    /// By name and value: a source as a compile read it.
    Texts,
}

impl Table {
    pub const ALL: [Self; 7] = [
        Self::Blobs,
        Self::Commands,
        Self::Latest,
        Self::Results,
        Self::Marks,
        Self::Files,
        Self::Texts,
    ];

    pub fn name(self) -> &'static str {
        ["blobs", "commands", "latest", "results", "marks", "files", "texts"][self as usize]
    }
}

pub struct Store {
    root: PathBuf,
    pub(crate) limit: u64,
    /// The bytes written that are not yet counted in the ledger.
    pub(crate) added: AtomicU64,
    /// Why it cannot be used, if it cannot.
    obstacle: OnceLock<Option<String>>,
}

impl Store {
    /// Touches nothing on disk until it is used.
    pub fn new(directory: &Path, limit: u64) -> Self {
        Self { root: directory.join(VERSION), limit, added: 0.into(), obstacle: OnceLock::new() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Creates the store if need be. Results are code that will be run, so nobody else may read
    /// them, and a store that somebody else could have filled is not used.
    pub fn open(&self) -> io::Result<()> {
        let obstacle = match self.obstacle.get() {
            Some(known) => known,
            None => {
                let owner = || hone_os::owner(&self.root);
                let create = || DirBuilder::new().recursive(true).mode(0o700).create(&self.root);
                let (user, mode) = owner().or_else(|_| create().and_then(|()| owner()))?;
                let obstacle = match user == hone_os::machine::user() {
                    true => self.foreign_file().map(|it| {
                        format!("it has files that are not hone's, such as {}; name another directory in cache.dir", it.display())
                    }),
                    false => Some("it belongs to another user".to_owned()),
                };
                if obstacle.is_none() && mode & 0o077 != 0 {
                    // A read-only file system keeps others out of it as well.
                    let mode = Permissions::from_mode(mode & 0o700);
                    let _ = fs::set_permissions(&self.root, mode);
                }
                self.obstacle.get_or_init(|| obstacle)
            }
        };
        obstacle.as_deref().map_or(Ok(()), |it| Err(io::Error::other(it)))
    }

    /// A directory that has no ledger yet must have the shape of a store.
    fn foreign_file(&self) -> Option<PathBuf> {
        let within = |directory: &Path| {
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."))
        };
        let foreign = |entry: DirEntry| match entry.file_name() {
            name if name == LEDGER || name == COLLECTORS_LOCK => None,
            name if Table::ALL.iter().any(|table| name == table.name()) => {
                within(&entry.path()).find(|it| !is_group(&it.file_name())).map(|it| it.path())
            }
            _ => Some(entry.path()),
        };
        (!self.root.join(LEDGER).is_file()).then(|| within(&self.root).find_map(foreign))?
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, table: Table, key: Digest) -> Option<T> {
        self.open().ok()?;
        decode(key, &fs::read(self.path(table, key)).ok()?)
    }

    pub(crate) fn write<T: Serialize>(
        &self,
        table: Table,
        key: Digest,
        value: &T,
    ) -> io::Result<()> {
        self.open()?;
        let bytes = encode(key, value)?;
        publish(&self.path(table, key), &bytes)?;
        crate::ledger::count_added(self, bytes.len() as u64);
        Ok(())
    }

    /// A file's date is when it was last used. Returns whether the file is there.
    pub(crate) fn note_use(&self, table: Table, key: Digest) -> bool {
        let path = self.path(table, key);
        match hone_os::touch(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            // A store that cannot be written is still good for reading.
            result => result.is_ok() || path.exists(),
        }
    }

    /// One level of 16 directories: each costs a block, and file systems index large ones well.
    pub(crate) fn path(&self, table: Table, digest: Digest) -> PathBuf {
        let name = digest.to_string();
        self.root.join(format!("{}/{}/{}", table.name(), &name[..1], &name[1..]))
    }
}

/// Whether a directory of a table may have this name.
pub(crate) fn is_group(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'0'..=b'9' | b'a'..=b'f'])
}

/// An entry is a checksum, the key and the value. Holding its key, it cannot pass for another.
pub(crate) fn encode<T: Serialize>(key: Digest, value: &T) -> io::Result<Vec<u8>> {
    let value = postcard::to_stdvec(value).map_err(io::Error::other)?;
    let body = [&key.0[..], &lz4_flex::compress_prepend_size(&value)].concat();
    Ok([&checksum(&body).to_le_bytes(), &body[..]].concat())
}

pub(crate) fn decode<T: DeserializeOwned>(key: Digest, bytes: &[u8]) -> Option<T> {
    let (size, packed) = lz4_flex::block::uncompressed_size(checked_body(key, bytes)?).ok()?;
    (size / BEST_RATIO <= packed.len()).then_some(())?;
    postcard::from_bytes(&lz4_flex::decompress(packed, size).ok()?).ok()
}

pub(crate) fn checked_body(key: Digest, bytes: &[u8]) -> Option<&[u8]> {
    let (expected, body) = bytes.split_first_chunk()?;
    (u64::from_le_bytes(*expected) == checksum(body)).then_some(())?;
    body.strip_prefix(&key.0)
}
