//! Whether one more job may start. One job always may, so no limit can stall a build.

use foldhash::HashMap;
use hone_exec::{JobSlots, machine};
use hone_graph::{ActionId, Kind, LabelId};

pub struct Limits {
    pub jobs: usize,
    pub load: Option<f64>,
    /// The most that the running jobs' expected peaks may add up to.
    pub memory_kb: Option<u64>,
    pub slots: Option<JobSlots>,
}

impl Limits {
    pub fn jobs(jobs: usize) -> Self {
        Self { jobs, load: None, memory_kb: None, slots: None }
    }
}

#[derive(PartialEq, Eq)]
pub enum Room {
    Free,
    /// Until a job of ours ends.
    Full,
    /// Until other processes make way, which we can only poll for.
    Contended,
}

/// Actions that are likely to need the same memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Family {
    Rule(LabelId),
    Stage(Kind),
}

pub struct Admission {
    limits: Limits,
    running: HashMap<ActionId, u64>,
    reserved_kb: u64,
    /// The sum and count of the peaks seen in this build, for actions that have no record.
    peaks: HashMap<Family, (u64, u64)>,
    /// Peaks up to this are hone's own, inherited by the child before it ran its program.
    own_peak_kb: u64,
}

impl Admission {
    pub fn new(limits: Limits) -> Self {
        let own_peak_kb = limits.memory_kb.and_then(|_| machine::own_peak_kb()).unwrap_or(0);
        Self {
            limits,
            running: HashMap::default(),
            reserved_kb: 0,
            peaks: HashMap::default(),
            own_peak_kb,
        }
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    pub fn jobs(&self) -> usize {
        self.limits.jobs
    }

    pub fn is_full(&self) -> bool {
        self.running() >= self.limits.jobs
    }

    /// Takes a job slot if there is room. `return_spare_slots` gives it back if no job starts.
    pub fn room(&mut self) -> Room {
        let running = self.running();
        if running == 0 {
            Room::Free
        } else if self.is_full() {
            Room::Full
        } else if self
            .limits
            .load
            .is_some_and(|limit| machine::load().is_some_and(|load| load + 1.0 > limit))
            || self.limits.slots.as_mut().is_some_and(|slots| !slots.hold_for(running + 1))
        {
            Room::Contended
        } else {
            Room::Free
        }
    }

    pub fn return_spare_slots(&mut self) {
        if let Some(slots) = &mut self.limits.slots {
            slots.hold_for(self.running.len());
        }
    }

    pub fn expected_peak_kb(&self, recorded: Option<u32>, family: Family) -> u64 {
        let typical = || self.peaks.get(&family).map_or(0, |(sum, count)| sum / count);
        recorded.filter(|&peak| peak > 0).map_or_else(typical, u64::from)
    }

    pub fn has_memory_for(&self, peak_kb: u64) -> bool {
        self.running.is_empty()
            || self.limits.memory_kb.is_none_or(|limit| self.reserved_kb + peak_kb <= limit)
    }

    pub fn admit(&mut self, action: ActionId, peak_kb: u64) {
        self.running.insert(action, peak_kb);
        self.reserved_kb += peak_kb;
    }

    /// Returns whether it had been admitted.
    pub fn withdraw(&mut self, action: ActionId) -> bool {
        self.running.remove(&action).map(|peak_kb| self.reserved_kb -= peak_kb).is_some()
    }

    /// Returns the peak that is worth recording.
    pub fn release(&mut self, action: ActionId, family: Family, peak_kb: u32) -> u32 {
        if !self.withdraw(action) {
            return 0;
        }
        let peak_kb =
            if u64::from(peak_kb) > self.own_peak_kb + self.own_peak_kb / 2 { peak_kb } else { 0 };
        let (sum, count) = self.peaks.entry(family).or_default();
        *sum += u64::from(peak_kb);
        *count += 1;
        peak_kb
    }
}
