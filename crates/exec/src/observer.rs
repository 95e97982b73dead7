//! Answers probes from the machine as it is now.

use crate::remote::Placeholder;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_graph::{Aspect, Digest, KeyBuilder, Seen, Stamp, Time, path};
use hone_store::{FileDigests, Identity, Store};
use rustix::time::{ClockId, clock_gettime};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub const LOADER_CACHE: &[u8] = b"/etc/ld.so.cache";
/// Reading a smaller file again costs less than remembering every one.
const WORTH_REMEMBERING: u64 = 8 << 10;
/// Variables that differ from one shell to the next, and that no generator has reason to heed.
const VOLATILE: &str = "_ PWD OLDPWD SHLVL PATH TERM TERM_* COLORTERM COLUMNS LINES SSH_* TMUX* STY \
    WINDOWID DISPLAY WAYLAND_DISPLAY XDG_SESSION_* DBUS_* MAKEFLAGS MFLAGS MAKELEVEL NINJA* HONE_*";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub seen: Seen,
    /// Differs if the file has been written at all. Zero if it is no file.
    pub stamp: u64,
    /// Whether the same stamp at a later time means the same answer.
    pub vouches: bool,
    /// When the file's inode last changed.
    pub changed: Time,
}

impl Sighting {
    pub fn of(seen: Seen) -> Self {
        Self { seen, stamp: 0, vouches: false, changed: 0 }
    }

    /// What lets [`Observer::recheck`] do without reading the file, or zero.
    pub fn witness(&self) -> u64 {
        if self.vouches { self.stamp } else { 0 }
    }
}

/// The directories that one pass of [`Observer::recheck`] has looked at: `None` if there is none,
/// else its witness.
#[derive(Default)]
pub struct Directories(HashMap<Vec<u8>, Option<u64>>);

