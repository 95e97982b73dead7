//! Writes the record from a build's events.

use super::chains::{Chain, Chains};
use super::{Heading, INTERRUPTED, Line, Recorded, VERSION};
use crate::history::{reasons_of_launcher, seen_from_top};
use crate::lines::without_escapes;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Message, Stamp};
use hone_engine::{Event, EventSink, Finished, Outcome};
use hone_graph::{Action, ActionId, Kind};
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

const MAX_BUFFER_BYTES: usize = 256 << 10;
const MAX_PRINTED: usize = 8 << 10;

/// The previous record stays until this build runs an action. Write errors fail no build.
pub struct Recorder {
    /// Taken when the file is opened.
    path: Option<PathBuf>,
    file: Option<File>,
    buffer: Vec<u8>,
    /// When the build began, on the clock of the events.
    began_ms: u64,
    now_ms: u64,
    count: u32,
    /// A generator may check its globs before every build, even one with nothing to do.
    pub is_regenerating: bool,
    is_worth_keeping: bool,
    chains: Chains,
    running: HashMap<ActionId, Running>,
    /// For a launcher's part: its directory within the build, and when it began, in milliseconds since 1970.
    part: Option<(PathBuf, u64)>,
}

struct Running {
    /// The first output, or for a stage its description.
    name: String,
    /// When it started, or when its latest stage ended.
    since_ms: u64,
    unchanged_modules: Option<u32>,
}

impl Recorder {
    pub fn new(path: PathBuf, manifest: &[u8], jobs: usize, began_ms: u64) -> Self {
        let heading = Heading {
            v: VERSION,
            time: Stamp::now() / 1_000_000_000,
            jobs: Some(jobs).filter(|&jobs| jobs != usize::MAX),
            manifest: manifest.to_str_lossy().into_owned(),
        };
        let mut buffer = serde_json::to_vec(&heading).unwrap_or_default();
        buffer.push(b'\n');
        Self {
            path: Some(path),
            file: None,
            buffer,
            began_ms,
            now_ms: began_ms,
            count: 0,
            is_regenerating: false,
            is_worth_keeping: false,
            chains: Chains::default(),
            running: HashMap::default(),
            part: None,
        }
    }

    /// Appends to the file of [`super::Parts`], for a command that runs in `place`.
    pub fn for_part(path: PathBuf, place: PathBuf) -> Self {
        let part = Some((place, Stamp::now() as u64 / 1_000_000));
        Self { buffer: Vec::new(), part, ..Self::new(path, b"", 1, 0) }
    }

    fn start(&mut self, action: Action<'_>, since_ms: u64) {
        let name = action.stage().map_or(action.name(), |stage| stage.description.as_bytes());
        let name = name.to_str_lossy().into_owned();
        self.running.insert(action.id, Running { name, since_ms, unchanged_modules: None });
    }

