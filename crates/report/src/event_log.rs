//! `HONE_EVENTS`: a line of JSON for each action that was not already up to date.

use bstr::ByteSlice;
use hone_base::Message;
use hone_engine::{Event, EventSink, Outcome};
use hone_graph::{Kind, PartRole};
use serde::Serialize;
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Line<'a> {
    Action {
        kind: &'static str,
        outputs: Vec<Cow<'a, str>>,
        result: &'a str,
        ms: u32,
        /// For a stage, the first output of the action that it belongs to.
        #[serde(skip_serializing_if = "Option::is_none")]
        parent: Option<Cow<'a, str>>,
    },
    Note {
        text: &'a str,
    },
    Warning {
        text: &'a str,
    },
}

pub struct EventLog {
    file: File,
    /// The first failure to write.
    pub error: Option<io::Error>,
}

impl EventLog {
    pub fn append_to(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::options().append(true).create(true).open(path)?, error: None })
    }

    /// For a test, a configure step, one of its checks or a part of a compile, which is known only after its run.
    pub fn add_observed(
        &mut self,
        kind: Kind,
        name: &str,
        result: &str,
        ms: u32,
        parent: Option<&str>,
    ) {
        let (outputs, parent) = (vec![name.into()], parent.map(Into::into));
        let written = self.write(&Line::Action { kind: kind.0, outputs, result, ms, parent });
        self.error = self.error.take().or(written.err());
    }

    fn write(&mut self, line: &Line<'_>) -> io::Result<()> {
        let mut text = serde_json::to_vec(line)?;
        text.push(b'\n');
        // One write for each line, so that builds which share the file do not mix their lines.
        self.file.write_all(&text)
    }
}

impl EventSink for EventLog {
    fn on_event(&mut self, event: &Event<'_>) {
        if let Event::Finished(finished) = event {
            for part in finished.account.precompilation.iter().flat_map(|it| &it.parts) {
                let kind =
                    if part.role == PartRole::Survey { Kind("survey") } else { Kind("precompile") };
                let parent = finished.action.name().to_str_lossy();
                part.obtained.iter().for_each(|(result, ms)| {
                    self.add_observed(kind, &part.output, result, *ms, Some(&parent))
                });
            }
        }
        let line = match event {
            Event::Message(Message::Note(text)) => Line::Note { text },
            Event::Message(Message::Warning(text)) => Line::Warning { text },
            Event::Finished(finished) if finished.outcome != Outcome::UpToDate => Line::Action {
                kind: finished.kind.0,
                outputs: finished.action.output_paths().map(ByteSlice::to_str_lossy).collect(),
                result: finished.outcome.word(),
                ms: finished.ms,
                parent: finished.action.stage().map(|stage| {
                    finished.action.graph().action(stage.parent).name().to_str_lossy()
                }),
            },
            _ => return,
        };
        if self.error.is_none() {
            self.error = self.write(&line).err();
        }
    }
}
