//! Runs a recipe. Its top level can read no file and no variable, so its text decides all that it declares.

mod directives;
mod executable;
mod files;
mod graph;
mod library;
mod origin;
mod solved_spec;
mod values;

use crate::Recipe;
use anyhow::{Context, Result, anyhow};
pub(crate) use graph::Graph;
use hone_starlark::{Failure, Limits};
use serde::de::DeserializeOwned;
pub(crate) use solved_spec::SolvedSpec;
use starlark::any::ProvidesStaticType;
use starlark::environment::{FrozenModule, Globals, GlobalsBuilder, LibraryExtension, Module};
use starlark::eval::{Arguments, Evaluator};
use starlark::values::dict::AllocDict;
use starlark::values::{Heap, Value};
use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// The functions that hone calls. Those that take only `self` may be plain values instead.
pub const METHODS: [&str; 27] = [
    "url_for_version",
    "cmake_args",
    "meson_args",
    "configure_args",
    "hone_args",
    "build_targets",
    "install_targets",
    "parallel",
    "force_autoreconf",
    "source_directory",
    "root_cmakelists_dir",
    "root_mesonlists_dir",
    "configure_directory",
    "build_directory",
    "setup_build_environment",
    "setup_dependent_build_environment",
    "setup_run_environment",
    "setup_dependent_run_environment",
    "dependent_cmake_args",
    "disable_cmake_hints_from",
    "cmake_prefix_paths",
    "flag_handler",
    "steps",
    "libs",
    "headers",
    "determine_version",
    "determine_variants",
];

/// `Failure` passes over places in this directory.
const PRELUDE: &str = "@hone/recipe.star";
/// Each part can use the names that earlier parts define.
const PRELUDE_PARTS: [&str; 4] = [
    include_str!("prelude/python.star"),
    include_str!("prelude/steps.star"),
    include_str!("prelude/files.star"),
    include_str!("prelude/methods.star"),
];
const LIMITS: Limits = Limits { steps: 1_000_000, calls: 100, heap_bytes: Some(256 << 20) };

/// A function of the prelude through which hone calls a recipe's methods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Entry {
    Plan,
    ForDependent,
    ForRunning,
    Url,
    Detect,
    Files,
}

impl Entry {
    fn name(self) -> &'static str {
        match self {
            Self::Plan => "_plan",
            Self::ForDependent => "_for_dependent",
            Self::ForRunning => "_for_running",
            Self::Url => "_url",
            Self::Detect => "_detect",
            Self::Files => "_files",
        }
    }
}

/// What the built-in functions see of an evaluation.
#[derive(Default, ProvidesStaticType)]
struct State {
    recipe: RefCell<Recipe>,
    /// The entry that is being called. `None` while the file's top level runs.
    running: Cell<Option<Entry>>,
    graph: Option<Arc<Graph>>,
    /// A step has asked what only the build can answer.
    is_waiting: Cell<bool>,
}

impl State {
    fn of<'a>(eval: &Evaluator<'_, 'a, '_>) -> Result<&'a Self> {
        eval.extra.and_then(|extra| extra.downcast_ref()).context("no recipe is running")
    }
}

pub(crate) fn with_deep_stack<R: Send>(work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    hone_starlark::with_deep_stack(work).context("cannot start a thread")?
}

/// Names the recipe in errors that lack a useful place: exceeded limits, and errors in the prelude.
fn explain(error: &starlark::Error, file: &Path) -> anyhow::Error {
    let message = Failure::of(error).to_string();
    let first = message.lines().next().unwrap_or_default();
    match first.strip_prefix(PRELUDE) {
        Some(rest) => {
            anyhow!("{}: {}", file.display(), rest.split_once(": ").map_or(rest, |it| it.1))
        }
        None if error.span().is_none() => anyhow!("{}: {first}", file.display()),
        None => anyhow!(message),
    }
}

fn globals() -> &'static Globals {
    static GLOBALS: OnceLock<Globals> = OnceLock::new();
    GLOBALS.get_or_init(|| {
        use LibraryExtension::*;
        let builder = GlobalsBuilder::extended_by(&[StructType, Map, Filter, Typing, SetType]);
        builder.with(directives::directives).with(library::library).with(files::constructor).build()
    })
}

fn prelude() -> Result<&'static FrozenModule> {
    static MODULE: OnceLock<Result<FrozenModule, String>> = OnceLock::new();
    let module = MODULE.get_or_init(|| {
        let frozen = Module::with_temp_heap(|module| {
            for text in PRELUDE_PARTS {
                let syntax = hone_starlark::parse(PRELUDE, text.into(), false)
                    .map_err(starlark::Error::new_other)?;
                Evaluator::new(&module).eval_module(syntax, globals())?;
            }
            Ok(module.freeze()?)
        });
        frozen.map_err(|error: starlark::Error| error.to_string())
    });
    module.as_ref().map_err(|message| anyhow!("{message} [this is a bug]"))
}

/// Runs the file, and then `work`. Modules are not frozen: rerunning the few that are needed again costs less.
fn run<R: Send>(
    (file, text): (&Path, &str),
    state: State,
    work: impl for<'v> FnOnce(&mut Evaluator<'v, '_, '_>, &State) -> Result<R> + Send,
) -> Result<R> {
    with_deep_stack(move || {
        let syntax = hone_starlark::parse(&file.display().to_string(), text.to_owned(), false)?;
        Module::with_temp_heap(|module| {
            module.import_public_symbols(prelude()?);
            let mut eval = Evaluator::new(&module);
            eval.extra = Some(&state);
            LIMITS.apply(&mut eval)?;
            eval.eval_module(syntax, globals()).map_err(|it| explain(&it, file))?;
            work(&mut eval, &state)
        })
    })
}

