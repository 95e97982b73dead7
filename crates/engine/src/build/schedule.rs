//! The loop that starts what is ready and waits for what runs.

use super::by_content::Verdict;
use super::errands::{Answer, Errands};
use super::{Build, Node, Resources, State};
use crate::job::{Ahead, Done, Tools};
use crate::limits::{Admission, Family, Room};
use crate::remote::Cluster;
use crate::traced::{Subject, Traced};
use crate::workers::{Idle, Workers};
use crate::{BuildError, Event};
use foldhash::{HashMap, HashSet};
use hone_exec::remote::Cancel;
use hone_exec::{Exit, Signal, SignalWatch};
use hone_graph::{ActionId, Flags, Kind, Time};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);
/// How often to look for a job slot, or a fall in the load, while jobs wait for one.
const POLL: Duration = Duration::from_millis(10);
/// How long a console command has to act on a terminal's Ctrl-C before it is sent the signal.
const CONSOLE_GRACE: Duration = Duration::from_millis(300);
/// How long a build that is interrupted, or whose server is slow, waits for the server at its end.
const LAST_WAIT: Duration = Duration::from_secs(2);
/// How many actions that lack memory may be passed over in search of one that fits.
const MOST_PASSED_OVER: usize = 64;

pub(super) enum Message {
    Return(Idle, ActionId, Box<Return>),
    Signal(Signal),
}

/// What a worker thread comes back with.
pub(super) enum Return {
    Done(Done),
    Answer(Answer),
    Arrived(Result<Done, String>),
}

/// An action from its start, through any stages, to its end.
pub(super) struct Attempt {
    pub kind: Kind,
    pub started: Time,
    pub started_ms: u64,
    /// What its stages printed.
    pub output: Vec<u8>,
    pub reasons: Vec<String>,
    /// It was up to date, and runs only to be compared.
    pub is_checked: bool,
    /// Its files if it is traced, or else any reason why not.
    pub subject: Result<Arc<Subject>, Option<String>>,
    /// Its output was a placeholder.
    pub had_stayed: bool,
    pub has_stages: bool,
    /// That of its first stage, which the others' files are in or under.
    pub stage_directory: Option<Vec<u8>>,
    pub of_stages: Vec<Traced>,
}

impl Attempt {
    pub fn restart(&mut self, now_ms: u64) {
        self.started_ms = if self.has_stages { self.started_ms } else { now_ms };
    }
}

/// The state that a build has only while it runs.
pub(super) struct Running {
    pub tools: Arc<Tools>,
    pub admission: Admission,
    pub errands: Errands,
    workers: Workers<(ActionId, Return)>,
    sender: Sender<Message>,
    /// The jobs of a dry run, which are over as soon as they are looked at.
    pub pretended: VecDeque<ActionId>,
    pub attempts: HashMap<ActionId, Attempt>,
    /// For each stage whose work a shortcut has done, that run.
    pub ahead: HashMap<ActionId, Box<Ahead>>,
    pub notes: HashSet<String>,
    /// The pure actions whose outputs an opaque one may have changed in place, if one has run.
    pub made_purely: Vec<ActionId>,
    pub ran_opaque: bool,
    pub failures: usize,
    pub exit_code: i32,
    /// Nothing more is started once this is set.
    error: Option<BuildError>,
    interrupted: Option<Instant>,
    /// The signal that console commands are still to be sent.
    for_console: Option<Signal>,
}

impl Running {
    /// Does `work` on a worker thread.
    pub fn start(
        &mut self,
        id: ActionId,
        work: impl FnOnce(&Tools) -> Return + Send + 'static,
    ) -> Result<(), BuildError> {
        let (tools, sender) = (self.tools.clone(), self.sender.clone());
        let report =
            move |worker, (id, it)| drop(sender.send(Message::Return(worker, id, Box::new(it))));
        let started = self.workers.start(Box::new(move || (id, work(&tools))), report);
        started.map_err(|error| format!("cannot start a thread: {error}").into())
    }

    fn interrupt(&mut self, signal: Signal) {
        self.tools.stopping.cancel();
        self.tools.runner.stop(signal, false);
        (self.interrupted, self.for_console) = (Some(Instant::now()), Some(signal));
        self.error = Some(BuildError::Interrupted);
    }

    fn check(&mut self, result: Result<(), BuildError>) {
        if let Err(error) = result {
            self.error.get_or_insert(error);
        }
    }
}

