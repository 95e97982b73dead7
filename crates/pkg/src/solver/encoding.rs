//! From a request and recipes to clauses, one package at a time, and from a model to a solution.

use super::explanation::Fact;
use super::formula::{Choice, FALSE, Formula, Literal, Model, TRUE};
use super::paths::{self, Reach};
use super::propagation::Propagation;
use super::variants::VariantState;
use super::{Request, preferences};
use crate::{
    DependencyType, Edge, LANGUAGES, Node, Package, Range, Recipe, Release, Repository, Solution,
    Spec, Stated, Value, Variant, Version, Versions,
};
use anyhow::Result;
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The index of a name.
pub type Id = usize;

pub struct Problem<'a> {
    pub repository: &'a Repository,
    pub request: &'a Request,
    pub formula: Formula,
    pub facts: Vec<Fact>,
    pub vertices: Vec<Vertex<'a>>,
    pub ids: BTreeMap<String, Id>,
    /// By name.
    pub roots: Vec<Id>,
    pub reaches: Vec<Reach>,
    /// How many of `reaches` come from the request itself.
    pub asked_reaches: usize,
    pub propagations: Vec<Propagation>,
    reach_indices: HashMap<(Id, Id, bool), usize>,
}

/// All that is known of one name.
pub struct Vertex<'a> {
    pub name: String,
    pub is_present: Literal,
    pub kind: Kind<'a>,
    pub links: Vec<Link>,
    pub variants: BTreeMap<String, VariantState>,
    /// Each variant and value that a spec asks for, and the literal for when it does.
    pub asked: Vec<(String, String, Literal)>,
    /// The vertices that are decided after this one: its dependencies in any model so far.
    pub followers: BTreeSet<Id>,
    /// Dependencies to prefer, because they lead to a `^name` of the request.
    pub leads: BTreeSet<Id>,
    answers: HashMap<Question, Literal>,
    /// Placeholders for the answers, until the vertex is encoded.
    open_questions: Vec<(Question, Literal)>,
}

pub enum Kind<'a> {
    Unread,
    Language,
    Missing,
    /// `favoured` are the providers that the graph contains for another reason.
    Virtual {
        providers: Vec<Id>,
        choice: Choice,
        favoured: Vec<Id>,
    },
    Package {
        recipe: Arc<Recipe>,
        candidates: Vec<Candidate<'a>>,
        choice: Choice,
    },
}

pub struct Candidate<'a> {
    pub version: Version,
    pub external: Option<&'a Package>,
    pub is_deprecated: bool,
}

/// A dependency under a condition, or the step from a virtual package to a provider.
pub struct Link {
    pub to: Id,
    pub is_active: Literal,
    /// The indices of the reaches that the link's condition needs.
    pub reaches: Vec<usize>,
    pub types: BTreeSet<DependencyType>,
    pub fact: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Question {
    Matches(Node),
    Provides(String, Versions),
    IsProvidedBy(Id),
    IsExternal,
}

impl<'a> Problem<'a> {
    pub fn new(repository: &'a Repository, request: &'a Request) -> Result<Self> {
        let mut problem = Self {
            repository,
            request,
            formula: Formula::new(),
            facts: Vec::new(),
            vertices: Vec::new(),
            ids: BTreeMap::new(),
            roots: Vec::new(),
            reaches: Vec::new(),
            asked_reaches: 0,
            propagations: Vec::new(),
            reach_indices: HashMap::default(),
        };
        for spec in BTreeSet::from_iter(&request.specs) {
            let (root, fact) =
                (problem.id(&spec.node.name), problem.fact(Fact::Request(spec.clone().into())));
            problem.demand(TRUE, root, spec, fact);
            problem.roots.push(root);
        }
        problem.roots.dedup();
        problem.asked_reaches = problem.reaches.len();
        problem.read(problem.roots.clone())?;
        Ok(problem)
    }

    pub fn id(&mut self, name: &str) -> Id {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        self.ids.insert(name.to_owned(), self.vertices.len());
        self.vertices.push(Vertex {
            name: name.to_owned(),
            is_present: self.formula.boolean(),
            kind: Kind::Unread,
            links: Vec::new(),
            variants: BTreeMap::new(),
            asked: Vec::new(),
            followers: BTreeSet::new(),
            leads: BTreeSet::new(),
            answers: HashMap::default(),
            open_questions: Vec::new(),
        });
        self.vertices.len() - 1
    }

