//! Runs commands as processes of this machine.

use crate::capture::{capture, pseudo_terminal, pump, read_to_end, read_while_running};
use crate::supervision::{Ended, supervise, wait_without_reaping};
use crate::{
    Access, Ending, Exit, ProcessGroup, Runner, Signal, SignalWatch, Tracing, plain_line, tracer,
};
use hone_base::{Command, CommandLine, Environment, Relay, Stream, Streams, lock, path};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{
    Pid, PidfdFlags, Signal as Raw, getpid, kill_process, kill_process_group, pidfd_open,
};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};
use std::time::Instant;
use wait4::Wait4;

static CAN_POLL_PROCESSES: LazyLock<bool> =
    LazyLock::new(|| pidfd_open(getpid(), PidfdFlags::empty()).is_ok());

/// Clones share their commands.
#[derive(Clone, Default)]
pub struct LocalRunner {
    /// Added to the variables of every command that is not isolated.
    variables: Vec<(OsString, OsString)>,
    /// Commands on the console write all their output to hone's error stream.
    spares_stdout: bool,
    is_tracing_off: bool,
    /// hone stands in for the command, as [`Self::for_launcher`] says.
    is_launcher: bool,
    /// Where a captured command's standard output goes, if not with its errors.
    output: Option<Arc<File>>,
    needed_descriptors: Arc<OnceLock<Vec<RawFd>>>,
    children: Arc<Mutex<Children>>,
}

#[derive(Default)]
struct Children {
    /// Each with whether it is on the console. Supervised commands watch `stopped_by` instead.
    running: Vec<(Pid, bool)>,
    stopped_by: Option<Signal>,
    runners: Vec<Weak<LocalRunner>>,
}

impl LocalRunner {
    pub fn new(
        environment: &Environment,
        mut variables: Vec<(OsString, OsString)>,
        spares_stdout: bool,
        may_trace: bool,
    ) -> Self {
        // A shell would correct a stale `PWD` for the commands that it runs.
        let given = environment.non_empty("PWD").and_then(|it| std::fs::canonicalize(it).ok());
        if given.as_ref() != Some(&environment.directory) {
            variables.push(("PWD".into(), environment.directory.clone().into()));
        }
        Self { variables, spares_stdout, is_tracing_off: !may_trace, ..Self::default() }
    }

    /// Commands keep their standard output apart, and the tracer is tried only when one has to run.
    #[must_use]
    pub fn for_launcher(self, is_launcher: bool) -> Self {
        Self { is_launcher, ..self }
    }

    /// A stored result has only one stream, so a command that uses the other is not kept.
    fn run_for_launcher(
        &self,
        command: &Command,
        tracing: Option<Tracing<'_>>,
    ) -> io::Result<Exit> {
        let mut output = Arc::new(File::from(memfd_create("output", MemfdFlags::CLOEXEC)?));
        let own = Self { output: Some(output.clone()), ..self.clone() };
        let exit = match tracing {
            Some(Tracing { scope, directory, on_access, substitutes })
                if tracer::availability().is_ok() =>
            {
                let exit = own.run_polling(
                    command,
                    Some(Tracing { scope, directory, on_access, substitutes }),
                    &mut |_| (),
                )?;
                if output.metadata()?.len() > 0 {
                    on_access(Access::Untraceable("prints to its standard output"));
                }
                exit
            }
            tracing => {
                tracing.into_iter().for_each(|it| {
                    (it.on_access)(Access::Untraceable("cannot be traced on this system"))
                });
                own.run_untraced(command, &mut |_| ())?
            }
        };
        output.rewind()?;
        // A reader that has gone is no fault of the command's.
        let _ = io::copy(&mut output, &mut io::stdout()).and_then(|_| io::stdout().flush());
        Ok(exit)
    }

    /// While the result lives, an interrupting signal stops this runner and does not end hone.
    pub fn stop_on_signal(&self) -> io::Result<SignalWatch> {
        let runner = self.clone();
        SignalWatch::start(move |signal| runner.stop(signal, false))
    }

    pub fn is_stopped(&self) -> bool {
        lock(&self.children).stopped_by.is_some()
    }

