//! What a build has installed under `DESTDIR`, on its way to becoming a prefix.

use crate::usage::find_library;
use anyhow::{Context, Result, ensure};
use hone_base::{MessageSink, OrCannot, publish, publish_link, remove_tree};
use hone_cc::has_shared_libraries;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub const LIBRARY_DIRECTORIES: [&str; 2] = ["lib", "lib64"];
pub const MODULE_DIRECTORIES: [&str; 3] = ["lib/pkgconfig", "lib64/pkgconfig", "share/pkgconfig"];
/// What builds add to a library's name for their mode or their kind of library.
const BUILD_SUFFIXES: [&str; 11] = [
    "d", "_d", "-d", "_debug", "-debug", "_dbg", "-dbg", "static", "_static", "-static", "_staticd",
];

/// Returns the directory that is to be renamed to `prefix`.
pub fn gather(
    staging: &Path,
    prefix: &Path,
    may_be_empty: bool,
    console: &mut dyn MessageSink,
) -> Result<PathBuf> {
    let (inner, image) = (staging.join(prefix.strip_prefix("/")?), staging.with_file_name("image"));
    fs::create_dir_all(&image)?;
    // Some Makefiles ignore DESTDIR and write to the prefix, which is safe until it has a record.
    for written in [&inner, prefix].into_iter().filter(|it| it.is_dir()) {
        merge(written, &image).or_cannot("move", written)?;
    }
    let stray = first_file(staging)
        .and_then(|it| Some(Path::new("/").join(it.strip_prefix(staging).ok()?)));
    let elsewhere = stray.as_ref().map(|it| format!(", but files such as {}", it.display()));
    ensure!(
        may_be_empty || first_file(&image).is_some(),
        "it installed nothing under its prefix{}",
        elsewhere.unwrap_or_default()
    );
    stray.iter().for_each(|it| {
        console.warn(&format!("{} is left out, with all else outside the prefix", it.display()))
    });

    let is_static = !LIBRARY_DIRECTORIES.iter().any(|it| has_shared_libraries(&image.join(it)));
    for file in
        files_ending(&image, &MODULE_DIRECTORIES, ".pc").into_iter().filter(|it| !it.is_symlink())
    {
        if let Ok(text) = fs::read_to_string(&file) {
            let text = fix_module(&text, &prefix.to_string_lossy(), is_static);
            publish(&file, pin_libraries(&image, &file, &text)?.as_bytes())?;
        }
    }
    // Libtool's `.la` files name build directories, and make dependents link too much.
    files_ending(&image, &LIBRARY_DIRECTORIES, ".la").iter().for_each(|it| _ = remove_tree(it));
    Ok(image)
}

/// The files with this suffix, sorted within each directory.
pub fn files_ending(prefix: &Path, directories: &[&str], suffix: &str) -> Vec<PathBuf> {
    let list = |directory: &&str| {
        let entries = prefix.join(directory).read_dir().into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.map(|it| it.path()).collect();
        files.retain(|it| it.to_string_lossy().ends_with(suffix));
        files.sort();
        files
    };
    directories.iter().flat_map(list).collect()
}

/// Also removes directories that a build has made read-only.
pub fn remove_all(directory: &Path) -> Result<()> {
    fn open_up(directory: &Path) {
        let _ = fs::set_permissions(directory, PermissionsExt::from_mode(0o700));
        let entries = directory.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
            .for_each(|it| open_up(&it.path()));
    }
    if !remove_tree(directory) && directory.exists() {
        open_up(directory);
        fs::remove_dir_all(directory)
            .with_context(|| format!("cannot remove {}", directory.display()))?;
    }
    Ok(())
}

fn merge(from: &Path, into: &Path) -> io::Result<()> {
    for entry in from.read_dir()?.collect::<io::Result<Vec<_>>>()? {
        let place = into.join(entry.file_name());
        match entry.file_type()?.is_dir() && place.is_dir() {
            true => merge(&entry.path(), &place)?,
            false => fs::rename(entry.path(), place)?,
        }
    }
    fs::remove_dir(from)
}

fn first_file(directory: &Path) -> Option<PathBuf> {
    directory.read_dir().ok()?.flatten().find_map(|entry| match entry.file_type().ok()?.is_dir() {
        true => first_file(&entry.path()),
        false => Some(entry.path()),
    })
}