    pub fn fact(&mut self, fact: Fact) -> usize {
        self.facts.push(fact);
        self.facts.len() - 1
    }

    pub fn is_unread(&self, id: Id) -> bool {
        matches!(self.vertices[id].kind, Kind::Unread)
    }

    pub fn is_virtual(&self, id: Id) -> bool {
        matches!(self.vertices[id].kind, Kind::Virtual { .. })
    }

    /// Encodes these vertices and, to save rounds, their likely dependencies.
    pub fn read(&mut self, mut layer: Vec<Id>) -> Result<()> {
        let mut is_needed = true;
        while !layer.is_empty() {
            layer.sort_by_key(|&id| &self.vertices[id].name);
            layer.dedup();
            layer.retain(|&id| self.is_unread(id));
            let names: Vec<_> = layer.iter().map(|&id| &self.vertices[id].name).collect();
            self.repository.prefetch(&names);
            let mut next = Vec::new();
            for id in layer {
                match self.encode(id) {
                    Err(error) if is_needed => return Err(error),
                    // A broken recipe matters only once a model has its package.
                    Err(_) => continue,
                    Ok(()) => {}
                }
                let likely = preferences::likely_dependencies(self, id);
                self.vertices[id].followers.extend(&likely);
                next.extend(likely);
            }
            (layer, is_needed) = (next, false);
        }
        Ok(())
    }

    fn encode(&mut self, id: Id) -> Result<()> {
        let name = self.vertices[id].name.clone();
        let is_external = self.request.externals.iter().any(|it| it.name == name);
        match self.repository.recipe(&name)? {
            // Spack describes some virtual packages in recipes that have no version.
            Some(recipe) if is_external || !recipe.releases.is_empty() => {
                self.encode_package(id, &recipe)
            }
            None if is_external => self.encode_package(id, &Arc::new(self.stand_in(&name))),
            _ if LANGUAGES.contains(&&*name) => self.vertices[id].kind = Kind::Language,
            _ => self.encode_virtual(id, &self.repository.providers(&name)?),
        }
        for (question, placeholder) in std::mem::take(&mut self.vertices[id].open_questions) {
            let answer = self.answer(id, &question);
            self.formula.add([!placeholder, answer], None);
            self.formula.add([placeholder, !answer], None);
            self.vertices[id].answers.insert(question, answer);
        }
        Ok(())
    }

    /// The recipe of externals that have none. Each has just the variants that it states.
    fn stand_in(&self, name: &str) -> Recipe {
        let mut recipe = Recipe { name: name.into(), ..Recipe::default() };
        for external in self.request.externals.iter().filter(|it| it.name == name) {
            let versions = Versions(vec![Range::Exactly(external.version.clone())]);
            let when = vec![Spec { node: Node { versions, ..Node::default() }, below: Vec::new() }];
            for (name, value) in &external.variants {
                let what = Variant {
                    name: name.clone(),
                    is_switch: matches!(value, Value::Switch(_)),
                    is_multi: matches!(value, Value::Many(_)),
                    default: value.words().into_iter().map(Into::into).collect(),
                    ..Variant::default()
                };
                recipe.variants.push(Stated { what, when: when.clone(), line: 0 });
            }
        }
        recipe
    }

    fn encode_virtual(&mut self, id: Id, recipes: &[Arc<Recipe>]) {
        if recipes.is_empty() {
            let fact = self.fact(Fact::Missing(id));
            self.vertices[id].kind = Kind::Missing;
            return self.formula.add([!self.vertices[id].is_present], Some(fact));
        }
        let (name, is_present) = (self.vertices[id].name.clone(), self.vertices[id].is_present);
        let mut names: Vec<_> = recipes.iter().map(|it| &*it.name).collect();
        names.sort_by_cached_key(|provider| {
            preferences::provider_rank(self.request, &name, provider)
        });
        let providers: Vec<_> = names.into_iter().map(|it| self.id(it)).collect();
        let choice = self.formula.choice(providers.len());
        for (index, &provider) in providers.iter().enumerate() {
            let is_chosen = self.formula.among(choice, |it| it == index);
            let is_active = self.formula.all([is_present, is_chosen]);
            let fact = self.fact(Fact::Provides(provider, name.clone()));
            let provides =
                self.ask(provider, Question::Provides(name.clone(), Versions::default()));
            self.formula.add([!is_active, provides], Some(fact));
            self.formula.add([!is_active, self.vertices[provider].is_present], Some(fact));
            let (reaches, types) = Default::default();
            self.vertices[id].links.push(Link { to: provider, is_active, reaches, types, fact });
        }
        self.vertices[id].kind = Kind::Virtual { providers, choice, favoured: Vec::new() };
    }

