//! Holds a process group to a time limit, and leaves nothing of it behind.

use crate::{Ending, ProcessGroup};
use hone_base::{Command, Streams};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};
use std::process::Child;
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(20);
/// How long a command has to end by itself once it has been asked to.
const GRACE: Duration = Duration::from_secs(1);

pub struct Ended {
    pub at: Instant,
    pub cut_short: Option<Ending>,
    pub output: Vec<u8>,
    pub left_process: bool,
}

/// `child` leads a process group, and is left for the caller to reap. `read` collects its output,
/// and `poll` returns whether to stop.
pub fn supervise(
    child: &Child,
    command: &Command,
    read: impl FnOnce() -> Vec<u8> + Send + 'static,
    poll: &mut dyn FnMut(ProcessGroup) -> bool,
) -> Ended {
    let (started, leader, (sender, receiver)) = (Instant::now(), Pid::from_child(child), channel());
    thread::spawn(move || {
        let output = read();
        wait_without_reaping(leader);
        sender.send((Instant::now(), output))
    });
    let (group, mut ended, mut cut_short) = (ProcessGroup(leader), None, None);
    while ended.is_none() && cut_short.is_none() {
        match receiver.recv_timeout(POLL) {
            Ok(end) => ended = Some(end),
            Err(_) if poll(group) => cut_short = Some(Ending::Interrupted),
            Err(_) if command.timeout.is_some_and(|it| started.elapsed() > it) => {
                cut_short = Some(Ending::TimedOut)
            }
            Err(_) => {}
        }
    }
    // A search of all processes has a cost, which is worth it only if the result may be kept.
    let left_process = matches!(command.streams, Streams::Relayed(_))
        && cut_short.is_none()
        && !group.empties_within(10 * POLL);
    let lingers = !command.linger.is_zero();
    if cut_short.is_some() || (lingers && !group.empties_within(command.linger)) {
        let _ = kill_process_group(leader, Signal::TERM);
        match lingers {
            // A build or a test runner needs longer, to end the groups that it has started.
            true => _ = group.empties_within(2 * GRACE),
            false => ended = receiver.recv_timeout(GRACE).ok(),
        }
    }
    let _ = kill_process_group(leader, Signal::KILL);
    // It may have left its group.
    let _ = kill_process(leader, Signal::KILL);
    let ended = ended.or_else(|| receiver.recv_timeout(GRACE).ok());
    let (at, output) = ended.unwrap_or((Instant::now(), Vec::new()));
    Ended { at, cut_short, output, left_process }
}

/// A process keeps its id until it is reaped, so until then a signal cannot hit an unrelated process.
pub fn wait_without_reaping(process: Pid) {
    let wait = || waitid(WaitId::Pid(process), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    let _ = rustix::io::retry_on_intr(wait);
}
