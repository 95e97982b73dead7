//! The functions for recipes that need Rust. The prelude wraps those that start with `_`.

use super::executable::Executable;
use super::solved_spec::SolvedSpec;
use super::values::{Prefix, VersionValue};
use super::{Entry, State};
use crate::{FileQuestion, output_of, pattern};
use anyhow::{Context, bail, ensure};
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

    fn Executable(path: Value) -> anyhow::Result<Executable> {
        Ok(Executable(path.to_str()))
    }

    /// The address that the recipe's `url` gives for a version.
    fn usual_url(spec: &SolvedSpec, version: Value) -> anyhow::Result<String> {
        let (recipe, _) = spec.graph.recipes.get(&spec.name).context("it is no dependency")?;
        let urls = recipe.usual_urls(&VersionValue::parse(&version.to_str())?.0);
        urls.into_iter().next().context("the recipe has no `url`")
    }

    fn _host_triple() -> anyhow::Result<String> {
        Ok(hone_cc::Platform::host().gnu_triple())
    }

    /// What the prelude makes the `self` of a package from.
    fn _given(spec: &SolvedSpec) -> anyhow::Result<serde_json::Value> {
        Ok(spec.graph.recipes.get(&spec.name).context("it is no dependency")?.1.clone())
    }

    /// Answers a question about a file, for a method that has no steps.
    fn _look(question: Value, eval: &mut Evaluator) -> anyhow::Result<serde_json::Value> {
        let question: FileQuestion = serde_json::from_value(question.to_json_value()?)?;
        let state = State::of(eval)?;
        match (state.running.get(), &state.graph) {
            (Some(Entry::Detect), _) => question.answer(".".as_ref()),
            (Some(_), Some(graph)) => graph.look(&question, &state.recipe.borrow().name),
            _ => bail!("only the methods of a build may look at files"),
        }
    }

    /// Ends the method that is running, whose plan is then taken as far as it goes.
    fn _wait(eval: &mut Evaluator) -> anyhow::Result<bool> {
        State::of(eval)?.is_waiting.set(true);
        bail!("the plan waits for an answer")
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

    /// A dict in which the prelude keeps the steps so far, while a build is planned.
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
