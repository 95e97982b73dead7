//! Solving within a lock file, and writing one.

use crate::arguments::pkg::{LockOptions, PkgArguments};
use anyhow::{Result, bail, ensure};
use hone_base::MessageSink;
use hone_cc::{Mode, Platform};
use hone_pkg::{Lock, LockFile, Machine, Purpose, Repository, Request};
use hone_pkg_install::{LOCK_FILE, PackageSettings, Schedule, Solved};
use hone_project::Configuration;
use hone_session::Meter;
use std::path::PathBuf;

/// One configuration's use of a lock file.
pub struct Locking<'a> {
    options: &'a LockOptions,
    pub path: PathBuf,
    pub file: LockFile,
    pub configuration: String,
    purpose: Purpose,
    pins: Lock,
}

impl<'a> Locking<'a> {
    /// The file is by default that of the project. `project` is the configuration that has led to the
    /// request, unless the command line has its specs.
    pub fn open(
        options: &'a LockOptions,
        arguments: &PkgArguments,
        request: &Request,
        project: Option<&Configuration>,
    ) -> Result<Self> {
        let path = options.lock.clone().unwrap_or_else(|| arguments.directory().join(LOCK_FILE));
        let file = LockFile::read(&path)?;
        ensure!(file.is_some() || !options.locked, "there is no lock file {}", path.display());
        let (file, purpose) = (file.unwrap_or_default(), Purpose::of(request));
        let configuration = name_of(request, project);
        let mut pins =
            if options.fresh { Lock::default() } else { file.pins(&purpose, Some(&configuration)) };
        pins.forget(&options.update);
        Ok(Self { options, path, file, configuration, purpose, pins })
    }

    pub fn solve(
        &self,
        packages: &PackageSettings,
        repository: &Repository,
        request: Request,
        platform: &Platform,
    ) -> Result<Solved> {
        let LockOptions { update, fresh, locked, .. } = self.options;
        let request = Request { locked: self.pins.packages.clone(), ..request };
        let is_fresh = |name: &str| *fresh || update.iter().any(|it| it == name);
        let solved = Meter::during("solving", &packages.environment, |_| {
            packages.solve(repository, request, platform, &is_fresh)
        })?;
        let solution = &solved.solution;
        if let Some(stray) = update.iter().find(|it| !solution.packages.contains_key(*it)) {
            bail!("--update names {stray}, which is not in the solution");
        }
        self.pins.check(solution, repository)?;
        let changes = solved.departures_from(&self.pins, repository, *locked)?;
        ensure!(
            changes.is_empty() || !locked,
            "the solution differs from {}:\n  {}",
            self.path.display(),
            changes.join("\n  ")
        );
        Ok(solved)
    }

    /// After a solve that asks no server: keeps the commits that are known.
    pub fn save(&mut self, solved: &Solved, repository: &Repository) -> Result<()> {
        let mut lock = Lock::of(&solved.solution, repository)?;
        lock.commits = self.pins.commits_for(&solved.solution);
        self.write(lock)
    }

    /// Keeps to the lock file's commits, and adds those that it lacks.
    pub fn pin(&mut self, schedule: Schedule, console: &mut dyn MessageSink) -> Result<Schedule> {
        let mut schedule = schedule.keeping_to(&self.pins, self.options.locked);
        if self.writes() {
            self.write(schedule.lock(console)?)?;
        }
        Ok(schedule)
    }

    fn write(&mut self, lock: Lock) -> Result<()> {
        if !self.writes() {
            return Ok(());
        }
        self.file.set(&self.configuration, self.purpose.clone(), lock);
        self.file.write(&self.path)
    }

    fn writes(&self) -> bool {
        let LockOptions { lock, locked, update, .. } = self.options;
        !locked && (lock.is_some() || !update.is_empty())
    }
}

/// Such as `x86_64-linux clang ini=true`: all that a build file may choose its packages by.
fn name_of(request: &Request, project: Option<&Configuration>) -> String {
    let Machine { target, platform, compiler, .. } = &request.machine;
    let machine =
        project.and_then(|it| it.target.clone()).unwrap_or(format!("{target}-{platform}"));
    let mut words = vec![machine, compiler.clone()];
    match project {
        Some(it) => {
            words.extend(it.preset.iter().map(|it| format!("preset:{it}")));
            words.extend(it.mode.filter(|it| *it != Mode::Debug).map(|it| it.name().into()));
            words.extend(it.is_thin().then(|| "thin".into()));
            words.extend(it.sanitizers().iter().cloned());
            words.extend(it.defines.iter().map(|(name, value)| {
                // The file is committed, and a value may be a secret.
                let is_plain = value.len() <= 4
                    || value.len() <= 8 && value.bytes().all(|it| it.is_ascii_lowercase());
                match is_plain {
                    true => format!("{name}={value}"),
                    false => {
                        format!("{name}=#{}", &hone_base::Digest::of(value.as_bytes()).short()[..4])
                    }
                }
            }));
        }
        None => {
            words.extend(request.specs.iter().map(|it| it.node.name.clone()));
            words[2..].sort();
        }
    }
    words.join(" ")
}
