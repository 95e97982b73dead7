//! Spack's mirrors, proxies, and servers that are busy.

use super::Yard;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

/// Gives each answer once, as a status with any headers and the body `text`. Returns its port and the requests.
fn serve(answers: &[&str]) -> (u16, Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    let answers = Vec::from_iter(answers.iter().map(|&it| it.to_owned()));
    std::thread::spawn(move || {
        for (answer, mut stream) in answers.iter().zip(listener.incoming().flatten()) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let _ = sender.send(Vec::from_iter(lines.take_while(|it| !it.is_empty())).join("\n"));
            let _ = write!(
                stream,
                "HTTP/1.1 {answer}\r\nContent-Length: 4\r\nConnection: close\r\n\r\ntext"
            );
        }
    });
    (port, requests)
}

/// A recipe for the file `text`, which is not downloaded yet. Returns its checksum.
fn recipe(yard: &Yard, url: &str, rest: &str) -> String {
    yard.write("text", "text").ok("rm -rf site");
    let sum = yard.sum("text");
    let text =
        format!("version('1', url = '{url}', sha256 = '{sum}'{rest})\nbuild_system('generic')");
    yard.write("recipes/a/recipe.hone", &text);
    sum
}

#[test]
fn a_mirror_of_spacks_has_the_extension_that_spack_gives() {
    let yard = Yard::new();
    for (end, extension, rest) in [
        ("a.tar.xz/download", ".tar.xz", ""),
        ("a.txz", ".txz", ""),
        ("a.tbz?raw=true", ".tbz", ""),
        ("get?file=a.tar.bz2", ".tar.bz2", ""),
        ("github.com/a/a/zipball/1", ".zip", ""),
        ("release/1", ".tar.gz", ""),
        ("a.tar.xz", "", ", expand = False"),
    ] {
        let sum = recipe(&yard, &format!("{}/{end}", yard.server.url), rest);
        for path in [format!("_source-cache/archive/{}/{sum}", &sum[..2]), "a/a-1".into()] {
            yard.ok(&format!("rm -rf m site; install -D text m/{path}{extension}; hone pkg fetch --offline --mirror m a"));
        }
    }
}

#[test]
fn each_redirect_gets_the_proxy_of_its_own_scheme_and_host() {
    let yard = Yard::new();
    let (secure, tunnels) = serve(&["403 Forbidden"; 3]);
    // This address leads to the test's own server, and is not among those that never get a proxy.
    let (direct, unproxied) = serve(&["302 Found\r\nLocation: https://b.invalid/a", "200 OK"]);
    let onward = format!("302 Found\r\nLocation: http://0.0.0.0:{direct}/a");
    let (plain, proxied) = serve(&[&onward, &onward]);
    recipe(&yard, "http://a.invalid/a", "");
    let fetch = format!(
        "http_proxy=http://me:word@127.0.0.1:{plain} https_proxy=http://127.0.0.1:{secure} no_proxy=0.0.0.0 hone pkg fetch a"
    );
    yard.ok(&fetch);
    let first = |requests: &Receiver<String>| requests.try_recv().unwrap();
    let (proxied, unproxied) = (first(&proxied), first(&unproxied));
    assert!(
        proxied.starts_with("GET http://a.invalid/a ") && proxied.contains("Basic bWU6d29yZA==")
    );
    assert!(unproxied.starts_with("GET /a ") && !unproxied.contains("Basic"));
    assert!(first(&tunnels).starts_with("CONNECT b.invalid:443 "));

    let (any, requests) = serve(&["200 OK"]);
    yard.ok(&format!(
        "rm -r site; unset http_proxy; all_proxy=http://127.0.0.1:{any} hone pkg fetch a"
    ));
    assert!(first(&requests).starts_with("GET http://a.invalid/a "));
}

#[test]
fn a_busy_server_is_asked_again_when_it_says_unless_that_is_far_off() {
    let yard = Yard::new();
    let past = "503 Busy\r\nRetry-After: Sun, 06 Nov 1994 08:49:37 GMT";
    let (port, _) = serve(&[
        past,
        "429 Busy\r\nRetry-After: 2",
        "200 OK",
        "429 Busy\r\nRetry-After: 3600",
        "503 Busy\r\nRetry-After: Fri, 31 Dec 2100 23:59:59 GMT",
    ]);
    recipe(&yard, &format!("http://127.0.0.1:{port}/a"), "");
    let said = yard.said("hone pkg fetch a");
    assert!(said.contains("429; trying again in 2 s") && !said.contains("503"), "{said}");
    yard.fails(
        "rm -r site; hone pkg fetch a",
        &["asks to wait 3600 seconds; hone waits at most 60"],
    );
    yard.fails("hone pkg fetch a", &["503, and asks to wait"]);
}
