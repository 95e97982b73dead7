//! What the precompiled compiles of one build share: a directory, and what has been read so far.

use super::library::Library;
use super::outline::Outline;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Digest, lock, path};
use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

const DIRECTORY: &str = "precompiled";
/// The store has the older ones, and one of GCC's can take 100 MB.
const MAX_KEPT: usize = 48;

pub struct Workspace {
    directory: Vec<u8>,
    pub(super) outlines: ByDigest<Outline>,
    pub(super) libraries: ByDigest<Library>,
    /// How many sources have been taken to be edited.
    pub(super) edited: AtomicUsize,
}

impl Workspace {
    /// Removes the oldest parts of earlier builds.
    pub fn open(stage_directory: &Path) -> Self {
        let directory = stage_directory.join(DIRECTORY);
        let dated = |it: fs::DirEntry| Some((it.metadata().ok()?.modified().ok()?, it.path()));
        let mut parts: Vec<_> =
            fs::read_dir(&directory).into_iter().flatten().flatten().filter_map(dated).collect();
        parts.sort();
        // Another process of this build may be using a recent one.
        let is_old =
            |it: &&(SystemTime, _)| it.0.elapsed().is_ok_and(|age| age > Duration::from_hours(1));
        parts
            .iter()
            .rev()
            .skip(MAX_KEPT)
            .filter(is_old)
            .for_each(|it| _ = hone_base::remove_tree(&it.1));
        let directory = path::tidy(path::to_bytes(&directory)).into();
        Self {
            directory,
            outlines: ByDigest::new(),
            libraries: ByDigest::new(),
            edited: AtomicUsize::new(0),
        }
    }

    pub(super) fn file(&self, part: Digest, name: &str) -> Vec<u8> {
        [&self.directory[..], b"/", &part.to_string().as_bytes()[..20], b"/", name.as_bytes()]
            .concat()
    }
}

/// Whether a path, or a text, names one of the files that hone precompiles or precompiles from.
pub fn is_own_file(text: &[u8]) -> bool {
    text.contains_str(".hone/stages/precompiled")
}

type Slot<T> = Arc<OnceLock<Option<Arc<T>>>>;

/// What has been made of each content. A second thread waits for the first.
pub struct ByDigest<T>(Mutex<HashMap<Digest, Slot<T>>>);

impl<T> ByDigest<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get_or_try(&self, digest: Digest, make: impl FnOnce() -> Option<T>) -> Option<Arc<T>> {
        let slot = lock(&self.0).entry(digest).or_default().clone();
        slot.get_or_init(|| make().map(Arc::new)).clone()
    }
}
