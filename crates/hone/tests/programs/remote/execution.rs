//! What runs on a worker gives what it would give here, or else runs here.

use super::server::Server;
use super::{BUILD, FORGET, assert_one_warning, project, results};
use crate::sandbox::{LLVMS, Sandbox, count};

#[test]
fn what_a_worker_has_built_is_checked_as_if_it_had_been_built_here() {
    let (sandbox, server) = (project(), Server::casd());
    let build = format!("{} {BUILD}", server.mode("remote"));
    assert_eq!(results(&sandbox.events(&build)), "5 remote");
    assert_eq!(sandbox.ran(BUILD), "");
    sandbox.write("first/lib.h", "#define SIX 60\nint a(void), b(void);\n");
    assert_eq!(results(&sandbox.events(&build)), "5 remote");
    assert_eq!(sandbox.ok("out/bin/app"), "420");

    sandbox.edit("a.c", "return SIX", "return SEVEN");
    sandbox.fails(&build, &["my café/a.c:2", "SEVEN"]);
}

#[test]
fn inputs_that_no_scan_finds_are_sent_when_a_worker_misses_them() {
    let (sandbox, server) = (project(), Server::casd());
    // The first fails without its header. The others would quietly give another program.
    let hidden = "#define TEXT(x) #x\n#define NAME(x) TEXT(deep/x.h)\n#include NAME(one)\n#if __has_include(NAME(two))\n#define TWO 2\n#else\n#define TWO 0\n#endif\n\
        #include <assert.h>\nint a(void) { return ONE + TWO + SHADOW; }\n";
    sandbox
        .write("a.c", hidden)
        .write("include/deep/one.h", "#define ONE 1\n")
        .write("first/deep/two.h", "");
    sandbox.write("first/features.h", "#include_next <features.h>\n#define SHADOW 4\n");
    assert_eq!(results(&sandbox.events(&format!("{} {BUILD}", server.mode("remote")))), "5 remote");
    assert_eq!(sandbox.ok("out/bin/app"), "49");
}

#[test]
fn a_worker_tells_files_apart_as_this_machine_does() {
    let (sandbox, server) = (project(), Server::casd());
    let source = "int a(void) { return 0\n#include \"one.h\"\n#include \"copy.h\"\n#include \"link.h\"\n; }\n";
    sandbox
        .write("a.c", source)
        .write("one.h", "#pragma once\n+ 1\n")
        .ok("cp one.h copy.h; ln -s one.h link.h");
    assert_eq!(results(&sandbox.events(&format!("{} {BUILD}", server.mode("remote")))), "5 remote");
    assert_eq!(sandbox.ok("out/bin/app"), "14");
}

#[test]
fn side_files_come_back_and_what_depends_on_this_machine_or_its_paths_is_right() {
    let (sandbox, server) = (project(), Server::casd());
    let mut manifest = "rule cc\n  command = $cc $flags -c $in -o $out\n".to_owned();
    for (name, cc, flags) in [
        ("split", "clang", "-g -gsplit-dwarf"),
        ("coverage", "gcc", "--coverage -frandom-seed=1"),
        ("native", "clang", "-march=native"),
        ("date", "clang", "-DWHEN=__DATE__"),
    ] {
        manifest += &format!("build {name}.o: cc s.c\n  cc = {cc}\n  flags = {flags}\n");
    }
    sandbox
        .write("build.ninja", &manifest)
        .write("s.c", "#ifdef WHEN\nchar *when = WHEN;\n#endif\nint f(void) { return 1; }\n");
    let events = sandbox.events(&format!("{} hone-ninja 2>said", server.mode("remote")));
    let result = |name: &str| &events.iter().find(|it| it.output == name).unwrap().result[..];
    assert_eq!(
        ["split.o", "coverage.o", "native.o", "date.o"].map(result),
        ["remote", "remote", "ran", "ran"]
    );
    assert!(sandbox.read("said").contains("not every action can run remotely"));
    sandbox.ok("mkdir kept; mv *.o *.dwo *.gcno kept; HONE_CACHE=off hone-ninja; for it in split.o split.dwo coverage.o coverage.gcno; do cmp $it kept/$it; done");
}

