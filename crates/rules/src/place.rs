//! Where a build file is: its project and its directory, from which its paths are resolved.

use crate::Setup;
use crate::toolchains::HOST_ROOT;
use crate::values::{Datum, Fields};
use hone_base::layout::SOURCE_LINK;
use hone_base::{lock, path};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub struct Project {
    /// Empty for the top project. A subproject's options and targets have the prefix `NAME:`.
    pub name: String,
    pub directory: PathBuf,
    /// The values that its parent gave to its options.
    pub given: Fields,
    settings: Mutex<Fields>,
}

#[derive(Clone)]
pub struct Place {
    pub project: Arc<Project>,
    pub directory: PathBuf,
}

impl Project {
    pub fn new(name: String, directory: PathBuf, given: Fields) -> Self {
        Self { name, directory, given, settings: Mutex::default() }
    }

    pub fn qualify(&self, name: &str) -> String {
        if self.name.is_empty() { name.to_owned() } else { format!("{}:{name}", self.name) }
    }

    /// Where its outputs go: nothing, or a directory and a slash.
    pub fn root(&self, for_host: bool) -> String {
        let own = match self.name.as_str() {
            "" => String::new(),
            name => format!("subprojects/{}/", name.replace(':', "/subprojects/")),
        };
        if for_host { HOST_ROOT } else { "" }.to_owned() + &own
    }

    /// What its own installed directories are called. A run path may have it.
    pub fn folder(&self) -> String {
        let settings = self.settings();
        let name = settings.get("name").and_then(Datum::as_str).unwrap_or_default();
        let name = name.replace(|c: char| !c.is_alphanumeric() && !"._+-".contains(c), "_");
        if name.trim_matches('.').is_empty() { "project".into() } else { name }
    }

    pub fn settings(&self) -> Fields {
        lock(&self.settings).clone()
    }

    pub fn update(&self, changes: impl Iterator<Item = (Arc<str>, Datum)>) {
        let mut settings = lock(&self.settings);
        let mut all = settings.to_vec();
        for change in changes {
            all.retain(|setting| setting.0 != change.0);
            all.push(change);
        }
        *settings = Fields::new(all);
    }
}

impl Place {
    /// `//` starts a path from the top of the project.
    pub fn resolve(&self, name: &str) -> PathBuf {
        let (base, name) = match name.strip_prefix("//") {
            Some(rest) => (&self.project.directory, rest),
            None => (&self.directory, name),
        };
        path::from_bytes(&path::canonical(path::to_bytes(&base.join(name)))).to_owned()
    }
}

impl Setup {
    /// How messages name a file.
    pub(crate) fn show(&self, file: &Path) -> String {
        match file.strip_prefix(&self.source) {
            Ok(inner) if inner.as_os_str().is_empty() => ".".into(),
            inner => inner.unwrap_or(file).to_string_lossy().into_owned(),
        }
    }

    /// How commands name a source.
    pub(crate) fn spell(&self, file: &Path) -> String {
        match within(file, &self.source).filter(|_| self.is_portable) {
            Some("") => SOURCE_LINK.into(),
            Some(inner) => [SOURCE_LINK, inner].join("/"),
            None => file.to_string_lossy().into_owned(),
        }
    }

    /// A path of a command, for use from any directory.
    pub fn absolute(&self, spelled: &str) -> String {
        let whole = match Path::new(spelled).strip_prefix(SOURCE_LINK) {
            Ok(inner) => self.source.join(inner),
            Err(_) => self.build.join(spelled),
        };
        String::from_utf8_lossy(&path::tidy(path::to_bytes(&whole))).into_owned()
    }
}

/// What follows `directory` in `file`. Both must be canonical, which spares parsing them.
pub fn within<'a>(file: &'a Path, directory: &Path) -> Option<&'a str> {
    str::from_utf8(path::within(path::to_bytes(file), path::to_bytes(directory))?).ok()
}

/// The path that leads from `directory` to `file`, both as commands spell them.
pub fn relative(directory: &str, file: &str) -> String {
    if file.starts_with('/') != directory.starts_with('/') {
        return file.to_owned();
    }
    let parts = |path| str::split(path, '/').filter(|part| !matches!(*part, "" | "."));
    let shared = parts(directory).zip(parts(file)).take_while(|(a, b)| a == b).count();
    let steps: Vec<_> =
        parts(directory).skip(shared).map(|_| "..").chain(parts(file).skip(shared)).collect();
    if steps.is_empty() { ".".into() } else { steps.join("/") }
}

/// For a path that must stay inside the directory that it is relative to.
pub fn inner_path(name: &str) -> anyhow::Result<String> {
    let tidy = String::from_utf8_lossy(&path::tidy(name.as_bytes())).into_owned();
    let leaves =
        matches!(&*tidy, "" | ".") || tidy.starts_with('/') || tidy.split('/').any(|it| it == "..");
    anyhow::ensure!(!leaves, "{name:?} must be a relative path, with no `..` in it");
    anyhow::ensure!(!tidy.contains(char::is_control), "{name:?} has a control character in it");
    Ok(tidy)
}
