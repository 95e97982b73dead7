//! Edits and flags that cannot matter spare the compile. Each result is compared with a real compile's.

use super::project;
use crate::sandbox::Sandbox;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::HashSet;

const HEADER: &str = "\
#ifndef A_H
#define A_H
/* The first
   comment. */
#define USED 1
#define UNUSED 2
#define PASTED_NAME 3
#define JOIN(a, b) a##b
#if 0
int dead;
#endif
#ifndef NEVER
static inline int live(void) { return USED; } // A remark.
#endif
static inline int last(int n) {
    switch (n) {
    case 0:
        n++;
        // Falls through.
    default:
        n--;
    }
    return n + JOIN(PASTED, _NAME);
}
#endif
";
const SOURCE: &str = "#include <stddef.h>\n#include \"a.h\"\n// Of a.c.\nint f(int n) { return live() + last(n); }\n";
const STATEMENT: &str = "build a.o: cc a.c\n";

impl Sandbox {
    /// Builds, compares the object and the warnings with a real compile's, and says whether it was spared.
    #[track_caller]
    fn is_spared(&self, context: &str) -> bool {
        let results = self.results("hone-ninja -d keepdepfile >said 2>&1 || :");
        let expected = self.run(
            "mv a.o own.o || :; cp a.o.d own.d || :; sh -c \"$(hone-ninja -t commands a.o)\" 2>&1",
        );
        let said = self.read("said");
        assert_eq!(expected.status == 0, !results.contains("failed"), "{context}: {said}");
        if expected.status == 0 {
            let printed: Vec<_> = said
                .lines()
                .filter(|it| !it.starts_with('[') && !it.starts_with("ninja:"))
                .collect();
            assert_eq!(printed, Vec::from_iter(expected.stdout.lines()), "{context}");
            let compared = self.run("cmp a.o own.o; cmp a.o.d own.d");
            assert_eq!(compared.status, 0, "{context}: {}", compared.stdout);
        }
        results == "a.o=restored"
    }
}

fn assert_compiles_again(cc: &str, flags: &str, text: &str, from: &str, to: &str) {
    let sandbox = project(cc, flags, STATEMENT);
    sandbox.write("a.c", text).ok("hone-ninja");
    sandbox.edit("a.c", from, to);
    assert!(!sandbox.is_spared(text), "{text}");
}

fn after_edit(cc: &str, flags: &str, edits: &[(&str, &str, &str, bool)]) {
    let sandbox = project(cc, flags, STATEMENT);
    for (file, from, to, is_spared) in edits {
        sandbox
            .write("a.h", HEADER)
            .write("a.c", SOURCE)
            .ok("rm -rf \"$HONE_CACHE_DIR\" a.o; hone-ninja");
        sandbox.edit(file, from, to);
        let context = format!("{cc} {flags}: {from:?} to {to:?}");
        assert_eq!(sandbox.is_spared(&context), *is_spared, "{context}");
    }
}

#[test]
fn an_edit_that_moves_no_code_is_spared_even_with_debug_information() {
    for cc in ["gcc", "clang"] {
        after_edit(
            cc,
            "-g -O2 -Wall -Wextra",
            &[
                ("a.h", "The first", "Another and longer", true),
                ("a.h", "A remark", "Words", true),
                ("a.c", "Of a.c", "Of the source", true),
                ("a.h", "UNUSED 2", "UNUSED 22", true),
                ("a.h", "int dead;", "long dead, too;", true),
                ("a.h", "_NAME);\n}\n", "_NAME);\n}\n#define ADDED 1\n// The end.\n", true),
                ("a.h", "The first\n", "The\n first\n", false),
                ("a.h", "USED 1", "USED 4", false),
                ("a.h", "PASTED_NAME 3", "PASTED_NAME 4", false),
                ("a.h", "{ return USED", "{  return USED", false),
                ("a.h", "#if 0", "#if 1", false),
                ("a.h", "Falls through", "Goes on", false),
                ("a.h", "The first", "The /* first", false),
                ("a.h", "UNUSED 2", "UNUSED(a) #b", false),
            ],
        );
    }
}

#[test]
fn without_debug_information_lines_may_move_unless_the_program_asks_for_them() {
    for cc in ["gcc", "clang"] {
        after_edit(
            cc,
            "-O2 -Wall",
            &[
                ("a.h", "The first\n", "The\n first\n", true),
                (
                    "a.h",
                    "#if 0\n",
                    "#define MORE 1\n#ifdef _WIN32\n#include <windows.h>\n#endif\n#if 0\n",
                    true,
                ),
                ("a.h", "#if 0\n", "#ifdef __linux__\nint added;\n#endif\n#if 0\n", false),
            ],
        );
        for asking in ["__LINE__", "__builtin_LINE()", "WHERE"] {
            let sandbox = project(cc, "-DWHERE=__LINE__", STATEMENT);
            sandbox
                .write("a.c", &format!("// One.\nint f(void) {{ return {asking}; }}\n"))
                .ok("hone-ninja");
            sandbox.edit("a.c", "One.", "Two.");
            assert!(sandbox.is_spared(asking));
            sandbox.edit("a.c", "Two.", "Two\n// lines.");
            assert!(!sandbox.is_spared(asking));
        }
    }
}

