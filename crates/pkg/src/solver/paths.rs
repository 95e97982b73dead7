//! What clauses cannot say cheaply: that `^name` holds just if a path leads to it, and that the graph
//! has no cycle. Each model is checked, and what it has wrong becomes a clause.

use super::encoding::{Id, Kind, Link, Problem};
use super::explanation::Fact;
use super::formula::{FALSE, Literal, Model, TRUE};
use anyhow::Result;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// After this many clauses against one path, all that could lead to its end is encoded at once.
const MOST_CUTS: usize = 4;

/// `^to` or `%to`, said of `from`.
#[derive(Clone, Copy)]
pub struct Reach {
    pub from: Id,
    pub to: Id,
    pub is_direct: bool,
    pub holds: Literal,
    pub cuts: usize,
}

/// By each vertex that was reached, the one before it and the fact of the link between them.
type Trail = BTreeMap<Id, (Id, usize)>;

impl Problem<'_> {
    /// Whether the model falls short, so that another must be searched for.
    pub fn mend(&mut self, model: &Model) -> Result<bool> {
        let present =
            (0..self.vertices.len()).filter(|&id| model.holds(self.vertices[id].is_present));
        let unread: Vec<_> = present.filter(|&id| self.is_unread(id)).collect();
        let mut has_changed =
            self.learn_order(model) | self.refute_cycles(model) | self.prove_paths(model);
        if !unread.is_empty() {
            return self.read(unread).map(|()| true);
        }
        has_changed |= self.favour_present_providers(model);
        Ok(has_changed || self.refute_paths(model)? || self.hold_sticky_variants(model))
    }

    /// What lies beyond `starts`, by the links that `follows` accepts.
    pub fn walk(&self, starts: &[Id], follows: impl Fn(Id, &Link) -> bool) -> Trail {
        let (mut trail, mut pending) = (Trail::new(), VecDeque::from(starts.to_vec()));
        while let Some(id) = pending.pop_front() {
            for link in self.vertices[id].links.iter().filter(|link| follows(id, link)) {
                if let Entry::Vacant(entry) = trail.entry(link.to) {
                    entry.insert((id, link.fact));
                    pending.push_back(link.to);
                }
            }
        }
        trail
    }

    /// Whether a path for `reach` may go on from `id`. A direct one passes only virtual packages.
    fn passes(&self, reach: &Reach, id: Id) -> bool {
        !reach.is_direct || id == reach.from || self.is_virtual(id) || self.is_unread(id)
    }

    fn trail(&self, reach: &Reach, follows: impl Fn(&Link) -> bool) -> Trail {
        self.walk(&[reach.from], |id, link| self.passes(reach, id) && follows(link))
    }

    /// The negation of each step of the path, and their facts.
    fn breaks(&mut self, trail: &Trail, from: Id, mut to: Id) -> (Vec<Literal>, Vec<usize>) {
        let (mut literals, mut facts) = (Vec::new(), Vec::new());
        while let Some(&(before, fact)) = trail.get(&to).filter(|_| to != from || facts.is_empty())
        {
            literals.push(!self.depends(before, to));
            facts.insert(0, fact);
            to = before;
        }
        (literals, facts)
    }

    fn refute_cycles(&mut self, model: &Model) -> bool {
        // What is left after removing all that depends on nothing is on a cycle, or above one.
        let targets = |id: Id| {
            self.vertices[id].links.iter().filter(|it| model.holds(it.is_active)).map(|it| it.to)
        };
        let mut left: BTreeSet<_> =
            (0..self.vertices.len()).filter(|&id| targets(id).next().is_some()).collect();
        let depths = self.depths();
        let mut order = Vec::from_iter(left.iter().copied());
        order.sort_by_key(|&id| std::cmp::Reverse(depths[id]));
        while let before = order.len()
            && before > 0
        {
            order.retain(|&id| targets(id).any(|to| left.contains(&to)) || !left.remove(&id));
            if order.len() == before {
                break;
            }
        }
        let mut on_cycles = BTreeSet::new();
        for id in order {
            let trail = self.walk(&[id], |_, link| {
                model.holds(link.is_active) && !on_cycles.contains(&link.to)
            });
            if trail.contains_key(&id) {
                let (literals, facts) = self.breaks(&trail, id, id);
                let fact = self.fact(Fact::Cycle(facts));
                self.formula.add(literals, Some(fact));
                on_cycles.insert(id);
            }
        }
        !on_cycles.is_empty()
    }

    /// For each path that is there although the model denies it.
    fn prove_paths(&mut self, model: &Model) -> bool {
        let mut denied = self.reaches.clone();
        denied.retain(|it| {
            !model.holds(it.holds)
                && [it.from, it.to].iter().all(|&id| model.holds(self.vertices[id].is_present))
        });
        let mut has_changed = false;
        for reach in denied {
            let trail = self.trail(&reach, |link| model.holds(link.is_active));
            if trail.contains_key(&reach.to) {
                let (literals, facts) = self.breaks(&trail, reach.from, reach.to);
                let fact = self.fact(Fact::Path(facts));
                self.formula.add(literals.into_iter().chain([reach.holds]), Some(fact));
                has_changed = true;
            }
        }
        has_changed
    }

    /// For each path that the model claims and lacks. `depends_on("x", when = "^x")` is no path to `x`.
    fn refute_paths(&mut self, model: &Model) -> Result<bool> {
        let is_claimed =
            |it: &Reach| model.holds(it.holds) && model.holds(self.vertices[it.from].is_present);
        let mut unfounded: BTreeSet<_> =
            (0..self.reaches.len()).filter(|&it| is_claimed(&self.reaches[it])).collect();
        let trails = loop {
            let is_founded = |link: &Link| {
                model.holds(link.is_active) && !link.reaches.iter().any(|it| unfounded.contains(it))
            };
            let mut trails: BTreeMap<_, _> = unfounded
                .iter()
                .map(|&it| (it, self.trail(&self.reaches[it], is_founded)))
                .collect();
            trails.retain(|&it, trail| !trail.contains_key(&self.reaches[it].to));
            if trails.len() == unfounded.len() {
                break trails;
            }
            unfounded = trails.into_keys().collect();
        };
        for &index in &unfounded {
            // Those that hold each other up: the first of them to be true needs a link that needs none.
            let (mut circle, mut exits) = (vec![index], Vec::new());
            for at in 0.. {
                let Some(&member) = circle.get(at) else { break };
                let (reach, trail) = (&self.reaches[member], &trails[&member]);
                let inside =
                    trail.keys().chain([&reach.from]).filter(|&&id| self.passes(reach, id));
                let links = inside
                    .flat_map(|&id| &self.vertices[id].links)
                    .filter(|it| !trail.contains_key(&it.to));
                for link in links.filter(|it| it.to == reach.to || self.passes(reach, it.to)) {
                    let props = link
                        .reaches
                        .iter()
                        .filter(|it| model.holds(link.is_active) && unfounded.contains(it));
                    circle.extend(props.filter(|it| !circle.contains(it)).collect::<Vec<_>>());
                    exits.push(link);
                }
            }
            exits.retain(|link| !link.reaches.iter().any(|it| circle.contains(it)));
            let exits: Vec<_> = exits.iter().map(|link| link.is_active).collect();
            let reach = self.reaches[index];
            let fact = self.fact(Fact::Unreachable(reach.from, reach.to));
            self.formula.add(exits.into_iter().chain([!reach.holds]), Some(fact));
        }
        for (&index, trail) in &trails {
            self.reaches[index].cuts += 1;
            match self.reaches[index] {
                Reach { is_direct: true, .. } => {}
                reach @ Reach { cuts: 1, .. } if index < self.asked_reaches => {
                    self.lead(&reach, trail)
                }
                reach @ Reach { cuts: MOST_CUTS, .. } => self.encode_all_paths(&reach)?,
                _ => {}
            }
        }
        Ok(!unfounded.is_empty())
    }

    /// What it depends on under any condition, whether or not it is encoded.
    fn possible_targets(&mut self, id: Id) -> Vec<Id> {
        let (name, repository) = (self.vertices[id].name.clone(), self.repository);
        let mut names: Vec<_> = match (&self.vertices[id].kind, repository.recipe(&name)) {
            (Kind::Unread, Ok(Some(recipe))) if !recipe.releases.is_empty() => {
                recipe.dependencies.iter().map(|it| it.what.spec.node.name.clone()).collect()
            }
            (Kind::Unread, _) if crate::LANGUAGES.contains(&&*name) => Vec::new(),
            (Kind::Unread, _) => {
                repository.providers(&name).iter().flatten().map(|it| it.name.clone()).collect()
            }
            _ => {
                self.vertices[id].links.iter().map(|it| self.vertices[it.to].name.clone()).collect()
            }
        };
        names.sort();
        names.dedup();
        names.iter().map(|name| self.id(name)).collect()
    }

    /// By each vertex that could lie beyond `layer`, those before it, the nearest first. It stops at `end`.
    fn possible_sources(&mut self, mut layer: Vec<Id>, end: Option<Id>) -> BTreeMap<Id, Vec<Id>> {
        let mut sources: BTreeMap<_, _> = layer.iter().map(|&id| (id, Vec::new())).collect();
        while !layer.is_empty() && !end.is_some_and(|end| sources.contains_key(&end)) {
            self.repository
                .prefetch(&Vec::from_iter(layer.iter().map(|&id| &self.vertices[id].name)));
            for id in std::mem::take(&mut layer) {
                for target in self.possible_targets(id) {
                    layer.extend((!sources.contains_key(&target)).then_some(target));
                    sources.entry(target).or_default().push(id);
                }
            }
        }
        sources
    }

    /// Wishes for the shortest way from the graph as it is to what the request names. The best model
    /// would otherwise keep the root's defaults at any price, and change whatever is deepest.
    fn lead(&mut self, reach: &Reach, trail: &Trail) {
        let (depths, mut starts) =
            (self.depths(), Vec::from_iter(trail.keys().copied().chain([reach.from])));
        starts.sort_by_key(|&id| (depths[id], &self.vertices[id].name));
        let (sources, mut at) = (self.possible_sources(starts.clone(), Some(reach.to)), reach.to);
        if !sources.contains_key(&at) {
            let fact = self.fact(Fact::Unreachable(reach.from, reach.to));
            return self.formula.add([!reach.holds], Some(fact));
        }
        while let Some(&before) = sources[&at].first().filter(|_| !starts.contains(&at)) {
            self.vertices[before].leads.insert(at);
            at = before;
        }
    }

    /// Says at once that each step of a path needs a next one. Only a cycle could still cheat that.
    fn encode_all_paths(&mut self, reach: &Reach) -> Result<()> {
        let sources = self.possible_sources(vec![reach.from], None);
        let (mut goes_on, mut pending) = (BTreeMap::new(), vec![reach.to]);
        while let Some(id) = pending.pop() {
            for &source in sources.get(&id).into_iter().flatten() {
                goes_on.entry(source).or_insert_with(|| {
                    pending.push(source);
                    self.formula.boolean()
                });
            }
        }
        self.read(goes_on.keys().copied().collect())?;
        let fact = self.fact(Fact::Unreachable(reach.from, reach.to));
        self.formula.add([!reach.holds, *goes_on.get(&reach.from).unwrap_or(&FALSE)], Some(fact));
        for (&id, &holds) in &goes_on {
            let mut ways = vec![!holds];
            for to in BTreeSet::from_iter(self.vertices[id].links.iter().map(|link| link.to)) {
                if let Some(&onward) = if to == reach.to { Some(&TRUE) } else { goes_on.get(&to) } {
                    let step = self.depends(id, to);
                    ways.push(self.formula.all([step, onward]));
                }
            }
            self.formula.add(ways, Some(fact));
        }
        Ok(())
    }
}
