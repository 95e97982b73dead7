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
