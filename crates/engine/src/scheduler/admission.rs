//! Whether one more job may start. One job always may, so no limit can stall a build.

use foldhash::HashMap;
use hone_graph::{ActionId, FileId, Kind, LabelId};
use hone_os::{JobSlots, machine};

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Free,
    /// No job may start until one of this build ends.
    Full,
    /// As `Full`, but a smaller job may fit.
    OutOfMemory,
    /// Other processes hold the job slots or load the machine, so the scheduler has to poll.
    Contended,
}

/// What a job needs.
#[derive(Clone, Copy)]
pub struct Demand {
    /// Zero if there is no record.
    pub recorded_peak_kb: u32,
    pub family: Family,
    /// Its one explicit input. A job that follows another with the same may find its work done.
    pub source: Option<FileId>,
}

/// Actions that are likely to need the same memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Family {
    Rule(LabelId),
    Stage(Kind),
}

pub struct Admission {
    limits: Limits,
    /// The memory that is reserved for each running job.
    running: HashMap<ActionId, (u64, Family)>,
    reserved_kb: u64,
    /// The sum and count of the peaks seen in this build, for actions that have no record.
    peaks: HashMap<Family, (u64, u64)>,
    /// Peaks up to this are hone's own, inherited by the child before it ran its program.
    own_peak_kb: u64,
}

impl Admission {
    pub fn new(limits: Limits) -> Self {
        let own_peak_kb = limits.memory_kb.and_then(|_| machine::own_peak_kb()).unwrap_or(0);
        let (running, reserved_kb, peaks) = Default::default();
        Self { limits, running, reserved_kb, peaks, own_peak_kb }
    }

    pub fn jobs(&self) -> usize {
        self.limits.jobs
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.running.len() >= self.limits.jobs
    }

    /// Takes a job slot if there is room. `return_spare_slots` gives it back if no job starts.
    pub fn room_for(&mut self, demand: Demand) -> Room {
        let is_loaded = |limit: f64| machine::load().is_some_and(|load| load + 1.0 > limit);
        let jobs = self.running.len() + 1;
        if self.is_idle() {
            Room::Free
        } else if self.is_full() {
            Room::Full
        } else if self
            .limits
            .memory_kb
            .is_some_and(|it| self.reserved_kb + self.peak_kb(demand) > it)
        {
            Room::OutOfMemory
        } else if self.limits.load.is_some_and(is_loaded)
            || self.limits.slots.as_mut().is_some_and(|it| !it.hold_for(jobs))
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

    pub fn admit(&mut self, action: ActionId, demand: Demand) {
        let peak_kb = self.peak_kb(demand);
        self.running.insert(action, (peak_kb, demand.family));
        self.reserved_kb += peak_kb;
    }

    /// Takes the peak that the job had, and returns the peak that is worth recording.
    pub fn release(&mut self, action: ActionId, peak_kb: u32) -> u32 {
        let Some((reserved_kb, family)) = self.running.remove(&action) else { return 0 };
        self.reserved_kb -= reserved_kb;
        let peak_kb = if u64::from(peak_kb) > self.own_peak_kb * 3 / 2 { peak_kb } else { 0 };
        let (sum, count) = self.peaks.entry(family).or_default();
        (*sum, *count) = (*sum + u64::from(peak_kb), *count + 1);
        peak_kb
    }

    fn peak_kb(&self, demand: Demand) -> u64 {
        match demand.recorded_peak_kb {
            0 => self.peaks.get(&demand.family).map_or(0, |(sum, count)| sum / count),
            recorded => recorded.into(),
        }
    }
}
