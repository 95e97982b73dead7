//! What an ELF linker remembers of the bitcode when it links the LTO objects, and a separate link would not.
//!
//! It is patched into copies of the objects: a native definition that lost to bitcode loses again
//! although it now comes first, and a symbol keeps the visibility and binding that it got from
//! declarations which have since been optimised away.

use crate::bitcode::{Bitcode, Symbol, Visibility};
use crate::declined::{About, Staged, decline};
use crate::elf;
use crate::files::map;
use crate::linker_line::Linker;
use crate::native::Native;
use crate::part::Part;
use crate::unpacked::{Content, Unpacked};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::path;

/// A set of names, each with whether it has been seen again elsewhere.
#[derive(Default)]
struct Watched(HashMap<Vec<u8>, bool>);

impl Watched {
    fn watch(&mut self, name: &[u8]) {
        self.0.insert(name.to_vec(), false);
    }

    fn see(&mut self, name: &[u8]) {
        self.0.get_mut(name).into_iter().for_each(|seen| *seen = true);
    }

    fn is_seen(&self, name: &[u8]) -> Option<bool> {
        self.0.get(name).copied()
    }
}

#[derive(Default)]
pub struct Resolution {
    /// The native objects' definitions. One is seen if a generated object has the prevailing one.
    definitions: Watched,
    groups: Watched,
    /// A weak reference is seen if some module referred to the symbol strongly.
    weak_references: Watched,
    /// LTO makes a wrapped function weak, and lld would now give it the binding of its `__real_` name.
    real_names: HashSet<Vec<u8>>,
    visibility: HashMap<Vec<u8>, Visibility>,
}

impl Resolution {
    pub fn learn(part: &Part, generated: &[Native]) -> Staged<Self> {
        let Part { line, unpacked, .. } = part;
        let (mut known, mut needed_by_libraries) =
            (Self::default(), needed_by_shared_libraries(unpacked)?);
        let natives: Vec<_> = loaded_natives(part).collect();
        // LLVM keeps a definition that lost, if it has an alias.
        let won_by_natives =
            if line.linker == Linker::Gnu { HashSet::default() } else { won_by_natives(part)? };
        let objects = natives.iter().map(|native| (native, false));
        let objects = objects.chain(generated.iter().map(|object| (object, true)));
        for (object, is_generated) in objects {
            let note = if is_generated { Watched::see } else { Watched::watch };
            object.with_elf(|elf| {
                elf.groups()?.iter().for_each(|group| note(&mut known.groups, group.signature));
                for symbol in elf.symbols()? {
                    if !symbol.is_undefined() {
                        needed_by_libraries.see(symbol.name);
                    } else if symbol.is_weak() {
                        known.weak_references.watch(symbol.name);
                    }
                    if symbol.is_defined() {
                        if !won_by_natives.contains(symbol.name) {
                            note(&mut known.definitions, symbol.name);
                        }
                        if is_generated && line.wrapped.iter().any(|it| it == symbol.name) {
                            known.real_names.insert([b"__real_", symbol.name].concat());
                        }
                    }
                }
                Ok(())
            })?;
        }
        with_symbols(part, &mut |symbol| {
            if symbol.is_undefined && !symbol.is_weak {
                known.weak_references.see(symbol.name);
            }
            // The library's reference would now load some other definition from an archive.
            if !symbol.is_undefined && needed_by_libraries.is_seen(symbol.name) == Some(false) {
                return decline(format!(
                    "a shared library needs {}, which is not exported",
                    symbol.name.as_bstr()
                ));
            }
            if let Some(visibility) = symbol.visibility {
                let merged = known.visibility.entry(symbol.name.to_vec()).or_insert(visibility);
                *merged = visibility.max(*merged);
            }
            Ok(())
        })?;
        // GNU ld has the generated objects first, and takes bindings from them alone.
        if line.linker == Linker::Gnu {
            known = Self { visibility: known.visibility, ..Self::default() };
        }
        Ok(known)
    }

    /// `None` if the object can be linked as it is.
    pub fn patch(
        &self,
        elf: &elf::Object<'_>,
        is_generated: bool,
    ) -> object::Result<Option<Vec<u8>>> {
        let lost =
            |names: &Watched, name: &[u8]| !is_generated && names.is_seen(name) == Some(true);
        let (mut patch, mut discarded) = (elf.patch(), HashSet::default());
        for group in elf.groups()?.iter().filter(|group| lost(&self.groups, group.signature)) {
            patch.discard(group)?;
            discarded.extend(group.sections());
        }
        for symbol in elf.symbols()? {
            if symbol.is_defined()
                && (lost(&self.definitions, symbol.name)
                    || symbol.section.is_some_and(|section| discarded.contains(&section)))
            {
                patch.undefine(&symbol);
            } else if symbol.is_undefined() && self.real_names.contains(symbol.name) {
                patch.bind(&symbol, true);
            } else if symbol.is_undefined()
                && symbol.is_weak()
                && self.weak_references.is_seen(symbol.name) == Some(true)
            {
                patch.bind(&symbol, false);
            }
            // A strong reference takes the visibility of its definition.
            if (!symbol.is_undefined() || symbol.is_weak())
                && let Some(&visibility) = self.visibility.get(symbol.name)
            {
                patch.restrict(&symbol, visibility);
            }
        }
        Ok(patch.finish())
    }
}

