//! The store under stress, and its commands. Nothing here may give a wrong file or need a `clean`.

use super::{REBUILD, printing, project};
use crate::sandbox::{Sandbox, finish};

const UNITS: usize = 6;
const SUMS: &str = "sha256sum *.o *.a app";

/// Each object is too large to be held inside an entry of the store.
fn several_units(flags: &str) -> Sandbox {
    let objects: String = (0..UNITS).map(|n| format!(" u{n}.o")).collect();
    let compiles: String = (0..UNITS).map(|n| format!("build u{n}.o: cc u{n}.c\n")).collect();
    let cc = if flags.is_empty() { "gcc" } else { "clang" };
    let sandbox = project(
        cc,
        flags,
        &format!(
            "{compiles}build libu.a: ar{objects}\nbuild a.o: cc a.c\nbuild app: link a.o libu.a\n"
        ),
    );
    for n in 0..UNITS {
        sandbox.write(
            &format!("u{n}.c"),
            &format!("#include \"v.h\"\nint u{n}[9000] = {{ V, [8999] = {n} }};"),
        );
    }
    sandbox
        .write("v.h", "#define V 1\n")
        .write("a.c", &printing("extern int u0[], u5[];", "%d", "u0[0] + u5[0]"));
    sandbox
}

/// The outputs for each value of `V` from 1, by Ninja.
fn references(sandbox: &Sandbox, count: usize) -> Vec<String> {
    let build = |value| {
        format!(
            "rm -rf ref; mkdir ref; cp *.c build.ninja ref; cd ref; {}; real-ninja >&2; {SUMS}",
            set(value)
        )
    };
    (0..count).map(|value| sandbox.ok(&build(value))).collect()
}

fn set(value: usize) -> String {
    format!("echo '#define V {}' > v.h", value + 1)
}

#[test]
fn a_build_that_is_killed_at_any_instant_is_finished_by_the_next() {
    let sandbox = several_units("");
    let expected = references(&sandbox, 3);
    let mut state = 1u64;
    for round in 0..30 {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let (value, ms) =
            ((state >> 40) as usize % 3, (state >> 50) % if round % 3 == 0 { 400 } else { 60 });
        let forget = if round % 3 == 0 { "hone cache gc --max-size 0;" } else { "" };
        // The compilers that it leaves behind hold the pipe until they have gone.
        sandbox.ok(&format!(
            "{forget} {}; (hone-ninja 9>&1 & sleep 0.{ms:03}; kill -KILL $! || true) | timeout 100 cat",
            set(value)
        ));
        let value = (value + round % 2) % 3;
        assert_eq!(
            sandbox.ok(&format!("{}; hone-ninja >&2; {SUMS}", set(value))),
            expected[value],
            "round {round}"
        );
    }
    sandbox.ok("hone cache verify");
}

#[test]
fn damage_to_the_store_costs_time_and_is_found_by_verify() {
    let sandbox = several_units("");
    let expected = references(&sandbox, 1).remove(0);
    let every = |tables: &str, action: &str| {
        format!(
            "(cd \"$HONE_CACHE_DIR\"/v*; for file in $(find {tables} -type f); do {action}; done)"
        )
    };
    let flip = "printf X | dd of=$file bs=1 seek=45 conv=notrunc 2>/dev/null";
    for damage in [
        every("blobs", flip),
        every("commands", flip),
        every(".", "truncate -s 20 $file"),
        every("blobs", "rm $file"),
        every("blobs", "cp /bin/sh $file"),
        every("blobs commands", "rm $file; mkdir $file"),
    ] {
        assert_eq!(
            sandbox.ok(&format!("(hone-ninja; {damage}; {REBUILD}) >&2; {SUMS}")),
            expected,
            "{damage}"
        );
        sandbox.run("hone cache verify");
        assert!(
            !sandbox
                .results(&format!("{REBUILD}; : > \"$HONE_EVENTS\"; {REBUILD}"))
                .contains("ran"),
            "{damage}"
        );
    }
    sandbox.fails(
        &format!("{}; hone cache verify", every("blobs", flip)),
        &["damaged, and removed", "blobs"],
    );
    assert!(sandbox.ok("hone cache verify").contains("0 were damaged"));
}

