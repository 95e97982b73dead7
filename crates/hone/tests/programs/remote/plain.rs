//! Plain caches: a folder, nginx and SeaweedFS.

use super::server::{Server, free_port};
use super::web_proxy::{Meddling, WebProxy};
use super::{BUILD, FORGET, assert_one_warning, project, results, write_users_settings};
use crate::sandbox::{Sandbox, count};

const WRITER: &str = "AWS_ACCESS_KEY_ID=writer AWS_SECRET_ACCESS_KEY=s3cret-writer";
const READER: &str = "AWS_ACCESS_KEY_ID=reader AWS_SECRET_ACCESS_KEY=s3cret-reader";
/// So that a busy machine is not taken for a slow cache.
const PATIENT: &str = "HONE_REMOTE_TIMEOUT=100";

fn at(port: u16, place: &str) -> String {
    format!("HONE_REMOTE=http://127.0.0.1:{port}/{place}")
}

fn bucket(port: u16, prefix: &str) -> String {
    format!("HONE_REMOTE=s3://cache/{prefix} AWS_ENDPOINT_URL=http://127.0.0.1:{port}")
}

const FOLDER: &str = "HONE_REMOTE=\"file://$PWD/shared\"";

/// With a test, and with an object that is kept in several parts.
fn large_project() -> Sandbox {
    let sandbox = project().with_variables([("HONE_REMOTE_TIMEOUT", "100".into())]);
    sandbox.edit(
        "BUILD.hone",
        "cc_binary",
        "cc_test('t', srcs = ['t.c'], deps = [lib])\ncc_binary",
    );
    sandbox.write("t.c", "#include <lib.h>\nint main(void) { return b() != 7; }\n");
    sandbox.edit("b.c", "int b", "char large[2500000] = {1, [1200000] = 2, [2400000] = 3};\nint b");
    sandbox
}

/// Builds as a machine that has never built, and gives the results. What hone says is in `said`.
#[track_caller]
fn afresh(sandbox: &Sandbox, variables: &str) -> String {
    let line = format!("{FORGET}; {variables} {BUILD} app 2>said; test $(out/bin/app) = 42");
    results(&sandbox.events(&line))
}

#[track_caller]
fn assert_restored_quietly(sandbox: &Sandbox, variables: &str) {
    let (results, said) = (afresh(sandbox, variables), sandbox.read("said"));
    assert!(results == "5 remote-restored" && !said.contains("warning"), "{results}\n{said}");
}

fn a_second_machine_runs_nothing(sandbox: &Sandbox, variables: &str) {
    let line = format!("{FORGET}; {variables} hone test -B out --mode release --lto thin");
    sandbox.ok(&format!("{line}; mv out kept"));
    let events = sandbox.events(&line);
    for kind in ["compile", "archive", "lto-index", "lto-codegen", "lto-link", "test"] {
        let is_restored = count(&events, kind, "remote-restored") > 0;
        assert!(is_restored && count(&events, kind, "ran") == 0, "{kind}: {events:?}");
    }
    sandbox.ok("cd kept; for it in $(find . -name '*.c.o' -o -type f -name t); do cmp $it ../out/$it; done");
}

/// Each has its own header, so all add a candidate to the same keys.
fn four_writers_lose_nothing(sandbox: &Sandbox, variables: &str) {
    let manifest =
        "rule cc\n  command = gcc -c $in -o $out\nbuild a.o: cc a.c\nbuild b.o: cc b.c\n";
    for writer in 1..=4 {
        let source = "#include \"n.h\"\nint n = N;\n";
        sandbox
            .write(&format!("w{writer}/build.ninja"), manifest)
            .write(&format!("w{writer}/n.h"), &format!("#define N {writer}\n"))
            .write(&format!("w{writer}/a.c"), source)
            .write(&format!("w{writer}/b.c"), "int same;\n");
    }
    let all = format!(
        "export {variables} HONE_CACHE=off; for it in w?; do hone-ninja -C $it 2>>warned & all=\"$all $!\"; done; for it in $all; do wait $it; done"
    );
    sandbox.ok(&format!("{all}; for it in w?; do mv $it/a.o $it/kept; rm $it/b.o; done"));
    let second = results(&sandbox.events(&all));
    sandbox.ok("for it in w?; do cmp $it/a.o $it/kept; done; rm w?/*.o; test ! -s warned");
    // A candidate that loses a race is a miss, and is then added.
    let last = if second == "8 remote-restored" { second } else { results(&sandbox.events(&all)) };
    assert!(last.ends_with("8 remote-restored") || last == "1 ran, 7 remote-restored", "{last}");
}

