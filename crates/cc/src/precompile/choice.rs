//! Which headers a source gets precompiled.
//!
//! The choice follows from the source and its own headers alone. So a clean build makes the same one,
//! and an edit to one source moves no other's. Sources share a header by choosing alike.

use super::command::{Compile, is_full_path};
use super::name::Name;
use super::outline::Outline;
use super::visibility::Hold;
use super::walk::Walk;
use crate::tokens::tokens;
use crate::word_list::is_one_of;
use bstr::ByteSlice;
use hone_base::path;

/// A source gets each of these only with all before it, which keeps the different choices few.
const CORE: [&str; 3] = ["string", "vector", "memory"];
/// With all of [`CORE`], Clang gets any of these groups whole. `<iostream>` is in none, since its place
/// decides the order of static initialisers.
const GROUPS: [&[&str]; 7] = [
    &["algorithm"],
    &["functional"],
    &["map", "set"],
    &["unordered_map"],
    &["ostream"],
    &["sstream"],
    &["mutex"],
];
/// GCC's header pays only from its third user on, so it gets each of these only with all before it.
const GROUPS_OF_GCC: [&[&str]; 3] = [&["functional"], &["map", "set", "mutex"], &["sstream"]];
/// A first header with fewer tokens of code is not worth the risk that no other source has it.
const MIN_TOKENS: usize = 20_000;
/// The library's tokens count for less, since nearly every header brings many.
const LIBRARY_TOKENS_FOR_ONE: usize = 5;
/// What follows a header's name in the names of its own sources.
const OWN_ENDINGS: [&str; 6] = ["", "_test", "-test", "Test", "_unittest", "_impl"];

const COMMON_NAMES: &str = "all base common core global includes pch precompiled prelude stdafx";

/// A header that a source starts with, and that is likely to start others.
pub struct FirstHeader {
    pub name: Vec<u8>,
    /// Includes it from any directory.
    pub directive: Vec<u8>,
    /// It has pragmas about warnings.
    pub sets_warnings: bool,
}

