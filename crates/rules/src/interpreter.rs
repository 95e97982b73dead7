//! Runs Starlark on a thread of its own, which has a deep stack and can be watched from outside.

use crate::evaluation::Evaluation;
use crate::{Answer, Dependency, Description, Expansion, Package, Probe, Setup, dynamic};
use hone_graph::{FactSource, Memo};
use hone_project::vendored::{Offer, Vendored};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const MAX_MEMORY_KB: u64 = 2 << 20;
/// Unoptimised, the interpreter is some 200 times slower, and would meet this before its limit of steps.
const MAX_TIME: Duration = Duration::from_secs(if cfg!(debug_assertions) { 600 } else { 60 });
const POLL: Duration = Duration::from_millis(20);
/// How long to wait after asking Starlark to stop. A single long operation cannot be cancelled.
const GRACE: Duration = Duration::from_millis(300);

/// What an evaluation needs of the program, on the thread that started it.
pub trait Host {
    fn probe(&mut self, probe: &Probe) -> Result<Answer, String>;

    fn package(&mut self, _dependency: &Dependency) -> Result<Package, String> {
        Err("there are no packages here".into())
    }

    fn vendored(&mut self, _project: &Vendored) -> Result<Memo<Offer>, String> {
        Err("there are no subprojects here".into())
    }

    fn facts(&self) -> Arc<dyn FactSource>;

    fn print(&mut self, text: &str);

    /// The most memory that this process has had, if that is known.
    fn peak_kb(&self) -> Option<u64>;
}

enum Message {
    Probe(Probe, Sender<Result<Answer, String>>),
    Package(Dependency, Sender<Result<Package, String>>),
    Vendored(Box<Vendored>, Sender<Result<Memo<Offer>, String>>),
    Print(String),
    Evaluated(Result<Box<Description>, String>),
    Expanded(Result<Expansion, String>),
}

/// The evaluation thread's channel to the host.
#[derive(Clone)]
pub struct HostChannel {
    messages: Sender<Message>,
    /// Set, with the reason, when the evaluation must stop.
    pub stop: Arc<OnceLock<String>>,
    pub facts: Option<Arc<dyn FactSource>>,
}

/// Holds the functions of `dynamic_output`s, for as long as they may be needed.
pub struct Interpreter {
    requests: Sender<String>,
    messages: Receiver<Message>,
    stop: Arc<OnceLock<String>>,
}

impl Interpreter {
    pub fn evaluate(setup: &Setup, host: &mut dyn Host) -> Result<(Self, Description), String> {
        let ((requests, asked), (sender, messages)) = (channel(), channel());
        let to_host =
            HostChannel { messages: sender, stop: Arc::default(), facts: Some(host.facts()) };
        let (interpreter, setup) =
            (Self { requests, messages, stop: to_host.stop.clone() }, setup.clone());
        let started = hone_starlark::spawn_deep(move || serve(setup, &to_host, &asked));
        started.map_err(|error| format!("cannot start a thread: {error}"))?;
        match interpreter.serve_until_done(host)? {
            Message::Evaluated(description) => Ok((interpreter, *description?)),
            _ => Err(PROTOCOL_ERROR.into()),
        }
    }

    /// Calls the function of a dynamic output, whose inputs must be up to date.
    pub fn expand(&self, id: &str, host: &mut dyn Host) -> Result<Expansion, String> {
        self.requests.send(id.to_owned()).map_err(|_| PROTOCOL_ERROR)?;
        match self.serve_until_done(host)? {
            Message::Expanded(expansion) => expansion,
            _ => Err(PROTOCOL_ERROR.into()),
        }
    }

    fn serve_until_done(&self, host: &mut dyn Host) -> Result<Message, String> {
        let (mut started, mut told) = (Instant::now(), None);
        let (mut looked, baseline_kb) = (started, host.peak_kb().unwrap_or(0));
        loop {
            match self.messages.recv_timeout(POLL) {
                Ok(Message::Probe(probe, reply)) => {
                    let asked = Instant::now();
                    drop(reply.send(host.probe(&probe)));
                    started += asked.elapsed();
                }
                Ok(Message::Package(wanted, reply)) => drop(reply.send(host.package(&wanted))),
                Ok(Message::Vendored(project, reply)) => {
                    let asked = Instant::now();
                    drop(reply.send(host.vendored(&project)));
                    started += asked.elapsed();
                }
                Ok(Message::Print(text)) => host.print(&text),
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Disconnected) => return Err(PROTOCOL_ERROR.into()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if looked.elapsed() < POLL {
                continue;
            }
            looked = Instant::now();
            let excess = match host.peak_kb() {
                Some(peak) if peak > baseline_kb + MAX_MEMORY_KB => "2 GiB of memory".to_owned(),
                _ if started.elapsed() > MAX_TIME => format!("{} seconds", MAX_TIME.as_secs()),
                _ => continue,
            };
            let reason = self.stop.get_or_init(|| {
                format!("the build files need more than {excess}, which is the limit")
            });
            if told.get_or_insert(looked).elapsed() > GRACE {
                return Err(reason.clone());
            }
        }
    }
}

const PROTOCOL_ERROR: &str = "the evaluation of the build files has ended [this is a bug]";

impl HostChannel {
    /// For an evaluation that runs only the prelude.
    pub fn disconnected() -> Self {
        Self { messages: channel().0, stop: Arc::default(), facts: None }
    }

    pub fn probe(&self, probe: Probe) -> Result<Answer, String> {
        self.ask(|reply| Message::Probe(probe, reply))
    }

    pub fn package(&self, dependency: Dependency) -> Result<Package, String> {
        self.ask(|reply| Message::Package(dependency, reply))
    }

    pub fn vendored(&self, project: Vendored) -> Result<Memo<Offer>, String> {
        self.ask(|reply| Message::Vendored(project.into(), reply))
    }

    fn ask<T>(
        &self,
        message: impl FnOnce(Sender<Result<T, String>>) -> Message,
    ) -> Result<T, String> {
        let (reply, answer) = channel();
        self.messages.send(message(reply)).map_err(|_| PROTOCOL_ERROR)?;
        answer.recv().map_err(|_| PROTOCOL_ERROR)?
    }

    pub fn print(&self, text: &str) {
        drop(self.messages.send(Message::Print(text.to_owned())));
    }
}

fn serve(setup: Setup, to_host: &HostChannel, requests: &Receiver<String>) {
    let evaluation = match Evaluation::new(setup, to_host.clone()) {
        Ok(evaluation) => evaluation,
        Err(message) => return drop(to_host.messages.send(Message::Evaluated(Err(message)))),
    };
    drop(to_host.messages.send(Message::Evaluated(evaluation.describe().map(Box::new))));
    for id in requests {
        drop(to_host.messages.send(Message::Expanded(dynamic::expand(&evaluation, &id))));
    }
}
