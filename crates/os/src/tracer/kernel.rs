//! The kernel's side of tracing: the filter, its listener, and the memory of a traced process.
#![allow(unsafe_code, reason = "these system calls have no safe wrappers")]

use libc::{c_long, sock_filter};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Once;
use std::time::Duration;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const ARCHITECTURE: u32 = 0;

/// Calls from this number on are newer than the table, and may name files.
pub const FIRST_UNKNOWN_CALL: c_long = 470;

const RECEIVE: u32 = 0xc050_2100;
const SEND: u32 = 0xc018_2101;
const ADD_DESCRIPTOR: u32 = 0x4018_2103;
const SET_FLAGS: u32 = 0x4008_2104;
/// Switches between a caller and its listener on one core, which is several times cheaper.
const SYNC_WAKE_UP: u64 = 1;
const WAIT_KILLABLE_RECV: u64 = 1 << 5;

/// A call that the filter is to report.
pub struct Watched {
    pub number: c_long,
    pub when: When,
}

pub enum When {
    Always,
    /// The argument at this index has none of these bits.
    Lacks(u32, u32),
    /// The argument at this index has this value.
    Equals(u32, u32),
}

pub struct Call {
    pub id: u64,
    pub thread: u32,
    /// `None` for a program of another architecture, whose numbers mean other calls.
    pub number: Option<c_long>,
    pub arguments: [u64; 6],
}

pub enum Wait {
    Call,
    /// No process has the filter any longer.
    Deserted,
    Timeout,
}

pub struct Listener(OwnedFd);

impl Listener {
    /// Filters the calling thread, for good.
    pub fn install(watched: &[Watched]) -> io::Result<Self> {
        let mut filter = compile(watched);
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // Older kernels otherwise slow a filtered process down, to guard against speculation.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` and the filter that it points to outlive the call, which copies them.
        let install = |flags: u64| unsafe {
            check(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))
        };
        // SAFETY: it takes no pointer, and changes only this thread.
        check(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) }.into())?;
        let descriptor = install(flags | WAIT_KILLABLE_RECV).or_else(|_| install(flags))?;
        // SAFETY: the kernel has just opened it for us. The `ioctl` takes no pointer, and a
        // kernel that lacks it is only slower.
        unsafe {
            libc::ioctl(descriptor as i32, SET_FLAGS as _, SYNC_WAKE_UP);
            Ok(Self(OwnedFd::from_raw_fd(descriptor as i32)))
        }
    }

    /// Waits for a call. `None` if it was withdrawn.
    pub fn receive(&self) -> io::Result<Option<Call>> {
        // SAFETY: the struct is integers, which the kernel wants zeroed, and the request's number
        // fixes its size.
        let (result, notice) = unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            (libc::ioctl(self.0.as_raw_fd(), RECEIVE as _, &mut notice), notice)
        };
        match check(result.into()) {
            Ok(_) => Ok(Some(Call {
                id: notice.id,
                thread: notice.pid,
                number: (notice.data.arch == ARCHITECTURE).then_some(notice.data.nr.into()),
                arguments: notice.data.args,
            })),
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Returns whether the caller was still waiting.
    pub fn allow(&self, id: u64) -> bool {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.answer(libc::seccomp_notif_resp { id, val: 0, error: 0, flags })
    }

    /// Fails the call as a kernel would that lacks it. Returns whether the caller was still waiting.
    pub fn refuse(&self, id: u64) -> bool {
        self.answer(libc::seccomp_notif_resp { id, val: 0, error: -libc::ENOSYS, flags: 0 })
    }

    /// Ends a call that opens a file with a descriptor of `file`. Returns whether the caller was still waiting.
    pub fn give(&self, id: u64, file: &impl AsRawFd) -> bool {
        let (srcfd, newfd_flags) = (file.as_raw_fd() as u32, libc::O_CLOEXEC as u32);
        let request = libc::seccomp_notif_addfd { id, flags: 0, srcfd, newfd: 0, newfd_flags };
        // SAFETY: the kernel only reads `request`.
        match check(
            unsafe { libc::ioctl(self.0.as_raw_fd(), ADD_DESCRIPTOR as _, &request) }.into(),
        ) {
            Ok(val) => self.answer(libc::seccomp_notif_resp { id, val, error: 0, flags: 0 }),
            Err(_) => self.refuse(id),
        }
    }

    fn answer(&self, answer: libc::seccomp_notif_resp) -> bool {
        loop {
            // SAFETY: the kernel only reads `answer`.
            match check(unsafe { libc::ioctl(self.0.as_raw_fd(), SEND as _, &answer) }.into()) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                sent => return sent.is_ok(),
            }
        }
    }

    pub fn wait(&self, limit: Duration) -> Wait {
        let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
        let timeout = Timespec::try_from(limit).ok();
        let _ = rustix::io::retry_on_intr(|| poll(&mut watched, timeout.as_ref()));
        match watched[0].revents() {
            events if events.contains(PollFlags::HUP) => Wait::Deserted,
            events if events.contains(PollFlags::IN) && !limit.is_zero() => Wait::Call,
            _ => Wait::Timeout,
        }
    }

    /// A filter cannot be removed, and without a listener its processes can open no file. So a
    /// daemon that a command leaves gets a process of its own that allows its calls until it ends.
    pub fn hand_over(self) {
        // SAFETY: other threads may hold locks at the fork, so the children make only system
        // calls: `wait`, `receive` and `allow` do not allocate.
        unsafe {
            match libc::fork() {
                0 => {}
                -1 => return,
                child => {
                    libc::waitpid(child, std::ptr::null_mut(), 0);
                    return;
                }
            }
            if libc::setsid() < 0 || libc::fork() != 0 {
                libc::_exit(0);
            }
            // It must keep no lock, pipe or directory of the build's, nor hone's signal handlers.
            libc::dup2(self.0.as_raw_fd(), 0);
            libc::syscall(libc::SYS_close_range, 1u32, u32::MAX, 0u32);
            libc::chdir(c"/".as_ptr());
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
                libc::signal(signal, libc::SIG_DFL);
            }
            let listener = Self(OwnedFd::from_raw_fd(0));
            loop {
                match listener.wait(Duration::from_secs(3600)) {
                    Wait::Deserted => libc::_exit(0),
                    Wait::Timeout => {}
                    Wait::Call => listener
                        .receive()
                        .iter()
                        .flatten()
                        .for_each(|call| _ = listener.allow(call.id)),
                }
            }
        }
    }
}

