//! Portable commands, whose results are shared between all checkouts and build directories.

use super::{PROGRAM, printing, project};
use crate::sandbox::{Event, LLVMS, Sandbox};

/// As zstd has it: the sources are outside the directory of `CMakeLists.txt`.
const CMAKE: &str = "\
cmake_minimum_required(VERSION 3.16)
project(demo C)
set(top ${CMAKE_SOURCE_DIR}/../..)
file(WRITE ${CMAKE_BINARY_DIR}/gen/made.h \"#define MADE 1\")
include_directories(${top}/include ${CMAKE_BINARY_DIR}/gen)
add_library(core STATIC ${top}/lib/core.c)
add_library(shared SHARED ${top}/lib/shared.c)
target_link_options(shared PRIVATE -Wl,--version-script=${top}/lib/exports)
add_executable(app ${top}/lib/main.c)
target_link_libraries(app core shared)
add_custom_command(TARGET app POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:app> copied)
";

const MESON: &str = "\
project('demo', 'c')
configure_file(output: 'made.h', configuration: {'MADE': 1})
inc = include_directories('include')
libraries = [static_library('core', 'lib/core.c', include_directories: inc), shared_library('shared', 'lib/shared.c')]
executable('app', 'lib/main.c', include_directories: inc, link_with: libraries)
";

fn two_checkouts(is_meson: bool) -> Sandbox {
    let sandbox = Sandbox::named("plain").with_llvm(&LLVMS[0]).with_portable_commands();
    let prelude = "#include \"core.h\"\n#include \"made.h\"\n#warning look\nint shared(void);";
    sandbox
        .write("first-tree/lib/main.c", &printing(prelude, "%d", "core() + shared() + MADE + V"));
    sandbox.write("first-tree/include/core.h", "int core(void);\n#define V 0\n");
    sandbox.write("first-tree/lib/core.c", "#include <assert.h>\nstatic volatile int one = 1;\nint core(void) { assert(one); return one; }");
    sandbox
        .write("first-tree/lib/shared.c", "int shared(void) { return 1; }")
        .write("first-tree/lib/exports", "{ global: shared; };");
    let (file, text) =
        if is_meson { ("meson.build", MESON) } else { ("build/cmake/CMakeLists.txt", CMAKE) };
    sandbox
        .write(&format!("first-tree/{file}"), text)
        .ok("mkdir deeper; cp -r first-tree 'deeper/second é'");
    sandbox
}

fn tool_runs(events: &[Event]) -> Vec<&Event> {
    let kinds = ["compile", "archive", "link", "lto-codegen", "lto-link"];
    events.iter().filter(|event| kinds.contains(&&*event.kind) && event.result == "ran").collect()
}

fn is_shared_and_can_be_debugged(is_meson: bool, cc: &str, options: &str) {
    let sandbox = two_checkouts(is_meson);
    let inner = if is_meson { "." } else { "build/cmake" };
    let build = |tree: &str, out: &str| {
        format!("CC={cc} hone build -C '{tree}/{inner}' -B '{out}' {options}")
    };
    let (second, out) = ("deeper/second é", "deeper/second é/out/x");
    assert!(tool_runs(&sandbox.events(&build("first-tree", "first-out"))).len() >= 6);
    sandbox.ok("cp first-out/app first-app; rm -r first-tree first-out");

    let events = sandbox.events(&format!("{} 2> log", build(second, out)));
    assert!(
        tool_runs(&events).is_empty(),
        "{:?}\n{}",
        tool_runs(&events),
        sandbox.ok(&format!("hone why -B '{out}' app"))
    );
    let (log, root) = (sandbox.read("log"), format!("{}/{second}/", sandbox.directory.display()));
    assert!(
        log.lines().any(|line| line.starts_with(&root) && line.contains("lib/main.c:4")),
        "{log}"
    );
    assert_eq!(sandbox.ok(&format!("cmp first-app '{out}/app'; '{out}/app'")), "3");
    assert_eq!(sandbox.run(&format!("grep -rlE 'first-(tree|out)' '{out}'")).stdout, "");
    assert_eq!(sandbox.ok(&format!("find '{out}' -type l -lname '*second é' -lname '/*'")), "");
    let listing =
        sandbox.ok(&format!("cd '{second}'; gdb -nx -batch -ex 'list main.c:6,6' out/x/app 2>&1"));
    assert!(listing.contains("printf"), "{listing}");

    // Either program goes on from there, and depfiles name the real headers.
    assert_eq!(
        sandbox
            .results(&format!("hone-ninja -C '{out}'; real-ninja -C '{out}' -n | grep 'no work'")),
        ""
    );
    sandbox.edit(&format!("{second}/include/core.h"), "V 0", "V 1");
    assert_eq!(sandbox.ok(&format!("HONE_TRACE=off hone-ninja -C '{out}' >&2; '{out}/app'")), "4");
}

#[test]
fn cmake_with_gcc() {
    is_shared_and_can_be_debugged(false, "gcc", "--mode debug");
}

#[test]
fn cmake_with_thinlto() {
    is_shared_and_can_be_debugged(false, "clang", "--mode release-debug --lto thin");
}

#[test]
fn meson_with_clang() {
    is_shared_and_can_be_debugged(true, "clang", "--mode debug");
}

#[test]
fn meson_with_thinlto() {
    is_shared_and_can_be_debugged(true, "clang", "--mode release-debug --lto thin");
}

#[test]
fn a_result_that_names_its_directory_is_never_given_to_another() {
    for (cc, flags) in [
        ("gcc", "-g -gz"),
        ("clang", "-g"),
        ("gcc", "--coverage"),
        ("clang", "-g -flto"),
        ("clang", "-g -gz -grecord-command-line -fdebug-compilation-dir=."),
        ("gcc", "-O1 -flto"),
    ] {
        let sandbox = project(cc, flags, "build a.o: cc a.c\n");
        sandbox
            .write("a.c", &printing("", "%d", "1"))
            .ok("mkdir one two; cp a.c build.ninja one; cp one/* two");
        assert_eq!(
            sandbox.results("hone-ninja -C one; hone-ninja -C two"),
            "a.o=ran a.o=ran",
            "{cc} {flags}"
        );
        assert!(sandbox.ok("hone why two/a.o").contains("path of the build directory"));
        assert_eq!(sandbox.results("mv one three; hone-ninja -C three"), "a.o=ran", "{cc} {flags}");
    }
}

#[test]
fn a_plain_manifest_is_shared_as_far_as_its_commands_allow() {
    for (flags, program) in
        [("-O1", "hone-ninja -C"), ("-g", "HONE_CACHE_PORTABLE=on hone-ninja -C")]
    {
        let sandbox = project("clang", flags, PROGRAM);
        sandbox
            .write("a.c", &printing("", "%d", "1"))
            .ok("mkdir one two; cp a.c build.ninja one; cp one/* two");
        sandbox.ok(&format!("{program} one"));
        assert_eq!(sandbox.results(&format!("{program} two")), "a.o=restored app=restored");
    }
}

#[test]
fn paths_that_a_program_uses_stay_and_the_file_macro_starts_at_the_top() {
    let sandbox = Sandbox::named("plain");
    let cmake = "cmake_minimum_required(VERSION 3.16)\nproject(d C)\nadd_executable(app a.c)\nadd_compile_definitions(DATA=\"${CMAKE_SOURCE_DIR}\")";
    sandbox
        .write("one/CMakeLists.txt", cmake)
        .write("one/a.c", &printing("", "%s %s", "DATA, __FILE__"))
        .ok("cp -r one two");
    let two = format!("{}/two", sandbox.directory.display());
    assert_eq!(
        sandbox.ok("echo cache.portable = true | tee one/hone.toml >two/hone.toml; hone build -C one; hone run -C two app"),
        format!("{two} a.c")
    );
    assert_eq!(
        sandbox.write("two/hone.toml", "").ok("hone run -C two app"),
        format!("{two} {two}/a.c")
    );
}

#[test]
fn generated_files_that_include_by_full_paths_keep_the_projects_maps_and_survive_a_touch() {
    let sandbox = Sandbox::named("plain")
        .with_llvm(&LLVMS[0])
        .with_portable_commands()
        .with_variables([("CC", "clang".into())]);
    let cmake = "cmake_minimum_required(VERSION 3.16)\nproject(d C)\nadd_compile_options(-ffile-prefix-map=${CMAKE_SOURCE_DIR}/=)\n\
                 add_executable(app a.c)\nset_target_properties(app PROPERTIES UNITY_BUILD ON)\ntarget_precompile_headers(app PRIVATE p.h)";
    sandbox
        .write("CMakeLists.txt", cmake)
        .write("p.h", "#define V 1\n")
        .write("a.c", &printing("", "%s %d", "__FILE__, V"));
    assert_eq!(sandbox.ok("hone run app"), "a.c 1");
    assert_eq!(sandbox.results("touch -d '1 hour ago' p.h; hone build"), "");
    sandbox.edit("a.c", ", V", ", V + 1");
    assert_eq!(sandbox.ok("hone run app"), "a.c 2");
}

#[test]
fn a_link_that_follows_origin_to_an_indirect_library_is_shared() {
    let statements = "build libb.so: link b.c\n  flags = -shared\nbuild liba.so: run a.c libb.so\n  cmd = gcc -shared a.c -L. -lb '-Wl,-rpath,$$ORIGIN' -o liba.so\n\
                      build app: run m.c liba.so\n  cmd = gcc m.c -L. -la '-Wl,-rpath,$$ORIGIN' -o app\n";
    let sandbox = project("gcc", "", statements);
    sandbox
        .write("b.c", "int b(void) { return 0; }")
        .write("a.c", "int b(void); int a(void) { return b(); }")
        .write("m.c", "int a(void); int main(void) { return a(); }");
    sandbox.ok("mkdir one two; cp *.c build.ninja one; cp one/* two; hone-ninja -C one; rm -r one");
    assert_eq!(
        sandbox.results("hone-ninja -C two; two/app"),
        "app=restored liba.so=restored libb.so=restored"
    );
}
