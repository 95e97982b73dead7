//! `--watch`, with files changed as editors and git change them.

use crate::sandbox::{Sandbox, finish};
use std::io::Write;
use std::process::Child;

/// A watching hone, whose messages go to `../said` and whose programs' output to `../out`.
struct Watching<'a> {
    sandbox: &'a Sandbox,
    child: Option<Child>,
}

impl<'a> Watching<'a> {
    fn start(sandbox: &'a Sandbox, command: &str) -> Self {
        sandbox.write("../said", "").write("../out", "");
        let child = Some(sandbox.start(&format!("exec {command} >>../out 2>>../said")));
        Self { sandbox, child }
    }

    /// Runs `line`, and waits until `file` has gained `expected` and hone is at rest.
    #[track_caller]
    fn after(&self, line: &str, file: &str, expected: &str) -> String {
        let (file, said) = (format!("../{file}"), || self.sandbox.read("../said"));
        let (before, said_before) = match line {
            "" => (0, 0),
            _ => (self.sandbox.read(&file).len(), said().len()),
        };
        self.sandbox.ok(line);
        self.sandbox.wait_until(&format!("'{expected}' after `{line}`"), || {
            self.sandbox.read(&file)[before..].contains(expected)
                && said().ends_with("(Ctrl-C ends it)\n")
        });
        said().split_off(said_before)
    }

    fn signal(&self, name: &str) {
        self.sandbox.ok(&format!("kill -{name} {}", self.child.as_ref().unwrap().id()));
    }

