//! Staged ThinLTO links, against lld's own.

mod backends;
mod cutoff;
mod definitions;
mod failures;
mod fingerprints;
mod gnu_ld;
mod in_manifests;
mod mach_o;
mod options;
mod shapes;
mod sharing;

use crate::sandbox::{Event, LLVMS, Sandbox, count};
use std::path::Path;

const LINK: &str = "-O2 -flto=thin -fuse-ld=lld";
const THIN: &str = "-flto=thin -fPIC";
const NATIVE: &str = "-fPIC";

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
    let (driver, rest) = command.split_once(' ').unwrap();
    links_as_in_process(sandbox, &format!("{driver} {LINK} {rest}"), run)
}

/// The same for any ELF linker.
#[track_caller]
fn links_as_in_process(sandbox: &Sandbox, command: &str, run: &str) -> (Vec<Event>, String) {
    // GNU ld leaves out the names of the sources of what its plugin made, and of nothing else.
    let all = if command.contains("=bfd") { "" } else { "-a" };
    let describe = || {
        let symbols = sandbox.ok(&format!(
            "llvm-nm -j {all} out | sed -E 's/\\.llvm\\.[0-9]+//' | sort; echo kinds; llvm-nm out | cut -c18- | sed -E 's/\\.llvm\\.[0-9]+//' | sort; \
             echo exports; llvm-nm -D out | cut -c18- | sort; llvm-readelf -d out | grep -E 'NEEDED|SONAME|RUNPATH|FLAGS' || :",
        ));
        (symbols, sandbox.ok(run))
    };
    sandbox.ok(&format!("{command} -o out"));
    let expected = describe();
    let events = sandbox.events(&format!(
        "rm out; hone link -- {command} -o out 2> said || {{ cat said; false; }}"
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
        "{command}: the linker has [{}], hone [{}]",
        only_in(&expected.0, &found.0),
        only_in(&found.0, &expected.0)
    );
    assert_eq!(found.1, expected.1, "{command}");
    (events, found.1)
}

/// A function that returns `value`, with a constructor that prints its name.
fn part(name: &str, value: &str) -> String {
    format!(
        "__attribute__((constructor)) static void init(void) {{ printf(\"{name} \"); }}\nint {name}(void) {{ return {value}; }}"
    )
}

/// Bitcode, native and regular-LTO objects: some used, some not, and one used only by another.
fn mixture(llvm: &Path) -> Sandbox {
    let main = "int thin(void), native(void), regular(void);\nint main(void) { printf(\"%d\", thin() + native() + regular()); }";
    compiled(
        llvm,
        &[
            ("main.c", THIN, &format!("{}\n{main}", part("first", "0"))),
            ("thin.c", THIN, &part("thin", "1")),
            ("native.c", NATIVE, &format!("int deep(void);\n{}", part("native", "deep()"))),
            ("regular.c", "-flto -fPIC", &part("regular", "100")),
            ("deep.c", THIN, &part("deep", "10")),
            ("idle thin.c", THIN, &part("idle_thin", "0")),
            ("idle_native.c", NATIVE, &part("idle_native", "0")),
        ],
    )
}

const MEMBERS: &str = "deep.o 'idle thin.o' thin.o idle_native.o regular.o native.o";

/// The modules for which code was generated.
fn generated(events: &[Event]) -> String {
    let ran = events.iter().filter(|event| event.kind == "lto-codegen" && event.result == "ran");
    let mut names: Vec<_> = ran
        .map(|event| event.output.rsplit('/').next().unwrap().rsplit_once('-').unwrap().0)
        .map(|name| name.trim_end_matches('+').rsplit('+').next().unwrap())
        .collect();
    names.sort();
    names.join(" ")
}

/// Links with lld and in stages. The objects of `modules` must be the same bytes, which they can
/// be if no local symbol is renamed for other modules to use.
#[track_caller]
fn generates_as_lld_does(sandbox: &Sandbox, arguments: &str, modules: &str) -> Vec<Event> {
    sandbox.ok(&format!("clang {LINK} {arguments} -Wl,--save-temps=prelink -o out"));
    let events = sandbox.events(&format!("hone link -- clang {LINK} {arguments} -o out"));
    assert_eq!(count(&events, "lto-link", "ran"), 1, "{arguments} was not staged");
    let compared = sandbox.run(&format!(
        "for m in {modules}; do cmp out.lto.$m.o $(grep -h /$m.o- .hone/*/out-*/link.rsp); done"
    ));
    assert_eq!(compared.status, 0, "{arguments}: {compared:?}");
    events
}
