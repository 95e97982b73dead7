//! Satisfies a formula with resolvo.
//!
//! To resolvo each boolean and each choice is a package, whose values are its candidates, and each
//! clause is a requirement of the root. It decides those requirements in order. The preferences come
//! first and its activity heuristic is off, so the model that it finds is the best.

use super::formula::{Choice, Clause, Formula, Literal, Model, Preference, TRUE};
use resolvo::conflict::ConflictEdge;
use resolvo::{
    Candidates, Condition, ConditionId, ConditionalRequirement, DenseIndex, Dependencies,
    DependencyProvider, HintDependenciesAvailable, Interner, KnownDependencies, NameId, Problem,
    Requirement, SolvableId, Solver, SolverCache, StringId, UnsolvableOrCancelled, VersionSetId,
    VersionSetUnionId,
};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;

/// Numbers resolvo's ids. Names are the booleans and then the choices; solvables are the literals and
/// then the choices' values. Version sets are each literal, then each literal's subset of its choice,
/// then each whole choice.
struct Provider<'a> {
    formula: &'a Formula,
    unions: Vec<&'a [Literal]>,
    /// Where the solvables of each choice start, and where the last ends.
    starts: Vec<usize>,
}

/// The best model, or else the indices of some clauses that cannot all hold.
pub fn search(
    formula: &Formula,
    clauses: &[&Clause],
    preferences: &[Preference],
) -> Result<Model, Vec<usize>> {
    if let Some(empty) = clauses.iter().position(|it| it.literals.is_empty()) {
        return Err(vec![empty]);
    }
    let literals = 2 * formula.booleans.len();
    let used: BTreeSet<_> =
        clauses.iter().flat_map(|it| &it.literals).map(|it| it.boolean()).collect();
    // A boolean that no preference decides is false if it can be.
    let rest = used.iter().map(|&it| Preference::Holds(!Literal(2 * it as u32)));
    let choices = (0..formula.choices.len()).map(|it| Preference::First(Choice(it)));
    let (mut is_asked, mut pairs, mut order) = (vec![false; literals / 2], Vec::new(), Vec::new());
    let union = |index: usize| Requirement::from(VersionSetUnionId(index as u32));
    for preference in preferences.iter().copied().chain(rest).chain(choices) {
        match preference {
            Preference::First(choice) => {
                order.push(VersionSetId((2 * literals + choice.0) as u32).into())
            }
            Preference::Holds(literal) if literal.boolean() == 0 => {}
            Preference::Holds(literal)
                if std::mem::replace(&mut is_asked[literal.boolean()], true) => {}
            Preference::Holds(literal) => {
                order.push(union(clauses.len() + pairs.len()));
                pairs.push([literal, !literal]);
            }
        }
    }
    order.extend((0..clauses.len()).map(union));

    let unions = clauses.iter().map(|it| &it.literals[..]).chain(pairs.iter().map(|it| &it[..]));
    let mut starts = vec![literals];
    formula.choices.iter().for_each(|values| starts.push(starts[starts.len() - 1] + values));
    let provider = Provider { formula, unions: unions.collect(), starts };
    let mut solver = Solver::new(provider).with_activity_params(1.0, 0.0);
    let requirements = order
        .into_iter()
        .map(|requirement| ConditionalRequirement { condition: None, requirement });
    match solver.solve(Problem::new().requirements(requirements.collect())) {
        Ok(chosen) => Ok(solver.provider().model(&chosen)),
        Err(UnsolvableOrCancelled::Cancelled(_)) => Err((0..clauses.len()).collect()),
        Err(UnsolvableOrCancelled::Unsolvable(conflict)) => {
            let graph = conflict.graph(&solver).graph;
            let involved = graph.edge_weights().filter_map(|edge| match edge {
                ConflictEdge::Requires(Requirement::Union(union)) => Some(union.0 as usize),
                _ => None,
            });
            let involved = BTreeSet::from_iter(involved.filter(|&it| it < clauses.len()));
            Err(involved.into_iter().collect())
        }
    }
}

