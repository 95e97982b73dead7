//! Stands at the path of an output that has stayed on the server. It is a link to nothing, so that
//! to every other tool the output is simply missing.

use crate::Blob;
use hone_base::{Digest, temporary_beside};
use std::io;
use std::path::Path;

/// Nothing can be made under a device, so no tool can write through the link.
const PREFIX: &str = "/dev/null/hone-remote-v1/";

pub struct DeferredOutput(pub Blob);

impl DeferredOutput {
    pub fn at(path: &Path) -> Option<Self> {
        let target = std::fs::read_link(path).ok()?;
        let (digest, size) = target.to_str()?.strip_prefix(PREFIX)?.split_once('/')?;
        Some(Self(Blob { digest: Digest::parse(digest)?, size: size.parse().ok()? }))
    }

    pub fn put(&self, path: &Path) -> io::Result<()> {
        let (Blob { digest, size }, temporary) = (self.0, temporary_beside(path));
        std::os::unix::fs::symlink(format!("{PREFIX}{digest}/{size}"), &temporary)?;
        std::fs::rename(temporary, path)
    }
}
