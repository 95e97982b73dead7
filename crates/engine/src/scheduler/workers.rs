//! Threads that do the blocking part of each job, started as they are needed.

use std::io;
use std::sync::mpsc::{Sender, channel};
use std::thread;

type Job<T> = Box<dyn FnOnce() -> T + Send>;

/// Names a worker that has finished its job.
pub struct Idle(usize);

pub struct Workers<T> {
    threads: Vec<Sender<Job<T>>>,
    idle: Vec<usize>,
}

impl<T: 'static> Workers<T> {
    pub fn new() -> Self {
        Self { threads: Vec::new(), idle: Vec::new() }
    }

    /// Runs `job` on a thread. A new thread passes each result to `report`.
    pub fn start(
        &mut self,
        job: Job<T>,
        report: impl Fn(Idle, T) + Send + 'static,
    ) -> io::Result<()> {
        let worker = match self.idle.pop() {
            Some(worker) => worker,
            None => {
                let (sender, jobs) = channel::<Job<T>>();
                let worker = self.threads.len();
                thread::Builder::new()
                    .spawn(move || jobs.iter().for_each(|job| report(Idle(worker), job())))?;
                self.threads.push(sender);
                worker
            }
        };
        self.threads[worker].send(job).map_err(|_| io::Error::other("a worker thread has died"))
    }

    pub fn reuse(&mut self, worker: Idle) {
        self.idle.push(worker.0);
    }
}
