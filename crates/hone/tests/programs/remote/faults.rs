//! Servers that are absent, silent or failing, and that lose things.

use super::proxy::{Meddler, OnRequest, Proxy, SILENCE, bytestream};
use super::server::{Server, free_port, settings};
use super::{BUILD, FORGET, assert_one_warning, project, results};
use crate::sandbox::{Sandbox, count, finish};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tonic::Status;

#[test]
fn a_server_that_is_absent_silent_or_failing_costs_one_warning_or_is_an_error() {
    let (sandbox, server) = (project(), Server::casd());
    let failing = |wanted: &'static str, status: Status| {
        Proxy::to(
            &server,
            OnRequest(
                move |it: &str| if it.starts_with(wanted) { Err(status.clone()) } else { Ok(()) },
            ),
        )
    };
    let silence = || Status::new(SILENCE, "");
    let proxies = [
        failing("", silence()),
        failing("GetActionResult", silence()),
        failing("GetActionResult", Status::internal("disk on fire")),
        failing("Execute", Status::internal("no sandbox")),
    ];
    let [silent, half_silent, broken, no_sandbox] = proxies.each_ref().map(|it| it.port);
    for (port, cause) in [
        (free_port(), "cannot be reached: Connection refused"),
        (silent, "did not answer within 1 s"),
        (half_silent, "did not answer within 1 s"),
        (broken, "disk on fire"),
    ] {
        let limit = if cause.contains("answer") { "HONE_REMOTE_TIMEOUT=1" } else { "" };
        let output = sandbox
            .run(&format!("{FORGET}; {} {limit} {BUILD}; out/bin/app", settings(port, "hybrid")));
        assert_eq!(output.stdout, "42");
        assert_one_warning(&output.stderr, cause);
        // With only its look-ups at fault, a server still runs actions.
        if ![half_silent, broken].contains(&port) {
            sandbox.fails(
                &format!("{FORGET}; {} {limit} {BUILD}", settings(port, "remote")),
                &["hone: error: the remote server", cause],
            );
        }
    }
    sandbox.fails(
        &format!("{FORGET}; {} {BUILD}", settings(no_sandbox, "remote")),
        &["could not run an action: no sandbox"],
    );
    // With nothing to do, no server is needed.
    assert!(
        !sandbox
            .ok(&format!("{BUILD}; {} {BUILD} 2>&1", settings(silent, "remote")))
            .contains("server")
    );
}

#[test]
fn idle_cores_take_over_from_a_cluster_that_never_runs_anything() {
    let (sandbox, server) = (project(), Server::casd());
    let proxy = Proxy::to(
        &server,
        OnRequest(|it: &str| if it == "Execute" { Err(Status::new(SILENCE, "")) } else { Ok(()) }),
    );
    let sources: Vec<_> = (0..12).map(|it| format!("s{it}.c")).collect();
    sources.iter().for_each(|name| _ = sandbox.write(name, "#include <stdlib.h>\n"));
    sandbox.edit("BUILD.hone", "['main.c']", &format!("{sources:?} + ['main.c']"));
    let events =
        sandbox.events(&format!("{} timeout 200 {BUILD} -j1 2>said", proxy.mode("hybrid")));
    assert_eq!((results(&events), sandbox.ok("out/bin/app")), ("17 ran".into(), "42".into()));
    assert_one_warning(&sandbox.read("said"), "has no worker free");
}

