//! What the sources of one concrete package are made from.

use crate::checkout::Checkout;
use crate::download::Download;
use crate::git::Repository;
use hone_base::{Digest, KeyBuilder};
use hone_pkg::Resource;

pub struct SourcePlan {
    /// `None` for a bundle, which has no sources.
    pub origin: Option<Origin>,
    pub resources: Vec<(Origin, Resource)>,
    pub patches: Vec<Patch>,
}

pub enum Origin {
    Archive(Download),
    /// A file that is not unpacked.
    File(Download),
    /// A repository, and the commit to check out.
    Git(Repository, String),
    Checkout(Checkout),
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

impl Origin {
    fn identity(&self) -> String {
        match self {
            Self::Archive(it) => format!("archive {}", it.sha256),
            Self::File(it) => format!("file {} {}", it.sha256, it.file_name()),
            Self::Git(it, commit) => format!("git {commit} {}", it.has_submodules),
            // Its content is the revision of the package.
            Self::Checkout(it) => format!("checkout {:?}", it.directory),
        }
    }
}

impl SourcePlan {
    pub fn checkout(&self) -> Option<&Checkout> {
        match &self.origin {
            Some(Origin::Checkout(it)) => Some(it),
            _ => None,
        }
    }

    /// Covers the content of the sources, and not their URLs.
    pub fn digest(&self) -> Digest {
        let own = KeyBuilder::new("order")
            .with(self.origin.as_ref().map(Origin::identity).unwrap_or_default());
        let start = self.resources.iter().fold(own, |key, (origin, it)| {
            let key = key.with(origin.identity()).with(&it.destination);
            let key = key.with((it.placement.len() as u64).to_le_bytes());
            it.placement.iter().fold(key, |key, (from, to)| key.with(from).with(to))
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
