//! All that a project's packages depend on: a key for what is known before the solve, and facts for the rest.

use crate::{Installed, PackageSettings, Provider, Schedule};
use hone_base::{Digest, Stamp, Time, path};
use hone_cc::{Platform, Toolset, find_program};
use hone_graph::{Fact, FactSource, QueryKind, Value};
use hone_project::Configuration;
use hone_rules::Dependency;
use std::path::{Path, PathBuf};

pub fn key(provider: &Provider<'_>, wanted: &[Dependency], project: &Configuration) -> Digest {
    let Provider { tuning, settings, source, is_locked, .. } = provider;
    let environment = provider.facts.environment();
    let wanted: Vec<_> = wanted.iter().map(|it| (&it.spec, it.is_tool, &it.modules)).collect();
    let platform = project.target.as_deref().and_then(|it| Platform::parse(it).ok());
    let named = ["CC", "CXX"].iter().filter_map(|it| project.variable(it));
    let named = named.flat_map(str::split_whitespace);
    let compilers = Toolset::candidates(platform.as_ref()).into_iter().chain(named.map(Into::into));
    let compilers: Vec<_> =
        compilers.map(|it| find_program(it, environment)?.canonicalize().ok()).collect();
    let is_relevant = |name: &[u8]| {
        name == b"SDKROOT" || name.starts_with(b"PKG_CONFIG_") || name.ends_with(b"_FOR_BUILD")
    };
    let variables: Vec<_> = environment.variables.iter().filter(|it| is_relevant(it.0)).collect();
    let project = Configuration { prefix: None, ..project.clone() };
    let flags = (&tuning.compile_flags, &tuning.backend_flags);
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let compilers: Vec<_> = compilers.iter().map(|it| it.as_deref().map(text)).collect();
    let places = [&settings.install_tree.root].into_iter().chain(&settings.recipes);
    let places: Vec<_> = places.map(|it| text(it)).chain([text(source)]).collect();
    let given = format!("{:?}", (&settings.externals, &settings.checkouts, is_locked));
    let question = (given, wanted, project, compilers, variables, places, &settings.specs, flags);
    Digest::of(&serde_json::to_vec(&question).unwrap_or_default())
}

/// `started` is a time before anything was read.
pub fn facts(
    schedule: &Schedule,
    settings: &PackageSettings,
    lock: &Path,
    source: &dyn FactSource,
    started: Time,
) -> Vec<Fact> {
    let mut files = vec![lock.to_owned(), settings.install_tree.externals_file()];
    files.extend(std::env::current_exe());
    for role in [crate::Role::Library, crate::Role::Tool] {
        files.extend(schedule.configuration(role).compiler_files().iter().map(|it| it.0.clone()));
    }
    for directory in &settings.recipes {
        let recipe = |name| directory.join(name).join(hone_pkg::RECIPE_FILE);
        files.extend(schedule.solution.packages.keys().map(recipe).chain([directory.clone()]));
    }
    files.extend(schedule.files_read.iter().cloned());
    let evidence = schedule.records().filter_map(|it| it.evidence.as_ref());
    files.extend(evidence.flat_map(|it| it.files().cloned()));
    let identity = |file: &PathBuf| {
        let fact = source.fact(QueryKind::Identity, path::to_bytes(file));
        // The file may have changed while it was read.
        let is_unsettled = Stamp::of(file).is_ok_and(|stamp| !stamp.is_settled(started));
        Fact { value: if is_unsettled { Value::Unknown } else { fact.value }, ..fact }
    };
    let own = schedule.records().filter(|it| it.evidence.is_none());
    let own = own.map(|it| {
        // Another build may install another revision in the same prefix.
        let kind = if it.revision.is_some() { QueryKind::Content } else { QueryKind::Presence };
        source.fact(kind, path::to_bytes(&Installed::record(&it.prefix)))
    });
    files.iter().map(identity).chain(own).collect()
}
