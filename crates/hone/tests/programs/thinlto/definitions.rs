//! Links in which many files define one name, and code that depends on how a module was compiled.

use super::{LINK, NATIVE, THIN, compiled, links_as_lld_does, sandbox};
use crate::sandbox::{LLVMS, count};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const FILES: usize = 4;
const NAMES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Definition {
    Absent,
    Weak,
    /// Weak, and kept alive by another name.
    Aliased,
    /// Weak, for a function.
    Common,
    Strong,
}

#[derive(Clone, Debug)]
struct File {
    is_native: bool,
    definitions: [Definition; NAMES],
}

fn file() -> impl Strategy<Value = File> {
    use Definition::*;
    let definition = prop::sample::select(&[Absent, Weak, Aliased, Aliased, Common, Strong][..]);
    (any::<bool>(), prop::array::uniform(definition))
        .prop_map(|(is_native, definitions)| File { is_native, definitions })
}

/// Each name is a function and a variable, whose values tell the file. `has_strong` keeps them to one strong definition.
fn source(number: usize, file: &File, has_strong: &mut [bool; NAMES]) -> String {
    let (mut text, mut uses) = (String::new(), String::new());
    for (name, &definition) in file.definitions.iter().enumerate() {
        let is_strong =
            definition == Definition::Strong && !std::mem::replace(&mut has_strong[name], true);
        let weak = if is_strong { "" } else { "__attribute__((weak))" };
        text += &match definition {
            Definition::Absent => continue,
            Definition::Common => format!("__attribute__((common)) int v{name};\n"),
            _ => format!("{weak} int v{name} = {number};\n"),
        };
        text += &format!("{weak} int f{name}(void) {{ return {number}; }}\n");
        if definition == Definition::Aliased {
            text += &format!("int own{number}_{name}(void) __attribute__((alias(\"f{name}\")));\n");
            uses += &format!("printf(\"%d\", own{number}_{name}());");
        }
    }
    format!("#include <stdio.h>\n{text}void part{number}(void) {{ {uses} }}\n")
}

