//! The two options that are off unless asked for.

use super::{LINK, THIN, compiled, generated, part};
use crate::sandbox::{LLVMS, Sandbox, count};

#[test]
fn ordered_inputs_load_no_member_for_what_a_later_input_defines() {
    let sandbox = compiled(
        &LLVMS[0],
        &[
            ("main.c", THIN, "int value(void); int main(void) { printf(\"%d\", value()); }"),
            ("member.c", THIN, &part("value", "1")),
            ("shared.c", "-fPIC", "int value(void) { return 2; }"),
        ],
    );
    sandbox.ok("llvm-ar rc lib.a member.o; clang -shared shared.o -o lib.so");
    for linker in ["lld", "bfd"] {
        for (setting, printed, state) in [("off", "value 1", "loaded"), ("on", "2", "not loaded")] {
            let link = format!(
                "clang -O2 -flto=thin -fuse-ld={linker} main.o lib.a -Wl,--as-needed ./lib.so"
            );
            assert_eq!(
                sandbox
                    .ok(&format!("HONE_LTO_ORDER_INPUTS={setting} hone link -- {link}; ./a.out")),
                printed
            );
            assert!(
                sandbox
                    .ok("cat .hone/*/*/plan.txt")
                    .contains(&format!("lib.a(member.o): bitcode, {state}"))
            );
        }
    }
}

const COUNT: usize = 24;

/// Each module has a constructor, and a local with a name that all the others have too.
fn many_modules() -> Sandbox {
    let sandbox = super::sandbox();
    for number in 0..COUNT {
        let text = format!(
            "int printf(const char *, ...); static volatile int own = 1;\n{}",
            part(&format!("f{number}"), "own")
        );
        sandbox.write(&format!("m{number:02}.c"), &text);
    }
    let calls: String =
        (0..COUNT).map(|number| format!("int f{number}(void); sum += f{number}();\n")).collect();
    sandbox.write("main.c", &format!("int printf(const char *, ...); int main(void) {{ int sum = 0;\n{calls}printf(\"%d\", sum); }}"));
    sandbox.ok("clang -O2 -g -flto=thin -c *.c");
    sandbox
}

#[test]
fn merged_modules_behave_as_before_in_groups_that_edits_leave_alone() {
    let sandbox = many_modules();
    let link = format!("HONE_LTO_MERGE_MODULES=on hone link -- clang {LINK} m*.o -o out");
    let roles = || sandbox.ok("grep -v '^ ' .hone/*/*/plan.txt | grep bitcode | cut -d, -f1,3");
    let runs_as_unmerged = || {
        let look = "./$p; llvm-dwarfdump --debug-line $p | grep md5 | sort -u";
        assert_eq!(
            sandbox.ok(&format!("p=out; {look}")),
            sandbox.ok(&format!("clang {LINK} m*.o -o plain; p=plain; {look}"))
        );
    };
    let (backends, before) = (count(&sandbox.events(&link), "lto-codegen", "ran"), roles());
    assert!(
        (2..COUNT / 4).contains(&backends)
            && before.contains("root")
            && before.contains("absorbed by"),
        "{before}"
    );
    runs_as_unmerged();

    sandbox.edit("m07.c", "f7 ", "edited ");
    let events = sandbox.events(&format!("clang -O2 -g -flto=thin -c m07.c; {link}"));
    assert_eq!((count(&events, "lto-merge", "ran"), roles()), (1, before.clone()));
    assert!(!generated(&events).is_empty());
    runs_as_unmerged();

    sandbox.write("m07a.c", "int added(void) { return 1; }");
    let events = sandbox.events(&format!("clang -O2 -g -flto=thin -c m07a.c; {link}"));
    let others: String =
        roles().split_inclusive('\n').filter(|line| !line.starts_with("m07a")).collect();
    assert_eq!((count(&events, "lto-merge", "ran"), others), (1, before));
}

#[test]
fn whole_archives_are_merged_for_each_linker_and_a_group_that_conflicts_is_not() {
    let sandbox = many_modules();
    sandbox.ok("llvm-ar rc all.a m[0-9]*.o; cp m01.o m01again.o");
    for linker in ["lld", "bfd"] {
        let link = format!(
            "clang -O2 -flto=thin -fuse-ld={linker} main.o -Wl,--whole-archive all.a -Wl,--no-whole-archive"
        );
        let expected = sandbox.ok(&format!("{link}; ./a.out"));
        let events = sandbox.events(&format!("HONE_LTO_MERGE_MODULES=on hone link -- {link}"));
        assert!((2..COUNT / 2).contains(&count(&events, "lto-codegen", "ran")));
        assert_eq!(sandbox.ok("./a.out"), expected);
    }
    sandbox.fails(
        &format!("HONE_LTO_MERGE_MODULES=on hone link -- clang {LINK} m*.o"),
        &["duplicate symbol: f1", "m01again.o"],
    );
}
