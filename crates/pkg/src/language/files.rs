//! The libraries and headers of a dependency, and the flags that name them.

use super::values::Prefix;
use allocative::Allocative;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use starlark::any::ProvidesStaticType;
use starlark::environment::{GlobalsBuilder, Methods, MethodsBuilder};
use starlark::values::tuple::AllocTuple;
use starlark::values::{Heap, StarlarkValue, Value, starlark_value};
use starlark::{methods_static, starlark_module, starlark_simple_value};
use std::collections::HashSet;
use std::fmt;
use std::path::Path;

#[derive(Debug, ProvidesStaticType, Serialize, Deserialize, Allocative)]
pub struct Files {
    paths: Vec<String>,
    /// Where to search for them, if that is not where they are.
    directories: Option<Vec<String>>,
}

starlark_simple_value!(Files);

fn distinct(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|it| seen.insert(it.clone())).collect()
}

fn flags(option: &str, values: Vec<String>) -> String {
    Vec::from_iter(values.iter().map(|it| format!("{option}{it}"))).join(" ")
}

/// A path, or a list of them.
fn texts(value: Value<'_>) -> Result<Vec<String>> {
    let is_path = |it: Value<'_>| it.unpack_str().is_some() || Prefix::from_value(it).is_some();
    let text = |it: Value<'_>| {
        ensure!(is_path(it), "expected a path, and not {}", it.to_repr());
        Ok(it.to_str())
    };
    super::directives::items(value).into_iter().map(text).collect()
}

impl Files {
    fn new(paths: impl IntoIterator<Item = String>) -> Self {
        Self { paths: distinct(paths), directories: None }
    }

    fn given(value: Value<'_>) -> Result<Vec<String>> {
        Self::from_value(value).map_or_else(|| texts(value), |it| Ok(it.paths.clone()))
    }

    /// For a header under an `include` directory, this gives that directory.
    fn directories(&self) -> Vec<String> {
        if let Some(given) = &self.directories {
            return given.clone();
        }
        distinct(self.paths.iter().filter_map(|file| {
            let parent = Path::new(file).parent()?;
            let include = parent.ancestors().find(|it| it.ends_with("include"));
            Some(include.unwrap_or(parent).to_string_lossy().into())
        }))
    }

    fn names(&self) -> Vec<String> {
        distinct(self.paths.iter().filter_map(|file| {
            let stem = Path::new(file).file_stem()?.to_str()?;
            Some(stem.strip_prefix("lib").unwrap_or(stem).into())
        }))
    }
}

impl fmt::Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.paths.join(" "))
    }
}

#[starlark_value(type = "Files")]
impl<'v> StarlarkValue<'v> for Files {
    fn get_methods() -> Option<&'static Methods> {
        methods_static!(METHODS = files_methods);
        Some(METHODS.methods())
    }

    fn to_bool(&self) -> bool {
        !self.paths.is_empty()
    }

    fn length(&self) -> starlark::Result<i32> {
        Ok(self.paths.len() as i32)
    }

    fn at(&self, index: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        heap.alloc(AllocTuple(self.paths.clone())).at(index, heap)
    }

    fn is_in(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(self.paths.contains(&other.to_str()))
    }

    fn iterate_collect(&self, heap: Heap<'v>) -> starlark::Result<Vec<Value<'v>>> {
        Ok(self.paths.iter().map(|it| heap.alloc(&**it)).collect())
    }

    fn add(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        let (more, other) = (Self::new(Self::given(other).ok()?), Self::from_value(other));
        let other = other.unwrap_or(&more);
        let directories = (self.directories.is_some() || other.directories.is_some())
            .then(|| distinct([self.directories(), other.directories()].concat()));
        let paths = distinct([&self.paths[..], &other.paths].concat());
        Some(Ok(heap.alloc(Self { paths, directories })))
    }

    fn radd(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        self.add(other, heap).filter(|_| other.unpack_str().is_none())
    }
}

#[starlark_module]
fn files_methods(builder: &mut MethodsBuilder) {
    fn joined(this: &Files, separator: Option<&str>) -> anyhow::Result<String> {
        Ok(this.paths.join(separator.unwrap_or(" ")))
    }

    #[starlark(attribute)]
    fn directories(this: &Files) -> anyhow::Result<Vec<String>> {
        Ok(this.directories())
    }

    #[starlark(attribute)]
    fn files(this: &Files) -> anyhow::Result<Vec<String>> {
        Ok(this.paths.clone())
    }

    #[starlark(attribute)]
    fn headers(this: &Files) -> anyhow::Result<Vec<String>> {
        Ok(this.paths.clone())
    }

    #[starlark(attribute)]
    fn names(this: &Files) -> anyhow::Result<Vec<String>> {
        Ok(this.names())
    }

    #[starlark(attribute)]
    fn link_flags(this: &Files) -> anyhow::Result<String> {
        Ok(flags("-l", this.names()))
    }

    #[starlark(attribute)]
    fn search_flags(this: &Files) -> anyhow::Result<String> {
        Ok(flags("-L", this.directories()))
    }

    #[starlark(attribute)]
    fn ld_flags(this: &Files) -> anyhow::Result<String> {
        Ok(format!("{} {}", flags("-L", this.directories()), flags("-l", this.names())))
    }

    #[starlark(attribute)]
    fn include_flags(this: &Files) -> anyhow::Result<String> {
        Ok(flags("-I", this.directories()))
    }
}

#[starlark_module]
pub fn constructor(builder: &mut GlobalsBuilder) {
    fn FileList(paths: Value, directories: Option<Value>) -> anyhow::Result<Files> {
        let directories = directories.map(texts).transpose()?;
        Ok(Files { directories, ..Files::new(Files::given(paths)?) })
    }
}
