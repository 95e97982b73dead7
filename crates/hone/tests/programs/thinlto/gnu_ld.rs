//! Links through GNU ld with LLVM's plugin, against its own.

use super::{MEMBERS, NATIVE, THIN, compiled, generated, links_as_in_process, mixture, part};
use crate::sandbox::{LLVMS, Sandbox, count};

const CLANG: &str = "clang -O2 -flto=thin -fuse-ld=bfd";

#[test]
fn objects_and_archives_of_every_kind_in_every_order() {
    for llvm in LLVMS.iter() {
        let sandbox = mixture(llvm);
        sandbox.write("start.c", "int first(void); int start(void) { return first(); }");
        sandbox.ok(&format!(
            "mkdir lib; llvm-ar rc lib/libreal.a {MEMBERS}; llvm-ar rcT lib/libthin.a {MEMBERS}; llvm-ar rc empty.a; \
             llvm-ar rc deep.a deep.o; llvm-ar rc rest.a thin.o regular.o native.o; llvm-ar rc main.a main.o; \
             llvm-ar rc native.a native.o idle_native.o; clang -c -fPIC start.c"
        ));
        for inputs in [
            &format!("idle_native.o main.o {}", MEMBERS.replace("idle_native.o", ""))[..],
            "main.o empty.a lib/libreal.a lib/libreal.a -no-pie",
            "main.o -Llib -lthin",
            "main.o lib/libreal.a -static -Wl,--gc-sections",
            "main.o -Wl,--start-group deep.a rest.a -Wl,--end-group",
            "main.o deep.a rest.a deep.a",
            "-Wl,--whole-archive lib/libreal.a -Wl,--no-whole-archive main.o",
            "start.o -Wl,-u,native native.a main.a lib/libreal.a",
        ] {
            let (_, printed) = links_as_in_process(&sandbox, &format!("{CLANG} {inputs}"), "./out");
            assert!(printed.ends_with(" 111"), "{inputs}: {printed}");
        }
        // An archive that comes too early is as useless as it is to GNU ld.
        sandbox.fails(
            &format!("hone link -- {CLANG} lib/libreal.a main.o"),
            &["undefined reference to `thin'"],
        );
    }
}

#[test]
fn the_objects_are_those_of_the_plugins_own_backends() {
    let sources = [
        (
            "a.c",
            "-flto=thin -fPIC -g",
            "extern int v[]; int sum(int n) { int s = 0; while (n--) s += v[n]; return s; }",
        ),
        (
            "b.c",
            "-flto=thin -fPIC -g",
            "int sum(int), v[9]; int main(int n, char **a) { return putchar(v[n] = sum(n)); }",
        ),
    ];
    for llvm in LLVMS.iter() {
        let sandbox = compiled(llvm, &sources);
        for flags in ["-O1", "-O3 -shared", "-no-pie -fno-function-sections"] {
            let link = format!("{CLANG} {flags} a.o b.o");
            sandbox.ok(&format!("{link} -Wl,-plugin-opt=obj-path=theirs; hone link -- {link}"));
            sandbox
                .ok("cmp theirs1 .hone/*/*/finished/a.o-*; cmp theirs2 .hone/*/*/finished/b.o-*");
        }
    }
}

#[test]
fn exports_wrapping_maps_and_libraries_that_are_not_needed() {
    let sandbox = mixture(&LLVMS[0]);
    sandbox.write("v.map", "V1 { global: main; thin; local: *; };");
    sandbox.write(
        "wrap.c",
        "int __real_native(void); int __wrap_native(void) { return 2 * __real_native(); }",
    );
    sandbox.ok(&format!("llvm-ar rc libparts.a thin.o native.o deep.o; clang -O2 {THIN} -c wrap.c; clang -shared idle_native.o -o libidle.so"));
    for (inputs, run, expected) in [
        (
            "-shared -Wl,--version-script=v.map",
            "llvm-nm -DjU out | xargs",
            "V1@@V1 main@@V1 thin@@V1\n",
        ),
        ("-shared -Wl,--exclude-libs,libparts", "llvm-nm -DjU out | xargs", "first main regular\n"),
        ("wrap.o -Wl,--wrap=native libparts.a", "./out | tail -c 3", "121"),
        (
            "-Wl,--as-needed ./libidle.so -lm -Wl,-Map=map",
            "grep -q main map; rm map; ./out | tail -c 3",
            "111",
        ),
    ] {
        let command = format!("{CLANG} main.o regular.o libparts.a {inputs}");
        assert_eq!(links_as_in_process(&sandbox, &command, run).1, expected, "{inputs}");
    }
}

