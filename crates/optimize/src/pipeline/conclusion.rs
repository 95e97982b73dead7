//! Measures the sound variants, delivers one, and reports.

use super::stages::Training;
use super::{Pipeline, Plan, Variant};
use crate::counts::{Counts, split_name};
use crate::delivery::{binaries_of, deliver};
use crate::elf::Binary;
use crate::measurement::{FIRST_VARIANT, Measurement, Rounds};
use crate::profile::{Manifest, Settings};
use crate::report::{self, Coverage, Delivered, Function, Measured, Row, Spent};
use crate::staleness::Functions;
use crate::statistics::{CONFIDENCE, Speedup, Verdict, median};
use crate::time_spent::TimeSpent;
use crate::{Interrupted, Profile, Report, Timing};
use anyhow::Result;
use hone_base::{Digest, KeyBuilder};
use std::path::PathBuf;

const NOISY: &str =
    "noise hides any difference; more --rounds, longer work or a quieter machine may show one";
const PREFERRED: &str = "it was preferred, and was not found to be wrong or slower";
const MAX_FUNCTIONS: usize = 20;
/// Starting a process takes a noticeable part of anything shorter.
const MIN_SECONDS: f64 = 0.05;

impl Pipeline<'_> {
    pub(super) fn conclude(
        mut self,
        training: Option<Training>,
        time_spent: Option<TimeSpent>,
    ) -> Result<Report> {
        let request = self.request;
        let rounds = self.measure()?;
        let plan = Plan { name: "baseline".into(), ..Plan::default() };
        let made = Some(self.baseline.clone());
        self.variants.insert(0, Variant { plan, made, fault: None, only_computes: true });
        let rows = self.rows(rounds.as_ref())?;
        let (chosen, reason) = self.choose(&rows);
        if let Some(name) = self.variants[chosen].plan.profiles.runtime.allocator.clone() {
            self.log.host.inform(&format!("the program needs lib{name} wherever it runs"));
        }
        let counts =
            training.as_ref().map(|it| Counts::read(self.tools, &it.profile)).transpose()?;
        let trained = training.as_ref().zip(counts.as_ref());
        let coverage = trained.map(|(it, counts)| self.coverage(it, counts)).transpose()?;

        let Variant { plan, made, .. } = &self.variants[chosen];
        let built = &made.as_ref().unwrap_or(self.baseline).built;
        let counted = trained.map(|(it, counts)| (&it.instrumented.built, counts));
        let functions = Functions::of(built, counted.filter(|_| plan.profiles.counts.is_some()))?;
        let digest = |it: PathBuf| {
            anyhow::Ok((it.clone(), Digest::of_file(&built.directory.join(it))?.to_string()))
        };
        let manifest = Manifest {
            target: request.target.clone(),
            program: built.layout.program.clone(),
            variant: plan.name.clone(),
            llvm: self.tools.version(),
            portable: request.is_portable,
            from_top: !request.is_portable,
            configuration: Settings::of(&built.configuration, &request.source),
            profiles: plan.profiles.clone(),
            binaries: binaries_of(built)?.into_iter().map(digest).collect::<Result<_>>()?,
            ..Manifest::default()
        };
        Profile::save(&request.profile, manifest, serde_json::to_vec(&functions)?)?;
        let text = |path: &PathBuf| path.display().to_string();
        let delivered = Delivered {
            variant: plan.name.clone(),
            reason,
            file: text(&request.output),
            libraries: deliver(built, &request.output)?.iter().map(text).collect(),
            profile: text(&request.profile),
        };
        let measurement = rounds.map(|rounds| Measured {
            commands: self.workloads.measuring().map(|it| it.work.text().into()).collect(),
            on_training_workload: self.workloads.measured_and_trained().is_some(),
            timing: rounds.timing,
            rounds: rounds.count(),
            confidence: CONFIDENCE,
            control: rounds.speedup(1),
        });
        Ok(Report {
            format: report::FORMAT,
            target: request.target.clone(),
            llvm: self.tools.version(),
            training: self.workloads.training().map(|it| it.work.text().into()).collect(),
            delivered,
            measurement,
            variants: rows,
            costs: self.log.costs,
            coverage,
            time_spent: time_spent.map(|it| {
                it.shares().into_iter().map(|(place, share)| Spent { place, share }).collect()
            }),
            warnings: self.log.warnings,
        })
    }

    /// `None` if there is no variant to measure.
    fn measure(&mut self) -> Result<Option<Rounds>> {
        let sound: Vec<_> = self.variants.iter().filter(|it| it.fault.is_none()).collect();
        if sound.is_empty() {
            return Ok(None);
        }
        let mut candidates = vec![self.baseline; FIRST_VARIANT];
        candidates.extend(sound.iter().filter_map(|it| it.made.as_ref()));
        let offers = sound.iter().filter(|it| it.plan.is_offer(self.request)).count();
        let workloads: Vec<_> = self.workloads.measuring().collect();
        let fits = |peak_kb| {
            hone_os::machine::available_memory_kb()
                .is_none_or(|it| peak_kb * candidates.len() as u64 <= it / 2)
        };
        let only_computes = sound.iter().all(|it| it.only_computes)
            && workloads.iter().all(|it| it.reference.only_computes);
        let can_share =
            workloads.iter().all(|it| !it.reference.writes && fits(it.reference.peak_kb));
        let timing = self.request.timing.unwrap_or(match (only_computes, can_share) {
            (true, true) => Timing::Together,
            (true, false) => Timing::InTurnByCpu,
            (false, _) => Timing::InTurn,
        });

        let key = KeyBuilder::new("measurement").with(serde_json::to_vec(&self.request.timing)?);
        let key = candidates.iter().fold(key, |key, it| key.with(it.key));
        let key = workloads
            .iter()
            .fold(key, |key, it| key.with(it.identity).with([u8::from(it.compares_output)]))
            .finish();
        let candidates = candidates.iter().map(|it| &it.built).collect();
        let measurement = Measurement {
            candidates,
            workloads,
            runner: self.runner,
            rounds: self.request.rounds,
            offers,
        };
        let taken =
            measurement.take(timing, self.memos, key, &mut |it| self.log.host.inform(it))?;
        let rounds = self.log.note("measure", taken);
        let seconds = median(&rounds.seconds[0]);
        if seconds < MIN_SECONDS {
            self.log.warn(format!("the measured work takes only {:.0} ms, so starting it hides any gain; give it more to do", seconds * 1e3));
        }
        Ok(Some(rounds))
    }

    fn rows(&mut self, rounds: Option<&Rounds>) -> Result<Vec<Row>> {
        let (mut rows, mut candidates) = (Vec::new(), [0].into_iter().chain(FIRST_VARIANT..));
        for Variant { plan, made, fault, .. } in &self.variants {
            let (verdict, reason) =
                fault.clone().map_or((Verdict::Baseline, None), |it| (it.0, Some(it.1)));
            let mut row = Row {
                name: plan.name.clone(),
                stage: plan.stage,
                verdict,
                reason,
                speedup: None,
                added: None,
                is_offer: plan.is_offer(self.request),
                median_seconds: None,
                seconds: Vec::new(),
                size: None,
                code_size: None,
                program: None,
            };
            if let Some(built) = made.as_ref().map(|it| &it.built) {
                let read = |it: &PathBuf| Binary::read(&built.directory.join(it));
                let files: Vec<_> = binaries_of(built)?.iter().map(read).collect::<Result<_>>()?;
                row.size = Some(files.iter().map(|it| it.0.len() as u64).sum());
                row.code_size = Some(files.iter().map(Binary::code_size).sum());
                row.program = Some(built.program().display().to_string());
            }
            if let Some((rounds, candidate)) =
                rounds.filter(|_| fault.is_none()).and_then(|it| Some((it, candidates.next()?)))
            {
                if let Some(fault) = &rounds.faults[candidate] {
                    self.log.warn(format!(
                        "{} went wrong in a later run, and is not delivered: {fault}",
                        plan.name
                    ));
                    (row.verdict, row.reason) = (Verdict::Wrong, Some(fault.clone()));
                } else {
                    row.seconds = rounds.seconds[candidate].clone();
                    row.median_seconds = Some(median(&row.seconds));
                    row.speedup = (candidate > 0).then(|| rounds.speedup(candidate));
                    let before = rows.iter().rfind(|it: &&Row| !it.seconds.is_empty());
                    row.added = before.map(|it| Speedup::of(&it.seconds, &row.seconds));
                    row.verdict =
                        row.speedup.map_or(Verdict::Baseline, |it| it.verdict(rounds.speedup(1)));
                }
            }
            rows.push(row);
        }
        Ok(rows)
    }

    /// The index of the variant to deliver, and why.
    fn choose(&mut self, rows: &[Row]) -> (usize, String) {
        let estimate = |row: &Row| row.speedup.map_or(1.0, |it| it.estimate);
        if let Some(stage) = self.request.preferred {
            let is_fit = |row: &Row| {
                matches!(row.verdict, Verdict::Faster | Verdict::Same | Verdict::Unclear)
            };
            match rows.iter().rposition(|it| it.stage == Some(stage) && is_fit(it)) {
                Some(index) => return (index, PREFERRED.into()),
                None => self.log.warn(format!(
                    "the stage {} was preferred, but gave nothing fit to deliver",
                    stage.name()
                )),
            }
        }
        let faster =
            rows.iter().enumerate().filter(|it| it.1.verdict == Verdict::Faster && !it.1.is_offer);
        // Round by round against each other, which leaves out the baseline's own noise.
        let beats = |new: &Row, old: &Row| Speedup::of(&old.seconds, &new.seconds).estimate > 1.0;
        match faster.reduce(|best, next| if beats(next.1, best.1) { next } else { best }) {
            Some((index, row)) => {
                (index, format!("it is {:.2} times as fast as the baseline", estimate(row)))
            }
            None if rows.iter().any(|it| it.verdict == Verdict::Unclear && !it.is_offer) => {
                (0, NOISY.into())
            }
            None => (0, "no variant is both right and faster".into()),
        }
    }

    /// Runs the measuring work with the instrumented program, to see what training missed.
    fn coverage(&mut self, training: &Training, trained: &Counts) -> Result<Coverage> {
        let (mut measured, workloads) = (None, self.workloads);
        if workloads.measure.iter().any(|it| !workloads.train.contains(it)) {
            let (step, measuring) = ("find what training missed", workloads.measuring().collect());
            match self.count(step, &training.instrumented, measuring, false, None) {
                Ok(profile) => measured = Some(Counts::read(self.tools, &profile)?),
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) => self.log.warn(format!("cannot tell what training missed: {error:#}")),
            }
        }
        let describe =
            |found: Vec<(&String, f64, Option<bool>)>| {
                let names =
                    self.tools.demangle(found.iter().map(|it| split_name(it.0).0.into()).collect());
                let function = |(name, (full, share, whole)): (String, (&String, f64, _))| {
                    Function { name, file: split_name(full).1.map(Into::into), share, whole }
                };
                names.into_iter().zip(found).map(function).collect()
            };
        let total = trained.total();
        let mut hottest: Vec<_> =
            trained.0.keys().map(|it| (&it.0, trained.weight(it) / total, None)).collect();
        hottest.sort_by(|a, b| b.1.total_cmp(&a.1));
        hottest.truncate(MAX_FUNCTIONS);
        let missed = measured.as_ref().map(|it| it.missed_by(trained));
        let heaviest = missed.iter().flatten().take(MAX_FUNCTIONS);
        let heaviest = heaviest.map(|it| (&it.function.0, it.share, Some(it.is_whole))).collect();
        Ok(Coverage {
            hottest: describe(hottest),
            missed_share: missed.as_ref().map(|it| it.iter().fold(0.0, |sum, it| sum + it.share)),
            missed: describe(heaviest),
        })
    }
}
