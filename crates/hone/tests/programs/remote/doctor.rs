//! `hone doctor`, with and without a server.

use super::server::{Server, free_port, settings};
use crate::sandbox::Sandbox;
use serde_json::Value;

#[test]
fn the_doctor_names_each_gap_with_its_remedy_and_fails_only_if_nothing_can_be_built() {
    let sandbox = Sandbox::new();
    let text = sandbox.ok("hone doctor");
    assert!(
        ["ThinLTO cached by module", "gcc", "tracing works", "the store", "no server is set"]
            .iter()
            .all(|it| text.contains(it)),
        "{text}"
    );

    let response: Value = serde_json::from_str(
        &sandbox.ok("HONE_TRACE=off HONE_CACHE_DIR=/proc/none hone doctor --json"),
    )
    .unwrap();
    let gaps: Vec<_> =
        response["checks"].as_array().unwrap().iter().filter(|it| it["status"] == "gap").collect();
    let remedies: Vec<_> = gaps.iter().map(|it| it["remedy"].as_str().unwrap()).collect();
    assert!(
        response["can_build"] == true
            && remedies.contains(&"export HONE_TRACE=on")
            && remedies.iter().any(|it| it.contains("HONE_CACHE_DIR"))
    );

    let only = |programs: &str| {
        format!(
            "rm -rf few; mkdir few; for it in hone hone-ninja apt-get {programs}; do ln -s $(command -v $it || echo /bin/true) few/$it; done; PATH=$PWD/few hone doctor"
        )
    };
    let text = sandbox.ok(&only("gcc as ld"));
    assert!(
        text.contains("apt-get install clang-") && text.contains("apt-get install cmake"),
        "{text}"
    );
    sandbox.fails(
        &only(""),
        &["no C compiler can build a program", "apt-get install build-essential"],
    );
    sandbox.write("hone.toml", "job = 1\n").fails("hone doctor", &["unknown setting 'job'"]);
}

#[test]
fn the_doctor_tries_the_cache_and_a_compile_on_a_worker() {
    let (sandbox, server) = (Sandbox::new().with_stripped_programs(), Server::casd());
    let text = sandbox.ok(&format!("{} hone doctor", server.mode("hybrid")));
    assert!(
        ["connected to grpc://127.0.0.1", "its cache keeps results", "a worker compiles with"]
            .iter()
            .all(|it| text.contains(it)),
        "{text}"
    );
    let text = sandbox
        .ok(&format!("{} HONE_REMOTE_PLATFORM=OSFamily=plan9 hone doctor", server.mode("hybrid")));
    assert!(
        text.contains("could not run an action") && text.contains("check remote.platform"),
        "{text}"
    );
    assert!(
        sandbox
            .ok(&format!("{} hone doctor", settings(free_port(), "hybrid")))
            .contains("Connection refused")
    );
    sandbox.fails(
        &format!("{} hone doctor", settings(free_port(), "remote")),
        &["FATAL", "Connection refused"],
    );
}