    fn finish(&mut self, finished: &Finished<'_>) {
        let Finished { action, kind, outcome, ended_ms, account, .. } = *finished;
        let (stage, before) = (action.stage(), self.chains.before(action));
        let (running, is_unchanged) =
            (self.running.remove(&action.id), outcome == Outcome::UpToDate);
        if let Some(parent) = stage.and_then(|stage| self.running.get_mut(&stage.parent)) {
            parent.since_ms = ended_ms;
            *parent.unchanged_modules.get_or_insert(0) +=
                u32::from(is_unchanged && kind == hone_lto::kind::CODEGEN);
        }
        if is_unchanged {
            return self.chains.end(action, before);
        }
        let unchanged_modules = running.as_ref().and_then(|it| it.unchanged_modules);
        let started_ms = match running.filter(|_| unchanged_modules.is_some()) {
            // After its stages it may have waited for a core.
            Some(running) => ended_ms.saturating_sub(finished.ms.into()).max(running.since_ms),
            None => finished.started_ms,
        };
        let ms = ended_ms.saturating_sub(started_ms);
        self.chains.end(action, Chain { ms: before.ms + ms, last: Some(self.count) });

        let has_failed = matches!(outcome, Outcome::Failed { .. });
        let change = stage.and_then(|stage| stage.change.as_deref());
        let printed = &finished.output[..finished.output.len().min(MAX_PRINTED)];
        self.is_worth_keeping |= has_failed;
        self.add(Recorded {
            output: action.name().to_str_lossy(),
            kind: kind.0.into(),
            result: outcome.word().into(),
            start_ms: started_ms.saturating_sub(self.began_ms),
            ms,
            after: before.last,
            parent: stage.map(|stage| action.graph().action(stage.parent).name().to_str_lossy()),
            description: stage.map(|stage| stage.description.as_str().into()),
            reasons: change.map_or(account.reasons.into(), |it| vec![it.reason.to_owned()].into()),
            misses: account.misses.into(),
            uncacheable: account.uncacheable.map(Into::into),
            cacheable: account.is_cacheable || stage.is_some_and(|stage| stage.is_pure()),
            module: change.map(|change| (*change.subject).into()),
            imports: change.iter().flat_map(|it| &it.sources).map(|it| (**it).into()).collect(),
            unchanged_modules,
            precompilation: account.precompilation.map(std::borrow::Cow::Borrowed),
            printed: has_failed
                .then(|| without_escapes(printed).to_str_lossy().into_owned().into()),
        });
    }

    fn end(&mut self) {
        let mut left: Vec<_> = self.running.drain().collect();
        left.sort_by_key(|(id, _)| *id);
        for (_, Running { name, since_ms, .. }) in left {
            self.add(Recorded {
                output: name.into(),
                kind: Kind::COMMAND.0.into(),
                result: INTERRUPTED.into(),
                start_ms: since_ms.saturating_sub(self.began_ms),
                ms: self.now_ms.saturating_sub(since_ms),
                ..Recorded::default()
            });
        }
        if self.part.is_none() {
            self.write(&Line::Ended(self.now_ms.saturating_sub(self.began_ms)));
        }
        self.flush();
    }

    fn add(&mut self, mut action: Recorded<'_>) {
        if let Some((place, began_ms)) = &self.part {
            action.start_ms += began_ms;
            action.output = seen_from_top(place, &action.output).into();
            action.parent = action.parent.map(|it| seen_from_top(place, &it).into());
            action.reasons = reasons_of_launcher(&action.reasons).into();
        }
        self.is_worth_keeping |= !self.is_regenerating;
        self.count += 1;
        self.write(&Line::Action(action));
        if self.buffer.len() > MAX_BUFFER_BYTES {
            self.flush();
        }
    }

    fn write(&mut self, line: &Line<'_>) {
        let _ = serde_json::to_writer(&mut self.buffer, line);
        self.buffer.push(b'\n');
    }

    fn flush(&mut self) {
        if !self.is_worth_keeping || self.buffer.is_empty() {
            return;
        }
        if let Some(path) = self.path.take_if(|_| self.part.is_some()) {
            self.file = File::options().append(true).create(true).open(path).ok();
        } else if let Some(path) = self.path.take() {
            // A copy of the build directory may share the old one by a hard link.
            let _ = std::fs::remove_file(&path);
            self.file = File::create(path).ok();
        }
        self.file.take_if(|file| file.write_all(&self.buffer).is_err());
        self.buffer.clear();
    }
}

impl EventSink for Recorder {
    fn on_event(&mut self, event: &Event<'_>) {
        match *event {
            // Each run has a graph of its own.
            Event::BuildStarted => self.chains = Chains::default(),
            Event::Spared { action } => self.chains.spare(action.id),
            Event::Started { action, at_ms } => {
                self.now_ms = at_ms;
                self.start(action, at_ms);
            }
            Event::Finished(finished) => {
                self.now_ms = self.now_ms.max(finished.ended_ms);
                self.finish(finished);
            }
            Event::Message(Message::Note(text)) | Event::Message(Message::Warning(text)) => {
                self.write(&Line::Note(text.into()))
            }
            Event::Tick { at_ms } => {
                self.now_ms = at_ms;
                self.flush();
            }
            Event::BuildFinished => self.end(),
            _ => {}
        }
    }
}
