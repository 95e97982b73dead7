//! Scheduling, on a fake disk and a fake runner. A command is the name of the file that it writes.

#![cfg(test)]

use hone_base::{Command, CommandLine, Digest, Error, Stamp, Time};
use hone_engine::{
    Build, BuildError, EngineOptions, Event, EventSink, Journal, Limits, Run, Workspace,
};
use hone_executor::{Executor, FactReader};
use hone_graph::{
    ActionId, ActionText, Capabilities, FileId, Flags, FrontEnd, Graph, Kind, NewAction, Pool,
    PoolId, Preparation, Prepared, Work,
};
use hone_os::{Disk, Exit, Found, Links, Runner, Signal, Tracing};
use proptest::prelude::*;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::{Arc, Mutex};

/// Each file's date is also the clock's when it was written.
#[derive(Default)]
struct World(Mutex<HashMap<Vec<u8>, Time>>);

impl World {
    fn touch(&self, path: &[u8]) {
        let mut files = self.0.lock().unwrap();
        let now = files.values().max().map_or(1, |latest| latest + 1);
        files.insert(path.to_vec(), now);
    }
}

impl Disk for World {
    fn stat(&self, path: &[u8], _: Links) -> Found {
        let stamp = |&modified| Found::File(Stamp { modified, changed: modified, size: 0 }, 0);
        self.0.lock().unwrap().get(path).map_or(Found::Missing, stamp)
    }

    fn now(&self) -> Time {
        self.touch(b"clock");
        self.stat(b"clock", Links::Follow).modified()
    }

    fn digest(&self, _: &[u8]) -> io::Result<Digest> {
        Ok(Digest::default())
    }

    fn create_directories(&self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn write(&self, _: &[u8], _: &[u8]) -> io::Result<()> {
        Err(io::Error::other("no test has a response file"))
    }

    fn touch(&self, _: &[u8]) -> io::Result<()> {
        Err(io::Error::other("no test has a pure action"))
    }

    fn remove(&self, path: &[u8]) {
        self.0.lock().unwrap().remove(path);
    }
}

impl Runner for World {
    fn run(&self, command: &Command, _: Option<Tracing<'_>>) -> io::Result<Exit> {
        match &command.line {
            CommandLine::Shell(name) if !name.starts_with(b"bad") => self.touch(name),
            _ => return Ok(Exit::failure("")),
        }
        Ok(Exit::success(Vec::new()))
    }

    fn child_runner(&self) -> Arc<dyn Runner> {
        unreachable!("no test has a server to race")
    }

    fn can_trace(&self) -> Result<(), String> {
        Err("no test has a pure action".into())
    }

    fn stop(&self, _: Signal, _: bool) {}
}

struct Plain;

impl FrontEnd for Plain {
    fn prepare(
        &mut self,
        graph: &mut Graph,
        id: ActionId,
        _: &dyn Fn() -> Capabilities,
    ) -> Result<Preparation, Error> {
        let work = Work::opaque(Command::shell(graph.action(id).text().command));
        Ok(Preparation::Ready(Prepared::new(Kind::COMMAND, work)))
    }
}

#[derive(Default)]
struct History {
    started: Vec<String>,
    running: usize,
    most_running: usize,
}

impl EventSink for History {
    fn on_event(&mut self, event: &Event<'_>) {
        match event {
            Event::Started { action, .. } => {
                self.started.push(String::from_utf8_lossy(action.name()).into_owned());
                self.running += 1;
                self.most_running = self.most_running.max(self.running);
            }
            Event::Finished(_) => self.running -= 1,
            _ => {}
        }
    }
}

#[derive(Default)]
struct Fixture {
    graph: Graph,
    journal: Journal,
    world: Arc<World>,
    options: EngineOptions,
    targets: Vec<FileId>,
}

impl Fixture {
    fn add(&mut self, output: &str, inputs: &[&str], pool: PoolId, flags: Flags) {
        let inputs: Vec<_> = inputs.iter().map(|input| self.graph.file(input.as_bytes())).collect();
        let outputs = &[self.graph.file(output.as_bytes())];
        let id = self
            .graph
            .add_action(&NewAction { outputs, inputs: &inputs, pool, ..Default::default() })
            .unwrap();
        self.graph.set_text(
            id,
            &ActionText { command: output.as_bytes(), ..Default::default() },
            1,
            flags,
        );
        self.targets.extend(outputs);
    }

    fn command(&mut self, output: &str, inputs: &[&str]) {
        self.add(output, inputs, PoolId::UNLIMITED, Flags::NONE);
    }