#[test]
fn a_compile_with_ccache_or_an_unchanged_response_file_is_spared() {
    for (cc, flags) in [("ccache gcc", "-O2"), ("clang", "@flags.rsp")] {
        let sandbox = project(cc, flags, STATEMENT);
        sandbox
            .write("flags.rsp", "-O2")
            .write("a.h", HEADER)
            .write("a.c", SOURCE)
            .ok("hone-ninja");
        for (from, to, is_spared) in [
            ("A remark", "Words", true),
            ("UNUSED 2", "UNUSED 3", true),
            ("USED 1", "USED 2", false),
        ] {
            sandbox.edit("a.h", from, to);
            assert_eq!(sandbox.is_spared(to), is_spared, "{cc}: {to}");
        }
        sandbox.write("flags.rsp", "-O0").edit("a.h", "Words", "More words");
        assert_eq!(sandbox.is_spared("other flags"), flags == "-O2", "{cc}");
    }
}

#[test]
fn a_comment_counts_for_whatever_reads_it() {
    let misleading =
        "void g(void);\nvoid f(int n) {\n    if (n)\n        g();\n// One.\n        g();\n}\n";
    for (cc, flags, text, from, to) in [
        ("gcc", "-Wall", "int f(void) { int unused; return 0; } // One.\n", "One", "Two"),
        ("clang", "-Wdocumentation", "/// \\param n One.\nint f(int n);\n", "n One", "m One"),
        (
            "clang",
            "",
            "#pragma clang diagnostic warning \"-Wdocumentation\"\n/// \\param n One.\nint f(int n);\n",
            "n One",
            "m One",
        ),
        ("gcc", "-Wall", misleading, "// One", "        // One"),
        ("gcc", "", "__asm__(\".incbin \\\"a.c\\\"\"); // One.\n", "One", "Two"),
        ("gcc", "-std=c89 -pedantic", "int a; /* One. */\n", "/* One. */", "// One."),
        ("clang", "-xc++", "auto s = R\"(\n// One.\n)\";\n", "One", "Two"),
        ("clang", "-Wunused-macros", "#undef ONE\nint a;\n", "undef", "define"),
    ] {
        assert_compiles_again(cc, flags, text, from, to);
    }
}

#[test]
fn what_the_preprocessor_alone_does_not_show_is_compiled() {
    let optimized = "#pragma GCC optimize(\"O2\")\nint f(void) {\n#ifdef __OPTIMIZE__\nreturn 1;\n#endif\nreturn 0;\n}\n";
    let packed = "#define JOIN(a, b) a##b\n#define AL_X 1\n#pragma pack(JOIN(AL_, X))\nstruct s { char a; int b; } v;\n";
    let nested = "void g(void);\nvoid f(int n) {\n    while (n--)\n        if (n) {\n            g();\n        }\n// One.\n        g();\n}\n";
    let lambda =
        "// One.\nconst char *f() { return [](auto) { return __PRETTY_FUNCTION__; }([] {}); }\n";
    for (cc, flags, text, from, to) in [
        ("gcc", "", optimized, "return 1", "return 2"),
        (
            "gcc",
            "",
            "#pragma GCC diagnostic error \"-Wundef\"\nint a;\n// End.\n",
            "// End.",
            "#if NONE\n#endif",
        ),
        ("clang", "", packed, "AL_X 1", "AL_X 2"),
        ("gcc", "-Wall", nested, "// One", "        // One"),
        ("clang", "-xc++", lambda, "One.", "One\n// more."),
        ("clang", "-g -fno-integrated-as", "int a; // One.\n", "One", "Two"),
        (
            "gcc",
            "",
            "int a;\n// End.\n",
            "// End.",
            "#define X 1\n#if 0\n#undef X\n#endif\n#define X 2",
        ),
        ("gcc", "", "// One.\n#if __LINE__ > 2\n#error moved\n#endif\n", "One.", "One\n// more."),
        ("clang", "-Wall", "#line 1 \"p.y\"\nvoid f(void) { int unused; } // One.\n", "One", "Two"),
    ] {
        assert_compiles_again(cc, flags, text, from, to);
    }
}

#[test]
fn other_flags_count_if_they_find_a_known_header_or_end_a_warning() {
    let text = "#include \"lib/x.h\"\n#if __has_include(<x.h>)\nint y = 1;\n#endif\n";
    for (from, to) in [
        ("-DA", "-DA -Ilib"),
        ("-DX=1 -DX=2", "-DX=2"),
        ("-Wmissing-include-dirs -Inone", "-Wmissing-include-dirs"),
    ] {
        let sandbox = project("gcc", from, STATEMENT);
        sandbox.write("a.c", text).write("lib/x.h", "int x;\n").ok("hone-ninja");
        sandbox.edit("build.ninja", from, to);
        assert!(!sandbox.is_spared(to), "{to}");
    }
}

