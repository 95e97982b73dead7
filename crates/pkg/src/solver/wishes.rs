//! Which solution is the best: all that is locked, then no deprecated version, and then each
//! package's own preferences, before those of its dependencies.

use super::encoding::{Id, Kind, Problem, Question};
use super::formula::{Literal, Model, Wish};
use crate::{Node, Package, Recipe, Spec};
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

impl Problem<'_> {
    fn is_asked_for(&self, name: &str) -> bool {
        self.request.specs.iter().flat_map(Spec::nodes).any(|node| node.name == name)
    }

    pub fn provider_rank(&self, provided: &str, provider: &str) -> impl Ord + use<> {
        let mut at_hand = self.request.installed.iter().chain(&self.request.externals);
        let usual = USUAL_PROVIDERS.iter().find(|it| it.0 == provided).map_or(&[][..], |it| it.1);
        let place = usual.iter().position(|it| *it == provider).unwrap_or(usual.len());
        (!self.is_asked_for(provider), !at_hand.any(|it| it.name == provider), place)
    }

    /// Those that it has if all goes as it prefers.
    pub fn likely_dependencies(&mut self, id: Id) -> Vec<Id> {
        let (recipe, best) = match &self.vertices[id].kind {
            Kind::Virtual { providers, .. } => return vec![providers[0]],
            Kind::Package { recipe, candidates, .. }
                if candidates.iter().all(|it| it.external.is_none()) =>
            {
                (recipe.clone(), candidates[0].version.clone())
            }
            _ => return Vec::new(),
        };
        let (machine, asked) = (&self.request.machine, &self.vertices[id].asked);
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
                && node
                    .variants
                    .iter()
                    .all(|(name, it)| it.values.iter().all(|it| is_likely(name, it)))
                && node.machine.iter().all(|(key, value)| machine.has(key, value))
                && node.direct.iter().all(|it| machine.compiles_with(it) == Some(true))
        };
        let likely = recipe.dependencies.iter().filter(|it| it.when.iter().all(holds));
        let likely = likely.filter_map(|it| self.ids.get(&it.what.spec.node.name).copied());
        likely.filter(|&to| self.vertices[id].links.iter().any(|link| link.to == to)).collect()
    }

    /// By vertex, the longest way to it from a root. A step that would close a cycle does not count.
    pub fn depths(&self) -> Vec<usize> {
        let (mut is_seen, mut finished) = (vec![false; self.vertices.len()], Vec::new());
        let mut pending: Vec<_> = self.roots.iter().rev().map(|&root| (root, false)).collect();
        while let Some((id, is_finished)) = pending.pop() {
            if is_finished {
                finished.push(id);
            } else if !std::mem::replace(&mut is_seen[id], true) {
                let mut followers = Vec::from_iter(&self.vertices[id].followers);
                followers.sort_by_key(|&&it| Reverse(&self.vertices[it].name));
                pending.push((id, true));
                pending.extend(followers.into_iter().map(|&it| (it, false)));
            }
        }
        let mut depths: Vec<_> =
            is_seen.iter().map(|&it| if it { 0 } else { usize::MAX }).collect();
        for &id in finished.iter().rev() {
            is_seen[id] = false;
            for &follower in self.vertices[id].followers.iter().filter(|&&it| is_seen[it]) {
                depths[follower] = depths[follower].max(depths[id] + 1);
            }
        }
        depths
    }

    /// Whether the model has a new dependency on a package that was decided too early.
    pub fn learn_order(&mut self, model: &Model) -> bool {
        let (depths, mut pairs) = (self.depths(), Vec::new());
        for (id, vertex) in self.vertices.iter().enumerate() {
            for link in vertex.links.iter().filter(|link| model.holds(link.is_active)) {
                // What its condition looks at decides whether the dependency is there at all.
                let watched = link.reaches.iter().map(|&it| self.reaches[it].to);
                let watched = watched
                    .filter(|it| *it != link.to && !self.vertices[link.to].followers.contains(it));
                pairs.extend(watched.chain([id]).map(|first| (first, link.to)));
            }
        }
        pairs.retain(|&(first, second)| self.vertices[first].followers.insert(second));
        pairs
            .iter()
            .any(|&(first, second)| depths[first] >= depths[second] || depths[second] == usize::MAX)
    }

    /// Whether the graph has a provider anyway that a virtual package should have used.
    pub fn favour_present_providers(&mut self, model: &Model) -> bool {
        let mut has_changed = false;
        for id in (0..self.vertices.len())
            .filter(|&id| model.holds(self.vertices[id].is_present))
            .collect::<Vec<_>>()
        {
            let Kind::Virtual { providers, favoured, .. } = &self.vertices[id].kind else {
                continue;
            };
            let others =
                self.walk(&self.roots, |from, link| from != id && model.holds(link.is_active));
            let is_new = |it: &&Id| others.contains_key(it) && !favoured.contains(it);
            let new: Vec<_> = providers.iter().filter(is_new).copied().collect();
            has_changed |= !new.is_empty() && !others.contains_key(&self.resolved(id, model));
            if let Kind::Virtual { favoured, .. } = &mut self.vertices[id].kind {
                favoured.extend(new);
            }
        }
        has_changed
    }

    pub fn wishes(&mut self) -> Vec<Wish> {
        let (depths, mut order) = (self.depths(), Vec::from_iter(self.ids.values().copied()));
        order.retain(|&id| !self.is_unread(id));
        order.sort_by_key(|&id| depths[id]);
        let mut wishes = Vec::new();
        for &id in &order {
            wishes.extend(self.locked(id).into_iter().map(Wish::Holds));
        }
        for &id in &order {
            let (name, installed) = (self.vertices[id].name.clone(), &self.request.installed);
            let is_deprecated = self.is_candidate(id, |candidate| {
                candidate.is_deprecated
                    && !installed
                        .iter()
                        .any(|it| it.name == name && it.version == candidate.version)
            });
            wishes.push(Wish::Holds(
                !self.formula.all([self.vertices[id].is_present, is_deprecated]),
            ));
        }
        for &id in &order {
            let leads = self.vertices[id].leads.clone();
            let leads: Vec<_> =
                leads.into_iter().map(|to| Wish::Holds(self.depends(id, to))).collect();
            match &self.vertices[id].kind {
                Kind::Virtual { providers, choice, favoured } => {
                    let asked =
                        providers.iter().filter(|&&it| self.is_asked_for(&self.vertices[it].name));
                    let (first, choice) =
                        (asked.chain(favoured).copied().collect::<Vec<_>>(), *choice);
                    wishes.extend(
                        first
                            .into_iter()
                            .map(|it| Wish::Holds(self.ask(id, Question::IsProvidedBy(it)))),
                    );
                    wishes.extend(leads.into_iter().chain([Wish::First(choice)]));
                }
                Kind::Package { recipe, choice, .. } => {
                    let (recipe, choice) = (recipe.clone(), *choice);
                    wishes.extend(self.at_hand(id, &recipe).into_iter().map(Wish::Holds));
                    wishes.extend([Wish::First(choice)].into_iter().chain(leads));
                    wishes.extend(self.defaults(id, &recipe).into_iter().map(Wish::Holds));
                }
                _ => {}
            }
        }
        wishes
    }

    fn locked(&mut self, id: Id) -> Vec<Literal> {
        let (name, locked) = (self.vertices[id].name.clone(), &self.request.locked);
        if let Kind::Virtual { providers, .. } = &self.vertices[id].kind {
            let is_locked = |provider: &str| {
                locked.iter().any(|it| it.name == provider && it.provided().any(|it| it.0 == name))
            };
            let names = providers.iter().map(|&it| (it, &*self.vertices[it].name));
            // One that is newly asked for replaces the locked one.
            let is_new =
                |name: &str| self.is_asked_for(name) && locked.iter().all(|it| it.name != name);
            let first = names.clone().find(|it| is_new(it.1));
            let provider = first.or(names.clone().find(|it| is_locked(it.1))).map(|it| it.0);
            let provider = provider.filter(|_| names.clone().any(|it| is_locked(it.1)));
            return provider
                .map(|it| self.ask(id, Question::IsProvidedBy(it)))
                .into_iter()
                .collect();
        }
        let package = locked.iter().find(|it| it.name == name);
        package.map(|it| self.likeness(id, it)).unwrap_or_default()
    }

    /// What holds if it is solved as `package` was, the weightiest first.
    fn likeness(&mut self, id: Id, package: &Package) -> Vec<Literal> {
        let mut parts = vec![
            self.is_candidate(id, |it| it.version == package.version),
            self.is_candidate(id, |it| {
                it.version == package.version && it.external.is_some() == package.external.is_some()
            }),
        ];
        for name in self.vertices[id].variants.keys().cloned().collect::<Vec<_>>() {
            let Some(values) = package.values(&name) else { continue };
            let wanted = crate::Wanted {
                values: values.into_iter().map(Into::into).collect(),
                is_exact: true,
            };
            let has = self.has_wanted(id, &name, &wanted);
            parts.push(self.formula.any([!self.vertices[id].variants[&name].exists, has]));
        }
        parts
    }

    /// One for each installed or external build of it: the newest first, and then the plainest.
    fn at_hand(&mut self, id: Id, recipe: &Recipe) -> Vec<Literal> {
        let installed =
            self.request.installed.iter().filter(|it| it.external.is_none()).map(|it| (it, false));
        let mut builds: Vec<_> =
            installed.chain(self.request.externals.iter().map(|it| (it, true))).collect();
        builds.retain(|it| it.0.name == self.vertices[id].name);
        builds.sort_by_cached_key(|&(package, is_external)| {
            let is_changed = |variant: &&crate::Variant| {
                package.values(&variant.name).is_some_and(|values| values != variant.default)
            };
            let changes = recipe.variants.iter().map(|it| &it.what).filter(is_changed).count();
            (
                Reverse(&package.version),
                changes,
                is_external,
                &package.external,
                package.to_string(),
            )
        });
        let wish = |(package, is_external)| match is_external {
            true => self.is_candidate(id, |it| it.external == Some(package)),
            false => {
                let parts = self.likeness(id, package);
                self.formula.all(parts)
            }
        };
        builds.into_iter().map(wish).collect()
    }

    fn defaults(&mut self, id: Id, recipe: &Recipe) -> Vec<Literal> {
        let mut wishes = Vec::new();
        for name in variant_order(recipe) {
            let state = &self.vertices[id].variants[name];
            // A request for `libs=static` does not mean the default's `shared` as well.
            let names_it = |node: &Node| {
                node.name == recipe.name
                    && node.variants.get(name).is_some_and(|it| !it.values.is_empty())
            };
            let is_asked = self.request.specs.iter().flat_map(Spec::nodes).any(names_it);
            let variants = state.definitions.iter().map(|it| (&recipe.variants[it.0].what, it.1));
            for (variant, counts) in variants.clone().filter(|_| !is_asked) {
                wishes.extend(
                    variant.default.iter().map(|it| self.formula.any([!counts, state.has(it)])),
                );
            }
            // Giving up the last first leaves the first that can be had.
            let listed: Vec<_> = variants.flat_map(|it| &it.0.values).map(|it| &it.0).collect();
            let values = state.values.keys().filter(|it| !listed.contains(it)).rev();
            wishes.extend(values.chain(listed.iter().rev().copied()).map(|it| !state.has(it)));
        }
        wishes
    }
}

/// By name, but each after those that its conditions name.
fn variant_order(recipe: &Recipe) -> Vec<&str> {
    const MOST_LEVELS: usize = 8;
    let level_of = |name: &str| usize::from(name != "build_system");
    let names = recipe.variants.iter().map(|it| &*it.what.name);
    let mut levels: BTreeMap<_, _> = names.map(|name| (name, level_of(name))).collect();
    for _ in 0..MOST_LEVELS {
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
