//! Automatic precompiled headers. Each result is compared with a plain compile's.

mod meaning;
mod random;

use super::project;
use crate::sandbox::{Sandbox, count, tick};
use serde_json::Value;

const COMPILERS: [&str; 2] = ["g++", "clang++"];
const ONE: &str = "build a.o: cc a.cc\n";
const THREE: &str = "build a.o: cc a.cc\nbuild b.o: cc b.cc\n  flags = $flags -DOF_B -Iother\n\
    build main.o: cc main.cc\nbuild app: link a.o b.o main.o\n";
const REPORT: &str = "hone report -B . --json --time-sources 0";

fn precompiling(cc: &str, flags: &str, statements: &str) -> Sandbox {
    project(cc, flags, statements).with_variables([("HONE_PRECOMPILE", "on".into())])
}

/// Sources that are named by their full paths, as CMake has them.
fn with_full_paths(cc: &str, flags: &str, names: &[&str]) -> Sandbox {
    let sandbox = precompiling(cc, flags, "");
    let here = sandbox.ok("pwd -P").trim().replace('$', "$$").replace(' ', "$ ");
    let statements: String =
        names.iter().map(|it| format!("build {it}.o: cc {here}/{it}.cc\n")).collect();
    sandbox.write("build.ninja", &(sandbox.read("build.ninja") + &statements));
    sandbox
}

fn three_sources(cc: &str, flags: &str) -> Sandbox {
    let sandbox = precompiling(cc, flags, THREE);
    sandbox
        .write("a.h", "#pragma once\n#include <string>\nstd::string a();\n")
        .write("a.cc", "#include \"a.h\"\n#include <vector>\nstd::string a() { return std::vector<std::string>{\"one\"}[0]; }\n")
        .write("b.cc", "#include <vector>\n#include <string>\nint b() { return std::string(\"four\").size(); }\n")
        .write("main.cc", "#include \"a.h\"\n#include <cstdio>\n#include <vector>\nint b();\nint main() {\n  std::string word = a();\n  std::printf(\"%s %d\", word.c_str(), b());\n}\n");
    sandbox
}

/// A header with enough code to be worth precompiling.
fn large_header(start: &str) -> String {
    let functions: String = (0..1500)
        .map(|it| format!("inline int f{it}(int n) {{ return n * {it} + 1; }}\n"))
        .collect();
    format!("#ifndef LARGE_H\n#define LARGE_H\n#include <string>\n{start}\n{functions}#endif\n")
}

impl Sandbox {
    /// Builds `a.o`, and compares the outcome, the messages, the code and the depfile with a plain
    /// compile's. Returns the headers that it got precompiled.
    #[track_caller]
    fn precompiled_as_plain(&self, context: &str) -> String {
        let status = self.run("rm -f a.o; hone-ninja -d keepdepfile a.o >said 2>&1").status;
        let headers = self.precompiled_headers();
        let keep = "{ objdump -dr a.o; objdump -s -j .data a.o; objdump -t a.o | sort; tr -s ' \\\\' '\\n' <a.o.d | sort -u; } 2>&1";
        self.run(&format!("{keep} | cat >own.txt"));
        let plain = self.run("cp -p a.o own.o || :; sh -c \"$(hone-ninja -t commands a.o)\" 2>&1");
        let said = self.read("said");
        assert_eq!(status == 0, plain.status == 0, "{context}: {said}{}", plain.stdout);
        let is_ninjas = |line: &&str| {
            ["[", "ninja:", "FAILED", "g++ ", "clang++ "].iter().any(|it| line.starts_with(it))
        };
        let printed = Vec::from_iter(said.lines().filter(|it| !is_ninjas(it)));
        assert_eq!(printed, Vec::from_iter(plain.stdout.lines()), "{context}");
        if status == 0 {
            assert_eq!(self.run(&format!("{keep} | diff own.txt -")).stdout, "", "{context}");
            self.ok("mv own.o a.o");
        }
        headers
    }

    /// Those that some compile of the last build has used.
    fn precompiled_headers(&self) -> String {
        let report = self.json(REPORT);
        let headers = report["precompiled"]["headers"].as_array().into_iter().flatten();
        let used = headers.filter(|it| it["users"] != Value::Array(Vec::new()));
        let mut names: Vec<_> = used.map(|it| it["description"].as_str().unwrap()).collect();
        names.sort();
        names.join(", ")
    }

    fn fallback(&self) -> String {
        self.json(REPORT)["precompiled"]["fallbacks"][0]["reason"]
            .as_str()
            .unwrap_or_default()
            .into()
    }
}

