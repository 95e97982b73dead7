//! Which checkout a build directory belongs to. `hone build` marks the directory, so that
//! `hone-ninja` spells its commands in the same way when a generator or a test runner calls it there.

use hone_cc::{Checkout, SOURCE_LINK};
use hone_graph::{Flags, Graph, path, publish, publish_link};
use hone_ninja::state_file;
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

/// Sources further than this above the source directory belong to some other project.
const HIGHEST_CLIMB: usize = 3;

/// That of the current directory, if it is marked.
pub fn marked() -> Result<Option<Checkout>, String> {
    let read = || {
        let spelled = path::from_bytes(&fs::read(mark(Path::new(""))).ok()?).to_owned();
        Some((spelled.canonicalize().ok()?, std::env::current_dir().ok()?, spelled))
    };
    let Some((root, build, spelled)) = read() else { return Ok(None) };
    let checkout = Checkout::new(path::to_bytes(&root).into(), path::to_bytes(&build).into());
    if checkout.needs_link() {
        point(Path::new(SOURCE_LINK), &Path::new("..").join(spelled))?;
    }
    Ok(Some(checkout))
}

/// Marks the current directory as one that builds `source`, unless it is marked so already.
pub fn mark_for(source: &Path, graph: &Graph) -> Result<Option<Checkout>, String> {
    if let Some(checkout) = marked()?.filter(|it| source.starts_with(path::from_bytes(&it.root))) {
        return Ok(Some(checkout));
    }
    mark_with(|build| root_of(source, build, graph))
}

/// The same for a graph whose commands already reach `source` through the link.
pub(crate) fn mark_exactly(source: &Path) -> Result<Option<Checkout>, String> {
    match marked()?.filter(|it| source == path::from_bytes(&it.root)) {
        None => mark_with(|_| source.to_owned()),
        marked => Ok(marked),
    }
}

fn mark_with(root: impl FnOnce(&Path) -> PathBuf) -> Result<Option<Checkout>, String> {
    let write = || {
        let build = std::env::current_dir()?;
        let root = root(&build);
        // A relative mark still holds when the checkout is moved or copied with the directory in it.
        let spelled = match build.strip_prefix(&root) {
            Ok(inner) => inner.components().map(|_| "..").chain(["."]).collect(),
            Err(_) => root,
        };
        publish(&mark(Path::new("")), path::to_bytes::<PathBuf>(&spelled))
    };
    write().map_err(|error| format!("cannot write {}: {error}", mark(Path::new("")).display()))?;
    marked()
}

pub fn unmark(build: &Path) {
    let _ = fs::remove_file(mark(build));
}

/// The top of the working tree that `directory` is in. One that is a home directory holds settings.
pub fn working_tree(directory: &Path) -> Option<&Path> {
    let is_top = |it: &&Path| [".git", ".hg", ".jj"].iter().any(|name| it.join(name).exists());
    directory
        .ancestors()
        .find(is_top)
        .filter(|&top| Some(top) != std::env::home_dir().as_deref() && top.parent().is_some())
}

/// Makes `link` a symbolic link to `target`, unless it is one.
pub(crate) fn point(link: &Path, target: &Path) -> Result<(), String> {
    if fs::read_link(link).is_ok_and(|old| old == target) {
        return Ok(());
    }
    let replace = || -> io::Result<()> {
        // A copy of the build directory may have a copy of the target in the link's place.
        if link.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            fs::remove_dir_all(link)?;
        }
        publish_link(link, target)
    };
    replace().map_err(|error| {
        format!(
            "cannot make the link {}: {error}\nhint: HONE_CACHE_PORTABLE=off does without",
            link.display()
        )
    })
}

fn mark(build: &Path) -> PathBuf {
    state_file(build, "checkout")
}

/// The sources may lie beside the directory of the build's description, as zstd's do. Only the
/// graph is asked, so that a clone and an unpacked archive agree.
fn root_of(source: &Path, build: &Path, graph: &Graph) -> PathBuf {
    let allowed: Vec<_> =
        source.ancestors().take(1 + HIGHEST_CLIMB).filter(|it| it.parent().is_some()).collect();
    let compiles = graph.actions().filter(|action| action.is(Flags::RECORDS_INPUTS));
    let height = |file: &[u8]| {
        let file = path::from_bytes(file);
        let is_outside =
            matches!(file.components().next(), Some(Component::RootDir | Component::ParentDir));
        let whole = path::canonical(path::to_bytes(&is_outside.then(|| build.join(file))?));
        let whole = Some(path::from_bytes(&whole)).filter(|whole| !whole.starts_with(build))?;
        allowed.iter().position(|root| whole.starts_with(root))
    };
    let sources = compiles.filter_map(|action| action.explicit_inputs().first());
    let highest = sources.filter_map(|&file| height(graph.path(file))).max();
    highest.map_or(source, |height| allowed[height]).to_owned()
}
