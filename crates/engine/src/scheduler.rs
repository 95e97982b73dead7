//! The scheduler: owns the jobs, job slots, memory, pools and threads of a build, and its signals.
//! It knows actions only by their ids, and sees only their results.

mod admission;
mod queue;
mod workers;

pub use admission::{Demand, Family, Limits};

use crate::BuildError;
use admission::{Admission, Room};
use foldhash::HashMap;
use hone_base::{Error, Message};
use hone_executor::{ActionResult, Dispatcher, Executor, Report, Step, Task};
use hone_graph::{ActionId, Graph, PoolId};
use hone_os::{Ending, Exit, Signal, SignalWatch};
use queue::Queue;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use workers::{Idle, Workers};

const TICK: Duration = Duration::from_millis(100);
/// How often to look for a job slot, or a fall in the load, while jobs wait for one.
const POLL: Duration = Duration::from_millis(10);
/// How long a console command has to act on a terminal's Ctrl-C before it is sent the signal.
const CONSOLE_GRACE: Duration = Duration::from_millis(300);
/// How long a build that is interrupted, or whose server is slow, waits for the server at its end.
const LAST_WAIT: Duration = Duration::from_secs(2);
/// How many actions may be passed over in search of one that fits.
const MAX_PASSED_OVER: usize = 64;

/// What ends a wait.
pub enum Wake {
    Finished(ActionId, Box<ActionResult>),
    Message(Message),
    /// Time has passed, and nothing has happened.
    Tick,
    /// Something has happened that concerns only the scheduler.
    Internal,
    /// Nothing is in flight.
    Idle,
}

enum Inbound {
    Report(Idle, ActionId, Box<Report>),
    Message(Message),
    Signal(Signal),
}

pub struct Scheduler {
    executor: Arc<Executor>,
    dispatcher: Dispatcher,
    queue: Queue,
    admission: Admission,
    /// The demands of the tasks that have started and not finished.
    demands: HashMap<ActionId, Demand>,
    workers: Workers<(ActionId, Report)>,
    sender: Sender<Inbound>,
    receiver: Receiver<Inbound>,
    /// The jobs of a dry run, which are over as soon as they are waited for.
    pretended: VecDeque<ActionId>,
    is_contended: bool,
    is_stopping: bool,
    interrupted: Option<Instant>,
    /// The signal that console commands are still to be sent.
    for_console: Option<Signal>,
    _signals: SignalWatch,
}

impl Scheduler {
    pub fn new(graph: &Graph, executor: Executor, limits: Limits) -> Result<Self, Error> {
        let (executor, (sender, receiver)) = (Arc::new(executor), channel());
        let signals = sender.clone();
        let signals = SignalWatch::start(move |signal| drop(signals.send(Inbound::Signal(signal))))
            .map_err(|error| Error::machine(format_args!("cannot watch for signals: {error}")))?;
        Ok(Self {
            dispatcher: Dispatcher::new(executor.clone()),
            executor,
            queue: Queue::new(graph),
            admission: Admission::new(limits),
            demands: HashMap::default(),
            workers: Workers::new(),
            sender,
            receiver,
            pretended: VecDeque::new(),
            is_contended: false,
            is_stopping: false,
            interrupted: None,
            for_console: None,
            _signals: signals,
        })
    }

    pub fn executor(&self) -> &Executor {
        &self.executor
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.is_some()
    }

    /// Adds an action whose inputs are ready.
    pub fn enqueue(&mut self, id: ActionId, pool: PoolId, priority: u64) {
        self.queue.push(id, pool, priority);
    }

    pub fn retain_queued(&mut self, keep: impl Fn(ActionId) -> bool) {
        self.queue.retain(keep);
    }

    /// The next action to prepare, if there is room for one. It holds a place in its pool until
    /// `leave_pool`. `demand` is `None` for an action that needs no job.
    pub fn next(&mut self, demand: impl Fn(ActionId) -> Option<Demand>) -> Option<ActionId> {
        // With a server, an action is looked up before it needs a core.
        if self.executor.remote().is_some() {
            let next = if self.dispatcher.can_look_ahead() { self.queue.pop() } else { None };
            return next.map(|it| it.action());
        }
        self.pick(&demand, true).or_else(|| self.pick(&demand, false))
    }

    /// `spaces_twins` passes over an action while another with its source runs.
    fn pick(
        &mut self,
        demand: &dyn Fn(ActionId) -> Option<Demand>,
        spaces_twins: bool,
    ) -> Option<ActionId> {
        let (mut passed_over, mut next) = (Vec::new(), None);
        while !self.admission.is_full()
            && passed_over.len() < MAX_PASSED_OVER
            && let Some(entry) = self.queue.pop()
        {
            let demand = demand(entry.action());
            let source = demand.and_then(|it| it.source).filter(|_| spaces_twins);
            if source.is_some() && self.demands.values().any(|it| it.source == source) {
                passed_over.push(entry);
                continue;
            }
            let room = demand.map_or(Room::Free, |it| self.room_for(it));
            match room {
                Room::Free => next = Some(entry.action()),
                _ => passed_over.push(entry),
            }
            if room != Room::OutOfMemory {
                break;
            }
        }
        passed_over.into_iter().for_each(|entry| self.queue.put_back(entry));
        next
    }

    pub fn leave_pool(&mut self, pool: PoolId) {
        self.queue.release(pool);
    }

    pub fn start(
        &mut self,
        id: ActionId,
        priority: u64,
        demand: Demand,
        task: Task,
    ) -> Result<(), Error> {
        self.demands.insert(id, demand);
        self.dispatcher.submit(id, priority, task);
        self.dispatch(false)
    }

