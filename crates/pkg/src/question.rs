//! What a recipe's method can ask about files, and what a step can ask about its build.

use anyhow::Result;
use glob::{MatchOptions, Pattern};
use hone_base::OrCannot;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

/// As in a shell, a wildcard passes over hidden files.
const AS_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    File(FileQuestion),
    /// The value of a variable of the build, if it is set.
    Variable(String),
    /// The path of a program on the build's `PATH`, if it is there.
    Program(String),
    /// What a command writes to the streams that are asked for.
    Output {
        line: Vec<String>,
        output: bool,
        error: bool,
        may_fail: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileQuestion {
    pub path: String,
    pub(crate) about: About,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum About {
    Exists,
    IsFile,
    IsDirectory,
    IsLink,
    IsExecutable,
    Text,
    Target,
    RealPath,
    Entries,
    /// Each directory at or below the path, with the names of its directories and of its files.
    Walk,
    /// The path is a pattern.
    Glob,
    /// The files that match `names`, in that order, each with any of the `suffixes`. The first of the
    /// `usual` directories with a match ends the search.
    Find {
        names: Vec<String>,
        suffixes: Vec<String>,
        usual: Vec<String>,
        is_recursive: bool,
    },
}

impl FileQuestion {
    /// A relative path is from `directory`.
    pub fn answer(&self, directory: &Path) -> Result<Value> {
        let path = &directory.join(&self.path);
        Ok(match &self.about {
            About::Exists => json!(path.exists()),
            About::IsFile => json!(path.is_file()),
            About::IsDirectory => json!(path.is_dir()),
            About::IsLink => json!(path.is_symlink()),
            About::IsExecutable => json!(path.is_file() && hone_cc::is_executable(path)),
            About::Text => json!(fs::read_to_string(path).or_cannot("read", path)?),
            About::Target => json!(shown(&fs::read_link(path).or_cannot("read", path)?)),
            About::RealPath => json!(shown(path.canonicalize().as_ref().unwrap_or(path))),
            About::Entries => {
                path.read_dir().or_cannot("list", path)?;
                json!(names(&entries(path, false)))
            }
            About::Walk => {
                let below = entries(path, true).into_iter().filter(|it| !it.is_symlink());
                let directories = [path.clone()].into_iter().chain(below).filter(|it| it.is_dir());
                Value::from_iter(directories.map(|it| {
                    let (inner, files): (Vec<_>, Vec<_>) =
                        entries(&it, false).into_iter().partition(|it| it.is_dir());
                    json!([self.as_asked(&it, directory), names(&inner), names(&files)])
                }))
            }
            About::Glob => {
                let pattern = Path::new(&Pattern::escape(&shown(directory))).join(&self.path);
                let found = glob::glob_with(&shown(&pattern), AS_SHELL)?.flatten();
                Value::from_iter(found.map(|it| self.as_asked(&it, directory)))
            }
            About::Find { names, suffixes, usual, is_recursive } => {
                let spelt = names.iter().flat_map(|name| {
                    suffixes.iter().map(move |it| Pattern::new(&format!("**/{name}{it}")))
                });
                let patterns = spelt.collect::<Result<Vec<_>, _>>()?;
                let options = MatchOptions { require_literal_leading_dot: false, ..AS_SHELL };
                // A name such as `GL/glx` lies deeper than the root's own entries.
                let is_deep = *is_recursive || names.iter().any(|it| it.contains('/'));
                let search = |directory: &Path, is_recursive| {
                    let files = &entries(directory, is_recursive);
                    let matching = patterns.iter().flat_map(|pattern| {
                        files.iter().filter(move |it| pattern.matches_path_with(it, options))
                    });
                    Vec::from_iter(matching.map(|it| shown(it)))
                };
                let mut found = usual.iter().map(|it| search(&path.join(it), false));
                json!(found.find(|it| !it.is_empty()).unwrap_or_else(|| search(path, is_deep)))
            }
        })
    }

    /// Stands in for the answer about a package that may not be installed yet.
    pub(crate) fn guess(&self) -> Value {
        match &self.about {
            About::Exists | About::IsFile | About::IsDirectory | About::IsExecutable => json!(true),
            About::IsLink => json!(false),
            About::Text => json!(""),
            About::Target | About::RealPath => json!(self.path),
            About::Entries | About::Walk => json!([]),
            About::Glob => json!([self.path]),
            About::Find { names, suffixes, usual, .. } => {
                let directory = PathBuf::from_iter([&self.path].into_iter().chain(usual.first()));
                let suffix = suffixes.first().map_or("", String::as_str);
                Value::from_iter(names.iter().map(|it| shown(&directory.join(it.clone() + suffix))))
            }
        }
    }

    /// As in Python, a relative path gives relative results.
    fn as_asked(&self, found: &Path, directory: &Path) -> String {
        let relative = found.strip_prefix(directory).ok();
        match relative.filter(|_| Path::new(&self.path).is_relative()) {
            Some(it) if it.as_os_str().is_empty() => ".".into(),
            relative => shown(relative.unwrap_or(found)),
        }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(it) => write!(f, "look at {}", it.path),
            Self::Variable(name) => write!(f, "read ${name}"),
            Self::Program(name) => write!(f, "look for the program {name}"),
            Self::Output { line, .. } => write!(f, "ask {}", line.join(" ")),
        }
    }
}

fn shown(path: &Path) -> String {
    path.to_string_lossy().into()
}

fn names(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().filter_map(|it| Some(it.file_name()?.to_string_lossy().into())).collect()
}

/// Sorted. Links to directories are not followed, since they may form a loop.
fn entries(directory: &Path, is_recursive: bool) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        if is_recursive && entry.file_type().is_ok_and(|it| it.is_dir()) {
            paths.extend(entries(&entry.path(), true));
        }
        paths.push(entry.path());
    }
    paths.sort();
    paths
}
