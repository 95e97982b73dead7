//! Which commands are cached, and builds with no tracer.

use super::{PROGRAM, REBUILD, printing, project, with_each_compiler};
use crate::sandbox::{Sandbox, count};

/// ccache's hits and misses since it was last asked.
const CCACHE_COUNTS: &str = "ccache --print-stats | awk '/_cache_hit/ { hits += $2 } /^cache_miss/ { misses = $2 } \
    END { print hits, misses }'; ccache -z >&2";

#[test]
fn the_store_stands_in_front_of_a_plain_ccache_which_keeps_its_hits() {
    for launcher in ["ccache gcc", "env A=b ccache gcc", "masked/gcc"] {
        let sandbox = project(launcher, "-Ifirst -Isecond", PROGRAM);
        let theirs = format!("{}/theirs", sandbox.directory.display());
        let sandbox = sandbox.with_variables([("CCACHE_DIR", theirs)]);
        sandbox
            .write("a.c", &printing("#include <v.h>", "%d", "V"))
            .write("second/v.h", "#define V 1\n");
        sandbox.ok("mkdir masked first; ln -s \"$(command -v ccache)\" masked/gcc; real-ninja; real-ninja -t clean; ccache -z");
        let results = sandbox.results(&format!("hone-ninja; {REBUILD}"));
        assert_eq!(results, "a.o=ran a.o=restored app=ran app=restored", "{launcher}");
        assert_eq!(sandbox.ok(CCACHE_COUNTS), "1 0\n");

        // By itself, ccache would miss a header that shadows another.
        assert_eq!(sandbox.write("first/v.h", "#define V 2\n").build_and_run(), "2");
        assert_eq!(sandbox.ok(CCACHE_COUNTS), "0 1\n");
    }
}

#[test]
fn any_other_launcher_keeps_its_effect() {
    let sandbox = project(
        "ccache gcc",
        "",
        "build a.o: cc a.c\nbuild b.o: cc a.c\n  cc = ./sccache gcc\nbuild c.o: cc a.c\n  cc = ./wrap-cc\n",
    );
    sandbox.script("sccache", "#!/bin/sh\nexec \"$@\" -Da=launched\n");
    sandbox.script("wrap-cc", "#!/bin/sh\nexec ccache gcc \"$@\"\n");
    sandbox.script("prefix", "#!/bin/sh\necho ran >>prefixed; exec \"$@\"\n");
    let settings = "export CCACHE_DIR=\"$PWD/theirs\" CCACHE_PREFIX=prefix PATH=\"$PWD:$PATH\"";
    let results =
        sandbox.write("a.c", "int a;").results(&format!("{settings}; hone-ninja -j1; {REBUILD}"));
    assert!(
        !results.contains("restored") && sandbox.ok("nm b.o").ends_with(" launched\n"),
        "{results}"
    );
    assert_eq!(
        (sandbox.read("prefixed"), sandbox.ok(&format!("{settings}; {CCACHE_COUNTS}"))),
        ("ran\n".into(), "3 1\n".into())
    );
    assert!(sandbox.ok("hone why a.o").contains("left to ccache, which has `prefix_command` set"));
}

#[test]
fn a_wrapper_is_cached_only_if_all_that_it_does_is_known() {
    with_each_compiler("", "build a.o: cc a.c\n  cc = ./wrap-cc\n", |sandbox, cc| {
        sandbox.write("a.c", "int a;");
        for (before, reason) in [
            ("uname >/dev/null", "runs uname"),
            ("echo ran >> log", "changes log in place"),
            (": > \"$HONE_CACHE_DIR.outside\"", "outside the build directory"),
            ("eval true", "cannot tell what the script wrap-cc"),
        ] {
            sandbox.script("wrap-cc", &format!("#!/bin/sh\n{before}\nexec {cc} \"$@\"\n"));
            assert_eq!(
                sandbox.results(&format!("hone-ninja; hone-ninja; {REBUILD}")),
                "a.o=ran a.o=ran",
                "{before}"
            );
            assert!(sandbox.ok("hone why a.o").contains(reason), "{before}");
            assert!(sandbox.ok("hone cache stats").contains(reason), "{before}");
        }
        sandbox.script("wrap-cc", &format!("#!/bin/sh\nexec {cc} $EXTRA \"$@\"\n"));
        assert_eq!(sandbox.results(&format!("hone-ninja; {REBUILD}")), "a.o=ran a.o=restored");
        assert_eq!(sandbox.results("OTHER=1 hone-ninja; EXTRA=-Da=b hone-ninja"), "a.o=ran");
        assert!(sandbox.ok("nm a.o").ends_with(" b\n"));
    });
}

