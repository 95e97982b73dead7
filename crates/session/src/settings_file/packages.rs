//! The table `[pkg]` of a `hone.toml`, and the variables that override it.

use super::entry::{Checked, Entry};
use crate::settings::{parse_switch, user_directory, with_home};
use anyhow::{Context, Result};
use hone_base::{Environment, size};
use std::path::{Path, PathBuf};

const NAMES: [&str; 6] = ["dir", "recipes", "mirrors", "offline", "unpack-limit", "specs"];

#[derive(Clone, Default)]
pub struct PackageTable {
    /// Once tables are merged, this and the other paths are absolute.
    pub dir: Option<PathBuf>,
    pub recipes: Vec<PathBuf>,
    pub mirrors: Vec<String>,
    pub offline: Option<bool>,
    pub unpack_limit: Option<u64>,
    pub specs: Vec<String>,
}

impl PackageTable {
    pub(super) fn read(
        written: &Entry<'_>,
        directory: &Path,
        environment: &Environment,
    ) -> Checked<Self> {
        let mut table = Self::default();
        let size = |text: &str| size::parse(text).ok_or("expected a size such as 20G");
        for entry in written.entries()? {
            match entry.name {
                "dir" => table.dir = Some(directory.join(with_home(&entry.path()?, environment))),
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
                _ => return Err(entry.unknown(&NAMES)),
            }
        }
        Ok(table)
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
        specs: Vec::new(),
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
