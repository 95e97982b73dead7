//! Whether a command that names its checkout gives the same files in another.
//!
//! Archives and links can only copy a path, which a search of their outputs finds. A compile can
//! also compute with `__FILE__`, so its source is preprocessed, and each use of the name is traced.

pub(crate) mod arguments;
mod file_macro;

use crate::invocation::asks_for_debug_info;
use crate::portable::prefix_map;
use crate::tokens::Preprocessed;
use crate::{Invocation, Tool, launcher, response_file};
use arguments::Argument;
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_base::shell::{self, Step};
use hone_base::{Environment, is_installed, path};
use hone_graph::{Places, Relocation, Role, WORKER_ROOT};
use std::borrow::Cow;

/// A line and its response file with a marker for each place, however the words were quoted.
pub fn anonymize(line: &[u8], response: Option<&[u8]>, places: &Places) -> Vec<u8> {
    let steps = if places.is_empty() { None } else { shell::split(line) };
    let words = steps.iter().flatten().flat_map(|step| &step.words);
    let edits = words.clone().filter_map(|word| {
        let Cow::Owned(new) = places.anonymize(&word.text) else { return None };
        let raw = || places.anonymize(&line[word.start..word.end]).into_owned();
        Some((word.start..word.end, if word.expands { raw() } else { shell::quote_bytes(&new) }))
    });
    let mut key = shell::edit(line, edits);
    let arguments = response_file::split(response.unwrap_or_default());
    if let Some(response) = response {
        let new: Vec<_> = arguments.iter().map(|it| places.anonymize(it).into_owned()).collect();
        key.push(0);
        key.extend(if new == arguments { response.to_vec() } else { response_file::join(&new) });
    }
    // A prefix map leaves the rest of each place that it starts, and that rest is in the output.
    for (_, old, _) in words.map(|it| &it.text).chain(&arguments).filter_map(|it| prefix_map(it)) {
        let rests =
            places.iter().filter_map(|it| Some((it.role as u8, it.path.strip_prefix(old)?)));
        let mut rests: Vec<_> = rests.collect();
        rests.sort();
        rests.iter().for_each(|(role, rest)| key.extend([&[0, b'0' + role], *rest].concat()));
    }
    key
}

/// Whether a compile has only flags under which a place can reach the object in no other way than
/// by a copy or through the preprocessor. `places` are those that it names.
pub fn is_plain_compile(arguments: &[Vec<u8>], places: &Places) -> bool {
    let Some(classified) = arguments::classify(arguments) else { return false };
    let is_harmless = |argument: &Argument<'_>| match *argument {
        Argument::Path { .. } | Argument::Output | Argument::PrefixMap { .. } => true,
        // Outside a string, the parts of a path would be expanded as macros.
        Argument::Define(text) if text.contains_str("=\"") && text.ends_with(b"\"") => true,
        Argument::Define(text) | Argument::Other(text) => places.anonymize(text) == text,
    };
    // Debug information may split a path, and so hide it from a search.
    let hides_paths = || {
        let mut named = places.iter().filter(|it| it.role != Role::SourceInNames);
        named.all(|it| maps_debug_path(arguments.iter().map(Vec::as_slice), &it.path))
    };
    classified.iter().all(|(argument, _)| is_harmless(argument))
        && (!arguments.iter().any(|it| asks_for_debug_info(it)) || hides_paths())
}

/// Whether one of `words` keeps `directory` out of debug information.
pub fn maps_debug_path<'a>(words: impl Iterator<Item = &'a [u8]>, directory: &[u8]) -> bool {
    let mut maps = words.filter_map(prefix_map).filter(|it| it.0 != "-fmacro-prefix-map=");
    maps.any(|(_, old, _)| directory.starts_with(old))
}

/// Whether the compile of `line` is independent of the new paths in `relocation`, given that its
/// object does not contain them. `read` lists the files that it is known to read.
pub fn compile_ignores_place(
    line: &[u8],
    relocation: &Relocation,
    read: &[&[u8]],
    run: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>,
    environment: &Environment,
) -> bool {
    // A string literal would have these escaped.
    let is_odd = |byte: &u8| byte.is_ascii_control() || b"\\\"".contains(byte);
    if relocation.entered().any(|it| it.path.iter().any(is_odd)) {
        return false;
    }
    // A prefix map for `lib` also catches `lib-deps`, in the one checkout that has that name.
    let is_sibling = |file: &&[u8]| {
        let mut changed = relocation.left().chain(relocation.entered());
        relocation.to.enclosing(file).is_none() && changed.any(|it| file.starts_with(&it.path))
    };
    if read.iter().any(is_sibling) {
        return false;
    }
    let Some(text) = preprocessor_line(line, environment).and_then(run) else { return false };
    let (source, read) = (Preprocessed::read(&text), HashSet::from_iter(read.iter().copied()));
    source.files.iter().all(|file| read.contains(&*path::tidy(file)))
        && file_macro::is_only_passed_on(&source.tokens, &|literal| {
            relocation.entered().any(|it| it.occurs_in(literal))
        })
}

/// A compile for a machine that has every absolute path under the directory [`WORKER_ROOT`]. A
/// prefix map takes that directory out again.
pub fn under_worker_root(
    line: &[u8],
    places: &Places,
    environment: &Environment,
) -> Option<Vec<u8>> {
    let steps = shell::split(line)?;
    let compile = only_compile(&steps)?;
    let rooted = |flag: &[u8], rest: &[u8]| {
        [flag, format!("\"${WORKER_ROOT}\"").as_bytes(), &shell::quote_bytes(rest)].concat()
    };
    // GCC lets a map for all files win over the command's own for macros, whatever their order.
    let maps = ["-fmacro-prefix-map=", "-fdebug-prefix-map="].map(|it| rooted(it.as_bytes(), b"="));
    let mut words = [launcher::direct_start(&compile, environment), maps.into()].concat();
    for (argument, given) in arguments::classify(&compile.arguments)? {
        match argument {
            Argument::Path { flag, file } if file.starts_with(b"/") && !is_installed(file) => {
                words.extend((given.len() > 1).then(|| flag.to_vec()));
                words.push(rooted(if given.len() > 1 { b"" } else { flag }, file));
            }
            Argument::PrefixMap { flag, old } if old.starts_with(b"/") => {
                places.enclosing(old)?;
                words.push(rooted(flag.as_bytes(), &given[0][flag.len()..]));
            }
            _ => words.extend(given.iter().map(|it| shell::quote_bytes(it))),
        }
    }
    Some(words.join(&b' ')).filter(|it| it.len() < shell::LONGEST_LINE)
}

/// The compile of `line`, changed to print its preprocessed source and to write no file.
pub(crate) fn preprocessor_line(line: &[u8], environment: &Environment) -> Option<Vec<u8>> {
    let steps = shell::split(line)?;
    let compile = only_compile(&steps)?;
    let kept = arguments::classify(&compile.arguments)?
        .into_iter()
        .filter(|(argument, _)| !matches!(argument, Argument::Output))
        .flat_map(|(_, given)| given.iter().map(|it| shell::quote_bytes(it)));
    let end = b"-E -w 2>/dev/null".to_vec();
    Some(bstr::join(
        " ",
        launcher::direct_start(&compile, environment).into_iter().chain(kept).chain([end]),
    ))
}

pub(crate) fn only_compile(steps: &[Step]) -> Option<Invocation<'_>> {
    let [step] = steps else { return None };
    Invocation::of(step).filter(|it| {
        it.tool == Tool::Driver
            && it.kind() == crate::kind::COMPILE
            && it.has("-c")
            && !step.redirects
    })
}
