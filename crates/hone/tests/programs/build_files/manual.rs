//! The manual's pages on build files say what is so.

use crate::sandbox::{REPOSITORY, Sandbox};

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{REPOSITORY}/docs/{name}")).unwrap()
}

/// Each fenced block: its language, and its text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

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

/// A block that starts with a comment which names a file is that file, or with `, continued` the rest of it.
/// One in `console` is commands after `$ `, and what they print on standard output.
#[test]
fn the_tutorials_can_be_followed() {
    for name in ["build-files.md", "rules.md", "builders.md", "recipes.md"] {
        let (sandbox, text) = (Sandbox::new().with_zig(), page(name));
        for (language, text) in blocks(&text).filter(|block| block.0 != "text") {
            if language == "console" {
                let (commands, printed): (Vec<_>, Vec<_>) =
                    text.lines().partition(|line| line.starts_with("$ "));
                let script: Vec<_> = commands.iter().map(|line| &line[2..]).collect();
                let shown = sandbox.ok(&script.join("\n"));
                let is_same = |(actual, written): (&str, &&str)| {
                    actual.starts_with(written.trim_end_matches('…'))
                };
                assert!(
                    shown.lines().count() == printed.len()
                        && shown.lines().zip(&printed).all(is_same),
                    "{text}\n{shown}"
                );
                continue;
            }
            let file = text.lines().next().unwrap().trim_start_matches(['#', '/', ' ']);
            match file.strip_suffix(", continued") {
                Some(file) => sandbox.write(file, &(sandbox.read(file) + text)),
                None => sandbox.write(file, text),
            };
        }
    }
}
