//! What each module's code depends on, as narrowly as can be shown.

use crate::bitcode::{ExportError, Exports, Fingerprint, Shard};
use crate::declined::{Staged, decline};
use crate::modules::{self, Module};
use crate::part::{Importer, Part};
use foldhash::{HashMap, HashSet};
use hone_base::{Digest, checksum};
use std::path::PathBuf;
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

/// One module's code generation. Objects are given by their indexes in the unpacked link.
pub struct Backend {
    pub object: usize,
    pub module: Arc<Module>,
    pub index: PathBuf,
    pub imports: Arc<[u32]>,
    pub keying: Keying,
    /// For `ImportedModule`, this is the key of the stage that imports.
    pub key: Digest,
    pub index_flags: u64,
    /// For each of `imports`, a checksum of its share of the key.
    pub marks: Vec<u32>,
}

/// What keys need of a module that is imported from. A link may have millions of imports, so the
/// common fields are copied into one table, which saves following pointers.
#[derive(Clone, Copy)]
struct Source<'a> {
    module: &'a Arc<Module>,
    exports: Option<&'a Exports>,
    shared: Fingerprint,
    has_variables: bool,
    includes_files: bool,
}

/// What keys need of an imported definition, copied for the same reason.
#[derive(Clone, Copy)]
struct Definition<'a> {
    place: u32,
    fingerprint: Fingerprint,
    variables: &'a [u64],
    assembly_places: &'a [u64],
    merged_names: &'a [u64],
}

struct Keys<'a> {
    /// By the place of the object.
    sources: Vec<Option<Source<'a>>>,
    /// Parallel to `Imports::definitions`. `None` for a definition that is not among the exports.
    definitions: Vec<Option<Definition<'a>>>,
}

/// `best` is the narrowest keying that the link's tools and flags allow, and `otherwise` the one for
/// a module that hone cannot read.
pub fn backends(part: &Part, best: Keying, otherwise: Keying) -> Staged<Vec<Backend>> {
    let (keys, mut key) = (Keys::new(part, best == Keying::ImportedDefinitions)?, Vec::new());
    let backend = |(&object, importer): (&usize, &Importer)| {
        let (own, shard) = (keys.sources[object]?, &importer.shard);
        key.clear();
        key.extend([own.module.digest.0, shard.digest.0].as_flattened());
        let (start, mut marks) = (key.len(), Vec::with_capacity(shard.modules.len()));
        let keying = if own.includes_files || keys.of(shard).any(|it| it.includes_files) {
            Keying::Never
        } else if keys.add_imports(importer, object as u32, &mut key, &mut marks).is_some() {
            Keying::ImportedDefinitions
        } else {
            key.splice(start.., keys.of(shard).flat_map(|source| source.module.digest.0));
            let others = keys.of(shard).filter(|source| !Arc::ptr_eq(source.module, own.module));
            marks = others.map(|source| checksum(&source.module.digest.0) as u32).collect();
            if shard.is_only_for_import { otherwise } else { Keying::WholeModules }
        };
        let imports = shard.modules.iter().copied().filter(|&it| it as usize != object).collect();
        let (module, key) = (own.module.clone(), Digest::of(&key));
        let (index, index_flags) = (importer.index.clone(), shard.flags);
        Some(Backend { object, module, index, imports, keying, key, index_flags, marks })
    };
    let all: Option<_> = part.plan.thin.iter().zip(&part.imports.importers).map(backend).collect();
    all.map_or_else(|| decline("its thin link took a native object for a module"), Ok)
}