    /// Counts the action as a job, and has it succeed without running.
    pub fn pretend(&mut self, id: ActionId, demand: Demand) {
        self.admission.admit(id, demand);
        self.pretended.push_back(id);
    }

    /// Starts nothing more, and cancels the calls to the server. Running commands go on.
    pub fn stop(&mut self) {
        self.is_stopping = true;
        self.dispatcher.stop();
    }

    pub fn wait(&mut self) -> Result<Wake, BuildError> {
        self.dispatch(true)?;
        self.admission.return_spare_slots();
        if self.admission.is_idle() && !self.dispatcher.has_remote_work() {
            return Ok(Wake::Idle);
        }
        let patience = match std::mem::take(&mut self.is_contended) {
            _ if !self.pretended.is_empty() => Duration::ZERO,
            true => POLL,
            false => TICK,
        };
        Ok(match self.receiver.recv_timeout(patience) {
            Ok(Inbound::Report(worker, id, report)) => {
                self.workers.reuse(worker);
                self.on_report(id, *report)?
                    .map_or(Wake::Internal, |it| Wake::Finished(id, it.into()))
            }
            Ok(Inbound::Message(message)) => Wake::Message(message),
            Ok(Inbound::Signal(signal)) => {
                match self.interrupted {
                    // A terminal sends one Ctrl-C to hone and to a console command, which may end first.
                    Some(since) if since.elapsed() < CONSOLE_GRACE => {}
                    Some(_) => self.executor.stop(Signal::KILL, true),
                    None => self.interrupt(signal),
                }
                Wake::Internal
            }
            Err(_) if let Some(id) = self.pretended.pop_front() => {
                self.admission.release(id, 0);
                Wake::Finished(id, ActionResult::ran(Exit::success(Vec::new())).into())
            }
            Err(_) => {
                let is_due = self.interrupted.is_some_and(|since| since.elapsed() > CONSOLE_GRACE);
                if let Some(signal) = self.for_console.take_if(|_| is_due) {
                    self.executor.stop(signal, true);
                }
                Wake::Tick
            }
        })
    }

    /// Waits for what is still being uploaded or cancelled, and calls `tick` meanwhile.
    pub fn wait_for_server(&mut self, has_error: bool, mut tick: impl FnMut()) {
        let (executor, started) = (self.executor.clone(), Instant::now());
        while executor.remote().is_some_and(|remote| !remote.settle(TICK)) {
            let is_hurried = self.is_interrupted() || self.dispatcher.is_server_slow();
            match self.receiver.try_recv() {
                Ok(Inbound::Signal(_)) if self.is_interrupted() => break,
                Ok(Inbound::Signal(signal)) => self.interrupt(signal),
                _ if is_hurried && started.elapsed() > LAST_WAIT => break,
                _ => tick(),
            }
        }
        if !has_error && !self.is_interrupted() {
            self.dispatcher.warn_if_overtaken();
        }
    }

    /// Gives the free cores to waiting tasks, and starts the steps that need none.
    fn dispatch(&mut self, may_race: bool) -> Result<(), Error> {
        while !self.is_stopping {
            let (has_free_core, cores) = (!self.admission.is_full(), self.admission.jobs());
            let waiting = self.dispatcher.next_for_core();
            let next = waiting.or_else(|| {
                may_race.then(|| self.dispatcher.next_to_race(has_free_core, cores))?
            });
            let Some((id, demand)) = next.and_then(|id| Some((id, *self.demands.get(&id)?))) else {
                break;
            };
            if self.room_for(demand) != Room::Free {
                break;
            }
            let Some(step) = self.dispatcher.run_on_core(id) else { break };
            self.spawn(id, step)?;
            self.admission.admit(id, demand);
        }
        while let Some((id, step)) = self.dispatcher.next_without_core() {
            self.spawn(id, step).inspect_err(|_| self.dispatcher.abandon_step(id))?;
        }
        Ok(())
    }

    fn room_for(&mut self, demand: Demand) -> Room {
        let room = self.admission.room_for(demand);
        self.is_contended |= room == Room::Contended;
        room
    }

    fn spawn(&mut self, id: ActionId, step: Step) -> Result<(), Error> {
        let (messages, reports) = (self.sender.clone(), self.sender.clone());
        let job = move || (id, step(&|message| drop(messages.send(Inbound::Message(message)))));
        let report =
            move |worker, (id, it)| drop(reports.send(Inbound::Report(worker, id, Box::new(it))));
        let started = self.workers.start(Box::new(job), report);
        started.map_err(|error| Error::machine(format_args!("cannot start a thread: {error}")))
    }

    fn on_report(
        &mut self,
        id: ActionId,
        mut report: Report,
    ) -> Result<Option<ActionResult>, BuildError> {
        if let Report::Local(result) = &mut report {
            result.exit.peak_kb = self.admission.release(id, result.exit.peak_kb);
        }
        let Some(result) = self.dispatcher.on_report(id, report).map_err(BuildError::Remote)?
        else {
            return Ok(None);
        };
        self.demands.remove(&id);
        if result.exit.ending == Ending::Interrupted && !self.is_interrupted() {
            self.interrupt(Signal::INTERRUPT);
        }
        Ok(Some(result))
    }

    fn interrupt(&mut self, signal: Signal) {
        self.executor.stop(signal, false);
        (self.interrupted, self.for_console) = (Some(Instant::now()), Some(signal));
        self.stop();
    }
}
