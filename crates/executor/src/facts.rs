//! Reads facts from the machine as it is now.

use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Digest, Environment, Identity, KeyBuilder, Stamp, Time, path};
use hone_graph::{Fact, FactSource, Query, QueryKind, Value, listing, names_in};
use hone_os::{LoaderCache, machine};
use hone_remote::DeferredOutput;
use hone_store::{FileDigests, Store};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Reading a smaller file again costs less than remembering every one.
const WORTH_REMEMBERING: u64 = 8 << 10;

/// The value of a query, and what `stat` said of its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub value: Value,
    /// Differs if the file has been written at all. Zero if it is no file.
    pub stamp: u64,
    /// Whether the same stamp at a later time means the same answer.
    pub vouches: bool,
    /// When the file's inode last changed.
    pub changed: Time,
}

impl Reading {
    pub fn of(value: Value) -> Self {
        Self { value, stamp: 0, vouches: false, changed: 0 }
    }

    /// The fact that `query` has this value.
    pub fn to_fact(self, query: Query) -> Fact {
        Fact { query, value: self.value, fingerprint: self.fingerprint() }
    }

    /// What lets [`FactReader::recheck`] do without reading the file, or zero.
    pub fn fingerprint(&self) -> u64 {
        if self.vouches { self.stamp } else { 0 }
    }
}

/// The directories that one pass over many facts has looked at.
#[derive(Default)]
pub struct Directories(HashMap<Vec<u8>, Option<u64>>);

