//! Listing and running a project's tests with CTest.

use super::ctest_directory;
use super::presets::{PresetKind, strings};
use crate::generator::{Place, Test, TestResult, TestRun, TestVerdict};
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use hone_base::layout::STATE_DIRECTORY;
use hone_base::{OrCannot, path, publish};
use serde::Deserialize;
use serde_json::Value;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// The options that choose tests and take a value, and those that take none.
const FILTERS: &str = "-R --tests-regex -E --exclude-regex -L --label-regex -LE --label-exclude \
    -I --tests-information --tests-from-file --exclude-from-file";
const BARE_FILTERS: &str = "-U --union --rerun-failed";
/// The options whose value may be a path from the build directory.
const FILE_OPTIONS: &str =
    "--output-junit -O --output-log --resource-spec-file -I --tests-from-file --exclude-from-file";
/// The starts of the options with which CTest does more than run each test once, or less.
const OTHER_MODES: &str = "-D -M -T -S -N --dashboard --test-model --test-action --script --build- --test-dir \
    --repeat --stop-time --show-only --print-labels --help --version --preset --overwrite --resource-spec-file= --output-log=";
/// The properties that matter only while a test runs, or to its verdict.
const PLAIN_PROPERTIES: &str = "WORKING_DIRECTORY LABELS TIMEOUT ENVIRONMENT WILL_FAIL PASS_REGULAR_EXPRESSION \
    FAIL_REGULAR_EXPRESSION SKIP_REGULAR_EXPRESSION SKIP_RETURN_CODE COST PROCESSORS RUN_SERIAL RESOURCE_LOCK DEF_SOURCE_LINE";
const JUNIT: &str = "--output-junit";
/// So much of a passing test's output is searched for a sanitizer's report.
const LARGEST_OUTPUT: &str = "16777216";

/// The fields of a test preset, each with the option that takes its value or that it switches on.
const PRESET_OPTIONS: [(&str, &str); 26] = [
    ("/output/shortProgress", "--progress"),
    ("/output/debug", "--debug"),
    ("/output/quiet", "--quiet"),
    ("/output/outputLogFile", "--output-log"),
    ("/output/outputJUnitFile", JUNIT),
    ("/output/maxPassedTestOutputSize", "--test-output-size-passed"),
    ("/output/maxFailedTestOutputSize", "--test-output-size-failed"),
    ("/output/testOutputTruncation", "--test-output-truncation"),
    ("/output/maxTestNameWidth", "--max-width"),
    ("/filter/include/name", "-R"),
    ("/filter/include/label", "-L"),
    ("/filter/include/index", "-I"),
    ("/filter/exclude/name", "-E"),
    ("/filter/exclude/label", "-LE"),
    ("/filter/exclude/fixtures/any", "-FA"),
    ("/filter/exclude/fixtures/setup", "-FS"),
    ("/filter/exclude/fixtures/cleanup", "-FC"),
    ("/execution/stopOnFailure", "--stop-on-failure"),
    ("/execution/enableFailover", "-F"),
    ("/execution/jobs", "-j"),
    ("/execution/resourceSpecFile", "--resource-spec-file"),
    ("/execution/testLoad", "--test-load"),
    ("/execution/repeat", "--repeat"),
    ("/execution/scheduleRandom", "--schedule-random"),
    ("/execution/timeout", "--timeout"),
    ("/overwriteConfigurationFile", "--overwrite"),
];

/// All tests, each marked if the preset's filters and those among `arguments` leave it.
pub fn list(place: &Place<'_>, arguments: &[OsString]) -> Result<Vec<Test>> {
    let (filters, _) = split_filters(all_arguments(place, arguments));
    let mut tests = list_with(place, &[])?;
    let usual = usual_limit(place, arguments);
    for test in tests.iter_mut().filter(|it| !it.has_own_timeout) {
        test.limit = Duration::try_from_secs_f64(usual).ok().filter(|it| !it.is_zero());
        test.definition += &format!("TIMEOUT={usual} ");
    }
    if !filters.is_empty() {
        let left = list_with(place, &filters)?;
        let names: foldhash::HashSet<_> = left.iter().map(|it| &it.name).collect();
        tests.iter_mut().for_each(|test| test.is_filtered_out = !names.contains(&test.name));
    }
    Ok(tests)
}

