//! Which directories are watched, and what a change to a file there means.

use hone_base::{Environment, Stamp, Time, is_device, is_installed, path};
use hone_graph::FileId;
use hone_os::DirectoryWatcher;
use hone_session::Standby;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A build may come to read a new file with one of these endings.
const SOURCE_ENDINGS: &str =
    "c cc cpp cxx c++ cppm m mm s S h hh hpp hxx inc def in proto hone star cmake build ninja";
/// The endings of editors' temporary files. Vim creates the last to test a directory.
const SCRATCH_ENDINGS: [&str; 8] =
    ["~", "#", ".swp", ".swx", ".tmp", "___jb_tmp___", "___jb_old___", "4913"];

#[derive(Clone, Copy, PartialEq)]
pub enum Relevance {
    None,
    /// It is in the source tree. A test may read it, or may have written it.
    Possible,
    Source,
}

/// All its paths are real ones.
pub struct Scope {
    watcher: Arc<DirectoryWatcher>,
    source: PathBuf,
    build: PathBuf,
    /// What builds have read, each with its ids in the latest graph.
    known: HashMap<PathBuf, Vec<FileId>>,
    /// The directories of the `known` files.
    known_directories: HashSet<PathBuf>,
    /// The outputs that are in the source tree.
    made: HashSet<PathBuf>,
    environment: Environment,
}

impl Scope {
    pub fn new(
        watcher: Arc<DirectoryWatcher>,
        source: &Path,
        build: &Path,
        environment: &Environment,
    ) -> Self {
        let (known, known_directories, made) = Default::default();
        Self {
            environment: environment.clone(),
            watcher,
            source: source.into(),
            build: build.into(),
            known,
            known_directories,
            made,
        }
    }

    /// Watches the source tree, as far as it is not watched yet.
    pub fn rescan(&self) -> io::Result<()> {
        let mut stack = vec![self.source.clone()];
        while let Some(directory) = stack.pop() {
            self.watcher.add(&directory)?;
            let entries = directory.read_dir().into_iter().flatten().flatten();
            let inner = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
            stack.extend(inner.map(|it| it.path()).filter(|it| self.holds_sources(it)));
        }
        self.known_directories
            .iter()
            .try_for_each(|directory| self.watcher.add(directory).map(drop))
    }

    /// Watches what a graph reads. Returns the files that may have changed unnoticed after `since`.
    pub fn learn(&mut self, standby: &Standby, since: Time) -> io::Result<Vec<PathBuf>> {
        let (build, mut directories) = (self.build.clone(), HashMap::new());
        let mut real = |name: &[u8]| {
            let (directory, last) = path::split(name);
            let find = || build.join(path::from_bytes(directory.unwrap_or(b"."))).canonicalize();
            let directory =
                directories.entry(directory.map(Vec::from)).or_insert_with(|| find().ok());
            Some(directory.as_ref()?.join(path::from_bytes(last)))
        };
        self.made = standby.outputs().filter_map(&mut real).collect();
        self.made.retain(|file| build == self.source || !file.starts_with(&build));
        self.known.values_mut().for_each(Vec::clear);
        // A build installs a package again when its checkout changes.
        let mut prefixes = hone_pkg_install::prefixes_given_to(&self.build);
        prefixes.retain(|it| it.join(hone_base::layout::PACKAGE_RECORD).exists());
        let is_of_package = |file: &Path| prefixes.iter().any(|it| file.starts_with(it));
        for (name, id) in standby.sources().filter(|(name, _)| !is_device(name)) {
            let Some(file) = real(name).filter(|it| self.may_be_edited(it) && !is_of_package(it))
            else {
                continue;
            };
            let target = file.is_symlink().then(|| file.canonicalize().ok()).flatten();
            for file in target.filter(|it| self.may_be_edited(it)).into_iter().chain([file]) {
                self.known.entry(file).or_default().extend(id);
            }
        }
        let top = hone_project::checkout::working_tree(&self.source, &self.environment)
            .map(|it| it.join("hone.toml"));
        self.known.extend(top.map(|file| (file, Vec::new())));

        let of_packages = hone_pkg_install::files_behind_packages(&self.build).into_iter();
        for file in Vec::from_iter(of_packages.filter(|it| self.may_be_edited(it) && it.is_file()))
        {
            self.known.entry(file).or_default();
        }

        let mut is_new = HashMap::new();
        let mut missed = Vec::new();
        for (file, directory) in self.known.keys().filter_map(|it| Some((it, it.parent()?))) {
            if !is_new.contains_key(directory) {
                is_new.insert(directory, self.watcher.add(directory)?);
            }
            if is_new[directory] && Stamp::of(file).is_ok_and(|it| it.changed >= since) {
                missed.push(file.clone());
            }
        }
        self.known_directories.extend(is_new.into_keys().map(PathBuf::from));
        Ok(missed)
    }

