//! With no options, hone leaves what the generator and Ninja leave.

use super::THIN;
use crate::sandbox::{LLVMS, REPOSITORY, Sandbox, count};

const START: &str = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\n";
const EMPTY_MAIN: &str = "int main(void) {\n  return 0;\n}\n";
const CMAKE: &str = "cmake -G Ninja -DCMAKE_MAKE_PROGRAM=\"$(command -v real-ninja)\"";

fn cmake(rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("CMakeLists.txt", &format!("{START}{rest}\n")).write("src/a.c", EMPTY_MAIN);
    sandbox
}

fn real_projects_are_the_same(compilers: &str) {
    let programs = "--programs \"$(dirname \"$(command -v hone)\")\"";
    let sandbox = Sandbox::named("plain").with_llvm(&LLVMS[0]);
    sandbox.ok(&format!(
        "{compilers} python3 -B '{REPOSITORY}/scripts/same-build.d/check.py' {programs} zlib inih"
    ));
}

#[test]
fn real_projects_are_the_same_with_gcc() {
    real_projects_are_the_same("");
}

#[test]
fn real_projects_are_the_same_with_clang() {
    real_projects_are_the_same("CC=clang CXX=clang++");
}

#[test]
fn the_project_chooses_the_compiler_the_build_type_and_the_run_paths() {
    let sandbox = cmake(
        "if(NOT CMAKE_BUILD_TYPE)\n  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING \"\" FORCE)\nendif()\n\
         add_library(core SHARED core.c)\nadd_executable(app src/a.c)\ntarget_link_libraries(app core)",
    );
    let meson = "project('p', 'c', default_options: ['buildtype=minsize'])\nexecutable('app', 'src/a.c', link_with: shared_library('core', 'core.c'))";
    sandbox
        .write("meson.build", meson)
        .write("core.c", "const char *core(void) { return __FILE__; }");
    // Through a link, which CMake keeps in the paths that it writes.
    let enter = "ln -sfn \"$PWD\" ../link; cd ../link";
    for (theirs, ours) in [
        (&format!("{CMAKE} -B out")[..], ""),
        ("NINJA=real-ninja meson setup out", "--generator meson"),
    ] {
        sandbox.ok(&format!("{enter}; {theirs}; real-ninja -C out; rm -rf kept; mv out kept; hone build -B out {ours}"));
        sandbox.ok("cmp out/app kept/app; cmp out/libcore.so kept/libcore.so");
        assert_eq!(sandbox.ok("find out -type l -xtype d; rm -r out"), "");
    }
}

#[test]
fn cmakes_own_variables_choose_a_configuration() {
    let sandbox = cmake("add_executable(app src/a.c)");
    sandbox.write("tools.cmake", "set(CMAKE_C_FLAGS_INIT -DFROM_THE_FILE)");
    let commands = |variables: &str| {
        sandbox.ok(&format!("{variables} hone build -B out; cat out/compile_commands.json"))
    };
    assert!(commands("CMAKE_BUILD_TYPE=Release").contains(" -O3 "));
    let text = commands("CMAKE_BUILD_TYPE=MinSizeRel CMAKE_TOOLCHAIN_FILE=\"$PWD/tools.cmake\"");
    assert!(text.contains(" -Os ") && text.contains("FROM_THE_FILE"), "{text}");
    assert_eq!(commands(""), text);
    sandbox.edit("tools.cmake", "FROM_THE_FILE", "EDITED");
    assert!(commands("").contains("-DEDITED"));
    sandbox.ok("CMAKE_BUILD_TYPE=Debug hone build; CC=gcc hone build -D WITH_X=ON");
    assert_eq!(sandbox.ok("ls hone-out"), "debug\ndefault-gcc-WITH_X_ON\n");
}

