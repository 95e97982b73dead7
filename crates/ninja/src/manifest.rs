//! A manifest as a graph: parsed, or mapped from the snapshot of an earlier parse.

mod edge_variables;
mod origin;
mod parser;
mod scopes;
#[cfg(test)]
mod tests;

pub use edge_variables::shell_quote;
pub use origin::{Files, ManifestError, Options, Rule};

use hone_base::layout::state_file;
use hone_base::{Digest, Stamp, path};
use hone_graph::{Graph, Snapshot};
use origin::{Origin, SourceFile};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A manifest of this size takes about as long to parse as a tick of the clock takes to pass.
const LARGE: u64 = 1 << 20;

pub struct Manifest {
    pub graph: Graph,
    origin: Origin,
    /// Where to save a snapshot, if this was parsed from files whose stamps can be trusted.
    unsaved: Option<PathBuf>,
    snapshot: Option<Snapshot>,
}

impl Manifest {
    pub fn load(file: &[u8], options: Options) -> Result<Self, ManifestError> {
        let snapshot = snapshot_path(file);
        if let Some(manifest) = Self::from_snapshot(&snapshot, options) {
            return Ok(manifest);
        }
        Self::load_without_snapshot(file, options)
    }

    pub fn load_without_snapshot(file: &[u8], options: Options) -> Result<Self, ManifestError> {
        let mut disk = DiskFiles { sources: Vec::new(), settled: true };
        let mut manifest = Self::parse(file, &mut disk, options)?;
        // A manifest that sends its logs elsewhere wants its own directory left clean.
        let size: u64 = disk.sources.iter().map(|source| source.stamp.size).sum();
        let welcome = manifest.origin.build_directory.is_empty() || size >= LARGE;
        manifest.unsaved = (disk.settled && welcome).then(|| snapshot_path(file));
        manifest.origin.sources = disk.sources;
        Ok(manifest)
    }

    pub fn parse(
        file: &[u8],
        files: &mut dyn Files,
        options: Options,
    ) -> Result<Self, ManifestError> {
        let (graph, origin) = parser::parse(file, files, options)?;
        Ok(Self { graph, origin, unsaved: None, snapshot: None })
    }

    /// For a graph that no manifest describes, so that it can be built like one.
    pub fn from_graph(graph: Graph) -> Self {
        Self { graph, origin: Origin::default(), unsaved: None, snapshot: None }
    }

    /// Call it before the graph is changed. Without a snapshot the next build is only slower, so
    /// a failure is not reported.
    pub fn save_snapshot(&mut self) {
        if let (Some(path), Ok(origin)) = (self.unsaved.take(), postcard::to_stdvec(&self.origin)) {
            let _ = Snapshot::save(&path, &self.graph, &origin);
        }
    }

    /// A fresh copy of the graph as it was loaded, if its snapshot can be mapped again.
    pub fn map_again(&self) -> Option<Graph> {
        self.snapshot.as_ref()?.graph()
    }

    /// Whether the files that it came from are as they were.
    pub fn is_current(&self) -> bool {
        self.origin.is_current()
    }

    /// The present content of the files that it came from.
    pub fn source_digests(&self) -> Vec<Option<Digest>> {
        let digest = |source: &SourceFile| Digest::of_file(path::from_bytes(&source.name)).ok();
        self.origin.sources.iter().map(digest).collect()
    }

    /// Where the logs belong: the manifest's `builddir`, or the empty path.
    pub fn log_directory(&self) -> &Path {
        path::from_bytes(&self.origin.build_directory)
    }

    /// Sorted by name.
    pub fn rules(&self) -> &[Rule] {
        &self.origin.rules
    }

    pub fn warnings(&self) -> &[String] {
        &self.origin.warnings
    }

    fn from_snapshot(path: &Path, options: Options) -> Option<Self> {
        let snapshot = Snapshot::open(path)?;
        let origin: Origin = postcard::from_bytes(&snapshot.origin()?).ok()?;
        (origin.options == options && origin.is_current()).then_some(())?;
        Some(Self { graph: snapshot.graph()?, origin, unsaved: None, snapshot: Some(snapshot) })
    }
}

impl Origin {
    fn is_current(&self) -> bool {
        self.sources.iter().all(|source| {
            let now = std::fs::metadata(path::from_bytes(&source.name));
            now.is_ok_and(|now| {
                (Stamp::from(&now), identity(&now)) == (source.stamp, source.identity)
            })
        })
    }
}

fn identity(metadata: &Metadata) -> u128 {
    u128::from(metadata.dev()) << 64 | u128::from(metadata.ino())
}

/// Each manifest has a snapshot of its own, as has each release of hone, whose parser may differ.
fn snapshot_path(file: &[u8]) -> PathBuf {
    let name = Digest::of(&[env!("CARGO_PKG_VERSION").as_bytes(), b" ", file].concat()).short();
    state_file(Path::new(""), &format!("snapshot_{name}"))
}

struct DiskFiles {
    sources: Vec<SourceFile>,
    settled: bool,
}

impl Files for DiskFiles {
    fn read(&mut self, name: &[u8]) -> io::Result<(Vec<u8>, u128)> {
        let file = File::open(path::from_bytes(name))?;
        let metadata = file.metadata()?;
        let stamp = Stamp::from(&metadata);
        if stamp.size > parser::MAX_TEXT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let unsettled = stamp.unsettled_for(Stamp::now());
        if stamp.size >= LARGE && unsettled < Duration::from_millis(20) {
            std::thread::sleep(unsettled);
        }
        self.settled &= metadata.is_file() && stamp.is_settled(Stamp::now());
        if metadata.is_file() {
            self.sources.push(SourceFile {
                name: name.to_vec(),
                stamp,
                identity: identity(&metadata),
            });
        }
        let mut text = Vec::with_capacity(stamp.size as usize + 1);
        // A device or a pipe has no size, and may have no end.
        file.take(if metadata.is_file() { u64::MAX } else { 256 * LARGE })
            .read_to_end(&mut text)?;
        Ok((text, identity(&metadata)))
    }
}
