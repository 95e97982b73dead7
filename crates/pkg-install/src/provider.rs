//! A project's packages: solved, installed, and remembered in its build directory, so that a build
//! with nothing to do reads no recipe.

mod memo;

use crate::build::GIVEN;
use crate::{
    Console, Engine, Flavor, Installed, Installer, Role, SHIPPED, Schedule, Site, Tuning, external,
    usage,
};
use anyhow::{Context, Result, bail};
use hone_cc::Platform;
use hone_graph::Stamp;
use hone_pkg::{DependencyType, Lock, Machine, Repository, Request, Solution, Spec};
use hone_project::Configuration;
use hone_project::described::Packages;
use hone_rules::{Dependency, Package};
use memo::{Answer, Memo};
use std::path::PathBuf;

pub const LOCK_FILE: &str = "hone.lock";

/// What `[pkg]` in `hone.toml`, and the variables, say.
#[derive(Clone)]
pub struct Settings {
    pub site: Site,
    /// Directories of recipes, which come before those that hone has.
    pub recipes: Vec<PathBuf>,
    /// The project's. Those of a `BUILD.hone` are solved together with them.
    pub specs: Vec<String>,
}

pub struct Provider<'a> {
    pub settings: &'a Settings,
    pub engine: Engine,
    pub source: PathBuf,
    pub build: PathBuf,
    pub tuning: Tuning,
    pub console: &'a mut dyn Console,
}

impl Settings {
    pub fn repository(&self) -> Result<Repository> {
        Repository::open(&self.recipes, SHIPPED)
    }

    pub fn parsed_specs(&self) -> Result<Vec<Spec>> {
        let specs: Result<Vec<_>, _> = self.specs.iter().map(|it| Spec::parse_many(it)).collect();
        Ok(specs.context("in pkg.specs")?.concat())
    }

    /// With what this site has installed and found. Returns the packages of the system too.
    pub fn request(
        &self,
        specs: Vec<Spec>,
        machine: Machine,
        is_cross: bool,
        repository: &Repository,
    ) -> Result<(Request, Vec<Installed>)> {
        let mut externals = external::known(&self.site, repository)?;
        // This machine's libraries are of no use to another.
        externals
            .retain(|it| !is_cross || it.evidence.as_ref().is_some_and(|it| it.is_only_programs()));
        let mut installed: Vec<_> =
            Installed::all(&self.site).into_iter().map(|it| it.package).collect();
        installed.dedup();
        let packages = externals.iter().map(|it| it.package.clone()).collect();
        Ok((Request { installed, externals: packages, ..Request::new(specs, machine) }, externals))
    }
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
        let (request, externals) = self.settings.request(
            specs.clone(),
            flavor.machine(),
            flavor.is_cross(),
            &repository,
        )?;
        let lock = Lock::read(&self.source.join(LOCK_FILE))?;
        let solution = self.solve(request, lock.as_ref(), &repository).with_context(|| {
            let places = wanted.iter().map(|it| it.place.as_str());
            let places: Vec<_> =
                places.chain(self.settings.specs.first().map(|_| "pkg.specs")).collect();
            format!("cannot solve the packages of {}", places.join(", "))
        })?;

        let mut schedule =
            Schedule::new(&self.settings.site, &repository, &solution, &flavor, &externals);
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
        mut request: Request,
        lock: Option<&Lock>,
        repository: &Repository,
    ) -> Result<Solution> {
        request.locked = lock.iter().flat_map(|it| it.packages.clone()).collect();
        let solution = hone_pkg::solve(repository, &request)?;
        if let Some(lock) = lock {
            lock.check(&solution, repository)?;
            if let changes @ [_, ..] = &lock.changes(&Lock::of(&solution, repository)?)[..] {
                let hint = "hint: `hone pkg lock` brings it up to date";
                self.console.warn(&format!(
                    "the build departs from {LOCK_FILE}: {}\n{hint}",
                    changes.join("; ")
                ));
            }
        }
        Ok(solution)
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

/// The libraries and the tools that the recipe has, if this is the build of a package.
fn given() -> Result<Option<(Vec<Installed>, Vec<Installed>)>> {
    let read = |file| anyhow::Ok(serde_json::from_slice(&std::fs::read(file)?)?);
    std::env::var_os(GIVEN)
        .map(read)
        .transpose()
        .with_context(|| format!("cannot read the file that {GIVEN} names"))
}

/// In `all`, each package comes after its users.
fn linked_among<'a>(all: &'a [Installed], spec: &Spec) -> Result<Vec<&'a Installed>> {
    let name = &spec.node.name;
    let start = all.iter().position(|it| it.package.answers_to(name));
    let start = start.with_context(|| format!("the package's recipe does not depend on {name}"))?;
    if !all[start].satisfies(spec, all) {
        bail!("the package's recipe has led to {}, which is not {spec}", all[start].package);
    }
    let mut linked = vec![&all[start]];
    for candidate in &all[start + 1..] {
        let mut edges = linked.iter().flat_map(|it| &it.package.dependencies);
        if edges
            .any(|it| it.name == candidate.package.name && it.types.contains(&DependencyType::Link))
        {
            linked.push(candidate);
        }
    }
    Ok(linked)
}

fn prefixes_of<'a>(packages: impl Iterator<Item = &'a Installed>) -> Vec<PathBuf> {
    let mut prefixes = Vec::new();
    for prefix in packages.flat_map(|it| it.folders(&[""])) {
        prefixes.extend((!prefixes.contains(&prefix)).then_some(prefix));
    }
    prefixes
}
