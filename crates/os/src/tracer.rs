//! Learns what a command does with files, by seccomp user notification. That needs no privilege,
//! and sees static programs and all descendants.
//!
//! A filter belongs to the thread that installs it and to the processes which that thread starts.
//! So a command is started by a new thread with a filter of its own, by `vfork` as any other is,
//! while the calling thread answers the notifications.

mod access;
mod calls;
mod kernel;
#[cfg(test)]
mod tests;

pub use access::{Access, AccessKind};

use calls::Decoder;
use hone_base::{TraceScope, path};
use kernel::Listener;
use std::fs::File;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::mpsc::sync_channel;
use std::time::Duration;
use std::{io, thread};

/// How long the last processes of a command may take to go, once its output has ended.
const LINGER: Duration = Duration::from_millis(500);

/// What [`Access::Untraceable`] says when a call was withdrawn before the tracer saw it. A signal does that, and
/// unless its handler restarts calls, the call then fails as it never would without a tracer.
pub const DISTURBED: &str = "gets signals, which can make a traced call fail";

/// What [`Access::Untraceable`] says of a process that outlives its command.
pub const LEAVES_PROCESS: &str = "leaves a process running";

/// The start of the name of the one socket that a traced command may use.
pub const CHECK_SOCKET: &str = "hone-checks-";

pub struct Tracing<'a> {
    pub scope: TraceScope,
    /// The directory of hone itself, in which the command starts.
    pub directory: &'a [u8],
    /// Called before each access goes ahead.
    pub on_access: &'a mut dyn FnMut(Access<'_>),
    /// A process that opens one of these tidy paths to read it gets the other file.
    pub substitutes: &'a [(Vec<u8>, PathBuf)],
}

impl<'a> Tracing<'a> {
    pub fn new(
        scope: TraceScope,
        directory: &'a [u8],
        on_access: &'a mut dyn FnMut(Access<'_>),
    ) -> Self {
        Self { scope, directory, on_access, substitutes: &[] }
    }
}

static TRIAL: OnceLock<Result<(), String>> = OnceLock::new();

/// Spares a short process the trial that its parent has made. If tracing fails after all, no command starts.
pub fn assume_tracing_works() {
    let _ = TRIAL.set(Ok(()));
}

/// The reason, if this process cannot trace.
pub fn availability() -> Result<(), String> {
    let trial = TRIAL.get_or_init(|| {
        kernel::check_release()?;
        std::fs::metadata("/proc/self/fd").map_err(|_| "/proc is not mounted")?;
        let mut works = false;
        // Until `exec`, a child has our memory, which we may always read. So a real program must run.
        let on_access = &mut |access: Access<'_>| {
            works |= access == Access::Path(AccessKind::Look, b"/proc/hone")
        };
        let attempt = || drop(Command::new("/bin/sh").args(["-c", "test -e /proc/hone"]).status());
        let tracing = Tracing::new(TraceScope::Files, b"", on_access);
        match trace(tracing, &needed_descriptors(), attempt) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                Err("hone is itself being traced, or another program watches its system calls"
                    .to_owned())
            }
            Err(error) => Err(format!("the kernel refuses a seccomp listener: {error}")),
            Ok(()) if works => Ok(()),
            Ok(()) => Err("hone may not read the memory of its own commands".to_owned()),
        }
    });
    trial.clone()
}

/// Whether a tracer watches this process. That takes a trial only if it has given up privileges, as a traced one has.
pub fn is_traced() -> bool {
    kernel::has_given_up_privileges() && {
        let ignore = &mut |_: Access<'_>| ();
        let tracing = Tracing::new(TraceScope::Files, b"", ignore);
        trace(tracing, &needed_descriptors(), || ())
            .is_err_and(|it| it.kind() == io::ErrorKind::ResourceBusy)
    }
}

/// The descriptors that commands inherit, such as job slots, and those of signal handlers.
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
    tracing: Tracing<'_>,
    needed: &[RawFd],
    work: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    kernel::prepare_allocator();
    let (sender, receiver) = sync_channel(1);
    thread::scope(|scope| {
        let starter = thread::Builder::new().spawn_scoped(scope, move || {
            let listener = Listener::install(&calls::watched(tracing.scope))?;
            let _ = sender.send((listener, kernel::thread_id()));
            // A new process waits for the listener before it can `exec`. If it held a copy of the
            // listener, it would wait for ever once hone was killed, and keep hone's locks too.
            let result = kernel::keep_only(needed).map(|()| work());
            calls::signal_end();
            result
        })?;
        if let Ok((listener, starter_id)) = receiver.recv() {
            supervise(listener, starter_id, tracing);
        }
        starter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn supervise(listener: Listener, starter: u32, tracing: Tracing<'_>) {
    let (mut decoder, on_access, mut has_ended) =
        (Decoder::new(tracing.directory, tracing.scope), tracing.on_access, false);
    // The kernel numbers a listener's calls in order, so a gap is one that was withdrawn.
    let mut expected = None;
    let deadline = std::cell::LazyCell::new(|| std::time::Instant::now() + LINGER);
    loop {
        if has_ended {
            match listener.wait(deadline.saturating_duration_since(std::time::Instant::now())) {
                kernel::Wait::Call => {}
                kernel::Wait::Deserted => return,
                kernel::Wait::Timeout => {
                    on_access(Access::Untraceable(LEAVES_PROCESS));
                    return listener.hand_over();
                }
            }
        }
        match listener.receive() {
            Ok(Some(call)) => {
                if expected.replace(call.id.wrapping_add(1)).is_some_and(|id| id != call.id) {
                    on_access(Access::Untraceable(DISTURBED));
                }
                let (is_refused, mut substitute) = (calls::is_dispensable(&call), None);
                if call.thread == starter {
                    has_ended |= calls::is_end(&call);
                } else if !is_refused {
                    decoder.decode(&call, &mut |access| {
                        if let Access::Path(AccessKind::Read, file) = access {
                            let named =
                                tracing.substitutes.iter().find(|it| it.0 == *path::tidy(file));
                            substitute = named.and_then(|it| File::open(&it.1).ok());
                        }
                        on_access(access)
                    });
                }
                // Before Linux 5.19, a signal can also withdraw a call that has been received.
                let was_waiting = match substitute {
                    Some(file) => listener.give(call.id, &file),
                    None if is_refused => listener.refuse(call.id),
                    None => listener.allow(call.id),
                };
                if !was_waiting {
                    on_access(Access::Untraceable(DISTURBED));
                }
            }
            // The call was withdrawn, which the gap before the next call's number will show.
            Ok(None) => {}
            // With the listener closed, the command's calls fail, and so does it.
            Err(_) => return on_access(Access::Untraceable("could not be traced to its end")),
        }
    }
}
