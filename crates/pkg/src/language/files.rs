//! The libraries and headers of a dependency: finding them, and the flags that name them.

use super::directives::strings;
use super::{Entry, State};
use allocative::Allocative;
use anyhow::{Result, bail};
use glob::Pattern;
use hone_cc::Platform;
use serde::Serialize;
use starlark::any::ProvidesStaticType;
use starlark::environment::{GlobalsBuilder, Methods, MethodsBuilder};
use starlark::eval::Evaluator;
use starlark::values::tuple::AllocTuple;
use starlark::values::{Heap, StarlarkValue, Value, starlark_value};
use starlark::{methods_static, starlark_module, starlark_simple_value};
use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

const HEADERS: [&str; 10] = ["h", "hpp", "hh", "hxx", "H", "txx", "tcc", "icc", "mod", "inc"];

#[derive(Debug, ProvidesStaticType, Serialize, Allocative)]
pub struct Files(Vec<String>);

starlark_simple_value!(Files);

fn distinct(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|it| seen.insert(it.clone())).collect()
}

fn flags(option: &str, values: Vec<String>) -> String {
    Vec::from_iter(values.iter().map(|it| format!("{option}{it}"))).join(" ")
}

impl Files {
    pub fn new(paths: impl IntoIterator<Item = String>) -> Self {
        Self(distinct(paths))
    }

    fn given(value: Value<'_>) -> Result<Vec<String>> {
        Self::from_value(value).map_or_else(|| strings(value), |it| Ok(it.0.clone()))
    }

    /// For a header under an `include` directory, this gives that directory.
    fn directories(&self) -> Vec<String> {
        distinct(self.0.iter().filter_map(|file| {
            let parent = Path::new(file).parent()?;
            let include = parent.ancestors().find(|it| it.ends_with("include"));
            Some(include.unwrap_or(parent).to_string_lossy().into())
        }))
    }

    fn names(&self) -> Vec<String> {
        distinct(self.0.iter().filter_map(|file| {
            let stem = Path::new(file).file_stem()?.to_str()?;
            Some(stem.strip_prefix("lib").unwrap_or(stem).into())
        }))
    }
}

impl fmt::Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(" "))
    }
}

#[starlark_value(type = "Files")]
impl<'v> StarlarkValue<'v> for Files {
    fn get_methods() -> Option<&'static Methods> {
        methods_static!(METHODS = files_methods);
        Some(METHODS.methods())
    }

    fn to_bool(&self) -> bool {
        !self.0.is_empty()
    }

    fn length(&self) -> starlark::Result<i32> {
        Ok(self.0.len() as i32)
    }

    fn at(&self, index: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        heap.alloc(AllocTuple(self.0.clone())).at(index, heap)
    }

    fn iterate_collect(&self, heap: Heap<'v>) -> starlark::Result<Vec<Value<'v>>> {
        Ok(self.0.iter().map(|it| heap.alloc(&**it)).collect())
    }

    fn add(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        Some(Ok(heap.alloc(Self::new([self.0.clone(), Self::given(other).ok()?].concat()))))
    }

    fn radd(&self, other: Value<'v>, heap: Heap<'v>) -> Option<starlark::Result<Value<'v>>> {
        self.add(other, heap).filter(|_| other.unpack_str().is_none())
    }
}

#[starlark_module]
fn files_methods(builder: &mut MethodsBuilder) {
    fn joined(this: &Files, separator: Option<&str>) -> anyhow::Result<String> {
        Ok(this.0.join(separator.unwrap_or(" ")))
    }

    #[starlark(attribute)]
    fn directories(this: &Files) -> anyhow::Result<Vec<String>> {
        Ok(this.directories())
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
pub fn finders(builder: &mut GlobalsBuilder) {
    fn FileList(paths: Value) -> anyhow::Result<Files> {
        Files::given(paths).map(Files::new)
    }

    fn find_libraries(
        libraries: Value,
        root: Value,
        #[starlark(default = true)] shared: bool,
        #[starlark(default = false)] recursive: bool,
        #[starlark(default = true)] runtime: bool,
        eval: &mut Evaluator,
    ) -> anyhow::Result<Files> {
        // In Spack it picks a DLL or its import library, and only the latter can be linked with.
        let _ = runtime;
        let suffixes: &[_] = if shared { &["so", "dylib", "dll.a"] } else { &["a"] };
        let (root, own) = (root.to_str(), format!("lib/{}", Platform::host().gnu_triple()));
        let usual: &[_] = if recursive { &["lib", "lib64", &own] } else { &[] };
        find(eval, &strings(libraries)?, suffixes, root.as_ref(), usual, recursive)
    }

    fn find_headers(
        headers: Value,
        root: Value,
        #[starlark(default = false)] recursive: bool,
        eval: &mut Evaluator,
    ) -> anyhow::Result<Files> {
        find(eval, &strings(headers)?, &HEADERS, root.to_str().as_ref(), &[], recursive)
    }
}

/// Finds files in the order of `names`, which may have wildcards. The first of the `usual` directories
/// with a match ends the search.
fn find(
    eval: &Evaluator<'_, '_, '_>,
    names: &[String],
    suffixes: &[&str],
    root: &Path,
    usual: &[&str],
    is_recursive: bool,
) -> Result<Files> {
    let Some(Entry::Files { is_dry_run }) = State::of(eval)?.running.get() else {
        bail!("only `libs` and `headers` may look for files");
    };
    let shown = |path: &PathBuf| path.to_string_lossy().into_owned();
    if is_dry_run {
        let directory = usual.first().map_or(root.to_owned(), |it| root.join(it));
        let guess = |name| shown(&directory.join(format!("{name}.{}", suffixes[0])));
        return Ok(Files::new(names.iter().map(guess)));
    }
    let spelt = names.iter().flat_map(|name| suffixes.iter().map(move |it| format!("{name}.{it}")));
    let patterns = spelt.map(|it| Pattern::new(&it)).collect::<Result<Vec<_>, _>>()?;
    let search = |directory: &Path, is_recursive| {
        let files = &files_under(directory, is_recursive);
        let matching = patterns.iter().flat_map(|pattern| {
            files
                .iter()
                .filter(|it| it.file_name().is_some_and(|it| pattern.matches_path(it.as_ref())))
        });
        Files::new(matching.map(shown))
    };
    let found = usual.iter().map(|it| search(&root.join(it), false)).find(|it| !it.0.is_empty());
    Ok(found.unwrap_or_else(|| search(root, is_recursive)))
}

/// Sorted. Links to directories are not followed, since they may form a loop.
fn files_under(directory: &Path, is_recursive: bool) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        match entry.file_type().is_ok_and(|it| it.is_dir()) {
            true if is_recursive => files.extend(files_under(&entry.path(), true)),
            true => {}
            false => files.push(entry.path()),
        }
    }
    files.sort();
    files
}
