//! Runs commands as processes of this machine.

use crate::capture::{capture, read_to_end, read_while_running};
use crate::{Exit, Runner, Signal, Streams, Watch, plain_line, tracer};
use hone_graph::{Command, path};
use rustix::process::{
    Pid, PidfdFlags, Signal as Raw, WaitId, WaitIdOptions, getpid, kill_process,
    kill_process_group, pidfd_open, waitid,
};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use wait4::Wait4;

type Variables = [(OsString, OsString)];

#[derive(Clone)]
pub struct LocalRunner {
    /// Added to the environment of shell commands.
    variables: Vec<(OsString, OsString)>,
    /// Commands on the console write all their output to our error stream.
    spares_stdout: bool,
    can_poll_processes: bool,
    may_trace: bool,
    needed_descriptors: Arc<OnceLock<Vec<RawFd>>>,
    children: Arc<Mutex<Children>>,
}

#[derive(Default)]
struct Children {
    running: Vec<(Pid, Streams)>,
    stopped_by: Option<Signal>,
    apart: Vec<Weak<LocalRunner>>,
}

impl LocalRunner {
    pub fn new(
        mut variables: Vec<(OsString, OsString)>,
        spares_stdout: bool,
        may_trace: bool,
    ) -> Self {
        // A shell would mend this for the commands that it runs.
        let directory = std::env::current_dir().ok();
        if std::env::var_os("PWD").and_then(|given| std::fs::canonicalize(given).ok()) != directory
        {
            variables.extend(directory.map(|directory| ("PWD".into(), directory.into())));
        }
        let can_poll_processes = pidfd_open(getpid(), PidfdFlags::empty()).is_ok();
        Self {
            variables,
            spares_stdout,
            can_poll_processes,
            may_trace,
            needed_descriptors: Arc::default(),
            children: Arc::default(),
        }
    }

