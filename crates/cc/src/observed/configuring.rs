//! Whether a whole configure step may be played again: it must have used neither the clock nor chance.

use super::ObservedModel;
use crate::invocation::unversioned;
use crate::named_variables::is_in_name;
use crate::purity::clock::{self, Told};
use crate::word_list::{ends_with_any, is_one_of};
use bstr::ByteSlice;
use hone_base::{Transcript, is_installed, path};
use hone_graph::{Query, QueryKind, TraceSummary};
use std::fs;

const NEVER_DETERMINISTIC: &str = "date uuidgen shuf uptime df free ssh-keygen";
/// What tools say when they are killed, or lack a resource.
const ACCIDENTS: &str = "No space left on device|Disk quota exceeded|Cannot allocate memory|out of memory|\
    memory exhausted|Too many open files|Killed signal|Terminated signal|command: Killed|\
    command: Terminated|terminated with signal|Subprocess killed|Subprocess terminated|\
    Resource temporarily unavailable|$? = 137|$? = 143|[code=137]|[code=143]";
/// In CMake's language, in lower case and with no spaces.
const CMAKE_CLOCK: &str = "string(timestamp";
const CMAKE_UNSTEADY: &str =
    "string(random|file(timestamp|file(size|is_newer_than|_physical_memory|_virtual_memory";
/// In a script, or in one that a build file holds.
const SCRIPT_UNSTEADY: &str = "datetime.now(|utcnow(|.today(|time.time(|time.strftime(|time.gmtime()|\
    time.localtime()|Time.now|importrandom|fromrandom|uuid4(|urandom(|importsecrets|getmtime(|.st_mtime|fs.size(";

/// Returns why the step cannot be kept, if it cannot.
pub fn review(
    model: &ObservedModel,
    summary: &TraceSummary<'_>,
    transcript: &Transcript,
    queries: &mut Vec<Query>,
) -> Option<String> {
    if transcript.status != 0 {
        return Some("it failed".into());
    }
    let mut programs = summary.executed.iter().map(|it| unversioned(path::split(it).1));
    if let Some(program) = programs.find(|it| is_one_of(it, NEVER_DETERMINISTIC)) {
        return Some(format!("it runs {}", program.as_bstr()));
    }
    let is_pinned = model.environment.non_empty("SOURCE_DATE_EPOCH").is_some();
    let mut scripts = summary.opened.iter().chain(&summary.executed).filter(|it| is_projects(it));
    if let Some(reason) = scripts.find_map(|file| unsteady_call_in(file, is_pinned)) {
        return Some(reason);
    }
    let read = |file: &[u8]| fs::read(path::from_bytes(file)).unwrap_or_default();
    let (logs, written): (Vec<&[u8]>, _) = summary.written.iter().partition(|it| is_log(it));
    if let Some(accident) =
        logs.into_iter().map(read).chain([transcript.text()]).find_map(|it| accident_in(&it))
    {
        return Some(accident);
    }
    if written.iter().any(|file| read(file).contains_str(&model.host)) {
        queries.push(Query::new(QueryKind::Host, ""));
    }
    match clock::in_outputs(&TraceSummary {
        written,
        began: summary.began,
        ..TraceSummary::default()
    }) {
        Told::Time => return Some("its output has the current date or time".into()),
        Told::Year => queries.push(Query::new(QueryKind::Year, "")),
        Told::Nothing => {}
    }
    None
}

pub fn accident_in(text: &[u8]) -> Option<String> {
    let has_shells_word =
        text.lines().any(|line| line.ends_with(b"Killed") || line == b"Terminated");
    (has_shells_word || ACCIDENTS.split('|').any(|it| text.contains_str(it)))
        .then(|| "a command was killed, or ran out of space or memory".into())
}

/// The generators' own modules speak of everything, and are seen through their outputs alone.
fn is_projects(file: &[u8]) -> bool {
    let is_generators =
        ["/share/cmake", "/lib/python", "/mesonbuild/"].iter().any(|it| file.contains_str(it));
    !is_generators && (!is_installed(file) || file.contains_str("/src/"))
}

fn unsteady_call_in(file: &[u8], is_pinned: bool) -> Option<String> {
    let text = fs::read(path::from_bytes(file)).ok().filter(|it| !it.starts_with(b"\x7fELF"))?;
    let code = text.lines().filter(|line| !line.trim_ascii_start().starts_with(b"#"));
    let code: Vec<u8> =
        code.flatten().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let is_cmake = file.ends_with(b".cmake") || file.ends_with(b"/CMakeLists.txt");
    // Autoconf's own scripts name temporary files with it.
    let is_own = is_cmake
        || file.ends_with(b"/meson.build")
        || (file.ends_with(b".sh") && !file.ends_with(b"/ltmain.sh"));
    if is_own
        && ["$RANDOM", "${RANDOM", "SRANDOM", "opensslrand"].iter().any(|it| code.contains_str(it))
    {
        return Some(format!("{} draws random numbers", file.as_bstr()));
    }
    let is_perl = file.ends_with(b".pl")
        || file.ends_with(b".pm")
        || text.lines().next().is_some_and(|it| it.starts_with(b"#!") && it.contains_str("perl"));
    if is_perl
        && text.lines().any(|it| !it.trim_ascii_start().starts_with(b"#") && is_unsteady_perl(it))
    {
        return Some(format!("{} uses the clock or chance", file.as_bstr()));
    }
    let lower = if is_cmake { code.to_ascii_lowercase() } else { Vec::new() };
    let of_cmake = CMAKE_UNSTEADY.split('|').chain((!is_pinned).then_some(CMAKE_CLOCK));
    let mut found = of_cmake
        .filter(|it| lower.contains_str(it))
        .chain(SCRIPT_UNSTEADY.split('|').filter(|it| code.contains_str(it)));
    found.next().map(|call| format!("{} uses the clock or chance, by `{call}`", file.as_bstr()))
}

/// A generator looks for each source that a target lists, and an edit to one must not count.
pub fn is_code(file: &[u8]) -> bool {
    crate::is_source(file) || ends_with_any(file, ".h .hh .hpp .hxx .inc .inl .ipp")
}

pub fn is_unsteady_perl(code: &[u8]) -> bool {
    let mut words = code.split(|it| !is_in_name(*it));
    words.any(|it| is_one_of(it, "rand srand localtime gmtime urandom shuffle"))
        || ["time(", "time;", "$^T"].iter().any(|it| code.contains_str(it))
}

/// These tell of the run itself, and no build reads them.
fn is_log(file: &[u8]) -> bool {
    [".log", "ConfigureLog.yaml", "meson-log.txt", "cmake_trace.txt"]
        .iter()
        .any(|it| file.ends_with_str(it))
}

/// Whether no option of a configure step could be a secret: each is a switch, a small number, a
/// short word or a path, or says how to compile.
pub fn has_only_plain_options(words: &[Vec<u8>]) -> bool {
    let of_the_tools = "CMAKE_ CC CXX CFLAGS CPPFLAGS LDFLAGS AR RANLIB buildtype b_ c_ cpp_ default_library \
        libdir wrap-mode host build";
    let is_plain = |(name, value): (&[u8], &[u8])| {
        let name = name.strip_prefix(b"-D").unwrap_or(name).trim_start_with(|it| it == '-');
        crate::word_list::starts_with_any(name, of_the_tools) && !value.contains_str("@")
            || super::is_known_path(value)
            || value.len() <= 8 && value.iter().all(u8::is_ascii_alphabetic)
            || value.len() <= 3
    };
    words.iter().filter_map(|word| word.split_once_str("=")).all(is_plain)
}
