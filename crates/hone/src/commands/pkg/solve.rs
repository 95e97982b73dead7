//! `hone pkg solve`.

use super::info::{Fields, table};
use super::locking::Locking;
use crate::arguments::pkg::{PkgArguments, SolveOptions};
use crate::commands::directories::request;
use crate::commands::output::print;
use anyhow::{Context, Error, Result};
use hone_base::Environment;
use hone_cc::{Platform, Preferences, Toolset};
use hone_pkg::{
    Build, Machine, Package, Repository, Request, Solution, Source, Spec, Task, Unconverted,
};
use hone_pkg_install::Solved;
use std::collections::BTreeSet;
use std::io::Write;

pub fn solve(
    arguments: &PkgArguments,
    options: &SolveOptions,
    environment: &Environment,
) -> Result<i32> {
    let specs = Spec::parse_many(&options.specs.join(" "))?;
    let (_, packages) = arguments.settings(environment)?;
    let repository = packages.repository()?;
    let machine = machine(arguments, &specs, environment)?;
    let target = request(&arguments.project, environment)?.target;
    let platform =
        target.as_deref().map_or(Ok(Platform::host()), Platform::parse).map_err(Error::msg)?;
    let request = Request { tests: options.test, ..Request::new(specs, machine) };
    let mut locking = Locking::open(&options.lock, arguments, &request, None)?;
    let solved = locking.solve(&packages, &repository, request, &platform)?;
    locking.save(&solved, &repository)?;
    let solution = &solved.solution;
    warn_of_missing_directives(&repository, solution)?;
    show(solution, arguments.json);
    let roots = solution.roots.iter().map(|name| &solution.packages[name]);
    for package in roots.filter(|it| options.plan && it.external.is_none()) {
        print(&format!("\n{}", table(&plan(&repository, &solved, package, options.test)?)));
    }
    Ok(0)
}

/// Nothing is installed, so names stand for the directories.
fn plan(
    repository: &Repository,
    Solved { solution, checkouts, .. }: &Solved,
    package: &Package,
    run_tests: bool,
) -> Result<Fields> {
    let built = solution.packages.values().filter(|it| it.external.is_none());
    let prefixes = &built.map(|it| (it.name.clone(), format!("/PREFIX/{}", it.name))).collect();
    let name = &*package.name;
    let plan = repository.plan(&Build { run_tests, ..Build::dry_run(solution, name, prefixes) })?;
    let recipe = repository.recipe(name)?.context("it has no recipe")?;
    let is_make = matches!(&*plan.system, "autotools" | "makefile");
    let has_own_steps = plan.steps.iter().any(|it| !matches!(it.task, Task::Phase(_)));
    let source = match checkouts.get(name) {
        Some(checkout) => Source::Directory(checkout.clone()),
        None => recipe.source_of(package)?,
    };
    Ok(vec![
        ("name", name.into()),
        ("source", source.to_string().into()),
        (
            "resources",
            recipe.resources_for(solution).iter().map(|it| it.source.to_string()).collect(),
        ),
        ("patches", recipe.patches_for(solution).iter().map(|it| &*it.source).collect()),
        ("build system", plan.system.into()),
        ("directory", plan.subdirectory.into()),
        ("arguments", plan.arguments.into()),
        ("build targets", plan.build_targets.into()),
        ("install targets", is_make.then_some(plan.install_targets).into()),
        ("environment", plan.environment.iter().map(ToString::to_string).collect()),
        ("flags", plan.injected_flags.iter().map(|it| format!("{}: {}", it.0, it.1)).collect()),
        ("steps", plan.steps.iter().filter(|_| has_own_steps).map(ToString::to_string).collect()),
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
fn machine(arguments: &PkgArguments, specs: &[Spec], environment: &Environment) -> Result<Machine> {
    let configuration = request(&arguments.project, environment)?;
    let platform =
        configuration.target.as_deref().map(Platform::parse).transpose().map_err(Error::msg)?;
    let variable = |name: &str| configuration.variables.get(name).map(String::as_str);
    let choose = |cc, cxx| {
        let preferences =
            Preferences { platform: platform.as_ref(), cc, cxx, thin_lto: false, sanitizes: false };
        Toolset::choose(&preferences, environment).ok().map(|toolset| Machine::of(&toolset))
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
    for Package { name, .. } in solution.packages.values().filter(|it| it.external.is_none()) {
        let Some(recipe) = repository.recipe(name)? else { continue };
        if let Some(Unconverted { origin, reason, .. }) = recipe.missing_directive(solution) {
            writeln!(
                std::io::stderr(),
                "hone: warning: the recipe of {name} lacks a directive: {origin}: {reason}"
            )
            .context("cannot write a warning")?;
        }
    }
    Ok(())
}

/// Shows each package once, under its nearest dependent.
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
