//! Only a pass is reused, with what it left, and tracing changes no verdict.

use super::{TEST, scripted};
use crate::sandbox::Sandbox;

#[test]
fn fixtures_order_and_expected_failures_keep_their_meaning() {
    let sandbox = scripted(&[
        (
            "use",
            "grep -q 1 made/by/setup; ln -sf by/setup made/link; cp made/link copy",
            "FIXTURES_REQUIRED f",
        ),
        ("setup", "mkdir -p made/by; cat \"$1/data\" >made/by/setup", "FIXTURES_SETUP f"),
        ("cleanup", "rm -rf made", "FIXTURES_CLEANUP f"),
        ("expected", "exit 3", "WILL_FAIL ON"),
        ("pattern", "echo fine; exit 1", "PASS_REGULAR_EXPRESSION fine"),
        ("refused", "echo bad", "FAIL_REGULAR_EXPRESSION bad"),
        ("skipped", "exit 77", "SKIP_RETURN_CODE 77"),
    ]);
    assert_eq!(
        sandbox.write("data", "1").tested(TEST),
        "cleanup expected pattern refused=failed setup skipped use"
    );
    assert_eq!(sandbox.tested(&format!("rm out/copy; {TEST}")), "refused=failed skipped");
    assert_eq!((sandbox.read("out/copy"), sandbox.exists("out/made")), ("1".into(), false));
    assert_eq!(sandbox.tested(&format!("{TEST} use")), "");
    assert_eq!(
        sandbox.write("data", "2").tested(&format!("{TEST} use")),
        "cleanup setup use=failed"
    );
}

#[test]
fn what_a_test_looks_for_lists_or_has_left_itself_counts() {
    let sandbox = scripted(&[
        ("absent", "test ! -e \"$1/broken\"", ""),
        ("listed", "cd \"$1/cases\"; test \"$(echo *)\" = a", ""),
        ("linked", "ln -sf \"$1/current\" own; grep good own", ""),
        ("once", "test ! -e marker; echo >marker", ""),
        ("moved", "rm -rf new; mkdir -p old/in; echo x >old/in/f; mv old new", ""),
    ]);
    sandbox.write("cases/a", "").write("good", "good").write("bad", "bad").ok("ln -s good current");
    assert_eq!(sandbox.tested(TEST), "absent linked listed moved once");
    assert_eq!(sandbox.tested(&format!("rm -r out; {TEST}")), "");
    assert_eq!(sandbox.read("out/new/in/f"), "x\n");
    let changes = "touch broken cases/b; ln -sf bad current; rm -r out/new";
    assert_eq!(
        sandbox.tested(&format!("{changes}; {TEST}")),
        "absent=failed linked=failed listed=failed once=failed"
    );
}

#[test]
fn a_path_counts_however_little_is_asked_of_it() {
    let sandbox = scripted(&[
        ("resolved", "\"$1/resolve\" \"$1/a\"", ""),
        ("no_link", "test ! -L \"$1/b\"", ""),
        ("mode", "test $(stat -c %a \"$1/c\") = 644", ""),
        ("types", "test -z \"$(find \"$1/d\" -type l)\"", ""),
        ("setup", "rm -rf work; mkdir -p work", ""),
        ("writes", "! grep -q yes \"$1/wanted\" || echo >work/result", ""),
        ("checks", "test -f work/result", ""),
    ]);
    sandbox
        .write(
            "resolve.c",
            "#include <stdlib.h>\nint main(int n, char **w) { return !realpath(w[1], 0); }",
        )
        .write("wanted", "yes");
    sandbox.ok("cc resolve.c -o resolve; mkdir d; touch a b c d/e empty; chmod 644 c");
    sandbox.ok(TEST);
    sandbox.write("wanted", "no").ok("rm a; ln -sf empty b; chmod 666 c; ln -sf ../empty d/e");
    assert_eq!(
        sandbox.tested(TEST),
        "checks=failed mode=failed no_link=failed resolved=failed types=failed writes"
    );
}

#[test]
fn a_test_that_is_too_busy_to_trace_loses_no_file_and_does_nothing_twice() {
    let busy = "i=0; while [ $i -lt 30000 ]; do test -e /; i=$((i + 1)); done";
    let moves = format!("cd \"$1\"; mv mine mine.bak; {busy}; mv mine.bak mine");
    let adds = format!("echo row >>\"$1/rows\"; {busy}");
    let sandbox = scripted(&[("moves", &moves, "TIMEOUT 5"), ("adds", &adds, "TIMEOUT 5")]);
    sandbox.write("mine", "mine").write("rows", "").run(TEST);
    assert_eq!(sandbox.ok("cat mine* rows"), "minerow\n");
}

