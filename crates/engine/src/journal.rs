//! The journal: what the build directory remembers of actions and of source files.
//!
//! It is append-only and every record has a checksum, so a build that is killed loses only the
//! record being written. It names files by path, so it outlives changes to the graph.

mod entries;
mod facts;
mod log_file;
mod record;
#[cfg(test)]
mod tests;

pub(crate) use entries::Trace;
pub use entries::{Discovered, Run, Source};
pub(crate) use facts::{ChunkId, FactId, FactRef, Facts, path_in};

use entries::Entries;
use entries::Record;
use hone_executor::DeclaredRun;
use hone_graph::{FileId, Graph};
use hone_store::Used;
use log_file::LogFile;
use std::io;
use std::path::Path;

#[derive(Default)]
pub struct Journal {
    entries: Entries,
    /// Absent when changes are to last only as long as this value.
    file: Option<LogFile>,
}

impl Journal {
    /// Reads the journal at `path`, adding the files that it names to `graph`. One that is
    /// missing, or of another version, is empty.
    pub fn open(path: &Path, graph: &mut Graph, writable: bool) -> io::Result<Self> {
        let mut entries = Entries::default();
        let file = LogFile::load(path, graph, &mut entries)?;
        Ok(Self { entries, file: writable.then_some(file) })
    }

    /// The last run of the action that made `output`.
    #[inline]
    pub fn run(&self, output: FileId) -> Option<&Run> {
        self.entries.runs.get(output).map(|(run, _)| run)
    }

    /// The inputs that the last run discovered.
    #[inline]
    pub fn discovered(&self, output: FileId) -> &[FileId] {
        self.entries.discovered(output)
    }

    pub fn record_run(
        &mut self,
        graph: &Graph,
        outputs: &[FileId],
        run: Run,
        discovered: &[FileId],
    ) -> io::Result<()> {
        self.record(graph, Record::Run { outputs, run, discovered })
    }

    pub fn forget_runs(&mut self, graph: &Graph, outputs: &[FileId]) -> io::Result<()> {
        self.record(graph, Record::Forget { outputs })
    }

    /// For an action that has run with no tracer, here or under another tool.
    pub fn forget_trace(&mut self, graph: &Graph, output: FileId) -> io::Result<()> {
        match self.trace(output) {
            Some(_) => self.record(graph, Record::Trace { output, trace: None }),
            None => Ok(()),
        }
    }

    /// The results in the store that gave, or were given, the files that `keep` accepts.
    pub fn used_results(&self, graph: &Graph, keep: impl Fn(FileId) -> bool) -> Vec<Used> {
        let mut used = Vec::new();
        for file in graph.file_ids() {
            let (trace, stage) = (self.trace(file), self.declared_run(file));
            if (trace.is_some() || stage.is_some()) && keep(file) {
                let entries = trace.iter().flat_map(|trace| trace.entries);
                used.extend(entries.map(|&[key, entry]| Used::Command { key, entry }));
                if let Some(run) = stage {
                    let entry = hone_store::CacheEntry::id_of([].into_iter());
                    used.extend([Used::Command { key: run.key, entry }, Used::Mark(run.subject)]);
                }
            }
        }
        used
    }

    /// Bytes that the program keeps here for its own use.
    pub fn note(&self) -> &[u8] {
        &self.entries.note
    }

    pub fn record_note(&mut self, graph: &Graph, note: &[u8]) -> io::Result<()> {
        self.record(graph, Record::Note(note))
    }

    /// Whether enough of the file is outdated to slow down reading it.
    pub fn is_worth_compacting(&self) -> bool {
        self.file
            .as_ref()
            .is_some_and(|file| self.entries.outdated_bytes > (file.len() / 4).max(32 << 10))
    }

    /// Rewrites the file with what is current of the files that `keep` accepts. No other process
    /// may be writing to the journal.
    pub fn compact(self, graph: &Graph, keep: impl Fn(FileId) -> bool) -> io::Result<()> {
        self.file.map_or(Ok(()), |file| {
            file.replace(graph, &self.entries.facts, self.entries.records(graph, keep))
        })
    }

    pub(crate) fn record_start(&mut self, graph: &Graph, outputs: &[FileId]) -> io::Result<()> {
        self.record(graph, Record::Start { outputs })
    }

    #[inline]
    pub(crate) fn source(&self, file: FileId) -> Option<&Source> {
        self.entries.sources.get(file)
    }

    /// Failing to keep this only means that the file is read again, so the error is dropped.
    pub(crate) fn record_source(&mut self, graph: &Graph, file: FileId, source: Source) {
        let _ = self.record(graph, Record::Source { file, source });
    }

    pub(crate) fn declared_run(&self, output: FileId) -> Option<&DeclaredRun> {
        self.entries.declared_runs.get(output)
    }

    pub(crate) fn record_declared_run(
        &mut self,
        graph: &Graph,
        output: FileId,
        run: DeclaredRun,
    ) -> io::Result<()> {
        self.record(graph, Record::Declared { output, run })
    }

    #[inline]
    pub(crate) fn trace(&self, output: FileId) -> Option<Trace<'_>> {
        self.entries.trace(output)
    }

    pub(crate) fn pure_trace(&self, output: FileId) -> Option<Trace<'_>> {
        self.trace(output).filter(|trace| trace.is_pure)
    }

    pub(crate) fn record_trace(
        &mut self,
        graph: &Graph,
        output: FileId,
        trace: Trace<'_>,
    ) -> io::Result<()> {
        match self.trace(output) == Some(trace) {
            true => Ok(()),
            false => self.record(graph, Record::Trace { output, trace: Some(trace) }),
        }
    }

    /// Has a traced action go by dates as well, and its outputs by nothing else.
    pub(crate) fn record_impurity(&mut self, graph: &Graph, output: FileId) -> io::Result<()> {
        let made = self.entries.facts.intern_made(&[]);
        let Some(trace) = self.trace(output) else { return Ok(()) };
        let (read, entries) = (&trace.read.to_vec(), &trace.entries.to_vec());
        let Trace { command_hash, declared, only_searches, .. } = trace;
        let trace =
            Trace { command_hash, declared, is_pure: false, only_searches, read, made, entries };
        self.record_trace(graph, output, trace)
    }

    #[inline]
    pub(crate) fn facts(&self) -> &Facts {
        &self.entries.facts
    }

    pub(crate) fn facts_mut(&mut self) -> &mut Facts {
        &mut self.entries.facts
    }

    /// Failing to keep these only means that files are read again, so the error is dropped.
    pub(crate) fn save_fingerprints(&mut self, graph: &Graph) {
        if let facts @ [_, ..] = &std::mem::take(&mut self.entries.facts.unsaved)[..] {
            let _ = self.record(graph, Record::Fingerprints(facts));
        }
    }

    fn record(&mut self, graph: &Graph, record: Record<'_>) -> io::Result<()> {
        self.entries.apply(&record);
        self.file.as_mut().map_or(Ok(()), |file| file.append(graph, &self.entries.facts, &record))
    }
}
