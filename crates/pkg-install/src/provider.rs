//! A project's packages: solved, installed, and remembered in its build directory, so that a build
//! with nothing to do reads no recipe.

mod inherited;
mod inputs;

use crate::configuration::PackageConfiguration;
use crate::{Engine, Installed, Installer, PackageSettings, Role, Schedule, Solved, Tuning, usage};
use anyhow::{Context, Result, bail, ensure};
use hone_base::{MessageSink, Stamp, layout};
use hone_cc::Platform;
use hone_graph::{FactSource, ListRunner, Memo, QueryKind};
use hone_pkg::{Lock, LockFile, Purpose, Repository, Request, Spec};
use hone_project::Configuration;
use hone_rules::build_graph::Packages;
use hone_rules::{Dependency, Package};
use inherited::{inherited, linked_among};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const LOCK_FILE: &str = "hone.lock";

#[derive(Serialize, Deserialize)]
struct Answer {
    packages: Vec<Package>,
    prefixes: Vec<PathBuf>,
    /// Also those of build tools.
    all_prefixes: Vec<PathBuf>,
}

/// The prefixes of all the packages that were installed for a build directory.
pub fn prefixes_given_to(build: &Path) -> Vec<PathBuf> {
    Memo::<Answer>::load(&build.join(layout::PACKAGES))
        .map(|it| it.value.all_prefixes)
        .unwrap_or_default()
}

/// The recipes and the sources in checkouts whose edit would change a build directory's packages.
pub fn files_behind_packages(build: &Path) -> Vec<PathBuf> {
    let facts = Memo::<Answer>::load(&build.join(layout::PACKAGES)).map(|it| it.facts);
    let facts = facts.into_iter().flatten().filter(|it| it.query.kind == QueryKind::Identity);
    facts.map(|it| hone_base::path::from_bytes(&it.query.name).to_owned()).collect()
}

pub struct Provider<'a> {
    pub settings: &'a PackageSettings,
    /// Any departure from the lock file is an error.
    pub is_locked: bool,
    pub engine: Engine,
    pub runner: &'a dyn ListRunner,
    pub facts: &'a dyn FactSource,
    pub source: PathBuf,
    pub build: PathBuf,
    pub tuning: Tuning,
    pub console: &'a mut dyn MessageSink,
}

