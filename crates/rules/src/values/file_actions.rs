//! The actions of `ctx.actions` that only write, copy or link files.

use super::actions::response_file;
use super::arguments::{Arguments, Part, Spelling, Style, Uses};
use super::artifact::OutputArtifact;
use super::command_arguments::CommandArguments;
use super::{Actions, Artifact, Datum};
use crate::Action;
use crate::action::{command_line, quote};
use crate::evaluation::Evaluation;
use crate::place::{inner_path, relative};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;
use starlark::collections::SmallMap;
use starlark::environment::MethodsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::{Heap, Value};
use std::collections::BTreeSet;
use std::sync::Arc;

impl Actions {
    fn output(
        &self,
        evaluation: &Evaluation,
        given: Value<'_>,
        is_directory: bool,
    ) -> Result<Artifact> {
        let output = match given.unpack_str() {
            Some(name) => self.declare(evaluation, name, is_directory)?,
            None => OutputArtifact::unwrap(&Datum::of(given)?)?,
        };
        ensure!(
            output.is_directory == is_directory,
            "{output} must be declared with `dir = {}`",
            if is_directory { "True" } else { "False" }
        );
        Ok(output)
    }

    fn add_plain(
        &self,
        evaluation: &Evaluation,
        action: Action,
        output: &Artifact,
        inputs: Vec<Artifact>,
    ) -> Result<Artifact> {
        let mut uses = Uses { outputs: vec![output.clone()], ..Uses::default() };
        Arguments::new(inputs.into_iter().map(Part::Input).collect(), Vec::new(), Style::default())
            .collect(&mut uses);
        self.add(evaluation, Action { is_local: true, ..action }, &uses).map(|()| output.clone())
    }

    /// The text is in the graph, and reaches the command as its response file.
    fn write_text(
        &self,
        evaluation: &Evaluation,
        output: Value<'_>,
        text: String,
        is_executable: bool,
    ) -> Result<Artifact> {
        let output = self.output(evaluation, output, false)?;
        let (file, name) = (response_file(&output), quote(&*output.path));
        let mode = if is_executable { format!(" && chmod +x -- {name}") } else { String::new() };
        let action = plain("write", format!("cp -- {file} {name}{mode}"));
        let action = Action { response_file: file, response_content: text, ..action };
        self.add_plain(evaluation, action, &output, Vec::new())
    }
}

fn plain(category: &str, command: String) -> Action {
    Action { command, category: category.into(), ..Action::default() }
}

fn linking(command: String) -> Action {
    Action { only_names_inputs: true, ..plain("symlink", command) }
}

/// A link to a source is absolute, since it must work outside the build's commands.
fn link(setup: &crate::Setup, target: &Artifact, name: &str) -> String {
    let target = match target.is_source {
        true => setup.absolute(&target.path),
        false => relative(name.rsplit_once('/').map_or("", |it| it.0), &target.path),
    };
    command_line(&["ln", "-s", "--", &target, name])
}

/// With `named`, the result also depends on the artifacts that the file mentions.
fn result<'v>(file: Artifact, named: Option<Vec<Part>>, heap: Heap<'v>) -> Value<'v> {
    let Some(hidden) = named else { return heap.alloc(file) };
    heap.alloc(CommandArguments::from_parts(vec![Part::Input(file)], hidden, Style::default()))
}

fn json(datum: &Datum, named: &mut Vec<Part>) -> Result<Json> {
    let mut object = |fields: &mut dyn Iterator<Item = (Option<&str>, &Datum)>| {
        let field = |(name, value): (Option<&str>, _)| {
            let name = name.context("the keys of a dict must be strings")?;
            Ok((name.to_owned(), json(value, named)?))
        };
        fields.map(field).collect::<Result<_>>().map(Json::Object)
    };
    Ok(match datum {
        Datum::None => Json::Null,
        Datum::Bool(it) => (*it).into(),
        Datum::Int(it) => (*it).into(),
        Datum::Float(it) => (*it).into(),
        Datum::Text(it) => (**it).into(),
        Datum::Dict(items) => object(&mut items.iter().map(|it| (it.0.as_str(), &it.1)))?,
        Datum::Struct(fields) => object(&mut fields.iter().map(|it| (Some(&*it.0), &it.1)))?,
        Datum::Instance(it) => object(&mut it.fields.iter().map(|it| (Some(&*it.0), &it.1)))?,
        Datum::List(items) | Datum::Tuple(items) => {
            items.iter().map(|it| json(it, named)).collect::<Result<_>>()?
        }
        Datum::Artifact(_) | Datum::Output(_) | Datum::Target(_) | Datum::Arguments(_) => {
            let arguments = Arguments::of(datum)?;
            let words = arguments.words(Spelling::Relative);
            let is_one = matches!(datum, Datum::Artifact(_) | Datum::Output(_))
                || arguments.style.delimiter.is_some();
            named.push(Part::Nested(arguments));
            if is_one { words.concat().into() } else { words.iter().map(|word| &**word).collect() }
        }
        Datum::Set(_) | Datum::Frozen(_) => bail!("{} has no JSON form", datum.kind()),
    })
}

