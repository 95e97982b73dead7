//! Which solution is the best: all that is locked, then no deprecated version, and then each
//! package's own preferences, before those of its dependencies.

use super::encoding::{Id, Kind, Problem, Question};
use super::formula::Preference::{self, First, Holds};
use super::formula::{Literal, Model};
use super::{Request, order, paths};
use crate::{Node, Package, Recipe, Spec, Version, Wanted};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The providers that most people mean. Others go by name.
const USUAL_PROVIDERS: [(&str, &[&str]); 22] = [
    ("awk", &["gawk"]),
    ("blas", &["openblas"]),
    ("elf", &["elfutils"]),
    ("fftw-api", &["fftw"]),
    ("gl", &["glx", "osmesa"]),
    ("glu", &["mesa-glu"]),
    ("golang", &["go"]),
    ("iconv", &["libiconv"]),
    ("java", &["openjdk"]),
    ("jpeg", &["libjpeg-turbo", "libjpeg"]),
    ("lapack", &["openblas"]),
    ("libllvm", &["llvm"]),
    ("lua-lang", &["lua"]),
    ("mpi", &["openmpi", "mpich"]),
    ("mysql-client", &["mysql", "mariadb-c-client"]),
    ("pkgconfig", &["pkgconf", "pkg-config"]),
    ("scalapack", &["netlib-scalapack"]),
    ("tbb", &["intel-tbb"]),
    ("unwind", &["libunwind"]),
    ("uuid", &["util-linux-uuid"]),
    ("yacc", &["bison"]),
    ("zlib-api", &["zlib-ng", "zlib"]),
];

fn is_asked_for(request: &Request, name: &str) -> bool {
    request.specs.iter().flat_map(Spec::nodes).any(|node| node.name == name)
}

pub fn provider_rank(request: &Request, provided: &str, provider: &str) -> impl Ord + use<> {
    let mut at_hand = request.installed.iter().chain(&request.externals);
    let usual = USUAL_PROVIDERS.iter().find(|it| it.0 == provided).map_or(&[][..], |it| it.1);
    let place = usual.iter().position(|it| *it == provider).unwrap_or(usual.len());
    (!is_asked_for(request, provider), !at_hand.any(|it| it.name == provider), place)
}

/// The dependencies of the vertex with its best version and default variants.
pub fn likely_dependencies(problem: &mut Problem<'_>, id: Id) -> Vec<Id> {
    let (recipe, best) = match &problem.vertices[id].kind {
        Kind::Virtual { providers, .. } => return vec![providers[0]],
        Kind::Package { recipe, candidates, .. }
            if candidates.iter().all(|it| it.external.is_none()) =>
        {
            (recipe.clone(), candidates[0].version.clone())
        }
        _ => return Vec::new(),
    };
    let (machine, asked) = (&problem.request.machine, &problem.vertices[id].asked);
    let is_likely = |name: &String, value: &String| {
        let mut defaults = recipe.variants.iter().filter(|it| it.what.name == *name);
        match asked.iter().find(|it| it.0 == *name && it.2 == super::formula::TRUE) {
            Some(asked) => asked.1 == *value,
            None => defaults.next_back().is_some_and(|it| it.what.default.contains(value)),
        }
    };
    let holds = |Spec { node, below }: &Spec| {
        below.is_empty()
            && node.versions.contains(&best)
            && node.variants.iter().all(|(name, it)| it.values.iter().all(|it| is_likely(name, it)))
            && node.machine.iter().all(|(key, value)| machine.has(key, value))
            && node.direct.iter().all(|it| machine.compiles_with(it) == Some(true))
    };
    let likely = recipe.dependencies.iter().filter(|it| it.when.iter().all(holds));
    let likely = likely.filter_map(|it| problem.ids.get(&it.what.spec.node.name).copied());
    likely.filter(|&to| problem.vertices[id].links.iter().any(|link| link.to == to)).collect()
}

