//! Copying what a project installs under a prefix. This works in any directory.

use super::BuildFileGraph;
use crate::Installed;
use anyhow::{Context, Result, ensure};
use hone_base::{publish_link, publish_with};
use hone_graph::{FileId, Graph};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

impl BuildFileGraph {
    pub fn files_to_install(&self, graph: &mut Graph) -> Result<Vec<FileId>> {
        let installed = &self.catalog().installed;
        ensure!(
            !installed.is_empty(),
            "the project installs nothing\nhint: name its targets in a call of `install`"
        );
        let built = installed.iter().filter_map(|entry| match entry {
            Installed::Copy { built, .. } => built.as_ref(),
            Installed::Link { .. } => None,
        });
        Ok(built.map(|file| graph.file(file.as_bytes())).collect())
    }

    /// `root` is the prefix, under any `DESTDIR`.
    pub fn install(&self, root: &Path, installed: &mut dyn FnMut(&Path)) -> Result<()> {
        // A prefix among the sources holds headers that an earlier installation put there.
        let setup = &self.origin.setup;
        let inside = root.canonicalize().ok();
        let inside =
            inside.filter(|it| !setup.source.starts_with(it) && it.starts_with(&setup.source));
        let is_earlier = |entry: &Installed| match (entry, &inside) {
            (Installed::Copy { source, built: None, .. }, Some(root)) => {
                Path::new(&setup.absolute(source)).starts_with(root)
            }
            _ => false,
        };
        for entry in self.catalog().installed.iter().filter(|entry| !is_earlier(entry)) {
            let destination = root.join(entry.path());
            let done =
                create_directories(&destination.with_file_name("")).and_then(|()| match entry {
                    Installed::Copy { source, .. } => {
                        copy(setup.absolute(source).as_ref(), &destination)
                    }
                    Installed::Link { target, .. } => publish_link(&destination, target.as_ref()),
                });
            done.with_context(|| format!("cannot install {}", destination.display()))?;
            installed(&destination);
        }
        Ok(())
    }
}

/// Each file is replaced by rename, so a program that is running keeps its own.
fn copy(source: &Path, destination: &Path) -> io::Result<()> {
    let metadata = source.metadata()?;
    if destination.canonicalize().is_ok_and(|it| source.canonicalize().is_ok_and(|own| own == it))
        && !destination.is_symlink()
    {
        // The prefix leads back to the sources, which must keep their dates and modes.
        return Ok(());
    } else if metadata.is_dir()
        && source.is_symlink()
        && source.with_file_name("").canonicalize()?.starts_with(source.canonicalize()?)
    {
        // Other links are followed, since what they lead to may not be installed.
        return publish_link(destination, &source.read_link()?);
    } else if metadata.is_dir() {
        let entries: Vec<_> = source.read_dir()?.collect::<io::Result<_>>()?;
        create_directories(destination)?;
        return entries
            .iter()
            .try_for_each(|entry| copy(&entry.path(), &destination.join(entry.file_name())));
    }
    let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
    publish_with(destination, |file| {
        io::copy(&mut File::open(source)?, file)?;
        file.set_permissions(Permissions::from_mode(mode))
    })
}

/// Others must be able to enter them, whatever the umask of whoever installs.
fn create_directories(directory: &Path) -> io::Result<()> {
    let missing: Vec<_> =
        directory.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()).collect();
    fs::create_dir_all(directory)?;
    missing.iter().try_for_each(|it| fs::set_permissions(it, Permissions::from_mode(0o755)))
}
