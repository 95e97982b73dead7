//! Being out of date by content, and what that means for the actions that go by dates.

use super::{PROGRAM, REBUILD, printing, project, with_each_compiler};
use crate::sandbox::tick;

const CHAIN: &str = "build a.o: cc a.c\nbuild b.o: cc b.c\nbuild libb.a: ar b.o\nbuild app: link a.o libb.a\n\
                     build report: run app\n  cmd = ./app > report\n";

fn sources(sandbox: &crate::sandbox::Sandbox) {
    sandbox
        .write("a.c", &printing("int b(void);", "%d", "b()"))
        .write("b.c", "int b(void) { return 1; }");
}

#[test]
fn a_touch_runs_nothing_and_an_edit_that_changes_no_code_reaches_only_opaque_actions() {
    with_each_compiler("", CHAIN, |sandbox, _| {
        sources(&sandbox);
        sandbox.ok("hone-ninja");
        tick();
        assert_eq!(
            sandbox.ok("touch *.c; hone-ninja -n; hone-ninja"),
            "ninja: no work to do.\n".repeat(2)
        );
        assert_eq!(sandbox.ok("hone-ninja -t restat; hone-ninja"), "ninja: no work to do.\n");

        sandbox.ok("touch -d 2001-01-01 a.c");
        sandbox.edit("b.c", "}", "} // a comment");
        assert_eq!(sandbox.results("hone-ninja"), "b.o=ran report=ran");
        assert_eq!(sandbox.ok("hone-ninja; real-ninja"), "ninja: no work to do.\n".repeat(2));

        // Also when the news has to wait for a later build.
        sandbox.edit("b.c", "comment", "remark");
        assert_eq!(sandbox.results("hone-ninja b.o"), "b.o=ran");
        assert_eq!(sandbox.results("hone-ninja libb.a"), "");
        assert_eq!(sandbox.results("hone-ninja"), "report=ran");

        tick();
        assert_eq!(sandbox.results("touch *.o *.a; HONE_CACHE=off hone-ninja app"), "");
    });
}

#[test]
fn a_thin_archive_with_the_same_bytes_hides_no_change() {
    let statements =
        CHAIN.replace("ar b.o", "run b.o\n  cmd = rm -f libb.a && llvm-ar csrDT libb.a b.o");
    for flags in ["-O1", "-O1 -flto=thin -fuse-ld=lld -Qunused-arguments"] {
        let sandbox = project("clang", flags, &statements);
        sources(&sandbox);
        sandbox.ok("hone-ninja");
        for (old, new) in [("1", "2"), ("2", "3"), ("3", "1")] {
            sandbox.edit("b.c", old, new);
            assert_eq!(sandbox.ok("hone-ninja >&2; cat report"), new);
        }
    }
}

#[test]
fn a_staged_link_is_cut_off_and_restored_like_any_other() {
    let sandbox = project("clang", "-O1 -flto=thin -fuse-ld=lld -Qunused-arguments", CHAIN);
    sources(&sandbox);
    let first = sandbox.ok("hone-ninja >&2; sha256sum app");
    sandbox.edit("b.c", "}", "} // a comment");
    assert_eq!(sandbox.results("hone-ninja app"), "b.o=ran");
    let events = sandbox.events("hone-ninja -t clean; hone-ninja app");
    for kind in ["lto-index", "lto-codegen", "lto-link"] {
        assert!(events.iter().any(|it| it.kind == kind), "{events:?}");
        assert!(events.iter().all(|it| it.kind != kind || it.result == "restored"), "{events:?}");
    }
    assert_eq!(sandbox.ok("sha256sum app"), first);
}

#[test]
fn a_header_that_a_step_writes_on_the_side_is_seen_in_the_same_build() {
    let statements = "build stamp: run v.in\n  cmd = cp v.in v.h; touch stamp\nbuild a.o: cc a.c || stamp\nbuild app: link a.o\n";
    let sandbox = project("gcc", "", statements);
    sandbox
        .write("a.c", &printing("#include \"v.h\"", "%d", "V"))
        .write("v.in", "#define V 1")
        .ok("hone-ninja");
    sandbox.edit("v.in", "1", "2");
    assert_eq!(sandbox.build_and_run(), "2");
    assert_eq!(sandbox.results("hone-ninja"), "");
}

