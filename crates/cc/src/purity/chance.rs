//! Whether a generator's result may hold random numbers. Some programs draw them for their own purposes.

use super::mentions::Mentions;
use super::node;
use crate::invocation::unversioned;
use crate::word_list::is_one_of;
use bstr::ByteSlice;
use hone_base::{Mapping, RANDOM_BYTES, is_device, is_installed, path};
use hone_graph::TraceSummary;
use object::Object;
use std::fs::File;

const DEVICES: [&str; 4] = ["/dev/random", "/dev/urandom", "/dev/hwrng", "/proc/uptime"];

pub fn is_drawn(mentions: &Mentions<'_>, summary: &TraceSummary<'_>) -> bool {
    let ran = |names: &[&str]| ran(summary, names);
    ["$RANDOM", "${RANDOM", "SRANDOM"].iter().any(|it| mentions.word(it))
        || (ran(&["mktemp"]) && ["-u", "--dry-run"].iter().any(|it| mentions.argument(it)))
        || (ran(&["awk"]) && mentions.word("srand("))
        || node::has_told(summary, "chance")
        // A context of Node's `vm` has a `Math` of its own.
        || (mentions.word("Math.random") && mentions.word("Context("))
        || summary.executed.iter().any(|it| seeds_itself(it))
        || asks_the_kernel(mentions, summary)
}

fn ran(summary: &TraceSummary<'_>, parts: &[&str]) -> bool {
    let mut names = summary.executed.iter().map(|it| unversioned(path::split(it).1));
    names.any(|name| parts.iter().any(|it| name.contains_str(it)))
}

pub fn asks_the_kernel(mentions: &Mentions<'_>, summary: &TraceSummary<'_>) -> bool {
    let ran = |names: &[&str]| ran(summary, names);
    let mut devices: Vec<_> = summary.opened.iter().copied().filter(|it| is_device(it)).collect();
    devices.sort_unstable();
    devices.dedup();
    devices.into_iter().any(|device| match device.strip_prefix(RANDOM_BYTES.as_bytes()) {
        // GnuTLS, which Debian's CMake loads, draws one byte to see that it can.
        Some(b"1") => !loads(summary, "libgnutls"),
        // LLVM draws four bytes to name a temporary file.
        Some(b"4") => !ran(&["clang", "llvm", "lld", "zig"]) && !loads(summary, "libLLVM"),
        // Python seeds its module `random` whenever anything imports it, as `tempfile` does.
        Some(b"2496") => !ran(&["python"]) || mentions.word("random"),
        // OpenSSL takes its seed whenever Node starts.
        Some(b"32" | b"48") => !node::has_told(summary, "start"),
        Some(_) => true,
        None => {
            DEVICES.iter().any(|it| it.as_bytes() == device)
                || device.starts_with(b"/proc/sys/kernel/random/")
        }
    })
}

/// Whether a program of the project's seems to take its seed from the clock or the processor, for
/// which it makes no system call.
fn seeds_itself(program: &[u8]) -> bool {
    let imports = || {
        let bytes = Mapping::whole(&File::open(path::from_bytes(program)).ok()?).ok()?;
        let imports = object::File::parse(&*bytes).ok()?.imports().ok()?;
        Some(imports.iter().map(|it| it.name().to_vec()).collect::<Vec<_>>())
    };
    let imports = (!is_installed(program)).then(imports).flatten().unwrap_or_default();
    let has = |names: &str| imports.iter().any(|it| is_one_of(it, names));
    imports.iter().any(|it| it.contains_str("random_device"))
        || (has("srand srandom srand48") && has("time getpid clock gettimeofday clock_gettime"))
}

fn loads(summary: &TraceSummary<'_>, library: &str) -> bool {
    summary.opened.iter().any(|it| path::split(it).1.starts_with_str(library))
}
