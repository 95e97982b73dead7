//! Writes the native link so that it comes out as lld's own would after its backends.
//!
//! lld lays out the native objects in the order of loading and the LTO objects after them, which
//! fixes the order of constructors. So all that was loaded comes first, eagerly. Then come the
//! shared libraries, which in lld win over an unloaded member wherever either stands, and last the
//! unloaded native code, which code generation may have made calls to.

use crate::archive;
use crate::backend::Backends;
use crate::declined::{About, Staged};
use crate::layout::{self, Layout};
use crate::linker_line::LinkerLine;
use crate::native::{Native, Source};
use crate::plan::Plan;
use crate::resolution::Resolution;
use crate::unpack::{Lazy, Unpacked};
use foldhash::HashSet;
use hone_cc::response_file;
use hone_graph::{path, publish};
use std::path::{Path, PathBuf};

pub fn gather(line: &LinkerLine, unpacked: &Unpacked, plan: &Plan, layout: &Layout) -> Staged<()> {
    let regular =
        plan.has_regular_object.then(|| Native::loose(layout.file(layout::REGULAR_OBJECT)));
    let thin = plan.backends.iter().map(|backend| Native {
        source: Source::File(Backends::object(layout, backend)),
        member: backend.excluded_as.clone().map(|archive| (archive, backend.module.name.to_vec())),
    });
    let generated: Vec<_> = regular.into_iter().chain(thin).collect();
    let resolution = Resolution::learn(line, unpacked, plan, &generated)?;

    let directory = layout.file(layout::GATHERED);
    // What is left there is only overwritten or ignored.
    let _ = std::fs::remove_dir_all(&directory);
    let mut inputs =
        Inputs { directory, arguments: Vec::new(), open: None, written: 0, lazy: false };
    inputs.flag("--whole-archive")?;
    for (objects, is_generated) in [(&plan.natives, false), (&generated, true)] {
        for object in objects {
            inputs.add(object, object.with_elf(|elf| resolution.patch(elf, is_generated))?)?;
        }
    }
    inputs.flag("--no-whole-archive")?;
    inputs.arguments.extend(unpacked.shared_libraries.iter().cloned());
    inputs.lazy = true;
    for lazy in &unpacked.lazy {
        match lazy {
            Lazy::Archive(file) => inputs.flag(file)?,
            Lazy::Object(object) => inputs.add(object, None)?,
        }
    }
    // The thin link has checked the version script, some of whose symbols are now optimised away.
    inputs.flag("--undefined-version")?;
    inputs.arguments.extend(line.last_position.static_only.then(|| b"-Bstatic".to_vec()));

    let arguments = [
        &line.options[..],
        &line.reports,
        &[[b"--output=", &line.output[..]].concat()],
        &inputs.arguments,
    ]
    .concat();
    let file = layout.file(layout::LINK_ARGUMENTS);
    publish(&file, &response_file::join(&arguments)).about(&file)?;
    match &line.dependency_file {
        Some(file) => std::fs::write(
            file,
            depfile(&line.output, unpacked.read.iter().chain(&line.read_files)),
        )
        .about(file),
        None => Ok(()),
    }
}

/// The native link's inputs. Members go into archives with the names of those that they came
/// from, which `--exclude-libs` and the linker's messages go by.
struct Inputs {
    directory: PathBuf,
    arguments: Vec<Vec<u8>>,
    open: Option<(Vec<u8>, archive::Writer)>,
    written: usize,
    lazy: bool,
}

impl Inputs {
    fn add(&mut self, object: &Native, patched: Option<Vec<u8>>) -> Staged<()> {
        if self.open.as_ref().map(|(name, _)| name)
            != object.member.as_ref().map(|(archive, _)| archive)
        {
            self.close()?;
        }
        let file = match (&object.member, &object.source, patched) {
            (None, Source::File(file), None) => file.clone(),
            (None, Source::File(file), Some(patched)) => {
                self.write(path::split(path::to_bytes(file)).1, &patched)?
            }
            (member, _, patched) => {
                let (archive, name) = member.clone().unwrap_or_default();
                let (_, writer) =
                    self.open.get_or_insert_with(|| (archive, archive::Writer::new()));
                return object
                    .with_bytes(|bytes| writer.add(&name, patched.as_deref().unwrap_or(bytes)));
            }
        };
        let arguments: &[&[u8]] = &[b"--start-lib", path::to_bytes(&file), b"--end-lib"];
        self.arguments.extend(
            arguments[if self.lazy { 0..3 } else { 1..2 }].iter().map(|argument| argument.to_vec()),
        );
        Ok(())
    }

    fn flag(&mut self, argument: impl AsRef<Path>) -> Staged<()> {
        self.close()?;
        self.arguments.push(path::to_bytes(argument.as_ref()).to_vec());
        Ok(())
    }

    fn close(&mut self) -> Staged<()> {
        let Some((name, writer)) = self.open.take() else { return Ok(()) };
        let file = self.write(&name, writer.bytes())?;
        self.flag(file)
    }

    fn write(&mut self, name: &[u8], content: &[u8]) -> Staged<PathBuf> {
        self.written += 1;
        let file = self.directory.join(self.written.to_string()).join(path::from_bytes(name));
        publish(&file, content).about(&file).map(|()| file)
    }
}

/// As `ld.lld --dependency-file` writes it, naming the original inputs.
fn depfile<'a>(output: &[u8], inputs: impl Iterator<Item = &'a PathBuf>) -> Vec<u8> {
    use bstr::ByteSlice;
    let escape = |name: &[u8]| name.replace(" ", r"\ ").replace("#", r"\#").replace("$", "$$");
    let mut seen = HashSet::default();
    let inputs: Vec<_> = inputs
        .filter(|&input| seen.insert(input))
        .map(|input| escape(path::to_bytes(input)))
        .collect();
    [
        escape(output),
        b": \\\n ".to_vec(),
        bstr::join(" \\\n ", &inputs),
        b"\n\n".to_vec(),
        bstr::join(":\n\n", &inputs),
        b":\n".to_vec(),
    ]
    .concat()
}
