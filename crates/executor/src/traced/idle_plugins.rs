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
        let mark = self.loading.filter(|_| {
            matches!(access, AccessKind::Look | AccessKind::Read) && is_system_library(file)
        });
        mark.map(|mark| self.accesses.push((mark, access, file.to_vec()))).is_some()
    }

    /// The accesses of the plugins that may have had work to do, given all that the command has handled.
    pub fn take_needed<'a>(
        &mut self,
        files: impl Iterator<Item = &'a [u8]>,
    ) -> Vec<(AccessKind, Vec<u8>)> {
        let accesses = std::mem::take(self).accesses;
        let (mut idle, mut files) = (Vec::from_iter(accesses.iter().map(|it| it.0)), files);
        idle.dedup();
        while !idle.is_empty()
            && let Some(file) = files.next()
        {
            let text = File::open(path::from_bytes(file)).and_then(|it| Mapping::whole(&it));
            idle.retain(|mark| text.as_ref().is_ok_and(|text| !text.contains_str(mark)));
        }
        accesses.into_iter().filter(|it| !idle.contains(&it.0)).map(|it| (it.1, it.2)).collect()
    }
}

pub fn is_system_library(file: &[u8]) -> bool {
    let version = path::split(file).1.rsplit_once_str(".so").map(|it| it.1);
    is_installed(file) && version.is_some_and(|it| it.iter().all(|it| b".0123456789".contains(it)))
}
