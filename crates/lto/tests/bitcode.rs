//! The bitcode reader, on what Clang writes.
#![allow(clippy::unwrap_used)]

use hone_cc::Toolchain;
use hone_lto::bitcode::{Bitcode, ExportError};
use std::process::Command;

fn compiled(name: &str, flags: &[&str], text: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), text).unwrap();
    let mut clang = Command::new(Toolchain::find(None, &hone_os::environment()).unwrap().clang);
    clang.args(["-flto=thin", "-w", "-c", name, "-o", "-"]).args(flags).current_dir(&directory);
    let output = clang.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

#[test]
fn a_module_with_an_instruction_that_is_not_listed_has_no_fingerprints() {
    let funclet = "declare i32 @p(...)\ndefine void @f() personality ptr @p {\n\
        invoke void @f() to label %a unwind label %b\na: ret void\n\
        b: %c = cleanuppad within none []\ncleanupret from %c unwind to caller\n}";
    let bytes = compiled("a.ll", &[], funclet);
    assert_eq!(Bitcode::parse(&bytes).unwrap().exports(None), Err(ExportError::Unknown));
}

#[test]
fn a_flipped_bit_is_found_or_read_and_never_panics() {
    let source = "int table[4] = {1, 2}; int f(int x) { return x ? table[x & 3] + f(x - 1) : 0; }";
    let sound = compiled("a.c", &["-O2", "-g"], source);
    assert!(Bitcode::parse(&sound).unwrap().exports(None).is_ok());
    let is_found = |&at: &usize| {
        let mut bytes = sound.clone();
        bytes[at] ^= 1 << (at % 8);
        Bitcode::parse(&bytes).is_some_and(|file| {
            let (checksums, symbols, exports) =
                (file.checksums(), file.symbols(), file.exports(None));
            checksums.is_none() || symbols.is_none() || exports == Err(ExportError::Damaged)
        })
    };
    assert!((0..sound.len()).step_by(3).filter(is_found).count() > 10);
}
