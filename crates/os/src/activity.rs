//! What the processes of a running command are doing, sampled from `/proc`.

use rustix::process::Pid;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

const MIN_SAMPLES: u32 = 3;

#[derive(Clone, Copy)]
pub struct ProcessGroup(pub(crate) Pid);

#[derive(Default)]
pub struct Activity {
    samples: u32,
    with_one_busy_thread: u32,
    /// A process was seen with a socket, or with a file open for writing.
    pub writes: bool,
}

impl Activity {
    /// Writing to a file in `outputs`, where the standard streams are, does not count.
    pub fn sample(&mut self, group: ProcessGroup, outputs: &Path) {
        let processes = group.members();
        let busy: usize = processes.iter().map(|it| running_threads(it)).sum();
        self.samples += u32::from(!processes.is_empty());
        self.with_one_busy_thread += u32::from(busy == 1);
        self.writes |= processes.iter().any(|it| is_writing(it, outputs));
    }

    /// Whether exactly one thread was busy nearly all the time.
    pub fn only_computes(&self) -> bool {
        self.samples >= MIN_SAMPLES && 10 * self.with_one_busy_thread >= 8 * self.samples
    }
}

impl ProcessGroup {
    pub(crate) fn empties_within(self, limit: Duration) -> bool {
        let since = Instant::now();
        while !self.members().is_empty() {
            if since.elapsed() > limit {
                return false;
            }
            thread::sleep(Duration::from_millis(20));
        }
        true
    }

    /// The directory of each process that has not ended.
    fn members(self) -> Vec<PathBuf> {
        let is_member = |directory: &PathBuf| {
            state(directory)
                .is_some_and(|(state, group)| state != 'Z' && group == self.0.as_raw_pid())
        };
        let is_process =
            |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit();
        entries("/proc".as_ref()).filter(is_process).map(|it| it.path()).filter(is_member).collect()
    }
}

fn running_threads(process: &Path) -> usize {
    entries(&process.join("task")).filter(|it| matches!(state(&it.path()), Some(('R', _)))).count()
}

fn is_writing(process: &Path, outputs: &Path) -> bool {
    entries(&process.join("fd")).any(|entry| {
        // The link's own mode says how the file was opened.
        let is_writable = entry.metadata().is_ok_and(|it| it.permissions().mode() & 0o200 != 0);
        let target = fs::read_link(entry.path()).unwrap_or_default();
        let is_socket = target.as_os_str().as_encoded_bytes().starts_with(b"socket:");
        is_socket || (is_writable && target.is_file() && !target.starts_with(outputs))
    })
}

/// The state of a process or thread, and its group.
fn state(directory: &Path) -> Option<(char, i32)> {
    let text = fs::read(directory.join("stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let mut fields = text.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.chars().next()?, fields.nth(1)?.parse().ok()?))
}

fn entries(directory: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}