#[starlark_module]
pub fn file_methods(builder: &mut MethodsBuilder) {
    /// Writes a string as it is, or else what `cmd_args` takes, one word a line. It returns the artifact; with
    /// `with_inputs`, a `cmd_args` of it that also depends on the artifacts which it names.
    fn write<'v>(
        this: &Actions,
        output: Value<'v>,
        content: Value<'v>,
        #[starlark(require = named, default = false)] is_executable: bool,
        #[starlark(require = named, default = false)] with_inputs: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let arguments: Arc<Arguments> = Arguments::of(&Datum::of(content)?)?;
        let lines =
            || arguments.words(Spelling::Relative).iter().map(|word| format!("{word}\n")).collect();
        let text = content.unpack_str().map_or_else(lines, str::to_owned);
        let file = this.write_text(this.open(eval)?, output, text, is_executable)?;
        Ok(result(file, with_inputs.then(|| vec![Part::Nested(arguments)]), eval.heap()))
    }

    /// Writes a value as JSON, with sorted keys. An artifact becomes its path, and a `cmd_args` a list of
    /// strings, or one string if it has a `delimiter`. It returns what `write` does.
    fn write_json<'v>(
        this: &Actions,
        output: Value<'v>,
        content: Value<'v>,
        #[starlark(require = named, default = false)] pretty: bool,
        #[starlark(require = named, default = false)] with_inputs: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let mut named = Vec::new();
        let value = json(&Datum::of(content)?, &mut named)?;
        let text = if pretty { format!("{value:#}\n") } else { format!("{value}\n") };
        let file = this.write_text(this.open(eval)?, output, text, false)?;
        Ok(result(file, with_inputs.then_some(named), eval.heap()))
    }

    /// Copies a file, or a directory with all that is in it.
    fn copy<'v>(
        this: &Actions,
        output: Value<'v>,
        source: &Artifact,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Artifact> {
        let evaluation = this.open(eval)?;
        let output = this.output(evaluation, output, source.is_directory)?;
        let command = match source.is_directory {
            true => command_line(&["cp", "-RL", "--", &format!("{}/.", source.path), &output.path]),
            false => command_line(&["cp", "--", &source.path, &output.path]),
        };
        this.add_plain(evaluation, plain("copy", command), &output, vec![source.clone()])
    }

    /// Makes a symbolic link to an artifact. That to a generated one is relative.
    fn symlink<'v>(
        this: &Actions,
        output: Value<'v>,
        source: &Artifact,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Artifact> {
        let evaluation = this.open(eval)?;
        let output = this.output(evaluation, output, false)?;
        let command = link(&evaluation.setup, source, &output.path);
        this.add_plain(evaluation, linking(command), &output, vec![source.clone()])
    }

    /// Makes a directory of links, from a dict of each one's path in it to an artifact.
    fn symlinked_dir<'v>(
        this: &Actions,
        output: Value<'v>,
        sources: SmallMap<String, &Artifact>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Artifact> {
        let evaluation = this.open(eval)?;
        let output = this.output(evaluation, output, true)?;
        let (mut directories, mut names, mut steps) =
            (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for (name, source) in &sources {
            let name = format!("{}/{}", output.path, inner_path(name)?);
            let parents = name.match_indices('/').map(|(end, _)| &name[..end]);
            directories
                .extend(parents.filter(|it| it.len() > output.path.len()).map(str::to_owned));
            steps.push(link(&evaluation.setup, source, &name));
            ensure!(names.insert(name.clone()), "{name} is named twice");
        }
        // The second link would be made inside whatever the first leads to.
        if let Some(both) = names.intersection(&directories).next() {
            bail!("{both} cannot be both a link and a directory");
        }
        let steps = directories.iter().map(|it| format!("mkdir -- {}", quote(it))).chain(steps);
        let command = steps.chain([":".into()]).collect::<Vec<_>>().join(" && ");
        let inputs = sources.into_values().cloned().collect();
        this.add_plain(evaluation, linking(command), &output, inputs)
    }
}
