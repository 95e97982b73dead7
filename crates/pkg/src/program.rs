//! Asking a program of the system about itself.

use anyhow::{Result, ensure};
use hone_base::{Command, StreamFiles, Streams};
use hone_os::{Ending, LocalRunner, Runner, Signal};
use std::io::{Read, Seek};
use std::sync::Arc;
use std::time::Duration;

const MAX_OUTPUT: u64 = 1 << 20;
const MAX_TIME: Duration = Duration::from_secs(10);

/// Whether it succeeded, and what it wrote to those of its standard output and error that are `wanted`.
pub fn output_of(command: &mut std::process::Command, wanted: [bool; 2]) -> Result<(bool, String)> {
    let (mut file, runner) = (tempfile::tempfile()?, LocalRunner::default());
    let [output, error] = wanted.map(|it| it.then(|| file.try_clone()).transpose());
    let streams =
        Streams::Files(Arc::new(StreamFiles { input: None, output: output?, error: error? }));
    let command =
        Command { timeout: Some(MAX_TIME), streams, ..Command::from(&*command.env("LC_ALL", "C")) };
    let exit = runner.run_untraced(&command, &mut |_| {
        if file.metadata().is_ok_and(|it| it.len() > MAX_OUTPUT) {
            runner.stop(Signal::INTERRUPT, false);
        }
    })?;
    ensure!(exit.ending != Ending::TimedOut, "it took more than {} seconds", MAX_TIME.as_secs());
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.take(MAX_OUTPUT).read_to_end(&mut bytes))?;
    Ok((exit.is_success(), String::from_utf8_lossy(&bytes).into_owned()))
}
