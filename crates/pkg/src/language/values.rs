//! What a recipe's methods are given: versions and prefixes.

use crate::version::runs;
use crate::{Spec, Version};
use allocative::Allocative;
use anyhow::{Context, Result, anyhow};
use starlark::any::ProvidesStaticType;
use starlark::collections::StarlarkHasher;
use starlark::environment::{Methods, MethodsBuilder};
use starlark::eval::{Arguments, Evaluator};
use starlark::values::tuple::AllocTuple;
use starlark::values::{Heap, NoSerialize, StarlarkValue, Value, starlark_value};
use starlark::{methods_static, starlark_module, starlark_simple_value};
use std::cmp::Ordering;
use std::fmt;
use std::hash::Hash;

#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
pub struct VersionValue(#[allocative(skip)] pub Version);

/// A path whose attributes are the paths inside it, as in `prefix.lib.cmake`.
#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
pub struct Prefix(pub String);

starlark_simple_value!(VersionValue);
starlark_simple_value!(Prefix);

impl fmt::Display for VersionValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl VersionValue {
    pub fn parse(text: &str) -> Result<Self> {
        Version::parse(text).map(Self).map_err(|message| anyhow!(message))
    }

    fn parts(&self) -> Vec<(usize, &str)> {
        runs(self.0.as_str()).collect()
    }

    fn separated_by(&self, separator: &str) -> Result<Self> {
        Self::parse(&self.0.as_str().replace(['.', '-', '_'], separator))
    }

    /// The parts that a Python slice would take.
    fn between(&self, start: i32, end: i32) -> Result<Self> {
        let parts = self.parts();
        let len = parts.len() as i32;
        let [start, end] = [start, end].map(|it| if it < 0 { it + len } else { it }.clamp(0, len));
        let taken = parts.get(start as usize..end as usize).unwrap_or_default();
        let (first, last) = taken.first().zip(taken.last()).context("that leaves no version")?;
        Self::parse(&self.0.as_str()[first.0..last.0 + last.1.len()])
    }
}

#[starlark_value(type = "Version")]
impl<'v> StarlarkValue<'v> for VersionValue {
    fn get_methods() -> Option<&'static Methods> {
        methods_static!(METHODS = version_methods);
        Some(METHODS.methods())
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(Self::from_value(other).is_some_and(|other| other.0 == self.0))
    }

    fn compare(&self, other: Value<'v>) -> starlark::Result<Ordering> {
        let other = Self::from_value(other).context("compare a version with a `Version(…)`")?;
        Ok(self.0.cmp(&other.0))
    }

    fn write_hash(&self, hasher: &mut StarlarkHasher) -> starlark::Result<()> {
        self.0.hash(hasher);
        Ok(())
    }

    fn length(&self) -> starlark::Result<i32> {
        Ok(self.parts().len() as i32)
    }

    fn at(&self, index: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        heap.alloc(AllocTuple(self.iterate_collect(heap)?)).at(index, heap)
    }

    fn iterate_collect(&self, heap: Heap<'v>) -> starlark::Result<Vec<Value<'v>>> {
        let part = |(_, part): (usize, &str)| match part.parse::<i64>() {
            Ok(number) => heap.alloc(number),
            Err(_) => heap.alloc(part),
        };
        Ok(self.parts().into_iter().map(part).collect())
    }

    fn slice(
        &self,
        start: Option<Value<'v>>,
        stop: Option<Value<'v>>,
        stride: Option<Value<'v>>,
        heap: Heap<'v>,
    ) -> starlark::Result<Value<'v>> {
        let bound = |value: Option<Value<'v>>, default| {
            let bound = value.map_or(Some(default), Value::unpack_i32).filter(|_| stride.is_none());
            bound.context("a slice of a version takes two integers")
        };
        Ok(heap.alloc(self.between(bound(start, 0)?, bound(stop, i32::MAX)?)?))
    }
}

#[starlark_module]
fn version_methods(builder: &mut MethodsBuilder) {
    fn up_to(this: &VersionValue, parts: i32) -> anyhow::Result<VersionValue> {
        this.between(0, parts)
    }

    fn satisfies(this: &VersionValue, versions: Value) -> anyhow::Result<bool> {
        let spec = Spec::parse(&format!("@{}", versions.to_str().trim_start_matches('@')))?;
        Ok(spec.node.versions.contains(&this.0))
    }

    fn isdevelop(this: &VersionValue) -> anyhow::Result<bool> {
        Ok(this.0.is_branch())
    }

    #[starlark(attribute)]
    fn string(this: &VersionValue) -> anyhow::Result<String> {
        Ok(this.to_string())
    }

    #[starlark(attribute)]
    fn dotted(this: &VersionValue) -> anyhow::Result<VersionValue> {
        this.separated_by(".")
    }

    #[starlark(attribute)]
    fn dashed(this: &VersionValue) -> anyhow::Result<VersionValue> {
        this.separated_by("-")
    }

    #[starlark(attribute)]
    fn underscored(this: &VersionValue) -> anyhow::Result<VersionValue> {
        this.separated_by("_")
    }

    #[starlark(attribute)]
    fn joined(this: &VersionValue) -> anyhow::Result<VersionValue> {
        this.separated_by("")
    }
}

#[starlark_value(type = "Prefix")]
impl<'v> StarlarkValue<'v> for Prefix {
    fn get_methods() -> Option<&'static Methods> {
        methods_static!(METHODS = prefix_methods);
        Some(METHODS.methods())
    }

    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        Some(heap.alloc(Self(format!("{}/{name}", self.0))))
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(other.unpack_str().or(Self::from_value(other).map(|it| &*it.0)) == Some(&self.0))
    }

    fn is_in(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(self.0.contains(&other.to_str()))
    }

    fn write_hash(&self, hasher: &mut StarlarkHasher) -> starlark::Result<()> {
        self.0.hash(hasher);
        Ok(())
    }

    /// `prefix.replace` is a path, so it is only a call that shows it to mean the method of a string.
    fn invoke(
        &self,
        _: Value<'v>,
        arguments: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let ((path, name), heap) = (self.0.rsplit_once('/').unwrap_or_default(), eval.heap());
        let method = heap.alloc(path).get_attr(name, heap)?;
        let method = method.with_context(|| format!("a path has no method `{name}`"))?;
        super::forward(method, None, arguments, eval)
    }

    fn add(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        Some(Ok(heap.alloc(format!("{}{}", self.0, other.to_str()))))
    }

    fn radd(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        Some(Ok(heap.alloc(format!("{}{}", other.unpack_str()?, self.0))))
    }
}

#[starlark_module]
fn prefix_methods(builder: &mut MethodsBuilder) {
    fn join(this: &Prefix, name: Value) -> anyhow::Result<Prefix> {
        Ok(Prefix(std::path::Path::new(&this.0).join(name.to_str()).to_string_lossy().into()))
    }
}