impl<'a> Keys<'a> {
    fn new(part: &'a Part, reads_exports: bool) -> Staged<Self> {
        let Part { plan, imports, unpacked, .. } = part;
        let mut sources = vec![None; unpacked.objects.len()];
        for &object in &plan.thin {
            let Some(module) = unpacked.objects[object].module() else { continue };
            let exports = match reads_exports.then(|| module.exports(&imports.wanted[object])) {
                Some(Err(ExportError::Damaged)) => {
                    return modules::damaged(&unpacked.objects[object].name);
                }
                exports => exports.and_then(Result::ok),
            };
            sources[object] = Some(Source {
                module,
                exports,
                shared: exports.map(|exports| exports.shared).unwrap_or_default(),
                has_variables: exports.is_some_and(|exports| !exports.variables.is_empty()),
                includes_files: module.facts.includes_files,
            });
        }
        let definition = |&(source, id): &(u32, u64)| {
            let exports = sources[source as usize]?.exports?;
            let export = exports.get(id)?;
            Some(Definition {
                place: export.place,
                fingerprint: export.fingerprint,
                variables: exports.variables_of(export),
                assembly_places: exports.assembly_places_of(export),
                merged_names: exports.merged_names_of(export),
            })
        };
        Ok(Self { definitions: imports.definitions.iter().map(definition).collect(), sources })
    }

    fn of(&self, shard: &Shard) -> impl Iterator<Item = &Source<'a>> {
        shard.modules.iter().filter_map(|&source| self.sources[source as usize].as_ref())
    }

    /// Adds to `key` all that the module `own` imports, in the order of importing. `None` if its
    /// shard names a definition that is not among the exports.
    fn add_imports(
        &self,
        importer: &Importer,
        own: u32,
        key: &mut Vec<u8>,
        marks: &mut Vec<u32>,
    ) -> Option<()> {
        let (shard, own_exports) = (&importer.shard, self.sources[own as usize]?.exports?);
        let mut imported = Vec::with_capacity(importer.imports.len());
        for &(place, number) in &importer.imports {
            imported.push((place, self.definitions[number as usize].as_ref()?));
        }
        imported.sort_unstable_by_key(|(source, definition)| (*source, definition.place));

        let mut variables: HashSet<_> = own_exports.variables.iter().collect();
        for source in self.of(shard).filter(|source| source.has_variables) {
            variables.extend(&source.exports?.variables_in_metadata);
        }
        variables.extend(imported.iter().flat_map(|(_, definition)| definition.variables));

        let mut names: HashSet<_> =
            imported.iter().flat_map(|(_, it)| it.merged_names).copied().collect();
        if !names.is_empty() {
            let others = shard.modules.iter().filter(|&&it| it != own);
            let others = others.filter_map(|&it| self.sources[it as usize]?.exports);
            Exports::close_names(&others.collect::<Vec<_>>(), &mut names);
        }

        let mut rest = &imported[..];
        for (place, &source) in shard.modules.iter().enumerate().filter(|(_, it)| **it != own) {
            let source = self.sources[source as usize].as_ref()?;
            let exports = source.exports?;
            let count = rest.iter().take_while(|(from, _)| *from as usize == place).count();
            let start = key.len();
            key.extend_from_slice(&source.shared);
            key.extend_from_slice(&(count as u32).to_le_bytes());
            for (_, definition) in rest.split_off(..count)? {
                key.extend_from_slice(&definition.fingerprint);
            }
            let all = if source.has_variables { &exports.variables[..] } else { &[] };
            for id in all.iter().filter(|id| variables.contains(id)) {
                key.push(1);
                key.extend_from_slice(&id.to_le_bytes());
            }
            let loaded = if names.is_empty() { &[] } else { &exports.loaded[..] };
            for node in loaded.iter().filter(|it| names.contains(&it.name)) {
                key.push(2);
                key.extend_from_slice(&node.fingerprint);
            }
            key.push(0);
            marks.push(checksum(&key[start..]) as u32);
        }

        // Code depends only on which locations of inline assembly are equal, so number them afresh.
        let places = imported.iter().flat_map(|(_, definition)| definition.assembly_places);
        let mut firsts = HashMap::default();
        for (number, place) in own_exports.assembly_places.iter().chain(places).enumerate() {
            key.extend_from_slice(&firsts.entry(place).or_insert(number as u32).to_le_bytes());
        }
        Some(())
    }
}
