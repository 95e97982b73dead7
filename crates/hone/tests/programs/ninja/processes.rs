//! hone among other processes: signals, locks, job slots, memory and the terminal.

use super::{wait_for, with_manifest};
use crate::sandbox::{Output, Sandbox, finish, tick};
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader};

fn signal_when_begun(sandbox: &Sandbox, signal: Signal) -> Output {
    let build = sandbox.start("exec hone-ninja");
    sandbox.wait_for("begun");
    kill_process(Pid::from_child(&build), signal).unwrap();
    finish(build)
}

/// Each of six jobs logs how many are running, after waiting for `together` of them to be.
fn counting_jobs(together: usize) -> String {
    let wait = format!(
        "timeout 100 sh -c 'until [ -e met ] || [ $$(ls on.* | wc -l) -ge {together} ]; do sleep 0.01; done'"
    );
    format!("touch on.$out; {wait}; touch met; sleep 0.1; ls on.* | wc -l >> counts; rm on.$out")
}

fn counting_manifest(together: usize) -> String {
    format!("rule job\n  command = {}\n", counting_jobs(together))
        + &(0..6).map(|number| format!("build j{number}: job\n")).collect::<String>()
}

fn most_at_once(sandbox: &Sandbox, line: &str) -> String {
    sandbox
        .ok(&format!("rm -f met counts; {line} >/dev/null; sort -n counts | tail -1"))
        .trim()
        .to_owned()
}

#[test]
fn an_interrupted_build_stops_its_commands_and_keeps_what_was_finished() {
    for signal in [Signal::INT, Signal::TERM] {
        let sandbox = with_manifest(
            "build first: run\n  cmd = touch first\nbuild out: run first\n  cmd = echo half > out; [ -e begun ] || { touch begun; sleep 100; }\n",
        );
        let output = signal_when_begun(&sandbox, signal);
        assert_eq!(output.status, 130);
        assert!(
            output.stdout.ends_with("ninja: build stopped: interrupted by user.\n")
                && !sandbox.exists("out")
        );
        assert_eq!(sandbox.ran("hone-ninja"), "out");
    }
}

#[test]
fn the_manifest_survives_an_interrupted_regeneration() {
    let sandbox = with_manifest(
        "build build.ninja: run config\n  cmd = touch build.ninja; [ -e begun ] || { touch begun; exec sleep 100; }\n  generator = 1\n  pool = console\n",
    );
    tick();
    assert_eq!(signal_when_begun(sandbox.write("config", ""), Signal::INT).status, 130);
    assert_eq!(sandbox.ran("hone-ninja"), "build.ninja");
}

#[test]
fn a_killed_build_loses_only_what_was_running() {
    let sandbox = with_manifest(&format!(
        "build first: run\n  cmd = touch first\nbuild out: run first\n  cmd = touch out begun; {}\n",
        wait_for("go")
    ));
    sandbox.ok("touch go; HONE_CACHE=off hone-ninja; rm go begun first out");
    signal_when_begun(&sandbox, Signal::KILL);
    assert_eq!(sandbox.write("go", "").ran("hone-ninja -t restat; hone-ninja"), "out");
}

