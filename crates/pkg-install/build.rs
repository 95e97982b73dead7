//! Lists the files under `recipes`, so that adding a recipe takes no change to the code.

#![expect(clippy::disallowed_methods, reason = "Cargo speaks to a build script through variables")]

use std::io::{self, Write};
use std::path::{Path, PathBuf};

fn main() -> io::Result<()> {
    let recipes = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../recipes").canonicalize()?;
    let mut entries = Vec::new();
    for package in recipes.read_dir()? {
        for file in package?.path().read_dir().into_iter().flatten() {
            let file = file?.path();
            let name = file.strip_prefix(&recipes).map_err(io::Error::other)?;
            entries.push(format!("({name:?}, include_str!({file:?})),"));
        }
    }
    entries.sort();
    let directory = PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default());
    std::fs::write(directory.join("recipes.rs"), format!("&[{}]", entries.join("\n")))?;
    writeln!(io::stdout(), "cargo::rerun-if-changed=../../recipes")
}
