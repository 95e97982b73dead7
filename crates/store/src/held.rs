//! Results that wait for a verdict, as a test's does until its runner has judged it.

use crate::store::Table;
use crate::{CacheEntry, Content, Output, Store};
use hone_base::{Digest, KeyBuilder};
use hone_graph::Query;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::{fs, io};

#[derive(Serialize, Deserialize)]
pub struct HeldResult {
    pub key: Digest,
    /// The id of an entry that held when the command was run all the same.
    pub doubted: Option<Digest>,
    /// Its outputs are in the store.
    pub entry: Option<CacheEntry>,
    /// The entry's queries and id as a server may have them.
    pub shareable: Option<(Vec<(Query, u32)>, Digest)>,
}

impl Store {
    /// Stands for every entry of a key, in [`Self::set_refuted`].
    pub const ANY_ENTRY: Digest = Digest([0; 32]);

    pub fn hold(&self, ticket: Digest, result: &HeldResult) -> io::Result<()> {
        self.write(Table::Marks, ticket, result)
    }

    pub fn take_held(&self, ticket: Digest) -> Option<HeldResult> {
        let result = self.read(Table::Marks, ticket);
        let _ = fs::remove_file(self.path(Table::Marks, ticket));
        result
    }

    /// Whether the command has failed while the facts of this entry held, and has not passed since.
    pub fn is_refuted(&self, key: Digest, id: Digest) -> bool {
        self.is_marked(refutation(key, id))
    }

    pub fn set_refuted(&self, key: Digest, id: Digest, is_refuted: bool) -> io::Result<()> {
        match is_refuted {
            true => self.mark(refutation(key, id)),
            false => hone_base::remove_entry(&self.path(Table::Marks, refutation(key, id))),
        }
    }

    /// The file that has the content of a stored output, unless that is in its entry.
    pub fn blob_of(&self, output: &Output) -> Option<PathBuf> {
        let Content::File(digest, _) = output.content else { return None };
        output.inline().is_none().then(|| self.path(Table::Blobs, digest))
    }
}

fn refutation(key: Digest, id: Digest) -> Digest {
    KeyBuilder::new("refuted").with(key).with(id).finish()
}