#[test]
fn a_worker_gives_the_local_bytes_wherever_it_has_its_inputs() {
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nfile(WRITE ${CMAKE_BINARY_DIR}/made.h \"static const char *made = __FILE__;\")\n\
        add_executable(app a.c b.c main.c)\ntarget_include_directories(app PRIVATE include ${CMAKE_BINARY_DIR})\n\
        set_source_files_properties(b.c PROPERTIES COMPILE_OPTIONS -ffile-prefix-map=${CMAKE_SOURCE_DIR}=top)\n\
        set_source_files_properties(main.c PROPERTIES COMPILE_OPTIONS -fmacro-prefix-map=${CMAKE_SOURCE_DIR}/=)";
    let source = "#include <lib.h>\n#include \"made.h\"\n#warning look\nconst char *name(int x) { return x ? __FILE__ : made; }\nint a(void) { return sizeof(__FILE__); }\n";
    for server in [Server::casd(), Server::casd_elsewhere()] {
        for (cc, mode) in [("gcc", "debug"), ("clang", "release-debug"), ("gcc", "release")] {
            let sandbox = project();
            sandbox.write("CMakeLists.txt", lists).write("a.c", source);
            sandbox.edit("b.c", "return 7", "return sizeof(__FILE__)");
            sandbox.edit("main.c", "a() * b()", "a() * b() + (int)sizeof(__FILE__)");
            let build = format!("CC={cc} {BUILD} --generator cmake --mode {mode}");
            sandbox.ok(&format!("{build}; mv out/app kept; {FORGET}"));
            let events = sandbox.events(&format!("{} {build} 2>said", server.mode("remote")));
            assert_eq!(
                count(&events, "compile", "remote"),
                3,
                "{cc} {mode}: {}",
                sandbox.read("said")
            );
            assert!(
                sandbox.read("said").contains(&format!("\n{}/a.c:3", sandbox.directory.display()))
            );
            sandbox.ok("cmp out/app kept");
            assert_eq!(sandbox.ran(BUILD), "");
            sandbox.edit("include/lib.h", "SIX 6", "SIX 7");
            assert_eq!(
                count(&sandbox.events(&format!("HONE_TRACE=off {BUILD}")), "compile", "ran"),
                3
            );
        }
    }
}

#[test]
fn starlark_actions_and_links_run_remotely_unless_they_are_kept_here() {
    let (sandbox, server) = (project(), Server::casd());
    let rules = "genrule('away', srcs = ['words'], outs = ['away.txt'], cmd = 'sort $in > $out')\n\
        genrule('home', srcs = ['words'], outs = ['home.txt'], cmd = 'sort -r $in > $out', local_only = True)\n";
    sandbox.write("BUILD.hone", &(sandbox.read("BUILD.hone") + rules)).write("words", "b\na\n");
    let events = sandbox
        .events(&format!("{} HONE_REMOTE_LINKS=off {BUILD} app away home", server.mode("remote")));
    let result =
        |name: &str| &events.iter().find(|it| it.output.ends_with(name)).unwrap().result[..];
    assert_eq!(
        ["away.txt", "home.txt", "bin/app", "main.c.o"].map(result),
        ["remote", "ran", "ran", "remote"]
    );
    assert_eq!(sandbox.ok("cat $(find out -name away.txt); out/bin/app"), "a\nb\n42");
}

#[test]
fn no_result_of_a_worker_with_another_compiler_is_used() {
    let sandbox = project();
    let (clang, other) =
        (LLVMS[0].join("clang").canonicalize().unwrap(), sandbox.directory.with_file_name("clang"));
    // It works as well, and has the same size and date.
    let mut bytes = std::fs::read(&clang).unwrap();
    bytes[15] ^= 1;
    std::fs::write(&other, bytes).unwrap();
    sandbox.ok(&format!("chmod +x ../clang; touch -r {} ../clang", clang.display()));
    let server = Server::casd_with(&other, &clang);
    sandbox.fails(
        &format!("{} {BUILD}", server.mode("remote")),
        &["error: a remote worker has a different", "clang"],
    );
    assert_eq!(sandbox.ok("find out -name '*.o'"), "");

    let events = busy(&sandbox, &server, "hybrid");
    // The archive needs no compiler, so the worker may have made it.
    assert_eq!((count(&events, "compile", "ran"), count(&events, "link", "ran")), (3, 1));
    assert_one_warning(&sandbox.read("said"), "a remote worker has a different");
}

/// Builds while the only core is taken, until hone has warned or some compile has run remotely.
fn busy(sandbox: &Sandbox, server: &Server, mode: &str) -> Vec<crate::sandbox::Event> {
    let wait = "until grep -qs warning ../said || grep -q 'result.:.remote' \\\"$$HONE_EVENTS\\\"; do sleep 0.1; done; touch $out";
    let rule = format!("genrule('busy', outs = ['busy'], cmd = \"{wait}\", cache = False)\n");
    sandbox.write("BUILD.hone", &(sandbox.read("BUILD.hone") + &rule));
    sandbox
        .events(&format!("{FORGET}; {} timeout 200 {BUILD} -j1 busy app 2>said", server.mode(mode)))
}

#[test]
fn in_hybrid_mode_the_cluster_takes_what_no_core_is_free_for() {
    let (sandbox, server) = (project(), Server::casd());
    let events = busy(&sandbox, &server, "hybrid");
    assert!(
        count(&events, "compile", "remote") > 0 && events.iter().any(|it| it.result == "ran"),
        "{events:?}"
    );
    assert_eq!(sandbox.ok("out/bin/app"), "42");
}

#[test]
fn a_file_of_flags_keeps_a_compile_for_this_processor_here_whatever_its_name() {
    let (sandbox, server) = (project(), Server::casd());
    sandbox
        .write("inner", "-march=native\n")
        .write("outer", "@inner\n")
        .write("site", "*self_spec:\n+ -march=native\n\n");
    let commands = ["clang --config=./inner", "clang --config ./outer", "gcc --specs site"];
    let edge = |(index, cc)| format!("build {index}.o: cc b.c\n  cc = {cc}\n");
    let edges: String = commands.iter().enumerate().map(edge).collect();
    sandbox.write(
        "build.ninja",
        &format!("rule cc\n  command = $cc -Iinclude -c $in -o $out\n{edges}"),
    );
    assert_eq!(results(&sandbox.events(&format!("{} hone-ninja", server.mode("remote")))), "3 ran");
}

#[test]
fn a_listed_generator_runs_remotely_if_its_variables_are_known_and_may_be_sent() {
    let (sandbox, server) = (project(), Server::casd());
    let script = "import os, sys, words\nopen(sys.argv[1], 'w').write(words.WORD + os.environ.get('PIN', ''))\n";
    sandbox.write("tools/gen.py", script).write("tools/words.py", "WORD = 'made'\n").write(
        "build.ninja",
        "rule gen\n  command = /usr/bin/python3 tools/gen.py $out\nbuild out: gen\n",
    );
    let known = "{ program = 'gen.py', variables = ['PIN'] }";
    for (entry, variables, result, text) in [
        (known, "", "remote", "made"),
        (known, "PIN=7", "ran", "made7"),
        ("'gen.py'", "", "ran", "made"),
    ] {
        sandbox.write("hone.toml", &format!("cache.generators = [{entry}]"));
        let events = sandbox
            .events(&format!("{FORGET}; {variables} {} hone-ninja 2>said", server.mode("remote")));
        assert_eq!(
            (&*events[0].result, &*sandbox.read("out")),
            (result, text),
            "{}",
            sandbox.read("said")
        );
    }
}
