//! With each runner, only what an edit can affect is built and run.

use super::{TEST, scripted};
use crate::remote::server::Server;
use crate::sandbox::Sandbox;

const READER: &str = r#"#include <stdio.h>
int main(int count, char **words) { FILE *f = fopen(words[1], "r"); puts("has read"); return !f || getc(f) != 'y'; }"#;

#[test]
fn only_the_tests_that_read_a_changed_program_or_file_run() {
    let cmake = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nenable_testing()\nforeach(t a b)\n\
        add_executable(${t} ${t}.c)\nadd_test(NAME ${t}_test COMMAND ${t} ${CMAKE_SOURCE_DIR}/${t}.txt)\nendforeach()";
    let meson = "project('p', 'c')\nforeach t : ['a', 'b']\n\
        test(t + '_test', executable(t, t + '.c'), args: meson.current_source_dir() / t + '.txt')\nendforeach";
    let own = "[test(t + '_test', cmd = [cc_binary(t, srcs = [t + '.c']), 'TOP/' + t + '.txt']) for t in ['a', 'b']]";
    for (file, text, is_current) in [
        ("CMakeLists.txt", cmake, false),
        ("CMakeLists.txt", cmake, true),
        ("meson.build", meson, false),
        ("meson.build", meson, true),
        ("BUILD.hone", own, false),
    ] {
        let sandbox =
            if is_current { Sandbox::new().with_current_generators() } else { Sandbox::new() };
        sandbox.write(file, &text.replace("TOP", &sandbox.directory.to_string_lossy()));
        sandbox.write("a.c", READER).write("b.c", READER).write("a.txt", "y").write("b.txt", "y");
        assert_eq!(sandbox.tested(&format!("{TEST} a_test")), "a_test", "{file}");
        assert_eq!(sandbox.ok("find out -name 'b.*o'"), "", "{file}");
        assert_eq!(sandbox.tested(TEST), "b_test", "{file}");

        let events = sandbox.events(&format!("rm -r out; {TEST} --junit j.xml >said"));
        let why = sandbox.ok("hone why -B out configure || :");
        assert!(events.iter().all(|it| it.result == "restored"), "{file}: {why}{events:?}");
        assert!(sandbox.read("said").contains("reused 2 of 2 tests"), "{file}");
        assert_eq!(sandbox.read("j.xml").matches("has read").count(), 2, "{file}");

        sandbox.write("b.txt", "n");
        assert_eq!(sandbox.tested(TEST), "b_test=failed", "{file}");
        assert_eq!(sandbox.tested(TEST), "b_test=failed", "{file}");
        sandbox.write("b.txt", "y").edit("a.c", "has read", "has seen");
        assert_eq!(sandbox.tested(TEST), "a_test", "{file}");
        let why = sandbox.ok("hone why -B out a_test");
        assert!(why.starts_with("a_test ran") && why.contains("a.c changed"), "{file}: {why}");
        assert_eq!(sandbox.tested(&format!("{TEST} --again")), "a_test b_test", "{file}");
        sandbox.write("hone.toml", "[test]\nagain = ['b_*']");
        assert_eq!(sandbox.tested(TEST), "b_test", "{file}");
        let log = match file {
            "CMakeLists.txt" => "Testing/Temporary/LastTest.log",
            "meson.build" => "meson-logs/testlog.junit.xml",
            _ => "test-logs/a_test.log",
        };
        assert!(sandbox.read(&format!("out/{log}")).contains("has seen"), "{file}");
    }
}

#[test]
fn what_a_test_uses_without_saying_so_is_built_for_it() {
    let sandbox = Sandbox::new();
    sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nenable_testing()\n\
        add_executable(app app.c)\nadd_executable(helper helper.c)\nadd_executable(other helper.c)\n\
        add_custom_target(data ALL COMMAND cp ${CMAKE_SOURCE_DIR}/data copied)\nadd_test(NAME t COMMAND app)");
    sandbox.write("app.c", "#include <stdlib.h>\nint main(void) { return !!system(\"./helper && grep good copied\"); }");
    sandbox
        .write("helper.c", "int main(void) { return 0; }")
        .write("data", "good")
        .ok(&format!("{TEST} t"));
    assert!(!sandbox.exists("out/other"));
    for (file, good, bad) in [("helper.c", "0", "1"), ("data", "good", "bad")] {
        sandbox.edit(file, good, bad);
        assert_eq!(sandbox.tested(TEST), "t=failed", "{file}");
        sandbox.edit(file, bad, good);
        sandbox.ok(TEST);
    }
    assert!(!sandbox.exists("out/other"));
    sandbox.edit("app.c", "./helper", "./other");
    sandbox.ok(TEST);
}

