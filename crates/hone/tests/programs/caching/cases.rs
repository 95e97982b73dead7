//! Faults that other caches have shipped.

use super::{PROGRAM, REBUILD, printing, project, with_each_compiler};
use crate::sandbox::tick;

#[test]
fn a_header_that_shadows_another_or_answers_has_include_is_noticed() {
    with_each_compiler("-Ifirst -Isecond/deep", PROGRAM, |sandbox, _| {
        let prelude = "#include <sub/v.h>\n#if __has_include(\"extra.h\")\n#define E 10\n#else\n#define E 0\n#endif";
        sandbox
            .write("a.c", &printing(prelude, "%d", "V + E"))
            .write("second/deep/sub/v.h", "#define V 1");
        assert_eq!(sandbox.build_and_run(), "1");
        assert_eq!(sandbox.results("hone-ninja"), "");
        assert_eq!(sandbox.write("first/sub/v.h", "#define V 2").build_and_run(), "2");
        assert_eq!(sandbox.write("extra.h", "").build_and_run(), "12");
        assert_eq!(sandbox.results("rm -r extra.h first; hone-ninja"), "a.o=restored app=restored");
        assert_eq!(sandbox.ok("./app"), "1");
        // From the store, too: and a link that dangled comes to life with no change to its directory.
        sandbox.ok("ln -s ../later.h second/deep/extra.h; hone-ninja");
        tick();
        sandbox.ok("hone-ninja");
        assert_eq!(sandbox.write("second/later.h", "").build_and_run(), "11");
        assert_eq!(
            sandbox.write("first/sub/v.h", "#define V 3").ok(&format!("({REBUILD}) >&2; ./app")),
            "13"
        );
    });
}

#[test]
fn a_library_that_shadows_another_is_noticed() {
    let statements =
        "build a.o: cc a.c\nbuild app: run a.o\n  cmd = $cc a.o -Lfirst -Lsecond -lv -o app\n";
    with_each_compiler("", statements, |sandbox, cc| {
        sandbox.write("a.c", &printing("int v(void);", "%d", "v()")).ok("mkdir first");
        for (directory, value) in [("second", "1"), ("first", "2")] {
            sandbox.write("v.c", &format!("int v(void) {{ return {value}; }}"));
            sandbox.ok(&format!("mkdir -p {directory}; {cc} -c v.c; ar qc {directory}/libv.a v.o"));
            assert_eq!(sandbox.build_and_run(), value);
        }
    });
}

#[test]
fn data_behind_incbin_or_a_flag_is_an_input() {
    with_each_compiler("@flags.rsp", PROGRAM, |sandbox, _| {
        let prelude =
            r#"__asm__(".data\ndata: .incbin \"data.bin\"\n.byte 0\n.text"); extern char data[];"#;
        sandbox.write("a.c", &printing(prelude, "%s %d", "data, V")).write("data.bin", "one");
        assert_eq!(sandbox.write("flags.rsp", "-DV=1").build_and_run(), "one 1");
        assert_eq!(sandbox.write("data.bin", "two").build_and_run(), "two 1");
        assert_eq!(sandbox.write("flags.rsp", "-DV=2").build_and_run(), "two 2");

        sandbox
            .write("exports", "{ main; };")
            .write("flags.rsp", "-DV=2 -Wl,--dynamic-list=exports");
        let exports = || sandbox.ok("hone-ninja >&2; nm -D app").contains(" main");
        assert!(exports());
        sandbox.write("exports", "{ other; };");
        assert!(!exports());
    });
}

#[test]
fn data_behind_embed_is_an_input_with_no_depfile() {
    let sandbox = project("clang", "", "build app: run a.c\n  cmd = clang -std=c23 a.c -o app\n");
    sandbox.write("a.c", &printing("char data[] = {\n#embed \"data\"\n, 0 };", "%s", "data"));
    for text in ["one", "two"] {
        assert_eq!(sandbox.write("data", text).build_and_run(), text);
    }
}

