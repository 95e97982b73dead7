//! `hone pkg find`, `list` and `uninstall`: what is on the system, and what is installed.

use super::common::listing;
use crate::arguments::pkg::{FindOptions, PkgArguments};
use crate::commands::output::print;
use anyhow::{Context, Result, bail, ensure};
use hone_base::{Environment, MessageSink};
use hone_pkg::{Spec, in_parallel};
use hone_pkg_install::Installed;
use hone_pkg_install::external::{self, Search};
use hone_session::{Meter, Reporter};
use std::path::PathBuf;

pub fn find(
    arguments: &PkgArguments,
    options: &FindOptions,
    environment: &Environment,
) -> Result<i32> {
    let ((_, packages), FindOptions { names, path, forget }) =
        (arguments.settings(environment)?, options);
    if *forget {
        return external::remember(&packages.install_tree, &[], &|it| {
            names.is_empty() || names.contains(&it.package.name)
        })
        .map(|()| 0);
    }
    let real =
        |it: &PathBuf| it.canonicalize().with_context(|| format!("cannot open {}", it.display()));
    let (prefixes, repository) =
        (path.iter().map(real).collect::<Result<Vec<_>>>()?, packages.repository()?);
    let search = if prefixes.is_empty() {
        Search::of_system(environment)
    } else {
        Search::under(&prefixes, environment)
    };
    let sought = if names.is_empty() { Search::names(&repository) } else { names.clone() };
    let (mut found, mut console) = (Vec::new(), Reporter::plain(environment));
    let look = |_: &Meter| in_parallel(&sought, |name| Some(search.find(name, &repository)));
    for result in Meter::during("looking for packages", environment, look) {
        match result {
            Ok(packages) => found.extend(packages),
            Err(error) => console.warn(format!("{error:#}").lines().next().unwrap_or_default()),
        }
    }
    // With a prefix of hone's own on `PATH`, its package would pass for the system's.
    found.retain(|it| !it.prefix.starts_with(&packages.install_tree.root));
    let is_same = |a: &Installed, b: &Installed| {
        (&a.package.name, &a.package.version) == (&b.package.name, &b.package.version)
    };
    external::remember(&packages.install_tree, &found, &|old| {
        found.iter().any(|new| {
            is_same(old, new) || old.package.name == new.package.name && old.prefix == new.prefix
        })
    })?;
    print(&listing(found.iter(), arguments.json));
    let is_missing = |name: &&String| !found.iter().any(|it| it.package.name == **name);
    let missing: Vec<_> = names.iter().filter(is_missing).map(String::as_str).collect();
    let hint = "name its prefix with --path";
    ensure!(missing.is_empty(), "found no {} on the system\nhint: {hint}", missing.join(" or "));
    Ok(0)
}

pub fn list(arguments: &PkgArguments, words: &[String], environment: &Environment) -> Result<i32> {
    let (_, packages) = arguments.settings(environment)?;
    let repository = packages.repository()?;
    let declared = packages.externals.iter().map(|it| it.inspect(&repository, environment));
    let mut all = [
        declared.collect::<Result<_>>()?,
        Installed::all(&packages.install_tree),
        external::known(&packages.install_tree, &repository, environment)?,
    ]
    .concat();
    if !words.is_empty() {
        let specs = Spec::parse_many(&words.join(" "))?;
        let matching = all.iter().filter(|it| specs.iter().any(|spec| it.satisfies(spec, &all)));
        all = matching.cloned().collect();
    }
    print(&listing(all.iter(), arguments.json));
    Ok(0)
}

/// Each word is a part of a spec, or a prefix.
pub fn uninstall(
    arguments: &PkgArguments,
    words: &[String],
    environment: &Environment,
) -> Result<i32> {
    let (settings, packages) = arguments.settings(environment)?;
    let all = Installed::all(&packages.install_tree);
    let is_named = |it: &Installed, word: &String| {
        it.directory_name() == word || it.prefix == std::path::Path::new(word)
    };
    let (named, rest): (Vec<_>, Vec<_>) =
        words.iter().cloned().partition(|word| all.iter().any(|it| is_named(it, word)));
    let specs = if rest.is_empty() { Vec::new() } else { Spec::parse_many(&rest.join(" "))? };
    if let Some(idle) = specs.iter().find(|spec| !all.iter().any(|it| it.satisfies(spec, &all))) {
        bail!(
            "no installed package is {idle}\nhint: `hone pkg list` shows them; `hone pkg find --forget` drops one of the system"
        );
    }
    let is_chosen = |it: &&Installed| {
        named.iter().any(|word| is_named(it, word))
            || specs.iter().any(|spec| it.satisfies(spec, &all))
    };
    let (mut chosen, kept): (Vec<_>, Vec<_>) = all.iter().partition(is_chosen);
    for package in &chosen {
        if let Some(user) = kept.iter().find(|it| it.needs.contains(&package.prefix)) {
            let (package, user) = (package.directory_name(), user.directory_name());
            bail!("{package} is needed by {user}\nhint: uninstall both");
        }
    }
    // Dependents are removed first, so that an interruption leaves no package without a dependency.
    while let Some(index) =
        chosen.iter().position(|it| !chosen.iter().any(|user| user.needs.contains(&it.prefix)))
    {
        let package = chosen.remove(index);
        package.remove(&packages.install_tree)?;
        // People uninstall a package in order to have it built anew.
        if let Some((store, key)) = settings.store().zip(package.cache_key()) {
            let _ = store.set_refuted(key, hone_store::Store::ANY_ENTRY, true);
        }
        Reporter::plain(environment).inform(&format!("removed {}", package.prefix.display()));
    }
    Ok(0)
}