#[test]
fn a_configure_step_is_shared_unless_it_may_hold_a_secret() {
    let sandbox = project().with_current_generators();
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nadd_library(a a.c)\ntarget_include_directories(a PRIVATE include)\n\
        if(ASK)\n  set(KEPT $ENV{PASSWORD} CACHE STRING \"\")\nendif()\n";
    sandbox.write("CMakeLists.txt", lists).write(
        "meson.build",
        "project('p', 'c')\nlibrary('a', 'a.c', include_directories: 'include')",
    );
    sandbox.write("meson_options.txt", "option('key', type: 'string')");
    for (options, expected) in [
        ("cmake --mode release -D FAST=ON", "remote-restored"),
        ("meson --mode release", "remote-restored"),
        ("cmake -D KEY=s3cret-option", "ran"),
        ("meson -D key=s3cret-option", "ran"),
        ("cmake -D ASK=ON", "ran"),
    ] {
        let secret = if options.contains("ASK") { "PASSWORD=s3cret-variable" } else { "" };
        let line = format!("{FORGET}; {secret} {FOLDER} {BUILD} --generator {options}");
        sandbox.ok(&line);
        let events = sandbox.events(&line);
        let step = events.iter().rfind(|it| it.kind == "configure").unwrap();
        assert_eq!(step.result, expected, "{options}");
        assert_eq!(events.iter().any(|it| it.result == "ran"), expected == "ran", "{events:?}");
    }
}

#[test]
fn a_folder_serves_every_kind_of_action_and_many_writers() {
    let sandbox = large_project();
    a_second_machine_runs_nothing(&sandbox, FOLDER);
    four_writers_lose_nothing(&sandbox, FOLDER);
    assert_eq!(sandbox.ok("find shared -type f -size +500k -o -name '.tmp*'"), "");
}

#[test]
fn nginx_serves_every_kind_of_action_and_many_writers() {
    let (sandbox, server) = (large_project(), Server::nginx());
    a_second_machine_runs_nothing(&sandbox, &at(server.port, "open"));
    four_writers_lose_nothing(&sandbox, &at(server.port, "open"));
}

#[test]
fn a_bucket_serves_every_kind_of_action_and_many_writers() {
    let (sandbox, server) = (large_project(), Server::s3());
    let place = bucket(server.port, "my/prefix");
    a_second_machine_runs_nothing(&sandbox, &format!("{place} {WRITER}"));
    four_writers_lose_nothing(&sandbox, &format!("{place} {WRITER}"));

    // A key that only reads, a wrong one, none, and a bucket that is not there.
    assert_eq!(afresh(&sandbox, &format!("{place} {READER}")), "5 ran");
    assert_one_warning(&sandbox.read("said"), "could not be written: 403");
    afresh(&sandbox, &format!("{place} {WRITER}"));
    assert_restored_quietly(&sandbox, &format!("{place} {READER}"));
    for (variables, expected) in [
        (format!("{READER}x"), "refuses hone's credentials"),
        ("HOME=$PWD HONE_REMOTE_READ_ONLY=on".into(), "refuses hone's credentials"),
        (
            format!("{WRITER} HONE_REMOTE=s3://other HONE_REMOTE_READ_ONLY=on"),
            "bucket does not exist",
        ),
    ] {
        assert_eq!(afresh(&sandbox, &format!("{place} {variables}")), "5 ran");
        assert_one_warning(&sandbox.read("said"), expected);
        sandbox.assert_lacks("s3cret", "said");
    }
    let profiles = "[default]\r\naws_access_key_id = x\r\naws_secret_access_key = y\r\n\r\n[team]\r\naws_access_key_id=reader\r\naws_secret_access_key=s3cret-reader\r\n";
    sandbox.write(".aws/credentials", profiles);
    assert_restored_quietly(&sandbox, &format!("{place} HOME=$PWD AWS_PROFILE=team"));

    // No object is ever listed, so it does not matter how a server pages its listings.
    let proxy = WebProxy::to(server.port, |_, earlier| match earlier {
        0 => Meddling::Answer("503 Slow Down", "<Error><Code>SlowDown</Code></Error>"),
        1 => Meddling::Cut,
        _ => Meddling::None,
    });
    assert_restored_quietly(&sandbox, &format!("{} {READER}", bucket(proxy.port, "my/prefix")));
    let is_one_object = |it: &String| it.starts_with("GET /cache/my/prefix/hone-v1/");
    assert!(proxy.take_heads().iter().all(is_one_object));
}

#[test]
fn a_buckets_keys_go_only_where_their_owner_has_said() {
    let sandbox = project();
    let proxy = WebProxy::to(free_port(), |_, _| Meddling::Answer("404 Not Found", ""));
    let endpoint = format!("http://127.0.0.1:{}", proxy.port);
    let (in_file, in_variable) =
        (format!("endpoint = '{endpoint}'\n"), format!("AWS_ENDPOINT_URL={endpoint}"));
    let (address, far) =
        ("address = 's3://cache'\n", format!("AWS_ENDPOINT_URL=http://0.0.0.0:{}", proxy.port));
    for (users, projects, variables, is_signed) in [
        (address.to_owned(), String::new(), &*in_variable, true),
        (format!("{address}{in_file}"), String::new(), "", true),
        (format!("allow = ['s3://cache', '{endpoint}']"), format!("{address}{in_file}"), "", true),
        (String::new(), address.into(), &in_variable, false),
        (address.into(), in_file.clone(), "", false),
        ("allow = ['s3://cache']".into(), format!("{address}{in_file}"), "", false),
        (address.into(), String::new(), &far, false),
    ] {
        write_users_settings(&sandbox, &format!("[remote]\n{users}"));
        sandbox.write("hone.toml", &format!("[remote]\nread-only = true\n{projects}"));
        sandbox.ok(&format!(
            "{FORGET}; {WRITER} AWS_SESSION_TOKEN=s3cret {PATIENT} {variables} {BUILD}"
        ));
        let heads = proxy.take_heads();
        let agrees = |it: &String| (it.contains("writer") && it.contains("s3cret")) == is_signed;
        assert!(heads.len() == 5 && heads.iter().all(agrees), "{users}\n{projects}\n{heads:?}");
    }
}

#[test]
fn keys_are_asked_of_a_service_only_if_the_user_says_so() {
    const KEYS: &str = r#"{"AccessKeyId": "lent", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"}"#;
    let sandbox = project();
    let service = WebProxy::to(free_port(), |_, _| Meddling::Answer("200 OK", KEYS));
    let cache = WebProxy::to(free_port(), |_, _| Meddling::Answer("404 Not Found", ""));
    let variables = format!(
        "{} HOME=$PWD HONE_REMOTE_READ_ONLY=on {PATIENT} AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=\"$PWD/token\" \
         AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:{}/keys",
        bucket(cache.port, ""),
        service.port
    );
    sandbox.write("token", "pod").write("hone.toml", "remote.metadata-keys = true");
    for (setting, is_asked) in [("", false), ("HONE_REMOTE_METADATA_KEYS=on", true)] {
        afresh(&sandbox, &format!("{variables} {setting}"));
        assert_eq!(!service.take_heads().is_empty(), is_asked, "{}", sandbox.read("said"));
        let heads = cache.take_heads();
        assert!(heads.len() == 5 && heads.iter().all(|it| it.contains("=lent/") == is_asked));
    }
}

#[test]
fn cut_downloads_and_a_busy_server_are_waited_out() {
    let (sandbox, server) = (large_project(), Server::nginx());
    let proxy = WebProxy::to(server.port, |line, earlier| match earlier {
        0 if line.contains("/results/") => {
            Meddling::Answer("429 Too Many Requests\r\nRetry-After: 0", "")
        }
        0 if line.starts_with("PUT") => Meddling::Answer("502 Bad Gateway", ""),
        0 | 1 if line.contains("/blobs/") && line.starts_with("GET") => Meddling::Cut,
        _ => Meddling::None,
    });
    assert_eq!(afresh(&sandbox, &at(proxy.port, "open")), "5 ran");
    proxy.take_heads();
    assert_restored_quietly(&sandbox, &at(proxy.port, "open"));

    // It asks for more patience than hone has, so hone does not come back.
    let away =
        WebProxy::to(server.port, |_, _| Meddling::Answer("429 Busy\r\nRetry-After: 3600", ""));
    let variables = format!("{} HONE_REMOTE_READ_ONLY=on", at(away.port, "open"));
    assert_eq!(afresh(&sandbox, &variables), "5 ran");
    assert!((1..=3).contains(&away.take_heads().len()), "only the compiles may have asked");
    assert_one_warning(&sandbox.read("said"), "429");
}

#[test]
fn writes_that_stall_are_not_given_up_while_the_build_goes_on() {
    let (sandbox, server) = (project(), Server::nginx());
    let (resumed, written) =
        (sandbox.directory.join("resumed"), server.file("data/hone-v1/results"));
    let proxy = WebProxy::to(server.port, move |line, _| {
        while line.starts_with("PUT") && !resumed.exists() {
            crate::sandbox::tick();
        }
        Meddling::None
    });
    let rest = format!(
        "sleep 3; touch resumed; timeout 20 sh -c 'until ls {}/*/*; do sleep 0.1; done'",
        written.display()
    );
    let manifest = format!(
        "rule cc\n  command = gcc -Iinclude -c $in -o $out\nrule rest\n  command = {rest}\nbuild a.o: cc a.c\nbuild rest: rest a.o\n"
    );
    let line = format!("{} HONE_REMOTE_TIMEOUT=2 hone-ninja 2>&1", at(proxy.port, "open"));
    assert!(!sandbox.write("build.ninja", &manifest).ok(&line).contains("warning"));
}

#[test]
fn a_damaged_or_missing_object_costs_one_action_and_is_mended() {
    let sandbox = large_project();
    afresh(&sandbox, FOLDER);
    let objects = sandbox.ok("find shared -type f | sort");
    assert!(objects.lines().count() > 12, "{objects}");
    let ways = [
        "printf X | dd of=$it bs=1 seek=12 conv=notrunc",
        "truncate -s -1 $it",
        "rm $it",
        "cp $other $it",
    ];
    for ((object, other), way) in
        objects.lines().zip(objects.lines().cycle().skip(1)).zip(ways.iter().cycle())
    {
        sandbox.ok(&format!("it={object} other={other}; {way}"));
        let results = afresh(&sandbox, FOLDER);
        assert_eq!(results, "1 ran, 4 remote-restored", "{object}: {way}");
        assert_eq!(
            sandbox.read("said").contains("does not match its digest"),
            *way != "rm $it",
            "{object}: {way}: {}",
            sandbox.read("said")
        );
    }
    assert_restored_quietly(&sandbox, FOLDER);
}

#[test]
fn a_cache_that_is_full_or_read_only_is_still_read() {
    let (sandbox, server) = (large_project(), Server::nginx());
    afresh(&sandbox, &at(server.port, "open"));
    sandbox.edit("a.c", "return SIX", "return 6 + SIX - SIX + 0 * b()");
    for (place, expected) in [("full", "507"), ("read-only", "403")] {
        assert_eq!(afresh(&sandbox, &at(server.port, place)), "3 ran, 2 remote-restored");
        assert_one_warning(&sandbox.read("said"), &format!("could not be written: {expected}"));
    }
    let proxy = WebProxy::to(server.port, |_, _| Meddling::None);
    afresh(&sandbox, &format!("{} HONE_REMOTE_READ_ONLY=on", at(proxy.port, "open")));
    assert!(proxy.take_heads().iter().all(|it| it.starts_with("GET")));
}

#[test]
fn a_cache_that_is_absent_or_silent_costs_one_warning_however_many_processes_want_it() {
    let sandbox = project();
    let silent = WebProxy::to(free_port(), |_, _| Meddling::Silence);
    let tests = (0..6).map(|it| format!("cc_test('t{it}', srcs = ['main.c'], deps = [lib])\n"));
    let build_file = sandbox.read("BUILD.hone");
    for (variables, expected) in [
        (at(free_port(), "x"), "Connection refused"),
        (at(silent.port, "x"), "did not answer within 1 s"),
        ("HONE_REMOTE=\"file://$PWD/not/mounted\"".into(), "there is no directory"),
    ] {
        let variables = format!("HONE_REMOTE_TIMEOUT=1 {variables}");
        sandbox.write("BUILD.hone", &(build_file.clone() + &tests.clone().collect::<String>()));
        sandbox.ok(&format!("{FORGET}; {variables} hone test -B out 2>said"));
        assert_one_warning(&sandbox.read("said"), expected);
        let launch = "for it in a b main; do hone compile cc -Iinclude -c $it.c 2>>said; done";
        sandbox.ok(&format!("{FORGET} said; export {variables}; {launch}"));
        assert_one_warning(&sandbox.read("said"), expected);
    }
}

#[test]
fn launchers_stop_calling_a_cache_that_one_of_them_has_found_slow_or_failing() {
    let (sandbox, server) = (project(), Server::nginx());
    let slow = |method: &'static str| {
        WebProxy::to(server.port, move |line, _| {
            line.starts_with(method)
                .then(|| std::thread::sleep(std::time::Duration::from_millis(1200)));
            Meddling::None
        })
    };
    let answering = |status| WebProxy::to(server.port, move |_, _| Meddling::Answer(status, ""));
    for (index, (proxy, place, method, most)) in [
        (slow(""), "open", "", 8),
        (slow("PUT"), "open", "PUT", 8),
        (answering("429 Busy\r\nRetry-After: 1"), "open", "", 10),
        (answering("401 Unauthorized"), "open", "", 12),
        (WebProxy::to(server.port, |_, _| Meddling::None), "read-only", "PUT", 12),
    ]
    .into_iter()
    .enumerate()
    {
        let compile = format!("echo \"int a{index}_$it;\" >s.c; hone compile cc -c s.c 2>>said");
        let variables = format!("HONE_REMOTE_TIMEOUT=2 {}", at(proxy.port, place));
        sandbox.ok(&format!(
            "{FORGET} said; export {variables}; for it in $(seq 16); do {compile}; done"
        ));
        assert_one_warning(&sandbox.read("said"), "the remote cache");
        let calls = proxy.take_heads().iter().filter(|it| it.starts_with(method)).count();
        assert!(calls <= most, "{index}: {calls}");
    }
}

