//! Runs the tests of a CMake or Meson project with its own runner, and reads what became of them.

use super::findings::stop_at_findings;
use super::junit;
use super::outcome::{Outcome, Verdict, tally};
use anyhow::{Context, Result};
use hone_os::{Ending, Exit};
use hone_project::{Project, TestResult, TestRun, TestVerdict};
use std::path::Path;
use std::time::Duration;

/// Lines of a test's output that are shown when hone overrules the runner.
const MAX_LINES: usize = 200;

/// Returns the exit status. Only a sanitizer's finding or hone's time limit overrules the runner.
pub fn run(
    project: &Project,
    run: &TestRun<'_>,
    junit_file: Option<&Path>,
    print: &mut dyn FnMut(&str),
) -> Result<i32> {
    let sanitizes = !project.configuration().sanitizers().is_empty();
    let mut command = project.test_command(run)?;
    if sanitizes {
        stop_at_findings(&mut command, project.environment());
    }
    let status = command
        .status()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let status = status.code().unwrap_or(Exit::INTERRUPTED);
    let results = match project.test_results(run) {
        // The runner has already said why it ran no test.
        Err(_) if status != 0 => return Ok(status),
        results => results?,
    };
    let (mut outcomes, mut is_overruled) = (Vec::new(), false);
    for TestResult { name, verdict, seconds, output, log } in results {
        let is_late = matches!(verdict, TestVerdict::TimedOut) && run.timeout.is_some();
        let verdict = match verdict {
            TestVerdict::Passed => Verdict::Passed,
            TestVerdict::Skipped => Verdict::Skipped,
            TestVerdict::Failed(reason) => Verdict::Failed(reason),
            TestVerdict::TimedOut => Verdict::of_failure(Ending::TimedOut, seconds.round() as u64),
        };
        let time = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        let mut outcome = Outcome { name, verdict, time, output };
        if is_late || (sanitizes && outcome.fail_for_finding()) {
            print(&outcome.report(if is_late { 0 } else { MAX_LINES }, &log));
            is_overruled = true;
        }
        outcomes.push(outcome);
    }
    if is_overruled {
        let failed: Vec<_> =
            outcomes.iter().filter(|it| it.fault().is_some()).map(|it| &it.name[..]).collect();
        let skipped = outcomes.iter().filter(|it| it.is_skipped()).count();
        print(&tally(outcomes.len(), skipped, &failed));
    }
    let name = project.source_directory().file_name().unwrap_or_default().to_string_lossy();
    junit_file.map_or(Ok(()), |file| junit::write(file, &[(&name, outcomes)]))?;
    Ok(if status == 0 { i32::from(is_overruled) } else { status })
}