#[test]
fn a_date_is_restored_only_on_its_day_and_never_with_a_time() {
    with_each_compiler("", PROGRAM, |sandbox, cc| {
        // These zones never have the same date.
        let date_in = |zone: &str| {
            let said =
                sandbox.ok(&format!("export TZ={zone}; ({REBUILD}) >&2; ./app; date '+|%b %e %Y'"));
            let (own, real) = said.split_once('|').unwrap();
            assert_eq!(own.trim(), real.trim(), "{cc}");
        };
        sandbox.write("a.c", &printing("", "%s", "__DATE__"));
        ["EAST-14", "WEST+12", "EAST-14"].into_iter().for_each(date_in);
        assert_eq!(sandbox.results("hone-ninja"), "", "another zone is no reason to run");
        // A touch renews the date, so it must not be passed over as one of a pure compile is.
        tick();
        assert!(sandbox.results("touch a.c; hone-ninja").starts_with("a.o=ran"), "{cc}");

        for time in ["__TIME__", "(char[]){PASTE(__TI, ME__)[7], 0}", "PASTE(__TIMES, TAMP__)"] {
            let both = format!("__DATE__, {time}");
            sandbox
                .write("a.c", &printing("#define PASTE(a, b) a##b", "%s %s", &both))
                .ok("hone-ninja");
            assert!(sandbox.results(REBUILD).starts_with("a.o=ran"), "{cc} {time}");
            let launched = format!("rm a.o; hone compile {cc} -c a.c -o a.o");
            assert_eq!(sandbox.ok(&launched), "");
            assert_eq!(sandbox.results(&launched), "a.o=ran", "{cc} {time}");
        }
    });
}

#[test]
fn llvms_plugin_is_an_input_of_gnus_archiver_only_for_bitcode() {
    let statements = "build a.o: cc a.c\nbuild a.a: run a.o\n  cmd = ar qcs a.a a.o\n";
    for (flags, is_input) in [("", false), ("-flto=thin", true)] {
        let sandbox = project("clang", flags, statements);
        sandbox.write("a.c", "int f(void) { return 1; }").ok("hone-ninja");
        assert!(sandbox.ok("llvm-nm --print-armap a.a").contains("f in a.o"));
        let count = sandbox.ok("grep -ac LLVMgold .ninja_hone_journal || true");
        assert_eq!(count.trim() != "0", is_input, "{flags}");
    }
}

#[test]
fn the_time_is_never_restored_unless_it_is_pinned() {
    with_each_compiler("", PROGRAM, |sandbox, cc| {
        let compile = |line: &str| sandbox.results(line).split(' ').next().unwrap().to_owned();
        let pinned = |seconds| format!("export SOURCE_DATE_EPOCH={seconds}; {REBUILD}");
        for time in ["__DATE__", "__TIME__", "PASTE(__TI, ME__)", "__TIMESTAMP__"] {
            sandbox
                .write("a.c", &printing("#define PASTE(a, b) a##b", "%s", time))
                .ok("hone-ninja");
            assert_eq!(sandbox.results("hone-ninja"), "");
            for zone in ["", "export TZ=UTC0;"]
                .into_iter()
                .chain(time.starts_with("__").then_some("export TZ=:;"))
            {
                // A date is kept for the day, and for its time zone.
                let expected =
                    if time == "__DATE__" && zone.is_empty() { "a.o=restored" } else { "a.o=ran" };
                assert_eq!(compile(&format!("{zone} {REBUILD}")), expected, "{cc} {time}");
            }
            sandbox.ok(&pinned(5));
            let again = if time == "__TIMESTAMP__" { "a.o=ran" } else { "a.o=restored" };
            assert_eq!(compile(&pinned(5)), again, "{cc} {time}");
            assert_eq!(compile(&pinned(200_000)), "a.o=ran", "{cc} {time}");
            assert_eq!(compile(REBUILD) == "a.o=ran", time != "__DATE__", "{cc} {time}");
        }
        // What it read still counts, and a mere mention costs nothing.
        assert_eq!(
            sandbox
                .write(
                    "a.c",
                    &printing("#if __has_include(\"e.h\")\n#error\n#endif", "%s", "__TIME__")
                )
                .results("hone-ninja a.o"),
            "a.o=ran"
        );
        sandbox.write("e.h", "").fails("hone-ninja", &["#error"]);
        sandbox.write("a.c", &printing("// __TIME__", "%d", "1")).ok("hone-ninja");
        assert_eq!(compile(REBUILD), "a.o=restored");
    });
}

#[test]
fn a_touched_header_does_not_break_the_users_of_a_precompiled_one() {
    let header = "build p.h.gch: run p.h\n  cmd = $cc -x c-header p.h -o p.h.gch\n\
                  build a.o: cc a.c | p.h.gch\n  flags = -include p.h\nbuild app: link a.o\n";
    with_each_compiler("", header, |sandbox, _| {
        sandbox.write("p.h", "#include \"v.h\"\n").write("v.h", "#define V 1\n");
        assert_eq!(sandbox.write("a.c", &printing("", "%d", "V")).build_and_run(), "1");
        sandbox.ok("touch -d '1 hour ago' v.h");
        sandbox.edit("a.c", "V", "V + 1");
        assert_eq!(sandbox.build_and_run(), "2");
        sandbox.edit("a.c", "V + 1", "V + 2");
        assert_eq!(sandbox.ok(&format!("touch -d '2 hours ago' v.h; ({REBUILD}) >&2; ./app")), "3");
        assert_eq!(sandbox.write("v.h", "#define V 5\n").build_and_run(), "7");
    });
}

