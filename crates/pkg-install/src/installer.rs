//! Carrying out a schedule. A prefix appears by one rename, whole, or not at all.

use crate::build::{Build, Engine};
use crate::external::hint_for_tool;
use crate::image::{self, remove_all};
use crate::install_tree::Work;
use crate::installed::LOG;
use crate::log::Log;
use crate::schedule::{Job, Progress, Schedule};
use crate::sharing::{Restored, Sharing};
use crate::sources::{self, Fetched};
use crate::{Installed, Interrupted};
use anyhow::{Context, Error, Result, anyhow, ensure};
use hone_base::{Cancel, Environment, Message, MessageSink, OrCannot, Status, remove_tree};
use hone_graph::{ActionList, FileCache, Function, FunctionContext, Kind, ListRunner, Prepared};
use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

/// Each inner build counts on all the free memory, so their number is kept small.
const MAX_AT_ONCE: usize = 8;

/// Each package is built on a thread of the engine, which gets its own clone of this.
#[derive(Clone)]
pub struct Installer {
    pub schedule: Arc<Schedule>,
    pub engine: Engine,
    /// The packages that were asked for must pass their own tests.
    pub tests: bool,
}

/// What a package that is not installed yet is made from.
enum Material {
    Sources(Fetched),
    Archive(Restored),
}

impl Installer {
    /// Returns how many packages it has built or restored.
    pub fn install(&self, runner: &dyn ListRunner, console: &mut dyn MessageSink) -> Result<usize> {
        let cache = runner.file_cache();
        let installed = self
            .gather(&*cache, console)
            .and_then(|it| self.install_all(it, runner, &cache, console));
        let is_interrupted = installed.as_ref().is_err_and(|it| it.is::<Interrupted>());
        if !is_interrupted && !cache.settle(Duration::from_secs(2)) {
            console.inform(
                "sending packages to the shared cache; they stay installed if you interrupt this",
            );
            while !cache.settle(Duration::from_secs(1)) {}
        }
        cache.take_warning().iter().for_each(|it| console.warn(it));
        installed
    }

    /// A missing download should not come to light after an hour's building.
    fn gather(
        &self,
        cache: &dyn FileCache,
        console: &mut dyn MessageSink,
    ) -> Result<Vec<(usize, Material)>> {
        let (schedule, mut pending) = (&*self.schedule, Vec::new());
        let restore = |job: &Job| match job.installed() {
            Some(installed) => {
                installed.cache_key().into_iter().for_each(|key| cache.share(key));
                None
            }
            None if !job.can_be_shared() || self.runs_tests(job) => None,
            None => Sharing { schedule, cache, job }.restore(),
        };
        let mut archives = Vec::new();
        for jobs in schedule.jobs.chunks(MAX_AT_ONCE) {
            std::thread::scope(|scope| {
                let threads: Vec<_> = jobs.iter().map(|job| scope.spawn(|| restore(job))).collect();
                archives.extend(threads.into_iter().map(|it| it.join().unwrap_or_default()));
            });
        }
        for (index, (job, archive)) in schedule.jobs.iter().zip(archives).enumerate() {
            let material = match archive {
                Some(archive) => Some(Material::Archive(archive)),
                None if self.is_done(job) => None,
                None => self.fetch_one(job, console)?.map(Material::Sources),
            };
            pending.extend(material.map(|it| (index, it)));
        }
        Ok(pending)
    }

