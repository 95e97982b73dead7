//! `ctx.actions`: outputs, commands, transitive sets and dynamic outputs.

use super::arguments::{Arguments, FileSet, Spelling, Uses, variables};
use super::artifact::OutputArtifact;
use super::file_actions::file_methods;
use super::transitive_set::{SetType, TransitiveSet};
use super::{Artifact, Context, Datum};
use crate::action::{assignments, command_line};
use crate::dynamic::{self, Call};
use crate::evaluation::{Evaluation, KeptFunction, Scope, caller};
use crate::file_pattern::Search;
use crate::place::inner_path;
use crate::{Action, Compile};
use anyhow::{Result, ensure};
use hone_base::Digest;
use hone_base::shell::LONGEST_LINE;
use starlark::environment::{Methods, MethodsBuilder};
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::list_or_tuple::UnpackListOrTuple;
use starlark::values::none::{NoneOr, NoneType};
use starlark::values::typing::StarlarkCallable;
use starlark::values::{StarlarkValue, Value, starlark_value};
use std::fmt;
use std::sync::Arc;

handle!(Actions(Context));

impl Actions {
    pub fn new(context: Context) -> Self {
        Self(Arc::new(context))
    }

    /// The evaluation, if this is still the context of the rule that is running.
    pub(super) fn open<'e>(&self, eval: &Evaluator<'_, '_, 'e>) -> Result<&'e Evaluation> {
        let evaluation = Scope::of(eval)?.evaluation;
        let is_running =
            evaluation.running.borrow().as_ref().is_some_and(|running| running.is(self));
        ensure!(
            is_running,
            "the implementation of {} has ended, so it can declare nothing more",
            self.owner
        );
        Ok(evaluation)
    }

    pub(super) fn declare(
        &self,
        evaluation: &Evaluation,
        name: &str,
        is_directory: bool,
    ) -> Result<Artifact> {
        let (directory, name) = match name.strip_prefix("//") {
            Some(name) => ("", inner_path(name)?),
            None => (self.directory.as_str(), inner_path(name)?),
        };
        let is_reserved = name.starts_with(['.', ':']) || name == "compile_commands.json";
        ensure!(
            !(directory.is_empty() && is_reserved),
            "{name} in the build directory is hone's own"
        );
        let artifact = Artifact::output(directory, &name, is_directory);
        evaluation.registry.borrow_mut().declare(&artifact, &self.owner)?;
        Ok(artifact)
    }

    /// Completes an action that has its command and its category.
    pub(super) fn add(
        &self,
        evaluation: &Evaluation,
        mut action: Action,
        uses: &Uses,
    ) -> Result<()> {
        ensure!(
            !uses.outputs.is_empty(),
            "an action needs an output\nhint: mark one with `.as_output()`"
        );
        ensure!(!action.command.contains('\0'), "a command cannot have a null character in it");
        let (mut registry, mut directories) = (evaluation.registry.borrow_mut(), Vec::new());
        let mut seen = foldhash::HashSet::default();
        for output in uses.outputs.iter().filter(|output| seen.insert(&*output.path)) {
            registry.bind(output)?;
            action.outputs.push(output.path.to_string());
            directories.extend(output.is_directory.then_some(&output.path));
        }
        action.inputs = registry.files(uses);
        let within = uses.directories.iter().map(|directory| files_within(evaluation, directory));
        let sets = within.filter_map(Result::transpose).collect::<Result<_>>()?;
        action.inputs.extend(registry.files(&Uses { sets, ..Uses::default() }));
        // A command may name its own output as a plain artifact too.
        action.inputs.retain(|input| !seen.contains(input.as_str()));
        if !directories.is_empty() {
            let ending = if action.command.contains(['\n', ';']) { " || exit; " } else { " && " };
            action.command =
                format!("mkdir -- {}{ending}{}", command_line(&directories), action.command);
        }
        if action.command.len() > LONGEST_LINE {
            ensure!(
                action.response_file.is_empty(),
                "a command with an `argfile` may have at most 100 KiB besides"
            );
            action.response_file = response_file(&uses.outputs[0]);
            action.response_content =
                std::mem::replace(&mut action.command, format!("sh {}", action.response_file));
        }
        if action.description.is_empty() {
            action.description = format!("{} {}", action.category, action.outputs[0]);
        }
        registry.actions.push(action);
        Ok(())
    }
}

