//! The inputs of a native Mach-O link: the native objects that were loaded, the generated ones, and
//! then the libraries in their own order.
//!
//! The objects must be kept after the link, since the output refers to them for debug information.

use super::gatherer::{Gatherer, Generated};
use crate::declined::{About, Staged};
use crate::files::{map, update};
use crate::mach_o::{self, Object};
use crate::native::Source;
use crate::resolution::with_symbols;
use foldhash::HashSet;
use hone_base::path;
use std::collections::BTreeMap;

impl Gatherer<'_> {
    pub(super) fn mach_o(&mut self, generated: Vec<Generated>) -> Staged<()> {
        let part = self.part;
        // The generated objects hold only what prevailed, so a native definition of any has lost.
        let mut prevailing = HashSet::default();
        for (file, _) in &generated {
            let bytes = map(file)?;
            let object = Object::parse(&bytes).about(file)?;
            let weak = object.definitions().filter(|(_, is_weak)| *is_weak);
            prevailing.extend(weak.map(|(name, _)| name.to_vec()));
        }
        for object in part.plan.loaded.iter().map(|&object| &part.unpacked.objects[object]) {
            let Some(native) = object.native() else { continue };
            let name = object.member.as_ref().map_or(&object.name[..], |(_, name)| name);
            let file = native.with_bytes(|bytes| {
                let parsed = Object::parse(bytes).about(path::from_bytes(&object.name))?;
                let patched = parsed.patched(&|name| prevailing.contains(name), object.is_hidden);
                match (patched, &native.source) {
                    (None, Source::File(file)) => Ok(file.clone()),
                    (patched, _) => self.write(name, patched.as_deref().unwrap_or(bytes)),
                }
            })??;
            self.inputs.object(&file, false);
        }
        // lld reserves number 0 for the object of regular LTO.
        let numbers = usize::from(!part.plan.has_regular_object)..;
        for (number, (mut file, _)) in numbers.zip(generated) {
            if let Some(directory) = &part.line.apple.object_directory {
                let kept =
                    directory.join(format!("{number}.{}.lto.o", part.line.apple.architecture));
                update(&kept, &map(&file)?)?;
                file = kept;
            }
            self.inputs.object(&file, false);
        }
        self.references()?;
        part.unpacked.entries.iter().try_for_each(|entry| self.leftovers(entry))
    }

    /// lld imports every symbol that the bitcode referred to, and keeps its library, even if the
    /// reference has been optimised away. One strong reference also makes an import strong.
    fn references(&mut self) -> Staged<()> {
        let (mut undefined, mut defined) = (BTreeMap::new(), HashSet::default());
        with_symbols(self.part, &mut |symbol| {
            if symbol.is_undefined {
                *undefined.entry(symbol.name.to_vec()).or_insert(true) &= symbol.is_weak;
            } else {
                defined.insert(symbol.name.to_vec());
            }
            Ok(())
        })?;
        let outside = undefined.iter().filter(|(name, _)| !defined.contains(*name));
        let symbols: Vec<_> = outside.map(|(name, &is_weak)| (&name[..], is_weak)).collect();
        let object = mach_o::references(&self.part.line.apple.architecture, &symbols);
        let file = self.write(b"references-of-bitcode.o", &object)?;
        self.inputs.object(&file, false);
        Ok(())
    }
}

/// As `-dependency_info` writes it: each record is a byte for its kind, and a string.
pub fn dependency_info(output: &[u8], inputs: &[&[u8]]) -> Vec<u8> {
    let mut inputs = inputs.to_vec();
    inputs.sort_unstable();
    let inputs = inputs.into_iter().map(|input| (0x10, input));
    let records = [(0, &b"hone"[..])].into_iter().chain(inputs).chain([(0x40, output)]);
    records.flat_map(|(kind, text)| [&[kind], text, &[0]].concat()).collect()
}
