//! What Buildbarn, NativeLink, BuildBuddy and bazel-remote do, as a proxy makes a real server do it.

use super::proxy::{Meddler, OnRequest, Proxy, api, bytestream, edit};
use super::server::Server;
use super::web_proxy::{Meddling, WebProxy};
use super::{BUILD, FORGET, assert_one_warning, project, results};
use crate::sandbox::Sandbox;
use bazel_remote_apis::google::{longrunning, rpc};
use bstr::ByteSlice;
use prost::Message;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

fn refusing(server: &Server, methods: &'static [&str], status: Status) -> Proxy {
    let refuse = move |it: &str| if methods.contains(&it) { Err(status.clone()) } else { Ok(()) };
    Proxy::to(server, OnRequest(refuse))
}

fn afresh(sandbox: &Sandbox, variables: &str) -> String {
    results(&sandbox.events(&format!("{FORGET}; {variables} {BUILD} 2>said")))
}

#[test]
fn messages_shrink_to_a_limit_that_is_not_advertised_and_each_names_its_digest_function() {
    struct Narrow;
    impl Meddler for Narrow {
        fn request(&self, method: &str, messages: &mut Vec<Vec<u8>>) -> Result<(), Status> {
            let wanted = (method == "BatchReadBlobs").then(|| {
                let digests = api::BatchReadBlobsRequest::decode(&messages[0][..]).unwrap().digests;
                digests.iter().map(|it| it.size_bytes).sum::<i64>()
            });
            if wanted > Some(65_536) {
                return Err(Status::invalid_argument("a maximum of 65536 bytes is permitted"));
            }
            let is_large = messages.iter().any(|it| it.len() > 65_536);
            if is_large {
                Err(Status::resource_exhausted("message larger than max"))
            } else {
                Ok(())
            }
        }
    }
    let (sandbox, server) = (project(), Server::casd());
    let proxy = Proxy::to(&server, Narrow);
    sandbox.edit("a.c", "int a", "char some[50000] = {1};\nint a");
    sandbox.edit("b.c", "int b", "char more[400000] = {1};\nint b");
    for (mode, expected) in [("remote", "5 remote"), ("cache", "5 remote-restored")] {
        let variables = format!("HONE_REMOTE_DOWNLOAD=all {}", proxy.mode(mode));
        assert_eq!(afresh(&sandbox, &variables), expected);
        assert!(!sandbox.read("said").contains("warning") && sandbox.ok("out/bin/app") == "42");
    }
    let named = [
        proxy.calls::<api::ExecuteRequest>("Execute")[0].digest_function,
        proxy.calls::<api::GetActionResultRequest>("GetActionResult")[0].digest_function,
        proxy.calls::<api::UpdateActionResultRequest>("UpdateActionResult")[0].digest_function,
        proxy.calls::<api::FindMissingBlobsRequest>("FindMissingBlobs")[0].digest_function,
        proxy.calls::<api::BatchReadBlobsRequest>("BatchReadBlobs")[0].digest_function,
        proxy.calls::<api::BatchUpdateBlobsRequest>("BatchUpdateBlobs")[0].digest_function,
    ];
    assert_eq!(named, [api::digest_function::Value::Sha256 as i32; 6]);
}

/// Only workers add results, and `Execute` never looks for one. It takes blobs of up to this size.
struct LikeBuildbarn(i64);

impl Meddler for LikeBuildbarn {
    fn request(&self, method: &str, messages: &mut Vec<Vec<u8>>) -> Result<(), Status> {
        if method == "Execute" {
            edit(&mut messages[0], |it: &mut api::ExecuteRequest| it.skip_cache_lookup = true);
        }
        Ok(())
    }

    fn reply(&self, method: &str, _: &[u8], _: usize, reply: &mut Vec<u8>) -> Result<(), Status> {
        if method == "GetCapabilities" {
            edit(reply, |it: &mut api::ServerCapabilities| {
                let cache = it.cache_capabilities.as_mut().unwrap();
                cache.action_cache_update_capabilities = Some(Default::default());
                cache.max_cas_blob_size_bytes = self.0;
            });
        }
        Ok(())
    }
}