#[test]
fn a_step_that_changes_a_program_in_place_gets_a_fresh_one_each_time_and_settles() {
    let sandbox = project(
        "gcc",
        "",
        &format!(
            "{PROGRAM}build signed: run app\n  cmd = printf SIGNED >> app; touch signed\n  restat = 1\n"
        ),
    );
    sandbox.write("a.c", &printing("/* one */", "%d", "1"));
    for (old, new) in [("one", "two"), ("two", "three")] {
        sandbox.edit("a.c", old, new);
        sandbox.ok("hone-ninja");
        assert_eq!(sandbox.read("app").matches("SIGNED").count(), 1);
        assert_eq!(sandbox.results("hone-ninja"), "");
    }
}

#[test]
fn an_archive_that_is_updated_in_place_loses_the_members_that_have_gone() {
    let sandbox = project(
        "gcc",
        "",
        "rule add\n  command = ar rcs $out $in\nbuild a.o: cc a.c\nbuild b.o: cc b.c\nbuild x.a: add a.o b.o\n",
    );
    sandbox.write("a.c", "int a;").write("b.c", "int b;").ok("hone-ninja");
    sandbox.edit("build.ninja", "add a.o b.o", "add a.o");
    assert_eq!(sandbox.ok("hone-ninja >&2; ar t x.a"), "a.o\n");
    // One that somebody else has added to is theirs to keep, and no result.
    sandbox.edit("a.c", "a;", "a = 2;");
    assert_eq!(sandbox.ok("ar q x.a b.o; hone-ninja >&2; ar t x.a"), "a.o\nb.o\n");
    assert_eq!(sandbox.ok(&format!("({REBUILD}) >&2; ar t x.a")), "a.o\n");
}

#[test]
fn an_action_that_is_forced_always_runs_and_a_new_input_behind_an_alias_counts() {
    let sandbox = project(
        "gcc",
        "",
        "build force: phony\nbuild a.o: cc a.c | force\nbuild all: phony x\nbuild b.o: cc a.c | all\n",
    );
    sandbox.write("a.c", "int a;").write("x", "").write("y", "").ok("hone-ninja");
    assert_eq!(sandbox.results("hone-ninja"), "a.o=ran");
    sandbox.edit("build.ninja", "phony x", "phony x y");
    assert_eq!(sandbox.results("hone-ninja b.o"), "b.o=ran");
    assert_eq!(sandbox.write("y", "2").results("hone-ninja b.o"), "b.o=ran");
}

#[test]
fn what_ninja_has_built_since_is_not_built_again() {
    let sandbox = project("gcc", "", PROGRAM);
    sandbox.write("a.c", &printing("", "%d", "1")).ok("hone-ninja");
    sandbox.edit("a.c", "1", "2");
    // An edit in the tick in which Ninja starts may have come after the compiler read the file.
    crate::sandbox::tick();
    assert_eq!(sandbox.results("real-ninja; hone-ninja"), "");
    sandbox.edit("a.c", "2", "1");
    assert_eq!(sandbox.results("hone-ninja"), "a.o=restored app=restored");
}

#[test]
fn an_undeclared_archive_that_two_commands_add_to_is_never_restored_over() {
    let adding = |name| {
        format!("build {name}.o: run {name}.c\n  cmd = gcc -c {name}.c && ar rc all.a {name}.o\n")
    };
    let sandbox = project("gcc", "", &(adding("a") + &adding("b")));
    sandbox.write("a.c", "int a;").write("b.c", "int b;").ok("hone-ninja a.o; hone-ninja");
    for (old, new) in [("a;", "a = 1;"), ("a = 1;", "a;")] {
        sandbox.edit("a.c", old, new);
        assert_eq!(sandbox.ok("hone-ninja >&2; ar t all.a"), "a.o\nb.o\n");
    }
}

#[test]
fn a_search_directory_that_the_build_makes_later_counts_only_for_what_it_offers() {
    let statements = format!("{PROGRAM}build gen/table.h: run app\n  cmd = ./app > gen/table.h\n");
    with_each_compiler("-Igen -Isrc/inc", &statements, |sandbox, cc| {
        sandbox.write("a.c", &printing("#include <v.h>\n#include <../w.h>", "%d", "V + W"));
        sandbox
            .write("src/inc/v.h", "#define V 1")
            .write("src/w.h", "#define W 10")
            .ok("hone-ninja");
        assert_eq!(sandbox.results("hone-ninja"), "", "{cc}");
        assert_eq!(sandbox.results(REBUILD), "a.o=restored app=restored gen/table.h=ran", "{cc}");
        assert_eq!(sandbox.write("gen/v.h", "#define V 2").build_and_run(), "12");
        assert_eq!(sandbox.results("rm gen/v.h; hone-ninja a.o"), "a.o=restored");
        assert_eq!(sandbox.write("w.h", "#define W 20").build_and_run(), "21");
    });
}
