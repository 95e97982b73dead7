//! Chooses a version and variants for each package that a request needs.
//!
//! Packages are encoded lazily. Each round finds the best model of the clauses so far, encodes the new
//! packages in it, and adds clauses against its false paths and cycles. Missing clauses only allow more
//! models, so the first model that needs no refinement is the best.

mod encoding;
mod explanation;
mod formula;
mod order;
mod paths;
mod preferences;
mod propagation;
mod search;
mod variants;

use crate::language::with_deep_stack;
use crate::{Machine, Package, Repository, Solution, Spec};
use anyhow::{Result, bail, ensure};
use encoding::Problem;
use std::collections::BTreeMap;

const MAX_ROUNDS: usize = 2000;

/// The order of its lists has no effect.
#[derive(Clone, Debug)]
pub struct Request {
    pub specs: Vec<Spec>,
    pub machine: Machine,
    pub locked: Vec<Package>,
    pub installed: Vec<Package>,
    /// Each has a prefix. The variants that it does not state are taken to have their defaults.
    pub externals: Vec<Package>,
    /// The packages that are never built, since their externals are declared. Each has the place that does so.
    pub declared: BTreeMap<String, String>,
    /// Whether the packages that are asked for get their dependencies of the type `test`.
    pub tests: bool,
}

impl Request {
    pub fn new(specs: Vec<Spec>, machine: Machine) -> Self {
        let (locked, installed, externals, declared) = Default::default();
        Self { specs, machine, locked, installed, externals, declared, tests: false }
    }
}

pub fn solve(repository: &Repository, request: &Request) -> Result<Solution> {
    with_deep_stack(|| {
        let mut problem = Problem::new(repository, request)?;
        for _ in 0..MAX_ROUNDS {
            let (preferences, temporary) =
                (preferences::in_order(&mut problem), problem.temporary_clauses());
            let clauses: Vec<_> = problem.formula.clauses.iter().chain(&temporary).collect();
            let model = match search::search(&problem.formula, &clauses, &preferences) {
                Ok(model) => model,
                Err(involved) => bail!(explanation::explain(&problem, &clauses, &involved)),
            };
            if !paths::refine(&mut problem, &model)? {
                let solution = problem.solution(&model)?;
                return check(request, &solution).map(|()| solution);
            }
        }
        bail!(
            "found no solution in {MAX_ROUNDS} rounds, which is the limit\nhint: name more versions or variants"
        )
    })
}

/// What a request asks that the clauses do not say.
fn check(request: &Request, solution: &Solution) -> Result<()> {
    for spec in &request.specs {
        let mut roots = solution.roots.iter().map(|it| &solution.packages[it]);
        let Some(root) = roots.find(|it| it.answers_to(&spec.node.name)) else { continue };
        let members = solution.closure([&*root.name].into_iter());
        let unconditional = spec.nodes().filter(|it| it.when.is_none());
        for name in unconditional.flat_map(|it| it.propagated.keys()) {
            ensure!(
                members.iter().any(|it| it.values(name).is_some()),
                "{spec}: neither {} nor a package below it has the variant '{name}'",
                root.name
            );
        }
        ensure!(
            spec.nodes().all(|it| it.types.is_empty()) || solution.satisfies(&root.name, spec),
            "{spec}: the dependency has other types in the solution"
        );
    }
    Ok(())
}
