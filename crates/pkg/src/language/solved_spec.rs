//! A package of a solved graph, as a recipe's methods see it.

use super::files::Files;
use super::values::{Prefix, VersionValue};
use super::{Entry, Graph};
use crate::{DependencyType, Edge, Package, Spec};
use allocative::Allocative;
use anyhow::{Context, Result, ensure};
use starlark::any::ProvidesStaticType;
use starlark::environment::{Methods, MethodsBuilder};
use starlark::values::dict::AllocDict;
use starlark::values::structs::AllocStruct;
use starlark::values::tuple::AllocTuple;
use starlark::values::{Heap, NoSerialize, StarlarkValue, Value, starlark_value};
use starlark::{methods_static, starlark_module, starlark_simple_value};
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
pub struct SolvedSpec {
    pub graph: Arc<Graph>,
    /// One of the solution's packages.
    pub name: String,
    /// The package that is being built, and those whose `libs` or `headers` are running.
    pub unfinished: Vec<String>,
    /// How it was asked for, such as `blas` or `hdf5:hl,cxx`.
    pub query: String,
}

/// A variant's name and value.
#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
pub struct VariantValue(String, crate::Value);

starlark_simple_value!(SolvedSpec);
starlark_simple_value!(VariantValue);

impl fmt::Display for SolvedSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.package().fmt(f)
    }
}

impl fmt::Display for VariantValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.1 {
            crate::Value::Switch(is_on) => {
                write!(f, "{}{}", if *is_on { '+' } else { '~' }, self.0)
            }
            value => write!(f, "{}={}", self.0, value.words().join(",")),
        }
    }
}

#[starlark_value(type = "Variant")]
impl<'v> StarlarkValue<'v> for VariantValue {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        (name == "value").then(|| match &self.1 {
            crate::Value::Switch(is_on) => Value::new_bool(*is_on),
            crate::Value::One(value) => heap.alloc(&**value),
            crate::Value::Many(values) => heap.alloc(AllocTuple(values.clone())),
        })
    }

    fn is_in(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(self.1.words().contains(&&*other.to_str()))
    }
}

impl SolvedSpec {
    fn package(&self) -> &Package {
        &self.graph.solution.packages[&self.name]
    }

    fn satisfies(&self, spec: &str) -> Result<bool> {
        Ok(self.graph.solution.satisfies(&self.name, &Spec::parse(spec)?))
    }

    fn of(&self, name: &str) -> Self {
        Self { name: name.into(), query: name.into(), ..self.clone() }
    }

    /// `method` is `libs` or `headers`.
    fn files(&self, method: &str) -> Result<Files> {
        let Self { graph, name, unfinished, .. } = self;
        ensure!(!unfinished.contains(name), "the {method} of {name} are not known yet");
        let (recipe, _) = graph.recipes.get(name).context("it is no dependency")?;
        let mut own = self.clone();
        own.unfinished.push(name.clone());
        super::call(recipe, Entry::Files, Some(graph), |heap| {
            vec![heap.alloc(own), heap.alloc(method)]
        })
    }

    /// The direct dependencies that have one of these types, which are a name or several.
    fn edges(&self, types: Option<Value<'_>>) -> Result<Vec<&Edge>> {
        let types = types.map_or(Ok(vec!["all".into()]), super::directives::strings)?;
        let is_wanted =
            |it: &DependencyType| types.iter().any(|name| name == "all" || name == it.name());
        let edges = self.package().dependencies.iter();
        Ok(edges.filter(|it| it.types.iter().any(is_wanted)).collect())
    }

    /// The packages of which it is a module.
    fn extended(&self) -> Vec<&Package> {
        let Graph { solution, recipes, .. } = &*self.graph;
        let recipe = recipes.get(&self.name).map(|it| &it.0);
        let all = recipe.into_iter().flat_map(|it| it.holding(&it.dependencies, solution));
        let names = all.filter(|it| it.is_extended).map(|it| &it.spec.node.name);
        names.filter_map(|it| solution.find(&self.name, it)).collect()
    }
}

#[starlark_value(type = "Spec")]
impl<'v> StarlarkValue<'v> for SolvedSpec {
    fn get_methods() -> Option<&'static Methods> {
        methods_static!(METHODS = spec_methods);
        Some(METHODS.methods())
    }

    fn is_in(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(self.satisfies(other.unpack_str().context("only a string can be in a spec")?)?)
    }

    fn at(&self, index: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        let query = index.to_str();
        let name = query.split(':').next().unwrap_or_default();
        let found = self.graph.solution.find(&self.name, name);
        let found = found.with_context(|| format!("{self} has no dependency '{name}'"))?;
        Ok(heap.alloc(Self { query, ..self.of(&found.name) }))
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(Self::from_value(other).is_some_and(|it| it.name == self.name))
    }
}

