//! Runs the tests of a CMake or Meson project with its own runner, and reads what became of them.

use super::findings::stop_at_findings;
use super::outcome::{Outcome, Verdict, tally};
use super::withheld::{self, Lookup};
use super::{Recorder, junit};
use crate::arguments::TestOptions;
use anyhow::{Context, Result};
use hone_base::layout::{STATE_DIRECTORY, state_file};
use hone_base::{Command, OrCannot, Streams};
use hone_os::{DirectoryLock, Ending, Exit, LocalRunner, Runner as _, SignalWatch};
use hone_project::{Nameable, Project, Test, TestResult, TestRun, TestVerdict};
use hone_session::test_wrapper::{self, Plan, PlannedTest, TestReport};
use hone_session::{Observation, ninja_program};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

/// Lines of a test's output that are shown when hone overrules the runner.
const MAX_LINES: usize = 200;

pub struct Runner<'a> {
    pub project: &'a Project,
    pub run: TestRun<'a>,
    /// The indexes of the tests that are to run, fixtures aside.
    pub chosen: &'a [usize],
    pub options: &'a TestOptions,
    pub junit: Option<&'a Path>,
    pub sanitizes: bool,
    pub print: &'a dyn Fn(&str),
}

#[derive(Default)]
pub struct Results {
    pub status: i32,
    /// What each test has used of the build directory, where that is known.
    pub needs: Vec<(String, Option<Vec<String>>)>,
    outcomes: Vec<Outcome>,
    /// The runner's own summary is not the whole truth.
    needs_tally: bool,
}

