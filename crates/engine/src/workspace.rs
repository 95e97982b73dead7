//! What every part of the engine works with.

use crate::{Event, EventSink, Journal};
use hone_base::Message;
use hone_executor::FactReader;
use hone_graph::{FrontEnd, Graph};
use hone_os::Disk;
use std::time::Instant;

pub struct Workspace<'a> {
    pub graph: &'a mut Graph,
    pub journal: &'a mut Journal,
    pub front_end: &'a mut dyn FrontEnd,
    pub disk: &'a dyn Disk,
    pub facts: &'a FactReader,
    pub sink: &'a mut dyn EventSink,
    pub options: EngineOptions,
}

#[derive(Clone, Copy)]
pub struct EngineOptions {
    /// Report each command as if it had succeeded, and run none.
    pub dry_run: bool,
    pub explain: bool,
    /// Run every pure action, and compare what it gives with what it gave before.
    pub check: bool,
    /// Start nothing more once this many actions have failed.
    pub failures_allowed: usize,
    pub keep_response_files: bool,
    /// Record the content of every source, since another tool has built from them.
    pub adopts_sources: bool,
    /// Order actions by recorded durations, not only by the shape of the graph.
    pub use_durations: bool,
    /// Defer no output, and take one that is deferred for missing.
    pub downloads_all: bool,
    /// The instant from which the times of events are counted.
    pub epoch: Instant,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            dry_run: false,
            explain: false,
            check: false,
            failures_allowed: 1,
            keep_response_files: false,
            adopts_sources: false,
            use_durations: true,
            downloads_all: false,
            epoch: Instant::now(),
        }
    }
}

impl Workspace<'_> {
    pub(crate) fn now_ms(&self) -> u64 {
        self.options.epoch.elapsed().as_millis() as u64
    }

    pub(crate) fn send(&mut self, message: &Message) {
        self.sink.on_event(&Event::Message(message));
    }

    /// Gives the paths in `text` as the graph spells them.
    pub(crate) fn respell(&self, text: String) -> String {
        let mut bytes = text.into_bytes();
        self.front_end.respell(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
