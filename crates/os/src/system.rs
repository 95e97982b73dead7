//! What the kernel says of itself, and of this process's limits.

use rustix::process::{Resource, getrlimit};

pub fn host_name() -> Vec<u8> {
    rustix::system::uname().nodename().to_bytes().to_vec()
}

/// The limits that a program is likely to run into.
pub fn resource_limits() -> String {
    let limits = [Resource::Nofile, Resource::Stack, Resource::As, Resource::Data, Resource::Fsize];
    limits.map(|it| getrlimit(it).current.map_or("none".into(), |it| it.to_string())).join(",")
}

/// The kernel's release and architecture.
pub fn kernel() -> Vec<u8> {
    let system = rustix::system::uname();
    [system.release().to_bytes(), system.machine().to_bytes()].join(&b' ')
}
