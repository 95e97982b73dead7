//! A seeded simulation of the scheduler, the action cache and the race between local and remote.
//!
//! The engine, the executor and the store are the real ones, on files in memory. Commands and the
//! server are fakes. Each step edits the project, evicts something or builds, with failures, lost
//! workers and crashes. Every build that succeeds must leave what a clean build gives.
//! `HONE_TEST_STEPS` and `HONE_TEST_SEED` make it longer or different. The seed fixes the steps and
//! the faults, though not the order in which threads run.
#![cfg(test)]
#![expect(clippy::disallowed_methods, reason = "the tests take their options from variables")]

mod chance;
mod front_end;
mod machine;
mod project;
mod server;

use chance::Chance;
use front_end::SimulatedFrontEnd;
use hone_base::{Digest, Environment, Stamp};
use hone_engine::{Build, BuildError, EngineOptions, Event, EventSink, Journal, Limits, Workspace};
use hone_executor::{Executor, FactReader};
use hone_os::LocalDisk;
use hone_remote::{DeferredOutput, RemoteMode};
use hone_store::{DEFAULT_LIMIT, Store};
use machine::{FakeRunner, Machine};
use project::Project;
use server::{FakeServer, Storage};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

/// A project is replaced after this many steps.
const LIFETIME: u64 = 250;

/// How often each thing has happened.
type Tally = BTreeMap<&'static str, u64>;

struct Simulation<'a> {
    chance: Chance,
    project: Project,
    storage: Arc<Mutex<Storage>>,
    tally: &'a mut Tally,
}

/// What is fixed for one build.
#[derive(Clone, Copy, Debug)]
struct Conditions {
    target: usize,
    jobs: usize,
    has_store: bool,
    server: Option<RemoteMode>,
    /// Commands are killed and workers lost, as this seed decides.
    faults: Option<u64>,
    /// hone dies at this event.
    crash: Option<usize>,
    failures_allowed: usize,
}

struct Events<'a> {
    tally: &'a mut Tally,
    crash: Option<usize>,
    machine: Arc<Machine>,
}

impl EventSink for Events<'_> {
    fn on_event(&mut self, event: &Event<'_>) {
        if let Event::Finished(finished) = event {
            *self.tally.entry(finished.outcome.word()).or_default() += 1;
        }
        self.crash = self.crash.map(|left| {
            left.checked_sub(1).unwrap_or_else(|| {
                self.machine.has_crashed.store(true, Ordering::SeqCst);
                resume_unwind(Box::new(Crash))
            })
        });
    }
}

struct Crash;

