//! Runs a traced command with the parts that its [`Precompiler`] asks for.
//!
//! A part is a task like any other, but is found only once the cache has missed. The first command
//! that needs it makes it, and any other waits for that.

use crate::key::CacheKey;
use crate::remote::RemoteCall;
use crate::traced::{self, Known};
use crate::{ActionFiles, ActionResult, Executor, Task, stack};
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Command, CommandLine, Digest, KeyBuilder, lock, path, publish_if_changed};
use hone_graph::{
    Fact, Host, Inputs, Locality, Made, Part, PartRole, Precompiler, Query, QueryKind, Traced,
    Value, Work,
};
use hone_store::CacheEntry;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::sync::{Arc, Mutex};

/// What precompiling did for one command.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Precompilation {
    pub parts: Vec<PartUse>,
    /// Completes "it is compiled as it stands, because …".
    pub fallback: Option<String>,
    /// An output that a check found to do something else than a plain compile's.
    pub unlike_plain: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PartUse {
    pub output: String,
    pub description: String,
    pub role: PartRole,
    /// As events have it, and the milliseconds of CPU, if this command was the one to get the part.
    pub obtained: Option<(String, u32)>,
}

/// The parts of one build, by their lines and sources.
#[derive(Default)]
pub struct PartStates(Mutex<HashMap<Digest, Arc<Mutex<State>>>>);

#[derive(Default)]
enum State {
    #[default]
    Absent,
    Failed {
        is_accident: bool,
    },
    Present {
        made: Made,
        read: Vec<Fact>,
        outputs: Vec<Fact>,
    },
}

/// A command for which a choice has been made.
pub struct Chosen<'a> {
    host: TaskHost<'a>,
    precompiler: Result<Box<dyn Precompiler + 'a>, String>,
    /// Commands give the same bytes only if this is the same.
    pub choice: Vec<u8>,
}

struct TaskHost<'a> {
    executor: &'a Executor,
    task: &'a Task,
    command: &'a Command,
    known: Vec<Known>,
    parts: Vec<PartUse>,
    /// A failure may have had another cause than the inputs, such as a full disk.
    has_had_accident: bool,
}

impl<'a> Chosen<'a> {
    pub fn choose(executor: &'a Executor, task: &'a Task, command: &'a Command) -> Option<Self> {
        let mut precompiler = task.model().precompiler(&task.line())?;
        let mut host = TaskHost {
            executor,
            task,
            command,
            known: Vec::new(),
            parts: Vec::new(),
            has_had_accident: false,
        };
        let mut choice = Vec::new();
        precompiler = precompiler.and_then(|mut it| {
            choice = it.choose(&mut host)?;
            Ok(it)
        });
        Some(Self { host, precompiler, choice })
    }

    /// Whatever goes wrong with the parts, the command is then run as it stands.
    pub fn run(mut self, key: &mut CacheKey) -> (ActionResult, Option<CacheEntry>) {
        let TaskHost { executor, task, command, .. } = self.host;
        let mut account = Precompilation::default();
        let (mut result, entry) = self.try_with_parts(key, &mut account).unwrap_or_else(|reason| {
            account.fallback = Some(reason);
            traced::run(executor, task, command, key, &self.host.known)
        });
        // Its bytes are right, but may not be those that the next build would make.
        let entry = entry.filter(|_| !self.host.has_had_accident);
        account.parts = self.host.parts;
        result.precompilation = Some(Box::new(account));
        (result, entry)
    }

    fn try_with_parts(
        &mut self,
        key: &mut CacheKey,
        account: &mut Precompilation,
    ) -> Result<(ActionResult, Option<CacheEntry>), String> {
        let (precompiler, host) =
            (self.precompiler.as_mut().map_err(|it| it.clone())?, &mut self.host);
        let TaskHost { executor, task, .. } = *host;
        let line = precompiler.prepare(host, task.check.is_some())?;
        let run = traced::record(executor, task, &host.with_line(line), key, &host.known);
        match run.as_ref().map(|it| &it.1).filter(|_| !executor.stopping.is_cancelled()) {
            Some(result) if result.has_failed() => {
                host.has_had_accident |= is_accident(result);
                return Err("it fails with its headers precompiled".into());
            }
            Some(result) => {
                precompiler.accept(host, &result.exit.output)?;
                let unlike = task
                    .check
                    .as_ref()
                    .and_then(|_| precompiler.compare(host, &result.exit.output));
                account.unlike_plain = unlike.map(|it| it.to_str_lossy().into());
            }
            None => {}
        }
        Ok(traced::conclude(task, run))
    }
}

