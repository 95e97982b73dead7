//! What a line is likely to read, so that it can be given that on another machine.

use super::model::CommandModel;
use super::review;
use crate::invocation::{is_source, tool_named};
use crate::launcher::without_launchers;
use crate::word_list::{ends_with_any, starts_with_any};
use crate::{relocation, response_file};
use bstr::ByteSlice;
use hone_base::{Mapping, is_installed, path, shell};
use hone_graph::{InputScan, QueryKind, TraceSummary};
use object::read::archive::ArchiveFile;
use std::collections::BTreeSet;
use std::fs::File;

/// Each is joined to a directory of headers, or followed by one.
const BEFORE_HEADERS: &str = "-I -isystem -iquote -idirafter -F --embed-dir=";
const BEFORE_HEADER: &str = "-include --include= -imacros";
const HEADER_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
/// Precompiled headers and modules hold the paths and dates of their sources.
const PRECOMPILING: &str = "-emit-pch --precompile -fmodule-output -fmodules-ts -fmodule-mapper";

pub fn scan(model: &CommandModel, line: &[u8], also: &[Vec<u8>]) -> Result<InputScan, String> {
    let line = line.strip_prefix(&model.shield[..]).unwrap_or(line);
    let direct = model
        .recognized
        .has_launcher()
        .then(|| without_launchers(line, &model.recognized.environment));
    let (line, places) = (direct.as_deref().unwrap_or(line), &model.policy.places);
    let review = review::review(model, &TraceSummary::default());
    let has = |kind| review.queries.iter().any(|query| query.kind == kind);
    if model.recognized.has_other_tool() {
        return Err(String::new());
    } else if has(QueryKind::Processor) {
        return Err("it compiles for this machine's processor".into());
    } else if review.queries.iter().any(|it| it.kind == QueryKind::Ambient && it.name.is_empty()) {
        let advice = if model.recognized.has_generator() {
            ", unless its entry in cache.generators has `variables`"
        } else {
            ""
        };
        return Err(format!("it may heed any variable{advice}"));
    }
    let (words, responses) = words(line);
    let precompiles = |word: &Vec<u8>| {
        ends_with_any(word, "c-header c++-header") || starts_with_any(word, PRECOMPILING)
    };
    if words.iter().any(precompiles) {
        return Err("what it precompiles holds the paths and dates of its sources".into());
    }

    let mut directories: Vec<_> = values(&words, BEFORE_HEADERS).map(Vec::from).collect();
    for list in
        HEADER_VARIABLES.into_iter().filter_map(|it| model.recognized.environment.variable(it))
    {
        directories.extend(list.split_str(":").map(Vec::from));
    }
    directories.retain(|it| !is_installed(it) && path::from_bytes(it).is_dir());
    let mut files = BTreeSet::from_iter(responses.into_iter().chain(also.iter().cloned()));
    let outputs: Vec<_> = values(&words, "-o -MF -MT -MQ").collect();
    let named =
        words.iter().flat_map(|word| [&word[..], word.rsplit_str("=").next().unwrap_or(word)]);
    let named = named.chain(values(&words, "-T")).filter(|it| !outputs.contains(it));
    files.extend(named.filter(|it| !it.starts_with(b"-") && is_input(it)).map(Vec::from));

    if model.recognized.compiles {
        let search = [&directories[..], &[b".".to_vec()]].concat();
        let forced = values(&words, BEFORE_HEADER).flat_map(|name| {
            search.iter().map(|it| [it, &b"/"[..], name].concat()).chain([name.to_vec()])
        });
        let sources =
            files.iter().filter(|it| is_source(it) || it.ends_with(b".asm") || also.contains(it));
        let sources: Vec<_> = sources.cloned().chain(forced).collect();
        let definitions: Vec<_> = values(&words, "-D").collect();
        let includes = model.scanner.scan(&sources, &search, &definitions);
        let precompiled = values(&words, BEFORE_HEADER).map(|it| [it, b".gch"].concat());
        files.extend(includes.files.into_iter().chain(precompiled.filter(|it| is_input(it))));
        directories.extend(includes.directories);
    }
    if model.recognized.links {
        let places = values(&words, "-L -rpath-link -rpath").flat_map(|it| it.split_str(":"));
        let places: Vec<_> =
            places.filter(|it| !is_installed(it) && path::from_bytes(it).is_dir()).collect();
        files.extend(libraries(&words, &places));
        directories.extend(places.into_iter().map(Vec::from));
        let members: Vec<_> = files.iter().flat_map(|file| thin_members(file)).collect();
        files.extend(members);
    }
    Ok(InputScan {
        line: line.to_vec(),
        portable_line: model.changes.identify(line),
        rooted_line: (!places.is_empty())
            .then(|| relocation::under_worker_root(line, places, &model.recognized.environment))
            .flatten(),
        files: files.into_iter().collect(),
        directories,
        variables: review::known_variables().map(Vec::from).collect(),
        needs_place: has(QueryKind::Place),
    })
}

