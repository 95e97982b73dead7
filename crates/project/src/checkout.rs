//! Which checkout a build directory belongs to, and the link through which portable commands reach it.

use hone_base::layout::{SOURCE_LINK, STATE_DIRECTORY, create_state_directory, state_file};
use hone_base::{Environment, path, publish, publish_link};
use hone_cc::Checkout;
use hone_graph::{Flags, Graph};
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// Holds the build directories that hone names itself, inside the source directory.
pub const BUILD_DIRECTORIES: &str = "hone-out";
/// Sources further than this above the source directory belong to some other project.
const HIGHEST_CLIMB: usize = 3;

/// A checkout whose link is in the build directory for as long as any process holds one of these.
/// Left there, the link would lead `zip -r` or `cp -L` round the checkout again and again.
pub struct Linked {
    pub checkout: Arc<Checkout>,
    /// The directory of the link, with a shared lock.
    state: Option<File>,
}

impl Linked {
    /// For a build directory, if it has been built with portable commands.
    pub fn as_marked(build: &Path) -> Result<Option<Self>, String> {
        marked_root(build).map(|root| Self::new(&root, build)).transpose()
    }

    /// For a build directory that builds `source`. With a `graph`, the checkout may begin higher up.
    pub fn for_source(source: &Path, build: &Path, graph: Option<&Graph>) -> Result<Self, String> {
        let fits = |root: &PathBuf| source == root || (graph.is_some() && source.starts_with(root));
        if let Some(root) = marked_root(build).filter(fits) {
            return Self::new(&root, build);
        }
        let root = graph.map_or_else(|| source.to_owned(), |graph| root_of(source, build, graph));
        // A relative mark still holds when the checkout is moved or copied with the directory in it.
        let spelled = match build.strip_prefix(&root) {
            Ok(inner) => inner.components().map(|_| "..").chain(["."]).collect(),
            Err(_) => root.clone(),
        };
        // The mark only spares the next build a walk of the graph.
        let _ = publish(&mark(build), path::to_bytes::<PathBuf>(&spelled));
        Self::new(&root, build)
    }

    fn new(root: &Path, build: &Path) -> Result<Self, String> {
        let checkout = Checkout::new(path::to_bytes(root).into(), path::to_bytes(build).into());
        let link = || {
            create_state_directory(&build.join(STATE_DIRECTORY))?;
            let state = File::open(build.join(STATE_DIRECTORY))?;
            // The lock is skipped on a file system that has none.
            let _ = state.lock_shared();
            point(&build.join(SOURCE_LINK), root).map(|()| state)
        };
        let state = checkout.needs_link().then(link).transpose().map_err(|error| {
            format!("cannot make the link {SOURCE_LINK}: {error}\nhint: HONE_CACHE_PORTABLE=off does without")
        })?;
        Ok(Self { checkout: Arc::new(checkout), state })
    }
}

impl Drop for Linked {
    fn drop(&mut self) {
        let Some(state) = &self.state else { return };
        if !matches!(state.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            let _ = fs::remove_file(path::from_bytes(&self.checkout.build).join(SOURCE_LINK));
        }
        // Closing would not release the lock: a command that is starting holds a copy of the descriptor.
        let _ = state.unlock();
    }
}

/// Forgets that a build directory has had portable commands, and removes any link that a kill has left.
pub fn unmark(build: &Path) {
    if fs::remove_file(mark(build)).is_ok() {
        let _ = fs::remove_file(build.join(SOURCE_LINK));
    }
}

/// The top of the working tree that `directory` is in. A home directory under version control is not a project.
pub fn working_tree<'a>(directory: &'a Path, environment: &Environment) -> Option<&'a Path> {
    let is_top = |it: &&Path| [".git", ".hg", ".jj"].iter().any(|name| it.join(name).exists());
    let top = directory.ancestors().find(is_top);
    top.filter(|&top| {
        Some(top) != hone_os::machine::home(environment).as_deref() && top.parent().is_some()
    })
}

/// Makes `link` a symbolic link to `target`, unless it is one.
pub(crate) fn point(link: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(link).is_ok_and(|old| old == target) {
        return Ok(());
    }
    // A copy of the build directory may have a copy of the target in the link's place.
    if link.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        fs::remove_dir_all(link)?;
    }
    publish_link(link, target)
}

fn mark(build: &Path) -> PathBuf {
    state_file(build, "checkout")
}

fn marked_root(build: &Path) -> Option<PathBuf> {
    build.join(path::from_bytes(&fs::read(mark(build)).ok()?)).canonicalize().ok()
}

/// The sources may lie beside the directory of the build's description, as zstd's do. Only the
/// graph is asked, so that a clone and an unpacked archive agree.
pub(crate) fn root_of(source: &Path, build: &Path, graph: &Graph) -> PathBuf {
    let compiles = graph.actions().filter(|action| action.is(Flags::RECORDS_INPUTS));
    let sources = compiles.filter_map(|action| action.explicit_inputs().first());
    root_above(source, build, sources.map(|&file| graph.path(file)))
}

/// The lowest directory that holds both `source` and the `compiled` files near it.
pub(crate) fn root_above<'a>(
    source: &Path,
    build: &Path,
    compiled: impl Iterator<Item = &'a [u8]>,
) -> PathBuf {
    let allowed: Vec<_> =
        source.ancestors().take(1 + HIGHEST_CLIMB).filter(|it| it.parent().is_some()).collect();
    let height = |file: &[u8]| {
        let file = path::from_bytes(file);
        let is_outside =
            matches!(file.components().next(), Some(Component::RootDir | Component::ParentDir));
        let whole = path::canonical(path::to_bytes(&is_outside.then(|| build.join(file))?));
        let whole = Some(path::from_bytes(&whole)).filter(|whole| !whole.starts_with(build))?;
        allowed.iter().position(|root| whole.starts_with(root))
    };
    compiled.filter_map(height).max().map_or(source, |height| allowed[height]).to_owned()
}
