//! One optimisation: the baseline, then each stage's variant, then the measurement and the choice.

mod conclusion;
mod runtimes;
mod stages;

use crate::elf::Binary;
use crate::memo::{Memos, Recalled, digest_files, empty_directory};
use crate::profile::ProfileFiles;
use crate::report::Cost;
use crate::statistics::Verdict;
use crate::tools::Tools;
use crate::workload::{Runner, Workload};
use crate::{Built, Host, Profile, Report, Request, Stage, Tuning, Work, bolt};
use anyhow::{Context, Result, bail};
use hone_base::{Digest, KeyBuilder, remove_tree};
use std::time::Instant;

struct Pipeline<'a> {
    request: &'a Request,
    runner: &'a Runner,
    memos: &'a Memos,
    tools: &'a Tools,
    baseline: &'a KeyedBuild,
    workloads: &'a Workloads,
    log: Log<'a>,
    variants: Vec<Variant>,
}

/// The costs and warnings so far, for the report.
struct Log<'a> {
    host: &'a mut dyn Host,
    costs: Vec<Cost>,
    warnings: Vec<String>,
}

/// A build, and a digest of all that it linked.
#[derive(Clone)]
struct KeyedBuild {
    built: Built,
    key: Digest,
}

/// The distinct commands, and the indexes of those that train and those that are measured.
#[derive(Default)]
struct Workloads {
    all: Vec<Workload>,
    train: Vec<usize>,
    measure: Vec<usize>,
}

#[derive(Clone, Default)]
struct Plan {
    name: String,
    stage: Option<Stage>,
    is_thin: bool,
    profiles: ProfileFiles,
}

struct Variant {
    plan: Plan,
    made: Option<KeyedBuild>,
    /// Why the variant cannot be delivered.
    fault: Option<(Verdict, String)>,
    only_computes: bool,
}

pub fn optimize(request: &Request, host: &mut dyn Host) -> Result<Report> {
    Profile::check_destination(&request.profile)?;
    let memos = &Memos { directory: request.directory.join("memos"), facts: request.facts.clone() };
    let runner = &Runner {
        scratch: request.directory.join("output"),
        limit: request.limit,
        can_trace: request.can_trace,
    };
    if request.is_fresh {
        remove_tree(&memos.directory);
    }
    empty_directory(&runner.scratch)?;
    let mut log = Log { host, costs: Vec::new(), warnings: Vec::new() };
    let baseline = &log.build(request, memos, "baseline", false, &request.plain_tuning())?;
    if baseline.built.configuration.mode == Some(hone_cc::Mode::Debug) {
        log.warn("the mode is debug, in which profiles gain nothing; give --mode release".into());
    }
    let driver = baseline.built.layout.driver.as_ref();
    let tools = &Tools::of(
        driver.with_context(|| {
            format!("'{}' is no program that a C or C++ compiler links", request.target)
        })?,
        request.facts.environment(),
    )?;
    let program = Binary::read(&baseline.built.program())?;
    let obstacle =
        bolt::obstacle(&program, tools).filter(|_| request.stages.contains(&Stage::Bolt));
    obstacle.iter().for_each(|it| log.warn(format!("BOLT is skipped: {it}")));

    let workloads = Workloads::establish(request, baseline, (runner, memos), &mut log);
    let workloads = &match program.foreign_format() {
        Some(format) => workloads.with_context(|| {
            format!("the program is {format}, which this machine cannot run by itself")
        })?,
        None => workloads?,
    };
    let mut pipeline =
        Pipeline { request, runner, memos, tools, baseline, workloads, log, variants: Vec::new() };
    let training = pipeline.make_variants(obstacle)?;
    let time_spent = pipeline.find_time_spent()?;
    pipeline.make_offers(time_spent.as_ref())?;
    pipeline.conclude(training, time_spent)
}

