//! The functions of recipes that Starlark cannot say itself. `recipe.star` wraps those with a `_`.

use super::State;
use super::values::{Prefix, VersionValue};
use anyhow::{Context, Result, bail, ensure};
use fancy_regex::Regex;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::list::UnpackList;
use starlark::values::none::NoneOr;
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

const MOST_OUTPUT: u64 = 1 << 20;
const MOST_TIME: Duration = Duration::from_secs(10);

/// The text before a match, since the last one, and its groups.
type Match = (String, Vec<NoneOr<String>>);

#[starlark_module]
pub fn library(builder: &mut GlobalsBuilder) {
    fn Version(text: Value) -> anyhow::Result<VersionValue> {
        VersionValue::parse(&text.to_str())
    }

    fn Prefix(path: Value) -> anyhow::Result<Prefix> {
        Ok(Prefix(path.to_str()))
    }

    /// Each match, and the text after the last.
    fn _matches(pattern: &str, text: &str) -> anyhow::Result<(Vec<Match>, String)> {
        // Python's `$` also matches before a last line break.
        let pattern = match pattern.strip_suffix('$').filter(|it| !it.ends_with('\\')) {
            Some(start) => format!("{start}(?=\\n?$)"),
            None => pattern.to_owned(),
        };
        let (mut matches, mut end) = (Vec::new(), 0);
        for groups in Regex::new(&pattern)?.captures_iter(text) {
            let groups = groups?;
            let whole = groups.get(0).map_or(end..end, |it| it.range());
            let texts =
                groups.iter().map(|it| NoneOr::from_option(it.map(|it| it.as_str().into())));
            matches.push((text[end..whole.start].to_owned(), texts.collect()));
            end = whole.end;
        }
        Ok((matches, text[end..].to_owned()))
    }

    fn _group_names(pattern: &str) -> anyhow::Result<Vec<String>> {
        Ok(Regex::new(pattern)?.capture_names().map(|it| it.unwrap_or_default().into()).collect())
    }

    fn _escape(text: &str) -> anyhow::Result<String> {
        Ok(fancy_regex::escape(text).into())
    }

    /// Whether it succeeded, and what it wrote to the streams that were asked for.
    fn _run(
        line: UnpackList<String>,
        output: bool,
        error: bool,
        eval: &mut Evaluator,
    ) -> anyhow::Result<(bool, String)> {
        ensure!(
            State::of(eval)?.may_run_programs && State::of(eval)?.is_declared.get(),
            "only `determine_version` and `determine_variants` may run a program"
        );
        let (program, arguments) = line.items.split_first().context("there is no program")?;
        run(Command::new(program).args(arguments), [output, error])
            .with_context(|| format!("cannot run {program}"))
    }
}

fn run(command: &mut Command, wanted: [bool; 2]) -> Result<(bool, String)> {
    let (reader, writer) = std::io::pipe()?;
    let stream = |is_wanted| match is_wanted {
        true => writer.try_clone().map(Stdio::from),
        false => Ok(Stdio::null()),
    };
    command.env("LC_ALL", "C").stdin(Stdio::null());
    let mut child = command.stdout(stream(wanted[0])?).stderr(stream(wanted[1])?).spawn()?;
    // The pipe ends only when every copy of its writer is closed.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    drop(writer);
    let (started, (sender, receiver)) = (Instant::now(), channel());
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        drop(reader.take(MOST_OUTPUT).read_to_end(&mut bytes));
        drop(sender.send(bytes));
    });
    let bytes = receiver.recv_timeout(MOST_TIME);
    while let Ok(bytes) = &bytes
        && started.elapsed() < MOST_TIME
    {
        if let Some(status) = child.try_wait()? {
            return Ok((status.success(), String::from_utf8_lossy(bytes).into_owned()));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill()?;
    child.wait()?;
    bail!("it took more than {} seconds", MOST_TIME.as_secs())
}
