//! Finding a toolchain, and saying what to install.

use super::project;
use crate::sandbox::{LLVMS, Sandbox, count};

/// A directory `only` of scripts that each print a version.
fn with_programs(programs: &[(&str, &str)]) -> Sandbox {
    let sandbox = project(Sandbox::new(), "CMakeLists.txt");
    programs.iter().for_each(|(name, version)| {
        _ = sandbox.write(&format!("only/{name}"), &format!("#!/bin/sh\necho {version}\n"))
    });
    sandbox.ok("mkdir -p only; chmod -R +x only");
    sandbox
}

const BUILD: &str = "hone=$(command -v hone); PATH=$PWD/only \"$hone\" build --lto thin";

#[test]
fn a_missing_tool_is_named_with_its_package() {
    let clang = [("clang-21", "clang version 21.1.0"), ("clang++-21", "clang version 21.1.0")];
    let llvm = [("llvm-ar-21", ""), ("llvm-ranlib-21", "")];
    with_programs(&[]).fails(BUILD, &["found no Clang", "apt-get install clang-22 lld-22 llvm-22"]);
    with_programs(&clang).fails(BUILD, &["apt-get install lld-21 llvm-21"]);
    with_programs(
        &[clang, llvm, [("ld.lld", "LLD 14.0.6"), ("clang", "clang version 14.0.6")]].concat(),
    )
    .fails(BUILD, &["no ld.lld of that version", "install lld-21`"]);
    with_programs(&[&clang[..], &llvm, &[("ld.lld", "LLD 21.1.0")]].concat())
        .fails(BUILD, &["cmake is not on PATH", "apt-get install cmake"]);
}

#[test]
fn cc_is_heeded() {
    let sandbox = project(Sandbox::new(), "CMakeLists.txt");
    sandbox.write("main.c", "int core(void); int main(void) { return !core(); }");
    sandbox.fails("CC=gcc hone build --lto thin", &["ThinLTO needs Clang", "gcc"]);
    sandbox.fails("CC=nowhere hone build", &["nowhere was not found"]);
    sandbox.fails(
        &format!("CC={}clang CXX=g++ hone build --lto thin", LLVMS[0].display()),
        &["g++ is not"],
    );
    assert!(
        !sandbox
            .ok("CC=gcc hone run -B out app; readelf -p .comment out/bin/app")
            .contains("clang")
    );
    for llvm in LLVMS.iter() {
        let clang = llvm.join("clang").display().to_string();
        assert_eq!(
            count(
                &sandbox.events(&format!("CC={clang} hone run -B out --lto thin app")),
                "lto-link",
                "ran"
            ),
            1
        );
        sandbox
            .ok(&format!("readelf -p .comment out/bin/app | grep \"LLD $({clang} -dumpversion)\""));
    }
}
