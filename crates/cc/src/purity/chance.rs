//! Whether a generator's result may hold random numbers. Some programs draw them for their own purposes.

use super::Recognized;
use crate::invocation::unversioned;
use bstr::ByteSlice;
use hone_graph::{Evidence, RANDOM_BYTES, is_device, path};

const DEVICES: [&str; 4] = ["/dev/random", "/dev/urandom", "/dev/hwrng", "/proc/uptime"];

pub fn is_drawn(line: &Recognized, evidence: &Evidence<'_>) -> bool {
    let ran = |starts: &[&str]| {
        let mut names = evidence.executed.iter().map(|it| unversioned(path::split(it).1));
        names.any(|name| starts.iter().any(|it| name.contains_str(it)))
    };
    let mut devices: Vec<_> = evidence.opened.iter().copied().filter(|it| is_device(it)).collect();
    devices.sort_unstable();
    devices.dedup();
    devices.into_iter().any(|device| match device.strip_prefix(RANDOM_BYTES.as_bytes()) {
        // LLVM names its temporary files so.
        Some(b"4") => !ran(&["clang", "llvm", "lld", "zig"]) && !loads_llvm(evidence),
        // Python seeds its module `random` whenever anything imports it, as `tempfile` does.
        Some(b"2496") => !ran(&["python"]) || mentions_random(line, evidence),
        Some(_) => true,
        None => {
            DEVICES.iter().any(|it| it.as_bytes() == device)
                || device.starts_with(b"/proc/sys/kernel/random/")
        }
    })
}

fn loads_llvm(evidence: &Evidence<'_>) -> bool {
    evidence.opened.iter().any(|it| path::split(it).1.starts_with(b"libLLVM"))
}

/// In the command, or in a file that is neither a program nor a part of Python's installation.
fn mentions_random(line: &Recognized, evidence: &Evidence<'_>) -> bool {
    let files =
        evidence.opened.iter().filter(|it| !is_device(it) && !it.contains_str("/lib/python"));
    let mut texts = files.filter_map(|it| std::fs::read(path::from_bytes(it)).ok());
    line.arguments.iter().any(|it| it.contains_str("random"))
        || texts.any(|it| !it.starts_with(b"\x7fELF") && it.contains_str("random"))
}
