//! GNU Make's jobserver protocol, as a client and as a server.
//!
//! A process may always run one job. For each further one it takes a byte from a pipe that it
//! shares with its relatives, and writes that byte back afterwards.

use rustix::fs::{Mode, OFlags};
use rustix::pipe::{PipeFlags, pipe_with};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

/// No more bytes than fit the smallest pipe, so that filling it cannot block.
const MAX_SLOTS: usize = 4096;
const OPTIONS: [&str; 2] = ["--jobserver-auth=", "--jobserver-fds="];

pub struct JobSlots {
    pipe: File,
    held: Vec<u8>,
    /// The ends that children inherit, and the number of jobs, if we are the server.
    served: Option<([OwnedFd; 2], usize)>,
}

impl JobSlots {
    /// Joins the jobserver that `makeflags` names, if it names one.
    pub fn join(makeflags: &str) -> Option<io::Result<Self>> {
        let mut words = makeflags.split_whitespace();
        let dry_run = words.clone().next().is_some_and(|first| {
            !first.starts_with('-') && !first.contains('=') && first.contains('n')
        });
        let address =
            words.rfind(|word| is_jobserver_option(word)).filter(|_| !dry_run)?.split_once('=')?.1;
        let path = match address.strip_prefix("fifo:") {
            Some(path) => path.to_owned(),
            // Make passes negative descriptors to a command that it keeps out.
            None => format!("/proc/self/fd/{}", address.split_once(',')?.0.parse::<u32>().ok()?),
        };
        Some(open(&path).map(|pipe| Self { pipe, held: Vec::new(), served: None }))
    }

    /// Serves `jobs` slots, by inherited descriptors: Make before 4.4 dies when offered a FIFO.
    pub fn serve(jobs: usize) -> io::Result<Self> {
        if jobs > MAX_SLOTS {
            return Err(io::Error::other("too many jobs to count"));
        }
        let (reader, writer) = pipe_with(PipeFlags::empty())?;
        let mut pipe = open(&format!("/proc/self/fd/{}", reader.as_raw_fd()))?;
        pipe.write_all(&vec![b'+'; jobs - 1])?;
        Ok(Self { pipe, held: Vec::new(), served: Some(([reader, writer], jobs)) })
    }

    /// The `MAKEFLAGS` that lead children to the slots that we serve, keeping the rest of `inherited`.
    pub fn makeflags(&self, inherited: &str) -> Option<OsString> {
        let ([reader, writer], jobs) = self.served.as_ref()?;
        let (options, variables) =
            inherited.split_at(inherited.find(" -- ").unwrap_or(inherited.len()));
        let is_kept = |word: &&str| !is_jobserver_option(word) && !word.starts_with("-j");
        let kept = options.split(' ').filter(is_kept).collect::<Vec<_>>().join(" ");
        let (reader, writer) = (reader.as_raw_fd(), writer.as_raw_fd());
        Some(format!("{kept} -j{jobs} --jobserver-auth={reader},{writer}{variables}").into())
    }

    /// The `MAKEFLAGS` for a descendant that has not inherited the descriptors.
    pub fn makeflags_by_path(&self) -> String {
        format!(" --jobserver-auth=fifo:/proc/{}/fd/{}", std::process::id(), self.pipe.as_raw_fd())
    }

    /// The options in `makeflags` that concern jobs, without its other options and its variables.
    pub fn options_in(makeflags: &str) -> String {
        let options = makeflags.split(' ').take_while(|it| *it != "--");
        let is_for_jobs = |it: &&str| it.starts_with("-j") || it.starts_with("--jobserver-");
        Vec::from_iter(options.filter(is_for_jobs)).join(" ")
    }

    /// Takes or returns slots so as to run `jobs` at once. False if too few are free just now.
    pub fn hold_for(&mut self, jobs: usize) -> bool {
        let needed = jobs.saturating_sub(1);
        while self.held.len() < needed {
            let mut byte = [0];
            if self.pipe.read(&mut byte).ok() != Some(1) {
                return false;
            }
            self.held.extend(byte);
        }
        // The write fails only if the pipe is broken, and then no process is left to want the slots.
        let _ = self.pipe.write_all(&self.held.split_off(needed));
        true
    }
}

impl Drop for JobSlots {
    fn drop(&mut self) {
        self.hold_for(0);
    }
}

fn is_jobserver_option(word: &str) -> bool {
    OPTIONS.iter().any(|option| word.starts_with(option))
}

/// Opening the pipe anew lets us read it without blocking while our relatives still block.
fn open(path: &str) -> io::Result<File> {
    if !std::fs::metadata(path)?.file_type().is_fifo() {
        return Err(io::Error::other(format!("{path} is not a pipe")));
    }
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_shares_the_servers_slots_and_returns_them() {
        let mut server = JobSlots::serve(3).unwrap();
        let flags = server.makeflags("k -j9 --jobserver-auth=fifo:/gone -- A=-j1").unwrap();
        let flags = flags.to_str().unwrap();
        assert!(flags.starts_with("k -j3 --jobserver-auth="), "{flags}");
        assert!(flags.ends_with(" -- A=-j1"), "{flags}");

        let mut client = JobSlots::join(flags).unwrap().unwrap();
        assert!(client.hold_for(2) && server.hold_for(2));
        assert!(!server.hold_for(3));
        drop(client);
        assert!(server.hold_for(3));
    }

    #[test]
    fn flags_without_a_usable_server_name_none() {
        for flags in ["", "-j4", "n --jobserver-auth=fifo:/x", " --jobserver-auth=-2,-2"] {
            assert!(JobSlots::join(flags).is_none(), "{flags}");
        }
    }
}
