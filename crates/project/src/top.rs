//! Finds the top of the project that a directory is in.

use crate::checkout::working_tree;
use bstr::ByteSlice;
use hone_base::{Environment, path};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub const BUILD_FILE: &str = "BUILD.hone";
/// In the order in which they are preferred.
pub const BUILD_FILES: [&str; 3] = [BUILD_FILE, "CMakeLists.txt", "meson.build"];

/// `start` itself if it is in no project. The search ends at the top of a working tree, and before
/// a directory of another owner, whose build files the user has no reason to trust.
pub fn find_top<'a>(start: &'a Path, environment: &Environment) -> &'a Path {
    let (tree, owner) =
        (working_tree(start, environment), |it: &Path| it.metadata().ok().map(|it| it.uid()));
    let mut directories = start
        .ancestors()
        .take_while(|it| tree.is_none_or(|top| it.starts_with(top)) && owner(it) == owner(start));
    let for_make = crate::make::find_top(&Vec::from_iter(directories.clone()));
    let nearest = directories.find(|it| is_project(it) || it.join("build.ninja").exists());
    let further = directories.filter(|it| is_project(it));
    let Some(nearest) = nearest else { return for_make.unwrap_or(start) };
    further.fold(nearest, |top, outer| if is_part_of(top, outer) { outer } else { top })
}

/// Whether a directory has a file from which a graph can be made.
pub fn is_project(source: &Path) -> bool {
    BUILD_FILES.iter().any(|file| source.join(file).is_file())
}

fn is_part_of(inner: &Path, outer: &Path) -> bool {
    let Some(file) = BUILD_FILES.into_iter().find(|it| inner.join(it).is_file()) else {
        return false;
    };
    let Ok(outer_text) = std::fs::read(outer.join(file)) else { return false };
    let inner_text = std::fs::read(inner.join(file)).unwrap_or_default();
    let stands_alone = first_arguments(&inner_text, "project").next().is_some();
    let relative = path::to_bytes(inner.strip_prefix(outer).unwrap_or(inner));
    let is_inner = |name: &[u8]| {
        let name = name.rsplit_once_str("_DIR}/").map_or(name, |it| it.1);
        // A loop may add it, from a list of names.
        let is_listed = || {
            let words = outer_text.lines().filter(|it| !it.trim_ascii_start().starts_with(b"#"));
            let mut words = words.flat_map(|it| it.split(|byte| b" \t\"();".contains(byte)));
            words.any(|word| word == path::split(relative).1)
        };
        path::canonical(name) == relative || (name.contains_str("${") && is_listed())
    };
    match file {
        // CMake's subdirectories often call `project` too.
        "CMakeLists.txt" => {
            !stands_alone || first_arguments(&outer_text, "add_subdirectory").any(is_inner)
        }
        "meson.build" => !stands_alone,
        _ => !stands_alone && first_arguments(&outer_text, "subdirectory").next().is_some(),
    }
}

/// The first argument of each call of `function` that is in no comment, without its quotes.
fn first_arguments<'a>(text: &'a [u8], function: &'a str) -> impl Iterator<Item = &'a [u8]> {
    text.find_iter("(").filter_map(move |open| {
        let line = text[..open].rsplit_str("\n").next()?.trim_ascii_end();
        let name = line.rsplit(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').next()?;
        (name.eq_ignore_ascii_case(function.as_bytes()) && !line.contains(&b'#')).then_some(())?;
        match text[open + 1..].trim_ascii_start() {
            [quote @ (b'"' | b'\''), rest @ ..] => rest.split(|byte| byte == quote).next(),
            rest => rest.split(|byte| byte.is_ascii_whitespace() || *byte == b')').next(),
        }
    })
}
