//! What a module offers to those that import from it, as a fingerprint of each definition.
//!
//! Bitcode refers to types, values and metadata by numbers, which any edit shifts. Here each number
//! is replaced by the fingerprint of what it stands for, so a definition keeps its fingerprint
//! unless something that the importer would copy has changed. That needs the meaning of every
//! operand, so anything that is not listed in these modules makes the whole module unknown.

mod constants;
mod graph;
mod instructions;
mod merging;
mod metadata;
mod module;

pub use graph::Draft;

use super::Bitcode;
use super::stream::{Block, Entry};
use serde::{Deserialize, Serialize};
use std::ops::{Range, RangeInclusive};

/// The releases whose writer and importer these modules follow.
const KNOWN_RELEASES: RangeInclusive<u32> = 19..=22;
/// Function, then its constants or metadata.
const DEEPEST_BLOCK: usize = 3;

pub type Fingerprint = [u8; 16];

#[derive(Default, PartialEq, Debug, Serialize, Deserialize)]
pub struct Offers {
    /// What reaches every importer: the target, the module's flags, its compile unit.
    pub shared: Fingerprint,
    /// In the order of their ids.
    definitions: Vec<Offer>,
    /// The ids of all variables that it defines or declares, in order. Importing puts those that
    /// the importer has too in this order.
    pub variables: Vec<u64>,
    /// Those that metadata names, which any import may bring along.
    pub variables_in_metadata: Vec<u64>,
    mentions: Vec<u64>,
    /// Each stands for the place in the source of a piece of inline assembly. Any edit moves them
    /// all, and code depends only on which are equal, so no fingerprint covers them.
    pub assembly_places: Vec<u64>,
    /// In the order of their names.
    pub loaded: Vec<merging::Loaded>,
    merged_names: Vec<merging::Name>,
}

#[derive(PartialEq, Debug, Serialize, Deserialize)]
pub struct Offer {
    id: u64,
    /// Definitions are imported in this order.
    pub place: u32,
    pub fingerprint: Fingerprint,
    mentions: Range<usize>,
    assembly_places: Range<usize>,
    merged_names: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unread {
    Damaged,
    /// It is sound, but holds something that these modules do not list.
    Unknown,
}

impl Offers {
    pub fn knows_release(version: u32) -> bool {
        KNOWN_RELEASES.contains(&version)
    }

    /// By LLVM's id for a function, variable or alias.
    pub fn get(&self, id: u64) -> Option<&Offer> {
        let index = self.definitions.binary_search_by_key(&id, |offer| offer.id).ok()?;
        Some(&self.definitions[index])
    }

    /// The variables that an importer of `offer` comes to have.
    pub fn variables_of(&self, offer: &Offer) -> &[u64] {
        &self.mentions[offer.mentions.clone()]
    }

    /// Those of the debug information that `offer` reaches, and that may be merged with another module's.
    pub fn merged_names_of(&self, offer: &Offer) -> &[u64] {
        &self.merged_names[offer.merged_names.clone()]
    }

    pub fn assembly_places_of(&self, offer: &Offer) -> &[u64] {
        &self.assembly_places[offer.assembly_places.clone()]
    }
}

impl Bitcode<'_> {
    pub fn offers(&self) -> Result<Offers, Unread> {
        self.offers_of(None)
    }

    /// With `wanted`, a sorted list of ids, other definitions may be left out.
    pub fn offers_of(&self, wanted: Option<&[u64]>) -> Result<Offers, Unread> {
        let block = || Ok(self.thin_module.as_ref().ok_or(Unread::Unknown)?.block.clone());
        if self.producer.is_some_and(Offers::knows_release)
            && let Some(offers) = module::read(block()?, self.strings, wanted)
        {
            return Ok(offers);
        }
        Err(skim(block()?, DEEPEST_BLOCK).map_or(Unread::Damaged, |()| Unread::Unknown))
    }
}

/// Reads every record, and heeds none.
fn skim(mut block: Block<'_>, depth: usize) -> Option<()> {
    loop {
        match block.next()? {
            Entry::End => return Some(()),
            Entry::Block(_, inner) if depth > 0 => skim(*inner, depth - 1)?,
            _ => {}
        }
    }
}
