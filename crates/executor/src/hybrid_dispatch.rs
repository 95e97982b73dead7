//! Hybrid execution: where each task goes next.
//!
//! With no server, every task waits for a core. With one, a cacheable task is looked up first. If it
//! is not found, it goes to a core or to the cluster, whichever has room first. A core that has
//! nothing to do races the cluster, so no server can hold a build up for long.
//!
//! The dispatcher only hands out steps and takes their reports. The scheduler says when a core is
//! free, and runs the steps on its threads.

use crate::remote::{PendingResult, RemoteCall};
use crate::{ActionResult, Executor, Outcome, Task, stack};
use foldhash::HashMap;
use hone_base::{Cancel, Error, Message};
use hone_graph::ActionId;
use hone_os::{Runner, Signal};
use hone_remote::{RemoteError, RemoteMode};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_LOOK_UPS: usize = 256;
/// How far look-ups run ahead of the tasks that have missed.
const MAX_WAITING: usize = 256;

/// Blocking work for a thread.
pub type Step = Box<dyn FnOnce(&dyn Fn(Message)) -> Report + Send>;
type Rank = (u64, Reverse<ActionId>);

pub enum Report {
    /// From a step that had a core.
    Local(ActionResult),
    Server {
        executes: bool,
        answer: Result<Option<PendingResult>, RemoteError>,
    },
    Materialized(std::io::Result<ActionResult>),
}

pub struct Dispatcher {
    executor: Arc<Executor>,
    jobs: HashMap<ActionId, Job>,
    for_core: BinaryHeap<Rank>,
    /// Tasks that wait for a worker. In hybrid mode they may take a core instead.
    for_cluster: BinaryHeap<Rank>,
    /// Steps that need no core, and can start at once.
    ready: VecDeque<(ActionId, Step)>,
    /// The steps in flight that look a result up or materialize it.
    look_ups: usize,
    executions: usize,
    racers: usize,
    is_stopping: bool,
    speed: ServerSpeed,
}

struct Job {
    task: Arc<Task>,
    rank: Rank,
    call: Option<Call>,
    /// Runs the task here while the call goes on.
    racer: Option<Arc<dyn Runner>>,
    /// The server's result, while it waits for the racer to stop.
    pending: Option<PendingResult>,
    local_reason: Option<String>,
    placed_at: Option<Instant>,
}

/// A call to the server that is in flight.
struct Call {
    cancel: Cancel,
    since: Instant,
    executes: bool,
}

#[derive(Default)]
struct ServerSpeed {
    /// How long cores have stood idle for slow look-ups, and since when if they still do.
    idled: Duration,
    idle_since: Option<Instant>,
    is_slow: bool,
    executed: usize,
    /// The executions that a core has finished first.
    overtaken: usize,
}

impl Dispatcher {
    pub fn new(executor: Arc<Executor>) -> Self {
        let (jobs, for_core, for_cluster, ready, speed) = Default::default();
        let (look_ups, executions, racers, is_stopping) = Default::default();
        Self {
            executor,
            jobs,
            for_core,
            for_cluster,
            ready,
            look_ups,
            executions,
            racers,
            is_stopping,
            speed,
        }
    }

    /// Whether one more task can make progress without a core.
    pub fn can_look_ahead(&self) -> bool {
        self.executor.cluster.is_some()
            && self.look_ups < MAX_LOOK_UPS
            && self.for_core.len() + self.for_cluster.len() < MAX_WAITING
    }

    pub fn has_remote_work(&self) -> bool {
        self.look_ups + self.executions > 0
    }

    pub fn is_server_slow(&self) -> bool {
        self.speed.is_slow
    }

    /// Tasks of a higher `priority` get a core or a worker first.
    pub fn submit(&mut self, id: ActionId, priority: u64, task: Task) {
        let is_looked_up = self.executor.cluster.is_some()
            && task.cacheable().is_some()
            && task.done_ahead.is_none();
        let (task, rank) = (Arc::new(task), (priority, Reverse(id)));
        let (call, racer, pending, local_reason, placed_at) = Default::default();
        self.jobs.insert(id, Job { task, rank, call, racer, pending, local_reason, placed_at });
        match is_looked_up {
            true => self.call_server(id, false),
            false => self.for_core.push(rank),
        }
    }

