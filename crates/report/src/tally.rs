//! The counts of a build, and the estimate of the time that it has left.

use hone_graph::ActionId;
use std::collections::{HashMap, VecDeque};

#[derive(Default)]
pub struct Tally {
    /// As in Ninja, this goes on counting from any regeneration, while the others start again.
    pub total: usize,
    pub started: usize,
    pub finished: usize,
    pub running: usize,
    pub now_ms: u64,
    pub jobs: usize,
    /// When the latest actions ended.
    recent_ends: VecDeque<u64>,
    /// The recorded duration of each action that is expected and has not ended.
    remaining: HashMap<ActionId, Option<u32>>,
    remaining_recorded_ms: u64,
    remaining_unrecorded: usize,
    spent_ms: u64,
    /// The recorded and the actual total time of the finished actions that had a record.
    calibration: (u64, u64),
    starts: HashMap<ActionId, u64>,
}

impl Tally {
    pub fn with_jobs(jobs: usize) -> Self {
        Self { jobs, ..Self::default() }
    }

    pub fn restart(&mut self) {
        (self.started, self.finished, self.running, self.spent_ms) = (0, 0, 0, 0);
    }

    pub fn expect(&mut self, action: ActionId, recorded_ms: Option<u32>) {
        self.total += 1;
        self.remove(action);
        self.remaining.insert(action, recorded_ms);
        self.remaining_recorded_ms += u64::from(recorded_ms.unwrap_or(0));
        self.remaining_unrecorded += usize::from(recorded_ms.is_none());
    }

    pub fn spare(&mut self, action: ActionId) {
        self.total -= 1;
        self.remove(action);
    }

    pub fn start(&mut self, action: ActionId) {
        self.started += 1;
        self.running += 1;
        self.starts.insert(action, self.now_ms);
    }

    /// `running` is left to the caller, since Ninja counts an action in its own last line.
    pub fn finish(&mut self, action: ActionId) {
        self.finished += 1;
        let ms = self.now_ms.saturating_sub(self.starts.remove(&action).unwrap_or(self.now_ms));
        self.spent_ms += ms;
        if let Some(recorded) = self.remove(action) {
            self.calibration = (self.calibration.0 + u64::from(recorded), self.calibration.1 + ms);
        }
        self.recent_ends.push_back(self.now_ms);
        if self.recent_ends.len() > self.jobs.clamp(2, 256) {
            self.recent_ends.pop_front();
        }
    }

    /// Actions a second, over the last few.
    pub fn recent_rate(&self) -> Option<f64> {
        let span = self.recent_ends.back()? - self.recent_ends.front()?;
        (span > 0).then(|| self.recent_ends.len() as f64 * 1000.0 / span as f64)
    }

    /// The share of all the work that is done, and the seconds left.
    pub fn estimate(&self) -> Option<(f64, f64)> {
        let recorded = self.remaining.len() - self.remaining_unrecorded;
        // A second of slack on each side keeps the first few actions from swinging the scale.
        let scale = (self.calibration.1 + 1000) as f64 / (self.calibration.0 + 1000) as f64;
        let known_ms = self.spent_ms as f64 + self.remaining_recorded_ms as f64 * scale;
        let typical_ms =
            (self.finished + recorded > 0).then(|| known_ms / (self.finished + recorded) as f64)?;
        let duration =
            |recorded: Option<u32>| recorded.map_or(typical_ms, |ms| f64::from(ms) * scale);

        let all_ms = known_ms + typical_ms * self.remaining_unrecorded as f64;
        let (mut done_ms, mut longest_ms) = (self.spent_ms as f64, 0f64);
        for (action, started) in &self.starts {
            let whole = duration(self.remaining.get(action).copied().flatten());
            let age = self.now_ms.saturating_sub(*started) as f64;
            done_ms += age.min(whole);
            longest_ms = longest_ms.max(whole - age);
        }
        let width = self.running.min(self.remaining.len()).max(1) as f64;
        (all_ms > 0.0)
            .then(|| (done_ms / all_ms, ((all_ms - done_ms) / width).max(longest_ms) / 1000.0))
    }

    fn remove(&mut self, action: ActionId) -> Option<u32> {
        let recorded_ms = self.remaining.remove(&action)?;
        self.remaining_recorded_ms -= u64::from(recorded_ms.unwrap_or(0));
        self.remaining_unrecorded -= usize::from(recorded_ms.is_none());
        recorded_ms
    }
}
