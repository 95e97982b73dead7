//! What a test is likely to read, so that it can be given that on a worker.

use super::ObservedModel;
use bstr::ByteSlice;
use hone_base::{Mapping, is_installed, path, shell};
use hone_graph::{InputScan, ToolModel, WORKER_ROOT};
use std::collections::BTreeSet;
use std::fs::File;

/// It gets the files that its command names, and their libraries. The worker asks for any others.
pub fn scan(model: &ObservedModel) -> InputScan {
    let directory = path::to_bytes(&model.environment.directory);
    let whole = |name: &[u8]| {
        path::to_bytes(&model.environment.directory.join(path::from_bytes(name))).to_vec()
    };
    let is_input = |file: &Vec<u8>| !is_installed(file) && path::from_bytes(file).is_file();
    let named =
        model.words.iter().flat_map(|it| [&it[..], it.rsplit_str("=").next().unwrap_or(it)]);
    let mut pending: Vec<_> = named.map(whole).filter(is_input).collect();
    let mut files = BTreeSet::new();
    while let Some(file) = pending.pop() {
        if !files.contains(&file) {
            pending.extend(libraries_of(&file).into_iter().filter(is_input));
            files.insert(file);
        }
    }
    let is_named = |it: &&Vec<u8>| it.starts_with(b"/") && !is_installed(it);
    let named_directories =
        model.words.iter().filter(is_named).filter(|it| path::from_bytes(it).is_dir());
    let line = |root: &[u8]| {
        let word = |it: &[u8]| match is_named(&&it.to_vec()) && path::from_bytes(it).exists() {
            true => [root, &shell::quote_bytes(it)].concat(),
            false => shell::quote_bytes(it),
        };
        let words = bstr::join(" ", model.words.iter().map(|it| word(it)));
        [b"cd ", &word(directory)[..], b" && exec ", &words].concat()
    };
    let variables = model.environment.variables.keys().filter(|it| model.is_public(it));
    InputScan {
        line: line(b""),
        portable_line: line(b""),
        rooted_line: Some(line(format!("\"${WORKER_ROOT}\"").as_bytes())),
        files: files.into_iter().collect(),
        directories: named_directories.cloned().chain([directory.to_vec()]).collect(),
        variables: variables.cloned().collect(),
        needs_place: true,
    }
}

/// Each library that a program needs, in each directory of its run path.
fn libraries_of(program: &[u8]) -> Vec<Vec<u8>> {
    let bytes = File::open(path::from_bytes(program)).and_then(|it| Mapping::whole(&it));
    let Some(dynamic) = bytes.as_ref().ok().and_then(|it| crate::DynamicSection::of(it)) else {
        return Vec::new();
    };
    let origin = path::split(program).0.unwrap_or(b".");
    let directories = dynamic.run_paths.iter().flat_map(|it| it.text.split_str(":"));
    let files = |directory: &[u8]| {
        let directory = directory.replace("$ORIGIN", origin);
        dynamic.needed.iter().map(move |name| [&directory, &b"/"[..], name].concat())
    };
    directories.flat_map(files).collect()
}
