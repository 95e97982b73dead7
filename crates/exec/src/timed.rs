//! A process whose time is taken, and which may be pinned to a core or watched while it runs.

use crate::Ending;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};
use std::{fs, io, thread};
use wait4::Wait4;

const POLL: Duration = Duration::from_millis(20);
/// How long it has to end by itself once it has been asked to.
const GRACE: Duration = Duration::from_secs(1);
const FEWEST_LOOKS: u32 = 3;

#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub limit: Option<Duration>,
    /// Whether to look at what it does, which costs some time.
    pub is_watched: bool,
    /// How long the processes that it leaves behind may go on.
    pub afterwards: Duration,
}

pub struct Timed {
    pub ending: Ending,
    pub wall: Duration,
    /// Its own, and that of all that it waited for.
    pub cpu: Duration,
    pub peak_kb: u64,
    /// It was watched, and kept exactly one thread busy nearly all the time.
    pub only_computes: bool,
    /// It was seen with a socket, or with a file open for writing.
    pub writes: bool,
}

/// Keeps this thread, and all that it starts, on one of its cores. Returns whether that worked.
pub fn pin_this_thread() -> bool {
    core_affinity::get_core_ids()
        .and_then(|mut all| all.pop())
        .is_some_and(core_affinity::set_for_current)
}

/// Runs it in a process group of its own, all of which ends with it. Setting `stop` ends it early.
/// `outputs` holds its standard output and error, and writing there does not count.
pub fn run(
    command: &mut Command,
    conditions: Conditions,
    outputs: &Path,
    stop: &AtomicBool,
) -> io::Result<Timed> {
    let (started, child) = (Instant::now(), command.process_group(0).spawn()?);
    let (group, (sender, ended)) = (Pid::from_child(&child), channel());
    // It is not reaped until its group has been killed, so that its id cannot have passed to another.
    thread::spawn(move || {
        let wait = || waitid(WaitId::Pid(group), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let _ = rustix::io::retry_on_intr(wait);
        sender.send(started.elapsed())
    });
    let (mut looks, mut busy, mut writes) = (0, 0, false);
    let (wall, cut_short) = loop {
        if let Ok(wall) = ended.recv_timeout(POLL) {
            break (wall, None);
        } else if stop.load(Ordering::Relaxed) {
            break (started.elapsed(), Some(Ending::Stopped));
        } else if conditions.limit.is_some_and(|limit| started.elapsed() > limit) {
            break (started.elapsed(), Some(Ending::TimedOut));
        } else if conditions.is_watched
            && let processes @ [_, ..] = &members(group)[..]
        {
            looks += 1;
            busy += u32::from(processes.iter().map(|it| running_threads(it)).sum::<usize>() == 1);
            writes |= processes.iter().any(|it| is_writing(it, outputs));
        }
    };
    let has_emptied = |limit: Duration| {
        let since = Instant::now();
        while !members(group).is_empty() {
            if since.elapsed() > limit {
                return false;
            }
            thread::sleep(POLL);
        }
        true
    };
    if cut_short.is_some()
        || !(conditions.afterwards.is_zero() || has_emptied(conditions.afterwards))
    {
        let _ = kill_process_group(group, Signal::TERM);
        // A build or a test runner needs longer, to end the groups that it has started.
        has_emptied(2 * GRACE);
    }
    let _ = kill_process_group(group, Signal::KILL);
    // It may have left its group.
    let _ = rustix::process::kill_process(group, Signal::KILL);
    let usage = child.wait4()?;
    let own = match usage.status.signal() {
        Some(signal) => Ending::Killed(signal_name(signal).unwrap_or("a signal").into()),
        None => Ending::Exited(usage.status.code().unwrap_or(1)),
    };
    Ok(Timed {
        ending: cut_short.unwrap_or(own),
        wall,
        cpu: usage.rusage.utime + usage.rusage.stime,
        peak_kb: usage.rusage.maxrss / 1024,
        only_computes: looks >= FEWEST_LOOKS && 10 * busy >= 8 * looks,
        writes,
    })
}

pub fn signal_name(number: i32) -> Option<&'static str> {
    signal_hook::low_level::signal_name(number)
}

/// The directory of each process of the group that has not ended.
fn members(group: Pid) -> Vec<PathBuf> {
    let is_member = |directory: &PathBuf| {
        state(directory).is_some_and(|(state, its)| state != 'Z' && its == group.as_raw_pid())
    };
    let is_process =
        |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit();
    entries("/proc".as_ref()).filter(is_process).map(|it| it.path()).filter(is_member).collect()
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

/// That of a process or thread, and its group.
fn state(directory: &Path) -> Option<(char, i32)> {
    let text = fs::read(directory.join("stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let mut fields = text.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.chars().next()?, fields.nth(1)?.parse().ok()?))
}

fn entries(directory: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}
