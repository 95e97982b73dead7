//! CMake's presets, and the defaults and presets of `hone.toml`.

use super::{MAIN, each_generator};
use crate::sandbox::{LLVMS, Sandbox};

const LISTS: &str = "\
cmake_minimum_required(VERSION 3.21)
project(p C)
add_executable(app main.c core.c)
target_compile_definitions(app PRIVATE N=${N})
add_custom_target(say COMMAND sh -c \"printenv WORD >said\" VERBATIM)
enable_testing()
add_test(NAME word COMMAND sh -c \"printenv WORD >tested\")
add_test(NAME slow COMMAND false)
set_tests_properties(slow PROPERTIES LABELS slow)
";

const BASE: &str = "\u{feff}{\"version\": 4, \"configurePresets\": [{\"name\": \"base\", \"hidden\": true, \"generator\": \"Unix Makefiles\",\r\n\
    \"binaryDir\": \"${sourceDir}/build/${presetName}\", \"cacheVariables\": {\"N\": \"1\"}, \"environment\": {\"WORD\": \"$penv{WORD}+$env{PART}\", \"PART\": \"base\"}}]}";

const PRESETS: &str = r#"{"version": 4, "include": ["cmake/base.json"],
"configurePresets": [{"name": "dev", "inherits": "base", "environment": {"PART": "dev"}},
  {"name": "multi", "inherits": "base", "generator": "Ninja Multi-Config"}],
"buildPresets": [{"name": "talk", "configurePreset": "dev", "targets": "say", "environment": {"PART": "talk"}},
  {"name": "never", "configurePreset": "dev", "condition": false},
  {"name": "fast", "configurePreset": "multi", "configuration": "Release"}],
"testPresets": [{"name": "quick", "configurePreset": "dev", "environment": {"PART": "test"}, "filter": {"exclude": {"label": "slow"}}},
  {"name": "fast", "inherits": "quick", "configurePreset": "multi", "configuration": "Release"}]}"#;

fn project(sandbox: Sandbox) -> Sandbox {
    sandbox
        .write("CMakeLists.txt", LISTS)
        .write("CMakePresets.json", PRESETS)
        .write("cmake/base.json", BASE);
    sandbox.write("main.c", MAIN).write("core.c", "int core(void) { return N; }");
    sandbox.with_variables([("WORD", "mine".into())])
}

fn with_each_cmake() -> [Sandbox; 2] {
    [Sandbox::new(), Sandbox::new().with_current_generators()].map(project)
}

#[test]
fn each_kind_of_preset_gives_its_directory_its_variables_and_its_choices() {
    for sandbox in with_each_cmake() {
        assert_eq!(sandbox.ok("hone build --preset talk; cat build/dev/said"), "mine+talk\n");
        assert!(!sandbox.exists("build/dev/app") && !sandbox.exists("hone-out"));
        assert_eq!(sandbox.ok("hone build -B build/dev say; cat build/dev/said"), "mine+dev\n");
        assert_eq!(sandbox.ok("hone test --preset quick >&2; cat build/dev/tested"), "mine+test\n");
        assert_eq!(sandbox.ok("hone test --preset quick --list"), "word\n");
        sandbox.fails("hone test --preset quick slow", &["no test is left"]);
        sandbox.fails("hone build --preset never", &["condition", "does not hold"]);
        sandbox.fails("hone build --preset base", &["no preset 'base'", "dev, fast, multi"]);

        // Another build of the preset leaves its directory alone.
        assert_eq!(
            sandbox
                .ok("hone test --preset quick --mode release >&2; cat hone-out/dev-release/tested"),
            "mine+test\n"
        );
    }
}

#[test]
fn an_edit_of_any_file_of_presets_configures_again() {
    let sandbox = project(Sandbox::new());
    assert_eq!(sandbox.ok("hone run --preset dev app"), "1 -");
    sandbox.edit("cmake/base.json", "\"N\": \"1\"", "\"N\": \"2\", \"CMAKE_C_FLAGS\": \"-DEXTRA\"");
    assert_eq!(sandbox.ok("hone run --preset dev app"), "extra 2 -");
    sandbox.edit("cmake/base.json", ", \"CMAKE_C_FLAGS\": \"-DEXTRA\"", "");
    assert_eq!(sandbox.ok("hone run -B build/dev app"), "2 -");
    assert_eq!(sandbox.run("hone build --preset dev").stderr, "hone: no work to do.\n");

    sandbox.ok("rm -r build; cmake --preset dev -G Ninja -DCMAKE_MAKE_PROGRAM=\"$(command -v real-ninja)\" -DCMAKE_C_FLAGS=-DEXTRA");
    sandbox.edit("cmake/base.json", "Unix Makefiles", "Ninja");
    sandbox.edit("cmake/base.json", "\"N\": \"2\"", "\"N\": \"3\"");
    assert_eq!(sandbox.ok("hone build --preset dev; build/dev/app"), "extra 3 -");
    sandbox
        .write("cmake/base.json", "{")
        .fails("hone build --preset dev", &["cmake/base.json", "line 1"]);
}

#[test]
fn a_presets_directory_has_that_presets_build_whatever_was_there() {
    let sandbox = project(Sandbox::new());
    let preset = |name: &str, n: u32| {
        format!(
            r#"{{"name": "{name}", "generator": "Ninja", "binaryDir": "out", "cacheVariables": {{"N": "{n}"}}, "environment": {{"PATH": "/nowhere:$penv{{PATH}}"}}}}"#
        )
    };
    sandbox.write(
        "CMakePresets.json",
        &format!(
            r#"{{"version": 3, "configurePresets": [{}, {}]}}"#,
            preset("one", 1),
            preset("two", 2)
        ),
    );
    let theirs = "cmake --preset one -DCMAKE_MAKE_PROGRAM=\"$(command -v real-ninja)\" >&2";
    for start in [theirs, "rm -r out; CFLAGS=-DEXTRA hone build --preset two"] {
        for before in [start, theirs] {
            assert_eq!(
                sandbox.ok(&format!("{before}; hone build --preset two; out/app")),
                "2 -",
                "{before}"
            );
        }
    }
    assert_eq!(
        sandbox.run("PATH=$PATH:/more hone build --preset two").stderr,
        "hone: no work to do.\n"
    );
    sandbox.ok("hone clean; test ! -e out/app; rm -r out; cmake --preset one -G 'Unix Makefiles'; hone build --preset one; hone-out/one/app");
}

#[test]
fn options_win_over_a_preset_and_lose_nothing_else_of_it() {
    let sandbox = project(Sandbox::new());
    let more = "\"CMAKE_INTERPROCEDURAL_OPTIMIZATION\": \"ON\", \"CMAKE_PROJECT_INCLUDE\": \"${sourceDir}/hook.cmake\", \"N\"";
    sandbox.write("hook.cmake", "set(N 7)").edit("cmake/base.json", "\"N\"", more);
    assert_eq!(
        sandbox.ok("hone run -B out --preset dev --lto off --sanitize undefined app"),
        "7 -"
    );
    assert!(!sandbox.read("out/build.ninja").contains("-flto"));
}

#[test]
fn a_multi_config_preset_builds_tests_and_cleans_the_configuration_that_it_names() {
    for sandbox in with_each_cmake() {
        assert_eq!(
            sandbox.ok("hone run --preset fast app; hone run --preset multi app"),
            "optimised 1 -1 -"
        );
        sandbox.ok(
            "hone test --preset fast; test -e build/multi/Release/app; hone clean --preset multi",
        );
        assert_eq!(sandbox.ok("find build -name app"), "");
    }
}

#[test]
fn hone_toml_holds_defaults_and_presets_for_any_generator() {
    for (sandbox, file) in each_generator() {
        let sandbox = sandbox.with_llvm(&LLVMS[0]);
        let settings = "[defaults]\nmode = 'release'\ncc = 'clang'\noptions = { GREETING = 'hi' }\n[presets.slow]\nmode = 'debug'\noptions.GREETING = 'yawn'\n";
        sandbox.write("hone.toml", settings);
        let built = |options: &str, out: &str| {
            let said = sandbox
                .ok(&format!("hone run {options} app; echo; cut -d ' ' -f 1 {out}/greeting.txt"));
            (
                said.trim().to_owned(),
                sandbox.ok(&format!("readelf -p .comment {out}/bin/app")).contains("clang"),
            )
        };
        assert_eq!(built("", "hone-out/release"), ("optimised 1 -\nhi".into(), true), "{file}");
        assert!(sandbox.read("hone-out/release/.hone/configuration.json").contains("clang++"));
        assert_eq!(built("--preset slow", "hone-out/slow"), ("1 -\nyawn".into(), true));
        assert_eq!(built("-B out -D GREETING=own", "out"), ("optimised 1 -\nown".into(), true));

        // A directory remembers what it was told, and not what the file said.
        sandbox.write("hone.toml", "defaults.mode = 'debug'");
        assert_eq!(built("-B out", "out"), ("1 -\nown".into(), false));
    }
}

#[test]
fn a_default_may_name_a_preset_of_cmake_and_give_it_a_list() {
    let sandbox = project(Sandbox::new());
    sandbox
        .write("hone.toml", "[defaults]\npreset = 'dev'\noptions.PARTS = ['a', 'b']")
        .ok("hone build");
    assert!(sandbox.read("build/dev/CMakeCache.txt").contains("PARTS:UNINITIALIZED=a;b\n"));
    sandbox
        .write("hone.toml", "mode = 'release'")
        .fails("hone build", &["belongs under [defaults]"]);
}
