//! What `uname` says.

pub fn host_name() -> Vec<u8> {
    rustix::system::uname().nodename().to_bytes().to_vec()
}

/// The kernel's release and architecture.
pub fn kernel() -> Vec<u8> {
    let system = rustix::system::uname();
    [system.release().to_bytes(), system.machine().to_bytes()].join(&b' ')
}
