//! Generated code.

use super::{printing, project};

#[test]
fn a_genrule_tracks_what_it_reads_and_sees_only_the_variables_that_count() {
    let sandbox = project(
        "genrule('g', srcs = ['a'], outs = ['g'], cmd = '. $in > $out')\ngenrule('open', outs = ['o'], cmd = 'echo $$WISH > $out', cache = False)",
    );
    sandbox.write("a", "cat ../unnamed; echo \"[$WISH]\"").write("unnamed", "1");
    let line = "WISH=w hone build -B o; cat o/gen/g/g o/gen/open/o";
    assert_eq!(sandbox.ok(line), "1[]\nw\n");
    sandbox.edit("unnamed", "1", "2");
    assert_eq!(sandbox.ok(line), "2[]\nw\n");
    sandbox.edit("unnamed", "2", "1");
    let events = sandbox.events("hone build -B o");
    assert_eq!(
        events.iter().map(|it| (&*it.kind, &*it.result)).collect::<Vec<_>>(),
        [("generate", "restored")]
    );
}

#[test]
fn a_command_that_fails_on_any_line_or_leaves_out_an_output_fails() {
    let sandbox = project("genrule('g', outs = ['a', 'b'], cmd = 'touch $out')");
    sandbox.ok("hone build");
    sandbox.edit("BUILD.hone", "$out", "${out[0]}");
    sandbox.fails("hone build", &["did not write its output gen/g/b"]);
    sandbox
        .write("BUILD.hone", "genrule('g', outs = ['a'], cmd = '''\n  false\n  touch $out\n''')")
        .fails("hone build", &["FAILED"]);
}

#[test]
fn reading_a_generated_file_without_depending_on_it_fails_whichever_runs_first() {
    let sandbox = project(
        "made = genrule('made', outs = ['made.h'], cmd = 'echo > $out')
folder = genrule('folder', outs = ['folder/'], cmd = 'echo > $out/inner')
cc_library('compiles', srcs = ['a.c'], flags = ['-Igen/made'])
genrule('copies', outs = ['c'], cmd = 'cat \"$$PWD/gen/folder/../folder/folder/inner\" > $out')
genrule('tries', outs = ['t'], cmd = 'cat gen/made/made.h > $out || true')
ordered = genrule('between', srcs = [made], outs = ['b'], cmd = 'touch $out')
genrule('indirect', srcs = [ordered], outs = ['i'], cmd = 'cat gen/made/made.h > $out')",
    );
    sandbox.write("a.c", "#include \"made.h\"");
    for before in ["hone clean", "hone build made folder"] {
        for (target, file) in [
            ("compiles", "gen/made/made.h"),
            ("copies", "gen/folder/folder"),
            ("tries", "gen/made/made.h"),
        ] {
            sandbox.fails(
                &format!("{before}; hone build {target}"),
                &[&format!("reads the generated file {file} without depending on it")],
            );
        }
    }
    sandbox.ok("hone build indirect");
    sandbox.edit("BUILD.hone", "['a.c']", "['a.c', made]");
    sandbox.ok("hone build compiles");
    sandbox.edit("BUILD.hone", "['a.c', made]", "['a.c']");
    sandbox.fails("hone build compiles", &["which is a race"]);
}

#[test]
fn only_the_includers_of_a_generated_header_are_recompiled_and_one_that_has_gone_is_not_found() {
    let sandbox = project(
        "header = write_file('h', out = 'v/value.h', content = ['#define VALUE 1'])
lib = cc_library('lib', public_headers = [header])\ncc_binary('app', srcs = ['main.c', 'other.c'], deps = [lib])",
    );
    sandbox
        .write("main.c", &printing("#include <v/value.h>", "VALUE"))
        .write("other.c", "")
        .ok("hone build");
    sandbox.edit("BUILD.hone", "VALUE 1", "VALUE 2");
    assert_eq!(sandbox.ran_of("compile", "hone build"), ["gen/app/obj/main.c.o"]);
    sandbox.edit("BUILD.hone", "value.h", "renamed.h");
    sandbox.fails("hone build", &["'v/value.h' file not found"]);
    sandbox.edit("BUILD.hone", "renamed.h", "value.h");
    sandbox.ok("hone build; rm hone-out/debug/.hone/graph");
    sandbox.edit("BUILD.hone", "value.h", "renamed.h");
    sandbox.fails("hone build", &["'v/value.h' file not found"]);
}

