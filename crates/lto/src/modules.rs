//! The copies of bitcode files that the stages work on, shared by all links of a build directory.
//! What has been learnt of a large one is recorded beside it, so that a relink reads only what changed.

use crate::bitcode::{self, Bitcode, Checksum, Literal, Mention, Offers, Unread};
use crate::declined::{About, Staged, decline};
use crate::files::{map, update};
use crate::layout::file_name;
use crate::stale;
use crate::stand_ins::StandIns;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_graph::{Digest, Stamp, checksum, publish, sealed, unsealed};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// Changes with what is recorded, and with how copies and fingerprints are made.
pub const FORMAT: u32 = 4;
/// A smaller module is read again in less time than a record of it takes to write.
const WORTH_RECORDING: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub triple: String,
    pub producer: Option<u32>,
    pub has_thin_module: bool,
    pub has_regular_module: bool,
    /// At its top, or in a function.
    pub has_assembly: bool,
    pub names_code_model: bool,
    pub includes_files: bool,
    pub size: usize,
    checksums: Vec<Checksum>,
    literals: Vec<Literal>,
}

pub struct Module {
    pub file: PathBuf,
    /// Of the copy.
    pub digest: Digest,
    pub facts: Arc<Facts>,
    /// What its locals are renamed after when other modules use them.
    pub promotion_number: u64,
    has_labels: bool,
    /// The copy was written in this build, and no link has yet undertaken to read it.
    is_unread: AtomicBool,
    first_offers: OnceLock<(Vec<u64>, Result<Offers, Unread>)>,
    offers: OnceLock<Result<Offers, Unread>>,
}

impl Module {
    /// Those that go by their labels in the copy.
    pub fn literals(&self) -> &[Literal] {
        if self.has_labels { &self.facts.literals } else { &[] }
    }

    /// Whether `offers` has work to do that no earlier build has done. Only one link is told so.
    pub fn claim_reading(&self) -> bool {
        self.is_unread.swap(false, Ordering::Relaxed)
    }

    /// With those of the ids in `wanted`, which is sorted, that the module defines.
    pub fn offers(&self, wanted: &[u64]) -> Result<&Offers, Unread> {
        let read = |wanted: Option<&[u64]>| {
            let bytes = map(&self.file).or(Err(Unread::Damaged))?;
            Ok(Bitcode::parse(&bytes).ok_or(Unread::Damaged)?.offers_of(wanted))
        };
        // With no record to make, only what the first link imports is read, until one asks for more.
        if self.facts.size < WORTH_RECORDING {
            let (ids, offers) =
                self.first_offers.get_or_init(|| (wanted.into(), read(Some(wanted)).flatten()));
            if wanted.iter().all(|id| ids.binary_search(id).is_ok()) {
                return offers.as_ref().map_err(|&unread| unread);
            }
        }
        let all = || {
            let record = Record::beside(&self.file, "offers", self.facts.size, self.digest.0);
            record.load().unwrap_or_else(|| read(None).inspect(|offers| record.save(offers))?)
        };
        self.offers.get_or_init(all).as_ref().map_err(|&unread| unread)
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
    /// It had other content earlier in this build, and some link may still be using a copy of that.
    has_changed: bool,
    facts: Arc<Facts>,
    copies: Vec<Arc<Module>>,
}

impl Modules {
    /// Held while shared files are written, so that two links do not both replace one.
    pub fn lock(&self) -> MutexGuard<'_, HashMap<Vec<u8>, Met>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For copies that have been removed.
    pub fn forget(&self, removed: &HashSet<stale::Id>) {
        let is_kept =
            |copy: &Arc<Module>| stale::id_of(&copy.file).is_none_or(|id| !removed.contains(&id));
        self.lock().values_mut().for_each(|met| met.copies.retain(is_kept));
    }

