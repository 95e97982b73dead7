//! Converts Spack's `package.py` files to hone's recipes, without running Python.
//!
//! A class body is interpreted, and its directives are written out one by one. Methods are rewritten
//! in Starlark. Whatever is neither becomes an `unconverted` line in the recipe.

mod conversion;
mod directives;
mod methods;
mod python;
mod sources;
mod translation;

use anyhow::{Context, Result};
use directives::Mark;
use hone_base::Digest;
use hone_pkg::{Affects, RECIPE_FILE};
use serde::Serialize;
use sources::{Fault, Place, Sources};
use std::path::Path;

/// Followed by a digest of the rest of the file, by which an edit is noticed.
const HEADER: &str =
    "# Written by `hone pkg import`, which replaces it only while it is unchanged: ";

#[derive(Debug, Serialize)]
pub struct Imported {
    pub name: String,
    /// Relative to the imported directory, as are the files in `unconverted`.
    pub file: String,
    /// Why no recipe was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    pub unconverted: Vec<Omission>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Omission {
    pub file: String,
    pub line: usize,
    pub reason: String,
    pub affects: Affects,
    /// The omission matters only if all of these conditions hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub when: Vec<String>,
}

impl Imported {
    /// The worst effect among the omissions, if there are any.
    pub fn affects(&self) -> Option<Affects> {
        self.unconverted.iter().map(|it| it.affects).max()
    }
}

/// Writes a recipe into `to` for each `package.py` under `from`. The results are in the order of names.
pub fn import(from: &Path, to: &Path) -> Result<Vec<Imported>> {
    let sources = Sources::find(from)?;
    std::fs::create_dir_all(to).with_context(|| format!("cannot create {}", to.display()))?;
    let files = sources
        .packages
        .iter()
        .flat_map(|(name, files)| files.iter().map(move |it| (name, it, &files[0])));
    let results = hone_pkg::in_parallel(&Vec::from_iter(files), |&(name, file, first)| {
        let mut imported = Imported {
            name: name.clone(),
            file: sources.name(file),
            skipped: None,
            unconverted: Vec::new(),
        };
        let recipe = to.join(name).join(RECIPE_FILE);
        imported.skipped = match () {
            () if !hone_pkg::is_package_name(name) => {
                Some(format!("{name:?} is no name for a package"))
            }
            () if file != first => Some(format!("{} has the same name", sources.name(first))),
            () => is_edited(&recipe).then(|| {
                format!("{} has been edited; remove it to import it again", recipe.display())
            }),
        };
        if imported.skipped.is_some() {
            return Some(Ok(imported));
        }
        let converted = conversion::convert(&sources, name, file);
        for Mark { fault: Fault { place, reason }, affects, when } in converted.marks.clone() {
            let Place { file, line } = place;
            imported.unconverted.push(Omission { file, line, reason, affects, when });
        }
        imported.unconverted.dedup();
        let written = write(&recipe, &converted).map(|()| imported);
        Some(written.with_context(|| format!("cannot write {}", recipe.display())))
    });
    results.into_iter().collect()
}

fn is_edited(recipe: &Path) -> bool {
    let text =
        hone_base::text::read_bytes(recipe).ok().and_then(|it| hone_base::text::decode(&it).ok());
    let parts = text.as_deref().and_then(|it| it.strip_prefix(HEADER)?.split_once('\n'));
    recipe.exists()
        && parts.is_none_or(|(digest, rest)| digest != Digest::of(rest.as_bytes()).short())
}

/// Patches are written first, so that a recipe never names one that is missing.
fn write(recipe: &Path, converted: &conversion::Converted) -> std::io::Result<()> {
    let text =
        format!("{HEADER}{}\n{}", Digest::of(converted.text.as_bytes()).short(), converted.text);
    let patches =
        converted.files.iter().map(|(name, bytes)| (recipe.with_file_name(name), &bytes[..]));
    for (file, bytes) in patches.chain([(recipe.to_owned(), text.as_bytes())]) {
        if !hone_base::text::read_bytes(&file).is_ok_and(|old| old == bytes) {
            file.parent().map(std::fs::create_dir_all).transpose()?;
            hone_base::publish(&file, bytes)?;
        }
    }
    Ok(())
}