#[test]
fn what_workers_have_made_is_reused_where_clients_may_not_write() {
    let (sandbox, server) = (project(), Server::casd());
    let proxy = Proxy::to(&server, LikeBuildbarn(0));
    let first = format!("{} HONE_REMOTE_READ_ONLY=on", proxy.mode("remote"));
    assert_eq!(afresh(&sandbox, &first), "5 remote");
    for mode in ["remote", "hybrid", "cache"] {
        assert_eq!(afresh(&sandbox, &proxy.mode(mode)), "5 remote-restored", "{mode}");
        assert_eq!(sandbox.read("said").contains("takes no results"), mode == "cache");
    }
    assert_eq!((proxy.count("Execute"), proxy.count("UpdateActionResult")), (5, 0));

    let sent = proxy.uploads().len();
    sandbox.write("first/lib.h", "#define SIX 60\nint a(void), b(void);\n");
    assert_eq!(afresh(&sandbox, &proxy.mode("cache")), "5 ran");
    assert_eq!((sandbox.ok("out/bin/app"), proxy.uploads().len()), ("420".into(), sent));
}

#[test]
fn a_blob_above_the_advertised_limit_is_not_sent() {
    let (sandbox, server) = (project(), Server::casd());
    let proxy = Proxy::to(&server, LikeBuildbarn(100_000));
    assert_eq!(afresh(&sandbox, &proxy.mode("remote")), "5 ran");
    assert_one_warning(&sandbox.read("said"), "takes no file of more than");
    assert_eq!(proxy.count("Write"), 0);
}

#[test]
fn reading_writing_and_executing_fail_apart() {
    let (sandbox, server) = (project(), Server::casd());
    afresh(&sandbox, &server.mode("cache"));
    sandbox.edit("a.c", "return SIX", "return SIX + 1");
    let writes = &["BatchUpdateBlobs", "Write", "UpdateActionResult"];
    for (proxy, mode, expected, warning) in [
        (
            refusing(&server, writes, Status::unauthenticated("who?")),
            "cache",
            "3 ran, 2 remote-restored",
            "who?",
        ),
        (
            refusing(&server, &["GetActionResult"], Status::internal("on fire")),
            "remote",
            "5 remote",
            "on fire",
        ),
    ] {
        assert_eq!(afresh(&sandbox, &proxy.mode(mode)), expected);
        assert_one_warning(&sandbox.read("said"), warning);
    }

    // One action finds no scheduler, and the others are then restored.
    let proxy = refusing(&server, &["Execute"], Status::unavailable("no workers exist"));
    let manifest = "rule cc\n  command = gcc -c $in -o $out\nbuild a.o: cc new.c\nbuild b.o: cc old.c || a.o\n";
    sandbox.write("n/build.ninja", manifest).write("n/new.c", "int a;").write("n/old.c", "int b;");
    sandbox.ok(&format!("{} hone-ninja -C n; rm n/*.o; {FORGET}", server.mode("cache")));
    sandbox.write("n/new.c", "int c;");
    let line = format!("{} HONE_REMOTE_TIMEOUT=3 hone-ninja -C n 2>said", proxy.mode("remote"));
    assert_eq!(results(&sandbox.events(&line)), "1 ran, 1 remote-restored");
    assert_one_warning(&sandbox.read("said"), "no workers exist");
}

#[test]
fn one_corrupt_blob_costs_one_action() {
    struct Corrupt(String);
    impl Meddler for Corrupt {
        fn request(&self, method: &str, messages: &mut Vec<Vec<u8>>) -> Result<(), Status> {
            let is_wanted = method.contains("Read") && messages[0].contains_str(&self.0);
            if is_wanted { Err(Status::internal("its checksum is wrong")) } else { Ok(()) }
        }
    }
    let (sandbox, server) = (project(), Server::casd());
    let all = "HONE_REMOTE_DOWNLOAD=all";
    afresh(&sandbox, &format!("{all} {}", server.mode("cache")));
    let proxy =
        Proxy::to(&server, Corrupt(sandbox.ok("sha256sum $(find out -name b.c.o)")[..64].into()));
    assert_eq!(
        afresh(&sandbox, &format!("{all} {}", proxy.mode("cache"))),
        "1 ran, 4 remote-restored"
    );
    assert_one_warning(&sandbox.read("said"), "its checksum is wrong");
    assert!(proxy.calls::<bytestream::ReadRequest>("Read").iter().any(|it| it.read_offset == 0));
}

