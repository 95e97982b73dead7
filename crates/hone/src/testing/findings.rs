//! Makes a sanitizer's finding fail its test.

use super::outcome::{Outcome, Verdict};
use hone_base::Environment;
use std::ffi::OsString;
use std::process::Command;

const OPTIONS: &str = "UBSAN_OPTIONS";

/// UBSan would otherwise print its report, go on, and end with status 0. The options that the
/// command or the user has already come later, and so win.
pub fn stop_at_findings(command: &mut Command, environment: &Environment) {
    let own = command.get_envs().find(|it| it.0 == OPTIONS).map(|it| it.1.map(OsString::from));
    let mut options = OsString::from("halt_on_error=1:print_stacktrace=1:");
    options.push(
        own.unwrap_or_else(|| environment.os_str(OPTIONS).map(Into::into)).unwrap_or_default(),
    );
    command.env(OPTIONS, options);
}

impl Outcome {
    /// A test can pass despite a finding: it is expected to fail, is judged by its output, or is a
    /// script that ignores a status. Returns whether the verdict has changed.
    pub fn fail_for_finding(&mut self) -> bool {
        let is_report = |line: &&str| {
            line.contains(": runtime error: ")
                || (line.contains("Sanitizer: ")
                    && ["ERROR: ", "WARNING: "].iter().any(|it| line.contains(it)))
        };
        let has_finding =
            self.fault().is_none() && self.output.lines().any(|line| is_report(&line));
        if has_finding {
            self.verdict = Verdict::Failed("a sanitizer has found a fault".into());
        }
        has_finding
    }
}
