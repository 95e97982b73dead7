//! Code is reused when the definitions that a module imports are as they were. That must hold
//! whatever an edit renumbers, and fail whatever it changes.

use super::{LINK, THIN, compiled, generated, generates_as_lld_does, links_as_in_process};
use crate::sandbox::{LLVMS, Sandbox};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

const LIBRARY: &str = "int table[4] = {1, 2, 3, 4};
int small(int x) { return table[x & 3] + 1; }
__attribute__((noinline)) int large(int x) { /*large*/ return table[x & 1]++; }
int below(int x) { return x * 3; }";

#[test]
fn with_debug_information_an_edit_reaches_only_the_importers_whose_lines_move() {
    for llvm in LLVMS.iter() {
        let flags = format!("{THIN} -g");
        let sandbox = compiled(
            llvm,
            &[
                ("library.c", &flags, LIBRARY),
                ("above.c", &flags, "int small(int); int above(int x) { return small(x); }"),
                (
                    "main.c",
                    &flags,
                    "int below(int), above(int), large(int); int main(int n, char **v) { return above(n) + large(below(n)); }",
                ),
            ],
        );
        let arguments = "library.o above.o main.o -rdynamic";
        generates_as_lld_does(&sandbox, arguments, "library above main");
        for (text, expected) in [
            ("struct { float f; } local = {x}; printf(\"%f\", local.f);", "library.o"),
            ("\n\n", "library.o main.o"),
        ] {
            sandbox.edit("library.c", "/*large*/", &format!("/*large*/{text}"));
            sandbox.ok(&format!("clang -O2 {flags} -c library.c"));
            // lld's objects have the source's new checksum, and so must those that are reused.
            assert_eq!(
                generated(&generates_as_lld_does(&sandbox, arguments, "library above main")),
                expected
            );
        }
    }
}

#[test]
fn what_is_recorded_of_a_module_does_not_grow_with_its_functions_times_its_members() {
    let members: String = (0..1000).map(|n| format!("int m{n};")).collect();
    let functions: String =
        (0..200).map(|n| format!("int f{n}(struct all *it) {{ return it->m{n}; }}\n")).collect();
    let (flags, source) =
        (format!("{THIN} -g"), format!("struct all {{ {members} }};\n{functions}"));
    let main = "int f7(void *); int main(int n, char **v) { return f7(v); }";
    let sandbox = compiled(&LLVMS[0], &[("a.c", &flags, &source), ("main.c", &flags, main)]);
    generates_as_lld_does(&sandbox, "a.o main.o -rdynamic", "a main");
    let size =
        |file: &str| sandbox.ok(&format!("cat {file} | wc -c")).trim().parse::<u64>().unwrap();
    assert!((1..size("a.o")).contains(&size(".hone/*/modules/a.o*.offers")));
}

#[test]
fn modules_that_saw_different_versions_of_a_header_keep_their_own_checksums() {
    let sandbox = super::sandbox();
    let uses = |name: &str, rest: &str| {
        format!("#include \"h.h\"\nint {name}(int x) {{ return in_header(x) {rest}; }}")
    };
    sandbox
        .write("a.c", &uses("a", ""))
        .write("b.c", &format!("int a(int);\n{}", uses("b", "+ a(x + 1)")));
    for (name, factor) in [("a", 3), ("b", 5), ("a", 5)] {
        sandbox.write(
            "h.h",
            &format!("static inline int in_header(int x) {{ return x * {factor}; }}"),
        );
        sandbox.ok(&format!("clang -O2 -g {THIN} -fvisibility=protected -c {name}.c"));
        if sandbox.exists("b.o") {
            generates_as_lld_does(&sandbox, "-shared a.o b.o", "a b");
        }
    }
}

