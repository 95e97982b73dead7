//! A process that runs within a time limit, and leaves nothing behind.

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(20);
/// How long it has to end by itself once it has been asked to.
const GRACE: Duration = Duration::from_secs(1);

pub enum Ending {
    Exited(i32),
    /// With the name of the signal.
    Killed(String),
    TimedOut,
    Stopped,
}

/// Runs it in a process group of its own, all of which ends with it. Setting `stop` ends it early.
pub fn supervise(
    command: &mut Command,
    limit: Option<Duration>,
    stop: &AtomicBool,
) -> io::Result<Ending> {
    let (mut child, started) = (command.process_group(0).spawn()?, Instant::now());
    let (group, (sender, ended)) = (Pid::from_child(&child), channel());
    // It is not reaped until its group has been killed, so that its id cannot have passed to another.
    let wait = move || waitid(WaitId::Pid(group), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    std::thread::spawn(move || sender.send(rustix::io::retry_on_intr(wait).is_ok()));
    let mut cut_short = None;
    while cut_short.is_none() && ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
        let is_late = limit.is_some_and(|limit| started.elapsed() > limit);
        cut_short = stop
            .load(Ordering::Relaxed)
            .then_some(Ending::Stopped)
            .or(is_late.then_some(Ending::TimedOut));
    }
    if cut_short.is_some() && kill_process_group(group, Signal::TERM).is_ok() {
        let _ = ended.recv_timeout(GRACE);
    }
    let _ = kill_process_group(group, Signal::KILL);
    // It may have left its group.
    let _ = child.kill();
    let status = child.wait()?;
    let killed = |signal| {
        signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), Into::into)
    };
    Ok(cut_short.unwrap_or(
        status
            .signal()
            .map_or(Ending::Exited(status.code().unwrap_or(1)), |it| Ending::Killed(killed(it))),
    ))
}