#[test]
fn a_second_build_waits_and_says_so() {
    let sandbox = with_manifest(&format!(
        "build out: run\n  cmd = touch begun; {}; touch out\n",
        wait_for("go")
    ));
    let first = sandbox.start("hone-ninja");
    sandbox.wait_for("begun");
    let mut second = sandbox.start("hone-ninja");
    let said = BufReader::new(second.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(said.contains("waiting for another build"), "{said}");
    sandbox.write("go", "");
    assert_eq!((finish(first).status, &finish(second).stdout[..]), (0, "ninja: no work to do.\n"));
}

#[test]
fn steps_may_build_and_run_tools_in_the_same_directory() {
    let sandbox = with_manifest(
        "rule cc\n  command = cp h $out; echo $out: h > $out.d\n  depfile = $out.d\n  deps = gcc\n\
         rule nest\n  command = env -i PATH=\"$$PATH\" hone-ninja inner$n && hone-ninja -t recompact && touch $out\n\
         build before: cc\nbuild inner1: cc\nbuild inner2: cc\nbuild outer1: nest before\n  n = 1\nbuild outer2: nest before\n  n = 2\n\
         build after: cc outer1 outer2\n",
    );
    sandbox.write("h", "1").ok("timeout 100 hone-ninja after");
    assert_eq!(sandbox.ok("hone-ninja; real-ninja"), "ninja: no work to do.\n".repeat(2));
    sandbox.edit("h", "1", "2");
    assert_eq!(sandbox.ran("hone-ninja inner1 inner2 before"), "before inner1 inner2");
}

#[test]
fn jobs_come_from_the_flag_the_variable_or_a_jobserver() {
    let sandbox = with_manifest(&counting_manifest(2));
    sandbox.write("Makefile", "all:\n\t+hone-ninja\n");
    assert_eq!(most_at_once(&sandbox, "HONE_JOBS=2 hone-ninja"), "2");
    assert_eq!(most_at_once(&sandbox, "HONE_JOBS=5 hone-ninja -j2"), "2");
    assert_eq!(most_at_once(&sandbox, "make -j2"), "2");
    // The slot is back in the FIFO afterwards.
    let with_fifo = "mkfifo slots; exec 3<>slots; printf + >&3; MAKEFLAGS=' -j2 --jobserver-auth=fifo:slots' hone-ninja >/dev/null; timeout 100 head -c1 <&3";
    assert_eq!(most_at_once(&sandbox, with_fifo), "2");
}

#[test]
fn children_share_the_builds_job_slots() {
    for child in ["make", "hone-ninja -f inner.ninja"] {
        let sandbox = with_manifest(&format!("build out: run\n  cmd = {child}\n"));
        sandbox.write("inner.ninja", &counting_manifest(4));
        sandbox.write(
            "Makefile",
            &format!("all: j0 j1 j2 j3 j4 j5\nj%:\n\t{}\n", counting_jobs(4).replace("$out", "$@")),
        );
        assert_eq!(most_at_once(&sandbox, "hone-ninja -j4"), "4");
    }
    assert_eq!(
        with_manifest("build out: run\n  cmd = echo \"[$$MAKEFLAGS]\"\n")
            .ok("HONE_JOBSERVER=off hone-ninja --quiet"),
        "[]\n"
    );
}

#[test]
fn jobs_that_once_needed_much_memory_do_not_all_run_at_once() {
    let sandbox = with_manifest(&counting_manifest(2).replace(
        "command = ",
        "command = dd if=/dev/zero of=/dev/null bs=100M count=1 2>/dev/null; ",
    ));
    sandbox.ok("hone-ninja -j2");
    assert_eq!(most_at_once(&sandbox, "HONE_MEMORY=250M hone-ninja -j6"), "2");
}

#[test]
fn a_terminal_shows_what_is_running_the_time_left_and_the_compilers_colours() {
    let sandbox = with_manifest(&format!(
        "build a.o: run a.c\n  cmd = gcc -Wall -c a.c -o a.o\nbuild slow: run a.o\n  cmd = sleep 1.2; {}\n  description = The slow one\n\
         build later: run slow\n  cmd = sleep 2.5\n  description = The last one\n",
        wait_for("go")
    ));
    sandbox.write("a.c", "static int unused;").ok("touch go; HONE_CACHE=off hone-ninja; rm go a.o");
    let tmux = "tmux -S \"$HONE_CACHE_DIR.tmux\" -f /dev/null";
    sandbox.ok(&format!(
        "{tmux} new-session -d -x 70 -y 20 \"hone-ninja; touch ended; {}\" >/dev/null 2>&1",
        wait_for("seen")
    ));
    let screen = || sandbox.ok(&format!("{tmux} capture-pane -p -e"));
    sandbox.wait_until("the running action", || {
        Some(screen())
            .is_some_and(|text| text.contains("s  The slow one") && text.contains(" left)"))
    });
    sandbox.write("go", "").wait_for("ended");
    sandbox.wait_until("the last line", || screen().trim_end().ends_with("[3/3] The last one"));
    let text = screen();
    sandbox.write("seen", "");
    assert!(text.contains("\x1b[35mwarning") && !text.contains("The slow one"), "{text}");
    // The colour is no part of the command.
    assert_eq!(sandbox.ok("hone-ninja a.o"), "ninja: no work to do.\n");
}

#[test]
fn a_build_that_has_left_its_parents_or_that_a_generator_starts_is_still_nested() {
    let inner = "build inner: run\n  cmd = touch inner\n";
    let orphan = with_manifest(&format!(
        "{inner}build out: run\n  cmd = ( (sleep 0.1; exec timeout 100 hone-ninja inner) & ) | cat\n"
    ));
    assert_eq!(orphan.ran("hone-ninja out"), "inner out");
    let generator = with_manifest(&format!(
        "{inner}build build.ninja: run config\n  cmd = mkdir once && touch build.ninja && hone-ninja inner\n  generator = 1\n"
    ));
    tick();
    assert_eq!(generator.write("config", "").ran("hone-ninja inner"), "build.ninja inner");
}
