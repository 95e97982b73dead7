//! The first step: lists all that the link may load, and gives every module a file of its own.

use crate::archive::{self, Place};
use crate::declined::{About, Declined, Staged, decline};
use crate::files::{Bytes, update};
use crate::inputs::{self, Input};
use crate::layout::{Layout, file_name};
use crate::link_state::Link;
use crate::linker_line::{Linker, LinkerLine, Position};
use crate::modules::{Facts, Original};
use crate::native::Source;
use crate::unpacked::{Code, Content, Entry, LinkObject, Merge, Unpacked, member_name};
use crate::{bitcode, elf, mach_o};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{Stamp, path};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub fn unpack(link: &Link, line: &LinkerLine, layout: &Layout, version: u32) -> Staged<Unpacked> {
    // These flags would hide the placeholders where they cannot be put back.
    let hides = |flag: &String| flag.contains("compress") || flag.contains("embed");
    let mut unpacker = Unpacker {
        link,
        line,
        layout,
        directory: link.environment.directory.clone(),
        uses_placeholders: !link.options.backend_flags.iter().chain(&line.code.flags).any(hides),
        archives: HashMap::default(),
        unpacked: Unpacked::default(),
    };
    let scripts = inputs::for_each(line, &link.consulted, &mut |input| unpacker.input(input))?;
    let mut unpacked = unpacker.unpacked;
    unpacked.read.extend(scripts);
    let modules =
        || unpacked.objects.iter().filter_map(|object| Some((object, &object.module()?.facts)));
    if !modules().any(|(_, facts)| facts.has_thin_module) {
        return Err(Declined::NotThinLto);
    }
    for (object, facts) in modules() {
        if let Some(producer) = facts.producer.filter(|&producer| producer > version) {
            return decline(format!(
                "{} is bitcode from LLVM {producer}, which is newer than this Clang, {version}",
                object.name
            ));
        }
    }
    if link.options.orders_inputs {
        order(&mut unpacked.entries);
    }
    Ok(unpacked)
}

/// Puts what is loaded in any case first, so that no member is loaded for a symbol that it defines.
fn order(entries: &mut [Entry]) {
    let rank = |entry: &Entry| match entry.content {
        _ if entry.starts_the_link() => 0,
        _ if entry.ends_the_link() => 5,
        Content::SharedLibrary => 3,
        _ if entry.is_lazy() => 4,
        Content::Object => 2,
        _ => 1,
    };
    entries.sort_by_key(rank);
    // GNU ld must look at the shared libraries again for what the members need.
    for entry in entries {
        entry.position.group = matches!(rank(entry), 3 | 4).then_some(0);
    }
}

struct Unpacker<'a> {
    link: &'a Link,
    line: &'a LinkerLine,
    layout: &'a Layout,
    directory: PathBuf,
    uses_placeholders: bool,
    /// The index of each archive among the entries. A link often names an archive twice.
    archives: HashMap<PathBuf, usize>,
    unpacked: Unpacked,
}

