//! The solver beside a search of every assignment, on small random repositories.
//!
//! The search has a model of its own, from which the recipes are printed, and uses nothing of the crate.

use crate::{repository, request};
use hone_pkg::{Package, Solution, Value, Version};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{collection, option};
use std::collections::BTreeSet;

const PACKAGES: usize = 4;
/// The index that stands for the virtual package.
const VIRTUAL: usize = PACKAGES;
const NAMES: [&str; PACKAGES + 1] = ["a", "b", "c", "d", "v"];

/// What is asked of one package: a range of versions, and its variant `x`.
#[derive(Clone, Copy, Debug, Default)]
struct Term {
    versions: Option<(u8, u8)>,
    x: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Condition {
    own: Term,
    /// A dependency, what is asked of it, and whether it must be a direct one.
    below: Option<(usize, Term, bool)>,
}

#[derive(Clone, Debug)]
enum Directive {
    Depends(usize, Term, Condition),
    Conflicts(Term, Condition),
    /// Exactly one of the two.
    Requires(Condition, Condition),
    /// The virtual package, up to a version.
    Provides(u8, Term),
}

#[derive(Clone, Debug)]
struct Recipe {
    versions: u8,
    default: bool,
    /// The first version that has `x`.
    x_since: u8,
    directives: Vec<Directive>,
}

type State = (u8, Option<bool>);

#[derive(Clone, Copy)]
struct World<'a> {
    recipes: &'a [Recipe],
    states: [State; PACKAGES],
    provider: usize,
}

/// By name, whom it depends on.
type Edges = [BTreeSet<usize>; PACKAGES + 1];
/// The state and the dependencies of each package that is in the graph.
type Graph = [Option<(State, BTreeSet<usize>)>; PACKAGES];

fn below(edges: &Edges, from: usize) -> BTreeSet<usize> {
    let mut found = edges[from].clone();
    for _ in 0..PACKAGES {
        found.extend(found.clone().iter().flat_map(|&it| &edges[it]));
    }
    found
}

impl World<'_> {
    fn provides(&self, lowest: u8) -> bool {
        let fits = |it: &Directive| matches!(*it, Directive::Provides(most, when) if most >= lowest && self.has(self.provider, when));
        self.recipes[self.provider].directives.iter().any(fits)
    }

    fn has(&self, package: usize, term: Term) -> bool {
        if package == VIRTUAL {
            return self.provides(term.versions.map_or(0, |it| it.0))
                && self.has(self.provider, Term { versions: None, ..term });
        }
        let (version, x) = self.states[package];
        term.versions.is_none_or(|it| (it.0..=it.1).contains(&version))
            && (term.x.is_none() || term.x == x)
    }

    fn holds(&self, edges: &Edges, package: usize, condition: Condition) -> bool {
        self.has(package, condition.own)
            && condition.below.is_none_or(|(other, term, is_direct)| {
                let is_direct_one = edges[package].contains(&other)
                    || (edges[package].contains(&VIRTUAL) && other == self.provider);
                self.has(other, term)
                    && if is_direct {
                        is_direct_one
                    } else {
                        below(edges, package).contains(&other)
                    }
            })
    }

    /// The graph, if all is well in it. It has the fewest edges that the directives call for.
    fn graph(&self, roots: &[(usize, Condition)]) -> Option<Graph> {
        let mut edges = Edges::default();
        edges[VIRTUAL].insert(self.provider);
        loop {
            let before = edges.clone();
            for (package, recipe) in self.recipes.iter().enumerate() {
                edges[package].extend(recipe.directives.iter().filter_map(|it| match *it {
                    Directive::Depends(other, _, when) => {
                        self.holds(&before, package, when).then_some(other)
                    }
                    _ => None,
                }));
            }
            if edges == before {
                break;
            }
        }
        let members: BTreeSet<_> =
            roots.iter().flat_map(|it| below(&edges, it.0).into_iter().chain([it.0])).collect();
        let is_kept = |package, directive: &Directive| match *directive {
            Directive::Depends(other, term, when) => {
                !self.holds(&edges, package, when) || self.has(other, term)
            }
            Directive::Conflicts(term, when) => {
                !(self.has(package, term) && self.holds(&edges, package, when))
            }
            Directive::Requires(one, other) => {
                self.holds(&edges, package, one) != self.holds(&edges, package, other)
            }
            Directive::Provides(..) => true,
        };
        let is_well = |&it: &usize| {
            !below(&edges, it).contains(&it)
                && (it == VIRTUAL
                    || self.recipes[it].directives.iter().all(|directive| is_kept(it, directive)))
        };
        (roots.iter().all(|it| self.holds(&edges, it.0, it.1)) && members.iter().all(is_well)).then(
            || {
                let resolved = |it: usize| {
                    edges[it]
                        .iter()
                        .map(|&to| if to == VIRTUAL { self.provider } else { to })
                        .collect()
                };
                std::array::from_fn(|it| {
                    members.contains(&it).then(|| (self.states[it], resolved(it)))
                })
            },
        )
    }
}