#[test]
fn a_new_string_renames_none_that_others_import() {
    let library = r#"__attribute__((noinline)) void large(int x) { /*large*/ printf("%d ", x); }
        const char *small(int x) { printf("line\n"); return x ? "small" : "with\0zero"; }"#;
    let main = "const char *small(int); void large(int);
        int main(int n, char **v) { large(n); printf(\"%s %s\", small(n), small(n - 1)); }";
    for (llvm, flags) in LLVMS.iter().zip(["-g -fuse-ld=lld", "-fuse-ld=bfd"]) {
        let compile = format!("{THIN} -w {flags}");
        let sandbox =
            compiled(llvm, &[("library.c", &compile, library), ("main.c", &compile, main)]);
        let link = format!("clang -O2 -flto=thin {flags} library.o main.o");
        links_as_in_process(&sandbox, &link, "./out");
        sandbox.ok("llvm-nm out | grep -F ' .str.2.llvm.'");
        sandbox.edit("library.c", "/*large*/", r#"printf("new\n"); printf("%x", x);"#);
        sandbox.ok(&format!("clang -O2 {compile} -c library.c"));
        assert_eq!(generated(&links_as_in_process(&sandbox, &link, "./out").0), "library.o");
    }
}

#[test]
fn strings_get_their_names_back_as_llvm_would_have_written_them() {
    let calls: String =
        (0..120).map(|n| format!("printf(\"{n} %d\\0\", n); puts(\"{n}\");")).collect();
    let source = format!("int main(int n, char **v) {{ {calls} printf(\"line\\n\"); }}");
    for llvm in LLVMS.iter() {
        let sandbox = compiled(llvm, &[("main.c", &format!("{THIN} -w -g"), &source)]);
        generates_as_lld_does(&sandbox, "main.o", "main");
        assert_eq!(sandbox.run("cmp -s .hone/*/*/native/main* out.lto.main.o").status, 1);
    }
}

#[test]
fn assembly_that_has_only_moved_in_its_source_reaches_no_importer() {
    let library = "__attribute__((noinline)) int large(int x) { return x /*large*/; }
        int small(int x) { __asm__(\"nop\" : \"+r\"(x)); return x; }";
    let main = "int small(int), large(int); int main(int n, char **v) { return small(large(n)); }";
    for llvm in LLVMS.iter() {
        let sandbox = compiled(llvm, &[("library.c", THIN, library), ("main.c", THIN, main)]);
        let link = || generates_as_lld_does(&sandbox, "library.o main.o", "library main");
        link();
        for (old, new, expected) in
            [("/*large*/", "* 3", "library.o"), ("nop", "nop;nop", "library.o main.o")]
        {
            sandbox.edit("library.c", old, new);
            sandbox.ok(&format!("clang -O2 {THIN} -c library.c"));
            assert_eq!(generated(&link()), expected);
        }
    }
}

/// Each `@` is a place, with the texts that may stand there.
const SOURCE: &str = r#"#include "shared.h"
@
int first = 1, second = 2;
const short weights[] = {1, 2, @};
extern int users_one, users_two;
template <class T> struct Box { T value; @ };
@ __attribute__((noinline)) int outside(int x) { @ return x + first++; }
__attribute__((noinline)) static int hidden(int x) { static int calls; return calls += x; }
int arithmetic(int x) { return x * @; }
int calls(int x) { return @; }
int branches(int x) { switch (x) { case 1: return outside(2); case @: return second; } return weights[x & 1]; }
double floats(double x) { Box<@> box{}; box.value = x; return box.value / 3; }
int fields(Shape *shape) { return shape->@; }
const char *text() { return @; }
int catches(int x) { try { return thrower(x); } catch (@) { return 0; } }
int atomics(int *p) { return __atomic_fetch_add(p, 1, @); }
int assembly(int x) { asm(@ : "+r"(x)); return x; }
int renamed(int x) __attribute__((alias("_Z10arithmetici")));
__attribute__((noinline)) int last(int x) { @ return x; }
"#;

const CHOICES: [&[&str]; 16] = [
    &["", "\n", "int added(int x) { return x + thrower(x); }"],
    &["3", "4", "3, 9"],
    &["", "char more;"],
    &["", "__attribute__((cold))"],
    &["", "thrower(x);", "x += users_two + users_one;", "x += users_one * users_two;"],
    &["3", "5", "x"],
    &["outside(x)", "hidden(x)", "last(x)", "hidden(x) + first"],
    &["2", "3"],
    &["float", "int"],
    &["width", "height", "area()"],
    &["\"a\"", "\"b\"", "\"longer\""],
    &["int", "long", "..."],
    &["__ATOMIC_RELAXED", "__ATOMIC_SEQ_CST"],
    &["\"\"", "\"nop\""],
    &[
        "",
        "puts(\"new\"); for (int i = 0; i < x; i++) x += thrower(i);",
        "x += hidden(x) + arithmetic(x);",
    ],
    &["int", "long"],
];

const HEADER: &str = "extern \"C\" int puts(const char *);
struct Shape { @ width; int height; virtual int area() { return width * height; } };
int thrower(int), outside(int), arithmetic(int), calls(int), branches(int), fields(Shape *), catches(int),
  atomics(int *), assembly(int), renamed(int), last(int);
double floats(double); const char *text();";

const USERS: [&str; 5] = [
    "int users_one = 1, users_two = 2; int a(int x) { return arithmetic(x) + users_one++ + users_two++; }",
    "int b(int x) { return calls(x) + branches(x); }",
    "int c(Shape *s) { return fields(s) + floats(s->height) + puts(text()); }",
    "int d(int x) { return catches(x) + atomics(&x) + assembly(x) + renamed(x); }",
    "int thrower(int x) { if (x > 9) throw x; return x; } int a(int), b(int), c(Shape *), d(int);
     int main(int n, char **) { Shape s; return a(n) + b(n) + c(&s) + d(n) + last(n); }",
];

fn write_sources(sandbox: &Sandbox, chosen: &[usize]) {
    let mut texts = CHOICES.iter().zip(chosen).map(|(texts, at)| texts[at % texts.len()]);
    for (name, text) in [("source.cc", SOURCE), ("shared.h", HEADER)] {
        let (start, rest) = text.split_once('@').unwrap();
        let rest = rest.split('@').flat_map(|piece| [texts.next().unwrap(), piece]);
        sandbox.write(name, &[start].into_iter().chain(rest).collect::<String>());
    }
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for more.
#[test]
fn after_any_edit_the_program_is_one_whose_code_is_all_fresh() {
    let mut config =
        ProptestConfig { max_shrink_iters: 0, failure_persistence: None, ..Default::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        (config.cases, config.rng_seed) = (1, RngSeed::Fixed(1));
    }
    let order = Just((0..CHOICES.len()).collect::<Vec<_>>()).prop_shuffle();
    let edits = (order, prop::collection::vec(0..12usize, CHOICES.len()));
    for (llvm, flags) in LLVMS.iter().zip(["-g", ""]) {
        let result = TestRunner::new(config.clone()).run(&edits, |(order, mut chosen)| {
            let sandbox = Sandbox::new().with_llvm(llvm);
            for (number, user) in USERS.iter().enumerate() {
                sandbox
                    .write(&format!("user{number}.cc"), &format!("#include \"shared.h\"\n{user}"));
            }
            let (mut changed, mut reused) = ("*.cc", 0);
            for place in order.into_iter().map(Some).chain([None]) {
                write_sources(&sandbox, &chosen);
                let link = format!("hone link -- clang++ {LINK} *.o -o");
                let events = sandbox
                    .events(&format!("clang++ -O2 -flto=thin {flags} -c {changed}; {link} out"));
                reused += 6 - generated(&events).split_whitespace().count();
                sandbox.ok(&format!(
                    "rm -rf fresh; mkdir fresh; HONE_CACHE=off {link} fresh/out; cmp out fresh/out"
                ));
                place.into_iter().for_each(|place| chosen[place] += 1);
                changed = if place == Some(CHOICES.len() - 1) { "*.cc" } else { "source.cc" };
            }
            sandbox.ok("test $(grep -c 'the definitions that' .hone/*/*/plan.txt) = 6");
            prop_assert!(reused > 2 * CHOICES.len(), "only {} objects were reused", reused);
            Ok(())
        });
        result.unwrap();
    }
}
