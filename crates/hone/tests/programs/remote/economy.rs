//! What is sent and fetched, and what is not.

use super::proxy::{Meddler, Proxy, api, bytestream, client, edit};
use super::server::Server;
use super::{BUILD, FORGET, project, results};
use bstr::ByteSlice;
use hone_base::Cancel;
use hone_remote::{Blob, Remote, RemoteError};
use prost::Message;
use std::collections::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use tonic::Status;

#[test]
fn no_blob_is_sent_twice_and_none_names_the_checkout_or_a_secret() {
    let (sandbox, server) = (project().with_portable_commands(), Server::casd());
    let proxy = Proxy::to(&server, ());
    let secrets = "API_KEY=s3cret-one HONE_REMOTE_HEADERS=x-key=s3cret-two";
    let build = format!("{secrets} {} {BUILD} -v 2>>said", proxy.mode("remote"));
    sandbox.write("BUILD.hone", &(sandbox.read("BUILD.hone") + "genrule('env', outs = ['env.txt'], cmd = 'env | grep -v ^PWD= | grep -v ^TMPDIR= > $out')\n"));
    sandbox.ok(&format!("{build} app env"));
    sandbox.edit("a.c", "return SIX", "return SIX + 1");
    sandbox.ok(&build);

    let (uploads, mut seen) = (proxy.uploads(), HashSet::new());
    assert!(uploads.iter().all(|it| seen.insert(it.digest.clone().unwrap().hash)));
    assert_eq!((proxy.count("Write"), proxy.count("Execute")), (1, 9));
    let commands: Vec<_> =
        uploads.iter().filter(|it| it.data.contains_str("--remote-agent")).collect();
    assert!(commands.len() >= 6 && !commands.iter().any(|it| it.data.contains_str("café")));
    assert!(!uploads.iter().any(|it| it.data.contains_str("s3cret")));
    sandbox.assert_lacks("s3cret", "out said \"$HONE_CACHE_DIR\" \"$HONE_EVENTS\"");
}

#[test]
fn objects_stay_on_the_server_until_they_are_wanted_and_are_made_again_if_it_is_gone() {
    let (sandbox, server) = (project(), Server::casd());
    let (build, present) = (
        format!("{} {BUILD}", server.mode("remote")),
        "find out -name '*.o' -type f -printf '%f\\n' | sort | xargs",
    );
    assert_eq!(sandbox.ok(&format!("{build}; {present}")), "\n");
    assert_eq!(sandbox.ran(BUILD), "");

    // A link that runs here fetches what it reads.
    sandbox.edit("b.c", "7", "8");
    let events = sandbox.events(&format!("HONE_REMOTE_LINKS=off {build}"));
    assert_eq!(
        (results(&events), sandbox.ok(&format!("out/bin/app; {present}"))),
        ("2 ran, 1 remote".into(), "48a.c.o b.c.o main.c.o\n".into())
    );
    assert_eq!(sandbox.ran(&build), "");

    let object = sandbox.ok(&format!("{FORGET}; {build}; cd out; find * -name a.c.o"));
    assert_eq!(sandbox.ok(&format!("{build} {}; {present}", object.trim())), "a.c.o\n");

    sandbox.edit("a.c", "SIX", "SIX + 1");
    let output = sandbox.run(&format!("{BUILD}; out/bin/app"));
    assert!(output.stdout == "56" && output.stderr.contains("they are made again"), "{output:?}");
    assert_eq!(sandbox.ran(BUILD), "");
}

#[test]
fn a_script_and_a_thin_archive_find_the_objects_that_they_use() {
    let (sandbox, server) = (project(), Server::casd());
    let manifest = "rule cc\n  command = clang -c $in -o $out\nrule ar\n  command = rm -f $out && ar $how $out $in\n\
        rule sh\n  command = sh -c 'nm one.o > $out'\nrule undeclared\n  command = ld -r three.o -o $out\n\
        build one.o: cc s.c\nbuild two.o: cc s.c\nbuild three.o: cc s.c\nbuild four.o: cc s.c\n\
        build fat.a: ar one.o\n  how = cr\nbuild symbols: sh fat.a\nbuild thin.a: ar two.o\n  how = crT\n\
        build both.a: ar three.o four.o\n  how = cr\nbuild whole: undeclared || both.a\n";
    sandbox.write("build.ninja", manifest).write("s.c", "int symbol = 1;\n");
    sandbox.ok(&format!(
        "export {}; hone-ninja symbols thin.a both.a; HONE_REMOTE_LINKS=off hone-ninja whole",
        server.mode("remote")
    ));
    assert_eq!(
        sandbox.ok("(cat symbols; nm thin.a whole) | grep -c ' symbol'; test ! -e four.o"),
        "3\n"
    );
}

#[test]
fn an_input_and_an_output_of_200_mb_go_as_streams() {
    let (sandbox, server) = (project(), Server::casd());
    sandbox.write("BUILD.hone", "project('p')\ngenrule('copy', srcs = ['large'], outs = ['copy'], cmd = 'tail -c +2 $in > $out')\n");
    let events = sandbox.events(&format!(
        "head -c 200000001 /dev/urandom > large; HONE_CACHE=off {} {BUILD} copy",
        server.mode("remote")
    ));
    assert!(
        events.iter().any(|it| it.output.ends_with("copy") && it.result == "remote"),
        "{events:?}"
    );
    sandbox.ok("tail -c +2 large | cmp - $(find out -name copy -type f)");
}