impl Provider<'_> {
    fn literals(&self) -> usize {
        self.starts[0]
    }

    fn choice_of(&self, solvable: usize) -> usize {
        self.starts.partition_point(|&start| start <= solvable) - 1
    }

    fn solvables(&self, name: usize) -> Range<usize> {
        match name.checked_sub(self.formula.booleans.len()) {
            Some(choice) => self.starts[choice]..self.starts[choice + 1],
            None => 2 * name..2 * name + 2,
        }
    }

    fn model(&self, chosen: &[SolvableId]) -> Model {
        let mut literals: Vec<_> = (0..self.literals()).map(|it| it % 2 == 1).collect();
        let mut choices = vec![0; self.formula.choices.len()];
        for solvable in chosen.iter().map(|it| it.to_index()).chain([TRUE.0 as usize]) {
            if solvable < self.literals() {
                (literals[solvable], literals[solvable ^ 1]) = (true, false);
            } else {
                let choice = self.choice_of(solvable);
                choices[choice] = solvable - self.starts[choice];
            }
        }
        // Derive each subset's boolean from its choice, since resolvo skips one that no clause uses.
        for (boolean, subset) in self.formula.booleans.iter().enumerate() {
            if let Some((choice, values)) = subset {
                let holds = values[choices[choice.0]];
                (literals[2 * boolean], literals[2 * boolean + 1]) = (holds, !holds);
            }
        }
        Model { literals, choices }
    }

    /// The values of its choice that a literal allows, if it stands for some.
    fn subset(&self, literal: usize) -> Option<(usize, impl Fn(usize) -> bool)> {
        let (choice, values) = self.formula.booleans.get(literal / 2)?.as_ref()?;
        let start = self.starts[choice.0];
        Some((choice.0, move |solvable: usize| {
            values[solvable - start] == literal.is_multiple_of(2)
        }))
    }
}

impl Interner for Provider<'_> {
    type NameId = NameId;
    type SolvableId = SolvableId;

    fn display_solvable(&self, solvable: SolvableId) -> impl Display + '_ {
        solvable.to_index()
    }

    fn display_name(&self, name: NameId) -> impl Display + '_ {
        name.to_index()
    }

    fn display_version_set(&self, set: VersionSetId) -> impl Display + '_ {
        set.0
    }

    fn display_string(&self, string: StringId) -> impl Display + '_ {
        string.0
    }

    fn version_set_name(&self, set: VersionSetId) -> NameId {
        let (set, booleans) = (set.0 as usize, self.formula.booleans.len());
        NameId::from_index(match set / self.literals() {
            0 => set / 2,
            1 => booleans + self.subset(set - self.literals()).map_or(0, |it| it.0),
            _ => booleans + set - 2 * self.literals(),
        })
    }

    fn solvable_name(&self, solvable: SolvableId) -> NameId {
        NameId::from_index(match solvable.to_index() {
            literal if literal < self.literals() => literal / 2,
            value => self.formula.booleans.len() + self.choice_of(value),
        })
    }

    fn version_sets_in_union(
        &self,
        union: VersionSetUnionId,
    ) -> impl Iterator<Item = VersionSetId> {
        self.unions[union.0 as usize].iter().map(|literal| VersionSetId(literal.0))
    }

    fn resolve_condition(&self, _: ConditionId) -> Condition {
        unreachable!("no requirement has a condition")
    }
}

impl DependencyProvider for Provider<'_> {
    async fn filter_candidates(
        &self,
        candidates: &[SolvableId],
        set: VersionSetId,
        inverse: bool,
    ) -> Vec<SolvableId> {
        let set = set.0 as usize;
        let subset = set.checked_sub(self.literals()).map(|it| self.subset(it));
        let is_in = |solvable| match &subset {
            None => solvable == set,
            Some(subset) => subset.as_ref().is_none_or(|it| it.1(solvable)),
        };
        candidates.iter().copied().filter(|it| is_in(it.to_index()) != inverse).collect()
    }

    async fn get_candidates(&self, name: NameId) -> Option<Candidates> {
        Some(Candidates {
            candidates: self.solvables(name.to_index()).map(SolvableId::from_index).collect(),
            hint_dependencies_available: HintDependenciesAvailable::All,
            ..Candidates::default()
        })
    }

    async fn sort_candidates(&self, _: &SolverCache<Self>, _: &mut [SolvableId]) {}

    async fn get_dependencies(&self, solvable: SolvableId) -> Dependencies {
        let set = VersionSetId((self.literals() + solvable.to_index()) as u32);
        let constrains = self.subset(solvable.to_index()).map(|_| set).into_iter().collect();
        Dependencies::Known(KnownDependencies { requirements: Vec::new(), constrains })
    }
}
