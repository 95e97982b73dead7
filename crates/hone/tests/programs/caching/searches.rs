//! Failed look-ups, which the journal holds by name and checks by directory.

use super::{printing, project};
use crate::sandbox::tick;
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::BTreeSet;

const DIRECTORIES: usize = 4;
const HEADERS: [&str; 3] = ["flat.h", "sub/nested.h", "sub/deep/nested.h"];

/// Two programs share their searches, and each step may build only one, so that the other's go unchecked.
#[test]
fn each_program_has_the_first_header_whatever_comes_and_goes_between_partial_builds() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut below = |limit: usize| random.next_u32() as usize % limit;
    for cc in ["gcc", "clang"] {
        let statements = ["a", "b"].map(|it| {
            format!("build {it}.o: cc {it}.c\nbuild {it}: run {it}.o\n  cmd = $cc {it}.o -o {it}\n")
        });
        let sandbox = project(cc, "-I../0 -I1 -I../2/inner -I../3", &statements.concat());
        sandbox.ok("mkdir build; mv build.ninja build");
        let path = |(header, directory): (usize, usize)| {
            format!("{}/{}", ["0", "build/1", "2/inner", "3"][directory], HEADERS[header])
        };
        let add = |file: (usize, usize)| {
            _ = sandbox.write(&path(file), &format!("#define V{} {}\n", file.0, file.1))
        };
        let mut present: BTreeSet<_> = (0..HEADERS.len()).map(|it| (it, DIRECTORIES - 1)).collect();
        present.iter().copied().for_each(add);
        let includes = HEADERS.map(|it| format!("#include <{it}>\n")).concat();
        for name in ["build/a.c", "build/b.c"] {
            sandbox.write(name, &printing(&includes, "%d%d%d", "V0, V1, V2"));
        }
        for step in 0..24 {
            let file = (below(HEADERS.len()), below(DIRECTORIES - 1));
            match below(4) {
                0 => _ = sandbox.write(&format!("{}.{step}", path(file)), ""),
                _ if present.insert(file) => add(file),
                _ => _ = (present.remove(&file), sandbox.ok(&format!("rm {}", path(file)))),
            }
            // A directory that is too fresh vouches for nothing, which would leave little to test.
            tick();
            let first = |header| present.range((header, 0)..).next().unwrap().1.to_string();
            let (expected, program) = ([0, 1, 2].map(first).concat(), ["a", "b"][below(2)]);
            let found = sandbox.ok(&format!("cd build; hone-ninja {program} >&2; ./{program}"));
            assert_eq!(found, expected, "{cc}, step {step}");
            assert_eq!(sandbox.results(&format!("cd build; hone-ninja {program}")), "");
        }
    }
}

#[test]
fn with_nothing_to_do_each_file_is_looked_at_once_and_no_failed_look_up_is_repeated() {
    let sandbox = project("gcc", "-Ifirst -Isecond", "build a.o: cc a.c\n");
    sandbox.write("a.c", "#include <v.h>\n").write("first/other.h", "").write("second/v.h", "");
    for _ in 0..2 {
        sandbox.ok("hone-ninja");
        tick();
    }
    let calls = sandbox.ok("strace -f -e trace=%file hone-ninja 2>&1");
    for (name, count) in [("a.c", 1), ("a.o", 1), ("v.h", 1)] {
        assert_eq!(calls.matches(&format!("{name}\"")).count(), count, "{name} in {calls}");
    }
}
