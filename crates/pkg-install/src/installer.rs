//! Carrying out a schedule. A prefix appears by one rename, whole, or not at all.

use crate::build::{Build, Engine};
use crate::crew::{Crew, Interrupted, Task};
use crate::external::hint_for_tool;
use crate::image::{self, remove_all};
use crate::installed::LOG;
use crate::log::Log;
use crate::order::Order;
use crate::schedule::{Job, Schedule};
use crate::site::Work;
use crate::sources::{self, Fetched};
use crate::{Console, Installed};
use anyhow::{Context, Error, Result, anyhow};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

/// Only one of them compiles at a time, so more would only wait.
const MOST_AT_ONCE: usize = 8;

pub struct Installer<'a> {
    pub schedule: &'a Schedule<'a>,
    pub engine: &'a Engine,
    /// The packages that were asked for must pass their own tests.
    pub tests: bool,
}

impl Installer<'_> {
    /// Returns how many packages it has built.
    pub fn install(&self, console: &mut dyn Console) -> Result<usize> {
        // A missing download should not come to light after an hour's building.
        let pending = self.fetch_those(|job| !self.is_done(job), console)?;
        if pending.is_empty() {
            return Ok(0);
        }
        let tasks = pending.iter().map(|(job, ..)| {
            let needed = self.schedule.needed_by(job);
            let is_needed = |it: &Job| needed.iter().any(|need| need.prefix == it.record.prefix);
            let needs = (0..pending.len()).filter(|&it| is_needed(pending[it].0)).collect();
            Task { name: &job.record.package.name, needs }
        });
        let most = if console.is_verbose() { 1 } else { self.engine.jobs.min(MOST_AT_ONCE) };
        let built = Crew::run(&Vec::from_iter(tasks), most, console, |index, crew, console| {
            let (job, order, fetched) = &pending[index];
            self.install_one(job, order, fetched, crew, console)
        });
        Ok(built?.into_iter().filter(|&it| it).count())
    }

    /// Returns false if another hone has done so meanwhile.
    fn install_one(
        &self,
        job: &Job,
        order: &Order,
        fetched: &Fetched,
        crew: &Arc<Crew>,
        console: &mut dyn Console,
    ) -> Result<bool> {
        let mut log = self.open_log(job, crew.clone(), console)?;
        if self.is_done(job) {
            return Ok(false);
        }
        let Installed { package, flavor, prefix, .. } = &job.record;
        console.inform(&format!(
            "building {package} ({flavor}), with its log in {}",
            log.path.display()
        ));
        let (started, work) =
            (Instant::now(), self.schedule.site.work(job.record.directory_name()));
        let (made, Work(work)) = (self.make(job, order, fetched, &work, &mut log, console), work);
        if let Err(error) = made {
            // The sources and the build of one that has failed stay, to be looked into.
            let mut debris = ["staging", "image"].map(|it| work.join(it)).to_vec();
            debris.extend(Installed::at(prefix).is_none().then(|| prefix.clone()));
            debris.extend(error.is::<Interrupted>().then(|| work.clone()));
            debris.iter().for_each(|it| _ = remove_all(it));
            let kept = (fs::remove_dir(&work).is_err() && work.exists()).then_some(&*work);
            return Err(explain(error, job, &mut log, kept));
        }
        remove_all(&work).unwrap_or_else(|error| console.warn(&format!("{error:#}")));
        console.inform(&format!(
            "installed {}@{} in {:.1} s",
            package.name,
            package.version,
            started.elapsed().as_secs_f64()
        ));
        Ok(true)
    }

    /// Gets the sources of all packages, installed or not. Returns how many there are.
    pub fn fetch(&self, console: &mut dyn Console) -> Result<usize> {
        Ok(self.fetch_those(|_| true, console)?.len())
    }

    fn fetch_those(
        &self,
        is_wanted: impl Fn(&Job) -> bool,
        console: &mut dyn Console,
    ) -> Result<Vec<(&Job, &Order, Fetched)>> {
        let mut fetched = Vec::new();
        for job in self.schedule.jobs.iter().filter(|job| is_wanted(job)) {
            let (Some(order), package) = (&job.order, &job.record.package) else { continue };
            let stem = format!("{0}/{0}-{1}", package.name, package.version);
            match sources::fetch(order, &stem, self.schedule.site, console) {
                Ok(files) => fetched.push((job, order, files)),
                Err(error) => {
                    let mut log = self.open_log(job, Arc::default(), console)?;
                    log.clear()?;
                    return Err(explain(error, job, &mut log, None));
                }
            }
        }
        Ok(fetched)
    }

    fn open_log(&self, job: &Job, crew: Arc<Crew>, console: &mut dyn Console) -> Result<Log> {
        Log::open(self.schedule.site.log_file(job.record.directory_name()), crew, || {
            console.inform(&format!("waiting for another installation of {}", job.record.package))
        })
    }

    fn runs_tests(&self, job: &Job) -> bool {
        self.tests && self.schedule.solution.roots.contains(&job.record.package.name)
    }

    fn is_done(&self, job: &Job) -> bool {
        Installed::at(&job.record.prefix).is_some_and(|it| it.is_tested || !self.runs_tests(job))
    }

    /// The caller holds the package's lock.
    fn make(
        &self,
        job: &Job,
        order: &Order,
        fetched: &Fetched,
        work: &Work,
        log: &mut Log,
        console: &mut dyn Console,
    ) -> Result<()> {
        let (site, prefix, runs_tests) =
            (self.schedule.site, &job.record.prefix, self.runs_tests(job));
        let is_installed = Installed::at(prefix).is_some();
        log.clear()?;
        log.note(&format!("{} ({})", job.record.package, job.record.flavor));
        // Whatever is there was left by an installation that was killed.
        log.unfinished = (!is_installed).then(|| prefix.clone());
        [&*work.0].into_iter().chain(log.unfinished.as_deref()).try_for_each(remove_all)?;
        for directory in [&work.0, &site.prefixes()] {
            fs::create_dir_all(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
        }

        // A build that is only for the tests must not write to what is installed.
        let (top, aside) = (work.source(), work.0.join("prefix"));
        let target = if is_installed { &aside } else { prefix };
        let plan = self.schedule.plan(job, target, Some(work), runs_tests)?;
        fetched.prepare(order, &top, site, log, console)?;
        let (flavor, (libraries, tools)) =
            (self.schedule.flavor(job.role), self.schedule.surroundings(job, runs_tests));
        let build = Build {
            site,
            engine: self.engine,
            flavor,
            plan: &plan,
            work,
            prefix: target,
            libraries: &libraries,
            tools: &tools,
            runs_tests,
            installs: !is_installed,
        };
        build.run(log, console)?;

        let mut record = job.record.clone();
        record.is_tested = runs_tests;
        if is_installed {
            return record.save_in(prefix);
        }
        let image = image::gather(&work.staging(), prefix, order.origin.is_none(), console)?;
        record.save_in(&image)?;
        fs::copy(&log.path, image.join(LOG)).context("cannot keep the log")?;
        fs::rename(&image, prefix).with_context(|| format!("cannot create {}", prefix.display()))
    }
}

fn explain(error: Error, job: &Job, log: &mut Log, kept: Option<&Path>) -> Error {
    let (package, excerpt, path) = (&job.record.package, log.excerpt(), log.path.clone());
    let reason = format!("{}@{} is not installed: {error:#}", package.name, package.version);
    log.note(&reason);
    let kept = kept
        .map(|it| format!(", and the sources and the build are in {}", it.display()))
        .unwrap_or_default();
    match error.is::<Interrupted>() {
        true => Error::new(Interrupted(format!("{reason}\nthe log is {}", path.display()))),
        false => anyhow!(
            "{reason}{excerpt}\nthe log is {}{kept}{}",
            path.display(),
            hint_for_tool(&package.name)
        ),
    }
}
