//! Listing and running a project's tests with `meson test`.

use crate::generator::{Place, Test, TestResult, TestRun, TestVerdict, read_json};
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use hone_base::shell;
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// The status of `timeout` when its command has run out of time.
const TIMED_OUT: i32 = 124;

#[derive(Deserialize)]
struct MesonTest {
    name: String,
    cmd: Vec<PathBuf>,
    timeout: Option<i64>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    workdir: Option<PathBuf>,
    protocol: Option<String>,
    /// Each is a project, and perhaps a colon and a suite.
    suite: Vec<String>,
}

/// All tests, each marked if the default setup or the options among `arguments` leave it out.
pub fn list(place: &Place<'_>, arguments: &[OsString]) -> Result<Vec<Test>> {
    let listed = introspect(place.build)?;
    if listed.is_empty() {
        return Ok(Vec::new());
    }
    // Meson takes a while to start.
    let left = (!arguments.is_empty() || Setups::of(place.build).has_default).then(|| {
        let output = meson_test(place)?
            .arg("--list")
            .args(arguments)
            .output()
            .context("cannot run meson")?;
        let said = [&output.stdout[..], &output.stderr].concat();
        ensure!(
            output.status.success(),
            "meson cannot list the tests:\n{}",
            said.trim_ascii().as_bstr()
        );
        let text = output.stdout.to_str_lossy();
        Ok(text
            .lines()
            .flat_map(|line| plain_names(line, &listed))
            .map(String::from)
            .collect::<BTreeSet<_>>())
    });
    let left = left.transpose()?;
    let line = arguments
        .iter()
        .map(|it| it.to_string_lossy())
        .collect::<Vec<_>>()
        .join("=")
        .replace("--timeout-multiplier", "-t");
    let factor = line
        .split('=')
        .skip_while(|it| *it != "-t")
        .nth(1)
        .and_then(|it| it.parse().ok())
        .unwrap_or(1.0);
    let test = |it: &MesonTest| {
        let suites = it.suite.iter();
        let suites =
            suites.flat_map(|suite| [&suite[..], suite.split_once(':').map_or("", |it| it.1)]);
        let qualified = format!("{}:{}", it.project(), it.name);
        Test {
            name: it.name.clone(),
            groups: suites.filter(|it| !it.is_empty()).map(Into::into).chain([qualified]).collect(),
            command: it.cmd.clone(),
            has_own_timeout: true,
            limit: it
                .timeout
                .and_then(|it| Duration::try_from_secs_f64(it as f64 * factor).ok())
                .filter(|it| !it.is_zero()),
            directory: it.workdir.clone(),
            variables: it.env.clone().into_iter().collect(),
            definition: serde_json::json!(["meson", it.env, it.timeout, it.protocol]).to_string(),
            is_fixture: false,
            stands_alone: false,
            is_filtered_out: left.as_ref().is_some_and(|left| !left.contains(&it.name)),
        }
    };
    Ok(listed.iter().map(test).collect())
}

/// Meson takes one wrapper, and a setup may have that.
pub fn can_wrap(place: &Place<'_>, arguments: &[OsString]) -> bool {
    let has = |starts: &str| {
        arguments.iter().any(|it| {
            starts.split(' ').any(|start| it.as_encoded_bytes().starts_with(start.as_bytes()))
        })
    };
    let setups = Setups::of(place.build);
    !has("--wrap --gdb --interactive -i --repeat --bench --list --logbase --help -h -C")
        && !(setups.has_wrapper && (setups.has_default || has("--setup")))
}

/// What the project's build files may say of setups. Meson does not tell.
#[derive(Default)]
struct Setups {
    has_default: bool,
    has_wrapper: bool,
}

impl Setups {
    fn of(build: &Path) -> Self {
        let files: Vec<PathBuf> =
            read_json(&build.join("meson-info/intro-buildsystem_files.json")).unwrap_or_default();
        let texts = files.iter().filter_map(|it| std::fs::read(it).ok());
        texts.filter(|it| it.contains_str("add_test_setup")).fold(Self::default(), |known, text| {
            Self {
                has_default: known.has_default || text.contains_str("is_default"),
                has_wrapper: known.has_wrapper
                    || text.contains_str("exe_wrapper")
                    || text.contains_str("gdb"),
            }
        })
    }
}

pub fn command(place: &Place<'_>, run: &TestRun<'_>) -> Result<Command> {
    let mut command = meson_test(place)?;
    command.arg("--print-errorlogs");
    command.args(run.jobs.iter().flat_map(|it| ["--num-processes".into(), it.to_string()]));
    let mut wrapper = Vec::new();
    if let Some(seconds) = run.timeout {
        // Meson can only multiply each test's own limit, and refuses a wrapper if a setup has one.
        let listed = introspect(place.build)?;
        let running = (0..listed.len())
            .filter(|it| run.chosen.is_none_or(|chosen| chosen.binary_search(it).is_ok()));
        match Vec::from_iter(BTreeSet::from_iter(running.map(|it| listed[it].timeout)))[..] {
            _ if seconds == 0 => command.arg("--timeout-multiplier=0"),
            [Some(own @ 1..)] => {
                command.arg(format!("--timeout-multiplier={}", seconds as f64 / own as f64))
            }
            _ => {
                wrapper.push(format!("timeout --verbose --kill-after=5 {seconds}"));
                command.arg("--timeout-multiplier=0")
            }
        };
    }
    wrapper.extend(
        run.wrapper.iter().flat_map(|it| it.iter().map(shell::quote_text).chain(["find".into()])),
    );
    command.args((!wrapper.is_empty()).then(|| format!("--wrapper={}", wrapper.join(" "))));
    command.args(run.arguments);
    run.chosen.map_or(Ok(()), |chosen| name_tests(&mut command, place.build, chosen))?;
    Ok(command)
}

