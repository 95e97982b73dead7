//! What clauses cannot say cheaply: that `^name` holds just if a path leads to it, and that the graph
//! has no cycle. Each model is checked, and what it has wrong becomes a clause.

use super::encoding::{Id, Kind, Link, Problem};
use super::explanation::Fact;
use super::formula::{FALSE, Literal, Model, TRUE};
use super::{order, preferences};
use anyhow::Result;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// After this many refutations of one reach, all possible paths to its end are encoded at once.
const MAX_CUTS: usize = 4;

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

/// Adds what the model shows to be missing. Returns whether another search is needed.
pub fn refine(problem: &mut Problem<'_>, model: &Model) -> Result<bool> {
    let present =
        (0..problem.vertices.len()).filter(|&id| model.holds(problem.vertices[id].is_present));
    let unread: Vec<_> = present.filter(|&id| problem.is_unread(id)).collect();
    let mut has_changed =
        order::learn(problem, model) | refute_cycles(problem, model) | prove_paths(problem, model);
    if !unread.is_empty() {
        return problem.read(unread).map(|()| true);
    }
    has_changed |= preferences::favour_present_providers(problem, model);
    has_changed |= problem.extend_propagations(model);
    Ok(has_changed || refute_paths(problem, model)? || problem.hold_sticky_variants(model))
}

/// The vertices reachable from `starts` by the links that `follows` accepts.
pub fn walk(problem: &Problem<'_>, starts: &[Id], follows: impl Fn(Id, &Link) -> bool) -> Trail {
    let (mut trail, mut pending) = (Trail::new(), VecDeque::from(starts.to_vec()));
    while let Some(id) = pending.pop_front() {
        for link in problem.vertices[id].links.iter().filter(|link| follows(id, link)) {
            if let Entry::Vacant(entry) = trail.entry(link.to) {
                entry.insert((id, link.fact));
                pending.push_back(link.to);
            }
        }
    }
    trail
}

/// Whether a path for `reach` may go on from `id`. A direct one passes only virtual packages.
fn passes(problem: &Problem<'_>, reach: &Reach, id: Id) -> bool {
    !reach.is_direct || id == reach.from || problem.is_virtual(id) || problem.is_unread(id)
}

fn trail_for(problem: &Problem<'_>, reach: &Reach, follows: impl Fn(&Link) -> bool) -> Trail {
    walk(problem, &[reach.from], |id, link| passes(problem, reach, id) && follows(link))
}

/// The negation of each step of the path, and their facts.
fn negated_path(
    problem: &mut Problem<'_>,
    trail: &Trail,
    from: Id,
    mut to: Id,
) -> (Vec<Literal>, Vec<usize>) {
    let (mut literals, mut facts) = (Vec::new(), Vec::new());
    while let Some(&(before, fact)) = trail.get(&to).filter(|_| to != from || facts.is_empty()) {
        literals.push(!problem.depends(before, to));
        facts.insert(0, fact);
        to = before;
    }
    (literals, facts)
}

fn refute_cycles(problem: &mut Problem<'_>, model: &Model) -> bool {
    // What is left after removing all that depends on nothing is on a cycle, or above one.
    let targets = |id: Id| {
        problem.vertices[id].links.iter().filter(|it| model.holds(it.is_active)).map(|it| it.to)
    };
    let mut left: BTreeSet<_> =
        (0..problem.vertices.len()).filter(|&id| targets(id).next().is_some()).collect();
    let depths = order::depths(problem);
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
        let trail = walk(problem, &[id], |_, link| {
            model.holds(link.is_active) && !on_cycles.contains(&link.to)
        });
        if trail.contains_key(&id) {
            let (literals, facts) = negated_path(problem, &trail, id, id);
            let fact = problem.fact(Fact::Cycle(facts));
            problem.formula.add(literals, Some(fact));
            on_cycles.insert(id);
        }
    }
    !on_cycles.is_empty()
}