/// The process must be in the directory of `environment` while it reads relative paths.
pub struct FactReader {
    pub digests: Arc<FileDigests>,
    pub environment: Arc<Environment>,
    checkout: Option<Vec<u8>>,
    settings: Vec<(&'static str, String)>,
    search_path: OnceLock<Vec<Vec<u8>>>,
    libraries: OnceLock<LoaderCache>,
    processor: Arc<OnceLock<Value>>,
    /// The latest time of change of any output that was vouched for before its stamp had settled.
    freshest: AtomicI64,
}

impl FactReader {
    pub fn new(
        environment: Arc<Environment>,
        store: Option<Arc<Store>>,
        checkout: Option<Vec<u8>>,
        settings: Vec<(&'static str, String)>,
    ) -> Self {
        let (search_path, libraries, processor, freshest) = Default::default();
        let digests = Arc::new(FileDigests::new(store));
        Self {
            digests,
            environment,
            checkout,
            settings,
            search_path,
            libraries,
            processor,
            freshest,
        }
    }

    /// A reader for a command that has other variables.
    #[must_use]
    pub fn with_environment(&self, environment: Environment) -> Self {
        let (digests, processor) = (self.digests.clone(), self.processor.clone());
        Self { digests, processor, ..Self::new(Arc::new(environment), None, None, Vec::new()) }
    }

    pub fn directory(&self) -> &[u8] {
        path::to_bytes(&self.environment.directory)
    }

    /// The directories of `PATH`, as [`path::tidy`] spells them.
    pub fn search_path(&self) -> &[Vec<u8>] {
        self.search_path.get_or_init(|| {
            let list = self.environment.variable("PATH").unwrap_or_default();
            list.split_str(":").map(|directory| path::tidy(directory).into_owned()).collect()
        })
    }

    pub fn read(&self, kind: QueryKind, name: &[u8]) -> Reading {
        let file = path::from_bytes(name);
        let or_absent = |value: Option<Value>| value.unwrap_or(Value::Absent);
        Reading::of(match kind {
            QueryKind::Content => return self.content(file, fs::metadata(file)),
            QueryKind::Presence | QueryKind::Vacancy => {
                or_absent(file.symlink_metadata().ok().map(|_| Value::of("")))
            }
            QueryKind::Date => {
                or_absent(Stamp::of(file).ok().map(|stamp| Value::of(stamp.modified.to_le_bytes())))
            }
            QueryKind::Mode => or_absent(
                fs::metadata(file).ok().map(|it| Value::of((it.mode() & 0o7777).to_le_bytes())),
            ),
            QueryKind::Link => {
                or_absent(fs::read_link(file).ok().map(|text| Value::of(path::to_bytes(&text))))
            }
            QueryKind::Sameness => or_absent(sameness(name)),
            QueryKind::FileType => {
                or_absent(fs::metadata(file).ok().map(|it| Value::of([u8::from(it.is_dir())])))
            }
            QueryKind::Identity => {
                let identity = fs::metadata(file).ok().map(|it| Identity::of(&it));
                or_absent(identity.map(|it| Value::of(it.fingerprint().to_le_bytes())))
            }
            QueryKind::Program => {
                or_absent(self.find_program(name).map(|it| Value::of(path::to_bytes(&it))))
            }
            QueryKind::Year => Value::of(time::UtcDateTime::now().year().to_le_bytes()),
            QueryKind::Today => hone_os::local_date(&self.environment, Stamp::now())
                .map_or(Value::Unknown, Value::of),
            QueryKind::Listing => or_absent(names_in(file).map(listing)),
            QueryKind::Search if name.starts_with(b"/") => or_absent(real_path(file)),
            QueryKind::Search => or_absent(self.search(name)),
            QueryKind::Library => self.library(name),
            QueryKind::Ambient if name.is_empty() => {
                Value::of(bstr::join("=", ambient_variables(&self.environment)))
            }
            QueryKind::Variable if name == b"LD_PRELOAD" => {
                or_absent(self.environment.variable(name).and_then(preloaded))
            }
            QueryKind::Variable | QueryKind::Ambient => {
                or_absent(self.environment.variable(name).map(Value::of))
            }
            QueryKind::Place => Value::of(
                [self.directory(), b"\0", self.checkout.as_deref().unwrap_or_default()].concat(),
            ),
            QueryKind::Host => Value::of(hone_os::host_name()),
            QueryKind::Origin => Value::of(""),
            QueryKind::Processor => *self
                .processor
                .get_or_init(|| machine::processor().map_or(Value::Unknown, Value::of)),
            QueryKind::Setting => {
                let setting = self.settings.iter().find(|setting| setting.0.as_bytes() == name);
                Value::of(setting.map_or("", |setting| &setting.1))
            }
        })
    }

    /// A fingerprint for the next time if the query still has `value`, and `None` if it is not.
    pub fn recheck(
        &self,
        kind: QueryKind,
        name: &[u8],
        value: Value,
        fingerprint: u64,
        directories: &mut Directories,
    ) -> Option<u64> {
        let file = path::from_bytes(name);
        let reading = match (kind, value) {
            (_, Value::Unknown) => return None,
            // Failed look-ups are many, but an unchanged directory vouches for all that fell in it.
            (QueryKind::Content, Value::Absent) => {
                let Some(parent) = directories.fingerprint(path::split(name).0.unwrap_or(b"."))
                else {
                    return Some(fingerprint);
                };
                // A dangling link can gain a target with no change to the link's directory.
                match (fingerprint != 0 && parent == fingerprint)
                    || is_missing(file.symlink_metadata())
                {
                    true => return Some(parent),
                    false => self.read(kind, name),
                }
            }
            (QueryKind::Content, _) if let Some(digest) = value.file_digest() => {
                match fs::metadata(file) {
                    Ok(metadata) if Identity::of(&metadata).fingerprint() == fingerprint => {
                        if metadata.len() >= WORTH_REMEMBERING {
                            self.digests.vouch(fingerprint, digest);
                        }
                        return Some(fingerprint);
                    }
                    metadata => self.content(file, metadata),
                }
            }
            _ => self.read(kind, name),
        };
        (reading.value == value).then(|| reading.fingerprint())
    }

    /// Takes `digest` for that of an output which nothing is writing any longer.
    pub fn vouch(&self, metadata: &Metadata, digest: Digest) -> Reading {
        let stamp = Stamp::from(metadata);
        // `let_outputs_settle` will not wait out a clock that counts whole seconds.
        let vouches = stamp.unsettled_for(Stamp::now()) < Duration::from_millis(50);
        if vouches {
            self.digests.vouch(Identity::of(metadata).fingerprint(), digest);
            self.freshest.fetch_max(stamp.changed, Ordering::Relaxed);
        }
        file_reading(metadata, digest, vouches)
    }

    /// Waits until a write to any output would change its stamp. For a command that may write anything.
    pub fn let_outputs_settle(&self) {
        hone_os::wait_for_later_stamps(self.freshest.load(Ordering::Relaxed));
    }

    fn content(&self, file: &Path, metadata: io::Result<Metadata>) -> Reading {
        let found = metadata.and_then(|metadata| match metadata {
            _ if metadata.is_dir() => Ok(Reading::of(Value::Directory)),
            _ if !metadata.is_file() => Ok(Reading::of(Value::Unknown)),
            _ => {
                let (digest, vouches) = self.digests.given(file, &metadata)?;
                Ok(file_reading(&metadata, digest, vouches))
            }
        });
        found.unwrap_or_else(|error| {
            Reading::of(match error.raw_os_error() {
                Some(libc::ENOTDIR)
                    if let Some(DeferredOutput(blob)) = DeferredOutput::at(file) =>
                {
                    Value::File(blob.digest)
                }
                Some(libc::ENOENT | libc::ENOTDIR) => Value::Absent,
                // The command got the same error.
                Some(code @ (libc::EACCES | libc::ELOOP | libc::ENAMETOOLONG)) => {
                    Value::of(code.to_le_bytes())
                }
                _ => Value::Unknown,
            })
        })
    }

    fn find_program(&self, name: &[u8]) -> Option<PathBuf> {
        let is_program =
            |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
        let mut files =
            self.search_path().iter().map(|it| path::from_bytes(it).join(path::from_bytes(name)));
        if name.contains(&b'/') {
            Some(path::from_bytes(name).into()).filter(is_program)
        } else {
            files.find(is_program)
        }
    }

    fn search(&self, name: &[u8]) -> Option<Value> {
        let found = self.find_program(name)?;
        // An interpreter finds its modules beside the link that started it, as in a virtualenv.
        let (real, beside) = (found.canonicalize().ok()?, found.parent()?.canonicalize().ok()?);
        match real.parent() == Some(&beside) {
            true => Some(Value::of(path::to_bytes(&real))),
            false => Some(Value::of([path::to_bytes(&real), path::to_bytes(&beside)].join(&0))),
        }
    }

    fn library(&self, name: &[u8]) -> Value {
        let list = self.environment.variable("LD_LIBRARY_PATH").unwrap_or_default();
        let directories = list.split(|byte| b":;".contains(byte)).filter(|_| !list.is_empty());
        let mut files = directories.map(|it| path::from_bytes(it).join(path::from_bytes(name)));
        let cached = || self.cached_library(name).map(Value::Bytes);
        files.find_map(|file| real_path(&file)).or_else(cached).unwrap_or(Value::Absent)
    }

    fn cached_library(&self, name: &[u8]) -> Option<Digest> {
        let named = self.libraries.get_or_init(LoaderCache::read).paths_of(name).into_iter();
        named.fold(None, |digest: Option<Digest>, file| {
            Some(KeyBuilder::new("library").with(digest.unwrap_or_default()).with(file).finish())
        })
    }
}

impl FactSource for FactReader {
    fn fact(&self, kind: QueryKind, name: &[u8]) -> Fact {
        let reading = self.read(kind, name);
        reading.to_fact(Query::new(kind, name))
    }

