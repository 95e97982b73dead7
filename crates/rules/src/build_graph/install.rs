//! Copying what a project installs under a prefix. This works in any directory.

mod rewriting;

use super::BuildFileGraph;
use crate::Installed;
use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use hone_base::{publish_link, publish_with};
use hone_graph::{FileId, Graph};
use rewriting::{Rewriter, Rewritten};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Default)]
pub struct InstallOptions {
    /// Also install the shared libraries that are not the system's.
    pub bundles: bool,
    pub separates_debug: bool,
}

pub enum Report<'a> {
    Installed(&'a Path),
    /// The project itself has put a path of the checkout in this file.
    NamesCheckout(&'a Path),
    /// In a bundle, this `.pc` file has the prefix of a package.
    NamesPackage(&'a Path, &'a str),
}

/// A *place* is where a file will be once it is in use, so without `DESTDIR`.
struct Installer<'a> {
    rewriter: Rewriter<'a>,
    staging: &'a Path,
    report: &'a mut dyn FnMut(Report<'_>),
    done: HashSet<PathBuf>,
    /// The libraries that installed files load, each with its place.
    bundled: Vec<(PathBuf, PathBuf)>,
}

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

    /// `staging` is `DESTDIR`, or the root.
    pub fn install(
        &self,
        (staging, prefix): (&Path, &Path),
        options: InstallOptions,
        report: &mut dyn FnMut(Report<'_>),
    ) -> Result<()> {
        let (setup, catalog) = (&self.origin.setup, self.catalog());
        let mut installer = Installer {
            rewriter: Rewriter::new(setup, catalog, prefix, options)?,
            staging,
            report,
            done: HashSet::default(),
            bundled: Vec::new(),
        };
        // A prefix among the sources holds headers that an earlier installation put there.
        let inside = installer.staged(prefix).canonicalize().ok();
        let inside =
            inside.filter(|it| !setup.source.starts_with(it) && it.starts_with(&setup.source));
        let is_earlier = |entry: &Installed| match (entry, &inside) {
            (Installed::Copy { source, built: None, .. }, Some(root)) => {
                Path::new(&setup.absolute(source)).starts_with(root)
            }
            _ => false,
        };
        for entry in catalog.installed.iter().filter(|entry| !is_earlier(entry)) {
            let place = prefix.join(entry.path());
            match entry {
                Installed::Copy { source, built, .. } => {
                    let source = PathBuf::from(setup.absolute(source));
                    installer.put(&place, |it| it.copy(&source, &place, built.is_some()))
                }
                Installed::Link { target, .. } => installer
                    .put(&place, |it| Ok(publish_link(&it.staged(&place), target.as_ref())?)),
            }?;
        }
        let modules =
            catalog.installed.iter().filter(|it| options.bundles && it.path().ends_with(".pc"));
        for module in Vec::from_iter(modules.map(|it| installer.staged(&prefix.join(it.path())))) {
            let text = fs::read_to_string(&module).unwrap_or_default().replace('\\', "");
            for (_, package) in &self.origin.packages {
                if package.prefixes.first().is_some_and(|it| text.contains(&*it.to_string_lossy()))
                {
                    (installer.report)(Report::NamesPackage(&module, &package.name));
                }
            }
        }
        while let Some((source, place)) = installer.bundled.pop() {
            if !installer.done.contains(&place) {
                installer.put(&place, |it| it.copy(&source, &place, true))?;
            }
        }
        Ok(())
    }
}

impl Installer<'_> {
    fn staged(&self, place: &Path) -> PathBuf {
        self.staging.join(place.strip_prefix("/").unwrap_or(place))
    }

    fn put(&mut self, place: &Path, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let destination = self.staged(place);
        let made = create_directories(&destination.with_file_name("")).map_err(Into::into);
        made.and_then(|()| write(self))
            .with_context(|| format!("cannot install {}", destination.display()))?;
        self.done.insert(place.to_owned());
        (self.report)(Report::Installed(&destination));
        Ok(())
    }

    /// Each file is replaced by rename, so a program that is running keeps its own.
    fn copy(&mut self, source: &Path, place: &Path, is_built: bool) -> Result<()> {
        let (metadata, destination) = (source.metadata()?, &self.staged(place));
        if destination
            .canonicalize()
            .is_ok_and(|it| source.canonicalize().is_ok_and(|own| own == it))
            && !destination.is_symlink()
        {
            // The prefix leads back to the sources, which must keep their dates and modes.
            return Ok(());
        } else if metadata.is_dir()
            && source.is_symlink()
            && source.with_file_name("").canonicalize()?.starts_with(source.canonicalize()?)
        {
            // Other links are followed, since what they lead to may not be installed.
            return Ok(publish_link(destination, &source.read_link()?)?);
        } else if metadata.is_dir() {
            let entries: Vec<_> = source.read_dir()?.collect::<io::Result<_>>()?;
            create_directories(destination)?;
            return entries.iter().try_for_each(|entry| {
                self.copy(&entry.path(), &place.join(entry.file_name()), is_built)
            });
        }
        let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
        let rewritten =
            is_built.then(|| self.rewriter.rewrite(source, place)).transpose()?.flatten();
        publish_with(destination, |file| {
            match &rewritten {
                Some(rewritten) => file.write_all(&rewritten.bytes)?,
                None => drop(io::copy(&mut File::open(source)?, file)?),
            }
            file.set_permissions(Permissions::from_mode(mode))
        })?;
        if let Some(Rewritten { libraries, has_debug_info, .. }) = rewritten {
            self.bundled.extend(libraries);
            if has_debug_info && self.rewriter.options.separates_debug {
                let debug = self.rewriter.debug_file(place);
                self.put(&debug, |it| it.rewriter.separate(destination, &it.staged(&debug)))?;
            }
        }
        if is_built && self.rewriter.names_checkout(destination) {
            (self.report)(Report::NamesCheckout(destination));
        }
        Ok(())
    }
}

/// Others must be able to enter them, whatever the umask of whoever installs.
fn create_directories(directory: &Path) -> io::Result<()> {
    let missing: Vec<_> =
        directory.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()).collect();
    fs::create_dir_all(directory)?;
    missing.iter().try_for_each(|it| fs::set_permissions(it, Permissions::from_mode(0o755)))
}
