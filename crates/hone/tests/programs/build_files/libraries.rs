//! Libraries and programs, with Clang and with GCC.

use super::{printing, project};
use crate::sandbox::{LLVMS, Sandbox, count};

fn with_each_compiler(sandbox: &Sandbox, line: &str, expected: &str) {
    for compiler in ["", "gcc"] {
        assert_eq!(sandbox.ok(&format!("export CC={compiler}; {line}")), expected, "CC={compiler}");
    }
}

#[test]
fn the_example_of_the_design_works_as_written() {
    let sandbox = project(
        r#"project("demo", version = read_file("VERSION").strip())

checkpoint = option.choice("checkpoint", ["off", "full"], default = "full", env = "DEMO_CHECKPOINT")
interval = option.int("interval_ms", default = 6000, min = 0, help = "Time between checkpoints")
shared = option.bool("shared", default = False)

table = genrule("table", srcs = ["table.txt"], outs = ["table.h"], cmd = "sort $in > $out")

core = cc_library(
    "core",
    srcs = glob(["src/*.c"]) + ["checkpoint/{}.c".format(checkpoint), table],
    public_includes = ["include"],
    defines = {"INTERVAL_MS": interval},
    shared = shared,
    deps = [pkg_config("zlib", version = ">=1.2")],
)

app = cc_binary("app", srcs = ["main.c"], deps = [core])
cc_test("core_test", srcs = ["test.c"], deps = [core])
install(app, core)
"#,
    );
    sandbox
        .write("VERSION", "1.5\n")
        .write("table.txt", "20,\n10,\n")
        .write("include/core.h", "int core(void);");
    sandbox.write("checkpoint/full.c", "int kept = 1;").write("checkpoint/off.c", "int kept = 0;");
    let core = "#include <zlib.h>\nextern int kept;\nint table[] = {\n#include \"table.h\"\n};\nint core(void) { return INTERVAL_MS + table[0] + kept + !zlibVersion(); }";
    sandbox
        .write("src/core.c", core)
        .write("main.c", &printing("#include <core.h>", "core()"))
        .write("test.c", "int main(void) {}");
    assert_eq!(sandbox.ok("hone build -B o; o/bin/app; ls o/lib"), "6011\nlibcore.a\n");
    assert_eq!(sandbox.ok("DEMO_CHECKPOINT=off hone build -B o -D shared=true -D interval_ms=0; o/bin/app; ls o/lib"), "10\nlibcore.so\n");
    assert_eq!(
        sandbox.ok("hone test -B o >&2; hone why -B o table.h >&2; hone clean -B o; ls o"),
        "compile_commands.json\ntest-logs\n"
    );
}

#[test]
fn what_is_public_propagates_and_what_is_private_does_not() {
    let sandbox = project(
        "project('p', defines = ['ALL=1'], c_standard = 'gnu11', cxx_standard = 17, cxxflags = ['-DCXX'])
base = cc_library('base', public_includes = ['base'], public_defines = {'BASE': 10}, public_flags = ['-funsigned-char'])
hidden = cc_library('hidden', srcs = ['hidden.cc'], public_includes = ['hidden'], public_defines = ['HIDDEN'], libs = ['m'])
mid = cc_library('mid', srcs = ['mid.c', 'add.S'], deps = [base], private_deps = [hidden], includes = ['own'], defines = ['OWN'])
cc_binary('app', srcs = ['main.c'], deps = [mid], c_standard = 99)",
    );
    sandbox.write("base/base.h", "").write("hidden/hidden.h", "").write("own/own.h", "");
    let hidden = "#include <string>\n#include <cmath>\nstatic_assert(__cplusplus == 201703 && CXX);\nextern \"C\" int hidden(int n) { return std::to_string(std::cbrt(n)).size(); }";
    let mid = "#include <hidden.h>\n#include <own.h>\n_Static_assert(__STDC_VERSION__ == 201112 && HIDDEN && OWN, \"\");\nint hidden(int);\nint mid(void) { return hidden(8); }";
    let leaks = "#if defined OWN || defined HIDDEN || defined CXX || __has_include(<own.h>) || __has_include(<hidden.h>) || __STDC_VERSION__ != 199901\n#error\n#endif";
    sandbox.write("hidden.cc", hidden).write("mid.c", mid);
    sandbox.write(
        "add.S",
        ".data\n.globl added\nadded: .long BASE * 100\n.section .note.GNU-stack,\"\",%progbits\n",
    );
    sandbox.write(
        "main.c",
        &printing(
            &format!("#include <base.h>\n{leaks}\nint mid(void); extern int added;"),
            "mid() + added + ALL + (char)-1",
        ),
    );
    with_each_compiler(&sandbox, "hone run app", "1264\n");
}