impl Recipe {
    /// The best first.
    fn states(&self) -> Vec<State> {
        let values = |version| {
            if version < self.x_since {
                vec![None]
            } else {
                vec![Some(self.default), Some(!self.default)]
            }
        };
        (1..=self.versions)
            .rev()
            .flat_map(|version| values(version).into_iter().map(move |x| (version, x)))
            .collect()
    }

    fn lines(&self) -> Vec<String> {
        let (default, since) = (if self.default { "True" } else { "False" }, self.x_since);
        let when = if since > 1 { format!(", when = '@{since}:'") } else { String::new() };
        let directives = self.directives.iter().map(|directive| match directive {
            Directive::Depends(other, term, when) => {
                format!("depends_on('{}{term}', when = '{when}')", NAMES[*other])
            }
            Directive::Conflicts(term, when) => format!("conflicts('{term}', when = '{when}')"),
            Directive::Requires(one, other) => format!("requires('{one}', '{other}')"),
            Directive::Provides(most, when) => format!("provides('v@:{most}', when = '{when}')"),
        });
        let versions = (1..=self.versions).map(|it| format!("version('{it}')"));
        versions
            .chain([format!("variant('x', default = {default}{when})")])
            .chain(directives)
            .collect()
    }
}

impl std::fmt::Display for Term {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.versions.iter().try_for_each(|(low, high)| write!(f, "@{low}:{high}"))?;
        self.x.iter().try_for_each(|&x| f.write_str(if x { " +x" } else { " ~x" }))
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.own.fmt(f)?;
        self.below.iter().try_for_each(|it| {
            write!(f, " {}{}{}", if it.2 { '%' } else { '^' }, NAMES[it.0], it.1)
        })
    }
}

fn term() -> impl Strategy<Value = Term> {
    let range = (1..=3u8, 1..=3u8).prop_map(|(a, b)| (a.min(b), a.max(b)));
    (option::weighted(0.35, range), option::weighted(0.35, any::<bool>()))
        .prop_map(|(versions, x)| Term { versions, x })
}

fn condition() -> impl Strategy<Value = Condition> {
    let below = option::weighted(0.3, (1..=VIRTUAL, term(), proptest::bool::weighted(0.2)));
    (term(), below).prop_map(|(own, below)| Condition { own, below })
}

fn recipe(index: usize) -> impl Strategy<Value = Recipe> {
    // Mostly downwards, so that few repositories are nothing but cycles.
    let target = prop_oneof![6 => index + 1..=VIRTUAL, 1 => 0..=VIRTUAL];
    let directive = prop_oneof![
        4 * (PACKAGES - index) as u32 - 2 => (target, term(), condition()).prop_map(|it| Directive::Depends(it.0, it.1, it.2)),
        2 => (term(), condition()).prop_map(|it| Directive::Conflicts(it.0, it.1)),
        1 => (condition(), condition()).prop_map(|it| Directive::Requires(it.0, it.1)),
        1 + 3 * index as u32 => (1..=3u8, term()).prop_map(|it| Directive::Provides(it.0, it.1)),
    ];
    (
        2..=3u8,
        any::<bool>(),
        prop_oneof![3 => Just(1), 1 => Just(2)],
        collection::vec(directive, 1..5),
    )
        .prop_map(|(versions, default, x_since, directives)| Recipe {
            versions,
            default,
            x_since,
            directives,
        })
}

/// Each with the provider that it was found with.
fn all_graphs(recipes: &[Recipe], roots: &[(usize, Condition)]) -> Vec<(Graph, usize)> {
    let states: Vec<_> = recipes.iter().map(Recipe::states).collect();
    let mut graphs = BTreeSet::new();
    for mut number in 0..states.iter().map(Vec::len).product::<usize>() * PACKAGES {
        let chosen = std::array::from_fn(|it| {
            let state = states[it][number % states[it].len()];
            number /= states[it].len();
            state
        });
        let world = World { recipes, states: chosen, provider: number };
        let can_provide =
            recipes[number].directives.iter().any(|it| matches!(it, Directive::Provides(..)));
        if (can_provide || number == 0) && roots.iter().all(|it| world.has(it.0, it.1.own)) {
            graphs.extend(world.graph(roots).map(|it| (it, number)));
        }
    }
    graphs.into_iter().collect()
}

