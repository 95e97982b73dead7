//! Freeing programs and libraries from the checkout as they are installed.

use super::InstallOptions;
use crate::place::relative;
use crate::{Catalog, Setup};
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use hone_base::{Mapping, path, temporary_beside};
use hone_cc::{DynamicSection, Os, Platform, debug_sections};
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const ELF: &[u8] = b"\x7fELF";
const ARCHIVE: &[u8] = b"!<arch>\n";
const SYSTEM_LIBRARIES: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

pub struct Rewriter<'a> {
    setup: &'a Setup,
    catalog: &'a Catalog,
    prefix: &'a Path,
    libdir: PathBuf,
    pub options: InstallOptions,
}

pub struct Rewritten {
    pub bytes: Vec<u8>,
    /// The libraries that it now looks for in `libdir`, each with its place there.
    pub libraries: Vec<(PathBuf, PathBuf)>,
    /// It is a program or a shared library that has some.
    pub has_debug_info: bool,
}

impl<'a> Rewriter<'a> {
    pub fn new(
        setup: &'a Setup,
        catalog: &'a Catalog,
        prefix: &'a Path,
        options: InstallOptions,
    ) -> Result<Self> {
        let target = setup.target.as_deref().and_then(|it| Platform::parse(it).ok());
        ensure!(
            target.is_none_or(|it| it.os == Os::Linux)
                || !(options.bundles || options.separates_debug),
            "--bundle and --separate-debug are for Linux"
        );
        ensure!(
            !options.separates_debug || !catalog.objcopy.is_empty(),
            "--separate-debug needs objcopy, and there is none\nhint: install LLVM or binutils"
        );
        Ok(Self {
            setup,
            catalog,
            prefix,
            libdir: prefix.join(&setup.directories["libdir"]),
            options,
        })
    }

    /// `None` for a file that is no program or library.
    pub fn rewrite(&self, source: &Path, place: &Path) -> Result<Option<Rewritten>> {
        let mut start = Vec::new();
        File::open(source)?.take(ARCHIVE.len() as u64).read_to_end(&mut start)?;
        if !start.starts_with(ELF) && start != ARCHIVE {
            return Ok(None);
        }
        let is_stripped = source.extension().is_some_and(|it| it == "stripped");
        let whole = (is_stripped && self.options.separates_debug)
            .then(|| source.with_extension(""))
            .filter(|it| it.is_file());
        let mut bytes = fs::read(whole.as_deref().unwrap_or(source))?;
        let sections = debug_sections(&bytes);
        for range in &sections {
            let section = bytes.get_mut(range.clone()).unwrap_or_default();
            self.roots().for_each(|root| hide_parents(section, path::to_bytes(root)));
        }
        let is_linked = start.starts_with(ELF) && bytes.get(16) != Some(&1);
        ensure!(
            !(self.options.bundles && is_linked) || start.get(4..6) == Some(&[2, 1]),
            "--bundle is for 64-bit, little-endian targets"
        );
        let libraries = self.redirect(&mut bytes, source, place)?;
        Ok(Some(Rewritten { bytes, libraries, has_debug_info: is_linked && !sections.is_empty() }))
    }

    /// Has a file look under `libdir` for the libraries that will not stay where they are, and returns them.
    fn redirect(
        &self,
        bytes: &mut [u8],
        source: &Path,
        place: &Path,
    ) -> Result<Vec<(PathBuf, PathBuf)>> {
        let Some(DynamicSection { needed, run_paths }) = DynamicSection::of(bytes) else {
            return Ok(Vec::new());
        };
        // Only a rule of the project's own knows where the file will be.
        let is_foreign = !source.starts_with(&self.setup.build) || self.is_vendored(source);
        let origin = source.with_file_name("");
        // A vendored library must not replace the system's of the same name.
        let new_place = |directory: &Path| match self.is_vendored(directory) {
            true => self.libdir.join(&self.catalog.folder),
            false => self.libdir.clone(),
        };
        let new_entry = |directory: &PathBuf| match &*relative(
            &place.with_file_name("").to_string_lossy(),
            &new_place(directory).to_string_lossy(),
        ) {
            "." => b"$ORIGIN".to_vec(),
            steps => format!("$ORIGIN/{steps}").into_bytes(),
        };
        let mut left = Vec::new();
        for run_path in run_paths {
            let (mut kept, count) = (Vec::new(), left.len());
            for entry in run_path.text.split_str(":") {
                let from_origin =
                    [&b"$ORIGIN"[..], b"${ORIGIN}"].iter().find_map(|it| entry.strip_prefix(*it));
                let directory = match from_origin {
                    Some(rest) => is_foreign
                        .then(|| origin.join(path::from_bytes(rest.trim_start_with(|c| c == '/')))),
                    None => Some(path::from_bytes(entry).to_owned())
                        .filter(|it| self.is_left_behind(it, is_foreign)),
                };
                if directory.as_ref().is_some_and(|it| it.is_relative()) {
                    left.extend(directory);
                    continue;
                }
                let entry = directory.as_ref().map_or(entry.to_vec(), new_entry);
                left.extend(directory);
                kept.extend((!kept.contains(&entry)).then_some(entry));
            }
            if left.len() > count {
                let new = bstr::join(":", kept);
                run_path.replace(bytes, &new).with_context(|| {
                    format!(
                        "its run path {} has no room for {}",
                        run_path.text.as_bstr(),
                        new.as_bstr()
                    )
                })?;
            }
        }
        left.retain(|it| it.is_absolute());
        let find = |name: &Vec<u8>| {
            let mut files = left.iter().map(|it| it.join(path::from_bytes(name)));
            let file = files.find(|it| it.is_file()).filter(|_| !name.contains(&b'/'))?;
            let place = new_place(&file).join(path::from_bytes(name));
            Some((file, place))
        };
        Ok(needed.iter().filter_map(find).collect())
    }

