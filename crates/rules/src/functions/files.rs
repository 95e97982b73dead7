//! Looking at the sources and the environment.

use crate::evaluation::Scope;
use crate::file_pattern::Search;
use crate::observations::presence;
use crate::values::{Artifact, Datum};
use anyhow::{Context, Result, bail, ensure};
use hone_graph::QueryKind;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::none::NoneOr;
use std::path::PathBuf;

/// One string, or a list of them.
pub fn strings(what: &str, given: Option<Value<'_>>) -> Result<Vec<String>> {
    let datum = Datum::or_none(given)?;
    let items = match &datum {
        Datum::None => &[],
        _ => datum.as_list().unwrap_or(std::slice::from_ref(&datum)),
    };
    let text = |item: &Datum| {
        item.as_str()
            .map(str::to_owned)
            .with_context(|| format!("`{what}` takes strings, not {}", item.kind()))
    };
    items.iter().map(text).collect()
}

fn source_path(scope: &Scope<'_>, path: Value<'_>) -> Result<PathBuf> {
    match Datum::of(path)? {
        Datum::Text(name) => Ok(scope.place().resolve(&name)),
        Datum::Artifact(file) if file.is_source => {
            Ok(scope.evaluation.setup.absolute(&file.path).into())
        }
        Datum::Artifact(file) => {
            bail!("{file} is not built yet; a rule can read it with `dynamic_output`")
        }
        other => bail!("expected a path, not {}", other.kind()),
    }
}

impl Scope<'_> {
    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        let Some(bytes) = self.evaluation.observations.variable(name) else { return Ok(None) };
        let text = String::from_utf8(bytes.into()).ok();
        text.map(Some).with_context(|| format!("the variable {name} is not UTF-8"))
    }

    pub fn presence(&self, file: PathBuf) -> Option<bool> {
        self.evaluation.observations.observe(QueryKind::FileType, &file);
        presence(&file)
    }
}

#[starlark_module]
pub fn file_functions(builder: &mut GlobalsBuilder) {
    /// The sorted paths that match any of `include` and none of `exclude`. `*`, `?` and `[a-z]` match within
    /// a name, and `**` any number of directories. Wildcards skip hidden files and build directories.
    ///
    /// # Arguments
    /// * `directories`: Find directories, and not files.
    /// * `under`: The directory to search, and to give paths from. The default is the build file's.
    ///
    /// # Examples
    /// ```python
    /// for folder in glob(["examples/*"], directories = True):
    ///     cc_binary(folder.split("/")[-1], srcs = glob([folder + "/*.c"]))
    /// ```
    fn glob<'v>(
        include: Value<'v>,
        exclude: Option<Value<'v>>,
        #[starlark(require = named, default = false)] directories: bool,
        #[starlark(require = named)] under: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Vec<String>> {
        let scope = Scope::of(eval)?;
        scope.refuse_in_expansion("glob")?;
        let (include, exclude) = (strings("include", Some(include))?, strings("exclude", exclude)?);
        ensure!(
            !include.iter().any(|it| it.starts_with("//")),
            "a pattern cannot start with `//`; use `under = \"//\"`"
        );
        let directory = under.map_or(Ok(scope.place().directory), |it| source_path(scope, it))?;
        let search = Search { directory, include, exclude, wants_directories: directories };
        scope.evaluation.glob(search)
    }

    /// The text of a source of up to 16 MiB, less any byte-order mark, and with `\n` for CRLF.
    fn read_file<'v>(path: Value<'v>, eval: &mut Evaluator<'v, '_, '_>) -> anyhow::Result<String> {
        let scope = Scope::of(eval)?;
        scope.refuse_in_expansion("read_file")?;
        scope.evaluation.read_text(&source_path(scope, path)?)
    }

    /// Whether there is a file or a directory at a path.
    fn exists<'v>(path: Value<'v>, eval: &mut Evaluator<'v, '_, '_>) -> anyhow::Result<bool> {
        let scope = Scope::of(eval)?;
        scope.refuse_in_expansion("exists")?;
        Ok(scope.presence(source_path(scope, path)?).is_some())
    }

    /// The absolute form of a source's path. A command that has it is not shared between checkouts.
    fn absolute_path<'v>(
        path: Value<'v>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<String> {
        Ok(source_path(Scope::of(eval)?, path)?.to_string_lossy().into_owned())
    }

    /// An environment variable, or `default` if it is not set. An option with `env` is better: it is checked and listed.
    fn getenv(
        name: &str,
        #[starlark(default = NoneOr::None)] default: NoneOr<String>,
        eval: &mut Evaluator,
    ) -> anyhow::Result<NoneOr<String>> {
        let scope = Scope::of(eval)?;
        scope.refuse_in_expansion("getenv")?;
        Ok(scope.variable(name)?.map_or(default, NoneOr::Other))
    }
}

#[starlark_module]
pub fn artifact_functions(builder: &mut GlobalsBuilder) {
    /// A source file or directory as an `Artifact`, for a command or for a build file in another directory.
    fn source_file(path: &str, eval: &mut Evaluator) -> anyhow::Result<Artifact> {
        let scope = Scope::of(eval)?;
        Artifact::source(scope.evaluation, &scope.place(), path)
    }
}