#[test]
fn a_directory_output_is_made_afresh_restored_and_mended() {
    let sandbox = project(
        "tree = genrule('tree', srcs = ['names'], outs = ['d/'], cmd = 'mkdir $out/s; for n in $(cat $in); do echo $n > $out/s/$n; done')
genrule('sum', srcs = [tree], outs = ['sum'], cmd = 'cat $in/s/* > $out')",
    );
    let build = |change: &str| {
        sandbox
            .ok(&format!("{change}; hone build -B o; cat o/gen/sum/sum o/gen/tree/d/s/*"))
            .replace('\n', "")
    };
    assert_eq!([build("echo a b >names"), build("echo c >names")], ["abab", "cc"]);
    assert_eq!(
        sandbox.ran_of(
            "generate",
            "echo a b >names; hone build -B o; hone clean -B o; hone build -B o"
        ),
        [""; 0]
    );
    assert_eq!(
        [build(":"), build("echo x >o/gen/tree/d/s/a"), build("rm o/gen/tree/d/s/b")],
        ["abab"; 3]
    );
}

#[test]
fn configure_file_knows_the_forms_of_cmake_and_meson() {
    let sandbox = project(
        "configure_file('c.h', template = 'c.in', values = {'A': True, 'B': False, 'N': 0, 'S': '@N@ x', 'U': None, 'O': 'Off'})",
    );
    sandbox.write("c.in", "\u{feff}#cmakedefine A\r\n# cmakedefine B 1\r\n#cmakedefine01 B\r\n#cmakedefine S \"@S@\"\r\n#mesondefine N\r\n#mesondefine U\r\na@b.c @N@@A@ ${N}${own} @\r\n#cmakedefine01 O");
    let expected = "#define A\n/* #undef B */\n#define B 0\n#define S \"@N@ x\"\n#define N 0\n/* #undef U */\na@b.c 01 0${own} @\n#define O 0";
    assert_eq!(sandbox.ok("hone build -B o; cat o/gen/c.h/c.h"), expected);
    sandbox.write("c.in", "\n@TYPO@").fails("hone build -B o", &["c.in:2 has @TYPO@"]);
}

#[test]
fn a_new_commit_recompiles_only_the_build_info_which_also_works_outside_git() {
    let sandbox = project(
        "project('p', version = '1.2')\ncc_binary('app', srcs = ['main.cc'], deps = [build_info(prefix = 'b')])",
    );
    let main = "#include <stdio.h>\n#include \"build_info.h\"\nint main() { printf(\"%s %d %s %.5s %s\\n\", b_version, b_number, b_mode, b_compiler, b_commit); }";
    sandbox.write("main.cc", main);
    assert_eq!(sandbox.ok("hone run app"), "1.2 0 debug clang unknown\n");
    let commit = "git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m m";
    for (number, change) in [
        (1, format!("git init -q; {commit}")),
        (2, format!("git gc -q; {commit}")),
        (1, "git checkout -q HEAD~".into()),
    ] {
        let compiles = sandbox
            .events(&format!("{change}; hone build"))
            .into_iter()
            .filter(|it| it.kind == "compile");
        assert_eq!(
            compiles.map(|it| it.output.ends_with("build_info.c.o")).collect::<Vec<_>>(),
            [true]
        );
        assert_eq!(
            sandbox.ok("hone run app"),
            format!("1.2 {number} debug clang {}", sandbox.ok("git rev-parse HEAD"))
        );
        assert_eq!(sandbox.ran("hone build"), "");
    }
}

