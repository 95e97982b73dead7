//! `hone compile`, and links to hone that are named like compilers.

use crate::sandbox::{Sandbox, count};

fn sources() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.c", "#include \"a.h\"\nint b(void);\nint main(void) { return A + b(); }\n")
        .write("a.h", "#define A 0\n")
        .write("b.c", "#warning careful\nint b(void) { return 0; }\n");
    sandbox
}

#[test]
fn each_shape_of_command_is_restored_with_its_side_files() {
    let sandbox = sources();
    sandbox.ok("mkdir -p o/inner deps");
    for (line, files) in [
        ("cc -c a.c b.c", "a.o b.o"),
        ("cc -g -MD -MF deps/a.d -c a.c -o o/a.o", "o/a.o deps/a.d"),
        ("cc -MMD -S a.c", "a.s a.d"),
        ("cc a.c b.c -o both", "both"),
        ("ar rcs libb.a b.o", "libb.a"),
        ("cc a.o -L. -lb -Wl,-Map=a.map", "a.out a.map"),
    ] {
        let sums = format!("sha256sum {files}");
        let expected = sandbox.ok(&format!("{line}; {sums}"));
        for (launcher, result) in [("hone compile", "ran"), ("hone compile --", "restored")] {
            let events = sandbox.events(&format!("rm {files}; {launcher} {line}"));
            assert_eq!(Vec::from_iter(events.iter().map(|it| &it.result)), [result], "{line}");
            assert_eq!(sandbox.ok(&sums), expected, "{line}");
        }
    }
    sandbox.ok("hone compile ar rcs libb.a a.o; rm libb.a; hone compile ar rcs libb.a a.o");
    assert_eq!(sandbox.ok("hone compile ar rcs libb.a b.o; ar t libb.a"), "a.o\nb.o\n");
}

#[test]
fn streams_and_statuses_are_the_compilers_own() {
    let sandbox = sources();
    sandbox.ok("cc -c a.c b.c");
    for line in [
        "cc -c b.c",
        "cc -fdiagnostics-color=always -c b.c",
        "cc -Werror -c b.c",
        "cc -E a.c",
        "cc -dumpversion",
        "cc -xc -c - -o in.o <b.c",
        "cc -c missing.c",
        "cc -c a.c -MD -MF -",
        "cc a.o b.o -Wl,--trace",
        "sh -c 'exit 7'",
    ] {
        let expected = sandbox.run(line);
        for _ in 0..2 {
            assert_eq!(sandbox.run(&format!("hone compile {line}")), expected, "{line}");
        }
    }
    sandbox.fails("hone compile cc -c a.c -o nowhere/a.o", &["nowhere/a.o"]);
    assert_eq!(sandbox.run("hone compile no-such-cc -c a.c").status, 127);
}

#[test]
fn a_link_with_a_compilers_name_runs_the_next_one_on_path() {
    let sandbox = sources();
    sandbox.ok("mkdir one two; ln -s \"$(command -v hone)\" one/gcc; ln -s \"$(command -v hone-ninja)\" two/gcc");
    let line = "PATH=\"$PWD/one:$PWD/two:$PATH\" gcc -c a.c";
    let events = sandbox.events(&format!("{line}; {line}"));
    assert_eq!((count(&events, "compile", "ran"), count(&events, "compile", "restored")), (1, 1));
    sandbox.fails("PATH=\"$PWD/one:$PWD/two\" gcc -c a.c", &["PATH has no other"]);
}

#[test]
fn a_build_sees_through_the_launcher_and_through_links() {
    let sandbox = sources();
    let manifest = "rule run\n  command = $with -c $in\n\
        build a.o: run a.c\n  with = links/gcc\nbuild b.o: run b.c\n  with = hone compile cc\n";
    sandbox
        .write("build.ninja", manifest)
        .ok("mkdir links; ln -s \"$(command -v hone)\" links/gcc");
    assert_eq!(sandbox.ran("hone-ninja"), "a.o b.o");
    assert_eq!(count(&sandbox.events("rm a.o b.o; hone-ninja"), "compile", "restored"), 2);
    sandbox.edit("a.h", "0", "1");
    assert_eq!(sandbox.ran("hone-ninja"), "a.o");
}
