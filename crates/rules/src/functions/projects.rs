//! Projects, their directories, their settings, and what they install.

use super::vendored;
use crate::evaluation::{Scope, public_values};
use crate::place::{Place, Project};
use crate::values::{Artifact, Datum, Fields};
use anyhow::{Result, anyhow, bail};
use hone_project::BUILD_FILE;
use starlark::collections::SmallMap;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::none::{NoneOr, NoneType};
use starlark::values::structs::AllocStruct;
use std::path::Path;
use std::sync::Arc;

/// Runs the build file of a place, and returns its public variables.
fn enter<'v>(
    place: Place,
    given: &Fields,
    eval: &Evaluator<'v, '_, '_>,
) -> starlark::Result<Value<'v>> {
    let (scope, file, heap) = (Scope::of(eval)?, place.directory.join(BUILD_FILE), eval.heap());
    scope.refuse_in_rule("enter a directory")?;
    let module = scope.evaluation.load(place, file, given).map_err(starlark::Error::new_other)?;
    let values = public_values(&module);
    Ok(heap.alloc(AllocStruct(
        values.iter().map(|it| (it.0.as_str(), heap.access_owned_frozen_value(&it.1))),
    )))
}

fn find_or_add_subproject(
    scope: &Scope<'_>,
    directory: &Path,
    name: Option<&str>,
    given: Fields,
) -> Result<Arc<Project>> {
    let last = directory.file_name().unwrap_or_default().to_string_lossy();
    let name = name.unwrap_or(&last);
    if matches!(name, "" | "." | "..") || name.contains(['/', ':', '=']) {
        bail!("a subproject's name cannot have `/`, `:` or `=` in it; give it another with `name`");
    }
    let name = scope.place().project.qualify(name);
    let mut projects = scope.evaluation.subprojects.borrow_mut();
    let text = |fields: &Fields| Datum::Struct(fields.clone()).repr();
    match projects.iter().find(|it| it.directory == directory || it.name == name) {
        Some(it) if it.directory != directory => {
            bail!("another subproject is called {name}; give this one a `name`")
        }
        Some(it) if !given.is_empty() && text(&given) != text(&it.given) => {
            bail!("the subproject {} has run already, with other options", it.name)
        }
        Some(it) => Ok(it.clone()),
        None => {
            let project = Arc::new(Project::new(name, directory.to_owned(), given));
            projects.push(project.clone());
            Ok(project)
        }
    }
}

#[starlark_module]
pub fn project_functions(builder: &mut GlobalsBuilder) {
    /// Runs the `BUILD.hone` of a directory, in which `values` are variables, and returns a struct of its
    /// variables. `load("dir/BUILD.hone", "name")` does the same for single names. A file runs only once.
    ///
    /// # Examples
    /// ```python
    /// core = cc_library("core", srcs = glob(["src/*.c"]), public_includes = ["include"])
    /// tests = subdirectory("tests", core = core)
    /// ```
    fn subdirectory<'v>(
        #[starlark(require = pos)] path: &str,
        #[starlark(kwargs)] values: SmallMap<String, Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let place = Scope::of(eval)?.place();
        let place = Place { directory: place.resolve(path), project: place.project };
        enter(place, &Fields::of(values)?, eval)
    }

    /// As `subdirectory`, for a vendored project. It has its own settings, and its own options, which `options`
    /// gives defaults and `-D NAME:OPTION=VALUE` sets. Its targets are built when they are needed or named as
    /// `NAME:TARGET`, and its own `install` calls do nothing.
    ///
    /// Without a `BUILD.hone` it is [a CMake or Meson project](subprojects.md). The struct then has a field for each
    /// of its targets, with `_` for what a name cannot hold, and all of them in the dict `targets`.
    ///
    /// # Arguments
    /// * `name`: The default is the last part of the path.
    /// * `generator`: `"cmake"` or `"meson"`, if it has more than one kind of build file.
    ///
    /// # Examples
    /// ```python
    /// tiny = subproject("vendor/tiny", options = {"level": 3})
    /// cc_binary("app", srcs = ["hello.c"], deps = [tiny.lib])
    /// ```
    fn subproject<'v>(
        #[starlark(require = pos)] path: &str,
        #[starlark(require = named)] options: Option<SmallMap<String, Value<'v>>>,
        #[starlark(require = named, default = NoneOr::None)] name: NoneOr<&str>,
        #[starlark(require = named, default = NoneOr::None)] generator: NoneOr<&str>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let scope = Scope::of(eval)?;
        let given = Fields::of(options.unwrap_or_default())?;
        let directory = scope.place().resolve(path);
        let project = find_or_add_subproject(scope, &directory, name.into_option(), given)?;
        let place = Place { project, directory };
        match vendored::generator_of(scope, &place.directory, generator.into_option())? {
            Some(is_cmake) => Ok(vendored::enter(scope, place, is_cmake)?.to_value(eval.heap())),
            None => enter(place, &Fields::default(), eval),
        }
    }

    /// Changes the project's settings for all targets that follow, and returns them as a struct.
    /// In a rule, they are as they were for its target. `project` keeps its arguments here.
    fn project_settings<'v>(
        #[starlark(kwargs)] changes: SmallMap<String, Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let scope = Scope::of(eval)?;
        let project = scope.place().project;
        if !changes.is_empty() {
            scope.refuse_in_rule("change the project's settings")?;
            project.update(Fields::of(changes)?.iter().cloned());
        }
        let of_target =
            scope.evaluation.running.borrow().as_ref().map(|context| context.settings.clone());
        Ok(Datum::Struct(of_target.unwrap_or_else(|| project.settings())).to_value(eval.heap()))
    }

    /// The types that `size_of` has not found so far. It notes each with `add`.
    fn missing_types(
        #[starlark(require = named)] add: Option<String>,
        eval: &mut Evaluator,
    ) -> anyhow::Result<Vec<String>> {
        let mut all = Scope::of(eval)?.evaluation.missing_types.borrow_mut();
        all.extend(add);
        Ok(all.clone())
    }

    /// Adds words to the end of the command that makes `file`, for what becomes known only after its rule has run.
    fn extend_command(
        file: &Artifact,
        words: starlark::values::list::UnpackList<String>,
        eval: &mut Evaluator,
    ) -> anyhow::Result<NoneType> {
        let mut registry = Scope::of(eval)?.evaluation.registry.borrow_mut();
        let makes =
            |action: &&mut crate::Action| action.outputs.iter().any(|it| **it == *file.path);
        let action =
            registry.actions.iter_mut().rev().find(makes).filter(|it| !it.command.is_empty());
        let action = action.ok_or_else(|| anyhow!("no command makes {}", file.path))?;
        let added = format!(" {}", crate::action::command_line(&words.items));
        if !action.command.contains(&added) {
            action.command += &added;
        }
        Ok(NoneType)
    }
}
