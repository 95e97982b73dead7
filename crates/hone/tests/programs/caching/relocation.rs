//! By default commands run as they are written, and a result serves another checkout only if the
//! command would give the same bytes there.

use super::printing;
use crate::sandbox::{Event, LLVMS, Sandbox};

/// Of one length, so that only a change of content tells them apart, and of another.
const CHECKOUTS: [&str; 3] = ["one", "two", "deeper/third é"];

/// Each source with whether its object is the same in any checkout.
const SOURCES: [(&str, bool, &str); 13] = [
    (
        "plain.c",
        true,
        "#include \"lib.h\"\n#include \"made.h\"\n#warning look\nint plain(void) { return V + MADE; }",
    ),
    (
        "quiet.c",
        true,
        "#define NDEBUG\n#include <assert.h>\nint quiet(int x) { assert(x); return x; }",
    ),
    (
        "unused.cc",
        true,
        "void fail(const char *, int);\ninline void check() { fail(__FILE__, 1); }\nint unused() { return 1; }",
    ),
    ("passed.c", false, "void fail(const char *);\nvoid passed(void) { fail(__FILE__); }"),
    ("size.c", false, "int size(void) { return sizeof(__FILE__); }"),
    ("length.c", false, "#include <string.h>\nint length(void) { return strlen(__FILE__); }"),
    ("letter.c", false, "int letter(void) { return __FILE__[sizeof(__FILE__) - 11]; }"),
    (
        "pasted.c",
        false,
        "#define JOIN(a, b) a##b\nint pasted(void) { return sizeof(JOIN(__FI, LE__)); }",
    ),
    ("defined.c", false, "int defined(void) { return sizeof(DATA); }"),
    (
        "hash.cc",
        false,
        "constexpr unsigned h(const char *s) { return *s ? *s + 31 * h(s + 1) : 0; }\nunsigned hash() { constexpr auto v = h(__FILE__); return v; }",
    ),
    (
        "builtin.cc",
        false,
        "constexpr unsigned n(const char *s) { return *s ? *s + n(s + 1) : 0; }\nunsigned builtin() { constexpr auto v = n(__builtin_FILE()); return v; }",
    ),
    (
        "location.cc",
        false,
        "#include <source_location>\nconstexpr unsigned m(const char *s) { return *s ? *s + m(s + 1) : 0; }\nunsigned location() { constexpr auto v = m(std::source_location::current().file_name()); return v; }",
    ),
    ("header.c", false, "#include \"sized.h\"\nint header(void) { return SIZED; }"),
];

fn checkouts(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::named("plain").with_llvm(&LLVMS[0]);
    for (name, text) in files {
        CHECKOUTS.iter().for_each(|it| _ = sandbox.write(&format!("{it}/{name}"), text));
    }
    sandbox
}

fn restored(events: &[Event]) -> Vec<&str> {
    let restored = events.iter().filter(|it| it.result == "restored");
    let mut names: Vec<_> = restored.map(|it| it.output.rsplit('/').next().unwrap()).collect();
    names.sort();
    names
}

/// Builds `out` again with Ninja, and compares every object, archive and program.
#[track_caller]
fn assert_as_ninja(sandbox: &Sandbox, out: &str) {
    let sums =
        "find . -type f \\( -name '*.[oa]' -o -name app \\) | sort | xargs -d '\\n' sha256sum";
    let ours = sandbox.ok(&format!("cd '{out}'; {sums}"));
    let ninjas =
        sandbox.ok(&format!("cd '{out}'; real-ninja -t clean >&2; real-ninja >&2; {sums}"));
    assert!(ours == ninjas && ours.contains(".o\n"), "{ours}\n{ninjas}");
}

