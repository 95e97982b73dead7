//! A project's packages: solved, installed, and remembered in its build directory, so that a build
//! with nothing to do reads no recipe.

mod given;
mod memo;

use crate::{
    Console, Engine, Flavor, Installed, Installer, Role, Schedule, Settings, Solved, Tuning, usage,
};
use anyhow::{Context, Result, bail};
use given::{given, linked_among};
use hone_cc::Platform;
use hone_graph::Stamp;
use hone_pkg::{Lock, Repository, Request, Spec};
use hone_project::Configuration;
use hone_project::described::Packages;
use hone_rules::{Dependency, Package};
use memo::{Answer, Memo};
use std::path::PathBuf;

pub const LOCK_FILE: &str = "hone.lock";

pub struct Provider<'a> {
    pub settings: &'a Settings,
    pub engine: Engine,
    pub source: PathBuf,
    pub build: PathBuf,
    pub tuning: Tuning,
    pub console: &'a mut dyn Console,
}

impl Provider<'_> {
    /// The prefixes that CMake or Meson is to search, each before those that it needs.
    pub fn prefixes(&mut self, configuration: &Configuration) -> Result<Vec<PathBuf>> {
        if let Some((libraries, tools)) = given()? {
            let tools = tools.iter().filter(|_| configuration.target.is_none());
            return Ok(prefixes_of(libraries.iter().chain(tools)));
        } else if self.settings.specs.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.answer(&[], configuration)?.prefixes)
    }

    fn answer(&mut self, wanted: &[Dependency], configuration: &Configuration) -> Result<Answer> {
        let question =
            memo::question(wanted, configuration, &self.tuning, self.settings, &self.source);
        if let Some(memo) = Memo::load(&self.build).filter(|memo| memo.holds(question)) {
            return Ok(memo.answer);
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
        let (repository, flavor) =
            (self.settings.repository()?, Flavor::new(configuration, &self.tuning)?);
        let lock = Lock::read(&self.source.join(LOCK_FILE))?;
        let solved =
            self.solve(specs.clone(), &flavor, lock.as_ref(), &repository).with_context(|| {
                let places = wanted.iter().map(|it| it.place.as_str());
                let places: Vec<_> =
                    places.chain(self.settings.specs.first().map(|_| "pkg.specs")).collect();
                format!("cannot solve the packages of {}", places.join(", "))
            })?;

        let mut schedule = Schedule::new(&self.settings.site, &repository, &solved, &flavor);
        if let Some(lock) = &lock {
            schedule = schedule.keeping_to(lock);
        }
        let mut indexes = Vec::new();
        // With a `BUILD.hone`, the specs of the settings only steer the solve.
        for (index, spec) in
            specs.iter().enumerate().filter(|it| wanted.is_empty() || it.0 < wanted.len())
        {
            let role = if wanted.get(index).is_some_and(|it| it.is_tool) {
                Role::Tool
            } else {
                Role::Library
            };
            indexes.push(schedule.add_root(spec, role, self.console)?);
        }
        Installer { schedule: &schedule, engine: &self.engine, tests: false }
            .install(self.console)?;

        let describe = |(it, &index): (&Dependency, &usize)| {
            let platform =
                if it.is_tool { Platform::host() } else { flavor.tools.platform.clone() };
            usage::describe(&schedule.linked(index), it.modules.as_deref(), &platform)
                .with_context(|| it.place.clone())
        };
        let answer = Answer {
            packages: wanted.iter().zip(&indexes).map(describe).collect::<Result<_>>()?,
            prefixes: prefixes_of(schedule.linked_by_all(&indexes).into_iter()),
        };
        let memo = Memo::new(
            question,
            answer,
            &schedule,
            self.settings,
            &self.source.join(LOCK_FILE),
            started,
        );
        memo.save(&self.build)?;
        Ok(memo.answer)
    }

    fn solve(
        &mut self,
        specs: Vec<Spec>,
        flavor: &Flavor,
        lock: Option<&Lock>,
        repository: &Repository,
    ) -> Result<Solved> {
        let locked = lock.iter().flat_map(|it| it.packages.clone()).collect();
        let request = Request { locked, ..Request::new(specs, flavor.machine()) };
        let solved = self.settings.solve(repository, request, flavor.is_cross(), &|_| false)?;
        if let Some(lock) = lock {
            lock.check(&solved.solution, repository)?;
            if let changes @ [_, ..] = &lock.changes(&Lock::of(&solved.solution, repository)?)[..] {
                let hint = "hint: `hone pkg lock` brings it up to date";
                self.console.warn(&format!(
                    "the build departs from {LOCK_FILE}: {}\n{hint}",
                    changes.join("; ")
                ));
            }
        }
        Ok(solved)
    }
}

impl Packages for Provider<'_> {
    fn provide(
        &mut self,
        wanted: &[Dependency],
        configuration: &Configuration,
    ) -> Result<Vec<Package>> {
        let Some((libraries, tools)) = given()? else {
            return Ok(self.answer(wanted, configuration)?.packages);
        };
        let target = configuration
            .target
            .as_deref()
            .map(Platform::parse)
            .transpose()
            .map_err(anyhow::Error::msg)?;
        let describe = |it: &Dependency| {
            let (among, target) =
                if it.is_tool { (&tools, None) } else { (&libraries, target.clone()) };
            let linked = linked_among(among, &Spec::parse(&it.spec)?)?;
            usage::describe(&linked, it.modules.as_deref(), &target.unwrap_or_else(Platform::host))
        };
        wanted.iter().map(|it| describe(it).with_context(|| it.place.clone())).collect()
    }
}

fn prefixes_of<'a>(packages: impl Iterator<Item = &'a Installed>) -> Vec<PathBuf> {
    let mut prefixes = Vec::new();
    for prefix in packages.flat_map(|it| it.folders(&[""])) {
        prefixes.extend((!prefixes.contains(&prefix)).then_some(prefix));
    }
    prefixes
}
