//! Facts: what some work found out about the machine. Its result stands for as long as they hold.

use hone_base::{Digest, Environment};
use serde::{Deserialize, Serialize};

/// A query and the value that it had.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fact {
    pub query: Query,
    pub value: Value,
    /// A checksum of the file's inode and stamp, or zero. While it stays the same, the file need
    /// not be read to know that the fact holds.
    pub fingerprint: u64,
}

/// Gives facts as they are now. Front ends get one from the program.
pub trait FactSource: Send + Sync {
    fn fact(&self, kind: QueryKind, name: &[u8]) -> Fact;

    fn all_hold(&self, facts: &[Fact]) -> bool;

    fn environment(&self) -> &Environment;
}

/// What is asked about a name. The order is stored, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum QueryKind {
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
    /// Whether a path leads to a directory, to another file or to nothing.
    FileType,
    /// The inode, size and times of a file that is not worth reading.
    Identity,
    /// The path that a program's name leads to, as `PATH` spells it.
    Program,
    /// The name of this machine.
    Host,
    /// The date in this time zone. Like `Ambient`, it counts only for a hit in the store.
    Today,
}

impl QueryKind {
    pub fn names_a_path(self) -> bool {
        use QueryKind::*;
        matches!(
            self,
            Content
                | Presence
                | Date
                | Link
                | Listing
                | Search
                | Vacancy
                | Mode
                | Sameness
                | FileType
                | Identity
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Query {
    pub kind: QueryKind,
    pub name: Vec<u8>,
}

/// The answer to a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Value {
    Absent,
    Directory,
    File(Digest),
    Executable(Digest),
    /// The digest of any other answer.
    Bytes(Digest),
    /// Something that changed while it was used, or has no fixed content. It never holds.
    Unknown,
}

impl Fact {
    pub fn new(query: Query, value: Value) -> Self {
        Self { query, value, fingerprint: 0 }
    }
}

impl Query {
    pub fn new(kind: QueryKind, name: impl AsRef<[u8]>) -> Self {
        Self { kind, name: name.as_ref().to_vec() }
    }

    /// Marks a result that must not be relocated.
    pub fn immovable() -> Self {
        Self::new(QueryKind::Origin, "")
    }

    /// Says that the answer is now `now`. `was_absent` is all that need be known of the old one.
    pub fn describe_change(&self, was_absent: bool, now: Value) -> String {
        let name = String::from_utf8_lossy(&self.name);
        let gone = now == Value::Absent;
        match self.kind {
            QueryKind::FileType | QueryKind::Identity => format!("{name} changed"),
            QueryKind::Content | QueryKind::Presence if was_absent => {
                format!("{name} now exists, and was looked for in vain before")
            }
            QueryKind::Content | QueryKind::Presence if gone => format!("{name} no longer exists"),
            QueryKind::Content | QueryKind::Presence => format!("the content of {name} changed"),
            QueryKind::Vacancy => format!("{name} is there already, and the command may build on it"),
            QueryKind::Date => format!("the date of {name} changed, and the output records it"),
            QueryKind::Mode => format!("the mode of {name} changed"),
            QueryKind::Sameness => {
                format!("whether {} are one file has changed", name.replace('\0', " and "))
            }
            QueryKind::Year => "the output may hold the year, which has changed".to_owned(),
            QueryKind::Today => "the output holds the date, which has changed".to_owned(),
            QueryKind::Link => format!("the link {name} changed"),
            QueryKind::Listing => format!("the names in the directory {name} changed"),
            QueryKind::Search if name.contains('/') => format!("{name} leads to another program"),
            QueryKind::Search | QueryKind::Program => format!("PATH leads to another {name}"),
            QueryKind::Library => format!("the dynamic loader finds another {name}"),
            QueryKind::Ambient if name.is_empty() => "other variables are set".to_owned(),
            QueryKind::Variable | QueryKind::Ambient => {
                let change = match (was_absent, gone) {
                    (true, _) => "is now set",
                    (_, true) => "is no longer set",
                    _ => "changed",
                };
                format!("the variable {name} {change}")
            }
            QueryKind::Place | QueryKind::Origin => {
                "the result depends on the path of the build directory or the checkout, which differs"
                    .to_owned()
            }
            QueryKind::Host => "the result names the machine, which is another".to_owned(),
            QueryKind::Processor => "the result depends on the processor, which differs".to_owned(),
            QueryKind::Setting => format!("hone's setting for {name} changed"),
        }
    }
}

impl Value {
    pub fn file_digest(self) -> Option<Digest> {
        match self {
            Self::File(digest) | Self::Executable(digest) => Some(digest),
            _ => None,
        }
    }

    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bytes(Digest::of(bytes.as_ref()))
    }

    /// A tag and a digest, for keys and stored records.
    pub fn to_bytes(self) -> [u8; 33] {
        let (tag, digest) = match self {
            Self::Absent => (0, Digest::default()),
            Self::Directory => (1, Digest::default()),
            Self::File(digest) => (2, digest),
            Self::Executable(digest) => (3, digest),
            Self::Bytes(digest) => (4, digest),
            Self::Unknown => (5, Digest::default()),
        };
        let mut bytes = [tag; 33];
        bytes[1..].copy_from_slice(&digest.0);
        bytes
    }
}
