//! Which variables an observed command may have read. No tracer sees that, so it is judged by the
//! programs that ran.
//!
//! Plain tools, shell scripts and programs without `getenv` can read only what they name. Any other
//! program may compute a name. For that every variable counts in the store, but for the volatile
//! ones, which count only if they are named.

use super::{ObservedModel, Step};
use crate::invocation::unversioned;
use crate::named_variables::{
    NEVER_COUNT, Search, found_in, is_in_name, map, parts_with_names, searcher_for,
};
use crate::word_list::is_one_of;
use bstr::ByteSlice;
use hone_base::{Mapping, is_compressed, is_installed, is_volatile, path};
use hone_graph::{Query, QueryKind, ToolModel, TraceSummary};
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::BTreeSet;

/// What the loader, the C and C++ libraries and the plain tools heed.
pub const OF_THE_SYSTEM: &str = "LD_LIBRARY_PATH LD_PRELOAD LD_AUDIT LD_BIND_NOW LD_DEBUG GLIBC_TUNABLES \
    GLIBCXX_TUNABLES MALLOC_CHECK_ LANG LANGUAGE LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES LC_MONETARY \
    LC_NUMERIC LC_TIME LOCPATH GCONV_PATH NLSPATH DATEMSK TZ TZDIR TMPDIR POSIXLY_CORRECT BASH_ENV CDPATH \
    SHELLOPTS BASHOPTS QUOTING_STYLE TIME_STYLE BLOCK_SIZE";
const SHELLS: &str = "sh dash bash";
const PLAIN_TOOLS: &str = "true false test [ echo printf cat cmp diff grep sed head tail wc sort uniq cut tr tee \
    mkdir rm rmdir cp mv ln touch chmod sleep basename dirname readlink realpath expr seq timeout";
const PLAIN_LIBRARIES: &str = "libc libm libdl libpthread librt libstdc++ libc++ libc++abi libgcc_s libatomic \
    libz libselinux libpcre2-8 libacl libattr libtinfo libgmp";
/// With these a script reads variables that it does not name.
const INDIRECT: &str = "eval|${!|export -p|declare|compgen|set |environ";
/// The commands that print all variables.
const LISTERS: &str = "env|env -0|/usr/bin/env|printenv|set|export|export -p|declare -x|declare -p";
/// A program that names more than these is taken to read any.
const MOST_NAMES: usize = 300;
/// A shorter value is found in an output by chance.
const SHORTEST_TELLING_VALUE: usize = 8;
const TELLING_PART: usize = 12;

pub fn queries(model: &ObservedModel, summary: &TraceSummary<'_>) -> Vec<Query> {
    let used = BTreeSet::from_iter(summary.opened.iter().chain(&summary.executed).copied());
    let is_systems = |file: &[u8]| {
        (is_installed(file) && !file.contains_str("/src/"))
            || file.starts_with(b"/etc/")
            || file.contains_str("/lib/python3.")
    };
    let (systems, projects): (Vec<_>, Vec<_>) = used.into_iter().partition(|it| is_systems(it));
    let is_known = |it: &&[u8]| {
        is_systems(it)
            && (is_shell(it)
                || is_compilers(path::split(it).1)
                || it.ends_with(b"/cmake")
                || it.ends_with(b"/ccache"))
    };
    let mut names = BTreeSet::from_iter(OF_THE_SYSTEM.split_whitespace().map(Vec::from));
    if model.step != Step::Test {
        names.extend(crate::purity::known_variables().map(Vec::from));
    }
    let own: Vec<_> = projects.iter().filter_map(|it| map(it)).collect();
    let named = match model.step {
        Step::Check => summary.executed.iter().all(is_known).then(BTreeSet::new),
        Step::Test if systems.iter().all(|it| is_plain(it, summary)) => {
            all_named(model, summary, &own)
        }
        _ => None,
    };
    let is_open = named.is_none();
    names.extend(named.unwrap_or_else(|| {
        let texts = own
            .iter()
            .flat_map(|it| parts_with_names(it))
            .chain(model.words.iter().map(Vec::as_slice));
        found_in(&model.environment, texts, Search { volatile: true, parts: summary.may_be_shared })
    }));
    if is_open && summary.may_be_shared {
        let others = systems.iter().filter(|it| !is_plain(it, summary)).filter_map(|it| map(it));
        let others: Vec<_> = others.collect();
        let texts = others.iter().flat_map(|it| parts_with_names(it));
        names.extend(found_in(&model.environment, texts, Search { volatile: false, parts: false }));
    }
    if is_open && summary.may_be_shared && may_take_all(model, summary, &own) {
        let all = model.environment.variables.keys();
        names.extend(all.filter(|it| !is_volatile(it) || !model.is_public(it)).cloned());
    }
    names.extend(printed(model, summary));
    names.retain(|name| !is_one_of(name, NEVER_COUNT) && name != b"HONE_CHECKS");
    let named = names.iter().map(|name| Query::new(QueryKind::Variable, name));
    named.chain(is_open.then(|| Query::new(QueryKind::Ambient, ""))).collect()
}

