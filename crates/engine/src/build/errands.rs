//! Scheduling with a server. A pure action is looked up first. If it is not found, it goes to a core
//! or to the cluster, whichever has room first. A core that has nothing to do races the cluster, so
//! no server can hold a build up for long.

use super::Build;
use super::launch::{Job, Launch};
use super::schedule::{Return, Running};
use crate::job::{Done, Tools};
use crate::limits::Room;
use crate::remote::{Arrival, Cluster, Task, Trip};
use crate::{BuildError, Event, Outcome};
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_exec::remote::{Cancel, Fault, RemoteMode};
use hone_exec::{Runner, Signal};
use hone_graph::ActionId;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::{Duration, Instant};

const MOST_LOOK_UPS: usize = 256;
/// How far look-ups run ahead of the actions that have missed.
const MOST_WAITING: usize = 256;
const HEAD_START: Duration = Duration::from_secs(1);

type Rank = (u64, Reverse<ActionId>);

#[derive(Default)]
pub(super) struct Errands {
    tasks: HashMap<ActionId, Errand>,
    /// Those that are no tasks, and wait for a core.
    jobs: HashMap<ActionId, Job>,
    for_core: BinaryHeap<Rank>,
    /// In hybrid mode these may take a core too.
    for_cluster: BinaryHeap<Rank>,
    look_ups: usize,
    executions: usize,
    arrivals: usize,
    racers: usize,
    /// How long cores have stood idle for look-ups that were slow, and since when if they still do.
    idled: (Duration, Option<Instant>),
    pub is_slow: bool,
    executed: usize,
    overtaken: usize,
    has_explained: bool,
}

struct Errand {
    task: Arc<dyn Task>,
    away: Option<Away>,
    /// Runs it here meanwhile.
    racer: Option<Arc<dyn Runner>>,
    /// Waits for the racer to stop.
    arrival: Option<Arrival>,
    /// Completes "it ran here, because …".
    reason: String,
}

struct Away {
    cancel: Cancel,
    since: Instant,
    executes: bool,
}

pub(super) struct Answer {
    executes: bool,
    result: Result<Option<Arrival>, Fault>,
}

impl Errands {
    pub fn has_room(&self) -> bool {
        self.look_ups + self.arrivals < MOST_LOOK_UPS
            && self.for_core.len() + self.for_cluster.len() < MOST_WAITING
    }

    pub fn in_flight(&self) -> usize {
        self.look_ups + self.executions + self.arrivals
    }

    pub fn cancel(&mut self) {
        self.tasks.values().flat_map(|errand| &errand.away).for_each(|away| away.cancel.cancel());
    }
}

