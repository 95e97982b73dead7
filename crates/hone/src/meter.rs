//! The progress of long work that is no build, on standard error. Work that ends soon shows none.

use hone_exec::machine;
use std::io::{self, Read, Write, stderr};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

const FRAME: Duration = Duration::from_millis(250);
/// A log gets a line this often.
const LOGGED_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Meter {
    done: AtomicU64,
    /// Zero if it is not known.
    total: AtomicU64,
}

impl Meter {
    /// `work` must print nothing. `title` is such as "verifying the store".
    pub fn during<T>(title: &str, work: impl FnOnce(&Self) -> T) -> T {
        let (meter, started) = (&Self::default(), Instant::now());
        let (working, ended) = channel::<()>();
        let show = move || {
            let (on_terminal, mut is_drawn) = (machine::is_smart_terminal(stderr()), false);
            let pause = if on_terminal { FRAME } else { LOGGED_EVERY };
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let line = meter.line(title, started.elapsed());
                let columns = machine::terminal_size(stderr()).map_or(80, |size| size.0);
                let row: String = line.chars().take(columns.saturating_sub(1)).collect();
                let text = if on_terminal { format!("\r{row}\x1b[K") } else { line + "\n" };
                is_drawn = stderr().write_all(text.as_bytes()).is_ok() && on_terminal;
            }
            if is_drawn {
                let _ = stderr().write_all(b"\r\x1b[K");
            }
        };
        std::thread::scope(|scope| {
            // With no thread to spare, the work is only done in silence.
            let _ = std::thread::Builder::new().spawn_scoped(scope, show);
            let _working = working;
            work(meter)
        })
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

    fn line(&self, title: &str, elapsed: Duration) -> String {
        let share = (100 * self.done.load(Relaxed)).checked_div(self.total.load(Relaxed));
        let share = share.map(|percent| format!("{}%, ", percent.min(100))).unwrap_or_default();
        format!("hone: {title} ({share}{} s)", elapsed.as_secs())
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
