//! The results of traced commands. What a command reads is known only once it has run, so its key
//! leads to candidates, and the one whose facts still hold is the result.

use crate::Store;
use crate::blobs::Prepared;
use crate::store::Table;
use hone_graph::{
    Aspect, Digest, KeyBuilder, Mapping, Probe, Seen, checksum, path, publish_link, umask,
};
use serde::{Deserialize, Serialize};
use std::fs::{self, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

/// Enough for a source that is built on many branches, each with headers of its own.
const MOST_CANDIDATES: usize = 16;
/// Small outputs, such as depfiles, go in the entry: creating a file costs more than they do.
const LARGEST_INLINE: u64 = 16 << 10;
const INLINE_BUDGET: u64 = 64 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    /// Each with the [`mark`] of its answer.
    pub probes: Vec<(Probe, u32)>,
    /// Stands for the probes and their whole answers.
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
    /// As the umask of the day has it.
    Plain,
    Executable,
    Exactly(u32),
}

/// What a key was made from.
#[derive(Serialize, Deserialize)]
pub struct Description {
    pub command: Vec<u8>,
    /// The declared inputs, each with the [`mark`] of its content.
    pub inputs: Vec<(Vec<u8>, u32)>,
}

/// Enough of an answer to turn a candidate down and say why, and too little to accept one.
pub fn mark(seen: Seen) -> u32 {
    checksum(&seen.to_bytes()) as u32
}

impl Candidate {
    pub fn id_of<'a>(facts: impl Iterator<Item = (&'a Probe, Seen)>) -> Digest {
        let add = |key: KeyBuilder, (probe, seen): (&Probe, Seen)| {
            key.with([probe.aspect as u8]).with(&probe.name).with(seen.to_bytes())
        };
        facts.fold(KeyBuilder::new("facts"), add).finish()
    }

    /// Whether its facts would let a stranger test guesses at a variable that is not `is_public`.
    pub fn reveals_variable(&self, is_public: &dyn Fn(&[u8]) -> bool) -> bool {
        self.probes.iter().any(|(probe, answer)| {
            matches!(probe.aspect, Aspect::Variable | Aspect::Ambient)
                && *answer != mark(Seen::Absent)
                && !is_public(&probe.name)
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
    pub fn candidates(&self, key: Digest) -> Vec<Candidate> {
        self.read(Table::Commands, key).unwrap_or_default()
    }

    /// Takes the outputs' contents from their paths.
    pub fn keep_candidate(&self, key: Digest, mut candidate: Candidate) -> io::Result<()> {
        let files = candidate.outputs.iter().filter(|it| matches!(it.content, Content::File(..)));
        self.check_room_for(files.map(|it| path::from_bytes(&it.path)))?;
        let mut budget = INLINE_BUDGET;
        for output in &mut candidate.outputs {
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
        self.add_candidate(key, candidate)
    }

    /// Two processes that do this at once may lose one of their candidates, which is only a miss.
    pub(crate) fn add_candidate(&self, key: Digest, candidate: Candidate) -> io::Result<()> {
        let mut candidates = self.candidates(key);
        candidates.retain(|other| other.id != candidate.id);
        candidates.truncate(MOST_CANDIDATES - 1);
        candidates.insert(0, candidate);
        self.write(Table::Commands, key, &candidates)
    }

    /// No output is replaced until all have been read and checked.
    pub fn restore_candidate(&self, key: Digest, candidate: &Candidate) -> io::Result<()> {
        let mut files = Vec::new();
        for output in &candidate.outputs {
            let Content::File(digest, mode) = output.content else { continue };
            let bits = if mode == Mode::Executable { 0o777 } else { 0o666 };
            let mut prepared = Prepared::create(path::from_bytes(&output.path), bits)?;
            match &output.inline {
                Some(bytes) if Digest::of(bytes) == digest => prepared.file.write_all(bytes)?,
                Some(_) => return Err(io::ErrorKind::InvalidData.into()),
                None => self.copy_blob(digest, &mut prepared.file)?,
            }
            if let Mode::Exactly(bits) = mode {
                prepared.file.set_permissions(Permissions::from_mode(bits & 0o777))?;
            }
            files.push(if mode == Mode::Plain {
                prepared.close()
            } else {
                prepared.close_program()
            });
        }
        files.into_iter().try_for_each(|file| file.commit())?;
        for output in &candidate.outputs {
            let file = path::from_bytes(&output.path);
            match &output.content {
                Content::File(..) => {}
                Content::Directory => fs::create_dir_all(file)?,
                Content::Link(target) => publish_link(file, path::from_bytes(target))?,
                Content::Removed if file.symlink_metadata().is_ok() => fs::remove_file(file)?,
                Content::Removed => {}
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

    /// The command that was last kept for an output of this name, in any project.
    pub fn latest(&self, output: &[u8]) -> Option<Description> {
        self.read(Table::Latest, Digest::of(output))
    }

    pub fn keep_latest(&self, output: &[u8], description: &Description) -> io::Result<()> {
        self.write(Table::Latest, Digest::of(output), description)
    }
}
