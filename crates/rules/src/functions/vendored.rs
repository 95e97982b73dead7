//! Subprojects that CMake or Meson describes. The prelude makes their targets from what is here.

use crate::OptionEntry;
use crate::action::command_line;
use crate::build_graph::configuration_of;
use crate::evaluation::{Evaluation, Scope};
use crate::place::Place;
use crate::values::{Artifact, Datum};
use anyhow::{Context, Result, bail, ensure};
use hone_project::vendored::{LibraryFile, LinkWord, Offer, OfferedTarget, Usage, Vendored};
use hone_project::{BUILD_FILE, Configuration};
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// Whether a directory is for CMake or else for Meson, or `None` if it has a build file of hone's.
pub fn generator_of(
    scope: &Scope<'_>,
    directory: &Path,
    named: Option<&str>,
) -> Result<Option<bool>> {
    let has = |name: &str| scope.presence(directory.join(name)).is_some();
    let shown = scope.evaluation.setup.show(directory);
    ensure!(has(""), "there is no directory '{shown}'");
    let file = match named {
        None if has(BUILD_FILE) => return Ok(None),
        None if has("CMakeLists.txt") => return Ok(Some(true)),
        None if has("meson.build") => return Ok(Some(false)),
        None => bail!(
            "'{shown}' has no {BUILD_FILE}, CMakeLists.txt or meson.build\n\
             hint: if it is a submodule, run `git submodule update --init`"
        ),
        Some("cmake") => "CMakeLists.txt",
        Some("meson") => "meson.build",
        Some(other) => bail!("`generator` is \"cmake\" or \"meson\", not {other:?}"),
    };
    ensure!(has(file), "'{shown}' has no {file}");
    Ok(Some(named == Some("cmake")))
}

/// Configures the project and declares its targets, unless that has been done.
pub fn enter(scope: &Scope<'_>, place: Place, is_cmake: bool) -> starlark::Result<Datum> {
    scope.refuse_in_rule("enter a directory")?;
    let (evaluation, project) = (scope.evaluation, place.project.clone());
    if let Some(targets) = project.settings().get("targets") {
        return Ok(targets.clone());
    }
    project.update([("is_cmake".into(), Datum::Bool(is_cmake))].into_iter());
    for (name, (value, origin)) in options(scope, &place)? {
        evaluation.options.borrow_mut().entries.push(OptionEntry {
            name: project.qualify(&name),
            allowed: format!("what {} takes", if is_cmake { "CMake" } else { "Meson" }),
            help: String::new(),
            variable: None,
            default: None,
            value: Some(value),
            is_required: false,
            origin: Some(origin),
        });
    }
    let offer = offer(scope, &place, false)?;
    let targets =
        evaluation.call_prelude(place, ("vendored.star", "declare_targets"), &listing(&offer));
    let targets = targets.map_err(starlark::Error::new_other)?;
    project.update([("targets".into(), targets.clone())].into_iter());
    Ok(targets)
}

/// For an error that may be about a wrong name, which `hone targets` would stop at too.
pub fn hint_of_names(evaluation: &Evaluation, failure: &str) -> String {
    let is_about_names = ["`struct`", "type struct", "Key `"].iter().any(|it| failure.contains(it));
    let hint = |(project, offer): &(Vendored, Arc<Offer>)| {
        let libraries = Vec::from_iter(
            offer.targets.iter().filter(|it| it.usage.is_some()).map(|it| &*it.name),
        );
        format!(
            "\nhint: the libraries of '{}' are: {}",
            evaluation.setup.show(&project.source),
            libraries.join(", ")
        )
    };
    evaluation.vendored.borrow().iter().filter(|_| is_about_names).map(hint).collect()
}

fn is_cmake(place: &Place) -> Result<bool> {
    match place.project.settings().get("is_cmake") {
        Some(&Datum::Bool(is_cmake)) => Ok(is_cmake),
        _ => bail!("this is no subproject that CMake or Meson describes"),
    }
}