/// The seconds for a test that has no limit of its own, or zero.
fn usual_limit(place: &Place<'_>, arguments: &[OsString]) -> f64 {
    let words = all_arguments(place, arguments);
    let words: Vec<_> = words.iter().flat_map(|it| path::to_bytes(it).split_str("=")).collect();
    let dart = fs::read(place.build.join("DartConfiguration.tcl")).unwrap_or_default();
    let given = words.windows(2).rfind(|pair| pair[0] == b"--timeout").map(|pair| pair[1]);
    let text = given.or_else(|| dart.lines().find_map(|it| it.strip_prefix(b"TimeOut:")));
    text.and_then(|it| it.to_str().ok()?.trim().parse().ok()).unwrap_or_default()
}

pub fn can_wrap(place: &Place<'_>, arguments: &[OsString]) -> bool {
    let is_other = |word: &OsString| {
        OTHER_MODES.split_whitespace().any(|it| path::to_bytes(word).starts_with(it.as_bytes()))
    };
    // Those commands expect to run in the build directory.
    let custom = fs::read(place.build.join("CTestCustom.cmake")).unwrap_or_default();
    !all_arguments(place, arguments).iter().any(is_other)
        && !custom.contains_str("_PRE_TEST")
        && !custom.contains_str("_POST_TEST")
}

/// `None` if an option may ask CTest for a report of all tests.
pub fn variables_of_tests(
    place: &Place<'_>,
    arguments: &[OsString],
) -> Option<Vec<(String, String)>> {
    let variant = place.variant.clone().map(|it| ("CMAKE_CONFIG_TYPE".into(), it));
    let variables =
        variant.into_iter().chain([("CTEST_INTERACTIVE_DEBUG_MODE".into(), "1".into())]);
    split_filters(all_arguments(place, arguments)).1.is_empty().then(|| variables.collect())
}

pub fn command(place: &Place<'_>, run: &TestRun<'_>) -> Result<Command> {
    let (mut command, mut arguments) = (ctest(place)?, all_arguments(place, run.arguments));
    let preset = place.presets.map_or(&Value::Null, |it| &it.test);
    command.args((preset["output"]["outputOnFailure"] != false).then_some("--output-on-failure"));
    command.arg("--no-tests=error");
    if let Some(chosen) = run.chosen {
        // `-I` counts within what the other filters leave, and those have been applied already.
        let numbers: Vec<_> = chosen.iter().map(|index| (index + 1).to_string()).collect();
        arguments = split_filters(arguments).1;
        let list = format!("0,0,0,{}", numbers.join(","));
        let file = place.build.join(STATE_DIRECTORY).join("ctest-numbers");
        if list.len() < hone_base::shell::LONGEST_LINE {
            command.args(["-I", &list]);
        } else {
            publish(&file, list.as_bytes()).or_cannot("write", &file)?;
            command.arg("-I").arg(file);
        }
    }
    let limit = run.timeout.filter(|&it| it == 0 || run.tests.iter().any(|it| it.has_own_timeout));
    if limit.is_some() || run.wrapper.is_some() {
        command.current_dir(ctest_directory::write(place.build, run, limit)?);
        let is_file = |index: usize| {
            index > 0 && FILE_OPTIONS.split_whitespace().any(|it| arguments[index - 1] == it)
        };
        let files: Vec<_> = (0..arguments.len()).filter(|&it| is_file(it)).collect();
        for index in files {
            let is_list =
                arguments[index - 1] == "-I" && !place.build.join(&arguments[index]).is_file();
            arguments[index] = if is_list {
                arguments[index].clone()
            } else {
                place.build.join(&arguments[index]).into()
            };
        }
    }
    command.args(&arguments).args(run.jobs.iter().flat_map(|it| ["-j".into(), it.to_string()]));
    command.args(run.timeout.iter().flat_map(|it| ["--timeout".into(), it.to_string()]));
    if run.wants_results {
        let _ = fs::remove_file(results_file(place, run));
        command.arg(JUNIT).arg(results_file(place, run));
    }
    if run.wants_output {
        command.args(["--test-output-size-passed", LARGEST_OUTPUT]);
        command.args(["--test-output-size-failed", LARGEST_OUTPUT]);
    }
    Ok(command)
}

