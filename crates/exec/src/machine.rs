//! The machine's size and load.

use std::fs;
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::path::Path;

/// The cores that this process may use, within any limit of its control group.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The load average over the last minute.
pub fn load() -> Option<f64> {
    fs::read_to_string("/proc/loadavg").ok()?.split(' ').next()?.parse().ok()
}

/// The memory that could be used now without swapping, within any limit of the control group.
pub fn available_memory_kb() -> Option<u64> {
    let machine = field(&fs::read_to_string("/proc/meminfo").ok()?, "MemAvailable:")?;
    Some(group_memory_limit_kb().map_or(machine, |limit| limit.min(machine)))
}

/// This process's own peak. A child reports at least this much, having begun as a copy of it.
pub fn own_peak_kb() -> Option<u64> {
    field(&fs::read_to_string("/proc/self/status").ok()?, "VmHWM:")
}

/// The columns and rows of a terminal.
pub fn terminal_size(stream: impl AsFd) -> Option<(usize, usize)> {
    let size = rustix::termios::tcgetwinsize(stream).ok()?;
    (size.ws_col > 0).then_some((size.ws_col.into(), size.ws_row.into()))
}

/// Whether `stream` is a terminal that can move its cursor.
pub fn is_smart_terminal(stream: impl AsFd) -> bool {
    stream.as_fd().is_terminal() && std::env::var_os("TERM").is_some_and(|name| name != "dumb")
}

pub(crate) fn parent_of(process: u64) -> Option<u64> {
    field(&fs::read_to_string(format!("/proc/{process}/status")).ok()?, "PPid:")
}

fn group_memory_limit_kb() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let root = Path::new("/sys/fs/cgroup");
    let unified = Path::new(group).ancestors().map(|group| root.join(group).join("memory.max"));
    let limits = unified.chain([root.join("memory/memory.limit_in_bytes")]);
    limits
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok())
        .min()
        .map(|bytes| bytes / 1024)
}

fn field(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
