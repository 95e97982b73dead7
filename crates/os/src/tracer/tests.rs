use super::*;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// Each access of a shell line, run in `directory`, whose path is shortened to `~`.
fn accesses(directory: &Path, line: &str) -> Vec<String> {
    let (prefix, mut seen) = (directory.canonicalize().unwrap().display().to_string(), Vec::new());
    let on_access = &mut |access: Access<'_>| {
        let Access::Path(kind, path) = access else {
            return seen.push(format!("{access:?}"));
        };

        seen.push(format!("{kind:?} {}", String::from_utf8_lossy(path).replace(&prefix, "~")));
    };
    let mut shell = Command::new("bash");
    shell.args(["-c", line]).current_dir(directory).env("PATH", "/usr/bin:/bin");
    let run = || shell.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    let tracing = Tracing::new(TraceScope::All, b"", on_access);
    assert!(trace(tracing, &[0, 1, 2], run).unwrap().success(), "{line}");
    seen
}

#[test]
fn every_kind_of_access_is_seen_from_the_directory_of_its_process() {
    assert_eq!(availability(), Ok(()));
    let directory = tempfile::tempdir().unwrap();
    let long = format!("{0}/{0}/é", "x".repeat(200));
    let line = format!(
        "mkdir d && cd d && echo a > f && echo b >> f && cat f && mv f g && ln -s g l && readlink l \
         && chmod +x g && test ! -e {long} && env -i /bin/ls . && cd .. && rm -r d"
    );
    let seen = accesses(directory.path(), &line);
    for expected in [
        "MakeDirectory ~/d",
        "Create ~/d/f",
        "Append ~/d/f",
        "Read ~/d/f",
        "Remove ~/d/f",
        "Replace ~/d/g",
        "Replace ~/d/l",
        "ReadLink ~/d/l",
        "Edit ~/d/g",
        &format!("Look ~/d/{long}"),
        "Execute /bin/ls",
        "List ~/d/",
        "Remove ~/d/g",
    ] {
        assert!(seen.iter().any(|access| access == expected), "no {expected} in {seen:#?}");
    }
    assert!(!seen.iter().any(|access| access.starts_with("Beyond")), "{seen:#?}");
}

#[test]
fn the_network_is_noticed() {
    let (directory, server) =
        (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let line = format!(": > /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    assert!(
        accesses(directory.path(), &line).contains(&"Untraceable(\"uses the network\")".into())
    );
}

#[test]
fn a_daemon_is_noticed_and_goes_on_working() {
    let directory = tempfile::tempdir().unwrap();
    let line = "timeout 100 sh -c 'until [ -e go ]; do sleep 0.01; done; cp go done' &";
    let seen = accesses(directory.path(), line);
    assert_eq!(seen.last().unwrap(), "Untraceable(\"leaves a process running\")");
    std::fs::write(directory.path().join("go"), "").unwrap();
    let is_done = |_| {
        thread::sleep(Duration::from_millis(10));
        directory.path().join("done").exists()
    };
    assert!((0..10_000).any(is_done));
}

#[test]
fn a_traced_process_cannot_trace() {
    let watch = |on_access| Tracing::new(TraceScope::Files, b"", on_access);
    let inner = trace(watch(&mut |_| ()), &[], || {
        let on_access = &mut |_: Access<'_>| ();
        trace(Tracing::new(TraceScope::Files, b"", on_access), &[], || ())
    });
    assert_eq!(inner.unwrap().unwrap_err().kind(), io::ErrorKind::ResourceBusy);
}

#[test]
fn root_runs_these_tests_again_as_another_user() {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    // The test program may lie in a directory that only root can enter.
    let directory = tempfile::tempdir().unwrap();
    std::fs::set_permissions(directory.path(), PermissionsExt::from_mode(0o777)).unwrap();
    let copy = directory.path().join("tests");
    let program = std::env::current_exe().unwrap();
    assert!(Command::new("cp").arg(program).arg(&copy).status().unwrap().success());
    let mut tests = Command::new(copy);
    tests.arg("tracer::").uid(65534).gid(65534).current_dir("/").env("TMPDIR", directory.path());
    let output = tests.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("6 passed"), "{text}");
}

#[test]
fn dash_loses_no_call_to_a_child_that_ends() {
    // Children end at any moment of the loop, and the tracer is slow to take each call.
    let line =
        "for i in $(seq 300); do true & for j in 1 2 3; do test -e /bin/sh || exit 1; done; done";
    let on_access = &mut |_: Access<'_>| thread::sleep(Duration::from_micros(50));
    let busy = "for i in $(seq 2000); do test -e /bin/sh; done &";
    let run =
        || Command::new("dash").args(["-c", &format!("{busy} {line}; wait")]).status().unwrap();
    let tracing = Tracing::new(TraceScope::Effects, b"", on_access);
    assert!(trace(tracing, &[0, 1, 2], run).unwrap().success());
}
