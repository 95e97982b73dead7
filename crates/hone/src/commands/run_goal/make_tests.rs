//! `hone test` in a project that Make builds. Automake's tests are cached one by one.

use crate::arguments::TestOptions;
use crate::commands::output::print;
use crate::commands::project_build::ProjectBuild;
use crate::testing::{Outcome, Recorder, Verdict, automake, junit, stop_at_findings};
use anyhow::{Result, bail, ensure};
use hone_project::Nameable;
use hone_session::test_wrapper::Plan;
use hone_session::test_wrapper::automake::Request;
use hone_session::{Make, Observation, ninja_program};
use std::process::{Command, Stdio};
use std::time::Instant;

/// Returns the exit status.
pub fn test(build: &mut ProjectBuild, options: &TestOptions) -> Result<i32> {
    let sanitizes = !build.project.configuration().sanitizers().is_empty();
    let report = options.junit.as_ref().map(std::path::absolute).transpose()?;
    let name = build
        .project
        .source_directory()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let (status, outcomes) = build.testing_with_make(|make, recorder| {
        let mut command = make.command()?;
        command.args(&options.arguments);
        if sanitizes {
            stop_at_findings(&mut command, &make.settings.environment);
        }
        match make.plan.is_automake() {
            true => run_automake(make, command, (options, sanitizes), recorder),
            false => run_whole(make, command, options, recorder),
        }
    })?;
    if let Some(file) = report.filter(|_| !options.list) {
        junit::write(&file, &[(&name, outcomes)])?;
    }
    Ok(status)
}

fn run_automake(
    make: &Make<'_>,
    mut command: Command,
    (options, sanitizes): (&TestOptions, bool),
    recorder: &mut Recorder<'_>,
) -> Result<(i32, Vec<Outcome>)> {
    let (selection, plan) = (options.selection(), make.plan);
    let needs_names =
        options.list || !selection.is_empty() || !make.settings.tests_again.is_empty();
    let tests = if needs_names { automake::tests(make)? } else { Vec::new() };
    let nameable: Vec<_> =
        tests.iter().map(|(name, groups)| Nameable { name, groups, is_default: true }).collect();
    let names =
        |indexes: Vec<usize>| Vec::from_iter(indexes.into_iter().map(|it| tests[it].0.clone()));
    let chosen = names(selection.choose(&nameable)?);
    if options.list {
        print(&options.listing(chosen.iter()));
        return Ok((0, Vec::new()));
    }
    // Rules of the project's own may reach tests that are not listed.
    let all = tests.iter().map(|it| it.0.clone());
    let request = Request {
        excluded: all.filter(|it| !chosen.contains(it) && !options.exclude.is_empty()).collect(),
        chosen: (!options.targets.is_empty()).then_some(chosen),
        again: (!options.again)
            .then(|| names(recorder.to_run_again(options, &nameable).into_iter().collect())),
        limit_seconds: options.timeout.filter(|&it| it > 0),
        is_cached: recorder.observer.check_usable().is_ok(),
    };
    let file = plan.build.join(".hone/tests.plan");
    Plan::new(make.settings, &plan.source, &plan.work).save(&file, &[])?;
    request.attach(&mut command, &file, &ninja_program(&make.settings.environment)?)?;
    let (mut status, _) = make.run(command.arg("check"), true, recorder.reporter)?;
    if status == hone_os::Exit::INTERRUPTED {
        return Ok((status, Vec::new()));
    }

    let (mut reports, mut outcomes) = (Plan::reports(&file), Vec::new());
    for begun in Request::begun(&file) {
        let report =
            reports.iter().position(|it| it.name == begun.name).map(|it| reports.remove(it));
        let unobserved = || Observation {
            reasons: vec!["hone did not observe it".into()],
            ..Default::default()
        };
        let (ticket, observation) =
            report.map_or_else(|| (None, unobserved()), |it| (Some(it.ticket), it.observation));
        let mut outcome = automake::outcome(&begun, observation.ms);
        if sanitizes && outcome.fail_for_finding() {
            print(&outcome.report(usize::MAX, &begun.log));
            status = status.max(1);
        }
        recorder.add(&outcome.name, ticket, observation, outcome.has_passed());
        outcomes.push(outcome);
    }
    print(&recorder.finish());
    if let (0, Some(first), []) = (status, request.chosen.iter().flatten().next(), &outcomes[..]) {
        bail!("`make check` has not run {first} by itself, so it has no verdict");
    }
    Ok((status, outcomes))
}

/// A Makefile does not say what its tests are, so they count as one, and names are its targets.
fn run_whole(
    make: &Make<'_>,
    mut command: Command,
    options: &TestOptions,
    recorder: &mut Recorder<'_>,
) -> Result<(i32, Vec<Outcome>)> {
    ensure!(
        options.exclude.is_empty() && options.timeout.is_none(),
        "only Automake tells a project's tests apart, so --exclude and --timeout cannot work here"
    );
    let targets = if options.targets.is_empty() {
        vec![test_target(make)?.into()]
    } else {
        options.targets.clone()
    };
    if options.list {
        print(&options.listing(targets.iter()));
        return Ok((0, Vec::new()));
    }
    let started = Instant::now();
    let (status, _) = make.run(command.arg("--").args(&targets), true, recorder.reporter)?;
    let verdict = if status == 0 {
        Verdict::Passed
    } else {
        Verdict::Failed(format!("exit status {status}"))
    };
    let outcome = Outcome {
        name: targets.join(" "),
        verdict,
        time: started.elapsed(),
        output: String::new(),
    };
    let observation = Observation {
        ms: outcome.time.as_millis() as u32,
        reasons: vec!["it was to run in any case".into()],
        uncacheable: Some("only Automake's tests can be told apart".into()),
        ..Observation::default()
    };
    recorder.add(&outcome.name, None, observation, outcome.has_passed());
    recorder.finish();
    Ok((status, vec![outcome]))
}

/// GNU's convention is `check`. Where that stands beside a phony `test` and needs nothing named so, it is a linter.
fn test_target(make: &Make<'_>) -> Result<&'static str> {
    let mut question = make.command()?;
    // With a goal that has no rule, Make prints its rules and runs none.
    question.args(["--print-data-base", "--question", "--no-builtin-rules", ".hone-no-target"]);
    let printed = question.env("LC_ALL", "C").stdin(Stdio::null()).output()?.stdout;
    let printed = String::from_utf8_lossy(&printed);
    let rule = |name: &str| {
        let rules = printed.split("\n\n").filter(|it| !it.contains("# Not a target:"));
        let heads =
            rules.flat_map(str::lines).filter_map(|it| it.strip_prefix(name)?.strip_prefix(':'));
        heads.into_iter().find(|it| !it.contains('='))
    };
    let is_phony = rule(".PHONY").is_some_and(|it| it.split(' ').any(|it| it == "test"));
    Ok(match (rule("check"), rule("test")) {
        (Some(needs), Some(_)) if is_phony && !needs.contains("test") => "test",
        (Some(_), _) => "check",
        (None, Some(_)) => "test",
        (None, None) => bail!(
            "the Makefile has no target `check` or `test`\nhint: name the one that runs the tests"
        ),
    })
}
