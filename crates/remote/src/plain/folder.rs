//! A plain cache in a folder, which several users and machines may share.

use super::objects::Refusal;
use crate::link::Outlook;
use crate::wire::LARGEST_RECORD;
use bytes::Bytes;
use hone_base::{publish_with, strerror};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// An object's date is when it was last used, to within this.
const AGE_TO_RENEW: Duration = Duration::from_secs(600);

pub struct Folder {
    root: PathBuf,
    is_read_only: bool,
}

impl Folder {
    pub fn new(root: PathBuf, is_read_only: bool) -> Self {
        Self { root, is_read_only }
    }

    pub fn get(&self, name: &str) -> Result<Option<Bytes>, Refusal> {
        let path = self.root.join(name);
        let read = || {
            let (file, mut bytes) = (File::open(&path)?, Vec::new());
            if file.metadata()?.modified()?.elapsed().is_ok_and(|it| it > AGE_TO_RENEW) {
                let _ = hone_os::touch(&path);
            }
            file.take(LARGEST_RECORD).read_to_end(&mut bytes).map(|_| bytes.into())
        };
        match read() {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => self.check_place().map(|()| None),
            Err(error) => Err(refusal(&error)),
        }
    }

    /// What is made gets the permissions of the folder itself, whatever the writer's umask, so
    /// that all who may use the folder may use all that is in it.
    pub fn put(&self, name: &str, object: &[u8]) -> Result<(), Refusal> {
        let write = || {
            self.root
                .exists()
                .then_some(())
                .map_or_else(|| make_directory(&self.root, None), Ok)?;
            let (path, mode) = (self.root.join(name), self.root.metadata()?.permissions().mode());
            let is_missing = |it: &&Path| !it.exists();
            let missing: Vec<_> = path.ancestors().skip(1).take_while(is_missing).collect();
            // A sticky directory would keep one user from adding to another's listing.
            missing.iter().rev().try_for_each(|it| make_directory(it, Some(mode & 0o2777)))?;
            publish_with(&path, |file| {
                // Some file systems have no permissions to set.
                let _ = file.set_permissions(Permissions::from_mode(mode & 0o666));
                file.write_all(object)
            })
        };
        write().map_err(|error| refusal(&error))
    }

    /// The folder is made when it is first written. If its parent is missing too, it is likely
    /// to be on a share that is not mounted.
    fn check_place(&self) -> Result<(), Refusal> {
        let needed = if self.is_read_only { Some(&*self.root) } else { self.root.parent() };
        match needed.filter(|it| !it.is_dir()) {
            None => Ok(()),
            Some(missing) => Err(Refusal::new(
                Outlook::Unreachable,
                format!("there is no directory {}", missing.display()),
            )),
        }
    }
}

fn make_directory(path: &Path, mode: Option<u32>) -> io::Result<()> {
    match fs::create_dir(path) {
        Ok(()) => {
            let _ = mode.map(|it| fs::set_permissions(path, Permissions::from_mode(it)));
            Ok(())
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

fn refusal(error: &io::Error) -> Refusal {
    let outlook = match error.kind() {
        // Another machine has replaced the file, or is clearing the folder out.
        ErrorKind::StaleNetworkFileHandle | ErrorKind::NotFound => Outlook::Passing,
        _ => Outlook::Final,
    };
    Refusal::new(outlook, strerror(error))
}