impl Runner<'_> {
    /// Only a sanitizer's finding or hone's time limit overrules the runner.
    pub fn run(&self, recorder: &mut Recorder<'_>, is_cached: bool) -> Result<Results> {
        // The runner's results have one name.
        let stem = state_file(self.project.build_directory(), "test_lock");
        let waiting = |_| {
            recorder.reporter.progress.inform("waiting for other tests in this directory to finish")
        };
        let _lock = DirectoryLock::acquire(&stem, self.project.environment(), waiting)
            .or_cannot("lock", &stem)?;
        let mut results = Results::default();
        match is_cached {
            true => self.run_cached(recorder, &mut results)?,
            false => self.run_once(self.run, None, recorder, &mut results)?,
        }
        (self.print)(&recorder.finish());
        let outcomes = std::mem::take(&mut results.outcomes);
        if results.needs_tally {
            let failed: Vec<_> =
                outcomes.iter().filter(|it| it.fault().is_some()).map(|it| &it.name[..]).collect();
            let skipped = outcomes.iter().filter(|it| it.is_skipped()).count();
            (self.print)(&tally(outcomes.len(), skipped, &failed));
        }
        if let Some(file) = self.junit.filter(|_| results.status == 0 || !outcomes.is_empty()) {
            let name = self.project.source_directory().file_name().unwrap_or_default();
            junit::write(file, &[(&name.to_string_lossy(), outcomes)])?;
        }
        Ok(results)
    }

    fn run_cached(&self, recorder: &mut Recorder<'_>, results: &mut Results) -> Result<()> {
        let (project, tests, planned) = (self.project, self.run.tests, self.plan(recorder));
        let mut plan =
            Plan::new(recorder.settings, project.source_directory(), project.build_directory());
        plan.is_verbose = self.run.arguments.iter().any(|it| {
            ["-v", "-V", "-VV", "--verbose", "--extra-verbose"].iter().any(|flag| it == flag)
        });
        let file = project.build_directory().join(STATE_DIRECTORY).join("tests.plan");
        let wrapper = [
            ninja_program(project.environment())?.into(),
            test_wrapper::FLAG.into(),
            OsString::from(&file),
        ];
        let run = TestRun { wrapper: Some(&wrapper), ..self.run };
        let mut run_some = |chosen, recorder: &mut Recorder<'_>| {
            plan.save(&file, &planned)?;
            self.run_once(TestRun { chosen, ..run }, Some(&file), recorder, results)
        };

        let added = project.variables_of_tests(self.run.arguments);
        let may_withhold = |&index: &usize| {
            let Test { stands_alone, command, .. } = &tests[index];
            added.is_some() && *stands_alone && !command.is_empty() && !planned[index].runs_again
        };
        let candidates: Vec<_> = self.chosen.iter().copied().filter(may_withhold).collect();
        if candidates.len() < withheld::FEWEST {
            return run_some(run.chosen, recorder);
        }
        let mut runner = self.command(&self.run)?;
        runner
            .variables
            .extend(added.into_iter().flatten().map(|(name, value)| (name.into(), value.into())));
        let (environment, observer) =
            (project.environment().of(&runner), recorder.observer.clone());
        let lookup = Lookup { observer: &observer, tests, planned: &planned, environment };
        let mut reused = lookup.reusable(&candidates)?;
        let others = |reused: &BTreeMap<usize, _>, among: &[usize]| {
            Vec::from_iter(among.iter().copied().filter(|it| !reused.contains_key(it)))
        };
        if reused.len() < withheld::FEWEST {
            return run_some(run.chosen, recorder);
        }
        let first = others(&reused, self.chosen);
        let mut second = Vec::new();
        if !first.is_empty() {
            run_some(Some(&first), recorder)?;
            let withheld: Vec<_> = reused.into_keys().collect();
            reused = lookup.reusable(&withheld)?;
            second = others(&reused, &withheld);
        }
        if !second.is_empty() {
            run_some(Some(&second), recorder)?;
        }
        for (outcome, report) in reused.into_values() {
            recorder.add(&report.name, None, report.observation, Some(true));
            results.needs.push((report.name, report.needs));
            results.outcomes.push(outcome);
        }
        results.needs_tally = true;
        Ok(())
    }

    fn plan(&self, recorder: &Recorder<'_>) -> Vec<PlannedTest> {
        let TestRun { tests, timeout, arguments, .. } = self.run;
        let nameable = tests.iter().map(|it| Nameable {
            name: &it.name,
            groups: &it.groups,
            is_default: true,
        });
        let again = recorder.to_run_again(self.options, &nameable.collect::<Vec<_>>());
        // A pass within one time limit says nothing of another.
        let line = arguments.iter().map(|it| it.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let limits = Some(line)
            .filter(|it| ["--timeout", "-t", "--setup"].iter().any(|flag| it.contains(flag)));
        let limits = timeout
            .map(|it| format!("timeout={it} "))
            .into_iter()
            .chain(limits)
            .collect::<String>();
        let planned = |(index, test): (usize, &Test)| PlannedTest {
            name: test.name.clone(),
            command: test.command.iter().map(Into::into).collect(),
            variables: test.variables.clone(),
            definition: format!("{}{limits}", test.definition),
            limit: timeout
                .map_or(test.limit, |it| Some(Duration::from_secs(it)).filter(|it| !it.is_zero())),
            runs_again: again.contains(&index),
        };
        tests.iter().enumerate().map(planned).collect()
    }

    fn command(&self, run: &TestRun<'_>) -> Result<Command> {
        let mut command = self.project.test_command(run)?;
        if self.sanitizes {
            stop_at_findings(&mut command, self.project.environment());
        }
        Ok(Command {
            streams: Streams::Console,
            ..Command::isolated(&command, self.project.environment())
        })
    }

    /// Starts the runner once, and adds to `results`. `plan` is the file of its wrappers.
    fn run_once(
        &self,
        run: TestRun<'_>,
        plan: Option<&Path>,
        recorder: &mut Recorder<'_>,
        results: &mut Results,
    ) -> Result<()> {
        if results.status == Exit::INTERRUPTED {
            return Ok(());
        }
        let (command, processes) = (self.command(&run)?, LocalRunner::default());
        let own = processes.clone();
        // A terminal's Ctrl-C reaches the runner by itself.
        let signals = SignalWatch::start(move |it| own.stop(it, it != hone_os::Signal::INTERRUPT))?;
        let exit = processes.run(&command, None).context("cannot start the test runner")?;
        drop(signals);
        let status = if processes.is_stopped() { Exit::INTERRUPTED } else { exit.code() };
        results.status = results.status.max(status);
        let judged = match self.project.test_results(&run) {
            _ if status == Exit::INTERRUPTED => return Ok(()),
            // The runner has already said why it ran no test.
            Err(_) if status != 0 => return Ok(()),
            judged => judged?,
        };
        let outcomes: Vec<_> = judged.into_iter().map(|it| self.outcome(it, results)).collect();

        // Meson's tests may share a name, and then none is kept unless all have passed.
        let (mut reports, mut verdicts) = (HashMap::<_, Vec<TestReport>>::new(), HashMap::new());
        plan.into_iter()
            .flat_map(Plan::reports)
            .for_each(|it| reports.entry(it.name.clone()).or_default().push(it));
        outcomes.iter().for_each(|it| {
            *verdicts.entry(&it.name).or_insert(true) &= it.has_passed() == Some(true)
        });
        for outcome in &outcomes {
            let unwrapped = || {
                let (reasons, ms) =
                    (vec!["hone did not see it end".into()], outcome.time.as_millis() as u32);
                (None, Observation { ms, reasons, ..Observation::default() }, None)
            };
            let report = reports.get_mut(&outcome.name).and_then(Vec::pop);
            let is_disabled = report.is_none() && outcome.is_skipped() && outcome.time.is_zero();
            let (ticket, observation, needs) =
                report.map_or_else(unwrapped, |it| (Some(it.ticket), it.observation, it.needs));
            let has_passed = outcome.has_passed().filter(|&it| !it || verdicts[&outcome.name]);
            (!is_disabled).then(|| recorder.add(&outcome.name, ticket, observation, has_passed));
            results.needs.push((outcome.name.clone(), needs.or(is_disabled.then(Vec::new))));
        }
        results.outcomes.extend(outcomes);
        Ok(())
    }

    fn outcome(
        &self,
        TestResult { name, verdict, seconds, output, log }: TestResult,
        results: &mut Results,
    ) -> Outcome {
        let is_late = matches!(verdict, TestVerdict::TimedOut) && self.run.timeout.is_some();
        let verdict = match verdict {
            TestVerdict::Passed => Verdict::Passed,
            TestVerdict::Skipped => Verdict::Skipped,
            TestVerdict::Failed(reason) => Verdict::Failed(reason),
            TestVerdict::TimedOut => Verdict::of_failure(Ending::TimedOut, seconds.round() as u64),
        };
        let time = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        let mut outcome = Outcome { name, verdict, time, output };
        if is_late || (self.sanitizes && outcome.fail_for_finding()) {
            (self.print)(&outcome.report(if is_late { 0 } else { MAX_LINES }, &log));
            (results.status, results.needs_tally) = (results.status.max(1), true);
        }
        outcome
    }
}
