//! Many links in one build, and what each leaves for a person to read.

use super::{LINK, MEMBERS, THIN, compiled, generated, mixture};
use crate::sandbox::{LLVMS, Sandbox, count};

/// Each program has the same library, which is the same to each because it exports everything.
fn programs(mains: &[(&str, &str)]) -> Sandbox {
    let library = "volatile int v; __attribute__((noinline)) int library(void) { return v; }";
    let sources =
        mains.iter().map(|&(name, text)| (name, THIN, text)).chain([("library.c", THIN, library)]);
    let sandbox = compiled(&LLVMS[0], &sources.collect::<Vec<_>>());
    let edges: String = mains
        .iter()
        .map(|(name, _)| format!("build {0}: link {0}.o lib.a\n", &name[..1]))
        .collect();
    sandbox.write(
        "build.ninja",
        &format!("rule link\n  command = clang {LINK} -rdynamic $in -o $out\n{edges}"),
    );
    sandbox.ok("llvm-ar rc lib.a library.o");
    sandbox
}

const MAIN: &str = "int library(void); int main(void) { return library(); }";

#[test]
fn links_that_run_at_once_do_identical_work_once() {
    for cache in ["on", "off"] {
        let sandbox = programs(&["a.c", "b.c", "c.c", "d.c"].map(|name| (name, MAIN)));
        let events =
            sandbox.events(&format!("HONE_CACHE={cache} hone-ninja -j16; ./a; ./b; ./c; ./d"));
        assert_eq!(generated(&events), "a.o b.o c.o d.o library.o");
        assert_eq!(
            (count(&events, "lto-codegen", "restored"), count(&events, "lto-import", "ran")),
            (3, 5)
        );
        assert_eq!(sandbox.ok("ls .hone/stages/modules | wc -l").trim(), "5");
    }
}

#[test]
fn a_link_that_fails_holds_up_none_that_shares_work_with_it() {
    let bad = "int library(void); int main(void) { __asm__(\"nonsense\"); return library(); }";
    let sandbox = programs(&[("a.c", bad), ("b.c", MAIN), ("c.c", bad), ("d.c", MAIN)]);
    for jobs in [1, 2, 16] {
        sandbox.fails(
            &format!("HONE_CACHE=off hone-ninja -k0 -j{jobs}"),
            &["FAILED: [code=1] a", "FAILED: [code=1] c"],
        );
        sandbox.ok("./b; ./d; rm -r b d .hone");
    }
}

#[test]
fn links_that_import_different_things_from_one_module_each_go_by_their_own() {
    let user = |name: &str| format!("int {name}(void); int main(void) {{ return {name}() - 1; }}");
    let sandbox = programs(&[("a.c", &user("one")), ("b.c", &user("two"))]);
    let build = |two: u32| {
        let text = format!("int one(void) {{ return 1; }} int two(void) {{ return {two}; }}");
        sandbox.write("library.c", &text);
        sandbox.events(&format!(
            "clang -O2 {THIN} -c library.c; llvm-ar rc lib.a library.o; hone-ninja"
        ))
    };
    build(2);
    assert_eq!(generated(&build(1)), "b.o library.o");
    sandbox
        .ok("./a; ./b; test $(cat .hone/stages/*/plan.txt | grep -c 'the definitions that') = 4");
}

#[test]
fn a_module_that_changes_during_a_build_leaves_an_earlier_links_copy_alone() {
    let sandbox = super::sandbox();
    sandbox.write("stamp.c", "int main(void) { return VALUE; }").write(
        "build.ninja",
        &format!(
            "rule link\n  command = clang -flto=thin -DVALUE=$value -c stamp.c && clang {LINK} stamp.o -o $out\n\
             build a: link\n  value = 0\nbuild b: link || a\n  value = 1\n"
        ),
    );
    sandbox.ok("hone-ninja; ! ./b || exit 1; sh .hone/stages/a-*/replay.sh; ./a");
}

#[test]
fn the_files_of_a_module_go_when_no_link_has_it_any_more() {
    let sandbox = programs(&[("a.c", MAIN), ("b.c", MAIN)]);
    sandbox.write("extra.c", "int extra(void) { return 1; }");
    sandbox
        .ok(&format!("clang -g {THIN} -c extra.c; sed -i 's/ lib.a/ extra.o lib.a/' build.ninja"));
    let places = || {
        sandbox.ok("hone-ninja >/dev/null; cd .hone/stages; find . -name 'extra*' | cut -c3 | sort -u | xargs")
    };
    assert_eq!(places(), "a b m\n");
    sandbox.edit("build.ninja", "a.o extra.o", "a.o");
    assert_eq!(places(), "b m\n");
    sandbox.edit("build.ninja", "b.o extra.o", "b.o");
    assert_eq!(places(), "\n");
    assert!(sandbox.events("hone-ninja; sh .hone/stages/a-*/replay.sh").is_empty());
}

#[test]
fn the_plan_tells_of_each_module_and_the_commands_can_be_replayed() {
    let sandbox = mixture(&LLVMS[0]);
    sandbox
        .ok(&format!("llvm-ar rc lib.a {MEMBERS}; hone link -- clang {LINK} main.o lib.a -o out"));
    let plan = sandbox.ok("grep -v ^/ .hone/*/*/plan.txt | sed 's/, cached by.*//'");
    let expected = "\
main.o: bitcode, loaded, standalone
  imports from lib.a(thin.o)
lib.a(deep.o): bitcode, loaded, standalone
lib.a(idle thin.o): bitcode, not loaded
lib.a(thin.o): bitcode, loaded, standalone
lib.a(idle_native.o): native, not loaded
lib.a(regular.o): bitcode, loaded, regular LTO
lib.a(native.o): native, loaded
";
    assert_eq!(plan, expected);
    sandbox.ok("mv out staged; rm -r .hone/*/*/index .hone/*/*/native/*; sh .hone/*/*/replay.sh; cmp out staged");
}

#[test]
fn the_files_of_the_stages_are_the_same_in_another_checkout() {
    let sandbox = programs(&[("a.c", MAIN)]);
    sandbox.ok("mkdir one two; for d in one two; do cp *.o *.a build.ninja $d; HONE_CACHE=off hone-ninja -C $d; done");
    sandbox.ok("diff -r -x clang-libraries.txt one/.hone/stages two/.hone/stages; cmp one/a two/a");
}
