//! The table `[pkg]` of a `hone.toml`, and the variables that override it.

use super::entry::{Checked, Entry};
use crate::environment::{parse_switch, user_directory, variable, with_home};
use crate::size;
use anyhow::{Context, Result};
use hone_pkg_install::{Settings, Site};
use std::path::{Path, PathBuf};

const NAMES: [&str; 6] = ["dir", "recipes", "mirrors", "offline", "unpack-limit", "specs"];

#[derive(Clone, Default)]
pub struct Table {
    dir: Option<String>,
    recipes: Vec<String>,
    mirrors: Vec<String>,
    offline: Option<bool>,
    unpack_limit: Option<u64>,
    specs: Vec<String>,
    /// That of its file.
    directory: PathBuf,
}

impl Table {
    pub(super) fn read(written: &Entry<'_>, directory: &Path) -> Checked<Self> {
        let mut table = Self { directory: directory.to_owned(), ..Self::default() };
        let size = |text: &str| size::parse(text).ok_or("expected a size such as 20G");
        for entry in written.entries()? {
            match entry.name {
                "dir" => table.dir = Some(entry.path()?),
                "recipes" => table.recipes = entry.texts()?,
                "mirrors" => table.mirrors = entry.texts()?,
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
pub fn settings(tables: &[Table]) -> Result<Settings> {
    let text = |name: &str| variable(name).map(|it| it.to_string_lossy().into_owned());
    let list = |name: &str, separator: char| -> Vec<_> {
        let items = text(name).unwrap_or_default();
        items
            .split(separator)
            .filter(|it| !it.trim().is_empty())
            .map(|it| it.trim().to_owned())
            .collect()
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
    let from_variables = Table {
        dir: text("HONE_PKG_DIR"),
        recipes: list("HONE_PKG_RECIPES", ':'),
        mirrors: list("HONE_PKG_MIRRORS", ','),
        offline: offline.transpose()?,
        unpack_limit: limit.transpose()?,
        specs: Vec::new(),
        directory: std::env::current_dir().unwrap_or_default(),
    };
    let all = || [&from_variables].into_iter().chain(tables);
    let root = all().find_map(|it| Some(it.directory.join(with_home(it.dir.as_ref()?))));
    let root = root
        .or_else(|| Some(user_directory("XDG_DATA_HOME", ".local/share")?.join("hone/packages")));
    Ok(Settings {
        site: Site {
            root: hone_project::real_path(&root.unwrap_or("hone-out/packages".into()))?,
            mirrors: all()
                .flat_map(|it| it.mirrors.iter().map(|name| mirror(name, &it.directory)))
                .collect(),
            is_offline: all().find_map(|it| it.offline).unwrap_or(false),
            unpack_limit: all().find_map(|it| it.unpack_limit),
        },
        recipes: all()
            .flat_map(|it| it.recipes.iter().map(|name| it.directory.join(with_home(name))))
            .collect(),
        specs: tables.iter().flat_map(|it| it.specs.clone()).collect(),
    })
}

/// A URL, or a path from `directory`.
pub fn mirror(name: &str, directory: &Path) -> String {
    if name.contains("://") {
        name.into()
    } else {
        directory.join(with_home(name)).to_string_lossy().into()
    }
}
