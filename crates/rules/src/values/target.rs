//! The handle that calling a rule gives.

use super::provider::{Builtin, Instance, Provider};
use super::{Artifact, Context, Datum, Fields, Rule};
use anyhow::{Result, anyhow};
use starlark::codemap::FileSpan;
use starlark::collections::StarlarkHasher;
use starlark::environment::{Methods, MethodsBuilder};
use starlark::starlark_module;
use starlark::values::none::NoneOr;
use starlark::values::{Heap, StarlarkValue, Value, starlark_value};
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

pub struct Declared {
    pub rule: Rule,
    pub context: Context,
    pub providers: Vec<Instance>,
    pub is_default: bool,
    pub caller: Option<FileSpan>,
    /// Its arguments as they were given, from which it can be declared again for the host.
    pub given: Fields,
    pub for_host: OnceLock<Target>,
}

handle!(Target(Declared));

impl Target {
    pub fn new(declared: Declared) -> Self {
        Self(Arc::new(declared))
    }

    pub fn provider(&self, provider: &Provider) -> Option<&Instance> {
        self.providers.iter().find(|instance| instance.provider == *provider)
    }

    pub fn builtin(&self, builtin: Builtin) -> Option<&Fields> {
        self.provider(builtin.provider()).map(|instance| &instance.fields)
    }

    pub fn outputs(&self) -> Vec<Artifact> {
        let listed =
            self.builtin(Builtin::Default).and_then(|info| info.get("default_outputs")?.as_list());
        let artifact =
            |datum: &Datum| if let Datum::Artifact(it) = datum { Some(it.clone()) } else { None };
        listed.unwrap_or_default().iter().filter_map(artifact).collect()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} {}>", self.rule.name(), self.context.name)
    }
}

#[starlark_value(type = "Target")]
impl<'v> StarlarkValue<'v> for Target {
    fn get_methods() -> Option<&'static Methods> {
        starlark::methods_static!(METHODS = methods);
        Some(METHODS.methods())
    }

    fn at(&self, index: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        let provider = Provider::from_value(index).ok_or_else(|| {
            anyhow!("a target is indexed by a provider; its files are in `.outputs`")
        })?;
        let found = self.provider(provider).ok_or_else(|| anyhow!("{self} has no {provider}"))?;
        Ok(heap.alloc(found.clone()))
    }

    fn is_in(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(Provider::from_value(other).is_some_and(|provider| self.provider(provider).is_some()))
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(Self::from_value(other).is_some_and(|other| Arc::ptr_eq(&self.0, &other.0)))
    }

    fn write_hash(&self, hasher: &mut StarlarkHasher) -> starlark::Result<()> {
        self.context.directory.hash(hasher);
        Ok(())
    }
}

/// What calling a rule gives. `target[CcInfo]` is one of its providers, and `CcInfo in target` asks for one.
#[starlark_module]
fn methods(builder: &mut MethodsBuilder) {
    /// The name that it was given.
    #[starlark(attribute)]
    fn name(this: &Target) -> anyhow::Result<String> {
        Ok(this.context.name.clone())
    }

    /// The default outputs of its `DefaultInfo`.
    #[starlark(attribute)]
    fn outputs(this: &Target) -> anyhow::Result<Vec<Artifact>> {
        Ok(this.outputs())
    }

    /// One of its providers, or `None`.
    fn get(this: &Target, provider: &Provider) -> anyhow::Result<NoneOr<Instance>> {
        Ok(NoneOr::from_option(this.provider(provider).cloned()))
    }
}
