//! The inputs of a native ELF link.
//!
//! The order in which objects are laid out is that of their constructors, so all that was loaded is
//! passed eagerly, in the linker's order, and what may still be needed comes after it.

use super::gatherer::{Gatherer, Generated};
use crate::archive;
use crate::declined::Staged;
use crate::linker_line::{Linker, Position};
use crate::native::{Native, Source};
use crate::resolution::{Resolution, needed_libraries};
use crate::unpacked::{Content, Entry};
use foldhash::HashSet;
use hone_base::path;
use hone_cc::escape_for_depfile as escape;

impl Gatherer<'_> {
    pub(super) fn elf(&mut self, generated: Vec<Generated>) -> Staged<()> {
        let objects = &self.part.unpacked.objects;
        // `--exclude-libs` goes by the archive that an object is in.
        let native = |(file, module): Generated| {
            let hidden = module.map(|module| &objects[module]).filter(|module| module.is_hidden);
            Native { source: Source::File(file), member: hidden.and_then(|it| it.member.clone()) }
        };
        let generated: Vec<_> = generated.into_iter().map(native).collect();
        let resolution = Resolution::learn(self.part, &generated)?;
        if self.part.line.linker == Linker::Gnu {
            self.for_gnu_ld(&generated, &resolution)?;
        } else {
            self.for_lld(&generated, &resolution)?;
        }
        self.inputs.end_group();
        let ends_static = self.part.line.last_position.static_only;
        self.inputs.arguments.extend(ends_static.then(|| b"-Bstatic".to_vec()));
        Ok(())
    }

    /// lld lays out the native objects in the order of loading, and the generated ones after them.
    /// A shared library wins over an unloaded member, wherever either stands.
    fn for_lld(&mut self, generated: &[Native], resolution: &Resolution) -> Staged<()> {
        self.eagerly(&self.natives(&|_| true), resolution, false)?;
        self.eagerly(generated, resolution, true)?;
        let entries = &self.part.unpacked.entries;
        let (shared, others): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| matches!(entry.content, Content::SharedLibrary));
        shared.into_iter().chain(others).try_for_each(|entry| self.leftovers(entry))?;
        // The thin link has checked the version script, some of whose symbols are now optimised away.
        self.inputs.arguments.push(b"--undefined-version".to_vec());
        Ok(())
    }

    /// GNU ld puts the generated objects where the first module was, or before the archives that
    /// lead up to it, and searches what follows again. The archives before that are spent.
    fn for_gnu_ld(&mut self, generated: &[Native], resolution: &Resolution) -> Staged<()> {
        let (entries, objects) = (&self.part.unpacked.entries, &self.part.unpacked.objects);
        let is_archive =
            |entry: &Entry| !matches!(entry.content, Content::Object | Content::SharedLibrary);
        let first =
            self.part.plan.loaded.iter().find(|&&object| objects[object].module().is_some());
        let holds_first = |entry: &Entry| first.is_some_and(|first| entry.objects.contains(first));
        let mut split = entries.iter().position(holds_first).unwrap_or(0);
        while split > 0 && entries[split - 1..=split].iter().all(is_archive) {
            split -= 1;
        }
        let group = entries[split].position.group;
        while split > 0 && group.is_some() && entries[split - 1].position.group == group {
            split -= 1;
        }
        let end =
            entries.iter().rposition(|entry| !entry.ends_the_link()).map_or(0, |last| last + 1);
        let (before, after) = (&entries[..split], &entries[end.max(split)..]);

        // An archive that is named again later may give more members then.
        let loaded = self.part.plan.loaded.iter();
        let early: HashSet<_> = loaded.take_while(|&object| Some(object) != first).collect();
        let mut placed = HashSet::default();
        for entry in before {
            self.inputs.enter(entry.position);
            let own = entry.objects.clone().filter(|object| early.contains(object));
            let own: HashSet<_> = own.filter(|&object| placed.insert(object)).collect();
            self.eagerly(&self.natives(&|object| own.contains(&object)), resolution, false)?;
            if !is_archive(entry) {
                self.leftovers(entry)?;
            }
        }
        self.inputs.end_group();
        self.eagerly(generated, resolution, true)?;
        placed.extend(after.iter().flat_map(|entry| entry.objects.clone()));
        self.eagerly(&self.natives(&|object| !placed.contains(&object)), resolution, false)?;
        // A shared library that is in the link by now wins over any member that is not.
        let needed = needed_libraries(self.part)?;
        let (shared, others): (Vec<_>, Vec<_>) =
            (split..end).partition(|place| needed.contains(place));
        shared.into_iter().for_each(|place| self.needed(&entries[place]));
        others.into_iter().try_for_each(|place| self.leftovers(&entries[place]))?;
        self.inputs.end_group();
        let is_last = |object| after.iter().any(|entry| entry.objects.contains(&object));
        self.eagerly(&self.natives(&is_last), resolution, false)
    }

    /// Keeps the library in the output even if the references to it have been optimised away.
    fn needed(&mut self, library: &Entry) {
        self.inputs.enter(Position { group: None, ..library.position });
        let name = library.arguments.last().cloned();
        self.inputs.arguments.extend([b"--no-as-needed".to_vec()].into_iter().chain(name));
    }

    /// The wanted native objects that the thin link loaded, in the order of loading.
    fn natives(&self, is_wanted: &dyn Fn(usize) -> bool) -> Vec<Native> {
        let wanted = self.part.plan.loaded.iter().filter(|&&object| is_wanted(object));
        wanted.filter_map(|&object| self.part.unpacked.objects[object].native()).collect()
    }

    /// Members go into archives with the names of those that they came from, which
    /// `--exclude-libs` and the linker's messages go by.
    fn eagerly(
        &mut self,
        objects: &[Native],
        resolution: &Resolution,
        is_generated: bool,
    ) -> Staged<()> {
        let patched = |object: &Native| object.with_elf(|elf| resolution.patch(elf, is_generated));
        let archive = |object: &Native| object.member.clone().map(|(archive, _)| archive);
        for run in
            objects.chunk_by(|one, other| one.member.is_some() && archive(one) == archive(other))
        {
            if let (None, Source::File(file)) = (&run[0].member, &run[0].source) {
                let copy = patched(&run[0])?.map(|bytes| self.write(path::to_bytes(file), &bytes));
                self.inputs.object(copy.transpose()?.as_ref().unwrap_or(file), false);
                continue;
            }
            let mut writer = archive::Writer::new();
            for object in run {
                let (patched, name) =
                    (patched(object)?, object.member.clone().unwrap_or_default().1);
                let name = path::split(&name).1;
                object.with_bytes(|bytes| writer.add(name, patched.as_deref().unwrap_or(bytes)))?;
            }
            let file = self.write(&archive(&run[0]).unwrap_or_default(), writer.bytes())?;
            self.inputs.between(Some(["--whole-archive", "--no-whole-archive"]), &file);
        }
        Ok(())
    }
}

/// As `--dependency-file` writes it.
pub fn depfile(output: &[u8], inputs: &[&[u8]]) -> Vec<u8> {
    let inputs: Vec<_> = inputs.iter().map(|input| escape(input)).collect();
    let rule = [&escape(output)[..], b": \\\n ", &bstr::join(" \\\n ", &inputs)].concat();
    [&rule[..], b"\n\n", &bstr::join(":\n\n", &inputs), b":\n"].concat()
}