#[test]
fn a_wrapper_that_is_a_program_may_heed_any_variable() {
    let sandbox = project("./wrap-cc", "", "build a.o: cc a.c\n");
    let wrapper = "#include <stdlib.h>\n#include <unistd.h>\nint main(int n, char **v) { v[0] = \"gcc\"; v[1] = getenv(\"FLAG\"); execvp(\"gcc\", v); }";
    sandbox.edit("build.ninja", "flags = ", "flags = -Dunused");
    sandbox.write("wrap.c", wrapper).write("a.c", "int a;").ok("gcc wrap.c -o wrap-cc");
    for name in ["b", "c", "b"] {
        assert!(
            sandbox
                .ok(&format!("export FLAG=-Da={name}; {REBUILD}; nm a.o"))
                .ends_with(&format!(" {name}\n"))
        );
    }
}

#[test]
fn response_files_and_the_operations_around_a_link_are_part_of_it() {
    let statements = "rule linked\n  command = : && $cc @$out.rsp -o $out && strip $out && mkdir -p bin && cp $out bin/copy && ln -sf $out alias && rm -f stale\n  \
                      rspfile = $out.rsp\n  rspfile_content = $in -Wl,--defsym=mark=1\nbuild a.o: cc a.c\nbuild app: linked a.o\n";
    with_each_compiler("", statements, |sandbox, cc| {
        sandbox.write("a.c", &printing("", "%d", "1")).ok("hone-ninja");
        let results = sandbox.results(&format!("rm -r bin alias; touch stale; {REBUILD}"));
        assert_eq!(results, "a.o=restored app=restored", "{cc}");
        assert_eq!(sandbox.ok("bin/copy; ./alias; readlink alias; test ! -e stale"), "11app\n");
        sandbox.edit("build.ninja", "mark=1", "mark=2");
        assert_eq!(sandbox.results("hone-ninja"), "app=ran");
    });
}

#[test]
fn each_linker_is_cached_and_relinks_over_its_old_output() {
    for flags in ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-O1 -flto=2"] {
        let sandbox = project("gcc", flags, PROGRAM);
        sandbox.write("a.c", &printing("", "%d", "1")).ok("hone-ninja");
        sandbox.edit("a.c", "1", "2");
        sandbox.ok("hone-ninja");
        assert_eq!(sandbox.results(REBUILD), "a.o=restored app=restored", "{flags}");
        assert_eq!(sandbox.ok("./app"), "2");
    }
}

fn with_generator() -> Sandbox {
    let sandbox = project(
        "gcc",
        "",
        "build out/v.h: run tools/gen.py\n  cmd = python3 tools/gen.py > out/v.h\n",
    );
    let script = "import os, sys\nimport part\nprint(part.V, os.environ.get('MODE'), sorted(os.listdir('data')))\n";
    sandbox.write("tools/gen.py", script).write("tools/part.py", "V = 1").write("data/a", "");
    sandbox
}

