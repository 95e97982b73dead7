//! The ways in which including a header sooner could change what a source means.

use super::{COMPILERS, ONE, precompiling};

const ALL: &str = "#include <string>\n#include <vector>\n#include <memory>\n#include <algorithm>\n#include <sstream>\n";

/// Each case is what comes before [`ALL`], what comes after it, and a header that must stay in its place.
fn assert_stays(flags: &str, cases: &[(&str, &str, &str)]) {
    for cc in COMPILERS {
        let sandbox = precompiling(cc, flags, ONE);
        for (before, after, header) in cases {
            sandbox.write("first.h", &format!("#pragma once\n{before}\n"));
            sandbox.write("a.cc", &format!("#include \"first.h\"\n{ALL}{after}\n"));
            let precompiled = sandbox.precompiled_as_plain(&format!("{cc}: {before}"));
            assert!(!precompiled.contains(header), "{cc}: {before}: {precompiled}");
        }
    }
}

#[test]
fn a_macro_that_comes_first_reaches_the_library() {
    assert_stays(
        "",
        &[
            (
                "#define _GLIBCXX_USE_CXX11_ABI 0",
                "int size() { return sizeof(std::string); }",
                "<string>",
            ),
            (
                "#undef _GNU_SOURCE\n#define _POSIX_C_SOURCE 1",
                "#ifdef __USE_GNU\nint gnu = 1;\n#endif",
                "<string>",
            ),
            (
                "#if __has_builtin(__builtin_trap)\n#define _FILE_OFFSET_BITS 64\n#endif",
                "#include <cstdio>\nFILE *f() { return fopen(\"\", \"\"); }",
                "<string>",
            ),
            (
                "#include <string>\n#pragma pack(1)",
                "int size() { return alignof(std::vector<int>); }",
                "<vector>",
            ),
            (
                "#include <string>\n#define push_back put",
                "void f(std::vector<int> &all) { all.put(1); }",
                "<vector>",
            ),
            (
                "#include <string>\n#define DO_PRAGMA(x) _Pragma(#x)\n#define PACKED DO_PRAGMA(pack(push, 1))\nPACKED",
                "int size = alignof(std::vector<int>);",
                "<vector>",
            ),
            (
                "#ifdef _WIN32\n#elifdef __linux__\n#define _GLIBCXX_ASSERTIONS\n#endif",
                "char f(std::string &s) { return s[1]; }",
                "<string>",
            ),
            ("#ifdef EOF\nint early = 1;\n#endif", "", "<string>"),
        ],
    );
}

#[test]
fn an_overload_that_is_used_before_its_header_is_not_found() {
    assert_stays(
        "-O1",
        &[
            (
                "extern \"C\" int abs(int) noexcept;\nnamespace std { using ::abs; }\ndouble f(double x) { return std::abs(x); }",
                "",
                "<string>",
            ),
            (
                "#include <string>\nint sort(...);\nint f(std::string s) { sort(s.begin(), s.end()); return s[0]; }",
                "",
                "<algorithm>",
            ),
            (
                "#include <string>\n#include <ctype.h>\nnamespace std {}\nusing namespace std;\nlong count(...);\nlong f(char *s) { return count(s, s + 2, 'a'); }",
                "",
                "<algorithm>",
            ),
        ],
    );
}

#[test]
fn a_missing_include_still_fails() {
    assert_stays(
        "",
        &[
            ("#include <string>\nstd::vector<int> all;", "", "<vector>"),
            ("#include <string>\n#define ALL std::vector<int>\nALL all;", "", "<vector>"),
            (
                "#include <string>\n#if !__has_builtin(__builtin_trap)\n#include <vector>\n#endif\nstd::vector<int> all;",
                "",
                "<vector>",
            ),
            ("#include <iosfwd>\ninline void f(std::ostream &out) { out << 1; }", "", "<sstream>"),
            ("#include <iosfwd>\nstd::ostringstream out;", "", "<sstream>"),
            ("#include <string>\nint f() { return std::max({1, 2, 3}); }", "", "<algorithm>"),
            (
                "#include <iosfwd>\nstd::ostream &log();\ninline void f() { log() << 1; }",
                "",
                "<sstream>",
            ),
            ("void f() { for (int n : {1, 2}) (void)n; }", "", "<string>"),
            ("extern \"C\" {\n#include <string>\n}", "", "<string>"),
            ("#define BEGIN namespace own {\nBEGIN\n#include <string>\n}", "", "<string>"),
            (
                "#include <string>\nstruct A { void sort(); };\nvoid f(std::string s) { sort(s.begin(), s.end()); }",
                "",
                "<algorithm>",
            ),
            ("size_t size;", "", "<string>"),
            ("int f() { return EXIT_FAILURE; }", "", "<string>"),
            ("", "std::map<int, int> all;", "<map>"),
        ],
    );
}

