//! The stream of events from which everything shown to a person is drawn.

use crate::{Outcome, Run};
use hone_base::Message;
use hone_executor::Precompilation;
use hone_graph::{Action, FileId, Kind};
use hone_os::Ending;

pub trait EventSink {
    fn on_event(&mut self, event: &Event<'_>);
}

/// Times are milliseconds since hone started.
pub enum Event<'a> {
    /// The action is expected to run. Stages are never announced: they count as their parent.
    Expected {
        action: Action<'a>,
        recorded_ms: Option<u32>,
    },
    /// An expected action turned out to be up to date.
    Spared {
        action: Action<'a>,
    },
    /// A reason why the action is expected to run, if reasons were asked for.
    Explained {
        action: Action<'a>,
        reason: &'a str,
    },
    BuildStarted,
    Started {
        action: Action<'a>,
        at_ms: u64,
    },
    Finished(&'a Finished<'a>),
    /// A pure action did not have to run, and its outputs were given the date of a run.
    Redated {
        action: Action<'a>,
        run: &'a Run,
        discovered: &'a [FileId],
    },
    /// Time has passed and nothing has finished.
    Tick {
        at_ms: u64,
    },
    BuildFinished,
    Message(&'a Message),
}

pub struct Finished<'a> {
    pub action: Action<'a>,
    pub kind: Kind,
    pub outcome: Outcome,
    pub ending: Ending,
    pub started_ms: u64,
    pub ended_ms: u64,
    /// The time of its own command, without that of its stages.
    pub ms: u32,
    /// What it printed. A stage's output is given again with its parent's.
    pub output: &'a [u8],
    /// What the journal has kept of an action that succeeded, unless it is a stage.
    pub record: Option<(&'a Run, &'a [FileId])>,
    pub account: Account<'a>,
}

/// Why an action ran, and what became of its result.
#[derive(Clone, Copy, Default)]
pub struct Account<'a> {
    pub reasons: &'a [String],
    /// Why the cache could not give its result.
    pub misses: &'a [String],
    /// It had a result that differs in nothing but the checkout or the build directory.
    pub missed_by_place: bool,
    pub is_cacheable: bool,
    /// Completes "it is not cached, because …". Absent if nobody would expect it to be.
    pub uncacheable: Option<&'a str>,
    /// The outputs that came out other than before, if a check was asked for.
    pub differing: &'a [Vec<u8>],
    pub precompilation: Option<&'a Precompilation>,
}