#[test]
fn thinltos_flags_reach_no_other_compiler() {
    let sandbox = cmake(
        "enable_language(Fortran)\nadd_library(half half.f90)\nadd_executable(app src/a.c)\n\
        target_link_libraries(app half)\nadd_executable(other other.f90 helper.c)",
    );
    let meson = "project('p', 'c', 'fortran')\nexecutable('app', 'src/a.c', link_with: static_library('half', 'half.f90'))\n\
        executable('other', 'other.f90', 'helper.c', link_language: 'fortran')";
    sandbox
        .write("meson.build", meson)
        .write("half.f90", "subroutine half() bind(c)\nend subroutine\n")
        .write("other.f90", "program other\ncall helper()\nend program\n")
        .write("helper.c", "void helper_(void) {}")
        .write("src/a.c", "void half(void); int main(void) { half(); }");
    for generator in ["cmake", "meson"] {
        sandbox.ok(&format!("hone build -B {generator} --generator {generator} {THIN}; {generator}/app; {generator}/other"));
        sandbox.ok(&format!("readelf -p .comment {generator}/app | grep LLD"));
        let commands = sandbox
            .ok(&format!("hone-ninja -C {generator} -t commands | grep -E 'bin/(gfortran|f95) |^(ccache )?gfortran '"));
        assert!(!commands.contains("lld") && !commands.contains("=thin"), "{commands}");
    }

    sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_C_COMPILER gcc)\nproject(p C)\nadd_executable(app helper.c main.c)");
    let said = sandbox.write("main.c", EMPTY_MAIN).run(&format!("hone build -B own {THIN}")).stderr;
    assert!(said.contains("without -flto=thin") && sandbox.exists("own/app"), "{said}");
    assert!(!["lld", "-flto"].iter().any(|it| sandbox.read("own/build.ninja").contains(it)));
}

#[test]
fn a_sanitizer_that_gcc_lacks_gets_clang() {
    let sandbox = cmake("enable_language(Fortran)\nadd_executable(app src/a.c)");
    for (sanitizer, is_clang) in [("undefined", false), ("implicit-conversion", true)] {
        let comment = sandbox.ok(&format!(
            "hone run -B out --sanitize {sanitizer} app; readelf -p .comment out/app"
        ));
        assert_eq!(comment.contains("clang"), is_clang, "{comment}");
    }
}

#[test]
fn an_external_project_is_built_by_hone_and_cached() {
    let sandbox = cmake(
        "include(ExternalProject)\nExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR}/src BINARY_DIR inner INSTALL_COMMAND \"\")",
    );
    sandbox.write("src/CMakeLists.txt", &format!("{START}add_executable(app a.c)"));
    let app =
        |line: &str| sandbox.events(line).into_iter().find(|it| it.output == "app").unwrap().result;
    assert_eq!(
        [app("hone build -B out"), app("rm -r out; hone build -B out")],
        ["ran", "restored"]
    );
}

#[test]
fn a_subdirectory_belongs_to_the_project_that_adds_it() {
    let sandbox = cmake(
        "add_subdirectory(src)\nadd_subdirectory(\"${CMAKE_CURRENT_SOURCE_DIR}/parts/named\")\n# add_subdirectory(example)\nforeach(it looped)\n  add_subdirectory(${it})\nendforeach()",
    );
    sandbox.write("src/CMakeLists.txt", "add_executable(app a.c)").write("src/deep/x.h", "");
    sandbox
        .write("parts/named/CMakeLists.txt", "project(named C)")
        .write("example/CMakeLists.txt", START);
    sandbox.write("m/meson.build", "project('m')\nsubdir('in')").write("m/in/meson.build", "");
    sandbox.write("h/BUILD.hone", "project('h')\nsubdirectory('in')").write("h/in/BUILD.hone", "");
    sandbox.write("looped/CMakeLists.txt", "project(looped C)");
    sandbox
        .ok("for it in looped src src/deep parts/named example m/in h/in; do (cd $it; hone build); done");
    assert_eq!(
        sandbox.ok("find . -name hone-out | sort"),
        "./example/hone-out\n./h/hone-out\n./hone-out\n./m/hone-out\n"
    );
}

#[test]
fn clangd_and_gdb_need_no_set_up_and_git_sees_no_change() {
    let sandbox = Sandbox::new().with_llvm(&LLVMS[0]);
    let lists = format!(
        "{START}add_executable(app ../src/a.c)\ntarget_compile_definitions(app PRIVATE ANSWER=0)"
    );
    sandbox
        .write("cmake/CMakeLists.txt", &lists)
        .write("src/a.c", &EMPTY_MAIN.replace('0', "ANSWER"));
    sandbox.ok("git init -q; git add .; cd cmake; hone build --mode debug");
    assert_eq!(sandbox.ok("clangd --check=src/a.c; git ls-files --others --exclude-standard"), "");
    let line = "top=$PWD; cd /; gdb -q -nx -batch -ex \"break '$top/src/a.c':2\" -ex run \"$top/cmake/hone-out/debug/app\"";
    assert!(sandbox.ok(line).contains("Breakpoint 1, main"));

    let theirs =
        "ln -sf build/compile_commands.json .; hone build -C cmake; readlink compile_commands.json";
    assert_eq!(sandbox.ok(theirs), "build/compile_commands.json\n");
    let copy = "\nadd_custom_target(db ALL cp ${CMAKE_BINARY_DIR}/compile_commands.json ${CMAKE_SOURCE_DIR}/..)";
    sandbox
        .write("cmake/CMakeLists.txt", &(lists + copy))
        .ok("rm -r compile_commands.json cmake/hone-out; hone build -C cmake");
}

