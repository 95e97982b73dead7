//! Finds headers as the compiler does, and keeps each file's outline for the rest of the build.

use super::Workspace;
use super::command::Compile;
use super::library::{FileIndex, Library};
use super::outline::Outline;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Digest, path};
use hone_graph::{Host, Value};
use std::rc::Rc;
use std::sync::Arc;

/// A larger file is taken for data.
const MAX_BYTES: u64 = 16 << 20;

pub enum Found {
    Library(FileIndex),
    File(Header),
    Nothing,
}

#[derive(Clone)]
pub struct Header {
    /// As the compiler spells it.
    pub path: Rc<[u8]>,
    pub digest: Digest,
    /// It lies beside the file that includes it.
    pub is_beside: bool,
}

pub struct Search<'a> {
    pub library: &'a Library,
    pub host: &'a mut dyn Host,
    shared: &'a Workspace,
    quoted: &'a [Vec<u8>],
    system: &'a [Vec<u8>],
    /// The directories that flags put before the library's, and those that come after.
    before: Vec<&'a [u8]>,
    after: Vec<&'a [u8]>,
    seen: HashMap<Vec<u8>, Value>,
}

impl<'a> Search<'a> {
    pub fn new(
        compile: &'a Compile,
        library: &'a Library,
        shared: &'a Workspace,
        host: &'a mut dyn Host,
    ) -> Self {
        let directories = &compile.directories;
        // The compiler ignores a `-I` for a directory that is the system's.
        let systems = library.directories.iter().chain(&directories.system);
        let systems: Vec<_> = systems.map(|it| path::canonical(it)).collect();
        let plain = directories.plain.iter().filter(|it| !systems.contains(&path::canonical(it)));
        let before = plain.chain(&directories.system).map(Vec::as_slice).collect();
        let after =
            library.directories.iter().chain(&directories.late).map(Vec::as_slice).collect();
        Self {
            library,
            host,
            shared,
            quoted: &directories.quoted,
            system: &directories.system,
            before,
            after,
            seen: HashMap::default(),
        }
    }

    pub fn find(&mut self, name: &[u8], is_quoted: bool, includer: &[u8]) -> Found {
        if name.starts_with(b"/") {
            return self.header(name.into(), false).map_or(Found::Nothing, Found::File);
        }
        let beside = path::split(includer).0.map_or(name.into(), |it| join(it, name));
        let quoted = self.quoted.iter().map(Vec::as_slice).filter(|_| is_quoted);
        let early: Vec<_> = quoted.chain(self.before.iter().copied()).collect();
        let found = is_quoted.then(|| self.header(beside, true)).flatten();
        let found =
            found.or_else(|| early.iter().find_map(|it| self.header(join(it, name), false)));
        if let (None, Some(&file)) = (&found, self.library.headers.get(name)) {
            return Found::Library(file);
        }
        let late = || self.after.clone().iter().find_map(|it| self.header(join(it, name), false));
        found.or_else(late).map_or(Found::Nothing, Found::File)
    }

    /// Whether the compiler keeps quiet about this file.
    pub fn is_systems(&self, header: &Header) -> bool {
        let mut directories = self.system.iter().chain(&self.library.directories);
        let is_under =
            |directory: &[u8]| path::within(&header.path, &path::tidy(directory)).is_some();
        let mut plain = self.before[..self.before.len() - self.system.len()].iter();
        !header.is_beside && directories.any(|it| is_under(it)) && !plain.any(|it| is_under(it))
    }

    /// The project's file, if any, that one of the library's would get for `name`.
    pub fn shadow_of(&mut self, name: &[u8]) -> Option<Header> {
        // One look for `bits` answers for all that is in it.
        let top = name.split_once_str("/").map(|it| it.0);
        self.before.clone().into_iter().find_map(|directory| {
            top.is_none_or(|top| self.look(&join(directory, top)) != Value::Absent).then_some(())?;
            self.header(join(directory, name), false)
        })
    }

    pub fn header(&mut self, path: Vec<u8>, is_beside: bool) -> Option<Header> {
        Some(Header { digest: self.look(&path).file_digest()?, path: path.into(), is_beside })
    }

    /// `None` if the file is too large, or has just changed.
    pub fn outline(&self, header: &Header) -> Option<Arc<Outline>> {
        let read = || read_as(&header.path, header.digest).map(|text| Outline::of(&text));
        self.shared.outlines.get_or_try(header.digest, read)
    }

    fn look(&mut self, file: &[u8]) -> Value {
        if let Some(&value) = self.seen.get(file) {
            return value;
        }
        let value = self.host.look(file);
        self.seen.insert(file.into(), value);
        value
    }
}

/// The text of a file that still has this digest.
pub fn read_as(file: &[u8], digest: Digest) -> Option<Vec<u8>> {
    let file = path::from_bytes(file);
    file.metadata().ok().filter(|it| it.len() < MAX_BYTES)?;
    std::fs::read(file).ok().filter(|it| Digest::of(it) == digest)
}

fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    [directory.strip_suffix(b"/").unwrap_or(directory), b"/", name].concat()
}