#[test]
fn an_action_that_runs_out_of_time_is_not_sent_again() {
    struct FirstIsLate(AtomicUsize);
    impl Meddler for FirstIsLate {
        fn reply(
            &self,
            method: &str,
            _: &[u8],
            _: usize,
            reply: &mut Vec<u8>,
        ) -> Result<(), Status> {
            if method == "Execute" {
                edit(reply, |it: &mut longrunning::Operation| {
                    if it.done && self.0.fetch_add(1, Relaxed) == 0 {
                        let late = rpc::Status {
                            code: Code::DeadlineExceeded as i32,
                            ..Default::default()
                        };
                        it.result = Some(longrunning::operation::Result::Error(late));
                    }
                });
            }
            Ok(())
        }
    }
    let (sandbox, server) = (project(), Server::casd());
    let proxy = Proxy::to(&server, FirstIsLate(0.into()));
    assert_eq!(
        (afresh(&sandbox, &proxy.mode("remote")), proxy.count("Execute")),
        ("1 ran, 4 remote".into(), 5)
    );
    assert!(sandbox.read("said").contains("ran out of time on a worker"));
}

#[test]
fn a_call_is_made_again_no_sooner_than_the_server_asks() {
    let (sandbox, server) = (project(), Server::casd());
    afresh(&sandbox, &server.mode("cache"));
    let (first, delay) = (OnceLock::<Instant>::new(), Duration::from_millis(700));
    let hold_off = move |_: &str| match first.set(Instant::now()) {
        Ok(()) => {
            let details = ErrorDetails::with_retry_info(Some(delay));
            Err(Status::with_error_details(Code::ResourceExhausted, "later", details))
        }
        _ if first.wait().elapsed() < delay => Err(Status::failed_precondition("too soon")),
        _ => Ok(()),
    };
    assert_eq!(
        afresh(&sandbox, &Proxy::to(&server, OnRequest(hold_off)).mode("cache")),
        "5 remote-restored"
    );
}

#[test]
fn a_helper_is_asked_again_when_its_answer_expires_or_is_denied() {
    let (sandbox, server) = (Sandbox::new(), Server::casd());
    let manifest = "rule cc\n  command = gcc -c $in -o $out\nrule wait\n  command = sleep 1.1\n\
        build a.o: cc s.c\nbuild later: wait || a.o\nbuild b.o: cc s.c || later\n";
    let helper = "#!/bin/sh\ncd \"${0%/*}\"; cat >>asked\necho \"{\\\"headers\\\": {\\\"k\\\": [\\\"$(wc -l <asked)\\\"]}$(cat rest)}\"\n";
    sandbox
        .write("build.ninja", manifest)
        .write("s.c", "")
        .write("text", helper)
        .ok("install text helper");
    let calls = AtomicUsize::new(0);
    let deny_once = move |_: &str| match calls.fetch_add(1, Relaxed) {
        1 => Err(Status::permission_denied("expired")),
        _ => Ok(()),
    };
    let (plain, denying) = (Proxy::to(&server, ()), Proxy::to(&server, OnRequest(deny_once)));
    for (proxy, rest, times) in [
        (&plain, r#", "expires": "2999-01-01T00:00:00+02:00""#, 1..2),
        (&plain, r#", "expires": "2001-01-01T00:00:00Z""#, 2..99),
        (&denying, "", 2..3),
    ] {
        let line = format!(
            "{FORGET} *.o asked; {} HONE_REMOTE_CREDENTIAL_HELPER=./helper hone-ninja 2>&1",
            proxy.mode("cache")
        );
        assert!(!sandbox.write("rest", rest).ok(&line).contains("warning"));
        let asked = sandbox.read("asked");
        assert!(times.contains(&asked.matches("\"grpc://127.0.0.1:").count()), "{rest}: {asked}");
    }
}

#[test]
fn a_server_is_reached_by_a_unix_socket_and_through_a_proxy() {
    let (sandbox, server) = (project(), Server::casd());
    afresh(&sandbox, &server.mode("cache"));
    let proxy = WebProxy::to(server.port, |_, _| Meddling::None);
    for address in [
        format!("unix://{}", server.file("socket").display()),
        format!(
            "grpc://0.0.0.0:{} http_proxy=http://me:word@127.0.0.1:{}",
            server.port, proxy.port
        ),
    ] {
        let variables = format!("{} HONE_REMOTE={address}", server.mode("cache"));
        assert_eq!(afresh(&sandbox, &variables), "5 remote-restored", "{}", sandbox.read("said"));
    }
    let heads = proxy.take_heads();
    assert!(heads[0].starts_with("CONNECT 0.0.0.0:") && heads[0].contains("Basic bWU6d29yZA=="));
}