#[test]
fn an_object_that_depends_on_its_path_is_never_shared_even_if_it_does_not_hold_it() {
    let names = SOURCES.map(|it| format!("${{top}}/{}", it.0)).join(" ");
    // As zstd has it: the sources are outside the directory of `CMakeLists.txt`.
    let cmake = format!(
        "cmake_minimum_required(VERSION 3.20)\nproject(p C CXX)\nset(CMAKE_CXX_STANDARD 20)\nget_filename_component(top .. ABSOLUTE)\n\
         file(WRITE ${{CMAKE_BINARY_DIR}}/gen/made.h \"#define MADE 1\")\ninclude_directories(${{top}}/include ${{CMAKE_BINARY_DIR}}/gen)\n\
         add_compile_definitions(DATA=\"${{top}}/data\")\nadd_library(all_of_them {names})\nadd_library(shared_one ${{top}}/again.c)\n"
    );
    let mut files: Vec<_> = SOURCES.iter().map(|it| (it.0, it.2)).collect();
    files.extend([("cmake/CMakeLists.txt", &cmake[..]), ("again.c", "int again;")]);
    files.extend([
        ("include/lib.h", "#define V 1\n"),
        ("include/sized.h", "enum { SIZED = sizeof(__FILE__) };\n"),
    ]);
    let mut shared: Vec<_> =
        SOURCES.iter().filter(|it| it.1).map(|it| format!("{}.o", it.0)).collect();
    shared.extend(["again.c.o".into(), "libshared_one.a".into()]);
    shared.sort();
    for compilers in ["CC=gcc CXX=g++", "CC=clang CXX=clang++"] {
        let sandbox = checkouts(&files);
        let build = |it: &str| {
            format!("{compilers} hone build -C '{it}/cmake' -B '{it}/out' --mode release 2>log")
        };
        sandbox.ok(&format!("{}; rm -r one", build("one")));
        for checkout in &CHECKOUTS[1..] {
            assert_eq!(
                restored(&sandbox.events(&build(checkout))),
                shared,
                "{compilers} {checkout}"
            );
            let warning = format!("{}/{checkout}/plain.c:3", sandbox.directory.display());
            assert!(sandbox.read("log").contains(&warning), "{}", sandbox.read("log"));
            assert!(
                sandbox
                    .ok(&format!("hone why -B '{checkout}/out' size.c.o"))
                    .contains("only its place differs")
            );

            // Ninja goes on from there, with the headers of this checkout.
            let next = format!("real-ninja -C '{checkout}/out' -n");
            assert!(sandbox.ok(&next).contains("no work to do"));
            sandbox.edit(&format!("{checkout}/include/lib.h"), "V 1", "V  1");
            assert!(sandbox.ok(&next).contains("plain.c.o"));
            assert_as_ninja(&sandbox, &format!("{checkout}/out"));
        }
        assert_eq!(sandbox.json("hone cache stats --json")["missed_by_place"], 20, "{compilers}");
        assert!(sandbox.ok("hone cache stats").contains("(20 only for the path"));
    }
}

#[test]
fn flags_that_hide_a_path_in_the_object_keep_it_in_its_checkout_and_prefix_maps_free_it() {
    let map = "-ffile-prefix-map=${CMAKE_SOURCE_DIR}=.";
    for (cc, flags, expected) in [
        ("gcc", "-g", &[][..]),
        ("clang", "-g -fdebug-compilation-dir=/tmp", &[]),
        ("clang", "-funique-internal-linkage-names -DQUIET", &[]),
        ("clang", "-flto=thin -fuse-ld=lld -DQUIET", &[]),
        ("gcc", "-fsanitize=address -DQUIET", &[]),
        ("gcc", "-ffile-prefix-map=${CMAKE_SOURCE_DIR}/..=", &[]),
        ("gcc", "-DQUIET", &["a.c.o", "app"]),
        ("gcc", &format!("-g {map}"), &["a.c.o", "app"]),
        ("clang", &format!("-g {map}"), &["a.c.o", "app"]),
    ] {
        let cmake = format!(
            "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nset(CMAKE_C_FLAGS \"{flags}\")\nadd_executable(app a.c)"
        );
        let prelude = "static volatile int n; static int get(void) { return n; }\n#ifdef QUIET\n#define NAME \"\"\n#else\n#define NAME __FILE__\n#endif";
        let sandbox = checkouts(&[
            ("CMakeLists.txt", &cmake),
            ("a.c", &printing(prelude, "%s%d", "NAME, get()")),
        ]);
        sandbox.ok(&format!("CC={cc} hone build -C one -B one/out"));
        let events = sandbox.events(&format!("CC={cc} hone build -C two -B two/out"));
        assert_eq!(restored(&events), expected, "{cc} {flags}");
        assert_as_ninja(&sandbox, "two/out");

        // What a map leaves of the build directory is in the debug information.
        sandbox.ok(&format!("CC={cc} hone build -C two -B two/other"));
        assert_as_ninja(&sandbox, "two/other");
    }
}

