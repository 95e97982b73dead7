//! What a rule's implementation is given.

use super::{Actions, Datum, Fields};
use crate::place::Place;
use crate::toolchains::Toolchains;
use anyhow::Result;
use starlark::environment::{Methods, MethodsBuilder};
use starlark::starlark_module;
use starlark::values::{Heap, StarlarkValue, Value, starlark_value};
use std::fmt;
use std::sync::Arc;

pub struct Analysis {
    pub name: String,
    /// What messages call the target.
    pub owner: Arc<str>,
    pub place: Place,
    pub attributes: Fields,
    /// The project's, as they were when the target was declared.
    pub settings: Fields,
    pub for_host: bool,
    pub toolchains: Arc<Toolchains>,
    /// Each is empty or ends in a slash: the directory of its project's outputs, and that of its own.
    pub root: String,
    pub directory: String,
}

handle!(Context(Analysis));
handle!(
    /// Unlike a struct, it copies only the fields that are read.
    Attributes(Fields)
);

impl Context {
    pub fn new(analysis: Analysis) -> Self {
        Self(Arc::new(analysis))
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<context of {}>", self.name)
    }
}

#[starlark_value(type = "Context")]
impl<'v> StarlarkValue<'v> for Context {
    fn get_methods() -> Option<&'static Methods> {
        starlark::methods_static!(METHODS = methods);
        Some(METHODS.methods())
    }
}

/// The one argument of a rule's implementation.
#[starlark_module]
fn methods(builder: &mut MethodsBuilder) {
    /// The target's name.
    #[starlark(attribute)]
    fn name(this: &Context) -> anyhow::Result<String> {
        Ok(this.name.clone())
    }

    /// The target's attributes, as fields.
    #[starlark(attribute)]
    fn attrs(this: &Context) -> anyhow::Result<Attributes> {
        Ok(Attributes(Arc::new(this.attributes.clone())))
    }

    /// Declares outputs and the actions that make them.
    #[starlark(attribute)]
    fn actions(this: &Context) -> anyhow::Result<Actions> {
        Ok(Actions::new(this.clone()))
    }

    /// What `toolchain()` gives for the platform that the target is built for.
    #[starlark(attribute)]
    fn toolchain<'v>(this: &Context, heap: Heap<'v>) -> anyhow::Result<Value<'v>> {
        Ok(this.toolchains.get(this.for_host)?.to_value(heap))
    }

    /// The directory of the target's own outputs, from the build directory.
    #[starlark(attribute)]
    fn directory(this: &Context) -> anyhow::Result<String> {
        Ok(this.directory.trim_end_matches('/').to_owned())
    }

    /// What comes before `bin/` for this target: nothing, or a directory and a slash for the host or a subproject.
    #[starlark(attribute)]
    fn root(this: &Context) -> anyhow::Result<String> {
        Ok(this.root.clone())
    }
}

impl fmt::Display for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Datum::Struct(Fields::clone(self)).repr())
    }
}

#[starlark_value(type = "Attributes")]
impl<'v> StarlarkValue<'v> for Attributes {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        Some(self.get(name)?.to_value(heap))
    }

    fn dir_attr(&self) -> Vec<String> {
        self.names()
    }
}
