//! Runs tests, configure steps and checks as observed actions. The process must be in the build directory.

use crate::{Wiring, ninja_program};
use hone_base::{Command, Message, path};
use hone_cc::observed::{ObservedModel, Step};
use hone_engine::{BuildError, Event, EventSink};
use hone_graph::{
    ActionList, Delegations, Inputs, Kind, Observed, OnWorkers, Prepared, QueryKind, Value, Work,
};
use hone_os::{Ending, machine};
use hone_remote::{Remote, RemoteMode};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// About the most that tracing adds to one call, on a busy machine.
const COST_OF_A_CALL: Duration = Duration::from_micros(40);

#[derive(Clone)]
pub struct Observer {
    pub wiring: Wiring,
}

/// What became of an observed command.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Observation {
    /// As events have it.
    pub result: String,
    pub ms: u32,
    /// Why it ran. Paths in the build directory are relative to that.
    pub reasons: Vec<String>,
    pub uncacheable: Option<String>,
    /// What hone has to say of it, such as that it cannot be started.
    pub complaint: String,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Observation {
    pub fn is_reused(&self) -> bool {
        self.result.ends_with("restored")
    }

    /// A test's status need not be its verdict.
    pub fn judge(&mut self, has_passed: bool) {
        if !has_passed || !(self.is_reused() || self.result == "remote") {
            self.result = if has_passed { "ran" } else { "failed" }.into();
        }
    }
}

impl Observer {
    /// The error says why nothing can be reused or kept.
    pub fn check_usable(&self) -> Result<(), String> {
        let store = self.wiring.settings.store().ok_or("the cache is off")?;
        store.open().map_err(|it| it.to_string())?;
        self.wiring.can_trace()
    }

    /// `definition` is all that decides the result besides the command. It has the values of the variables `defined`.
    pub fn prepare(
        &self,
        (step, name): (Step, &str),
        command: &Command,
        definition: &[u8],
        defined: Vec<Vec<u8>>,
    ) -> Observed {
        let (here, settings) = (&self.wiring.environment, &self.wiring.settings);
        let directory = command.directory.as_ref().unwrap_or(&here.directory);
        let (umask, is_root) = (here.umask, machine::user() == 0);
        let mut identity = vec![
            path::to_bytes(directory).to_vec(),
            path::to_bytes(&here.directory).to_vec(),
            format!("umask={umask:o} root={is_root} limits={}", hone_os::resource_limits()).into(),
            format!("cores={}", machine::cores()).into(),
            definition.into(),
        ];
        let is_remote =
            settings.remote.as_ref().is_some_and(|it| it.policy().mode == RemoteMode::Remote);
        // A worker's processor, limits and variables are not this machine's, so its passes are kept apart.
        identity.extend((is_remote && step == Step::Test).then(|| b"on-workers".to_vec()));
        let mut private = Vec::new();
        if step != Step::Test {
            // hone's own program stands in for Ninja, and is known by its version.
            identity
                .extend([hone_os::kernel(), concat!("hone=", env!("CARGO_PKG_VERSION")).into()]);
            let links = here.directory.join(crate::checks::LINKS);
            let own = [ninja_program(here).ok(), settings.store_directory.clone()];
            let own =
                own.into_iter().flatten().filter_map(|it| it.canonicalize().ok()).chain([links]);
            private.extend(own.map(|it| path::to_bytes(&it).to_vec()));
        }
        let (identity, words, environment) =
            (identity.join(&b' '), command.words(), here.of(command));
        let (host, policy) = (hone_os::host_name(), Default::default());
        let model =
            ObservedModel { step, identity, words, environment, defined, private, host, policy };
        // A test changes files as it goes, so in hybrid mode no core could race a worker for it.
        let may_leave = is_remote && step == Step::Test && !model.quotes_secret_of(here);
        let name = format!("{name} in {}", here.directory.display());
        Observed {
            on_workers: may_leave.then(OnWorkers::default),
            ..Observed::new(name, Arc::new(model))
        }
    }