#[test]
fn a_touched_header_does_not_break_the_users_of_a_module() {
    let sandbox = project(
        "clang++",
        "-std=c++20",
        "\
build m.pcm: run m.cppm\n  cmd = $cc $flags --precompile m.cppm -o m.pcm
build app: run a.cc m.pcm\n  cmd = $cc $flags -fmodule-file=m=m.pcm a.cc m.pcm -o app\n",
    );
    sandbox.write(
        "m.cppm",
        "module;\n#include \"v.h\"\nexport module m;\nexport int v() { return V; }",
    );
    sandbox.write("v.h", "#define V 1\n").write("a.cc", &printing("import m;", "%d", "v()"));
    assert_eq!(sandbox.build_and_run(), "1");
    sandbox.ok("touch -d '1 hour ago' v.h m.cppm");
    sandbox.edit("a.cc", "v()", "v() + 1");
    assert_eq!(sandbox.build_and_run(), "2");
}

#[test]
fn undeclared_outputs_are_restored_and_kept_in_place() {
    let statements = "build a.o: cc a.c\n  flags = -g -gsplit-dwarf\nbuild b.o: cc b.c\n  flags = --coverage\n\
                      build app: link a.o b.o\n  flags = --coverage -Wl,-Map=app.map\n";
    with_each_compiler("", statements, |sandbox, cc| {
        sandbox.write("a.c", &printing("", "%d", "1")).write("b.c", "int b(void) { return 1; }");
        let sums = "sha256sum a.dwo b.gcno app.map app; stat -c %a app a.dwo";
        let first = sandbox.ok(&format!("hone-ninja >&2; {sums}"));
        let results = sandbox.results(&format!("rm a.dwo b.gcno app.map; {REBUILD}"));
        assert_eq!(results, "a.o=restored app=restored b.o=restored", "{cc}");
        assert_eq!(sandbox.ok(sums), first);
        assert_eq!(sandbox.results("rm a.dwo; hone-ninja"), "a.o=restored");
        assert_eq!(sandbox.ok(sums), first);
    });
}

#[test]
fn a_compiler_that_is_upgraded_in_place_or_found_elsewhere_is_noticed() {
    with_each_compiler("", PROGRAM, |sandbox, cc| {
        sandbox.edit("build.ninja", &format!("cc = {cc}"), "cc = our-cc");
        sandbox.write("a.c", &printing("", "%d", "V"));
        let build =
            |path: &str| sandbox.ok(&format!("PATH=$PWD/{path}:$PATH hone-ninja >&2; ./app"));
        for (directory, version) in [("old", "1"), ("old", "2"), ("new", "3")] {
            sandbox.script(
                &format!("{directory}/our-cc"),
                &format!("#!/bin/sh\nexec {cc} -DV={version} \"$@\"\n"),
            );
            sandbox.ok(&format!("touch -d 2001-01-01 {directory}/our-cc"));
            assert_eq!(build(directory), version);
        }
        // The rest of PATH does not matter.
        assert_eq!(sandbox.results("PATH=/nowhere:$PWD/new:/usr/lib:$PATH hone-ninja"), "");
        assert_eq!(sandbox.results("PATH=$PWD/old:$PATH hone-ninja"), "a.o=restored app=restored");
    });
}

#[test]
fn a_part_of_the_compiler_that_is_upgraded_is_noticed() {
    let sandbox = project("gcc", "-Bparts", PROGRAM);
    sandbox
        .write("a.c", &printing("", "%d", "1"))
        .ok("mkdir parts; cp -L \"$(gcc -print-prog-name=cc1)\" parts; hone-ninja");
    assert_eq!(sandbox.results("printf x >> parts/cc1; hone-ninja a.o"), "a.o=ran");
}

#[test]
fn a_library_of_the_compilers_that_is_found_elsewhere_is_noticed() {
    let sandbox = project("gcc", "", "build a.o: cc a.c\n");
    sandbox
        .write("a.c", "int a;")
        .ok("hone-ninja; mkdir lib; cp -L \"$(gcc -print-file-name=libc.so.6)\" lib");
    assert_eq!(
        sandbox.results("LD_LIBRARY_PATH=\"$PWD/lib\" hone-ninja; hone-ninja"),
        "a.o=ran a.o=restored"
    );
}

