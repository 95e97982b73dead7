//! The table `[pkg]` of a `hone.toml`, and the variables that override it.

use super::entry::{Checked, Entry};
use crate::settings::{parse_switch, user_directory, with_home};
use anyhow::{Context, Result};
use hone_base::{Environment, size};
use hone_cc::Platform;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const NAMES: [&str; 8] =
    ["dir", "recipes", "mirrors", "offline", "unpack-limit", "specs", "externals", "develop"];
const EXTERNAL_NAMES: [&str; 6] = ["spec", "prefix", "modules", "libraries", "target", "buildable"];

#[derive(Clone, Default)]
pub struct PackageTable {
    /// Once tables are merged, this and the other paths are absolute.
    pub dir: Option<PathBuf>,
    pub recipes: Vec<PathBuf>,
    pub mirrors: Vec<String>,
    pub offline: Option<bool>,
    pub unpack_limit: Option<u64>,
    pub specs: Vec<String>,
    pub externals: Vec<ExternalTable>,
    /// By package, the directory that it is built from.
    pub develop: BTreeMap<String, PathBuf>,
}

/// One `[[pkg.externals]]`.
#[derive(Clone, Default)]
pub struct ExternalTable {
    /// The file, and the line on which the table starts.
    pub file: PathBuf,
    pub line: usize,
    pub spec: String,
    pub prefix: PathBuf,
    pub modules: Option<Vec<String>>,
    pub libraries: Option<Vec<String>>,
    pub target: Option<Platform>,
    pub is_buildable: bool,
}

impl PackageTable {
    pub(super) fn read(
        written: &Entry<'_>,
        text: &str,
        directory: &Path,
        environment: &Environment,
    ) -> Checked<Self> {
        let mut table = Self::default();
        let path = |entry: &Entry<'_>| Ok(directory.join(with_home(&entry.path()?, environment)));
        let size = |text: &str| size::parse(text).ok_or("expected a size such as 20G");
        for entry in written.entries()? {
            match entry.name {
                "dir" => table.dir = Some(path(&entry)?),
                "recipes" => {
                    table.recipes = entry
                        .texts()?
                        .iter()
                        .map(|it| directory.join(with_home(it, environment)))
                        .collect()
                }
                "mirrors" => {
                    table.mirrors =
                        entry.texts()?.iter().map(|it| mirror(it, directory, environment)).collect()
                }
                "offline" => table.offline = Some(entry.switch()?),
                "unpack-limit" => table.unpack_limit = Some(entry.parsed(size)?),
                "specs" => table.specs = entry.texts()?,
                "externals" => {
                    for item in entry.items()? {
                        let (file, line) =
                            (directory.join(super::NAME), super::line_at(text, item.offset));
                        table.externals.push(ExternalTable {
                            file,
                            line,
                            ..ExternalTable::read(&item, &path)?
                        });
                    }
                }
                "develop" => {
                    for checkout in entry.entries()? {
                        table.develop.insert(checkout.name.into(), path(&checkout)?);
                    }
                }
                _ => return Err(entry.unknown(&NAMES)),
            }
        }
        Ok(table)
    }
}

impl ExternalTable {
    fn read(written: &Entry<'_>, path: &dyn Fn(&Entry<'_>) -> Checked<PathBuf>) -> Checked<Self> {
        let (mut table, entries) = (Self::default(), written.entries()?);
        for entry in &entries {
            match entry.name {
                "spec" => table.spec = entry.text()?,
                "prefix" => table.prefix = path(entry)?,
                "modules" => table.modules = Some(entry.texts()?),
                "libraries" => table.libraries = Some(entry.texts()?),
                "target" => table.target = Some(entry.parsed(Platform::parse)?),
                "buildable" => table.is_buildable = entry.switch()?,
                _ => return Err(entry.unknown(&EXTERNAL_NAMES)),
            }
        }
        match ["spec", "prefix"].into_iter().find(|name| entries.iter().all(|it| it.name != *name))
        {
            Some(missing) => Err(written.fault(format_args!("has no `{missing}`"))),
            None => Ok(table),
        }
    }
}

/// `tables` are the project's and then the user's. Relative paths in variables are from the current directory.
pub fn merge(tables: &[PackageTable], environment: &Environment) -> Result<PackageTable> {
    let text = |name: &str| environment.non_empty(name).map(|it| it.to_string_lossy().into_owned());
    let list = |name: &str, separator: char| -> Vec<_> {
        let items = text(name).unwrap_or_default();
        let items = items.split(separator).map(str::trim);
        items.filter(|it| !it.is_empty()).map(str::to_owned).collect()
    };
    let offline = text("HONE_PKG_OFFLINE").map(|text| {
        parse_switch(&text)
            .with_context(|| format!("HONE_PKG_OFFLINE is '{text}', but must be on or off"))
    });
    let limit = text("HONE_PKG_UNPACK_LIMIT").map(|text| {
        size::parse(&text).with_context(|| {
            format!("HONE_PKG_UNPACK_LIMIT is '{text}', but must be a size such as 20G")
        })
    });
    let here = &environment.directory;
    let from_variables = PackageTable {
        dir: text("HONE_PKG_DIR").map(|it| here.join(with_home(&it, environment))),
        recipes: list("HONE_PKG_RECIPES", ':')
            .iter()
            .map(|it| here.join(with_home(it, environment)))
            .collect(),
        mirrors: list("HONE_PKG_MIRRORS", ',')
            .iter()
            .map(|it| mirror(it, here, environment))
            .collect(),
        offline: offline.transpose()?,
        unpack_limit: limit.transpose()?,
        ..PackageTable::default()
    };
    let all = || [&from_variables].into_iter().chain(tables);
    let usual = || {
        Some(user_directory("XDG_DATA_HOME", ".local/share", environment)?.join("hone/packages"))
    };
    Ok(PackageTable {
        dir: all().find_map(|it| it.dir.clone()).or_else(usual),
        recipes: all().flat_map(|it| it.recipes.clone()).collect(),
        mirrors: all().flat_map(|it| it.mirrors.clone()).collect(),
        offline: all().find_map(|it| it.offline),
        unpack_limit: all().find_map(|it| it.unpack_limit),
        specs: all().flat_map(|it| it.specs.clone()).collect(),
        externals: all().flat_map(|it| it.externals.clone()).collect(),
        develop: tables.iter().rev().flat_map(|it| it.develop.clone()).collect(),
    })
}

/// A URL, or a path from `directory`.
pub fn mirror(name: &str, directory: &Path, environment: &Environment) -> String {
    if name.contains("://") {
        name.into()
    } else {
        directory.join(with_home(name, environment)).to_string_lossy().into()
    }
}