#[test]
fn a_generator_is_cached_once_it_is_listed_with_all_that_it_reads() {
    let sandbox = with_generator();
    assert_eq!(sandbox.results(&format!("hone-ninja; {REBUILD}")), "out/v.h=ran out/v.h=ran");
    sandbox.write("hone.toml", "\u{feff}[cache]\r\ngenerators = [\"tools/gen.py\"]\r\n");
    assert_eq!(sandbox.results(&format!("{REBUILD}; {REBUILD}")), "out/v.h=ran out/v.h=restored");
    let output = |line: &str| sandbox.ok(&format!("({line}) >&2; cat out/v.h"));
    sandbox.edit("tools/part.py", "1", "22");
    assert_eq!(output("hone-ninja"), "22 None ['a']\n");
    assert_eq!(output("touch data/b; hone-ninja"), "22 None ['a', 'b']\n");
    // Nobody has said which variables it heeds.
    assert_eq!(output(&format!("export MODE=x; {REBUILD}")), "22 x ['a', 'b']\n");

    sandbox.write(
        "hone.toml",
        "cache.generators = [{ program = \"gen.py\", variables = [\"MODE\"] }]",
    );
    assert_eq!(output("MODE=y hone-ninja; MODE=z hone-ninja"), "22 z ['a', 'b']\n");
    assert_eq!(sandbox.results("MODE=y JOB=7 hone-ninja"), "out/v.h=restored");

    sandbox.edit("tools/gen.py", "import part", "import part; open('/dev/urandom', 'rb')");
    assert!(sandbox.ok("hone-ninja; hone why out/v.h").contains("random numbers"));
}

#[test]
fn a_variable_comes_before_the_projects_settings_and_those_before_the_users() {
    let sandbox = with_generator();
    sandbox.write("hone.toml", "cache.dir = 'ours'").ok("mkdir -p \"$XDG_CONFIG_HOME/hone\"; printf 'cache.dir = \"x\"\\ncache.size = \"3M\"' > \"$XDG_CONFIG_HOME/hone/hone.toml\"");
    let stats = sandbox.ok("HONE_CACHE_DIR= hone cache stats");
    assert!(stats.contains("/ours/") && stats.contains("of 3.0 MiB"), "{stats}");
    assert!(!sandbox.ok("hone cache stats").contains("/ours/"));
}

#[test]
fn with_no_tracer_the_build_is_right_modules_are_cached_and_the_loss_is_told_once() {
    let statements = "build a.o: cc a.c\nbuild b.o: cc b.c\nbuild app: link a.o b.o\n";
    let sandbox = project("clang", "-O1 -flto=thin -fuse-ld=lld -Qunused-arguments", statements);
    sandbox
        .write("a.c", &printing("int b(void);", "%d", "b()"))
        .write("b.c", "int b(void) { return 1; }");
    let first = sandbox.run("HONE_TRACE=off hone-ninja; HONE_TRACE=off hone-ninja");
    assert_eq!(first.stderr.matches("are not cached").count(), 1, "{first:?}");
    let events = sandbox.events(&format!("export HONE_TRACE=off; {REBUILD}"));
    assert_eq!(
        [("compile", "ran"), ("lto-codegen", "restored")]
            .map(|(kind, result)| count(&events, kind, result)),
        [2, 2]
    );
    for (old, new, trace) in [("1", "2", "on"), ("2", "1", "off"), ("1", "2", "on")] {
        sandbox.edit("b.c", old, new);
        assert_eq!(sandbox.ok(&format!("HONE_TRACE={trace} hone-ninja >&2; ./app")), new);
    }
}

#[test]
fn hone_inside_a_traced_command_does_without_and_inside_any_other_it_traces() {
    let inner = "rule cc\n  command = gcc -c $in -o $out\nbuild a.o: cc a.c\n";
    let sandbox = project(
        "./wrap-cc",
        "",
        "build a.o: cc a.c\nbuild step: run\n  cmd = hone-ninja -C inner\n",
    );
    sandbox.script("wrap-cc", "#!/bin/sh\nhone-ninja -C inner && exec gcc \"$@\"\n");
    sandbox.write("a.c", "int a;").write("inner/a.c", "int a;").write("inner/build.ninja", inner);
    assert!(sandbox.ok("hone-ninja a.o; rm inner/a.o").contains("hone is itself being traced"));
    assert_eq!(
        sandbox.results("hone-ninja step; rm inner/a.o; hone-ninja step"),
        "a.o=ran a.o=restored step=ran step=ran"
    );
}
