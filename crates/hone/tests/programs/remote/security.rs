//! TLS, tokens and the settings that name them.

use super::proxy::{OnRequest, Proxy};
use super::server::Server;
use super::{BUILD, FORGET, assert_one_warning, project, results};
use tonic::Status;

const TOKEN: &str = r#"import base64, hashlib, hmac, json, sys, time
text = lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")
parts = {"alg": "HS256", "typ": "JWT"}, {"sub": "ci", "exp": int(time.time()) + int(sys.argv[1])}
body = b".".join(text(json.dumps(part).encode()) for part in parts)
print((body + b"." + text(hmac.digest(b"k" * 32, body, hashlib.sha256))).decode())
"#;

#[test]
fn tls_mutual_tls_and_tokens_let_hone_in_or_say_why_not() {
    if !Server::has_buildgrid() {
        return;
    }
    let (sandbox, server) = (project(), Server::prepare("secure"));
    let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=$it -keyout $it.key -out $it.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    sandbox.write("token.py", TOKEN).ok(&format!(
        "for it in server client; do {make}; done; printf {} > secret; cp server.* client.pem secret {}\n\
         printf '\\357\\273\\277%s\\r\\n' $(python3 token.py 1000) > good; python3 token.py -1000 > expired",
        "k".repeat(32),
        server.file("").display()
    ));
    let server = server.started();
    let (port, mutual) = (server.port, server.port + 1);
    let file = format!(
        "[remote]\naddress = 'grpcs://127.0.0.1:{port}'\nmode = 'cache'\ntimeout = 100\ninstance = 'team/main'\nca-file = 'server.pem'\n"
    );
    sandbox.write("hone.toml", &file);
    let build = |variables: &str| format!("{FORGET}; {variables} {BUILD} 2>said");
    assert_eq!(results(&sandbox.events(&build("HONE_REMOTE_TOKEN_FILE=good"))), "5 ran");

    // The helper's first answer has expired by the time that it is used.
    let helper = "#!/bin/sh\ncd \"${0%/*}\"; grep -q '\"uri\":\"https://127.0.0.1' && [ $1 = get ] || exit 1\n\
        if [ -e asked ]; then life=1000; else life=-1000; touch asked; fi\n\
        echo \"{\\\"headers\\\": {\\\"Authorization\\\": [\\\"Bearer $(python3 token.py $life)\\\"]}}\"\n";
    sandbox.write("helper", helper).ok("chmod +x helper");
    let (at_mutual, identity) = (
        format!("HONE_REMOTE=grpcs://127.0.0.1:{mutual}"),
        "HONE_REMOTE_CERT_FILE=client.pem HONE_REMOTE_KEY_FILE=client.key",
    );
    for variables in [
        "HONE_REMOTE_CREDENTIAL_HELPER=./helper",
        "HONE_REMOTE_HEADERS=\"authorization=Bearer $(python3 token.py 1000)\"",
        &format!("HONE_REMOTE_TOKEN_FILE=good {at_mutual} {identity}"),
    ] {
        assert_eq!(
            results(&sandbox.events(&build(variables))),
            "5 remote-restored",
            "{variables}\n{}",
            sandbox.read("said")
        );
    }

    for (variables, expected) in [
        (
            "HONE_REMOTE_TOKEN_FILE=expired",
            &["refuses hone's credentials", "expired; put a new one there"][..],
        ),
        ("", &["refuses hone's credentials", "set remote.token-file"]),
        ("HONE_REMOTE_TOKEN_FILE=nothing", &["cannot read the token in", "nothing"]),
        ("HONE_REMOTE_CREDENTIAL_HELPER=false", &["the credential helper", "failed"]),
        (
            "HONE_REMOTE_TOKEN_FILE=good HONE_REMOTE_CA_FILE=client.pem",
            &["invalid peer certificate", "remote.ca-file"],
        ),
        ("HONE_REMOTE_TOKEN_FILE=good HONE_REMOTE_INSTANCE=other", &["check remote.instance"]),
        (&format!("HONE_REMOTE_TOKEN_FILE=good {at_mutual}"), &["remote.cert-file"]),
    ] {
        sandbox.fails(&format!("{FORGET}; HONE_REMOTE_MODE=remote {variables} {BUILD}"), expected);
    }
    let doctor = "HONE_REMOTE_MODE=remote HONE_REMOTE_TOKEN_FILE=expired hone doctor";
    sandbox.fails(doctor, &["expired; put a new one there"]);
    sandbox.fails(&format!("rm hone.toml; {} {BUILD}", server.mode("remote")), &["grpcs://"]);
}

#[test]
fn a_secret_that_the_server_quotes_is_hidden() {
    let (sandbox, server) = (project(), Server::casd());
    let proxy = Proxy::to(
        &server,
        OnRequest(|_: &str| {
            Err(Status::unauthenticated("s3cret-token and s3cret, key have expired"))
        }),
    );
    sandbox.write("token", "s3cret-token\n").write(
        "hone.toml",
        "[remote]\ntoken-file = 'token'\nheaders = { x-key = 's3cret, key' }\n",
    );
    sandbox.ok(&format!(
        "{} {BUILD} 2>said; ! grep s3cret said \"$HONE_EVENTS\"",
        proxy.mode("hybrid")
    ));
    assert_one_warning(&sandbox.read("said"), "[hidden] and [hidden] have expired");
}

#[test]
fn a_wrong_setting_is_named_and_no_secret_in_it_is_repeated() {
    let sandbox = project();
    for (variables, expected) in [
        ("HONE_REMOTE=http://127.0.0.1:1", "HONE_REMOTE must start with grpc://"),
        ("HONE_REMOTE=grpc://me:s3cret@127.0.0.1:1", "no user or password"),
        ("HONE_REMOTE_MODE=fast", "cache, hybrid or remote"),
        ("HONE_REMOTE_JOBS=0", "from 1 to 10000"),
        ("HONE_REMOTE_HEADERS='key: s3cret'", "NAME=VALUE"),
        ("HONE_REMOTE_CERT_FILE=a.pem", "both remote.cert-file and remote.key-file"),
        ("HONE_REMOTE_CA_FILE=a.pem", "grpcs://"),
    ] {
        let output = sandbox.run(&format!(
            "{} {variables} {BUILD}",
            super::server::settings(super::server::free_port(), "hybrid")
        ));
        assert!(
            output.status == 1
                && output.stderr.contains(expected)
                && !output.stderr.contains("s3cret"),
            "{output:?}"
        );
    }
}
