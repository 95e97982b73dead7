//! Writes the native link, so that it comes out as the linker's own would after its backends.

mod elf;
mod gatherer;
mod mach_o;

use crate::declined::{About, Staged};
use crate::files::{map, update};
use crate::labels::Labels;
use crate::link_state::Link;
use crate::linker_line::Linker;
use crate::part::Part;
use crate::thin_link::{Inputs, regular_object};
use crate::{backend, layout};
use foldhash::HashSet;
use gatherer::Gatherer;
use hone_base::path;
use hone_cc::response_file;
use std::path::PathBuf;

pub fn gather(link: &Link, part: &Part) -> Staged<()> {
    let Part { line, layout, plan, unpacked, .. } = part;
    let (mut generated, labels) = (Vec::new(), Labels::of(part));
    generated.extend(plan.has_regular_object.then(|| (regular_object(part), None)));
    for &object in &plan.thin {
        generated.extend(finish(part, &labels, object)?.map(|file| (file, Some(object))));
    }
    let directory = layout.file(layout::GATHERED);
    // A failure is harmless: old files are overwritten or never read.
    let _ = std::fs::remove_dir_all(&directory);
    let loaded = plan.loaded.iter().copied().collect();
    let mut gatherer =
        Gatherer { link, part, loaded, directory, written: 0, inputs: Inputs::new(line.linker) };
    match line.linker {
        Linker::Lld | Linker::Gnu => gatherer.elf(generated)?,
        Linker::MachO => gatherer.mach_o(generated)?,
    }

    let output = [b"-o".to_vec(), line.output.clone()];
    let arguments = [&line.options[..], &line.reports, &output, &gatherer.inputs.finish()].concat();
    update(&layout.file(layout::LINK_ARGUMENTS), &response_file::join(&arguments))?;
    let Some(file) = &line.dependency_file else { return Ok(()) };
    let mut seen = HashSet::default();
    let inputs = unpacked.read.iter().chain(&line.read_files).filter(|&input| seen.insert(input));
    let inputs: Vec<_> = inputs.map(path::to_bytes).collect();
    let describe =
        if line.linker == Linker::MachO { mach_o::dependency_info } else { elf::depfile };
    std::fs::write(file, describe(&line.output, &inputs)).about(file)
}

/// Restores the real checksums and names in a backend's output, and copies its split DWARF to where
/// debuggers look. Returns the object to link.
fn finish(part: &Part, labels: &Labels<'_>, object: usize) -> Staged<Option<PathBuf>> {
    let placeholders = &part.unpacked.placeholders;
    let Some(module) = part.unpacked.objects[object].module() else { return Ok(None) };
    if let Some([own, sought]) = backend::split_debug_files(part, module) {
        let bytes = map(&own)?;
        update(&sought, placeholders.restore(&bytes).as_deref().unwrap_or(&bytes))?;
    }
    let file = backend::object(part, module);
    if placeholders.is_empty() && labels.is_empty() {
        return Ok(Some(file));
    }
    let bytes = map(&file)?;
    let restored = placeholders.restore(&bytes);
    let renamed = labels.restore(module, restored.as_deref().unwrap_or(&bytes)).about(&file)?;
    let Some(bytes) = renamed.or(restored) else { return Ok(Some(file)) };
    let finished = part.layout.named_after(layout::FINISHED, &module.file, "o");
    update(&finished, &bytes).map(|_| Some(finished))
}
