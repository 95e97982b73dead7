//! The action cache on disk. What a traced command reads is known only once it has run, so a key
//! leads to several entries, and the entry whose facts still hold is the result.

use crate::Store;
use crate::blobs::NewFile;
use crate::store::Table;
use hone_base::{Digest, KeyBuilder, Mapping, checksum, path, publish_link};
use hone_graph::{Fact, Query, QueryKind, Value};
use hone_os::umask;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

/// Enough for a source that is built on many branches, each with headers of its own.
const MAX_ENTRIES: usize = 16;
/// Small outputs, such as depfiles, go in the entry: creating a file costs more than they do.
const LARGEST_INLINE: u64 = 16 << 10;
const INLINE_BUDGET: u64 = 64 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct CacheEntry {
    /// Each with the [`short_hash`] of its value.
    pub queries: Vec<(Query, u32)>,
    /// Stands for the queries and their whole values.
    pub id: Digest,
    pub outputs: Vec<Output>,
    pub diagnostics: Vec<u8>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Output {
    pub path: Vec<u8>,
    pub content: Content,
    inline: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    File(Digest, Mode),
    Link(Vec<u8>),
    Directory,
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    /// The default mode, under the umask at the time of restoring.
    Plain,
    Executable,
    Exactly(u32),
}

/// What a key was made from.
#[derive(Default, Serialize, Deserialize)]
pub struct Description {
    pub command: Vec<u8>,
    /// The declared inputs, each with the [`short_hash`] of its content.
    pub inputs: Vec<(Vec<u8>, u32)>,
}

/// Enough of a value to reject an entry and say why, but too short to accept one.
pub fn short_hash(value: Value) -> u32 {
    checksum(&value.to_bytes()) as u32
}

impl CacheEntry {
    pub fn new(facts: &[Fact], outputs: Vec<Output>, diagnostics: Vec<u8>) -> Self {
        let queries =
            facts.iter().map(|fact| (fact.query.clone(), short_hash(fact.value))).collect();
        let id = Self::id_of(facts.iter().map(|fact| (&fact.query, fact.value)));
        Self { queries, id, outputs, diagnostics }
    }

    pub fn id_of<'a>(facts: impl Iterator<Item = (&'a Query, Value)>) -> Digest {
        let add = |key: KeyBuilder, (query, value): (&Query, Value)| {
            key.with([query.kind as u8]).with(&query.name).with(value.to_bytes())
        };
        facts.fold(KeyBuilder::new("facts"), add).finish()
    }

    /// Whether its facts would let a stranger test guesses at a variable that is not `is_public`.
    pub fn reveals_variable(&self, is_public: &dyn Fn(&[u8]) -> bool) -> bool {
        self.queries.iter().any(|(query, answer)| {
            matches!(query.kind, QueryKind::Variable | QueryKind::Ambient)
                && *answer != short_hash(Value::Absent)
                && !is_public(&query.name)
        })
    }

    /// The path and digest of each output that is a file.
    pub fn files(&self) -> impl Iterator<Item = (Vec<u8>, Digest)> {
        self.outputs.iter().filter_map(|output| match output.content {
            Content::File(digest, _) => Some((output.path.clone(), digest)),
            _ => None,
        })
    }

    pub(crate) fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.outputs.iter().filter_map(|output| match output.content {
            Content::File(digest, _) if output.inline.is_none() => Some(digest),
            _ => None,
        })
    }
}

impl Output {
    pub fn new(path: Vec<u8>, content: Content) -> Self {
        Self { path, content, inline: None }
    }

    /// The content of a small file that has been kept.
    pub fn inline(&self) -> Option<&[u8]> {
        self.inline.as_deref()
    }

    /// A plain file, as it is now.
    pub fn of_file(file: &std::path::Path) -> io::Result<Self> {
        let content = Content::File(Digest::of_file(file)?, Mode::Plain);
        Ok(Self::new(path::to_bytes(file).into(), content))
    }
}

impl Mode {
    pub fn of(metadata: &Metadata) -> Self {
        match metadata.mode() & 0o777 {
            mode if mode == 0o666 & !umask() => Self::Plain,
            mode if mode == 0o777 & !umask() => Self::Executable,
            mode => Self::Exactly(mode),
        }
    }
}

impl Store {
    /// The newest first.
    pub fn entries(&self, key: Digest) -> Vec<CacheEntry> {
        self.read(Table::Commands, key).unwrap_or_default()
    }

    /// Takes the outputs' contents from their paths.
    pub fn keep(&self, key: Digest, mut entry: CacheEntry) -> io::Result<()> {
        self.keep_outputs(&mut entry)?;
        self.add_entry(key, entry)
    }

    /// The first half of [`Self::keep`].
    pub fn keep_outputs(&self, entry: &mut CacheEntry) -> io::Result<()> {
        let files = entry.outputs.iter().filter(|it| matches!(it.content, Content::File(..)));
        crate::eviction::check_room_for(self, files.map(|it| path::from_bytes(&it.path)))?;
        let mut budget = INLINE_BUDGET;
        for output in &mut entry.outputs {
            let Content::File(digest, _) = output.content else { continue };
            let file = path::from_bytes(&output.path);
            match fs::metadata(file)?.len() {
                size if size <= LARGEST_INLINE.min(budget) => {
                    budget -= size;
                    output.inline = Some(fs::read(file)?);
                }
                _ => self.keep_blob(file, digest)?,
            }
        }
        Ok(())
    }

