//! What each module imports, from the thin link's shards. A link may have millions of imports, so
//! each is two numbers, and what they stand for is kept once.

use crate::bitcode::{Shard, adopt_declarations};
use crate::declined::{About, Staged, decline};
use crate::files::{read_into, update};
use crate::part::{Importer, Imports, Part};
use foldhash::HashMap;
use hone_base::{checksum, path};

pub fn read(part: &Part) -> Staged<Imports> {
    let Part { plan, names, unpacked, layout, .. } = part;
    let number = |&object| (checksum(path::to_bytes(&names.modules[&object])), object as u32);
    let objects: HashMap<_, _> = plan.thin.iter().map(number).collect();
    if objects.len() < plan.thin.len() {
        return decline("two of its modules cannot be told apart");
    }
    let mut all =
        Imports { wanted: vec![Vec::new(); unpacked.objects.len()], ..Imports::default() };
    let (mut numbers, mut bytes) = (HashMap::default(), Vec::new());
    for &object in &plan.thin {
        let module = &names.modules[&object];
        let mut index = layout.index_file(module, ".thinlto.bc");
        let parse = |bytes: &[u8]| Shard::parse(bytes, &|it| objects.get(&checksum(it)).copied());
        let mut shard = parse(read_into(&index, &mut bytes)?);
        if shard.as_ref().is_some_and(|it| it.has_declarations)
            && let Some(adopted) = adopt_declarations(&bytes, path::to_bytes(module))
        {
            index = layout.index_file(module, ".adopted.bc");
            update(&index, &adopted)?;
            shard = parse(&adopted);
        }
        let shard = shard.filter(|it| !it.has_declarations);
        let mut shard = shard.ok_or("not an index of this link's modules").about(&index)?;
        let mut imports = Vec::with_capacity(shard.summaries.len());
        for (place, id) in std::mem::take(&mut shard.summaries) {
            let source = shard.modules[place as usize];
            if source as usize != object {
                let number = numbers.entry((source, id)).or_insert_with(|| {
                    all.wanted[source as usize].push(id);
                    all.definitions.push((source, id));
                    all.definitions.len() as u32 - 1
                });
                imports.push((place, *number));
            }
        }
        all.importers.push(Importer { index, shard, imports });
    }
    all.wanted.iter_mut().for_each(|ids| ids.sort_unstable());
    Ok(all)
}
