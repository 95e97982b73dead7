//! What a build knows of each file: what is on disk, and whether it is changing.

use crate::Workspace;
use crate::journal::{Journal, Source};
use bstr::ByteSlice;
use hone_base::{Digest, Error, KeyBuilder, Stamp, Time, path};
use hone_graph::{FileId, Flags, Graph};
use hone_os::{Disk, Found, Links};
use hone_remote::DeferredOutput;
use std::io;

/// Reading a larger source would hold up the build, so any change to its inode counts as new content.
const LARGEST_DIGESTED_SOURCE: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Status {
    /// Exists, and nothing produces it.
    Source,
    /// An output that will not change in this build.
    Current,
    /// An output that looks up to date, but whose action still waits for others.
    Pending,
    /// An output that will change in this build, or has.
    Dirty,
    /// Does not exist, and nothing produces it.
    Missing,
    Unexamined,
}

/// The dates that a reader of the file must be newer than.
#[derive(Clone, Copy, Default)]
pub struct Dates {
    pub modified: Time,
    /// When the content of a source last changed, whatever date it was given.
    pub replaced_at: Time,
}

pub struct FileStates<'a> {
    disk: &'a dyn Disk,
    adopts_sources: bool,
    found: Vec<Option<Found>>,
    /// Whether any of `found` is a dangling link, once that has been asked.
    has_dangling_link: Option<bool>,
    status: Vec<Status>,
    dates: Vec<Dates>,
    /// The latest `replaced_at` of any source.
    last_replacement: Time,
}

impl<'a> FileStates<'a> {
    pub fn new(disk: &'a dyn Disk, adopts_sources: bool) -> Self {
        Self {
            disk,
            adopts_sources,
            found: Vec::new(),
            has_dangling_link: None,
            status: Vec::new(),
            dates: Vec::new(),
            last_replacement: 0,
        }
    }

    pub fn grow(&mut self, graph: &Graph) {
        self.found.resize(graph.file_count(), None);
        self.status.resize(graph.file_count(), Status::Unexamined);
        self.dates.resize(graph.file_count(), Dates::default());
    }

    /// Looks at each of `files` that `known`, which is by id, does not cover.
    pub fn stat_all(
        &mut self,
        graph: &Graph,
        files: impl Iterator<Item = FileId>,
        known: Vec<Option<Found>>,
    ) {
        let files: Vec<_> = files.filter(|file| file.index() >= known.len()).collect();
        self.found = known;
        self.grow(graph);
        let found = self
            .disk
            .stat_all(files.len(), &|index| (graph.path(files[index]), links(graph, files[index])));
        for (file, found) in files.iter().zip(found) {
            self.found[file.index()] = Some(found);
        }
    }

    /// What was at the path when this build first looked, or after `stat_again`.
    #[inline]
    pub fn stat(&mut self, graph: &Graph, file: FileId) -> Result<Found, Error> {
        let disk = self.disk;
        match *self.found[file.index()]
            .get_or_insert_with(|| disk.stat(graph.path(file), links(graph, file)))
        {
            Found::Unreadable(code) => {
                let (name, cause) =
                    (graph.path(file).as_bstr(), io::Error::from_raw_os_error(code));
                Err(Error::machine(format!("stat({name}): {cause}")))
            }
            found @ Found::Dangling(_) => {
                self.has_dangling_link = Some(true);
                Ok(found)
            }
            found => Ok(found),
        }
    }

    pub fn stat_again(&mut self, graph: &Graph, file: FileId) -> Result<Found, Error> {
        self.found[file.index()] = None;
        self.stat(graph, file)
    }

    pub fn has_dangling_link(&mut self) -> bool {
        let is_one = |found: &Option<Found>| matches!(found, Some(Found::Dangling(_)));
        *self.has_dangling_link.get_or_insert_with(|| self.found.iter().any(is_one))
    }

    /// The result of an earlier `stat`.
    #[inline]
    pub fn found(&self, file: FileId) -> Found {
        self.found[file.index()].unwrap_or(Found::Missing)
    }

    #[inline]
    pub fn status(&self, file: FileId) -> Status {
        self.status[file.index()]
    }

    #[inline]
    pub fn set_status(&mut self, file: FileId, status: Status) {
        self.status[file.index()] = status;
    }

