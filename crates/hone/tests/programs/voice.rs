//! What all commands have in common: help, JSON, colour, exit statuses and closed pipes.

mod settings;

use crate::sandbox::Sandbox;
use serde_json::json;

fn built() -> Sandbox {
    let sandbox = Sandbox::named("app");
    sandbox.ok("hone init; hone build");
    sandbox
}

/// The words of every command that the help lists.
pub fn commands(sandbox: &Sandbox, words: &str) -> Vec<String> {
    let help = sandbox.ok(&format!("{words} --help"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help");
    let inner = names.flat_map(|name| commands(sandbox, &format!("{words} {name}")));
    [words.to_owned()].into_iter().chain(inner).collect()
}

#[test]
fn every_help_shows_its_examples() {
    let sandbox = Sandbox::new();
    let all = commands(&sandbox, "hone");
    assert!(all.contains(&"hone cache gc".into()));
    for words in all.into_iter().chain(["hone-ninja".into()]) {
        let help = sandbox.ok(&format!("{words} -h 2>&1 || true"));
        assert!(help.split_once("\nExamples:\n").is_some_and(|it| it.1.contains(&words)), "{help}");
    }
}

#[test]
fn questions_are_answered_in_json() {
    let sandbox = built();
    sandbox.edit("src/app.c", "a + b", "b + a + 1 - 1 + (a > 99)");
    let why = sandbox.json("hone build; hone why bin/app --json");
    assert_eq!((&why["outputs"][0], &why["result"]), (&json!("bin/app"), &json!("ran")));
    assert!(why["after"].to_string().contains("src/app.c changed"), "{why}");
    assert_eq!(sandbox.json("hone test --list --json"), json!({"tests": ["app_test"]}));
    let stats = sandbox.json("hone cache stats --json");
    assert!(stats["missed"].as_u64() > Some(3) && stats["restored"] == 0);
    let exported = sandbox.json("hone cache --json export bundle");
    assert_eq!(
        sandbox.json("hone cache gc --max-size 0 --json")["removed"]["files"],
        stats["files"]
    );
    assert_eq!(sandbox.json("hone cache import bundle --json")["results"], exported["results"]);
    assert_eq!(sandbox.json("hone cache verify --json")["damaged"], json!([]));
    let damage = "echo >>\"$(find \"$HONE_CACHE_DIR\"/*/commands -type f | head -1)\"";
    let verified = sandbox.json(&format!("{damage}; ! hone cache verify --json"));
    assert_eq!(verified["damaged"][0]["removed"], true);
}

#[test]
fn a_closed_pipe_is_no_failure_and_a_full_disk_is() {
    let sandbox = built();
    sandbox.write("ninja/build.ninja", "rule r\n  command = echo said\nbuild a: r\n");
    let closed = "python3 -c 'import os, subprocess, sys; reader, writer = os.pipe(); os.close(reader); \
        print(subprocess.run(sys.argv[1:], stdout=writer, stderr=writer).returncode)'";
    let status =
        |line: &str| sandbox.ok(&format!("{closed} {line}")).trim().parse::<i32>().unwrap();
    for line in [
        "hone --help",
        "hone --version",
        "hone init other",
        "hone clean",
        "hone configure",
        "hone build -v",
        "hone test",
        "hone install --prefix prefix",
        "hone options",
        "hone reference",
        "hone why bin/app",
        "hone report",
        "hone report --json",
        "hone report -o -",
        "hone cache stats",
        "hone cache verify",
        "hone cache gc",
        "hone cache export bundle",
        "hone cache import bundle",
        "hone ci reference",
        "hone pkg solve libpng",
        "hone pkg list --json",
        "hone completions zsh",
        "hone-ninja -C ninja",
        "hone-ninja --version",
    ] {
        assert_eq!(status(line), 0, "{line}");
    }
    for (line, expected) in
        [("hone why nothing", 1), ("hone bulid", 2), ("hone-ninja -C ninja -t commands", 141)]
    {
        assert_eq!(status(line), expected, "{line}");
    }
    let said = "hone: error: cannot write to standard output: No space left on device\n";
    sandbox.fails("hone reference >/dev/full", &[said]);
    sandbox.fails("hone bulid", &["hone: error: unrecognized subcommand 'bulid'"]);
}

#[test]
fn no_color_takes_all_colour_from_a_terminal() {
    let sandbox = built();
    sandbox.write("src/app.c", "wrong");
    sandbox.write("m/meson.build", "project('m')\n");
    for line in
        ["hone --help", "hone bulid", "hone build", "rm -rf m/hone-out; hone configure -C m"]
    {
        let is_coloured = |variable: &str| {
            let shown =
                sandbox.run(&format!("TERM=xterm {variable} script -qc '{line}' /dev/null")).stdout;
            let ends = shown
                .split("\x1b[")
                .skip(1)
                .filter_map(|rest| rest.chars().find(char::is_ascii_alphabetic));
            ends.into_iter().any(|end| end == 'm')
        };
        assert_eq!([is_coloured(""), is_coloured("NO_COLOR=1")], [true, false], "{line}");
    }
}

#[test]
fn long_work_shows_its_progress_on_a_terminal() {
    let sandbox = built();
    let build_file = sandbox.read("BUILD.hone") + "test('waits', cmd = 'cat pipe')\n";
    sandbox
        .write("BUILD.hone", &build_file)
        .write("CI.hone", "builder('b', script = ['cat', source('pipe')])")
        .ok("hone cache export bundle; mkfifo pipe");
    // None can end before its progress has been seen.
    for (command, progress, answer) in [
        ("cache import pipe", "importing results", "imported "),
        ("test waits", "running the tests", "[1/1] ok"),
        ("ci run", "script", "  ok"),
    ] {
        let running = sandbox.start(&format!("TERM=xterm script -qfc 'hone {command}' shown"));
        sandbox.wait_until("progress", || {
            sandbox.exists("shown")
                && sandbox.read("shown").contains(&format!("hone: {progress} ("))
        });
        sandbox.ok("cat bundle >pipe");
        let shown = crate::sandbox::finish(running).stdout;
        assert!(shown.contains(&format!("\r\x1b[K{answer}")), "{shown:?}");
    }
}

#[test]
fn a_wrong_directory_is_named_with_the_way_out() {
    let sandbox = built();
    sandbox.fails("hone build -C src", &["it is inside the project", "/app; name that with -C"]);
    sandbox.fails("hone cache stats -C nowhere", &["there is no directory nowhere"]);
}
