//! The context of one call to the server.

use super::cluster::Cluster;
use crate::Executor;
use hone_base::Cancel;

/// What one thread needs in order to call the server for one task.
pub struct RemoteCall<'a> {
    pub executor: &'a Executor,
    pub cluster: &'a Cluster,
    pub cancel: &'a Cancel,
}