fn fresh(name: &str) -> State {
    let recipe = Recipe { name: name.to_owned(), ..Recipe::default() };
    State { recipe: recipe.into(), ..State::default() }
}

/// What the recipe of the package `name` declares. `file` is where `text` came from.
pub fn evaluate(name: &str, file: &Path, text: String) -> Result<Recipe> {
    let recipe = run((file, &text), fresh(name), |eval, state| {
        let mut recipe = state.recipe.take();
        read_attributes(eval.module(), &mut recipe).map_err(|(name, message)| {
            let defines = |line: &str| {
                let rest = line.strip_prefix("def ").unwrap_or(line).strip_prefix(&name);
                rest.is_some_and(|rest| rest.starts_with([' ', '(', '=', ':']))
            };
            let line = 1 + text.lines().position(defines).unwrap_or(0);
            anyhow!("{}:{line}: {message}", file.display())
        })?;
        Ok(recipe)
    })?;
    Ok(Recipe { file: file.to_owned(), text, ..recipe })
}

/// The error is the name at fault, and a message.
fn read_attributes(module: &Module<'_>, recipe: &mut Recipe) -> Result<(), (String, String)> {
    let text = |name: &str| match module.get(name).map(Value::unpack_str) {
        Some(None) => Err((name.to_owned(), format!("`{name}` must be a string"))),
        text => Ok(text.flatten().map(str::to_owned)),
    };
    let list = |name: &str| match module.get(name) {
        Some(value) => directives::strings(value)
            .map_err(|_| (name.to_owned(), format!("`{name}` must be a list of strings"))),
        None => Ok(Vec::new()),
    };
    recipe.methods = METHODS.into_iter().filter(|name| module.get(name).is_some()).collect();
    recipe.description = text("description")?.unwrap_or_default();
    (recipe.homepage, recipe.git) = (text("homepage")?, text("git")?);
    recipe.urls = text("url")?.into_iter().chain(list("urls")?).collect();
    (recipe.tags, recipe.pkg_config) = (list("tags")?, list("pkg_config")?);
    (recipe.executables, recipe.libraries) = (list("executables")?, list("libraries")?);

    // A misspelt method would never be called, and the package would build without it.
    for (name, visibility) in module.names_and_visibilities() {
        let name = name.as_str();
        if visibility == starlark::syntax::ast::Visibility::Private
            || name.starts_with('_')
            || METHODS.contains(&name)
        {
            continue;
        }
        let is_function = module.get(name).is_some_and(|it| it.get_type() == "function");
        // Any short name is a few edits from a short method, so variables are compared only with long ones.
        let methods = METHODS.into_iter().filter(|it| is_function || it.len() > 7);
        let near = hone_base::did_you_mean(name.as_bytes(), methods.map(str::as_bytes));
        if is_function || !near.is_empty() {
            let hint = "\nhint: start a name of the recipe's own with '_'";
            return Err((name.to_owned(), format!("hone has no use for `{name}`{near}{hint}")));
        }
    }
    Ok(())
}

fn of_prelude<'v>(name: &str, heap: Heap<'v>) -> Result<Value<'v>> {
    Ok(heap.access_owned_frozen_value(&prelude()?.get_any_visibility(name)?.0))
}

/// Calls `function` with the arguments of another call, after `first`.
fn forward<'v>(
    function: Value<'v>,
    first: Option<Value<'v>>,
    arguments: &Arguments<'v, '_>,
    eval: &mut Evaluator<'v, '_, '_>,
) -> starlark::Result<Value<'v>> {
    let positional = Vec::from_iter(first.into_iter().chain(arguments.positions(eval.heap())?));
    let named = Vec::from_iter(arguments.names_map()?.into_iter().map(|it| (it.0.as_str(), it.1)));
    eval.eval_function(function, &positional, &named)
}

/// Calls an entry of the prelude with the recipe's methods, and with what `given` makes.
pub(crate) fn call<R: DeserializeOwned + Send>(
    recipe: &Recipe,
    entry: Entry,
    graph: Option<&Arc<Graph>>,
    given: impl for<'v> FnOnce(Heap<'v>) -> Vec<Value<'v>> + Send,
) -> Result<R> {
    let state = State { graph: graph.cloned(), ..fresh(&recipe.name) };
    run((&recipe.file, &recipe.text), state, |eval, state| {
        let (module, heap) = (eval.module(), eval.heap());
        state.running.set(Some(entry));
        if entry == Entry::Plan {
            module.set_extra_value(heap.alloc(AllocDict::EMPTY));
        }
        let methods = METHODS.into_iter().filter_map(|name| Some((name, module.get(name)?)));
        let arguments = [vec![heap.alloc(AllocDict(methods))], given(heap)].concat();
        let mut result = eval.eval_function(of_prelude(entry.name(), heap)?, &arguments, &[]);
        if state.is_waiting.get() {
            result = eval.eval_function(of_prelude("_planned", heap)?, &[], &[]);
        }
        let result = result.map_err(|error| match origin::explain(&error, recipe) {
            Some(message) => anyhow!(message),
            None => explain(&error, &recipe.file),
        })?;
        Ok(serde_json::from_str(&result.to_json()?)?)
    })
}
