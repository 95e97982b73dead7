//! A staged link stands in for one edge of a manifest.

use super::{LINK, compiled};
use crate::sandbox::{LLVMS, Sandbox, count};

fn with_link(command: &str, bindings: &str) -> Sandbox {
    let sandbox = compiled(
        &LLVMS[0],
        &[
            (
                "main.c",
                "-flto=thin",
                "int value(void); int main(void) { printf(\"%d\", value()); }",
            ),
            ("value.c", "-flto=thin", "int value(void) { return 1; }"),
        ],
    );
    sandbox.ok("llvm-ar rc libvalue.a value.o; mkdir sub");
    let command = command
        .replace("CLANG", &format!("clang {LINK}"))
        .replace("HERE", &format!("'{}'", sandbox.directory.display()));
    sandbox.write(
        "build.ninja",
        &format!("rule link\n  command = {command}\n{bindings}build app: link main.o\n"),
    );
    sandbox
}

#[test]
fn steps_before_and_after_the_link_run_once_each_and_in_order() {
    for (flags, kind) in [("", "lto-link"), ("-Wl,--warn-backrefs", "link")] {
        let sandbox = with_link(
            &format!(
                "cd sub && echo before >> ../log && cp ../value.o made.o && cd HERE && CLANG {flags} $in sub/made.o -o $out && cd sub && ../app >> ../log"
            ),
            "",
        );
        assert_eq!(count(&sandbox.events("hone-ninja"), kind, "ran"), 1);
        assert_eq!(
            (sandbox.read("log"), sandbox.ran("hone-ninja")),
            ("before\n1".into(), "".into())
        );
    }
}

#[test]
fn a_failing_step_after_the_link_fails_the_edge() {
    let sandbox = with_link(": && CLANG $in value.o -o $out && test -e fine", "");
    sandbox.fails("hone-ninja", &["FAILED: [code=1] app"]);
    let events = sandbox.write("fine", "").events("hone-ninja");
    assert_eq!((count(&events, "lto-link", "ran"), count(&events, "lto-codegen", "ran")), (1, 0));
}

#[test]
fn the_depfile_names_the_original_inputs() {
    let sandbox = with_link(
        "CLANG -Wl,--dependency-file=app.d $in -L. -lvalue -o $out",
        "  depfile = app.d\n  deps = gcc\n",
    );
    assert_eq!(count(&sandbox.events("hone-ninja"), "lto-link", "ran"), 1);
    let inputs = sandbox.ok("hone-ninja -t deps app");
    assert!(
        inputs.contains("    libvalue.a\n")
            && inputs.contains("libc.so.6")
            && !inputs.contains(".hone"),
        "{inputs}"
    );
    assert_eq!(sandbox.ran("hone-ninja"), "");
    sandbox.edit("value.c", "1", "2");
    assert_eq!(sandbox.ok("clang -O2 -flto=thin -c value.c; llvm-ar r libvalue.a value.o; hone-ninja --quiet; ./app"), "2");
}

#[test]
fn bitcode_is_found_through_a_response_file_and_without_any_lto_flag() {
    let sandbox = with_link(
        "clang @app.rsp",
        "  rspfile = app.rsp\n  rspfile_content = -fuse-ld=lld $in libvalue.a -o $out\n",
    );
    assert_eq!(count(&sandbox.events("hone-ninja; ./app"), "lto-link", "ran"), 1);
    assert!(!sandbox.exists("app.rsp"));
}

#[test]
fn what_is_printed_and_logged_is_one_edge() {
    let sandbox = with_link("CLANG $in value.o -o $out", "  description = LINK $out\n");
    assert_eq!(
        sandbox.ok("hone-ninja; cut -f4 .ninja_log; real-ninja"),
        "[1/1] LINK app\n# ninja log v7\napp\nninja: no work to do.\n"
    );
}

#[test]
fn links_in_a_pool_of_one_share_their_modules_and_take_turns() {
    let sandbox = with_link(
        "CLANG $in libvalue.a -o $out && mkdir turn && sleep 0.2 && rmdir turn",
        "  pool = one\n",
    );
    sandbox.write(
        "build.ninja",
        &format!(
            "pool one\n  depth = 1\n{}build b: link main.o\nbuild c: link main.o\n",
            sandbox.read("build.ninja")
        ),
    );
    assert_eq!(
        count(&sandbox.events("hone-ninja -j8; cmp app b; cmp app c"), "lto-link", "ran"),
        3
    );
    assert_eq!(sandbox.ok("ls .hone/stages/modules | wc -l").trim(), "2");
}

#[test]
fn a_link_that_is_not_understood_runs_unchanged_and_says_why() {
    for (command, reason) in [
        ("CLANG $in value.o -Wl,--warn-backrefs -o $out", "--warn-backrefs"),
        ("CLANG $in value.o -Wl,-mllvm,-tailcallopt -o $out", "does not take -tailcallopt"),
        ("CLANG $in value.o -Rpass=inline -o $out", "-pass-remarks"),
        ("CLANG $in value.c -o $out", "does more than link"),
        ("clang -flto=thin -fuse-ld=gold $in value.o -o $out", "neither lld nor GNU ld"),
        ("timeout 100 CLANG $in value.o -o $out", "launcher"),
        ("export A=1 && CLANG $in value.o -o $out", "`export`"),
        ("cd sub && CLANG ../main.o ../value.o -o ../app", "another directory"),
        ("CLANG $in value.o -o $out > log", "redirection"),
        ("CLANG $in value.o -o $out || false", "`&&`"),
        ("./clang $in value.o -fuse-ld=lld -o $out", "not Clang's own driver"),
    ] {
        let sandbox = with_link(command, "");
        sandbox.write("clang", "#!/bin/sh\nexec clang \"$@\"\n").ok("chmod +x clang");
        let events = sandbox.events("hone-ninja 2> said");
        assert_eq!(
            (count(&events, "link", "ran"), count(&events, "lto-codegen", "ran")),
            (1, 0),
            "{command}"
        );
        assert!(sandbox.read("said").contains(reason), "{command}: {}", sandbox.read("said"));
        assert_eq!(sandbox.ok("./app"), "1");
    }
}

#[test]
fn hone_link_serves_as_makes_compiler() {
    let sandbox = with_link("", "");
    sandbox.write("Makefile", &format!("CFLAGS = -O2 -flto=thin\nall: one two\none two: main.o value.o\n\t$(CC) {LINK} $^ -o $@\n"));
    let events = sandbox.events(
        "rm *.o; make -j2 CC='hone link -- clang'; ./one; ./two; hone link -- clang --version",
    );
    assert_eq!(count(&events, "lto-link", "ran"), 2);
}

#[test]
fn hone_link_leaves_nothing_beside_an_output_without_bitcode() {
    let sandbox = super::sandbox();
    sandbox.write("a.c", "int main(void) { return 0; }");
    sandbox.ok(&format!(
        "clang -c a.c; for n in 1 2 3 4; do hone link -- clang a.o -o $n & done; wait; \
         hone link -- clang {LINK} a.o -o 5; ./1; ./2; ./3; ./4; ./5"
    ));
    assert!(!sandbox.exists(".hone"));
    sandbox.ok(&format!(
        "clang -flto=thin -c a.c -o thin.o; hone link -- clang {LINK} thin.o; \
         hone link -- clang a.o -o 1; ls .hone/.gitignore .hone/*/*/plan.txt"
    ));
}
