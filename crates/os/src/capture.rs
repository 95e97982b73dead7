//! Collecting what a command prints.

use hone_base::{Relay, Stream, Streams};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::process::Child;
use std::time::{Duration, Instant};

/// hone's end and the command's, if the streams are captured.
pub fn capture(streams: &Streams) -> io::Result<Option<(File, OwnedFd)>> {
    match streams {
        Streams::Console | Streams::Files(_) | Streams::Relayed(_) => Ok(None),
        Streams::CapturedInColour if let Ok((ours, theirs)) = pseudo_terminal() => {
            Ok(Some((ours.into(), theirs)))
        }
        _ => io::pipe().map(|(ours, theirs)| Some((OwnedFd::from(ours).into(), theirs.into()))),
    }
}

pub fn read_to_end(reader: &mut File, output: &mut Vec<u8>) {
    // A pseudo-terminal ends with an error where a pipe ends with no bytes.
    let _ = reader.read_to_end(output);
}

/// Stops when the process has ended, although a daemon that it started may go on writing.
pub fn read_while_running(
    child: &Child,
    reader: &mut File,
    output: &mut Vec<u8>,
) -> io::Result<()> {
    let process = pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
    loop {
        let mut watched =
            [PollFd::new(&process, PollFlags::IN), PollFd::new(&*reader, PollFlags::IN)];
        retry_on_intr(|| poll(&mut watched, None))?;
        let [has_ended, has_output] = watched.map(|watched| !watched.revents().is_empty());
        if has_output {
            let mut buffer = [0; 1 << 16];
            let len = reader.read(&mut buffer)?;
            output.extend(&buffer[..len]);
        }
        if has_ended {
            return Ok(());
        }
    }
}

/// Gives a command the same arrangement of streams that this process has.
pub fn relay_to_own_streams(hold: Duration) -> io::Result<Relay> {
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let error = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
    let is_merged = identity(&output)? == identity(&error)?;
    Ok(Relay { output: Some(output), error: Some(error), is_merged, hold, ..Relay::default() })
}

/// Feeds a relay until its pipes have ended. If `ends_with_process`, that is once `process` has and
/// they are empty. Returns whether they have outlived the process by more than a moment.
pub fn pump(
    relay: &Relay,
    mut pipes: Vec<(Stream, File)>,
    mut process: Option<OwnedFd>,
    ends_with_process: bool,
) -> bool {
    let (started, mut is_held, mut buffer) = (Instant::now(), true, vec![0; 1 << 16]);
    // A process that it has left behind may write for ever.
    let (mut ended_at, mut reads_after_end) = (None, 64);
    while !pipes.is_empty() && reads_after_end > 0 {
        let left = relay.hold.saturating_sub(started.elapsed());
        if is_held && left.is_zero() {
            relay.release();
            is_held = false;
        }
        let all = pipes.iter().map(|it| it.1.as_fd()).chain(process.iter().map(AsFd::as_fd));
        let mut watched: Vec<_> =
            all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        let timeout = Timespec::try_from(left).ok().filter(|_| is_held);
        if retry_on_intr(|| poll(&mut watched, timeout.as_ref())).is_err() {
            break;
        }
        let is_ready: Vec<_> = watched.iter().map(|it| !it.revents().is_empty()).collect();
        match is_ready.get(pipes.len()) {
            Some(true) if !ends_with_process => (process, ended_at) = (None, Some(Instant::now())),
            Some(true) if is_ready[..pipes.len()].contains(&true) => reads_after_end -= 1,
            Some(true) => break,
            _ => {}
        }
        let mut is_ready = is_ready.into_iter();
        pipes.retain_mut(|(stream, pipe)| {
            is_ready.next() == Some(false)
                || pipe.read(&mut buffer).is_ok_and(|len| {
                    relay.push(*stream, &buffer[..len]);
                    len > 0
                })
        });
    }
    ended_at.is_some_and(|it| it.elapsed() > Duration::from_millis(500))
}

/// Whether this process's input is a file or a pipe with something in it.
pub fn has_pending_input() -> bool {
    !io::stdin().is_terminal() && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|it| it > 0)
}

/// It is raw, so that newlines arrive as they were written.
pub fn pseudo_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    let mut settings = tcgetattr(&theirs)?;
    settings.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &settings)?;
    Ok((ours, theirs))
}
