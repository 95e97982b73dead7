//! How a test or a builder's step has ended, and how that is shown.

use hone_os::Ending;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

/// Only the end of a longer log is shown and reported.
const MAX_OUTPUT: u64 = 64 << 10;

pub enum Verdict {
    Passed,
    Skipped,
    Failed(String),
    TimedOut(String),
}

pub struct Outcome {
    pub name: String,
    pub verdict: Verdict,
    pub time: Duration,
    pub output: String,
}

impl Verdict {
    pub fn of_failure(ending: Ending, limit_seconds: u64) -> Self {
        match ending {
            Ending::Exited(status) => Self::Failed(format!("exit status {status}")),
            Ending::Killed(signal) => {
                Self::Failed(format!("killed by {}", hone_os::signal_name(signal)))
            }
            Ending::TimedOut => {
                Self::TimedOut(format!("it was still running after {limit_seconds} s"))
            }
            Ending::Interrupted => Self::Failed("interrupted".into()),
        }
    }
}

impl Outcome {
    pub fn fault(&self) -> Option<&str> {
        match &self.verdict {
            Verdict::Failed(reason) | Verdict::TimedOut(reason) => Some(reason),
            Verdict::Passed | Verdict::Skipped => None,
        }
    }

    /// `None` if it was skipped.
    pub fn has_passed(&self) -> Option<bool> {
        (!self.is_skipped()).then(|| self.fault().is_none())
    }

    pub fn is_skipped(&self) -> bool {
        matches!(self.verdict, Verdict::Skipped)
    }

    /// One line, and for a failure the last lines of its log.
    pub fn report(&self, max_lines: usize, log: &Path) -> String {
        let word = match self.verdict {
            Verdict::Passed => "ok",
            Verdict::Skipped => "skipped",
            Verdict::Failed(_) => "FAILED",
            Verdict::TimedOut(_) => "TIMEOUT",
        };
        let line = format!("{word:<7} {} ({:.2} s)", self.name, self.time.as_secs_f64());
        let Some(fault) = self.fault() else { return line + "\n" };
        let last = self.output.lines().skip(self.output.lines().count().saturating_sub(max_lines));
        let output: String = last.map(|line| format!("    {line}\n")).collect();
        format!("{line}: {fault}\n{output}    (log: {})\n", log.display())
    }
}

pub fn tally(all: usize, skipped: usize, failed: &[&str]) -> String {
    let names = if failed.is_empty() { String::new() } else { format!(": {}", failed.join(", ")) };
    let passed = all - skipped - failed.len();
    format!("{passed} passed, {skipped} skipped, {} failed{names}\n", failed.len())
}

pub fn tail(log: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_OUTPUT)))?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(format!("{}{}", if start > 0 { "…" } else { "" }, String::from_utf8_lossy(&bytes)))
}