    /// As [`Self::run_untraced`], with any tracer.
    pub fn run_polling(
        &self,
        command: &Command,
        tracing: Option<Tracing<'_>>,
        poll: &mut (dyn FnMut(ProcessGroup) + Send),
    ) -> io::Result<Exit> {
        let Some(tracing) = tracing else { return self.run_untraced(command, poll) };
        let mut needed = self.needed_descriptors.get_or_init(tracer::needed_descriptors).clone();
        let files = match &command.streams {
            Streams::Files(files) => vec![&files.input, &files.output, &files.error],
            Streams::Relayed(relay) => vec![&relay.output, &relay.error],
            _ => Vec::new(),
        };
        needed.extend(files.into_iter().flatten().map(File::as_raw_fd));
        needed.extend(self.output.iter().map(|it| it.as_raw_fd()));
        needed.sort_unstable();
        tracer::trace(tracing, &needed, || self.run_untraced(command, poll))?
    }

    /// While a supervised command runs, `poll` is called every few milliseconds.
    pub fn run_untraced(
        &self,
        command: &Command,
        poll: &mut dyn FnMut(ProcessGroup),
    ) -> io::Result<Exit> {
        if self.is_stopped() {
            return Ok(Exit::new(Ending::Interrupted, Vec::new()));
        }
        let (started, mut exit) = (Instant::now(), Exit::success(Vec::new()));
        if let Streams::Relayed(relay) = &command.streams {
            return self.run_relayed(command, relay.clone(), poll);
        }
        let (mut reader, writer) = capture(&command.streams)?.unzip();
        if command.is_supervised() {
            let child = self.spawn(command, &command.line, writer.as_ref())?;
            drop(writer);
            let read = move || {
                let mut output = Vec::new();
                reader.iter_mut().for_each(|reader| read_to_end(reader, &mut output));
                output
            };
            return self.supervise(child, command, started, read, poll);
        }
        if let (CommandLine::Shell(line), Some(reader)) = (&command.line, &mut reader)
            && !command.is_isolated
            && *CAN_POLL_PROCESSES
            && let Some(parts) = plain_line::split(line)
        {
            self.run_plain(command, &parts, (reader, writer), &mut exit)?;
        } else {
            let child = self.start(command, &command.line, writer.as_ref())?;
            drop(writer);
            reader.iter_mut().for_each(|reader| read_to_end(reader, &mut exit.output));
            self.wait(child, &mut exit)?;
        }
        Ok(Exit { wall: started.elapsed(), ..exit })
    }

    fn supervise(
        &self,
        child: Child,
        command: &Command,
        started: Instant,
        read: impl FnOnce() -> Vec<u8> + Send + 'static,
        poll: &mut dyn FnMut(ProcessGroup),
    ) -> io::Result<Exit> {
        let Ended { at, cut_short, output, left_process } =
            supervise(&child, command, read, &mut |group| {
                poll(group);
                self.is_stopped()
            });
        let mut exit = Exit::success(output);
        reap(child, &mut exit)?;
        Ok(Exit {
            ending: cut_short.unwrap_or(exit.ending),
            wall: at - started,
            left_process,
            ..exit
        })
    }

