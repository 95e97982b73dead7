//! The clauses of variants: a boolean for each value.

use super::encoding::{Id, Kind, Problem};
use super::explanation::Fact;
use super::formula::{Clause, FALSE, Literal, Model, TRUE};
use crate::{Recipe, Value, Wanted};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct VariantState {
    /// The index of each definition in the recipe, and the literal for when it applies.
    pub definitions: Vec<(usize, Literal)>,
    pub exists: Literal,
    pub values: BTreeMap<String, Literal>,
    /// The variant takes any value, so `values` grows as recipes that name one are encoded.
    is_open: bool,
    /// The variant is sticky and a model has changed it, so it needs `sticky_clauses`.
    is_held: bool,
    fact: usize,
    /// The indices of the values of each definition that have a condition, and those conditions.
    conditions: BTreeMap<(usize, usize), Literal>,
}

impl VariantState {
    pub fn has(&self, value: &str) -> Literal {
        self.values.get(value).copied().unwrap_or(FALSE)
    }

    fn definition(&self, model: &Model) -> Option<usize> {
        self.definitions.iter().find(|it| model.holds(it.1)).map(|it| it.0)
    }

    pub fn value(&self, recipe: &Recipe, model: &Model) -> Option<Value> {
        let variant = &recipe.variants[self.definition(model)?].what;
        let mut values = self.values.iter().filter(|it| model.holds(*it.1)).map(|it| it.0.clone());
        match (variant.is_switch, variant.is_multi) {
            (true, _) => Some(Value::Switch(model.holds(self.has("true")))),
            (_, true) => Some(Value::Many(values.collect())),
            _ => values.next().map(Value::One),
        }
    }
}

