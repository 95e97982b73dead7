//! Solving within a lock file, and writing one.

use crate::arguments::pkg::{LockOptions, PkgArguments};
use anyhow::{Result, ensure};
use hone_base::MessageSink;
use hone_pkg::{Lock, Repository, Request};
use hone_pkg_install::{LOCK_FILE, PackageSettings, Schedule, Solved};
use hone_session::Meter;
use std::path::PathBuf;

impl LockOptions {
    pub fn writing(file: PathBuf, update: Vec<String>, fresh: bool) -> Self {
        Self { lock: Some(file), locked: false, update, fresh }
    }

    /// Solves within the lock file, which by default is that of the project.
    pub fn solve(
        &self,
        arguments: &PkgArguments,
        packages: &PackageSettings,
        repository: &Repository,
        mut request: Request,
        is_cross: bool,
    ) -> Result<Solved> {
        let file = self.file(arguments);
        let old = Lock::read(&file)?.filter(|_| !self.fresh);
        ensure!(old.is_some() || !self.locked, "there is no lock file {}", file.display());
        let mut kept = old.clone();
        if let Some(kept) = &mut kept {
            kept.forget(&self.update);
            request.locked.clone_from(&kept.packages);
        }
        let is_fresh = |name: &str| self.fresh || self.update.iter().any(|it| it == name);
        let solved = Meter::during("solving", &packages.environment, |_| {
            packages.solve(repository, request, is_cross, &is_fresh)
        })?;
        let solution = &solved.solution;
        if let Some(stray) = self.update.iter().find(|it| !solution.packages.contains_key(*it)) {
            anyhow::bail!("--update names {stray}, which is not in the solution");
        }
        let mut new = Lock::of(solution, repository)?;
        if let Some(kept) = kept {
            kept.check(solution, repository)?;
            new.commits = kept.commits_for(solution);
        }
        let changes = old.as_ref().map(|old| old.changes(&new)).unwrap_or_default();
        ensure!(
            changes.is_empty() || !self.locked,
            "the solution differs from {}:\n  {}",
            file.display(),
            changes.join("\n  ")
        );
        if self.writes() {
            new.write(&file)?;
        }
        Ok(solved)
    }

    /// After the solve: keeps to the lock file's commits, and adds those that it lacks.
    pub fn pin(
        &self,
        arguments: &PkgArguments,
        schedule: Schedule,
        console: &mut dyn MessageSink,
    ) -> Result<Schedule> {
        let file = self.file(arguments);
        let lock = Lock::read(&file)?.filter(|_| self.writes() || !self.fresh);
        let Some(mut lock) = lock else { return Ok(schedule) };
        let mut schedule = schedule.keeping_to(&lock);
        if self.writes() {
            lock.commits = schedule.commits(console)?;
            lock.write(&file)?;
        }
        Ok(schedule)
    }

    fn file(&self, arguments: &PkgArguments) -> PathBuf {
        self.lock.clone().unwrap_or_else(|| arguments.directory().join(LOCK_FILE))
    }

    fn writes(&self) -> bool {
        !self.locked && (self.lock.is_some() || !self.update.is_empty())
    }
}
