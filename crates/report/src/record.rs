//! The record of a build directory's last build, for `hone report`. No build reads it.
//!
//! It is JSON Lines, and a build that was killed leaves all the lines before its last.

mod chains;
mod parts;
mod recorder;

pub use parts::{Counts, MAKEFILE, Parts};
pub use recorder::Recorder;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::io;
use std::path::Path;

const VERSION: u32 = 1;
/// The result of an action that was running when the build stopped.
pub(crate) const INTERRUPTED: &str = "interrupted";

pub struct Record {
    pub heading: Heading,
    /// In the order in which they ended.
    pub(crate) actions: Vec<Recorded<'static>>,
    pub(crate) notes: Vec<String>,
    /// Absent if the build was killed, or is still running.
    pub(crate) ended_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Heading {
    v: u32,
    /// Seconds since 1970.
    pub(crate) time: i64,
    /// Absent if there was no limit.
    pub(crate) jobs: Option<usize>,
    pub manifest: String,
}

/// Times are milliseconds since the build began.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Recorded<'a> {
    pub output: Cow<'a, str>,
    pub kind: Cow<'a, str>,
    pub result: Cow<'a, str>,
    /// When the action's own work started, after any stages.
    pub start_ms: u64,
    pub ms: u64,
    /// The place in the record of the action before it, in the longest chain that ends with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<u32>,
    /// For a stage, the first output of its action.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Cow<'a, str>>,
    /// For a stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub reasons: Cow<'a, [String]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub misses: Cow<'a, [String]>,
    #[serde(default, rename = "objection", skip_serializing_if = "Option::is_none")]
    pub uncacheable: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cacheable: bool,
    /// For a stage that generates code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<Cow<'a, str>>,
    /// The modules from which it now imports something else.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub imports: Vec<Cow<'a, str>>,
    /// For a link, how many of its modules needed no work at all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unchanged_modules: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub precompilation: Option<Cow<'a, hone_engine::Precompilation>>,
    /// The start of what it printed, if it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub printed: Option<Cow<'a, str>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(clippy::large_enum_variant, reason = "each lives only while it is written or read")]
enum Line<'a> {
    Action(Recorded<'a>),
    Note(Cow<'a, str>),
    Ended(u64),
}

impl Record {
    pub fn has_precompiled(&self) -> bool {
        self.actions.iter().any(|it| it.precompilation.is_some())
    }

    /// The first output and the milliseconds of each compile that ran, the slowest first.
    pub fn compiles(&self) -> Vec<(&str, u64)> {
        let ran = self.actions.iter().filter(|it| it.kind == "compile" && it.result == "ran");
        let mut compiles: Vec<_> = ran.map(|it| (&*it.output, it.ms)).collect();
        compiles.sort_by_key(|it| std::cmp::Reverse(it.1));
        compiles
    }

    pub fn load(path: &Path) -> io::Result<Self> {
        let text = std::fs::read(path)?;
        let mut lines = text.lines();
        let heading = lines.next().and_then(|line| serde_json::from_slice::<Heading>(line).ok());
        let heading = heading.filter(|heading| heading.v == VERSION).ok_or_else(|| {
            io::Error::other("it is damaged, or was written by another version of hone")
        })?;
        let mut record = Self { heading, actions: Vec::new(), notes: Vec::new(), ended_ms: None };
        // Actions refer to each other by index, so reading must stop at the first bad line.
        for line in lines.map_while(|line| serde_json::from_slice(line).ok()) {
            record.ended_ms = None;
            match line {
                Line::Action(mut action) => {
                    action.after = action.after.filter(|&it| (it as usize) < record.actions.len());
                    // No sum of these can then overflow.
                    action.ms = action.ms.min(u32::MAX.into());
                    action.start_ms = action.start_ms.min(u32::MAX.into());
                    record.actions.push(action);
                }
                Line::Note(text) => record.notes.push(text.into_owned()),
                Line::Ended(ms) => record.ended_ms = Some(ms),
            }
        }
        Ok(record)
    }
}