#[test]
fn objects_and_whole_archives_are_linked_whole_and_once() {
    let sandbox = project(
        "def lib(name, **more):
    return cc_library(name, srcs = ['register.c'], defines = {'NAME': c_string(name)}, **more)
plain, whole, objects, inner = lib('plain'), lib('whole', whole_archive = True), lib('objects', kind = 'object'), lib('inner', whole_archive = True)
shared = cc_library('shared', srcs = ['a/x.c', 'b/x.c'], shared = True, deps = [inner], version = '1.2.3')
left, right = cc_library('left', deps = [objects]), cc_library('right', srcs = ['a/x.c', 'b/x.c'], deps = [objects, whole], ldflags = ['-not-for-users'])
cc_binary('app', srcs = ['main.c'], deps = [plain, left, shared, right])",
    );
    sandbox.write(
        "register.c",
        "#include <stdio.h>\n__attribute__((constructor)) static void hello(void) { puts(NAME); }",
    );
    sandbox
        .write("a/x.c", "int a = 1;")
        .write("b/x.c", "int b = 2;")
        .write("main.c", &printing("extern int a, b;", "a + b"));
    with_each_compiler(&sandbox, "hone run app | sort", "3\ninner\nobjects\nwhole\n");
    let listed = sandbox.ok("hone build -B o; cd o/lib; ar t libright.a; readlink libshared.so libshared.so.1; objdump -p libshared.so | awk '/SONAME/ { print $2 }'");
    assert_eq!(listed, "x.c.o\nx.c.o\nlibshared.so.1\nlibshared.so.1.2.3\nlibshared.so.1\n");
}

