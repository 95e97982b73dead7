//! The copies of bitcode files that the stages work on, shared by all links of a build directory.
//! What has been learnt of a large one is recorded beside it, so that a relink reads only what changed.

use crate::bitcode::{self, Bitcode, Checksum, ExportError, Exports, Literal, Mention};
use crate::declined::{About, Staged, decline};
use crate::files::{map, update};
use crate::layout::file_name;
use crate::placeholders::Placeholders;
use crate::stale;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{Digest, Stamp, checksum, lock, publish, sealed, unsealed};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// Changes with what is recorded, and with how copies and fingerprints are made.
pub const FORMAT: u32 = 5;
/// A smaller module is read again in less time than a record of it takes to write.
const WORTH_RECORDING: usize = 16 << 10;
/// A backend for a module of this size takes about as long as starting it does.
const MAX_MERGED_SIZE: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub triple: String,
    pub producer: Option<u32>,
    pub has_thin_module: bool,
    pub has_regular_module: bool,
    /// It has module-level or inline assembly.
    pub has_assembly: bool,
    pub names_code_model: bool,
    pub includes_files: bool,
    pub size: usize,
    checksums: Vec<Checksum>,
    literals: Vec<Literal>,
}

impl Facts {
    /// Modules with assembly stay apart, because their labels may clash.
    pub fn may_merge(&self) -> bool {
        let is_plain = !self.has_regular_module && !self.has_assembly && !self.includes_files;
        is_plain && self.size < MAX_MERGED_SIZE
    }
}

pub struct Module {
    pub file: PathBuf,
    /// The digest of the copy.
    pub digest: Digest,
    pub facts: Arc<Facts>,
    /// The suffix that its local symbols get when other modules import them.
    pub promotion_number: u64,
    has_labels: bool,
    /// The copy was written in this build, and no link has yet claimed the reading of its exports.
    is_unread: AtomicBool,
    first_exports: OnceLock<(Vec<u64>, Result<Exports, ExportError>)>,
    exports: OnceLock<Result<Exports, ExportError>>,
}

impl Module {
    /// The string literals that the copy names by labels.
    pub fn literals(&self) -> &[Literal] {
        if self.has_labels { &self.facts.literals } else { &[] }
    }

    /// Whether the exports of a new copy are still to be read. Only the first caller gets `true`.
    pub fn claim_reading(&self) -> bool {
        self.is_unread.swap(false, Ordering::Relaxed)
    }

    /// The module's exports. They include at least its definitions among `wanted`, a sorted list.
    pub fn exports(&self, wanted: &[u64]) -> Result<&Exports, ExportError> {
        let read = |wanted: Option<&[u64]>| {
            let bytes = map(&self.file).or(Err(ExportError::Damaged))?;
            Ok(Bitcode::parse(&bytes).ok_or(ExportError::Damaged)?.exports(wanted))
        };
        // A small module gets no record, so read only what the first link imports, until another
        // link asks for more.
        if self.facts.size < WORTH_RECORDING {
            let (ids, exports) =
                self.first_exports.get_or_init(|| (wanted.into(), read(Some(wanted)).flatten()));
            if wanted.iter().all(|id| ids.binary_search(id).is_ok()) {
                return exports.as_ref().map_err(|&unread| unread);
            }
        }
        let all = || {
            let record = Record::beside(&self.file, "offers", self.facts.size, self.digest.0);
            record.load().unwrap_or_else(|| read(None).inspect(|exports| record.save(exports))?)
        };
        self.exports.get_or_init(all).as_ref().map_err(|&unread| unread)
    }
}

/// Bitcode that a link names.
pub struct Original<'a> {
    /// Unique in the link, and the same after any edit and in any checkout.
    pub identity: &'a [u8],
    pub bytes: &'a [u8],
    /// The stamp of the file that holds `bytes`, if it can be trusted.
    pub stamp: Option<Stamp>,
}

/// The modules that this build has read, by their identities.
#[derive(Default)]
pub struct Modules(Mutex<HashMap<Vec<u8>, Known>>);

pub struct Known {
    stamp: Option<Stamp>,
    content: u64,
    /// It had other content earlier in this build, and some link may still be using a copy of that.
    has_changed: bool,
    facts: Arc<Facts>,
    copies: Vec<Arc<Module>>,
}

impl Modules {
    /// Held while shared files are written, so that two links do not both replace one.
    pub fn lock(&self) -> MutexGuard<'_, HashMap<Vec<u8>, Known>> {
        lock(&self.0)
    }

    /// Drops the copies whose files have been removed.
    pub fn forget(&self, removed: &HashSet<stale::Id>) {
        let is_kept =
            |copy: &Arc<Module>| stale::id_of(&copy.file).is_none_or(|id| !removed.contains(&id));
        self.lock().values_mut().for_each(|known| known.copies.retain(is_kept));
    }

    /// Returns the copy of `original`, and writes it if need be. Without `placeholders`, source
    /// checksums stay as they are. `wants_labels` says whether its string literals get labels.
    pub fn copy(
        &self,
        original: &Original<'_>,
        directory: &Path,
        placeholders: Option<&mut Placeholders>,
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
        let known = all
            .entry(original.identity.to_vec())
            .or_insert(examine(original, &parse, earlier, &usual)?);
        let (replaced, mut variant) = match placeholders {
            Some(placeholders) => placeholders.assign(&known.facts.checksums),
            None => (Vec::new(), vec![0; known.facts.checksums.len().min(1)]),
        };
        let has_labels = wants_labels(&known.facts);
        let literals = if has_labels { &known.facts.literals[..] } else { &[] };
        variant.extend((literals.len() < known.facts.literals.len()).then_some(1));
        variant
            .extend(known.has_changed.then(|| known.content.to_le_bytes()).into_iter().flatten());
        let file = if variant.is_empty() { usual } else { named(&variant) };
        if let Some(module) = known.copies.iter().find(|module| module.file == file) {
            return Ok(module.clone());
        }
        let identity = Digest::of(original.identity);
        let make = || Ok(parse()?.stable_copy(identity, &replaced, literals));
        let (digest, is_fresh) = write_copy(original, &make, known.content, &file)?;
        let module = Arc::new(Module {
            file,
            digest,
            facts: known.facts.clone(),
            promotion_number: bitcode::promotion_number(identity),
            has_labels,
            is_unread: is_fresh.into(),
            first_exports: OnceLock::new(),
            exports: OnceLock::new(),
        });
        known.copies.push(module.clone());
        Ok(module)
    }
}

/// Parses the original, if that has not been done.
type Parse<'p> = &'p dyn Fn() -> Staged<&'p Bitcode<'p>>;

fn examine(
    original: &Original<'_>,
    parse: Parse<'_>,
    earlier: Option<Known>,
    copy: &Path,
) -> Staged<Known> {
    let Original { bytes, stamp, .. } = *original;
    let content = match &earlier {
        Some(known) if stamp.is_some() && known.stamp == stamp => known.content,
        _ => checksum(bytes),
    };
    let has_changed = earlier.is_some();
    if let Some(known) = earlier.filter(|known| known.content == content) {
        return Ok(Known { stamp, ..known });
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
    Ok(Known { stamp, content, has_changed, facts: Arc::new(facts), copies: Vec::new() })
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

/// A cached value in a file, valid for as long as `subject` is the same.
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
