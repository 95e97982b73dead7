//! Where a setting comes from: its variable, the project's `hone.toml`, or the user's.

use crate::settings_file::SettingsFile;
use anyhow::{Result, bail};
use hone_project::checkout;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Names the project whose `hone.toml` counts in the builds of its packages.
pub const SETTINGS_OF: &str = "HONE_SETTINGS_OF";

/// Where settings are looked for after the variables, in order.
pub struct Sources(pub Vec<SettingsFile>);

/// That for `cache.size` is `HONE_CACHE_SIZE`.
pub fn variable_for(key: &str) -> String {
    let key = key.trim_end_matches(".enabled").trim_end_matches(".address");
    format!("HONE_{}", key.to_uppercase().replace(['.', '-'], "_"))
}

pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub fn user_directory(variable_name: &str, in_home: &str) -> Option<PathBuf> {
    let given = variable(variable_name).map(PathBuf::from).filter(|path| path.is_absolute());
    given.or_else(|| Some(env::home_dir()?.join(in_home)))
}

/// No shell has seen a path that stands in a file.
pub fn with_home(path: &str) -> PathBuf {
    let rest = Path::new(path).strip_prefix("~").ok();
    rest.and_then(|rest| Some(env::home_dir()?.join(rest))).unwrap_or(path.into())
}

impl Sources {
    /// A project's file is in its source directory, or else at the top of its working tree.
    pub fn load(source: &Path) -> Result<Self> {
        let source = variable(SETTINGS_OF).map_or(source.to_owned(), PathBuf::from);
        let source = source.canonicalize().unwrap_or(source);
        let project = match SettingsFile::load(&source)? {
            None => checkout::working_tree(&source).map(SettingsFile::load).transpose()?.flatten(),
            found => found,
        };
        let users = user_directory("XDG_CONFIG_HOME", ".config")
            .map(|it| SettingsFile::load(&it.join("hone")));
        Ok(Self(project.into_iter().chain(users.transpose()?.flatten()).collect()))
    }

    /// A setting, and what to call it.
    pub fn text(&self, key: &str) -> Option<(String, String)> {
        let name = variable_for(key);
        let in_file = |file: &SettingsFile| {
            Some((file.get(key)?.to_owned(), format!("{}: {key}", file.place_of(key)?)))
        };
        variable(&name)
            .map(|value| (value.to_string_lossy().into_owned(), name))
            .or_else(|| self.0.iter().find_map(in_file))
    }

    pub fn parsed<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some((value, name)) = self.text(key) else { return Ok(None) };
        match parse(value.trim()) {
            Some(parsed) => Ok(Some(parsed)),
            None => bail!("{name} is '{value}', but must be {expected}"),
        }
    }

    pub fn is_portable(&self) -> Result<bool> {
        Ok(self.optional_switch("cache.portable")?.unwrap_or(false))
    }

    /// For one that is on by default.
    pub fn switch(&self, key: &str) -> Result<bool> {
        Ok(self.optional_switch(key)?.unwrap_or(true))
    }

    pub fn optional_switch(&self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, "on or off", parse_switch)
    }
}

pub fn parse_switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "on" | "true" | "1" => Some(true),
        "off" | "false" | "0" => Some(false),
        _ => None,
    }
}