impl Provider<'_> {
    /// The prefixes that CMake or Meson is to search, each before those that it needs.
    pub fn prefixes(&mut self, project: &Configuration) -> Result<Vec<PathBuf>> {
        if let Some((libraries, tools)) = inherited(self.facts.environment())? {
            let tools = tools.iter().filter(|_| project.target.is_none());
            return Ok(prefixes_of(libraries.iter().chain(tools)));
        } else if self.settings.specs.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.answer(&[], project)?.prefixes)
    }

    fn answer(&mut self, wanted: &[Dependency], project: &Configuration) -> Result<Answer> {
        let settings = self.settings;
        let key = inputs::key(self, wanted, project);
        let file = self.build.join(layout::PACKAGES);
        if let Some(memo) = Memo::load(&file).filter(|memo| memo.holds(key, self.facts)) {
            return Ok(memo.value);
        }
        let started = Stamp::now();
        let mut specs = Vec::new();
        for Dependency { spec, place, .. } in wanted {
            let parsed = Spec::parse(spec).with_context(|| place.clone())?;
            if parsed.node.name.is_empty() {
                bail!("{place}: the spec '{spec}' names no package");
            }
            specs.push(parsed);
        }
        specs.extend(self.settings.parsed_specs()?);
        let (repository, configuration) = (
            self.settings.repository()?,
            PackageConfiguration::new(project, &self.tuning, self.facts.environment())?,
        );
        let lock_file = self.source.join(LOCK_FILE);
        let request = Request::new(specs.clone(), configuration.machine());
        let lock = LockFile::read(&lock_file)?.map(|it| it.pins(&Purpose::of(&request), None));
        if lock.is_none() && self.is_locked {
            bail!("there is no lock file {}\nhint: `hone pkg lock` writes it", lock_file.display());
        }
        let solved =
            self.solve(request, &configuration, lock.as_ref(), &repository).with_context(|| {
                let places = wanted.iter().map(|it| it.place.as_str());
                let places: Vec<_> =
                    places.chain(self.settings.specs.first().map(|_| "pkg.specs")).collect();
                format!("cannot solve the packages of {}", places.join(", "))
            })?;

        let mut schedule =
            Schedule::new(&self.settings.install_tree, repository, solved, configuration);
        if let Some(lock) = &lock {
            schedule = schedule.keeping_to(lock, self.is_locked);
        }
        let mut indexes = Vec::new();
        // With a `BUILD.hone`, the specs of the settings only steer the solve.
        for (index, spec) in
            specs.iter().enumerate().filter(|it| wanted.is_empty() || it.0 < wanted.len())
        {
            let is_tool = wanted.get(index).is_some_and(|it| it.is_tool);
            let role = if is_tool { Role::Tool } else { Role::Library };
            indexes.push(schedule.add_root(spec, role, self.console)?);
        }
        let schedule = Arc::new(schedule);
        Installer { schedule: schedule.clone(), engine: self.engine.clone(), tests: false }
            .install(self.runner, self.console)?;

        let describe = |(it, &index): (&Dependency, &usize)| {
            let target = &schedule.configuration(Role::Library).tools.platform;
            let platform = if it.is_tool { &Platform::host() } else { target };
            usage::describe(
                &schedule.linked(index),
                it.modules.as_deref(),
                platform,
                self.facts.environment(),
            )
            .with_context(|| it.place.clone())
        };
        let answer = Answer {
            packages: wanted.iter().zip(&indexes).map(describe).collect::<Result<_>>()?,
            prefixes: prefixes_of(schedule.linked_by_all(&indexes).into_iter()),
            all_prefixes: schedule.records().map(|it| it.prefix.clone()).collect(),
        };
        let facts = inputs::facts(&schedule, settings, &lock_file, self.facts, started);
        let memo = Memo { key, facts, value: answer };
        memo.save(&file)?;
        Ok(memo.value)
    }

    fn solve(
        &mut self,
        request: Request,
        configuration: &PackageConfiguration,
        lock: Option<&Lock>,
        repository: &Repository,
    ) -> Result<Solved> {
        let locked = lock.iter().flat_map(|it| it.packages.clone()).collect();
        let request = Request { locked, ..request };
        let solved =
            self.settings.solve(repository, request, configuration.platform(), &|_| false)?;
        for name in self.settings.checkouts.keys().filter(|it| !solved.checkouts.contains_key(*it))
        {
            self.console
                .warn(&format!("{name} is to be built from a checkout, but nothing depends on it"));
        }
        if let Some(lock) = lock {
            lock.check(&solved.solution, repository)?;
            if let changes @ [_, ..] =
                &solved.departures_from(lock, repository, self.is_locked)?[..]
            {
                let hint = match self.is_locked && !solved.checkouts.is_empty() {
                    true => {
                        "hint: a checkout cannot be pinned, so leave out --locked or stop developing it"
                    }
                    false => {
                        "hint: `hone pkg lock`, with this build's options, brings it up to date"
                    }
                };
                let text =
                    format!("the build departs from {LOCK_FILE}: {}\n{hint}", changes.join("; "));
                ensure!(!self.is_locked, text);
                self.console.warn(&text);
            }
        }
        Ok(solved)
    }
}

impl Packages for Provider<'_> {
    fn provide(&mut self, wanted: &[Dependency], project: &Configuration) -> Result<Vec<Package>> {
        let Some((libraries, tools)) = inherited(self.facts.environment())? else {
            return Ok(self.answer(wanted, project)?.packages);
        };
        let target = project.target.as_deref().map(Platform::parse);
        let target = target.transpose().map_err(anyhow::Error::msg)?;
        let describe = |it: &Dependency| {
            let (among, target) =
                if it.is_tool { (&tools, None) } else { (&libraries, target.clone()) };
            let linked = linked_among(among, &Spec::parse(&it.spec)?)?;
            usage::describe(
                &linked,
                it.modules.as_deref(),
                &target.unwrap_or_else(Platform::host),
                self.facts.environment(),
            )
        };
        wanted.iter().map(|it| describe(it).with_context(|| it.place.clone())).collect()
    }
}

fn prefixes_of<'a>(packages: impl Iterator<Item = &'a Installed>) -> Vec<PathBuf> {
    let mut prefixes = Vec::new();
    for prefix in packages.flat_map(|it| it.directories(&[""])) {
        prefixes.extend((!prefixes.contains(&prefix)).then_some(prefix));
    }
    prefixes
}