#[test]
fn a_large_suite_is_reused_without_its_runner_and_still_sees_what_other_tests_change() {
    let names: Vec<_> = (0..34).map(|it| format!("t{it}")).collect();
    let mut tests = vec![
        ("writer", "cat \"$1/data\" >left", ""),
        ("reader", "grep good left", "ENVIRONMENT A=1"),
    ];
    tests.extend(names.iter().map(|it| (&it[..], ":", "")));
    for sandbox in [scripted(&tests), scripted(&tests).with_current_generators()] {
        sandbox.write("data", "good").ok(TEST);
        assert_eq!(sandbox.tested(TEST), "");
        let said = sandbox.read("said");
        assert!(
            said.contains("out of 1\n") && said.contains("reused 36 of 36 tests\n36 passed"),
            "{said}"
        );
        sandbox.write("data", "bad");
        assert_eq!(sandbox.tested(TEST), "reader=failed writer");
        sandbox.write("data", "good").ok(&format!("{TEST} -- --output-junit all.xml"));
        assert_eq!(sandbox.read("out/all.xml").matches("<testcase").count(), 36);
    }
}

#[test]
fn a_pass_is_shared_with_its_files_and_no_secret_is() {
    let server = Server::casd();
    let sandbox = scripted(&[
        ("plain", "cat \"$1/data\" >left; chmod +x left; env true", ""),
        ("secret", "test -n \"$PASSWORD\"", ""),
        ("listed", "env | cut -c1-12", ""),
        ("encoded", "env | base64", ""),
        ("packed", "perl -e 'print values %ENV' | gzip >all.gz", ""),
        ("walks", "\"$1/walk\"", ""),
        ("private", "cat \"$1/key\"", ""),
        ("judged", "echo bad", "FAIL_REGULAR_EXPRESSION bad"),
    ]);
    let walk = "extern char **environ;\nint main(void) { return !environ[0][0]; }";
    sandbox.write("walk.c", walk).ok("cc walk.c -o walk; umask 077; echo key >key");
    let line = |run| {
        format!(
            "rm -rf out \"$HONE_CACHE_DIR\"; PASSWORD=x GITHUB_RUN_ID={run} {} {TEST}",
            server.mode("cache")
        )
    };
    assert_eq!(
        sandbox.write("data", "one").tested(&line(1)),
        "encoded judged=failed listed packed plain private secret walks"
    );
    assert_eq!(
        sandbox.tested(&line(2)),
        "encoded judged=failed listed packed plain=remote-restored private secret walks"
    );
    assert_eq!(sandbox.ok("test -x out/left; cat out/left"), "one");
    assert_eq!(
        sandbox.write("data", "two").tested(&line(3)),
        "encoded judged=failed listed packed plain private secret walks"
    );
}

#[test]
fn a_test_runs_on_a_worker_if_it_would_do_the_same_here() {
    for server in [Server::casd(), Server::casd_elsewhere()] {
        let sandbox = scripted(&[
            (
                "plain",
                "mkdir -p made; cat \"$1/data\" >made/left; echo fine",
                "PASS_REGULAR_EXPRESSION fine",
            ),
            ("optional", "test ! -e \"$1/poison\"", ""),
            ("secret", "test -z \"$PASSWORD\"", ""),
            ("judged", "echo bad", "FAIL_REGULAR_EXPRESSION bad"),
            ("device", "test ! -e /dev/kvm || :", ""),
            ("key", "cat \"$1/key\"", ""),
            ("token", "true", "ENVIRONMENT GIVEN=long-secret"),
            ("adding", "echo more >>log", ""),
        ])
        .with_stripped_programs();
        sandbox
            .write("data", "one")
            .write("poison", "")
            .ok("hone configure -B out; echo first >out/log; umask 077; echo >key");
        let line = format!("PASSWORD=long-secret {} {TEST}", server.mode("remote"));
        let tested = sandbox.tested(&line).replace("adding=remote", "adding");
        assert_eq!(
            tested,
            "adding device judged=failed key optional=failed plain=remote secret=failed token",
            "{}",
            sandbox.read("said")
        );
        assert_eq!(sandbox.ok("cat out/made/left out/log"), "onefirst\nmore\n");

        // The pass has the facts and the files of one that ran here.
        let again = format!("rm -r out/made; {line} plain");
        assert_eq!(
            (sandbox.tested(&again), sandbox.read("out/made/left")),
            (String::new(), "one".into())
        );
        assert_eq!(sandbox.write("data", "two").tested(&again), "plain=remote");
        assert_eq!(
            sandbox.tested(&format!("rm -r out/made; PASSWORD=long-secret {TEST} plain")),
            "plain"
        );
    }
}
