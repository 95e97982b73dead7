//! The operations on files that the standard library lacks.

use hone_base::Time;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
use rustix::time::{ClockId, clock_gettime};
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

pub(crate) const NOW: Timestamps = {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Timestamps { last_access: now, last_modification: now }
};

/// Dates a file, or a link itself, as if it had just been written.
pub fn touch(file: &Path) -> io::Result<()> {
    Ok(utimensat(CWD, file, &NOW, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Gives `to` the content of `from` without copying it, if the file system can.
pub fn clone_file(from: &File, to: &File) -> bool {
    rustix::fs::ioctl_ficlone(to, from).is_ok()
}

/// The user and mode of a file. This goes straight to the kernel, so fakeroot cannot change them.
pub fn owner(file: &Path) -> io::Result<(u32, u32)> {
    let stat = rustix::fs::stat(file)?;
    Ok((stat.st_uid, stat.st_mode))
}

/// Whether running a program gives it capabilities.
pub fn has_capabilities(program: &Path) -> bool {
    rustix::fs::getxattr(program, "security.capability", &mut [0u8; 64]).is_ok()
}

/// Waits, for a few milliseconds at most, until a write would give a file a stamp later than `time`.
pub fn wait_for_later_stamps(time: Time) {
    for _ in 0..12 {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        if now.tv_sec * 1_000_000_000 + now.tv_nsec > time {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