/// Favours providers that are in the graph anyway. Returns whether that could change the model.
pub fn favour_present_providers(problem: &mut Problem<'_>, model: &Model) -> bool {
    let mut has_changed = false;
    for id in 0..problem.vertices.len() {
        if !model.holds(problem.vertices[id].is_present) {
            continue;
        }
        let Kind::Virtual { providers, favoured, .. } = &problem.vertices[id].kind else {
            continue;
        };
        let others = paths::walk(problem, &problem.roots, |from, link| {
            from != id && model.holds(link.is_active)
        });
        let is_new = |it: &&Id| others.contains_key(it) && !favoured.contains(it);
        let new: Vec<_> = providers.iter().filter(is_new).copied().collect();
        has_changed |= !new.is_empty() && !others.contains_key(&problem.resolved(id, model));
        if let Kind::Virtual { favoured, .. } = &mut problem.vertices[id].kind {
            favoured.extend(new);
        }
    }
    has_changed
}

pub fn in_order(problem: &mut Problem<'_>) -> Vec<Preference> {
    let (depths, mut order) =
        (order::depths(problem), Vec::from_iter(problem.ids.values().copied()));
    order.retain(|&id| !problem.is_unread(id));
    order.sort_by_key(|&id| depths[id]);
    let mut preferences = Vec::new();
    for &id in &order {
        preferences.extend(as_locked(problem, id).into_iter().map(Holds));
    }
    for &id in &order {
        let (name, installed) = (problem.vertices[id].name.clone(), &problem.request.installed);
        let is_installed = |version: &Version| {
            installed.iter().any(|it| it.name == name && it.version == *version)
        };
        let is_deprecated =
            problem.is_candidate(id, |it| it.is_deprecated && !is_installed(&it.version));
        let is_used = problem.formula.all([problem.vertices[id].is_present, is_deprecated]);
        preferences.push(Holds(!is_used));
    }
    for &id in &order {
        let leads = problem.vertices[id].leads.clone();
        let leads: Vec<_> = leads.into_iter().map(|to| Holds(problem.depends(id, to))).collect();
        match &problem.vertices[id].kind {
            Kind::Virtual { providers, choice, favoured } => {
                let asked = providers
                    .iter()
                    .filter(|&&it| is_asked_for(problem.request, &problem.vertices[it].name));
                let (first, choice) = (asked.chain(favoured).copied().collect::<Vec<_>>(), *choice);
                for provider in first {
                    preferences.push(Holds(problem.ask(id, Question::IsProvidedBy(provider))));
                }
                preferences.extend(leads.into_iter().chain([First(choice)]));
            }
            Kind::Package { recipe, choice, .. } => {
                let (recipe, choice) = (recipe.clone(), *choice);
                preferences.extend(reusable_builds(problem, id, &recipe).into_iter().map(Holds));
                preferences.extend([First(choice)].into_iter().chain(leads));
                preferences.extend(default_variants(problem, id, &recipe).into_iter().map(Holds));
            }
            _ => {}
        }
    }
    preferences
}

fn as_locked(problem: &mut Problem<'_>, id: Id) -> Vec<Literal> {
    let (name, locked) = (problem.vertices[id].name.clone(), &problem.request.locked);
    if let Kind::Virtual { providers, .. } = &problem.vertices[id].kind {
        let is_locked = |provider: &str| {
            locked.iter().any(|it| it.name == provider && it.provided().any(|it| it.0 == name))
        };
        let names = providers.iter().map(|&it| (it, &*problem.vertices[it].name));
        // A provider that is newly requested replaces the locked one.
        let is_new = |name: &str| {
            is_asked_for(problem.request, name) && locked.iter().all(|it| it.name != name)
        };
        let first = names.clone().find(|it| is_new(it.1));
        let provider = first.or(names.clone().find(|it| is_locked(it.1))).map(|it| it.0);
        let provider = provider.filter(|_| names.clone().any(|it| is_locked(it.1)));
        return provider
            .map(|it| problem.ask(id, Question::IsProvidedBy(it)))
            .into_iter()
            .collect();
    }
    let package = locked.iter().find(|it| it.name == name);
    package.map(|it| solved_like(problem, id, it)).unwrap_or_default()
}

