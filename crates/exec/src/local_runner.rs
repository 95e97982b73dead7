//! Runs commands as processes of this machine.

use crate::{Exit, Runner, Signal, Streams};
use hone_graph::{Command, path};
use rustix::process::{Pid, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use wait4::Wait4;

pub struct LocalRunner {
    /// Added to the environment of shell commands.
    variables: Vec<(OsString, OsString)>,
    /// Commands on the console write all their output to our error stream.
    spares_stdout: bool,
    children: Mutex<Children>,
}

#[derive(Default)]
struct Children {
    running: Vec<(Pid, Streams)>,
    stopped_by: Option<Signal>,
}

impl LocalRunner {
    pub fn new(variables: Vec<(OsString, OsString)>, spares_stdout: bool) -> Self {
        Self { variables, spares_stdout, children: Mutex::default() }
    }

    fn children(&self) -> MutexGuard<'_, Children> {
        self.children.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn process(&self, command: &Command) -> process::Command {
        match command {
            Command::Shell(line) => {
                let mut process = process::Command::new("/bin/sh");
                process.arg("-c").arg(path::from_bytes(line)).envs(self.variables.iter().cloned());
                process
            }
            Command::Program(program) => {
                let mut process = process::Command::new(&program.path);
                process
                    .args(&program.arguments)
                    .env_clear()
                    .envs(program.environment.iter().cloned());
                process
            }
        }
    }
}

impl Runner for LocalRunner {
    fn run(&self, command: &Command, streams: Streams) -> io::Result<Exit> {
        if self.children().stopped_by.is_some() {
            return Ok(Exit { code: Exit::INTERRUPTED, ..Exit::default() });
        }
        let mut process = self.process(command);
        let mut reader = None;
        if streams != Streams::Console {
            let terminal =
                (streams == Streams::CapturedInColour).then(pseudo_terminal).and_then(Result::ok);
            let (ours, theirs) = match terminal {
                Some(ends) => ends,
                None => io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into()))?,
            };
            // A group of its own lets one signal reach all that the command started.
            process
                .stdin(Stdio::null())
                .stderr(theirs.try_clone()?)
                .stdout(theirs)
                .process_group(0);
            reader = Some(File::from(ours));
        } else if self.spares_stdout {
            process.stdout(io::stderr());
        }
        let child = process.spawn()?;
        // The output ends only once our copies of its writing end are closed.
        drop(process);

        let pid = Pid::from_child(&child);
        let mut children = self.children();
        children.running.push((pid, streams));
        if let Some(signal) = children.stopped_by {
            send(signal, pid, streams);
        }
        drop(children);

        let mut output = Vec::new();
        if let Some(mut reader) = reader {
            // A pseudo-terminal ends with an error where a pipe ends with no bytes.
            let _ = reader.read_to_end(&mut output);
        }
        // The process keeps its id until it is reaped, so no signal can reach a stranger.
        let exited = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        while matches!(waitid(WaitId::Pid(pid), exited), Err(rustix::io::Errno::INTR)) {}
        self.children().running.retain(|&(other, _)| other != pid);
        let usage = child.wait4()?;
        let peak_kb = u32::try_from(usage.rusage.maxrss / 1024).unwrap_or(u32::MAX);
        Ok(Exit { code: exit_code(usage.status), output, peak_kb })
    }

    fn stop(&self, signal: Signal, console: bool) {
        let mut children = self.children();
        children.stopped_by = Some(signal);
        for &(pid, streams) in &children.running {
            if console || streams != Streams::Console {
                send(signal, pid, streams);
            }
        }
    }
}

fn send(signal: Signal, pid: Pid, streams: Streams) {
    // The only failure is that the process has gone already.
    let _ = match streams {
        Streams::Console => kill_process(pid, signal.0),
        _ => kill_process_group(pid, signal.0),
    };
}

fn exit_code(status: ExitStatus) -> i32 {
    match status.signal() {
        Some(signal) if Signal::interrupting(signal).is_some() => Exit::INTERRUPTED,
        Some(signal) => 128 + signal,
        None => status.code().unwrap_or(1),
    }
}

/// Our end and the command's. It is raw, so that newlines arrive as they were written.
fn pseudo_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    let mut settings = tcgetattr(&theirs)?;
    settings.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &settings)?;
    Ok((ours, theirs))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(line: &str, streams: Streams) -> Exit {
        LocalRunner::new(Vec::new(), false).run(&Command::Shell(line.into()), streams).unwrap()
    }

    #[test]
    fn both_streams_are_collected_in_order_with_the_exit_code() {
        let exit = run("echo one; echo two >&2; echo three; exit 3", Streams::Captured);
        assert_eq!((exit.code, &exit.output[..]), (3, &b"one\ntwo\nthree\n"[..]));
        assert_eq!(run("kill -KILL $$", Streams::Captured).code, 137);
    }

    #[test]
    fn a_command_sees_a_terminal_only_when_colour_is_wanted() {
        let line = "if [ -t 2 ]; then echo terminal; else echo pipe; fi";
        assert_eq!(run(line, Streams::CapturedInColour).output, b"terminal\n");
        assert_eq!(run(line, Streams::Captured).output, b"pipe\n");
    }
}
