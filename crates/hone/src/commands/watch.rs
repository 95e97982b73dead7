//! `--watch`: reaches a goal again whenever a file that it may depend on changes.

mod changes;
mod echoes;
mod scope;

use super::directories::locate_for;
use super::goal::{End, Goal};
use super::output::complain;
use super::project_build::ProjectBuild;
use super::run_goal::run_goal;
use crate::arguments::BuildOptions;
use anyhow::{Context, Result};
use changes::Changes;
use echoes::Echoes;
use hone_base::{Environment, Stamp};
use hone_os::{Change, DirectoryWatcher, Exit, Foreground, SignalWatch};
use hone_session::Standby;
use scope::Scope;
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

/// How long things must be quiet after a change that is not a plain save.
const QUIET: Duration = Duration::from_millis(50);
const QUIET_FOR_GIT: Duration = Duration::from_millis(500);
/// A file that never stops changing does not hold up a build for longer.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

enum Message {
    Change(Change),
    Interrupt,
}

struct Watch<'a> {
    options: &'a BuildOptions,
    goal: Goal,
    scope: Scope,
    messages: Receiver<Message>,
    sender: Sender<Message>,
    /// The program of `hone run`, or the test runner. A signal that ended hone would orphan it.
    program: Option<(Foreground, SignalWatch)>,
    echoes: Echoes,
    environment: &'a Environment,
}

/// Returns only when it is interrupted, or cannot watch.
pub fn watch(options: &BuildOptions, goal: Goal, environment: &Environment) -> Result<i32> {
    let project = locate_for(&options.project, goal.preset_kind(), None, environment)?;
    let (sender, messages) = channel();
    let for_changes = sender.clone();
    let watcher = DirectoryWatcher::start(move |it| drop(for_changes.send(Message::Change(it))));
    let watcher = watcher.context("cannot watch for changes")?;
    let scope =
        Scope::new(watcher, project.source_directory(), project.build_directory(), environment);
    let (program, echoes) = Default::default();
    let mut watch = Watch { environment, options, goal, scope, messages, sender, program, echoes };
    watch.go_on().context("cannot watch for changes").map(|()| Exit::INTERRUPTED)
}

