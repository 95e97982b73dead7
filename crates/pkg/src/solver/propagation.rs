//! What a spec demands that is no condition: propagated variants, compiler flags and Git references.

use super::encoding::{Id, Kind, Problem};
use super::formula::{Clause, Literal, Model};
use super::paths;
use crate::{DependencyType, Node, Solution, Wanted};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

/// A node with any of those, which a spec demands of a package.
pub struct Propagation {
    pub guard: Literal,
    pub from: Id,
    pub node: Node,
    pub fact: usize,
    /// The packages that have been at or below `from` in any model so far.
    pub reached: BTreeSet<Id>,
}

impl Problem<'_> {
    /// Returns whether the model has a package with a propagated variant that no clause covers yet.
    pub fn extend_propagations(&mut self, model: &Model) -> bool {
        let mut has_changed = false;
        for index in 0..self.propagations.len() {
            let Propagation { guard, from, node, .. } = &self.propagations[index];
            if !model.holds(*guard) || node.propagated.is_empty() {
                continue;
            }
            let below = paths::walk(self, &[*from], |_, link| model.holds(link.is_active));
            let has_any = |id: &Id| {
                node.propagated.keys().any(|it| self.vertices[*id].variants.contains_key(it))
            };
            let found: Vec<_> = below.into_keys().chain([*from]).filter(has_any).collect();
            for id in found {
                has_changed |= self.propagations[index].reached.insert(id);
            }
        }
        has_changed
    }

    /// As in Spack, a package that a spec asks for the variant by name has that value instead. A recipe
    /// that is encoded later may do so, and the clauses are for one round.
    pub fn propagation_clauses(&mut self) -> Vec<Clause> {
        let mut clauses = Vec::new();
        for index in 0..self.propagations.len() {
            let &Propagation { guard, from, fact, .. } = &self.propagations[index];
            let variants = self.propagations[index].node.propagated.clone();
            for id in self.propagations[index].reached.clone() {
                let is_below = (id != from).then(|| self.reach(from, id, false, &mut Vec::new()));
                for (name, wanted) in &variants {
                    if id != from && !self.can_have(id, name, wanted) {
                        continue;
                    }
                    let (has, vertex) = (self.has_wanted(id, name, wanted), &self.vertices[id]);
                    let Some(state) = vertex.variants.get(name) else { continue };
                    let askers = vertex
                        .asked
                        .iter()
                        .filter(|it| id != from && it.0 == *name && !wanted.values.contains(&it.1));
                    let excuses = askers.map(|it| it.2).chain(is_below.map(|it| !it));
                    clauses.extend(Clause::new(
                        excuses.chain([!guard, !state.exists, has]),
                        Some(fact),
                    ));
                }
            }
        }
        clauses
    }

    /// Whether a variant is passed on to the package, which counts as asking for it.
    pub fn propagators(&self, id: Id, name: &str, value: &str) -> Vec<Literal> {
        let passes = |it: &&Propagation| {
            it.reached.contains(&id)
                && it.node.propagated.get(name).is_some_and(|it| it.values.contains(value))
        };
        self.propagations.iter().filter(passes).map(|it| it.guard).collect()
    }

    fn can_have(&self, id: Id, name: &str, wanted: &Wanted) -> bool {
        let Kind::Package { recipe, .. } = &self.vertices[id].kind else { return false };
        recipe.variants.iter().map(|it| &it.what).filter(|it| it.name == name).any(|variant| {
            let is_listed = |value: &String| variant.values.iter().any(|it| it.0 == *value);
            variant.values.is_empty() || wanted.values.iter().all(is_listed)
        })
    }

    pub fn give_references(&self, model: &Model, solution: &mut Solution) -> Result<()> {
        for Propagation { from, node, .. } in
            self.propagations.iter().filter(|it| model.holds(it.guard))
        {
            let name = &self.vertices[self.resolved(*from, model)].name;
            if let (Some(new), Some(package)) = (&node.git, solution.packages.get_mut(name)) {
                let old = package.git.get_or_insert_with(|| new.clone());
                ensure!(old == new, "{name} is asked for at both git.{old} and git.{new}");
            }
        }
        Ok(())
    }

    /// A package's own flags come after those that it inherits, and so override them.
    pub fn give_flags(&self, model: &Model, solution: &mut Solution) {
        let mut given = BTreeSet::new();
        for Propagation { from, node, .. } in
            self.propagations.iter().filter(|it| model.holds(it.guard))
        {
            for (position, flags) in node.flags.iter().enumerate() {
                let linked = paths::walk(self, &[*from], |id, link| {
                    let is_linked =
                        self.is_virtual(id) || link.types.contains(&DependencyType::Link);
                    flags.is_propagated && is_linked && model.holds(link.is_active)
                });
                let own = self.resolved(*from, model);
                for id in linked.into_keys().chain([own]) {
                    let source = &self.vertices[own].name;
                    given.insert((&self.vertices[id].name, id == own, source, position, flags));
                }
            }
        }
        for (name, .., flags) in given.into_iter().filter(|it| !it.4.text.trim().is_empty()) {
            if let Some(package) =
                solution.packages.get_mut(name).filter(|it| it.external.is_none())
            {
                let text = package.flags.entry(flags.kind.clone()).or_default();
                *text = format!("{text} {}", flags.text).trim().into();
            }
        }
    }
}
