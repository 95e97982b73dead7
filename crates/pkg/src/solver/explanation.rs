//! Why there is no solution: the fewest facts that clash, each with the line that states it.

use super::encoding::{Id, Kind, Problem};
use super::formula::Clause;
use super::order;
use super::search::search;
use crate::{Node, Recipe, Spec, Stated};
use hone_base::did_you_mean;
use std::collections::BTreeSet;
use std::sync::Arc;

const MAX_LINES: usize = 14;
const MAX_ALIKE: usize = 3;
const MAX_LISTED: usize = 8;
/// Bounds the work of minimising a conflict, which takes a search for each fact.
const MAX_CLAUSES_TRIED: usize = 400_000;

/// An index is that of a directive among those of its kind.
pub enum Fact {
    Request(Box<Spec>),
    Dependency(Id, usize),
    Conflict(Id, usize),
    Requirement(Id, usize),
    Variant(Id, String),
    Sticky(Id, usize),
    Provides(Id, String),
    Together(Id, usize),
    External(Id, String),
    Declared(Id),
    Missing(Id),
    Unreachable(Id, Id),
    /// The facts of the links along the path.
    Path(Vec<usize>),
    Cycle(Vec<usize>),
}

/// Lines of one `topic` are alike, and only the first few are shown.
struct Line {
    topic: String,
    text: String,
}

/// A line that is like no other.
fn plain(text: String) -> Line {
    Line { topic: text.clone(), text }
}

fn listed(items: impl IntoIterator<Item = String>) -> String {
    crate::recipe::listed(items, MAX_LISTED)
}

fn line<T>(
    recipe: &Recipe,
    stated: &Stated<T>,
    topic: &str,
    rest: &str,
    message: Option<&str>,
) -> Line {
    let topic = format!("{} {topic}", recipe.name);
    let message =
        message.map(|it| format!(": {}", Vec::from_iter(it.split_whitespace()).join(" ")));
    let (place, when) = (recipe.place(stated.line), stated.condition());
    Line { text: format!("{place}: {topic}{rest}{when}{}", message.unwrap_or_default()), topic }
}

pub fn explain(problem: &Problem<'_>, clauses: &[&Clause], involved: &[usize]) -> String {
    // The clauses that resolvo used are few, so most facts are ruled out cheaply among them alone.
    let used: Vec<_> = involved.iter().map(|&it| clauses[it]).collect();
    let facts = minimal_conflict(problem, &used, used.iter().filter_map(|it| it.fact).collect());
    let facts = minimal_conflict(problem, clauses, facts);

    let (depths, mut facts) = (order::depths(problem), Vec::from_iter(facts));
    facts.sort_by_key(|&it| match problem.facts[it] {
        Fact::Request(_) => None,
        Fact::Dependency(id, _) | Fact::Conflict(id, _) | Fact::Requirement(id, _) => {
            Some(depths[id])
        }
        Fact::Variant(id, _) | Fact::Sticky(id, _) | Fact::Provides(id, _) => Some(depths[id]),
        _ => Some(usize::MAX),
    });
    let (mut lines, mut seen) =
        (Vec::from_iter(facts.iter().flat_map(|&it| fact_lines(problem, it))), BTreeSet::new());
    lines.retain(|line| seen.insert(line.text.clone()));
    let mut shown = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let alike = |lines: &[Line]| lines.iter().filter(|it| it.topic == line.topic).count();
        match (alike(&lines[..at]), alike(&lines[at..])) {
            (MAX_ALIKE, more) if more > 1 => {
                shown.push(format!("… and {more} more where {}", line.topic))
            }
            (0..=MAX_ALIKE, _) => shown.push(line.text.clone()),
            _ => {}
        }
    }
    if shown.len() > MAX_LINES + 1 {
        let hidden = MAX_LINES / 2..shown.len() - MAX_LINES / 2;
        shown.splice(hidden.clone(), [format!("… {} more lines", hidden.len())]);
    }
    let machine_keys = ["%", "platform=", "target=", "os="];
    if lines.iter().any(|it| machine_keys.iter().any(|key| it.text.contains(key))) {
        shown.push(format!("the toolchain is {}", problem.request.machine));
    }
    let hint = facts.iter().find_map(|&it| hint(problem, it)).unwrap_or_default();
    format!("there is no solution, since these cannot all hold:\n  {}{hint}", shown.join("\n  "))
}

fn hint(problem: &Problem<'_>, fact: usize) -> Option<String> {
    if let Fact::Declared(id) = problem.facts[fact] {
        let name = &problem.vertices[id].name;
        return Some(format!(
            "\nhint: with `buildable = true` there, hone may build another {name}"
        ));
    }
    let Fact::Missing(id) = problem.facts[fact] else { return None };
    let name = &problem.vertices[id].name;
    if let Some(directory) = problem.repository.with_python_for(name) {
        return Some(format!(
            "\nhint: {} has Spack's recipes; convert them with `hone pkg import`",
            directory.display()
        ));
    }
    (!problem.roots.contains(&id))
        .then(|| format!("\nhint: if the system has it, run `hone pkg find {name}`"))
}

