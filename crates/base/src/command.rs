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
    /// [`Duration::MAX`] supervises a command that has no limit.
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
    /// Unless the command is supervised, it keeps hone's input and process group.
    Relayed(Arc<crate::Relay>),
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
    /// As `Links`, with the caller of each call, and a look before each that fails if its file exists.
    Effects,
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

    /// With exactly the variables that `command` would have, if a process with `environment` ran it.
    pub fn isolated(command: &process::Command, environment: &crate::Environment) -> Self {
        let is_set = |name: &OsString| command.get_envs().any(|it| it.0 == name);
        let text = |bytes: &[u8]| OsString::from(path::from_bytes(bytes));
        let inherited = environment.variables.iter().map(|(name, value)| (text(name), text(value)));
        let mut own = Self { is_isolated: true, ..command.into() };
        own.variables.extend(inherited.filter(|it| !is_set(&it.0)));
        own.directory.get_or_insert_with(|| environment.directory.clone());
        own
    }

    /// Its program and arguments.
    pub fn words(&self) -> Vec<Vec<u8>> {
        match &self.line {
            CommandLine::Shell(line) => vec![line.clone()],
            CommandLine::Program(program, arguments) => {
                let words =
                    [program.as_os_str()].into_iter().chain(arguments.iter().map(|it| &**it));
                words.map(|it| path::to_bytes(it).to_vec()).collect()
            }
        }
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
