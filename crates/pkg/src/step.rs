//! What a build does, as data: a recipe only names its steps, so a prefix's hash covers them.

use crate::{Change, Question, pattern};
use anyhow::Result;
use fancy_regex::Captures;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// From the top of the sources, unless it is absolute.
    pub directory: String,
    pub task: Task,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    Phase(Phase),
    /// A program and its arguments.
    Run(Vec<String>),
    /// The package's `configure`, with these arguments.
    Configure(Vec<String>),
    Make {
        arguments: Vec<String>,
        parallel: bool,
    },
    /// Of a tree, the content is copied.
    Copy {
        pattern: String,
        to: String,
        is_tree: bool,
    },
    Filter(Filter),
    Write {
        file: String,
        text: String,
        appends: bool,
    },
    /// Changes a variable for the steps that follow.
    Change(Change),
    /// Ends a plan. The build answers it, and the recipe then gives the steps that follow.
    Ask(Question),
}

/// A part of what the build system does by itself. It may be nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Autoreconf,
    Configure,
    Build,
    Test,
    Install,
}

/// Replaces each match in each line of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    pub file: String,
    pub may_be_absent: bool,
    pattern: String,
    /// `\1` to `\9` are groups, and `\\` is one backslash.
    replacement: String,
}

impl Filter {
    pub fn apply(&self, text: &str) -> Result<String> {
        let (regex, group) = (pattern::compile(&self.pattern)?, pattern::compile(r"\\([1-9])")?);
        let (replacement, mut result) = (self.replacement.replace(r"\\", r"\"), String::new());
        let replace = |found: &Captures<'_>| {
            let text_of = |number: &Captures<'_>| {
                number[1].parse().ok().and_then(|it| found.get(it)).map_or("", |it| it.as_str())
            };
            group.replace_all(&replacement, text_of).into_owned()
        };
        for line in text.split_inclusive('\n') {
            result += &regex.try_replacen(line, 0, replace)?;
        }
        Ok(result)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.task {
            Task::Phase(phase) => write!(f, "({})", format!("{phase:?}").to_lowercase()),
            Task::Run(line) => f.write_str(&line.join(" ")),
            Task::Configure(arguments) => write!(f, "configure {}", arguments.join(" ")),
            Task::Make { arguments, .. } => write!(f, "make {}", arguments.join(" ")),
            Task::Copy { pattern, to, .. } => write!(f, "copy {pattern} to {to}"),
            Task::Write { file, text, appends: true } => write!(f, "add {text:?} to {file}"),
            Task::Write { file, text, .. } => write!(f, "write {text:?} to {file}"),
            Task::Change(change) => change.fmt(f),
            Task::Ask(question) => write!(f, "{question}, and go on from there"),
            Task::Filter(Filter { file, pattern, replacement, .. }) => {
                write!(f, "replace {pattern:?} by {replacement:?} in {file}")
            }
        }?;
        if self.directory.is_empty() { Ok(()) } else { write!(f, "  (in {})", self.directory) }
    }
}