    /// The versions to choose from, best first. Externals come last, since they have separate preferences.
    fn candidates(&self, name: &str, recipe: &Recipe) -> Vec<Candidate<'a>> {
        let mut releases: Vec<_> = recipe.releases.iter().collect();
        releases.sort_by_key(|it| {
            let Release { version, is_preferred, is_deprecated, .. } = it;
            let stability = (version.is_branch(), version.is_prerelease());
            (!is_preferred, is_deprecated, stability, Reverse(version))
        });
        let mut externals: Vec<_> =
            self.request.externals.iter().filter(|it| it.name == name).collect();
        externals.sort_by_key(|it| (Reverse(&it.version), &it.external, it.to_string()));
        let candidate = |version: &Version, external, is_deprecated| Candidate {
            version: version.clone(),
            external,
            is_deprecated,
        };
        let releases =
            releases.into_iter().map(|it| candidate(&it.version, None, it.is_deprecated));
        let externals = externals.into_iter().map(|it| candidate(&it.version, Some(it), false));
        // A reference may count as a version that the recipe lacks.
        let nodes = self.request.specs.iter().flat_map(Spec::nodes);
        let referred = nodes.filter(|it| it.name == name && it.git.is_some());
        let referred =
            BTreeSet::from_iter(referred.filter_map(|it| it.versions.0.first()?.lowest()));
        let referred = referred
            .into_iter()
            .filter(|it| !recipe.releases.is_empty() && recipe.release(it).is_none());
        releases.chain(referred.map(|it| candidate(it, None, false))).chain(externals).collect()
    }

    fn encode_package(&mut self, id: Id, recipe: &Arc<Recipe>) {
        let candidates = self.candidates(&self.vertices[id].name, recipe);
        let choice = self.formula.choice(candidates.len());
        self.vertices[id].kind = Kind::Package { recipe: recipe.clone(), candidates, choice };
        let is_release = self.is_candidate(id, |it| it.external.is_none());
        let is_built = self.formula.all([self.vertices[id].is_present, is_release]);
        if self.request.declared.contains_key(&self.vertices[id].name) {
            let fact = self.fact(Fact::Declared(id));
            self.formula.add([!is_built], Some(fact));
        }
        self.encode_variants(id, recipe);

        let is_tested = self.request.tests && self.roots.contains(&id);
        for (index, stated) in recipe.dependencies.iter().enumerate() {
            let (mut types, mut reaches) = (stated.what.types.clone(), Vec::new());
            if !is_tested && types.len() == 1 {
                types.remove(&DependencyType::Test);
            }
            if types.is_empty() {
                continue;
            }
            let when = self.tracked(id, &stated.when, &mut reaches);
            let is_active = self.formula.all([is_built, when]);
            if is_active != FALSE {
                let (to, fact) =
                    (self.id(&stated.what.spec.node.name), self.fact(Fact::Dependency(id, index)));
                self.demand(is_active, to, &stated.what.spec, fact);
                self.vertices[id].links.push(Link { to, is_active, reaches, types, fact });
            }
        }
        for (index, stated) in recipe.conflicts.iter().enumerate() {
            let specs = stated.when.iter().chain([&stated.what.spec]);
            let (clashes, fact) = (self.condition(id, specs), self.fact(Fact::Conflict(id, index)));
            self.formula.add([!is_built, !clashes], Some(fact));
        }
        for (index, stated) in recipe.requirements.iter().enumerate() {
            let (when, fact) =
                (self.condition(id, &stated.when), self.fact(Fact::Requirement(id, index)));
            let applies = self.formula.all([is_built, when]);
            let specs = stated.what.alternatives.iter().filter(|_| applies != FALSE);
            let alternatives: Vec<_> = specs
                .map(|spec| {
                    self.note_asked(id, &spec.node, applies);
                    self.condition(id, [spec])
                })
                .collect();
            self.formula.add(alternatives.iter().copied().chain([!applies]), Some(fact));
            if stated.what.is_exclusive {
                for [one, other] in self.formula.exclusions(&alternatives) {
                    self.formula.add([!applies, one, other], Some(fact));
                }
            }
        }
        for (index, stated) in recipe.provisions.iter().enumerate().filter(|it| it.1.what.len() > 1)
        {
            let (when, fact) =
                (self.condition(id, &stated.when), self.fact(Fact::Together(id, index)));
            let mut uses = Vec::new();
            for (name, _) in &stated.what {
                let provided = self.id(name);
                let is_chosen = self.ask(provided, Question::IsProvidedBy(id));
                uses.push((self.vertices[provided].is_present, is_chosen));
            }
            for (one, other) in
                uses.iter().flat_map(|one| uses.iter().map(move |other| (one, other)))
            {
                self.formula.add([!when, !one.0, !one.1, !other.0, other.1], Some(fact));
            }
        }
    }