impl Build<'_> {
    pub fn run(&mut self, resources: Resources) -> Result<(), BuildError> {
        let Resources { runner, store, remote, limits } = resources;
        let remote = remote.filter(|_| !self.settings.dry_run && !self.settings.check);
        let (sender, messages) = channel();
        let signals = sender.clone();
        let _watch = SignalWatch::start(move |signal| drop(signals.send(Message::Signal(signal))))
            .map_err(|error| format!("cannot watch for signals: {error}"))?;
        let mut running = Running {
            tools: Arc::new(Tools {
                runner,
                store,
                digests: self.observer.digests.clone(),
                observer: self.observer.clone(),
                cluster: remote.map(|remote| Arc::new(Cluster::new(remote))),
                stopping: Cancel::default(),
            }),
            admission: Admission::new(limits),
            errands: Errands::default(),
            workers: Workers::new(),
            sender,
            pretended: VecDeque::new(),
            attempts: HashMap::default(),
            ahead: HashMap::default(),
            notes: HashSet::default(),
            made_purely: Vec::new(),
            ran_opaque: false,
            failures: 0,
            exit_code: 0,
            error: None,
            interrupted: None,
            for_console: None,
        };
        self.sink.hear(&Event::BuildStarted);
        self.drive(&mut running, &messages);
        self.settle_with_server(&mut running, &messages);
        let allowed = self.allow_for_edits(&running);
        running.check(allowed);
        self.journal.save_witnesses(self.graph);
        self.sink.hear(&Event::BuildFinished);

        let summary = match (running.error, running.failures) {
            (Some(BuildError::LostOutputs), 1..) => "subcommand failed",
            (Some(BuildError::LostOutputs), 0) => {
                self.remove_placeholders();
                return Err(BuildError::LostOutputs);
            }
            (Some(error), _) => return Err(error),
            (None, 0) => return Ok(()),
            (None, failures) if failures < self.settings.failures_allowed => {
                "cannot make progress due to previous errors"
            }
            (None, _) if self.settings.failures_allowed > 1 => "subcommands failed",
            (None, _) => "subcommand failed",
        };
        Err(BuildError::Failed { code: running.exit_code, summary })
    }

    fn drive(&mut self, running: &mut Running, messages: &Receiver<Message>) {
        let mut rescanned = false;
        loop {
            let mut patience = TICK;
            if !self.is_stopping(running) {
                let started = self.start_what_is_ready(running).map(|room| {
                    if room == Room::Contended {
                        patience = POLL;
                    }
                });
                running.check(started);
            }
            if self.is_stopping(running) {
                running.errands.cancel();
            }
            self.pass_on_warning(running, false);
            running.admission.return_spare_slots();
            if running.admission.running() + running.errands.in_flight() > 0 {
                rescanned = false;
                self.wait(running, messages, patience);
            } else if self.unfinished == 0 || running.error.is_some() || running.failures > 0 {
                return;
            } else if std::mem::replace(&mut rescanned, true) {
                running.check(Err("stuck [this is a bug]".to_owned().into()));
            } else {
                // An expansion has closed a cycle, which only a scan of the whole can find.
                let scanned = self.rescan();
                running.check(scanned);
            }
        }
    }

    pub(super) fn is_stopping(&self, running: &Running) -> bool {
        running.error.is_some() || running.failures >= self.settings.failures_allowed
    }

    /// Waits for what is still being uploaded, or cancelled.
    fn settle_with_server(&mut self, running: &mut Running, messages: &Receiver<Message>) {
        let Some(cluster) = running.tools.cluster.clone() else { return };
        let started = Instant::now();
        while !cluster.remote.settle(TICK) {
            let is_hurried = running.interrupted.is_some() || running.errands.is_slow;
            match messages.try_recv() {
                Ok(Message::Signal(_)) if running.interrupted.is_some() => break,
                Ok(Message::Signal(signal)) => running.interrupt(signal),
                _ if is_hurried && started.elapsed() > LAST_WAIT => break,
                _ => self.sink.hear(&Event::Tick { at_ms: self.now_ms() }),
            }
        }
        self.pass_on_warning(running, running.error.is_none());
    }

    fn start_what_is_ready(&mut self, running: &mut Running) -> Result<Room, BuildError> {
        let (mut passed_over, cluster) = (Vec::new(), running.tools.cluster.clone());
        let room = loop {
            if !self.unblocked.is_empty() {
                // Freeing them may scan again, which has to see the whole queue.
                passed_over.drain(..).for_each(|entry| self.queue.put_back(entry));
                self.enqueue_unblocked()?;
            }
            let is_full = match cluster {
                Some(_) => !running.errands.has_room(),
                None => running.admission.is_full(),
            };
            if is_full || passed_over.len() == MOST_PASSED_OVER {
                break Room::Full;
            }
            let Some(entry) = self.queue.pop() else { break Room::Free };
            let action = self.graph.action(entry.action());
            let (id, pool) = (action.id, action.pool());
            if action.is(Flags::PHONY) {
                self.queue.release(pool);
                passed_over.drain(..).for_each(|entry| self.queue.put_back(entry));
                self.complete(id)?;
                continue;
            }
            if action
                .stage()
                .is_some_and(|stage| self.nodes[stage.parent.index()].state == State::Failed)
            {
                continue;
            }
            if cluster.is_some() {
                self.launch(running, id, 0)?;
                continue;
            }
            let peak_kb =
                running.admission.expected_peak_kb(self.recorded_peak_kb(id), self.family(id));
            if !running.admission.has_memory_for(peak_kb) {
                passed_over.push(entry);
                continue;
            }
            match running.admission.room() {
                Room::Free => self.launch(running, id, peak_kb)?,
                room => {
                    passed_over.push(entry);
                    break room;
                }
            }
        };
        passed_over.into_iter().for_each(|entry| self.queue.put_back(entry));
        cluster.map_or(Ok(room), |cluster| self.place_errands(running, &cluster))
    }

    fn enqueue_unblocked(&mut self) -> Result<(), BuildError> {
        while let Some(id) = self.unblocked.pop_front() {
            match *self.node(id) {
                Node { state: State::Waiting, waits: 0, .. } => {
                    if self.graph.action(id).stage().is_none() && self.is_spared(id)? {
                        self.complete(id)?;
                        continue;
                    }
                    self.node(id).state = State::Queued;
                }
                Node { state: State::Staged, .. } => {}
                // A scan has judged it again since.
                _ => continue,
            }
            self.queue.push(id, self.graph.action(id).pool(), self.nodes[id.index()].priority);
        }
        Ok(())
    }

    fn is_spared(&mut self, id: ActionId) -> Result<bool, BuildError> {
        match self.judge(id, true)? {
            Verdict::Stale(_) => Ok(false),
            Verdict::Redate if !self.settings.dry_run => self.redate(id).map(|()| true),
            _ => Ok(true),
        }
    }

    fn wait(&mut self, running: &mut Running, messages: &Receiver<Message>, patience: Duration) {
        let message = match running.pretended.is_empty() {
            true => messages.recv_timeout(patience).map_err(drop),
            false => messages.try_recv().map_err(drop),
        };
        match message {
            Err(()) if let Some(id) = running.pretended.pop_front() => {
                self.receive(running, id, Done::ran(Exit::default(), 0))
            }
            Ok(Message::Return(worker, id, returned)) => {
                running.workers.reuse(worker);
                let done = match *returned {
                    Return::Done(done) => self.hear_local(running, id, done),
                    Return::Answer(answer) => self.hear_answer(running, id, answer).map(|()| None),
                    Return::Arrived(result) => Ok(self.hear_arrival(running, id, result)),
                };
                match done {
                    Ok(Some(done)) => self.receive(running, id, done),
                    done => running.check(done.map(drop)),
                }
            }
            Ok(Message::Signal(signal)) => match running.interrupted {
                // A terminal sends one Ctrl-C to us and to a console command, which may end first.
                Some(since) if since.elapsed() < CONSOLE_GRACE => {}
                Some(_) => running.tools.runner.stop(Signal::KILL, true),
                None => running.interrupt(signal),
            },
            Err(_) => {
                if running.interrupted.is_some_and(|since| since.elapsed() > CONSOLE_GRACE)
                    && let Some(signal) = running.for_console.take()
                {
                    running.tools.runner.stop(signal, true);
                }
                self.sink.hear(&Event::Tick { at_ms: self.now_ms() });
            }
        }
    }

    fn receive(&mut self, running: &mut Running, id: ActionId, done: Done) {
        if done.exit.code == Exit::INTERRUPTED && running.interrupted.is_none() {
            running.interrupt(Signal::INTERRUPT);
        }
        if running.interrupted.is_some() {
            self.abandon(running, id);
        } else if done.has_lost_input {
            running.admission.withdraw(id);
            running.check(Err(BuildError::LostOutputs));
        } else {
            let finished = self.finish(running, id, done);
            running.check(finished);
        }
    }

    pub(super) fn family(&self, id: ActionId) -> Family {
        let action = self.graph.action(id);
        action.stage().map_or(Family::Rule(action.label_id()), |stage| Family::Stage(stage.kind))
    }

    pub(super) fn recorded_peak_kb(&self, id: ActionId) -> Option<u32> {
        let output = self.graph.action(id).outputs()[0];
        self.journal
            .run(output)
            .map(|run| run.peak_kb)
            .or_else(|| Some(self.journal.pure_run(output)?.peak_kb))
    }
}
