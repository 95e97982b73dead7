//! The functions for recipes that need Rust. The prelude wraps those that start with `_`.

use super::values::{Prefix, VersionValue};
use super::{Entry, State};
use crate::{output_of, pattern};
use anyhow::{Context, ensure};
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::list::UnpackList;
use starlark::values::none::NoneOr;
use std::process::Command;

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
        let (mut matches, mut end) = (Vec::new(), 0);
        for groups in pattern::compile(pattern)?.captures_iter(text) {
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
        let regex = pattern::compile(pattern)?;
        Ok(regex.capture_names().map(|it| it.unwrap_or_default().into()).collect())
    }

    fn _escape(text: &str) -> anyhow::Result<String> {
        Ok(fancy_regex::escape(text).into())
    }

    /// The steps so far and the directories that have been entered, while a build is planned.
    fn _recording<'v>(eval: &mut Evaluator<'v, '_, '_>) -> anyhow::Result<NoneOr<Value<'v>>> {
        Ok(NoneOr::from_option(eval.module().extra_value()))
    }

    /// Whether it succeeded, and what it wrote to the streams that were asked for.
    fn _run(
        line: UnpackList<String>,
        output: bool,
        error: bool,
        eval: &mut Evaluator,
    ) -> anyhow::Result<(bool, String)> {
        ensure!(
            State::of(eval)?.running.get() == Some(Entry::Detect),
            "only `determine_version` and `determine_variants` may ask a program"
        );
        let (program, arguments) = line.items.split_first().context("there is no program")?;
        output_of(Command::new(program).args(arguments), [output, error])
            .with_context(|| format!("cannot run {program}"))
    }
}