    /// The task that the next free core should get.
    pub fn next_for_core(&mut self) -> Option<ActionId> {
        let mode = self.executor.remote().map(|remote| (remote.policy().mode, remote.executes()));
        if matches!(mode, Some((RemoteMode::Cache | RemoteMode::Hybrid, false))) {
            self.for_core.append(&mut self.for_cluster);
        }
        let shared =
            self.for_cluster.peek().filter(|_| matches!(mode, Some((RemoteMode::Hybrid, _))));
        self.for_core.peek().or(shared).map(|&(_, Reverse(id))| id)
    }

    /// The task for which a core that has nothing else to do should race the server.
    pub fn next_to_race(&mut self, has_free_core: bool, cores: usize) -> Option<ActionId> {
        let (remote, speed) = (self.executor.remote()?, &mut self.speed);
        let (policy, idle_since) = (remote.policy(), speed.idle_since.take());
        // One core is left free for the tasks that may come.
        if policy.mode == RemoteMode::Remote || !has_free_core || self.racers >= (cores - 1).max(1)
        {
            return None;
        }
        let calls = self.jobs.iter().filter(|(_, job)| job.racer.is_none());
        let calls = calls.filter_map(|(&id, job)| Some((id, job.call.as_ref()?)));
        let is_due = |call: &Call| {
            call.since.elapsed() > policy.head_start || (speed.is_slow && !call.executes)
        };
        let (id, call) =
            calls.filter(|it| is_due(it.1)).min_by_key(|(_, call)| (!call.executes, call.since))?;
        if call.executes || speed.is_slow {
            return Some(id);
        }
        // A look-up may spare much work, so it is raced only once the server has proved slow.
        speed.idled += idle_since.map_or(Duration::ZERO, |it| it.elapsed());
        (speed.idle_since, speed.is_slow) = (Some(Instant::now()), speed.idled > policy.patience);
        if speed.is_slow {
            remote.warn("the remote server is slow, so the build no longer waits for it".into());
        }
        None
    }

    /// For the task that `next_for_core` or `next_to_race` has just named.
    pub fn run_on_core(&mut self, id: ActionId) -> Option<Step> {
        let (job, mut executor) = (self.jobs.get_mut(&id)?, self.executor.clone());
        if job.call.is_some() {
            let runner = job.racer.insert(executor.runner.child_runner()).clone();
            executor = Arc::new(Executor { runner, ..Executor::clone(&executor) });
            self.racers += 1;
        } else {
            self.for_core.pop().or_else(|| self.for_cluster.pop());
            job.placed_at = executor.cluster.is_some().then(Instant::now);
        }
        let task = job.task.clone();
        Some(Box::new(move |send| Report::Local(stack::run(&executor, &task, send))))
    }

    /// The next step that needs no core. Call it once the free cores have had their pick.
    pub fn next_without_core(&mut self) -> Option<(ActionId, Step)> {
        let max_executions = self.executor.remote().map_or(0, |remote| remote.policy().jobs);
        if self.executions < max_executions
            && !self.is_stopping
            && let Some((_, Reverse(id))) = self.for_cluster.pop()
        {
            self.call_server(id, true);
        }
        self.ready.pop_front()
    }

    /// Returns the task's result, if it now has one. The error is a failure of a server that may not fail.
    pub fn on_report(
        &mut self,
        id: ActionId,
        report: Report,
    ) -> Result<Option<ActionResult>, Error> {
        let result = match report {
            Report::Server { executes, answer } => {
                return self.on_answer(id, executes, answer).map(|()| None);
            }
            Report::Local(result) => self.on_local(id, result),
            Report::Materialized(result) => {
                self.look_ups -= 1;
                let reason = |error| format!("its result could not be used: {error}");
                result.map_err(|error| self.fall_back(id, Some(reason(error)))).ok()
            }
        };
        Ok(result.and_then(|result| {
            let Job { placed_at, local_reason, .. } = self.jobs.remove(&id)?;
            let local_reason =
                local_reason.filter(|it| result.outcome == Outcome::Ran && !it.is_empty());
            Some(ActionResult { placed_at, local_reason, ..result })
        }))
    }

    /// Cancels the calls in flight, and makes no more.
    pub fn stop(&mut self) {
        self.is_stopping = true;
        self.jobs.values().flat_map(|job| &job.call).for_each(|call| call.cancel.cancel());
    }