    fn install_all(
        &self,
        pending: Vec<(usize, Material)>,
        runner: &dyn ListRunner,
        cache: &Arc<dyn FileCache>,
        console: &mut dyn MessageSink,
    ) -> Result<usize> {
        if pending.is_empty() {
            return Ok(0);
        }
        let pending = Arc::new(pending);
        let jobs = &self.schedule.jobs;
        let needs = pending.iter().map(|&(index, _)| {
            let needed = self.schedule.needed_by(&jobs[index]);
            let is_needed = |it: &Job| needed.iter().any(|need| need.prefix == it.record.prefix);
            (0..pending.len()).filter(|&it| is_needed(&jobs[pending[it].0])).collect()
        });
        let (sender, results) = channel();
        let prepare = &mut |index: usize| {
            let (installer, pending, sender) = (self.clone(), pending.clone(), sender.clone());
            let cache = cache.clone();
            let install = move |context: &FunctionContext<'_>| {
                let result =
                    installer.install_one(pending[index].0, &pending[index].1, &*cache, context);
                let has_failed = result.is_err();
                let _ = sender.send(result);
                // The first failure stops the other packages.
                if has_failed {
                    context.stop.cancel();
                    return Err(String::new());
                }
                Ok(String::new())
            };
            Prepared::new(Kind::PACKAGE, hone_graph::Work::Function(Function::new(install)))
        };
        // The output of two builds at once would be jumbled.
        let max_jobs =
            if self.engine.is_verbose || !runner.has_job_slots() { 1 } else { MAX_AT_ONCE };
        let list = ActionList {
            needs: needs.collect(),
            prepare,
            max_jobs,
            keeps_going: false,
            shares_job_slots: true,
        };
        let is_complete = runner.run_all(list, console)?;
        let built = results.try_iter().collect::<Result<Vec<_>>>()?;
        ensure!(is_complete, Interrupted("installing was interrupted".into()));
        Ok(built.into_iter().filter(|&it| it).count())
    }

    /// Returns false if another process has installed the package meanwhile.
    fn install_one(
        &self,
        index: usize,
        material: &Material,
        cache: &dyn FileCache,
        context: &FunctionContext<'_>,
    ) -> Result<bool> {
        let job = &self.schedule.jobs[index];
        let name = &job.record.package.name;
        let console: &mut dyn MessageSink = &mut |message| {
            (context.send)(match message {
                Message::Warning(text) => Message::Warning(format!("{name}: {text}")),
                Message::Status(it) => {
                    Message::Status(Status { title: format!("{name}: {}", it.title), ..it })
                }
                message => message,
            })
        };
        let mut log = self.open_log(job, context.stop.clone(), console)?;
        log.is_verbose = self.engine.is_verbose;
        if self.is_done(job) {
            return Ok(false);
        }
        let Installed { package, compiled_as, prefix, .. } = &job.record;
        let fetched = match material {
            Material::Sources(fetched) => fetched,
            Material::Archive(restored) => {
                log.clear()?;
                log.note(&format!("{package} ({compiled_as}) is restored from the cache"));
                // Whatever is there was left by an installation that was killed.
                remove_all(prefix)?;
                let record = job.record.clone().shared_as(Some(restored.shared.clone()));
                publish(&record, &restored.image(), &log)?;
                console.inform(&format!("restored {package} ({compiled_as}) from the cache"));
                return Ok(true);
            }
        };
        let log_file = log.path.display();
        console.inform(&format!("building {package} ({compiled_as}), with its log in {log_file}"));
        let (started, work) =
            (Instant::now(), self.schedule.install_tree.work(job.record.directory_name()));
        let (made, Work(work)) = (
            self.make(
                Sharing { schedule: &self.schedule, cache, job },
                fetched,
                &work,
                context.makeflags,
                &mut log,
                console,
            ),
            work,
        );
        if let Err(error) = made {
            // Keep the sources and the build directory of a failed package, for debugging.
            let mut leftovers = ["staging", "image"].map(|it| work.join(it)).to_vec();
            leftovers.extend(Installed::at(prefix).is_none().then(|| prefix.clone()));
            leftovers.extend(error.is::<Interrupted>().then(|| work.clone()));
            leftovers.iter().for_each(|it| _ = remove_all(it));
            let kept = (fs::remove_dir(&work).is_err() && work.exists()).then_some(&*work);
            return Err(explain(error, job, &mut log, kept, self.schedule.environment()));
        }
        remove_all(&work).unwrap_or_else(|error| console.warn(&format!("{error:#}")));
        let seconds = started.elapsed().as_secs_f64();
        console.inform(&format!("installed {name}@{} in {seconds:.1} s", package.version));
        Ok(true)
    }

    /// Gets the sources of all packages, installed or not. Returns how many there are.
    pub fn fetch(&self, console: &mut dyn MessageSink) -> Result<usize> {
        let fetched =
            self.schedule.jobs.iter().map(|job| Ok(self.fetch_one(job, console)?.iter().count()));
        fetched.sum()
    }

    /// `None` for a package of the system.
    fn fetch_one(&self, job: &Job, console: &mut dyn MessageSink) -> Result<Option<Fetched>> {
        let (Some(source_plan), package) = (&job.source_plan, &job.record.package) else {
            return Ok(None);
        };
        let stem = format!("{0}/{0}-{1}", package.name, package.version);
        match sources::fetch(source_plan, &stem, &self.schedule.install_tree, console) {
            Ok(files) => Ok(Some(files)),
            Err(error) => {
                let mut log = self.open_log(job, Cancel::default(), console)?;
                log.clear()?;
                Err(explain(error, job, &mut log, None, self.schedule.environment()))
            }
        }
    }

    fn open_log(&self, job: &Job, stop: Cancel, console: &mut dyn MessageSink) -> Result<Log> {
        Log::open(self.schedule.install_tree.log_file(job.record.directory_name()), stop, || {
            console.inform(&format!("waiting for another installation of {}", job.record.package))
        })
    }

    fn runs_tests(&self, job: &Job) -> bool {
        self.tests && self.schedule.solution.roots.contains(&job.record.package.name)
    }

    fn is_done(&self, job: &Job) -> bool {
        job.installed().is_some_and(|it| it.is_tested || !self.runs_tests(job))
    }

    /// The caller holds the package's lock.
    fn make(
        &self,
        sharing: Sharing<'_>,
        fetched: &Fetched,
        work: &Work,
        makeflags: Option<&OsStr>,
        log: &mut Log,
        console: &mut dyn MessageSink,
    ) -> Result<()> {
        let job = sharing.job;
        let (install_tree, prefix, runs_tests) =
            (&self.schedule.install_tree, &job.record.prefix, self.runs_tests(job));
        let source_plan =
            job.source_plan.as_ref().context("a package of the system is not built")?;
        let earlier = job.installed();
        let is_installed = earlier.is_some();
        log.clear()?;
        log.note(&format!("{} ({})", job.record.package, job.record.compiled_as));
        // Whatever is there is another revision, or was left by an installation that was killed.
        if !is_installed {
            remove_tree(&Installed::record(prefix));
        }
        log.unfinished = (!is_installed).then(|| prefix.clone());
        [&*work.0].into_iter().chain(log.unfinished.as_deref()).try_for_each(remove_all)?;
        for directory in [&work.0, &install_tree.prefixes()] {
            fs::create_dir_all(directory).or_cannot("create", directory)?;
        }

        // A build that is only for the tests must not write to what is installed.
        let (top, aside) = (work.source(), work.0.join("prefix"));
        let target = if is_installed { &aside } else { prefix };
        let plan_with = |answers: &[serde_json::Value]| {
            let progress = Progress { work, jobs: self.engine.jobs, answers };
            self.schedule.plan(job, target, Some(progress), runs_tests)
        };
        let plan = plan_with(&[])?;
        fetched.prepare(
            source_plan,
            &top,
            install_tree,
            log,
            console,
            self.schedule.environment(),
        )?;
        let (configuration, (libraries, tools)) = (
            self.schedule.configuration(job.role),
            self.schedule.build_dependencies(job, runs_tests),
        );
        let build = Build {
            install_tree,
            engine: &self.engine,
            makeflags,
            configuration,
            plan: &plan,
            flags: &job.record.package.flags,
            work,
            prefix: target,
            libraries: &libraries,
            tools: &tools,
            runs_tests,
            installs: !is_installed,
        };
        build.run(&plan_with, log, console)?;

        let mut record = job.record.clone();
        record.is_tested = runs_tests;
        if let Some(earlier) = earlier {
            return record.shared_as(earlier.shared).save_in(prefix);
        }
        let image = image::gather(&work.staging(), prefix, source_plan.origin.is_none(), console)?;
        // A package that cannot be packed is still installed.
        let is_kept = sharing.cache.is_in_use() && job.can_be_shared();
        let shared = is_kept.then(|| sharing.keep(&image, work, log).ok());
        publish(&record.shared_as(shared.flatten()), &image, log)
    }
}