pub fn results(place: &Place<'_>, run: &TestRun<'_>) -> Result<Vec<TestResult>> {
    let file = results_file(place, run);
    let unreadable = || format!("cannot read CTest's results in {}", file.display());
    let text = fs::read(&file).with_context(unreadable)?;
    let text = text.to_str_lossy();
    let document = roxmltree::Document::parse(&text).with_context(unreadable)?;
    let result = |case: roxmltree::Node<'_, '_>| {
        let child = |name| case.children().find(|it| it.has_tag_name(name));
        let message = |name| child(name).map(|it| it.attribute("message").unwrap_or_default());
        let seconds = case.attribute("time").and_then(|it| it.parse().ok()).unwrap_or_default();
        // Older releases give no reason for a failure.
        let is_late = run.timeout.is_some_and(|limit| limit > 0 && seconds >= limit as f64);
        let verdict = match (case.attribute("status"), message("failure"), message("skipped")) {
            (_, Some(reason), _) if is_late || reason == "Timeout" => TestVerdict::TimedOut,
            (_, Some(reason), _) => TestVerdict::Failed(
                Some(reason).filter(|it| !it.is_empty()).unwrap_or("Failed").into(),
            ),
            (Some("disabled"), ..) => TestVerdict::Skipped,
            (_, _, Some(reason)) if reason.starts_with("SKIP_") => TestVerdict::Skipped,
            // CTest counts a test that it could not start as a failure.
            (_, _, Some(reason)) => TestVerdict::Failed(reason.into()),
            _ => TestVerdict::Passed,
        };
        TestResult {
            name: case.attribute("name").unwrap_or_default().into(),
            verdict,
            seconds,
            output: child("system-out").and_then(|it| it.text()).unwrap_or_default().into(),
            log: place.build.join("Testing/Temporary/LastTest.log"),
        }
    };
    Ok(document.descendants().filter(|it| it.has_tag_name("testcase")).map(result).collect())
}

/// The lines of the test files of a directory and of those below it.
pub fn definitions(directory: &Path, lines: &mut Vec<String>) {
    let text = fs::read(directory.join("CTestTestfile.cmake")).unwrap_or_default();
    for line in text.to_str_lossy().lines().map(str::trim) {
        match line.strip_prefix("subdirs(\"").and_then(|rest| rest.strip_suffix("\")")) {
            Some(inner) => definitions(&directory.join(inner), lines),
            None => lines.push(line.to_owned()),
        }
    }
}

fn ctest(place: &Place<'_>) -> Result<Command> {
    let mut command = place.command("ctest", "cmake")?;
    command.current_dir(place.build).args(place.variant.iter().flat_map(|it| ["-C", it]));
    command.envs(place.presets.iter().flat_map(|it| it.variables(PresetKind::Test)));
    Ok(command)
}

fn list_with(place: &Place<'_>, filters: &[OsString]) -> Result<Vec<Test>> {
    #[derive(Default, Deserialize)]
    struct Listing {
        tests: Vec<CtestTest>,
    }
    #[derive(Deserialize)]
    struct CtestTest {
        name: String,
        #[serde(default)]
        command: Vec<PathBuf>,
        #[serde(default)]
        properties: Vec<Value>,
    }

    let output = ctest(place)?.arg("--show-only=json-v1").args(filters).output();
    let output = output.context("cannot run ctest")?;
    let complaint = output.stderr.trim_ascii().as_bstr();
    ensure!(output.status.success(), "ctest cannot list the tests:\n{complaint}");
    // The files that discover tests may print before it.
    let text = output.stdout.find("{\n  \"backtraceGraph\"").map(|start| &output.stdout[start..]);
    let listing = text.map(serde_json::from_slice::<Listing>).transpose();
    let test = |CtestTest { name, command, properties }| {
        let property = |name: &str| properties.iter().find(|it| it["name"] == name);
        let labels = property("LABELS").into_iter().flat_map(|it| strings(&it["value"]));
        let value = |name| property(name).map_or(&Value::Null, |it| &it["value"]);
        let limit = value("TIMEOUT").as_f64().and_then(|it| Duration::try_from_secs_f64(it).ok());
        let variables = strings(value("ENVIRONMENT")).filter_map(|it| it.split_once('='));
        let is_plain =
            |it: &Value| PLAIN_PROPERTIES.split_whitespace().any(|name| it["name"] == name);
        let counted = properties.iter().filter(|it| {
            !["COST", "DEF_SOURCE_LINE", "LABELS"].iter().any(|name| it["name"] == *name)
        });
        Test {
            groups: labels.map(Into::into).collect(),
            has_own_timeout: property("TIMEOUT").is_some(),
            limit: limit.filter(|it| !it.is_zero()),
            directory: value("WORKING_DIRECTORY").as_str().map(Into::into),
            variables: variables.map(|(name, value)| (name.into(), value.into())).collect(),
            definition: counted
                .map(|it| format!("{}={} ", it["name"].as_str().unwrap_or_default(), it["value"]))
                .collect(),
            is_fixture: property("FIXTURES_SETUP").or(property("FIXTURES_CLEANUP")).is_some(),
            stands_alone: properties.iter().all(is_plain),
            is_filtered_out: false,
            name,
            command,
        }
    };
    let listing = listing.context("cannot read CTest's list of tests")?.unwrap_or_default();
    Ok(listing.tests.into_iter().map(test).collect())
}