#[test]
fn https_tokens_and_proxies_let_hone_in_or_say_why_not() {
    let (sandbox, server) = (large_project(), Server::nginx());
    let secure = format!("HONE_REMOTE=https://127.0.0.1:{}/private", server.port + 1);
    let trust = format!("HONE_REMOTE_CA_FILE={}", server.file("server.pem").display());
    let token = "HONE_REMOTE_HEADERS='authorization=Bearer s3cret'";
    for (variables, expected) in [
        (format!("{secure} {token}"), "invalid peer certificate"),
        (format!("{secure} {trust}"), "refuses hone's credentials: 401"),
    ] {
        afresh(&sandbox, &variables);
        assert_one_warning(&sandbox.read("said"), expected);
    }
    assert_eq!(afresh(&sandbox, &format!("{secure} {trust} {token}")), "5 ran");
    assert_restored_quietly(&sandbox, &format!("{secure} {trust} {token}"));

    let proxy = WebProxy::to(server.port, |_, _| Meddling::None);
    let (through, far) = (
        format!("http_proxy=http://127.0.0.1:{}", proxy.port),
        format!("HONE_REMOTE=http://0.0.0.0:{}/open", server.port),
    );
    for (variables, is_used) in [
        (far.clone(), true),
        (format!("{far} no_proxy=0.0.0.0"), false),
        (at(server.port, "open"), false),
    ] {
        assert_restored_quietly(&sandbox, &format!("{through} {variables}"));
        assert_eq!(!proxy.take_heads().is_empty(), is_used, "{variables}");
    }

    let other =
        WebProxy::to(server.port, |_, _| Meddling::Answer("307 Moved\r\nLocation: /elsewhere", ""));
    afresh(&sandbox, &format!("{} {token}", at(other.port, "x")));
    assert!(other.take_heads().iter().all(|it| !it.contains("elsewhere")));
}

#[test]
fn all_who_may_use_a_folder_may_use_what_is_written_there() {
    let sandbox = project();
    sandbox.ok(&format!("mkdir -m 2770 shared; umask 077; {FOLDER} {BUILD}"));
    assert_eq!(sandbox.ok("find shared -printf '%m\\n' | sort -u | xargs"), "2770 660\n");
    afresh(&sandbox, &format!("{}-typo HONE_REMOTE_READ_ONLY=on", FOLDER));
    assert_one_warning(&sandbox.read("said"), "there is no directory");
    assert!(sandbox.ok(&format!("{FOLDER} hone doctor")).contains("its cache keeps results"));
    sandbox.fails(&format!("{FOLDER} HONE_REMOTE_MODE=remote {BUILD}"), &["runs nothing"]);
}