/// Makes an image the prefix of `record`.
fn publish(record: &Installed, image: &Path, log: &Log) -> Result<()> {
    record.save_in(image)?;
    fs::copy(&log.path, image.join(LOG)).context("cannot keep the log")?;
    let made = fs::create_dir_all(record.prefix.with_file_name(""));
    Ok(made.and_then(|()| fs::rename(image, &record.prefix)).or_cannot("create", &record.prefix)?)
}

fn explain(
    error: Error,
    job: &Job,
    log: &mut Log,
    kept: Option<&Path>,
    environment: &Environment,
) -> Error {
    let (package, mut excerpt, path) = (&job.record.package, log.excerpt(), log.path.clone());
    if let Some((work, checkout)) = kept.zip(job.record.checkout.as_ref()) {
        // An editor is to open the checkout's file, and not its copy.
        excerpt = excerpt
            .replace(&*Work(work.into()).source().to_string_lossy(), &checkout.to_string_lossy());
    }
    let reason = format!("{}@{} is not installed: {error:#}", package.name, package.version);
    log.note(&reason);
    let kept = kept.map(|it| format!(", and the sources and the build are in {}", it.display()));
    let (kept, path) = (kept.unwrap_or_default(), path.display());
    match error.is::<Interrupted>() {
        true => Error::new(Interrupted(format!("{reason}\nthe log is {path}"))),
        false => {
            anyhow!(
                "{reason}{excerpt}\nthe log is {path}{kept}{}",
                hint_for_tool(&package.name, environment)
            )
        }
    }
}