    /// Two processes that do this at once may lose one of their entries, which is only a miss.
    pub fn add_entry(&self, key: Digest, entry: CacheEntry) -> io::Result<()> {
        let mut entries = self.entries(key);
        entries.retain(|other| other.id != entry.id);
        entries.truncate(MAX_ENTRIES - 1);
        entries.insert(0, entry);
        self.write(Table::Commands, key, &entries)
    }

    /// No output is replaced until all have been read and checked.
    pub fn restore(&self, key: Digest, entry: &CacheEntry) -> io::Result<()> {
        let mut files = Vec::new();
        for output in &entry.outputs {
            let Content::File(digest, mode) = output.content else { continue };
            let mut new_file = NewFile::with_mode(path::from_bytes(&output.path), mode)?;
            match &output.inline {
                Some(bytes) if Digest::of(bytes) == digest => new_file.file.write_all(bytes)?,
                Some(_) => return Err(io::ErrorKind::InvalidData.into()),
                None => self.copy_blob(digest, &mut new_file.file)?,
            }
            files.push(new_file.close_as(mode));
        }
        files.into_iter().try_for_each(|file| file.commit())?;
        for output in &entry.outputs {
            let file = path::from_bytes(&output.path);
            match &output.content {
                Content::File(..) => {}
                Content::Directory => fs::create_dir_all(file)?,
                Content::Link(target) => publish_link(file, path::from_bytes(target))?,
                Content::Removed => hone_base::remove_entry(file)?,
            }
        }
        self.note_use(Table::Commands, key);
        Ok(())
    }

    /// What `judge` says of the bytes of a stored output. Restoring it checks them.
    pub fn inspect(&self, output: &Output, judge: &dyn Fn(&[u8]) -> bool) -> io::Result<bool> {
        match (&output.inline, &output.content) {
            (Some(bytes), _) => Ok(judge(bytes)),
            (None, &Content::File(digest, _)) => {
                Ok(judge(&Mapping::whole(&fs::File::open(self.path(Table::Blobs, digest))?)?))
            }
            _ => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    /// The bytes of a stored output, if they are sound.
    pub fn bytes_of(&self, output: &Output) -> Option<Vec<u8>> {
        let Content::File(digest, _) = output.content else { return None };
        let bytes =
            output.inline.clone().or_else(|| fs::read(self.path(Table::Blobs, digest)).ok());
        bytes.filter(|it| Digest::of(it) == digest)
    }

    /// Whether `mark` has been called with this key.
    pub fn is_marked(&self, key: Digest) -> bool {
        self.open().is_ok() && self.note_use(Table::Marks, key)
    }

    /// What was posted under this key, unless that was before `since`.
    pub fn notice<T: DeserializeOwned>(&self, key: Digest, since: SystemTime) -> Option<T> {
        let (posted, notice): (SystemTime, T) = self.read(Table::Marks, key)?;
        (posted >= since).then_some(notice)
    }

    /// For other processes that run at the same time.
    pub fn post_notice(&self, key: Digest, notice: &impl Serialize) -> io::Result<()> {
        self.write(Table::Marks, key, &(SystemTime::now(), notice))
    }

    pub fn mark(&self, key: Digest) -> io::Result<()> {
        self.write(Table::Marks, key, &())
    }

    /// The command that was last kept for an output of this name, in any project.
    pub fn latest(&self, output: &[u8]) -> Option<Description> {
        self.read(Table::Latest, Digest::of(output))
    }

    pub fn keep_latest(&self, output: &[u8], description: &Description) -> io::Result<()> {
        self.write(Table::Latest, Digest::of(output), description)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_is_a_miss_and_keeping_again_mends_it() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::new(&directory.path().join("store"), crate::DEFAULT_LIMIT);
        let (key, file, code) = (Digest::of(b"key"), directory.path().join("out"), [7; 20_000]);
        let restore = || {
            let entry = store.entries(key).pop()?;
            store.restore(key, &entry).ok().map(|()| entry.diagnostics)
        };
        assert_eq!(restore(), None);
        for damaged in
            [store.path(Table::Blobs, Digest::of(&code)), store.path(Table::Commands, key)]
        {
            fs::write(&file, code).unwrap();
            let outputs = vec![Output::of_file(&file).unwrap()];
            store.keep(key, CacheEntry::new(&[], outputs, b"warning".into())).unwrap();
            fs::remove_file(&file).unwrap();
            assert_eq!(restore().unwrap(), b"warning");
            assert_eq!(fs::read(&file).unwrap(), code);

            let mut bytes = fs::read(&damaged).unwrap();
            *bytes.last_mut().unwrap() ^= 1;
            fs::write(&damaged, bytes).unwrap();
            assert_eq!(restore(), None);
        }
    }
}
