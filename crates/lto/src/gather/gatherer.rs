//! Collects the inputs of a native link, in the ways that all object formats share.

use crate::declined::Staged;
use crate::files::update;
use crate::link_state::Link;
use crate::part::Part;
use crate::thin_link::{Inputs, Mirror};
use crate::unpacked::{Content, Entry};
use foldhash::HashSet;
use hone_base::path;
use std::path::{Path, PathBuf};

/// A generated object and the index of its module. The object of regular LTO has no index.
pub type Generated = (PathBuf, Option<usize>);

pub struct Gatherer<'a> {
    pub link: &'a Link,
    pub part: &'a Part,
    pub loaded: HashSet<usize>,
    pub directory: PathBuf,
    pub written: usize,
    pub inputs: Inputs,
}

impl Gatherer<'_> {
    /// Passes what may still be needed of an input: code generation can call a library function,
    /// or a native member that the thin link did not load.
    pub fn leftovers(&mut self, entry: &Entry) -> Staged<()> {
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

    /// Writes `content` under the file name of `name`, because linker scripts and messages use
    /// that.
    pub fn write(&mut self, name: &[u8], content: &[u8]) -> Staged<PathBuf> {
        self.written += 1;
        let name = Path::new(path::from_bytes(path::split(name).1));
        let file = self.directory.join(self.written.to_string()).join(name);
        update(&file, content).map(|_| file)
    }
}
