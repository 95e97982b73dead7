//! What became of a task.

use hone_base::Digest;
use hone_graph::{Fact, QueryKind, Uncacheable};
use hone_os::Exit;
use std::path::PathBuf;
use std::time::Instant;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub struct ActionResult {
    pub outcome: Outcome,
    pub exit: Exit,
    pub trace: Option<Box<TraceResult>>,
    pub precompilation: Option<Box<crate::Precompilation>>,
    pub declared_run: Option<DeclaredRun>,
    pub done_ahead: Option<Box<DoneAhead>>,
    /// Something that the user should know, such as that the store cannot be written.
    pub note: Option<String>,
    /// Completes "it ran here, because …", for an action that a worker was to run.
    pub local_reason: Option<String>,
    /// When the action was given to a core or a worker, if it had to wait for a look-up first.
    pub placed_at: Option<Instant>,
    /// The action did not run, because the server no longer has one of its deferred inputs.
    pub has_lost_input: bool,
}

/// What is known of a traced command, whether it ran or was restored.
#[derive(Default)]
pub struct TraceResult {
    pub read: Vec<Fact>,
    /// These hold for as long as the outputs are as they were made.
    pub made: Vec<Fact>,
    /// As in [`hone_graph::CachePolicy`].
    pub only_searches: bool,
    pub uncacheable: Option<Uncacheable>,
    /// As in [`hone_graph::Review`].
    pub is_as_it_seems: bool,
    /// The key and the id of each cache entry that the result came from or went to.
    pub entries: Vec<(Digest, Digest)>,
    /// Why the cache could not give the result.
    pub misses: Vec<String>,
    pub missed_by_place: bool,
    /// The outputs that a check found to differ.
    pub differing: Vec<Vec<u8>>,
}

impl TraceResult {
    /// Whether its facts alone say when it is out of date. One that holds today's date is so
    /// whenever it would be for Ninja, since a touch is how people renew that date.
    pub fn is_pure(&self) -> bool {
        self.uncacheable.is_none() && !self.holds_date()
    }

    pub(crate) fn holds_date(&self) -> bool {
        self.read.iter().any(|it| it.query.kind == QueryKind::Today)
    }
}

/// What the journal keeps of a command with declared inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct DeclaredRun {
    pub key: Digest,
    /// The digest of the subject of its [`Shortcut`](hone_graph::Shortcut), or zeros.
    pub subject: Digest,
    /// A checksum of the stamps of its outputs.
    pub outputs: u64,
    pub ms: u32,
    pub peak_kb: u32,
}

/// The run in which a stage's shortcut did the work of the next stage.
pub struct DoneAhead {
    pub exit: Exit,
    pub output: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ran,
    Restored,
    /// A worker ran it.
    Remote,
    /// From the server's cache.
    RemoteRestored,
    /// A stage found its outputs as it would have made them.
    UpToDate,
    Failed {
        code: i32,
    },
}

impl Outcome {
    /// As events have it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Ran => "ran",
            Self::Restored => "restored",
            Self::Remote => "remote",
            Self::RemoteRestored => "remote-restored",
            Self::UpToDate => "up-to-date",
            Self::Failed { .. } => "failed",
        }
    }
}

impl ActionResult {
    pub fn ran(exit: Exit) -> Self {
        let outcome =
            if exit.is_success() { Outcome::Ran } else { Outcome::Failed { code: exit.code() } };
        let (trace, declared_run, done_ahead, note, local_reason, placed_at, has_lost_input) =
            Default::default();
        Self {
            outcome,
            exit,
            trace,
            precompilation: None,
            declared_run,
            done_ahead,
            note,
            local_reason,
            placed_at,
            has_lost_input,
        }
    }

    /// A success that needed no process of this machine.
    pub(crate) fn obtained(outcome: Outcome, output: Vec<u8>) -> Self {
        Self { outcome, ..Self::ran(Exit::success(output)) }
    }

    pub(crate) fn lost_input() -> Self {
        Self { has_lost_input: true, ..Self::ran(Exit::failure("")) }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed { .. })
    }

    /// The time of the action's own command.
    pub fn ms(&self) -> u32 {
        self.exit.wall.as_millis() as u32
    }
}
