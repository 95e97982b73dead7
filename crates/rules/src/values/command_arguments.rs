//! `cmd_args` and `shell_command`.

use super::arguments::{Arguments, Part, Quoting, Spelling, Style, parts_of};
use super::shell_template::substitute;
use super::{Artifact, Datum, Fields};
use anyhow::{Result, ensure};
use hone_base::lock;
use starlark::collections::SmallMap;
use starlark::environment::{GlobalsBuilder, Methods, MethodsBuilder};
use starlark::starlark_module;
use starlark::values::none::NoneOr;
use starlark::values::tuple::UnpackTuple;
use starlark::values::{StarlarkValue, Value, starlark_value};
use std::fmt;
use std::sync::{Arc, Mutex};

handle!(
    /// Whatever takes it keeps it as it then is, so none can contain itself.
    CommandArguments(Mutex<Arc<Arguments>>)
);

impl CommandArguments {
    pub fn new(arguments: Arc<Arguments>) -> Self {
        Self(Arc::new(Mutex::new(arguments)))
    }

    pub fn from_parts(parts: Vec<Part>, hidden: Vec<Part>, style: Style) -> Self {
        Self::new(Arc::new(Arguments::new(parts, hidden, style)))
    }

    pub fn snapshot(&self) -> Arc<Arguments> {
        lock(self).clone()
    }
}

impl fmt::Display for CommandArguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cmd_args({:?})", self.snapshot().words(Spelling::Relative))
    }
}

#[starlark_value(type = "cmd_args")]
impl<'v> StarlarkValue<'v> for CommandArguments {
    fn get_methods() -> Option<&'static Methods> {
        starlark::methods_static!(METHODS = methods);
        Some(METHODS.methods())
    }
}

fn parts<'v>(values: impl IntoIterator<Item = Value<'v>>) -> Result<Vec<Part>> {
    parts_of(&Datum::List(values.into_iter().map(Datum::of).collect::<Result<_>>()?))
}

#[starlark_module]
fn methods(builder: &mut MethodsBuilder) {
    /// Appends arguments and hidden ones. A command that has taken it already does not change.
    fn add<'v>(
        this: &CommandArguments,
        #[starlark(args)] items: UnpackTuple<Value<'v>>,
        #[starlark(require = named)] hidden: Option<Value<'v>>,
    ) -> anyhow::Result<CommandArguments> {
        let (items, hidden) = (parts(items)?, parts(hidden)?);
        Arc::make_mut(&mut lock(this)).extend(items, hidden);
        Ok(this.clone())
    }

    /// Its words as a list of strings, which are inputs of nothing.
    fn words(this: &CommandArguments) -> anyhow::Result<Vec<String>> {
        Ok(this.snapshot().strings(Spelling::Relative))
    }
}

#[starlark_module]
pub fn command_functions(builder: &mut GlobalsBuilder) {
    /// The words of a command. They may be strings, integers, artifacts, targets (their outputs),
    /// `RunInfo`s, projections of transitive sets, other `cmd_args`, and lists of those; `None` is skipped.
    /// Each artifact is an input of the action, or with `.as_output()` an output. No shell interprets a word.
    ///
    /// # Arguments
    /// * `hidden`: Inputs and outputs that are not among the words.
    /// * `parent`: Name each artifact's directory, this many levels up.
    /// * `relative_to`: Spell artifacts from this directory.
    /// * `format`: Replaces each word, which stands where this has `{}`.
    /// * `quote`: `"shell"` quotes each word, for a script that is written with them.
    /// * `prepend`: A word to put before each.
    /// * `delimiter`: Joins the words into one.
    /// * `ignore_artifacts`: Name the artifacts, but do not depend on them.
    /// * `argfile`: Such as `"@{}"`. The words go to a file, one a line and escaped as compilers expect, and this names it.
    /// * `argfile_over`: Use that file only if the words have more bytes than this.
    #[starlark(as_type = CommandArguments)]
    #[allow(clippy::too_many_arguments)]
    fn cmd_args<'v>(
        #[starlark(args)] items: UnpackTuple<Value<'v>>,
        #[starlark(require = named)] hidden: Option<Value<'v>>,
        #[starlark(require = named, default = 0)] parent: u32,
        #[starlark(require = named, default = NoneOr::None)] relative_to: NoneOr<&Artifact>,
        #[starlark(require = named, default = NoneOr::None)] format: NoneOr<String>,
        #[starlark(require = named, default = NoneOr::None)] quote: NoneOr<&str>,
        #[starlark(require = named, default = NoneOr::None)] prepend: NoneOr<&str>,
        #[starlark(require = named, default = NoneOr::None)] delimiter: NoneOr<String>,
        #[starlark(require = named, default = false)] ignore_artifacts: bool,
        #[starlark(require = named, default = NoneOr::None)] argfile: NoneOr<String>,
        #[starlark(require = named, default = 0)] argfile_over: u32,
    ) -> anyhow::Result<CommandArguments> {
        let (format, argfile, quote) =
            (format.into_option(), argfile.into_option(), quote.into_option());
        ensure!(
            format.iter().chain(&argfile).all(|it| it.contains("{}")),
            "a format needs a `{{}}` in it"
        );
        ensure!(quote.is_none_or(|it| it == "shell"), "`quote` must be \"shell\" or None");
        let style = Style {
            parent: parent as usize,
            relative_to: relative_to.into_option().map(|it| it.path.to_string()),
            format,
            quoting: quote.map(|_| Quoting::Bare),
            prepend: prepend.into_option().map(Into::into),
            delimiter: delimiter.into_option(),
            ignores_artifacts: ignore_artifacts,
            argument_file: argfile.map(|format| (format, argfile_over as usize)),
            is_shell_line: false,
        };
        Ok(CommandArguments::from_parts(parts(items)?, parts(hidden)?, style))
    }

    /// A whole command for `/bin/sh`, which stops at the first line that fails. A pipeline fails if any of its commands
    /// does, unless it is a condition or the reader has had enough; bash runs such a line. `$NAME`, `${NAME}` and
    /// `${NAME[INDEX]}` stand for `values`, quoted as the place needs so that they stay text. All the
    /// artifacts among those belong to the action, named or not. `$$` is a `$`, and any other is the shell's.
    fn shell_command<'v>(
        template: &str,
        values: Option<SmallMap<String, Value<'v>>>,
    ) -> anyhow::Result<CommandArguments> {
        let values = Fields::of(values.unwrap_or_default())?;
        let hidden = parts_of(&Datum::List(values.iter().map(|it| it.1.clone()).collect()))?;
        let style =
            Style { delimiter: Some(String::new()), is_shell_line: true, ..Style::default() };
        Ok(CommandArguments::from_parts(substitute(template.trim(), &values)?, hidden, style))
    }
}
