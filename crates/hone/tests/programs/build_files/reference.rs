//! The reference for build files says what is so.

use crate::manual::{blocks, page};
use crate::sandbox::{REPOSITORY, Sandbox};

#[test]
fn the_reference_is_the_one_that_hone_prints() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox.ok("hone reference") == page("reference.md"),
        "run `hone reference > docs/reference.md`"
    );
    assert!(
        sandbox.ok("hone ci reference") == page("builders-reference.md"),
        "run `hone ci reference` into it"
    );
    assert!(sandbox.ok("hone reference option.int").starts_with("### option\n"));
    sandbox.fails("hone reference cc_lib_rary", &["did you mean 'cc_library'"]);
}

#[test]
fn every_example_of_the_reference_builds_and_passes_its_tests() {
    let (sandbox, hello) =
        (Sandbox::new().with_zig(), "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n");
    for (file, content) in [
        ("VERSION", "1.0\n"),
        ("table.txt", "b\na\n"),
        ("hello.c", hello),
        ("examples/one/main.c", hello),
        ("main.c", "#include <core.h>\nint main(void) { return core(); }\n"),
        ("include/core.h", "int core(void);\n"),
        ("src/core.c", "int core(void) { return 0; }\n"),
        ("tests/BUILD.hone", "cc_test('t', srcs = ['../main.c'], deps = [core])"),
        (
            "vendor/tiny/BUILD.hone",
            "lib = cc_library('tiny', public_defines = {'LEVEL': option.int('level')})",
        ),
        ("proto/point.proto", "syntax = \"proto3\"; message Point { int32 x = 1; }"),
    ] {
        sandbox.write(file, content);
    }
    sandbox.write("hone.toml", "[pkg]\nmirrors = ['.']\n");
    sandbox.ok(&format!("ln -s \"$('{REPOSITORY}/scripts/corpus' --archive inih)\" ."));
    let reference = page("reference.md");
    assert!(blocks(&reference).count() > 25);
    for (_, code) in blocks(&reference) {
        sandbox.write("BUILD.hone", code).ok("cat BUILD.hone; hone build; hone test");
    }
}
