//! What the sources of one concrete package are made from.

use crate::download::Download;
use crate::git::Repository;
use hone_graph::{Digest, KeyBuilder};

pub struct Order {
    /// A package that only gathers others has none.
    pub origin: Option<Origin>,
    pub patches: Vec<Patch>,
}

pub enum Origin {
    Archive(Download),
    /// It is used as it is.
    File(Download),
    /// With the commit.
    Git(Repository, String),
}

pub struct Patch {
    pub name: String,
    pub content: PatchContent,
    pub level: u32,
    pub directory: String,
    pub is_reversed: bool,
}

pub enum PatchContent {
    Text(Vec<u8>),
    Download(Download),
}

impl Order {
    /// Of what is built, and not of where it came from.
    pub fn digest(&self) -> Digest {
        let start = KeyBuilder::new("order").with(match &self.origin {
            None => String::new(),
            Some(Origin::Archive(it)) => format!("archive {}", it.sha256),
            Some(Origin::File(it)) => format!("file {} {}", it.sha256, it.file_name()),
            Some(Origin::Git(it, commit)) => format!("git {commit} {}", it.has_submodules),
        });
        let with_patches = self.patches.iter().fold(start, |key, patch| {
            let content = match &patch.content {
                PatchContent::Text(text) => Digest::of(text),
                PatchContent::Download(it) => it.sha256,
            };
            key.with(format!("{content} {} {} {}", patch.level, patch.is_reversed, patch.directory))
        });
        with_patches.finish()
    }
}
