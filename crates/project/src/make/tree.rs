//! What can be told from the files of a tree that Make builds in.

use crate::checkout::BUILD_DIRECTORIES;
use hone_base::{checksum, path};
use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

/// How objects, programs, archives and bitcode begin.
const MAGIC: [&[u8; 4]; 4] = [b"\x7fELF", b"!<ar", b"!<th", b"BC\xc0\xde"];
/// A directory with one of these is another build's.
const OF_OTHER_BUILDS: [&str; 3] = ["build.ninja", "CMakeCache.txt", super::plan::FILE];

/// Makes every object, archive and program older than any source. Make then builds again those
/// that it has a rule for, and one that the project only ships is not lost.
pub fn backdate_binaries(top: &Path) {
    files(top).into_iter().filter(|it| is_binary(it)).for_each(|it| backdate(&it));
}

/// Whether some object or program is named after a source, as one that a project ships seldom is.
pub fn has_been_built(top: &Path) -> bool {
    let files = files(top);
    let sources = files.iter().filter(|it| hone_cc::is_source(path::to_bytes(it)));
    let stems: BTreeSet<_> = sources.filter_map(|it| it.file_stem()).collect();
    let is_made = |it: &&PathBuf| {
        it.file_stem().is_some_and(|it| stems.contains(it))
            || it.with_file_name("").ends_with(".libs")
    };
    let is_program_at_top = |it: &&PathBuf| it.parent() == Some(top) && hone_cc::is_executable(it);
    files.iter().filter(|it| is_made(it) || is_program_at_top(it)).any(|it| is_binary(it))
}

/// The prefix that a `configure` has written down.
pub fn configured_prefix(top: &Path) -> Option<PathBuf> {
    let value = |line: &[u8]| {
        let value =
            line.strip_prefix(b"prefix")?.trim_ascii_start().strip_prefix(b"=")?.trim_ascii();
        value.starts_with(b"/").then(|| path::from_bytes(value).to_owned())
    };
    let mut texts =
        ["config.mak", "config.mk", "Makefile"].iter().filter_map(|it| fs::read(top.join(it)).ok());
    texts.find_map(|text| text.split(|&it| it == b'\n').find_map(value))
}

pub(super) fn backdate(file: &Path) {
    // To Make, a date of zero means a missing file.
    let long_ago = UNIX_EPOCH + Duration::from_secs(86_400);
    let _ = File::open(file).and_then(|it| it.set_modified(long_ago));
}

/// Each file that Make is likely to read, with its text.
pub fn makefiles(top: &Path) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
    let is_makefile = |file: &PathBuf| {
        let name = path::split(path::to_bytes(file)).1.to_ascii_lowercase();
        let ends_with = |list: &str| hone_cc::word_list::ends_with_any(&name, list);
        (name.starts_with(b"make") || ends_with("makefile .mk .mak .make"))
            && !ends_with(".in .am .c .h .o .sh .py .pl .txt .md")
    };
    let texts = files(top).into_iter().filter(is_makefile).filter(|it| !is_binary(it));
    texts.filter_map(|file| fs::read(&file).ok().map(|text| (file, text)))
}

fn files(top: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![top.to_owned()]);
    while let Some(directory) = pending.pop() {
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            let (file, name) = (entry.path(), entry.file_name());
            let is_apart = || {
                [".git", ".hone", BUILD_DIRECTORIES].iter().any(|it| name == *it)
                    || OF_OTHER_BUILDS.iter().any(|it| file.join(it).exists())
            };
            match entry.file_type() {
                Ok(kind) if kind.is_file() => found.push(file),
                Ok(kind) if kind.is_dir() && !is_apart() => pending.push(file),
                _ => {}
            }
        }
    }
    found
}

pub(super) fn stamp(it: &Metadata) -> u64 {
    let parts = [it.ctime(), it.ctime_nsec(), it.size() as i64, it.ino() as i64];
    checksum(&parts.map(i64::to_le_bytes).concat())
}

pub(super) fn stamp_of(file: &Path) -> Option<u64> {
    file.symlink_metadata().ok().map(|it| stamp(&it))
}

pub(super) fn is_binary(file: &Path) -> bool {
    let mut start = [0; 4];
    File::open(file).and_then(|mut it| it.read_exact(&mut start)).is_ok() && MAGIC.contains(&&start)
}
