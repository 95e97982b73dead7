//! The directory of installed packages, and where their sources may come from.

use hone_remote::Proxies;
use std::path::PathBuf;

#[derive(Clone)]
pub struct InstallTree {
    /// Absolute.
    pub root: PathBuf,
    /// Each is a URL or an absolute path. They are tried in order, before a recipe's own URL.
    pub mirrors: Vec<String>,
    pub is_offline: bool,
    pub proxies: Proxies,
    pub unpack_limit: Option<u64>,
}

/// The directory in which one package is built.
pub(crate) struct Work(pub PathBuf);

impl Work {
    pub fn source(&self) -> PathBuf {
        self.0.join("source")
    }

    pub fn build(&self) -> PathBuf {
        self.0.join("build")
    }

    /// The compilers' wrappers add each flag to it that starts with `-m`.
    pub fn machine_flags(&self) -> PathBuf {
        self.0.join("machine-flags")
    }

    /// Its `DESTDIR`.
    pub fn staging(&self) -> PathBuf {
        self.0.join("staging")
    }
}

impl InstallTree {
    pub fn prefixes(&self) -> PathBuf {
        self.root.join("prefixes")
    }

    /// Files are named by their SHA-256, so it can serve as a mirror.
    pub fn downloads(&self) -> PathBuf {
        self.root.join("downloads")
    }

    /// On the file system of the prefixes, so that a rename can publish one.
    pub(crate) fn work(&self, name: &str) -> Work {
        Work(self.root.join("work").join(name))
    }

    pub(crate) fn log_file(&self, name: &str) -> PathBuf {
        self.root.join("logs").join(format!("{name}.log"))
    }

    pub(crate) fn lock_file(&self, name: &str) -> PathBuf {
        self.root.join("locks").join(name)
    }

    /// hone recognises profiles by this path, which keeps the commands that use them portable.
    pub(crate) fn profiles(&self) -> PathBuf {
        self.root.join(".hone/profiles")
    }

    pub(crate) fn externals_file(&self) -> PathBuf {
        self.root.join("externals.json")
    }
}
