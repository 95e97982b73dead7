//! What a project installs, and where.

use crate::Installed;
use crate::evaluation::Scope;
use crate::place::{inner_path, relative};
use crate::values::Artifact;
use anyhow::{Context, Result, ensure};
use hone_project::directories::NAMES;
use hone_starlark::unknown;
use starlark::collections::SmallMap;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::none::{NoneOr, NoneType};
use std::path::Path;

fn add_installed(scope: &Scope<'_>, entry: Installed) -> Result<()> {
    let mut installed = scope.evaluation.installed.borrow_mut();
    let kept = installed.entry(entry.path().to_owned()).or_insert_with(|| entry.clone());
    ensure!(*kept == entry, "two different files are to be installed as {}", entry.path());
    Ok(())
}

/// It may be absolute only inside a directory that the user has put outside the prefix.
fn destination(scope: &Scope<'_>, path: &str) -> Result<String> {
    let mut outside = scope.evaluation.setup.directories.values().filter(|it| it.starts_with('/'));
    match outside.any(|it| Path::new(path).starts_with(it)) {
        true => Ok(format!("/{}", inner_path(&path[1..])?)),
        false => inner_path(path),
    }
}

fn under_prefix(scope: &Scope<'_>, path: &str) -> String {
    scope.evaluation.uses_prefix.set(true);
    let whole: std::path::PathBuf = scope.evaluation.setup.prefix.join(path).components().collect();
    whole.to_string_lossy().into_owned()
}

#[starlark_module]
pub fn install_functions(builder: &mut GlobalsBuilder) {
    /// One of the [directories to install in](shipping.md#directories), such as `"libdir"` or `"datadir"`, or the
    /// `"prefix"`. It is a path from the prefix, as `dir` of `install` takes it, unless it is outside the prefix.
    /// `"pkglibdir"` and `"pkgincludedir"` are the project's own folders in `libdir` and `includedir`.
    ///
    /// # Arguments
    /// * `absolute`: Give the whole path, without any `DESTDIR`. A program that has it cannot be moved.
    /// * `relative_to`: Give the path from this directory, which is itself a path from the prefix.
    ///
    /// # Examples
    /// ```python
    /// data = install_directory("datadir", relative_to = install_directory("bindir")) + "/demo"
    /// install(cc_binary("app", srcs = ["hello.c"], defines = {"DATA_FROM_PROGRAM": c_string(data)}))
    /// install("table.txt", dir = install_directory("datadir") + "/demo")
    /// ```
    fn install_directory(
        #[starlark(require = pos)] name: &str,
        #[starlark(require = named, default = false)] absolute: bool,
        #[starlark(require = named, default = NoneOr::None)] relative_to: NoneOr<&str>,
        eval: &mut Evaluator,
    ) -> anyhow::Result<String> {
        let scope = Scope::of(eval)?;
        scope.refuse_in_expansion("install_directory")?;
        let all = &scope.evaluation.setup.directories;
        let project = scope.evaluation.top.project.folder();
        let directory = match (all.get(name), name) {
            (None, "prefix") => Some(".".into()),
            (None, "docdir") => Some(format!("{}/doc/{project}", all["datadir"])),
            (None, "pkglibdir") => Some(format!("{}/{project}", all["libdir"])),
            (None, "pkgincludedir") => Some(format!("{}/{project}", all["includedir"])),
            (found, _) => found.cloned(),
        };
        let known = NAMES.iter().map(|it| it.0).chain(["prefix", "pkglibdir", "pkgincludedir"]);
        let directory = directory.with_context(|| unknown("directory", name, known))?;
        Ok(match relative_to.into_option() {
            Some(start) if start.starts_with('/') || directory.starts_with('/') => {
                relative(&under_prefix(scope, start), &under_prefix(scope, &directory))
            }
            Some(start) => relative(start, &directory),
            None if absolute || name == "prefix" => under_prefix(scope, &directory),
            None => directory,
        })
    }

    /// Has `hone install` copy files and directories, and make links. Each dict is keyed by a path under the
    /// prefix. It returns nothing. In a subproject it does nothing.
    fn install_files(
        #[starlark(default = SmallMap::new())] files: SmallMap<String, &Artifact>,
        #[starlark(require = named, default = SmallMap::new())] links: SmallMap<String, String>,
        eval: &mut Evaluator,
    ) -> anyhow::Result<NoneType> {
        let scope = Scope::of(eval)?;
        scope.refuse_in_rule("install; return an InstallInfo")?;
        if scope.place().project.name.is_empty() {
            for (path, file) in files {
                let (source, built) =
                    (file.path.to_string(), (!file.is_source).then(|| file.path.to_string()));
                add_installed(
                    scope,
                    Installed::Copy { path: destination(scope, &path)?, source, built },
                )?;
            }
            for (path, target) in links {
                add_installed(scope, Installed::Link { path: destination(scope, &path)?, target })?;
            }
        }
        Ok(NoneType)
    }
}
