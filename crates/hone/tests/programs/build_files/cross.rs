//! Building for other systems. Only Linux's programs are run.

use super::{printing, project};
use crate::sandbox::{LLVMS, Sandbox, count};

fn library_and_program(more: &str) -> Sandbox {
    let sandbox = project(&format!(
        "project('p', macos_deployment_target = '12.3')\nprint(target.os, target.arch, target.abi, toolchain().family)
inner = cc_library('inner', srcs = ['inner.c'], whole_archive = True)
lib = cc_library('lib', srcs = ['lib.c'], shared = True, version = '2.1', deps = [inner])
install(cc_test('app', srcs = ['main.c'], deps = [lib], {more}), lib)"
    ));
    sandbox
        .write("inner.c", "int inner(void) { return 40; }")
        .write("lib.c", "int lib(void) { return sizeof(long); }");
    sandbox.write("main.c", &printing("int lib(void), inner(void);", "lib() + inner()"));
    sandbox.with_llvm(&LLVMS[0]).with_zig()
}

#[test]
fn aarch64_runs_under_qemu() {
    let sandbox = library_and_program("stripped_copy = True");
    assert_eq!(
        sandbox.printed("hone run app --target aarch64-linux-gnu"),
        "linux aarch64 gnu clang\n48"
    );
    assert!(
        sandbox
            .ok("hone test --target arm64-linux; llvm-readelf -h hone-out/*/bin/app.stripped")
            .contains("AArch64")
    );
    sandbox.fails(
        "CC=gcc hone build --target riscv64-linux",
        &["builds for", "not for riscv64-linux-gnu"],
    );
    sandbox.fails("hone build --target amiga", &["ARCH-OS"]);
}

#[test]
fn zig_builds_for_this_machine_too() {
    let sandbox = library_and_program("");
    assert_eq!(
        sandbox
            .printed("export CC='zig cc'; hone build; hone run app")
            .split_once("gnu ")
            .unwrap()
            .1,
        "zig\n48"
    );
    assert_eq!(sandbox.ran("CC='zig cc' hone build"), "");
    sandbox.fails(
        "CC='zig cc' hone build --target aarch64-macos --lto thin",
        &["no link-time optimisation", "hint: leave out"],
    );
}

#[test]
fn macos_gets_dylibs_a_deployment_target_frameworks_and_a_dsym() {
    let sandbox = library_and_program(
        "separate_debug = True, stripped_copy = True, frameworks = ['Toy'], ldflags = [cmd_args(source_file('sdk'), format = '-F{}')]",
    );
    let stub = "--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\ninstall-name: '/Library/Toy.framework/Toy'\nexports:\n  - targets: [ arm64-macos ]\n    symbols: [ _toy ]\n...\n";
    sandbox.write("sdk/Toy.framework/Toy.tbd", stub).edit(
        "main.c",
        "int lib(void),",
        "int toy(void), (*used)(void) = toy, lib(void),",
    );
    assert_eq!(
        sandbox.printed("hone build -B o --target aarch64-macos; hone install -B o --prefix p"),
        "macos aarch64 none zig"
    );
    let headers = sandbox.ok("llvm-objdump --macho --all-headers p/bin/app; ls p/lib; llvm-dwarfdump --name main o/bin/app.dSYM");
    for expected in [
        "ARM64",
        "minos 12.3",
        "@rpath/liblib.2.dylib",
        "@loader_path/../lib",
        "Toy.framework",
        "liblib.dylib",
        "DW_TAG_subprogram",
    ] {
        assert!(headers.contains(expected), "{expected} in {headers}");
    }
    assert_eq!(sandbox.ran("hone build -B o"), "");
    sandbox.fails("hone run -B o app", &["cannot run programs for macOS"]);
}

#[test]
fn clang_builds_for_macos_with_an_sdk_and_stages_its_links() {
    let sandbox = library_and_program("separate_debug = True, linker_map = True");
    // Zig's copy of the system's headers and stubs serves as an SDK.
    let line = "zig=$(echo \"$(dirname \"$(readlink -f \"$(command -v python-zig)\")\")\"/../lib/*/site-packages/ziglang/lib/libc)
        mkdir -p sdk/usr/lib; ln -s \"$zig/darwin/libSystem.tbd\" sdk/usr/lib; ln -s \"$zig/include/any-macos-any\" sdk/usr/include
        SDKROOT=$PWD/sdk hone build -B o --target x86_64-macos --lto thin --mode release-debug";
    assert_eq!(count(&sandbox.events(line), "lto-link", "ran"), 2);
    let found = sandbox.ok("llvm-dwarfdump --name main o/bin/app.dSYM; llvm-objdump --macho --all-headers o/bin/app; cat o/bin/app.map");
    assert!(
        ["DW_TAG_subprogram", "minos 12.3", "# Arch: x86_64"].iter().all(|it| found.contains(it)),
        "{found}"
    );
}

