//! A program that shares hone's terminal, and that hone may have to end.

use rustix::process::{Pid, Signal};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// How long it has to end by itself once it has been asked to.
const GRACE: Duration = Duration::from_secs(2);

/// Dropping it ends the program and its descendants. It stays in hone's process group, since a
/// background group cannot read the terminal.
pub struct Foreground(Child);

impl Foreground {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        command.spawn().map(Self)
    }

    /// The exit status as a shell gives it, once the program has ended.
    pub fn status(&mut self) -> Option<i32> {
        let status = self.0.try_wait().ok()??;
        status.code().or(status.signal().map(|signal| 128 + signal))
    }

    fn signal_all(&mut self, signal: Signal) {
        if self.status().is_none() {
            crate::process::signal_family(Pid::from_child(&self.0), signal);
        }
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        self.signal_all(Signal::TERM);
        let asked = Instant::now();
        while self.status().is_none() && asked.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.signal_all(Signal::KILL);
        let _ = self.0.wait();
    }
}
