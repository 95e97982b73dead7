//! A server of the Remote Execution API, version 2, that has answered.

mod batches;
mod capabilities;
mod connection;
mod download;
mod execution;
mod results;
mod status;
mod tree;
mod upload;

use crate::client::Background;
use crate::link::{Lane, Link};
use crate::{Blob, Download, RemoteError, RemoteMode};
use capabilities::Capabilities;
use connection::Connection;
use download::Downloads;
use foldhash::HashMap;
use hone_base::{Digest, lock};
use std::sync::{Arc, Mutex};
use tree::Trees;
use upload::{Source, Uploads};

/// The candidates under a key, the newest first, each by its id.
type Listing = Vec<(Digest, Blob)>;

pub struct Server {
    pub capabilities: Capabilities,
    connection: Arc<Connection>,
    uploads: Arc<Uploads>,
    downloads: Downloads,
    trees: Trees,
    /// What look-ups have found under each key, kept so that a new result can be added to it.
    listings: Mutex<HashMap<Digest, Listing>>,
    background: Background,
}

impl Server {
    pub async fn connect(link: Arc<Link>, background: Background) -> Result<Self, RemoteError> {
        let connection = Arc::new(Connection::new(link.clone()).map_err(|it| link.close(it))?);
        let capabilities = Capabilities::ask(&connection).await?;
        if !capabilities.takes_results {
            link.close_updates();
        }
        Ok(Self {
            uploads: Uploads::start(connection.clone(), &capabilities),
            downloads: Downloads::start(connection.clone(), &capabilities),
            trees: Trees::default(),
            listings: Mutex::default(),
            background,
            connection,
            capabilities,
        })
    }

    /// Whether the cache fills all the same, so that there is nothing to warn of.
    pub fn leaves_results_to_workers(&self) -> bool {
        !self.capabilities.takes_results
            && self.capabilities.executes
            && self.connection.link.settings.policy.mode != RemoteMode::Cache
    }

    pub async fn download(&self, download: &Download) -> Result<(), RemoteError> {
        let result = self.downloads.file(download).await;
        match result {
            Ok(()) => self.uploads.note_present([download.blob].into_iter()),
            Err(_) => self.uploads.doubt([download.blob].into_iter()),
        }
        result
    }

    pub async fn keep(&self, blobs: &[Blob]) -> Result<(), RemoteError> {
        self.connection.link.check(Lane::Download)?;
        self.uploads.ensure(blobs.iter().map(|&blob| (blob, Source::Nowhere)).collect()).await
    }

    pub fn forget_look_ups(&self) {
        lock(&self.listings).clear();
    }
}
