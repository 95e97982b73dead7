//! Remote caching and execution, on real servers. A proxy adds the faults that they cannot show.

#[path = "../../../remote/examples/simulated_cluster/any_call.rs"]
mod any_call;
mod cache;
mod doctor;
mod economy;
mod execution;
mod faults;
mod other_servers;
mod plain;
mod projects;
mod proxy;
mod security;
pub mod server;
mod web_proxy;

use crate::sandbox::{Event, LLVMS, Sandbox};

const BUILD: &str = "hone build -B out";

/// A library of two sources and a program, which prints 42.
fn project() -> Sandbox {
    let sandbox = Sandbox::new().with_stripped_programs().with_llvm(&LLVMS[0]);
    sandbox
        .write("BUILD.hone", "project('p')\nlib = cc_library('lib', srcs = ['a.c', 'b.c'], public_includes = ['first', 'include'])\ncc_binary('app', srcs = ['main.c'], deps = [lib])\n")
        .write("first/README", "")
        .write("include/lib.h", "#define SIX 6\nint a(void), b(void);\n")
        .write("a.c", "#include <lib.h>\nint a(void) { return SIX; }\n")
        .write("b.c", "#include <lib.h>\nint b(void) { return 7; }\n")
        .write("main.c", "#include <stdio.h>\n#include <lib.h>\nint main(void) { printf(\"%d\", a() * b()); }\n");
    sandbox
}

/// Leaves the sandbox as a machine that has never built.
const FORGET: &str = "rm -rf out \"$HONE_CACHE_DIR\"";

/// The results of the compiles, archives and links, each with its count.
fn results(events: &[Event]) -> String {
    let mut counts = std::collections::BTreeMap::new();
    for event in events.iter().filter(|it| ["compile", "archive", "link"].contains(&&*it.kind)) {
        *counts.entry(&event.result).or_insert(0) += 1;
    }
    counts.iter().map(|(result, count)| format!("{count} {result}")).collect::<Vec<_>>().join(", ")
}

fn write_users_settings(sandbox: &Sandbox, text: &str) {
    sandbox
        .write("users.toml", text)
        .ok("install -D users.toml \"$XDG_CONFIG_HOME/hone/hone.toml\"");
}

#[track_caller]
fn assert_one_warning(stderr: &str, expected: &str) {
    let warnings: Vec<_> = stderr.lines().filter(|line| line.contains("warning:")).collect();
    assert!(matches!(warnings[..], [only] if only.contains(expected)), "{stderr}");
}