/// Each option's value as its generator takes it, and where that is from.
fn options(scope: &Scope<'_>, place: &Place) -> Result<BTreeMap<String, (String, String)>> {
    fn spelled(datum: &Datum, is_cmake: bool) -> Result<String> {
        Ok(match datum {
            Datum::Bool(is_on) if is_cmake => if *is_on { "ON" } else { "OFF" }.into(),
            Datum::Bool(is_on) => is_on.to_string(),
            Datum::Int(number) => number.to_string(),
            Datum::Text(text) => text.to_string(),
            Datum::List(items) | Datum::Tuple(items) => {
                let items =
                    items.iter().map(|it| spelled(it, is_cmake)).collect::<Result<Vec<_>>>()?;
                if is_cmake { items.join(";") } else { serde_json::Value::from(items).to_string() }
            }
            _ => bail!("an option is a bool, an integer, a string or a list, not {}", datum.kind()),
        })
    }
    let (setup, mut all) = (&scope.evaluation.setup, BTreeMap::new());
    for (name, value) in place.project.given.iter() {
        all.insert(
            name.to_string(),
            (spelled(value, is_cmake(place)?)?, "the parent project".into()),
        );
    }
    let preset = setup.preset.iter().map(|(name, values)| (values, format!("the preset {name}")));
    for (values, origin) in preset.chain([(&setup.defines, "-D".into())]) {
        for (name, value) in values {
            let own = name.strip_prefix(&place.project.qualify(""));
            all.extend(own.map(|it| (it.to_owned(), (value.clone(), origin.clone()))));
        }
    }
    Ok(all)
}

fn offer(scope: &Scope<'_>, place: &Place, for_host: bool) -> Result<Arc<Offer>> {
    let evaluation = scope.evaluation;
    let directory = place.project.root(for_host).trim_end_matches('/').to_owned();
    if let Some(known) = evaluation.vendored.borrow().iter().find(|it| it.0.directory == directory)
    {
        return Ok(known.1.clone());
    }
    evaluation.options.borrow().allow_commands(&evaluation.setup)?;
    let words = |field| evaluation.toolchains.words(for_host, field);
    let mut configuration = match for_host {
        true => Configuration { mode: Some(hone_cc::Mode::Release), ..Configuration::default() },
        false => configuration_of(&evaluation.setup),
    };
    configuration.defines = options(scope, place)?.into_iter().map(|it| (it.0, it.1.0)).collect();
    if !for_host {
        // A library may have the path of its data or its settings compiled in.
        evaluation.uses_prefix.set(true);
        configuration.prefix = Some(evaluation.setup.prefix.clone());
        configuration.directories.clone_from(&evaluation.setup.directories);
    }
    let mut variables =
        vec![("CFLAGS", &["cflags"][..]), ("CXXFLAGS", &["cxxflags"]), ("LDFLAGS", &["ldflags"])];
    if for_host || !evaluation.toolchains.is_cross() {
        // A generator would choose a compiler and a linker of its own.
        variables.extend([("CC", &["cc", "flags"][..]), ("CXX", &["cxx", "flags"])]);
    }
    for (name, fields) in variables {
        let all = fields.iter().map(|it| words(it)).collect::<Result<Vec<_>>>()?.concat();
        configuration.variables.insert(name.into(), command_line(&all));
    }
    // The flags above have it.
    configuration.variables.insert("CPPFLAGS".into(), String::new());
    let project = Vendored {
        source: place.directory.clone(),
        directory,
        is_cmake: is_cmake(place)?,
        configuration,
        compiler_version: words("version")?.concat(),
    };
    let memo = evaluation.host.vendored(project.clone()).map_err(anyhow::Error::msg);
    let memo = memo.with_context(|| {
        format!(
            "the subproject {} in '{}'",
            place.project.name,
            evaluation.setup.show(&place.directory)
        )
    })?;
    memo.facts.into_iter().for_each(|it| evaluation.observations.add(it));
    let offer = Arc::new(memo.value);
    evaluation.vendored.borrow_mut().push((project, offer.clone()));
    Ok(offer)
}

/// The targets to declare, each with the names of those that it needs, and after them.
fn listing(offer: &Offer) -> Datum {
    let entry = |name: &str, kind: &str, deps: Vec<String>| {
        Datum::structure([
            ("name", name.into()),
            ("kind", kind.into()),
            ("deps", Datum::strings(deps)),
        ])
    };
    let files = offer.libraries.iter().map(|it| entry(&file_target(offer, it), "file", Vec::new()));
    let mut targets: Vec<_> = offer.targets.iter().collect();
    targets.sort_by_key(|it| it.usage.as_ref().map_or(usize::MAX, |usage| usage.link.len()));
    let target = |(index, target): (usize, &&OfferedTarget)| {
        let link = target.usage.iter().flat_map(|it| &it.link);
        let is_linked = |file: &String| {
            link.clone().any(|it| matches!(it, LinkWord::Library(own) if own == file))
        };
        let files = offer
            .libraries
            .iter()
            .filter(|it| is_linked(&it.path))
            .map(|it| file_target(offer, it));
        let others = targets[..index]
            .iter()
            .filter(|it| it.files != target.files && it.files.iter().any(is_linked));
        let kind = match target {
            OfferedTarget { usage: Some(_), .. } => "library",
            OfferedTarget { is_program: true, .. } => "program",
            _ => "other",
        };
        entry(&target.name, kind, files.chain(others.map(|it| it.name.clone())).collect())
    };
    Datum::List(files.chain(targets.iter().enumerate().map(target)).collect())
}