    /// Under `guard`, the graph has `id`, and it is as `spec` says.
    fn demand(&mut self, guard: Literal, id: Id, spec: &Spec, fact: usize) {
        let holds = self.condition(id, [spec]);
        self.formula.add([!guard, self.vertices[id].is_present], Some(fact));
        self.formula.add([!guard, holds], Some(fact));
        self.note_demanded(guard, id, &spec.node, fact);
        for node in &spec.below {
            self.note_dependency(guard, id, node, fact);
        }
    }

    /// Records all that `node` asks of `id` beyond its condition.
    fn note_demanded(&mut self, guard: Literal, id: Id, node: &Node, fact: usize) {
        self.note_asked(id, node, guard);
        if node.git.is_some() || node.flags.iter().any(|it| !it.is_propagated) {
            let is_external = self.ask(id, Question::IsExternal);
            self.formula.add([!guard, !is_external], Some(fact));
        }
        if node.git.is_some() || !node.flags.is_empty() || !node.propagated.is_empty() {
            let (node, reached) = (node.clone(), BTreeSet::new());
            self.propagations.push(Propagation { guard, from: id, node, fact, reached });
        }
        for direct in &node.direct {
            if self.request.machine.compiles_with(direct).is_none() {
                self.note_dependency(guard, id, direct, fact);
            }
        }
    }

    fn note_dependency(&mut self, guard: Literal, from: Id, node: &Node, fact: usize) {
        let applies = self.condition(from, node.when.as_deref());
        let (guard, to) = (self.formula.all([guard, applies]), self.id(&node.name));
        self.note_demanded(guard, to, node, fact);
    }

    fn note_asked(&mut self, id: Id, node: &Node, guard: Literal) {
        for (name, wanted) in &node.variants {
            let values = wanted.values.iter().map(|value| (name.clone(), value.clone(), guard));
            self.vertices[id].asked.extend(values);
        }
    }

