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
use hone_graph::Digest;
use hone_pkg::{Affects, RECIPE_FILE};
use hone_rules::source_text;
use serde::Serialize;
use sources::Sources;
use std::path::Path;

/// Followed by a digest of the rest of the file, by which an edit is noticed.
const HEADER: &str =
    "# Written by `hone pkg import`, which replaces it only while it is unchanged: ";

#[derive(Debug, Serialize)]
pub struct Imported {
    pub name: String,
    /// From the directory that was imported, as are the files of `unconverted`.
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
    /// It matters only if all of these hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub when: Vec<String>,
}

impl Imported {
    /// The most that its omissions affect, if it has any.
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
        imported.unconverted.extend(converted.marks.iter().map(|mark| {
            let directives::Mark { fault, affects, when } = mark.clone();
            Omission {
                file: fault.place.file,
                line: fault.place.line,
                reason: fault.reason,
                affects,
                when,
            }
        }));
        imported.unconverted.dedup();
        Some(
            write(&recipe, &converted)
                .with_context(|| format!("cannot write {}", recipe.display()))
                .map(|()| imported),
        )
    });
    results.into_iter().collect()
}

fn is_edited(recipe: &Path) -> bool {
    let text = source_text::read_bytes(recipe).ok().and_then(|it| source_text::decode(&it).ok());
    let parts = text.as_deref().and_then(|it| it.strip_prefix(HEADER)?.split_once('\n'));
    recipe.exists()
        && parts.is_none_or(|(digest, rest)| digest != Digest::of(rest.as_bytes()).short())
}

/// The recipe comes last, so that it never lacks a patch.
fn write(recipe: &Path, converted: &conversion::Converted) -> std::io::Result<()> {
    let text =
        format!("{HEADER}{}\n{}", Digest::of(converted.text.as_bytes()).short(), converted.text);
    let patches =
        converted.files.iter().map(|(name, bytes)| (recipe.with_file_name(name), &bytes[..]));
    for (file, bytes) in patches.chain([(recipe.to_owned(), text.as_bytes())]) {
        if !source_text::read_bytes(&file).is_ok_and(|old| old == bytes) {
            file.parent().map(std::fs::create_dir_all).transpose()?;
            hone_graph::publish(&file, bytes)?;
        }
    }
    Ok(())
}