/// The files in a source directory, as inputs: an untraced action goes by dates, and a directory's date
/// misses edits. An expansion gets none, since its record cannot track a glob.
fn files_within(evaluation: &Evaluation, source: &Artifact) -> Result<Option<Arc<FileSet>>> {
    if evaluation.expanding.borrow().is_some() {
        return Ok(None);
    }
    let (include, exclude) = (vec!["**".into()], Vec::new());
    let directory = evaluation.setup.absolute(&source.path).into();
    let names =
        evaluation.glob(Search { directory, include, exclude, wants_directories: false })?;
    let inputs = names.iter().map(|name| source.source_within(name)).collect();
    Ok(FileSet::new(Uses { inputs, ..Uses::default() }))
}

pub(super) fn response_file(output: &Artifact) -> String {
    format!(".hone/arguments/{}", Digest::of(output.path.as_bytes()).short())
}

impl fmt::Display for Actions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<actions of {}>", self.name)
    }
}

#[starlark_value(type = "Actions")]
impl<'v> StarlarkValue<'v> for Actions {
    fn get_methods() -> Option<&'static Methods> {
        starlark::methods_static!(
            METHODS = |builder| [file_methods, methods].into_iter().for_each(|add| add(builder))
        );
        Some(METHODS.methods())
    }
}