    fn end(mut self) -> i32 {
        self.signal("TERM");
        finish(self.child.take().unwrap()).status
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = std::io::stderr().write_all(self.sandbox.read("../said").as_bytes());
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("BUILD.hone", "project('p')\ncc_binary('app', srcs = glob(['src/**/*.c']))\n")
        .write("src/value.h", "#define VALUE 1\n")
        .write("src/main.c", "#include <stdio.h>\n#include \"value.h\"\nint main(void) { printf(\"<%d>\", VALUE); }\n");
    sandbox
}

#[test]
fn a_program_is_run_again_after_each_way_of_saving() {
    let sandbox = project();
    let watch = Watching::start(&sandbox, "hone run app --watch");
    watch.after("", "out", "<1>");
    let said = watch.after("echo '#define VALUE 2' > src/value.h", "out", "<2>");
    // The compile has had its head start, in a build of its own.
    assert!(said.contains("src/value.h changed") && said.contains("[1/1] compile"), "{said}");
    let report = sandbox.json("hone report --json");
    let kinds: Vec<_> =
        report["actions"].as_array().unwrap().iter().map(|it| &it["kind"]).collect();
    assert_eq!(kinds, ["compile", "link"]);
    watch.after("echo '#define VALUE 3' > src/new.tmp; mv src/new.tmp src/value.h", "out", "<3>");
    let as_vim = "cd src; touch 4913; rm 4913; mv value.h value.h~; echo '#define VALUE 4' > value.h; rm value.h~";
    watch.after(as_vim, "out", "<4>");

    let said =
        watch.after("echo '#include \"later.h\"' > src/value.h", "said", "failed with status");
    assert_eq!(said.matches("FAILED").count(), 1, "{said}");
    watch.after("echo '#define VALUE 5' > src/later.h", "out", "<5>");

    let early =
        "__attribute__((constructor)) static void early(void) { __builtin_printf(\"six\"); }";
    watch.after(&format!("mkdir -p src/a/b; echo '{early}' > src/a/b/c.c"), "out", "six<5>");
    watch.after("sed -i s/six/seven/ src/a/b/c.c", "out", "seven<5>");
    watch.after("mv src/a src/z; sed -i s/seven/eight/ src/z/b/c.c", "out", "eight<5>");
    watch.after("sed -i s/eight/nine/ src/z/b/c.c", "out", "nine<5>");

    watch.after("cp BUILD.hone ../kept; echo ')' >> BUILD.hone", "said", "BUILD.hone:3");
    watch.after("rm -r hone-out src/z; cp ../kept BUILD.hone", "out", "<5>");
    assert_eq!(watch.end(), 130);
    assert_eq!(sandbox.ran("hone build"), "");
}

#[test]
fn a_branch_switch_files_elsewhere_and_other_builds_are_followed() {
    let sandbox = Sandbox::new();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nenable_testing()\nadd_executable(app main.c)\n\
        add_test(NAME runs COMMAND app)\ntarget_compile_definitions(app PRIVATE OLD=1)\n";
    let main = "#include <stdio.h>\n#include \"../sdk/linked.h\"\nint main(void) { printf(\"<%d>\\n\", OLD + FAR); }\n";
    sandbox.write("CMakeLists.txt", lists).write("main.c", main).write("../far/real.h", "#define FAR 10\n").ok(
        "mkdir ../sdk; ln -s ../far/real.h ../sdk/linked.h; git init -qb one; git config user.name n; git config user.email n@example.com\n\
         git add .; git commit -qm one; git checkout -qb two; sed -i 's/OLD=1/NEW=2/' CMakeLists.txt; sed -i s/OLD/NEW/ main.c; git commit -qam two",
    );
    let watch = Watching::start(&sandbox, "hone test --watch -- -V");
    watch.after("", "out", "<12>");
    watch.after("git checkout -q one", "out", "<11>");
    watch.after("echo '#define FAR 20' > ../far/real.h", "out", "<21>");
    // It holds no lock, and does not go by a graph that another build has outdated.
    sandbox.ok("hone clean");
    watch.after("sed -i s/OLD/OLD+2/ main.c", "out", "<23>");
    assert_eq!(watch.end(), 130);
}

#[test]
fn a_program_that_still_runs_is_ended_with_its_children() {
    let sandbox = project();
    let main = "#include <stdio.h>\n#include <unistd.h>\n#include \"value.h\"\n\
        int main(void) { fork(); printf(\"%d:%d \", VALUE, getpid()); fflush(stdout); sleep(200); }\n";
    sandbox.write("src/main.c", main);
    let watch = Watching::start(&sandbox, "hone run app -w");
    let started = |count| {
        sandbox.wait_until("the program", || sandbox.read("../out").matches(' ').count() == count)
    };
    started(2);
    sandbox.write("src/value.h", "#define VALUE 2\n");
    started(4);
    assert_eq!(watch.end(), 130);
    for process in sandbox.read("../out").split_whitespace() {
        let status = format!("/proc/{}/status", &process[2..]);
        sandbox.wait_until("its end", || {
            std::fs::read_to_string(&status).map_or(true, |it| it.contains("zombie"))
        });
    }
}

#[test]
fn a_signal_just_as_the_program_starts_does_not_orphan_it() {
    let sandbox = project();
    let main = "#include <signal.h>\n#include <stdio.h>\n#include <unistd.h>\n\
        int main(void) { printf(\"%d\", getpid()); fflush(stdout); kill(getppid(), SIGTERM); sleep(200); }\n";
    sandbox.write("src/main.c", main);
    assert_eq!(sandbox.run("exec hone run app -w >../out 2>../said").status, 130);
    sandbox.ok("! kill -0 $(cat ../out) 2>/dev/null || exit 1");
}

#[test]
fn lost_events_lead_to_a_rescan_and_a_build_that_writes_sources_does_not_loop() {
    let sandbox = Sandbox::new();
    let manifest = "rule cat\n  command = cat $in > $out; cat $out\nrule stamp\n  command = date +%N > version.h; touch $out\n\
        build always: phony\nbuild stamp: stamp | always\nbuild copy: cat deep/words\n";
    sandbox.write("build.ninja", manifest).write("deep/words", "one\n");
    let watch = Watching::start(&sandbox, "hone build --watch");
    watch.after("", "said", "version.h changed during each build");

    // While it is stopped, the kernel's queue overflows. The save comes after that.
    watch.signal("STOP");
    let flood = "python3 -c \"for it in range(int(open('/proc/sys/fs/inotify/max_queued_events').read()) + 9): open(f'.junk{it % 2}', 'w').close()\"";
    sandbox.ok(&format!("{flood}; rm -r deep; mkdir deep; echo two > deep/words"));
    let resume = format!("kill -CONT {}", watch.child.as_ref().unwrap().id());
    assert!(watch.after(&resume, "said", "two\n").contains("everything is looked at again"));
    watch.after("echo three > deep/words", "said", "three\n");
    assert_eq!(watch.end(), 130);
}
