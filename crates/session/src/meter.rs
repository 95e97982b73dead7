//! Sends the status of long work that is no build, several times a second.

use crate::Reporter;
use hone_base::{Environment, Message, MessageSink, Status, lock};
use hone_report::Progress;
use std::io::{self, Read};
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(250);

pub struct Meter {
    status: Mutex<Status>,
    progress: Mutex<Progress>,
}

impl Meter {
    /// `work` prints only through [`Self::aside`]. `title` is such as "verifying the store".
    pub fn during<T>(title: &str, environment: &Environment, work: impl FnOnce(&Self) -> T) -> T {
        let progress = Reporter::plain(environment).progress;
        let status = Status { title: title.into(), ..Status::default() };
        let (meter, (working, ended)) =
            (&Self { status: status.into(), progress: progress.into() }, channel::<()>());
        let send = move || {
            let status = lock(&meter.status).clone();
            lock(&meter.progress).on_message(Message::Status(status));
        };
        send();
        let tick = move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                send();
            }
        };
        std::thread::scope(|scope| {
            // If no thread can be started, the work still runs, but shows no status.
            let _ = std::thread::Builder::new().spawn_scoped(scope, tick);
            let _working = working;
            work(meter)
        })
    }

    /// Takes the status off the screen while `print` runs.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        let mut progress = lock(&self.progress);
        progress.erase();
        let result = print();
        progress.erase();
        result
    }

    pub fn set(&self, done: u64, total: u64) {
        let mut status = lock(&self.status);
        (status.done, status.total) = (done, total);
    }

    /// Counts the bytes that are read, out of `total`.
    pub fn reading(&self, inner: impl Read, total: u64) -> impl Read {
        self.set(0, total);
        Counted { inner, meter: self }
    }
}

struct Counted<'a, R> {
    inner: R,
    meter: &'a Meter,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&len| lock(&self.meter.status).done += len as u64)
    }
}