#[test]
fn what_cannot_notice_a_header_does_not_hold_it_back() {
    for cc in COMPILERS {
        let sandbox = precompiling(cc, "-O1 -Wall", ONE);
        let first = "#ifndef FIRST_H\n#define FIRST_H\n#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n#include <iosfwd>\n\
            #define LATER std::vector<int>\n#ifdef _WIN32\n#include <windows.h>\nstd::string s;\n#endif\n// std::vector\n\
            struct A { int index; void remove(int time); };\nvoid show(std::ostream &);\n#endif\n";
        sandbox.write("first.h", first);
        sandbox.write(
            "a.cc",
            &format!(
                "#include \"first.h\"\n{ALL}int f() {{ int unused; return LATER(2).size(); }}\n"
            ),
        );
        let more = if cc == "g++" { "" } else { " <algorithm> <ostream> <sstream>" };
        assert_eq!(sandbox.precompiled_as_plain(cc), format!("<string> <vector> <memory>{more}"));

        // A warning that leads into the library shows the source's own chain of includes.
        sandbox.write("a.cc", &format!("{ALL}std::auto_ptr<int> old;\n"));
        sandbox.precompiled_as_plain(cc);
        assert_eq!(sandbox.fallback(), "its warnings name a precompiled header");
    }
}

#[test]
fn ndebug_and_the_order_of_static_initialisers_are_kept() {
    for cc in COMPILERS {
        let sandbox = precompiling(cc, "", "build a.o: cc a.cc\nbuild app: link a.o\n");
        let source = "#define NDEBUG\n#include <cstdio>\nint first = std::puts(\"first\");\n#include <iostream>\n#include <cassert>\n\
            int second = std::puts(\"second\");\nint main() { assert(false); }\n";
        sandbox.write("a.cc", source);
        assert_eq!(sandbox.precompiled_as_plain(cc), "<string>");
        assert_eq!(sandbox.build_and_run(), "first\nsecond\n");
    }
}

#[test]
fn two_headers_with_one_text_are_both_followed() {
    let sandbox = precompiling("clang++", "", ONE);
    let all = "#pragma once\n#include \"config.h\"\n";
    sandbox
        .write("p/all.h", all)
        .write("q/all.h", all)
        .write("p/config.h", "")
        .write("q/config.h", "#define _GLIBCXX_ASSERTIONS\n");
    sandbox.write("a.cc", "#include \"p/all.h\"\n#include \"q/all.h\"\n#include <string>\nchar f(std::string &s) { return s[1]; }\n");
    assert_eq!(sandbox.precompiled_as_plain("twins"), "");
}

#[test]
fn a_header_of_the_project_that_hides_one_of_the_library_is_read() {
    for cc in COMPILERS {
        let sandbox = precompiling(cc, "-Iinc", ONE);
        sandbox
            .write("a.cc", "#include <string>\n#ifdef OWN\nint own = 1;\n#endif\n")
            .ok("mkdir inc");
        assert_eq!(sandbox.precompiled_as_plain(cc), "<string>");
        sandbox
            .write("inc/wchar.h", "#define OWN\n#include_next <wchar.h>\n")
            .ok("hone-ninja; nm a.o | grep own");
        assert_eq!(sandbox.fallback(), "inc/wchar.h takes the place of <wchar.h>");
    }
}
