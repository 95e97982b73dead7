//! Sources in a directory that someone is editing. A build gets a copy, and never writes there.

use crate::git::git;
use anyhow::{Context, Result, ensure};
use hone_base::{Digest, KeyBuilder, OrCannot, layout, path};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

/// What version control and the user's own builds leave among the sources.
const SKIPPED: [&str; 8] = [
    ".git",
    ".hg",
    ".svn",
    layout::STATE_DIRECTORY,
    "hone-out",
    "CMakeCache.txt",
    "CMakeFiles",
    "compile_commands.json",
];
/// How ELF files, archives, bitcode and Mach-O files start. Make would take one that was built with other flags for its own.
const BUILT: [&[u8]; 4] = [b"\x7fELF", b"!<arch>\n", b"BC\xc0\xde", b"\xcf\xfa\xed\xfe"];
const BUILT_EXTENSIONS: [&str; 5] = ["o", "lo", "la", "exe", "dll"];
/// A directory that has one of these, and no `CMakeLists.txt`, is that of a build or a cache.
const BUILD_SIGNS: [&str; 4] = ["CMakeCache.txt", "meson-private", layout::PROBES, "CACHEDIR.TAG"];

pub struct Checkout {
    /// A real path.
    pub directory: PathBuf,
    /// By their paths in it, each directory before its content.
    entries: Vec<(PathBuf, Entry)>,
    /// The files that Git has, which are sources whatever they hold.
    tracked: HashSet<PathBuf>,
}

enum Entry {
    Directory,
    Link(PathBuf),
    File { content: Digest, is_executable: bool },
}

impl Checkout {
    /// `install_tree` is left out, if it is inside.
    pub fn read(directory: &Path, install_tree: &Path) -> Result<Self> {
        let real = directory.canonicalize().or_cannot("open the sources in", directory)?;
        let mut checkout =
            Self { directory: real.clone(), entries: Vec::new(), tracked: HashSet::new() };
        let mut ignored = HashSet::from([install_tree.to_owned()]);
        checkout.add_content("".as_ref(), &mut vec![real], &mut ignored)?;
        ensure!(!checkout.entries.is_empty(), "{} has no sources", directory.display());
        Ok(checkout)
    }

    /// `open` has the real paths of `inner` and of the directories that have led to it.
    fn add_content(
        &mut self,
        inner: &Path,
        open: &mut Vec<PathBuf>,
        ignored: &mut HashSet<PathBuf>,
    ) -> Result<()> {
        let directory = self.directory.join(inner);
        if directory.join(".git").exists() {
            let question =
                ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
            let listed = git(&directory, &question).with_context(|| {
                format!("cannot ask Git what it ignores in {}", directory.display())
            })?;
            ignored.extend(listed.split_terminator('\0').map(|it| directory.join(it)));
            let tracked = git(&directory, &["ls-files", "-z"])?;
            self.tracked.extend(tracked.split_terminator('\0').map(|it| directory.join(it)));
        }
        let names = directory.read_dir().and_then(|it| it.map(|it| Ok(it?.file_name())).collect());
        let mut names: Vec<_> = names.or_cannot("read", &directory)?;
        names.sort();
        for name in names.iter().filter(|name| !SKIPPED.iter().any(|it| name == it)) {
            let (file, inner) = (directory.join(name), inner.join(name));
            if ignored.contains(&file) || !self.tracked.contains(&file) && is_built(&file) {
                continue;
            }
            // What a link out of the checkout leads to is copied, so that it is watched and is never written.
            if let Ok(target) = file.read_link()
                && stays_inside(&inner, &target)
            {
                self.entries.push((inner, Entry::Link(target)));
            } else if file.is_file() {
                let content = Digest::of_file(&file).or_cannot("read", &file)?;
                let is_executable = file.metadata()?.permissions().mode() & 0o100 != 0;
                self.entries.push((inner, Entry::File { content, is_executable }));
            } else if file.is_dir() && !is_of_build(&file) {
                let real = file.canonicalize()?;
                if !open.iter().any(|it| it.starts_with(&real)) {
                    self.entries.push((inner.clone(), Entry::Directory));
                    open.push(real);
                    self.add_content(&inner, open, ignored)?;
                    open.pop();
                }
            }
        }
        Ok(())
    }

    /// An edit changes one of these, and so does a file that comes or goes.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let inner = self.entries.iter().map(|it| self.directory.join(&it.0));
        inner.chain([self.directory.clone()])
    }

    pub fn digest(&self) -> Digest {
        let add = |key: KeyBuilder, (inner, entry): &(PathBuf, Entry)| {
            let key = key.with(path::to_bytes(inner));
            match entry {
                Entry::Directory => key.with("directory"),
                Entry::Link(target) => key.with("link").with(path::to_bytes(target)),
                Entry::File { content, is_executable } => {
                    key.with(if *is_executable { "program" } else { "file" }).with(content)
                }
            }
        };
        self.entries.iter().fold(KeyBuilder::new("checkout"), add).finish()
    }

    /// Files keep their dates, so that Make remakes a generated one whose source was edited.
    pub fn copy_to(&self, top: &Path) -> Result<()> {
        fs::create_dir(top).or_cannot("create", top)?;
        for (inner, entry) in &self.entries {
            let (from, to) = (self.directory.join(inner), top.join(inner));
            let copy = || match entry {
                Entry::Directory => fs::create_dir(&to),
                Entry::Link(target) => symlink(target, &to),
                Entry::File { .. } => {
                    fs::copy(&from, &to)?;
                    File::open(&to)?.set_modified(from.metadata()?.modified()?)
                }
            };
            copy().or_cannot("copy", &from)?;
            if let Entry::File { content, .. } = entry {
                let is_same = Digest::of_file(&to)? == *content;
                ensure!(
                    is_same,
                    "{} has changed since the build began\nhint: build again",
                    from.display()
                );
            }
        }
        Ok(())
    }
}

fn is_built(file: &Path) -> bool {
    let mut start = Vec::new();
    let has_extension =
        file.extension().is_some_and(|own| BUILT_EXTENSIONS.iter().any(|it| own == *it));
    file.is_file()
        && File::open(file).and_then(|it| it.take(8).read_to_end(&mut start)).is_ok()
        && (has_extension || BUILT.iter().any(|it| start.starts_with(it)))
}

fn is_of_build(directory: &Path) -> bool {
    BUILD_SIGNS.iter().any(|it| directory.join(it).exists())
        && !directory.join("CMakeLists.txt").exists()
}

fn stays_inside(link: &Path, target: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        _ => None,
    };
    target.components().try_fold(link.components().count() - 1, step).is_some()
}
