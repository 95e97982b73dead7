//! The variant of each stage, and the training that it needs. Each builds on the last sound one.

use super::{KeyedBuild, Pipeline, Plan};
use crate::bolt::{self, Step, Task};
use crate::delivery::binaries_of;
use crate::memo::digest_files;
use crate::profile::ProfileFiles;
use crate::samples::Recording;
use crate::statistics::Verdict;
use crate::training::{self, COUNTS, Trainer};
use crate::workload::Workload;
use crate::{Request, Stage};
use anyhow::{Context, Result};
use hone_base::{Digest, KeyBuilder};
use hone_project::Lto;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const MAX_NAMED: usize = 5;

/// The instrumented build, and the profile of all training.
pub(super) struct Training {
    pub instrumented: KeyedBuild,
    pub profile: PathBuf,
}

impl Plan {
    pub(super) fn then(&self, stage: Stage, name: &str) -> Self {
        let name = if self.name.is_empty() { name.into() } else { format!("{}+{name}", self.name) };
        Self { name, stage: Some(stage), ..self.clone() }
    }

    pub(super) fn is_offer(&self, request: &Request) -> bool {
        self.stage.is_some_and(|it| !request.stages.contains(&it))
    }

    fn with(self, profiles: ProfileFiles) -> Self {
        Self { profiles: ProfileFiles { runtime: self.profiles.runtime, ..profiles }, ..self }
    }
}

