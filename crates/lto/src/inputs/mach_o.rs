//! The inputs of a Mach-O link: libraries and frameworks, in and out of the SDK.

use super::input::{Input, Visit};
use crate::consulted::Consulted;
use crate::declined::{About, Staged, decline};
use crate::linker_line::{LinkerLine, Named, NamedInput};
use crate::mach_o;
use bstr::ByteSlice;
use hone_base::path;
use std::path::{Path, PathBuf};

pub fn for_each(line: &LinkerLine, consulted: &Consulted, visit: Visit<'_>) -> Staged<()> {
    let roots = match &line.sysroots[..] {
        roots @ [.., last] if last != b"/" => roots,
        _ => &[Vec::new()],
    };
    let search = Search { line, consulted, roots };
    let libraries = search.directories(&line.search_path, ["/usr/lib", "/usr/local/lib"]);
    let frameworks = search.directories(
        &line.apple.framework_path,
        ["/Library/Frameworks", "/System/Library/Frameworks"],
    );
    for NamedInput { named, position, arguments } in &line.inputs {
        let found = match named {
            Named::File(name) => Some(search.file(name)),
            Named::Library(name) => search.library(&libraries, name),
            Named::Framework(name) => search.framework(&frameworks, name),
        };
        let Some(file) = found else {
            return decline(format!("hone did not find {}", bstr::join(" ", arguments).as_bstr()));
        };
        let (bytes, stamp) = consulted.map_stamped(&file)?;
        let range = mach_o::part_for(&bytes, &line.apple.architecture).about(&file)?;
        let (position, arguments) = (*position, arguments.clone());
        visit(Input { file, bytes, stamp, range, position, arguments })?;
    }
    Ok(())
}

struct Search<'a> {
    line: &'a LinkerLine,
    consulted: &'a Consulted,
    roots: &'a [Vec<u8>],
}

impl Search<'_> {
    fn directories(&self, given: &[Vec<u8>], system: [&str; 2]) -> Vec<PathBuf> {
        let rooted = |directory: &[u8]| -> Vec<_> {
            self.rooted(directory).filter(|rooted| self.consulted.is_directory(rooted)).collect()
        };
        let mut directories = Vec::new();
        for directory in given {
            match rooted(directory) {
                found if found.is_empty() => directories.push(path::from_bytes(directory).into()),
                found => directories.extend(found),
            }
        }
        if !self.line.apple.skips_system_paths {
            directories.extend(system.iter().flat_map(|directory| rooted(directory.as_bytes())));
        }
        directories
    }

    fn file(&self, name: &[u8]) -> PathBuf {
        let mut rooted = self.rooted(name).filter(|_| !name.ends_with(b".o"));
        rooted.find(|file| self.consulted.exists(file)).unwrap_or(path::from_bytes(name).into())
    }

    fn library(&self, directories: &[PathBuf], name: &[u8]) -> Option<PathBuf> {
        let find = |start: &str, endings: &[&str]| {
            let names =
                || endings.iter().map(|end| [start.as_bytes(), name, end.as_bytes()].concat());
            let mut files = directories
                .iter()
                .flat_map(|directory| names().map(|name| directory.join(path::from_bytes(&name))));
            files.find(|file| self.consulted.exists(file))
        };
        let endings = [".tbd", ".dylib", ".so", ".a"];
        if name.ends_with(b".o") {
            find("", &[""])
        } else if self.line.apple.prefers_any_dylib {
            find("lib", &endings[..3]).or_else(|| find("lib", &endings[3..]))
        } else {
            find("lib", &endings)
        }
    }

    /// A framework with a suffix, as in `Foo,_debug`, is not supported, and is not found.
    fn framework(&self, directories: &[PathBuf], name: &[u8]) -> Option<PathBuf> {
        let inner = [name, b".framework/", name].concat();
        let files = directories.iter().map(|directory| directory.join(path::from_bytes(&inner)));
        let mut files = files.flat_map(|file| [file.with_extension("tbd"), file]);
        files.find(|file| self.consulted.exists(file))
    }

    /// An absolute `name` under each system root. A relative path gives nothing.
    fn rooted<'s>(&'s self, name: &'s [u8]) -> impl Iterator<Item = PathBuf> + 's {
        self.roots.iter().filter_map(move |root| {
            let root = if root.is_empty() { Path::new("/") } else { path::from_bytes(root) };
            Some(root.join(path::from_bytes(name).strip_prefix("/").ok()?))
        })
    }
}
