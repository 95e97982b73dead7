//! The result of work that is no action of a build, kept in a file with the facts that it rests on.

use crate::{Fact, FactSource};
use hone_base::{Digest, Error, OrCannot, publish, sealed, unsealed};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::path::Path;

const VERSION: &[u8] = b"hone memo 1\n";

#[derive(Serialize, Deserialize)]
pub struct Memo<T> {
    /// Stands for all that was known of the work before it ran.
    pub key: Digest,
    pub facts: Vec<Fact>,
    pub value: T,
}

impl<T: Serialize + DeserializeOwned> Memo<T> {
    /// `None` if the file is missing, damaged or of another version.
    pub fn load(file: &Path) -> Option<Self> {
        postcard::from_bytes(unsealed(&std::fs::read(file).ok()?)?.strip_prefix(VERSION)?).ok()
    }

    pub fn holds(&self, key: Digest, source: &dyn FactSource) -> bool {
        self.key == key && source.all_hold(&self.facts)
    }

    pub fn save(&self, file: &Path) -> Result<(), Error> {
        let bytes = postcard::to_extend(self, VERSION.to_vec()).map_err(Error::bug)?;
        publish(file, &sealed(bytes)).or_cannot("write", file)
    }
}