#[test]
fn a_hundred_thousand_digests_are_asked_about_in_batches_that_the_server_takes() {
    let server = Server::casd();
    let proxy = Proxy::to(&server, ());
    let (client, blobs) = (
        client(proxy.port),
        (0..100_000u32).map(|it| Blob::of(&it.to_le_bytes())).collect::<Vec<_>>(),
    );
    assert_eq!(client.keep(&blobs, &Cancel::default()), Err(RemoteError::Gone));
    let asked = || {
        proxy
            .calls::<api::FindMissingBlobsRequest>("FindMissingBlobs")
            .iter()
            .map(|it| it.blob_digests.len())
            .collect::<Vec<_>>()
    };
    assert_eq!(client.keep(&blobs[99_999..], &Cancel::default()), Err(RemoteError::Gone));
    project().wait_until("all batches", || asked().iter().sum::<usize>() >= blobs.len());
    assert!(
        asked().iter().all(|&count| count <= 10_000)
            && client.look_up(blobs[0].digest, &Cancel::default()).is_ok()
    );
}

/// Neither real server compresses, so this does it for them. It also sets a low limit on batches.
#[derive(Default)]
struct Compressing(std::sync::Arc<[AtomicUsize; 4]>);

const LIMIT: usize = 200_000;

impl Meddler for Compressing {
    fn request(&self, method: &str, messages: &mut Vec<Vec<u8>>) -> Result<(), Status> {
        let plain = |name: &str| name.replace("compressed-blobs/zstd", "blobs");
        match method {
            "BatchUpdateBlobs" => {
                edit(&mut messages[0], |batch: &mut api::BatchUpdateBlobsRequest| {
                    for request in batch.requests.iter_mut().filter(|it| it.compressor == 1) {
                        (request.data, request.compressor) =
                            (zstd::decode_all(&request.data[..]).unwrap(), 0);
                        self.0[0].fetch_add(1, Relaxed);
                    }
                    assert!(batch.requests.iter().map(|it| it.data.len()).sum::<usize>() <= LIMIT);
                })
            }
            "Write" => {
                let parts: Vec<_> = messages
                    .iter()
                    .map(|it| bytestream::WriteRequest::decode(&it[..]).unwrap())
                    .collect();
                let data = zstd::decode_all(
                    &parts.iter().flat_map(|it| it.data.clone()).collect::<Vec<_>>()[..],
                )
                .unwrap();
                let (resource_name, len) = (plain(&parts[0].resource_name), data.len());
                let part = |(index, data): (usize, &[u8])| {
                    let (start, resource_name) = (index << 20, resource_name.clone());
                    bytestream::WriteRequest {
                        resource_name,
                        write_offset: start as i64,
                        finish_write: start + data.len() == len,
                        data: data.into(),
                    }
                };
                *messages =
                    data.chunks(1 << 20).enumerate().map(|it| part(it).encode_to_vec()).collect();
                self.0[1].fetch_add(1, Relaxed);
            }
            "Read" => edit(&mut messages[0], |it: &mut bytestream::ReadRequest| {
                it.resource_name = plain(&it.resource_name)
            }),
            "BatchReadBlobs" => edit(&mut messages[0], |it: &mut api::BatchReadBlobsRequest| {
                it.acceptable_compressors.clear()
            }),
            _ => {}
        }
        Ok(())
    }

    fn reply(
        &self,
        method: &str,
        request: &[u8],
        _: usize,
        reply: &mut Vec<u8>,
    ) -> Result<(), Status> {
        let pack = |data: &[u8], counter: usize| {
            self.0[counter].fetch_add(1, Relaxed);
            zstd::encode_all(data, 1).unwrap()
        };
        match method {
            "GetCapabilities" => edit(reply, |it: &mut api::ServerCapabilities| {
                let cache = it.cache_capabilities.as_mut().unwrap();
                (cache.supported_compressors, cache.supported_batch_update_compressors) =
                    (vec![1], vec![1]);
                cache.max_batch_total_size_bytes = LIMIT as i64;
            }),
            "BatchReadBlobs"
                if api::BatchReadBlobsRequest::decode(request).unwrap().acceptable_compressors
                    == [1] =>
            {
                edit(reply, |batch: &mut api::BatchReadBlobsResponse| {
                    batch
                        .responses
                        .iter_mut()
                        .for_each(|it| (it.data, it.compressor) = (pack(&it.data, 2), 1))
                })
            }
            "Read" if request.contains_str("compressed-blobs/zstd") => {
                edit(reply, |it: &mut bytestream::ReadResponse| it.data = pack(&it.data, 3))
            }
            _ => {}
        }
        Ok(())
    }
}

#[test]
fn blobs_are_compressed_where_the_server_offers_it() {
    let (sandbox, server, meddler) = (project(), Server::casd(), Compressing::default());
    let counts = meddler.0.clone();
    let proxy = Proxy::to(&server, meddler);
    sandbox.edit("b.c", "int b", "char large[3000000] = {1};\nint b");
    let build = format!("{FORGET}; {} {BUILD}", proxy.mode("cache"));
    sandbox.ok(&format!("{build}; cp out/bin/app app"));
    assert_eq!(
        results(&sandbox.events(&format!("{build}; cmp app out/bin/app"))),
        "5 remote-restored"
    );
    assert!(counts.iter().all(|count| count.load(Relaxed) > 0), "{counts:?}");
}
