//! Asking a program of the system about itself.

use anyhow::{Result, bail};
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

const MOST_OUTPUT: u64 = 1 << 20;
const MOST_TIME: Duration = Duration::from_secs(10);

/// Whether it succeeded, and what it wrote to those of its standard output and error that are `wanted`.
pub fn output_of(command: &mut Command, wanted: [bool; 2]) -> Result<(bool, String)> {
    let (reader, writer) = std::io::pipe()?;
    let stream = |is_wanted| match is_wanted {
        true => writer.try_clone().map(Stdio::from),
        false => Ok(Stdio::null()),
    };
    command.env("LC_ALL", "C").stdin(Stdio::null());
    let mut child = command.stdout(stream(wanted[0])?).stderr(stream(wanted[1])?).spawn()?;
    // The pipe ends only when every copy of its writer is closed.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    drop(writer);
    let (started, (sender, receiver)) = (Instant::now(), channel());
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        drop(reader.take(MOST_OUTPUT).read_to_end(&mut bytes));
        drop(sender.send(bytes));
    });
    let bytes = receiver.recv_timeout(MOST_TIME);
    while let Ok(bytes) = &bytes
        && started.elapsed() < MOST_TIME
    {
        if let Some(status) = child.try_wait()? {
            return Ok((status.success(), String::from_utf8_lossy(bytes).into_owned()));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill()?;
    child.wait()?;
    bail!("it took more than {} seconds", MOST_TIME.as_secs())
}
