//! The copies of bitcode files that the stages work on, shared by all links of a build directory.
//! What has been learnt of a large one is recorded beside it, so that a relink reads only what changed.

use crate::bitcode::{Bitcode, Checksum, Md5, Offers, Unread};
use crate::declined::{About, Staged, decline};
use crate::files::{map, update};
use crate::layout::file_name;
use crate::stand_ins::StandIns;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_graph::{Digest, Stamp, checksum, publish};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// Changes with what is recorded, and with how copies and fingerprints are made.
pub const FORMAT: u32 = 1;
/// A smaller module is read again in less time than a record of it takes to write.
const WORTH_RECORDING: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub triple: String,
    pub producer: Option<u32>,
    pub has_thin_module: bool,
    pub has_regular_module: bool,
    pub has_assembly: bool,
    pub includes_files: bool,
    pub size: usize,
    checksums: Vec<Checksum>,
}

pub struct Module {
    pub file: PathBuf,
    /// Of the copy.
    pub digest: Digest,
    pub facts: Arc<Facts>,
    /// The copy was written in this build, and no link has yet undertaken to read it.
    is_unread: AtomicBool,
    offers: OnceLock<Result<Offers, Unread>>,
}

impl Module {
    /// Whether `offers` has work to do that no earlier build has done. Only one link is told so.
    pub fn claim_reading(&self) -> bool {
        self.is_unread.swap(false, Ordering::Relaxed)
    }

    pub fn offers(&self) -> Result<&Offers, Unread> {
        let read = || {
            let record = Record::beside(&self.file, "offers", self.facts.size, self.digest.0);
            record.load().unwrap_or_else(|| {
                let bytes = map(&self.file).or(Err(Unread::Damaged))?;
                let offers = Bitcode::parse(&bytes).ok_or(Unread::Damaged)?.offers();
                record.save(&offers);
                offers
            })
        };
        self.offers.get_or_init(read).as_ref().map_err(|&unread| unread)
    }
}

/// Bitcode that a link names.
pub struct Original<'a> {
    /// Unique in the link, and the same after any edit and in any checkout.
    pub identity: &'a [u8],
    pub bytes: &'a [u8],
    /// That of the file that holds `bytes`, if it vouches for them.
    pub stamp: Option<Stamp>,
}

/// The modules that this build has met, by their identities.
#[derive(Default)]
pub struct Modules(Mutex<HashMap<Vec<u8>, Met>>);

pub struct Met {
    stamp: Option<Stamp>,
    content: u64,
    facts: Arc<Facts>,
    copies: Vec<Arc<Module>>,
}

impl Modules {
    /// Held while shared files are written, so that two links do not both replace one.
    pub fn lock(&self) -> MutexGuard<'_, HashMap<Vec<u8>, Met>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Without `stand_ins`, the checksums of its sources stay.
    pub fn copy(
        &self,
        original: &Original<'_>,
        directory: &Path,
        stand_ins: Option<&mut StandIns>,
    ) -> Staged<Arc<Module>> {
        let named = |variant: &[u8]| {
            let name = file_name(original.identity, &[original.identity, variant].concat());
            directory.join(name + ".o")
        };
        let (mut all, usual) = (self.lock(), named(b""));
        let (earlier, parsed) = (all.remove(original.identity), OnceCell::new());
        let parse = || match parsed.get_or_init(|| Bitcode::parse(original.bytes)) {
            Some(bitcode) => Ok(bitcode),
            None => damaged(original.identity),
        };
        let met = all
            .entry(original.identity.to_vec())
            .or_insert(meet(original, &parse, earlier, &usual)?);
        let (replaced, variant) = match stand_ins {
            Some(stand_ins) => stand_ins.assign(&met.facts.checksums),
            None => (Vec::new(), vec![0; met.facts.checksums.len().min(1)]),
        };
        let file = if variant.is_empty() { usual } else { named(&variant) };
        if let Some(module) = met.copies.iter().find(|module| module.file == file) {
            return Ok(module.clone());
        }
        let (digest, is_fresh) = write_copy(original, &parse, met.content, &replaced, &file)?;
        let (facts, offers) = (met.facts.clone(), OnceLock::new());
        let module = Arc::new(Module { file, digest, facts, is_unread: is_fresh.into(), offers });
        met.copies.push(module.clone());
        Ok(module)
    }
}