pub fn results(place: &Place<'_>, run: &TestRun<'_>) -> Result<Vec<TestResult>> {
    #[derive(Deserialize)]
    struct Logged {
        name: String,
        result: String,
        duration: f64,
        returncode: Option<i32>,
        stdout: Option<String>,
        stderr: Option<String>,
    }

    // A log's name depends on the setup and the wrapper.
    let logs = place.build.join("meson-logs").read_dir().into_iter().flatten().flatten();
    let dated = logs.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path())));
    let newest = dated.filter(|it| it.1.extension().is_some_and(|it| it == "json")).max();
    let Some((_, file)) = newest.filter(|_| !run.tests.is_empty()) else { return Ok(Vec::new()) };
    if run.wrapper.is_some() {
        link_usual_logs(&file, run.arguments);
    }
    let (listed, unreadable) =
        (introspect(place.build)?, || format!("cannot read {}", file.display()));
    let result = |it: Logged| TestResult {
        name: plain_names(&it.name, &listed).next().unwrap_or(&it.name).into(),
        verdict: match &it.result[..] {
            _ if it.returncode == Some(TIMED_OUT) && run.timeout.is_some() => TestVerdict::TimedOut,
            "OK" | "EXPECTEDFAIL" => TestVerdict::Passed,
            "SKIP" | "IGNORED" => TestVerdict::Skipped,
            "TIMEOUT" => TestVerdict::TimedOut,
            "UNEXPECTEDPASS" => TestVerdict::Failed("it succeeded, and should fail".into()),
            _ => TestVerdict::Failed(format!("exit status {}", it.returncode.unwrap_or_default())),
        },
        seconds: it.duration,
        output: it.stdout.unwrap_or_default() + &it.stderr.unwrap_or_default(),
        log: file.with_extension("txt"),
    };
    let text = std::fs::read(&file).with_context(unreadable)?;
    let logged = serde_json::Deserializer::from_slice(&text).into_iter();
    logged.map(|it| it.map(result)).collect::<Result<_, _>>().with_context(unreadable)
}

/// Meson names its logs after the wrapper, and CI scripts look for the names that they have with none.
fn link_usual_logs(json: &Path, arguments: &[OsString]) {
    let line = arguments.iter().map(|it| it.to_string_lossy()).collect::<Vec<_>>().join("=");
    let setup = line.split_once("--setup=").and_then(|it| it.1.split('=').next());
    let usual =
        setup.map_or("testlog".into(), |it| format!("testlog-{}", it.replace([':', ' '], "_")));
    for ending in ["json", "txt", "junit.xml"] {
        let link = json.with_file_name(format!("{usual}.{ending}"));
        if link != json.with_extension(ending) {
            let _ = std::fs::remove_file(&link);
            let _ = std::fs::hard_link(json.with_extension(ending), link);
        }
    }
}

impl MesonTest {
    /// The test's project, with `_` for each space or colon.
    fn project(&self) -> &str {
        self.suite.first().and_then(|suite| suite.split(':').next()).unwrap_or_default()
    }
}

fn meson_test(place: &Place<'_>) -> Result<Command> {
    let mut command = place.command("meson", "meson")?;
    command.args(["test", "--no-rebuild", "-C"]).arg(place.build);
    Ok(command)
}

fn introspect(build: &Path) -> Result<Vec<MesonTest>> {
    read_json(&build.join("meson-info/intro-tests.json"))
}

/// The test's name in one that Meson shows, which has a project and suites before it.
fn plain_names<'a>(shown: &'a str, listed: &[MesonTest]) -> impl Iterator<Item = &'a str> {
    let after = |separator: &'static str| {
        shown.match_indices(separator).map(|(at, it)| &shown[at + it.len()..])
    };
    let ends = [shown].into_iter().chain(after(" / ")).chain(after(":"));
    ends.filter(|end| listed.iter().any(|it| it.name == *end)).take(1)
}

fn name_tests(command: &mut Command, build: &Path, chosen: &[usize]) -> Result<()> {
    let listed = introspect(build)?;
    let info: Value = read_json(&build.join("meson-info/meson-info.json"))?;
    let project: Value = read_json(&build.join("meson-info/intro-projectinfo.json"))?;
    let version =
        ["major", "minor"].map(|it| info["meson_version"][it].as_u64().unwrap_or_default());
    let escape =
        |name: &str| if version >= [1, 2] { glob::Pattern::escape(name) } else { name.into() };
    let top = project["descriptive_name"].as_str().unwrap_or_default();
    let spell = |test: &MesonTest| {
        let is_top = test.project() == top.replace([' ', ':'], "_");
        let is_unique =
            listed.iter().all(|it| it.name != test.name || it.project() == test.project());
        let project = if is_unique {
            ""
        } else if is_top {
            top
        } else {
            test.project()
        };
        format!("{}:{}", escape(project), escape(&test.name))
    };
    let names: BTreeSet<_> = chosen.iter().map(|&it| spell(&listed[it])).collect();
    // Tests of one name differ only in their suites.
    let wanted: BTreeSet<_> = chosen.iter().flat_map(|&it| &listed[it].suite).collect();
    let namesakes = listed
        .iter()
        .filter(|it| it.suite.iter().all(|it| !wanted.contains(it)) && names.contains(&spell(it)));
    let (suites, projects): (Vec<_>, Vec<_>) =
        namesakes.flat_map(|it| &it.suite).partition(|it| it.contains(':'));
    command.args(suites.iter().map(|it| format!("--no-suite={it}")));
    // A test in no suite can be left out only by naming the suites of the others.
    command.args(wanted.iter().filter(|_| !projects.is_empty()).map(|it| format!("--suite={it}")));
    command.args(&names);
    Ok(())
}