/// Of the names that bitcode defines, those whose first strong definition, or else whose first, is native.
/// What only a backend defines, such as the bias of profile counters, is meant to replace the runtime's default.
fn won_by_natives(part: &Part) -> Staged<HashSet<Vec<u8>>> {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Definition {
        is_weak: bool,
        place: usize,
        is_native: bool,
    }
    // Most links have few native objects, and only their names are of interest.
    let mut of_natives = HashMap::<Vec<u8>, Vec<Definition>>::default();
    for (place, &object) in part.plan.loaded.iter().enumerate() {
        let Some(native) = part.unpacked.objects[object].native() else { continue };
        native.with_elf(|elf| {
            for symbol in elf.symbols()?.iter().filter(|it| it.is_defined()) {
                let definition = Definition { is_weak: symbol.is_weak(), place, is_native: true };
                of_natives.entry(symbol.name.to_vec()).or_default().push(definition);
            }
            Ok(())
        })?;
    }
    for (place, &object) in part.plan.loaded.iter().enumerate() {
        with_symbols_of(part, object, &mut |symbol| {
            if let Some(all) = of_natives.get_mut(symbol.name).filter(|_| !symbol.is_undefined) {
                all.push(Definition { is_weak: symbol.is_weak, place, is_native: false });
            }
            Ok(())
        })?;
    }
    of_natives.retain(|_, all| {
        all.iter().any(|it| !it.is_native) && all.iter().min().is_some_and(|it| it.is_native)
    });
    Ok(of_natives.into_keys().collect())
}

fn loaded_natives(part: &Part) -> impl Iterator<Item = Native> {
    part.plan.loaded.iter().filter_map(|&object| part.unpacked.objects[object].native())
}

type Visit<'v> = &'v mut dyn FnMut(Symbol<'_>) -> Staged<()>;

/// Calls `visit` with each symbol that the linker saw in the bitcode that it loaded.
pub fn with_symbols(part: &Part, visit: Visit<'_>) -> Staged<()> {
    part.plan.loaded.iter().try_for_each(|&object| with_symbols_of(part, object, visit))
}

fn with_symbols_of(part: &Part, object: usize, visit: Visit<'_>) -> Staged<()> {
    let object = &part.unpacked.objects[object];
    let Some(module) = object.module() else { return Ok(()) };
    let bytes = map(&module.file)?;
    let symbols = Bitcode::parse(&bytes).and_then(|bitcode| bitcode.symbols());
    let symbols =
        symbols.ok_or("the bitcode has no symbol table").about(path::from_bytes(&object.name))?;
    symbols.into_iter().filter(|symbol| symbol.is_global).try_for_each(visit)
}

/// The places of the shared libraries that GNU ld has kept by the time that it generates code.
pub fn needed_libraries(part: &Part) -> Staged<HashSet<usize>> {
    let (mut wanted, mut defined) = (HashSet::default(), HashSet::default());
    let mut note = |name: &[u8], is_undefined: bool, is_weak: bool| match (is_undefined, is_weak) {
        (true, true) => {}
        (true, false) => drop(wanted.insert(name.to_vec())),
        (false, _) => drop(defined.insert(name.to_vec())),
    };
    for native in loaded_natives(part) {
        native.with_elf(|elf| {
            for symbol in elf.symbols()? {
                note(symbol.name, symbol.is_undefined(), symbol.is_weak());
            }
            Ok(())
        })?;
    }
    with_symbols(part, &mut |symbol| {
        note(symbol.name, symbol.is_undefined, symbol.is_weak);
        Ok(())
    })?;
    wanted.retain(|name| !defined.contains(name));

    let mut needed = HashSet::default();
    let entries = part.unpacked.entries.iter().enumerate();
    for (place, entry) in
        entries.filter(|(_, entry)| matches!(entry.content, Content::SharedLibrary))
    {
        let served = Native::loose(entry.file.clone()).with_elf(|elf| {
            let defined = elf.symbols()?.into_iter().filter(|symbol| !symbol.is_undefined());
            Ok(defined.filter(|symbol| wanted.remove(symbol.name)).count())
        })?;
        needed.extend((served > 0 || !entry.position.as_needed).then_some(place));
    }
    Ok(needed)
}

fn needed_by_shared_libraries(unpacked: &Unpacked) -> Staged<Watched> {
    let mut needed = Watched::default();
    let entries = unpacked.entries.iter();
    for entry in entries.filter(|entry| matches!(entry.content, Content::SharedLibrary)) {
        Native::loose(entry.file.clone()).with_elf(|elf| {
            for symbol in elf.symbols()?.iter().filter(|it| it.is_undefined() && !it.is_weak()) {
                needed.watch(symbol.name);
            }
            Ok(())
        })?;
    }
    Ok(needed)
}