#[test]
fn sources_share_one_header_and_an_edit_moves_no_other_and_gives_a_clean_builds_bytes() {
    for cc in COMPILERS {
        let sandbox = three_sources(cc, "-g");
        assert_eq!(count(&sandbox.events("hone-ninja"), "precompile", "ran"), 1, "{cc}");
        assert_eq!(sandbox.ok("./app"), "one 4");
        let header = &sandbox.json(REPORT)["precompiled"]["headers"][0];
        assert_eq!(header["description"], "<string> <vector>");
        assert_eq!(header["users"].as_array().unwrap().len(), 3);
        assert_eq!(
            header["saved_ms"].as_i64(),
            header["ms"].as_i64().map(|it| it * if cc == "g++" { 5 } else { 95 } / 100)
        );
        sandbox.ok("hone report -B . --time-sources 0");
        assert!(sandbox.browse("hone-report.html").contains("&lt;string&gt; &lt;vector&gt;"));
        assert_eq!(sandbox.results("hone-ninja"), "");

        sandbox.edit("b.cc", "#include <vector>", "#include <memory>\n#include <vector>");
        assert_eq!(count(&sandbox.events("hone-ninja"), "compile", "ran"), 1);
        assert_eq!(sandbox.precompiled_headers(), "<string> <vector> <memory>");
        sandbox.ok("mkdir kept; cp *.o kept; hone-ninja -t clean; HONE_CACHE=off hone-ninja; for o in *.o; do cmp $o kept/$o; done");

        let stopped = sandbox.ok("gdb -q -batch -ex 'break main.cc:7' -ex run -ex 'print word._M_string_length' app 2>&1");
        assert!(stopped.contains("main.cc:7") && stopped.contains("= 3"), "{stopped}");
    }
}

#[test]
fn a_source_that_two_targets_compile_alike_is_still_compiled_once() {
    let statements = "build a.o: cc a.cc\nbuild other.o: cc a.cc\n  flags = -g -Dother_EXPORTS\n";
    let sandbox = precompiling("g++", "-g", statements);
    sandbox
        .write("a.cc", "#include <string>\nstd::string a;\n")
        .ok("hone-ninja -d keepdepfile a.o");
    assert_eq!(sandbox.results("hone-ninja -d keepdepfile"), "other.o=restored");
    sandbox.ok("cmp a.o other.o; sed s/^other.o/a.o/ other.o.d | cmp - a.o.d");
}

#[test]
fn the_switch_is_off_by_default_and_neither_way_gets_the_others_objects() {
    let sandbox = three_sources("clang++", "-g");
    let off = "env -u HONE_PRECOMPILE hone-ninja a.o";
    assert_eq!(sandbox.results(off), "a.o=ran");
    sandbox.ok("cp a.o plain.o; echo 'precompile = true' >hone.toml");
    assert_eq!(count(&sandbox.events(off), "precompile", "ran"), 1);
    assert_ne!(sandbox.run("cmp a.o plain.o").status, 0);
    assert_eq!(
        sandbox.results("HONE_PRECOMPILE=off hone-ninja a.o; cmp a.o plain.o"),
        "a.o=restored"
    );
}

#[test]
fn a_cmake_project_is_precompiled_on_request_and_its_report_times_headers_and_templates() {
    let sandbox = three_sources("clang++", "");
    sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\nadd_executable(app a.cc b.cc main.cc)\n");
    let build = "unset HONE_PRECOMPILE; rm -f build.ninja; CXX=clang++ hone build --mode debug --precompile";
    assert_eq!(count(&sandbox.events(build), "precompile", "ran"), 1);
    let costs = &sandbox.json("hone report --json")["parse_costs"];
    let chains = costs["headers"].as_array().unwrap().iter().map(|it| it["chain"].to_string());
    assert!(chains.clone().any(|it| it.contains(".cc\",\"a.h\"]")), "{costs}");
    assert!(chains.clone().any(|it| it.ends_with("/bits/basic_string.h\"]")), "{costs}");
    let vector = costs["templates"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "std::vector")
        .unwrap();
    assert!(vector["chain"].to_string().ends_with("stl_vector.h\"]"), "{vector}");
    assert!(sandbox.ok(&format!("{build} --check 2>&1")).contains("no result differs"));
}

#[test]
fn the_compiles_that_make_runs_share_a_header() {
    for cc in COMPILERS {
        let sandbox = three_sources(cc, "");
        sandbox.write("Makefile", &format!("CXX = {cc}\nCXXFLAGS = -g\napp: a.o b.o main.o\n\t$(CXX) $^ -o $@\nclean:\n\trm -f *.o\n"));
        let events =
            sandbox.events("unset HONE_PRECOMPILE; rm build.ninja; hone build --precompile -j3");
        assert_eq!(["ran", "restored"].map(|it| count(&events, "precompile", it)), [1, 2], "{cc}");
        assert_eq!(sandbox.ok("./app"), "one 4");
        sandbox.ok("unset HONE_PRECOMPILE; hone build; mv b.o own.o; make b.o; cmp b.o own.o");
    }
}

