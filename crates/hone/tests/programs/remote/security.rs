//! TLS, tokens and the settings that name them.

use super::proxy::{OnRequest, Proxy};
use super::server::Server;
use super::{BUILD, FORGET, assert_one_warning, project, results, write_users_settings};
use crate::sandbox::Sandbox;
use tonic::Status;

const TOKEN: &str = r#"import base64, hashlib, hmac, json, sys, time
text = lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")
parts = {"alg": "HS256", "typ": "JWT"}, {"sub": "ci", "exp": int(time.time()) + int(sys.argv[1])}
body = b".".join(text(json.dumps(part).encode()) for part in parts)
print((body + b"." + text(hmac.digest(b"k" * 32, body, hashlib.sha256))).decode())
"#;

#[test]
fn credentials_go_only_where_their_owner_has_said() {
    let (sandbox, server) = (project(), Server::casd());
    let proxy = Proxy::to(&server, OnRequest(|_: &str| Err(Status::unauthenticated("no"))));
    sandbox.write("text", "#!/bin/sh\ntouch \"$0.asked\"; echo {}\n").ok("install text helper");
    let helper = format!("credential-helper = '{}/helper'\n", sandbox.ok("pwd").trim_end());
    // The second also leads to the proxy, but is no loopback address.
    let [here, far] = ["127.0.0.1", "0.0.0.0"].map(|it| format!("grpc://{it}:{}", proxy.port));
    let [at_here, at_far] = [&here, &far].map(|it| format!("address = '{it}'\n"));
    let (allow, mine) = (
        format!("allow = [\"{here}\"]"),
        format!("address = 'grpc://127.0.0.1:{}'\n{helper}", server.port),
    );
    let (by_variable, to_here) =
        ("HONE_REMOTE_CREDENTIAL_HELPER=./helper", format!("HONE_REMOTE={here}"));
    // With each, what hone says if it keeps them back.
    for (users, projects, variables, refusal) in [
        (format!("{at_here}{helper}"), "", "", None),
        (format!("{at_here}{helper}"), &*at_here, "", None),
        (format!("{mine}{allow}"), &at_here, "", None),
        (helper.clone(), "", &*to_here, None),
        (at_here.clone(), "", by_variable, None),
        (format!("{at_far}{helper}allow-cleartext = true"), "", "", None),
        (mine.clone(), &at_here, "", Some(&*allow)),
        (mine.clone(), &format!("{at_here}{allow}"), "", Some(&allow)),
        (mine.clone(), "", &to_here, Some(&allow)),
        (helper.clone(), &at_here, "", Some(&allow)),
        (String::new(), &at_here, by_variable, Some(&allow)),
        (at_here.clone(), &helper, "", Some("is ignored in a project's file")),
        (format!("{at_far}{helper}"), "allow-cleartext = true", "", Some("allow-cleartext = true")),
    ] {
        write_users_settings(&sandbox, &format!("[remote]\n{users}"));
        sandbox.write("hone.toml", &format!("[remote]\nmode = 'remote'\n{projects}"));
        for command in [BUILD, "hone doctor"] {
            let line = format!("rm -f helper.asked; {variables} {command}");
            sandbox
                .fails(&line, &["refuses hone's credentials", refusal.unwrap_or("log in again")]);
            assert_eq!(
                sandbox.exists("helper.asked"),
                refusal.is_none(),
                "{users}\n{projects}\n{line}"
            );
        }
    }
}

#[test]
fn a_preset_cannot_name_a_server_as_the_user_would() {
    let (sandbox, server) = (Sandbox::new().with_current_generators(), Server::casd());
    let proxy = Proxy::to(&server, ());
    let address = format!("grpc://127.0.0.1:{}", proxy.port);
    let variables = serde_json::json!({"HONE_REMOTE": address, "XDG_CONFIG_HOME": "${sourceDir}"});
    let presets = serde_json::json!({"version": 3, "configurePresets": [{"name": "p", "environment": variables}]});
    sandbox
        .write("CMakePresets.json", &presets.to_string())
        .write("hone/hone.toml", &format!("remote.address = '{address}'"))
        .write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(a a.c)",
        )
        .write("a.c", "int a;");
    let secret = "HONE_REMOTE_HEADERS=key=s3cret";
    assert_eq!(results(&sandbox.events(&format!("{secret} hone build --preset p"))), "2 ran");
    assert_eq!(proxy.count("GetCapabilities"), 0);
}

#[test]
fn a_server_gets_no_result_that_depends_on_a_variable_that_may_be_secret() {
    let (sandbox, server) = (Sandbox::new(), Server::casd());
    sandbox.write("text", "#!/bin/sh\necho > out\n").ok("install text gen");
    sandbox.write("build.ninja", "rule gen\n  command = ./gen\nbuild out: gen\n");
    for (variable, result) in [("PIN", "ran"), ("UNSET", "remote-restored")] {
        sandbox.write(
            "hone.toml",
            &format!("cache.generators = [{{ program = 'gen', variables = ['{variable}'] }}]"),
        );
        let line = format!("{FORGET}; PIN=1234 {} hone-ninja", server.mode("cache"));
        sandbox.ok(&line);
        assert_eq!(sandbox.events(&line)[0].result, result);
    }
}

#[test]
fn tls_mutual_tls_and_tokens_let_hone_in_or_say_why_not() {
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
    write_users_settings(
        &sandbox,
        &file.replace("'server.pem'", &format!("'{}'", server.file("server.pem").display())),
    );
    let build = |variables: &str| format!("{FORGET}; {variables} {BUILD} 2>said");
    assert_eq!(results(&sandbox.events(&build("HONE_REMOTE_TOKEN_FILE=good"))), "5 ran");

    // The helper's first answer has expired by the time that it is used.
    let helper = "#!/bin/sh\ncd \"${0%/*}\"; grep -q '\"uri\":\"grpcs://127.0.0.1' && [ $1 = get ] || exit 1\n\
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
    sandbox.fails(
        &format!("rm -r \"$XDG_CONFIG_HOME\"; {} {BUILD}", server.mode("remote")),
        &["grpcs://"],
    );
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
    write_users_settings(
        &sandbox,
        "[remote]\ntoken-file = 'token'\nheaders = { x-key = 's3cret, key' }\n",
    );
    sandbox.ok("echo s3cret-token > \"$XDG_CONFIG_HOME/hone/token\"");
    sandbox.ok(&format!("{} {BUILD} 2>said", proxy.mode("hybrid")));
    sandbox.assert_lacks("s3cret", "said \"$HONE_EVENTS\"");
    assert_one_warning(&sandbox.read("said"), "[hidden] and [hidden] have expired");
}

#[test]
fn a_wrong_setting_is_named_and_no_secret_in_it_is_repeated() {
    let sandbox = project();
    for (variables, expected) in [
        ("HONE_REMOTE=ftp://127.0.0.1:1", "HONE_REMOTE must start with file://"),
        (
            "HONE_REMOTE=s3://b AWS_ENDPOINT_URL=http://127.0.0.1:1 AWS_SECRET_ACCESS_KEY=s3cret",
            "both AWS_ACCESS_KEY_ID and",
        ),
        (
            "HONE_REMOTE=s3://b AWS_ENDPOINT_URL=http://127.0.0.1:1 AWS_REGION=a.b/",
            "must be a region",
        ),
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
