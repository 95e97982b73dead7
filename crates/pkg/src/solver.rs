//! Chooses a version and variants for each package that a request needs.
//!
//! Only the packages that a model has had are encoded. Each round searches for the best model of
//! that much, and then encodes what it brought in, and refutes what it has wrong about paths and
//! cycles. What is left out only allows more, so the first model that needs no mending is the best.

mod encoding;
mod explanation;
mod formula;
mod paths;
mod search;
mod variants;
mod wishes;

use crate::language::with_deep_stack;
use crate::{Machine, Package, Repository, Solution, Spec};
use anyhow::{Result, bail};
use encoding::Problem;

const MOST_ROUNDS: usize = 2000;

/// The order of its lists has no effect.
#[derive(Clone, Debug)]
pub struct Request {
    pub specs: Vec<Spec>,
    pub machine: Machine,
    pub locked: Vec<Package>,
    pub installed: Vec<Package>,
    /// Each has a prefix. The variants that it does not state are taken to have their defaults.
    pub externals: Vec<Package>,
    /// Whether the packages that are asked for get their dependencies of the type `test`.
    pub tests: bool,
}

impl Request {
    pub fn new(specs: Vec<Spec>, machine: Machine) -> Self {
        let (locked, installed, externals) = Default::default();
        Self { specs, machine, locked, installed, externals, tests: false }
    }
}

pub fn solve(repository: &Repository, request: &Request) -> Result<Solution> {
    with_deep_stack(|| {
        let mut problem = Problem::new(repository, request)?;
        for _ in 0..MOST_ROUNDS {
            let (wishes, passing) = (problem.wishes(), problem.passing_clauses());
            let clauses: Vec<_> = problem.formula.clauses.iter().chain(&passing).collect();
            let model = match search::search(&problem.formula, &clauses, &wishes) {
                Ok(model) => model,
                Err(involved) => bail!(problem.explain(&clauses, &involved)),
            };
            if !problem.mend(&model)? {
                return Ok(problem.solution(&model));
            }
        }
        bail!(
            "found no solution in {MOST_ROUNDS} rounds, which is the limit\nhint: name more versions or variants"
        )
    })
}
