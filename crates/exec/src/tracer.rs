//! Learns what a command does with files, by seccomp user notification. That needs no privilege,
//! and sees static programs and all descendants.
//!
//! A filter belongs to the thread that installs it and to the processes which that thread starts.
//! So a command is started by a new thread with a filter of its own, by `vfork` as any other is,
//! while the calling thread answers the notifications.

mod calls;
mod kernel;
#[cfg(test)]
mod tests;

use calls::Decoder;
use hone_graph::Scope;
use kernel::Listener;
use std::io;
use std::os::fd::RawFd;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::Duration;

/// How long the last processes of a command may take to go, once its output has ended.
const LINGER: Duration = Duration::from_millis(500);

/// What a process is about to do. Whether it succeeds is not known. A path is relative to hone's
/// own directory, or absolute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access<'a> {
    /// `stat` or `access`.
    Look(&'a [u8]),
    ReadLink(&'a [u8]),
    Read(&'a [u8]),
    Execute(&'a [u8]),
    List(&'a [u8]),
    /// Opens a file so that nothing of its old content is left.
    Create(&'a [u8]),
    /// Makes a link, or is the target of a rename.
    Replace(&'a [u8]),
    /// Changes a file's content, date or mode, and may keep the rest.
    Edit(&'a [u8]),
    Append(&'a [u8]),
    Remove(&'a [u8]),
    MakeDirectory(&'a [u8]),
    /// Something whose effect no path describes. It completes "the command …".
    Beyond(&'static str),
}

/// What [`Access::Beyond`] says when a call was withdrawn before the tracer saw it. A signal does that, and
/// unless its handler restarts calls, the call then fails as it never would without a tracer.
pub const DISTURBED: &str = "gets signals, which can make a traced call fail";

pub struct Watch<'a> {
    pub scope: Scope,
    /// Called before each access goes ahead.
    pub see: &'a mut dyn FnMut(Access<'_>),
}

/// The reason, if this process cannot trace.
pub fn availability() -> Result<(), String> {
    static TRIAL: LazyLock<Result<(), String>> = LazyLock::new(|| {
        kernel::check_release()?;
        std::fs::metadata("/proc/self/fd").map_err(|_| "/proc is not mounted")?;
        let mut works = false;
        // Until `exec`, a child has our memory, which we may always read. So a real program must run.
        let see = &mut |access: Access<'_>| works |= access == Access::Look(b"/proc/hone");
        let attempt = || drop(Command::new("/bin/sh").args(["-c", "test -e /proc/hone"]).status());
        match trace(Watch { scope: Scope::Files, see }, &needed_descriptors(), attempt) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                Err("hone is itself being traced, or another program watches its system calls"
                    .to_owned())
            }
            Err(error) => Err(format!("the kernel refuses a seccomp listener: {error}")),
            Ok(()) if works => Ok(()),
            Ok(()) => Err("hone may not read the memory of its own commands".to_owned()),
        }
    });
    TRIAL.clone()
}

/// Those that commands inherit, such as job slots, and those of signal handlers.
pub fn needed_descriptors() -> Vec<RawFd> {
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let inherited = open.filter(|&descriptor| kernel::is_inherited(descriptor));
    let mut needed: Vec<_> = inherited.chain(0..3).chain(crate::signals::descriptors()).collect();
    needed.sort();
    needed.dedup();
    needed
}

/// Runs `work`, and watches the processes that it starts. After an error, it has not been run.
/// Of the descriptors that are open, it may use only the `needed` ones.
pub fn trace<T: Send>(
    watch: Watch<'_>,
    needed: &[RawFd],
    work: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    kernel::prepare_allocator();
    let (sender, receiver) = sync_channel(1);
    thread::scope(|scope| {
        let starter = thread::Builder::new().spawn_scoped(scope, move || {
            let listener = Listener::install(&calls::watched(watch.scope))?;
            let _ = sender.send((listener, kernel::thread_id()));
            // A new process waits for the listener before it can `exec`. If it held a copy of the
            // listener, it would wait for ever once hone was killed, and keep hone's locks too.
            let result = kernel::keep_only(needed).map(|()| work());
            calls::signal_end();
            result
        })?;
        if let Ok((listener, starter_id)) = receiver.recv() {
            supervise(listener, starter_id, watch.see);
        }
        starter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn supervise(listener: Listener, starter: u32, see: &mut dyn FnMut(Access<'_>)) {
    let (mut decoder, mut has_ended) = (Decoder::default(), false);
    // The kernel numbers a listener's calls in order, so a gap is one that was withdrawn.
    let mut expected = None;
    let deadline = std::cell::LazyCell::new(|| std::time::Instant::now() + LINGER);
    loop {
        if has_ended {
            match listener.wait(deadline.saturating_duration_since(std::time::Instant::now())) {
                kernel::Wait::Call => {}
                kernel::Wait::Deserted => return,
                kernel::Wait::Timeout => {
                    see(Access::Beyond("leaves a process running"));
                    return listener.hand_over();
                }
            }
        }
        match listener.receive() {
            Ok(Some(call)) => {
                if expected.replace(call.id.wrapping_add(1)).is_some_and(|id| id != call.id) {
                    see(Access::Beyond(DISTURBED));
                }
                if call.thread == starter {
                    has_ended |= calls::is_end(&call);
                } else {
                    decoder.decode(&call, see);
                }
                // Before Linux 5.19, a signal can also withdraw a call that has been received.
                if !listener.allow(call.id) {
                    see(Access::Beyond(DISTURBED));
                }
            }
            // The next call's number shows this.
            Ok(None) => {}
            // With the listener closed, the command's calls fail, and so does it.
            Err(_) => return see(Access::Beyond("could not be traced to its end")),
        }
    }
}
