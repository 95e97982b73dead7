//! `hone build` and its kin, on CMake and Meson projects.

mod defaults;
mod presets;
mod real;
mod testing;
mod toolchains;

use crate::sandbox::{LLVMS, Sandbox, count};

const CMAKE: &str = "\
cmake_minimum_required(VERSION 3.1)
project(demo C)
set(GREETING hello CACHE STRING \"\")
file(WRITE ${CMAKE_BINARY_DIR}/greeting.txt \"${GREETING} ${CMAKE_INSTALL_PREFIX}\")
add_library(core STATIC core.c)
add_executable(app main.c)
set_target_properties(app PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)
target_link_libraries(app core)
add_custom_command(TARGET app POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:app> copied)
enable_testing()
add_test(NAME passes COMMAND app)
add_test(NAME fails COMMAND false)
install(TARGETS app DESTINATION bin)
install(FILES ${CMAKE_BINARY_DIR}/greeting.txt DESTINATION share)
";

const MESON: &str = "\
project('demo', 'c')
configure_file(output: 'greeting.txt', input: 'greeting.in', install_dir: 'share',
  configuration: {'GREETING': get_option('GREETING'), 'PREFIX': get_option('prefix')})
core = static_library('core', 'core.c')
subdir('bin')
test('passes', app)
test('fails', find_program('false'))
";

const MAIN: &str = "\
#include <stdio.h>
#ifdef __SANITIZE_ADDRESS__
#define SANITISED
#elif defined __has_feature
#if __has_feature(address_sanitizer)
#define SANITISED
#endif
#endif
int core(void);
int main(int count, char **words) {
#ifdef __OPTIMIZE__
  printf(\"optimised \");
#endif
#ifdef EXTRA
  printf(\"extra \");
#endif
#ifdef SANITISED
  printf(\"sanitised \");
#endif
  printf(\"%d %s\", core(), count > 1 ? words[1] : \"-\");
  return count > 2 ? 7 : 0;
}
";

const THIN: &str = "--mode release --lto thin";

fn project(sandbox: Sandbox, build_file: &str) -> Sandbox {
    sandbox.write("main.c", MAIN).write("core.c", "int core(void) { return 1; }");
    if build_file == "meson.build" {
        sandbox
            .write("meson_options.txt", "option('GREETING', type: 'string', value: 'hello')")
            .write("greeting.in", "@GREETING@ @PREFIX@");
        sandbox.write(
            "bin/meson.build",
            "app = executable('app', '../main.c', link_with: core, install: true)",
        );
    }
    sandbox.write(build_file, if build_file == "meson.build" { MESON } else { CMAKE });
    sandbox
}

fn each_generator() -> impl Iterator<Item = (Sandbox, &'static str)> {
    ["CMakeLists.txt", "meson.build"].into_iter().map(|file| (project(Sandbox::new(), file), file))
}

#[test]
fn old_and_current_generators_build_with_staged_thinlto_and_regenerate() {
    let current = ["CMakeLists.txt", "meson.build"]
        .map(|file| (project(Sandbox::new().with_current_generators(), file), file));
    for (sandbox, file) in each_generator().chain(current) {
        let events = sandbox.events(&format!("hone build {THIN}"));
        assert_eq!(
            ["compile", "archive", "lto-codegen", "lto-link"]
                .map(|kind| count(&events, kind, "ran")),
            [2, 1, 2, 1],
            "{file}"
        );
        assert_eq!(sandbox.run(&format!("hone build {THIN}")).stderr, "hone: no work to do.\n");
        assert_eq!(sandbox.ok("hone-out/release-thin/bin/app"), "optimised 1 -");

        sandbox.edit(file, "core.c", "other.c");
        sandbox.write("other.c", "int core(void) { return 2; }");
        let events = sandbox.events("hone-ninja -C hone-out/release-thin");
        assert_eq!(
            ["regenerate", "compile", "lto-link"].map(|kind| count(&events, kind, "ran")),
            [1, 1, 1],
            "{file}"
        );
        assert_eq!(sandbox.ok(&format!("hone run {THIN} app")), "optimised 2 -");
        assert_eq!(sandbox.ran(&format!("hone build {THIN}")), "");
    }
}

#[test]
fn a_program_is_found_by_its_file_name_if_a_library_has_that_target() {
    let sandbox = Sandbox::new();
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(mark m.c)\n\
        add_executable(mark_exe m.c)\nset_target_properties(mark_exe PROPERTIES OUTPUT_NAME mark RUNTIME_OUTPUT_DIRECTORY bin)";
    sandbox.write("CMakeLists.txt", lists).write("m.c", "int main(void) { return 9; }");
    assert_eq!(sandbox.run("hone run mark").status, 9);
}

#[test]
fn run_test_install_and_clean_work() {
    for (sandbox, file) in each_generator() {
        let ran = sandbox.run("hone run app -- 'a b' --fail");
        assert_eq!((ran.status, &ran.stdout[..]), (7, "1 a b"), "{file}");
        sandbox.fails("hone run core", &["'core' is not a program"]);
        sandbox.fails("hone run ap", &["did you mean 'app'"]);
        sandbox.fails("hone build cor", &["did you mean 'core'"]);

        sandbox.fails("hone test", &["passes", "fails"]);
        for name in ["passes", "app"] {
            let report = sandbox.ok(&format!("hone test {name}"));
            assert!(report.contains("passes") && !report.contains("fails"), "{report}");
        }
        sandbox.fails("hone test pases", &["no test 'pases', did you mean 'passes'"]);

        assert_eq!(count(&sandbox.events("hone install --prefix 'in here'"), "compile", "ran"), 0);
        assert_eq!(sandbox.ok("'in here/bin/app'"), "1 -");
        assert_eq!(
            sandbox.read("in here/share/greeting.txt").trim(),
            format!("hello {}/in here", sandbox.directory.display())
        );

        sandbox.ok("hone clean");
        assert!(
            sandbox.exists("hone-out/default/bin") && !sandbox.exists("hone-out/default/bin/app")
        );
        assert_eq!(count(&sandbox.events("hone build core"), "compile", "restored"), 1);
    }
}

#[test]
fn a_build_directory_keeps_its_options_until_they_are_given_anew() {
    for (sandbox, file) in each_generator() {
        let greeting = || sandbox.read("out/greeting.txt");
        assert_eq!(
            sandbox.ok("hone run -B out --mode small -D 'GREETING=a \"$b\" é' app"),
            "optimised 1 -",
            "{file}"
        );
        assert!(greeting().starts_with("a \"$b\" é "), "{}", greeting());
        assert_eq!(sandbox.ran("cd /; hone build -B \"$OLDPWD/out\""), "");
        assert_eq!(
            sandbox.ok("CFLAGS=-DEXTRA hone run -B out --sanitize address,undefined app"),
            "optimised extra sanitised 1 -"
        );
        assert!(greeting().starts_with("a \"$b\" é "));
        assert_eq!(sandbox.ok("CFLAGS= hone run -B out --sanitize none --mode debug app"), "1 -");
        let ran = sandbox.ran("hone build -B out -DGREETING=new");
        assert_eq!(ran.trim_start_matches("check "), "configure");
        assert!(greeting().starts_with("new "));
    }
}

#[test]
fn each_failure_is_clear_and_the_build_after_the_mend_is_right() {
    for (sandbox, file) in each_generator() {
        let run = format!("hone run -B out {THIN} app");
        for (name, from, to, expected) in [
            (file, "core.c", "kore.c", &["kore.c", "could not configure"][..]),
            ("core.c", "return 1;", "return one;", &["core.c:1", "undeclared identifier 'one'"]),
            ("core.c", "int core(", "int kore(", &["undefined symbol: core"]),
            (file, "core.c", "kore.c", &["kore.c", "rebuilding 'build.ninja'"]),
            (
                "out/build.ninja",
                "\ndefault all",
                "\ndefault all $!",
                &["build.ninja:", "bad $-escape", "default all $!"],
            ),
        ] {
            sandbox.edit(name, from, to);
            sandbox.fails(&run, expected);
            sandbox.edit(name, to, from);
            assert_eq!(sandbox.ok(&run), "optimised 1 -", "{name}: {to}");
        }
    }
}

#[test]
fn thinlto_takes_effect_in_a_project_that_overwrites_cmakes_settings() {
    let sandbox = project(Sandbox::new(), "CMakeLists.txt");
    let settings = "set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)\nset(CMAKE_C_FLAGS -Wall)\nset(CMAKE_EXE_LINKER_FLAGS \"\")\nadd_library";
    sandbox.edit("CMakeLists.txt", "add_library", settings);
    let events = sandbox.events(&format!("hone build -B out {THIN} --sanitize address"));
    assert_eq!(
        (count(&events, "lto-codegen", "ran"), sandbox.ok("out/copied")),
        (2, "optimised sanitised 1 -".into())
    );
}

#[test]
fn thinlto_that_the_project_asks_for_is_staged_too() {
    let sandbox = project(Sandbox::new(), "CMakeLists.txt");
    let sandbox = sandbox.with_llvm(&LLVMS[0]);
    assert_eq!(
        count(&sandbox.events("CC=clang CFLAGS=-flto=thin hone build"), "lto-link", "ran"),
        1
    );
}

#[test]
fn presets_and_toolchain_files_reach_cmake() {
    let sandbox = project(Sandbox::new(), "CMakeLists.txt");
    sandbox.write("CMakePresets.json", r#"{"version": 3, "configurePresets": [{"name": "p", "generator": "Unix Makefiles", "cacheVariables": {"CMAKE_BUILD_TYPE": "Release"}}]}"#);
    assert_eq!(sandbox.ok("hone run --preset p --lto thin app"), "optimised 1 -");
    assert_eq!(
        sandbox
            .write("t.cmake", "add_compile_definitions(EXTRA)")
            .ok("hone run --lto thin --toolchain t.cmake app"),
        "extra 1 -"
    );
}

#[test]
fn a_directory_that_the_user_configured_is_built_as_it_is() {
    let sandbox = project(Sandbox::new(), "CMakeLists.txt");
    sandbox.write("main.c", "int main(void) { return 0; }").ok(
        "cmake -G Ninja -B out -DCMAKE_MAKE_PROGRAM=\"$(command -v real-ninja)\" -DGREETING=own",
    );
    sandbox.ok("hone run -B out bin/app");
    sandbox.fails("hone build -B out --lto thin", &["was not configured by hone"]);
    sandbox.fails(
        "mkdir other; cp CMakeLists.txt other; hone build -C other -B out",
        &["is the build directory of"],
    );
    assert!(sandbox.read("out/greeting.txt").starts_with("own"));
}

#[test]
fn a_plain_manifest_is_a_project_and_an_empty_directory_is_not() {
    let sandbox = Sandbox::new();
    sandbox.fails(
        "hone build",
        &["has no BUILD.hone, CMakeLists.txt, meson.build, build.ninja, configure or Makefile"],
    );
    sandbox.write("sub/build.ninja", "rule cp\n  command = cp /bin/pwd $out\nbuild where: cp\n");
    assert_eq!(sandbox.ok("hone run -C sub where").trim(), sandbox.directory.to_str().unwrap());
    sandbox.fails("hone build -C sub --mode release", &["cannot be configured"]);
    assert!(sandbox.ok("hone clean -C sub; ls sub").trim() == "build.ninja");
}

#[test]
fn a_copied_checkout_builds_its_own_sources() {
    for (sandbox, file) in each_generator() {
        sandbox
            .ok("hone build -B out --mode release; cp -a . ../copy; sed -i s/1/2/ ../copy/core.c");
        assert_eq!(sandbox.ok("cd ../copy; hone run -B out app"), "optimised 2 -", "{file}");
    }
}

#[test]
fn a_later_flag_beats_a_remembered_option() {
    for (sandbox, file) in each_generator() {
        let option =
            if file == "meson.build" { "buildtype=debug" } else { "CMAKE_BUILD_TYPE=Debug" };
        assert_eq!(
            sandbox
                .ok(&format!("hone build -B out -D {option}; hone run -B out --mode release app")),
            "optimised 1 -"
        );
    }
}

#[test]
fn installing_keeps_the_users_settings_and_forgets_the_old_prefix() {
    let sandbox = project(Sandbox::new(), "CMakeLists.txt");
    sandbox.edit("CMakeLists.txt", "install(TARGETS app DESTINATION bin)", "set(BIN ${CMAKE_INSTALL_PREFIX}/bin CACHE PATH \"\")\ninstall(TARGETS app DESTINATION ${BIN})");
    sandbox.ok("hone install -B out --prefix old; cmake -DGREETING=own out; hone install -B out --prefix new");
    assert!(
        sandbox.exists("new/bin/app") && sandbox.read("new/share/greeting.txt").starts_with("own ")
    );
}

#[test]
fn a_tests_program_is_built_even_if_nothing_else_wants_it() {
    let sandbox = project(Sandbox::new(), "CMakeLists.txt");
    sandbox.edit("CMakeLists.txt", "app main.c", "app EXCLUDE_FROM_ALL main.c");
    sandbox.ok("hone test passes");
}