#[test]
fn the_same_definitions_win_as_with_lld_and_warm_is_as_clean() {
    let sandbox = sandbox();
    let mut main = "#include <stdio.h>\nint main(void) {\n".to_owned();
    for name in 0..NAMES {
        main +=
            &format!("extern int f{name}(void), v{name}; printf(\"%d%d \", f{name}(), v{name});\n");
    }
    main.extend((1..=FILES).map(|number| format!("void part{number}(void); part{number}();\n")));
    sandbox.write("main.c", &(main + "}"));
    let last = File { is_native: false, definitions: [Definition::Weak; NAMES] };
    sandbox.write("last.c", &source(9, &last, &mut [false; NAMES]));

    let config = Config {
        cases: 10,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    };
    let links = (prop::array::uniform::<_, FILES>(file()), any::<bool>(), any::<bool>());
    let outcome = TestRunner::new(config).run(&links, |(files, has_debug_info, has_archive)| {
        let (mut has_strong, debug) = ([false; NAMES], if has_debug_info { "-g" } else { "" });
        sandbox.ok(&format!("clang -O2 {THIN} {debug} -c main.c last.c"));
        for (number, file) in (1..).zip(&files) {
            let flags = if file.is_native { NATIVE } else { THIN };
            sandbox.write(&format!("p{number}.c"), &source(number, file, &mut has_strong));
            sandbox.ok(&format!("clang -O2 {flags} {debug} -c p{number}.c"));
        }
        sandbox.ok("rm -f lib.a; llvm-ar rc lib.a p3.o p4.o");
        let inputs = format!("main.o p1.o p2.o {} last.o", if has_archive { "lib.a" } else { "p3.o p4.o" });
        links_as_lld_does(&sandbox, &format!("clang {inputs}"), "./out");
        sandbox.ok(&format!(
            "mv out warm; rm -rf .hone; HONE_CACHE=off hone link -- clang {LINK} {inputs} -o out; cmp warm out"
        ));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_string_keeps_its_name_wherever_that_is_seen() {
    let section = "__attribute__((section(\"str\"))) int entry = 42;\n\
        extern int __start_str[] __attribute__((weak)), __stop_str[] __attribute__((weak));\n\
        int main(void) { printf(\"entries:\\n\"); printf(\"%d\", (int)(__stop_str - __start_str)); }";
    let probe = r#"int main(void) { __asm__ volatile(".pushsection .note.probe\n.asciz \"%0\"\n.popsection" :: "i"("text")); printf("1"); }"#;
    for text in [section, probe] {
        let sandbox = compiled(&LLVMS[0], &[("main.c", "-flto=thin -fno-pic", text)]);
        assert!(links_as_lld_does(&sandbox, "clang -no-pie main.o", "./out").1.ends_with('1'));
    }

    let main = "const char *tail(int); int main(int n, char **v) { printf(\"%s\", tail(n)); }";
    let tail = "const char *tail(int n) { return &\"xyz\"[n]; }";
    let sandbox = compiled(&LLVMS[0], &[("main.c", THIN, main), ("tail.c", "-emit-llvm", tail)]);
    sandbox.ok("opt -module-summary tail.o -o unhashed.o");
    assert_eq!(links_as_lld_does(&sandbox, "clang main.o unhashed.o", "./out").1, "yz");
}

#[test]
fn a_directive_in_any_case_may_include_a_file() {
    let main = r#"__asm__(".data\n.globl text\ntext: .iNcBin \"data\"\n.byte 0\n.text"); extern char text[]; int main(void) { fputs(text, stdout); }"#;
    let sandbox = sandbox();
    sandbox.write("data", "").write("main.c", &format!("#include <stdio.h>\n{main}"));
    sandbox.ok(&format!("clang -O2 {THIN} -c main.c"));
    for data in ["old", "new"] {
        assert_eq!(links_as_lld_does(sandbox.write("data", data), "clang main.o", "./out").1, data);
    }
}

#[test]
fn merging_changes_no_winner_and_joins_no_labels() {
    let assembly = |name| {
        format!(
            "__attribute__((noinline)) void {name}(void) {{ __asm__ volatile(\"again: nop\"); }}"
        )
    };
    let main = "int hook(void); void one(void), two(void); int main(void) { one(); two(); printf(\"%d\", hook()); }";
    let sandbox = compiled(
        &LLVMS[0],
        &[
            ("m.c", THIN, main),
            ("l.c", THIN, "__attribute__((weak)) int hook(void) { return 1; }"),
            ("u.c", NATIVE, "int hook(void) { return 2; }"),
            ("a.c", THIN, &assembly("one")),
            ("b.c", THIN, &assembly("two")),
        ],
    );
    let line = format!(
        "llvm-ar rc u.a u.o; HONE_LTO_MERGE_MODULES=on hone link -- clang {LINK} a.o b.o u.a m.o l.o -o out; ./out"
    );
    assert_eq!(sandbox.ok(&line), "2");
}

#[test]
fn what_a_backend_cannot_be_told_runs_unchanged() {
    let main = "char big[3ul << 30], other[3ul << 30];\n\
        int main(int n, char **v) { big[n] = 1; other[n] = 2; printf(\"%d\", big[1] + other[1]); }";
    let sandbox = compiled(&LLVMS[0], &[("main.c", "-flto=thin -mcmodel=medium", main)]);
    for (flags, staged) in [("", 1), ("-O1", 0), ("-Wl,-mllvm,-mcpu=native", 0)] {
        let events = sandbox.events(&format!("hone link -- clang {LINK} {flags} main.o -o out"));
        assert_eq!(
            (count(&events, "lto-link", "ran"), &*sandbox.ok("./out")),
            (staged, "3"),
            "{flags}"
        );
    }
}

#[test]
fn a_profile_on_the_link_specialises_copies_by_size() {
    let main = "#include <string.h>\nchar a[999], b[999];\n\
        __attribute__((noinline)) void copy(size_t n) { memcpy(a, b, n); }\n\
        int main(void) { for (int i = 0; i < 320000; i++) copy(i & 1 ? 8 : i & 2 ? 4 : i & 4 ? 2 : i & 8 ? 1 : 3); }";
    let sandbox = sandbox();
    sandbox.write("main.c", main).ok(
        "clang -O2 -fprofile-generate=raw main.c -o train; ./train; llvm-profdata merge raw -o counts\n\
         clang -O2 -flto=thin -fprofile-use=counts -c main.c",
    );
    super::generates_as_lld_does(&sandbox, "-fprofile-use=counts -rdynamic main.o", "main");
}

#[test]
fn a_variable_of_another_module_is_addressed_as_lld_does_and_its_neighbours_stay_out_of_the_key() {
    let lib = "struct G { char *p; int n; } g = {\"a\"}; __thread struct G t = {\"b\"};
        __attribute__((noinline)) void f(void) { g.n++; t.n++; }";
    let main = "extern struct G { char *p; int n; } g; extern __thread struct G t; void f(void);
        int main(void) { g.n++; t.n++; f(); return g.n - t.n; }";
    let sandbox = compiled(&LLVMS[0], &[("lib.c", THIN, lib), ("main.c", THIN, main)]);
    let link = format!("clang {LINK} main.o lib.o");
    let code = |program| {
        sandbox.ok(&format!("llvm-objdump -d --no-show-raw-insn --disassemble-symbols=main {program} | awk '/^ / {{ print $2 }}'"))
    };
    sandbox.ok(&format!("{link} -o lld; hone link -- {link} -o staged; ./staged"));
    assert_eq!(code("staged"), code("lld"));
    sandbox.edit("lib.c", "g.n++;", "g.n += *g.p - 'a' + 1;");
    let events =
        sandbox.events(&format!("clang {THIN} -c lib.c; hone link -- {link} -o staged; ./staged"));
    assert_eq!(count(&events, "lto-codegen", "ran"), 1);
}

#[test]
fn a_type_counts_for_an_importer_if_it_can_replace_one_that_is_imported_and_only_then() {
    let sandbox = sandbox();
    let class = "struct S { S(); S(const S &); int x; };\n";
    let small = "int small(int n) { return n + 1; }
        __attribute__((noinline)) int large(S *s) { return s->x; }
        __attribute__((noinline)) int larger(S *s) { return s->x + 1; }\n";
    sandbox.write("s.h", class);
    sandbox.write("b.cc", "#include \"s.h\"\nS::S() : x(1) {}\nint get(S *s) { return s->x; }");
    sandbox.write("main.cc", "int small(int), get(void *) asm(\"_Z3getP1S\");\nint main(int n, char **v) { return small(n) + get(v); }");
    let link = "hone link -- clang++ -O2 -flto=thin -fuse-ld=lld a.o b.o main.o -o";
    let generated_after = |addition: &str| {
        sandbox.write("a.cc", &format!("#include \"s.h\"\n{small}{addition}"));
        let events = sandbox.events(&format!("clang++ -O2 -g -flto=thin -c *.cc; {link} warm"));
        sandbox.ok(&format!("HONE_CACHE=off {link} clean; cmp warm clean; rm -r .hone"));
        count(&events, "lto-codegen", "ran")
    };
    generated_after("");
    assert_eq!(generated_after("struct New { int y; } *unrelated;"), 1);
    assert_eq!(generated_after("S *current;"), 2);
}