    fn recall(&mut self, output: &str, ms: u32, peak_kb: u32) {
        let output = self.graph.file(output.as_bytes());
        self.journal
            .record_run(&self.graph, &[output], Run { time: 1, ms, peak_kb, ..Run::default() }, &[])
            .unwrap();
    }

    fn build(&mut self, limits: Limits) -> (Result<(), BuildError>, History) {
        let (mut history, facts) =
            (History::default(), Arc::new(FactReader::new(Arc::default(), None, None, Vec::new())));
        let front_end = &mut Plain;
        let mut build = Build::new(Workspace {
            graph: &mut self.graph,
            journal: &mut self.journal,
            front_end,
            disk: &*self.world,
            facts: &facts,
            sink: &mut history,
            options: self.options,
        });
        let executor = Executor::new(self.world.clone(), facts.clone(), None, None, None);
        (build.plan(&self.targets, None).and_then(|_| build.run(executor, limits)), history)
    }
}

#[test]
fn the_longest_remaining_path_starts_first() {
    let mut fixture = Fixture::default();
    for (output, inputs, ms) in [
        ("a", &[][..], 300),
        ("b", &["a"], 300),
        ("slow", &[], 1000),
        ("quick", &[], 100),
        ("end", &["quick"], 5000),
    ] {
        fixture.command(output, inputs);
        fixture.recall(output, ms, 0);
    }
    assert_eq!(fixture.build(Limits::jobs(1)).1.started, ["quick", "end", "slow", "a", "b"]);
}

#[test]
fn jobs_pools_and_memory_each_limit_what_runs_at_once() {
    for (jobs, depth, memory_kb, expected) in
        [(4, 0, None, 4), (4, 2, None, 2), (8, 0, Some(3500), 3), (8, 0, Some(1), 1)]
    {
        let mut fixture = Fixture::default();
        let pool = fixture.graph.add_pool(Pool { depth });
        for name in ["a", "b", "c", "d", "e", "f"] {
            fixture.add(name, &[], pool, Flags::NONE);
            fixture.recall(name, 1, 1000);
        }
        let (result, history) = fixture.build(Limits { memory_kb, ..Limits::jobs(jobs) });
        assert_eq!(
            (result.is_ok(), history.started.len(), history.most_running),
            (true, 6, expected)
        );
    }
}

#[test]
fn a_failure_stops_its_dependents_and_by_default_all_else() {
    for (failures_allowed, expected) in [(1, &["bad"][..]), (2, &["bad", "other"])] {
        let mut fixture = Fixture {
            options: EngineOptions { failures_allowed, ..Default::default() },
            ..Default::default()
        };
        fixture.command("bad", &[]);
        fixture.command("after", &["bad"]);
        fixture.command("other", &[]);
        let (result, history) = fixture.build(Limits::jobs(1));
        assert!(matches!(result, Err(BuildError::Failed { code: 1, .. })));
        assert_eq!(history.started, expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn an_edit_reruns_exactly_what_is_downstream_each_after_its_inputs(
        edges in prop::collection::vec((prop::collection::vec(0..100usize, 1..4), prop::bool::weighted(0.2)), 1..20),
        jobs in 1..5usize,
    ) {
        let mut fixture = Fixture::default();
        let (mut names, mut downstream) = (vec!["edited".to_owned(), "kept".to_owned()], BTreeSet::from([0]));
        names.iter().for_each(|name| fixture.world.touch(name.as_bytes()));
        let mut expected = BTreeSet::new();
        for (choices, is_phony) in edges {
            let (inputs, name): (Vec<_>, _) = (choices.iter().map(|choice| choice % names.len()).collect(), format!("f{}", names.len()));
            if inputs.iter().any(|input| downstream.contains(input)) {
                downstream.insert(names.len());
                expected.extend((!is_phony).then(|| name.clone()));
            }
            let inputs: Vec<_> = inputs.iter().map(|&input| names[input].as_str()).collect();
            fixture.add(&name, &inputs, PoolId::UNLIMITED, Flags::PHONY.when(is_phony));
            names.push(name);
        }
        fixture.build(Limits::jobs(jobs)).0.unwrap();
        fixture.world.touch(b"edited");
        let started = fixture.build(Limits::jobs(jobs)).1.started;
        prop_assert_eq!(started.len(), expected.len());
        prop_assert_eq!(BTreeSet::from_iter(started), expected);
        // An action that had started before one of its inputs was made would now be out of date.
        prop_assert!(fixture.build(Limits::jobs(jobs)).1.started.is_empty());
    }
}