#[test]
fn a_check_finds_a_compile_that_precompiling_has_changed() {
    let sandbox = precompiling("clang++", "", ONE);
    // No token shows that it calls `sort`, of which a later header has a better one.
    let source = "#include <string>\n#include <vector>\n#include <memory>\n#define JOIN(a, b) a##b\ntemplate <class A, class B> void sort(A, B) {}\n\
        void f(std::string s) { JOIN(so, rt)(s.begin(), s.end()); }\n#include <algorithm>\n";
    sandbox.write("a.cc", source);
    sandbox.fails(
        "hone build -B . --check",
        &["a.o has other code, data or warnings than a plain compile gives"],
    );
}

#[test]
fn a_common_header_of_large_standard_ones_is_precompiled() {
    let sandbox = with_full_paths("g++", "", &["a"]);
    sandbox.write(
        "common.h",
        "#pragma once\n#include <string>\n#include <regex>\n#include <random>\n",
    );
    sandbox.write("a.cc", "#include \"common.h\"\nstd::mt19937 random_numbers;\n");
    assert_eq!(sandbox.precompiled_as_plain("common.h"), "common.h");
}

#[test]
fn a_damaged_or_outdated_header_is_made_again() {
    for cc in COMPILERS {
        let sandbox = with_full_paths(cc, "-O1", &["a"]);
        sandbox.write("large.h", &large_header("#define VALUE 1"));
        sandbox.write("a.cc", "#include \"large.h\"\nint a() { return f7(VALUE); }\n");
        assert!(sandbox.precompiled_as_plain(cc).ends_with("large.h"));

        sandbox.ok("for f in .hone/stages/precompiled/*/*.?ch; do rm $f; echo damaged >$f; done; rm -r \"$HONE_CACHE_DIR\"");
        assert!(sandbox.precompiled_as_plain(cc).ends_with("large.h"));

        sandbox.edit("large.h", "VALUE 1", "VALUE 2");
        assert_eq!(count(&sandbox.events("hone-ninja"), "precompile", "ran"), 1);
        assert!(sandbox.ok("objdump -d a.o").contains("$0xf,"), "{cc}");

        // The header is the only reader of this file, which comes to hide one of the system's.
        sandbox.edit(
            "build.ninja",
            "-O1",
            &format!("-O1 '-I{}/inc'", sandbox.ok("mkdir inc; pwd -P").trim()),
        );
        sandbox.ok("hone-ninja");
        sandbox.write("inc/wchar.h", "#error hidden\n");
        sandbox.fails("hone-ninja", &["hidden"]);
    }
}

#[test]
fn a_first_header_that_cannot_be_precompiled_costs_one_try() {
    for cc in COMPILERS {
        let sandbox = with_full_paths(cc, "", &["a", "b", "c"]);
        // It needs the standard header before it, by a name that no token shows.
        sandbox.write(
            "large.h",
            &large_header("#define JOIN(a, b) a##b\nstd::JOIN(de, que)<int> *all();"),
        );
        for name in ["a", "b", "c"] {
            sandbox.write(
                &format!("{name}.cc"),
                &format!(
                    "#include <deque>\n#include \"large.h\"\nint {name}() {{ return f1(2); }}\n"
                ),
            );
        }
        let events = sandbox.events("hone-ninja");
        assert_eq!(
            (count(&events, "precompile", "failed"), count(&events, "compile", "ran")),
            (1, 3),
            "{cc}"
        );
        assert_eq!(sandbox.precompiled_headers(), "<string>");
    }
}

#[test]
fn a_source_that_is_being_edited_gets_its_preamble_and_the_bytes_of_a_clean_build() {
    let sandbox = with_full_paths("clang++", "-O2 -Wall", &["a"]);
    sandbox.write("a.h", &large_header("inline const char *where() { return __FILE__; }"));
    let source = "\u{feff}// A comment.\r\n#define OWN 5\r\n#include \"a.h\"\r\n#include <vector>\r\nint a() { return OWN + __LINE__ + 100; }\r\nconst char *b() { return where(); }\r\n";
    sandbox.write("a.cc", source).ok("hone-ninja");
    assert_eq!(sandbox.precompiled_headers(), "<string> <vector>");
    let compiles = |from: &str, to: &str| {
        tick();
        sandbox.edit("a.cc", from, to);
        let log = sandbox.ok("HONE_LOG=debug hone-ninja 2>&1");
        sandbox.ok(
            "mv a.o own.o; sh -c \"$(hone-ninja -t commands a.o)\"; cmp a.o own.o; mv own.o a.o",
        );
        let compiles = log.lines().filter(|it| it.contains("running") && it.contains("/a.cc"));
        compiles.map(|it| it.contains("-preamble-bytes")).collect::<Vec<_>>()
    };
    assert_eq!(compiles("100", "f3(200)"), [false, true], "the first edit verifies it");
    assert_eq!(compiles("200", "300"), [true]);
    assert_eq!(compiles("OWN 5", "OWN 6"), [false, true]);
    sandbox.edit("a.h", "n * 3 + 1", "n * 3 + 2");
    assert_eq!(compiles("300", "400"), [false, true]);
    sandbox.edit("a.cc", "int a() {", "int a() { int unused;");
    assert!(sandbox.precompiled_as_plain("a warning").contains("the preamble of a.cc"));
}