    fn all_hold(&self, facts: &[Fact]) -> bool {
        let directories = &mut Directories::default();
        facts.iter().all(|Fact { query, value, fingerprint }| {
            self.recheck(query.kind, &query.name, *value, *fingerprint, directories).is_some()
        })
    }

    fn environment(&self) -> &Environment {
        &self.environment
    }
}

impl Directories {
    /// The directory's fingerprint: `None` if it is missing, and zero if it is too fresh to have one.
    pub fn look_at(directory: &[u8]) -> Option<u64> {
        let (now, metadata) = (Stamp::now(), fs::metadata(path::from_bytes(directory)));
        match metadata {
            Ok(metadata) if Stamp::from(&metadata).is_settled(now) => {
                Some(Identity::of(&metadata).fingerprint())
            }
            metadata => (!is_missing(metadata)).then_some(0),
        }
    }

    /// What [`Self::look_at`] gave the first time.
    pub fn fingerprint(&mut self, directory: &[u8]) -> Option<u64> {
        if let Some(&known) = self.0.get(directory) {
            return known;
        }
        *self.0.entry(directory.to_vec()).or_insert(Self::look_at(directory))
    }
}

/// The names of the variables that are set, less the volatile ones.
pub fn ambient_variables(environment: &Environment) -> Vec<&Vec<u8>> {
    environment.variables.keys().filter(|name| !hone_base::is_volatile(name)).collect()
}

fn file_reading(metadata: &Metadata, digest: Digest, vouches: bool) -> Reading {
    let runs = metadata.mode() & 0o100 != 0;
    Reading {
        value: if runs { Value::Executable(digest) } else { Value::File(digest) },
        stamp: Identity::of(metadata).fingerprint(),
        vouches,
        changed: Stamp::from(metadata).changed,
    }
}

/// Packages are installed under fakeroot, which changes no output and must rebuild none.
fn preloaded(list: &[u8]) -> Option<Value> {
    let names = list.split(|byte| b": ".contains(byte));
    let names: Vec<_> =
        names.filter(|it| !it.is_empty() && !it.contains_str("libfakeroot")).collect();
    (!names.is_empty()).then(|| Value::of(names.join(&b':')))
}

fn real_path(file: &Path) -> Option<Value> {
    Some(Value::of(path::to_bytes(&file.canonicalize().ok()?)))
}

/// Clang goes by the inode. GCC takes two files with one content and one date for the same.
fn sameness(pair: &[u8]) -> Option<Value> {
    let (one, other) = pair.split_once_str("\0")?;
    let [one, other] = [one, other].map(|it| fs::metadata(path::from_bytes(it)).ok());
    let (one, other) = (one?, other?);
    let is_one_inode = (one.dev(), one.ino()) == (other.dev(), other.ino());
    Some(Value::of([is_one_inode, one.mtime() == other.mtime()].map(u8::from)))
}

pub fn is_missing(metadata: io::Result<Metadata>) -> bool {
    metadata.is_err_and(|error| matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR)))
}