    pub fn condition<'s>(&mut self, id: Id, specs: impl IntoIterator<Item = &'s Spec>) -> Literal {
        self.tracked(id, specs, &mut Vec::new())
    }

    /// Holds if `id` is as all of `specs` say. `reaches` gets the paths that this needs.
    fn tracked<'s>(
        &mut self,
        id: Id,
        specs: impl IntoIterator<Item = &'s Spec>,
        reaches: &mut Vec<usize>,
    ) -> Literal {
        let mut parts = Vec::new();
        for spec in specs {
            parts.push(self.matches(id, &spec.node, reaches));
            for node in &spec.below {
                parts.push(self.has_below(id, node, false, reaches));
            }
        }
        self.formula.all(parts)
    }

    fn matches(&mut self, id: Id, node: &Node, reaches: &mut Vec<usize>) -> Literal {
        let machine = &self.request.machine;
        if !node.machine.iter().all(|(key, value)| machine.has(key, value))
            || node
                .direct
                .iter()
                .any(|it| it.when.is_none() && machine.compiles_with(it) == Some(false))
        {
            return FALSE;
        }
        let mut parts = Vec::new();
        if !node.versions.is_any() || !node.variants.is_empty() {
            let (versions, variants) = (node.versions.clone(), node.variants.clone());
            let own = Node { versions, variants, ..Node::default() };
            parts.push(self.ask(id, Question::Matches(own)));
        }
        for direct in &node.direct {
            match machine.compiles_with(direct) {
                None => parts.push(self.has_below(id, direct, true, reaches)),
                Some(false) => parts.push(!self.condition(id, direct.when.as_deref())),
                Some(true) => {}
            }
        }
        self.formula.all(parts)
    }

    fn has_below(
        &mut self,
        from: Id,
        node: &Node,
        is_direct: bool,
        reaches: &mut Vec<usize>,
    ) -> Literal {
        let to = self.id(&node.name);
        let mut parts =
            vec![self.matches(to, node, reaches), self.reach(from, to, is_direct, reaches)];
        for name in &node.virtuals {
            let provided = self.id(name);
            parts.push(self.reach(from, provided, is_direct, reaches));
            parts.push(self.ask(provided, Question::IsProvidedBy(to)));
        }
        let (applies, holds) =
            (self.condition(from, node.when.as_deref()), self.formula.all(parts));
        self.formula.any([!applies, holds])
    }

    /// The literal for a path between two vertices. Here it only implies that `to` is present; `paths`
    /// adds more clauses when a model gets it wrong.
    pub fn reach(
        &mut self,
        from: Id,
        to: Id,
        is_direct: bool,
        reaches: &mut Vec<usize>,
    ) -> Literal {
        let index = *self.reach_indices.entry((from, to, is_direct)).or_insert_with(|| {
            let holds = self.formula.boolean();
            self.formula.add([!holds, self.vertices[to].is_present], None);
            self.reaches.push(Reach { from, to, is_direct, holds, cuts: 0 });
            self.reaches.len() - 1
        });
        reaches.push(index);
        self.reaches[index].holds
    }

    pub fn ask(&mut self, id: Id, question: Question) -> Literal {
        if let Some(&known) = self.vertices[id].answers.get(&question) {
            return known;
        }
        let answer = match self.is_unread(id) {
            true => {
                let placeholder = self.formula.boolean();
                self.vertices[id].open_questions.push((question.clone(), placeholder));
                placeholder
            }
            false => self.answer(id, &question),
        };
        self.vertices[id].answers.insert(question, answer);
        answer
    }

    fn answer(&mut self, id: Id, question: &Question) -> Literal {
        match (&self.vertices[id].kind, question) {
            (Kind::Package { .. }, Question::Matches(node)) => {
                let mut parts =
                    vec![self.is_candidate(id, |it| node.versions.contains(&it.version))];
                parts.extend(
                    node.variants.iter().map(|(name, wanted)| self.has_wanted(id, name, wanted)),
                );
                self.formula.all(parts)
            }
            (Kind::Package { recipe, .. }, Question::Provides(name, versions)) => {
                let recipe = recipe.clone();
                let fits = |it: &(String, Versions)| it.0 == *name && it.1.intersects(versions);
                let stated = recipe.provisions.iter().filter(|it| it.what.iter().any(fits));
                let conditions: Vec<_> = stated.map(|it| self.condition(id, &it.when)).collect();
                self.formula.any(conditions)
            }
            (Kind::Virtual { providers, choice, .. }, Question::IsProvidedBy(provider)) => {
                self.formula.among(*choice, |it| providers[it] == *provider)
            }
            (Kind::Virtual { providers, .. }, Question::Matches(node)) => {
                let provides =
                    Question::Provides(self.vertices[id].name.clone(), node.versions.clone());
                let variants = Node { variants: node.variants.clone(), ..Node::default() };
                let mut ways = Vec::new();
                for provider in providers.clone() {
                    let is_chosen = self.ask(id, Question::IsProvidedBy(provider));
                    let provides = self.ask(provider, provides.clone());
                    let matches = self.matches(provider, &variants, &mut Vec::new());
                    ways.push(self.formula.all([is_chosen, provides, matches]));
                }
                self.formula.any(ways)
            }
            (Kind::Package { .. }, Question::IsExternal) => {
                self.is_candidate(id, |it| it.external.is_some())
            }
            // Let the explanation blame the missing package, and not its lack of a version.
            (Kind::Language | Kind::Missing, Question::Matches(_) | Question::Provides(..)) => TRUE,
            _ => FALSE,
        }
    }

    pub fn is_candidate(&mut self, id: Id, accepts: impl Fn(&Candidate<'a>) -> bool) -> Literal {
        match &self.vertices[id].kind {
            Kind::Package { candidates, choice, .. } => {
                self.formula.among(*choice, |it| accepts(&candidates[it]))
            }
            _ => FALSE,
        }
    }

    /// Holds if any link between the two is active.
    pub fn depends(&mut self, from: Id, to: Id) -> Literal {
        let links = self.vertices[from].links.iter().filter(|link| link.to == to);
        self.formula.any(links.map(|link| link.is_active))
    }

    /// The chosen provider if `id` is a virtual package, and otherwise `id`.
    pub fn resolved(&self, id: Id, model: &Model) -> Id {
        match &self.vertices[id].kind {
            Kind::Virtual { providers, choice, .. } => providers[model.choices[choice.0]],
            _ => id,
        }
    }

    pub fn solution(&self, model: &Model) -> Result<Solution> {
        let name = |id| self.vertices[self.resolved(id, model)].name.clone();
        let members = paths::walk(self, &self.roots, |_, link| model.holds(link.is_active));
        let members: BTreeSet<_> = members.keys().chain(&self.roots).copied().collect();
        let packages = members.iter().filter_map(|&id| self.package(id, model));
        let packages: BTreeMap<_, _> = packages.map(|it| (it.name.clone(), it)).collect();
        let roots = self.roots.iter().map(|&id| name(id)).filter(|it| packages.contains_key(it));
        let roots = BTreeSet::from_iter(roots).into_iter().collect();
        let mut solution = Solution { roots, packages, machine: self.request.machine.clone() };

        let mut provided = BTreeSet::new();
        for &id in members.iter().filter(|&&id| self.is_virtual(id)) {
            if let Kind::Package { recipe, .. } = &self.vertices[self.resolved(id, model)].kind {
                let stated = recipe.holding(&recipe.provisions, &solution).flatten();
                let stated = stated.filter(|it| it.0 == self.vertices[id].name);
                provided.extend(stated.map(|it| (name(id), format!("{}{}", it.0, it.1))));
            }
        }
        for (provider, text) in provided {
            solution.packages.entry(provider).and_modify(|it| it.provides.push(text));
        }
        self.give_flags(model, &mut solution);
        self.give_references(model, &mut solution)?;
        Ok(solution)
    }

    fn package(&self, id: Id, model: &Model) -> Option<Package> {
        let vertex = &self.vertices[id];
        let Kind::Package { recipe, candidates, choice } = &vertex.kind else { return None };
        let Candidate { version, external, .. } = &candidates[model.choices[choice.0]];
        let mut package = Package::new(&vertex.name, version.clone());
        package.external = external.map(|it| it.external.clone().unwrap_or_default());
        for (name, state) in &vertex.variants {
            let Some(value) = state.value(recipe, model) else { continue };
            if name == "build_system" {
                package.build_system = Some(value.words().concat());
            }
            if name != "build_system" || state.values.len() > 1 {
                package.variants.insert(name.clone(), value);
            }
        }
        let (mut edges, mut languages) = (BTreeMap::new(), BTreeSet::new());
        for link in vertex.links.iter().filter(|link| model.holds(link.is_active)) {
            let target = &self.vertices[self.resolved(link.to, model)];
            if matches!(target.kind, Kind::Language) {
                languages.insert(target.name.clone());
                continue;
            }
            let (name, types, virtuals) = (target.name.clone(), BTreeSet::new(), BTreeSet::new());
            let edge = edges.entry(&target.name).or_insert(Edge { name, types, virtuals });
            edge.types.extend(&link.types);
            edge.virtuals
                .extend(self.is_virtual(link.to).then(|| self.vertices[link.to].name.clone()));
        }
        package.dependencies = edges.into_values().collect();
        package.languages = languages.into_iter().collect();
        Some(package)
    }
}
