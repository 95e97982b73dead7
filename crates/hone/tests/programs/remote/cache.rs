//! One machine fills the server's cache, and another reads it.

use super::proxy::{Meddler, OnRequest, Proxy, api, bytestream, client, edit};
use super::server::Server;
use super::{BUILD, FORGET, assert_one_warning, project, results};
use hone_base::Cancel;
use hone_remote::Remote;
use hone_store::Content;
use prost::Message;
use tonic::Status;

#[test]
fn a_result_is_shared_with_its_warnings_and_only_while_its_facts_hold() {
    let (sandbox, server) = (project(), Server::casd());
    let build = format!("{} {BUILD} --mode release", server.mode("cache"));
    sandbox.edit("b.c", "int b", "#warning \"mind this\"\nint b");
    // What the store restores is shared too.
    sandbox.ok(&format!("{BUILD} --mode release; hone clean -B out"));
    assert_eq!(results(&sandbox.events(&build)), "5 restored");

    let elsewhere = |line: &str| {
        format!(
            "mkdir -p ../other; cp -r BUILD.hone *.c first include ../other; cd ../other; {FORGET}; {line}"
        )
    };
    assert_eq!(
        results(
            &sandbox
                .events(&elsewhere(&format!("{build} 2>said; grep 'other/b.c.*mind this' said")))
        ),
        "5 remote-restored"
    );
    assert_eq!(sandbox.ok("../other/out/bin/app"), "42");
    assert!(
        sandbox
            .ok("cd ../other; hone why -B out bin/app")
            .contains("restored from the remote cache")
    );

    sandbox.write("first/lib.h", "#define SIX 60\nint a(void), b(void);\n");
    assert_eq!(results(&sandbox.events(&elsewhere(&build))), "5 ran");
    assert_eq!(sandbox.ok("../other/out/bin/app"), "420");
    // Both results of each compile are kept.
    sandbox.ok("rm first/lib.h ../other/first/lib.h");
    assert_eq!(results(&sandbox.events(&elsewhere(&build))), "5 remote-restored");
}

#[test]
fn a_reader_writes_nothing_and_a_server_that_refuses_writes_is_still_read() {
    let (sandbox, server) = (project(), Server::casd());
    let refuse = |method: &str| {
        if method == "UpdateActionResult" {
            Err(Status::permission_denied("read only"))
        } else {
            Ok(())
        }
    };
    let proxy = Proxy::to(&server, OnRequest(refuse));
    sandbox.ok(&format!("{} HONE_REMOTE_READ_ONLY=on {BUILD}", proxy.mode("cache")));
    assert_eq!(
        ["GetActionResult", "BatchUpdateBlobs", "Write", "UpdateActionResult"]
            .map(|it| proxy.count(it)),
        [5, 0, 0, 0]
    );

    sandbox.ok(&format!("{FORGET}; {} {BUILD}", server.mode("cache")));
    sandbox.edit("a.c", "return SIX", "return SIX + 1");
    let events = sandbox.events(&format!("{FORGET}; {} {BUILD} 2>said", proxy.mode("cache")));
    assert_eq!(results(&events), "3 ran, 2 remote-restored");
    assert_one_warning(&sandbox.read("said"), "could not keep a result: read only");
}

#[test]
fn a_result_whose_blob_is_gone_or_damaged_is_made_again() {
    let (sandbox, server) = (project(), Server::casd());
    let build =
        format!("{FORGET}; {} HONE_REMOTE_DOWNLOAD=all {BUILD} 2>said", server.mode("cache"));
    sandbox.ok(&build);
    let blob = server.blob_of(&sandbox.directory.join("out/bin/app"));
    std::fs::remove_file(&blob).unwrap();
    assert_eq!(results(&sandbox.events(&build)), "1 ran, 4 remote-restored");
    assert_eq!(results(&sandbox.events(&build)), "5 remote-restored");

    struct Damage;
    impl Meddler for Damage {
        fn reply(
            &self,
            method: &str,
            _: &[u8],
            _: usize,
            reply: &mut Vec<u8>,
        ) -> Result<(), Status> {
            if method == "Read" {
                edit(reply, |it: &mut bytestream::ReadResponse| it.data[100] ^= 1);
            } else if method == "BatchReadBlobs" {
                edit(reply, |it: &mut api::BatchReadBlobsResponse| {
                    let programs =
                        it.responses.iter_mut().filter(|it| it.data.starts_with(b"\x7fELF"));
                    programs.for_each(|response| response.data[100] ^= 1);
                });
            }
            Ok(())
        }
    }
    let proxy = Proxy::to(&server, Damage);
    let events = sandbox.events(&format!(
        "{FORGET}; {} HONE_REMOTE_DOWNLOAD=all {BUILD} 2>said",
        proxy.mode("cache")
    ));
    assert_eq!(results(&events), "4 ran, 1 remote-restored");
    assert_one_warning(&sandbox.read("said"), "does not match its digest");
    assert_eq!(sandbox.ok("out/bin/app; find out -name '.tmp*'"), "42");
}

#[test]
fn a_result_cannot_write_outside_its_own_outputs() {
    let (sandbox, server) = (project(), Server::casd());
    let (proxy, client) = (Proxy::to(&server, ()), client(server.port));
    let manifest = "rule cc\n  command = clang -c $in -o $out\nbuild sub/b.o: cc b.c\n";
    sandbox.write("b.c", "int b;\n").write("build.ninja", manifest).write("victim/a.c", "mine");
    sandbox.ok(&format!("{} hone-ninja", proxy.mode("cache")));
    let salt = |data: &[u8]| api::Action::decode(data).ok()?.salt.try_into().ok();
    let key = hone_base::Digest(proxy.uploads().iter().find_map(|it| salt(&it.data)).unwrap());
    let honest = client.look_up(key, &Cancel::default()).unwrap().remove(0);
    let file = honest.outputs[0].content.clone();
    let (outside, victim) =
        (sandbox.directory.with_file_name("outside"), sandbox.directory.join("victim"));
    let link = Content::Link(victim.to_str().unwrap().into());
    for forged in [
        vec![("../outside", file.clone())],
        vec![(outside.to_str().unwrap(), file.clone())],
        vec![("victim/a.c", file.clone())],
        vec![("victim/a.c", Content::Removed)],
        vec![("sub/b.o/../../victim/a.c", file.clone())],
        vec![("sub/b.o", link.clone()), ("sub/b.o/a.c", file.clone())],
        vec![("sub/b.o.dSYM", link.clone()), ("sub/b.o.dSYM/a.c", file.clone())],
    ] {
        let mut result = honest.clone();
        let output = |(path, content): &(&str, Content)| hone_remote::RemoteOutput {
            path: path.as_bytes().into(),
            content: content.clone(),
            ..honest.outputs[0].clone()
        };
        result.outputs.extend(forged.iter().map(output));
        client.share(key, result, Vec::new(), true);
        assert!(client.settle(std::time::Duration::from_secs(100)));
        let events = sandbox.events(&format!(
            "rm -r sub; {} HONE_CACHE=off HONE_REMOTE_READ_ONLY=on hone-ninja",
            server.mode("cache")
        ));
        assert_eq!(results(&events), "1 ran", "{forged:?}");
        assert!(sandbox.read("victim/a.c") == "mine" && !outside.exists(), "{forged:?}");
        sandbox.ok("test -f sub/b.o -a ! -L sub/b.o");
    }
}