fn graph_of(solution: &Solution) -> Graph {
    std::array::from_fn(|index| {
        let package = solution.packages.get(NAMES[index])?;
        let x = package.variants.get("x").map(|it| *it == Value::Switch(true));
        let edges = package
            .dependencies
            .iter()
            .flat_map(|edge| NAMES.iter().position(|it| *it == edge.name));
        Some(((package.version.as_str().parse().ok()?, x), edges.collect()))
    })
}

fn lock_of((graph, provider): &(Graph, usize)) -> Vec<Package> {
    let package = |index: usize| {
        let (version, x) = graph[index].as_ref()?.0;
        let mut package = Package::new(NAMES[index], Version::parse(&version.to_string()).ok()?);
        package.variants.extend(x.map(|x| ("x".into(), Value::Switch(x))));
        package.provides.extend((index == *provider).then(|| "v".into()));
        Some(package)
    };
    (0..PACKAGES).filter_map(package).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(250, |it| it.parse().unwrap_or(250)),
        rng_seed: RngSeed::Fixed(std::env::var("PROPTEST_RNG_SEED").map_or(1, |it| it.parse().unwrap_or(1))),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..ProptestConfig::default()
    })]
    #[test]
    fn the_solver_agrees_with_brute_force(
        recipes in (0..PACKAGES).map(recipe).collect::<Vec<_>>(),
        first in condition(),
        second in option::weighted(0.25, (1..PACKAGES, condition())),
        pick in any::<proptest::sample::Index>(),
    ) {
        let roots = Vec::from_iter([(0, first)].into_iter().chain(second));
        let mut specs: Vec<_> = roots.iter().map(|it| format!("{}{}", NAMES[it.0], it.1)).collect();
        let mut lines: Vec<_> = recipes.iter().map(Recipe::lines).collect();
        let solve = |specs: &[String], lines: &[Vec<String>], locked| {
            let texts: Vec<_> = lines.iter().map(|it| it.join("\n")).collect();
            let (_directory, repository) = repository(&Vec::from_iter(NAMES.into_iter().zip(texts.iter().map(String::as_str))));
            hone_pkg::solve(&repository, &hone_pkg::Request { locked, ..request(&specs.join(" ")) })
        };
        let (graphs, solved) = (all_graphs(&recipes, &roots), solve(&specs, &lines, Vec::new()));
        let shown = format!("{specs:?} {lines:#?} {solved:?}");
        prop_assert_eq!(solved.is_ok(), !graphs.is_empty(), "{}", shown);
        let Ok(solution) = solved else {
            prop_assert!(shown.contains("cannot all hold") && shown.contains("the request: "), "{}", shown);
            return Ok(());
        };
        let graph = graph_of(&solution);
        prop_assert!(graphs.iter().any(|it| it.0 == graph), "no solution: {}", shown);

        // The root gets the best that it can have, and no other package could be better all by itself.
        let rank = |graph: &Graph, index: usize| recipes[index].states().iter().position(|it| Some(it) == graph[index].as_ref().map(|it| &it.0));
        for (other, _) in graphs.iter().filter(|_| roots.iter().all(|it| it.1.below.is_none())) {
            prop_assert!(second.is_some() || rank(&graph, 0) <= rank(other, 0), "{:?} is better: {}", other, shown);
            if let [only] = Vec::from_iter((0..PACKAGES).filter(|&it| graph[it] != other[it]))[..] && rank(other, only).is_some() {
                prop_assert!(rank(&graph, only) <= rank(other, only), "{:?} is better: {}", other, shown);
            }
        }

        let locked = pick.get(&graphs);
        if roots.iter().all(|it| it.0 == 0 && it.1.below.is_none()) {
            let kept = solve(&specs, &lines, lock_of(locked)).ok().map(|it| graph_of(&it));
            prop_assert_eq!(kept.as_ref(), Some(&locked.0), "the lock is not kept: {}", shown);
        }
        specs.reverse();
        lines.iter_mut().for_each(|it| it.reverse());
        prop_assert_eq!(solve(&specs, &lines, Vec::new()).ok(), Some(solution), "the order matters: {}", shown);
    }
}
