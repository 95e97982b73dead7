//! The parts of the file system that belong to the machine, and to no project.

use crate::path::within;

pub fn is_device(file: &[u8]) -> bool {
    ["/dev", "/proc", "/sys"].iter().any(|tree| within(file, tree.as_bytes()).is_some())
        && !file.starts_with(b"/dev/shm/")
}

/// With a count after it, the device that a trace names for a call of `getrandom`.
pub const RANDOM_BYTES: &str = "/dev/urandom/";

/// A remote worker has files of its own there, which no input can replace.
pub fn is_installed(file: &[u8]) -> bool {
    const TREES: [&str; 8] =
        ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc/alternatives"];
    TREES.iter().any(|tree| within(file, tree.as_bytes()).is_some())
}
