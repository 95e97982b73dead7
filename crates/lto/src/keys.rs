//! What each module's code depends on, as narrowly as can be shown.

use crate::bitcode::{Offer, Offers, Shard, Unread};
use crate::declined::{About, Staged, decline};
use crate::files::map;
use crate::link::Part;
use crate::modules::{self, Module};
use foldhash::{HashMap, HashSet};
use hone_graph::{Digest, checksum, path};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Keying {
    /// By the module, its shard, and the fingerprints of what it imports.
    ImportedDefinitions,
    /// By the module as Clang has it after importing, which takes a process to find out.
    ImportedModule,
    /// By the module, its shard and the modules that it imports from, as lld does.
    WholeModules,
    Never,
}

/// Objects are given by their places in the unpacked link.
pub struct Backend {
    pub object: usize,
    pub module: Arc<Module>,
    pub imports: Vec<u32>,
    pub keying: Keying,
    /// For `ImportedModule`, this is the key of the stage that imports.
    pub key: Digest,
    pub index_flags: u64,
}

/// What is asked of a module for each of its importers, kept together because they may be millions.
#[derive(Clone, Copy)]
struct Source<'a> {
    module: &'a Arc<Module>,
    offers: Option<&'a Offers>,
    includes_files: bool,
}

/// `best` is the narrowest keying that the link's tools and flags allow, and `otherwise` the one for
/// a module that hone cannot read.
pub fn backends(part: &Part, best: Keying, otherwise: Keying) -> Staged<Vec<Backend>> {
    let Part { plan, names, unpacked, layout, .. } = part;
    let (mut sources, mut numbers) = (vec![None; unpacked.objects.len()], HashMap::default());
    for &object in &plan.thin {
        let Some(module) = unpacked.objects[object].module() else { continue };
        let offers = match (best == Keying::ImportedDefinitions).then(|| module.offers()) {
            Some(Err(Unread::Damaged)) => return modules::damaged(&unpacked.objects[object].name),
            offers => offers.and_then(Result::ok),
        };
        sources[object] =
            Some(Source { module, offers, includes_files: module.facts.includes_files });
        if numbers
            .insert(checksum(path::to_bytes(&names.modules[&object])), object as u32)
            .is_some()
        {
            return decline("two of its modules cannot be told apart");
        }
    }

    let backend = |&object: &usize| {
        let file = layout.index_file(&names.modules[&object], ".thinlto.bc");
        let shard = Shard::parse(&map(&file)?, &|name| numbers.get(&checksum(name)).copied());
        let (shard, Source { module, offers: own_offers, includes_files }) =
            shard.zip(sources[object]).ok_or("not an index of this link's modules").about(&file)?;
        let sources = || shard.modules.iter().filter_map(|&source| sources[source as usize]);
        let mut key = [module.digest.0, shard.digest.0].concat();
        let own = shard.modules.iter().position(|&source| source as usize == object);

        let keying = if includes_files || sources().any(|source| source.includes_files) {
            Keying::Never
        } else if let Some(offers) =
            sources().map(|source| source.offers).collect::<Option<Vec<_>>>()
            && let Some(imported) = own_offers.and_then(|mine| imported(&shard, own, mine, &offers))
        {
            key.extend(imported);
            Keying::ImportedDefinitions
        } else {
            key.extend(sources().flat_map(|source| source.module.digest.0));
            if shard.is_spent_by_import { otherwise } else { Keying::WholeModules }
        };
        let mut imports = shard.modules;
        imports.retain(|&source| source as usize != object);
        let (module, key) = (module.clone(), Digest::of(&key));
        Ok(Backend { object, module, imports, keying, key, index_flags: shard.flags })
    };
    plan.thin.iter().map(backend).collect()
}

/// All that importing brings into a module, in its order. `own` is the module's place among the
/// `sources`. `None` if the shard names something that is not on offer.
fn imported(
    shard: &Shard,
    own: Option<usize>,
    own_offers: &Offers,
    sources: &[&Offers],
) -> Option<Vec<u8>> {
    let others = shard.summaries.iter().filter(|(source, _)| Some(*source as usize) != own);
    let mut offers: Vec<(usize, &Offer)> = others
        .map(|&(source, id)| Some((source as usize, sources[source as usize].get(id)?)))
        .collect::<Option<_>>()?;
    offers.sort_unstable_by_key(|(source, offer)| (*source, offer.place));

    let mut variables: HashSet<_> = own_offers.variables.iter().collect();
    variables.extend(sources.iter().flat_map(|source| &source.variables_in_metadata));
    variables
        .extend(offers.iter().flat_map(|(source, offer)| sources[*source].variables_of(offer)));

    let (mut key, mut rest) = (Vec::with_capacity(40 * offers.len()), &offers[..]);
    for (place, source) in sources.iter().enumerate().filter(|(place, _)| Some(*place) != own) {
        let count = rest.partition_point(|(from, _)| *from == place);
        key.extend_from_slice(&source.shared);
        key.extend_from_slice(&(count as u32).to_le_bytes());
        rest.split_off(..count)?
            .iter()
            .for_each(|(_, offer)| key.extend_from_slice(&offer.fingerprint));
        for id in source.variables.iter().filter(|id| variables.contains(id)) {
            key.push(1);
            key.extend_from_slice(&id.to_le_bytes());
        }
        key.push(0);
    }
    Some(key)
}
