//! Facts: what a command found out about the world. Its result stands for as long as they do.

use crate::Digest;
use serde::{Deserialize, Serialize};

/// What is asked about a name. The order is stored, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Aspect {
    /// What is at a path, through any links.
    Content,
    /// Only whether anything is.
    Presence,
    Date,
    /// The text of a symbolic link.
    Link,
    /// The names in a directory.
    Listing,
    /// The real file behind a program's path or name. The rest of `PATH` may change freely.
    Search,
    /// Where `LD_LIBRARY_PATH` and the dynamic loader's cache lead for a library. The rest of them
    /// may change freely.
    Library,
    Variable,
    /// A variable that counts for a hit in the store, and never makes an action out of date.
    /// With no name, the set of variables.
    Ambient,
    /// The paths of the build directory and the checkout.
    Place,
    Processor,
    /// One of hone's own settings. The store never holds these.
    Setting,
    /// As `Presence`, for a file that the command goes on to make. Like `Ambient`, it counts only
    /// for a hit in the store.
    Vacancy,
    /// One of the [`Places`](crate::Places) that the command named. It always holds, and tells a
    /// result of this checkout from one that has to be relocated.
    Origin,
    /// The permissions of what is at a path.
    Mode,
    /// Whether two paths, with a null byte between them, are one file to `#pragma once`.
    Sameness,
    /// The current year, in UTC.
    Year,
}

impl Aspect {
    pub fn names_a_path(self) -> bool {
        use Aspect::*;
        matches!(
            self,
            Content | Presence | Date | Link | Listing | Search | Vacancy | Mode | Sameness
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Probe {
    pub aspect: Aspect,
    pub name: Vec<u8>,
}

/// The answer to a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Seen {
    Absent,
    Directory,
    File(Digest),
    Executable(Digest),
    Value(Digest),
    /// Something that changed while it was used, or has no fixed content. It never holds.
    Unknown,
}

impl Probe {
    pub fn new(aspect: Aspect, name: impl AsRef<[u8]>) -> Self {
        Self { aspect, name: name.as_ref().to_vec() }
    }

    /// Marks a result that must not be relocated.
    pub fn immovable() -> Self {
        Self::new(Aspect::Origin, "")
    }

    /// Says that the answer is now `now`. `was_absent` is all that need be known of the old one.
    pub fn describe_change(&self, was_absent: bool, now: Seen) -> String {
        let name = String::from_utf8_lossy(&self.name);
        let gone = now == Seen::Absent;
        match self.aspect {
            Aspect::Content | Aspect::Presence if was_absent => {
                format!("{name} now exists, and was looked for in vain before")
            }
            Aspect::Content | Aspect::Presence if gone => format!("{name} no longer exists"),
            Aspect::Content | Aspect::Presence => format!("the content of {name} changed"),
            Aspect::Vacancy => format!("{name} is there already, and the command may build on it"),
            Aspect::Date => format!("the date of {name} changed, and the output records it"),
            Aspect::Mode => format!("the mode of {name} changed"),
            Aspect::Sameness => {
                format!("whether {} are one file has changed", name.replace('\0', " and "))
            }
            Aspect::Year => "the output may hold the year, which has changed".to_owned(),
            Aspect::Link => format!("the link {name} changed"),
            Aspect::Listing => format!("the names in the directory {name} changed"),
            Aspect::Search if name.contains('/') => format!("{name} leads to another program"),
            Aspect::Search => format!("PATH leads to another {name}"),
            Aspect::Library => format!("the dynamic loader finds another {name}"),
            Aspect::Ambient if name.is_empty() => "other variables are set".to_owned(),
            Aspect::Variable | Aspect::Ambient => {
                let change = match (was_absent, gone) {
                    (true, _) => "is now set",
                    (_, true) => "is no longer set",
                    _ => "changed",
                };
                format!("the variable {name} {change}")
            }
            Aspect::Place | Aspect::Origin => {
                "the result depends on the path of the build directory or the checkout, which differs"
                    .to_owned()
            }
            Aspect::Processor => "the result depends on the processor, which differs".to_owned(),
            Aspect::Setting => format!("hone's setting for {name} changed"),
        }
    }
}

impl Seen {
    pub fn file_digest(self) -> Option<Digest> {
        match self {
            Self::File(digest) | Self::Executable(digest) => Some(digest),
            _ => None,
        }
    }

    pub fn value(bytes: impl AsRef<[u8]>) -> Self {
        Self::Value(Digest::of(bytes.as_ref()))
    }

    /// A tag and a digest, for keys and stored records.
    pub fn to_bytes(self) -> [u8; 33] {
        let (tag, digest) = match self {
            Self::Absent => (0, Digest::default()),
            Self::Directory => (1, Digest::default()),
            Self::File(digest) => (2, digest),
            Self::Executable(digest) => (3, digest),
            Self::Value(digest) => (4, digest),
            Self::Unknown => (5, Digest::default()),
        };
        let mut bytes = [tag; 33];
        bytes[1..].copy_from_slice(&digest.0);
        bytes
    }
}
