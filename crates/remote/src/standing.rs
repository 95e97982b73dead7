//! What the processes of one build have learned of a shared cache. Make and test runners start one
//! for each command, and each would otherwise wait for a slow cache, and warn of it, anew.

use crate::link::Link;
use hone_base::{Digest, KeyBuilder, lock};
use hone_store::Store;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// By lane.
    pub debts: [u32; 5],
    pub has_warned: bool,
}

/// Where a standing is kept.
pub struct Noticeboard {
    pub store: Option<Arc<Store>>,
    /// An older notice does not count, nor one of another group. A build is in group 0.
    pub scope: Mutex<(SystemTime, u32)>,
    /// A client with less patience than the others has nothing to tell them.
    pub is_read_only: bool,
    /// The standing as it was last read or written.
    known: Mutex<Standing>,
}

impl Noticeboard {
    pub fn new(store: Option<Arc<Store>>, is_read_only: bool) -> Self {
        Self { store, scope: (SystemTime::now(), 0).into(), is_read_only, known: Mutex::default() }
    }

    /// Takes over what others have learned, and then tells them what is new here.
    pub fn exchange(&self, link: &Link) {
        let Some(store) = &self.store else { return };
        let (mut known, (since, group)) = (lock(&self.known), *lock(&self.scope));
        let key = key(link, group);
        if let Some(posted) = store.notice::<Standing>(key, since).filter(|it| *it != *known) {
            link.adopt(&posted);
            *known = posted;
        }
        let own = link.standing();
        if own != *known && !self.is_read_only {
            *known = own;
            let _ = store.post_notice(key, &own);
        }
    }
}

fn key(link: &Link, group: u32) -> Digest {
    let key = KeyBuilder::new("standing").with(link.settings.address.to_string());
    key.with(group.to_le_bytes()).finish()
}