impl Watch<'_> {
    fn go_on(&mut self) -> std::io::Result<()> {
        let (mut changes, mut waiting) = (Changes::default(), None);
        self.scope.rescan()?;
        loop {
            let began = Stamp::now();
            let (status, build) = self.build(&changes, waiting.take())?;
            if status == Exit::INTERRUPTED {
                return Ok(());
            }
            waiting = build.and_then(|mut build| Some((build.stand_by()?, build)));
            let missed = waiting.as_ref().map(|(standby, _)| self.scope.learn(standby, began));
            match self.changed_meanwhile(missed.transpose()?.unwrap_or_default()) {
                Some(changed) => changes = changed,
                None => return Ok(()),
            }
            if !self.wait(&mut changes, status)? {
                return Ok(());
            }
            say(&changes.describe(&self.scope));
        }
    }

    /// Gives the status, and the project if it could be configured.
    fn build(
        &mut self,
        changes: &Changes,
        waiting: Option<(Standby, ProjectBuild)>,
    ) -> std::io::Result<(i32, Option<ProjectBuild>)> {
        let head_start = waiting.zip(changes.plain_saves(&self.scope));
        let started = head_start
            .map(|((standby, mut build), saved)| (build.start_on(standby, &saved), build));
        self.program = None;
        if changes.needs_rescan {
            self.scope.rescan()?;
        }
        if let Some((Some(failure), build)) = started {
            return Ok((failure, Some(build)));
        }
        Ok(
            match ProjectBuild::configure(
                self.options,
                self.goal.preset_kind(),
                None,
                self.environment,
            ) {
                Ok(mut build) => {
                    started.into_iter().for_each(|(_, earlier)| build.follow(earlier));
                    (self.reach(&mut build).unwrap_or_else(|it| complain(&it)), Some(build))
                }
                Err(error) => (complain(&error), None),
            },
        )
    }

    fn reach(&mut self, build: &mut ProjectBuild) -> Result<i32> {
        build.is_watched = true;
        match run_goal(build, &self.goal)? {
            End::Status(status) => Ok(status),
            End::Command(mut command) => {
                let signals = self.hear_signals()?;
                let started = Foreground::start(&mut command);
                let failure = || format!("cannot run {}", command.get_program().display());
                self.program = Some((started.with_context(failure)?, signals));
                Ok(0)
            }
        }
    }

    fn hear_signals(&self) -> std::io::Result<SignalWatch> {
        let sender = self.sender.clone();
        SignalWatch::start(move |_| drop(sender.send(Message::Interrupt)))
    }

    /// `None` if it has been interrupted.
    fn changed_meanwhile(&mut self, missed: Vec<PathBuf>) -> Option<Changes> {
        let mut changes = Changes::default();
        let received = self.messages.try_iter().map(|message| match message {
            Message::Change(change) => Some(change),
            Message::Interrupt => None,
        });
        let received = received.collect::<Option<Vec<_>>>()?.into_iter();
        let mut is_edited = false;
        for change in received.chain(missed.into_iter().map(Change::Saved)) {
            let is_edit = matches!(&change, Change::Saved(file) if self.echoes.is_edit(file));
            if is_edit || !self.echoes.is_known(&change) {
                is_edited |= changes.on_event(change, &self.scope, !is_edit) && is_edit;
            }
        }
        if self.echoes.have_gone_on(changes.files.keys().filter(|_| !is_edited)) {
            let cause = changes.describe(&self.scope);
            say(&format!("note: {cause} during each build, so that alone starts no further one"));
            changes.files.clear();
        }
        Some(changes)
    }

    /// Waits until there is cause to build. Returns false if it is interrupted.
    fn wait(&mut self, changes: &mut Changes, status: i32) -> std::io::Result<bool> {
        let _signals = self.hear_signals()?;
        if changes.is_empty() && self.program.is_none() {
            say(&waiting_line(status));
        }
        // The times of the first change and of the latest.
        let mut change_times = (!changes.is_empty()).then(|| (Instant::now(), Instant::now()));
        loop {
            if changes.is_empty() && std::mem::take(&mut changes.needs_rescan) {
                self.scope.rescan()?;
            }
            let patience = match change_times.filter(|_| !changes.is_empty()) {
                Some(_) if changes.plain_saves(&self.scope).is_some() => Duration::ZERO,
                Some((first, _)) if first.elapsed() > LONGEST_WAIT => return Ok(true),
                Some((_, latest)) if self.scope.is_being_switched() => {
                    QUIET_FOR_GIT.saturating_sub(latest.elapsed())
                }
                Some((_, latest)) => QUIET.saturating_sub(latest.elapsed()),
                None if self.program.is_some() => QUIET,
                None => Duration::MAX,
            };
            match self.messages.recv_timeout(patience) {
                Ok(Message::Interrupt) => return Ok(false),
                Ok(Message::Change(change)) => {
                    if changes.on_event(change.clone(), &self.scope, self.program.is_some()) {
                        self.echoes.note_edit(change, changes.files.len());
                        let first = change_times.filter(|_| changes.files.len() > 1).map(|it| it.0);
                        change_times = Some((first.unwrap_or_else(Instant::now), Instant::now()));
                    }
                }
                Err(_) if !changes.is_empty() => return Ok(true),
                Err(_) => {
                    if let Some(status) = self.program.as_mut().and_then(|it| it.0.status()) {
                        self.program = None;
                        say(&waiting_line(status));
                    }
                }
            }
        }
    }
}

fn waiting_line(status: i32) -> String {
    let outcome = if status == 0 { "done".into() } else { format!("failed with status {status}") };
    format!("{outcome}; watching for changes (Ctrl-C ends it)")
}

fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "hone: {text}");
}
