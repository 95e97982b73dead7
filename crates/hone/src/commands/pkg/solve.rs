//! `hone pkg solve`.

use super::PkgArguments;
use super::info::{Fields, table};
use crate::commands::{print, request};
use crate::meter::Meter;
use anyhow::{Context, Error, Result, ensure};
use clap::Args;
use hone_cc::{Platform, Toolset, Wishes};
use hone_pkg::{Affects, Build, Lock, Machine, Package, Repository, Request, Solution, Spec};
use hone_pkg_install::{Console, LOCK_FILE, Schedule};
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct SolveOptions {
    /// What to solve, such as 'hdf5@1.14: +mpi ^mpich'
    #[arg(required = true, value_name = "SPEC")]
    specs: Vec<String>,
    /// Give these packages their dependencies of the type `test`
    #[arg(long)]
    test: bool,
    /// Show how these packages would be built: their sources, patches, arguments and environment
    #[arg(long, conflicts_with = "json")]
    plan: bool,
    #[command(flatten)]
    lock: LockOptions,
}

#[derive(Args)]
pub struct LockOptions {
    /// Keep to this lock file, and write the solution to it [default: keep to hone.lock, and write nothing]
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// Fail if the solution differs from the lock file
    #[arg(long, conflicts_with_all = ["update", "fresh"])]
    locked: bool,
    /// Choose this package afresh, and write the lock file
    #[arg(long, value_name = "NAME")]
    update: Vec<String>,
    /// Prefer nothing for being locked or installed
    #[arg(long)]
    fresh: bool,
}

impl LockOptions {
    pub fn writing(file: PathBuf, update: Vec<String>, fresh: bool) -> Self {
        Self { lock: Some(file), locked: false, update, fresh }
    }

    /// Solves within the lock file, which by default is that of the project in `directory`.
    pub fn solve(
        &self,
        directory: &Path,
        repository: &Repository,
        mut request: Request,
    ) -> Result<Solution> {
        let file = self.file(directory);
        let old = Lock::read(&file)?.filter(|_| !self.fresh);
        ensure!(old.is_some() || !self.locked, "there is no lock file {}", file.display());
        let mut kept = old.clone();
        if let Some(kept) = &mut kept {
            kept.forget(&self.update);
            request.locked.clone_from(&kept.packages);
        }
        request.installed.retain(|it| !self.fresh && !self.update.contains(&it.name));
        let solution = Meter::during("solving", |_| hone_pkg::solve(repository, &request))?;
        if let Some(stray) = self.update.iter().find(|it| !solution.packages.contains_key(*it)) {
            anyhow::bail!("--update names {stray}, which is not in the solution");
        }
        let mut new = Lock::of(&solution, repository)?;
        if let Some(kept) = kept {
            kept.check(&solution, repository)?;
            new.commits = kept.commits_for(&solution);
        }
        let changes = old.as_ref().map(|old| old.changes(&new)).unwrap_or_default();
        ensure!(
            changes.is_empty() || !self.locked,
            "the solution differs from {}:\n  {}",
            file.display(),
            changes.join("\n  ")
        );
        if self.writes() {
            new.write(&file)?;
        }
        Ok(solution)
    }

    /// After the solve: keeps to the lock file's commits, and adds those that it lacks.
    pub fn pin<'a>(
        &self,
        directory: &Path,
        schedule: Schedule<'a>,
        console: &mut dyn Console,
    ) -> Result<Schedule<'a>> {
        let file = self.file(directory);
        let lock = Lock::read(&file)?.filter(|_| self.writes() || !self.fresh);
        let Some(mut lock) = lock else { return Ok(schedule) };
        let mut schedule = schedule.keeping_to(&lock);
        if self.writes() {
            lock.commits = schedule.commits(console)?;
            lock.write(&file)?;
        }
        Ok(schedule)
    }

    fn file(&self, directory: &Path) -> PathBuf {
        self.lock.clone().unwrap_or_else(|| directory.join(LOCK_FILE))
    }

    fn writes(&self) -> bool {
        !self.locked && (self.lock.is_some() || !self.update.is_empty())
    }
}

pub fn solve(arguments: &PkgArguments, options: &SolveOptions) -> Result<i32> {
    let specs = Spec::parse_many(&options.specs.join(" "))?;
    let (_, settings) = arguments.settings()?;
    let repository = settings.repository()?;
    let machine = machine(arguments, &specs)?;
    let is_cross =
        request(&arguments.project)?.target.is_some_and(|it| it != Platform::host().to_string());
    let request = Request {
        tests: options.test,
        ..settings.request(specs, machine, is_cross, &repository)?.0
    };
    let solution = options.lock.solve(&arguments.directory(), &repository, request)?;
    warn_of_missing_directives(&repository, &solution)?;
    show(&solution, arguments.json);
    let roots = solution.roots.iter().map(|name| &solution.packages[name]);
    for package in roots.filter(|it| options.plan && it.external.is_none()) {
        print(&format!("\n{}", table(&plan(&repository, &solution, package, options.test)?)));
    }
    Ok(0)
}