impl Build<'_> {
    pub(super) fn begin_errand(
        &mut self,
        running: &mut Running,
        id: ActionId,
        launch: Launch,
    ) -> Result<(), BuildError> {
        match launch {
            Launch::Job(job) => {
                running.errands.jobs.insert(id, job);
                running.errands.for_core.push(self.rank(id));
                Ok(())
            }
            Launch::Task(task) => {
                let (away, racer, arrival, reason) = Default::default();
                running.errands.tasks.insert(id, Errand { task, away, racer, arrival, reason });
                Self::send(running, id, false)
            }
        }
    }

    /// Starts what has been waiting, wherever there is room for it.
    pub(super) fn place_errands(
        &mut self,
        running: &mut Running,
        cluster: &Cluster,
    ) -> Result<Room, BuildError> {
        let policy = cluster.remote.policy();
        if policy.mode != RemoteMode::Remote && !cluster.remote.executes() {
            let Errands { for_core, for_cluster, .. } = &mut running.errands;
            for_core.append(for_cluster);
        }
        let room = loop {
            let Errands { for_core, for_cluster, .. } = &mut running.errands;
            let shares = policy.mode == RemoteMode::Hybrid && for_core.is_empty();
            let queue = if shares { for_cluster } else { for_core };
            let Some(&(_, Reverse(id))) = queue.peek() else { break self.race(running, cluster)? };
            let peak_kb =
                running.admission.expected_peak_kb(self.recorded_peak_kb(id), self.family(id));
            match running.admission.has_memory_for(peak_kb).then(|| running.admission.room()) {
                Some(Room::Free) => queue.pop(),
                room => break room.unwrap_or(Room::Full),
            };
            let job = match running.errands.tasks.get(&id).map(|errand| errand.task.clone()) {
                Some(task) => Some(Box::new(move |tools: &Tools| task.run(tools)) as Job),
                None => running.errands.jobs.remove(&id),
            };
            // The time that it has waited is none of its own.
            running.attempts.entry(id).and_modify(|it| it.restart(self.now_ms()));
            job.map_or(Ok(()), |job| self.start_job(running, id, job, peak_kb))?;
        };
        while running.errands.executions < policy.jobs
            && let Some((_, Reverse(id))) = running.errands.for_cluster.pop()
        {
            running.attempts.entry(id).and_modify(|it| it.restart(self.now_ms()));
            Self::send(running, id, true)?;
        }
        Ok(room)
    }

    fn send(running: &mut Running, id: ActionId, executes: bool) -> Result<(), BuildError> {
        let Some(errand) = running.errands.tasks.get_mut(&id) else { return Ok(()) };
        let (task, cancel) = (errand.task.clone(), Cancel::default());
        errand.away = Some(Away { cancel: cancel.clone(), since: Instant::now(), executes });
        running.start(id, move |tools| {
            let result = tools.cluster.as_deref().ok_or(Fault::Cancelled).and_then(|cluster| {
                let trip = &Trip { tools, cluster, cancel: &cancel };
                if executes { task.execute(trip).map(Some) } else { task.look_up(trip) }
            });
            Return::Answer(Answer { executes, result })
        })?;
        *if executes { &mut running.errands.executions } else { &mut running.errands.look_ups } +=
            1;
        Ok(())
    }

    /// For when nothing waits for a core. One is left free for what may come to.
    fn race(&mut self, running: &mut Running, cluster: &Cluster) -> Result<Room, BuildError> {
        let (policy, jobs) = (cluster.remote.policy(), running.admission.jobs());
        loop {
            let errands = &mut running.errands;
            let was_idle_since = errands.idled.1.take();
            if policy.mode == RemoteMode::Remote
                || running.admission.is_full()
                || errands.racers >= (jobs - 1).max(1)
            {
                return Ok(Room::Full);
            }
            let trips = errands.tasks.iter().filter(|(_, errand)| errand.racer.is_none());
            let trips = trips.filter_map(|(&id, errand)| Some((id, errand.away.as_ref()?)));
            let is_due = |away: &Away| {
                away.since.elapsed() > HEAD_START || (errands.is_slow && !away.executes)
            };
            let due = trips.filter(|(_, away)| is_due(away));
            let Some((id, away)) = due.min_by_key(|(_, away)| (!away.executes, away.since)) else {
                return Ok(Room::Free);
            };
            // A look-up may spare much work, so it is raced only once the server has proved slow.
            if !away.executes && !errands.is_slow {
                let idled =
                    errands.idled.0 + was_idle_since.map_or(Duration::ZERO, |it| it.elapsed());
                (errands.idled, errands.is_slow) =
                    ((idled, Some(Instant::now())), idled > policy.patience);
                if errands.is_slow {
                    cluster.remote.warn(
                        "the remote server is slow, so the build no longer waits for it".into(),
                    );
                }
                return Ok(Room::Free);
            }
            let peak_kb =
                running.admission.expected_peak_kb(self.recorded_peak_kb(id), self.family(id));
            match running.admission.has_memory_for(peak_kb).then(|| running.admission.room()) {
                Some(Room::Free) => {}
                room => return Ok(room.unwrap_or(Room::Full)),
            }
            let Some(errand) = errands.tasks.get_mut(&id) else { return Ok(Room::Free) };
            let (task, runner) = (errand.task.clone(), running.tools.runner.apart());
            (errand.racer, errands.racers) = (Some(runner.clone()), errands.racers + 1);
            let job = Box::new(move |tools: &Tools| task.run(&Tools { runner, ..tools.clone() }));
            self.start_job(running, id, job, peak_kb)?;
        }
    }

    pub(super) fn hear_answer(
        &mut self,
        running: &mut Running,
        id: ActionId,
        answer: Answer,
    ) -> Result<(), BuildError> {
        let (Answer { executes, result }, is_stopping) = (answer, self.is_stopping(running));
        let errands = &mut running.errands;
        *if executes { &mut errands.executions } else { &mut errands.look_ups } -= 1;
        let (Some(cluster), Some(errand)) =
            (running.tools.cluster.clone(), errands.tasks.get_mut(&id))
        else {
            return Ok(());
        };
        errand.away = None;
        let (mode, rank) = (cluster.remote.policy().mode, self.rank(id));
        let may_execute = mode != RemoteMode::Cache && errand.task.may_execute();
        match (result, &errand.racer) {
            _ if is_stopping => {}
            (Ok(Some(arrival)), racer) => {
                errands.executed += usize::from(executes);
                match racer {
                    Some(racer) => racer.stop(Signal::INTERRUPT, false),
                    None => return Self::arrive(running, id, arrival),
                }
                errand.arrival = Some(arrival);
            }
            (Err(Fault::Server(message)), _) if mode == RemoteMode::Remote => {
                return Err(BuildError::Remote(message));
            }
            (_, Some(_)) => {}
            (Ok(None), None) if may_execute => errands.for_cluster.push(rank),
            (result, None) => {
                errand.reason =
                    if let Err(Fault::Unfit(reason)) = result { reason } else { String::new() };
                errands.for_core.push(rank);
            }
        }
        Ok(())
    }

    fn arrive(running: &mut Running, id: ActionId, arrival: Arrival) -> Result<(), BuildError> {
        running.start(id, move |tools| {
            Return::Arrived(match &tools.cluster {
                Some(cluster) => cluster.gate.pass(|| arrival(tools)),
                None => arrival(tools),
            })
        })?;
        running.errands.arrivals += 1;
        Ok(())
    }

    pub(super) fn hear_arrival(
        &mut self,
        running: &mut Running,
        id: ActionId,
        result: Result<Done, String>,
    ) -> Option<Done> {
        let errands = &mut running.errands;
        errands.arrivals -= 1;
        let reason = match result {
            Ok(done) => return errands.tasks.remove(&id).map(|_| done),
            Err(reason) => reason,
        };
        errands.tasks.get_mut(&id)?.reason = reason;
        errands.for_core.push(self.rank(id));
        None
    }

    /// For a job that has run here. `None` if it has lost a race.
    pub(super) fn hear_local(
        &mut self,
        running: &mut Running,
        id: ActionId,
        mut done: Done,
    ) -> Result<Option<Done>, BuildError> {
        let is_stopping = self.is_stopping(running);
        let Some(mut errand) = running.errands.tasks.remove(&id) else { return Ok(Some(done)) };
        running.errands.racers -= usize::from(errand.racer.take().is_some());
        if let Some(arrival) = errand.arrival.take().filter(|_| done.exit.code != 0) {
            running.admission.withdraw(id);
            running.errands.tasks.insert(id, errand);
            return if is_stopping {
                Ok(None)
            } else {
                Self::arrive(running, id, arrival).map(|()| None)
            };
        }
        if let Some(away) = &errand.away {
            away.cancel.cancel();
            running.errands.overtaken += usize::from(away.executes);
        }
        if done.outcome == Outcome::Ran && !errand.reason.is_empty() {
            let mut reason = [format!("it ran here, because {}", errand.reason)];
            self.respell_all(&mut reason);
            let is_asked = running
                .tools
                .cluster
                .iter()
                .any(|it| it.remote.policy().mode == RemoteMode::Remote);
            if is_asked && !std::mem::replace(&mut running.errands.has_explained, true) {
                let name = self.graph.action(id).name().as_bstr();
                self.sink.hear(&Event::Note(&format!(
                    "not every action can run remotely: as for {name}, {}",
                    reason[0]
                )));
            }
            done.traced.iter_mut().for_each(|traced| traced.misses.extend(reason.clone()));
        }
        Ok(Some(done))
    }

    pub(super) fn pass_on_warning(&mut self, running: &Running, is_over: bool) {
        let Some(cluster) = &running.tools.cluster else { return };
        if let Errands { executed: 0, overtaken: count @ 1.., .. } = running.errands
            && is_over
        {
            cluster.remote.warn(format!(
                "the remote cluster is slow, or has no worker free: this machine finished all {count} of its actions first"
            ));
        }
        cluster.remote.take_warning().iter().for_each(|it| self.sink.hear(&Event::Warning(it)));
    }

    fn rank(&self, id: ActionId) -> Rank {
        (self.nodes[id.index()].priority, Reverse(id))
    }
}
