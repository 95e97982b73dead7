//! The projects in `examples`. `scripts/test-examples` builds the larger ones in full.

use crate::sandbox::{LLVMS, REPOSITORY, Sandbox};

fn example(name: &str, corpus: Option<&str>) -> Sandbox {
    let sandbox = Sandbox::new().with_zig().with_llvm(&LLVMS[0]);
    corpus.iter().for_each(|it| drop(sandbox.ok(&format!("'{REPOSITORY}/scripts/corpus' {it} ."))));
    sandbox.ok(&format!("cp -r '{REPOSITORY}/examples/{name}/.' ."));
    sandbox
}

#[test]
fn lua_builds_for_four_systems_and_runs_on_two() {
    let sandbox = example("lua", Some("lua"));
    for (target, format) in [
        ("x86_64-linux", "elf64-x86-64"),
        ("aarch64-linux", "elf64-littleaarch64"),
        ("aarch64-macos", "mach-o arm64"),
        ("x86_64-windows", "coff-x86-64"),
    ] {
        // MinGW would come first, if it were installed.
        let cc = if target.ends_with("windows") { "CC='zig cc'" } else { "" };
        sandbox.ok(&format!("{cc} hone install --target {target} --prefix {target}"));
        let header = sandbox.ok(&format!("llvm-readobj -h {target}/bin/luac*")).to_lowercase();
        assert!(header.contains(format), "{header}");
        if target.ends_with("linux") {
            assert_eq!(sandbox.ok(&format!("hone test --target {target} >&2; hone run --target {target} lua -- -e 'print(6 * 7)'")), "42\n");
        }
    }
}

#[test]
fn zstd_reads_back_what_it_writes() {
    let sandbox = example("zstd", Some("zstd"));
    sandbox.ok("hone test -B o -D formats=gzip -D legacy=7; hone run -B o zstd -- -c --format=gzip lib/zstd.h | gunzip | cmp - lib/zstd.h");
}

#[test]
fn the_recorder_is_configured_by_its_environment() {
    let sandbox = example("recorder", None);
    sandbox.fails("RECORDER_BATCH=0 hone build", &["RECORDER_SITE", "from 1 to 4096"]);
    let line = "export RECORDER_SITE='\"a\" %s' RECORDER_SORT=yes RECORDER_FLOOR=2; hone run record -- 9 1 5
        RECORDER_SINK=file RECORDER_PATH=log RECORDER_CHECKSUMS=crc64 RECORDER_UNIT=ns hone run record -- 7; cat log";
    let lines = sandbox.ok(line);
    assert!(
        lines.starts_with("\"a\" %s: 2 samples from 5 ms, crc32 ")
            && lines.contains("1 samples from 7 ns, crc64 "),
        "{lines}"
    );
}

#[test]
fn a_change_to_one_entry_of_the_plan_reruns_one_action() {
    let sandbox = example("assets", None);
    sandbox.ok("hone build");
    sandbox.edit("banners.txt", "Sundays", "\"Mondays\"");
    assert_eq!(sandbox.ran("hone build"), "gen/site/plan.json gen/site/rendered/closed");
    assert!(sandbox.ok("hone build show").contains("# Closed on \"Mondays\" #"));
}
