//! Writes the thin link, so that it loads what the original link would, and knows each module by a
//! path that a backend can open.

use crate::archive::{self, Index};
use crate::bitcode::Exports;
use crate::declined::{About, Staged, decline};
use crate::files::{holds, map, update};
use crate::layout::{self, file_name};
use crate::link_state::Link;
use crate::linker_line::{Arguments, Linker, Position};
use crate::part::{Names, Part};
use crate::unpacked::{Content, Entry, Merge, member_name};
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{path, publish};
use hone_cc::response_file;
use std::path::{Path, PathBuf};

/// Where the thin link leaves the code of any regular LTO modules.
pub fn regular_object(part: &Part) -> PathBuf {
    match part.line.linker {
        Linker::MachO => {
            part.layout.file(&format!("regular/0.{}.lto.o", part.line.apple.architecture))
        }
        _ => part.layout.file("regular-lto.o"),
    }
}

pub fn write(link: &Link, part: &Part) -> Staged<Names> {
    let Part { line, layout, .. } = part;
    let mut writer =
        Writer { link, part, names: Names::default(), inputs: Inputs::new(line.linker) };
    part.unpacked.entries.iter().try_for_each(|entry| writer.entry(entry))?;

    let option = |name: &str, file: &Path| [name.as_bytes(), path::to_bytes(file)].concat();
    let (from, to) = (layout.modules.join(""), layout.index_file(&layout.modules, ""));
    if path::to_bytes(&to).find_byteset(";\n").is_some() {
        return decline("the path of its directory holds a semicolon or a newline");
    }
    let start = if line.linker == Linker::Gnu { "-plugin-opt=" } else { "--" };
    let regular = regular_object(part);
    let mut arguments = [&line.options[..], &line.lto_options, &writer.inputs.finish()].concat();
    arguments.extend([
        b"-v".to_vec(),
        b"-t".to_vec(),
        option(&format!("{start}thinlto-index-only="), &layout.file(layout::INDEX_MODULES)),
        [option(&format!("{start}thinlto-prefix-replace="), &from), option(";", &to)].concat(),
    ]);
    // `-import-declaration` is wanted for the addressing of variables, which it covers from LLVM
    // 20.
    if part.version >= 20 && Exports::knows_release(part.version) {
        arguments.extend(match line.linker {
            Linker::Gnu => vec![b"-plugin-opt=-import-declaration".to_vec()],
            _ => vec![b"-mllvm".to_vec(), b"-import-declaration".to_vec()],
        });
    }
    let unwritten = option("--output=", &layout.file("unwritten"));
    arguments.extend(match line.linker {
        Linker::Lld => vec![unwritten, option("--lto-obj-path=", &regular)],
        // A second `-t` adds the members of archives.
        Linker::Gnu => vec![unwritten, option("-plugin-opt=obj-path=", &regular), b"-t".to_vec()],
        // `ld64.lld` writes no output here, but the output's name decides which libraries it may
        // use.
        Linker::MachO => {
            let directory = option("", &regular.with_file_name(""));
            vec![b"-o".to_vec(), line.output.clone(), b"-object_path_lto".to_vec(), directory]
        }
    });
    let file = layout.file(layout::INDEX_ARGUMENTS);
    update(&file, &response_file::join(&arguments)).map(|_| writer.names)
}

/// A link's inputs, with the flags that go around them.
pub struct Inputs {
    linker: Linker,
    position: Position,
    pub arguments: Arguments,
}

impl Inputs {
    pub fn new(linker: Linker) -> Self {
        Self { linker, position: Position::default(), arguments: Vec::new() }
    }

    /// Only GNU ld needs groups, or to know that what follows is static.
    pub fn enter(&mut self, position: Position) {
        let (old, Position { group, static_only, .. }) = (self.position, position);
        if self.linker != Linker::Gnu {
            return;
        }
        if group != old.group {
            self.arguments.extend(old.group.map(|_| b"--end-group".to_vec()));
            self.arguments.extend(group.map(|_| b"--start-group".to_vec()));
        }
        if static_only != old.static_only {
            self.arguments.push(if static_only { "-Bstatic" } else { "-Bdynamic" }.into());
        }
        self.position = position;
    }

    pub fn end_group(&mut self) {
        self.enter(Position { group: None, ..self.position });
    }

    pub fn object(&mut self, file: &Path, is_lazy: bool) {
        self.between(is_lazy.then_some(["--start-lib", "--end-lib"]), file);
    }

