//! Keeps the journal and Ninja's logs in step, so that either tool can follow the other.
//!
//! Each finished action goes to both. The journal notes the state in which hone left the build
//! log; if that has changed, Ninja or one of its tools has been at work, and the logs are believed.

use crate::reporter::Reporter;
use hone_base::path;
use hone_engine::{Discovered, Event, EventSink, Finished, Journal, Outcome, Run};
use hone_graph::{Action, FileId, Graph};
use hone_ninja::logs::{BuildLog, DepsLog, Entry, LogWriter};
use std::collections::HashSet;
use std::io;
use std::path::Path;

/// Brings the journal up to date with the logs, and returns the writer that continues them, and
/// whether they told of any run that hone did not know.
pub fn catch_up(
    directory: &Path,
    graph: &mut Graph,
    journal: &mut Journal,
    writable: bool,
) -> io::Result<(LogWriter, bool)> {
    let writer = LogWriter::new(directory);
    if writer.state().as_deref() == Some(journal.note()) {
        return Ok((writer, false));
    }
    // Converting an old log's hashes needs the commands.
    let is_sound = graph.verify_texts();
    let log = BuildLog::load(directory, is_sound.then_some(graph))?;
    let entries = log.as_ref().map_or(&[][..], |log| &log.entries);
    let has_news = import(entries, directory, writer.has_deps_log(), graph, journal)?;
    if log.is_some() && writable && !BuildLog::is_appendable(directory) {
        BuildLog::rewrite(directory, is_sound.then_some(graph), |_| {})?;
        return Ok((LogWriter::new(directory), has_news));
    }
    Ok((writer, has_news))
}

pub fn note_state(writer: &LogWriter, graph: &Graph, journal: &mut Journal) -> io::Result<()> {
    let changed = writer.state().filter(|state| state != journal.note());
    changed.map_or(Ok(()), |state| journal.record_note(graph, &state))
}

fn import(
    entries: &[(Vec<u8>, Entry)],
    directory: &Path,
    has_deps_log: bool,
    graph: &mut Graph,
    journal: &mut Journal,
) -> io::Result<bool> {
    let outputs: Vec<_> = entries.iter().map(|(output, _)| graph.file(output)).collect();
    let logged: HashSet<_> = outputs.iter().collect();
    let is_unlogged = |file: &FileId| {
        journal.run(*file).is_some_and(|run| !run.unfinished) && !logged.contains(file)
    };
    if let unlogged @ [_, ..] = &graph.file_ids().filter(is_unlogged).collect::<Vec<_>>()[..] {
        journal.forget_runs(graph, unlogged)?;
    }

    let is_news = |(output, (_, entry)): &(&FileId, &(Vec<u8>, Entry))| {
        journal.run(**output).is_none_or(|run| {
            (run.command_hash, run.time) != (entry.command_hash, entry.time)
                || (run.discovered.is_some() && !has_deps_log)
        })
    };
    let news: Vec<_> = outputs.iter().zip(entries).filter(is_news).collect();
    let deps = if news.is_empty() { DepsLog::default() } else { DepsLog::load(directory) };
    let (records, mut files) = (deps.by_output(), Vec::new());
    for (&output, (name, entry)) in news.iter().copied() {
        let ms = entry.ended_ms.saturating_sub(entry.started_ms) as u32;
        let earlier = journal.run(output).copied().unwrap_or_default();
        let record = records.get(&name[..]);
        let inputs: Vec<_> =
            record.iter().flat_map(|record| record.intern_inputs(graph, &mut files)).collect();
        // `-t restat` gives an old entry a new date, and nothing has run.
        let is_same_run = (earlier.command_hash, earlier.ms) == (entry.command_hash, ms);
        if !is_same_run {
            journal.forget_trace(graph, output)?;
        }
        let run = Run {
            command_hash: entry.command_hash,
            started: entry.time,
            time: entry.time,
            ms,
            peak_kb: earlier.peak_kb,
            discovered: record.map(|record| Discovered { output_time: record.time }),
            left_dangling_link: earlier.left_dangling_link,
            // An entry that is behind the journal is one that hone was killed before it could replace.
            unfinished: if is_same_run { earlier.unfinished } else { entry.time < earlier.time },
        };
        journal.record_run(graph, &[output], run, &inputs)?;
    }
    Ok(!news.is_empty())
}

/// Writes each finished action to the logs, and passes all events on.
pub struct Mirror<'a> {
    pub writer: &'a mut LogWriter,
    pub reporter: &'a mut Reporter,
    /// The first failure to write.
    pub error: Option<io::Error>,
}

impl Mirror<'_> {
    fn write(&mut self, event: &Event<'_>) -> io::Result<()> {
        match *event {
            Event::Redated { action, run, discovered } => {
                self.write_run(action, 0, run, discovered)
            }
            Event::Finished(&Finished {
                action, started_ms, record: Some((run, inputs)), ..
            }) => self.write_run(action, started_ms, run, inputs),
            // An older entry could make Ninja trust what a failed command left.
            Event::Finished(&Finished {
                action,
                started_ms,
                ended_ms,
                outcome: Outcome::Failed { .. },
                ..
            }) if action.stage().is_none()
                && action.output_paths().any(|output| path::from_bytes(output).exists()) =>
            {
                self.writer
                    .record(action, &Entry { started_ms, ended_ms, time: 0, command_hash: 0 })
            }
            _ => Ok(()),
        }
    }

    fn write_run(
        &mut self,
        action: Action<'_>,
        started_ms: u64,
        run: &Run,
        inputs: &[FileId],
    ) -> io::Result<()> {
        if let Some(discovered) = run.discovered {
            self.writer.record_inputs(action, discovered.output_time, inputs)?;
        }
        let Run { time, command_hash, ms, .. } = *run;
        let ended_ms = started_ms + u64::from(ms);
        self.writer.record(action, &Entry { started_ms, ended_ms, time, command_hash })
    }
}

impl EventSink for Mirror<'_> {
    fn on_event(&mut self, event: &Event<'_>) {
        self.reporter.on_event(event);
        if let Err(error) = self.write(event) {
            self.error.get_or_insert(error);
        }
    }
}
