//! A graph that waits in memory, so that what reads a saved file can start at once.
//!
//! That is only a head start. An ordinary build follows it, and judges everything afresh.

use super::{Opened, Session, SessionError};
use hone_base::layout::state_file;
use hone_base::{Stamp, path};
use hone_engine::Readers;
use hone_graph::{FileId, Flags};
use hone_optimize::Tuning;
use hone_os::LocalDisk;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct Standby {
    opened: Opened,
    readers: Readers,
    /// The readers among the actions that regenerate the manifest.
    generators: Readers,
    /// The stamps of the logs, which any other build would change.
    stamps: [Option<Stamp>; 2],
}

impl Standby {
    pub fn sources(&self) -> impl Iterator<Item = (&[u8], Option<FileId>)> {
        Readers::sources(&self.opened.manifest.graph, &self.opened.journal)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &[u8]> {
        let commands = self.opened.manifest.graph.actions();
        commands.filter(|it| !it.is(Flags::PHONY)).flat_map(|it| it.output_paths())
    }
}

impl Session<'_> {
    /// It holds no lock while it waits. `targets` are paths in the graph.
    pub fn stand_by(&mut self, targets: &[Vec<u8>]) -> Result<Standby, SessionError> {
        let mut lock = None;
        let mut opened = self.open(&mut lock, true, false)?;
        (opened.lookahead, opened.disk) = (None, LocalDisk::new(None));
        let graph = &mut opened.manifest.graph;
        graph.verify_texts();
        Tuning::apply_marked(graph, &self.settings.environment)
            .map_err(|error| format!("{error:#}"))?;
        let readers_for = |names: &[Vec<u8>]| {
            let files: Vec<_> = names.iter().filter_map(|name| graph.find(name)).collect();
            Readers::new(graph, &opened.journal, &files)
        };
        let (readers, generators) =
            (readers_for(targets), readers_for(&[path::canonical(self.manifest)]));
        let stamps = stamps(opened.manifest.log_directory());
        Ok(Standby { opened, readers, generators, stamps })
    }

    /// Brings as many readers of `saved` up to date as can run at once. Returns whether it ran any.
    pub fn start_on(&mut self, standby: Standby, saved: &[FileId]) -> Result<bool, SessionError> {
        let Standby { mut opened, readers, generators, stamps: expected } = standby;
        let (graph, journal) = (&opened.manifest.graph, &opened.journal);
        let directory: PathBuf = opened.manifest.log_directory().into();
        let is_as_left = || expected[0].is_some() && stamps(&directory) == expected;
        if !is_as_left() || generators.of(graph, journal, saved).next().is_some() {
            return Ok(false);
        }
        let Some(lock) = self.lock(&directory)? else { return Ok(false) };
        if !is_as_left() || !opened.manifest.is_current() {
            return Ok(false);
        }
        let jobs = self.settings.jobs(self.parallelism);
        let targets: Vec<_> = readers.of(graph, journal, saved).take(jobs).collect();
        opened.disk = LocalDisk::new(lock.file().ok());
        self.reporter.record = None;
        self.recorder(&directory, Duration::ZERO);
        let ran = self.run(&mut opened, &targets, None);
        self.reporter.begun = self.reporter.record.take();
        self.close(opened, Some(&lock));
        ran.map(|ran| ran.is_some())
    }
}

fn stamps(directory: &Path) -> [Option<Stamp>; 2] {
    [state_file(directory, "journal"), directory.join(".ninja_log")].map(|it| Stamp::of(&it).ok())
}