#[test]
fn a_private_shared_library_of_a_shared_library_is_found_here_and_when_installed() {
    let sandbox = project(
        "low = cc_library('low', srcs = ['low.c'], shared = True, soversion = 3)
old = prebuilt_library('old', library = 'vendor/libold.so', public_includes = ['vendor'])
bare = prebuilt_library('bare', library = 'vendor/libbare.so')
archive = prebuilt_library('archive', library = 'vendor/archive.a')
high = cc_library('high', srcs = ['high.c'], shared = True, private_deps = [low, old])
install(cc_binary('app', srcs = ['main.c'], deps = [high, archive, bare]))",
    );
    sandbox.write("low.c", "int low(void) { return 1; }").write("vendor/old.h", "int old(void);");
    sandbox.write(
        "high.c",
        "#include <old.h>\nint low(void);\nint high(void) { return low() + old(); }",
    );
    sandbox.write(
        "main.c",
        &printing("int high(void), archive(void), bare(void);", "high() + archive() + bare()"),
    );
    sandbox.ok("cd vendor; c() { echo \"int $1(void) { return $2; }\" | cc -fPIC -c -xc - -o $1.o; }; c old 20; c archive 300; c bare 4000
        cc -shared old.o -Wl,-soname,libold.so.7 -o libold.so; cc -shared bare.o -o libbare.so; ar rc archive.a archive.o");
    let line = "hone run app; rm -rf p q; hone install --prefix p; mv p q; rm -r hone-out; q/bin/app; ls q/lib";
    with_each_compiler(
        &sandbox,
        line,
        "4321\n4321\nlibbare.so\nlibhigh.so\nliblow.so.3\nlibold.so.7\n",
    );
}

#[test]
fn a_precompiled_header_is_used_and_follows_its_sources() {
    let sandbox = project(
        "cc_binary('app', srcs = ['main.cc', 'other.c'], pch = 'pre.h', flags = ['-Werror', '-H'])",
    );
    sandbox
        .write("pre.h", "#pragma once\n#include \"value.h\"\ntemplate <int n> int twice = 2 * n;\n")
        .write("other.c", "int other;");
    sandbox.write("main.cc", &printing("#include \"pre.h\"", "twice<VALUE>"));
    with_each_compiler(
        &sandbox,
        "echo '#define VALUE 2' >value.h; hone run app; echo '#define VALUE 3' >value.h; hone run app; touch *.h; echo >>main.cc; hone run app",
        "4\n6\n6\n",
    );
    // GCC marks a precompiled header that it takes with `!`.
    assert!(
        sandbox.ok("echo >>main.cc; CC=gcc hone build 2>&1").contains("! ./gen/app/pch/pre.h.gch")
    );
}

#[test]
fn thin_lto_is_staged_and_one_target_can_leave_it_or_flag_its_backends() {
    let sandbox = project(
        "plain = cc_library('plain', srcs = ['plain.c'], lto = False)
lib = cc_library('lib', srcs = ['lib.c'])
cc_binary('app', srcs = ['main.c'], deps = [lib, plain])
cc_binary('flagged', srcs = ['main.c'], deps = [lib, plain], lto_backend_flags = ['-mllvm', '-inline-threshold=-99999', '-mllvm', '-inlinehint-threshold=-99999'])",
    )
    .with_llvm(&LLVMS[0]);
    sandbox
        .write("plain.c", "int plain(void) { return 1; }")
        .write("lib.c", "int lib(int n) { return n * 20; }");
    sandbox.write("main.c", &printing("int plain(void), lib(int);", "lib(plain())"));
    let events = sandbox.events("hone build -B o --mode release --lto thin");
    assert_eq!((count(&events, "lto-link", "ran"), count(&events, "link", "ran")), (2, 0));
    let calls = |program| {
        sandbox.ok(&format!("o/bin/{program}; llvm-objdump --disassemble-symbols=main o/bin/{program} | grep -oE '<(lib|plain)>'"))
    };
    assert_eq!(
        (calls("app"), calls("flagged")),
        ("20\n<plain>\n".into(), "20\n<plain>\n<lib>\n".into())
    );
    assert_eq!(sandbox.ran("hone build -B o"), "");
    sandbox.fails("CC=gcc hone build --lto thin", &["ThinLTO needs Clang"]);
}

#[test]
fn a_link_also_gives_a_stripped_copy_debug_info_and_a_map() {
    let sandbox = project(
        "install(cc_binary('app', srcs = ['main.c'], stripped_copy = True, separate_debug = True, linker_map = True))",
    );
    sandbox.write("main.c", &printing("", "1"));
    let line = "rm -rf o; hone build -B o; hone install -B o --prefix p; cmp p/bin/app o/bin/app.stripped; p/bin/app; nm p/bin/app 2>&1 | grep -c 'no symbols'
        grep -cw main o/bin/app.map | grep -vc '^0'; gdb -batch -ex 'list main' o/bin/app.stripped | grep -c printf";
    with_each_compiler(&sandbox, line, "1\n1\n1\n1\n");
}

#[test]
fn a_c_program_with_a_cxx_library_is_linked_with_cxxflags() {
    let sandbox =
        project("cc_binary('app', srcs = ['main.c'], deps = [cc_library('x', srcs = ['x.cc'])])");
    sandbox.write("x.cc", "extern \"C\" int x() { return 7; }");
    sandbox.write("main.c", &printing("int x(void);", "x()"));
    with_each_compiler(&sandbox, "CXXFLAGS=--coverage hone run app", "7\n");
}

#[test]
fn modes_sanitizers_and_the_users_flags_apply_side_by_side() {
    let sandbox = project("cc_binary('app', srcs = ['main.c'])");
    let code = "#include <stdlib.h>\n#ifndef NDEBUG\n#define NDEBUG 0\n#endif\n#ifndef MINE\n#define MINE 0\n#endif";
    sandbox
        .write("main.c", &printing(code, "NDEBUG + MINE + 0 * ((volatile char *)calloc(8, 1))[8]"));
    assert_eq!(sandbox.ok("hone run app; hone run app --mode small; CFLAGS=\"-DMINE='2 * 10'\" hone run app --mode release"), "0\n1\n21\n");
    sandbox.fails("hone run app --sanitize address,undefined", &["heap-buffer-overflow"]);
    assert_eq!(
        sandbox.ran("hone build; hone build --mode small; hone build --sanitize undefined,address"),
        ""
    );
}

#[test]
fn compile_commands_follow_the_sources_and_run_as_they_are() {
    let sandbox = project(
        "cc_library('a', srcs = glob(['*.c']), includes = ['inc'], defines = {'T': c_string('a b')})",
    );
    sandbox.write("a.c", "#include <x.h>\nchar t[] = T;").write("inc/x.h", "").ok("hone build");
    sandbox.write("b.c", "broken").ok("hone configure");
    let entries: Vec<serde_json::Value> =
        serde_json::from_str(&sandbox.read("hone-out/compile_commands.json")).unwrap();
    for (entry, (file, compiles)) in entries.iter().zip([("a.c", true), ("b.c", false)]) {
        let words: Vec<_> =
            entry["arguments"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
        let ran = std::process::Command::new(words[0])
            .args(&words[1..])
            .current_dir(entry["directory"].as_str().unwrap())
            .output();
        assert_eq!(
            (entry["file"].as_str(), ran.unwrap().status.success()),
            (sandbox.directory.join(file).to_str(), compiles)
        );
    }
    assert_eq!(entries.len(), 2);
}

#[test]
fn a_link_of_more_than_a_command_can_hold_goes_through_a_file() {
    let sandbox = project(
        "objects = genrule('many', srcs = ['one.c'], outs = ['{} {}.o'.format('x' * 200, n) for n in range(700)],
    cmd = 'cc -c $in -o $outdir/o; for f in $out; do cp $outdir/o \"$f\"; done; rm $outdir/o')
cc_binary('app', srcs = ['main.c', objects], deps = [cc_library('lib', srcs = [objects])])",
    );
    sandbox
        .write("one.c", "extern int n; __attribute__((constructor)) static void up(void) { n++; }");
    sandbox.write("main.c", &printing("int n;", "n"));
    assert_eq!(sandbox.ok("hone run app; ar t hone-out/debug/lib/liblib.a | wc -l"), "700\n700\n");
    assert_eq!(sandbox.ran("hone build"), "");
}

#[test]
fn what_is_installed_serves_a_user_as_the_targets_do() {
    let sandbox = project(
        "shared = cc_library('f', srcs = ['f.c'], shared = True, version = '1.2.3', public_includes = ['include'])
install(shared, cc_library('f-static', output_name = 'f', srcs = ['f.c']), cc_library('early', srcs = ['early.c'], whole_archive = True))
install(shared, dir = 'lib64')
install(cc_binary('small', srcs = ['m.c', 'f.c'], includes = ['include'], stripped_copy = True), dir = 'sbin')",
    );
    sandbox
        .write("include/f.h", "#include \"f.body\"\n")
        .write("include/f.body", "int f(void);\n")
        .write("f.c", "int f(void) { return 7; }")
        .write("early.c", "#include <stdio.h>\n__attribute__((constructor)) static void f(void) { puts(\"early\"); }")
        .write("m.c", &printing("#include <f.h>", "f()"));
    sandbox.ok("hone install --prefix p");
    let user = "cd p; eval cc ../m.c $(PKG_CONFIG_PATH=lib/pkgconfig pkg-config --cflags --libs early f-static) -o ../user; ../user";
    assert_eq!(sandbox.ok(user), "early\n7\n");
    assert_eq!(sandbox.ok("ls p/lib64"), "libf.so.1\nlibf.so.1.2.3\n");
    assert!(!sandbox.ok("readelf -S p/sbin/small").contains(".symtab"));
}

#[test]
fn a_program_that_is_installed_in_any_directory_finds_its_libraries() {
    let sandbox = Sandbox::new();
    let text = "lib = cc_library('f', srcs = ['f.c'], shared = True, version = '1.2')
install(cc_binary('deep', srcs = ['m.c'], deps = [lib], stripped_copy = True), dir = 'libexec/demo')
install(cc_binary('top', srcs = ['m.c'], deps = [lib]), dir = '.')";
    sandbox.write("BUILD.hone", text).write("f.c", "int f(void) { return 0; }");
    sandbox.write("m.c", "int f(void); int main(void) { return f(); }");
    sandbox.ok("hone install --prefix first; rm -r hone-out; mv first moved; moved/libexec/demo/deep; moved/top");
}

#[test]
fn headers_behind_a_link_and_without_a_suffix_are_installed() {
    let sandbox = project("install(cc_library('f', public_includes = ['api']))");
    sandbox.write("api/Core", "").write("api/AUTHORS", "").write("else/where/x.h", "");
    sandbox.ok("ln -s ../else api/linked; hone install --prefix p");
    let installed = sandbox.ok("cd p/include; find . -type f | LC_ALL=C sort");
    assert_eq!(installed, "./Core\n./linked/where/x.h\n");
}

#[test]
fn a_prefix_that_leads_back_to_the_sources_leaves_them_alone() {
    let sandbox = project("install(cc_library('f', public_includes = ['include']))");
    sandbox.write("include/f.h", "").ok("chmod 600 include/f.h; mkdir p; ln -s ../include p");
    assert_eq!(sandbox.ok("hone install --prefix p >&2; stat -c %a include/f.h"), "600\n");
}