    #[inline]
    pub fn dates(&self, file: FileId) -> Dates {
        self.dates[file.index()]
    }

    #[inline]
    pub fn set_dates(&mut self, file: FileId, dates: Dates) {
        self.dates[file.index()] = dates;
    }

    /// The time that an action which starts now is to be given. On a coarse clock, this tells the
    /// run from a change that came just before it.
    pub fn start_time(&self) -> Time {
        self.disk.now().max(self.last_replacement + 1)
    }

    /// Whether the file is an output that has been left on the server.
    pub fn is_deferred(&self, graph: &Graph, file: FileId) -> bool {
        matches!(self.found(file), Found::Dangling(_))
            && DeferredOutput::at(path::from_bytes(graph.path(file))).is_some()
    }

    /// Gives a file that no action makes its status, unless it has one.
    pub fn examine_source(
        &mut self,
        workspace: &mut Workspace<'_>,
        file: FileId,
    ) -> Result<(), Error> {
        if self.status(file) == Status::Unexamined {
            let exists = self.date_source(workspace.graph, workspace.journal, file)?;
            self.set_status(file, if exists { Status::Source } else { Status::Missing });
        }
        Ok(())
    }

    /// Sets the dates of a file that no command makes, and says whether it exists.
    pub fn date_source(
        &mut self,
        graph: &Graph,
        journal: &mut Journal,
        file: FileId,
    ) -> Result<bool, Error> {
        let found = self.stat(graph, file)?;
        if self.adopts_sources {
            self.remember_sources(graph, journal, &[file], None);
        }
        let mut replaced_at = 0;
        if let (Found::File(stamp, _), Some(seen)) = (found, journal.source(file)) {
            replaced_at = seen.replaced_at;
            if seen.stamp != stamp || seen.unsettled != 0 {
                let mut source = self.read_source(graph, file, stamp);
                if source.digest != seen.digest {
                    replaced_at = stamp.changed.max(replaced_at + 1);
                }
                source.replaced_at = replaced_at;
                journal.record_source(graph, file, source);
            }
        }
        self.last_replacement = self.last_replacement.max(replaced_at);
        self.dates[file.index()] = Dates { modified: found.modified(), replaced_at };
        Ok(found != Found::Missing)
    }

    /// Records the content of each source that an action reads, the first time that one does.
    /// `read_since` is when the action started, if it has already run.
    pub fn remember_sources(
        &mut self,
        graph: &Graph,
        journal: &mut Journal,
        inputs: &[FileId],
        read_since: Option<Time>,
    ) {
        for &file in inputs {
            if journal.source(file).is_some() || !is_source(graph, file) {
                continue;
            }
            if let Found::File(stamp, _) = self.disk.stat(graph.path(file), Links::Follow) {
                let mut source = self.read_source(graph, file, stamp);
                if read_since.is_some_and(|started| stamp.changed > started) {
                    source.replaced_at = stamp.changed;
                }
                journal.record_source(graph, file, source);
            }
        }
    }

    fn read_source(&self, graph: &Graph, file: FileId, stamp: Stamp) -> Source {
        let unsettled = (!stamp.is_settled(Stamp::now())).into();
        let content =
            (stamp.size <= LARGEST_DIGESTED_SOURCE).then(|| self.disk.digest(graph.path(file)));
        let digest = content.and_then(Result::ok).unwrap_or_else(|| digest_of_stamp(stamp));
        Source { stamp, digest, replaced_at: 0, unsettled }
    }
}

fn digest_of_stamp(stamp: Stamp) -> Digest {
    KeyBuilder::new("unread").with(stamp.to_bytes()).finish()
}

/// CMake declares its own input files as phony outputs, so that a missing one is no error.
pub fn is_source(graph: &Graph, file: FileId) -> bool {
    let producer = graph.producer(file).map(|id| graph.action(id));
    producer.is_none_or(|action| action.is(Flags::PHONY) && action.inputs().is_empty())
}

pub fn links(graph: &Graph, file: FileId) -> Links {
    let made = graph.producer(file).is_some_and(|id| !graph.action(id).is(Flags::PHONY));
    if made { Links::Count } else { Links::Follow }
}