    /// For when a step could not be started, so that no report of it will come.
    pub fn abandon_step(&mut self, id: ActionId) {
        let executes =
            self.jobs.get(&id).and_then(|job| job.call.as_ref()).is_some_and(|it| it.executes);
        *if executes { &mut self.executions } else { &mut self.look_ups } -= 1;
    }

    /// For the end of a build.
    pub fn warn_if_overtaken(&self) {
        if let (Some(remote), ServerSpeed { executed: 0, overtaken: count @ 1.., .. }) =
            (self.executor.remote(), &self.speed)
        {
            remote.warn(format!(
                "the remote cluster is slow, or has no worker free: this machine finished all {count} of its actions first"
            ));
        }
    }

    fn call_server(&mut self, id: ActionId, executes: bool) {
        let (Some(job), Some(cluster)) = (self.jobs.get_mut(&id), self.executor.cluster.clone())
        else {
            return;
        };
        let (executor, task, cancel) = (self.executor.clone(), job.task.clone(), Cancel::default());
        job.call = Some(Call { cancel: cancel.clone(), since: Instant::now(), executes });
        job.placed_at = executes.then(Instant::now);
        *if executes { &mut self.executions } else { &mut self.look_ups } += 1;
        let step = move |_: &dyn Fn(Message)| {
            let call = &RemoteCall { executor: &executor, cluster: &cluster, cancel: &cancel };
            let answer = if executes {
                stack::execute_remotely(call, &task).map(Some)
            } else {
                stack::look_up(call, &task)
            };
            Report::Server { executes, answer }
        };
        self.ready.push_back((id, Box::new(step)));
    }

    fn on_answer(
        &mut self,
        id: ActionId,
        executes: bool,
        answer: Result<Option<PendingResult>, RemoteError>,
    ) -> Result<(), Error> {
        *if executes { &mut self.executions } else { &mut self.look_ups } -= 1;
        let (Some(job), Some(remote)) = (self.jobs.get_mut(&id), self.executor.remote()) else {
            return Ok(());
        };
        job.call = None;
        let mode = remote.policy().mode;
        self.speed.executed += usize::from(executes && answer.is_ok());
        match (answer, &job.racer) {
            _ if self.is_stopping => {}
            (Ok(Some(pending)), None) => self.materialize(id, pending),
            (Ok(Some(pending)), Some(racer)) => {
                racer.stop(Signal::INTERRUPT, false);
                job.pending = Some(pending);
            }
            (Err(RemoteError::Server(message)), _) if mode == RemoteMode::Remote => {
                return Err(Error::machine(message));
            }
            (_, Some(_)) => {}
            (Ok(None), None) if mode != RemoteMode::Cache && job.task.remote.may_execute => {
                self.for_cluster.push(job.rank)
            }
            (Err(RemoteError::Unfit(reason)), None) => self.fall_back(id, Some(reason)),
            (_, None) => self.fall_back(id, None),
        }
        Ok(())
    }

    /// `None` if the core has lost a race.
    fn on_local(&mut self, id: ActionId, result: ActionResult) -> Option<ActionResult> {
        let job = self.jobs.get_mut(&id)?;
        self.racers -= usize::from(job.racer.take().is_some());
        if let Some(pending) = job.pending.take().filter(|_| result.has_failed()) {
            self.materialize(id, pending);
            return None;
        }
        if let Some(call) = &job.call {
            call.cancel.cancel();
            self.speed.overtaken += usize::from(call.executes);
        }
        Some(result)
    }

    fn materialize(&mut self, id: ActionId, pending: PendingResult) {
        let (Some(job), Some(cluster)) = (self.jobs.get(&id), self.executor.cluster.clone()) else {
            return;
        };
        let (executor, task) = (self.executor.clone(), job.task.clone());
        let step = move |_: &dyn Fn(Message)| {
            let obtain = || pending(&executor, &task);
            Report::Materialized(
                cluster.local_work.pass(|| stack::complete(&executor, &task, obtain)),
            )
        };
        if !self.is_stopping {
            self.look_ups += 1;
            self.ready.push_back((id, Box::new(step)));
        }
    }

    /// Leaves the task to this machine.
    fn fall_back(&mut self, id: ActionId, reason: Option<String>) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.local_reason = reason;
            self.for_core.push(job.rank);
        }
    }
}
