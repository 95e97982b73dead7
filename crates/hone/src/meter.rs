//! The progress of long work that is no build, on standard error. Work that ends soon shows none.

use hone_exec::machine;
use std::io::{self, Read, Write, stderr};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const FRAME: Duration = Duration::from_millis(250);
/// A log gets a line once it has had none for this long.
const LOGGED_EVERY: Duration = Duration::from_secs(30);

pub struct Meter {
    done: AtomicU64,
    /// Zero if it is not known.
    total: AtomicU64,
    /// Held by whoever is printing.
    screen: Mutex<Screen>,
}

struct Screen {
    has_row: bool,
    last_written: Instant,
}

impl Meter {
    /// `work` prints only through [`Self::aside`]. `title` is such as "verifying the store".
    pub fn during<T>(title: &str, work: impl FnOnce(&Self) -> T) -> T {
        let started = Instant::now();
        let screen = Mutex::new(Screen { has_row: false, last_written: started });
        let meter = &Self { done: 0.into(), total: 0.into(), screen };
        let (working, ended) = channel::<()>();
        let show = move || {
            while ended.recv_timeout(FRAME) == Err(RecvTimeoutError::Timeout) {
                meter.draw(title, started);
            }
            meter.aside(|| ());
        };
        std::thread::scope(|scope| {
            // With no thread to spare, the work is only done in silence.
            let _ = std::thread::Builder::new().spawn_scoped(scope, show);
            let _working = working;
            work(meter)
        })
    }

    /// Takes the progress off the screen while `print` runs.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        let mut screen = self.screen.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::take(&mut screen.has_row) {
            let _ = stderr().write_all(b"\r\x1b[K");
        }
        let result = print();
        screen.last_written = Instant::now();
        result
    }

    pub fn set(&self, done: u64, total: u64) {
        self.done.store(done, Relaxed);
        self.total.store(total, Relaxed);
    }

    /// Counts the bytes that are read, out of `total`.
    pub fn reading(&self, inner: impl Read, total: u64) -> impl Read {
        self.set(0, total);
        Counted { inner, meter: self }
    }

    fn draw(&self, title: &str, started: Instant) {
        let mut screen = self.screen.lock().unwrap_or_else(PoisonError::into_inner);
        let on_terminal = machine::is_smart_terminal(stderr());
        if screen.last_written.elapsed() < if on_terminal { FRAME / 2 } else { LOGGED_EVERY } {
            return;
        }
        let share = (100 * self.done.load(Relaxed)).checked_div(self.total.load(Relaxed));
        let share = share.map(|percent| format!("{}%, ", percent.min(100))).unwrap_or_default();
        let line = format!("hone: {title} ({share}{} s)", started.elapsed().as_secs());
        let columns = machine::terminal_size(stderr()).map_or(80, |size| size.0);
        let text = match on_terminal {
            true => {
                format!("\r{}\x1b[K", hone_report::fit(line.as_bytes(), columns.saturating_sub(1)))
            }
            false => line + "\n",
        };
        let has_row = stderr().write_all(text.as_bytes()).is_ok() && on_terminal;
        *screen = Screen { has_row, last_written: Instant::now() };
    }
}

struct Counted<'a, R> {
    inner: R,
    meter: &'a Meter,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&len| _ = self.meter.done.fetch_add(len as u64, Relaxed))
    }
}
