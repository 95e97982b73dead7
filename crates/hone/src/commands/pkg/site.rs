//! `hone pkg find`, `list` and `uninstall`: what is on the system, and what is installed.

use super::{PkgArguments, Terminal, listing};
use crate::commands::print;
use crate::meter::Meter;
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use hone_pkg::{Spec, in_parallel};
use hone_pkg_install::external::{self, Search};
use hone_pkg_install::{Console, Installed};
use std::path::PathBuf;

#[derive(Args)]
pub struct FindOptions {
    /// Packages, or modules of pkg-config [default: all that have a recipe, and common build tools]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Look only under this prefix
    #[arg(long, value_name = "DIR")]
    path: Vec<PathBuf>,
    /// Stop using those that have been found
    #[arg(long, conflicts_with = "path")]
    forget: bool,
}

pub fn find(arguments: &PkgArguments, options: &FindOptions) -> Result<i32> {
    let ((_, settings), FindOptions { names, path, forget }) = (arguments.settings()?, options);
    if *forget {
        return external::remember(&settings.site, &[], &|it| {
            names.is_empty() || names.contains(&it.package.name)
        })
        .map(|()| 0);
    }
    let real =
        |it: &PathBuf| it.canonicalize().with_context(|| format!("cannot open {}", it.display()));
    let (prefixes, repository) =
        (path.iter().map(real).collect::<Result<Vec<_>>>()?, settings.repository()?);
    let search = if prefixes.is_empty() { Search::of_system() } else { Search::under(&prefixes) };
    let sought = if names.is_empty() { Search::names(&repository) } else { names.clone() };
    let (mut found, mut console) = (Vec::new(), Terminal::new(false));
    let look = |_: &Meter| in_parallel(&sought, |name| Some(search.find(name, &repository)));
    for result in Meter::during("looking for packages", look) {
        match result {
            Ok(packages) => found.extend(packages),
            Err(error) => console.warn(format!("{error:#}").lines().next().unwrap_or_default()),
        }
    }
    // With a prefix of hone's own on `PATH`, its package would pass for the system's.
    found.retain(|it| !it.prefix.starts_with(&settings.site.root));
    let is_same = |a: &Installed, b: &Installed| {
        (&a.package.name, &a.package.version) == (&b.package.name, &b.package.version)
    };
    external::remember(&settings.site, &found, &|old| {
        found.iter().any(|new| {
            is_same(old, new) || old.package.name == new.package.name && old.prefix == new.prefix
        })
    })?;
    print(&listing(found.iter(), arguments.json));
    let missing: Vec<_> = names
        .iter()
        .filter(|&name| !found.iter().any(|it| it.package.name == *name))
        .map(String::as_str)
        .collect();
    ensure!(
        missing.is_empty(),
        "found no {} on the system\nhint: name its prefix with --path",
        missing.join(" or ")
    );
    Ok(0)
}

pub fn list(arguments: &PkgArguments, words: &[String]) -> Result<i32> {
    let (_, settings) = arguments.settings()?;
    let mut all =
        [Installed::all(&settings.site), external::known(&settings.site, &settings.repository()?)?]
            .concat();
    if !words.is_empty() {
        let specs = Spec::parse_many(&words.join(" "))?;
        all = all
            .iter()
            .filter(|it| specs.iter().any(|spec| it.satisfies(spec, &all)))
            .cloned()
            .collect();
    }
    print(&listing(all.iter(), arguments.json));
    Ok(0)
}

/// Each word is a part of a spec, or a prefix.
pub fn uninstall(arguments: &PkgArguments, words: &[String]) -> Result<i32> {
    let (_, settings) = arguments.settings()?;
    let all = Installed::all(&settings.site);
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
            bail!(
                "{} is needed by {}\nhint: uninstall both",
                package.directory_name(),
                user.directory_name()
            );
        }
    }
    // Users go first, so that an interruption leaves none without what it needs.
    while let Some(index) =
        chosen.iter().position(|it| !chosen.iter().any(|user| user.needs.contains(&it.prefix)))
    {
        let package = chosen.remove(index);
        package.remove(&settings.site)?;
        Terminal::new(false).inform(&format!("removed {}", package.prefix.display()));
    }
    Ok(0)
}
