//! `hone test` means the same for CMake, Meson and `BUILD.hone`.

use crate::sandbox::Sandbox;

/// Each test's name, label and shell line. Each leaves its name in `ran`.
const TESTS: [(&str, &str, &str); 5] = [
    ("net_a", "slow", "true"),
    ("net_b", "quick", "true"),
    ("two[0]", "quick", "true"),
    ("two0", "other", "true"),
    ("broken", "other", "false"),
];

/// A project of each kind with these tests, and with the program `app` from `main.c`. Each test has a limit of its own.
fn projects(tests: &[(&str, &str, &str)], main: &str) -> Vec<(Sandbox, &'static str)> {
    let mut all = Vec::new();
    for (file, is_current) in [
        ("CMakeLists.txt", false),
        ("CMakeLists.txt", true),
        ("meson.build", false),
        ("meson.build", true),
        ("BUILD.hone", false),
    ] {
        let sandbox = if is_current {
            Sandbox::named("plain").with_current_generators()
        } else {
            Sandbox::named("plain")
        };
        let here = sandbox.directory.display();
        let mut text = match file {
            "CMakeLists.txt" => "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nenable_testing()\nadd_executable(app main.c)\n",
            "meson.build" => "project('my project', 'c')\napp = executable('app', 'main.c')\n",
            _ => "app = cc_binary('app', srcs = ['main.c'])\n",
        }
        .to_owned();
        for (index, (name, label, line)) in tests.iter().enumerate() {
            sandbox.write(&format!("t{index}.sh"), &format!("echo '{name}' >>{here}/ran\n{line}"));
            let script = format!("{here}/t{index}.sh");
            text += &match file {
                "CMakeLists.txt" => format!(
                    "add_test(NAME \"{name}\" COMMAND sh {script} $<TARGET_FILE:app>)\nset_tests_properties(\"{name}\" PROPERTIES LABELS {label} TIMEOUT 500)\n"
                ),
                "meson.build" => format!(
                    "test('{name}', find_program('sh'), args: ['{script}', app], suite: '{label}', timeout: 500)\n"
                ),
                _ => format!(
                    "test('{name}', cmd = ['sh', '{script}', app], labels = ['{label}'], timeout = 500)\n"
                ),
            };
        }
        sandbox.write(file, &text).write("main.c", main);
        all.push((sandbox, file));
    }
    all
}

#[test]
fn names_labels_patterns_and_exclusions_choose_exactly_those_tests() {
    for (sandbox, file) in projects(&TESTS, "int main(void) { return 0; }") {
        for (words, expected) in [
            ("'two[0]'", "two[0]\n"),
            ("'net_*' --exclude slow", "net_b\n"),
            ("app --exclude other --exclude quick", "net_a\n"),
            ("quick net_a", "net_a\nnet_b\ntwo[0]\n"),
            ("--exclude broken --exclude 'net*'", "two0\ntwo[0]\n"),
        ] {
            assert_eq!(
                sandbox.ok(&format!(": >ran; hone test {words} >&2; LC_ALL=C sort ran")),
                expected,
                "{file} {words}"
            );
            assert_eq!(
                sandbox.ok(&format!("hone test --list {words} >list; LC_ALL=C sort list")),
                expected,
                "{file} {words}"
            );
        }
        sandbox.fails("hone test 'web_*'", &["there is no test 'web_*'"]);
        sandbox.fails("hone test net_a --exclude slow", &["no test is left"]);
        sandbox.fails("hone test net_a broken --junit r.xml", &["broken"]);
        let report = sandbox.read("r.xml");
        assert!(
            report.contains("tests=\"2\" failures=\"1\"")
                && report.contains("<testcase name=\"net_a\""),
            "{report}"
        );

        let Some((filter, _)) =
            [("-LE slow", "CMakeLists.txt"), ("--no-suite slow", "meson.build")]
                .into_iter()
                .find(|it| it.1 == file)
        else {
            continue;
        };
        sandbox.fails(&format!(": >ran; hone test broken -- {filter}"), &["broken"]);
        sandbox.fails(&format!("hone test net_a -- {filter}"), &["no test is left"]);
        assert_eq!(sandbox.read("ran"), "broken\n");
    }
}

#[test]
fn a_time_limit_replaces_that_of_each_test() {
    for (sandbox, file) in projects(
        &[("hangs", "a", "exec sleep 100"), ("ends", "a", "true")],
        "int main(void) { return 0; }",
    ) {
        sandbox.fails(
            "hone test --timeout 2 --junit r.xml",
            &["TIMEOUT hangs", "1 passed, 0 skipped, 1 failed"],
        );
        assert!(sandbox.read("r.xml").contains("type=\"timeout\""), "{file}");
        sandbox.ok("hone test --timeout 0 ends");
    }
}

#[test]
fn meson_tests_of_one_name_are_told_apart_and_may_have_limits_of_their_own() {
    let tests = "project('p')\nsh = find_program('sh')\ntest('x', sh, args: ['-c', 'false'], timeout: 0)\ntest('x', sh, args: ['-c', 'true'], suite: 'good')\n\
        test('hangs', sh, args: ['-c', 'exec sleep 100'], timeout: 0, should_fail: true)";
    for sandbox in [Sandbox::new(), Sandbox::new().with_current_generators()] {
        sandbox.write("meson.build", tests).ok("hone test good");
        sandbox.fails("hone test good hangs --timeout 1", &["TIMEOUT hangs"]);
    }
}

#[test]
fn a_sanitizers_finding_fails_its_test_and_is_shown() {
    let main = "#include <limits.h>\nint main(int count, char **words) { volatile int most = INT_MAX; most += count; return 0; }";
    for (sandbox, file) in projects(
        &[
            ("plain", "a", "\"$1\""),
            ("ignores", "a", "\"$1\"; true"),
            ("hides", "a", "\"$1\" 2>/dev/null"),
        ],
        main,
    ) {
        for name in ["plain", "ignores"] {
            sandbox.fails(
                &format!("hone test --sanitize undefined {name} --junit r.xml"),
                &["main.c:2", "signed integer overflow"],
            );
            assert!(sandbox.read("r.xml").contains("failures=\"1\""), "{file} {name}");
        }
        sandbox.fails("hone test --sanitize undefined hides", &["hides"]);
    }
}

#[test]
fn ctest_runs_one_test_at_a_time_unless_it_is_asked_for_more() {
    let tests = [
        (
            "first",
            "a",
            "for it in 1 2 3 4 5 6 7 8 9; do test -e second && exit; sleep 0.2; done; false",
        ),
        ("second", "a", "touch second"),
    ];
    let (sandbox, _) = &projects(&tests, "int main(void) { return 0; }")[0];
    sandbox.fails("HONE_JOBS=2 hone test -B out", &["1 - first (Failed)"]);
    sandbox.ok("rm out/second; hone test -B out -j2");
}