/// The literals that hold if the vertex is solved like `package`, the most important first.
fn solved_like(problem: &mut Problem<'_>, id: Id, package: &Package) -> Vec<Literal> {
    let mut parts = vec![
        problem.is_candidate(id, |it| it.version == package.version),
        problem.is_candidate(id, |it| {
            it.version == package.version && it.external.is_some() == package.external.is_some()
        }),
    ];
    for name in problem.vertices[id].variants.keys().cloned().collect::<Vec<_>>() {
        let Some(values) = package.values(&name) else { continue };
        let wanted =
            Wanted { values: values.into_iter().map(Into::into).collect(), is_exact: true };
        let has = problem.has_wanted(id, &name, &wanted);
        parts.push(problem.formula.any([!problem.vertices[id].variants[&name].exists, has]));
    }
    parts
}

/// A literal for reusing each installed or external build: newest first, then closest to the defaults.
fn reusable_builds(problem: &mut Problem<'_>, id: Id, recipe: &Recipe) -> Vec<Literal> {
    let installed =
        problem.request.installed.iter().filter(|it| it.external.is_none()).map(|it| (it, false));
    let mut builds: Vec<_> =
        installed.chain(problem.request.externals.iter().map(|it| (it, true))).collect();
    builds.retain(|it| it.0.name == problem.vertices[id].name);
    builds.sort_by_cached_key(|&(package, is_external)| {
        let is_changed = |variant: &&crate::Variant| {
            package.values(&variant.name).is_some_and(|values| values != variant.default)
        };
        let changes = recipe.variants.iter().map(|it| &it.what).filter(is_changed).count();
        (Reverse(&package.version), changes, is_external, &package.external, package.to_string())
    });
    let preference = |(package, is_external)| match is_external {
        true => problem.is_candidate(id, |it| it.external == Some(package)),
        false => {
            let parts = solved_like(problem, id, package);
            problem.formula.all(parts)
        }
    };
    builds.into_iter().map(preference).collect()
}

fn default_variants(problem: &mut Problem<'_>, id: Id, recipe: &Recipe) -> Vec<Literal> {
    let mut preferences = Vec::new();
    for name in variant_order(recipe) {
        let state = &problem.vertices[id].variants[name];
        // A request for `libs=static` does not mean the default's `shared` as well.
        let names_it = |node: &Node| {
            node.name == recipe.name
                && node.variants.get(name).is_some_and(|it| !it.values.is_empty())
        };
        let is_asked = problem.request.specs.iter().flat_map(Spec::nodes).any(names_it);
        let variants = state.definitions.iter().map(|it| (&recipe.variants[it.0].what, it.1));
        for (variant, counts) in variants.clone().filter(|_| !is_asked) {
            preferences.extend(
                variant.default.iter().map(|it| problem.formula.any([!counts, state.has(it)])),
            );
        }
        // Prefer each value to be off, from the last back, so that the first possible one remains.
        let listed: Vec<_> = variants.flat_map(|it| &it.0.values).map(|it| &it.0).collect();
        let values = state.values.keys().filter(|it| !listed.contains(it)).rev();
        preferences.extend(values.chain(listed.iter().rev().copied()).map(|it| !state.has(it)));
    }
    preferences
}

/// The variants in order of name, but each after the variants that its conditions mention.
fn variant_order(recipe: &Recipe) -> Vec<&str> {
    const MAX_LEVELS: usize = 8;
    let level_of = |name: &str| usize::from(name != "build_system");
    let names = recipe.variants.iter().map(|it| &*it.what.name);
    let mut levels: BTreeMap<_, _> = names.map(|name| (name, level_of(name))).collect();
    for _ in 0..MAX_LEVELS {
        let before = levels.clone();
        for stated in &recipe.variants {
            let named = stated.when.iter().flat_map(|it| it.node.variants.keys());
            let level = named.filter_map(|it| before.get(&**it)).max().map_or(0, |it| it + 1);
            levels.entry(&stated.what.name).and_modify(|it| *it = level.max(*it));
        }
        if levels == before {
            break;
        }
    }
    let mut names: Vec<_> = levels.keys().copied().collect();
    names.sort_by_key(|name| levels[name]);
    names
}
