//! The system calls that name files, and what each one means.

use super::access::Access;
use super::access::AccessKind::{self, *};
use super::kernel::{self, Call, Watched, When};
use Meaning::{ChangeDirectory, Make, One, Open, Rename, Stat, Two, Untraceable};
use Name::{At, Descriptor, Plain};
use bstr::ByteSlice;
use hone_base::{RANDOM_BYTES, TraceScope};
use libc::c_long;
use std::fs;
use std::os::unix::ffi::OsStringExt;

const PAGE: u64 = 4096;
/// Most paths are shorter, and reading more costs more.
const FIRST_READ: u64 = 256;
const FCHMODAT2: c_long = 452;
/// A directory descriptor that no real call has, which marks the end of a trace.
const END_MARK: i32 = -0x686f6e65;

/// Where a path is among a call's arguments.
#[derive(Clone, Copy)]
enum Name {
    Plain(usize),
    /// A directory's descriptor, and then the path.
    At(usize),
    Descriptor,
}

#[derive(Clone, Copy)]
enum Meaning {
    One(AccessKind, Name),
    Two(AccessKind, Name, AccessKind, Name),
    /// With the index of its flags.
    Open(Name, usize),
    OpenHow,
    /// With the index of its flags.
    Stat(Name, usize),
    Rename(Name, Name),
    ChangeDirectory(Name),
    /// Makes a link or a node, which fails if the path is taken. It may read a file first.
    Make(Option<Name>, Name),
    Socket,
    Connect,
    Random,
    HandleChildren,
    Untraceable(&'static str),
}

const REMOUNTS: Meaning = Meaning::Untraceable("changes what paths mean");

const CALLS: &[(c_long, Meaning)] = &[
    (libc::SYS_openat, Open(At(0), 2)),
    (libc::SYS_newfstatat, Stat(At(0), 3)),
    (libc::SYS_statx, Stat(At(0), 2)),
    (libc::SYS_openat2, Meaning::OpenHow),
    (libc::SYS_faccessat, One(Look, At(0))),
    (libc::SYS_faccessat2, One(Look, At(0))),
    (libc::SYS_execve, One(Execute, Plain(0))),
    (libc::SYS_execveat, One(Execute, At(0))),
    (libc::SYS_getdents64, One(List, Descriptor)),
    (libc::SYS_chdir, ChangeDirectory(Plain(0))),
    (libc::SYS_fchdir, ChangeDirectory(Descriptor)),
    (libc::SYS_mkdirat, One(MakeDirectory, At(0))),
    (libc::SYS_unlinkat, One(Remove, At(0))),
    (libc::SYS_renameat, Rename(At(0), At(2))),
    (libc::SYS_renameat2, Rename(At(0), At(2))),
    (libc::SYS_linkat, Make(Some(At(0)), At(2))),
    (libc::SYS_symlinkat, Make(None, At(1))),
    (libc::SYS_mknodat, Make(None, At(0))),
    (libc::SYS_truncate, One(Edit, Plain(0))),
    (libc::SYS_fchmodat, One(Edit, At(0))),
    (FCHMODAT2, One(Edit, At(0))),
    (libc::SYS_fchownat, One(Edit, At(0))),
    (libc::SYS_utimensat, One(Edit, At(0))),
    (libc::SYS_socket, Meaning::Socket),
    (libc::SYS_connect, Meaning::Connect),
    (libc::SYS_io_uring_setup, Untraceable("uses io_uring, which hides its files")),
    (libc::SYS_open_by_handle_at, Untraceable("opens a file without its name")),
    (libc::SYS_chroot, REMOUNTS),
    (libc::SYS_pivot_root, REMOUNTS),
    (libc::SYS_mount, REMOUNTS),
    (libc::SYS_move_mount, REMOUNTS),
    (libc::SYS_setns, REMOUNTS),
];

/// Newer architectures have only the calls that take a directory.
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[(c_long, Meaning)] = &[];
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[(c_long, Meaning)] = &[
    (libc::SYS_open, Open(Plain(0), 1)),
    (libc::SYS_creat, One(Create, Plain(0))),
    (libc::SYS_stat, One(Look, Plain(0))),
    (libc::SYS_lstat, Two(ReadLink, Plain(0), Look, Plain(0))),
    (libc::SYS_access, One(Look, Plain(0))),
    (libc::SYS_getdents, One(List, Descriptor)),
    (libc::SYS_mkdir, One(MakeDirectory, Plain(0))),
    (libc::SYS_rmdir, One(Remove, Plain(0))),
    (libc::SYS_unlink, One(Remove, Plain(0))),
    (libc::SYS_rename, Rename(Plain(0), Plain(1))),
    (libc::SYS_link, Make(Some(Plain(0)), Plain(1))),
    (libc::SYS_symlink, Make(None, Plain(1))),
    (libc::SYS_mknod, Make(None, Plain(0))),
    (libc::SYS_chmod, One(Edit, Plain(0))),
    (libc::SYS_chown, One(Edit, Plain(0))),
    (libc::SYS_lchown, One(Edit, Plain(0))),
    (libc::SYS_utime, One(Edit, Plain(0))),
    (libc::SYS_utimes, One(Edit, Plain(0))),
    (libc::SYS_futimesat, One(Edit, At(0))),
];

const LINK_CALLS: &[(c_long, Meaning)] = &[
    (libc::SYS_readlinkat, One(ReadLink, At(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_readlink, One(ReadLink, Plain(0))),
];

const EFFECT_CALLS: &[(c_long, Meaning)] = &[
    // A process under one listener cannot have another.
    (libc::SYS_seccomp, Untraceable(super::DISTURBED)),
    (libc::SYS_rt_sigaction, Meaning::HandleChildren),
];

const RANDOM_CALLS: &[(c_long, Meaning)] = &[(libc::SYS_getrandom, Meaning::Random)];

pub fn watched(scope: TraceScope) -> Vec<Watched> {
    let links = if scope >= TraceScope::Links { LINK_CALLS } else { &[] };
    let random = match scope {
        TraceScope::All => RANDOM_CALLS,
        TraceScope::Effects => EFFECT_CALLS,
        _ => &[],
    };
    let watch = |&(number, meaning): &(c_long, Meaning)| match meaning {
        // This is how the C library spells `fstat`, of a file whose opening has been seen.
        Stat(_, flags) if scope != TraceScope::All => {
            Watched { number, when: When::Lacks(flags as u32, libc::AT_EMPTY_PATH as u32) }
        }
        Meaning::HandleChildren => Watched { number, when: When::Equals(0, libc::SIGCHLD as u32) },
        _ => Watched { number, when: When::Always },
    };
    CALLS.iter().chain(OLD_CALLS).chain(links).chain(random).map(watch).collect()
}

/// Wakes the listener, with a call that does nothing.
pub fn signal_end() {
    let mark = rustix::fs::Access::from_bits_retain(END_MARK as _);
    let _ = rustix::fs::accessat(rustix::fs::CWD, c"", mark, rustix::fs::AtFlags::empty());
}

pub fn is_end(call: &Call) -> bool {
    call.arguments[2] as i32 == END_MARK
}

/// Whether a call is one by which libuv, in CMake or Node, asks for an io_uring, which would hide files
/// from the tracer. libuv makes plain calls instead if it gets none. Its rings have these two sizes.
pub fn is_dispensable(call: &Call) -> bool {
    let uses_libuv = || {
        let program = fs::read_link(format!("/proc/{}/exe", call.thread)).unwrap_or_default();
        ["cmake", "ctest", "node", "nodejs"].iter().any(|name| program.ends_with(name))
    };
    call.number == Some(libc::SYS_io_uring_setup)
        && matches!(call.arguments[0] as u32, 64 | 256)
        && uses_libuv()
}

#[derive(Default)]
pub struct Decoder {
    /// Until some process changes directory, all are in ours.
    has_moved: bool,
    directory: Vec<u8>,
    path: Vec<u8>,
    shows_effects: bool,
    caller: u32,
}

impl Decoder {
    pub fn new(directory: &[u8], scope: TraceScope) -> Self {
        // Tests and configure steps start in directories of their own.
        let shows_effects = scope == TraceScope::Effects;
        let directory = directory.to_vec();
        Self { directory, shows_effects, has_moved: shows_effects, ..Self::default() }
    }

    pub fn decode(&mut self, call: &Call, on_access: &mut dyn FnMut(Access<'_>)) {
        let Some(number) = call.number else {
            return on_access(Access::Untraceable("runs a program of another architecture"));
        };
        let mut calls =
            [CALLS, OLD_CALLS, LINK_CALLS, RANDOM_CALLS, EFFECT_CALLS].into_iter().flatten();
        let known = calls.find(|call| call.0 == number);
        let Some(&(_, meaning)) = known else {
            return on_access(Access::Untraceable("makes a system call that hone does not know"));
        };
        if let Stat(At(index), flags) = meaning
            && call.arguments[flags] as i32 & libc::AT_EMPTY_PATH != 0
            && self.read_string(call.thread, call.arguments[index + 1]).is_ok()
            && self.path.is_empty()
        {
            return;
        }
        let shows_effects = self.shows_effects;
        if shows_effects && std::mem::replace(&mut self.caller, call.thread) != call.thread {
            on_access(Access::Caller(call.thread));
        }
        let mut report = |kinds: &[AccessKind], name| match self.resolve(call, name) {
            Ok([]) => {}
            Ok(path) => kinds.iter().for_each(|kind| on_access(Access::Path(*kind, path))),
            Err(()) => {
                on_access(Access::Untraceable("names a file in a way that hone cannot follow"))
            }
        };
        match meaning {
            One(kind, name) => report(&[kind], name),
            Two(first, one, second, other) => {
                report(&[first], one);
                report(&[second], other);
            }
            Make(from, to) => {
                from.into_iter().for_each(|from| report(&[Read], from));
                report(if shows_effects { &[Look, Replace] } else { &[Replace] }, to);
            }
            Open(name, flags)
                if shows_effects && call.arguments[flags] as i32 & libc::O_EXCL != 0 =>
            {
                report(&[Look, opening(call.arguments[flags])], name)
            }
            Open(name, flags) => report(&[opening(call.arguments[flags])], name),
            Meaning::OpenHow => {
                let mut flags = [0; 8];
                let _ = kernel::read_memory(call.thread, call.arguments[2], &mut flags);
                report(&[opening(u64::from_ne_bytes(flags))], At(0));
            }
            Stat(name, flags) if call.arguments[flags] as i32 & libc::AT_SYMLINK_NOFOLLOW != 0 => {
                report(&[ReadLink, Look], name)
            }
            Stat(name, _) => report(&[Look], name),
            Rename(from, to) => {
                report(&[Read, Remove], from);
                report(&[Replace], to);
            }
            ChangeDirectory(name) => {
                report(&[Look], name);
                self.has_moved = true;
            }
            Meaning::Socket if call.arguments[0] as i32 == libc::AF_UNIX => {}
            Meaning::Socket => on_access(Access::Untraceable("uses the network")),
            Meaning::Connect if asks_name_service(call) => {}
            Meaning::Connect => on_access(Access::Untraceable("talks to another process")),
            Meaning::Random if is_own_seed(call.arguments[1], call.arguments[2] as u32) => {}
            Meaning::Random => on_access(Access::Path(
                Read,
                format!("{RANDOM_BYTES}{}", call.arguments[1]).as_bytes(),
            )),
            Meaning::HandleChildren if have_dash_restart(call).is_ok() => {}
            Meaning::HandleChildren => {
                on_access(Access::Untraceable("could not be traced to its end"))
            }
            Untraceable(what) => on_access(Access::Untraceable(what)),
        }
    }

    /// Empty if the call names no file, and so fails or concerns one that is open.
    fn resolve(&mut self, call: &Call, name: Name) -> Result<&[u8], ()> {
        let (directory, address) = match name {
            Plain(index) => (libc::AT_FDCWD, call.arguments[index]),
            At(index) => (call.arguments[index] as i32, call.arguments[index + 1]),
            Descriptor => (call.arguments[0] as i32, 0),
        };
        self.read_string(call.thread, address)?;
        if let Some(rest) = self.path.strip_prefix(b"/proc/self/cwd/") {
            self.path = rest.to_vec();
        } else if self.path.starts_with(b"/") {
            return Ok(&self.path);
        }
        let link = match directory {
            libc::AT_FDCWD if !self.has_moved || self.path.is_empty() => return Ok(&self.path),
            libc::AT_FDCWD => format!("/proc/{}/cwd", call.thread),
            _ => format!("/proc/{}/fd/{directory}", call.thread),
        };
        let base = fs::read_link(link).map_err(drop)?.into_os_string().into_vec();
        if !base.starts_with(b"/") || base.ends_with(b" (deleted)") {
            return Ok(&[]);
        }
        self.path = [&relative_if_inside(base, &self.directory)[..], b"/", &self.path].concat();
        Ok(&self.path)
    }

    fn read_string(&mut self, thread: u32, mut address: u64) -> Result<(), ()> {
        self.path.clear();
        // The kernel refuses a longer path.
        while address != 0 && self.path.len() as u64 <= PAGE {
            let start = self.path.len();
            let wanted = (PAGE - address % PAGE).min(if start == 0 { FIRST_READ } else { PAGE });
            self.path.resize(start + wanted as usize, 0);
            kernel::read_memory(thread, address, &mut self.path[start..]).map_err(drop)?;
            if let Some(end) = self.path[start..].find_byte(0) {
                self.path.truncate(start + end);
                return Ok(());
            }
            address += wanted;
        }
        self.path.clear();
        Ok(())
    }
}

fn opening(flags: u64) -> AccessKind {
    let has = |flag: i32| flags as i32 & flag == flag;
    if has(libc::O_DIRECTORY) || has(libc::O_PATH) {
        Look
    } else if has(libc::O_TRUNC) || has(libc::O_CREAT | libc::O_EXCL) {
        Create
    } else if has(libc::O_APPEND) {
        Append
    } else if flags as i32 & (libc::O_ACCMODE | libc::O_CREAT) != libc::O_RDONLY {
        Edit
    } else {
        Read
    }
}

/// dash catches `SIGCHLD` without `SA_RESTART`, so a child that ends in a pipeline could fail the shell's
/// look for the next program. dash repeats each call that the signal can end without a tracer, so the flag is safe.
fn have_dash_restart(call: &Call) -> std::io::Result<()> {
    let action = call.arguments[1];
    if action == 0 || !crate::process::is_dash(call.thread) {
        return Ok(());
    }
    // The flags follow the handler.
    let mut flags = [0; 8];
    kernel::read_memory(call.thread, action + 8, &mut flags)?;
    let flags = u64::from_ne_bytes(flags) | libc::SA_RESTART as u64;
    kernel::write_memory(call.thread, action + 8, &flags.to_ne_bytes())
}

/// The C library tries these whenever it is asked a user's name, as a shell does when it starts.
/// The last is hone's own, through which a configure step has its checks run.
fn asks_name_service(call: &Call) -> bool {
    let mut address = [0; 112];
    let len = (call.arguments[2] as usize).min(address.len());
    let _ = kernel::read_memory(call.thread, call.arguments[1], &mut address[..len]);
    ["/nscd/socket", "/systemd/userdb/", "/sss/pipes/", crate::CHECK_SOCKET]
        .iter()
        .any(|name| address.contains_str(name))
}

/// Whether a call of `getrandom` is one by which glibc's allocator, Python or Rust seeds its own tables.
fn is_own_seed(bytes: u64, flags: u32) -> bool {
    matches!((bytes, flags), (8 | 24, libc::GRND_NONBLOCK) | (16, libc::GRND_INSECURE))
}

/// The kernel spells a directory in full, although the command may never have done so.
fn relative_if_inside(directory: Vec<u8>, ours: &[u8]) -> Vec<u8> {
    match directory.strip_prefix(ours) {
        Some(rest @ ([] | [b'/', ..])) if !ours.is_empty() => [b".", rest].concat(),
        _ => directory,
    }
}