/// Adds a clause for each path that exists although the model says that it does not.
fn prove_paths(problem: &mut Problem<'_>, model: &Model) -> bool {
    let mut denied = problem.reaches.clone();
    denied.retain(|it| {
        !model.holds(it.holds)
            && [it.from, it.to].iter().all(|&id| model.holds(problem.vertices[id].is_present))
    });
    let mut has_changed = false;
    for reach in denied {
        let trail = trail_for(problem, &reach, |link| model.holds(link.is_active));
        if trail.contains_key(&reach.to) {
            let (literals, facts) = negated_path(problem, &trail, reach.from, reach.to);
            let fact = problem.fact(Fact::Path(facts));
            problem.formula.add(literals.into_iter().chain([reach.holds]), Some(fact));
            has_changed = true;
        }
    }
    has_changed
}

/// Adds a clause for each path that the model claims but lacks. A path may not justify itself, as in
/// `depends_on("x", when = "^x")`.
fn refute_paths(problem: &mut Problem<'_>, model: &Model) -> Result<bool> {
    let is_claimed =
        |it: &Reach| model.holds(it.holds) && model.holds(problem.vertices[it.from].is_present);
    let mut unfounded: BTreeSet<_> =
        (0..problem.reaches.len()).filter(|&it| is_claimed(&problem.reaches[it])).collect();
    let trails = loop {
        let is_founded = |link: &Link| {
            model.holds(link.is_active) && !link.reaches.iter().any(|it| unfounded.contains(it))
        };
        let trail = |&it: &usize| (it, trail_for(problem, &problem.reaches[it], is_founded));
        let mut trails: BTreeMap<_, _> = unfounded.iter().map(trail).collect();
        trails.retain(|&it, trail| !trail.contains_key(&problem.reaches[it].to));
        if trails.len() == unfounded.len() {
            break trails;
        }
        unfounded = trails.into_keys().collect();
    };
    for &index in &unfounded {
        // Collect the reaches that justify each other. One of them needs a link that depends on none.
        let (mut circle, mut exits) = (vec![index], Vec::new());
        for at in 0.. {
            let Some(&member) = circle.get(at) else { break };
            let (reach, trail) = (&problem.reaches[member], &trails[&member]);
            let inside =
                trail.keys().chain([&reach.from]).filter(|&&id| passes(problem, reach, id));
            let links = inside
                .flat_map(|&id| &problem.vertices[id].links)
                .filter(|it| !trail.contains_key(&it.to));
            for link in links.filter(|it| it.to == reach.to || passes(problem, reach, it.to)) {
                if model.holds(link.is_active) {
                    let is_new = |it: &&usize| unfounded.contains(it) && !circle.contains(it);
                    circle.extend(Vec::from_iter(link.reaches.iter().filter(is_new)));
                }
                exits.push(link);
            }
        }
        exits.retain(|link| !link.reaches.iter().any(|it| circle.contains(it)));
        let exits: Vec<_> = exits.iter().map(|link| link.is_active).collect();
        let reach = problem.reaches[index];
        let fact = problem.fact(Fact::Unreachable(reach.from, reach.to));
        problem.formula.add(exits.into_iter().chain([!reach.holds]), Some(fact));
    }
    for (&index, trail) in &trails {
        problem.reaches[index].cuts += 1;
        match problem.reaches[index] {
            Reach { is_direct: true, .. } => {}
            reach @ Reach { cuts: 1, .. } if index < problem.asked_reaches => {
                prefer_shortest_path(problem, &reach, trail)
            }
            reach @ Reach { cuts: MAX_CUTS, .. } => encode_all_paths(problem, &reach)?,
            _ => {}
        }
    }
    Ok(!unfounded.is_empty())
}

