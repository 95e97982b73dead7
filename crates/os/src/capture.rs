//! Collecting what a command prints.

use hone_base::Streams;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::Child;

/// hone's end and the command's, if the streams are captured.
pub fn capture(streams: &Streams) -> io::Result<Option<(File, OwnedFd)>> {
    match streams {
        Streams::Console | Streams::Files(_) => Ok(None),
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

/// It is raw, so that newlines arrive as they were written.
fn pseudo_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    let mut settings = tcgetattr(&theirs)?;
    settings.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &settings)?;
    Ok((ours, theirs))
}
