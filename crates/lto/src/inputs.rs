//! Finds the files behind a link's inputs as lld would: `-l` search, and scripts that list more.

use crate::declined::{Staged, decline, map};
use crate::linker_line::{LinkerLine, Named, Position};
use crate::{archive, bitcode, elf, input_script};
use bstr::ByteSlice;
use hone_graph::{Mapping, path};
use std::path::{Path, PathBuf};

/// Bounds the work on scripts that name each other.
const MOST_SCRIPTS: usize = 1000;

pub struct Input {
    pub file: PathBuf,
    pub bytes: Mapping,
    pub position: Position,
    /// It was found in a `-L` directory by this name. A shared library without a soname is then
    /// recorded by that name, and otherwise by its path.
    pub searched_as: Option<Vec<u8>>,
}

/// Calls `visit` with each object, archive and shared library in order. Returns all files read.
pub fn for_each(
    line: &LinkerLine,
    visit: &mut dyn FnMut(Input) -> Staged<()>,
) -> Staged<Vec<PathBuf>> {
    let mut search = Search { line, visit, read: Vec::new(), scripts: 0 };
    for (named, position) in &line.inputs {
        match named {
            Named::File(name) => search.file(search.with_sysroot(name), None, *position)?,
            Named::Library(name) => search.library(name, *position)?,
        }
    }
    Ok(search.read)
}

struct Search<'a> {
    line: &'a LinkerLine,
    visit: &'a mut dyn FnMut(Input) -> Staged<()>,
    read: Vec<PathBuf>,
    scripts: usize,
}

impl Search<'_> {
    fn library(&mut self, name: &[u8], position: Position) -> Staged<()> {
        let endings: &[&[u8]] = if position.static_only { &[b".a"] } else { &[b".so", b".a"] };
        match name.strip_prefix(b":") {
            Some(exact) => self.search(&[exact.to_vec()], position),
            None => self.search(
                &endings.iter().map(|ending| [b"lib", name, ending].concat()).collect::<Vec<_>>(),
                position,
            ),
        }
    }

    fn search(&mut self, names: &[Vec<u8>], position: Position) -> Staged<()> {
        for directory in &self.line.search_path {
            for name in names {
                let file = self.with_sysroot(&[&directory[..], name].join(&b'/'));
                if file.exists() {
                    return self.file(file, Some(name.clone()), position);
                }
            }
        }
        decline(format!("there is no {}", bstr::join(" or ", names).as_bstr()))
    }

    fn file(
        &mut self,
        file: PathBuf,
        searched_as: Option<Vec<u8>>,
        position: Position,
    ) -> Staged<()> {
        let bytes = map(&file)?;
        self.read.push(file.clone());
        if archive::is_archive(&bytes)
            || bytes.starts_with(bitcode::MAGIC)
            || elf::is_object(&bytes)
            || elf::is_shared_library(&bytes)
        {
            return (self.visit)(Input { file, bytes, position, searched_as });
        }
        self.scripts += 1;
        let Some(names) = input_script::parse(&bytes).filter(|_| self.scripts <= MOST_SCRIPTS)
        else {
            return decline(format!(
                "{} is no 64-bit object, library or plain list of inputs",
                file.display()
            ));
        };
        for (name, as_needed) in names {
            self.listed(
                &file,
                name,
                Position { as_needed: as_needed || position.as_needed, ..position },
            )?;
        }
        Ok(())
    }

    fn listed(&mut self, script: &Path, name: &[u8], position: Position) -> Staged<()> {
        if let Some(library) = name.strip_prefix(b"-l") {
            return self.library(library, position);
        }
        let candidates = match name {
            [b'/', ..] if self.is_in_sysroot(script) => {
                vec![self.with_sysroot(&[b"=", name].concat())]
            }
            [b'/' | b'=', ..] => vec![self.with_sysroot(name)],
            _ => vec![
                script.with_file_name("").join(path::from_bytes(name)),
                path::from_bytes(name).to_owned(),
            ],
        };
        match candidates.into_iter().find(|file| file.exists()) {
            Some(file) => self.file(file, None, position),
            None => self.search(&[name.to_vec()], position),
        }
    }

    fn with_sysroot(&self, name: &[u8]) -> PathBuf {
        match name.strip_prefix(b"=") {
            Some(inner) if !self.line.sysroot.is_empty() => {
                path::from_bytes(&[&self.line.sysroot, inner].join(&b'/')).to_owned()
            }
            inner => path::from_bytes(inner.unwrap_or(name)).to_owned(),
        }
    }

    fn is_in_sysroot(&self, file: &Path) -> bool {
        let sysroot = path::from_bytes(&self.line.sysroot).canonicalize().ok();
        sysroot.is_some()
            && file.ancestors().any(|ancestor| ancestor.canonicalize().ok() == sysroot)
    }
}
