//! Reports changes in directories, through inotify.

use foldhash::HashMap;
use hone_base::lock;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// A file has been closed after writing, or renamed into place.
    Saved(PathBuf),
    /// A file has been created, removed or given other attributes. More may follow.
    Unsettled(PathBuf),
    /// A directory has come or gone.
    Directory(PathBuf),
    /// The kernel has dropped events, so anything may have changed.
    Unknown,
}

pub struct DirectoryWatcher {
    queue: OwnedFd,
    directories: Mutex<HashMap<i32, PathBuf>>,
}

impl DirectoryWatcher {
    /// `on_change` is called on a thread that lasts as long as the process.
    pub fn start(on_change: impl Fn(Change) + Send + 'static) -> io::Result<Arc<Self>> {
        let queue = inotify::init(CreateFlags::CLOEXEC).map_err(|it| explain(it, "instances"))?;
        let watcher = Arc::new(Self { queue, directories: Mutex::default() });
        let listener = watcher.clone();
        std::thread::Builder::new().spawn(move || listener.listen(on_change))?;
        Ok(watcher)
    }

    /// Returns whether the directory is newly watched. One that is missing or unreadable is skipped.
    pub fn add(&self, directory: &Path) -> io::Result<bool> {
        let flags = WatchFlags::CLOSE_WRITE
            | WatchFlags::ATTRIB
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::MOVE_SELF
            | WatchFlags::ONLYDIR;
        // Locked first, so that no event finds its directory unnamed.
        let mut directories = self.directories();
        match inotify::add_watch(&self.queue, directory, flags) {
            Ok(id) => Ok(directories.insert(id, directory.into()).is_none_or(|it| it != directory)),
            Err(error @ Errno::NOSPC) => Err(explain(error, "watches")),
            Err(_) => Ok(false),
        }
    }

    fn listen(&self, on_change: impl Fn(Change)) {
        let mut buffer = vec![MaybeUninit::uninit(); 64 << 10];
        let mut events = inotify::Reader::new(&self.queue, &mut buffer);
        loop {
            match events.next() {
                Ok(event) => self.change_for(&event).into_iter().for_each(&on_change),
                Err(Errno::INTR) => {}
                Err(_) => return on_change(Change::Unknown),
            }
        }
    }

    fn change_for(&self, event: &inotify::Event<'_>) -> Option<Change> {
        let (is, mut directories) = (|flags| event.events().intersects(flags), self.directories());
        if is(ReadFlags::QUEUE_OVERFLOW) {
            return Some(Change::Unknown);
        } else if is(ReadFlags::IGNORED) {
            return directories.remove(&event.wd()).map(Change::Directory);
        }
        let directory = directories.get(&event.wd())?;
        if is(ReadFlags::MOVE_SELF) {
            return Some(Change::Directory(directory.clone()));
        }
        let file = directory.join(OsStr::from_bytes(event.file_name()?.to_bytes()));
        Some(match is(ReadFlags::ISDIR) {
            true => Change::Directory((!is(ReadFlags::ATTRIB)).then_some(file)?),
            false if is(ReadFlags::CLOSE_WRITE | ReadFlags::MOVED_TO) => Change::Saved(file),
            false => Change::Unsettled(file),
        })
    }

    fn directories(&self) -> MutexGuard<'_, HashMap<i32, PathBuf>> {
        lock(&self.directories)
    }
}

fn explain(error: Errno, limit: &str) -> io::Error {
    match error {
        Errno::NOSPC | Errno::MFILE => io::Error::other(format!(
            "the kernel allows no more {limit} of inotify\n\
             hint: sudo sysctl fs.inotify.max_user_{limit}=1000000"
        )),
        error => error.into(),
    }
}
