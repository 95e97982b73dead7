//! Merging small modules before the thin link, so that many share one backend.
//!
//! Only neighbours that are loaded in any case are merged, so the order of constructors and the
//! choice among definitions stay as they were.

use crate::backend::{clang, set_of};
use crate::declined::{About, Staged};
use crate::files::map;
use crate::layout;
use crate::link_state::{Link, NewStage};
use crate::linker_line::Linker;
use crate::modules::{Module, Original};
use crate::part::Part;
use crate::unpacked::{Code, Content, Entry, Merge};
use bstr::ByteSlice;
use hone_base::{KeyBuilder, checksum, path, publish};
use hone_graph::Declared;
use std::ffi::OsString;
use std::path::PathBuf;

/// One module in so many starts a group.
const USUAL_GROUP: u64 = 16;

/// The indexes of objects that are merged into one, with the root first.
pub type Group = Vec<usize>;

/// Whether a module starts a group follows from its name alone. So adding one, or one that outgrows
/// the limit, changes the group that it falls in and no other.
pub fn groups(part: &Part) -> Vec<Group> {
    let (objects, mut groups) = (&part.unpacked.objects, Vec::<Group>::new());
    // `--wrap` goes by which module makes a reference.
    if !part.line.wrapped.is_empty() {
        return groups;
    }
    let mut mentions = vec![0; objects.len()];
    let entries = &part.unpacked.entries;
    entries.iter().flat_map(|entry| entry.objects.clone()).for_each(|object| mentions[object] += 1);
    let mut open = None;
    // After an archive, one module's reference may load a member before the next can define the name.
    for (place, entry) in entries.iter().enumerate().take_while(|(_, it)| !is_archive(it)) {
        let container = (!matches!(entry.content, Content::Object)).then_some(place);
        // An archive's members are loaded between its neighbours, so a group ends at an archive.
        open = open.filter(|_| container.is_none());
        for number in entry.objects.clone() {
            let module = objects[number].module().filter(|module| {
                module.facts.may_merge() && !entry.is_lazy() && mentions[number] == 1
            });
            let kind = module.map(|module| (container, &module.facts.triple));
            let starts = checksum(&objects[number].name).is_multiple_of(USUAL_GROUP);
            match groups.last_mut() {
                Some(group) if kind.is_some() && kind == open && !starts => group.push(number),
                _ => groups.extend(kind.map(|_| vec![number])),
            }
            open = kind;
        }
    }
    groups.retain(|group| group.len() > 1);
    groups
}

fn is_archive(entry: &Entry) -> bool {
    entry.is_lazy() && !matches!(entry.content, Content::SharedLibrary)
}

pub fn stages(link: &Link, part: &Part, groups: &[Group]) -> Staged<Vec<NewStage>> {
    let (tools, mut script, mut stages) = (set_of(&link.tools()?, None), Vec::new(), Vec::new());
    for group in groups {
        let (modules, output) = (modules(part, group), output(part, group));
        let flags = ["-cc1", "-triple", &modules[0].facts.triple, "-O0"];
        let mut arguments: Vec<OsString> = flags.map(Into::into).to_vec();
        arguments.extend(["-flto=thin", "-emit-llvm-bc", "-Werror"].map(Into::into));
        for module in &modules[1..] {
            arguments.extend(["-mlink-bitcode-file".into(), (&module.file).into()]);
        }
        arguments.extend(["-o".into(), (&output).into(), "-x".into(), "ir".into()]);
        arguments.push((&modules[0].file).into());
        let program = clang(link, arguments);
        script.extend(program.shell_line().iter().chain(b"\n"));

        let digests = modules.iter().map(|module| module.digest);
        let identity = digests.fold(KeyBuilder::new("thinlto merge"), KeyBuilder::with).finish();
        let files: Vec<_> = modules.iter().map(|module| module.file.clone()).collect();
        let reads = Some(Box::new(move || files.clone()) as _);
        let declared = Declared { may_fail: true, reads, ..Declared::new(identity, tools.clone()) };
        let description = format!("Merging modules into {}", part.unpacked.objects[group[0]].name);
        let stage = link.stage(crate::kind::MERGE, description, 50, declared.into_work(program));
        stages.push(NewStage { key: Some(identity), ..NewStage::new(stage, output) });
    }
    let file = part.layout.file(layout::MERGE_COMMANDS);
    publish(&file, &script).about(&file).map(|()| stages)
}

/// Puts each merged module in the place of its group. A group that Clang would not merge, say for
/// flags that conflict, stays as it was.
pub fn adopt(link: &Link, part: &mut Part, groups: &[Group]) -> Staged<()> {
    let is_elf = part.line.linker != Linker::MachO;
    for group in groups {
        let Ok(bytes) = map(&output(part, group)) else { continue };
        let modules = modules(part, group);
        let names = modules.iter().map(|module| path::split(path::to_bytes(&module.file)).1);
        let members = format!("+{:016x}", checksum(&bstr::join("\n", names)));
        let identity =
            [part.unpacked.objects[group[0]].name.as_bytes(), members.as_bytes()].concat();
        // The members already hold placeholders for their checksums, so none are assigned here.
        let original = Original { identity: &identity, bytes: &bytes, stamp: None };
        let merged = link.modules.copy(&original, &part.layout.modules, None, &|_| is_elf)?;
        link.used.note(&merged.file);
        let objects = &mut part.unpacked.objects;
        (objects[group[0]].code, objects[group[0]].merge) = (Code::Bitcode(merged), Merge::Root);
        group[1..].iter().for_each(|&object| objects[object].merge = Merge::Absorbed(group[0]));
    }
    Ok(())
}

fn modules<'a>(part: &'a Part, group: &Group) -> Vec<&'a Module> {
    group.iter().filter_map(|&object| Some(&**part.unpacked.objects[object].module()?)).collect()
}

fn output(part: &Part, group: &Group) -> PathBuf {
    part.layout.named_after(layout::MERGED, &modules(part, group)[0].file, "bc")
}