impl Pipeline<'_> {
    /// `obstacle` is why BOLT cannot apply.
    pub(super) fn make_variants(&mut self, obstacle: Option<String>) -> Result<Option<Training>> {
        let request = self.request;
        let wants = |stage| request.stages.contains(&stage);
        let mut base = Plan::default();
        if wants(Stage::Lto) {
            let plan = Plan { is_thin: true, ..base.then(Stage::Lto, "lto") };
            match self.baseline.built.configuration.lto {
                Some(Lto::Thin) => {
                    self.add_absent(plan, Verdict::Skipped, "the baseline has ThinLTO".into())
                }
                Some(Lto::Off) => {
                    self.add_absent(plan, Verdict::Skipped, "--lto off was given".into())
                }
                None => base = if self.add_variant(plan.clone())? { plan } else { base },
            }
        }
        for stage in [Stage::Allocator, Stage::StaticCxx].into_iter().filter(|&it| wants(it)) {
            base = self.add_runtime(base, stage)?;
        }
        if let Some(recording) = request.recording.as_ref().filter(|_| wants(Stage::Pgo)) {
            self.add_sampled(base.then(Stage::Pgo, "sample-pgo"), recording)?;
        }
        let counted = [Stage::Pgo, Stage::CsPgo]
            .into_iter()
            .filter(|&it| wants(it) && !request.train.is_empty());
        let training = self.add_counted(counted.map(|it| base.then(it, it.name())).collect())?;
        if wants(Stage::Bolt) {
            // A recording is of the baseline's code, and fits no other.
            let sound =
                self.variants.iter().rfind(|it| it.fault.is_none() && !request.train.is_empty());
            let plan =
                sound.map(|it| it.plan.clone()).unwrap_or_default().then(Stage::Bolt, "bolt");
            match obstacle {
                Some(reason) => self.add_absent(plan, Verdict::Skipped, reason),
                None => self.add_rewritten(plan)?,
            }
        }
        Ok(training)
    }

    pub(super) fn skip(&mut self, plan: Plan, reason: String) {
        self.log.warn(format!("{} is skipped: {reason}", plan.name));
        self.add_absent(plan, Verdict::Skipped, reason);
    }

    fn add_counted(&mut self, plans: Vec<Plan>) -> Result<Option<Training>> {
        if plans.is_empty() {
            return Ok(None);
        } else if let Err(error) = self.tools.check_counting() {
            plans.into_iter().for_each(|it| self.skip(it, error.to_string()));
            return Ok(None);
        }
        let instrumented =
            self.build("instrumented", false, &self.request.plain_tuning().counting())?;
        let profile = self.train("train", &instrumented, None)?;
        let using = |profile: &Path| ProfileFiles {
            counts: Some(profile.into()),
            ..ProfileFiles::default()
        };
        for plan in plans {
            let mut in_context = || {
                let tuning = self.tuning(&using(&profile))?.counting_in_context();
                let made =
                    self.build(&format!("{}-instrumented", plan.name), plan.is_thin, &tuning)?;
                self.train("train in context", &made, Some(&profile))
            };
            match if plan.stage == Some(Stage::CsPgo) { in_context() } else { Ok(profile.clone()) }
            {
                Ok(profile) => drop(self.add_variant(plan.with(using(&profile)))?),
                Err(error) => self.add_failure(plan, error)?,
            }
        }
        Ok(Some(Training { instrumented, profile }))
    }

    /// Returns the profile of all training commands, merged with `first`, the profile that this
    /// build was compiled with, if any.
    fn train(&mut self, step: &str, made: &KeyedBuild, first: Option<&Path>) -> Result<PathBuf> {
        let workloads = self.workloads.training().collect();
        self.count(step, made, workloads, first.is_none(), first)
    }

    pub(super) fn count(
        &mut self,
        step: &str,
        made: &KeyedBuild,
        workloads: Vec<&Workload>,
        wants_values: bool,
        first: Option<&Path>,
    ) -> Result<PathBuf> {
        let trainer = Trainer { tools: self.tools, runner: self.runner, built: &made.built };
        let mut profiles: Vec<_> = first.map(Path::to_owned).into_iter().collect();
        for workload in workloads {
            let text = workload.work.text();
            let (slot, key) = (format!("{step} {text}"), key_of(made, workload));
            let counted = self.memos.files(&slot, key, |directory| {
                self.log.host.inform(&format!("{step}: {text}"));
                trainer.count(&workload.work, wants_values, directory)
            })?;
            let (directory, warnings) = self.log.note(step, counted);
            warnings.into_iter().for_each(|it| self.log.warn(it));
            profiles.push(directory.join(COUNTS));
        }
        let merge =
            |directory: &Path| training::merge(self.tools, &profiles, &directory.join(COUNTS));
        let merged = self.memos.files(step, digest_files("merge", &profiles), merge)?;
        Ok(self.log.note(step, merged).0.join(COUNTS))
    }

    fn add_sampled(&mut self, plan: Plan, recording: &Path) -> Result<()> {
        let (binaries, step) = (binaries_of(&self.baseline.built)?, "read the recording");
        let convert = |directory: &Path| {
            Recording::read(recording, &binaries, self.request.facts.environment())?
                .write_for_clang(self.tools, &directory.join("samples"))
        };
        let converted = self.memos.files(step, recording_key(recording, &binaries), convert)?;
        match self.log.note(step, converted) {
            (_, Err(reason)) => self.skip(plan, reason),
            (directory, Ok(())) => {
                let samples = Some(directory.join("samples"));
                self.add_variant(plan.with(ProfileFiles { samples, ..ProfileFiles::default() }))?;
            }
        }
        Ok(())
    }

    fn add_rewritten(&mut self, mut plan: Plan) -> Result<()> {
        let binaries = binaries_of(&self.baseline.built)?;
        let traced = match self.request.recording.as_ref().filter(|_| self.request.train.is_empty())
        {
            Some(file) => self.trace_recording(file, &binaries),
            None => self.trace(&plan, &binaries),
        };
        let directory = match traced {
            Ok(directory) => directory,
            Err(error) => return self.add_failure(plan, error),
        };
        let profiles = binaries
            .into_iter()
            .enumerate()
            .map(|(index, it)| (it, directory.join(index.to_string())));
        plan.profiles.bolt = profiles.filter(|it| it.1.exists()).collect::<BTreeMap<_, _>>();
        if plan.profiles.bolt.is_empty() {
            let reason = "training left BOLT no profile, as happens when a program ends by `_exit`, `exec` or a signal";
            self.skip(plan, reason.into());
            return Ok(());
        }
        self.add_variant(plan).map(drop)
    }

    /// Returns a directory with a profile for each binary that ran, named by its index.
    fn trace(&mut self, plan: &Plan, binaries: &[PathBuf]) -> Result<PathBuf> {
        let (mut tuning, step) = (self.tuning(&plan.profiles)?, "train for BOLT");
        let raw: Vec<_> = (0..binaries.len())
            .map(|it| self.request.directory.join(format!("bolt-profiles/{it}")))
            .collect();
        for (binary, directory) in binaries.iter().zip(&raw) {
            // The build itself may run the program.
            fs::create_dir_all(directory)?;
            tuning = tuning
                .rewriting(binary, Step { tools: self.tools, task: Task::Instrument(directory) })?;
        }
        let made = self.build(&format!("{}-instrumented", plan.name), plan.is_thin, &tuning)?;
        let (trainer, mut parts) =
            (Trainer { tools: self.tools, runner: self.runner, built: &made.built }, Vec::new());
        for workload in self.workloads.training() {
            let text = workload.work.text();
            let (slot, key) = (format!("{step} {text}"), key_of(&made, workload));
            let traced = self.memos.files(&slot, key, |directory| {
                self.log.host.inform(&format!("{step}: {text}"));
                trainer.trace(&workload.work, &raw, directory)
            })?;
            parts.push(self.log.note(step, traced).0);
        }
        let of_binary = |index: usize| {
            parts.iter().map(move |it| it.join(index.to_string())).filter(|it| it.exists())
        };
        let merge = |directory: &Path| {
            let lists =
                (0..binaries.len()).map(|index| (index, of_binary(index).collect::<Vec<_>>()));
            let mut lists = lists.filter(|it| !it.1.is_empty());
            lists.try_for_each(|(index, list)| {
                training::merge_traces(self.tools, &list, &directory.join(index.to_string()))
            })
        };
        let key = digest_files("merge", (0..binaries.len()).flat_map(of_binary));
        let merged = self.memos.files(step, key, merge)?;
        let directory = self.log.note(step, merged).0;
        for (index, binary) in binaries.iter().enumerate() {
            let profile = fs::read_to_string(directory.join(index.to_string())).unwrap_or_default();
            let mut names = bolt::skipped_functions(&made.built.directory, binary, &profile);
            let more =
                (names.len() > MAX_NAMED).then(|| format!("{} more", names.len() - MAX_NAMED));
            names.truncate(MAX_NAMED);
            let names: Vec<_> = self.tools.demangle(names).into_iter().chain(more).collect();
            if !names.is_empty() {
                self.log.warn(format!(
                    "BOLT leaves some of {} as it is, since it cannot follow the computed jumps of {}",
                    binary.display(),
                    names.join(", ")
                ));
            }
        }
        Ok(directory)
    }

    fn trace_recording(&mut self, file: &Path, binaries: &[PathBuf]) -> Result<PathBuf> {
        let convert = |directory: &Path| {
            let recording = Recording::read(file, binaries, self.request.facts.environment())?;
            for (index, binary) in binaries.iter().enumerate() {
                let profile = directory.join(index.to_string());
                recording.write_for_bolt(self.tools, file, binary, &profile)?;
            }
            Ok(())
        };
        let converted =
            self.memos.files("recording for BOLT", recording_key(file, binaries), convert);
        Ok(self.log.note("read the recording", converted.context("cannot use the recording")?).0)
    }
}

pub(super) fn key_of(made: &KeyedBuild, workload: &Workload) -> Digest {
    KeyBuilder::new("training").with(made.key).with(workload.identity).finish()
}

fn recording_key(recording: &Path, binaries: &[PathBuf]) -> Digest {
    let names: String = binaries.iter().map(|it| format!("\0{}", it.display())).collect();
    digest_files(&format!("recording of{names}"), [recording])
}