#[test]
fn a_preamble_hides_no_unused_private_field() {
    let sandbox = with_full_paths("clang++", "-O2 -Wall -Werror", &["a"]);
    sandbox.write("a.h", &large_header("class P { int n; public: P(); int get(); };"));
    sandbox
        .write("a.cc", "#include \"a.h\"\nP::P() : n(0) {}\nint P::get() { return n + 1; }\n")
        .ok("hone-ninja");
    sandbox.edit("a.cc", "n + 1", "n + 2");
    assert_eq!(count(&sandbox.events("hone-ninja"), "precompile", "ran"), 1);
    sandbox.edit("a.cc", "n + 2", "2");
    sandbox.fails("hone-ninja", &["private field 'n' is not used"]);
}

#[test]
fn a_first_header_whose_pragmas_or_warnings_would_be_lost_is_parsed() {
    let narrows = "int f(long x) { return x; }";
    let hides = "#define HIDE _Pragma(\"GCC visibility push(hidden)\")\nHIDE";
    for (cc, start, body) in [
        ("g++", "#pragma pack(1)", "struct S { char c; int i; }; int size = sizeof(S);"),
        ("g++", "#pragma GCC diagnostic error \"-Wconversion\"", narrows),
        ("g++", "#pragma GCC diagnostic ignored \"-Wunused-variable\"", "void f() { int unused; }"),
        ("g++", hides, narrows),
        (
            "clang++",
            "#pragma redefine_extname one two",
            "extern \"C\" void one(); void f() { one(); }",
        ),
        ("clang++", "class P { int n; public: P(); };", "P::P() : n(0) {}"),
    ] {
        let sandbox = with_full_paths(cc, "-Wall", &["a"]);
        sandbox
            .write("large.h", &large_header(start))
            .write("a.cc", &format!("#include \"large.h\"\n{body}\n"));
        assert!(!sandbox.precompiled_as_plain(start).contains("large.h"), "{start}");
    }
}

#[test]
fn the_variables_of_a_first_header_are_initialised_in_their_order() {
    let sandbox = with_full_paths("clang++", "", &["a"]);
    let variables = "#include <cstdio>\nstruct A { static inline int first = std::putchar('1'); };\ninline int second = std::putchar('2');";
    sandbox
        .write("large.h", &large_header(variables))
        .write("a.cc", "#include \"large.h\"\nint main() {}\n");
    assert_eq!(sandbox.ok("hone-ninja >&2; clang++ a.o; ./a.out"), "12");
}

#[test]
fn an_edit_to_the_source_of_a_first_header_recompiles_none_of_its_users() {
    let sandbox = with_full_paths("g++", "", &["a", "large"]);
    sandbox
        .write("large.h", &large_header(""))
        .write("a.cc", "#include \"large.h\"\n")
        .write("large.cc", "int one;\n")
        .ok("hone-ninja");
    sandbox.edit("large.cc", "one", "two");
    assert!(!sandbox.results("hone-ninja").contains("a.o"));
}

#[test]
fn the_plain_object_that_a_full_disk_has_led_to_is_not_kept() {
    let sandbox = three_sources("clang++", "-g");
    sandbox.ok("ulimit -f 1000; hone-ninja b.o");
    assert_eq!(sandbox.precompiled_headers(), "");
    sandbox.ok("rm b.o; hone-ninja b.o");
    assert_eq!(sandbox.precompiled_headers(), "<string> <vector>");
}

#[test]
fn a_project_with_its_own_header_or_modules_is_left_alone() {
    let source = "#include \"own.h\"\n#include <string>\nstd::string a;\n";
    for (cc, flags, before, reason) in [
        ("clang++", "-include own.h", ":", "its own precompiled"),
        ("g++", "", "g++ -x c++-header own.h", "its own precompiled"),
        ("g++", "-std=c++20 -fmodules-ts", ":", "modules"),
    ] {
        let sandbox = precompiling(cc, flags, ONE);
        sandbox.write("own.h", "#include <cstddef>\n").write("a.cc", source).ok(before);
        assert_eq!(count(&sandbox.events("hone-ninja"), "precompile", "ran"), 0);
        assert!(sandbox.fallback().contains(reason), "{flags}: {}", sandbox.fallback());
    }
}
