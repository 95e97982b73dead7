//! Inputs and outputs that are found during the build.

use super::with_manifest;
use crate::sandbox::{LLVMS, Sandbox};

const VERSION: &str = "ninja_dyndep_version = 1\n";

#[test]
fn a_depfile_may_name_an_output_that_a_dyndep_file_declares() {
    for order in ["reader maker", "maker reader"] {
        let sandbox = with_manifest(
            "build dd: cat dd.in | in\nbuild maker: run in || dd\n  cmd = cp in extra; touch maker\n  dyndep = dd\n\
             build reader: run\n  cmd = cp extra reader; echo reader: extra > d\n  depfile = d\n  deps = gcc\n",
        );
        sandbox
            .write("dd.in", &format!("{VERSION}build maker | extra: dyndep\n"))
            .write("in", "1")
            .ok("hone-ninja maker; hone-ninja reader");
        sandbox.edit("in", "1", "2");
        assert_eq!(sandbox.ran(&format!("hone-ninja {order}")), "dd maker reader");
        assert_eq!((sandbox.read("reader"), sandbox.ran("hone-ninja")), ("2".into(), "".into()));
    }
}

#[test]
fn a_cycle_that_a_dyndep_file_closes_is_reported() {
    let sandbox = with_manifest(
        "build dd: cat dd.in\nbuild a: run || dd\n  cmd = touch a\n  dyndep = dd\nbuild b: cat a\n",
    );
    sandbox
        .write("dd.in", &format!("{VERSION}build a: dyndep | b\n"))
        .fails("hone-ninja", &["dependency cycle: b -> a -> b"]);
}

#[test]
fn a_wrong_dyndep_file_is_named() {
    let sandbox =
        with_manifest("build a: run || dd\n  cmd = touch a\n  dyndep = dd\nbuild b: cat a\n");
    for (text, expected) in [
        ("", "'a' not mentioned in its dyndep file 'dd'"),
        (
            "build a: dyndep\nbuild b: dyndep\n",
            "mentions output 'b' whose build statement does not have a dyndep binding",
        ),
        ("build a | b: dyndep\n", "multiple rules generate b"),
        ("build a: dyndep x\n", "dd:2: explicit inputs not supported\nbuild a: dyndep x\n"),
    ] {
        sandbox.write("dd", &format!("{VERSION}{text}")).fails("hone-ninja", &[expected]);
    }
}

#[test]
fn cxx_modules_build_under_a_current_cmake_and_can_swap_their_imports() {
    let sandbox = Sandbox::named("modules").with_llvm(&LLVMS[0]).with_current_generators();
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.28)\nproject(m CXX)\nset(CMAKE_CXX_STANDARD 20)\nadd_library(m)\n\
         target_sources(m PUBLIC FILE_SET CXX_MODULES FILES a.cppm b.cppm)\nadd_executable(app main.cpp)\ntarget_link_libraries(app m)\n",
    );
    sandbox.write(
        "main.cpp",
        "#include <cstdio>\nimport a;\nimport b;\nint main() { std::printf(\"%d %d\", a(), b()); }",
    );
    sandbox.write("a.cppm", "export module a; export constexpr int a() { return 1; }");
    sandbox.write(
        "b.cppm",
        "export module b;\nimport a;\nexport constexpr int b() { return a() + 10; }",
    );
    let run = "hone run -B out --lto thin app";
    assert_eq!((sandbox.ok(run), sandbox.ran(run)), ("1 11".into(), "".into()));

    sandbox.edit("a.cppm", "1", "2");
    assert_eq!((sandbox.ok(run), sandbox.ran(run)), ("2 12".into(), "".into()));

    sandbox.edit(
        "b.cppm",
        "import a;\nexport constexpr int b() { return a() + 10",
        "export constexpr int b() { return 20",
    );
    sandbox.edit(
        "a.cppm",
        " export constexpr int a() { return 2",
        "\nimport b;\nexport constexpr int a() { return b() + 3",
    );
    assert_eq!((sandbox.ok(run), sandbox.ran(run)), ("23 20".into(), "".into()));
}

#[test]
fn many_dyndep_files_each_wake_the_readers_of_their_outputs_and_what_follows() {
    let statements = |n| {
        format!(
            "build dd{n}: cat dd{n}.in | in\nbuild maker{n}: run in || dd{n}\n  cmd = cp in extra{n}; touch maker{n}\n  dyndep = dd{n}\n\
             build reader{n}: run\n  cmd = cp extra{n} reader{n}; echo reader{n}: extra{n} > d{n}\n  depfile = d{n}\n  deps = gcc\n"
        )
    };
    let all = |name: &str| (0..20).map(|n| format!(" {name}{n}")).collect::<String>();
    let sandbox = with_manifest(&format!(
        "{}build all: cat{} ||{}\n",
        (0..20).map(statements).collect::<String>(),
        all("reader"),
        all("dd")
    ));
    (0..20).for_each(|n| {
        _ = sandbox
            .write(&format!("dd{n}.in"), &format!("{VERSION}build maker{n} | extra{n}: dyndep\n"))
    });
    sandbox.write("in", "1").ok(&format!("hone-ninja{}; hone-ninja", all("maker")));
    sandbox.edit("in", "1", "2");
    assert_eq!(sandbox.ok("hone-ninja --quiet -j3; cat all"), "2".repeat(20));
}
