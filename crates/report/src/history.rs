//! Why each action ran, kept in the build directory for `hone why`. No build reads it.
//!
//! It is JSON Lines, so a line that is torn or of another version costs only itself.

use bstr::ByteSlice;
use hone_base::{Stamp, publish};
use hone_engine::{Event, EventSink, Finished, Outcome};
use hone_graph::{FileId, Flags};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;
const MAX_BUFFER_BYTES: usize = 256 << 10;
/// How many of an action's rebuilt inputs are followed back.
const MAX_FOLLOWED: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Entry<'a> {
    v: u32,
    pub outputs: Vec<Cow<'a, str>>,
    /// Seconds since 1970.
    pub time: i64,
    pub result: Cow<'a, str>,
    /// How long its command took, if that ran to its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ms: Option<u32>,
    pub reasons: Cow<'a, [String]>,
    /// The inputs among its reasons that the same build made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub misses: Cow<'a, [String]>,
    #[serde(default, rename = "objection", skip_serializing_if = "Option::is_none")]
    pub uncacheable: Option<Cow<'a, str>>,
    pub command: Cow<'a, str>,
    /// It is a test or a configure step, and its one output is only its name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_observed: bool,
}

/// Appends to the history. Write errors are ignored, so that they fail no build.
pub struct History {
    path: PathBuf,
    file: Option<File>,
    buffer: Vec<u8>,
    made: HashSet<FileId>,
    /// For a launcher, its directory within the build.
    place: Option<PathBuf>,
}

