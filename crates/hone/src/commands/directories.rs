//! From the options of a command to its project and its build directories.

use crate::arguments::ProjectOptions;
use anyhow::{Context, Result};
use hone_base::Environment;
use hone_base::layout::state_file;
use hone_optimize::Profile;
use hone_project::directories::from_prefix;
use hone_project::{
    Configuration, PresetKind, Project, Search, heeded_variables, is_configured, source_of,
    variables,
};
use hone_rules::build_graph::manifest_here;
use hone_session::{Settings, ninja_program};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What the flags and the variables ask for.
pub fn request(options: &ProjectOptions, environment: &Environment) -> Result<Configuration> {
    let set = |name: &'static str| {
        Some((name.to_owned(), variables::outer(name, environment)?.to_string_lossy().into_owned()))
    };
    let variables = heeded_variables().filter_map(set).collect();
    Ok(Configuration { variables, ..options.configuration()? })
}

pub fn locate(
    options: &ProjectOptions,
    prefix: Option<&Path>,
    environment: &Environment,
) -> Result<Project> {
    locate_for(options, PresetKind::Configure, prefix, environment)
}

pub fn locate_for(
    options: &ProjectOptions,
    kind: PresetKind,
    prefix: Option<&Path>,
    environment: &Environment,
) -> Result<Project> {
    let mut request =
        Configuration { prefix: prefix.map(Path::to_owned), ..request(options, environment)? };
    // A build directory keeps them, and they are to follow a later prefix.
    for directory in request.directories.values_mut() {
        prefix.inspect(|it| *directory = from_prefix(it, directory.as_ref()));
    }
    let (source, build) = (options.source.as_deref(), options.build.as_deref());
    let project = locate_exactly(source, build, request.clone(), kind, environment)?;
    let profile = request.profile.as_ref().or(project.defaults().profile.as_ref());
    let Some(profile) = profile.filter(|it| !it.as_os_str().is_empty()) else {
        return Ok(project);
    };
    let of_profile = Profile::open(profile)?.configuration(project.source_directory());
    match request.profile {
        Some(_) => locate_exactly(source, build, request.over(&of_profile), kind, environment),
        None => locate_over((source, build), request, &of_profile, kind, environment),
    }
}

pub fn locate_exactly(
    source: Option<&Path>,
    build: Option<&Path>,
    request: Configuration,
    preset_kind: PresetKind,
    environment: &Environment,
) -> Result<Project> {
    locate_over((source, build), request, &Configuration::default(), preset_kind, environment)
}

/// `of_profile` comes after a preset that names the profile, and before the project's defaults.
fn locate_over(
    (source, build): (Option<&Path>, Option<&Path>),
    request: Configuration,
    of_profile: &Configuration,
    preset_kind: PresetKind,
    environment: &Environment,
) -> Result<Project> {
    let (ninja, settings) = (ninja_program(environment)?, &|source: &Path| {
        let mut settings = Settings::project_settings(source, environment)?;
        let defaults = &mut settings.defaults.configuration;
        *defaults = of_profile.over_defaults(defaults);
        Ok(settings)
    });
    Search { source, build, request, preset_kind, ninja, settings, environment }.locate()
}

/// The build directory that the options name, or else all of the project's, if they have a graph.
pub fn built_directories(
    options: &ProjectOptions,
    environment: &Environment,
) -> Result<Vec<PathBuf>> {
    let project = locate(options, None, environment)?;
    let mut directories =
        match options.build.is_some() || options.configuration()? != Configuration::default() {
            true => vec![project.build_directory().to_owned()],
            false => project.default_build_directories(),
        };
    directories.retain(|directory| is_configured(directory));
    Ok(directories)
}

/// The built directories. Without -B, also any build directory that holds `path`, and those in the
/// source directory that a generator has configured for bare `hone-ninja`.
pub fn directories_to_explain(
    options: &ProjectOptions,
    path: Option<&Path>,
    environment: &Environment,
) -> Result<BTreeSet<PathBuf>> {
    // A manifest may have another name.
    let has_built = |it: &Path| is_configured(it) || state_file(it, "history").exists();
    let mut found = BTreeSet::new();
    match options.build.as_deref().or(options.source.as_deref()) {
        Some(named) if has_built(named) => found.extend(named.canonicalize()),
        _ => {}
    }
    if options.build.is_none() {
        found.extend(
            path.and_then(|it| it.ancestors().find(|it| has_built(it))).map(Path::to_owned),
        );
        if let Ok(project) = locate(options, None, environment)
            && options.configuration()? == Configuration::default()
        {
            let source = project.source_directory();
            let inside = source.read_dir().into_iter().flatten().flatten().map(|it| it.path());
            found.extend(inside.filter(|it| {
                has_built(it) && source_of(it).canonicalize().is_ok_and(|it| it == source)
            }));
        }
    }
    match built_directories(options, environment) {
        Err(error) if found.is_empty() => return Err(error),
        built => found.extend(built.into_iter().flatten()),
    }
    Ok(found)
}

/// One of the files that hone keeps beside Ninja's logs, which a manifest may put elsewhere.
pub fn state_file_in(directory: &Path, name: &str) -> Result<PathBuf> {
    if state_file(directory, name).exists() {
        return Ok(state_file(directory, name));
    }
    let logs = within(directory, || manifest_here().map(|it| it.log_directory().to_owned()))?;
    Ok(state_file(&directory.join(logs.unwrap_or_default()), name))
}

/// Runs `work` in `directory`, since a manifest's paths are relative to its own.
#[expect(clippy::disallowed_methods, reason = "it comes back to wherever the process is")]
pub fn within<T>(directory: &Path, work: impl FnOnce() -> T) -> Result<T> {
    let enter = |directory: &Path| {
        std::env::set_current_dir(directory)
            .with_context(|| format!("cannot enter {}", directory.display()))
    };
    let start = std::env::current_dir().context("cannot find the current directory")?;
    enter(directory)?;
    let result = work();
    enter(&start).map(|()| result)
}