#[test]
fn module_interfaces_are_restored_after_a_clean() {
    let sandbox = Sandbox::named("plain").with_llvm(&LLVMS[0]).with_current_generators();
    let lists = "cmake_minimum_required(VERSION 3.28)\nproject(p CXX)\nset(CMAKE_CXX_STANDARD 20)\nadd_executable(app main.cc)\n\
        target_sources(app PRIVATE FILE_SET CXX_MODULES FILES a.cppm b.cppm)";
    sandbox
        .write("CMakeLists.txt", lists)
        .write("a.cppm", "export module a;\nexport int f() { return 1; }\n")
        .write("b.cppm", "export module b;\nimport a;\nexport int g() { return f(); }\n")
        .write("main.cc", "import b;\nint main() { return g() - 1; }\n");
    let events = sandbox.events("CXX=clang++ hone build -B out >&2; hone clean -B out; : >\"$HONE_EVENTS\"; hone build -B out");
    assert_eq!((count(&events, "compile", "restored"), count(&events, "compile", "ran")), (3, 0));
    sandbox.edit("main.cc", "- 1", "- g()");
    sandbox.ok("hone run -B out app");
}

#[test]
fn a_directory_of_the_first_release_keeps_its_compiler_and_options_and_loses_its_link() {
    let sandbox = cmake("add_executable(app src/a.c)\nfile(WRITE ${CMAKE_BINARY_DIR}/said \"${WORD} ${CMAKE_BUILD_TYPE}\")").with_llvm(&LLVMS[0]);
    let (here, ninja) = (sandbox.directory.display(), env!("CARGO_BIN_EXE_hone-ninja"));
    let clang = LLVMS[0].join("clang").display().to_string();
    let record = format!(
        r#"{{"version": 1, "source": "{here}", "build": "{here}/out", "programs": ["{ninja}", "{clang}"], "complete": true,
        "configuration": {{"mode": "debug", "lto": null, "sanitizers": null, "target": null, "defines": {{"WORD": "old"}}, "generator": null,
        "generator_arguments": [], "packages": [], "preset": null, "toolchain_file": null, "cache_file": null, "cross_files": [],
        "native_files": [], "variables": {{}}, "prefix": null, "profile": null}}}}"#
    );
    sandbox.ok(&format!("CC=clang cmake -G Ninja -B out -DCMAKE_MAKE_PROGRAM='{ninja}' -DCMAKE_BUILD_TYPE=Debug -DWORD=old"));
    sandbox
        .write("out/.hone/configuration.json", &record)
        .write("out/.ninja_hone_checkout", "../.");
    let comment = sandbox.ok(
        "ln -s ../.. out/.hone/src; hone run -B out -D OTHER=1 app; readelf -p .comment out/app",
    );
    assert!(comment.contains("clang") && !sandbox.exists("out/.hone/src"), "{comment}");
    assert!(
        sandbox
            .ok("hone run -B out -D CMAKE_C_STANDARD=11 app; readelf -p .comment out/app")
            .contains("LLD")
    );
    assert_eq!(sandbox.read("out/said"), "old Debug");
}

#[test]
fn a_prefix_that_the_project_would_ignore_is_refused() {
    let sandbox = cmake("add_subdirectory(sub)");
    let lists = "install(FILES CMakeLists.txt DESTINATION ${CMAKE_INSTALL_PREFIX}/share)";
    sandbox.write("sub/CMakeLists.txt", lists);
    sandbox.ok("cmake -G Ninja -B out -DCMAKE_INSTALL_PREFIX=\"$PWD/old\"");
    sandbox.fails("hone install -B out --prefix new", &["would still install there"]);
    assert!(!sandbox.exists("old"));
    sandbox.ok("hone install -B out --prefix old; test -f old/share/CMakeLists.txt");
}

#[test]
fn a_file_that_changed_within_a_second_is_installed_again() {
    let sandbox = cmake("install(FILES data DESTINATION .)");
    for word in ["old", "new"] {
        let line = "touch -d 2020-01-01 data; hone install --prefix p >&2; cat p/data";
        assert_eq!(sandbox.write("data", word).ok(line), word);
    }
}

#[test]
fn a_copy_of_a_directory_that_cmake_configured_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("a/CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)");
    sandbox.ok("cmake -G Ninja -S a -B a/out; cp -a a b; cd a; hone build -B out");
    sandbox.fails("cd b; hone build -B out", &["is a copy of"]);
}
