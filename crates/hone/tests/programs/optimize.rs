//! `hone optimize`, and builds with its profiles.
//!
//! No test waits for a real speed-up. The programs sleep unless they were compiled with a profile.

mod choice;
mod page;
mod profiles;
mod projects;
mod runtimes;
mod training;

use crate::sandbox::{LLVMS, Sandbox};
use serde_json::Value;

/// Goes before each program.
const PRELUDE: &str = "#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#define APART __attribute__((noinline))
#if defined __LLVM_INSTR_PROFILE_USE
#define OPTIMISED 1
#define DAWDLE(ms)
#elif defined __LLVM_INSTR_PROFILE_GENERATE
#define OPTIMISED 0
#define DAWDLE(ms)
#else
#define OPTIMISED 0
#define DAWDLE(ms) usleep(ms * 1000)
#endif
";

const SUM: &str = "static APART long sum(long n) {
  long total = 0;
  for (long i = 0; i < n; i++) total += i % 3 ? i : total / 7;
  return total;
}
";

const MAIN: &str =
    "int main(int argc, char **argv) { DAWDLE(60); printf(\"%ld\\n\", sum(atol(argv[1]))); }\n";

/// Delivers the PGO variant with little measuring.
const QUICK: &str = "hone optimize app -o dist/app --json --stages pgo --prefer pgo --rounds 2";

fn sandbox() -> Sandbox {
    Sandbox::named("my café, too").with_llvm(&LLVMS[0])
}

/// A project with a `BUILD.hone`, whose program `app` has `sum` and this code.
fn project(code: &str) -> Sandbox {
    let sandbox = sandbox();
    sandbox
        .write("BUILD.hone", "project(\"demo\")\ncc_binary(\"app\", srcs = [\"main.c\"])\n")
        .write("main.c", &[PRELUDE, SUM, code].concat());
    sandbox
}

#[track_caller]
fn report(sandbox: &Sandbox, line: &str) -> Value {
    serde_json::from_str(&sandbox.ok(line)).unwrap()
}

#[track_caller]
fn variant<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = report["variants"].as_array().unwrap().iter().find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {name} in {report:#}"))
}

#[track_caller]
fn assert_says(value: &(impl ToString + ?Sized), part: &str) {
    let text = value.to_string();
    assert!(text.contains(part), "there is no `{part}` in {text}");
}

/// The largest counter of a function in the delivered profile.
#[track_caller]
fn largest_count(sandbox: &Sandbox, function: &str) -> u64 {
    let text = sandbox.ok("llvm-profdata merge -text dist/app.profile/pgo.profdata");
    let record =
        text.split_once(&format!("{function}\n# Func Hash")).unwrap_or_else(|| panic!("{text}")).1;
    let counters = record.split_once("# Counter Values:\n").unwrap().1.lines();
    counters.map_while(|it| it.parse().ok()).max().unwrap()
}