#[test]
fn march_native_is_compiled_again_on_another_processor() {
    let statements = "build a.o: cc a.c\nbuild native.o: cc a.c\n  flags = -march=native\n";
    with_each_compiler("", statements, |sandbox, _| {
        sandbox.write("a.c", "int a;").ok("hone-ninja");
        assert_eq!(sandbox.results(REBUILD), "a.o=restored native.o=restored");
        sandbox.ok("sed 's/^\\(flags\\|Features\\).*/& more/' /proc/cpuinfo > cpuinfo");
        let elsewhere =
            |line| format!("unshare -rm sh -ec 'mount --bind cpuinfo /proc/cpuinfo; {line}'");
        assert_eq!(sandbox.results(&elsewhere("hone-ninja")), "native.o=ran");
        assert_eq!(sandbox.results("hone-ninja"), "native.o=restored");
    });
}

#[test]
fn only_the_variables_that_a_tool_heeds_count() {
    with_each_compiler("", PROGRAM, |sandbox, _| {
        sandbox.write("a.c", &printing("#include <v.h>", "%d", "V"));
        sandbox.write("one/v.h", "#define V 1").write("two/v.h", "#define V 2");
        assert_eq!(
            sandbox.ok("CPATH=one hone-ninja >&2; ./app; CPATH=two hone-ninja >&2; ./app"),
            "12"
        );
        assert_eq!(
            sandbox.results("CPATH=two LD_LIBRARY_PATH=/none LANG=C FOO=1 SHLVL=9 hone-ninja"),
            ""
        );
        assert_eq!(sandbox.results("CPATH=one FOO=2 hone-ninja"), "a.o=restored app=restored");
        assert_eq!(sandbox.results("CPATH=one LD_RUN_PATH=/x hone-ninja"), "app=ran");
    });
}

#[test]
fn rewriting_a_restored_file_does_not_reach_the_store() {
    with_each_compiler("-static", PROGRAM, |sandbox, _| {
        sandbox.write("a.c", &printing("", "%d", "1")).ok(&format!("hone-ninja; {REBUILD}"));
        let sums = sandbox.ok("sha256sum a.o app");
        sandbox.ok(
            "for file in a.o app; do printf damage | dd of=$file bs=1 seek=100 conv=notrunc; done",
        );
        assert_eq!(sandbox.results("hone-ninja"), "a.o=restored app=restored");
        assert_eq!(sandbox.ok("sha256sum a.o app"), sums);
        sandbox.ok("hone cache verify");
    });
}

#[test]
fn warnings_are_printed_again_and_in_the_users_language() {
    with_each_compiler("-Wall", "build a.o: cc a.c\n", |sandbox, cc| {
        let first = sandbox.write("a.c", "static int unused;").ok("hone-ninja");
        assert!(first.contains("-Wunused-variable"), "{first}");
        assert_eq!(sandbox.results("rm a.o; hone-ninja > again"), "a.o=restored");
        assert_eq!(sandbox.read("again"), first);
        assert!(sandbox.ok("rm a.o; LANG=C hone-ninja").contains("'unused'"), "{cc}");
    });
}

#[test]
fn a_file_that_changes_during_a_compile_is_never_cached_under_either_content() {
    with_each_compiler("", PROGRAM, |sandbox, cc| {
        // The wrapper holds the action open until the edit has been made.
        let text = format!("#!/bin/sh\n{cc} \"$@\" && : > compiled && cat <&9\n");
        sandbox.script("our-cc", &text);
        sandbox.edit("build.ninja", "build a.o: cc a.c\n", "build a.o: cc a.c\n  cc = ./our-cc\n");
        let prelude =
            r#"__asm__(".data\ndata: .incbin \"data\"\n.byte 0\n.text"); extern char data[];"#;
        sandbox.write("a.c", &printing(prelude, "%s", "data")).write("data", "one");
        // A descriptor that it inherits is no file to the tracer.
        let build = "hone-ninja 9<&0 >&2";
        sandbox.ok(&format!(
            "(until [ -e compiled ]; do sleep 0.01; done; printf two > data) | {build}"
        ));
        assert_eq!(sandbox.ok("./app"), "one");
        assert_eq!(sandbox.results(&format!(": | {build}")), "a.o=ran app=ran");
        assert_eq!(sandbox.ok("./app"), "two");
        assert_eq!(
            sandbox.results(&format!("printf one > data; : | {build}")),
            "a.o=ran app=restored"
        );
    });
}
