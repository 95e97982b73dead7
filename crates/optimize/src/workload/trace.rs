//! What a command of the user's reads and writes, from its trace. If an input changes, it runs again.

use bstr::ByteSlice;
use hone_base::{is_device, path};
use hone_graph::{Fact, FactSource, QueryKind};
use hone_os::{Access, AccessKind, DISTURBED, program_loader};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::SystemTime;

const MAX_SCRIPT_BYTES: u64 = 64 << 10;

/// Its paths are absolute.
#[derive(Default)]
pub struct Trace {
    read: BTreeSet<(Vec<u8>, AccessKind)>,
    written: BTreeSet<Vec<u8>>,
    /// Files that it opened to read and write, as a database is, with their dates at that time.
    edited: BTreeMap<Vec<u8>, SystemTime>,
    /// Tracing may have made one of the command's calls fail.
    pub was_disturbed: bool,
}

impl Trace {
    /// Nothing in `own` counts.
    pub fn on_access(&mut self, access: Access<'_>, here: &Path, own: &Path) {
        let Access::Path(kind, name) = access else {
            return self.was_disturbed |= access == Access::Untraceable(DISTURBED);
        };
        let file = here.join(path::from_bytes(name));
        let name = path::tidy(path::to_bytes(&file)).into_owned();
        if is_device(&name) || file.starts_with(own) {
            return;
        }
        if kind == AccessKind::Edit
            && let Some(date) = date_of(&name)
        {
            self.edited.entry(name.clone()).or_insert(date);
            self.read.insert((name, AccessKind::Read));
        } else if kind.is_write() {
            self.written.insert(name);
        } else if self.read.insert((name, kind)) && kind == AccessKind::Execute {
            self.read.extend(program_loader(&file).map(|(loader, _)| (loader, AccessKind::Read)));
        }
    }

    fn written(&self) -> BTreeSet<&[u8]> {
        let changed = self.edited.iter().filter(|(name, date)| date_of(name) != Some(**date));
        self.written.iter().chain(changed.map(|it| it.0)).map(Vec::as_slice).collect()
    }

    /// Whether the command has left a file, which two runs at once would both write.
    pub fn has_written(&self) -> bool {
        self.written().iter().any(|it| path::from_bytes(it).is_file())
    }

    /// Call it after the last run. Files that the command writes are no inputs.
    pub fn facts(&self, source: &dyn FactSource) -> Vec<Fact> {
        let real = |name: &[u8]| path::from_bytes(name).canonicalize().ok();
        let names = self.written();
        let written: BTreeSet<_> = names.iter().filter_map(|it| real(it)).collect();
        let is_input = |name: &[u8]| {
            !names.contains(name) && real(name).is_none_or(|it| !written.contains(&it))
        };
        let fact = |(name, kind): &(Vec<u8>, AccessKind)| match kind {
            AccessKind::ReadLink => source.fact(QueryKind::Link, name),
            AccessKind::List => source.fact(QueryKind::Listing, name),
            _ if path::from_bytes(name).is_file() => source.fact(QueryKind::Content, name),
            _ => source.fact(QueryKind::FileType, name),
        };
        self.read.iter().filter(|it| is_input(&it.0)).map(fact).collect()
    }

    /// The files that the command writes and that `line` or a script names. The others may be logs.
    pub fn results(&self, line: &str) -> Vec<String> {
        let files = self
            .read
            .iter()
            .filter(|it| it.1 == AccessKind::Read)
            .map(|it| path::from_bytes(&it.0));
        let small = files.filter(|it| {
            it.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SCRIPT_BYTES)
        });
        let scripts: Vec<_> =
            small.filter_map(|it| std::fs::read(it).ok()).filter(|it| !it.contains(&0)).collect();
        let is_named = |file: &&[u8]| {
            let (parent, name) = path::split(file);
            let folder = parent
                .map(|it| path::split(it).1)
                .filter(|it| line.split([' ', '/', '=']).any(|word| word.as_bytes() == *it));
            folder.is_some()
                || line.as_bytes().contains_str(name)
                || scripts.iter().any(|it| it.contains_str(name))
        };
        let left = self.written().into_iter().filter(|it| path::from_bytes(it).is_file());
        left.filter(is_named).map(|it| it.to_str_lossy().into_owned()).collect()
    }
}

fn date_of(name: &[u8]) -> Option<SystemTime> {
    path::from_bytes(name).metadata().and_then(|it| it.modified()).ok()
}
