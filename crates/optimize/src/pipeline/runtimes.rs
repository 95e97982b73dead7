//! The variants that link another allocator or the C++ library itself. They change what the program
//! needs or holds, so unless they are asked for they are only offered: measured, and not delivered.

use super::stages::key_of;
use super::{Pipeline, Plan};
use crate::delivery::binaries_of;
use crate::samples::{self, Recording};
use crate::time_spent::{FREQUENCY, Place, TimeSpent};
use crate::workload::Conditions;
use crate::{Interrupted, Stage, runtime};
use anyhow::{Result, bail};
use hone_base::KeyBuilder;
use std::ffi::OsString;
use std::path::Path;

impl Pipeline<'_> {
    /// Returns the plan for later variants to build on.
    pub(super) fn add_runtime(&mut self, base: Plan, stage: Stage) -> Result<Plan> {
        let built = &self.baseline.built;
        let mut plan = base.then(stage, stage.name());
        let prepared = match stage {
            Stage::Allocator => runtime::allocator_for(built).map(|name| {
                plan = base.then(stage, name);
                plan.profiles.runtime.allocator = Some(name.into());
            }),
            _ => runtime::check_static_cxx(built).map(|()| plan.profiles.runtime.static_cxx = true),
        };
        if let Err(obstacle) = prepared {
            self.skip(plan, obstacle.to_string());
            return Ok(base);
        }
        Ok(if self.add_variant(plan.clone())? { plan } else { base })
    }

    pub(super) fn make_offers(&mut self, time_spent: Option<&TimeSpent>) -> Result<()> {
        let last = self.variants.iter().rfind(|it| it.fault.is_none());
        let mut base = last.map(|it| it.plan.clone()).unwrap_or_default();
        for (place, stage) in
            [(Place::Allocator, Stage::Allocator), (Place::CxxLibrary, Stage::StaticCxx)]
        {
            if time_spent.is_some_and(|it| it.is_notable(place))
                && !self.request.stages.contains(&stage)
            {
                base = self.add_runtime(base, stage)?;
            }
        }
        Ok(())
    }

    /// Samples the measured work with the last sound variant. `None` where perf is missing or not allowed.
    pub(super) fn find_time_spent(&mut self) -> Result<Option<TimeSpent>> {
        let (environment, step) = (self.request.facts.environment(), "find where the time goes");
        let last = self.variants.iter().rfind(|it| it.fault.is_none());
        let made = last.and_then(|it| it.made.as_ref()).unwrap_or(self.baseline);
        let workloads = || self.workloads.measuring();
        let key = workloads().fold(KeyBuilder::new(step), |key, it| key.with(key_of(made, it)));
        let sample = |directory: &Path| {
            let (mut spent, file) = (TimeSpent::default(), directory.join("perf.data"));
            let options = format!("record -q -N -B -e cpu-clock:u -F {FREQUENCY} -o");
            let mut wrapper: Vec<OsString> = vec![samples::perf(environment)?.into()];
            wrapper.extend(
                options.split(' ').map(Into::into).chain([file.clone().into(), "--".into()]),
            );
            for workload in workloads() {
                let conditions = Conditions {
                    limit: self.runner.limit,
                    wrapper: &wrapper,
                    ..Conditions::default()
                };
                let run = self.runner.run_alone(&workload.work, &made.built, conditions)?;
                if let Some(failure) = run.failure() {
                    bail!("under perf, `{}` {failure}", workload.work.text());
                }
                // In a run of its own, since perf's system time would count too.
                let plain =
                    self.runner.run(&workload.work, &made.built, None, self.runner.limit)?;
                spent.add(
                    &Recording::read_all(&file, environment)?,
                    &binaries_of(&made.built)?,
                    plain.exit.system,
                );
                std::fs::remove_file(&file)?;
            }
            Ok(spent)
        };
        match self.memos.files(step, key.finish(), sample) {
            Ok(found) => Ok(Some(self.log.note(step, found).1)),
            Err(error) if error.is::<Interrupted>() => Err(error),
            Err(error) => {
                self.log.host.inform(&format!("cannot tell where the time goes: {error:#}"));
                Ok(None)
            }
        }
    }
}