/// Runs a line as a user other than root, with copies of the programs that such a user can reach.
fn unprivileged(sandbox: &Sandbox, line: &str) -> String {
    if !rustix::process::geteuid().is_root() {
        return line.to_owned();
    }
    sandbox
        .write("line.sh", line)
        .ok("cp -n \"$(command -v hone)\" \"$(command -v hone-ninja)\" ../bin; chown -R 65534 ..");
    "HOME=/nowhere PATH=\"$PWD/../bin:/usr/bin:/bin\" setpriv --reuid 65534 --regid 65534 --clear-groups sh -e line.sh".into()
}

#[test]
fn a_user_other_than_root_is_traced_and_can_use_a_store_that_is_read_only() {
    let sandbox = several_units("");
    let results = |line: &str| {
        sandbox.results(&unprivileged(&sandbox, &format!(": > \"$HONE_EVENTS\"; {line}")))
    };
    sandbox.ok(": > \"$HONE_EVENTS\"");
    results("hone-ninja; chmod -R a-w \"$HONE_CACHE_DIR\"");
    assert_eq!(results(REBUILD).matches("=restored").count(), UNITS + 3);
    sandbox
        .write("stdio.h", "#include_next <stdio.h>\n#define printf(...) printf(\"shadowed\")\n")
        .edit("build.ninja", "a.c\n", "a.c\n  flags = -I.\n");
    assert_eq!(results("hone-ninja 2> notes"), "a.o=ran app=ran");
    assert_eq!(sandbox.read("notes").matches("results are not kept").count(), 1);
    assert_eq!(
        results("rm stdio.h; hone-ninja; chmod -R u+w \"$HONE_CACHE_DIR\""),
        "a.o=restored app=restored"
    );
    assert_eq!(sandbox.ok("./app; stat -c ' %a' \"$HONE_CACHE_DIR\"/v*"), "2 700\n");

    if rustix::process::geteuid().is_root() {
        assert!(!sandbox.results(&format!("({REBUILD}) 2> notes")).contains("restored"));
        assert!(sandbox.read("notes").contains("belongs to another user"));
    }
}

#[test]
fn a_full_disk_stops_nothing_but_the_build_that_needs_it() {
    let sandbox = several_units("");
    let expected = references(&sandbox, 2);
    let in_namespace =
        |script: &str| sandbox.write("script", script).run("unshare -rm sh -e script");
    assert_ne!(sandbox.run("trap '' XFSZ; ulimit -f 100; hone-ninja").status, 0);
    assert_eq!(sandbox.ok(&format!("hone-ninja >&2; {SUMS}")), expected[0]);
    sandbox.ok("mkdir small");
    let full_store = format!(
        "mount -t tmpfs -o size=100k none small; export HONE_CACHE_DIR=\"$PWD/small\"; ({REBUILD}; {REBUILD}) >&2; {SUMS}"
    );
    let output = in_namespace(&full_store);
    assert!(output.stdout == expected[0] && output.stderr.contains("No space left"), "{output:?}");
    for kilobytes in [20, 70, 150, 330, 600] {
        let full_directory = format!(
            "mount -t tmpfs -o size=2m none small; cp *.c v.h build.ninja small; cd small; hone-ninja >&2; hone-ninja -t clean >&2; {}\n\
             fallocate -l $(($(df -k --output=avail . | tail -1) - {kilobytes} / 2))k filler; if hone-ninja >&2; then exit 9; fi; rm filler; hone-ninja >&2; {SUMS}",
            set(1)
        );
        let output = in_namespace(&full_directory);
        assert_eq!(output.stdout, expected[1], "{kilobytes}: {output:?}");
    }
}