/// Whether a test may go through all variables, or may have put any where no search finds it.
fn may_take_all(model: &ObservedModel, summary: &TraceSummary<'_>, own: &[Mapping]) -> bool {
    let (programs, scripts): (Vec<_>, Vec<_>) =
        own.iter().partition(|it| it.starts_with(b"\x7fELF"));
    // A program that starts others needs `environ` only to pass it on.
    let walks = |program: &&Mapping| {
        let Ok(file) = object::File::parse(&program[..]) else { return false };
        let has = |wanted: &dyn Fn(&[u8]) -> bool| {
            file.dynamic_symbols().any(|it| it.name_bytes().is_ok_and(wanted))
        };
        has(&|it| it.ends_with(b"environ"))
            && !has(&|it| it.starts_with(b"exec") || it.starts_with(b"posix_spawn"))
    };
    let lists = |script: &[u8]| {
        let mut commands = script.split(|it| b"\n;|&()`><".contains(it)).map(<[u8]>::trim_ascii);
        commands.any(|it| LISTERS.split('|').any(|lister| it == lister.as_bytes()))
            || script.contains_str("/environ")
    };
    let is_script =
        |it: &&Mapping| it.starts_with(b"#!") || summary.executed.iter().any(|it| is_shell(it));
    let texts = scripts.iter().copied().filter(is_script).map(|it| &it[..]);
    model.step == Step::Test
        && (programs.iter().any(walks)
            || texts.chain(model.words.iter().map(Vec::as_slice)).any(lists)
            || summary.written.iter().filter_map(|it| map(it)).any(|it| is_compressed(&it)))
}

/// Whether a file of the system's heeds no variable but [`OF_THE_SYSTEM`].
fn is_plain(file: &[u8], summary: &TraceSummary<'_>) -> bool {
    let name = path::split(file).1;
    match name.split_once_str(".so") {
        _ if summary.executed.contains(&file) => is_one_of(name, PLAIN_TOOLS) || is_shell(file),
        Some((library, _)) => is_one_of(library, PLAIN_LIBRARIES) || library.starts_with(b"ld"),
        // A shell may source it.
        None => {
            !name.ends_with(b"sh") && !name.starts_with(b"profile") && !file.contains_str("bin/")
        }
    }
}

/// Whether a program is a compiler's driver, or one that drivers run.
pub fn is_compilers(name: &[u8]) -> bool {
    let last = unversioned(name).rsplit_str("-").next().unwrap_or_default();
    crate::invocation::tool_named(name).is_some()
        || is_one_of(last, "cc1 cc1plus collect2 as lld lto1 f951 gfortran")
}

fn is_shell(program: &[u8]) -> bool {
    is_one_of(unversioned(path::split(program).1), SHELLS)
}