/// Escapes the prefix in a `.pc` file, which few projects do. For a static package it also makes the
/// private fields public, since CMake and Meson do not pass `--static`.
fn fix_module(text: &str, prefix: &str, is_static: bool) -> String {
    let escape = |c: char| " '\"#".contains(c).then_some('\\').into_iter().chain([c]);
    let escaped: String = prefix.chars().flat_map(escape).collect();
    let mut lines: Vec<_> = text.replace("\\\n", "").lines().map(String::from).collect();
    for line in lines.iter_mut().filter(|it| !it.contains('"')) {
        *line = line.replace(prefix, &escaped);
    }
    for field in ["Requires", "Libs", "Cflags"].into_iter().filter(|_| is_static) {
        let position = |lines: &[String], name: &str| {
            lines.iter().position(|it| {
                it.split_once(':').is_some_and(|it| it.0.trim().eq_ignore_ascii_case(name))
            })
        };
        while let Some(private) = position(&lines, &format!("{field}.private")) {
            let line = lines.remove(private);
            let value = line.split_once(':').map_or("", |it| it.1).trim();
            match position(&lines, field) {
                Some(public) => lines[public] = format!("{} {value}", lines[public].trim_end()),
                None => lines.push(format!("{field}: {value}")),
            }
        }
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// Stops a linker from taking the system's library when a `.pc` file names one that the package lacks.
/// If the build only added a suffix, a link supplies the name. A missing library with the module's own
/// name becomes a path, so that linking fails.
fn pin_libraries(image: &Path, module: &Path, text: &str) -> Result<String> {
    let directories = LIBRARY_DIRECTORIES.map(|it| image.join(it));
    let variable =
        |name: &str| text.lines().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    let mut pinned = text.to_owned();
    let lines = text.lines().filter(|it| it.starts_with("Libs"));
    let words = lines.flat_map(str::split_whitespace).filter(|it| it.starts_with("-l"));
    for word in words {
        let name = match word[2..].strip_prefix("${").and_then(|it| it.strip_suffix('}')) {
            Some(inner) => variable(inner).unwrap_or_default().trim(),
            None => &word[2..],
        };
        // `-lm` means the C library's, even in a package that has a `libmd`.
        if ["c", "m", "dl", "rt", "pthread"].contains(&name)
            || find_library(name, &directories).is_some()
        {
            continue;
        }
        let own = module.file_stem().unwrap_or_default().to_string_lossy();
        let suffixed = |it| Some((it, find_library(&format!("{name}{it}"), &directories)?));
        match BUILD_SUFFIXES.into_iter().find_map(suffixed) {
            Some((suffix, file)) => {
                let real = file.file_name().unwrap_or_default().to_string_lossy();
                let plain = real.replacen(&format!("lib{name}{suffix}"), &format!("lib{name}"), 1);
                publish_link(&file.with_file_name(plain), real.as_ref().as_ref())?;
            }
            None if own.strip_prefix("lib").unwrap_or(&own) == name
                && !has_file_named(image, name) =>
            {
                let replace = |it: &str| match it.trim_end() == word {
                    true => it.replace(word, &format!("${{pcfiledir}}/../lib{name}.a")),
                    false => it.into(),
                };
                pinned = pinned.split_inclusive([' ', '\n']).map(replace).collect();
            }
            None => {}
        }
    }
    Ok(pinned)
}

/// Searches the whole image, since some packages keep their libraries in a subdirectory.
fn has_file_named(image: &Path, library: &str) -> bool {
    let pattern = format!("{}/**/lib{library}.*", glob::Pattern::escape(&image.to_string_lossy()));
    let mut files = glob::glob(&pattern).into_iter().flatten().flatten();
    files.any(|it| it.extension().is_some_and(|it| it != "pc" && it != "h"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_never_leaves_its_own_library_to_the_system() {
        let image = tempfile::tempdir().unwrap();
        let image = image.path();
        publish(&image.join("lib/libpng16d.a"), b"ours").unwrap();
        let pin = |module: &str, text| pin_libraries(image, module.as_ref(), text).unwrap();
        assert_eq!(pin("libpng.pc", "Libs: -lpng16 -lm\n"), "Libs: -lpng16 -lm\n");
        assert_eq!(fs::read(image.join("lib/libpng16.a")).unwrap(), b"ours");
        assert_eq!(pin("libz.pc", "Libs: -lz -lzz\n"), "Libs: ${pcfiledir}/../libz.a -lzz\n");
    }

    #[test]
    fn a_module_with_only_archives_has_nothing_private_and_its_prefix_is_one_word() {
        let text = "prefix=/a b\r\nRequires.private: zlib >= 1\nLibs.private: -lm\nLibs: -L${prefix}/lib -lpng \n";
        assert_eq!(
            fix_module(text, "/a b", true),
            "prefix=/a\\ b\nLibs: -L${prefix}/lib -lpng -lm\nRequires: zlib >= 1\n"
        );
        assert!(fix_module(text, "/a b", false).contains("Libs.private: -lm\n"));
    }
}