#[test]
fn the_definition_that_wins_in_gnu_ld_wins_and_late_calls_are_served() {
    let source = |name: &str, value: u32| {
        format!(
            "__attribute__((weak)) int weak() {{ return {value}; }}\n__attribute__((noinline)) inline int shared() {{ return {value}; }}\n\
             static int own = printf(\"own{value} \"); int {name}() {{ return 10 * weak() + shared(); }}"
        )
    };
    let main = "int thin(), native(); volatile unsigned __int128 a = 100, b = 7;\n\
        int main() { try { throw int(a / b); } catch (int q) { printf(\"%d %d %d\", q, thin(), native()); } }";
    let sandbox = compiled(
        &LLVMS[0],
        &[
            ("thin.cc", THIN, &source("thin", 1)),
            ("native.cc", "-fPIC -O0", &source("native", 2)),
            ("main.cc", THIN, main),
            ("idle.c", THIN, &part("idle", "0")),
            (
                "divide.c",
                NATIVE,
                "unsigned __int128 __udivti3(unsigned __int128 a, unsigned __int128 b) { return 42; }",
            ),
        ],
    );
    sandbox.ok("llvm-ar rc mixed.a idle.o divide.o");
    for (inputs, expected) in [
        ("main.o thin.o native.o", "14 11 11"),
        ("main.o native.o thin.o mixed.a", "14 22 22"),
        ("main.o native.o thin.o mixed.a -static-libgcc -static-libstdc++", "42 22 22"),
        ("native.o main.o thin.o -static", "14 22 22"),
    ] {
        let command = format!("clang++ -O2 -flto=thin -fuse-ld=bfd {inputs}");
        assert!(links_as_in_process(&sandbox, &command, "./out").1.ends_with(expected), "{inputs}");
    }
}

#[test]
fn a_library_is_needed_or_not_as_gnu_ld_would_have_it() {
    let main = "volatile unsigned __int128 a = 9, b = 3; int one(void), two(void);\n\
        int dead(void) { return one(); } int main(void) { printf(\"%d\", (int)(a / b) + two()); }";
    let sandbox = compiled(
        &LLVMS[0],
        &[
            ("main.c", THIN, main),
            ("one.c", NATIVE, &part("one", "1")),
            ("two.c", NATIVE, &part("two", "2")),
        ],
    );
    sandbox.ok("clang -shared one.o -o one.so; clang -shared two.o -o two.so");
    let command = format!("{CLANG} main.o -Wl,--as-needed ./one.so ./two.so -lm");
    assert!(links_as_in_process(&sandbox, &command, "./out").1.ends_with('5'));
}

#[test]
fn a_cmake_project_that_asks_for_no_linker_is_staged() {
    let sandbox = Sandbox::new().with_llvm(&LLVMS[0]);
    sandbox
        .write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_library(l STATIC l.c)\nadd_executable(app main.c)\ntarget_link_libraries(app l)")
        .write("l.c", "volatile int v; __attribute__((noinline)) int large(void) { return v + 1; } int small(void) { return v; }")
        .write("main.c", "int large(void), small(void); int main(void) { return large() + small() != 2; }");
    sandbox.ok("CC=clang cmake -GNinja -DCMAKE_MAKE_PROGRAM=\"$(command -v hone-ninja)\" -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON -B b");
    assert_eq!(count(&sandbox.events("hone-ninja -C b; ! b/app"), "lto-link", "ran"), 1);
    sandbox.edit("l.c", "v + 1", "v + 2");
    assert_eq!(generated(&sandbox.events("hone-ninja -C b; b/app")), "l.c.o");
}
