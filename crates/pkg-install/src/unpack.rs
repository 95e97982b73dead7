//! Unpacking an archive, which can neither write outside its directory nor grow without bound.

#[cfg(test)]
mod tests;
mod tree;

use anyhow::{Context, Result, bail};
use hone_base::Cancel;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use tar::EntryType;
use tree::Tree;

/// Sources compress about tenfold. Small archives get a generous constant on top.
const MAX_RATIO: u64 = 100;
const ALLOWANCE: u64 = 128 << 20;
const MAX_DECODER_KB: u32 = 1 << 20;
const BLOCK: usize = 512;

/// Returns the top of the sources: the archive's only directory, if it has just one. `limit` overrides
/// the default bound on unpacked bytes, which follows from the archive's size.
pub fn unpack(
    archive: &Path,
    directory: &Path,
    limit: Option<u64>,
    stop: &Cancel,
) -> Result<PathBuf> {
    let mut file = BufReader::new(File::open(archive)?);
    let limit = limit.unwrap_or(ALLOWANCE + MAX_RATIO * file.get_ref().metadata()?.len());
    let mut tree = Tree::new(directory, limit, stop)?;
    if file.fill_buf()?.starts_with(b"PK\x03\x04") {
        unzip(file, &mut tree)?;
    } else {
        // The limit is also on the stream, since long names and what is skipped never reach the tree.
        let mut stream = decompressed(file)?.take(limit);
        let unpacked = untar(&mut stream, &mut tree);
        if stream.limit() == 0 {
            return Err(tree.excess());
        }
        unpacked?;
    }
    tree.finish()
}

/// Detects the compression from the content, since file names can be wrong.
fn decompressed<'a>(mut file: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>> {
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(file, true, MAX_DECODER_KB))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(file)?)
        }
        _ => Box::new(file),
    })
}

fn untar(stream: &mut dyn Read, tree: &mut Tree<'_>) -> Result<()> {
    let mut first = Vec::new();
    stream.take(BLOCK as u64).read_to_end(&mut first).context("it is damaged")?;
    let is_header = |header: &tar::Header| {
        let mut summed = header.clone();
        summed.set_cksum();
        header.cksum().ok() == summed.cksum().ok()
    };
    if first.len() < BLOCK || !is_header(tar::Header::from_byte_slice(&first)) {
        bail!(
            "it is no zip file, and no tar file that is plain or compressed by gzip, bzip2, xz or zstd"
        );
    }
    let mut archive = tar::Archive::new(first.chain(stream));
    for entry in archive.entries()? {
        let mut entry = entry.context("it is damaged")?;
        let (name, header) = (entry.path_bytes().into_owned(), entry.header().clone());
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        match header.entry_type() {
            EntryType::Directory => tree.directory(&name),
            // That is how the oldest archives mark a directory.
            EntryType::Regular if name.ends_with(b"/") => tree.directory(&name),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let (mode, seconds) = (header.mode().unwrap_or(0), header.mtime().unwrap_or(0));
                tree.file(&name, entry.size(), mode, seconds, &mut entry)
            }
            EntryType::Symlink => tree.link(&name, &target),
            EntryType::Link => tree.hard_link(&name, &target),
            EntryType::XGlobalHeader | EntryType::XHeader => Ok(()),
            _ => bail!("{} is a device or a pipe", tree::show(&name)),
        }?;
    }
    Ok(())
}

/// The dates of a zip file have no time zone. Its files all get one date, so Make finds none stale.
fn unzip(file: impl Read + Seek, tree: &mut Tree<'_>) -> Result<()> {
    const SECONDS: u64 = 1_000_000_000;
    let mut archive = zip::ZipArchive::new(file).context("it is damaged")?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).context("cannot read one of its files")?;
        let name = entry.name_raw().to_owned();
        if entry.is_dir() {
            tree.directory(&name)?;
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            entry.take(1 << 13).read_to_end(&mut target)?;
            tree.link(&name, &target)?;
        } else {
            tree.file(&name, entry.size(), entry.unix_mode().unwrap_or(0), SECONDS, &mut entry)?;
        }
    }
    Ok(())
}