    pub fn ids(&self, file: &Path) -> &[FileId] {
        self.known.get(file).map_or(&[], Vec::as_slice)
    }

    pub fn relevance(&self, file: &Path) -> Relevance {
        let name = file.file_name().unwrap_or_default().as_bytes();
        let is_scratch = || SCRATCH_ENDINGS.iter().any(|it| name.ends_with(it.as_bytes()));
        let ending = file.extension().and_then(OsStr::to_str);
        match name {
            _ if self.made.contains(file) => Relevance::None,
            _ if self.known.contains_key(file) => Relevance::Source,
            _ if !self.is_in_tree(file) || is_scratch() => Relevance::None,
            b"compile_commands.json" => Relevance::None,
            b"hone.toml" | b"hone.lock" | b"CMakeLists.txt" => Relevance::Source,
            _ if SOURCE_ENDINGS.split(' ').any(|it| Some(it) == ending) => Relevance::Source,
            _ => Relevance::Possible,
        }
    }

    /// Whether it matters that this directory has come or gone.
    pub fn follows(&self, directory: &Path) -> bool {
        self.holds_sources(directory)
            || self.known_directories.iter().any(|it| it.starts_with(directory))
    }

    /// Whether it has held a source, or holds one now.
    pub fn has_sources_in(&self, directory: &Path) -> bool {
        let mut entries = directory.read_dir().into_iter().flatten().flatten();
        self.known_directories.iter().any(|it| it.starts_with(directory))
            || entries.any(|entry| match entry.file_type().is_ok_and(|it| it.is_dir()) {
                true => self.has_sources_in(&entry.path()),
                false => self.relevance(&entry.path()) == Relevance::Source,
            })
    }

    /// Git is in the middle of changing the working tree.
    pub fn is_being_switched(&self) -> bool {
        let top = hone_project::checkout::working_tree(&self.source, &self.environment);
        let Some(own) = top.map(|it| it.join(".git")) else { return false };
        // In a linked working tree, `.git` is a file that names the real directory.
        let named = std::fs::read_to_string(&own).ok();
        let named = named.as_deref().and_then(|it| it.trim().strip_prefix("gitdir: "));
        named.map_or(own.clone(), |it| own.with_file_name("").join(it)).join("index.lock").exists()
    }

    pub fn shown<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.source).unwrap_or(file)
    }

    fn is_generated(&self, file: &Path) -> bool {
        self.build != self.source && file.starts_with(&self.build)
    }

    fn may_be_edited(&self, file: &Path) -> bool {
        let name = path::to_bytes(file);
        let is_systems = is_installed(name) || name.starts_with(b"/etc/");
        !self.is_generated(file) && (file.starts_with(&self.source) || !is_systems)
    }

    fn is_in_tree(&self, file: &Path) -> bool {
        let is_plain = |part: &OsStr| !part.as_bytes().starts_with(b".") && part != "hone-out";
        let inner = file.strip_prefix(&self.source);
        inner.is_ok_and(|it| it.iter().all(is_plain)) && !self.is_generated(file)
    }

    fn holds_sources(&self, directory: &Path) -> bool {
        let marks = ["CACHEDIR.TAG", "CMakeCache.txt", "meson-private", ".ninja_log"];
        self.is_in_tree(directory)
            && (directory == self.source || !marks.iter().any(|it| directory.join(it).exists()))
    }
}
