//! Runs Make within hone's job slots, and gathers what its launchers have recorded.

use crate::{Parallelism, RECORD, Reporter, Settings};
use anyhow::{Context, Result};
use hone_base::layout::{self, state_file};
use hone_base::{Digest, OrCannot, Stamp, Streams, publish_if_changed};
use hone_optimize::Tuning;
use hone_os::{DirectoryLock, Exit, JobSlots, LocalRunner, Runner, Signal, SignalWatch};
use hone_project::make::{CommandLog, MakePlan, backdate_binaries};
use hone_report::{Counts, History, Parts};
use std::fs;
use std::process::Command;

/// The file to which launchers append their parts of the build's record.
pub(crate) const PARTS: &str = ".hone/record-parts";
/// The variable with the `MAKEFLAGS` by which any launcher can reach the job slots.
pub(crate) const JOB_SLOTS: &str = "HONE_JOB_SLOTS";
/// The variable that passes `--check` on to the launchers.
pub(crate) const CHECKS_RESULTS: &str = "HONE_CHECK_RESULTS";
const LONGEST_HISTORY: u64 = 8 << 20;

/// The caller holds the lock of the build directory.
pub struct Make<'a> {
    pub plan: &'a MakePlan,
    pub settings: &'a Settings,
    pub parallelism: Parallelism,
    pub checks: bool,
}

impl Make<'_> {
    pub fn command(&self) -> Result<Command> {
        let environment = &self.settings.environment;
        let mut make = self.plan.make(environment)?;
        make.envs(self.settings.for_children())
            .envs([DirectoryLock::variable_for_children(environment)]);
        make.envs(self.checks.then_some((CHECKS_RESULTS, "1")));
        make.envs(self.settings.precompiles.then_some(("HONE_PRECOMPILE", "on")));
        Ok(make)
    }

    /// Runs a [`Self::command`], and returns its exit status. What it prints is progress, unless it `has_stdout`.
    pub fn run(
        &self,
        make: &mut Command,
        has_stdout: bool,
        reporter: &mut Reporter,
    ) -> Result<(i32, Counts)> {
        let (plan, jobs) = (self.plan, self.settings.jobs(self.parallelism));
        let _slots = self.share_jobs(make, jobs);
        let (file, began_ms) = (&plan.build.join(PARTS), Stamp::now() as u64 / 1_000_000);
        let _ = fs::remove_file(file);
        let status = self.start(make, Streams::Console, has_stdout)?.code();
        let mut log = CommandLog::load(plan);
        log.close();
        if !file.exists() {
            return Ok((status, Counts::default()));
        }
        let inputs_of = &|output: &str| {
            log.inputs_of(output.as_ref())
                .iter()
                .map(|it| it.to_string_lossy().into_owned())
                .collect()
        };
        let counts =
            Parts { file, began_ms, jobs, inputs_of }.join(&state_file(&plan.build, RECORD));
        let history = state_file(&plan.build, "history");
        if history.metadata().is_ok_and(|it| it.len() > LONGEST_HISTORY) {
            let _ = History::compact(&history, |output| plan.work.join(output).exists());
        }
        if counts.restored > 0 {
            let Counts { restored, cacheable, .. } = counts;
            reporter
                .progress
                .inform(&format!("restored {restored} of {cacheable} cacheable actions"));
        }
        Ok((status, counts))
    }

    /// Make does not notice other flags. Returns whether it had to clean.
    pub fn clean_if_stale(&self, reporter: &mut Reporter) -> Result<bool> {
        let (file, tuning) = (self.plan.built_with(), Tuning::digest_of_mark(&self.plan.build));
        let identity = self.plan.identity.clone()
            + &tuning.as_ref().map(Digest::short).unwrap_or_default()
            + if self.settings.precompiles { " precompiled" } else { "" };
        let mark = self.plan.mark_among_sources();
        let earlier = mark.iter().chain([&file]).find_map(|it| fs::read_to_string(it).ok());
        let is_stale = self.checks || earlier.as_ref().is_some_and(|it| *it != identity);
        if is_stale {
            let reason = if self.checks {
                "every command is to run"
            } else {
                "Make does not notice another configuration"
            };
            reporter.progress.inform(&format!("cleaning first, since {reason}"));
            if self.clean()?.code() == Exit::INTERRUPTED {
                hone_os::die_by(Signal::INTERRUPT.number());
            }
            // Not every Makefile has the target, and few remove all that they make.
            backdate_binaries(&self.plan.work);
        } else if self.plan.changes_commands() {
            CommandLog::load(self.plan).backdate_replaced();
        }
        let mark = mark.filter(|_| !self.plan.is_plain || tuning.is_some());
        for file in mark.iter().chain([&file]) {
            publish_if_changed(file, identity.as_bytes()).or_cannot("write", file)?;
        }
        Ok(is_stale)
    }

    /// Runs `make clean`, and removes what that leaves of the outputs of compilers and archivers.
    pub fn clean(&self) -> Result<Exit> {
        self.plan.note_cleaning()?;
        let exit = self.start(self.command()?.arg("clean"), Streams::Captured, false)?;
        CommandLog::load(self.plan).remove_outputs();
        hone_base::remove_tree(&layout::stage_directory(&self.plan.build));
        self.plan.note_clean()?;
        // Nothing that was built with options may be taken for current once the mark has gone.
        if let Some(mark) = self.plan.mark_among_sources().filter(|it| it.exists()) {
            backdate_binaries(&self.plan.work);
            let _ = fs::remove_file(&mark).and_then(|()| fs::remove_dir(mark.with_file_name("")));
        }
        Ok(exit)
    }

    /// The result has to live for as long as Make runs.
    fn share_jobs(&self, make: &mut Command, jobs: usize) -> Option<JobSlots> {
        make.args(self.parallelism.load.map(|it| format!("-l{it}")));
        let slots = match self.settings.inherited_job_slots(self.parallelism) {
            Some(Ok(inherited)) => Some(inherited),
            _ => (self.settings.serves_job_slots).then(|| JobSlots::serve(jobs).ok()).flatten(),
        };
        match &slots {
            Some(slots) => make
                .env(JOB_SLOTS, slots.makeflags_by_path())
                .envs(slots.makeflags(&self.settings.makeflags).map(|it| ("MAKEFLAGS", it))),
            None if jobs == usize::MAX => make.arg("-j"),
            None => make.arg(format!("-j{jobs}")),
        };
        slots
    }

    fn start(&self, make: &Command, streams: Streams, has_stdout: bool) -> Result<Exit> {
        let environment = &self.settings.environment;
        let command =
            hone_base::Command { streams, ..hone_base::Command::isolated(make, environment) };
        let processes = LocalRunner::new(environment, Vec::new(), !has_stdout, false);
        let own = processes.clone();
        // A terminal's Ctrl-C reaches Make by itself.
        let _signals = SignalWatch::start(move |it| own.stop(it, it != Signal::INTERRUPT))?;
        let exit = processes.run(&command, None).context("cannot start make")?;
        Ok(if processes.is_stopped() {
            Exit::new(hone_os::Ending::Interrupted, Vec::new())
        } else {
            exit
        })
    }
}
