//! Working on several packages at once, each on a thread, with one console.

use crate::Console;
use anyhow::{Error, Result, bail};
use hone_exec::SignalWatch;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The error of an installation that the user has stopped.
#[derive(Debug)]
pub struct Interrupted(pub(crate) String);

/// What the threads share.
#[derive(Default)]
pub struct Crew {
    /// Set by an interrupting signal, and by the first failure.
    pub stop: AtomicBool,
    cores: Mutex<()>,
}

pub struct Task<'a> {
    pub name: &'a str,
    /// The indexes of the tasks that must have ended first.
    pub needs: Vec<usize>,
}

enum Message {
    Inform(String),
    Warn(String),
    Activity(String, String),
    Ended(usize),
}

/// A thread's console. Dropping it says that the task has ended, even by a panic.
struct Relay<'a> {
    sender: Sender<Message>,
    index: usize,
    name: &'a str,
    step: String,
}

impl Crew {
    /// A step that takes all jobs holds this. Configuring and installing take one, so they overlap it.
    pub fn take_cores(&self) -> MutexGuard<'_, ()> {
        self.cores.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check(&self, step: &str) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            bail!(Interrupted(format!("{step} was interrupted")));
        }
        Ok(())
    }

    /// Returns what each task has given, in the order of their ends. The first failure stops the others.
    pub fn run<T: Send>(
        tasks: &[Task<'_>],
        most_at_once: usize,
        console: &mut dyn Console,
        work: impl Fn(usize, &Arc<Self>, &mut dyn Console) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (crew, work) = (&Arc::new(Self::default()), &work);
        let heard = crew.clone();
        let _watch = SignalWatch::start(move |_| heard.stop.store(true, Ordering::Relaxed))?;
        let (mut waiting, mut results) = (Vec::from_iter(0..tasks.len()), Vec::new());
        let mut failure: Option<Error> = None;
        std::thread::scope(|scope| {
            let ((sender, messages), mut running) = (channel(), BTreeMap::new());
            loop {
                while failure.is_none() && running.len() < most_at_once.max(1) {
                    let is_over = |it| !waiting.contains(it) && !running.contains_key(it);
                    let ready = waiting.iter().position(|&it| tasks[it].needs.iter().all(is_over));
                    let Some(index) = ready.map(|it| waiting.remove(it)) else { break };
                    let (sender, name) = (sender.clone(), tasks[index].name);
                    let mut relay = Relay { sender, index, name, step: String::new() };
                    running.insert(index, scope.spawn(move || work(index, crew, &mut relay)));
                }
                match (!running.is_empty()).then(|| messages.recv().ok()).flatten() {
                    None => break,
                    Some(Message::Inform(text)) => console.inform(&text),
                    Some(Message::Warn(text)) => console.warn(&text),
                    Some(Message::Activity(step, output)) => console.activity(&step, &output),
                    Some(Message::Ended(index)) => match running.remove(&index).map(|it| it.join())
                    {
                        Some(Ok(Ok(result))) => results.push(result),
                        Some(Ok(Err(error))) => {
                            crew.stop.store(true, Ordering::Relaxed);
                            failure.get_or_insert(error);
                        }
                        Some(Err(panic)) => {
                            crew.stop.store(true, Ordering::Relaxed);
                            std::panic::resume_unwind(panic)
                        }
                        None => {}
                    },
                }
            }
        });
        failure.map_or_else(|| crew.check("installing").map(|()| results), Err)
    }
}

impl Console for Relay<'_> {
    fn inform(&mut self, message: &str) {
        let _ = self.sender.send(Message::Inform(message.into()));
    }

    fn warn(&mut self, message: &str) {
        let _ = self.sender.send(Message::Warn(format!("{}: {message}", self.name)));
    }

    /// Downloads are over before any task starts.
    fn received(&mut self, _: &str, _: u64, _: Option<u64>) {}

    /// One that has nothing new to say leaves the line to the others.
    fn activity(&mut self, step: &str, output: &str) {
        if self.step != step || !output.is_empty() {
            step.clone_into(&mut self.step);
            let step = format!("{}: {step}", self.name);
            let _ = self.sender.send(Message::Activity(step, output.into()));
        }
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        let _ = self.sender.send(Message::Ended(self.index));
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Interrupted {}