/// Works relative to the current directory, which must not change once it is in use.
pub struct Observer {
    pub digests: Arc<FileDigests>,
    checkout: Option<Vec<u8>>,
    settings: Vec<(&'static str, String)>,
    directory: OnceLock<Vec<u8>>,
    search_path: OnceLock<Vec<Vec<u8>>>,
    libraries: OnceLock<HashMap<Vec<u8>, Digest>>,
    processor: OnceLock<Seen>,
    /// The latest time of change of any output that was vouched for before its stamp had settled.
    freshest: AtomicI64,
}

impl Observer {
    pub fn new(
        store: Option<Arc<Store>>,
        checkout: Option<Vec<u8>>,
        settings: Vec<(&'static str, String)>,
    ) -> Self {
        let (directory, search_path, libraries, processor, freshest) = Default::default();
        let digests = Arc::new(FileDigests::new(store));
        Self { digests, checkout, settings, directory, search_path, libraries, processor, freshest }
    }

    pub fn directory(&self) -> &[u8] {
        self.directory
            .get_or_init(|| std::env::current_dir().unwrap_or_default().into_os_string().into_vec())
    }

    /// The directories of `PATH`, as [`path::tidy`] spells them.
    pub fn search_path(&self) -> &[Vec<u8>] {
        self.search_path.get_or_init(|| {
            let list = std::env::var_os("PATH").unwrap_or_default().into_vec();
            list.split_str(":").map(|directory| path::tidy(directory).into_owned()).collect()
        })
    }

    pub fn observe(&self, aspect: Aspect, name: &[u8]) -> Sighting {
        let file = path::from_bytes(name);
        let or_absent = |value: Option<Seen>| value.unwrap_or(Seen::Absent);
        Sighting::of(match aspect {
            Aspect::Content => return self.content(file, fs::metadata(file)),
            Aspect::Presence | Aspect::Vacancy => {
                or_absent(file.symlink_metadata().ok().map(|_| Seen::value("")))
            }
            Aspect::Date => or_absent(
                Stamp::of(file).ok().map(|stamp| Seen::value(stamp.modified.to_le_bytes())),
            ),
            Aspect::Mode => or_absent(
                fs::metadata(file).ok().map(|it| Seen::value((it.mode() & 0o7777).to_le_bytes())),
            ),
            Aspect::Link => {
                or_absent(fs::read_link(file).ok().map(|text| Seen::value(path::to_bytes(&text))))
            }
            Aspect::Sameness => or_absent(sameness(name)),
            Aspect::Year => Seen::value(time::UtcDateTime::now().year().to_le_bytes()),
            Aspect::Listing => or_absent(listing(file)),
            Aspect::Search if name.starts_with(b"/") => or_absent(real_path(file)),
            Aspect::Search => or_absent(self.search(name)),
            Aspect::Library => self.library(name),
            Aspect::Ambient if name.is_empty() => Seen::value(bstr::join("=", ambient_variables())),
            Aspect::Variable if name == b"LD_PRELOAD" => or_absent(preloaded()),
            Aspect::Variable | Aspect::Ambient => {
                or_absent(std::env::var_os(file).map(|value| Seen::value(value.into_vec())))
            }
            Aspect::Place => Seen::value(
                [self.directory(), b"\0", self.checkout.as_deref().unwrap_or_default()].concat(),
            ),
            Aspect::Origin => Seen::value(""),
            Aspect::Processor => *self.processor.get_or_init(processor),
            Aspect::Setting => {
                let setting = self.settings.iter().find(|setting| setting.0.as_bytes() == name);
                Seen::value(setting.map_or("", |setting| &setting.1))
            }
        })
    }

    /// A witness for the next time if the answer is still `seen`, and `None` if it is not.
    pub fn recheck(
        &self,
        aspect: Aspect,
        name: &[u8],
        seen: Seen,
        witness: u64,
        directories: &mut Directories,
    ) -> Option<u64> {
        let file = path::from_bytes(name);
        let sighting = match (aspect, seen) {
            (_, Seen::Unknown) => return None,
            // Failed look-ups are many, but an unchanged directory vouches for all that fell in it.
            (Aspect::Content, Seen::Absent) => {
                let Some(parent) = directories.witness(path::split(name).0.unwrap_or(b".")) else {
                    return Some(witness);
                };
                // A link that dangles can come to life with no change to its directory.
                match (witness != 0 && parent == witness) || is_missing(file.symlink_metadata()) {
                    true => return Some(parent),
                    false => self.observe(aspect, name),
                }
            }
            (Aspect::Content, _) if let Some(digest) = seen.file_digest() => {
                match fs::metadata(file) {
                    Ok(metadata) if Identity::of(&metadata).checksum() == witness => {
                        if metadata.len() >= WORTH_REMEMBERING {
                            self.digests.vouch(Identity::of(&metadata), digest);
                        }
                        return Some(witness);
                    }
                    metadata => self.content(file, metadata),
                }
            }
            _ => self.observe(aspect, name),
        };
        (sighting.seen == seen).then(|| sighting.witness())
    }

    /// Takes `digest` for that of an output which nothing is writing any longer.
    pub fn vouch(&self, metadata: &Metadata, digest: Digest) -> Sighting {
        let stamp = Stamp::from(metadata);
        // `let_outputs_settle` will not wait out a clock that counts whole seconds.
        let vouches = stamp.unsettled_for(Stamp::now()) < Duration::from_millis(50);
        if vouches {
            self.digests.vouch(Identity::of(metadata), digest);
            self.freshest.fetch_max(stamp.changed, Ordering::Relaxed);
        }
        file_sighting(metadata, digest, vouches)
    }

    /// Waits until a write to any output would change its stamp. For a command that may write anything.
    pub fn let_outputs_settle(&self) {
        let freshest = self.freshest.load(Ordering::Relaxed);
        for _ in 0..12 {
            let now = clock_gettime(ClockId::RealtimeCoarse);
            if now.tv_sec * 1_000_000_000 + now.tv_nsec > freshest {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn content(&self, file: &Path, metadata: io::Result<Metadata>) -> Sighting {
        let found = metadata.and_then(|metadata| match metadata {
            _ if metadata.is_dir() => Ok(Sighting::of(Seen::Directory)),
            _ if !metadata.is_file() => Ok(Sighting::of(Seen::Unknown)),
            _ => {
                let (digest, vouches) = self.digests.given(file, &metadata)?;
                Ok(file_sighting(&metadata, digest, vouches))
            }
        });
        found.unwrap_or_else(|error| {
            Sighting::of(match error.raw_os_error() {
                Some(libc::ENOTDIR) if let Some(Placeholder(blob)) = Placeholder::at(file) => {
                    Seen::File(blob.digest)
                }
                Some(libc::ENOENT | libc::ENOTDIR) => Seen::Absent,
                // The command met the same refusal.
                Some(code @ (libc::EACCES | libc::ELOOP | libc::ENAMETOOLONG)) => {
                    Seen::value(code.to_le_bytes())
                }
                _ => Seen::Unknown,
            })
        })
    }

    fn search(&self, name: &[u8]) -> Option<Seen> {
        let candidates = self.search_path().iter();
        let found = candidates
            .map(|directory| path::from_bytes(directory).join(path::from_bytes(name)))
            .find(|file| file.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0))?;
        // An interpreter finds its modules beside the link that started it, as in a virtualenv.
        let (real, beside) = (found.canonicalize().ok()?, found.parent()?.canonicalize().ok()?);
        match real.parent() == Some(&beside) {
            true => Some(Seen::value(path::to_bytes(&real))),
            false => Some(Seen::value([path::to_bytes(&real), path::to_bytes(&beside)].join(&0))),
        }
    }

    fn library(&self, name: &[u8]) -> Seen {
        let list = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default().into_vec();
        let directories = list.split(|byte| b":;".contains(byte)).filter(|_| !list.is_empty());
        let mut files = directories.map(|it| path::from_bytes(it).join(path::from_bytes(name)));
        let cached = || self.libraries().get(name).copied().map(Seen::Value);
        files.find_map(|file| real_path(&file)).or_else(cached).unwrap_or(Seen::Absent)
    }

    /// Every format of the cache holds its paths as plain strings.
    fn libraries(&self) -> &HashMap<Vec<u8>, Digest> {
        self.libraries.get_or_init(|| {
            let cache = fs::read(path::from_bytes(LOADER_CACHE)).unwrap_or_default();
            let mut paths: Vec<_> = cache
                .split_str("\0")
                .filter(|text| text.starts_with(b"/") && text.contains_str(".so"))
                .collect();
            paths.sort();
            let mut libraries = HashMap::<_, Digest>::default();
            for file in paths {
                let digest = libraries.entry(path::split(file).1.to_vec()).or_default();
                *digest = KeyBuilder::new("library").with(*digest).with(file).finish();
            }
            libraries
        })
    }
}

impl Directories {
    fn witness(&mut self, directory: &[u8]) -> Option<u64> {
        if let Some(&known) = self.0.get(directory) {
            return known;
        }
        let (now, metadata) = (Stamp::now(), fs::metadata(path::from_bytes(directory)));
        let witness = match metadata {
            Ok(metadata) if Stamp::from(&metadata).is_settled(now) => {
                Some(Identity::of(&metadata).checksum())
            }
            metadata => (!is_missing(metadata)).then_some(0),
        };
        self.0.insert(directory.to_vec(), witness);
        witness
    }
}

/// The names of the variables that are set, less the volatile ones.
pub fn ambient_variables() -> Vec<Vec<u8>> {
    let is_volatile = |name: &[u8]| {
        VOLATILE.split_whitespace().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix.as_bytes()),
            None => name == pattern.as_bytes(),
        })
    };
    let names = std::env::vars_os().map(|(name, _)| name.into_vec());
    let mut names: Vec<_> = names.filter(|name| !is_volatile(name)).collect();
    names.sort();
    names
}

fn file_sighting(metadata: &Metadata, digest: Digest, vouches: bool) -> Sighting {
    let runs = metadata.mode() & 0o100 != 0;
    Sighting {
        seen: if runs { Seen::Executable(digest) } else { Seen::File(digest) },
        stamp: Identity::of(metadata).checksum(),
        vouches,
        changed: Stamp::from(metadata).changed,
    }
}

/// Packages are installed under fakeroot, which changes no output and must rebuild none.
fn preloaded() -> Option<Seen> {
    let list = std::env::var_os("LD_PRELOAD")?.into_vec();
    let names = list.split(|byte| b": ".contains(byte));
    let names: Vec<_> =
        names.filter(|it| !it.is_empty() && !it.contains_str("libfakeroot")).collect();
    (!names.is_empty()).then(|| Seen::value(names.join(&b':')))
}

fn real_path(file: &Path) -> Option<Seen> {
    Some(Seen::value(path::to_bytes(&file.canonicalize().ok()?)))
}

/// Clang goes by the inode. GCC takes two files with one content and one date for the same.
fn sameness(pair: &[u8]) -> Option<Seen> {
    let (one, other) = pair.split_once_str("\0")?;
    let [one, other] = [one, other].map(|it| fs::metadata(path::from_bytes(it)).ok());
    let (one, other) = (one?, other?);
    let is_one_inode = (one.dev(), one.ino()) == (other.dev(), other.ino());
    Some(Seen::value([is_one_inode, one.mtime() == other.mtime()].map(u8::from)))
}

fn is_missing(metadata: io::Result<Metadata>) -> bool {
    metadata.is_err_and(|error| matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR)))
}

fn listing(directory: &Path) -> Option<Seen> {
    let entries = fs::read_dir(directory).ok()?.flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_vec()).collect();
    names.sort();
    Some(Seen::value(bstr::join("/", names)))
}

/// The model and features of each kind of core, without its speed or number.
fn processor() -> Seen {
    const FIELDS: &str = "vendor_id|cpu family|model|model name|stepping|cache size|flags|\
        Features|CPU implementer|CPU architecture|CPU variant|CPU part";
    let Ok(table) = fs::read_to_string("/proc/cpuinfo") else { return Seen::Unknown };
    let matters = |line: &&str| {
        line.split_once(':').is_some_and(|(name, _)| FIELDS.split('|').any(|it| it == name.trim()))
    };
    let lines: std::collections::BTreeSet<_> = table.lines().filter(matters).collect();
    Seen::value(bstr::join("\n", lines))
}
