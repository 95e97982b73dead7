//! Which files a worker may ask for. It could claim to want any, so it gets only those in the
//! directories that the command names, and none that is hidden or holds hone's credentials.

use bstr::ByteSlice;
use hone_base::{layout, path};
use hone_graph::InputScan;
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Tools read these, and some workers' sandboxes have no `/etc`.
const SYSTEM_PREFIXES: &str = "/etc/ld.so.conf /etc/localtime /etc/gnutls/config /etc/gcrypt/ \
    /etc/crypto-policies/ /etc/ssl/openssl.cnf /etc/python3 /etc/perl/ /etc/clang/ /etc/nsswitch.conf";

pub struct Allowlist<'a> {
    roots: Vec<PathBuf>,
    private_files: &'a [PathBuf],
    /// Also leave out each file that only its owner may read.
    pub minds_modes: bool,
}

impl<'a> Allowlist<'a> {
    pub fn new(
        scan: &InputScan,
        checkout: Option<&[u8]>,
        private_files: &'a [PathBuf],
        home: Option<&Path>,
    ) -> Self {
        let real = |it: &[u8]| path::from_bytes(it).canonicalize().ok();
        let parents = scan.files.iter().filter_map(|file| path::split(file).0);
        let named: BTreeSet<_> =
            parents.chain(scan.directories.iter().map(Vec::as_slice)).collect();
        // A directory as high as `/etc` is too much to offer, unless it is the project's own.
        let named = named.into_iter().filter_map(real).filter(|it| it.components().count() > 2);
        let own = checkout.into_iter().chain([&b"."[..]]).filter_map(real);
        let holds_home = |root: &PathBuf| home.is_some_and(|it| it.starts_with(root));
        let roots = own.chain(named).filter(|root| !holds_home(root)).collect();
        Self { roots, private_files, minds_modes: false }
    }

    pub fn includes(&self, name: &[u8]) -> bool {
        if SYSTEM_PREFIXES.split_whitespace().any(|it| name.starts_with_str(it))
            && !name.contains_str("..")
        {
            return true;
        }
        let (file, (directory, last)) = (path::from_bytes(name), path::split(name));
        // A deferred output leads nowhere.
        let beside = || path::from_bytes(directory.unwrap_or(b".")).canonicalize();
        let real =
            file.canonicalize().or_else(|_| beside().map(|it| it.join(path::from_bytes(last))));
        let Ok(real) = real else { return false };
        let is_plain = |rest: &Path| {
            rest.iter().all(|part| {
                !part.as_encoded_bytes().starts_with(b".") || part == layout::STATE_DIRECTORY
            })
        };
        let is_private = real.ends_with("hone.toml")
            || self.private_files.contains(&real)
            || (self.minds_modes && real.metadata().is_ok_and(|it| it.mode() & 0o044 == 0));
        !is_private && self.roots.iter().any(|root| real.strip_prefix(root).is_ok_and(is_plain))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_gets_nothing_hidden_private_or_outside_what_the_command_names() {
        let root = tempfile::tempdir().unwrap();
        let whole = |name: &str| root.path().canonicalize().unwrap().join(name);
        for name in ["src/a/b.h", "src/.env", "src/token", "src/hone.toml", "sdk/c.h", "other/key"]
        {
            hone_base::publish(&whole(name), b"").unwrap();
        }
        std::os::unix::fs::symlink("../other/key", whole("src/link.h")).unwrap();
        let bytes = |name: &str| path::to_bytes(&whole(name)).to_vec();
        let scan =
            InputScan { directories: vec![bytes("sdk"), b"/etc".into()], ..InputScan::default() };
        let (checkout, private) = (bytes("src"), [whole("src/token")]);
        let allowlist = Allowlist::new(&scan, Some(&checkout), &private, None);
        let includes = |name: &&str| allowlist.includes(&bytes(name));
        assert!(["src/a/b.h", "sdk/c.h"].iter().all(includes));
        let refused = [
            "src/.env",
            "src/token",
            "src/hone.toml",
            "src/link.h",
            "src/../other/key",
            "/etc/passwd",
        ];
        assert!(!refused.iter().any(includes));
    }
}