impl TaskHost<'_> {
    fn with_line(&self, line: Vec<u8>) -> Command {
        Command { line: CommandLine::Shell(line), ..self.command.clone() }
    }

    fn ask(&mut self, kind: QueryKind, file: &[u8]) -> Value {
        let query = Query::new(kind, path::tidy(file));
        let reading = self.executor.facts.read(kind, &query.name);
        self.known.push(Known { query, reading, is_opened: false });
        reading.value
    }

    /// Goes down the whole stack, but for workers.
    fn obtain(&self, part: &Part) -> Option<ActionResult> {
        let source = path::from_bytes(&part.source.0);
        fs::create_dir_all(source.parent()?).ok()?;
        // Under Make, each compile has a process of its own. Not every file system has locks.
        let directory = File::open(source.parent()?).ok()?;
        let _ = directory.lock();
        publish_if_changed(source, &part.source.1).ok()?;
        let traced = Traced {
            model: part.model.clone(),
            locality: Locality::Any,
            read_by_stages: Vec::new(),
        };
        let command = Command {
            variables: self.command.variables.clone(),
            ..Command::shell(part.line.clone())
        };
        let files = ActionFiles {
            inputs: vec![part.source.0.clone()],
            outputs: part.outputs.clone(),
            ..ActionFiles::default()
        };
        let task = Task::new(Work::Command(command, Inputs::Traced(traced)), Arc::new(files));
        let cluster = self.executor.cluster.clone().filter(|_| part.role != PartRole::Own);
        let executor = &Executor { cluster, ..self.executor.clone() };
        let shared = executor.cluster.as_deref().and_then(|cluster| {
            let pending = stack::look_up(
                &RemoteCall { executor, cluster, cancel: &executor.stopping },
                &task,
            )
            .ok()??;
            stack::complete(executor, &task, || pending(executor, &task)).ok()
        });
        Some(shared.unwrap_or_else(|| stack::run(executor, &task, &|_| {})))
    }

    /// What the part has read, if that and its outputs are still as they were.
    fn confirm(&self, state: &State, role: PartRole) -> Option<(Made, Vec<Known>)> {
        let State::Present { made, read, outputs } = state else { return None };
        let reader = &self.executor.facts;
        let holds = |fact: &Fact| {
            Some(reader.read(fact.query.kind, &fact.query.name)).filter(|it| it.value == fact.value)
        };
        outputs.iter().try_for_each(|it| holds(it).map(drop))?;
        let mut known = Vec::new();
        for fact in
            read.iter().filter(|it| role != PartRole::Survey && it.query.kind == QueryKind::Content)
        {
            let (query, reading) = (fact.query.clone(), holds(fact)?);
            if !self.task.model().is_private(&query.name) {
                known.push(Known {
                    query,
                    reading,
                    is_opened: matches!(reading.value, Value::File(_)),
                });
            }
        }
        Some((made.clone(), known))
    }
}

impl Host for TaskHost<'_> {
    fn look(&mut self, file: &[u8]) -> Value {
        self.ask(QueryKind::Content, file)
    }

    fn exists(&mut self, file: &[u8]) -> bool {
        self.ask(QueryKind::FileType, file) != Value::Absent
    }

    fn make(&mut self, part: Part) -> Option<Made> {
        let id = KeyBuilder::new("part").with(&part.line).with(&part.source.1).finish();
        let slot = lock(&self.executor.parts.0).entry(id).or_default().clone();
        let (mut state, mut obtained) = (lock(&slot), None);
        let mut found = self.confirm(&state, part.role);
        if found.is_none() && !matches!(*state, State::Failed { .. }) {
            let result = self.obtain(&part);
            obtained = result
                .as_ref()
                .map(|it| (it.outcome.word().to_owned(), it.exit.cpu.as_millis() as u32));
            let failed = State::Failed { is_accident: result.as_ref().is_none_or(is_accident) };
            *state = result.and_then(|it| present(it, &part.outputs[0])).unwrap_or(failed);
            found = self.confirm(&state, part.role);
        }
        self.has_had_accident |= matches!(*state, State::Failed { is_accident: true });
        if found.is_some() || obtained.is_some() {
            let output = String::from_utf8_lossy(&part.outputs[0]).into();
            self.parts.push(PartUse {
                output,
                description: part.description,
                role: part.role,
                obtained,
            });
        }
        let (made, known) = found?;
        self.known.extend(known);
        Some(made)
    }

    fn run(&mut self, line: Vec<u8>) -> Option<Vec<u8>> {
        let command = traced::as_traced(&self.executor.facts, &self.with_line(line));
        Some(self.executor.spawn(&command, None))
            .filter(|it| !it.has_failed())
            .map(|it| it.exit.output)
    }
}

/// A fault of the input comes with a line and a column.
fn is_accident(result: &ActionResult) -> bool {
    let output = &result.exit.output;
    let is_number = |it: &[u8]| !it.is_empty() && it.iter().all(u8::is_ascii_digit);
    let has_position = Vec::from_iter(output.split_str(":"))
        .windows(2)
        .any(|it| is_number(it[0]) && is_number(it[1]));
    let blames_machine = ["No space left", "File too large", "quota exceeded", "of memory"]
        .iter()
        .any(|it| output.contains_str(it));
    result.has_failed() && (blames_machine || !has_position)
}

fn present(result: ActionResult, output: &[u8]) -> Option<State> {
    (!result.has_failed()).then_some(())?;
    let trace = result.trace.filter(|it| it.is_pure())?;
    let value = trace.made.iter().find(|it| it.query.name == output)?.value;
    let inputs = CacheEntry::id_of(trace.read.iter().map(|it| (&it.query, it.value)));
    let made = Made { printed: result.exit.output, value, inputs };
    Some(State::Present { made, read: trace.read, outputs: trace.made })
}
