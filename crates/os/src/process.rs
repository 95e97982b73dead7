//! What `/proc` tells of another process.

use bstr::ByteSlice;
use rustix::process::{Pid, Signal, kill_process};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

/// The words with which a thread's program was started. Empty if it has gone.
pub fn arguments_of(thread: u32) -> Vec<Vec<u8>> {
    let text = fs::read(format!("/proc/{thread}/cmdline")).unwrap_or_default();
    text.split_str("\0").map(Vec::from).collect()
}

/// The variables with which a process was started.
pub fn variables_of(process: u32) -> std::io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let text = fs::read(format!("/proc/{process}/environ"))?;
    let pairs = text.split_str("\0").filter_map(|it| it.split_once_str("="));
    Ok(pairs.map(|(name, value)| (name.into(), value.into())).collect())
}

/// Whether a thread has a handler for a signal that programs go on after. `None` if it has gone.
pub fn handles_signals(thread: u32) -> Option<bool> {
    use libc::*;
    let status = fs::read_to_string(format!("/proc/{thread}/status")).ok()?;
    let caught =
        u64::from_str_radix(status.lines().find_map(|it| it.strip_prefix("SigCgt:"))?.trim(), 16)
            .ok()?;
    // The last two are the C library's own.
    let ending = [
        SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGPIPE,
        SIGTERM, SIGXCPU, SIGXFSZ, SIGSYS, 32, 33,
    ];
    // The tracer has made dash restart its calls after this one.
    let harmless = ending.into_iter().chain(is_dash(thread).then_some(SIGCHLD));
    Some(harmless.fold(caught, |rest, signal| rest & !(1 << (signal - 1))) != 0)
}

/// Whether this process was given an open file, other than those that it prints to.
pub fn inherits_file() -> bool {
    let file_at = |descriptor: i32| {
        let found = fs::metadata(format!("/proc/self/fd/{descriptor}")).ok();
        found.filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()))
    };
    let mut inherited = crate::tracer::needed_descriptors().into_iter().filter_map(file_at);
    inherited.any(|it| ![file_at(1), file_at(2)].contains(&Some(it)))
}

pub(crate) fn is_dash(thread: u32) -> bool {
    fs::read_link(format!("/proc/{thread}/exe")).is_ok_and(|it| it.ends_with("dash"))
}

/// Signals a process that has not been reaped, and its descendants.
pub(crate) fn signal_family(process: Pid, signal: Signal) {
    let (mut family, mut next) = (vec![process], 0);
    while let Some(&process) = family.get(next) {
        family.extend(children(process));
        next += 1;
    }
    family.into_iter().for_each(|process| _ = kill_process(process, signal));
}

fn children(process: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", process.as_raw_nonzero()));
    let lists = threads.into_iter().flatten().flatten().map(|it| it.path().join("children"));
    let lists: String = lists.filter_map(|list| fs::read_to_string(list).ok()).collect();
    lists.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}