/// Returns how many bytes were read. It is all of them or none, unless they cross a page.
pub fn read_memory(thread: u32, address: u64, into: &mut [u8]) -> io::Result<usize> {
    let ours = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
    // SAFETY: it writes only to `into`, and checks the other process's address itself.
    let read = unsafe { libc::process_vm_readv(thread as i32, &ours, 1, &theirs, 1, 0) };
    check(read as c_long).map(|len| len as usize)
}

pub fn write_memory(thread: u32, address: u64, bytes: &[u8]) -> io::Result<()> {
    let ours = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: it only reads `bytes`, and checks the other process's address itself.
    check(unsafe { libc::process_vm_writev(thread as i32, &ours, 1, &theirs, 1, 0) } as c_long)
        .map(drop)
}

pub fn thread_id() -> u32 {
    // SAFETY: it takes no argument and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Gives the calling thread descriptors of its own: only `kept`, which must be in order.
pub fn keep_only(kept: &[RawFd]) -> io::Result<()> {
    let starts = [0].into_iter().chain(kept.iter().map(|&it| it as u32 + 1));
    let gaps: Vec<_> = starts.zip(kept.iter().map(|&it| it as u32).chain([u32::MAX])).collect();
    // The last gap comes first, so that the kernel need not copy what lies in it.
    for (start, end) in gaps.into_iter().rev().filter(|(start, end)| start < end) {
        let last = if end == u32::MAX { end } else { end - 1 };
        // SAFETY: other threads keep their descriptors, and this one uses only those that it goes on to open.
        check(unsafe {
            libc::syscall(libc::SYS_close_range, start, last, libc::CLOSE_RANGE_UNSHARE)
        })?;
    }
    Ok(())
}

pub fn is_inherited(descriptor: RawFd) -> bool {
    // SAFETY: it only asks, and a number that is not open is an error.
    let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFD) };
    flags >= 0 && flags & libc::FD_CLOEXEC == 0
}

/// `close_range` came in 5.9, and a listener has known when its processes have gone since 5.8.
pub fn check_release() -> Result<(), String> {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let numbers = release.split(['.', '-']).take(2).map(|part| part.parse().unwrap_or(0));
    match numbers.collect::<Vec<u32>>() {
        _ if ARCHITECTURE == 0 => Err("hone traces only on x86-64 and AArch64".into()),
        version if version[..] < [5, 9][..] => Err(format!("Linux {release} is older than 5.9")),
        _ => Ok(()),
    }
}

/// To shrink a thread's heap, glibc opens a file under that heap's lock. On a filtered thread the
/// call would wait for a listener that may be waiting for the lock. So heaps never shrink.
pub fn prepare_allocator() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        #[cfg(target_env = "gnu")]
        // SAFETY: it takes no pointer, and locks what it changes.
        unsafe {
            libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
            // Setting the other threshold stops glibc from raising this one by itself.
            libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        }
    });
}

/// The kernel remembers which numbers are always allowed, so the length of the list costs nothing.
fn compile(watched: &[Watched]) -> Vec<sock_filter> {
    let instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let skip = |test, k, if_so, if_not| instruction(libc::BPF_JMP | test, k, if_so, if_not);
    let notify = instruction(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let allow = instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    // The offsets are those of `seccomp_data`: the number, the architecture, and from 16 the arguments.
    let mut filter = vec![load(4), skip(libc::BPF_JEQ, ARCHITECTURE, 1, 0), notify, load(0)];
    filter.extend([skip(libc::BPF_JGE, FIRST_UNKNOWN_CALL as u32, 0, 1), notify]);
    for Watched { number, when } in watched {
        let then = match *when {
            When::Always => vec![notify],
            When::Lacks(index, bits) => {
                vec![load(16 + 8 * index), skip(libc::BPF_JSET, bits, 0, 1), allow, notify]
            }
            When::Equals(index, value) => {
                vec![load(16 + 8 * index), skip(libc::BPF_JEQ, value, 1, 0), allow, notify]
            }
        };
        filter.push(skip(libc::BPF_JEQ, *number as u32, 0, then.len() as u8));
        filter.extend(then);
    }
    filter.push(allow);
    filter
}

fn check(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn has_given_up_privileges() -> bool {
    // SAFETY: the call takes no pointer, and changes nothing.
    unsafe { libc::prctl(libc::PR_GET_NO_NEW_PRIVS, 0u64, 0u64, 0u64, 0u64) != 0 }
}
