//! `hone why` and `hone build --check`.

use super::{PROGRAM, REBUILD, printing, project};
use crate::sandbox::count;

#[test]
fn why_names_the_input_flag_or_variable_that_differed() {
    let sandbox = project(
        "gcc",
        "-Iinc -O1",
        &format!("{PROGRAM}build report: run app\n  cmd = ./app > report\n"),
    );
    sandbox.write("a.c", &printing("#include <v.h>", "%d", "V")).write("inc/v.h", "#define V 1");
    let why = |line: &str, expected: &[&str]| {
        let text = sandbox.ok(line);
        assert!(expected.iter().all(|part| text.contains(part)), "{line}:\n{text}");
    };
    why(
        "hone build; hone why a.o",
        &["a.o was built", "a.o doesn't exist", "no result for this output"],
    );
    sandbox.edit("inc/v.h", "1", "2");
    why(
        "hone build; hone why report",
        &[
            "app is dirty",
            "content of a.o changed",
            "content of inc/v.h changed",
            "not cached, because it runs app",
        ],
    );
    sandbox.edit("build.ninja", "-O1", "-O2");
    why("hone build; cd inc; hone why ../a.o", &["gained -O2 and lost -O1"]);
    why("CPATH=x hone build; hone why ./a.o", &["the variable CPATH is now set"]);
    why("hone build; hone why \"$PWD/a.o\"", &["was restored", "CPATH is no longer set"]);
    sandbox.edit("build.ninja", "-Iinc", "-Ifirst -Iinc");
    why(
        "mkdir first; hone build; hone clean; echo '#define V 3' > first/v.h; hone build; hone why a.o",
        &["It missed the cache, because:\n  - first/v.h now exists"],
    );
    why(
        "hone clean; echo 'int b;' >> a.c; hone build; hone why a.o",
        &["It missed the cache, because:\n  - the content of a.c changed"],
    );
    why(
        "echo >> first/v.h; hone-ninja -n -d explain 2>&1",
        &["explain: the content of first/v.h changed"],
    );
    sandbox.fails("hone why a.p", &["no record", "did you mean 'a.o'"]);
}

#[test]
fn a_check_names_the_results_that_differ_and_only_those() {
    let sandbox = project(
        "gcc",
        "",
        &format!("{PROGRAM}build table: run gen.py\n  cmd = python3 gen.py > table\n"),
    );
    sandbox
        .write("a.c", &printing("", "%d", "1"))
        .write("gen.py", "print(1)")
        .write("hone.toml", "cache.generators = ['gen.py']");
    assert_eq!(
        sandbox
            .results(&format!("hone build; {REBUILD}; : > \"$HONE_EVENTS\"; hone build --check")),
        "a.o=ran app=ran table=ran"
    );
    sandbox.write("gen.py", "print(id(object()))").ok("hone build");
    for line in [
        "hone build --check",
        "hone clean; hone build --check",
        "HONE_CACHE=off hone build --check",
    ] {
        let output = sandbox.run(line);
        let named: Vec<_> = output.stderr.lines().filter(|it| it.contains("error")).collect();
        assert_eq!(
            (output.status, named),
            (1, vec!["hone: error: table differs from its earlier result"]),
            "{line}"
        );
    }
}

#[test]
fn a_check_also_generates_the_code_of_staged_links_again() {
    let sandbox = project("clang", "-O1 -flto=thin -fuse-ld=lld -Qunused-arguments", PROGRAM);
    sandbox.write("a.c", &printing("", "%d", "1")).ok("hone build");
    let events = sandbox.events("hone build --check");
    assert_eq!(["lto-codegen", "lto-link"].map(|kind| count(&events, kind, "ran")), [1, 1]);
}