impl History {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, buffer: Vec::new(), made: HashSet::new(), place: None }
    }

    /// For one command of Make's, which runs in `place`.
    pub fn for_launcher(path: PathBuf, place: PathBuf) -> Self {
        Self { place: Some(place), ..Self::new(path) }
    }

    /// The oldest first.
    pub fn load(path: &Path) -> Vec<Entry<'static>> {
        let text = fs::read(path).unwrap_or_default();
        let entries =
            text.lines().filter_map(|line| serde_json::from_slice::<Entry<'_>>(line).ok());
        entries.filter(|entry| entry.v == VERSION && !entry.outputs.is_empty()).collect()
    }

    /// Keeps each action's last run, and the one before, with which its command is compared. Also
    /// keeps the last that was timed, which tells `hone report` what the action costs.
    pub fn compact(path: &Path, keep: impl Fn(&str) -> bool) -> io::Result<()> {
        let (entries, mut counts) = (Self::load(path), HashMap::new());
        let is_recent = |entry: &&Entry<'_>| {
            let (count, is_timed) = counts
                .entry((entry.outputs[0].to_string(), entry.is_observed))
                .or_insert((0, false));
            let is_first_timed = entry.ms.is_some() && !std::mem::replace(is_timed, true);
            *count += 1;
            (*count <= 2 || is_first_timed) && (entry.is_observed || keep(&entry.outputs[0]))
        };
        let mut text = Vec::new();
        for entry in entries.iter().rev().filter(is_recent).collect::<Vec<_>>().into_iter().rev() {
            serde_json::to_writer(&mut text, entry)?;
            text.push(b'\n');
        }
        publish(path, &text)
    }

    fn add(&mut self, finished: &Finished<'_>) {
        let Finished { action, account, .. } = *finished;
        let (graph, texts) = (action.graph(), action.text());
        let discovered = finished.record.map_or(&[][..], |(_, discovered)| discovered);
        let is_named = |file: &&FileId| {
            let mut texts = account.reasons.iter().chain(account.misses);
            texts.any(|text| text.as_bytes().contains_str(graph.path(**file)))
        };
        let inputs = action.read_inputs().iter().chain(discovered);
        let stands_for = |file| match graph.producer(file).map(|it| graph.action(it)) {
            Some(alias) if alias.is(Flags::PHONY) => alias.read_inputs().to_vec(),
            _ => vec![file],
        };
        let after = inputs
            .filter(|&&it| graph.producer(it).is_some())
            .filter(is_named)
            .flat_map(|&it| stands_for(it));
        // A trace names what an action read, which it may have declared only through aliases.
        let traced = account.reasons.iter().filter_map(|reason| {
            graph.find(reason.strip_prefix("the content of ")?.strip_suffix(" changed")?.as_bytes())
        });
        let mut seen = HashSet::new();
        let after =
            after.chain(traced).filter(|file| self.made.contains(file) && seen.insert(*file));
        let mut entry = Entry {
            v: VERSION,
            outputs: action.output_paths().map(ByteSlice::to_str_lossy).collect(),
            time: Stamp::now() / 1_000_000_000,
            result: finished.outcome.word().into(),
            ms: matches!(finished.outcome, Outcome::Ran | Outcome::Remote).then_some(finished.ms),
            reasons: account.reasons.into(),
            after: after.take(MAX_FOLLOWED).map(|file| graph.path(file).to_str_lossy()).collect(),
            misses: account.misses.into(),
            uncacheable: account.uncacheable.map(Cow::from),
            command: match texts.response_content {
                [] => texts.command.to_str_lossy(),
                more => format!("{} {}", texts.command.as_bstr(), more.as_bstr()).into(),
            },
            is_observed: false,
        };
        if let Some(place) = &self.place {
            let changed = account
                .misses
                .iter()
                .filter_map(|it| it.strip_prefix("the content of ")?.strip_suffix(" changed"));
            entry.after =
                changed.take(MAX_FOLLOWED).map(|it| seen_from_top(place, it).into()).collect();
            entry.outputs =
                entry.outputs.iter().map(|it| seen_from_top(place, it).into()).collect();
            entry.reasons = reasons_of_launcher(account.reasons).into();
        }
        self.made.extend(action.outputs());
        self.append(&entry);
    }

    /// For a test or a configure step. Its misses are why it ran.
    pub fn add_observed(
        &mut self,
        name: &str,
        result: &str,
        reasons: &[String],
        uncacheable: Option<&str>,
    ) {
        let changed = reasons
            .iter()
            .filter_map(|it| it.strip_prefix("the content of ")?.strip_suffix(" changed"));
        self.append(&Entry {
            v: VERSION,
            outputs: vec![name.into()],
            time: Stamp::now() / 1_000_000_000,
            result: result.into(),
            ms: None,
            reasons: reasons.into(),
            after: changed.take(MAX_FOLLOWED).map(Into::into).collect(),
            misses: Default::default(),
            uncacheable: uncacheable.map(Into::into),
            command: Default::default(),
            is_observed: true,
        });
    }

    fn append(&mut self, entry: &Entry<'_>) {
        // The line end comes first, to close any line that a killed build left open.
        self.buffer.push(b'\n');
        let _ = serde_json::to_writer(&mut self.buffer, entry);
        if self.buffer.len() > MAX_BUFFER_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if !self.buffer.is_empty() {
            let open = || File::options().append(true).create(true).open(&self.path).ok();
            self.file = self.file.take().or_else(open);
            self.file.iter_mut().for_each(|file| drop(file.write_all(&self.buffer)));
            self.buffer.clear();
        }
    }
}

/// The name in the whole build of a file that a command in `place` has used.
pub(crate) fn seen_from_top(place: &Path, file: &str) -> String {
    hone_base::path::canonical(hone_base::path::to_bytes(&place.join(file)))
        .to_str_lossy()
        .into_owned()
}

/// A launcher has no journal, so of the engine's reasons only a missing output is true.
pub(crate) fn reasons_of_launcher(reasons: &[String]) -> Vec<String> {
    let missing = reasons.iter().find(|it| it.ends_with("doesn't exist")).cloned();
    vec![missing.unwrap_or_else(|| "Make found it out of date".into())]
}

impl EventSink for History {
    fn on_event(&mut self, event: &Event<'_>) {
        match event {
            Event::Finished(finished) if finished.action.stage().is_none() => self.add(finished),
            Event::Redated { action, .. } => self.made.extend(action.outputs()),
            Event::Tick { .. } | Event::BuildFinished => self.flush(),
            _ => {}
        }
    }
}
