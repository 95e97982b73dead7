//! Some of the store as a single file, for CI systems that cache files.
//!
//! After `MAGIC` comes one LZ4 frame of records: a table's number, a key, a length, and the bytes
//! of that file of the store. `END` in place of a table's number ends it.

use crate::blobs::NewFile;
use crate::store::{Table, decode, encode};
use crate::{CacheEntry, Content, Mode, Output, Progress, Store};
use foldhash::HashSet;
use hone_base::Digest;
use lz4_flex::frame::{FrameDecoder, FrameEncoder};
use std::fs::File;
use std::io::{self, Read, Write};

const MAGIC: &[u8] = b"hone cache bundle 1\n";
const END: u8 = 0xff;
const LARGEST_ENTRY: u64 = 1 << 30;

/// A result that a build used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Used {
    Command { key: Digest, entry: Digest },
    Mark(Digest),
}

#[derive(Default)]
pub struct Moved {
    pub results: u64,
    /// The results that the store no longer has.
    pub missing: u64,
    /// The results left out because they depend on a variable that may be secret.
    pub private: u64,
}

/// Leaves out the results that depend on a variable other than those that are `is_public`.
pub fn export(
    store: &Store,
    used: &[Used],
    is_public: &dyn Fn(&[u8]) -> bool,
    out: &mut dyn Write,
    progress: Progress<'_>,
) -> io::Result<Moved> {
    store.open()?;
    out.write_all(MAGIC)?;
    let (mut out, mut moved) = (FrameEncoder::new(out), Moved::default());
    let (mut seen, mut blobs_written) = (HashSet::default(), HashSet::default());
    for (done, &result) in used.iter().enumerate().filter(|(_, result)| seen.insert(**result)) {
        progress(done as u64, used.len() as u64);
        let found = entry_for(store, result, is_public)?;
        if found.as_ref().is_some_and(|entry| entry.is_private) {
            moved.private += 1;
            continue;
        }
        let has_blob = |&digest: &Digest| {
            blobs_written.contains(&digest)
                || Digest::of_file(&store.path(Table::Blobs, digest)).ok() == Some(digest)
        };
        let is_result = !matches!(result, Used::Mark(_));
        let Some(entry) = found.filter(|entry| entry.blobs.iter().all(has_blob)) else {
            moved.missing += u64::from(is_result);
            continue;
        };
        for digest in entry.blobs.into_iter().filter(|&digest| blobs_written.insert(digest)) {
            // The blob may just have been evicted, which only makes its result a miss.
            let Ok(mut blob) = File::open(store.path(Table::Blobs, digest)) else { continue };
            write_header(&mut out, Table::Blobs, digest, blob.metadata()?.len())?;
            io::copy(&mut blob, &mut out)?;
        }
        write_header(&mut out, entry.table, entry.key, entry.bytes.len() as u64)?;
        out.write_all(&entry.bytes)?;
        moved.results += u64::from(is_result);
    }
    out.write_all(&[END])?;
    out.finish()?.flush()?;
    Ok(moved)
}

/// Checks each record before it keeps it. After an error, those before it have been kept.
pub fn import(store: &Store, bundle: &mut dyn Read) -> io::Result<Moved> {
    store.open()?;
    let mut magic = Vec::new();
    bundle.take(MAGIC.len() as u64).read_to_end(&mut magic)?;
    if magic != MAGIC {
        return Err(io::Error::other(match magic.starts_with(&MAGIC[..MAGIC.len() - 2]) {
            true => "it was written by a newer hone",
            false => "it is not a file that `hone cache export` wrote",
        }));
    }
    let (mut input, mut moved) = (FrameDecoder::new(bundle), Moved::default());
    loop {
        let number = match read_array(&mut input)? {
            [END] => return Ok(moved),
            [number] => usize::from(number),
        };
        let key = Digest(read_array(&mut input)?);
        let len = u64::from_le_bytes(read_array(&mut input)?);
        let mut body = Undamaged((&mut input).take(len));
        let table = *Table::ALL.get(number).ok_or_else(damaged)?;
        if table == Table::Blobs {
            let mut new_file = NewFile::create(&store.path(table, key), 0o666)?;
            let digest = Digest::of_stream(&mut body, |part| new_file.file.write_all(part))?;
            (digest == key).then_some(()).ok_or_else(damaged)?;
            new_file.close().commit()?;
            crate::ledger::count_added(store, len);
            continue;
        }
        let mut bytes = Vec::new();
        body.take(LARGEST_ENTRY).read_to_end(&mut bytes)?;
        match table {
            Table::Commands => store.add_entry(key, decode(key, &bytes).ok_or_else(damaged)?),
            Table::Results => {
                let (digests, diagnostics): (Vec<Digest>, _) =
                    decode(key, &bytes).ok_or_else(damaged)?;
                let output = |digest| Output::new(Vec::new(), Content::File(digest, Mode::Plain));
                let outputs = digests.into_iter().map(output).collect();
                store.add_entry(key, CacheEntry::new(&[], outputs, diagnostics))
            }
            Table::Marks => decode(key, &bytes).ok_or_else(damaged).and_then(|()| store.mark(key)),
            _ => Err(damaged()),
        }?;
        moved.results += u64::from(table != Table::Marks);
    }
}

fn entry_for(
    store: &Store,
    used: Used,
    is_public: &dyn Fn(&[u8]) -> bool,
) -> io::Result<Option<Entry>> {
    let record = |table, key, bytes, blobs| Entry { table, key, bytes, blobs, is_private: false };
    Ok(Some(match used {
        Used::Command { key, entry: id }
            if let Some(entry) = store.entries(key).iter().find(|entry| entry.id == id) =>
        {
            let (bytes, blobs) = (encode::<CacheEntry>(key, entry)?, entry.blobs().collect());
            let is_private = entry.reveals_variable(is_public);
            Entry { is_private, ..record(Table::Commands, key, bytes, blobs) }
        }
        Used::Mark(key) if store.is_marked(key) => {
            record(Table::Marks, key, encode(key, &())?, Vec::new())
        }
        _ => return Ok(None),
    }))
}

struct Entry {
    table: Table,
    key: Digest,
    bytes: Vec<u8>,
    blobs: Vec<Digest>,
    is_private: bool,
}

/// Gives one plain error for all that can be wrong with a frame.
struct Undamaged<R>(R);

impl<R: Read> Read for Undamaged<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|_| damaged())
    }
}

fn write_header(out: &mut dyn Write, table: Table, key: Digest, len: u64) -> io::Result<()> {
    out.write_all(&[&[table as u8], &key.0[..], &len.to_le_bytes()].concat())
}

fn read_array<const N: usize>(input: &mut dyn Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes).map_err(|_| damaged())
}

fn damaged() -> io::Error {
    io::Error::other("it is damaged or cut short")
}
