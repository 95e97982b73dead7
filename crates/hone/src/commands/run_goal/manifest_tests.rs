//! `hone test` in a project that has a Ninja manifest: builds what the tests need, and has them run.

use crate::arguments::TestOptions;
use crate::commands::goal::End;
use crate::commands::output::print;
use crate::commands::project_build::ProjectBuild;
use crate::testing::runner::{Results, Runner};
use anyhow::{Result, ensure};
use foldhash::HashSet;
use hone_base::path;
use hone_graph::{FileId, Flags};
use hone_ninja::Manifest;
use hone_project::{Project, Test, TestNeeds, TestRun};
use std::process::Command;

/// All tests, and the indexes of those to run.
type Chosen = (Vec<Test>, Vec<usize>);

pub fn test(build: &mut ProjectBuild, options: &TestOptions) -> Result<End> {
    let TestOptions { targets, arguments, exclude, timeout, junit, list, .. } = options;
    let has_options =
        *list || timeout.is_some() || junit.is_some() || exclude.len() + arguments.len() > 0;
    let has_runner = build.project.has_test_runner();
    ensure!(
        has_runner || !has_options,
        "a build.ninja does not say what its tests are, so `hone test` takes only targets there"
    );
    // A test may read what is piped in, which no trace shows.
    let may_cache = !hone_os::has_pending_input()
        && has_runner
        && !list
        && build.observing(|_, it| it.observer.check_usable().is_ok())?;
    let may_narrow = may_cache && !build.is_checking();
    let (mut needs, mut listed, mut requested) =
        (TestNeeds::load(build.project.build_directory()), None, None);
    let names_known_tests = !targets.is_empty() && targets.iter().all(|it| needs.of(it).is_some());
    // The tests are known once the manifest is current, or else once their programs are built.
    let status = build.run(false, |project, manifest| {
        if *list && !project.discovers_tests() {
            return Ok(Vec::new());
        }
        let all = project.test_prerequisites(manifest, targets)?;
        listed = (may_narrow && (names_known_tests || !project.discovers_tests()))
            .then(|| project.tests(options.selection(), arguments).ok())
            .flatten();
        let wrapped = listed.as_ref().filter(|it| project.can_wrap_tests(&it.0, arguments));
        requested = wrapped.and_then(|it| guess(project, manifest, it, &needs, options));
        Ok(requested
            .as_ref()
            .map_or_else(|| all.clone(), |it| TestNeeds::files_among(&manifest.graph, &all, it)))
    })?;
    if status != 0 || !has_runner {
        return Ok(End::Status(status));
    }
    if build.is_watched && !list {
        let mut once = Command::new(std::env::current_exe()?);
        let mut words: Vec<_> = std::env::args_os().skip(1).collect();
        words.iter().position(|it| it == "--watch").map(|at| words.remove(at));
        once.args(words);
        return Ok(End::Command(once));
    }
    listed.take_if(|_| build.project.discovers_tests());
    loop {
        // CTest gives no command for a test whose program is yet to be built.
        let (tests, chosen) =
            match listed.take().filter(|it| it.0.iter().all(|it| !it.command.is_empty())) {
                Some(listed) => listed,
                None => build.project.tests(options.selection(), arguments)?,
            };
        if *list {
            print(&options.listing(chosen.iter().map(|&it| &tests[it].name)));
            return Ok(End::Status(0));
        }
        let is_cached =
            may_cache && !tests.is_empty() && build.project.can_wrap_tests(&tests, arguments);
        let results = match run(build, &(tests, chosen), options, is_cached)? {
            Ok(results) => results,
            Err(command) => return Ok(End::Command(command)),
        };
        let used: Option<Vec<_>> = results.needs.iter().map(|it| it.1.clone()).collect();
        let used = used.map(|it| HashSet::from_iter(it.into_iter().flatten()));
        results.needs.into_iter().for_each(|(name, it)| needs.set(&name, it));
        is_cached.then(|| needs.save());
        let is_done = |known: &HashSet<String>| used.as_ref().is_some_and(|it| it.is_subset(known));
        if results.status == hone_os::Exit::INTERRUPTED || requested.as_ref().is_none_or(is_done) {
            return Ok(End::Status(results.status));
        }
        requested = requested.zip(used).map(|(old, new)| old.into_iter().chain(new).collect());
        let status = build.run(false, |project, manifest| {
            let all = project.test_prerequisites(manifest, targets)?;
            Ok(requested.as_ref().map_or_else(
                || all.clone(),
                |it| TestNeeds::files_among(&manifest.graph, &all, it),
            ))
        })?;
        if status != 0 || !build.has_built {
            return Ok(End::Status(if status == 0 { results.status } else { status }));
        }
        build
            .reporter
            .progress
            .inform("the tests used more than had been built for them, so they run again");
    }
}

/// What the chosen tests are likely to need. `None` for everything.
fn guess(
    project: &Project,
    manifest: &mut Manifest,
    (tests, chosen): &Chosen,
    needs: &TestNeeds,
    options: &TestOptions,
) -> Option<HashSet<String>> {
    let named = project.test_prerequisites(manifest, &options.targets).ok()?;
    let (graph, build) = (&manifest.graph, project.build_directory());
    let is_program =
        |file: &FileId| graph.producer(*file).is_some_and(|it| !graph.action(it).is(Flags::PHONY));
    let fixtures = (0..tests.len())
        .filter(|&it| tests[it].is_fixture && chosen.iter().any(|&it| !tests[it].stands_alone));
    let mut files = HashSet::default();
    for test in chosen.iter().copied().chain(fixtures).map(|it| &tests[it]) {
        let words = test
            .command
            .iter()
            .filter_map(|it| graph.find(path::to_bytes(it.strip_prefix(build).unwrap_or(it))));
        let mut programs: Vec<_> = words.filter(is_program).collect();
        if test.command.is_empty() {
            programs.extend(named.iter().copied().filter(is_program));
        }
        // The first run of all tests builds everything, so that it need not be repeated.
        let known = needs.of(&test.name);
        (known.is_some() || (!options.targets.is_empty() && !programs.is_empty())).then_some(())?;
        files.extend(programs.iter().map(|&it| String::from_utf8_lossy(graph.path(it)).into()));
        files.extend(known.into_iter().flatten().cloned());
    }
    Some(files)
}

/// The error is the runner's command, if hone has nothing to add to it.
fn run(
    build: &mut ProjectBuild,
    (tests, chosen): &Chosen,
    options: &TestOptions,
    is_cached: bool,
) -> Result<Result<Results, Command>> {
    let sanitizes = !build.project.configuration().sanitizers().is_empty();
    let wants_output = sanitizes || options.timeout.is_some() || options.junit.is_some();
    let run = TestRun {
        tests,
        chosen: (!options.selection().is_empty()).then_some(chosen),
        jobs: build.asked_test_jobs(),
        timeout: options.timeout,
        wants_results: wants_output || is_cached,
        wants_output,
        wrapper: None,
        arguments: &options.arguments,
    };
    if !run.wants_results {
        return build.project.test_command(&run).map(Err);
    }
    let junit = options.junit.as_ref().map(std::path::absolute).transpose()?;
    let ran = build.observing(|project, recorder| {
        let junit = junit.as_deref();
        Runner { project, run, chosen, options, junit, sanitizes, print: &print }
            .run(recorder, is_cached)
    });
    ran?.map(Ok)
}
