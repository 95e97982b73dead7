//! The wrapper before Automake's test driver, which runs one test and writes its verdict to a `.trs` file.

use super::{Plan, PlannedTest};
use crate::launcher::OBSERVED;
use anyhow::Result;
use hone_base::{Environment, OrCannot, is_volatile, path, publish};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// In place of a test's index.
pub(super) const KEYWORD: &str = "automake";
/// Every Make reads this first. The driver's command follows `TESTS_ENVIRONMENT` in the recipe of a test's log.
const MAKEFILE: &str = "hone-tests.mk";
const RULE: &str = "%.log: override TESTS_ENVIRONMENT += \"$$HONE_TEST_WRAPPER\" --run-test \"$$HONE_TEST_PLAN\" automake\n";
/// With no `:test-result:`, Automake's summary does not count the test.
const LEFT_OUT: &str = ":global-test-result: SKIP\n:recheck: no\n:copy-in-global-log: no\n";

/// What hone asks of the wrappers, besides the [`Plan`]. Tests are named from the top of the build.
#[derive(Default, Serialize, Deserialize)]
pub struct Request {
    /// `None` for all.
    pub chosen: Option<Vec<String>>,
    pub excluded: Vec<String>,
    /// The tests whose passes are not reused. `None` for all.
    pub again: Option<Vec<String>>,
    pub limit_seconds: Option<u64>,
    pub is_cached: bool,
}

/// A test that a wrapper has begun.
#[derive(Serialize, Deserialize)]
pub struct Begun {
    pub name: String,
    pub log: PathBuf,
    pub verdict_file: PathBuf,
}

impl Request {
    /// Has `make` run its tests through `wrapper`. `file` is the plan's.
    pub fn attach(&self, make: &mut Command, file: &Path, wrapper: &Path) -> Result<()> {
        let texts = [
            (file.with_extension("request"), serde_json::to_vec(self)?),
            (file.with_extension("begun"), Vec::new()),
            (file.with_file_name(MAKEFILE), RULE.into()),
        ];
        texts.iter().try_for_each(|(file, text)| publish(file, text).or_cannot("write", file))?;
        // `MAKEFILES` cannot hold a path with a space, but is searched for as an included file is.
        make.arg("-I").arg(file.with_file_name("")).env("MAKEFILES", MAKEFILE);
        make.env("HONE_TEST_WRAPPER", wrapper).env("HONE_TEST_PLAN", file);
        Ok(())
    }

    pub fn begun(file: &Path) -> Vec<Begun> {
        let text = fs::read_to_string(file.with_extension("begun")).unwrap_or_default();
        text.lines().filter_map(|it| serde_json::from_str(it).ok()).collect()
    }
}

/// What the wrapper is to do with a driver's command.
pub(super) enum Choice {
    Observe(PlannedTest),
    RunAsItIs,
    LeaveOut,
}

pub(super) fn choose(
    plan: &Plan,
    file: &Path,
    words: &mut Vec<OsString>,
    environment: &mut Environment,
) -> Option<Choice> {
    // A test's own Make is no part of this run, and the list of all logs says nothing of one test.
    for name in ["MAKEFILES", "TEST_LOGS"] {
        environment.variables.remove(name.as_bytes());
    }
    environment.variables.insert(OBSERVED.into(), b"1".into());
    // A log inherits the variable of `test-suite.log`, which matches the pattern too.
    while words.get(1).is_some_and(|it| it == super::FLAG) && words.len() > 4 {
        words.drain(..4);
    }
    let request: Request =
        serde_json::from_slice(&fs::read(file.with_extension("request")).ok()?).ok()?;
    let end = words.iter().position(|it| it == "--")?;
    let value = |option: &str| {
        let index = words[..end].iter().position(|it| it == option)?;
        Some(
            path::from_bytes(&path::canonical(path::to_bytes(
                &environment.directory.join(&words[index + 1]),
            )))
            .to_owned(),
        )
    };
    let (name, log, verdict_file) =
        (value("--test-name")?, value("--log-file")?, value("--trs-file")?);
    let name = name.strip_prefix(&plan.build).unwrap_or(&name).to_string_lossy().into_owned();
    if request.chosen.is_some_and(|it| !it.contains(&name)) || request.excluded.contains(&name) {
        fs::write(log, "").and_then(|()| fs::write(verdict_file, LEFT_OUT)).ok()?;
        return Some(Choice::LeaveOut);
    }
    let line = serde_json::to_string(&Begun { name: name.clone(), log, verdict_file }).ok()? + "\n";
    File::options()
        .append(true)
        .open(file.with_extension("begun"))
        .ok()?
        .write_all(line.as_bytes())
        .ok()?;
    if let Some(seconds) = request.limit_seconds {
        words.splice(
            end + 1..end + 1,
            ["timeout", "-v", "-k", "5", &seconds.to_string()].map(Into::into),
        );
    }
    // The recipe may redirect a stream, and no trace shows a file that is open already.
    if !request.is_cached || hone_os::has_pending_input() || hone_os::process::inherits_file() {
        return Some(Choice::RunAsItIs);
    }
    let outer = hone_os::process::variables_of(plan.process).ok()?;
    let is_makes = |(name, value): &(&Vec<u8>, &Vec<u8>)| {
        !is_volatile(name) && outer.get(*name) != Some(value)
    };
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let variables: Vec<_> =
        environment.variables.iter().filter(is_makes).map(|it| (text(it.0), text(it.1))).collect();
    Some(Choice::Observe(PlannedTest {
        runs_again: request.again.is_none_or(|it| it.contains(&name)),
        definition: variables.iter().map(|(name, value)| format!("{name}={value} ")).collect(),
        limit: request.limit_seconds.map(std::time::Duration::from_secs),
        name,
        variables,
        command: Vec::new(),
    }))
}
