//! Where a setting comes from: its variable, the project's `hone.toml`, or the user's.

use super::values::{parse_switch, with_home};
use crate::settings_file::SettingsFile;
use anyhow::{Result, bail};
use hone_base::Environment;
use hone_project::checkout;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Names the project whose `hone.toml` counts in the builds of its packages.
pub const SETTINGS_OF: &str = "HONE_SETTINGS_OF";

pub struct Sources {
    has_variables: bool,
    /// Where settings are looked for after the variables, in order.
    pub files: Vec<Rc<SettingsFile>>,
    pub environment: std::sync::Arc<Environment>,
}

/// The variable that overrides a key, such as `HONE_CACHE_SIZE` for `cache.size`.
pub fn variable_for(key: &str) -> String {
    let key = key.trim_end_matches(".enabled").trim_end_matches(".address");
    format!("HONE_{}", key.to_uppercase().replace(['.', '-'], "_"))
}

impl Sources {
    /// A project's file is in its source directory, or else at the top of its working tree.
    pub fn load(source: &Path, environment: &Environment) -> Result<Self> {
        let source = environment.non_empty(SETTINGS_OF).map_or(source.to_owned(), PathBuf::from);
        let source = source.canonicalize().unwrap_or(source);
        let owner = source.metadata().ok().map(|it| it.uid());
        let load = |directory: &Path| SettingsFile::load(directory, owner, environment);
        let project = match load(&source)? {
            None => checkout::working_tree(&source, environment).map(load).transpose()?.flatten(),
            found => found,
        };
        let files = project.into_iter().chain(SettingsFile::load_users(environment)?);
        Ok(Self {
            has_variables: true,
            files: files.map(Rc::new).collect(),
            environment: environment.clone().into(),
        })
    }

    /// Some of these sources.
    pub fn only(&self, variables: bool, wanted: impl Fn(&SettingsFile) -> bool) -> Self {
        let files = self.files.iter().filter(|it| wanted(it)).cloned().collect();
        Self {
            has_variables: self.has_variables && variables,
            files,
            environment: self.environment.clone(),
        }
    }

    fn variable(&self, key: &str) -> Option<&OsStr> {
        self.environment.non_empty(&variable_for(key)).filter(|_| self.has_variables)
    }

    /// A path as it was given, and the directory that it is relative to.
    pub fn path_as_given(&self, key: &str) -> Option<(PathBuf, PathBuf)> {
        let in_file = |it: &Rc<SettingsFile>| {
            Some((with_home(it.get(key)?, &self.environment), it.path.with_file_name("")))
        };
        let given = self.variable(key).map(|it| (it.into(), PathBuf::new()));
        given.or_else(|| self.files.iter().find_map(in_file))
    }

    pub fn path(&self, key: &str) -> Option<PathBuf> {
        let (given, directory) = self.path_as_given(key)?;
        std::path::absolute(directory.join(given)).ok()
    }

    /// A setting, and what to call it.
    pub fn text(&self, key: &str) -> Option<(String, String)> {
        let name = variable_for(key);
        let in_file = |file: &Rc<SettingsFile>| {
            Some((file.get(key)?.to_owned(), format!("{}: {key}", file.place_of(key)?)))
        };
        self.variable(key)
            .map(|value| (value.to_string_lossy().into_owned(), name))
            .or_else(|| self.files.iter().find_map(in_file))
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

    /// Reads a switch that is on by default.
    pub fn switch(&self, key: &str) -> Result<bool> {
        Ok(self.optional_switch(key)?.unwrap_or(true))
    }

    pub fn optional_switch(&self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, "on or off", parse_switch)
    }
}
