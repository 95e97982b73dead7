//! C++20 modules in `srcs`.

use super::project;
use crate::sandbox::Sandbox;

const BUILD: &str = "project('p')
base = cc_library('base', srcs = ['base.cc'], modules = True)
shapes = cc_library('shapes', srcs = glob('shapes/*'), private_deps = [base], shared = option.bool('shared', default = False))
cc_binary('app', srcs = ['main.cpp'], deps = [shapes])";

fn shapes() -> Sandbox {
    let sandbox = project(BUILD);
    sandbox
        .write("base.cc", "export module base;\nexport int one() { return 1; }\n")
        .write("shapes/a shape.cppm", "\u{feff}export module shapes;\r\nexport import :sides;\r\nexport int area();\r\n")
        .write("shapes/sides.cppm", "export module shapes:sides;\nexport inline constexpr int sides = 4;\n")
        .write("shapes/inner.cpp", "module shapes:inner;\nint ten() { return 10; }\n")
        .write("shapes/area.cpp", "module shapes;\nimport :inner;\n#if 1\nimport base;\n#else\nimport absent;\n#endif\nint area() { return ten() + one(); }\n")
        .write("main.cpp", "#include <stdio.h>\nimport shapes;\nauto text = R\"x(\nexport module shapes;\nimport \"a.proto\";\n)x\";\nint main() { printf(\"%d %d\\n\", sides, area()); }\n");
    sandbox
}

#[test]
fn modules_are_ordered_and_follow_edits_with_each_compiler_and_without_a_tracer() {
    for start in ["CC=gcc", "HONE_TRACE=off", "HONE_CACHE_PORTABLE=on", "true"] {
        let sandbox = shapes();
        let run = format!("export {}; hone run app", start.replace("true", "A=1"));
        assert_eq!(sandbox.ok(&run), "4 11\n", "{start}");
        assert_eq!(sandbox.ran_of("compile", &run), [""; 0], "{start}");
        // The object of the partition stays the same, and only its interface changes.
        sandbox.edit("shapes/sides.cppm", "4", "5");
        assert_eq!(sandbox.ok(&run), "5 11\n", "{start}");
        sandbox.write("shapes/zero.cppm", "export module zero;\nexport int zero() { return 0; }\n");
        sandbox.ok("rm hone-out/*/gen/shapes/obj/shapes/sides.cppm.?cm");
        sandbox.edit("base.cc", "return 1", "return 2");
        sandbox.edit("main.cpp", "import shapes;", "import shapes;\nimport zero;");
        assert_eq!(sandbox.ok(&run), "5 12\n", "{start}");
    }
}

#[test]
fn modules_are_restored_listed_for_editors_and_linked_with_thin_lto() {
    let sandbox = shapes();
    let run = "hone run app -B out --mode release --lto thin -D shared=true";
    assert_eq!(sandbox.ok(run), "4 11\n");
    assert!(sandbox.read("out/compile_commands.json").contains("sides.cppm"));
    assert_eq!(sandbox.ran_of("compile", &format!("hone clean -B out; {run}")), [""; 0]);
    sandbox.edit("main.cpp", "sides,", "sides + 1,");
    assert_eq!(sandbox.ran_of("compile", run), ["gen/app/obj/main.cpp.o"]);
}

#[test]
fn a_cycle_a_twin_and_a_header_unit_are_named() {
    let sandbox = project("cc_library('m', srcs = glob('*.cppm'))");
    sandbox
        .write("a.cppm", "export module a;\nimport b;\n")
        .write("b.cppm", "export module b; import c;\n")
        .write("c.cppm", "export module c;\nimport a;\n");
    sandbox.fails(
        "hone build",
        &["in a cycle", "a (a.cppm) imports b", "b (b.cppm) imports c", "c (c.cppm) imports a"],
    );
    sandbox.write("c.cppm", "export module b;\n");
    sandbox.fails("hone build", &["both b.cppm and c.cppm provide the module b"]);
    sandbox.write("c.cppm", "export module c;\nimport d;\n");
    sandbox.fails("hone build", &["c.cppm", "'d' not found"]);
    sandbox.write("c.cppm", "export module c;\nimport <vector>;\n");
    sandbox.fails("hone build", &["c.cppm", "vector"]);
    sandbox.write("c.cppm", "export module c;\n").ok("hone build");
}

#[test]
fn an_installed_module_is_imported_by_a_cmake_project() {
    let sandbox = project(
        "project('m', version = '1.0', defines = {'N': 7})\ninstall(cc_library('m', srcs = ['m.cppm'], public_headers = ['m.cppm']))",
    );
    let sandbox = sandbox.with_llvm(&crate::sandbox::LLVMS[0]).with_current_generators();
    sandbox
        .write("m.cppm", "export module m;\nexport constexpr int m() { return N; }\n")
        .write("user/main.cpp", "import m;\nint main() { return m() != 7; }\n")
        .write(
            "user/CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.28)\nproject(u CXX)\nset(CMAKE_CXX_STANDARD 20)\nfind_package(m REQUIRED)\n\
             add_executable(u main.cpp)\ntarget_link_libraries(u m::m)\n",
        );
    sandbox.ok(
        "hone install --prefix p && CXX=clang++ hone run -C user u -D CMAKE_PREFIX_PATH=\"$PWD/p\"",
    );
}