/// All that the vertex could depend on, whether or not it is encoded yet.
fn possible_targets(problem: &mut Problem<'_>, id: Id) -> Vec<Id> {
    let (name, repository) = (problem.vertices[id].name.clone(), problem.repository);
    let mut names: Vec<_> = match (&problem.vertices[id].kind, repository.recipe(&name)) {
        (Kind::Unread, Ok(Some(recipe))) if !recipe.releases.is_empty() => {
            recipe.dependencies.iter().map(|it| it.what.spec.node.name.clone()).collect()
        }
        (Kind::Unread, _) if crate::LANGUAGES.contains(&&*name) => Vec::new(),
        (Kind::Unread, _) => {
            repository.providers(&name).iter().flatten().map(|it| it.name.clone()).collect()
        }
        _ => problem.vertices[id]
            .links
            .iter()
            .map(|it| problem.vertices[it.to].name.clone())
            .collect(),
    };
    names.sort();
    names.dedup();
    names.iter().map(|name| problem.id(name)).collect()
}

/// The possible predecessors of each vertex reachable from `layer`, nearest first. Stops at `end`.
fn possible_sources(
    problem: &mut Problem<'_>,
    mut layer: Vec<Id>,
    end: Option<Id>,
) -> BTreeMap<Id, Vec<Id>> {
    let mut sources: BTreeMap<_, _> = layer.iter().map(|&id| (id, Vec::new())).collect();
    while !layer.is_empty() && !end.is_some_and(|end| sources.contains_key(&end)) {
        problem
            .repository
            .prefetch(&Vec::from_iter(layer.iter().map(|&id| &problem.vertices[id].name)));
        for id in std::mem::take(&mut layer) {
            for target in possible_targets(problem, id) {
                layer.extend((!sources.contains_key(&target)).then_some(target));
                sources.entry(target).or_default().push(id);
            }
        }
    }
    sources
}

/// Prefers the shortest path from the current graph to a `^name` of the request. The best model would
/// otherwise keep the root's defaults at any price, and change the deepest package.
fn prefer_shortest_path(problem: &mut Problem<'_>, reach: &Reach, trail: &Trail) {
    let (depths, mut starts) =
        (order::depths(problem), Vec::from_iter(trail.keys().copied().chain([reach.from])));
    starts.sort_by_key(|&id| (depths[id], &problem.vertices[id].name));
    let (sources, mut at) = (possible_sources(problem, starts.clone(), Some(reach.to)), reach.to);
    if !sources.contains_key(&at) {
        let fact = problem.fact(Fact::Unreachable(reach.from, reach.to));
        return problem.formula.add([!reach.holds], Some(fact));
    }
    while let Some(&before) = sources[&at].first().filter(|_| !starts.contains(&at)) {
        problem.vertices[before].leads.insert(at);
        at = before;
    }
}

/// Encodes that each step of a path needs a next step. Only a cycle can still satisfy that falsely.
fn encode_all_paths(problem: &mut Problem<'_>, reach: &Reach) -> Result<()> {
    let sources = possible_sources(problem, vec![reach.from], None);
    let (mut goes_on, mut pending) = (BTreeMap::new(), vec![reach.to]);
    while let Some(id) = pending.pop() {
        for &source in sources.get(&id).into_iter().flatten() {
            goes_on.entry(source).or_insert_with(|| {
                pending.push(source);
                problem.formula.boolean()
            });
        }
    }
    problem.read(goes_on.keys().copied().collect())?;
    let fact = problem.fact(Fact::Unreachable(reach.from, reach.to));
    problem.formula.add([!reach.holds, *goes_on.get(&reach.from).unwrap_or(&FALSE)], Some(fact));
    for (&id, &holds) in &goes_on {
        let mut ways = vec![!holds];
        for to in BTreeSet::from_iter(problem.vertices[id].links.iter().map(|link| link.to)) {
            if let Some(&onward) = if to == reach.to { Some(&TRUE) } else { goes_on.get(&to) } {
                let step = problem.depends(id, to);
                ways.push(problem.formula.all([step, onward]));
            }
        }
        problem.formula.add(ways, Some(fact));
    }
    Ok(())
}