impl Problem<'_> {
    pub fn encode_variants(&mut self, id: Id, recipe: &Recipe) {
        // Conditions name other variants, so all have their booleans before any condition is read.
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (index, stated) in recipe.variants.iter().enumerate() {
            by_name.entry(&stated.what.name).or_default().push((index, stated));
        }
        for (&name, definitions) in &by_name {
            let is_always = definitions.iter().any(|it| it.1.when.is_empty());
            let mut values = BTreeMap::new();
            for variant in definitions.iter().map(|it| &it.1.what) {
                for value in variant.values.iter().map(|it| &it.0).chain(&variant.default) {
                    values.entry(value.clone()).or_insert(FALSE);
                }
            }
            // An external may have a value of an open variant that no spec names.
            let is_open = definitions.iter().any(|it| it.1.what.values.is_empty());
            for external in
                self.request.externals.iter().filter(|it| is_open && it.name == recipe.name)
            {
                values.extend(
                    external.values(name).into_iter().flatten().map(|it| (it.into(), FALSE)),
                );
            }
            if is_always && values.len() == 2 && definitions.iter().all(|it| it.1.what.is_switch) {
                let is_on = self.formula.boolean();
                for (value, literal) in values.values_mut().zip([!is_on, is_on]) {
                    *value = literal;
                }
            } else {
                values.values_mut().for_each(|value| *value = self.formula.boolean());
            }
            let state = VariantState {
                definitions: Vec::new(),
                exists: if is_always { TRUE } else { self.formula.boolean() },
                values,
                is_open,
                is_held: false,
                fact: self.fact(Fact::Variant(id, name.clone())),
                conditions: BTreeMap::new(),
            };
            self.vertices[id].variants.insert(name.clone(), state);
        }
        for (name, stated) in by_name {
            let (mut later, mut definitions, mut conditions) = (FALSE, Vec::new(), BTreeMap::new());
            for &(index, stated) in stated.iter().rev() {
                let when = self.condition(id, &stated.when);
                definitions.push((index, self.formula.all([when, !later])));
                later = self.formula.any([later, when]);
                for (at, value) in
                    stated.what.values.iter().enumerate().filter(|it| !it.1.1.is_empty())
                {
                    conditions.insert((index, at), self.condition(id, &value.1));
                }
            }
            let Some(state) = self.vertices[id].variants.get_mut(name) else { continue };
            definitions.retain(|it| it.1 != FALSE);
            (state.definitions, state.conditions) = (definitions, conditions);
            self.formula.add([!state.exists, later], Some(state.fact));
            self.formula.add([state.exists, !later], None);
            if !state.is_open {
                let clauses = self.variant_clauses(id, recipe, name);
                self.formula.clauses.extend(clauses);
            }
        }
    }

    pub fn has_wanted(&mut self, id: Id, name: &str, wanted: &Wanted) -> Literal {
        let Some(state) = self.vertices[id].variants.get_mut(name) else { return FALSE };
        for value in wanted.values.iter().filter(|_| state.is_open).cloned().collect::<Vec<_>>() {
            state.values.entry(value).or_insert_with(|| self.formula.boolean());
        }
        let others =
            state.values.iter().filter(|it| wanted.is_exact && !wanted.values.contains(it.0));
        let parts =
            wanted.values.iter().map(|value| state.has(value)).chain(others.map(|it| !*it.1));
        self.formula.all(parts.chain(wanted.values.is_empty().then_some(state.exists)))
    }

    fn variant_clauses(&mut self, id: Id, recipe: &Recipe, name: &str) -> Vec<Clause> {
        let (state, is_absent) =
            (self.vertices[id].variants[name].clone(), !self.vertices[id].is_present);
        let mut clauses = Vec::new();
        let mut add = |literals: &[Literal], fact| {
            clauses.extend(Clause::new(literals.iter().copied().chain([is_absent]), Some(fact)));
        };
        let values: Vec<_> = state.values.values().copied().collect();
        add(&[&values[..], &[!state.exists]].concat(), state.fact);
        values.iter().for_each(|&value| add(&[!value, state.exists], state.fact));
        for &(index, counts) in &state.definitions {
            let variant = &recipe.variants[index].what;
            let mut allowed = BTreeMap::<_, Vec<_>>::new();
            for (at, (value, _)) in variant.values.iter().enumerate() {
                let condition = *state.conditions.get(&(index, at)).unwrap_or(&TRUE);
                allowed.entry(value).or_default().push(condition);
            }
            for (value, &has) in state.values.iter().filter(|_| !variant.values.is_empty()) {
                let conditions = allowed.remove(value).unwrap_or_default();
                add(&[conditions, vec![!counts, !has]].concat(), state.fact);
            }
            let group =
                |values: &Vec<String>| self.formula.any(values.iter().map(|it| state.has(it)));
            let rivals = match variant.is_multi {
                true => variant.groups.iter().map(group).collect(),
                false => values.clone(),
            };
            for [one, other] in self.formula.exclusions(&rivals) {
                add(&[!counts, one, other], state.fact);
            }
            for external in self.request.externals.iter().filter(|it| it.name == recipe.name) {
                let is_used = self.is_candidate(id, |it| it.external == Some(external));
                let default = variant.default.iter().map(String::as_str).collect();
                let actual = external.values(name).unwrap_or(default);
                let fact = self.fact(Fact::External(id, external.to_string()));
                for (value, &has) in &state.values {
                    let agrees = if actual.contains(&&**value) { has } else { !has };
                    add(&[!is_used, !counts, agrees], fact);
                }
            }
        }
        clauses
    }

    /// The clauses for this round only, since a recipe that is encoded later may loosen them.
    pub fn temporary_clauses(&mut self) -> Vec<Clause> {
        let mut clauses = self.propagation_clauses();
        for id in 0..self.vertices.len() {
            let Kind::Package { recipe, .. } = &self.vertices[id].kind else { continue };
            let (recipe, variants) = (recipe.clone(), self.vertices[id].variants.iter());
            let variants = variants.filter(|it| it.1.is_open || it.1.is_held);
            for (name, state) in variants.map(|it| (it.0.clone(), it.1.clone())).collect::<Vec<_>>()
            {
                if state.is_open {
                    clauses.extend(self.variant_clauses(id, &recipe, &name));
                }
                if state.is_held {
                    clauses.extend(self.sticky_clauses(id, &recipe, &name, &state));
                }
            }
        }
        clauses
    }

    fn sticky_clauses(
        &mut self,
        id: Id,
        recipe: &Recipe,
        name: &str,
        state: &VariantState,
    ) -> Vec<Clause> {
        let is_external = self.is_candidate(id, |it| it.external.is_some());
        let mut clauses = Vec::new();
        for &(index, counts) in
            state.definitions.iter().filter(|it| recipe.variants[it.0].what.is_sticky)
        {
            let (fact, vertex) = (self.fact(Fact::Sticky(id, index)), &self.vertices[id]);
            for (value, &has) in &state.values {
                let askers =
                    vertex.asked.iter().filter(|it| it.0 == name && it.1 == *value).map(|it| it.2);
                let askers = askers.chain(self.propagators(id, name, value));
                let literals = askers.chain([!vertex.is_present, is_external, !counts, !has]);
                let is_change = !recipe.variants[index].what.default.contains(value);
                clauses.extend(Clause::new(literals, Some(fact)).filter(|_| is_change));
            }
        }
        clauses
    }

    /// Flags sticky variants that the model changed, and returns whether any is new. This waits for a
    /// whole graph, which shows who asks for the change.
    pub fn hold_sticky_variants(&mut self, model: &Model) -> bool {
        let mut has_changed = false;
        for vertex in self.vertices.iter_mut().filter(|it| model.holds(it.is_present)) {
            let Kind::Package { recipe, .. } = &vertex.kind else { continue };
            for state in vertex.variants.values_mut().filter(|it| !it.is_held) {
                let Some(variant) = state.definition(model).map(|it| &recipe.variants[it].what)
                else {
                    continue;
                };
                let mut values = state.values.iter().filter(|it| model.holds(*it.1));
                state.is_held =
                    variant.is_sticky && values.any(|it| !variant.default.contains(it.0));
                has_changed |= state.is_held;
            }
        }
        has_changed
    }
}