#[test]
fn the_runners_time_limits_and_signals_keep_their_meaning() {
    let sandbox = scripted(&[("slow", "echo ready; sleep 1.5", "")]);
    let text = sandbox.read("CMakeLists.txt").replace("enable_testing()", "include(CTest)");
    assert_eq!(sandbox.write("CMakeLists.txt", &text).tested(TEST), "slow");
    assert_eq!(sandbox.tested(&format!("{TEST} -D DART_TESTING_TIMEOUT=1")), "slow=failed");
    assert!(sandbox.read("said").contains("ready"));
    let sandbox = scripted(&[("slow", "echo ready; sleep 5", "TIMEOUT_AFTER_MATCH \"0.5;ready\"")]);
    assert_eq!(sandbox.tested(TEST), "slow=failed");

    let sandbox = Sandbox::new();
    sandbox.write(
        "meson.build",
        "project('p')\ntest('group', find_program('sh'), args: ['-c', 'trap \"\" TERM; kill 0'])",
    );
    assert_eq!(sandbox.tested(TEST), "group");
}

#[test]
fn nothing_is_kept_of_a_test_that_reaches_outside_or_misbehaves() {
    let sandbox = scripted(&[
        (
            "network",
            "/usr/bin/python3 -c 'import socket; socket.socket().bind((\"127.0.0.1\", 0))'",
            "",
        ),
        ("outside", "echo >\"$1/outside\"", ""),
        ("counter", "echo >>count", ""),
        ("daemon", "sleep 3 >/dev/null 2>&1 &", ""),
        ("holder", "sleep 1 &", ""),
        ("flood", "head -c 17000000 /dev/zero | tr '\\0' '\\n'", ""),
        ("crash", "kill -SEGV $$", "WILL_FAIL ON"),
        ("hang", "echo begun; sleep 100", "TIMEOUT 1"),
        ("scratch", "f=$(mktemp); echo >$f; rm $f", ""),
    ]);
    sandbox.tested(TEST);
    assert_eq!(
        sandbox.tested(TEST),
        "counter crash=failed daemon flood hang=failed holder network outside"
    );
    let said = sandbox.read("said");
    for part in [
        "SEGFAULT",
        "Timeout",
        "begun",
        "daemon is not cached, because it leaves a process",
        "flood is not cached, because it prints more",
    ] {
        assert!(said.contains(part), "{part}: {said}");
    }
    assert!(
        sandbox.ok("hone why -B out network").contains("not cached, because it uses the network")
    );
    assert_eq!(sandbox.read("out/count"), "\n\n");

    let sandbox = Sandbox::new();
    sandbox.write("BUILD.hone", "test('daemon', cmd = ['sh', '-c', 'sleep 100 &'])\ntest('flood', cmd = ['yes'], timeout = 1)");
    sandbox.tested(TEST);
    assert_eq!(sandbox.tested(TEST), "daemon flood=failed");
    assert!(
        sandbox.read("said").contains("leaves a process running")
            && sandbox.read("said").contains("TIMEOUT flood")
    );
}

#[test]
fn a_pass_is_not_reused_once_the_test_has_failed_with_the_same_inputs() {
    // The name of a process is no input.
    for failure in ["exit 1", "sleep 100"] {
        let script = format!("! grep -qs hone-unlucky /proc/[0-9]*/comm || {failure}");
        let sandbox = scripted(&[("flaky", &script, "TIMEOUT 3")]);
        assert_eq!(sandbox.tested(TEST), "flaky");
        sandbox.ok("ln -s \"$(command -v timeout)\" hone-unlucky");
        assert_eq!(sandbox.tested(&format!("./hone-unlucky 100 {TEST} --again")), "flaky=failed");
        assert_eq!(sandbox.tested(TEST), "flaky");
        assert_eq!(sandbox.tested(TEST), "");
    }
}

#[test]
fn signals_debuggers_sanitizers_and_coverage_work_as_without_the_tracer() {
    let sandbox = scripted(&[
        ("signals", "\"$1/signals\"", ""),
        ("debugger", "gdb -nx -batch -ex run -ex bt \"$1/plain\" | grep 'exited normally'", ""),
        ("sanitized", "\"$1/sanitized\"", ""),
        ("leak", "\"$1/sanitized\" leak", "WILL_FAIL ON"),
        ("covered", "./covered", ""),
        ("busy", "\"$1/signals\" quiet", "TIMEOUT 20"),
    ]);
    sandbox.write("plain.c", "#include <stdlib.h>\nvoid *volatile p;\nint main(int n, char **w) { if (n > 1) { p = malloc(9); p = 0; } }");
    sandbox.write(
        "signals.c",
        r#"#include <signal.h>
#include <sys/time.h>
#include <unistd.h>
static void hear(int number) {}
int main(int count, char **words) {
    struct sigaction action = {.sa_handler = hear};
    struct itimerval often = {{0, 50}, {0, 50}};
    if (count == 1) sigaction(SIGALRM, &action, 0), setitimer(ITIMER_REAL, &often, 0);
    for (int i = 0; i < (count == 1 ? 20000 : 1500000); i++) if (access("/", F_OK)) return 1;
}"#,
    );
    sandbox.ok("gcc signals.c -o signals; gcc plain.c -o plain; gcc -fsanitize=address plain.c -o sanitized
        hone configure -B out; cd out; gcc --coverage ../plain.c -o covered");
    assert_eq!(sandbox.tested(TEST), "busy covered debugger leak sanitized signals");
    let again = sandbox.tested(TEST);
    assert!(again.contains("busy covered") && !again.contains("failed"), "{again}");
    assert!(sandbox.ok("cd out; gcov -t *.gcda").contains("Runs:2"));
}
