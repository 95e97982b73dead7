//! Writes the native link, so that it comes out as the linker's own would after its backends.

mod elf;
mod mach_o;

use crate::backend;
use crate::declined::{About, Staged};
use crate::files::{map, update};
use crate::labels::Labels;
use crate::layout;
use crate::link::{Link, Part};
use crate::linker_line::Linker;
use crate::thin_link::{Inputs, Mirror, regular_object};
use crate::unpack::{Content, Entry};
use foldhash::HashSet;
use hone_cc::response_file;
use hone_graph::path;
use std::path::{Path, PathBuf};

/// An object that was generated, and the place of the module that it came from, if only one.
type Generated = (PathBuf, Option<usize>);

pub fn gather(link: &Link, part: &Part) -> Staged<()> {
    let Part { line, layout, plan, unpacked, .. } = part;
    let (mut generated, labels) = (Vec::new(), Labels::of(part));
    generated.extend(plan.has_regular_object.then(|| (regular_object(part), None)));
    for &object in &plan.thin {
        generated.extend(finish(part, &labels, object)?.map(|file| (file, Some(object))));
    }
    let directory = layout.file(layout::GATHERED);
    // What is left there is only overwritten or ignored.
    let _ = std::fs::remove_dir_all(&directory);
    let loaded = plan.loaded.iter().copied().collect();
    let mut gatherer =
        Gatherer { link, part, loaded, directory, written: 0, inputs: Inputs::new(line.linker) };
    let describe = match line.linker {
        Linker::Lld | Linker::Gnu => gatherer.elf(generated).map(|()| elf::depfile as Describe),
        Linker::MachO => gatherer.mach_o(generated).map(|()| mach_o::dependency_info as Describe),
    }?;

    let output = [b"-o".to_vec(), line.output.clone()];
    let arguments = [&line.options[..], &line.reports, &output, &gatherer.inputs.finish()].concat();
    update(&layout.file(layout::LINK_ARGUMENTS), &response_file::join(&arguments))?;
    let Some(file) = &line.dependency_file else { return Ok(()) };
    let mut seen = HashSet::default();
    let inputs = unpacked.read.iter().chain(&line.read_files).filter(|&input| seen.insert(input));
    let inputs: Vec<_> = inputs.map(path::to_bytes).collect();
    std::fs::write(file, describe(&line.output, &inputs)).about(file)
}

/// Gives the content of the file that lists the original inputs of an output.
type Describe = fn(&[u8], &[&[u8]]) -> Vec<u8>;

/// Puts the real checksums and names in what a backend made, and its split DWARF where debuggers look for
/// that. Returns the object to link.
fn finish(part: &Part, labels: &Labels<'_>, object: usize) -> Staged<Option<PathBuf>> {
    let stand_ins = &part.unpacked.stand_ins;
    let Some(module) = part.unpacked.objects[object].module() else { return Ok(None) };
    if let Some([own, sought]) = backend::split_debug_files(part, module) {
        let bytes = map(&own)?;
        update(&sought, stand_ins.restore(&bytes).as_deref().unwrap_or(&bytes))?;
    }
    let file = backend::object(part, module);
    if stand_ins.is_empty() && labels.is_empty() {
        return Ok(Some(file));
    }
    let bytes = map(&file)?;
    let restored = stand_ins.restore(&bytes);
    let renamed = labels.restore(module, restored.as_deref().unwrap_or(&bytes)).about(&file)?;
    let Some(bytes) = renamed.or(restored) else { return Ok(Some(file)) };
    let finished = part.layout.named_after(layout::FINISHED, &module.file, "o");
    update(&finished, &bytes).map(|_| Some(finished))
}

struct Gatherer<'a> {
    link: &'a Link,
    part: &'a Part,
    loaded: HashSet<usize>,
    directory: PathBuf,
    written: usize,
    inputs: Inputs,
}

impl Gatherer<'_> {
    /// Passes what may still be needed of an input: code generation can call a library function,
    /// or a native member that the thin link did not load.
    fn leftovers(&mut self, entry: &Entry) -> Staged<()> {
        self.inputs.enter(entry.position);
        let objects = &self.part.unpacked.objects;
        let is_left =
            |object: usize| objects[object].module().is_none() && !self.loaded.contains(&object);
        match entry.content {
            Content::SharedLibrary => self.inputs.as_it_is(entry),
            _ if !entry.is_lazy() => {}
            Content::NativeArchive => self.inputs.as_it_is(entry),
            Content::Object if is_left(entry.objects.start) => {
                self.inputs.object(&entry.file, true)
            }
            Content::Object => {}
            Content::UnpackedArchive(_) => {
                if let Some(mirror) = Mirror::new(self.part, entry, &is_left)? {
                    mirror.write(self.link, &[])?;
                    self.inputs.archive(&mirror.file, entry);
                }
            }
        }
        Ok(())
    }

    /// Gives `content` a file with the last part of `name`, which scripts and messages go by.
    fn write(&mut self, name: &[u8], content: &[u8]) -> Staged<PathBuf> {
        self.written += 1;
        let name = Path::new(path::from_bytes(path::split(name).1));
        let file = self.directory.join(self.written.to_string()).join(name);
        update(&file, content).map(|_| file)
    }
}
