//! Runs Starlark on a thread of its own, which has a deep stack and can be watched from outside.

use crate::evaluation::Evaluation;
use crate::{Answer, Dependency, Description, Expansion, Package, Probe, Setup};
use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

/// Freezing and printing a value recurse as deep as it is nested. Only what is used is paid for.
const STACKS: [usize; 2] = [2 << 30, 64 << 20];
const MOST_MEMORY_KB: u64 = 2 << 20;
/// Unoptimised, the interpreter is some 200 times slower, and would meet this before its limit of steps.
const MOST_TIME: Duration = Duration::from_secs(if cfg!(debug_assertions) { 600 } else { 60 });
const POLL: Duration = Duration::from_millis(20);
/// A single operation does not notice that it has been told to stop.
const GRACE: Duration = Duration::from_millis(300);

/// What an evaluation needs of the program, on the thread that started it.
pub trait Host {
    fn probe(&mut self, probe: &Probe) -> Result<Answer, String>;

    fn package(&mut self, _dependency: &Dependency) -> Result<Package, String> {
        Err("there are no packages here".into())
    }

    fn print(&mut self, text: &str);

    /// The most memory that this process has had, if that is known.
    fn peak_kb(&self) -> Option<u64>;
}

enum Message {
    Probe(Probe, Sender<Result<Answer, String>>),
    Package(Dependency, Sender<Result<Package, String>>),
    Print(String),
    Evaluated(Result<Box<Description>, String>),
    Expanded(Result<Expansion, String>),
}

/// The evaluation's end of the conversation.
#[derive(Clone)]
pub struct Line {
    messages: Sender<Message>,
    /// Why it must stop.
    pub stop: Arc<OnceLock<String>>,
}

/// Holds the functions of `dynamic_output`s, for as long as they may be needed.
pub struct Interpreter {
    requests: Sender<String>,
    messages: Receiver<Message>,
    stop: Arc<OnceLock<String>>,
}

impl Interpreter {
    pub fn evaluate(setup: &Setup, host: &mut dyn Host) -> Result<(Self, Description), String> {
        let start = |stack| {
            let ((requests, asked), (sender, messages)) = (channel(), channel());
            let (line, setup) = (Line { messages: sender, stop: Arc::default() }, setup.clone());
            let interpreter = Self { requests, messages, stop: line.stop.clone() };
            let thread = std::thread::Builder::new().stack_size(stack);
            thread.spawn(move || serve(setup, &line, &asked)).map(|_| interpreter)
        };
        let started = start(STACKS[0]).or_else(|_| start(STACKS[1]));
        let interpreter = started.map_err(|error| format!("cannot start a thread: {error}"))?;
        match interpreter.listen(host)? {
            Message::Evaluated(description) => Ok((interpreter, *description?)),
            _ => Err(OUT_OF_TURN.into()),
        }
    }

    /// Calls the function of a dynamic output, whose inputs must be up to date.
    pub fn expand(&self, id: &str, host: &mut dyn Host) -> Result<Expansion, String> {
        self.requests.send(id.to_owned()).map_err(|_| OUT_OF_TURN)?;
        match self.listen(host)? {
            Message::Expanded(expansion) => expansion,
            _ => Err(OUT_OF_TURN.into()),
        }
    }

    fn listen(&self, host: &mut dyn Host) -> Result<Message, String> {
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
                Ok(Message::Print(text)) => host.print(&text),
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Disconnected) => return Err(OUT_OF_TURN.into()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if looked.elapsed() < POLL {
                continue;
            }
            looked = Instant::now();
            let excess = match host.peak_kb() {
                Some(peak) if peak > baseline_kb + MOST_MEMORY_KB => "2 GiB of memory".to_owned(),
                _ if started.elapsed() > MOST_TIME => format!("{} seconds", MOST_TIME.as_secs()),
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

const OUT_OF_TURN: &str = "the evaluation of the build files has ended [this is a bug]";

impl Line {
    /// For an evaluation that runs only the prelude.
    pub fn unheard() -> Self {
        Self { messages: channel().0, stop: Arc::default() }
    }

    pub fn probe(&self, probe: Probe) -> Result<Answer, String> {
        let (reply, answer) = channel();
        self.messages.send(Message::Probe(probe, reply)).map_err(|_| OUT_OF_TURN)?;
        answer.recv().map_err(|_| OUT_OF_TURN)?
    }

    pub fn package(&self, dependency: Dependency) -> Result<Package, String> {
        let (reply, answer) = channel();
        self.messages.send(Message::Package(dependency, reply)).map_err(|_| OUT_OF_TURN)?;
        answer.recv().map_err(|_| OUT_OF_TURN)?
    }

    pub fn print(&self, text: &str) {
        drop(self.messages.send(Message::Print(text.to_owned())));
    }
}

fn serve(setup: Setup, line: &Line, requests: &Receiver<String>) {
    let evaluation = match Evaluation::new(setup, line.clone()) {
        Ok(evaluation) => evaluation,
        Err(message) => return drop(line.messages.send(Message::Evaluated(Err(message)))),
    };
    drop(line.messages.send(Message::Evaluated(evaluation.describe().map(Box::new))));
    for id in requests {
        drop(line.messages.send(Message::Expanded(evaluation.expand(&id))));
    }
}