/// Nothing is installed, so names stand for the directories.
fn plan(
    repository: &Repository,
    solution: &Solution,
    package: &Package,
    run_tests: bool,
) -> Result<Fields> {
    let built = solution.packages.values().filter(|it| it.external.is_none());
    let prefixes = &built.map(|it| (it.name.clone(), format!("/PREFIX/{}", it.name))).collect();
    let (name, source) = (&*package.name, "/SOURCE");
    let plan = repository.plan(&Build {
        solution,
        name,
        prefixes,
        source,
        cc: "cc",
        cxx: "c++",
        run_tests,
    })?;
    let recipe = repository.recipe(name)?.context("it has no recipe")?;
    let is_make = matches!(&*plan.system, "autotools" | "makefile");
    Ok(vec![
        ("name", name.into()),
        ("source", recipe.source(&package.version)?.to_string().into()),
        ("patches", recipe.patches_for(solution).iter().map(|it| &*it.source).collect()),
        ("build system", plan.system.into()),
        ("directory", plan.subdirectory.into()),
        ("arguments", plan.arguments.into()),
        ("build targets", plan.build_targets.into()),
        ("install targets", is_make.then_some(plan.install_targets).into()),
        ("environment", plan.environment.iter().map(ToString::to_string).collect()),
    ])
}

pub fn show(solution: &Solution, as_json: bool) {
    match as_json {
        true => {
            let (roots, packages) = (&solution.roots, solution.in_build_order());
            let json = serde_json::json!({"roots": roots, "packages": packages, "machine": solution.machine});
            print(&format!("{json:#}\n"));
        }
        false => print(&tree(solution)),
    }
}

/// Nothing is built, so a solve needs no compiler, and may be for one that is not here.
fn machine(arguments: &PkgArguments, specs: &[Spec]) -> Result<Machine> {
    let configuration = request(&arguments.project)?;
    let platform =
        configuration.target.as_deref().map(Platform::parse).transpose().map_err(Error::msg)?;
    let variable = |name: &str| configuration.variables.get(name).map(String::as_str);
    let choose = |cc, cxx| {
        let wishes =
            Wishes { platform: platform.as_ref(), cc, cxx, thin_lto: false, sanitizes: false };
        Toolset::choose(&wishes).ok().map(|toolset| Machine::of(&toolset))
    };
    let own = choose(variable("CC"), variable("CXX")).unwrap_or_else(|| {
        Machine::new(&platform.clone().unwrap_or_else(Platform::host), "clang", None)
    });
    let mut asked = own.clone().assuming(specs);
    if asked.compiler != own.compiler
        && let Some(other) = choose(Some(&asked.compiler), None)
    {
        asked = other.assuming(specs);
    }
    if platform.is_some() {
        (asked.platform, asked.target) = (own.platform, own.target);
    }
    Ok(asked)
}

fn warn_of_missing_directives(repository: &Repository, solution: &Solution) -> Result<()> {
    for name in solution.packages.keys() {
        let Some(recipe) = repository.recipe(name)? else { continue };
        if let Some(mark) = recipe.unconverted.iter().find(|it| it.what.affects == Affects::Solve) {
            let (origin, reason) = (&mark.what.origin, &mark.what.reason);
            writeln!(
                std::io::stderr(),
                "hone: warning: the recipe of {name} lacks a directive: {origin}: {reason}"
            )
            .context("cannot write a warning")?;
        }
    }
    Ok(())
}

/// Each package once, under the nearest that depends on it.
pub fn tree(solution: &Solution) -> String {
    let mut seen = BTreeSet::from_iter(&solution.roots);
    let mut members: Vec<_> =
        solution.roots.iter().map(|name| (name, None, String::new())).collect();
    for index in 0.. {
        let Some(member) = members.get(index) else { break };
        for edge in
            solution.packages[member.0].dependencies.iter().filter(|it| seen.insert(&it.name))
        {
            let virtuals = Vec::from_iter(edge.virtuals.iter().map(String::as_str)).join(", ");
            let note = if virtuals.is_empty() { virtuals } else { format!("  (for {virtuals})") };
            members.push((&edge.name, Some(index), note));
        }
    }
    let mut pending: Vec<_> = (0..solution.roots.len()).rev().map(|index| (index, 0)).collect();
    let mut text = String::new();
    while let Some((index, depth)) = pending.pop() {
        let (package, note) = (&solution.packages[members[index].0], &members[index].2);
        let external = package.external.as_ref().map(|it| format!("  (in {})", it.display()));
        let lead = "  ".repeat(depth) + if depth == 0 { "" } else { "^" };
        text += &format!("{lead}{package}{note}{}\n", external.unwrap_or_default());
        let children = members.iter().enumerate().rev().filter(|it| it.1.1 == Some(index));
        pending.extend(children.map(|it| (it.0, depth + 1)));
    }
    text
}