    /// The calls that tracing can afford within a fifth of a time limit.
    pub fn calls_within(limit: Option<Duration>) -> u64 {
        limit.map_or(u64::MAX, |it| (it.div_duration_f64(5 * COST_OF_A_CALL) as u64).max(1000))
    }

    /// Runs `count` actions, and calls `on_end` as each ends. Returns the warnings that came later.
    pub fn run_all(
        &self,
        (count, max_jobs): (usize, usize),
        work: &mut dyn FnMut(usize) -> Work,
        on_end: &mut dyn FnMut(usize, Ending, Observation),
    ) -> Result<Vec<String>, BuildError> {
        let list = ActionList {
            needs: vec![Vec::new(); count],
            prepare: &mut |index| Prepared::new(Kind::COMMAND, work(index)),
            max_jobs,
            keeps_going: true,
            shares_job_slots: false,
        };
        let here = format!("{}/", self.wiring.environment.directory.display());
        let mut ends = Ends { on_end, here, notes: Vec::new(), warnings: Vec::new() };
        let ran = self.wiring.run_list(list, &mut ends);
        if let Some(store) = self.wiring.settings.store() {
            let _ = hone_store::ledger::settle(&store, &Default::default());
        }
        match ran {
            Ok(()) | Err(BuildError::Failed { .. }) => Ok(ends.warnings),
            Err(error) => Err(error),
        }
    }

    pub fn run(
        &self,
        command: Command,
        observed: Observed,
    ) -> Result<(Ending, Observation), BuildError> {
        let (work, mut end) = (Work::Command(command, Inputs::Observed(observed.into())), None);
        let later = self.run_all((1, 1), &mut |_| work.clone(), &mut |_, ending, it| {
            end = Some((ending, it))
        })?;
        let (ending, mut observation) = end.ok_or(BuildError::Interrupted)?;
        observation.warnings.extend(later);
        Ok((ending, observation))
    }

    /// What a command has used of the build directory, if that is known. A path with a slash at its
    /// end stands for all that is in it.
    pub fn needs_in(&self, footprints: &Delegations) -> Option<Vec<String>> {
        let footprint = hone_base::lock(footprints).pop().filter(|it| !it.read.is_empty())?;
        let here = path::to_bytes(&self.wiring.environment.directory);
        let need = |fact: &hone_graph::Fact| {
            let inner = String::from_utf8_lossy(path::within(&fact.query.name, here)?);
            match (fact.query.kind, fact.value) {
                (QueryKind::Listing, _) => Some(format!("{inner}/")),
                (_, Value::Directory) => None,
                _ => Some(inner.into()),
            }
        };
        Some(footprint.read.iter().filter_map(need).collect())
    }
}

struct Ends<'a> {
    on_end: &'a mut dyn FnMut(usize, Ending, Observation),
    here: String,
    notes: Vec<String>,
    warnings: Vec<String>,
}

impl EventSink for Ends<'_> {
    fn on_event(&mut self, event: &Event<'_>) {
        match event {
            Event::Message(Message::Note(text)) => self.notes.push(text.clone()),
            Event::Message(Message::Warning(text)) => self.warnings.push(text.clone()),
            Event::Finished(it) => {
                let shorten = |text: &str| text.replace(&self.here, "");
                let mut observation = Observation {
                    result: it.outcome.word().into(),
                    ms: it.ms,
                    reasons: it.account.misses.iter().map(|it| shorten(it)).collect(),
                    uncacheable: it.account.uncacheable.map(shorten),
                    complaint: String::from_utf8_lossy(it.output).into(),
                    notes: std::mem::take(&mut self.notes),
                    warnings: std::mem::take(&mut self.warnings),
                };
                if observation.reasons.is_empty() {
                    let reason = match observation.is_reused() {
                        true => "nothing that it read or looked for has changed",
                        false => "it was to run in any case",
                    };
                    observation.reasons.push(reason.into());
                }
                log::debug!(
                    "{}: {:?}, {:?}",
                    observation.result,
                    observation.reasons,
                    observation.uncacheable
                );
                (self.on_end)(it.action.id.index(), it.ending, observation)
            }
            _ => {}
        }
    }
}
