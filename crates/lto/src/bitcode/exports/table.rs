//! A module's exports, in the form in which they are recorded.

use super::graph::Fingerprint;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use std::ops::{Range, RangeInclusive};

/// The releases whose writer and importer these modules follow.
const KNOWN_RELEASES: RangeInclusive<u32> = 19..=22;

/// A hash of the string by which a node is merged.
pub type Name = u64;

#[derive(Default, PartialEq, Debug, Serialize, Deserialize)]
pub struct Exports {
    /// What reaches every importer: the target, the module's flags, its compile unit.
    pub shared: Fingerprint,
    /// Sorted by id.
    pub(super) definitions: Vec<Export>,
    /// The ids of all variables that it defines or declares, in order. Importing puts those that
    /// the importer has too in this order.
    pub variables: Vec<u64>,
    /// The ids of the variables that metadata names, which any import may bring along.
    pub variables_in_metadata: Vec<u64>,
    pub(super) mentions: Vec<u64>,
    /// Hashes of the source locations of inline assembly. Any edit moves them all, and code depends
    /// only on which are equal, so no fingerprint covers them.
    pub assembly_places: Vec<u64>,
    /// Merged debug information that is loaded whatever is imported, sorted by name.
    pub loaded: Vec<Loaded>,
    pub(super) merged_names: Vec<Name>,
}

#[derive(PartialEq, Debug, Serialize, Deserialize)]
pub struct Export {
    pub(super) id: u64,
    /// Definitions are imported in this order.
    pub place: u32,
    pub fingerprint: Fingerprint,
    pub(super) mentions: Range<usize>,
    pub(super) assembly_places: Range<usize>,
    pub(super) merged_names: Range<usize>,
}

/// A merged node that is loaded whatever is imported.
#[derive(PartialEq, Debug, Serialize, Deserialize)]
pub struct Loaded {
    pub name: Name,
    pub fingerprint: Fingerprint,
    /// The nearest merged nodes that it leads to.
    pub(super) leads_to: Range<usize>,
}

impl Exports {
    pub fn knows_release(version: u32) -> bool {
        KNOWN_RELEASES.contains(&version)
    }

    /// By LLVM's id for a function, variable or alias.
    pub fn get(&self, id: u64) -> Option<&Export> {
        let index = self.definitions.binary_search_by_key(&id, |export| export.id).ok()?;
        Some(&self.definitions[index])
    }

    /// The variables that an importer of `export` comes to have.
    pub fn variables_of(&self, export: &Export) -> &[u64] {
        &self.mentions[export.mentions.clone()]
    }

    /// The names of the debug information that `export` reaches and that LLVM may merge.
    pub fn merged_names_of(&self, export: &Export) -> &[u64] {
        &self.merged_names[export.merged_names.clone()]
    }

    pub fn assembly_places_of(&self, export: &Export) -> &[u64] {
        &self.assembly_places[export.assembly_places.clone()]
    }

    /// Adds to `names` all that the loaded nodes of those names lead to, in any of `sources`.
    pub fn close_names(sources: &[&Self], names: &mut HashSet<Name>) {
        let all =
            sources.iter().flat_map(|&source| source.loaded.iter().map(move |it| (source, it)));
        let (mut unreached, mut count) = (all.collect::<Vec<_>>(), 0);
        while std::mem::replace(&mut count, names.len()) != names.len() {
            unreached.retain(|(source, loaded)| {
                let is_reached = names.contains(&loaded.name);
                if is_reached {
                    names.extend(&source.merged_names[loaded.leads_to.clone()]);
                }
                !is_reached
            });
        }
    }
}