/// Drops each fact without which the others still clash.
fn minimal_conflict(
    problem: &Problem<'_>,
    clauses: &[&Clause],
    mut facts: BTreeSet<usize>,
) -> BTreeSet<usize> {
    let mut tried = 0;
    for fact in facts.clone().into_iter().rev() {
        if !facts.contains(&fact) || tried > MAX_CLAUSES_TRIED {
            continue;
        }
        let is_kept = |it: &&Clause| it.fact.is_none_or(|it| it != fact && facts.contains(&it));
        let kept: Vec<_> = clauses.iter().copied().filter(is_kept).collect();
        tried += kept.len();
        if let Err(involved) = search(&problem.formula, &kept, &[]) {
            facts = involved.into_iter().filter_map(|it| kept[it].fact).collect();
        }
    }
    facts
}

fn recipe_of(problem: &Problem<'_>, id: Id) -> Arc<Recipe> {
    problem.repository.recipe(&problem.vertices[id].name).ok().flatten().unwrap_or_default()
}

fn fact_lines(problem: &Problem<'_>, fact: usize) -> Vec<Line> {
    let name = |id: Id| &problem.vertices[id].name;
    let links =
        |facts: &[usize]| Vec::from_iter(facts.iter().flat_map(|&it| fact_lines(problem, it)));
    let with_impossible = |line, owner: &str, specs: &[Spec]| {
        let nodes = specs.iter().flat_map(Spec::nodes);
        [line]
            .into_iter()
            .chain(nodes.flat_map(|node| impossible_demands(problem, owner, node)))
            .collect()
    };
    match &problem.facts[fact] {
        Fact::Request(spec) => {
            with_impossible(plain(format!("the request: {spec}")), "", std::slice::from_ref(spec))
        }
        &Fact::Dependency(id, index) => {
            let recipe = recipe_of(problem, id);
            let (stated, spec) =
                (&recipe.dependencies[index], &recipe.dependencies[index].what.spec);
            let (topic, text) = (format!("depends on {}", spec.node.name), spec.to_string());
            let line = line(&recipe, stated, &topic, &text[spec.node.name.len()..], None);
            with_impossible(line, "", std::slice::from_ref(spec))
        }
        &Fact::Conflict(id, index) => {
            let recipe = recipe_of(problem, id);
            let stated = &recipe.conflicts[index];
            let spec = format!(" {}", stated.what.spec);
            vec![line(&recipe, stated, "conflicts with", &spec, stated.what.message.as_deref())]
        }
        &Fact::Requirement(id, index) => {
            let recipe = recipe_of(problem, id);
            let (stated, what) = (&recipe.requirements[index], &recipe.requirements[index].what);
            let count = match (what.alternatives.len(), what.is_exclusive) {
                (1, _) => "",
                (_, true) => " exactly one of",
                (_, false) => " one of",
            };
            let specs =
                format!("{count} {}", listed(what.alternatives.iter().map(Spec::to_string)));
            let line = line(&recipe, stated, "requires", &specs, what.message.as_deref());
            with_impossible(line, name(id), &what.alternatives)
        }
        Fact::Variant(id, variant) => variant_lines(&recipe_of(problem, *id), variant),
        &Fact::Sticky(id, index) => {
            let recipe = recipe_of(problem, id);
            let (stated, what) = (&recipe.variants[index], &recipe.variants[index].what);
            let (variant, default) = (&what.name, what.default.join(","));
            let comma = if stated.when.is_empty() { "" } else { "," };
            let text =
                format!("keeps {variant}={default} unless it is asked for another value{comma}");
            vec![line(&recipe, stated, &text, "", None)]
        }
        Fact::Provides(id, provided) => provision_lines(&recipe_of(problem, *id), provided),
        &Fact::Together(id, index) => {
            let recipe = recipe_of(problem, id);
            let stated = &recipe.provisions[index];
            let names = listed(stated.what.iter().map(|it| it.0.clone()));
            vec![line(&recipe, stated, "provides", &format!(" {names} only together"), None)]
        }
        Fact::External(id, _) | Fact::Declared(id)
            if let Some(line) = declaration(problem, name(*id)) =>
        {
            vec![line]
        }
        Fact::External(_, package) => {
            vec![plain(format!("the system has {package}, with defaults for its other variants"))]
        }
        Fact::Declared(_) => Vec::new(),
        &Fact::Missing(id) if problem.repository.has(name(id)) => {
            vec![plain(format!("{}: {} has no version", recipe_of(problem, id).place(1), name(id)))]
        }
        &Fact::Missing(id) => {
            let (name, near) = (name(id), problem.repository.did_you_mean(name(id)));
            vec![plain(format!("there is no recipe for {name}, and nothing provides it{near}"))]
        }
        &Fact::Unreachable(from, to) => {
            let facts =
                problem.vertices[from].links.iter().filter(|link| leads_to(problem, link.to, to));
            let mut lines = links(&Vec::from_iter(facts.map(|link| link.fact)));
            let otherwise = if lines.is_empty() { "" } else { " otherwise" };
            lines.push(plain(format!("{} does not{otherwise} depend on {}", name(from), name(to))));
            lines
        }
        Fact::Path(facts) => links(facts),
        Fact::Cycle(facts) => links(facts)
            .into_iter()
            .chain([plain("dependencies cannot form a cycle".into())])
            .collect(),
    }
}

