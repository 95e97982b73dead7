//! The log of one package's installation, which is also its lock, and the commands that write to it.

use crate::Interrupted;
use crate::file_lock::lock_unless_stopped;
use anyhow::{Context, Result, bail};
use hone_base::{Cancel, Message, MessageSink, Status, Streams, shell};
use hone_os::{Ending, LocalRunner, Runner, Signal};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;

const EXCERPT_LINES: usize = 15;
const EXCERPT_BYTES: u64 = 64 << 10;
/// A script around each command. Its stdin is a pipe that closes however hone dies. It then kills the
/// command's process group, and removes the unfinished prefix in `$0`.
/// Descriptor 3 is borrowed only for the watcher, since the command may get its job slots through it.
const GUARD: &str = r#"{
(trap '' TERM; read -r _ <&3; kill -s TERM 0; sleep 1; [ "$0" = sh ] || rm -rf -- "$0"; kill -s KILL 0) &
} 3<&0
exec "$@" </dev/null"#;

/// Commands inherit the file and its lock. If hone is killed, the next installation therefore waits
/// until those commands have ended.
pub struct Log {
    pub path: PathBuf,
    /// A prefix that is not installed yet, to which a command may write.
    pub unfinished: Option<PathBuf>,
    pub stop: Cancel,
    /// Forward all of a command's output, and not only its last line.
    pub is_verbose: bool,
    file: File,
    /// Where the output of a command that has failed starts.
    failure: Option<u64>,
}

impl Log {
    pub fn open(path: PathBuf, stop: Cancel, waiting: impl FnOnce()) -> Result<Self> {
        let file = lock_unless_stopped(&path, &stop, waiting)?;
        Ok(Self { file, path, stop, is_verbose: false, unfinished: None, failure: None })
    }

    pub fn clear(&mut self) -> Result<()> {
        self.file.set_len(0).with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// A log that cannot be written is no reason to fail.
    pub fn note(&mut self, text: &str) {
        let _ = writeln!(self.file, "==> {text}");
    }

    /// `step` says what the command is for, as in "the build".
    pub fn run(
        &mut self,
        step: &str,
        command: &Command,
        console: &mut dyn MessageSink,
    ) -> Result<()> {
        Interrupted::check(&self.stop, step)?;
        match self.ending(step, command, console)? {
            Ending::Exited(0) => Ok(()),
            Ending::Exited(status) => bail!("{step} failed with status {status}"),
            Ending::Killed(signal) => bail!("{step} was ended by {}", hone_os::signal_name(signal)),
            Ending::Interrupted | Ending::TimedOut => {
                bail!(Interrupted(format!("{step} was interrupted")))
            }
        }
    }

    /// Its standard output and error go to the log. It gets only the variables that `command` sets.
    fn ending(
        &mut self,
        step: &str,
        command: &Command,
        console: &mut dyn MessageSink,
    ) -> Result<Ending> {
        let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
        let quoted: Vec<_> = words.iter().map(shell::quote).collect();
        self.note(&String::from_utf8_lossy(&quoted.join(&b' ')));
        let mut output = File::open(&self.path)?;
        let start = output.seek(SeekFrom::End(0))?;

        let (input, _while_we_live) = io::pipe()?;
        let mut guarded = Command::new("/bin/sh");
        let unfinished = self.unfinished.as_deref().unwrap_or("sh".as_ref());
        guarded.args(["-c", GUARD]).arg(unfinished).args(words);
        let guarded = hone_base::Command {
            line: hone_base::Command::from(&guarded).line,
            directory: Some(command.get_current_dir().unwrap_or("/".as_ref()).into()),
            is_isolated: true,
            streams: Streams::to_log(self.file.try_clone()?, Some(OwnedFd::from(input).into()))?,
            ..command.into()
        };
        let (runner, mut status) =
            (LocalRunner::default(), Status { title: step.into(), ..Status::default() });
        let mut follow = || {
            let mut added = Vec::new();
            let _ = output.read_to_end(&mut added);
            let added = String::from_utf8_lossy(&added).into_owned();
            if let Some(last) = added.lines().rfind(|it| !it.trim().is_empty()) {
                status.detail = last.trim().into();
            }
            console.on_message(match self.is_verbose {
                true => Message::Output(added),
                false => Message::Status(status.clone()),
            });
            if self.stop.is_cancelled() {
                runner.stop(Signal::INTERRUPT, false);
            }
        };
        let exit = runner.run_untraced(&guarded, &mut |_| follow());
        follow();
        let ending = exit.with_context(|| format!("cannot start {step}"))?.ending;
        self.failure = (!matches!(ending, Ending::Exited(0))).then_some(start);
        Ok(ending)
    }

    /// The lines of the last command that most likely say why it has failed, each after a line end.
    pub fn excerpt(&self) -> String {
        let read = |start: u64| {
            let (mut file, mut bytes) = (File::open(&self.path).ok()?, Vec::new());
            let end = file.metadata().ok()?.len();
            file.seek(SeekFrom::Start(start.max(end.saturating_sub(EXCERPT_BYTES)))).ok()?;
            file.take(EXCERPT_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
        };
        let bytes = self.failure.and_then(read).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let is_cause =
            |line: &&str| ["error: ", "ERROR: ", "CMake Error"].iter().any(|it| line.contains(it));
        let last = lines.len().saturating_sub(EXCERPT_LINES);
        let first = lines.iter().position(is_cause).filter(|&it| !lines[it].starts_with("hone: "));
        let shown = lines.iter().skip(first.map_or(last, |it| it.min(last))).take(EXCERPT_LINES);
        let printable = |line: &str| -> String {
            line.chars().filter(|c| *c == '\t' || !c.is_control()).take(240).collect()
        };
        shown.map(|line| format!("\n  | {}", printable(line))).collect()
    }
}

impl Drop for Log {
    /// Unlocks explicitly, since a daemon that the build started may keep the file open.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