    fn run_relayed(
        &self,
        command: &Command,
        relay: Arc<Relay>,
        poll: &mut dyn FnMut(ProcessGroup),
    ) -> io::Result<Exit> {
        let (started, mut process) = (Instant::now(), self.process(command, &command.line));
        let pipe = || io::pipe().map(|(ours, theirs)| (OwnedFd::from(ours), OwnedFd::from(theirs)));
        let (reader, output) =
            relay.is_terminal.then(pseudo_terminal).and_then(Result::ok).map_or_else(pipe, Ok)?;
        let mut pipes = vec![(Stream::Output, reader.into())];
        process.stderr(output.try_clone()?).stdout(output);
        if !relay.is_merged {
            let (reader, error) = pipe()?;
            pipes.push((Stream::Error, reader.into()));
            process.stderr(error);
        }
        if command.is_supervised() {
            process.stdin(Stdio::null()).process_group(0);
        }
        let child = process.spawn()?;
        drop(process);
        let leader = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).ok();
        if command.is_supervised() {
            let read = move || {
                pump(&relay, pipes, leader, true);
                Vec::new()
            };
            return self.supervise(child, command, started, read, poll);
        }
        self.adopt(&child, true);
        let left_process = pump(&relay, pipes, leader, false);
        let mut exit = Exit::success(Vec::new());
        // A test may end by any signal, and that interrupts nothing.
        let ending = ending_of(self.wait(child, &mut exit)?);
        Ok(Exit { ending, wall: started.elapsed(), left_process, ..exit })
    }

    /// Runs the parts of a line in turn as the shell would, all writing to one stream.
    fn run_plain(
        &self,
        command: &Command,
        parts: &[(CommandLine, &[u8])],
        (reader, mut writer): (&mut File, Option<OwnedFd>),
        exit: &mut Exit,
    ) -> io::Result<()> {
        for (index, (part, rest)) in parts.iter().enumerate() {
            let Some(to) = writer.as_ref().filter(|_| exit.is_success()) else { break };
            let (child, is_last) = match self.start(command, part, Some(to)) {
                Ok(child) => (child, index + 1 == parts.len()),
                // The shell knows what to say of a missing program, and what to do with a bare script.
                Err(_) => {
                    (self.start(command, &CommandLine::Shell(rest.to_vec()), Some(to))?, true)
                }
            };
            if is_last {
                writer = None;
                read_to_end(reader, &mut exit.output);
            } else {
                read_while_running(&child, reader, &mut exit.output)?;
            }
            let status = self.wait(child, exit)?;
            exit.output.extend(death_message(status).bytes());
        }
        if writer.take().is_some() {
            read_to_end(reader, &mut exit.output);
        }
        Ok(())
    }

    /// `line` with the variables and the directory of `command`.
    fn process(&self, command: &Command, line: &CommandLine) -> process::Command {
        let mut process = process::Command::new(match line {
            CommandLine::Shell(_) => "/bin/sh".as_ref(),
            CommandLine::Program(program, _) => program.as_os_str(),
        });
        match line {
            CommandLine::Shell(line) => process.arg("-c").arg(path::from_bytes(line)),
            CommandLine::Program(_, arguments) => process.args(arguments),
        };
        match command.is_isolated {
            true => process.env_clear(),
            false => process.envs(self.variables.iter().cloned()),
        };
        process.envs(command.variables.iter().cloned());
        if let Some(directory) = &command.directory {
            process.current_dir(directory);
        }
        process
    }

    /// Runs `line` with all else of `command`. `to` is for output that is captured.
    fn spawn(
        &self,
        command: &Command,
        line: &CommandLine,
        to: Option<&OwnedFd>,
    ) -> io::Result<Child> {
        let mut process = self.process(command, line);
        let stream = |file: &Option<File>| match file {
            Some(file) => file.try_clone().map(Stdio::from),
            None => Ok(Stdio::null()),
        };
        match (&command.streams, to) {
            (_, Some(to)) => {
                let output = self.output.as_ref().map_or(to.as_fd(), |it| it.as_fd());
                process
                    .stdin(Stdio::null())
                    .stdout(output.try_clone_to_owned()?)
                    .stderr(to.try_clone()?)
            }
            (Streams::Files(it), _) => process
                .stdin(stream(&it.input)?)
                .stdout(stream(&it.output)?)
                .stderr(stream(&it.error)?),
            _ if self.spares_stdout => return process.stdout(io::stderr()).spawn(),
            _ => return process.spawn(),
        };
        // A group of its own lets one signal reach all that the command starts.
        process.process_group(0).spawn()
    }

    /// Spawns a process that `stop` will signal.
    fn start(
        &self,
        command: &Command,
        line: &CommandLine,
        to: Option<&OwnedFd>,
    ) -> io::Result<Child> {
        let child = self.spawn(command, line, to)?;
        self.adopt(&child, to.is_none());
        Ok(child)
    }

    fn adopt(&self, child: &Child, is_on_console: bool) {
        let (entry, mut children) = ((Pid::from_child(child), is_on_console), lock(&self.children));
        children.running.push(entry);
        if let Some(signal) = children.stopped_by {
            send(signal, entry);
        }
    }

    fn wait(&self, child: Child, exit: &mut Exit) -> io::Result<ExitStatus> {
        let pid = Pid::from_child(&child);
        wait_without_reaping(pid);
        lock(&self.children).running.retain(|&(other, _)| other != pid);
        let status = reap(child, exit)?;
        if exit.code() == Exit::INTERRUPTED
            || status.signal().and_then(Signal::interrupting).is_some()
        {
            exit.ending = Ending::Interrupted;
        }
        Ok(status)
    }
}