    /// Without `stand_ins`, the checksums of its sources stay. `wants_labels` says whether its string
    /// literals are to go by their labels.
    pub fn copy(
        &self,
        original: &Original<'_>,
        directory: &Path,
        stand_ins: Option<&mut StandIns>,
        wants_labels: &dyn Fn(&Facts) -> bool,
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
        let (replaced, mut variant) = match stand_ins {
            Some(stand_ins) => stand_ins.assign(&met.facts.checksums),
            None => (Vec::new(), vec![0; met.facts.checksums.len().min(1)]),
        };
        let has_labels = wants_labels(&met.facts);
        let literals = if has_labels { &met.facts.literals[..] } else { &[] };
        variant.extend((literals.len() < met.facts.literals.len()).then_some(1));
        variant.extend(met.has_changed.then(|| met.content.to_le_bytes()).into_iter().flatten());
        let file = if variant.is_empty() { usual } else { named(&variant) };
        if let Some(module) = met.copies.iter().find(|module| module.file == file) {
            return Ok(module.clone());
        }
        let identity = Digest::of(original.identity);
        let make = || Ok(parse()?.stable_copy(identity, &replaced, literals));
        let (digest, is_fresh) = write_copy(original, &make, met.content, &file)?;
        let module = Arc::new(Module {
            file,
            digest,
            facts: met.facts.clone(),
            promotion_number: bitcode::promotion_number(identity),
            has_labels,
            is_unread: is_fresh.into(),
            first_offers: OnceLock::new(),
            offers: OnceLock::new(),
        });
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
    let has_changed = earlier.is_some();
    if let Some(met) = earlier.filter(|met| met.content == content) {
        return Ok(Met { stamp, ..met });
    }
    let record = Record::beside(copy, "facts", bytes.len(), content);
    let facts = match record.load() {
        Some(facts) => facts,
        None => {
            let bitcode = parse()?;
            let Some((checksums, mut literals)) = bitcode.checksums().zip(bitcode.literals())
            else {
                return damaged(original.identity);
            };
            let mentions = bitcode.mentions();
            let has_inline_assembly = mentions.contains(&Mention::InlineAssembly);
            // The name of a string that is an operand may end up as text in the object.
            literals.retain(|_| !(has_inline_assembly && mentions.contains(&Mention::Text)));
            let facts = Facts {
                producer: bitcode.producer,
                has_thin_module: bitcode.has_thin_module(),
                has_regular_module: bitcode.has_regular_module,
                has_assembly: bitcode.has_assembly || has_inline_assembly,
                names_code_model: bitcode.names_code_model(),
                includes_files: mentions.contains(&Mention::File),
                triple: bitcode.triple.clone(),
                size: bytes.len(),
                checksums,
                literals,
            };
            record.save(&facts);
            facts
        }
    };
    Ok(Met { stamp, content, has_changed, facts: Arc::new(facts), copies: Vec::new() })
}

/// Returns the copy's digest, and whether it had to be written.
fn write_copy(
    original: &Original<'_>,
    make: &dyn Fn() -> Staged<Vec<u8>>,
    content: u64,
    file: &Path,
) -> Staged<(Digest, bool)> {
    let record = Record::beside(file, "copy", original.bytes.len(), content);
    if let Some((stamp, digest)) = record.load()
        && Stamp::of(file).ok() == Some(stamp)
    {
        return Ok((digest, false));
    }
    let copy = make()?;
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
        let body = unsealed(&bytes)?;
        let ((format, subject), value) = postcard::take_from_bytes::<(u32, Subject)>(body).ok()?;
        (format == FORMAT && subject == self.subject).then(|| postcard::from_bytes(value).ok())?
    }

    fn save<T: Serialize>(&self, value: &T) {
        if let Some(file) = &self.file
            && let Ok(bytes) = postcard::to_stdvec(&(FORMAT, &self.subject, value))
        {
            // Without the record, the module is only read again.
            let _ = publish(file, &sealed(bytes));
        }
    }
}
