//! The libraries that a program loads for a plugin which it may not need. They are large, so they
//! are read for their digests only once it is known that the plugin had work to do.

use bstr::ByteSlice;
use hone_base::{Mapping, is_installed, path};
use hone_graph::Plugin;
use hone_os::AccessKind;
use std::fs::File;

#[derive(Default)]
pub struct IdlePlugins {
    /// The mark of the plugin that is being loaded.
    loading: Option<&'static [u8]>,
    accesses: Vec<(&'static [u8], AccessKind, Vec<u8>)>,
}

impl IdlePlugins {
    /// Returns whether the access is put off. `plugin` is what `file` is to the program.
    pub fn put_off(&mut self, access: AccessKind, file: &[u8], plugin: Option<Plugin>) -> bool {
        if access == AccessKind::Execute || plugin.is_some() {
            self.loading = plugin.and_then(|it| it.mark);
        }
        let is_library = || is_installed(file) && path::split(file).1.contains_str(".so");
        let mark = self
            .loading
            .filter(|_| matches!(access, AccessKind::Look | AccessKind::Read) && is_library());
        mark.map(|mark| self.accesses.push((mark, access, file.to_vec()))).is_some()
    }

    /// The accesses of the plugins that may have had work to do, given all that the command has handled.
    pub fn take_needed<'a>(
        &mut self,
        files: impl Iterator<Item = &'a [u8]>,
    ) -> Vec<(AccessKind, Vec<u8>)> {
        let (accesses, mut found) = (std::mem::take(self).accesses, Vec::new());
        let mut marks: Vec<_> = accesses.iter().map(|it| it.0).collect();
        marks.dedup();
        for file in files.take_while(|_| !marks.is_empty()) {
            let text = File::open(path::from_bytes(file)).and_then(|it| Mapping::whole(&it));
            found.extend(
                marks.iter().filter(|it| text.as_ref().map_or(true, |text| text.contains_str(it))),
            );
        }
        accesses.into_iter().filter(|it| found.contains(&&it.0)).map(|it| (it.1, it.2)).collect()
    }
}
