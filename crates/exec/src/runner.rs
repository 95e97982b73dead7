//! The interface through which the engine runs commands.

use crate::{Signal, Watch};
use hone_graph::Command;
use std::ffi::OsString;
use std::io;
use std::sync::Arc;

/// Called from many threads at once.
pub trait Runner: Send + Sync {
    /// Returns when the command has ended. An error means that it could not be started.
    fn run(&self, command: &Command, streams: Streams) -> io::Result<Exit>;

    /// The reason, if commands cannot be traced.
    fn can_trace(&self) -> Result<(), String>;

    /// Runs a shell line, with `variables` added to its environment, and shows what it does.
    fn run_traced(
        &self,
        line: &[u8],
        variables: &[(OsString, OsString)],
        streams: Streams,
        watch: Watch<'_>,
    ) -> io::Result<Exit>;

    /// A runner whose commands can be stopped apart from this one's, and are stopped with them.
    fn apart(&self) -> Arc<dyn Runner>;

    /// Signals the running commands and starts no more. Commands on the console hear a terminal's
    /// Ctrl-C themselves, so they are signalled only if `console` is set.
    fn stop(&self, signal: Signal, console: bool);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    /// No input; both outputs are collected from one pipe.
    Captured,
    /// The same through a pseudo-terminal, so that a compiler chooses colour with no new flag.
    CapturedInColour,
    /// hone's own streams.
    Console,
}

#[derive(Default)]
pub struct Exit {
    /// As a shell would give it: 128 and the signal's number for a command that was killed.
    pub code: i32,
    pub output: Vec<u8>,
    /// The largest resident size of any of its processes, or zero if unknown.
    pub peak_kb: u32,
}

impl Exit {
    /// Stands for SIGINT, SIGTERM and SIGHUP alike, as in Ninja.
    pub const INTERRUPTED: i32 = 130;

    pub fn failure(message: &str) -> Self {
        Self { code: 1, output: format!("{message}\n").into_bytes(), peak_kb: 0 }
    }
}