/// The standard headers that the source includes anyway, and that nothing before them could notice.
pub fn standard_headers(walk: &Walk<'_>) -> Result<Vec<&'static str>, String> {
    let can_move =
        |header: &&str| is_included(walk, header) && hold_on(walk, header.as_bytes()).is_none();
    let mut chosen: Vec<_> = CORE.into_iter().take_while(can_move).collect();
    if chosen.len() == CORE.len() {
        let can_all_move = |group: &&[&str]| group.iter().all(can_move);
        match walk.search.library.is_clang {
            true => chosen.extend(GROUPS.into_iter().filter(can_all_move).flatten()),
            false => chosen.extend(GROUPS_OF_GCC.into_iter().take_while(can_all_move).flatten()),
        }
    }
    match (hold_on(walk, CORE[0].as_bytes()).filter(|_| is_included(walk, CORE[0])), &walk.barrier)
    {
        _ if !chosen.is_empty() => Ok(chosen),
        (Some(hold), _) => Err(describe(hold)),
        (None, Some(barrier)) => Err(barrier.clone()),
        (None, None) => Err("it includes too little of the standard library".into()),
    }
}

pub fn first_header(walk: Walk<'_>, flags: &Outline, compile: &Compile) -> Option<FirstHeader> {
    let Walk { search, leading, .. } = walk;
    let count = leading.iter().position(|it| it.header.is_some())?;
    let (before, first) = (&leading[..count], &leading[count]);
    let header = first.header.as_ref()?;
    let is_whole = first.is_at_rest && leading[..=count].iter().all(|it| it.can_repeat);
    is_whole.then_some(())?;

    // Clang forgets which private fields are unused, and GCC which warnings a pragma has turned on.
    let loses_warning = match search.library.is_clang {
        true => compile.warns_of_unused_fields() && !search.is_systems(header),
        false => first.raises_warning == Some(true),
    };
    (!loses_warning).then_some(())?;

    // The header of one module has few other users that start with it.
    let (source, file) = (path::from_bytes(&compile.source), path::from_bytes(&header.path));
    let ending =
        path::to_bytes(source.file_stem()?).strip_prefix(path::to_bytes(file.file_stem()?));
    let is_own = ending.is_some_and(|ending| OWN_ENDINGS.iter().any(|it| it.as_bytes() == ending));
    (!is_own && !search.host.exists(path::to_bytes(&file.with_extension(source.extension()?))))
        .then_some(())?;

    // So has one of many in a library's directory, unless it stands for them all, as `json/json.h` does.
    let (directory, stem) = (path::split(&first.name).0, path::to_bytes(file.file_stem()?));
    let is_umbrella = directory.is_none_or(|it| path::split(it).1.eq_ignore_ascii_case(stem))
        || is_one_of(&stem.to_ascii_lowercase(), COMMON_NAMES);
    (is_umbrella || search.is_systems(header)).then_some(())?;

    // The standard headers before it will come after it.
    let alone = Walk::through(search, flags, header).ok()?;
    let can_move = |name: &[u8]| {
        alone.barrier.is_none() && name != b"iostream" && hold_on(&alone, name).is_none()
    };
    before.iter().all(|it| can_move(&it.name)).then_some(())?;
    // Clang makes the paths in a precompiled header absolute, which `__builtin_FILE` would show, and
    // initialises its inline members after its other variables.
    let changes_with_clang =
        || alone.has_relative_paths() || alone.outlines.iter().any(|it| it.has_inline_member);
    let is_nameable = !header.is_beside || is_full_path(&header.path);
    (is_nameable && !(alone.search.library.is_clang && changes_with_clang())).then_some(())?;
    let standard = standard_headers(&alone).unwrap_or_default();
    (first.tokens + other_library_tokens(&alone, &standard) / LIBRARY_TOKENS_FOR_ONE >= MIN_TOKENS)
        .then_some(())?;
    let directive = match (header.is_beside, first.is_quoted) {
        (true, _) => [b"#include \"", &header.path[..], b"\"\n"].concat(),
        (false, true) => [b"#include \"", &first.name[..], b"\"\n"].concat(),
        (false, false) => [b"#include <", &first.name[..], b">\n"].concat(),
    };
    Some(FirstHeader {
        name: first.name.clone(),
        directive,
        sets_warnings: first.raises_warning.is_some(),
    })
}

/// Of the library's files that are included, and that `standard` does not cover.
fn other_library_tokens(walk: &Walk<'_>, standard: &[&str]) -> usize {
    let (library, mut is_left) = (walk.search.library, walk.visibility.is_entered.clone());
    for &header in standard.iter().filter_map(|it| library.headers.get(it.as_bytes())) {
        library.closure(header, &|_| false).into_iter().for_each(|file| is_left[file] = false);
    }
    library.files.iter().zip(is_left).filter(|it| it.1).map(|it| it.0.tokens).sum()
}

fn is_included(walk: &Walk<'_>, header: &str) -> bool {
    walk.search
        .library
        .headers
        .get(header.as_bytes())
        .is_some_and(|&it| walk.visibility.is_entered[it])
}

fn hold_on<'a>(walk: &'a Walk<'_>, header: &[u8]) -> Option<&'a Hold> {
    let library = walk.search.library;
    let files = library.closure(*library.headers.get(header)?, &|_| false);
    files.into_iter().find_map(|it| walk.visibility.holds[it].as_ref())
}

fn describe(hold: &Hold) -> String {
    // The name is kept only as a hash, and may have come from a macro of another file.
    let file = Some(&hold.file).filter(|it| ***it != *super::COMMAND);
    let text = file.and_then(|it| std::fs::read(path::from_bytes(it)).ok()).unwrap_or_default();
    let word = tokens(&text).find(|it| Name::of(it) == hold.name);
    let name = word.map_or("a name of theirs".into(), |it| format!("`{}`", it.as_bstr()));
    format!("{} has {name} before the standard headers", path::split(&hold.file).1.as_bstr())
}
