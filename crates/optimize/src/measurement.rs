//! Times the variants in paired rounds, beside the baseline and a second run of it as a control.

use crate::memo::{Memos, Recalled};
use crate::statistics::{MIN_EFFECT, Speedup, Verdict};
use crate::workload::{Conditions, Runner, Workload};
use crate::{Built, Timing};
use anyhow::{Result, anyhow, bail};
use hone_base::Digest;
use hone_os::machine::pin_this_thread;
use hone_os::{Exit, LocalRunner};
use serde::{Deserialize, Serialize};
use std::thread;
use std::time::Instant;

/// The baseline and the control come before the variants.
pub const FIRST_VARIANT: usize = 2;
/// Unless the user chooses, the result is looked at after this many rounds each time.
const BATCH: usize = 10;
const MAX_ROUNDS: usize = 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct Rounds {
    pub timing: Timing,
    /// For each candidate, its seconds in each round.
    pub seconds: Vec<Vec<f64>>,
    /// How each candidate failed, if it did. A failed candidate is not run again.
    pub faults: Vec<Option<String>>,
}

pub struct Measurement<'a> {
    pub candidates: Vec<&'a Built>,
    pub workloads: Vec<&'a Workload>,
    pub runner: &'a Runner,
    pub rounds: Option<usize>,
    /// How many of the last candidates cannot be delivered.
    pub offers: usize,
}

impl Rounds {
    fn new(timing: Timing, candidates: usize) -> Self {
        Self { timing, seconds: vec![Vec::new(); candidates], faults: vec![None; candidates] }
    }

    pub fn count(&self) -> usize {
        self.seconds[0].len()
    }

    pub fn speedup(&self, candidate: usize) -> Speedup {
        Speedup::of(&self.seconds[0], &self.seconds[candidate])
    }

    /// Whether more rounds could hardly change what is delivered.
    fn is_settled(&self, offers: usize) -> bool {
        let sound =
            (FIRST_VARIANT..self.faults.len() - offers).filter(|&it| self.faults[it].is_none());
        let judged: Vec<_> = sound
            .map(|it| (it, self.speedup(it), self.speedup(it).verdict(self.speedup(1))))
            .collect();
        match judged.iter().max_by(|a, b| a.1.estimate.total_cmp(&b.1.estimate)) {
            Some(&(leader, best, Verdict::Faster)) => {
                let lead = |other: usize| Speedup::of(&self.seconds[other], &self.seconds[leader]);
                (best.high / best.low < 1.06 || best.low > 1.5)
                    && judged.iter().all(|it| lead(it.0).low * MIN_EFFECT > 1.0)
            }
            _ => judged.iter().all(|it| it.2 != Verdict::Unclear),
        }
    }
}

impl Measurement<'_> {
    /// Each round is saved as it ends, so that an interrupted measurement resumes where it stopped.
    pub fn take(
        &self,
        timing: Timing,
        memos: &Memos,
        key: Digest,
        inform: &mut dyn FnMut(&str),
    ) -> Result<Recalled<Rounds>> {
        let value = Rounds::new(timing, self.candidates.len());
        let fresh = Recalled { value, seconds: 0.0, is_reused: false };
        let mut kept = memos.recall("measurement", key).unwrap_or(fresh);
        while !self.is_finished(&kept.value) {
            let (started, mut rounds) = (Instant::now(), kept.value);
            if rounds.count() % BATCH == 0 || kept.is_reused {
                let how = match rounds.timing {
                    Timing::Together => "together on one core",
                    _ => "in turn",
                };
                let (count, round) = (self.candidates.len(), rounds.count() + 1);
                inform(&format!("measuring {count} programs {how}, from round {round}"));
            }
            if let Some(fault) = self.add_round(&mut rounds)? {
                if rounds.timing != Timing::Together {
                    bail!(
                        "the baseline is not steady: in a later run, {fault}\nhint: give a steady command with --verify, or use --compare status"
                    );
                }
                inform("the programs disturb each other when they run together");
                rounds = Rounds::new(Timing::InTurn, self.candidates.len());
            }
            let seconds = kept.seconds + started.elapsed().as_secs_f64();
            kept = memos.keep("measurement", key, rounds, seconds)?;
        }
        Ok(kept)
    }

    fn is_finished(&self, rounds: &Rounds) -> bool {
        let done = rounds.count();
        match self.rounds {
            Some(wanted) => done >= wanted,
            None => {
                done >= MAX_ROUNDS
                    || (done > 0 && done.is_multiple_of(BATCH) && rounds.is_settled(self.offers))
            }
        }
    }

    /// Returns a fault for which no variant can be blamed.
    fn add_round(&self, rounds: &mut Rounds) -> Result<Option<String>> {
        let mut order: Vec<_> =
            (0..self.candidates.len()).filter(|&it| rounds.faults[it].is_none()).collect();
        // Rotate and reverse the order, so that a drift in the machine's speed favours no
        // candidate.
        let shift = rounds.count() / 2 % order.len();
        order.rotate_left(shift);
        if rounds.count() % 2 == 1 {
            order.reverse();
        }
        let (mut totals, is_together) =
            (vec![0.0; self.candidates.len()], rounds.timing == Timing::Together);
        for workload in &self.workloads {
            for (&candidate, (exit, fault)) in
                order.iter().zip(self.run_all(workload, &order, is_together)?)
            {
                match fault {
                    Some(fault) if is_together || candidate < FIRST_VARIANT => {
                        return Ok(Some(fault));
                    }
                    Some(fault) => rounds.faults[candidate] = Some(fault),
                    None if rounds.timing == Timing::InTurn => {
                        totals[candidate] += exit.wall.as_secs_f64()
                    }
                    None => totals[candidate] += exit.cpu.as_secs_f64(),
                }
            }
        }
        order.into_iter().for_each(|it| rounds.seconds[it].push(totals[it]));
        Ok(None)
    }

    /// Returns the times of each, and any fault.
    fn run_all(
        &self,
        workload: &Workload,
        order: &[usize],
        is_together: bool,
    ) -> Result<Vec<(Exit, Option<String>)>> {
        let processes = &LocalRunner::default();
        let _watch = processes.stop_on_signal()?;
        let limit = workload.limit(self.runner, if is_together { order.len() as u32 } else { 1 });
        let run = |&lane: &usize| {
            let (work, built) = (&workload.work, self.candidates[lane]);
            let conditions = Conditions { lane, limit, is_timed: true, ..Conditions::default() };
            let run = self.runner.run_with(processes, work, built, conditions)?;
            let fault = workload.fault(&run);
            Ok((run.exit, fault))
        };
        if !is_together {
            return order.iter().map(run).collect();
        }
        thread::scope(|scope| {
            let pinned = |lane| match pin_this_thread() {
                true => run(lane),
                false => bail!("cannot keep the programs on one core\nhint: use --timing in-turn"),
            };
            let threads: Vec<_> =
                order.iter().map(|lane| scope.spawn(move || pinned(lane))).collect();
            threads
                .into_iter()
                .map(|it| it.join().map_err(|_| anyhow!("a measuring thread failed"))?)
                .collect()
        })
    }
}
