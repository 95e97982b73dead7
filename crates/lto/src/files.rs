//! Reading and writing files, in the ways that cost least in a link of thousands.

use crate::declined::{About, Staged};
use hone_base::{Mapping, Stamp, publish};
use std::fs::File;
use std::io::{Read, Write};
use std::ops::Deref;
use std::path::Path;

/// A smaller file is read in less time than its pages take to map.
const WORTH_MAPPING: u64 = 128 << 10;

/// The content of a file.
pub enum Bytes {
    Read(Vec<u8>),
    Mapped(Mapping),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Read(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}

pub fn map(file: &Path) -> Staged<Bytes> {
    map_stamped(file).map(|(bytes, _)| bytes)
}

/// Also returns the file's stamp, unless the file changed too recently for that to be trusted.
pub fn map_stamped(file: &Path) -> Staged<(Bytes, Option<Stamp>)> {
    let (now, metadata) = (Stamp::now(), file.metadata().about(file)?);
    // Opening a FIFO would wait for ever.
    metadata.is_file().then_some(()).ok_or("not a regular file").about(file)?;
    let mut opened = File::open(file).about(file)?;
    let bytes = if metadata.len() < WORTH_MAPPING {
        let mut bytes = vec![0; metadata.len() as usize];
        opened.read_exact(&mut bytes).map(|()| Bytes::Read(bytes))
    } else {
        Mapping::whole(&opened).map(Bytes::Mapped)
    };
    Ok((bytes.about(file)?, Some(Stamp::from(&metadata)).filter(|stamp| stamp.is_settled(now))))
}

pub fn read(file: &Path) -> Staged<Vec<u8>> {
    std::fs::read(file).about(file)
}

/// For the stages' own files, of which there may be thousands: it takes no `stat` and no allocation.
pub fn read_into<'a>(file: &Path, buffer: &'a mut Vec<u8>) -> Staged<&'a [u8]> {
    buffer.clear();
    // Unlike a `File`, a `Take` does not ask for the size.
    File::open(file).and_then(|opened| opened.take(u64::MAX).read_to_end(buffer)).about(file)?;
    Ok(buffer)
}

/// Writes the file unless it already has this content, so that its stamp stays valid. Returns
/// whether it wrote.
pub fn update(file: &Path, content: &[u8]) -> Staged<bool> {
    // A new file has no readers, and if it is left torn, the next build finds it wrong.
    match File::create_new(file) {
        Ok(mut new) => new.write_all(content),
        Err(_) if holds(file, content) => return Ok(false),
        Err(_) => publish(file, content),
    }
    .about(file)
    .map(|()| true)
}

pub fn holds(file: &Path, content: &[u8]) -> bool {
    map(file).is_ok_and(|present| *present == *content)
}
