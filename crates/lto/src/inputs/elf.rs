//! The inputs of an ELF link: `-l` search, and scripts that list more.

use super::input::{Input, Visit};
use crate::consulted::Consulted;
use crate::declined::{Staged, decline};
use crate::linker_line::{LinkerLine, Named, NamedInput, Position};
use crate::{archive, bitcode, elf, input_script};
use bstr::ByteSlice;
use hone_base::path;
use std::path::{Path, PathBuf};

/// Bounds the work on scripts that name each other.
const MAX_SCRIPTS: usize = 1000;

pub fn for_each(
    line: &LinkerLine,
    consulted: &Consulted,
    visit: Visit<'_>,
) -> Staged<Vec<PathBuf>> {
    let sysroot = line.sysroots.last().map_or(&[][..], |sysroot| sysroot);
    let mut search = Search { line, sysroot, consulted, visit, scripts: Vec::new() };
    for NamedInput { named, position, .. } in &line.inputs {
        match named {
            Named::Library(name) => search.library(name, *position)?,
            Named::File(name) | Named::Framework(name) => {
                search.file(search.with_sysroot(name), None, *position)?
            }
        }
    }
    Ok(search.scripts)
}

struct Search<'a> {
    line: &'a LinkerLine,
    sysroot: &'a [u8],
    consulted: &'a Consulted,
    visit: Visit<'a>,
    scripts: Vec<PathBuf>,
}

impl Search<'_> {
    fn library(&mut self, name: &[u8], position: Position) -> Staged<()> {
        let endings: &[&[u8]] = if position.static_only { &[b".a"] } else { &[b".so", b".a"] };
        if let Some(exact) = name.strip_prefix(b":") {
            return self.search(&[exact.to_vec()], position);
        }
        let names: Vec<_> = endings.iter().map(|ending| [b"lib", name, ending].concat()).collect();
        self.search(&names, position)
    }

    fn search(&mut self, names: &[Vec<u8>], position: Position) -> Staged<()> {
        for directory in &self.line.search_path {
            for name in names {
                let file = self.with_sysroot(&[&directory[..], name].join(&b'/'));
                if self.consulted.exists(&file) {
                    let position = Position { searched: true, ..position };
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
        let (bytes, stamp) = self.consulted.map_stamped(&file)?;
        let is_shared = elf::is_shared_library(&bytes);
        if is_shared && position.static_only {
            return decline(format!("{} is a shared library in a static link", file.display()));
        }
        if is_shared
            || archive::is_archive(&bytes)
            || bitcode::is_bitcode(&bytes)
            || elf::is_object(&bytes)
        {
            let needed = if position.as_needed { "--as-needed" } else { "--no-as-needed" };
            let name = match searched_as {
                // A library without a soname is recorded by the name that it was found by.
                Some(name) if is_shared => [b"-l:", &name[..]].concat(),
                _ => path::to_bytes(&file).to_vec(),
            };
            let arguments = is_shared.then(|| needed.into()).into_iter().chain([name]).collect();
            let range = 0..bytes.len();
            return (self.visit)(Input { file, range, bytes, stamp, position, arguments });
        }
        self.scripts.push(file.clone());
        let Some(names) = input_script::parse(&bytes).filter(|_| self.scripts.len() <= MAX_SCRIPTS)
        else {
            return decline(format!(
                "{} is no 64-bit object, library or plain list of inputs",
                file.display()
            ));
        };
        // Groups on the command line are numbered below the count of inputs, so this cannot clash.
        let own = self.line.inputs.len() + self.scripts.len();
        let group = position.group.or(bytes.contains_str("GROUP").then_some(own));
        for (name, as_needed) in names {
            let as_needed = as_needed || position.as_needed;
            self.listed(&file, name, Position { as_needed, group, searched: true, ..position })?;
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
        match candidates.into_iter().find(|file| self.consulted.exists(file)) {
            Some(file) => self.file(file, None, position),
            None => self.search(&[name.to_vec()], position),
        }
    }

    fn with_sysroot(&self, name: &[u8]) -> PathBuf {
        match name.strip_prefix(b"=") {
            Some(inner) if !self.sysroot.is_empty() => {
                path::from_bytes(&[self.sysroot, inner].join(&b'/')).to_owned()
            }
            inner => path::from_bytes(inner.unwrap_or(name)).to_owned(),
        }
    }

    fn is_in_sysroot(&self, file: &Path) -> bool {
        let sysroot = path::from_bytes(self.sysroot).canonicalize().ok();
        sysroot.is_some()
            && file.ancestors().any(|ancestor| ancestor.canonicalize().ok() == sysroot)
    }
}
