//! `hone doctor`: what works on this machine, and what would mend the rest.

mod checks;
mod remote;
mod toolchains;

use super::output::print;
use anyhow::{Context, Result};
use checks::{Check, Checks, Status};
use hone_base::{Environment, size};
use hone_cc::find_program;
use hone_session::{Parallelism, Settings, Wiring, ninja_program};
use std::path::Path;
use std::rc::Rc;

/// Each program's name, what needs it, and its Debian package.
const PROGRAMS: [(&str, &str, &str); 5] = [
    ("cmake", "CMake projects", "cmake"),
    ("meson", "Meson projects", "meson"),
    ("pkg-config", "finding system libraries", "pkg-config"),
    ("make", "packages that Make or Autotools builds", "make"),
    ("git", "packages from git, and `build_info`", "git"),
];

pub fn doctor(source: Option<&Path>, json: bool, environment: &Environment) -> Result<i32> {
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    let mut checks = Checks { topic: "Toolchains", all: Vec::new() };
    toolchains::check(&mut checks, scratch.path(), environment);

    checks.topic = "Other programs";
    match ninja_program(environment) {
        Ok(program) => checks.ok(format!("hone-ninja is {}", program.display())),
        Err(error) => checks.lack(
            Status::Gap,
            format!("{error:#}\nhint: install hone again, with both of its programs"),
        ),
    }
    for (name, purpose, package) in PROGRAMS {
        match find_program(name, environment) {
            Some(program) => checks.ok(format!("{name} is {}", program.display())),
            None => checks.lack_package(
                &format!("there is no {name}, for {purpose}"),
                package,
                environment,
            ),
        }
    }

    checks.topic = "Settings";
    match Settings::read(source.unwrap_or(Path::new(".")), environment) {
        Err(error) => checks.lack(Status::Fatal, format!("{error:#}")),
        Ok(settings) => {
            checks.topic = "Caching";
            let traces = check_tracing(&mut checks, &settings);
            check_store(&mut checks, &settings);
            checks.topic = "Remote";
            remote::check(&mut checks, settings, traces.then_some(scratch.path()))?;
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

fn check_tracing(checks: &mut Checks, settings: &Rc<Settings>) -> bool {
    let Err(reason) = Wiring::new(settings, Parallelism::default()).can_trace() else {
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
    let text = format!("{reason}, so only ThinLTO's modules are cached\nhint: {remedy}");
    checks.lack(Status::Gap, text);
    false
}

fn check_store(checks: &mut Checks, settings: &Settings) {
    let elsewhere = "export HONE_CACHE_DIR=DIRECTORY, with one that is yours";
    let Some(store) = settings.store() else {
        let text = match settings.store_even_if_off() {
            Some(_) => "the store is turned off\nhint: export HONE_CACHE=on".to_owned(),
            None => format!("there is no home directory for the store\nhint: {elsewhere}"),
        };
        return checks.lack(Status::Gap, text);
    };
    let root = store.root().display();
    match store.open().and_then(|()| tempfile::tempfile_in(store.root())) {
        Ok(_) => {
            let [used, limit] =
                [hone_store::eviction::size(&store).bytes, store.limit()].map(size::show);
            checks.ok(format!("the store {root} holds {used} of {limit}"))
        }
        Err(error) => checks.lack(
            Status::Gap,
            format!("the store {root} cannot be written: {error}\nhint: {elsewhere}"),
        ),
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
