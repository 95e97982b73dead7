//! `stat` of many files, which is nearly all the work of a build with nothing to do.

use crate::{Found, Links, fill_in_parallel};
use hone_base::{Identity, Stamp, path};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat, openat, statat};
use rustix::io::Errno;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub fn one(path: &[u8], links: Links) -> Found {
    relative_to(CWD, path, links)
}

pub fn all<'a>(count: usize, request: &(dyn Fn(usize) -> (&'a [u8], Links) + Sync)) -> Vec<Found> {
    let mut found = vec![Found::Missing; count];
    fill_in_parallel(&mut found, |directories: &mut RecentDirectories<'a>, index, found| {
        let (path, links) = request(index);
        *found = directories.stat(path, links);
    });
    found
}

/// Most of a `stat` is the walk down the path, so directories that recur are opened once.
#[derive(Default)]
struct RecentDirectories<'a> {
    entries: [Option<Recent<'a>>; 4],
    oldest: usize,
}

struct Recent<'a> {
    path: &'a [u8],
    uses: u32,
    handle: Option<OwnedFd>,
}

impl<'a> RecentDirectories<'a> {
    /// Opening and closing a directory costs about two look-ups, so only a busy one is opened.
    const USES_BEFORE_OPENING: u32 = 3;

    fn stat(&mut self, file: &'a [u8], links: Links) -> Found {
        let (Some(directory), name @ [_, ..]) = path::split(file) else {
            return one(file, links);
        };
        let Some(recent) =
            self.entries.iter_mut().flatten().find(|recent| recent.path == directory)
        else {
            self.entries[self.oldest] = Some(Recent { path: directory, uses: 1, handle: None });
            self.oldest = (self.oldest + 1) % self.entries.len();
            return one(file, links);
        };
        recent.uses += 1;
        if recent.uses == Self::USES_BEFORE_OPENING {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            recent.handle = openat(CWD, directory, flags, Mode::empty()).ok();
        }
        match &recent.handle {
            Some(handle) => relative_to(handle.as_fd(), name, links),
            None => one(file, links),
        }
    }
}

fn relative_to(directory: BorrowedFd<'_>, path: &[u8], links: Links) -> Found {
    let flags = if links == Links::Count { AtFlags::SYMLINK_NOFOLLOW } else { AtFlags::empty() };
    let stat = match statat(directory, path, flags) {
        Ok(stat) => stat,
        Err(Errno::NOENT | Errno::NOTDIR) => return Found::Missing,
        Err(error) => return Found::Unreadable(error.raw_os_error()),
    };
    let own = stamp(&stat);
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Found::File(own, identity(&stat).fingerprint()),
        FileType::Directory => Found::Directory(own),
        FileType::Symlink => {
            let newer =
                |target: Stamp| Stamp { modified: target.modified.max(own.modified), ..target };
            match relative_to(directory, path, Links::Follow) {
                Found::File(target, fingerprint) => Found::File(newer(target), fingerprint),
                Found::Directory(target) => Found::Directory(newer(target)),
                Found::Other(_) => Found::Other(own),
                _ => Found::Dangling(own),
            }
        }
        _ => Found::Other(own),
    }
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between architectures")]
fn stamp(stat: &Stat) -> Stamp {
    let modified = (stat.st_mtime as i64, stat.st_mtime_nsec as i64);
    let changed = (stat.st_ctime as i64, stat.st_ctime_nsec as i64);
    Stamp::new(modified, changed, stat.st_size as u64)
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between architectures")]
fn identity(stat: &Stat) -> Identity {
    Identity::new(stat.st_dev as u64, stat.st_ino as u64, stamp(stat))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parallel::CHUNK;
    use std::fs;

    #[test]
    fn a_batch_finds_what_single_calls_find() {
        let root = tempfile::tempdir().unwrap();
        let mut paths = Vec::new();
        for number in 0..3 * CHUNK {
            let path = root.path().join(format!("d{}/f{number}", number / 40 % 7));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match number % 4 {
                0 => fs::write(&path, vec![0; number]).unwrap(),
                1 => fs::create_dir(&path).unwrap(),
                2 => std::os::unix::fs::symlink("nowhere", &path).unwrap(),
                _ => {}
            }
            paths.push(path);
        }
        let request = |index: usize| (path::to_bytes(&paths[index]), Links::Count);
        let found = all(paths.len(), &request);
        assert!(matches!(
            found[..4],
            [Found::File(..), Found::Directory(_), Found::Dangling(_), Found::Missing]
        ));
        for (index, found) in found.into_iter().enumerate() {
            assert_eq!(found, one(request(index).0, Links::Count));
        }
    }
}