impl Unpacker<'_> {
    fn input(&mut self, input: Input) -> Staged<()> {
        let Input { file, bytes, stamp, range, position, arguments } = input;
        if let Some(&earlier) = self.archives.get(&file) {
            let earlier = self.unpacked.entries[earlier].clone();
            self.unpacked.entries.push(Entry { position, arguments, ..earlier });
            return Ok(());
        }
        self.unpacked.read.push(file.clone());
        let (first, bytes, mut name) =
            (self.unpacked.objects.len(), Arc::new(bytes), self.name(&file));
        let (part, is_whole_file) = (&bytes[range.clone()], range.len() == bytes.len());
        if !is_whole_file {
            name.extend([b"@", self.line.apple.architecture.as_bytes()].concat());
        }
        let content = if archive::is_archive(part) {
            self.archives.insert(file.clone(), self.unpacked.entries.len());
            self.archive(&file, &name, &bytes, range, stamp, position)?
        } else if bitcode::is_bitcode(part) || self.is_native(part) {
            let code = match () {
                () if bitcode::is_bitcode(part) => self.module(&name, part, stamp)?,
                () if is_whole_file => Code::Native(Source::File(file.clone())),
                () => Code::Native(Source::Inside(bytes.clone(), range)),
            };
            let (name, merge) = (name.into(), Merge::Standalone);
            let object = LinkObject { name, code, member: None, is_hidden: false, merge };
            self.unpacked.objects.push(object);
            Content::Object
        } else {
            Content::SharedLibrary
        };
        let objects = first..self.unpacked.objects.len();
        self.unpacked.entries.push(Entry { file, position, arguments, content, objects });
        Ok(())
    }

    fn archive(
        &mut self,
        file: &Path,
        archive_name: &[u8],
        whole: &Arc<Bytes>,
        range: Range<usize>,
        stamp: Option<Stamp>,
        position: Position,
    ) -> Staged<Content> {
        let bytes = &whole[range.clone()];
        let members = archive::members(file, bytes).about(file)?;
        let mut names = HashSet::default();
        let stays = members.iter().all(|member| {
            matches!(&member.place, Place::Inside(at) if !bitcode::is_bitcode(&bytes[at.clone()]))
                && names.insert(path::split(member.name).1)
        });
        let file_name = path::split(path::to_bytes(file)).1;
        let mut name_counts = HashMap::<_, usize>::default();
        for member in &members {
            let mut name = member_name(archive_name, &self.name(path::from_bytes(member.name)));
            if let number @ 2.. =
                *name_counts.entry(name.clone()).and_modify(|n| *n += 1).or_insert(1)
            {
                name.extend(format!("#{number}").bytes());
            }
            let code = match &member.place {
                Place::Inside(at) if stays => Code::Native(Source::Inside(
                    whole.clone(),
                    range.start + at.start..range.start + at.end,
                )),
                Place::Inside(at) => self.member(&name, &bytes[at.clone()], stamp)?,
                Place::File(own) => {
                    self.unpacked.read.push(own.clone());
                    let (bytes, stamp) = self.link.consulted.map_stamped(own)?;
                    self.member(&name, &bytes, stamp)?
                }
            };
            self.unpacked.objects.push(LinkObject {
                name: name.into(),
                code,
                member: Some((file_name.to_vec(), member.name.to_vec())),
                is_hidden: position.hidden || self.line.excludes(file_name),
                merge: Merge::Standalone,
            });
        }
        Ok(match self.line.linker {
            _ if stays => Content::NativeArchive,
            // lld reads the members' symbols, and needs no index.
            Linker::Lld => Content::UnpackedArchive(None),
            _ => {
                Content::UnpackedArchive(archive::index(bytes, &members).about(file)?.map(Arc::new))
            }
        })
    }

    fn member(&mut self, name: &[u8], bytes: &[u8], stamp: Option<Stamp>) -> Staged<Code> {
        if bitcode::is_bitcode(bytes) {
            return self.module(name, bytes, stamp);
        }
        if !self.is_native(bytes) {
            return decline(format!("{} is neither a 64-bit object nor bitcode", name.as_bstr()));
        }
        let file = self.layout.modules.join(file_name(name, name) + ".o");
        self.link.used.note(&file);
        let _lock = self.link.modules.lock();
        update(&file, bytes).map(|_| Code::Native(Source::File(file)))
    }

    fn module(&mut self, identity: &[u8], bytes: &[u8], stamp: Option<Stamp>) -> Staged<Code> {
        let placeholders = self.uses_placeholders.then_some(&mut self.unpacked.placeholders);
        let original = Original { identity, bytes, stamp };
        // Only in an ELF object can the names be put back. A merged module gets labels as a whole.
        let wants_labels = |facts: &Facts| {
            self.line.linker != Linker::MachO
                && !(self.link.options.merges_modules && facts.may_merge())
        };
        let module =
            self.link.modules.copy(&original, &self.layout.modules, placeholders, &wants_labels)?;
        self.link.used.note(&module.file);
        Ok(Code::Bitcode(module))
    }

    fn is_native(&self, bytes: &[u8]) -> bool {
        if self.line.linker == Linker::MachO {
            mach_o::is_object(bytes)
        } else {
            elf::is_object(bytes)
        }
    }

    fn name(&self, file: &Path) -> Vec<u8> {
        let spelled = path::to_bytes(file.strip_prefix(&self.directory).unwrap_or(file));
        // Through a symbolic link, `a/../b` need not be `b`.
        if spelled.contains_str("/../") { spelled.to_vec() } else { path::canonical(spelled) }
    }
}
