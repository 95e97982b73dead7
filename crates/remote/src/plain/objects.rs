//! Gets and puts the objects of a plain cache, whatever its kind.

use super::folder::Folder;
use super::{s3, web};
use crate::link::{Failure, Lane, Link, Outlook, root_cause};
use crate::{Address, RemoteError};
use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use tokio::sync::Semaphore;

/// Each takes a connection. Writes have their own share, so that they never hold a read up.
const READS_AT_ONCE: usize = 64;
const WRITES_AT_ONCE: usize = 32;

pub struct Objects {
    link: Arc<Link>,
    place: Place,
    reads: Semaphore,
    writes: Semaphore,
    has_succeeded: AtomicBool,
    /// The complaint about the first read that was refused, perhaps only because nothing was there.
    first_refusal: OnceLock<String>,
}

enum Place {
    Folder(Arc<Folder>),
    /// With what goes before each name.
    Store(Box<dyn ObjectStore>, String),
}

/// Why one try at a call has failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Refusal {
    pub outlook: Outlook,
    pub cause: String,
    pub hint: Option<String>,
    /// S3 answers so for an object that is missing, unless the caller may list the bucket.
    pub may_be_missing: bool,
}

impl Refusal {
    pub fn new(outlook: Outlook, cause: String) -> Self {
        Self { outlook, cause, hint: None, may_be_missing: false }
    }

    fn within(error: &object_store::Error) -> Self {
        let mut chain = std::iter::successors(Some(error as &dyn Error), |&it| it.source());
        let own = chain.find_map(|it| it.downcast_ref::<Self>()).cloned();
        own.unwrap_or_else(|| Self::new(Outlook::Final, root_cause(error)))
    }
}

impl Failure for Refusal {
    fn outlook(&self) -> Outlook {
        self.outlook
    }

    fn cause(&self) -> String {
        self.cause.clone()
    }

    fn hint(&self, _: &Link) -> Option<String> {
        self.hint.clone()
    }
}

impl Objects {
    pub fn open(link: Arc<Link>) -> Result<Self, String> {
        let place = match &link.settings.address {
            Address::Folder(root) => {
                Place::Folder(Folder::new(root.clone(), link.settings.policy.is_read_only).into())
            }
            Address::S3(bucket, prefix) => Place::Store(s3::open(&link, bucket)?, prefix.clone()),
            _ => Place::Store(web::open(&link)?, String::new()),
        };
        let (reads, writes) = (Semaphore::new(READS_AT_ONCE), Semaphore::new(WRITES_AT_ONCE));
        let (has_succeeded, first_refusal) = Default::default();
        Ok(Self { link, place, reads, writes, has_succeeded, first_refusal })
    }

    /// `None` if it is not there. It has about `size` bytes at most.
    pub async fn get(
        &self,
        lane: Lane,
        name: &str,
        size: u64,
    ) -> Result<Option<Bytes>, RemoteError> {
        let _turn = self.reads.acquire().await;
        match self.link.call(lane, size, |_| self.place.get(name)).await? {
            Ok(found) => {
                self.has_succeeded.store(true, Ordering::Relaxed);
                Ok(found)
            }
            Err(refusal) if refusal.may_be_missing => {
                self.first_refusal.get_or_init(|| self.link.complaint(lane, "", &refusal));
                Ok(None)
            }
            Err(refusal) => Err(self.link.fault(lane, "be read", &refusal)),
        }
    }

    pub async fn put(&self, lane: Lane, name: &str, object: Vec<u8>) -> Result<(), RemoteError> {
        let (_turn, object) = (self.writes.acquire().await, Bytes::from(object));
        let put = |_| self.place.put(name, object.clone());
        let answer = self.link.call(lane, object.len() as u64, put).await?;
        if answer.as_ref().is_err_and(|it| it.outlook == Outlook::Denied) {
            self.warn_if_only_refused();
        }
        answer.map_err(|refusal| self.link.fault(lane, "be written", &refusal))?;
        self.has_succeeded.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub fn warn_if_only_refused(&self) {
        let is_in_doubt = !self.has_succeeded.load(Ordering::Relaxed);
        if let Some(complaint) = self.first_refusal.get().filter(|_| is_in_doubt) {
            let note = "note: without s3:ListBucket, an object that is missing is refused too";
            self.link.warn(format!("{complaint}\n{note}"));
        }
    }
}

impl Place {
    async fn get(&self, name: &str) -> Result<Option<Bytes>, Refusal> {
        match self {
            Self::Folder(folder) => {
                let (folder, name) = (folder.clone(), name.to_owned());
                blocking(move || folder.get(&name)).await
            }
            Self::Store(store, prefix) => {
                match async { store.get(&path(prefix, name)).await?.bytes().await }.await {
                    Ok(bytes) => Ok(Some(bytes)),
                    Err(object_store::Error::NotFound { .. }) => Ok(None),
                    Err(error) => Err(Refusal::within(&error)),
                }
            }
        }
    }

    async fn put(&self, name: &str, object: Bytes) -> Result<(), Refusal> {
        match self {
            Self::Folder(folder) => {
                let (folder, name) = (folder.clone(), name.to_owned());
                blocking(move || folder.put(&name, &object)).await
            }
            Self::Store(store, prefix) => {
                let put = store.put(&path(prefix, name), object.into()).await;
                put.map(drop).map_err(|error| Refusal::within(&error))
            }
        }
    }
}

fn path(prefix: &str, name: &str) -> Path {
    let whole = format!("{prefix}/{name}");
    Path::parse(&whole).unwrap_or_else(|_| whole.into())
}

/// A shared folder may hang, so it is used on a thread that the caller can leave behind.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| Err(Refusal::new(Outlook::Final, error.to_string())))
}
