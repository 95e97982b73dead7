//! What each module's code depends on, as narrowly as can be shown.

use crate::bitcode::{Offer, Offers, Shard, Unread};
use crate::declined::{About, Staged};
use crate::files::read;
use crate::link::Part;
use crate::modules::{self, Module};
use foldhash::{HashMap, HashSet};
use hone_graph::{Digest, path};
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

/// `best` is the narrowest keying that the link's tools and flags allow, and `otherwise` the one for
/// a module that hone cannot read.
pub fn backends(part: &Part, best: Keying, otherwise: Keying) -> Staged<Vec<Backend>> {
    let Part { plan, names, unpacked, layout, .. } = part;
    let mut modules = HashMap::default();
    for &object in &plan.thin {
        let Some(module) = unpacked.objects[object].module() else { continue };
        let offers = match (best == Keying::ImportedDefinitions).then(|| module.offers()) {
            Some(Err(Unread::Damaged)) => return modules::damaged(&unpacked.objects[object].name),
            offers => offers.and_then(Result::ok),
        };
        modules.insert(object as u32, (module, offers));
    }
    let known_as = |object: &usize| (path::to_bytes(&names.modules[object]), *object as u32);
    let numbers: HashMap<_, _> = plan.thin.iter().map(known_as).collect();

    let backend = |&object: &usize| {
        let file = layout.index_file(&names.modules[&object], ".thinlto.bc");
        let shard = Shard::parse(&read(&file)?, &|name| numbers.get(name).copied());
        let shard = shard.ok_or("not an index of this link's modules").about(&file)?;
        let (module, own_offers) = modules[&(object as u32)];
        let sources: Vec<_> = shard.modules.iter().map(|source| modules[source]).collect();
        let mut key = [module.digest.0, shard.digest.0].concat();
        let offers = sources.iter().map(|(_, offers)| *offers).collect::<Option<Vec<_>>>();
        let own = shard.modules.iter().position(|&source| source as usize == object);

        let keying = if module.facts.includes_files
            || sources.iter().any(|(source, _)| source.facts.includes_files)
        {
            Keying::Never
        } else if let (Some(offers), Some(own_offers)) = (offers, own_offers)
            && let Some(imported) = imported(&shard, own, own_offers, &offers)
        {
            key.extend(imported);
            Keying::ImportedDefinitions
        } else {
            key.extend(sources.iter().flat_map(|(source, _)| source.digest.0));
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

    let (mut key, mut rest) = (Vec::new(), &offers[..]);
    for (place, source) in sources.iter().enumerate().filter(|(place, _)| Some(*place) != own) {
        let count = rest.partition_point(|(from, _)| *from == place);
        let ordered: Vec<_> = source.variables.iter().filter(|id| variables.contains(id)).collect();
        key.extend(source.shared);
        key.extend([count, ordered.len()].into_iter().flat_map(|len| (len as u32).to_le_bytes()));
        rest.split_off(..count)?.iter().for_each(|(_, offer)| key.extend(offer.fingerprint));
        key.extend(ordered.into_iter().flat_map(|id| id.to_le_bytes()));
    }
    Some(key)
}