impl Log<'_> {
    fn warn(&mut self, warning: String) {
        self.host.warn(&warning);
        self.warnings.push(warning);
    }

    /// Records what a step cost, and returns its value. Steps of one name are added up.
    fn note<T>(&mut self, step: &str, recalled: Recalled<T>) -> T {
        let Recalled { value, seconds, is_reused } = recalled;
        match self.costs.iter_mut().find(|it| it.step == step) {
            Some(cost) => {
                (cost.seconds, cost.reused) = (cost.seconds + seconds, cost.reused && is_reused)
            }
            None => self.costs.push(Cost { step: step.into(), seconds, reused: is_reused }),
        }
        value
    }

    fn build(
        &mut self,
        request: &Request,
        memos: &Memos,
        name: &str,
        is_thin: bool,
        tuning: &Tuning,
    ) -> Result<KeyedBuild> {
        let (started, step) = (Instant::now(), format!("build {name}"));
        self.host.inform(&format!("building {name}"));
        // Some projects match their build directory with a regular expression.
        let built =
            self.host.build(&request.directory.join(name.replace('+', "-")), is_thin, tuning)?;
        let key = digest_files("build", built.linked.iter().map(|it| built.directory.join(it)));
        let seconds = started.elapsed().as_secs_f64();
        let cost = memos.recall(&step, key).map_or_else(|| memos.keep(&step, key, (), seconds), Ok);
        self.note(&step, cost?);
        Ok(KeyedBuild { built, key })
    }
}

impl Workloads {
    /// Runs each command with the baseline, so that one which cannot work is found at once.
    fn establish(
        request: &Request,
        baseline: &KeyedBuild,
        means: (&Runner, &Memos),
        log: &mut Log<'_>,
    ) -> Result<Self> {
        let mut workloads = Self::default();
        let mut add = |list: &[Work], role: &str, compares: bool| -> Result<Vec<usize>> {
            let mut indexes = Vec::new();
            for work in list {
                let known = workloads.all.iter().position(|it| it.work.text() == work.text());
                indexes.push(known.unwrap_or(workloads.all.len()));
                if known.is_none() {
                    let announce =
                        &mut || log.host.inform(&format!("running the baseline: {}", work.text()));
                    let compares = compares && request.compares_output;
                    let baseline = (&baseline.built, baseline.key);
                    let workload =
                        Workload::establish((work, role), baseline, means, compares, announce)?;
                    workloads.all.push(log.note("run the baseline", workload));
                }
            }
            Ok(indexes)
        };
        let checks = add(&request.check, "checking", true)?;
        let train = add(&request.train, "training", checks.is_empty())?;
        let measure = add(&request.measure, "measuring", checks.is_empty())?;
        let measure = if measure.is_empty() { train.clone() } else { measure };
        let workloads = Self { train, measure, ..workloads };
        if let Some(shared) = workloads.measured_and_trained() {
            log.warn(format!(
                "it measures on the training workload (`{}`), which flatters a profile; give --measure other input",
                shared.work.text()
            ));
        }
        workloads.review(if checks.is_empty() { &workloads.measure } else { &checks }, log)?;
        Ok(workloads)
    }

    /// Warns or fails if the output of the `deciding` workloads cannot show a variant to be right.
    fn review(&self, deciding: &[usize], log: &mut Log<'_>) -> Result<()> {
        for workload in deciding.iter().map(|&it| &self.all[it]).filter(|it| it.compares_output) {
            let (text, output) = (workload.work.text(), &workload.reference.streams[0]);
            // A command that never runs the program gets a better message from training.
            if output.is_unknown() && workload.work.runs_the_program() {
                bail!(
                    "the output of `{text}` differs from run to run with the baseline, so it cannot show that a variant is right\n\
                     hint: give a steady command with --verify, or use --compare status"
                );
            }
            output.leniency().into_iter().for_each(|it| {
                log.warn(format!("the output of `{text}` differs from run to run, so {it}"))
            });
        }
        let compared = || self.all.iter().filter(|it| it.compares_output);
        if compared().next().is_some()
            && compared().all(|it| {
                it.reference.files.is_empty()
                    && !it.reference.streams.iter().any(|it| it.says_anything())
            })
        {
            log.warn("no command prints anything or names a file that it writes, so only exit statuses are compared; have one print its result or a checksum".into());
        }
        Ok(())
    }