#[test]
fn windows_gets_a_dll_beside_the_program_and_an_import_library() {
    let sandbox = library_and_program("");
    assert_eq!(
        sandbox.printed("CC='zig cc' hone install --target x86_64-windows-gnu --prefix p"),
        "windows x86_64 gnu zig"
    );
    assert_eq!(
        sandbox
            .ok("cd p; ls bin/* lib/*.a; llvm-objdump -p bin/app.exe | grep -o 'Name: lib.dll'")
            .replace('\n', " "),
        "bin/app.exe bin/lib.dll lib/libinner.a lib/liblib.dll.a Name: lib.dll "
    );
}

#[test]
fn a_tool_and_all_that_it_needs_are_built_for_this_machine() {
    let sandbox = project(
        "arch = cc_library('arch', srcs = ['arch.c', write_file('one.h', content = '1')], shared = True)
tool = cc_binary('tool', srcs = ['tool.c'], deps = [arch], default = False)
cc_binary('zipper', srcs = ['tool.c'], deps = [arch, pkg_config('zlib', host = True)], host = has_header('zlib.h', host = True))
made = genrule('made', tools = [tool], outs = ['made.h'], cmd = '$tool > $out')
cc_binary('app', srcs = ['main.c', made], deps = [arch])",
    );
    sandbox.write("arch.c", "int is_arm(void) {\n#ifdef __aarch64__\nreturn\n#include \"one.h\"\n;\n#endif\nreturn 0; }");
    sandbox
        .write("tool.c", &printing("int is_arm(void);", "is_arm()"))
        .write("main.c", &printing("int is_arm(void);", "10 * is_arm() +\n#include \"made.h\"\n"));
    let here = i32::from(std::env::consts::ARCH == "aarch64");
    assert_eq!(sandbox.ok("hone run app --target aarch64-linux"), format!("1{here}\n"));
    assert_eq!(sandbox.ok("hone run zipper --target aarch64-linux"), format!("{here}\n"));
    sandbox.edit("arch.c", "return 0", "return 5");
    assert_eq!(sandbox.ok("hone run app --target aarch64-linux"), format!("1{}\n", 5 - 4 * here));
}

#[test]
fn cmake_and_meson_projects_take_a_target_too() {
    let sandbox = Sandbox::new().with_current_generators().with_zig().with_llvm(&LLVMS[0]);
    sandbox.write("c/CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nenable_testing()\nadd_library(l ../l.c)\nadd_executable(app ../m.c)\ntarget_link_libraries(app l)\nadd_test(NAME t COMMAND app)");
    sandbox.write("m/meson.build", "project('p', 'c')\ntest('t', executable('app', '../m.c', link_with: static_library('l', '../l.c')))");
    sandbox.write("l.c", "int l;").write("m.c", &printing("extern int l;", "l"));
    for project in ["c", "m"] {
        let line = format!(
            "hone test -C {project} -B a{project} --target aarch64-linux >&2; hone run -B a{project} app; llvm-readelf -h a{project}/app"
        );
        assert!(
            matches!(sandbox.ok(&line), text if text.starts_with("0\n") && text.contains("AArch64"))
        );
        sandbox.ok(&format!("CC='zig cc' hone build -C {project} -B w{project} --target x86_64-windows; llvm-objdump -f w{project}/app.exe | grep coff"));
    }
}

#[test]
fn a_module_definition_file_limits_what_a_dll_exports() {
    let sandbox =
        project("cc_library('f', srcs = ['f.c', 'f.def', 'macros.def'], shared = True)").with_zig();
    sandbox
        .write("f.c", "int shown(void) { return 1; }\nint kept(void) { return 2; }\n")
        .write("f.def", "EXPORTS\r\nshown\r\n")
        .write("macros.def", "X(one, 1)\n")
        .ok("CC='zig cc' hone build --target x86_64-windows-gnu -B out");
    let exports = sandbox.ok(&format!(
        "'{}/llvm-readobj' --coff-exports out/bin/f.dll",
        crate::sandbox::LLVMS[0].display()
    ));
    assert!(exports.contains("Name: shown") && !exports.contains("Name: kept"), "{exports}");
}