/// Parses the original, if that has not been done.
type Parse<'p> = &'p dyn Fn() -> Staged<&'p Bitcode<'p>>;

fn meet(
    original: &Original<'_>,
    parse: Parse<'_>,
    earlier: Option<Met>,
    copy: &Path,
) -> Staged<Met> {
    let Original { bytes, stamp, .. } = *original;
    let content = match &earlier {
        Some(met) if stamp.is_some() && met.stamp == stamp => met.content,
        _ => checksum(bytes),
    };
    if let Some(met) = earlier.filter(|met| met.content == content) {
        return Ok(Met { stamp, ..met });
    }
    let record = Record::beside(copy, "facts", bytes.len(), content);
    let facts = match record.load() {
        Some(facts) => facts,
        None => {
            let bitcode = parse()?;
            let Some(checksums) = bitcode.checksums() else { return damaged(original.identity) };
            let facts = Facts {
                producer: bitcode.producer,
                has_thin_module: bitcode.has_thin_module(),
                has_regular_module: bitcode.has_regular_module,
                has_assembly: bitcode.has_assembly,
                includes_files: bitcode.includes_files(),
                triple: bitcode.triple.clone(),
                size: bytes.len(),
                checksums,
            };
            record.save(&facts);
            facts
        }
    };
    Ok(Met { stamp, content, facts: Arc::new(facts), copies: Vec::new() })
}

/// Returns the copy's digest, and whether it had to be written.
fn write_copy(
    original: &Original<'_>,
    parse: Parse<'_>,
    content: u64,
    replaced: &[(usize, Md5)],
    file: &Path,
) -> Staged<(Digest, bool)> {
    let record = Record::beside(file, "copy", original.bytes.len(), content);
    if let Some((stamp, digest)) = record.load()
        && Stamp::of(file).ok() == Some(stamp)
    {
        return Ok((digest, false));
    }
    let copy = parse()?.stable_copy(Digest::of(original.identity), replaced);
    let (digest, is_fresh) = (Digest::of(&copy), update(file, &copy)?);
    if record.file.is_some() {
        record.save(&(Stamp::of(file).about(file)?, digest));
    }
    Ok((digest, is_fresh))
}

pub fn damaged<T>(name: &[u8]) -> Staged<T> {
    decline(format!("the bitcode in {} is damaged", name.as_bstr()))
}

/// A value that holds for as long as its subject is the same.
struct Record<Subject> {
    file: Option<PathBuf>,
    subject: Subject,
}

impl<Subject: Serialize + DeserializeOwned + PartialEq> Record<Subject> {
    fn beside(module: &Path, extension: &str, size: usize, subject: Subject) -> Self {
        Self { file: (size >= WORTH_RECORDING).then(|| module.with_extension(extension)), subject }
    }

    fn load<T: DeserializeOwned>(&self) -> Option<T> {
        let bytes = std::fs::read(self.file.as_ref()?).ok()?;
        let (body, sum) = bytes.split_last_chunk()?;
        (checksum(body) == u64::from_le_bytes(*sum)).then_some(())?;
        let ((format, subject), value) = postcard::take_from_bytes::<(u32, Subject)>(body).ok()?;
        (format == FORMAT && subject == self.subject).then(|| postcard::from_bytes(value).ok())?
    }

    fn save<T: Serialize>(&self, value: &T) {
        if let Some(file) = &self.file
            && let Ok(mut bytes) = postcard::to_stdvec(&(FORMAT, &self.subject, value))
        {
            bytes.extend(checksum(&bytes).to_le_bytes());
            // Without the record, the module is only read again.
            let _ = publish(file, &bytes);
        }
    }
}