/// What `ctx.actions` is. An `output` is a declared artifact, or a name to declare.
#[starlark_module]
fn methods(builder: &mut MethodsBuilder) {
    /// A file that one action of this target must make. It lies in `ctx.directory`, unless the name starts
    /// with `//`, which is the build directory. With `dir` it is a directory, which is empty when its action starts.
    fn declare_output(
        this: &Actions,
        name: &str,
        #[starlark(require = named, default = false)] dir: bool,
        eval: &mut Evaluator,
    ) -> anyhow::Result<Artifact> {
        this.declare(this.open(eval)?, name, dir)
    }

    /// An action that runs a command in the build directory. It is traced and cached, and fails if it
    /// reads a generated file that it does not depend on.
    ///
    /// # Arguments
    /// * `arguments`: What `cmd_args` takes, or a `shell_command`.
    /// * `category`: A word for what it does, which is the `kind` of its events.
    /// * `identifier`: What progress shows after the category. The default is its first output.
    /// * `env`: Variables to set. Unless it is a plain compile or link, it sees few others.
    /// * `cache`: `False` for a command that uses the clock, chance or the network. It is not traced, sees every variable, and reruns by dates.
    /// * `local_only`: It must never run on another machine.
    /// * `after`: Generated files that it may read. They are made first, and count only if it does read them.
    /// * `depfile`: The command lists what it read in this file, as `-MD` does, for when there is no tracer.
    /// * `compiles`: The source under which `compile_commands.json` lists it.
    /// * `lto_backend_flags`: For `clang -cc1` in each ThinLTO backend, if it is a staged link.
    #[allow(clippy::too_many_arguments)]
    fn run<'v>(
        this: &Actions,
        arguments: Value<'v>,
        #[starlark(require = named)] category: &str,
        #[starlark(require = named, default = NoneOr::None)] identifier: NoneOr<&str>,
        #[starlark(require = named)] env: Option<Value<'v>>,
        #[starlark(require = named, default = true)] cache: bool,
        #[starlark(require = named, default = false)] local_only: bool,
        #[starlark(require = named)] after: Option<Value<'v>>,
        #[starlark(require = named, default = NoneOr::None)] depfile: NoneOr<String>,
        #[starlark(require = named, default = NoneOr::None)] compiles: NoneOr<&Artifact>,
        #[starlark(require = named)] lto_backend_flags: Option<UnpackListOrTuple<String>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let evaluation = this.open(eval)?;
        let is_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        ensure!(
            !category.is_empty() && category.chars().all(is_word),
            "a category is a word such as \"compile\", not {category:?}"
        );
        let (arguments, mut uses, mut earlier) =
            (Arguments::of(&Datum::of(arguments)?)?, Uses::default(), Uses::default());
        arguments.collect(&mut uses);
        Arguments::of(&Datum::or_none(after)?)?.collect(&mut earlier);
        let variables =
            assignments(&variables(&Datum::or_none(env)?, Spelling::Relative, &mut uses)?);
        let (line, spilled) =
            arguments.line(|| uses.outputs.first().map(response_file).unwrap_or_default())?;
        ensure!(!line.is_empty(), "the command is empty");
        let (response_file, response_content) = spilled.unwrap_or_default();
        let flags: Vec<_> =
            lto_backend_flags.into_iter().flatten().map(String::into_bytes).collect();
        let description = identifier.into_option().map(|it| format!("{category} {it}"));
        let depfile = depfile.into_option();
        let action = Action {
            command: match arguments.is_shell_line() {
                _ if variables.is_empty() => line,
                true => format!("export {}; {line}", variables.trim_end()),
                false => variables + &line,
            },
            category: category.into(),
            description: description.unwrap_or_default(),
            after: evaluation.registry.borrow_mut().files(&earlier),
            depfile: depfile.as_deref().map(inner_path).transpose()?.unwrap_or_default(),
            response_file,
            response_content,
            backend_flags: String::from_utf8_lossy(&hone_cc::response_file::join(&flags))
                .into_owned(),
            is_opaque: !cache,
            is_local: local_only,
            ..Action::default()
        };
        this.add(evaluation, action, &uses)?;
        if let NoneOr::Other(source) = compiles {
            let arguments = arguments.runs();
            let (source, output) = (source.path.to_string(), uses.outputs[0].path.to_string());
            evaluation.registry.borrow_mut().compiles.push(Compile { source, output, arguments });
        }
        Ok(NoneType)
    }

    /// A transitive set of a type that `transitive_set` made, with a value of its own or none.
    fn tset<'v>(
        #[starlark(this)] _this: &Actions,
        definition: &SetType,
        value: Option<Value<'v>>,
        children: Option<UnpackListOrTuple<&TransitiveSet>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<TransitiveSet> {
        let children = children.into_iter().flatten().cloned().collect();
        TransitiveSet::new(definition, value.filter(|it| !it.is_none()), children, eval)
    }

    /// Declares actions during the build, once some files can be read. The result is recorded, so `f` is
    /// called again only if they or the build files have changed.
    ///
    /// # Arguments
    /// * `dynamic`: The files that `f` reads.
    /// * `outputs`: Declared outputs, which the actions of `f` must make. It may declare others on the way.
    /// * `f`: Takes the context, a dict from each of `dynamic` to its `ArtifactContent`, and a dict from each of `outputs` to itself.
    /// * `inputs`: Has no effect, as in Buck2: the actions of `f` may use any artifact.
    fn dynamic_output<'v>(
        this: &Actions,
        #[starlark(require = named)] dynamic: UnpackListOrTuple<&Artifact>,
        #[starlark(require = named)] outputs: UnpackListOrTuple<Value<'v>>,
        #[starlark(require = named)] f: StarlarkCallable<'v>,
        #[starlark(require = named)] inputs: Option<UnpackListOrTuple<&Artifact>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        drop(inputs);
        let evaluation = this.open(eval)?;
        let artifact = |it| OutputArtifact::unwrap(&Datum::of(it)?);
        let call = Call {
            function: KeptFunction::new(f.0, eval)?,
            context: Context::clone(this),
            reads: dynamic.into_iter().cloned().collect(),
            outputs: outputs.into_iter().map(artifact).collect::<Result<_>>()?,
            place: caller(eval),
            deferred: Default::default(),
        };
        dynamic::declare(evaluation, call)?;
        Ok(NoneType)
    }
}