#[test]
fn four_builds_share_a_small_store_while_it_is_collected() {
    let sandbox = several_units("");
    let expected = references(&sandbox, 3);
    let collector =
        sandbox.start("until [ -e done ]; do hone cache gc --max-size 300K; sleep 0.05; done");
    let builds: Vec<_> = (0..4)
        .map(|n| {
            let rounds =
                (0..6).map(|round| format!("{}; ({REBUILD}) >&2; {SUMS}; ", set((n + round) % 3)));
            sandbox.start(&format!(
                "export HONE_CACHE_SIZE=1M; mkdir b{n}; cp *.c build.ninja b{n}; cd b{n}; {}",
                rounds.collect::<String>()
            ))
        })
        .collect();
    let outputs: Vec<_> = builds.into_iter().map(finish).collect();
    sandbox.write("done", "");
    assert_eq!(finish(collector).status, 0);
    for (n, output) in outputs.iter().enumerate() {
        assert_eq!(
            output.stdout,
            (0..6).map(|round| &*expected[(n + round) % 3]).collect::<String>(),
            "{}",
            output.stderr
        );
    }
    sandbox.ok("hone cache verify");
}

#[test]
fn builds_keep_the_store_within_its_limit_and_keep_what_they_use() {
    let sandbox = several_units("");
    for value in 1..6 {
        let line = format!(
            "export HONE_CACHE_SIZE=2M; {}; hone-ninja; : > \"$HONE_EVENTS\"; {}; hone-ninja",
            set(value),
            set(0)
        );
        assert_eq!(sandbox.results(&line).contains("=ran"), value == 1);
        let kilobytes =
            sandbox.ok("cat \"$HONE_CACHE_DIR\"/v*/*/*/* | wc -c").trim().parse::<u64>().unwrap()
                / 1024;
        assert!((400..=2048).contains(&kilobytes), "{kilobytes}");
    }
    assert!(sandbox.results(&format!("{}; hone-ninja", set(1))).contains("=ran"));
    let stats = sandbox.ok("hone cache stats --zero");
    assert!(stats.contains("restored:       3") && stats.contains("not cacheable:  0"), "{stats}");
    assert!(sandbox.ok("hone cache stats").contains("restored:       0\n"));
}

#[test]
fn export_and_import_move_what_one_build_used() {
    let sandbox = several_units("-O1 -flto=thin -fuse-ld=lld -Qunused-arguments");
    sandbox.fails("hone cache export -C ../bin x", &["build.ninja"]);
    let expected = sandbox.ok(&format!("{}; hone build; {}; hone build; {SUMS}", set(1), set(0)));
    sandbox.ok(
        "hone cache export 'my bundle'; rm -r \"$HONE_CACHE_DIR\"; head -c 900 'my bundle' > short",
    );
    sandbox.fails("hone cache import short", &["cannot import short", "cut short"]);
    sandbox.fails("hone cache import a.c", &["not a file that `hone cache export` wrote"]);
    let events = sandbox.events(&format!("hone cache import 'my bundle'; {REBUILD}"));
    let is_tool = |kind: &str| ["compile", "archive", "lto-codegen", "lto-link"].contains(&kind);
    assert!(events.iter().all(|it| !is_tool(&it.kind) || it.result == "restored"), "{events:?}");
    assert_eq!(sandbox.ok(SUMS), expected);
    assert!(sandbox.results(&format!("{}; hone-ninja", set(1))).contains("u0.o=ran"));
}

#[test]
fn a_build_that_is_killed_before_it_writes_ninjas_log_still_knows_what_it_read() {
    let sandbox = project("gcc", "", "build app: link a.c\n");
    let prelude =
        r#"__asm__(".data\ndata: .incbin \"data\"\n.byte 0\n.text"); extern char data[];"#;
    sandbox
        .write("a.c", &printing(prelude, "%s", "data"))
        .write("data", "one")
        .ok("hone-ninja; cp .ninja_log log");
    // The log is now as it would be after such a kill: one run behind.
    sandbox
        .write("data", "two")
        .ok("hone-ninja; sed 's/^\\([0-9]*\\)\\t[0-9]*/\\1\\t99999/' log > .ninja_log");
    assert_eq!(sandbox.write("data", "three").build_and_run(), "three");
}
