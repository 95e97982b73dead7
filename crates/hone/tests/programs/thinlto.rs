//! Staged ThinLTO links, against lld's own.

mod cutoff;
mod failures;
mod in_manifests;
mod shapes;

use crate::sandbox::{Event, LLVMS, Sandbox, count};
use std::path::Path;

const LINK: &str = "-O2 -flto=thin -fuse-ld=lld";

fn sandbox() -> Sandbox {
    Sandbox::new().with_llvm(&LLVMS[0])
}

/// Writes each source and compiles it to an object of the same stem. Its flags decide whether that
/// is ThinLTO bitcode.
fn compiled(llvm: &Path, sources: &[(&str, &str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new().with_llvm(llvm);
    for (name, flags, text) in sources {
        let stem = name.rsplit_once('.').unwrap().0;
        sandbox
            .write(name, &format!("#include <stdio.h>\n{text}\n"))
            .ok(&format!("clang -O2 {flags} -c '{name}' -o '{stem}.o'"));
    }
    sandbox
}

/// Links `out` with lld and then in stages, and compares the two. Returns the staged link's events
/// and what `run` printed.
#[track_caller]
fn links_as_lld_does(sandbox: &Sandbox, command: &str, run: &str) -> (Vec<Event>, String) {
    let describe = || {
        let symbols = sandbox.ok(
            "llvm-nm -j -a out | sed -E 's/\\.llvm\\.[0-9]+//' | sort; echo kinds; llvm-nm out | cut -c18- | sed -E 's/\\.llvm\\.[0-9]+//' | sort; \
             echo exports; llvm-nm -D out | cut -c18- | sort; llvm-readelf -d out | grep -E 'NEEDED|SONAME|RUNPATH|FLAGS' || :",
        );
        (symbols, sandbox.ok(run))
    };
    sandbox.ok(&format!("{command} {LINK} -o out"));
    let expected = describe();
    let events = sandbox.events(&format!(
        "rm out; hone link -- {command} {LINK} -o out 2> said || {{ cat said; false; }}"
    ));
    assert_eq!(
        count(&events, "lto-link", "ran"),
        1,
        "{command} was not staged: {}",
        sandbox.read("said")
    );
    let found = describe();
    let only_in = |one: &str, other: &str| {
        one.lines()
            .filter(|line| !other.lines().any(|same| same == *line))
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert!(
        found.0 == expected.0,
        "{command}: lld has [{}], hone [{}]",
        only_in(&expected.0, &found.0),
        only_in(&found.0, &expected.0)
    );
    assert_eq!(found.1, expected.1, "{command}");
    (events, found.1)
}