#[test]
fn a_path_that_a_source_or_a_variable_spells_out_still_leads_to_the_old_checkout() {
    let cmake = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(app a.c)";
    for (prelude, variable) in [
        ("#include \"ONE/v.h\"", ""),
        ("#include <v.h>", "export CPATH=\"$PWD/one\";"),
        (
            "__asm__(\".data; v: .incbin \\\"ONE/v.h\\\"; .text\"); extern char v[];\n#define V (v[10] - '0')",
            "",
        ),
    ] {
        let sandbox = checkouts(&[("CMakeLists.txt", cmake), ("v.h", "#define V 1\n")]);
        let source = printing(
            &prelude.replace("ONE", &format!("{}/one", sandbox.directory.display())),
            "%d",
            "V",
        );
        sandbox
            .write("one/a.c", &source)
            .write("two/a.c", &source)
            .ok(&format!("{variable} hone build -C one"));
        sandbox.edit("one/v.h", "V 1", "V 2");
        assert_eq!(sandbox.ok(&format!("{variable} hone run -C two app")), "2", "{prelude}");
    }
}

#[test]
fn a_path_that_is_derived_from_a_place_is_never_shared() {
    let cmake = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(all_of_it a.c)\nadd_executable(app main.c)\n\
        target_compile_options(all_of_it PRIVATE -ffile-prefix-map=${CMAKE_SOURCE_DIR}=. -I${DEPS})\n\
        add_custom_command(TARGET app POST_BUILD COMMAND ln -sfr ${CMAKE_SOURCE_DIR}/a.c linked)";
    let sandbox = checkouts(&[
        ("CMakeLists.txt", cmake),
        ("a.c", "#include <d.h>\n"),
        ("main.c", &printing("", "%d", "1")),
    ]);
    sandbox.write("one-deps/d.h", "void fail(const char *);\nvoid f(void) { fail(__FILE__); }\n");
    sandbox.ok("hone build -C one -B one/a -D DEPS=$PWD/one-deps; hone build -C two -B two/a -D DEPS=$PWD/one-deps");
    assert_as_ninja(&sandbox, "two/a");
    sandbox.ok("hone build -C two -B two/b/c -D DEPS=$PWD/one-deps; cmp two/b/c/linked two/a.c");
}

#[test]
fn meson_and_bare_hone_ninja_share_between_layouts() {
    let meson = "project('p', 'c', default_options: ['buildtype=release'])\nexecutable('app', 'a.c', 'named.c')";
    let cmake =
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(app a.c named.c)";
    let (main, named) = (printing("", "%d", "1"), "int named = sizeof(__FILE__);");
    let sandbox = checkouts(&[
        ("meson.build", meson),
        ("CMakeLists.txt", cmake),
        ("a.c", &main),
        ("named.c", named),
    ]);
    let configure = |generator: &str, source: &str, out: &str| match generator {
        "meson" => format!("CC=gcc NINJA=real-ninja meson setup '{source}' '{out}'"),
        _ => format!(
            "cmake -G Ninja -S '{source}' -B '{out}' -DCMAKE_MAKE_PROGRAM=\"$(command -v real-ninja)\""
        ),
    };
    for generator in ["meson", "cmake"] {
        let (first, second) = (format!("one/{generator}"), format!("{generator}-out"));
        sandbox.ok(&format!("{}; hone-ninja -C {first}", configure(generator, "one", &first)));
        let line =
            format!("{}; hone-ninja -C {second}", configure(generator, CHECKOUTS[2], &second));
        assert_eq!(restored(&sandbox.events(&line)), ["a.c.o"], "{generator}");
        assert_as_ninja(&sandbox, &second);
    }
}

#[test]
fn a_build_file_has_short_file_names_and_debug_information_that_works_from_anywhere() {
    let source = printing("", "%s", "__FILE__");
    let sandbox =
        checkouts(&[("BUILD.hone", "cc_binary('app', srcs = ['src/a.c'])"), ("src/a.c", &source)]);
    sandbox.ok("hone build -C one; hone build -C one --mode release");
    assert_eq!(restored(&sandbox.events("hone build -C two --mode release")), ["a.c.o", "app"]);
    assert_eq!(sandbox.ok("hone run -C two app"), "src/a.c");
    let line = "app=$PWD/two/hone-out/debug/bin/app; cd /; addr2line -e \"$app\" $(nm \"$app\" | sed -n 's/ T main$//p')";
    assert_eq!(sandbox.ok(line), format!("{}/two/src/a.c:3\n", sandbox.directory.display()));
    assert_eq!(sandbox.ok("find two -type l -xtype d"), "");
}