    fn is_vendored(&self, file: &Path) -> bool {
        self.catalog
            .vendored
            .iter()
            .any(|it| file.starts_with(self.setup.build.join(&it.directory)))
    }

    /// A generator pads a run path with entries that are empty or relative, which would mean the current directory.
    fn is_left_behind(&self, directory: &Path, is_foreign: bool) -> bool {
        match directory.is_absolute() {
            false => is_foreign,
            true if directory.starts_with(&self.libdir) => false,
            true if self.roots().any(|it| directory.starts_with(it)) => true,
            true => {
                self.options.bundles && !SYSTEM_LIBRARIES.iter().any(|it| directory.starts_with(it))
            }
        }
    }

    /// Where GDB and LLDB look for the debug information of the file at `place`.
    pub fn debug_file(&self, place: &Path) -> PathBuf {
        let mut file = match self.prefix == Path::new("/usr") {
            true => Path::new("/usr/lib/debug").join(place.strip_prefix("/").unwrap_or(place)),
            false => place.with_file_name(".debug").join(place.file_name().unwrap_or_default()),
        };
        file.add_extension("debug");
        file
    }

    /// Moves the debug information and the symbols of an installed file to `debug`.
    pub fn separate(&self, file: &Path, debug: &Path) -> Result<()> {
        let objcopy = |flags: &[&std::ffi::OsStr], to: &Path, mode: u32| {
            let (words, temporary) = (&self.catalog.objcopy, temporary_beside(to));
            let ran = Command::new(&words[0])
                .args(&words[1..])
                .args(flags)
                .arg(file)
                .arg(&temporary)
                .output();
            let ran = ran.with_context(|| format!("cannot run {}", words[0]))?;
            ensure!(ran.status.success(), "{}", ran.stderr.trim().as_bstr());
            fs::set_permissions(&temporary, Permissions::from_mode(mode))?;
            anyhow::Ok(fs::rename(temporary, to)?)
        };
        objcopy(&["--only-keep-debug".as_ref()], debug, 0o644)?;
        let flags =
            ["--strip-unneeded".as_ref(), "--add-gnu-debuglink".as_ref(), debug.as_os_str()];
        objcopy(&flags, file, file.metadata()?.permissions().mode())
    }

    pub fn names_checkout(&self, file: &Path) -> bool {
        let Ok(bytes) = File::open(file).and_then(|it| Mapping::whole(&it)) else { return false };
        let names = |root: &Path| {
            let mut starts = occurrences(&bytes, path::to_bytes(root));
            starts.any(|start| !bytes[start..].starts_with(path::to_bytes(self.prefix)))
        };
        self.roots().any(names)
    }

    fn roots(&self) -> impl Iterator<Item = &Path> {
        let Setup { source, build, .. } = self.setup;
        [&**source].into_iter().chain((!build.starts_with(source)).then_some(&**build))
    }
}

/// Where a path starts that is `root` or is under it.
fn occurrences<'a>(text: &'a [u8], root: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let is_of_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte) || !byte.is_ascii();
    text.find_iter(root).filter(move |&start| {
        let follows_flag = [b"-I", b"-L"].iter().any(|it| text[..start].ends_with(*it));
        (follows_flag || !text[..start].last().is_some_and(is_of_name))
            && !text.get(start + root.len()).is_some_and(is_of_name)
    })
}

/// Turns `/home/me/app/a.c` into `/////////app/a.c`. Strings are found by their offsets, and one may be
/// the end of another, so the length and the last name have to stay.
fn hide_parents(section: &mut [u8], root: &[u8]) {
    let length = root.rfind_byte(b'/').filter(|&it| it > 0).unwrap_or(root.len());
    for start in Vec::from_iter(occurrences(section, root)) {
        section[start..start + length].fill(b'/');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_under_the_root_lose_their_parents() {
        let mut text = b"/a/app\0/a/app/x.c\0/a/apple\0/b/a/app/y.c\0".to_vec();
        hide_parents(&mut text, b"/a/app");
        assert_eq!(text.as_bstr(), "///app\0///app/x.c\0/a/apple\0/b/a/app/y.c\0");
        let mut text = b"/src/x.c\0".to_vec();
        hide_parents(&mut text, b"/src");
        assert_eq!(text.as_bstr(), "/////x.c\0");
    }
}