#[test]
fn a_file_that_is_compiled_twice_alike_is_compiled_once() {
    for cc in ["gcc", "clang"] {
        let statements = "build first/object.o: cc a.c\n  flags = -g -Iinclude -Dfirst_EXPORTS\n\
            build a.o: cc a.c\n  flags = -g -Iempty -Iinclude -DOTHER=1\n";
        let sandbox = project(cc, "", statements);
        sandbox
            .write("include/a.h", HEADER)
            .write("a.c", SOURCE)
            .write("empty/other.h", "")
            .ok("hone-ninja first/object.o");
        assert!(sandbox.is_spared(cc));
        sandbox.edit("build.ninja", "OTHER=1", "OTHER=2");
        assert!(sandbox.is_spared(cc));
        sandbox.write("empty/a.h", &HEADER.replace("USED 1", "USED 5"));
        assert!(!sandbox.is_spared(cc));
        // Only a header of the system's has this one.
        sandbox
            .write("a.c", "#include <assert.h>\nvoid f(int n) { assert(n); }\n")
            .ok("hone-ninja");
        sandbox.edit("build.ninja", "-DOTHER=2", "-DNDEBUG");
        assert!(!sandbox.is_spared(cc));
    }
}

#[test]
fn two_jobs_of_one_source_do_not_start_together_while_there_is_other_work() {
    let statements = "rule slow\n  command = echo $out >>order; sleep $time\n\
        build a: slow x\n  time = 1\nbuild b: slow x\n  time = 0\nbuild c: slow y\n  time = 0\n";
    let sandbox = project("gcc", "", statements);
    assert_eq!(sandbox.ok("touch x y; hone-ninja -j2 >&2; tail -1 order"), "b\n");
}

/// Each is put between any two lines of the header or the source.
const PIECES: [&str; 20] = [
    "// Words.",
    "/* Some\n   words. */",
    "",
    "    // Indented.",
    "// Fall through",
    "/* A /* nested one. */",
    "// Spliced \\",
    "#define UNUSED_TOO 1",
    "#undef UNUSED",
    "#undef USED\n#define USED 7",
    "#define NEVER",
    "#define WHERE __LINE__",
    "#if 0\ndon't\n#endif",
    "#if 0\nint x;\n#else\n#define ELSE 1\n#endif",
    "#ifdef NEVER\n#error never\n#endif",
    "#ifdef UNUSED\nstatic int unused;\n#endif",
    "#include <limits.h>",
    "#include <stdbool.h>",
    "#ifdef WHERE\nenum { AT = WHERE };\nint at = AT;\n#endif",
    "#if __has_include(\"b.h\")\nint b;\n#endif",
];

#[test]
fn random_edits_give_the_object_and_the_warnings_of_a_real_compile() {
    let (steps, seed) = crate::sandbox::steps_and_seed(25);
    let mut random =
        TestRng::from_seed(RngAlgorithm::XorShift, &[seed, 19].map(u64::to_le_bytes).concat());
    let mut pick = move |count: usize| random.next_u32() as usize % count;
    for (cc, flags) in [("gcc", "-O2"), ("gcc", "-g"), ("clang", "-O2"), ("clang", "-g")] {
        let sandbox = project(cc, &format!("{flags} -Wall -Wextra"), STATEMENT);
        let pristine = [HEADER, SOURCE].map(|it| Vec::from_iter(it.lines().map(String::from)));
        let (mut files, mut spared, mut seen) = (pristine.clone(), 0, HashSet::new());
        for step in 0..steps {
            let lines = &mut files[usize::from(pick(4) == 0)];
            let at = pick(lines.len());
            match pick(8) {
                0 | 1 => lines.insert(at, PIECES[pick(PIECES.len())].into()),
                2 => lines.push(PIECES[pick(PIECES.len())].into()),
                3 if PIECES.contains(&&*lines[at]) => drop(lines.remove(at)),
                4 if PIECES.contains(&&*lines[at]) => lines[at] = PIECES[pick(PIECES.len())].into(),
                5 => lines.swap(at, at.saturating_sub(1)),
                6 => {
                    lines[at] = lines[at]
                        .replace('2', "22")
                        .replace("ords", "ords too")
                        .replace("dead", "dead2")
                }
                _ => lines[at] += &format!(" // Step {step}."),
            }
            crate::sandbox::tick();
            sandbox
                .write("a.h", &(files[0].join("\n") + "\n"))
                .write("a.c", &(files[1].join("\n") + "\n"));
            sandbox.ok("rm -f a.o");
            let context = format!(
                "seed {seed}, step {step}, {cc} {flags}:\n{}\n{}",
                sandbox.read("a.h"),
                sandbox.read("a.c")
            );
            let is_new = seen.insert(files.clone());
            spared += u64::from(sandbox.is_spared(&context) && is_new);
            if sandbox.read("said").lines().count() > 1 {
                files = pristine.clone();
            }
        }
        assert!(spared > steps / 10, "{cc} {flags}: only {spared} were spared");
    }
}
