//! After an edit, code is generated only where it changes, and the program is a clean build's.

use super::{LINK, generated, links_as_lld_does, sandbox};
use crate::sandbox::{LLVMS, Sandbox, count};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

/// `small` is imported by every user, and makes each refer to a promoted local. `large` is not.
const HUB: &str = "\
static volatile int counter;
__attribute__((noinline)) static int local(int x) { return counter += x + /*local*/0; }
int small(int x) { return local(x) + /*small*/0; }
__attribute__((noinline)) int large(int x) { return counter * x + /*large*/0; }
";

fn project(sandbox: Sandbox) -> Sandbox {
    // The first two once gave the same suffix to promoted locals, when that came from file names.
    let users = ["a-b", "a_b", "c"];
    for (number, name) in users.iter().enumerate() {
        let own = "__attribute__((noinline)) static int own(int x) { return small(x) + large(x) + /*user*/0; }";
        sandbox.write(
            &format!("{name}.c"),
            &format!(
                "int small(int), large(int);\n{own}\nint user{number}(int x) {{ return own(x); }}\n"
            ),
        );
    }
    sandbox.write("hub.c", HUB).write(
        "main.c",
        "#include <stdio.h>\nint user0(int), user1(int), user2(int);\nint main(int n, char **v) { int s = user0(n); s += user1(n); printf(\"%d\", s + user2(n)); }",
    );
    let compiles: String = users
        .iter()
        .chain(&["hub", "main"])
        .map(|name| format!("build {name}.o: cc {name}.c\n"))
        .collect();
    sandbox.write(
        "build.ninja",
        &format!(
            "rule cc\n  command = clang -O2 -flto=thin -c $in -o $out\nrule ar\n  command = rm -f $out && llvm-ar rc $out $in\n\
             rule link\n  command = clang {LINK} $in -o $out\n{compiles}build lib.a: ar hub.o c.o\nbuild app: link main.o a-b.o a_b.o lib.a\n"
        ),
    );
    sandbox
}

#[test]
fn an_edit_generates_code_only_where_code_changes() {
    for (llvm, cache) in LLVMS.iter().map(|llvm| (llvm, "on")).chain([(&LLVMS[0], "off")]) {
        let sandbox = project(Sandbox::new().with_llvm(llvm));
        let build = || sandbox.events(&format!("HONE_CACHE={cache} hone-ninja"));
        let cold = build();
        for (kind, expected) in [
            ("compile", 5),
            ("archive", 1),
            ("lto-index", 1),
            ("lto-import", 5),
            ("lto-codegen", 5),
            ("lto-link", 1),
        ] {
            assert_eq!(count(&cold, kind, "ran"), expected, "{kind}");
        }
        assert!(build().is_empty());

        sandbox.edit("hub.c", "/*large*/0", "/*large*/1");
        let events = build();
        assert_eq!(generated(&events), "hub.o");
        assert_eq!(count(&events, "lto-import", "ran"), 1, "only the edited module is read again");
        sandbox.edit("hub.c", "/*local*/0", "/*local*/1");
        assert_eq!(generated(&build()), "hub.o");
        sandbox.edit("hub.c", "/*small*/0", "/*small*/1");
        assert_eq!(generated(&build()), "a-b.o a_b.o c.o hub.o");
        assert_eq!(
            sandbox.ok("ls \"$HONE_CACHE_DIR\" 2>/dev/null || :").is_empty(),
            cache == "off"
        );
    }
}

/// hone leaves importing to Clang when it cannot tell what a flag does to it.
#[test]
fn cutoff_goes_by_clangs_import_stage_where_fingerprints_cannot_tell() {
    for llvm in LLVMS.iter() {
        let sandbox = project(Sandbox::new().with_llvm(llvm));
        sandbox.edit(
            "build.ninja",
            "-fuse-ld=lld",
            "-fuse-ld=lld -Wl,-mllvm,-import-full-type-definitions",
        );
        sandbox.ok("hone-ninja; grep -q 'what Clang makes of it' .hone/stages/*/plan.txt");
        sandbox.edit("hub.c", "/*large*/0", "/*large*/1");
        let events = sandbox.events("hone-ninja");
        assert_eq!(
            (&generated(&events)[..], count(&events, "lto-import", "ran") > 3),
            ("hub.o", true)
        );
        sandbox.edit("hub.c", "/*small*/0", "/*small*/1");
        assert_eq!(generated(&sandbox.events("hone-ninja")), "a-b.o a_b.o c.o hub.o");
    }
}