    /// Passes `file` as the archive of `entry` was passed.
    pub fn archive(&mut self, file: &Path, entry: &Entry) {
        let is_whole = !entry.is_lazy();
        if self.linker != Linker::MachO {
            return self
                .between(is_whole.then_some(["--whole-archive", "--no-whole-archive"]), file);
        }
        let flag = if entry.position.hidden {
            Some("-load_hidden")
        } else {
            is_whole.then_some("-force_load")
        };
        self.arguments
            .extend(flag.map(Into::into).into_iter().chain([path::to_bytes(file).to_vec()]));
    }

    /// For a shared library, or an archive that is not unpacked.
    pub fn as_it_is(&mut self, entry: &Entry) {
        match entry.content {
            Content::NativeArchive => self.archive(&entry.file, entry),
            _ => self.arguments.extend_from_slice(&entry.arguments),
        }
    }

    pub fn finish(mut self) -> Arguments {
        self.end_group();
        self.arguments
    }

    pub fn between(&mut self, flags: Option<[&str; 2]>, file: &Path) {
        self.arguments.extend(flags.map(|[before, _]| before.into()));
        self.arguments.push(path::to_bytes(file).to_vec());
        self.arguments.extend(flags.map(|[_, after]| after.into()));
    }
}

/// A thin archive with the name and the index of an unpacked one, and the files of some of its
/// members. Unlike `--start-lib`, it is an archive to every option and rule that concerns them.
pub struct Mirror {
    pub file: PathBuf,
    bytes: Vec<u8>,
    /// Each is an object, its name here, and the offset of its header.
    members: Vec<(usize, Vec<u8>, usize)>,
}

impl Mirror {
    /// `None` if no member is wanted.
    pub fn new(
        part: &Part,
        entry: &Entry,
        is_wanted: &dyn Fn(usize) -> bool,
    ) -> Staged<Option<Self>> {
        let (mut places, mut files, mut wanted) = (HashMap::default(), Vec::new(), Vec::new());
        for number in entry.objects.clone().filter(|&number| is_wanted(number)) {
            let object = &part.unpacked.objects[number];
            if let Merge::Absorbed(root) = object.merge {
                places.insert(number, places[&root]);
            } else if let Some(file) = object.file() {
                places.insert(number, files.len());
                let name = [b"../", path::split(path::to_bytes(file)).1].concat();
                files.push((name, file.metadata().about(file)?.len() as usize));
                wanted.push(number);
            }
        }
        let Content::UnpackedArchive(index) = &entry.content else { return Ok(None) };
        let index: Option<Index> = index.as_ref().map(|index| {
            let place = |place| places.get(&(entry.objects.start + place)).copied();
            index.iter().filter_map(|(name, at)| Some((name.clone(), place(*at)?))).collect()
        });
        let Some(&first) = wanted.first() else { return Ok(None) };
        let (bytes, offsets) = archive::thin(&files, index.as_ref());

        let name = &part.unpacked.objects[first].name;
        let archive_name = name.rsplit_once_str("(").map_or(&name[..], |(archive, _)| archive);
        let identity = bstr::join("\n", files.iter().map(|(name, _)| name));
        let directory = part.layout.modules.join(file_name(archive_name, &identity));
        let members = wanted.into_iter().zip(files).zip(offsets);
        Ok(Some(Self {
            file: directory.join(entry.file.file_name().unwrap_or_default()),
            bytes,
            members: members.map(|((object, (name, _)), offset)| (object, name, offset)).collect(),
        }))
    }

    /// Writes the archive, and the symbolic links in `links`, each a path and a target, beside it.
    pub fn write(&self, link: &Link, links: &[(PathBuf, &[u8])]) -> Staged<()> {
        self.file.parent().into_iter().for_each(|directory| link.used.note(directory));
        let _lock = link.modules.lock();
        if holds(&self.file, &self.bytes) && links.iter().all(|(file, _)| file.exists()) {
            return Ok(());
        }
        let directory = self.file.with_file_name("");
        // A failure is harmless: old files are never read.
        let _ = std::fs::remove_dir_all(&directory);
        publish(&self.file, &self.bytes).about(&self.file)?;
        links.iter().try_for_each(|(file, target)| {
            std::os::unix::fs::symlink(path::from_bytes(target), file).about(file)
        })
    }
}

struct Writer<'a> {
    link: &'a Link,
    part: &'a Part,
    names: Names,
    inputs: Inputs,
}