#[starlark_module]
fn spec_methods(builder: &mut MethodsBuilder) {
    fn satisfies(this: &SolvedSpec, spec: &str) -> anyhow::Result<bool> {
        this.satisfies(spec)
    }

    fn dependencies(
        this: &SolvedSpec,
        name: Option<&str>,
        deptype: Option<Value>,
    ) -> anyhow::Result<Vec<SolvedSpec>> {
        let edges = this.edges(deptype)?.into_iter();
        Ok(edges
            .filter(|it| name.is_none_or(|name| it.name == name))
            .map(|it| this.of(&it.name))
            .collect())
    }

    /// Each package at or below it, once, and before its dependencies.
    fn traverse(
        this: &SolvedSpec,
        #[starlark(require = named, default = true)] root: bool,
        #[starlark(require = named)] deptype: Option<Value>,
    ) -> anyhow::Result<Vec<SolvedSpec>> {
        let (mut found, mut pending) = (Vec::<SolvedSpec>::new(), vec![this.clone()]);
        while let Some(spec) = pending.pop() {
            if found.iter().all(|it| it.name != spec.name) {
                pending.extend(spec.edges(deptype)?.iter().rev().map(|it| this.of(&it.name)));
                found.push(spec);
            }
        }
        Ok(found.split_off(usize::from(!root)))
    }

    fn has_virtual_dependency(this: &SolvedSpec, name: &str) -> anyhow::Result<bool> {
        let Package { languages, dependencies, .. } = this.package();
        let mut virtuals = languages.iter().chain(dependencies.iter().flat_map(|it| &it.virtuals));
        Ok(virtuals.any(|it| it == name))
    }

    #[starlark(attribute)]
    fn extended(this: &SolvedSpec) -> anyhow::Result<Vec<SolvedSpec>> {
        Ok(this.extended().iter().map(|it| this.of(&it.name)).collect())
    }

    #[starlark(attribute)]
    fn last_query<'v>(this: &SolvedSpec, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
        let (name, rest) = this.query.split_once(':').unwrap_or((&this.query, ""));
        let rest = heap.alloc(Vec::from_iter(rest.split_terminator(',').map(str::trim)));
        Ok(heap.alloc(AllocStruct([("name", heap.alloc(name)), ("extra_parameters", rest)])))
    }

    #[starlark(attribute)]
    fn name(this: &SolvedSpec) -> anyhow::Result<String> {
        Ok(this.name.clone())
    }

    #[starlark(attribute)]
    fn version(this: &SolvedSpec) -> anyhow::Result<VersionValue> {
        Ok(VersionValue(this.package().version.clone()))
    }

    #[starlark(attribute)]
    fn prefix(this: &SolvedSpec) -> anyhow::Result<Prefix> {
        let external = this.package().external.as_ref().map(|it| it.to_string_lossy().into());
        let prefix = this.graph.prefixes.get(&this.name).cloned().or(external);
        prefix.map(Prefix).with_context(|| format!("{} has no prefix in this build", this.name))
    }

    #[starlark(attribute)]
    fn libs(this: &SolvedSpec) -> anyhow::Result<Files> {
        this.files("libs")
    }

    #[starlark(attribute)]
    fn headers(this: &SolvedSpec) -> anyhow::Result<Files> {
        this.files("headers")
    }

    #[starlark(attribute)]
    fn external(this: &SolvedSpec) -> anyhow::Result<bool> {
        Ok(this.package().external.is_some())
    }

    #[starlark(attribute)]
    fn platform(this: &SolvedSpec) -> anyhow::Result<String> {
        Ok(this.graph.solution.machine.platform.clone())
    }

    #[starlark(attribute)]
    fn target(this: &SolvedSpec) -> anyhow::Result<String> {
        Ok(this.graph.solution.machine.target.clone())
    }

    #[starlark(attribute)]
    fn compiler<'v>(this: &SolvedSpec, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
        let machine = &this.graph.solution.machine;
        let version = machine.compiler_version.clone().map(|it| heap.alloc(VersionValue(it)));
        let (name, version) =
            (heap.alloc(&*machine.compiler), version.unwrap_or(Value::new_none()));
        Ok(heap.alloc(AllocStruct([("name", name), ("version", version)])))
    }

    #[starlark(attribute)]
    fn variants<'v>(this: &SolvedSpec, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
        let mut variants = this.package().variants.clone();
        let system = this.package().build_system.clone();
        variants.extend(system.map(|it| ("build_system".into(), crate::Value::One(it))));
        let variants = variants.into_iter().map(|it| (it.0.clone(), VariantValue(it.0, it.1)));
        Ok(heap.alloc(AllocDict(variants)))
    }
}
