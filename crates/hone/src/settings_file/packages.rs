//! The table `[pkg]` of a `hone.toml`, and the variables that override it.

use crate::environment::{user_directory, variable, with_home};
use crate::size;
use anyhow::{Context, Result, bail};
use hone_pkg_install::{Settings, Site};
use serde::Deserialize;
use std::path::{Path, PathBuf};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Table {
    dir: Option<String>,
    recipes: Vec<String>,
    mirrors: Vec<String>,
    offline: Option<bool>,
    unpack_limit: Option<String>,
    specs: Vec<String>,
    /// That of its file.
    #[serde(skip)]
    directory: PathBuf,
}

impl Table {
    pub fn read(value: toml::Value, directory: &Path) -> Result<Self> {
        Ok(Self { directory: directory.to_owned(), ..value.try_into().context("in [pkg]")? })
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
    let offline = match text("HONE_PKG_OFFLINE").map(|it| it.to_lowercase()).as_deref() {
        None => None,
        Some("on" | "1") => Some(true),
        Some("off" | "0") => Some(false),
        Some(other) => bail!("HONE_PKG_OFFLINE is '{other}', but must be on or off"),
    };
    let from_variables = Table {
        dir: text("HONE_PKG_DIR"),
        recipes: list("HONE_PKG_RECIPES", ':'),
        mirrors: list("HONE_PKG_MIRRORS", ','),
        offline,
        unpack_limit: text("HONE_PKG_UNPACK_LIMIT"),
        specs: Vec::new(),
        directory: std::env::current_dir().unwrap_or_default(),
    };
    let all = || [&from_variables].into_iter().chain(tables);
    let root = all().find_map(|it| Some(it.directory.join(with_home(it.dir.as_ref()?))));
    let root = root
        .or_else(|| Some(user_directory("XDG_DATA_HOME", ".local/share")?.join("hone/packages")));
    let limit = all().find_map(|it| it.unpack_limit.as_ref()).map(|text| {
        size::parse(text).with_context(|| {
            format!("pkg.unpack-limit is '{text}', but must be a size such as 20G")
        })
    });
    Ok(Settings {
        site: Site {
            root: hone_project::real_path(&root.unwrap_or("hone-out/packages".into()))?,
            mirrors: all()
                .flat_map(|it| it.mirrors.iter().map(|name| mirror(name, &it.directory)))
                .collect(),
            is_offline: all().find_map(|it| it.offline).unwrap_or(false),
            unpack_limit: limit.transpose()?,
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