/// All that the line's programs are given, with the response files that held some of it.
fn words(line: &[u8]) -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
    let parts = |word: Vec<u8>| match &word[..] {
        [b'-', b'W', b'l' | b'p' | b'a', b',', list @ ..] => {
            list.split_str(",").map(Vec::from).collect()
        }
        b"-Xlinker" | b"-Xclang" | b"-Xpreprocessor" => Vec::new(),
        _ => vec![word],
    };
    let steps = shell::split(line).unwrap_or_default().into_iter();
    let words = steps.flat_map(|step| step.words).map(|word| word.text);
    // The worker uses its own toolchain, so the tools are not sent.
    let is_tool = |word: &[u8]| word.starts_with(b"/") && is_large_tool(word);
    let words: Vec<_> = words.filter(|word| !is_tool(word)).flat_map(parts).collect();
    let responses =
        words.iter().filter_map(|word| word.strip_prefix(b"@")).map(Vec::from).collect();
    (response_file::expand(words).into_iter().flat_map(parts).collect(), responses)
}

fn is_large_tool(file: &[u8]) -> bool {
    let name = path::split(file).1;
    (tool_named(name).is_some() || name == b"cmake")
        && path::from_bytes(file).metadata().is_ok_and(|it| it.len() > 64 << 10)
}

/// What is joined to one of `flags`, or follows one.
pub(super) fn values<'a>(words: &'a [Vec<u8>], flags: &'a str) -> impl Iterator<Item = &'a [u8]> {
    words.iter().enumerate().filter_map(|(index, word)| {
        match flags.split_whitespace().find_map(|flag| word.strip_prefix(flag.as_bytes()))? {
            [] => words.get(index + 1).map(Vec::as_slice),
            value => Some(value.strip_prefix(b"=").unwrap_or(value)),
        }
    })
}

/// A dangling link counts, since it may stand for an object that is only on the server.
fn is_input(file: &[u8]) -> bool {
    !is_installed(file)
        && path::from_bytes(file).symlink_metadata().is_ok()
        && !path::from_bytes(file).is_dir()
}

fn libraries(words: &[Vec<u8>], places: &[&[u8]]) -> Vec<Vec<u8>> {
    let names = values(words, "-l").flat_map(|name| match name.strip_prefix(b":") {
        Some(file) => vec![file.to_vec()],
        None => [".so", ".a", ".dylib", ".tbd"]
            .map(|end| [b"lib", name, end.as_bytes()].concat())
            .into(),
    });
    let files = names.flat_map(|name| places.iter().map(move |it| [it, &b"/"[..], &name].concat()));
    files.filter(|file| is_input(file)).collect()
}

fn thin_members(archive: &[u8]) -> Vec<Vec<u8>> {
    let file = path::from_bytes(archive);
    let opened =
        archive.ends_with(b".a").then(|| File::open(file).and_then(|it| Mapping::whole(&it)));
    let Some(Ok(bytes)) = opened else { return Vec::new() };
    let parsed = ArchiveFile::parse(&bytes[..]).ok().filter(ArchiveFile::is_thin);
    let members = parsed.iter().flat_map(|archive| archive.members().map_while(Result::ok));
    let whole = |name| file.with_file_name("").join(path::from_bytes(name));
    members.map(|member| path::to_bytes(&whole(member.name())).to_vec()).collect()
}
