//! The machine's size and load, and what this process has inherited.

use hone_base::Environment;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::LazyLock;

/// The directory, the variables and the umask of this process, as they are now.
#[expect(clippy::disallowed_methods, reason = "this is where a program reads its process")]
pub fn environment() -> Environment {
    let bytes = |(name, value): (OsString, OsString)| {
        (name.into_encoded_bytes(), value.into_encoded_bytes())
    };
    let directory = std::env::current_dir().unwrap_or_default();
    Environment { directory, variables: std::env::vars_os().map(bytes).collect(), umask: umask() }
}

/// `environment` with the directory that the process has since changed to.
#[expect(
    clippy::disallowed_methods,
    reason = "only the process knows where a change of directory has led"
)]
pub fn in_current_directory(environment: &Environment) -> Environment {
    Environment { directory: std::env::current_dir().unwrap_or_default(), ..environment.clone() }
}

/// `HOME`, or else the home directory of the user's account.
#[expect(
    clippy::disallowed_methods,
    reason = "the standard library has no other way to the account database"
)]
pub fn home(environment: &Environment) -> Option<std::path::PathBuf> {
    environment.home().map(Into::into).or_else(std::env::home_dir)
}

pub fn umask() -> u32 {
    // The `umask` call cannot read the mask without setting it, which other threads would see.
    static UMASK: LazyLock<u32> = LazyLock::new(|| {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let field = status.lines().find_map(|line| line.strip_prefix("Umask:"));
        field.and_then(|text| u32::from_str_radix(text.trim(), 8).ok()).unwrap_or(0o022)
    });
    *UMASK
}

/// The model and features of each kind of core, without its speed or number.
pub fn processor() -> Option<String> {
    const FIELDS: &str = "vendor_id|cpu family|model|model name|stepping|cache size|flags|\
        Features|CPU implementer|CPU architecture|CPU variant|CPU part";
    let table = fs::read_to_string("/proc/cpuinfo").ok()?;
    let matters = |line: &&str| {
        line.split_once(':').is_some_and(|(name, _)| FIELDS.split('|').any(|it| it == name.trim()))
    };
    Some(Vec::from_iter(BTreeSet::from_iter(table.lines().filter(matters))).join("\n"))
}

/// Keeps this thread, and all that it starts, on one of its cores. Returns whether that worked.
pub fn pin_this_thread() -> bool {
    let last = core_affinity::get_core_ids().and_then(|mut all| all.pop());
    last.is_some_and(core_affinity::set_for_current)
}

/// The cores that this process may use, within any limit of its control group.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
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
pub fn is_smart_terminal(stream: impl AsFd, environment: &Environment) -> bool {
    stream.as_fd().is_terminal() && environment.os_str("TERM").is_some_and(|name| name != "dumb")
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
    let bytes = limits.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok());
    Some(bytes.min()? / 1024)
}

fn field(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

pub fn process_group() -> u32 {
    rustix::process::getpgrp().as_raw_nonzero().get().unsigned_abs()
}

pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}