    fn children(&self) -> MutexGuard<'_, Children> {
        self.children.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn process(&self, command: &Command, added: &Variables) -> process::Command {
        match command {
            Command::Shell(line) => {
                self.in_our_environment("/bin/sh", ["-c".as_ref(), path::from_bytes(line)], added)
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

    fn in_our_environment(
        &self,
        program: &str,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
        added: &Variables,
    ) -> process::Command {
        let mut process = process::Command::new(program);
        process.args(arguments).envs(self.variables.iter().chain(added).cloned());
        process
    }

    fn run_with(&self, command: &Command, added: &Variables, streams: Streams) -> io::Result<Exit> {
        if self.children().stopped_by.is_some() {
            return Ok(Exit { code: Exit::INTERRUPTED, ..Exit::default() });
        }
        let is_captured = streams != Streams::Console;
        if let (Command::Shell(line), true) = (command, is_captured && self.can_poll_processes)
            && let Some(commands) = plain_line::split(line)
        {
            return self.run_plain(&commands, added, streams);
        }
        let (reader, writer) = is_captured.then(|| capture(streams)).transpose()?.unzip();
        let (child, mut exit) =
            (self.start(self.process(command, added), writer.as_ref(), streams)?, Exit::default());
        drop(writer);
        if let Some(mut reader) = reader {
            read_to_end(&mut reader, &mut exit.output);
        }
        self.reap(child, &mut exit).map(|_| exit)
    }

    /// Runs commands in turn as the shell would, all writing to one stream.
    fn run_plain(
        &self,
        commands: &[(Vec<&str>, &str)],
        added: &Variables,
        streams: Streams,
    ) -> io::Result<Exit> {
        let (mut reader, writer) = capture(streams)?;
        let (mut writer, mut exit) = (Some(writer), Exit::default());
        for (index, (words, rest)) in commands.iter().enumerate() {
            let Some(to) = writer.as_ref().filter(|_| exit.code == 0) else { break };
            let (child, is_last) = match self.start(
                self.in_our_environment(words[0], &words[1..], added),
                Some(to),
                streams,
            ) {
                Ok(child) => (child, index + 1 == commands.len()),
                // The shell knows what to say of a missing program, and what to do with a bare script.
                Err(_) => (
                    self.start(
                        self.process(&Command::Shell((*rest).into()), added),
                        Some(to),
                        streams,
                    )?,
                    true,
                ),
            };
            if is_last {
                writer = None;
                read_to_end(&mut reader, &mut exit.output);
            } else {
                read_while_running(&child, &mut reader, &mut exit.output)?;
            }
            let status = self.reap(child, &mut exit)?;
            exit.output.extend(obituary(status).bytes());
        }
        if writer.take().is_some() {
            read_to_end(&mut reader, &mut exit.output);
        }
        Ok(exit)
    }

    /// Takes `process` in order to drop it: the output ends only once our copies of `to` are closed.
    fn start(
        &self,
        mut process: process::Command,
        to: Option<&OwnedFd>,
        streams: Streams,
    ) -> io::Result<Child> {
        if let Some(to) = to {
            // A group of its own lets one signal reach all that the command started.
            process
                .stdin(Stdio::null())
                .stderr(to.try_clone()?)
                .stdout(to.try_clone()?)
                .process_group(0);
        } else if self.spares_stdout {
            process.stdout(io::stderr());
        }
        let child = process.spawn()?;
        let (pid, mut children) = (Pid::from_child(&child), self.children());
        children.running.push((pid, streams));
        if let Some(signal) = children.stopped_by {
            send(signal, pid, streams);
        }
        Ok(child)
    }

    fn reap(&self, child: Child, exit: &mut Exit) -> io::Result<ExitStatus> {
        // The process keeps its id until it is reaped, so no signal can reach a stranger.
        let (pid, exited) =
            (Pid::from_child(&child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        while matches!(waitid(WaitId::Pid(pid), exited), Err(rustix::io::Errno::INTR)) {}
        self.children().running.retain(|&(other, _)| other != pid);
        let usage = child.wait4()?;
        exit.peak_kb =
            exit.peak_kb.max(u32::try_from(usage.rusage.maxrss / 1024).unwrap_or(u32::MAX));
        exit.code = exit_code(usage.status);
        Ok(usage.status)
    }
}

impl Runner for LocalRunner {
    fn run(&self, command: &Command, streams: Streams) -> io::Result<Exit> {
        self.run_with(command, &[], streams)
    }

    fn can_trace(&self) -> Result<(), String> {
        if self.may_trace { tracer::availability() } else { Err("tracing is turned off".into()) }
    }

    fn run_traced(
        &self,
        line: &[u8],
        variables: &Variables,
        streams: Streams,
        watch: Watch<'_>,
    ) -> io::Result<Exit> {
        let needed = self.needed_descriptors.get_or_init(tracer::needed_descriptors);
        tracer::trace(watch, needed, || {
            self.run_with(&Command::Shell(line.to_vec()), variables, streams)
        })?
    }

    fn apart(&self) -> Arc<dyn Runner> {
        let mut children = self.children();
        let own = Children { stopped_by: children.stopped_by, ..Children::default() };
        let runner = Arc::new(Self { children: Arc::new(own.into()), ..self.clone() });
        children.apart.retain(|runner| runner.strong_count() > 0);
        children.apart.push(Arc::downgrade(&runner));
        runner
    }

    fn stop(&self, signal: Signal, console: bool) {
        let mut children = self.children();
        children.apart.iter().filter_map(Weak::upgrade).for_each(|it| it.stop(signal, console));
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

/// What the shell says of a command that a signal has killed.
fn obituary(status: ExitStatus) -> String {
    let cause = match status.signal().and_then(Raw::from_named_raw) {
        Some(Raw::SEGV) => "Segmentation fault",
        Some(Raw::ABORT) => "Aborted",
        Some(Raw::KILL) => "Killed",
        Some(Raw::BUS) => "Bus error",
        Some(Raw::ILL) => "Illegal instruction",
        Some(Raw::FPE) => "Floating point exception",
        _ => return String::new(),
    };
    format!("{cause}{}\n", if status.core_dumped() { " (core dumped)" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(line: &str, streams: Streams) -> Exit {
        LocalRunner::new(Vec::new(), false, false)
            .run(&Command::Shell(line.into()), streams)
            .unwrap()
    }

    #[test]
    fn both_streams_are_collected_in_order_with_the_exit_code() {
        let exit = run("echo one; echo two >&2; echo three; exit 3", Streams::Captured);
        assert_eq!((exit.code, &exit.output[..]), (3, &b"one\ntwo\nthree\n"[..]));
        assert_eq!(run("kill -KILL $$", Streams::Captured).code, 137);
    }

    #[test]
    fn a_plain_line_does_what_the_shell_does() {
        use std::os::unix::fs::PermissionsExt;
        let directory = tempfile::tempdir().unwrap();
        let script = |name: &str, text: &str| {
            // Written by another process, so that no child of ours can hold it open for writing.
            let file = directory.path().join(name);
            assert_eq!(
                run(&format!("printf '{text}' > {}", file.display()), Streams::Captured).code,
                0
            );
            std::fs::set_permissions(&file, PermissionsExt::from_mode(0o755)).unwrap();
            file.display().to_string()
        };
        let (bare, dies) =
            (script("bare", "echo bare; exit 4"), script("dies", r"#!/bin/sh\nkill -KILL $$"));
        let daemon = script(
            "daemon",
            r#"#!/bin/sh\n(timeout 100 sh -c "until [ -e $1 ]; do sleep 0.01; done" && rm $1 && echo late) &"#,
        );
        let stop = directory.path().join("stop").display().to_string();
        for line in [
            "seq 100000 && : && seq 3 && printenv PWD".to_owned(),
            "seq 1 && ls /nowhere && seq 2".to_owned(),
            "seq 1 && no-such-program && seq 2".to_owned(),
            format!("{bare} && seq 2"),
            format!("{dies} && seq 2"),
            format!("{daemon} {stop} && touch {stop}"),
        ] {
            assert!(plain_line::split(line.as_bytes()).is_some(), "{line}");
            let [plain, shell] =
                [line.clone(), format!("{line} #")].map(|line| run(&line, Streams::Captured));
            assert_eq!(plain.code, shell.code, "{line}");
            // bash and dash word a death differently.
            assert!(plain.output == shell.output || plain.output == b"Killed\n", "{line}");
        }
    }

    #[test]
    fn a_command_sees_a_terminal_only_when_colour_is_wanted() {
        let line = "if [ -t 2 ]; then echo terminal; else echo pipe; fi";
        assert_eq!(run(line, Streams::CapturedInColour).output, b"terminal\n");
        assert_eq!(run(line, Streams::Captured).output, b"pipe\n");
    }
}
