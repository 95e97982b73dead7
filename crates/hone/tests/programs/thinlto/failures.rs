//! What goes wrong in a staged link is said clearly, and leaves nothing that spoils the next one.

use super::{LINK, compiled};
use crate::sandbox::{LLVMS, Sandbox, count};

fn two_modules() -> Sandbox {
    let main = "int value(void); int main(void) { printf(\"%d\", value()); }";
    compiled(
        &LLVMS[0],
        &[
            ("main.c", "-flto=thin", main),
            ("value.c", "-flto=thin", "int value(void) { return 1; }"),
        ],
    )
}

fn link(inputs: &str) -> String {
    format!("hone link -- clang {LINK} {inputs} && ./a.out")
}

#[test]
fn undefined_and_duplicate_symbols_and_missing_inputs_are_named() {
    let sandbox = two_modules();
    sandbox.fails(&link("main.o"), &["undefined symbol: value", "main.c"]);
    sandbox.fails(
        &format!("cp value.o again.o; {}", link("main.o value.o again.o")),
        &["duplicate symbol: value", "again.o"],
    );
    sandbox.fails(&link("main.o value.o -lnowhere"), &["unable to find library -lnowhere"]);
    sandbox.fails(&link("main.o gone.o"), &["gone.o"]);
    sandbox.fails("hone link -- clang-0 main.o", &["clang-0", "not found"]);
    assert_eq!(sandbox.ok(&link("main.o value.o")), "1");
}

#[test]
fn damaged_bitcode_and_archives_are_named() {
    let sandbox = two_modules();
    sandbox
        .ok("head -c 700 value.o > cut.o; llvm-ar rc whole.a value.o; head -c 900 whole.a > cut.a");
    for file in ["cut.o", "cut.a"] {
        sandbox.fails(&link(&format!("main.o {file}")), &["error", file]);
    }
}

#[test]
fn damage_anywhere_in_a_module_is_named_or_does_no_harm() {
    let sandbox = two_modules();
    let sound = std::fs::read(sandbox.directory.join("value.o")).unwrap();
    let mut failures = 0;
    for start in (8..sound.len() - 8).step_by(sound.len() / 16) {
        let mut bytes = sound.clone();
        bytes[start..start + 8].fill(0xff);
        std::fs::write(sandbox.directory.join("spoilt.o"), bytes).unwrap();
        let output = sandbox.run(&format!("hone link -- clang {LINK} main.o spoilt.o"));
        let is_named =
            output.stderr.contains("spoilt.o") || output.stderr.contains("undefined symbol");
        assert!(output.status == 0 || is_named, "at {start}: {output:?}");
        failures += usize::from(output.status != 0);
    }
    assert!(failures > 8);
}

#[test]
fn bitcode_from_a_newer_llvm_is_named() {
    let (newest, oldest) = (&LLVMS[0], &LLVMS[LLVMS.len() - 1]);
    let sandbox = two_modules();
    assert_ne!(newest, oldest);
    let line = format!("hone link -- {}/clang {LINK} main.o value.o", oldest.display());
    sandbox.fails(&line, &["error", "main.o is bitcode from LLVM", "newer than this Clang"]);
}

#[test]
fn an_error_in_code_generation_fails_the_link_each_time() {
    let sandbox = compiled(
        &LLVMS[0],
        &[("main.c", "-flto=thin", "int main(void) { __asm__(\"nonsense\"); }")],
    );
    (0..2)
        .for_each(|_| sandbox.fails(&link("main.o"), &["nonsense", "Generating code for main.o"]));
}

#[test]
fn a_backends_warnings_are_shown_again_when_it_is_restored() {
    let sandbox = compiled(
        &LLVMS[0],
        &[(
            "main.c",
            "-flto=thin -Wframe-larger-than=8",
            "int main(void) { volatile char big[999] = {0}; return big[1]; }",
        )],
    );
    for result in ["ran", "restored"] {
        assert_eq!(
            count(
                &sandbox.events(&format!("rm -rf .hone; {{ {}; }} 2> said", link("main.o"))),
                "lto-codegen",
                result
            ),
            1
        );
        assert!(
            sandbox.read("said").contains("stack frame size"),
            "{result}: {}",
            sandbox.read("said")
        );
    }
    sandbox.fails(&link("main.o -Wl,--fatal-warnings"), &["stack frame size"]);
}

/// Clang's backend exits 0 and leaves an empty object when it cannot read an import. Here the
/// linker is a script that spoils the import once the thin link is over.
#[test]
fn a_backend_that_succeeds_without_output_is_a_failure_and_is_not_kept() {
    let sandbox = two_modules();
    sandbox.write(
        "ld.lld",
        "#!/bin/sh\nld.lld \"$@\" && llvm-as /dev/null -o .hone/*/modules/value.o-*.o\n",
    );
    sandbox.fails(
        &format!("chmod +x ld.lld; {}", link("--ld-path=./ld.lld main.o value.o")),
        &["left no output"],
    );
    assert!(!sandbox.exists("a.out"));
    assert_eq!(sandbox.ok(&link("main.o value.o")), "1");
}

#[test]
fn a_damaged_or_unusable_store_and_damaged_stages_cost_only_time() {
    let sandbox = two_modules();
    sandbox.ok(&link("main.o value.o"));
    let damage = "find \"$HONE_CACHE_DIR\" .hone/*/*/native .hone/*/modules -type f -exec sh -c 'printf junk | dd of=\"$0\" conv=notrunc 2>/dev/null' {} ';'";
    assert_eq!(sandbox.ok(&format!("{damage}; {}", link("main.o value.o"))), "1");
    let output =
        sandbox.run(&format!("rm -r .hone; HONE_CACHE_DIR=main.c {}", link("main.o value.o")));
    assert_eq!(
        (&output.stdout[..], output.stderr.matches("results are not kept").count()),
        ("1", 1),
        "{}",
        output.stderr
    );
}
