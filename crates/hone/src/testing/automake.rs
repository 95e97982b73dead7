//! The names of Automake's tests, and their verdicts.

use super::{Outcome, Verdict, tail};
use anyhow::{Result, ensure};
use hone_session::Make;
use hone_session::test_wrapper::automake::Begun;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

const QUESTION: &str =
    "hone-tests: ; @: $(info hone-tests:$(TESTS:$(srcdir)/%=%))$(info hone-directories:$(SUBDIRS))";

/// Each test's path from the top of the build, and its other names: without its directory, and without its suffix.
pub fn tests(make: &Make<'_>) -> Result<Vec<(String, Vec<String>)>> {
    let (mut tests, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(directory) = pending.pop() {
        let mut question = make.command()?;
        question.current_dir(make.plan.work.join(&directory)).args([
            "--eval",
            QUESTION,
            "hone-tests",
        ]);
        let output = question.stdin(Stdio::null()).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "Make cannot list the tests of ./{}: {}",
            directory.display(),
            said.trim()
        );
        let text = String::from_utf8_lossy(&output.stdout);
        let words = |mark: &'static str| {
            text.lines().filter_map(move |it| it.strip_prefix(mark)).flat_map(str::split_whitespace)
        };
        for test in words("hone-tests:")
            .map(|it| make.plan.name_of(&make.plan.work.join(&directory).join(it)))
        {
            let others =
                [test.file_name().map(Path::new), test.file_stem().map(Path::new), test.parent()];
            let others = others.into_iter().flatten().map(|it| it.display().to_string());
            tests.push((test.display().to_string(), others.collect()));
        }
        let inner = words("hone-directories:").filter(|it| *it != ".").map(|it| directory.join(it));
        pending.extend(inner.filter(|it| make.plan.work.join(it).is_dir()).rev());
    }
    Ok(tests)
}

/// A driver may give several results for one test, as for TAP.
pub fn outcome(test: &Begun, ms: u32) -> Outcome {
    let text = std::fs::read_to_string(&test.verdict_file).unwrap_or_default();
    let results = text
        .lines()
        .filter_map(|it| it.trim().strip_prefix(":test-result:")?.split_whitespace().next());
    let results: Vec<_> = results.collect();
    let verdict = match results.iter().find(|it| !["PASS", "XFAIL", "SKIP"].contains(it)) {
        Some(bad) => Verdict::Failed(format!("its result is {bad}")),
        None if results.is_empty() => Verdict::Failed("its driver gave no result".into()),
        None if results.iter().all(|it| *it == "SKIP") => Verdict::Skipped,
        None => Verdict::Passed,
    };
    let output = tail(&test.log).unwrap_or_default();
    Outcome { name: test.name.clone(), verdict, time: Duration::from_millis(ms.into()), output }
}
