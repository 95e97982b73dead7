//! `cmd_args` and `shell_command`.

use super::arguments::{Arguments, Part, Quoting, Spelling, Style, parts_of};
use super::{Artifact, Datum, Fields};
use anyhow::{Context, Result, ensure};
use starlark::collections::SmallMap;
use starlark::environment::{GlobalsBuilder, Methods, MethodsBuilder};
use starlark::starlark_module;
use starlark::values::none::NoneOr;
use starlark::values::tuple::UnpackTuple;
use starlark::values::{StarlarkValue, Value, starlark_value};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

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
        self.lock().unwrap_or_else(PoisonError::into_inner).clone()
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
        Arc::make_mut(&mut this.lock().unwrap_or_else(PoisonError::into_inner))
            .extend(items, hidden);
        Ok(this.clone())
    }

    /// Its words as a list of strings, which are inputs of nothing.
    fn words(this: &CommandArguments) -> anyhow::Result<Vec<String>> {
        Ok(this.snapshot().words(Spelling::Relative).iter().map(|word| word.to_string()).collect())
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

    /// A whole command for `/bin/sh`, which stops at the first line that fails. `$NAME`, `${NAME}` and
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

fn substitute(template: &str, values: &Fields) -> Result<Vec<Part>> {
    ensure!(!template.is_empty(), "the command is empty");
    let mut text = String::from(if template.contains(['\n', ';']) { "set -e; " } else { "" });
    // `$(…)` starts afresh, so each has its own state of quotes.
    let (mut parts, mut quotes, mut rest) = (Vec::new(), vec![Quoting::Bare], template);
    while let Some(first) = rest.chars().next() {
        let (quoting, mut len) =
            (quotes.last().copied().unwrap_or(Quoting::Bare), first.len_utf8());
        if let Some((datum, used)) = reference(rest, values)? {
            let style =
                Style { quoting: Some(quoting), delimiter: Some(" ".into()), ..Style::default() };
            let words = Arguments::new(parts_of(datum)?, Vec::new(), style);
            parts.extend([
                Part::Text(std::mem::take(&mut text).into()),
                Part::Nested(Arc::new(words)),
            ]);
            rest = &rest[used..];
            continue;
        }
        rest = rest.strip_prefix('$').filter(|after| after.starts_with('$')).unwrap_or(rest);
        let starts_word =
            text.ends_with([' ', '\t', '\n', ';']) || (text.is_empty() && parts.is_empty());
        match (first, quoting) {
            ('\'', Quoting::InSingleQuotes) | ('"', Quoting::InDoubleQuotes) => drop(quotes.pop()),
            (_, Quoting::InSingleQuotes) => {}
            ('\\', _) => len += rest[1..].chars().next().map_or(0, char::len_utf8),
            ('\'', Quoting::Bare) => quotes.push(Quoting::InSingleQuotes),
            ('"', _) => quotes.push(Quoting::InDoubleQuotes),
            ('#', Quoting::Bare) if starts_word => len = rest.find('\n').unwrap_or(rest.len()),
            ('(', _) if quoting == Quoting::Bare || text.ends_with('$') => {
                quotes.push(Quoting::Bare)
            }
            (')', Quoting::Bare) if quotes.len() > 1 => drop(quotes.pop()),
            _ => {}
        }
        text.push_str(&rest[..len]);
        rest = &rest[len..];
    }
    parts.push(Part::Text(text.into()));
    Ok(parts)
}

/// The value that `text` starts by naming, and the length of the reference.
fn reference<'a>(text: &str, values: &'a Fields) -> Result<Option<(&'a Datum, usize)>> {
    let Some(after) = text.strip_prefix('$') else { return Ok(None) };
    let (name, len) = match after.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
        Some((inner, _)) => (inner, inner.len() + 3),
        None => {
            let len =
                after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
            (&after[..len], len + 1)
        }
    };
    let (name, index) = name
        .strip_suffix(']')
        .and_then(|it| it.split_once('['))
        .map_or((name, None), |it| (it.0, Some(it.1)));
    let (Some(value), Some(index)) = (values.get(name), index) else {
        return Ok(values.get(name).map(|value| (value, len)));
    };
    let items = value.as_list().unwrap_or(std::slice::from_ref(value));
    let item = index.parse().ok().and_then(|index: usize| items.get(index));
    item.map(|item| Some((item, len))).with_context(|| {
        format!("{} is out of range: `{name}` has {} items", &text[..len], items.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 60, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_value_stays_text_wherever_it_stands(value in r#"[ a'"$`\\;()*#é\n]{0,8}x"#) {
            let values = Fields::new(vec![("v".into(), value.as_str().into())]);
            let template = "# it's $v\nprintf '%s|' $v \"$v\" '${v[0]}' \"$(printf %s $v)\" '$$v'";
            let style = Style { delimiter: Some(String::new()), ..Style::default() };
            let line = Arguments::new(substitute(template, &values).unwrap(), Vec::new(), style);
            let output = std::process::Command::new("sh").arg("-c").arg(line.words(Spelling::Relative).concat()).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{value}|").repeat(4) + "$v|");
        }
    }
}
