//! The log of one package's installation, which is also its lock, and the commands that write to it.

use crate::Console;
use crate::crew::{Crew, Interrupted};
use crate::file_lock::lock_unless_stopped;
use anyhow::{Context, Result, bail};
use hone_cc::shell;
use hone_exec::{Ending, supervise};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(100);
const EXCERPT_LINES: usize = 15;
const EXCERPT_BYTES: u64 = 64 << 10;
/// Its input is a pipe that closes when hone dies, however that happens. It then ends the command's
/// group, and removes what `$0` names, if anything.
const GUARD: &str = r#"exec 3<&0 </dev/null
(trap '' TERM; read -r _ <&3; kill -s TERM 0; sleep 1; [ "$0" = sh ] || rm -rf -- "$0"; kill -s KILL 0) &
exec "$@" 3<&-"#;

/// Commands inherit the file and so the lock. Those of a hone that was killed therefore keep the
/// next one out until they have ended.
pub struct Log {
    pub path: PathBuf,
    /// A prefix that is not installed yet, to which a command may write.
    pub unfinished: Option<PathBuf>,
    pub crew: Arc<Crew>,
    file: File,
    /// Where the output of a command that has failed starts.
    failure: Option<u64>,
}

impl Log {
    pub fn open(path: PathBuf, crew: Arc<Crew>, waiting: impl FnOnce()) -> Result<Self> {
        let file = lock_unless_stopped(&path, &crew, waiting)?;
        Ok(Self { file, path, crew, unfinished: None, failure: None })
    }

    pub fn clear(&mut self) -> Result<()> {
        self.file.set_len(0).with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// A log that cannot be written is no reason to fail.
    pub fn note(&mut self, text: &str) {
        let _ = writeln!(self.file, "==> {text}");
    }

    /// `step` says what the command is for, as in "the build".
    pub fn run(&mut self, step: &str, command: &Command, console: &mut dyn Console) -> Result<()> {
        self.crew.check(step)?;
        match self.ending(step, command, console)? {
            Ending::Exited(0) => Ok(()),
            Ending::Exited(status) => bail!("{step} failed with status {status}"),
            Ending::Killed(signal) => bail!("{step} was ended by {signal}"),
            Ending::Stopped | Ending::TimedOut => {
                bail!(Interrupted(format!("{step} was interrupted")))
            }
        }
    }

    /// For a command that takes all jobs.
    pub fn run_alone(
        &mut self,
        step: &str,
        command: &Command,
        console: &mut dyn Console,
    ) -> Result<()> {
        let crew = self.crew.clone();
        let _cores = crew.take_cores();
        self.run(step, command, console)
    }

    /// Its standard output and error go to the log. It gets only the variables that `command` sets.
    fn ending(
        &mut self,
        step: &str,
        command: &Command,
        console: &mut dyn Console,
    ) -> Result<Ending> {
        let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
        let quoted: Vec<_> = words.iter().map(shell::quote).collect();
        self.note(&String::from_utf8_lossy(&quoted.join(&b' ')));
        let mut output = File::open(&self.path)?;
        let start = output.seek(SeekFrom::End(0))?;

        let (input, _while_we_live) = io::pipe()?;
        let mut guarded = Command::new("/bin/sh");
        guarded
            .args(["-c", GUARD])
            .arg(self.unfinished.as_deref().unwrap_or("sh".as_ref()))
            .args(words)
            .env_clear();
        guarded.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        guarded.current_dir(command.get_current_dir().unwrap_or("/".as_ref()));
        guarded.stdin(input).stdout(self.file.try_clone()?).stderr(self.file.try_clone()?);

        let ((sender, ended), crew) = (channel(), self.crew.clone());
        std::thread::spawn(move || sender.send(supervise(&mut guarded, None, &crew.stop)));
        let ending = loop {
            let (ending, mut added) = (ended.recv_timeout(POLL), Vec::new());
            output.read_to_end(&mut added)?;
            console.activity(step, &String::from_utf8_lossy(&added));
            if !matches!(ending, Err(RecvTimeoutError::Timeout)) {
                break ending?.with_context(|| format!("cannot start {step}"))?;
            }
        };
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
    /// A daemon that the build has started may keep the file open.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
