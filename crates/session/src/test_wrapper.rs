//! `hone-ninja --run-test`: stands between a test runner and one test.
//!
//! CTest, Meson or Make still orders, limits and judges the tests. The wrapper plays a stored run
//! again or records a new one, which is held until hone has read the runner's verdict.

pub mod automake;

use crate::{Observation, Observer, Parallelism, Settings, Wiring};
use anyhow::{Context, Result};
use hone_base::{Command, CommandLine, Digest, Environment, KeyBuilder, OrCannot, Streams, path};
use hone_cc::observed::Step;
use hone_engine::BuildError;
use hone_graph::{Delegations, Observed, Reuse};
use hone_os::{Ending, Exit};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub const FLAG: &str = "--run-test";
/// For so long a test's output is held back, in case tracing disturbs it and it must start again.
const LONGEST_HOLD: Duration = Duration::from_secs(10);

/// What hone tells the wrappers of one run of the tests.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// The hone whose settings count. A test's own variables may say something else.
    process: u32,
    started_in: OsString,
    source: OsString,
    build: OsString,
    started: hone_base::Time,
    hone_started: SystemTime,
    /// The runner shows output as it comes.
    pub is_verbose: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PlannedTest {
    pub name: String,
    /// As the runner has listed it.
    pub command: Vec<OsString>,
    /// The variables that its definition sets.
    pub variables: Vec<(String, String)>,
    /// All else that the runner knows of it.
    pub definition: String,
    pub limit: Option<Duration>,
    pub runs_again: bool,
}

/// What a wrapper tells hone.
#[derive(Serialize, Deserialize)]
pub struct TestReport {
    pub name: String,
    pub ticket: Digest,
    pub observation: Observation,
    /// As [`Observer::needs_in`] gives them.
    pub needs: Option<Vec<String>>,
}

impl Plan {
    pub fn new(settings: &Settings, source: &Path, build: &Path) -> Self {
        Self {
            process: std::process::id(),
            started_in: settings.environment.directory.clone().into(),
            source: source.into(),
            build: build.into(),
            started: hone_base::Stamp::now(),
            hone_started: settings.read_at,
            is_verbose: false,
        }
    }

    /// Each test is encoded by itself, so that a wrapper need decode only its own.
    pub fn save(&self, file: &Path, tests: &[PlannedTest]) -> Result<()> {
        let tests: Vec<_> = tests.iter().map(postcard::to_stdvec).collect::<Result<_, _>>()?;
        hone_base::publish(file, &postcard::to_stdvec(&(self, tests))?).or_cannot("write", file)?;
        Ok(fs::write(reports_file(file), "").or_cannot("write", reports_file(file))?)
    }

    pub fn reports(file: &Path) -> Vec<TestReport> {
        let text = fs::read_to_string(reports_file(file)).unwrap_or_default();
        let reports = text.lines().filter_map(|line| serde_json::from_str::<TestReport>(line).ok());
        // A wrapper's last report counts.
        BTreeMap::from_iter(reports.map(|it| (it.ticket.0, it))).into_values().collect()
    }
}

impl PlannedTest {
    /// The runner's clock runs while the test waits for a server.
    fn patience(&self) -> Option<Duration> {
        self.limit.map(|it| it / 5)
    }

    /// Each run has a ticket of its own.
    pub fn prepare(&self, observer: &Observer, command: &Command, run: &[u8]) -> Observed {
        let defined = self.variables.iter().map(|it| it.0.clone().into()).collect();
        let definition = format!("{} {}", self.name, self.definition);
        Observed {
            reuse: if self.runs_again { Reuse::Never } else { Reuse::Allowed },
            ticket: Some(
                KeyBuilder::new("test").with(run).with(std::process::id().to_le_bytes()).finish(),
            ),
            has_rivals: true,
            max_calls: Observer::calls_within(self.limit),
            reports_to: Some(Delegations::default()),
            ..observer.prepare((Step::Test, &self.name), command, definition.as_bytes(), defined)
        }
    }
}

/// The arguments are the plan's file, the test's index or `find`, and its command.
pub fn main(arguments: &[OsString], environment: &Environment) -> i32 {
    let [file, which, program, arguments @ ..] = arguments else {
        return complain("it has no test");
    };
    let mut words = [std::slice::from_ref(program), arguments].concat();
    let text = fs::read(file).unwrap_or_default();
    let planned = postcard::from_bytes::<(Plan, Vec<&[u8]>)>(&text).ok();
    let environment = &mut environment.clone();
    let planned = match planned {
        Some((plan, _)) if which == automake::KEYWORD => {
            match automake::choose(&plan, file.as_ref(), &mut words, environment) {
                Some(automake::Choice::LeaveOut) => return 0,
                Some(automake::Choice::Observe(test)) => Some((plan, test)),
                Some(automake::Choice::RunAsItIs) | None => None,
            }
        }
        planned => planned.and_then(|(plan, tests)| {
            Some((plan, choose(&tests, which, &mut words, environment)?))
        }),
    };
    let ran = planned.and_then(|(plan, test)| {
        run(&observer_of(&plan, &test).ok()?, (&plan, file.as_ref()), &test, &words, environment)
            .transpose()
    });
    let error = match ran {
        Some(Ok(status)) => return status,
        Some(Err(error)) => error,
        // A test must run even if hone can do nothing for it.
        None => std::process::Command::new(&words[0])
            .args(&words[1..])
            .current_dir(&environment.directory)
            .exec()
            .into(),
    };
    complain(&format!("cannot run {}: {error:#}", words[0].display()))
}