/// The options that the test preset stands for, and then the user's. `ctest --preset` would insist
/// on the preset's own build directory, and could not be told other filters.
fn all_arguments(place: &Place<'_>, given: &[OsString]) -> Vec<OsString> {
    let (preset, mut words) = (place.presets.map_or(&Value::Null, |it| &it.test), Vec::new());
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    for (pointer, option) in PRESET_OPTIONS {
        let values = match preset.pointer(pointer).unwrap_or(&Value::Null) {
            Value::Null | Value::Bool(false) => continue,
            Value::Bool(true) => {
                words.push(option.to_owned());
                continue;
            }
            Value::Array(items) => items.iter().map(text).collect(),
            repeat if option == "--repeat" => {
                vec![format!("{}:{}", text(&repeat["mode"]), repeat["count"])]
            }
            index @ Value::Object(_) => {
                let range = ["start", "end", "stride"].map(|it| &index[it]);
                let numbers = range
                    .into_iter()
                    .chain(index["specificTests"].as_array().into_iter().flatten());
                let fields =
                    numbers.map(|it| if it.is_null() { ",".into() } else { format!("{it},") });
                vec![fields.collect()]
            }
            value => vec![text(value)],
        };
        words.extend(values.into_iter().flat_map(|value: String| [option.to_owned(), value]));
    }
    let (output, execution) = (&preset["output"], &preset["execution"]);
    let switches = [
        (output["verbosity"] == "verbose", "-V"),
        (output["verbosity"] == "extra", "-VV"),
        (output["labelSummary"] == false, "--no-label-summary"),
        (output["subprojectSummary"] == false, "--no-subproject-summary"),
        (preset["filter"]["include"]["useUnion"] == true, "-U ON"),
        (execution["interactiveDebugging"] == true, "--interactive-debug-mode 1"),
        (execution["showOnly"] == "human", "--show-only=human"),
        (execution["showOnly"] == "json-v1", "--show-only=json-v1"),
        (execution["noTestsAction"] == "ignore", "--no-tests=ignore"),
    ];
    words.extend(switches.iter().filter(|it| it.0).flat_map(|it| it.1.split(' ')).map(Into::into));
    words.into_iter().map(Into::into).chain(given.iter().cloned()).collect()
}

/// The options that choose tests, and all others.
fn split_filters(arguments: Vec<OsString>) -> (Vec<OsString>, Vec<OsString>) {
    let (mut filters, mut others, mut words) =
        (Vec::new(), Vec::new(), arguments.into_iter().peekable());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let name = text.split('=').next().unwrap_or_default();
        let is_among = |list: &str, name: &str| list.split_whitespace().any(|it| it == name);
        // Newer releases also take a value that is joined to a letter.
        if is_among(FILTERS, name)
            || is_among(BARE_FILTERS, name)
            || name.get(..2).is_some_and(|it| is_among(FILTERS, it))
        {
            filters.push(word);
            let is_value = |next: &OsString| {
                is_among(FILTERS, &text)
                    || (text != "--rerun-failed"
                        && is_among(BARE_FILTERS, &text)
                        && !path::to_bytes(next).starts_with(b"-"))
            };
            filters.extend(words.next_if(is_value));
        } else {
            others.push(word);
        }
    }
    (filters, others)
}

/// The JUnit file, which the user or the preset may have named.
fn results_file(place: &Place<'_>, run: &TestRun<'_>) -> PathBuf {
    let arguments = all_arguments(place, run.arguments);
    let named =
        arguments.windows(2).rfind(|pair| pair[0] == JUNIT).map(|pair| PathBuf::from(&pair[1]));
    place.build.join(named.unwrap_or_else(|| Path::new(STATE_DIRECTORY).join("ctest.xml")))
}