#[test]
fn dropped_streams_are_picked_up_again() {
    /// Drops the first upload, each action's first stream before its end, and every download after a megabyte.
    struct Dropping(AtomicBool);
    impl Meddler for Dropping {
        fn request(&self, method: &str, _: &mut Vec<Vec<u8>>) -> Result<(), Status> {
            if method == "Write" && !self.0.swap(true, Relaxed) {
                Err(Status::unavailable("dropped"))
            } else {
                Ok(())
            }
        }

        fn reply(
            &self,
            method: &str,
            _: &[u8],
            index: usize,
            _: &mut Vec<u8>,
        ) -> Result<(), Status> {
            if matches!(method, "Execute" | "Read") && index > 0 {
                Err(Status::unavailable("dropped"))
            } else {
                Ok(())
            }
        }
    }
    let (sandbox, server) = (project(), Server::buildgrid());
    let proxy = Proxy::to(&server, Dropping(false.into()));
    sandbox.edit("b.c", "int b", "char large[6000000] = {1};\nint b");
    assert_eq!(results(&sandbox.events(&format!("{} {BUILD}", proxy.mode("remote")))), "5 remote");
    assert_eq!((sandbox.ok("out/bin/app"), proxy.count("Execute")), ("42".into(), 5));
    assert!(
        proxy.count("WaitExecution") >= 5
            && proxy.calls::<bytestream::ReadRequest>("Read").iter().any(|it| it.read_offset > 0)
    );
}

#[test]
fn a_blob_that_is_evicted_after_its_upload_is_sent_again() {
    let (sandbox, server) = (project(), Server::casd());
    let header = sandbox.directory.join("include/lib.h");
    sandbox.ok(&format!("{} {BUILD}", server.mode("remote")));
    let blob = Mutex::new(Some(server.blob_of(&header)));
    let evict = move |method: &str| {
        blob.lock()
            .unwrap()
            .take_if(|_| method == "Execute")
            .into_iter()
            .for_each(|it| std::fs::remove_file(it).unwrap());
        Ok(())
    };
    let proxy = Proxy::to(&server, OnRequest(evict));
    sandbox.edit("a.c", "return SIX", "return SIX + 1");
    assert_eq!(results(&sandbox.events(&format!("{} {BUILD}", proxy.mode("remote")))), "3 remote");
    assert!(
        sandbox.ok("out/bin/app") == "49"
            && proxy.uploads().iter().any(|it| it.data == std::fs::read(&header).unwrap())
    );
}

/// Its one action lasts for some seconds.
fn slow_project(seconds: u32) -> Sandbox {
    let sandbox = project();
    let rule = format!(
        "genrule('slow', outs = ['slow.txt'], cmd = 'sleep {seconds} && echo done > $out')\n"
    );
    sandbox.write("BUILD.hone", &format!("project('p')\n{rule}"));
    sandbox
}

#[test]
fn an_action_outlives_a_restart_of_the_server() {
    let (sandbox, server) = (slow_project(2), Server::casd());
    let proxy = Proxy::to(&server, ());
    let build = sandbox.start(&format!("{} {BUILD} slow", proxy.mode("remote")));
    sandbox.wait_until("the action", || proxy.count("Execute") > 0);
    server.kill("server");
    server.start();
    let output = finish(build);
    assert!(output.status == 0 && output.stderr.contains("ran 1 on remote workers"), "{output:?}");
    assert_eq!(sandbox.ok("cat $(find out -name slow.txt)"), "done\n");
}

#[test]
fn an_action_outlives_its_worker_and_ctrl_c_cancels_one() {
    let (sandbox, server) = (slow_project(3), Server::buildgrid());
    let busy =
        || ["worker1", "worker2"].into_iter().find(|it| server.file(it).join("busy").exists());

    let endless = slow_project(1000);
    let build = endless.start(&format!("{} exec {BUILD} slow", server.mode("remote")));
    endless.wait_until("the action", || busy().is_some());
    endless.ok(&format!("kill -INT {}", build.id()));
    assert_eq!(finish(build).status, 130);
    endless.wait_until("the worker to stop", || busy().is_none());

    let events = std::thread::scope(|scope| {
        let build =
            scope.spawn(|| sandbox.events(&format!("{} {BUILD} slow", server.mode("remote"))));
        sandbox.wait_until("the action", || busy().is_some());
        server.kill(busy().unwrap());
        build.join().unwrap()
    });
    assert_eq!(
        (count(&events, "generate", "remote"), sandbox.ok("cat $(find out -name slow.txt)")),
        (1, "done\n".into())
    );
}