    fn measured_and_trained(&self) -> Option<&Workload> {
        self.measure.iter().find(|it| self.train.contains(it)).map(|&it| &self.all[it])
    }

    fn training(&self) -> impl Iterator<Item = &Workload> {
        self.train.iter().map(|&it| &self.all[it])
    }

    fn measuring(&self) -> impl Iterator<Item = &Workload> {
        self.measure.iter().map(|&it| &self.all[it])
    }
}

impl Pipeline<'_> {
    fn build(&mut self, name: &str, is_thin: bool, tuning: &Tuning) -> Result<KeyedBuild> {
        self.log.build(self.request, self.memos, name, is_thin, tuning)
    }

    fn tuning(&self, profiles: &ProfileFiles) -> Result<Tuning> {
        profiles.tuning(self.request.plain_tuning(), "".as_ref(), self.tools)
    }

    /// Builds and checks a variant. Returns whether it is sound.
    fn add_variant(&mut self, plan: Plan) -> Result<bool> {
        let made = match self.build(&plan.name, plan.is_thin, &self.tuning(&plan.profiles)?) {
            Ok(made) => made,
            Err(error) => return self.add_failure(plan, error).map(|()| false),
        };
        let (mut fault, mut only_computes) = (None, true);
        for (index, workload) in self.workloads.all.iter().enumerate() {
            let key = KeyBuilder::new("check")
                .with(made.key)
                .with(self.baseline.key)
                .with(workload.identity);
            let limit = self.runner.limit.unwrap_or_default().as_secs_f64().to_le_bytes();
            let key = key.with([u8::from(workload.compares_output)]).finish();
            let slot = format!("check {} {}", plan.name, workload.work.text());
            let mut check = || {
                self.log.host.inform(&format!("checking {}: {}", plan.name, workload.work.text()));
                let own_limit = workload.limit(self.runner, 1);
                let run = self.runner.run(&workload.work, &made.built, None, own_limit)?;
                anyhow::Ok((workload.fault(&run), run.activity.only_computes(), limit))
            };
            // A variant that failed gets another chance under another time limit.
            let earlier = self.memos.recall::<(Option<String>, bool, [u8; 8])>(&slot, key);
            let checked = match earlier.filter(|it| it.value.0.is_none() || it.value.2 == limit) {
                Some(earlier) => earlier,
                None => {
                    let started = Instant::now();
                    self.memos.keep(&slot, key, check()?, started.elapsed().as_secs_f64())?
                }
            };
            let (found, computes, _) = self.log.note("check the variants", checked);
            only_computes &= computes || !self.workloads.measure.contains(&index);
            if let Some(found) = found {
                self.log.warn(format!("{} is wrong, and is not delivered: {found}", plan.name));
                fault = Some((Verdict::Wrong, found));
                break;
            }
        }
        let is_sound = fault.is_none();
        self.variants.push(Variant { plan, made: Some(made), fault, only_computes });
        Ok(is_sound)
    }

    /// Records a variant that could not be built. The others go on, unless the user has
    /// interrupted.
    fn add_failure(&mut self, plan: Plan, error: anyhow::Error) -> Result<()> {
        if error.is::<crate::Interrupted>() {
            return Err(error);
        }
        self.log.warn(format!("{} cannot be made: {error:#}", plan.name));
        self.add_absent(plan, Verdict::Failed, format!("{error:#}"));
        Ok(())
    }

    fn add_absent(&mut self, plan: Plan, verdict: Verdict, reason: String) {
        let fault = Some((verdict, reason));
        self.variants.push(Variant { plan, made: None, fault, only_computes: false });
    }
}
