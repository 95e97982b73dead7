//! A process to run, as a value.

use crate::{path, shell};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct Command {
    pub line: CommandLine,
    /// `None` is the directory of the build.
    pub directory: Option<PathBuf>,
    /// These are added to hone's own variables, unless the command `is_isolated`.
    pub variables: Vec<(OsString, OsString)>,
    pub is_isolated: bool,
    pub timeout: Option<Duration>,
    /// How long the processes that a supervised command leaves behind may go on.
    pub linger: Duration,
    pub streams: Streams,
}

#[derive(Clone)]
pub enum CommandLine {
    /// A line for `/bin/sh`.
    Shell(Vec<u8>),
    /// A program and its arguments.
    Program(PathBuf, Vec<OsString>),
}

#[derive(Clone)]
pub enum Streams {
    /// No input. Both outputs are collected from one pipe.
    Captured,
    /// The same through a pseudo-terminal, so that a compiler chooses colour with no new flag.
    CapturedInColour,
    /// hone's own streams.
    Console,
    Files(Arc<StreamFiles>),
}

/// `None` stands for `/dev/null`.
pub struct StreamFiles {
    pub input: Option<File>,
    pub output: Option<File>,
    pub error: Option<File>,
}

/// Which of a command's system calls are worth the cost of tracing.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum TraceScope {
    /// The calls that open or look for files. Compilers read links by the thousand.
    #[default]
    Files,
    /// Also `readlink`: the command may resolve a link, and open only what it leads to.
    Links,
    /// Also `getrandom` and every form of `stat`: the command may care about anything.
    All,
}

impl Command {
    pub fn new(line: CommandLine) -> Self {
        let (directory, variables, is_isolated, timeout, linger) = Default::default();
        let streams = Streams::Captured;
        Self { line, directory, variables, is_isolated, timeout, linger, streams }
    }

    pub fn shell(line: impl Into<Vec<u8>>) -> Self {
        Self::new(CommandLine::Shell(line.into()))
    }

    /// The same command as a line for the shell.
    pub fn shell_line(&self) -> Vec<u8> {
        match &self.line {
            CommandLine::Shell(line) => line.clone(),
            CommandLine::Program(program, arguments) => {
                let first = shell::quote_bytes(path::to_bytes(program));
                bstr::join(" ", [first].into_iter().chain(arguments.iter().map(shell::quote)))
            }
        }
    }

    /// A supervised command is ended when it runs out of time, and leaves no process behind.
    /// The other commands of a build may start daemons, as they may under Ninja.
    pub fn is_supervised(&self) -> bool {
        self.timeout.is_some() || matches!(self.streams, Streams::Files(_))
    }
}

impl From<&process::Command> for Command {
    fn from(command: &process::Command) -> Self {
        let arguments = command.get_args().map(Into::into).collect();
        let set = command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        Self {
            directory: command.get_current_dir().map(Into::into),
            variables: set.collect(),
            ..Self::new(CommandLine::Program(command.get_program().into(), arguments))
        }
    }
}

impl Streams {
    /// Sends both outputs to `log`.
    pub fn to_log(log: File, input: Option<File>) -> std::io::Result<Self> {
        let (error, output) = (Some(log.try_clone()?), Some(log));
        Ok(Self::Files(Arc::new(StreamFiles { input, output, error })))
    }
}
