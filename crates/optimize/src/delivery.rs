//! Copies a program out of its build directory, with the project's libraries that it loads.

use crate::Built;
use crate::elf::Binary;
use anyhow::Result;
use hone_base::{OrCannot, publish_with};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

/// The program, and then those libraries, by their paths in the build directory.
pub fn binaries_of(built: &Built) -> Result<Vec<PathBuf>> {
    let libraries = loaded_libraries(built)?.into_iter().map(|it| it.1);
    Ok([built.layout.program.clone()].into_iter().chain(libraries).collect())
}

/// The project's libraries that the program loads: each one's soname, and its path in the build
/// directory.
fn loaded_libraries(built: &Built) -> Result<Vec<(String, PathBuf)>> {
    let mut available = Vec::new();
    for library in &built.layout.libraries {
        let binary = Binary::read(&built.directory.join(library))?;
        let name = binary
            .soname()
            .unwrap_or_else(|| library.file_name().unwrap_or_default().display().to_string());
        available.push((name, library.clone(), binary.needed()));
    }
    let (mut wanted, mut loaded) = (Binary::read(&built.program())?.needed(), Vec::new());
    while let Some(name) = wanted.pop() {
        if let Some(index) = available.iter().position(|it| it.0 == name && !name.contains('/')) {
            let (name, library, needed) = available.swap_remove(index);
            wanted.extend(needed);
            loaded.push((name, library));
        }
    }
    loaded.sort();
    Ok(loaded)
}

/// Returns where the libraries went.
pub fn deliver(built: &Built, output: &Path) -> Result<Vec<PathBuf>> {
    let mut libraries = Vec::new();
    for (name, library) in loaded_libraries(built)? {
        let destination = output.with_file_name(name);
        copy(&built.directory.join(library), &destination)?;
        libraries.push(destination);
    }
    copy(&built.program(), output).map(|()| libraries)
}

/// Replaces the file by renaming, which is safe if it is running or if hone is interrupted.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let copy = || {
        let (content, permissions) = (fs::read(from)?, from.metadata()?.permissions());
        if fs::read(to).is_ok_and(|old| old == content)
            && to.metadata()?.permissions() == permissions
        {
            return Ok(());
        }
        publish_with(to, |file| {
            file.write_all(&content).and_then(|()| file.set_permissions(permissions))
        })
    };
    Ok(copy().or_cannot("write", to)?)
}
