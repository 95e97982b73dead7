//! The interface through which commands are run, so that tests can fake it.

use crate::{Signal, Tracing};
use hone_base::Command;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// Called from many threads at once.
pub trait Runner: Send + Sync {
    /// Returns when the command has ended. An error means that it could not be started.
    fn run(&self, command: &Command, tracing: Option<Tracing<'_>>) -> io::Result<Exit>;

    /// The error says why commands cannot be traced.
    fn can_trace(&self) -> Result<(), String>;

    /// A runner whose commands can be stopped on their own, and are also stopped with this one's.
    fn child_runner(&self) -> Arc<dyn Runner>;

    /// Signals the running commands and starts no more. Commands on the console get a terminal's
    /// Ctrl-C themselves, so they are signalled only if `console` is set.
    fn stop(&self, signal: Signal, console: bool);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    /// With the number of the signal.
    Killed(i32),
    TimedOut,
    /// By the user, or by [`Runner::stop`].
    Interrupted,
}

#[derive(Clone)]
pub struct Exit {
    pub ending: Ending,
    /// Empty unless the streams were captured.
    pub output: Vec<u8>,
    /// The largest resident size of any of its processes, or zero if unknown.
    pub peak_kb: u32,
    pub wall: Duration,
    /// The command's own, and that of all that it waited for.
    pub cpu: Duration,
    /// The part of that in the kernel.
    pub system: Duration,
    /// A command with relayed streams left a process behind.
    pub left_process: bool,
}

impl Ending {
    /// As a shell would give it.
    pub fn code(self) -> i32 {
        match self {
            Ending::Exited(code) => code,
            Ending::Killed(signal) => 128 + signal,
            Ending::TimedOut => 124,
            Ending::Interrupted => Exit::INTERRUPTED,
        }
    }
}

impl Exit {
    /// The status that stands for SIGINT, SIGTERM and SIGHUP alike, as in Ninja.
    pub const INTERRUPTED: i32 = 130;

    pub fn new(ending: Ending, output: Vec<u8>) -> Self {
        Self {
            ending,
            output,
            peak_kb: 0,
            wall: Duration::ZERO,
            cpu: Duration::ZERO,
            system: Duration::ZERO,
            left_process: false,
        }
    }

    pub fn success(output: Vec<u8>) -> Self {
        Self::new(Ending::Exited(0), output)
    }

    pub fn failure(message: &str) -> Self {
        Self::new(Ending::Exited(1), format!("{message}\n").into_bytes())
    }

    /// As a shell would give it.
    pub fn code(&self) -> i32 {
        self.ending.code()
    }

    pub fn is_success(&self) -> bool {
        self.ending == Ending::Exited(0)
    }
}