impl Writer<'_> {
    fn entry(&mut self, entry: &Entry) -> Staged<()> {
        let (linker, spelled) = (self.part.line.linker, path::to_bytes(&entry.file));
        self.inputs.enter(entry.position);
        match entry.content {
            Content::SharedLibrary | Content::NativeArchive => {
                self.inputs.as_it_is(entry);
                self.names.traced.insert(spelled.to_vec(), None);
                for number in entry.objects.clone() {
                    let member = self.part.unpacked.objects[number].member.as_ref();
                    let name = member.map_or(&[][..], |(_, name)| name);
                    let traced = match linker {
                        Linker::Lld => member_name(spelled, name),
                        Linker::Gnu => [b"(", spelled, b")", name].concat(),
                        Linker::MachO => member_name(spelled, path::split(name).1),
                    };
                    self.names.traced.insert(traced, Some(number));
                }
                Ok(())
            }
            Content::UnpackedArchive(_) if linker != Linker::Lld => self.mirror(entry),
            _ => entry.objects.clone().try_for_each(|number| self.loose(entry, number)),
        }
    }

    fn loose(&mut self, entry: &Entry, number: usize) -> Staged<()> {
        let object = &self.part.unpacked.objects[number];
        let file = object.file().unwrap_or(&entry.file);
        match (&object.merge, object.module()) {
            (Merge::Absorbed(_), _) => return Ok(()),
            (_, Some(module)) if object.is_hidden && module.facts.has_regular_module => {
                return decline(format!(
                    "--exclude-libs applies to {}, which needs regular LTO",
                    object.name
                ));
            }
            (_, Some(_)) if object.is_hidden => return self.excluded_module(entry, number, file),
            (_, Some(_)) => drop(self.names.modules.insert(number, file.to_owned())),
            (_, None) => {}
        }
        self.inputs.object(file, entry.is_lazy());
        self.names.traced.insert(path::to_bytes(file).to_vec(), Some(number));
        Ok(())
    }

    /// `--exclude-libs` goes by the name of a module's archive, so the module gets an archive of
    /// that name to itself. lld calls it `ARCHIVE(MEMBER at OFFSET)`, so a file is called that too.
    fn excluded_module(&mut self, entry: &Entry, number: usize, file: &Path) -> Staged<()> {
        let wrapper = file.with_extension("d").join(entry.file.file_name().unwrap_or_default());
        let (spelled, bytes, mut writer) =
            (path::to_bytes(&wrapper), map(file)?, archive::Writer::new());
        let known_as =
            member_name(spelled, format!("module.o at {}", archive::FIRST_MEMBER).as_bytes());
        writer.add(b"module.o", &bytes);
        let _lock = self.link.modules.lock();
        update(&wrapper, writer.bytes())?;
        update(path::from_bytes(&known_as), &bytes)?;
        self.inputs.archive(&wrapper, entry);
        self.names.modules.insert(number, path::from_bytes(&known_as).to_owned());
        self.names.traced.insert(member_name(spelled, b"module.o"), Some(number));
        Ok(())
    }

    fn mirror(&mut self, entry: &Entry) -> Staged<()> {
        let Some(mirror) = Mirror::new(self.part, entry, &|_| true)? else { return Ok(()) };
        let (spelled, mut links) = (path::to_bytes(&mirror.file), Vec::new());
        for (number, name, offset) in &mirror.members {
            let is_bitcode = self.part.unpacked.objects[*number].module().is_some();
            let (traced, known_as);
            if self.part.line.linker == Linker::MachO {
                traced = member_name(spelled, path::split(name).1);
                known_as =
                    path::from_bytes(&[&traced, offset.to_string().as_bytes()].concat()).to_owned();
                links.extend(is_bitcode.then(|| (known_as.clone(), &name[..])));
            } else {
                known_as = mirror.file.with_file_name(path::from_bytes(name));
                traced = path::to_bytes(&known_as).to_vec();
            }
            self.names.traced.insert(traced, Some(*number));
            self.names.modules.extend(is_bitcode.then_some((*number, known_as)));
        }
        self.names.traced.insert(spelled.to_vec(), None);
        // Keep it a `-l` search: GNU ld then shows the plugin the first member, which changes the
        // order.
        let modules = &self.part.layout.modules;
        match mirror.file.strip_prefix(modules) {
            Ok(inner) if entry.position.searched => {
                self.inputs.arguments.push([b"-L", path::to_bytes(modules)].concat());
                self.inputs
                    .archive(path::from_bytes(&[b"-l:", path::to_bytes(inner)].concat()), entry);
            }
            _ => self.inputs.archive(&mirror.file, entry),
        }
        mirror.write(self.link, &links)
    }
}