/// The name of the target that installs a library's file.
fn file_target(offer: &Offer, library: &LibraryFile) -> String {
    let name = |it: &LibraryFile| it.path.rsplit('/').next().unwrap_or_default().to_owned();
    let earlier = offer.libraries.iter().take_while(|it| it.path != library.path);
    match earlier.filter(|it| name(it) == name(library)).count() {
        0 => name(library),
        count => format!("{count}-{}", name(library)),
    }
}

fn artifact(path: &str) -> Datum {
    Datum::Artifact(Artifact::output("", path, false))
}

fn artifacts(paths: &[String]) -> Datum {
    Datum::List(paths.iter().map(|it| artifact(it)).collect())
}

fn describe_library(offer: &Offer, library: &LibraryFile) -> Datum {
    Datum::structure([
        ("name", file_target(offer, library).into()),
        ("file", artifact(&library.path)),
        ("is_shared", Datum::Bool(library.is_shared)),
        ("soname", library.soname.as_deref().map_or(Datum::None, Into::into)),
        ("members", artifacts(if library.is_plain_archive { &library.members } else { &[] })),
    ])
}

fn describe_usage(offer: &Offer, usage: &Usage) -> Datum {
    let word = |word: &LinkWord| match word {
        LinkWord::Flag(group) => Datum::strings(group),
        LinkWord::Object(path) => artifact(path),
        LinkWord::Library(path) => {
            let library = offer.libraries.iter().find(|it| it.path == *path);
            library.map_or(Datum::None, |it| describe_library(offer, it))
        }
    };
    let dict = |pairs: &[(String, String)], value: fn(&str) -> Datum| {
        Datum::Dict(pairs.iter().map(|it| (it.0.as_str().into(), value(&it.1))).collect())
    };
    Datum::structure([
        ("flags", Datum::List(usage.flags.iter().map(Datum::strings).collect())),
        ("c_flags", Datum::strings(&usage.c_flags)),
        ("cxx_flags", Datum::strings(&usage.cxx_flags)),
        ("cxx_standard", usage.cxx_standard.as_deref().map_or(Datum::None, Into::into)),
        ("searched", dict(&usage.searched, |it| it.into())),
        ("header_directories", dict(&usage.header_directories, |it| it.into())),
        ("generated_headers", dict(&usage.generated_headers, artifact)),
        ("before_compile", artifacts(&usage.before_compile)),
        ("before_link", artifacts(&usage.before_link)),
        ("link", Datum::List(usage.link.iter().map(word).collect())),
        ("is_cxx", Datum::Bool(usage.is_cxx)),
    ])
}

#[starlark_module]
pub fn vendored_functions(builder: &mut GlobalsBuilder) {
    /// What `subproject` makes a target of CMake or Meson from, in the rule of that name: a struct of its `files` and its
    /// `usage`, or with `is_file` one that describes a library's file.
    fn describe_vendored<'v>(
        name: &str,
        #[starlark(require = named, default = false)] is_file: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let scope = Scope::of(eval)?;
        let for_host = scope.evaluation.running.borrow().as_ref().is_some_and(|it| it.for_host);
        let offer = &*offer(scope, &scope.place(), for_host)?;
        let described = match is_file {
            true => {
                let library = offer.libraries.iter().find(|it| file_target(offer, it) == name);
                library.map(|it| describe_library(offer, it))
            }
            false => offer.targets.iter().find(|it| it.name == name).map(|target| {
                let usage =
                    target.usage.as_ref().map_or(Datum::None, |it| describe_usage(offer, it));
                Datum::structure([("files", artifacts(&target.files)), ("usage", usage)])
            }),
        };
        let described =
            described.with_context(|| format!("the subproject has no {name} for this machine"))?;
        Ok(described.to_value(eval.heap()))
    }
}
