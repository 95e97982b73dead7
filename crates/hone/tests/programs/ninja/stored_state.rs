//! The snapshot, the journal, and Ninja's logs.

use super::with_manifest;
use crate::sandbox::{Sandbox, tick};

const IDLE: &str = "ninja: no work to do.\n";

fn project(first_line: &str) -> Sandbox {
    let sandbox = with_manifest(&format!(
        "{first_line}\nrule cc\n  command = cat $in h > $out; echo $out: h > $out.d; : $flag\n  depfile = $out.d\n  deps = gcc\n\
         rule link\n  command = cat $$(cat $out.rsp) > $out\n  rspfile = $out.rsp\n  rspfile_content = $in\n\
         build a.o: cc a.c\nbuild b.o: cc b.c\n  flag = one\nbuild app: link a.o b.o\n"
    ));
    sandbox.write("a.c", "a").write("b.c", "b").write("h", "1");
    tick();
    sandbox
}

#[test]
fn a_directory_that_ninja_built_is_taken_over() {
    for (ninja, first_line) in
        [("real-ninja", ""), ("old-ninja", ""), ("real-ninja", "builddir = logs/here")]
    {
        let sandbox = project(first_line);
        sandbox.ok(ninja);
        assert_eq!(sandbox.ok("hone-ninja"), IDLE, "{ninja}");
        sandbox.edit("h", "1", "2");
        assert_eq!(sandbox.ran("hone-ninja"), "a.o app b.o");
        sandbox.edit("build.ninja", "one", "two");
        assert_eq!(sandbox.ran("hone-ninja"), "app b.o");
        assert_eq!(sandbox.ok("real-ninja"), IDLE);
    }
}

#[test]
fn each_tool_sees_a_command_that_the_other_changed_and_changed_back() {
    for [first, second] in [
        ["real-ninja", "hone-ninja"],
        ["hone-ninja", "real-ninja"],
        ["old-ninja", "hone-ninja"],
        ["hone-ninja", "old-ninja"],
    ] {
        let sandbox = project("");
        sandbox.ok(first);
        sandbox.edit("build.ninja", "cat $in h", "cat h $in");
        assert_eq!(sandbox.ok(&format!("{second} --quiet; cat app")), "1a1b");
        sandbox.edit("build.ninja", "cat h $in", "cat $in h");
        assert_eq!(
            sandbox.ok(&format!("{first} --quiet; cat app")),
            "a1b1",
            "{first} after {second}"
        );
    }
}

#[test]
fn removing_ninjas_log_rebuilds_and_removing_hones_files_does_not() {
    let sandbox = project("");
    sandbox.ok("hone-ninja");
    assert_eq!(sandbox.ran("rm .ninja_hone_*; hone-ninja"), "");
    assert_eq!(sandbox.ran("rm .ninja_log; hone-ninja"), "a.o app b.o");
}

#[test]
fn a_dry_run_and_the_tools_write_nothing() {
    let sandbox = project("");
    assert_eq!(
        sandbox.ok("hone-ninja -n >/dev/null; hone-ninja -t commands >/dev/null; ls -A | xargs"),
        "a.c b.c build.ninja h\n"
    );
}

#[test]
fn the_snapshot_spares_reading_the_manifest_until_it_changes() {
    let sandbox = project("");
    sandbox.ok("hone-ninja");
    // A new snapshot is a new file, and a manifest that is parsed always gives one.
    let snapshot = || sandbox.ok("hone-ninja --quiet; stat -c '%i %z' .ninja_hone_snapshot_*");
    assert_eq!(snapshot(), snapshot());
    sandbox.ok("touch -r build.ninja date; sed s/one/two/ build.ninja > new; cat new > build.ninja; touch -r date build.ninja");
    assert_eq!(sandbox.ran("hone-ninja"), "app b.o");
}

#[test]
fn damage_to_any_stored_file_never_gives_a_wrong_build() {
    let sandbox = project("");
    sandbox.ok("hone-ninja");
    let files = sandbox.ok("ls .ninja_hone_snapshot_* .ninja_hone_journal .ninja_deps .ninja_log");
    let mut header = 1;
    for (file, percent) in
        files.lines().flat_map(|file| [0, 20, 50, 80, 97].map(|percent| (file, percent)))
    {
        sandbox.ok(&format!("printf XXXXXX | dd of={file} bs=1 conv=notrunc seek=$(($(stat -c %s {file}) * {percent} / 100))"));
        sandbox.edit("h", &header.to_string(), &(header + 1).to_string());
        header += 1;
        assert_eq!(
            sandbox.ok("hone-ninja --quiet; cat app"),
            format!("a{header}b{header}"),
            "{file} at {percent}%"
        );
        assert_eq!(sandbox.ok("hone-ninja"), IDLE);
    }
}

#[test]
fn the_journal_and_the_logs_do_not_grow_without_end() {
    let statements: String = (0..200)
        .map(|number| format!("build out{number}: run in\n  cmd = : > out{number}\n"))
        .collect();
    let sandbox = with_manifest(&statements);
    let sizes: Vec<_> = (0..8)
        .map(|_| {
            sandbox
                .ok("sleep 0.02; touch in; hone-ninja --quiet; wc -l < .ninja_log")
                .trim()
                .parse::<usize>()
                .unwrap()
        })
        .collect();
    assert!(sizes.iter().all(|&lines| lines < 800), "{sizes:?}");
    assert_eq!(sandbox.ok("hone-ninja; real-ninja"), IDLE.repeat(2));
}

#[test]
fn a_large_graph_is_judged_rightly_while_it_is_looked_at_in_parallel() {
    let names: Vec<_> = (0..6000).map(|number| format!("d{}/f{number}", number / 50)).collect();
    let sandbox =
        with_manifest(&format!("build out: run | {}\n  cmd = touch out\n", names.join(" ")));
    names.iter().for_each(|name| _ = sandbox.write(name, "1"));
    sandbox.ok("hone-ninja");
    for name in [&names[0], &names[3000], &names[5999]] {
        assert_eq!(sandbox.ran("hone-ninja"), "");
        sandbox.edit(name, "1", "2");
        assert_eq!(sandbox.ran("hone-ninja"), "out");
    }
}

#[test]
fn a_link_turned_to_a_manifest_with_the_same_stamp_is_followed() {
    let sandbox = Sandbox::new();
    ["a", "b"].iter().for_each(|name| {
        _ = sandbox.write(name, &format!("rule r\n  command = echo {name}\nbuild out: r\n"))
    });
    assert_eq!(sandbox.ok("touch a b; sleep 0.02; for name in a b; do ln -sf $name build.ninja; hone-ninja --quiet; done"), "a\nb\n");
}

#[test]
fn an_older_dated_source_is_seen_after_a_takeover_too() {
    let sandbox = project("");
    assert_eq!(
        sandbox.ran("real-ninja; hone-ninja; echo 2 > h; touch -d 2001-01-01 h; hone-ninja"),
        "a.o app b.o"
    );
}

#[test]
fn removing_ninjas_deps_log_rebuilds_what_it_covered() {
    let sandbox = project("");
    sandbox.ok("hone-ninja");
    assert_eq!(sandbox.ran("rm .ninja_deps; hone-ninja"), "a.o app b.o");
}
