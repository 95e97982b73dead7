//! `hone doctor`: what works on this machine, and what would mend the rest.

mod remote;
mod toolchains;

use super::print;
use crate::environment::{Environment, Parallelism, ninja_program};
use crate::size;
use anyhow::{Context, Result};
use hone_cc::find_program;
use serde::Serialize;
use std::path::Path;

/// Each with what it is for, and its Debian package.
const PROGRAMS: [(&str, &str, &str); 5] = [
    ("cmake", "CMake projects", "cmake"),
    ("meson", "Meson projects", "meson"),
    ("pkg-config", "finding system libraries", "pkg-config"),
    ("make", "packages that Make or Autotools builds", "make"),
    ("git", "packages from git, and `build_info`", "git"),
];

#[derive(Serialize)]
struct Check {
    topic: &'static str,
    status: Status,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Some feature is lost.
    Gap,
    /// No build can work.
    Fatal,
}

/// The checks so far, and the topic of the next.
struct Checks {
    topic: &'static str,
    all: Vec<Check>,
}

impl Checks {
    fn ok(&mut self, text: impl Into<String>) {
        self.all.push(Check {
            topic: self.topic,
            status: Status::Ok,
            text: text.into(),
            remedy: None,
        });
    }

    /// A hint in the text becomes the remedy.
    fn lack(&mut self, status: Status, text: impl ToString) {
        let text = text.to_string();
        let (text, remedy) = match text.split_once("\nhint: ") {
            Some((text, hint)) => (text.to_owned(), Some(hint.to_owned())),
            None => (text, None),
        };
        self.all.push(Check { topic: self.topic, status, text, remedy });
    }

    fn lack_package(&mut self, text: &str, packages: &str) {
        self.lack(Status::Gap, format!("{text}\nhint: {}", installing(packages)));
    }
}

pub fn doctor(source: Option<&Path>, json: bool) -> Result<i32> {
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    let mut checks = Checks { topic: "Toolchains", all: Vec::new() };
    toolchains::check(&mut checks, scratch.path());

    checks.topic = "Other programs";
    match ninja_program() {
        Ok(program) => checks.ok(format!("hone-ninja is {}", program.display())),
        Err(error) => checks.lack(
            Status::Gap,
            format!("{error:#}\nhint: install hone again, with both of its programs"),
        ),
    }
    for (name, purpose, package) in PROGRAMS {
        match find_program(name) {
            Some(program) => checks.ok(format!("{name} is {}", program.display())),
            None => checks.lack_package(&format!("there is no {name}, for {purpose}"), package),
        }
    }

    checks.topic = "Settings";
    match Environment::read(source.unwrap_or(Path::new("."))) {
        Err(error) => checks.lack(Status::Fatal, format!("{error:#}")),
        Ok(environment) => {
            checks.topic = "Caching";
            let traces = check_tracing(&mut checks, &environment);
            check_store(&mut checks, &environment);
            checks.topic = "Remote";
            remote::check(&mut checks, environment, traces.then_some(scratch.path()))?;
        }
    }

    let can_build = checks.all.iter().all(|check| check.status != Status::Fatal);
    print(&match json {
        true => {
            format!("{:#}\n", serde_json::json!({ "can_build": can_build, "checks": checks.all }))
        }
        false => to_text(&checks.all),
    });
    Ok(i32::from(!can_build))
}

fn check_tracing(checks: &mut Checks, environment: &Environment) -> bool {
    let resources = environment.resources(Parallelism { jobs: Some(1), load: None }, false);
    let Err(reason) = resources.runner.can_trace() else {
        checks.ok("tracing works, so compiles, archives and links are cached");
        return true;
    };
    let remedy = match &reason[..] {
        "tracing is turned off" => "export HONE_TRACE=on",
        reason if reason.contains("/proc") => "mount -t proc proc /proc",
        reason if reason.contains("itself") => {
            "run hone outside the command, sandbox or container that does so; WSL2 does it with networkingMode=mirrored"
        }
        reason if reason.contains("memory") => "sysctl kernel.yama.ptrace_scope=1",
        reason if reason.contains("refuses") => {
            "allow the seccomp call, as `docker run --security-opt seccomp=unconfined` does"
        }
        _ => "use Linux 5.9 or later, on x86-64 or AArch64",
    };
    checks.lack(
        Status::Gap,
        format!("{reason}, so only ThinLTO's modules are cached\nhint: {remedy}"),
    );
    false
}

fn check_store(checks: &mut Checks, environment: &Environment) {
    let elsewhere = "export HONE_CACHE_DIR=DIRECTORY, with one that is yours";
    let Some(store) = environment.store() else {
        let text = match environment.store_even_if_off() {
            Some(_) => "the store is turned off\nhint: export HONE_CACHE=on".to_owned(),
            None => format!("there is no home directory for the store\nhint: {elsewhere}"),
        };
        return checks.lack(Status::Gap, text);
    };
    let root = store.root().display();
    match store.open().and_then(|()| tempfile::tempfile_in(store.root())) {
        Ok(_) => {
            let [used, limit] = [store.size().bytes, store.limit()].map(size::show);
            checks.ok(format!("the store {root} holds {used} of {limit}"))
        }
        Err(error) => checks.lack(
            Status::Gap,
            format!("the store {root} cannot be written: {error}\nhint: {elsewhere}"),
        ),
    }
}

/// The command that installs what Debian calls `packages`.
fn installing(packages: &str) -> String {
    let sudo = if hone_exec::machine::is_root() { "" } else { "sudo " };
    match find_program("apt-get") {
        Some(_) => format!("{sudo}apt-get install {packages}"),
        None => format!("install what Debian calls {packages}"),
    }
}

fn to_text(checks: &[Check]) -> String {
    let mut text = String::new();
    for group in checks.chunk_by(|a, b| a.topic == b.topic) {
        text += &format!("{}\n", group[0].topic);
        for Check { status, text: what, remedy, .. } in group {
            let word = ["ok", "gap", "FATAL"][*status as usize];
            text += &format!("  {word:<6}{}\n", what.trim().replace('\n', "\n        "));
            text.extend(remedy.iter().map(|remedy| format!("        mend: {remedy}\n")));
        }
    }
    text
}