/// All the variables that the project's programs and scripts can read. `None` if they may compute a name.
fn all_named(
    model: &ObservedModel,
    summary: &TraceSummary<'_>,
    own: &[Mapping],
) -> Option<BTreeSet<Vec<u8>>> {
    let has_shell = summary.executed.iter().any(|it| is_shell(it));
    let mut names = BTreeSet::from_iter(has_shell.then(|| b"HOME".to_vec()));
    let (programs, texts): (Vec<_>, Vec<_>) = own.iter().partition(|it| it.starts_with(b"\x7fELF"));
    let mut scripts: Vec<&[u8]> =
        texts.iter().map(|it| &it[..]).chain(model.words.iter().map(Vec::as_slice)).collect();
    for program in programs {
        let file = object::File::parse(&program[..]).ok()?;
        let imports = file.imports().ok()?;
        let reads = |name: &[u8]| {
            name.ends_with(b"getenv") || name.ends_with(b"environ") || name == b"dlsym"
        };
        // A program that uses `environ` may define a copy of it, which is then no import.
        let may_read = file.dynamic_symbols().any(|it| it.name_bytes().is_ok_and(reads));
        (!imports.is_empty() && !may_read).then_some(())?;
        // It can still go through the third argument of `main`, or hand a line to `system`.
        let constants =
            file.section_by_name(".rodata").and_then(|it| it.data().ok()).unwrap_or_default();
        let is_set_name = |word: &&[u8]| word.len() > 2 && !word.iter().any(u8::is_ascii_lowercase);
        let assigned = constants
            .find_iter("=\0")
            .filter_map(|end| constants[..end].rsplit(|it| !is_in_name(*it)).next());
        let set = constants
            .split(|it| !is_in_name(*it))
            .filter(is_set_name)
            .filter(|it| model.environment.variable(it).is_some());
        names.extend(assigned.filter(is_set_name).chain(set).map(Vec::from));
        scripts.push(constants);
    }
    for script in scripts.into_iter().filter(|_| has_shell) {
        let is_indirect = |mark: &str| match mark {
            // With options or operands, `set` lists nothing.
            "set " => script.lines().any(|it| {
                matches!(
                    it.trim_ascii().strip_prefix(b"set").map(<[u8]>::trim_ascii),
                    Some([] | [b'|' | b'>', ..])
                )
            }),
            _ => script.contains_str(mark),
        };
        (!INDIRECT.split('|').any(is_indirect)).then_some(())?;
        // In arithmetic, and after `-v`, a variable needs no dollar.
        let is_bare = |line: &[u8]| line.contains_str("((") || line.contains_str("-v ");
        for line in script.lines() {
            let after_dollars =
                line.split_str("$").skip(1).map(|it| it.trim_start_with(|c| c == '{' || c == '#'));
            let words = after_dollars.filter_map(|it| it.split(|it| !is_in_name(*it)).next());
            let bare = line.split(|it| !is_in_name(*it)).filter(|_| is_bare(line));
            names.extend(
                words
                    .chain(bare)
                    .filter(|it| it.first().is_some_and(|it| !it.is_ascii_digit()))
                    .map(Vec::from),
            );
        }
    }
    (names.len() <= MOST_NAMES).then_some(names)
}

/// The variables whose values the command has printed or written, however it came by them.
fn printed(model: &ObservedModel, summary: &TraceSummary<'_>) -> Vec<Vec<u8>> {
    let here = path::to_bytes(&model.environment.directory);
    let tells = |value: &[u8]| {
        value.len() >= SHORTEST_TELLING_VALUE
            && !value.starts_with(b"/")
            && !here.contains_str(value)
    };
    // An output may have only a part of a value, or a list of all variables.
    let mut telling: Vec<(&Vec<u8>, Vec<u8>)> = Vec::new();
    for (name, value) in &model.environment.variables {
        let len =
            if value.contains_str("://") { value.len() } else { value.len().min(TELLING_PART) };
        let parts = [&value[..len], &value[value.len() - len..]].into_iter().filter(|it| tells(it));
        let listed =
            (name.len() > 2).then(|| [name, &b"="[..], &value[..value.len().min(1)]].concat());
        telling.extend(
            parts
                .map(Vec::from)
                .chain(listed.filter(|_| model.step == Step::Test))
                .map(|it| (name, it)),
        );
    }
    let written = summary.written.iter().filter_map(|it| map(it));
    let (written, text): (Vec<_>, _) =
        (written.collect(), summary.transcript.map(|it| it.text()).unwrap_or_default());
    let texts: Vec<_> = written.iter().map(|it| &it[..]).chain([&text[..]]).collect();
    let Some(searcher) = searcher_for(telling.iter().map(|it| &it.1[..]), &texts) else {
        return Vec::new();
    };
    let found: BTreeSet<_> = texts
        .into_iter()
        .flat_map(|it| searcher.find_overlapping_iter(it))
        .map(|it| it.pattern().as_usize())
        .collect();
    found.into_iter().map(|index| telling[index].0.clone()).collect()
}