impl Simulation<'_> {
    fn step(&mut self) {
        match self.chance.below(18) {
            0..6 => self.project.edit_file(&mut self.chance),
            6 | 7 => self.project.edit_graph(&mut self.chance),
            8 => self.project.damage_output(&mut self.chance),
            9 => self.evict_from_store(),
            10 => self.storage.lock().unwrap().evict(&mut self.chance),
            11 if self.chance.one_in(4) => {
                ["out", "stages"].iter().for_each(|it| drop(fs::remove_dir_all(it)))
            }
            11 if self.chance.one_in(8) => drop(fs::remove_file("journal")),
            11 => self.project.edit_file(&mut self.chance),
            // A cold build on one core has enough work for the cluster too, and so for races.
            12 if self.chance.one_in(3) => {
                ["out", "stages", "store"].iter().for_each(|it| drop(fs::remove_dir_all(it)));
                self.storage = Arc::default();
                let conditions = self.random_conditions();
                let (target, server) = (self.project.actions.len() - 1, Some(RemoteMode::Hybrid));
                self.build_and_compare(Conditions { target, server, jobs: 1, ..conditions });
            }
            _ => {
                let conditions = self.random_conditions();
                self.build_and_compare(conditions);
            }
        }
        wait_for_the_clock();
    }

    fn evict_from_store(&mut self) {
        let table = self.chance.pick(&["commands", "blobs", "latest"]);
        let _ = fs::remove_dir_all(format!("store/v2/{table}/{:x}", self.chance.below(16)));
    }

    fn random_conditions(&mut self) -> Conditions {
        let chance = &mut self.chance;
        Conditions {
            target: chance
                .below(self.project.actions.len())
                .max(chance.below(self.project.actions.len())),
            jobs: 1 + chance.below(3),
            has_store: !chance.one_in(4),
            server: chance.pick(&[
                None,
                None,
                Some(RemoteMode::Cache),
                Some(RemoteMode::Hybrid),
                Some(RemoteMode::Hybrid),
                Some(RemoteMode::Remote),
            ]),
            faults: chance.one_in(3).then(|| chance.next()),
            crash: chance.one_in(8).then(|| chance.below(16)),
            failures_allowed: chance.pick(&[1, usize::MAX]),
        }
    }

    fn build_and_compare(&mut self, conditions: Conditions) {
        let result = match self.build(conditions, false) {
            Some(Err(BuildError::LostOutputs)) => {
                *self.tally.entry("lost outputs").or_default() += 1;
                self.build(conditions, true)
            }
            result => result,
        };
        let context = || format!("{conditions:?}\n{:#?}", self.project);
        match (result, self.project.clean_build(conditions.target)) {
            (None, _) => *self.tally.entry("crash").or_default() += 1,
            (Some(Ok(_)), Some(expected)) => {
                for (file, text) in expected {
                    let deferred = DeferredOutput::at(file.as_ref())
                        .filter(|_| file != Project::output(conditions.target));
                    *self.tally.entry("deferred").or_default() += u64::from(deferred.is_some());
                    let found =
                        deferred.map(|it| it.0.digest).or(Digest::of_file(file.as_ref()).ok());
                    assert_eq!(
                        found,
                        Some(Digest::of(text.as_bytes())),
                        "{file} is wrong: {}",
                        context()
                    );
                }
                if self.chance.one_in(4) {
                    let again = self.build(Conditions { crash: None, ..conditions }, false);
                    assert!(
                        matches!(again, Some(Ok(false))),
                        "it builds again: {again:?} {conditions:?}\n{:#?}",
                        self.project
                    );
                }
            }
            (Some(Err(BuildError::Failed { .. })), None) => {}
            (Some(Err(BuildError::Failed { .. } | BuildError::Remote(_))), _)
                if conditions.faults.is_some() => {}
            (result, expected) => {
                panic!("{result:?}, but a clean build gives {expected:?}: {}", context())
            }
        }
    }

    /// Returns whether there was anything to do, or `None` after a crash.
    fn build(
        &mut self,
        conditions: Conditions,
        downloads_all: bool,
    ) -> Option<Result<bool, BuildError>> {
        let machine = Arc::new(Machine::new(conditions.faults));
        let environment = Arc::new(Environment {
            directory: std::env::current_dir().unwrap(),
            ..Environment::default()
        });
        let store =
            conditions.has_store.then(|| Arc::new(Store::new("store".as_ref(), DEFAULT_LIMIT)));
        let facts = Arc::new(FactReader::new(environment, store.clone(), None, Vec::new()));
        let server = conditions.server.map(|mode| {
            Arc::new(FakeServer::new(mode, self.storage.clone(), machine.clone())) as _
        });
        let executor = Executor::new(
            Arc::new(FakeRunner::new(machine.clone())),
            facts.clone(),
            store,
            server,
            None,
        );

        let (mut graph, disk) = (self.project.graph(), LocalDisk::new(File::create("lock").ok()));
        let target = graph.file(Project::output(conditions.target).as_bytes());
        let mut journal = Journal::open("journal".as_ref(), &mut graph, true).unwrap();
        let front_end = &mut SimulatedFrontEnd::new(&self.project);
        let mut sink =
            Events { tally: self.tally, crash: conditions.crash, machine: machine.clone() };
        let options = EngineOptions {
            failures_allowed: conditions.failures_allowed,
            downloads_all,
            ..Default::default()
        };
        let workspace = Workspace {
            graph: &mut graph,
            journal: &mut journal,
            front_end,
            disk: &disk,
            facts: &facts,
            sink: &mut sink,
            options,
        };
        let result = catch_unwind(AssertUnwindSafe(|| {
            let mut build = Build::new(workspace);
            let has_work = build.plan(&[target], None)?;
            has_work
                .then(|| build.run(executor, Limits::jobs(conditions.jobs)))
                .transpose()
                .map(|_| has_work)
        }));
        drop(sink);
        // The threads of a build that has crashed stand for the commands that outlive it.
        while Arc::strong_count(&machine) > 1 {
            std::thread::yield_now();
        }
        *self.tally.entry("stopped by the server's result").or_default() +=
            machine.stopped.load(Ordering::SeqCst);
        *self.tally.entry("lost worker").or_default() +=
            machine.lost_workers.load(Ordering::SeqCst);
        *self.tally.entry("overtaken worker").or_default() +=
            machine.overtaken_workers.load(Ordering::SeqCst);
        match result {
            Ok(result) => {
                if journal.is_worth_compacting() {
                    journal.compact(&graph, |_| true).unwrap();
                }
                Some(result)
            }
            Err(panic) if panic.is::<Crash>() => {
                let torn = &self.chance.next().to_le_bytes()[..self.chance.below(8)];
                let _ = File::options()
                    .append(true)
                    .open("journal")
                    .and_then(|mut it| it.write_all(torn));
                None
            }
            Err(panic) => resume_unwind(panic),
        }
    }
}

/// No person takes two steps within one tick of the file system's clock.
fn wait_for_the_clock() {
    let stamp =
        || fs::write("clock", "").and_then(|()| Stamp::of("clock".as_ref())).unwrap().modified;
    let first = stamp();
    while stamp() == first {}
}

#[test]
fn every_build_gives_what_a_clean_build_gives() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    let (steps, seed, mut tally) =
        (setting("HONE_TEST_STEPS", 3000u64), setting("HONE_TEST_SEED", 1), Tally::new());
    for life in 0..steps.div_ceil(LIFETIME) {
        let directory =
            tempfile::tempdir_in(Path::new("/dev/shm")).or_else(|_| tempfile::tempdir()).unwrap();
        std::env::set_current_dir(directory.path()).unwrap();
        let mut chance = Chance(seed << 32 | life);
        let project = Project::new(&mut chance);
        let mut simulation =
            Simulation { chance, project, storage: Arc::default(), tally: &mut tally };
        let passed =
            catch_unwind(AssertUnwindSafe(|| (0..LIFETIME).for_each(|_| simulation.step())));
        assert!(
            passed.is_ok(),
            "in project {life} of seed {seed}, which is left in {:?}",
            directory.keep()
        );
    }
    let _ = writeln!(std::io::stderr(), "{tally:?}");
    for wanted in [
        "ran",
        "restored",
        "remote",
        "remote-restored",
        "up-to-date",
        "failed",
        "crash",
        "deferred",
        "lost worker",
        "overtaken worker",
    ] {
        assert!(
            tally.get(wanted).is_some_and(|&count| count > 0),
            "nothing was {wanted}: {tally:?}"
        );
    }
}
