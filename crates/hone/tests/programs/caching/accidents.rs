//! No accident or chance is stored.

use super::hidden_inputs::{GENERATE, generating};
use crate::sandbox::{Sandbox, finish};

#[test]
fn what_was_drawn_at_random_is_not_given_out_again() {
    for command in [
        "/usr/bin/python3 -c 'import secrets; print(secrets.token_hex(8))'",
        "/usr/bin/python3 -c 'import random; print(random.random())'",
        "cat /proc/sys/kernel/random/uuid",
        "mktemp -u XXXXXXXXXXXX",
        "bash -c 'echo $$SRANDOM'",
        "/usr/bin/python3 -c 'import os; print(os.getrandom(16, os.GRND_NONBLOCK))'",
    ] {
        let sandbox = generating(&format!("{command} > $out"));
        assert_ne!(
            sandbox.ok(GENERATE),
            sandbox.ok(&format!("rm -r out; {GENERATE}")),
            "{command}"
        );
    }
    // Python seeds itself all the same.
    let sandbox = generating("/usr/bin/python3 -c 'import tempfile; print(42)' > $out");
    sandbox.ok(GENERATE);
    assert_eq!(sandbox.results(&format!("rm -r out; {GENERATE}")), "gen/g/g=restored");
}

#[test]
fn a_script_is_read_even_in_a_directory_that_is_named_like_one_of_the_systems() {
    for directory in ["include", "locale", "perl", "lib/python", "gconv"] {
        let sandbox = generating(&format!("bash TOP/{directory}/draw.sh > $out"));
        sandbox.write(&format!("{directory}/draw.sh"), "echo $RANDOM");
        sandbox.ok(GENERATE);
        let again = sandbox.results(&format!("rm -r out; {GENERATE}"));
        assert_eq!(again, "gen/g/g=ran", "{directory}");
    }
}

#[test]
fn a_command_that_ends_tidily_when_interrupted_has_failed() {
    let sandbox = generating("exec /usr/bin/python3 TOP/gen.py $out");
    // No fact tells the two runs apart, so a kept result would be restored.
    let script = "import os, signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with open(sys.argv[1], 'w') as out:
    print('first', file=out, flush=True)
    if os.nice(0) == 19:
        print('ready', file=out, flush=True); signal.pause()
    print('second', file=out)
";
    sandbox.write("gen.py", script);
    let child = sandbox.start("exec nice -n 39 hone build -B out");
    let is_ready =
        || sandbox.exists("out/gen/g/g") && sandbox.read("out/gen/g/g").contains("ready");
    sandbox.wait_until("the generator", is_ready);
    sandbox.ok(&format!("kill -TERM {}", child.id()));
    assert_eq!(finish(child).status, 130);
    assert_eq!(sandbox.ok(GENERATE), "first\nsecond\n");
}

#[test]
fn a_probe_that_is_killed_or_out_of_space_has_no_answer() {
    for accident in ["kill -KILL $$", "echo cc1: No space left on device >&2; exit 1"] {
        let sandbox = Sandbox::new();
        sandbox.write("check", &format!("if [ $(nice) = 19 ]; then {accident}; fi\n"));
        sandbox.write("BUILD.hone", "print('status', probe(['sh', 'check'], cwd = '.').status)");
        sandbox.fails("nice -n 39 hone build -B out", &["so it has no answer"]);
        assert!(sandbox.ok("hone build -B out 2>&1").contains("status 0"));
    }
}

#[test]
fn an_ordinary_failure_of_a_probe_is_an_answer() {
    let sandbox = Sandbox::new();
    sandbox.write("BUILD.hone", "print('answers', probe(['sh', '-c', 'exit 129']).status, compiles('int x = \"out of memory\" y;'))");
    assert!(sandbox.ok("hone build 2>&1").contains("answers 129 False"));
}

#[test]
fn a_signal_makes_no_traced_call_fail() {
    let source =
        "#include <signal.h>\n#include <stdio.h>\n#include <sys/time.h>\n#include <unistd.h>
        static void handle(int signal) {}
        int main(void) {
          sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle}, 0);
          setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, 0);
          int failures = 0;
          for (int i = 0; i < 20000; i++) failures += access(\"/\", F_OK) != 0;
          printf(\"%d\", failures);
        }";
    for command in ["mkdir $out.d && TOP/count >> $out", "echo a >> log; TOP/count > $out"] {
        let sandbox = generating(command);
        sandbox.write("count.c", source).ok("gcc count.c -o count");
        assert_eq!(sandbox.ok(GENERATE), "0", "{command}");
    }
}

#[test]
fn a_seed_that_takes_no_system_call_is_chance_too() {
    for command in ["bash -c 'echo $$RANDOM'", "awk 'BEGIN { srand(); print rand() }'", "TOP/dice"]
    {
        let sandbox = generating(&format!("{command} > $out"));
        let dice = "#include <stdlib.h>\n#include <time.h>\nint main(void) { srand(time(0)); return rand() < 0; }";
        sandbox.write("dice.c", dice).ok(&format!("gcc dice.c -o dice; {GENERATE}"));
        assert_eq!(sandbox.results(&format!("rm -r out; {GENERATE}")), "gen/g/g=ran", "{command}");
    }
}

#[test]
fn an_output_that_tells_the_time_is_not_given_out_again() {
    for (expression, result) in [
        ("time.time()", "ran"),
        ("time.ctime()", "ran"),
        ("time.strftime(\\\"%F\\\")", "ran"),
        ("time.strftime(\\\"%S.%y\\\")", "ran"),
        ("time.gmtime().tm_year", "restored"),
        ("time.ctime(0)[:16]", "restored"),
    ] {
        let sandbox =
            generating(&format!("/usr/bin/python3 -c 'import time; print({expression})' > $out"));
        sandbox.ok(GENERATE);
        let again = sandbox.results(&format!("rm -r out; {GENERATE}"));
        assert_eq!(again, format!("gen/g/g={result}"), "{expression}");
    }
}

#[test]
fn what_a_broken_pipeline_has_left_is_no_result() {
    let sandbox = generating("sh TOP/write | cat > $out");
    sandbox.write("write", "echo first; [ $(nice) != 19 ] || kill -KILL $$; echo second");
    sandbox.fails(&format!("nice -n 39 {GENERATE}"), &["FAILED"]);
    assert_eq!(sandbox.ok(GENERATE), "first\nsecond\n");
    assert_eq!(sandbox.results(&format!("rm -r out; {GENERATE}")), "gen/g/g=restored");
}