fn choose(
    tests: &[&[u8]],
    which: &OsString,
    words: &mut [OsString],
    environment: &Environment,
) -> Option<PlannedTest> {
    let decode = |bytes: &&[u8]| postcard::from_bytes::<PlannedTest>(bytes).ok();
    if let Ok(index) = which.to_str()?.parse::<usize>() {
        // CTest has its own way to find a program.
        let test = decode(tests.get(index)?)?;
        words[0] = test.command.first()?.clone();
        return Some(test);
    }
    // Meson may put an emulator before the command, and more arguments after it.
    let is_it = |test: &PlannedTest| {
        !test.command.is_empty() && words.windows(test.command.len()).any(|it| it == test.command)
    };
    let agreement = |test: &PlannedTest| {
        let agrees = |(name, value): &&(String, String)| {
            environment.text(name).is_some_and(|it| it.contains(&**value))
        };
        let agreeing = test.variables.iter().filter(agrees).count();
        (test.command.len(), agreeing == test.variables.len(), agreeing)
    };
    let mut candidates: Vec<_> = tests.iter().filter_map(decode).filter(is_it).collect();
    let best = candidates.iter().map(agreement).max()?;
    candidates.retain(|it| agreement(it) == best);
    // Two tests that look alike may be judged differently.
    candidates.pop().filter(|_| candidates.is_empty())
}

/// Takes hone's settings, and enters the build directory.
fn observer_of(plan: &Plan, test: &PlannedTest) -> Result<Observer> {
    let Plan { started_in, source, build, .. } = plan;
    std::env::set_current_dir(started_in)?;
    let variables = hone_os::process::variables_of(plan.process)?;
    let outer = Environment { directory: started_in.into(), variables, umask: hone_os::umask() };
    let mut settings = Settings::read(source.as_ref(), &outer)?;
    if let Some(remote) = &mut Rc::make_mut(&mut settings).remote {
        test.patience().into_iter().for_each(|it| *remote = remote.hurried(it).into());
        // One test's wait for a server is enough.
        remote.join_others(plan.hone_started, 0);
    }
    std::env::set_current_dir(build)?;
    hone_os::assume_tracing_works();
    Ok(Observer { wiring: Wiring::new(&settings, Parallelism { jobs: Some(1), load: None }) })
}

/// `None` if the test could not be started.
fn run(
    observer: &Observer,
    (plan, file): (&Plan, &Path),
    test: &PlannedTest,
    words: &[OsString],
    environment: &Environment,
) -> Result<Option<i32>> {
    // What is held back is lost if the runner kills the wrapper.
    let hold = if plan.is_verbose || test.definition.contains("TIMEOUT_AFTER_MATCH") {
        Duration::ZERO
    } else {
        test.limit.map_or(LONGEST_HOLD, |it| (it / 2).min(LONGEST_HOLD))
    };
    let text = |bytes: &Vec<u8>| path::from_bytes(bytes).into();
    let command = Command {
        directory: Some(environment.directory.clone()),
        variables: environment
            .variables
            .iter()
            .map(|(name, value)| (text(name), text(value)))
            .collect(),
        is_isolated: true,
        streams: Streams::Relayed(Arc::new(hone_os::relay_to_own_streams(hold)?)),
        ..Command::new(CommandLine::Program(words[0].clone().into(), words[1..].to_vec()))
    };
    let mut observed = test.prepare(
        observer,
        &command,
        &[plan.started, hone_base::Stamp::now()].map(i64::to_le_bytes).concat(),
    );
    observed.limit_workers(path::to_bytes(&plan.source), test.patience());
    let (ticket, footprint) =
        observed.ticket.zip(observed.reports_to.clone()).context("it has no ticket")?;
    // Without its report, a result is only not kept.
    let report = |observation, needs| {
        let line = serde_json::to_string(&TestReport {
            name: test.name.clone(),
            ticket,
            observation,
            needs,
        });
        let reports = File::options().append(true).open(reports_file(file));
        let _ = reports.and_then(|mut it| it.write_all((line? + "\n").as_bytes()));
    };
    if test.runs_again {
        // If the runner kills the test, its earlier pass must still be set aside.
        report(Observation::default(), None);
    }
    // Whoever signals the wrapper signals the test too, and the wrapper ends as the test does.
    hone_os::outlast_signals()?;
    // Tests of one program read much the same libraries.
    let digests = &observer.wiring.facts.digests;
    digests.open_batch(&[path::to_bytes(&plan.build), path::to_bytes(&words[0])].join(&0));
    let ran = observer.run(command, observed);
    digests.keep_batch();
    let (ending, observation) = match ran {
        Err(BuildError::Interrupted) => return Ok(Some(Exit::INTERRUPTED)),
        ran => ran?,
    };
    if !observation.complaint.is_empty() {
        return Ok(None);
    }
    report(observation, observer.needs_in(&footprint));
    match ending {
        Ending::Killed(signal) => hone_os::die_by(signal),
        ending => Ok(Some(ending.code())),
    }
}

fn reports_file(plan: &Path) -> PathBuf {
    plan.with_extension("reports")
}

/// Ends by a signal, which CTest never takes for an expected failure.
fn complain(text: &str) -> i32 {
    let _ = writeln!(std::io::stderr(), "hone: {text}");
    hone_os::die_by(hone_os::Signal::KILL.number())
}