#[test]
fn protobuf_sources_follow_what_they_import() {
    let sandbox = project(
        "base = protobuf_library('base', srcs = ['p/geo/point.proto'], import_paths = ['p'])
lines = protobuf_library('lines', srcs = ['p/line.proto'], import_paths = ['p'], deps = [base])
cc_binary('app', srcs = ['main.cc'], deps = [lines])",
    );
    sandbox.write("p/geo/point.proto", "syntax = \"proto3\"; message Point { int32 x = 1; }");
    sandbox.write(
        "p/line.proto",
        "syntax = \"proto3\"; import \"geo/point.proto\"; message Line { Point end = 1; }",
    );
    sandbox.write("main.cc", "#include \"line.pb.h\"\nint main() { Line line; line.mutable_end()->set_x(7); puts(line.ShortDebugString().c_str()); }");
    assert_eq!(sandbox.ok("hone run app"), "end { x: 7 }\n");
    sandbox.edit("p/geo/point.proto", "Point", "Spot");
    sandbox.fails("hone build gen/lines/line.pb.h", &["\"Point\" is not defined"]);
}

#[test]
fn bindings_have_the_headers_defines_and_compile() {
    let sandbox = project(
        "lib = cc_library('lib', public_includes = ['inc'], public_defines = {'WIDTH': option.int('width', default = 3)}, public_flags = ['-pthread'])
rust_bindings('r', header = 'api.h', deps = [lib])\nzig_bindings('z', header = 'api.h', deps = [lib], defines = ['EXTRA'])",
    )
    .with_zig();
    sandbox.write("api.h", "#include <inner.h>\n#define TWICE (2 * WIDTH)\nstruct row { cell cells[TWICE]; union { int a; }; };\n#ifdef EXTRA\nint extra(void);\n#endif\n");
    sandbox.write("inc/inner.h", "#include <stdint.h>\ntypedef uint16_t cell;");
    let line = "hone build -B o -D width=4; grep -ohE 'cells: .*|fn extra' o/gen/r/r.rs o/gen/z/z.zig | tr -d ' '; grep -ohE '(type|const) cell = \\w+' o/gen/r/r.rs o/gen/z/z.zig";
    let made = sandbox.ok(line);
    assert!(
        ["[cell;8usize]", "[8]cell", "fnextra", "type cell = u16", "const cell = u16"]
            .iter()
            .all(|it| made.contains(it)),
        "{made}"
    );
    sandbox.edit("inc/inner.h", "uint16_t", "uint32_t");
    assert_eq!(sandbox.ok(line).matches("cell = u32").count(), 2);
    assert_eq!(sandbox.ran("hone build -B o"), "");
    sandbox.ok("python-zig ast-check o/gen/z/z.zig");
}

#[test]
fn directories_count_for_actions_that_go_by_dates() {
    let sandbox = project(
        "def _links(ctx):
    return [DefaultInfo(default_output = ctx.actions.symlinked_dir('l', {'a': source_file('d/a')}))]
links = rule(impl = _links)('links')
made = genrule('made', srcs = ['d', links], outs = ['inc/'], cmd = 'cat ${in[0]}/* > $out/x.h', cache = False)
other = genrule('other', srcs = [links], outs = ['y.h'], cmd = ['cp', 'gen/links/l/a', '${out[0]}'], cache = False)
cc_binary('app', srcs = ['main.c', made, other])",
    );
    sandbox.write("main.c", &printing("", "\n#include <x.h>\n+ 100 *\n#include <y.h>\n"));
    for tracing in ["on", "off"] {
        let changes = [
            "rm -rf d; mkdir d; echo 1 >d/a",
            "echo 2 >d/a",
            "echo +10 >d/b",
            "echo +20 >d/b",
            "rm d/b",
        ];
        let printed = changes.map(|change| {
            sandbox.ok(&format!("{change}; HONE_TRACE={tracing} hone run -B {tracing} app"))
        });
        assert_eq!(printed.concat(), "101\n202\n212\n222\n202\n");
    }
}

#[test]
fn what_a_command_wrote_besides_its_outputs_goes_when_it_stops_writing_it() {
    let sandbox =
        project("genrule('g', outs = ['a.h'], cmd = 'touch $out; echo >$outdir/extra.h')");
    assert_eq!(
        sandbox.ok("hone build -B o; hone clean -B o; ls o; hone build -B o; ls o/gen/g"),
        "compile_commands.json\na.h\nextra.h\n"
    );
    sandbox.edit("BUILD.hone", "; echo >$outdir/extra.h", "");
    assert_eq!(sandbox.ok("hone build -B o; ls o/gen/g"), "a.h\n");
}