impl Runner for LocalRunner {
    fn run(&self, command: &Command, tracing: Option<Tracing<'_>>) -> io::Result<Exit> {
        match self.is_launcher {
            true => self.run_for_launcher(command, tracing),
            false => self.run_polling(command, tracing, &mut |_| ()),
        }
    }

    fn can_trace(&self) -> Result<(), String> {
        if self.is_tracing_off {
            Err("tracing is turned off".into())
        } else if self.is_launcher {
            Ok(())
        } else {
            tracer::availability()
        }
    }

    fn child_runner(&self) -> Arc<dyn Runner> {
        let mut children = lock(&self.children);
        let own = Children { stopped_by: children.stopped_by, ..Children::default() };
        let runner = Arc::new(Self { children: Arc::new(own.into()), ..self.clone() });
        children.runners.retain(|runner| runner.strong_count() > 0);
        children.runners.push(Arc::downgrade(&runner));
        runner
    }

    fn stop(&self, signal: Signal, console: bool) {
        let mut children = lock(&self.children);
        children.runners.iter().filter_map(Weak::upgrade).for_each(|it| it.stop(signal, console));
        children.stopped_by = Some(signal);
        children.running.iter().filter(|it| console || !it.1).for_each(|&it| send(signal, it));
    }
}

fn send(signal: Signal, (pid, is_on_console): (Pid, bool)) {
    // The only failure is that the process has gone already.
    match is_on_console {
        true if signal == Signal::KILL => crate::process::signal_family(pid, signal.0),
        true => _ = kill_process(pid, signal.0),
        false => _ = kill_process_group(pid, signal.0),
    }
}

fn ending_of(status: ExitStatus) -> Ending {
    status.signal().map_or(Ending::Exited(status.code().unwrap_or(1)), Ending::Killed)
}

fn reap(child: Child, exit: &mut Exit) -> io::Result<ExitStatus> {
    let wait4::ResUse { status, rusage } = child.wait4()?;
    exit.peak_kb = exit.peak_kb.max(u32::try_from(rusage.maxrss / 1024).unwrap_or(u32::MAX));
    exit.cpu += rusage.utime + rusage.stime;
    exit.system += rusage.stime;
    exit.ending = ending_of(status);
    Ok(status)
}

/// What the shell says of a command that a signal has killed.
fn death_message(status: ExitStatus) -> String {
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
        let runner = LocalRunner::new(&crate::machine::environment(), Vec::new(), false, true);
        runner.run(&Command { streams, ..Command::shell(line) }, None).unwrap()
    }

    #[test]
    fn both_streams_are_collected_in_order_with_the_exit_code() {
        let exit = run("echo one; echo two >&2; echo three; exit 3", Streams::Captured);
        assert_eq!((exit.code(), &exit.output[..]), (3, &b"one\ntwo\nthree\n"[..]));
        assert_eq!(run("kill -KILL $$", Streams::Captured).code(), 137);
    }

    #[test]
    fn a_plain_line_does_what_the_shell_does() {
        use std::os::unix::fs::PermissionsExt;
        let directory = tempfile::tempdir().unwrap();
        let script = |name: &str, text: &str| {
            // Written by another process, so that no child of ours can hold it open for writing.
            let file = directory.path().join(name);
            let line = format!("printf '{text}' > {}", file.display());
            assert_eq!(run(&line, Streams::Captured).code(), 0);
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
            assert_eq!(plain.code(), shell.code(), "{line}");
            // bash and dash word a death differently.
            assert!(plain.output == shell.output || plain.output == b"Killed\n", "{line}");
        }
    }

    #[test]
    fn a_command_that_runs_out_of_time_is_ended_with_all_that_it_started() {
        let timeout = Some(std::time::Duration::from_millis(500));
        let command = Command { timeout, ..Command::shell("echo begun; sleep 1000 & sleep 1000") };
        let exit = LocalRunner::default().run(&command, None).unwrap();
        assert_eq!((exit.ending, &exit.output[..]), (Ending::TimedOut, &b"begun\n"[..]));
    }

    #[test]
    fn a_command_sees_a_terminal_only_when_colour_is_wanted() {
        let line = "if [ -t 2 ]; then echo terminal; else echo pipe; fi";
        assert_eq!(run(line, Streams::CapturedInColour).output, b"terminal\n");
        assert_eq!(run(line, Streams::Captured).output, b"pipe\n");
    }
}