fn declaration(problem: &Problem<'_>, name: &str) -> Option<Line> {
    let place = problem.request.declared.get(name)?;
    let externals = problem.request.externals.iter().filter(|it| it.name == name);
    let externals = listed(externals.map(ToString::to_string));
    Some(plain(format!("{place}: {name} is declared as the external {externals}")))
}

fn leads_to(problem: &Problem<'_>, id: Id, to: Id) -> bool {
    id == to
        || (problem.is_virtual(id) && problem.vertices[id].links.iter().any(|link| link.to == to))
}

/// Explains demands that a package can never meet. They are constants in the clauses, with no fact.
fn impossible_demands(problem: &Problem<'_>, owner: &str, node: &Node) -> Vec<Line> {
    let name = if node.name.is_empty() { owner } else { &node.name };
    let (recipe, candidates) = match problem.ids.get(name).map(|&id| &problem.vertices[id].kind) {
        Some(Kind::Package { recipe, candidates, .. }) => (recipe, candidates),
        Some(Kind::Virtual { providers, .. }) if !node.versions.is_any() => {
            let lines =
                providers.iter().flat_map(|&it| provision_lines(&recipe_of(problem, it), name));
            return lines.map(|it| Line { topic: format!("{name} is provided"), ..it }).collect();
        }
        _ => return Vec::new(),
    };
    let place = |line| match problem.request.declared.get(name) {
        _ if !recipe.file.as_os_str().is_empty() => recipe.place(line),
        Some(place) => place.clone(),
        None => "the system".into(),
    };

    let mut lines = Vec::new();
    if !candidates.iter().any(|it| node.versions.contains(&it.version)) {
        lines.extend(declaration(problem, name));
        let versions = BTreeSet::from_iter(candidates.iter().map(|it| &it.version));
        let versions = listed(versions.into_iter().rev().map(ToString::to_string));
        let place = place(recipe.releases.first().map_or(1, |it| it.line));
        let asked = &node.versions;
        lines.push(plain(format!("{place}: {name} has no version {asked}; it has {versions}")));
    }
    for (variant, wanted) in &node.variants {
        let known = BTreeSet::from_iter(recipe.variants.iter().map(|it| &it.what.name));
        let definitions =
            recipe.variants.iter().map(|it| &it.what).filter(|it| it.name == *variant);
        let is_allowed = |value: &String| {
            definitions
                .clone()
                .any(|it| it.values.is_empty() || it.values.iter().any(|it| it.0 == *value))
        };
        if !known.contains(variant) {
            let near = match did_you_mean(variant.as_bytes(), known.iter().map(|it| it.as_bytes()))
            {
                near if near.is_empty() && !known.is_empty() => {
                    format!("; it has {}", listed(known.into_iter().cloned()))
                }
                near => near,
            };
            let place = place(recipe.variants.first().map_or(1, |it| it.line));
            lines.push(plain(format!("{place}: {name} has no variant '{variant}'{near}")));
        } else if !wanted.values.iter().all(is_allowed) {
            lines.extend(variant_lines(recipe, variant));
        }
    }
    lines
}

fn variant_lines(recipe: &Recipe, name: &str) -> Vec<Line> {
    let describe = |stated: &Stated<crate::Variant>| {
        let values = stated.what.choices(MAX_LISTED);
        let only = if stated.when.is_empty() { "" } else { " only" };
        let topic = format!("has the variant {name}");
        line(recipe, stated, &topic, &format!(" ({values}){only}"), None)
    };
    recipe.variants.iter().filter(|it| it.what.name == name).map(describe).collect()
}

fn provision_lines(recipe: &Recipe, name: &str) -> Vec<Line> {
    let describe = |stated: &Stated<Vec<(String, crate::Versions)>>| {
        let versions = &stated.what.iter().find(|it| it.0 == name)?.1;
        Some(line(recipe, stated, &format!("provides {name}"), &versions.to_string(), None))
    };
    recipe.provisions.iter().filter_map(describe).collect()
}