#[test]
fn the_store_serves_an_undone_edit_a_cleaned_directory_and_another_checkout() {
    let sandbox = project(sandbox());
    sandbox.ok("hone-ninja; cp app first");
    sandbox.edit("hub.c", "/*small*/0", "/*small*/1");
    sandbox.ok("hone-ninja");
    sandbox.edit("hub.c", "/*small*/1", "/*small*/0");
    for (line, restored) in [
        (":", 4),
        ("hone-ninja -t clean; [ ! -e .hone/stages ]", 5),
        ("mkdir other; cp *.c build.ninja first other; cd other", 5),
    ] {
        let events = sandbox.events(&format!("{line}; hone-ninja; cmp app first"));
        assert_eq!(
            (&generated(&events)[..], count(&events, "lto-codegen", "restored")),
            ("", restored),
            "{line}"
        );
    }
}

#[test]
fn after_random_edits_the_program_is_a_clean_builds() {
    let places = [
        ("hub.c", "local"),
        ("hub.c", "small"),
        ("hub.c", "large"),
        ("a-b.c", "user"),
        ("c.c", "user"),
    ];
    let config = ProptestConfig {
        cases: 2,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Default::default()
    };
    let edits = prop::collection::vec((0..places.len(), 0..3u32, any::<bool>()), 6);
    let result = TestRunner::new(config).run(&edits, |edits| {
        let (sandbox, mut values) = (project(sandbox()), [0; 5]);
        sandbox.ok("hone-ninja");
        for (number, (place, value, adds_function)) in edits.into_iter().enumerate() {
            let (file, mark) = places[place];
            let old = std::mem::replace(&mut values[place], value);
            sandbox.edit(file, &format!("/*{mark}*/{old}"), &format!("/*{mark}*/{value}"));
            if adds_function {
                sandbox.ok(&format!("sed -i '1i __attribute__((used)) const char *added{number}(void) {{ return \"text\"; }}' {file}"));
            }
            sandbox.ok("hone-ninja; rm -rf clean; mkdir clean; cp *.c build.ninja clean; HONE_CACHE_DIR=clean/store hone-ninja -C clean; cmp app clean/app");
        }
        links_as_lld_does(&sandbox, "clang main.o a-b.o a_b.o lib.a", "./out");
        Ok(())
    });
    result.unwrap();
}

#[test]
fn a_subclass_added_elsewhere_undoes_devirtualisation() {
    for flags in ["-fwhole-program-vtables", "-fsanitize=cfi"] {
        let sandbox = sandbox();
        let base = "#include <stdio.h>\nstruct Base { virtual int value(); };\nBase *make();\n";
        sandbox.write("base.cc", &format!("{base}int Base::value() {{ return 1; }}"));
        sandbox
            .write("main.cc", &format!("{base}int main() {{ printf(\"%d\", make()->value()); }}"));
        sandbox.write(
            "make.cc",
            &format!("{base}\n__attribute__((noinline)) Base *make() {{ return new Base; }}"),
        );
        let link = || {
            sandbox.ok(&format!("clang++ -O2 -flto=thin -fvisibility=hidden {flags} -c *.cc"));
            links_as_lld_does(
                &sandbox,
                &format!("clang++ -fvisibility=hidden {flags} main.o make.o base.o"),
                "./out",
            )
            .1
        };
        assert_eq!(link(), "1");
        sandbox.edit(
            "make.cc",
            "return new Base;",
            "struct Other : Base { int value() override { return 2; } }; return new Other;",
        );
        assert_eq!(link(), "2");
    }
}

#[test]
fn a_file_that_assembly_includes_is_never_served_stale() {
    for assembly in [
        r#"__asm__(".data\ndata: .incbin \"data.txt\"\n.text");"#,
        r#"__attribute__((used)) void f(void) { __asm__(".pushsection .data\ndata: .incbin \"data.txt\"\n.popsection"); }"#,
    ] {
        let sandbox = sandbox();
        sandbox.write("a.c", &format!("{assembly}\nextern char data; int putchar(int); int main(void) {{ putchar(data); }}")).write("data.txt", "1");
        sandbox.ok("clang -O2 -flto=thin -c a.c");
        let line = format!("hone link -- clang {LINK} a.o; ./a.out");
        assert_eq!(
            (sandbox.ok(&line), sandbox.write("data.txt", "2").ok(&line)),
            ("1".into(), "2".into())
        );
    }
}

#[test]
fn link_flags_that_change_code_are_part_of_the_key() {
    let sandbox = project(sandbox());
    sandbox.ok("hone-ninja");
    for flags in ["-O3", "-no-pie"] {
        let events =
            sandbox.events(&format!("hone link -- clang {LINK} {flags} main.o a-b.o a_b.o lib.a"));
        assert_eq!(count(&events, "lto-codegen", "ran"), 5, "{flags}");
    }
}
