//! Whole optimisations of each kind of project.

use super::*;
use crate::sandbox::{count, finish};

const CMAKE: &str = "cmake_minimum_required(VERSION 3.16)
project(demo C)
set(CMAKE_C_FLAGS \"-g -Werror\")
add_library(core SHARED core.c)
set_target_properties(core PROPERTIES VERSION 1.2 SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY lib)
add_executable(app main.c)
target_link_libraries(app core)
add_custom_command(TARGET app POST_BUILD COMMAND ${CMAKE_STRIP} $<TARGET_FILE:app> VERBATIM)
install(TARGETS app core)
";

#[test]
fn a_cmake_program_and_its_library_go_through_every_stage_once_and_are_reproduced_elsewhere() {
    let sandbox = sandbox();
    let main = "long work(long);\nint main(int argc, char **argv) { DAWDLE(60); printf(\"%s %ld\\n\", argv[0], work(atol(argv[1]))); }";
    sandbox
        .write("CMakeLists.txt", CMAKE)
        .write(
            "core.c",
            &[PRELUDE, SUM, "long work(long n) { return sum(n) + sum(n / 2); }"].concat(),
        )
        .write("main.c", &[PRELUDE, main].concat());
    // Debug information would otherwise name the checkout. The other checkout learns this from the profile.
    sandbox.write("hone.toml", "cache.portable = true");
    let line = "hone optimize app --train 'echo >>runs; {} 900' --train '{} 50' --measure 'echo >>runs; {} 7' \
        -o dist/app --json --prefer bolt --rounds 2";
    let first = report(&sandbox, line);
    let names: Vec<_> =
        first["variants"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["baseline", "lto", "lto+pgo", "lto+cs-pgo", "lto+cs-pgo+bolt"]);
    assert_eq!(first["delivered"]["variant"], "lto+cs-pgo+bolt");
    assert_eq!(first["measurement"]["on_training_workload"], false);
    assert_says(
        &sandbox.ok("llvm-profdata show -showcs -all-functions dist/app.profile/pgo.profdata"),
        "core.c;sum",
    );

    let runs = sandbox.read("runs");
    assert_eq!(sandbox.ran(line), "");
    assert_eq!(sandbox.read("runs"), runs);
    let again: Value =
        serde_json::from_str(&sandbox.read("hone-out/optimize-app-release/report.json")).unwrap();
    assert_eq!(again["variants"], first["variants"]);

    sandbox.ok("rm -r hone-out; mkdir other; cp -r CMakeLists.txt *.c dist/app.profile other");
    for file in ["dist/app", "dist/libcore.so.1"] {
        let headers = sandbox.ok(&format!("readelf -SlW {file}"));
        assert_says(&headers, ".bolt.org.text");
        let stack = headers.lines().find(|it| it.contains("GNU_STACK")).unwrap();
        assert!(stack.contains(" RW ") && headers.contains(" NOTE  "), "{headers}");
        assert!(sandbox.directory.join(file).metadata().unwrap().len() < 500_000);
    }
    // The function has moved, and its lines with it.
    let place = "llvm-addr2line -e dist/libcore.so.1 0x$(nm dist/libcore.so.1 | awk '$3 == \"work\" { print $1 }')";
    assert_says(&sandbox.ok(place), "core.c:");
    assert_eq!(
        sandbox.ok("cp -r dist moved; strip moved/app moved/*.so.1; moved/app 7"),
        "moved/app 16\n"
    );

    let output = sandbox.ok("cd other; HONE_CACHE_DIR=$PWD/store hone install --profile app.profile -B out --prefix there 2>&1");
    assert_says(&output, "the very program that was measured");
    assert_eq!(sandbox.ran("HONE_CACHE_DIR=$PWD/other/store cmake --build other/out"), "");
    sandbox.ok("cmp other/out/app dist/app; cmp other/out/lib/libcore.so.1 dist/libcore.so.1");
    assert_says(&sandbox.ok("LD_LIBRARY_PATH=other/there/lib other/there/bin/app 7"), " 16\n");
    assert_eq!(sandbox.read("runs"), runs);
}

#[test]
fn a_cmake_program_with_a_version_is_found_behind_its_symlink() {
    let sandbox = sandbox();
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(demo C)\nadd_executable(app main.c)\n\
        set_target_properties(app PROPERTIES VERSION 1.2)\n";
    sandbox.write("CMakeLists.txt", lists).write("main.c", &[PRELUDE, SUM, MAIN].concat());
    let report = report(&sandbox, &format!("{QUICK} --train '{{}} 90' --measure '{{}} 7'"));
    assert_eq!(report["delivered"]["variant"], "pgo");
    sandbox.ok("hone build --profile dist/app.profile -B out; cmp out/app dist/app");
}

#[test]
fn a_meson_project_trains_with_its_tests_and_files_of_one_name_keep_their_own_counts() {
    let sandbox = sandbox().with_current_generators();
    let main =
        "long a(void), b(void);\nint main(void) { DAWDLE(60); printf(\"%ld\\n\", a() + b()); }";
    sandbox
        .write(
            "meson.build",
            "project('demo', 'c', default_options: ['werror=true'])\n\
             core = shared_library('core', 'a/part.c', 'b/part.c')\n\
             test('runs', executable('app', 'main.c', link_with: core))\n",
        )
        .write(
            "a/part.c",
            &[PRELUDE, SUM, "volatile long many = 500; long a(void) { return sum(many); }"]
                .concat(),
        )
        .write(
            "b/part.c",
            &[PRELUDE, SUM, "volatile long few = 20; long b(void) { return sum(few); }"].concat(),
        )
        .write("main.c", &[PRELUDE, main].concat());
    let report = report(&sandbox, &format!("{QUICK} --train-tests --measure {{}}"));
    assert_eq!(report["delivered"]["variant"], "pgo");
    assert_eq!(["a/part.c;sum", "b/part.c;sum"].map(|it| largest_count(&sandbox, it)), [500, 20]);
    let expected = sandbox.ok("hone-out/optimize-app-release/baseline/app");
    assert_eq!(sandbox.ok("rm -r hone-out; dist/app"), expected);
}

#[test]
fn a_build_directory_lends_its_options_and_the_tests_of_a_build_file_train() {
    let sandbox = sandbox();
    let main = "long work(long);\nint main(void) { DAWDLE(60); printf(\"%ld\\n\", work(COUNT)); }";
    sandbox
        .write(
            "BUILD.hone",
            "project(\"demo\")\n\
             core = cc_library(\"core\", srcs = [\"core.c\"], shared = option.bool(\"shared\", default = False))\n\
             cc_binary(\"app\", srcs = [\"main.c\"], defines = {\"COUNT\": 7}, deps = [core])\n\
             cc_test(\"test\", srcs = [\"main.c\"], defines = {\"COUNT\": 400}, deps = [core])\n",
        )
        .write("core.c", &[PRELUDE, SUM, "long work(long n) { return sum(n); }"].concat())
        .write("main.c", &[PRELUDE, main].concat());
    sandbox.ok("hone build -B out --mode release -D shared=true");
    sandbox.ok(&format!("{QUICK} -B out --train-tests --measure {{}}"));
    assert_eq!(largest_count(&sandbox, "sum"), 400);
    assert_eq!(sandbox.ran("hone build -B out"), "");
    assert_eq!(sandbox.ok("rm -r out; dist/app"), "13\n");
    sandbox
        .ok("hone build -B new --profile dist/app.profile; cmp new/lib/libcore.so dist/libcore.so");
}

#[test]
fn bolt_names_the_code_that_it_passes_over_and_a_stripped_link_is_stripped_after_it() {
    let sandbox = project(
        "static APART int interpret(const char *next) {
           static void *targets[] = {&&add, &&twice, &&end};
           int value = 0;
           goto *targets[*next++ - '0'];
           add: value += 3; goto *targets[*next++ - '0'];
           twice: value *= 2; goto *targets[*next++ - '0'];
           end: return value;
         }
         int main(int argc, char **argv) { DAWDLE(60); printf(\"%d\\n\", interpret(argv[1])); }",
    );
    let line = "LDFLAGS=-s hone optimize app -o app --json --train '{} 01012' --stages pgo,bolt --prefer bolt --rounds 2";
    let report = report(&sandbox, line);
    assert_eq!(report["delivered"]["variant"], "pgo+bolt");
    assert_says(&report["warnings"], "computed jumps of interpret");
    assert_eq!(sandbox.ok("./app 0012"), "12\n");
    assert!(!sandbox.ok("readelf -SW app").contains(".symtab"));
    // The profile remembers the flags.
    sandbox.ok("hone build --profile app.profile -B out; cmp app out/bin/app");
    sandbox.edit("BUILD.hone", "srcs =", "output_name = 'renamed', srcs =");
    let said = sandbox.ok("hone build --profile app.profile -B out 2>&1");
    assert!(said.contains("warning: BOLT is skipped for bin/app"), "{said}");
}

#[test]
fn bolt_is_skipped_for_mach_o() {
    let sandbox = sandbox();
    sandbox
        .write("BUILD.hone", "project(\"demo\")\ncc_binary(\"app\", srcs = [\"main.c\"], ldflags = [\"-nostdlib\"])\n")
        .write("main.c", "int main(void) { return 0; }");
    sandbox.fails(
        "CC=clang hone optimize app --target aarch64-macos --train {} -o app",
        &[
            "BOLT is skipped: BOLT rewrites only ELF, and the program is Mach-O",
            "cannot run by itself",
        ],
    );
}

#[test]
fn an_interrupted_run_goes_on_where_it_was() {
    let sandbox = project(MAIN);
    // A file that a command names would be one of its inputs.
    sandbox
        .write("pause.sh", "case $1 in */pgo/*) mkdir ${MARK:-pau}sed 2>&- && sleep 600 ;; esac\n");
    let line =
        format!("{QUICK} --train 'echo >>trained; {{}} 9' --measure 'sh pause.sh {{}}; {{}} 7'");
    let child = sandbox.start(&format!("exec {line}"));
    sandbox.wait_for("paused");
    sandbox.ok(&format!("kill -INT {}", child.id()));
    assert_eq!(finish(child).status, 130);
    assert!(!sandbox.exists("dist/app"));

    let trained = sandbox.read("trained");
    let events = sandbox.events(&line);
    assert_eq!(count(&events, "compile", "ran") + count(&events, "link", "ran"), 0);
    assert_eq!(sandbox.read("trained"), trained);
    assert_eq!(sandbox.ok("dist/app 7"), "13\n");
}

#[test]
fn a_recording_of_perf_serves_clang_and_bolt() {
    let sandbox = project(MAIN);
    sandbox.ok("hone build --mode release-debug -B plain");
    // Without -N, perf makes a hard link to the C library, which other tests then see change.
    sandbox.ok("perf record -N -o perf.data plain/bin/app 40000000");
    let line = "hone optimize app --mode release-debug --measure '{} 7' -o dist/app --json --rounds 2 --stages pgo,bolt";
    let report = report(&sandbox, &format!("{line} --perf perf.data --prefer pgo"));
    assert!(
        ["sample-pgo", "bolt"].iter().all(|it| variant(&report, it)["speedup"].is_object()),
        "{report:#}"
    );
    let compile = "clang -O2 -mllvm=-no-discriminators -S -emit-llvm -o - main.c -fprofile-sample-use=$(grep -l ^sum hone-out/*/sample-pgo/.hone/tuning/profiles/*)";
    let code = sandbox.ok(compile);
    let entries = code.split("function_entry_count\", i64 ").skip(1);
    assert!(entries.into_iter().any(|it| !it.starts_with("-1")), "{code}");

    sandbox.ok("perf record -N -o other.data sh -c 'seq 3000000 >/dev/null'");
    sandbox
        .fails(&format!("{line} --perf other.data"), &["has no samples of a program called app"]);
    sandbox.fails(&format!("{line} --perf main.c"), &["cannot read the recording"]);
}

#[test]
fn what_cannot_work_is_refused_and_loses_nothing() {
    let sandbox = project(MAIN);
    sandbox.write("notes/mine.txt", "mine");
    for (arguments, expected) in [
        ("app -o x", "nothing to train with"),
        ("app -o x --train {} --measure true", "`true` has no {}"),
        ("app -o notes --train {}", "is a directory"),
        ("app -o x --train {} --profile notes", "is no profile directory"),
        ("app -o x --train {} --stages lto --prefer bolt", "not among the --stages"),
        ("app -o x --perf absent --measure {}", "cannot open absent"),
        ("ap -o x --train {}", "did you mean 'app'"),
    ] {
        sandbox.fails(&format!("hone optimize {arguments}"), &[expected]);
    }
    sandbox.fails("CC=gcc hone optimize app -o x --train '{} 1'", &["profiles need Clang"]);
    assert!(sandbox.read("notes/mine.txt") == "mine" && !sandbox.exists("x"));
}
