//! hone itself in front of a compiler: as `hone compile`, or behind a link with a compiler's name.

use crate::invocation::{tool_named, unversioned};
use crate::search::{candidates, is_cache, real_program, search_path};
use crate::{Tool, purity};
use hone_base::shell::{self, Step};
use hone_base::{Environment, path};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Whether a program has the name of a compiler, an archiver or a linker.
pub fn is_tool(program: &OsStr) -> bool {
    tool_named(path::split(path::to_bytes(program)).1).is_some()
}

/// Whether a Makefile may look for this program beside a compiler. hone only passes it on.
pub fn is_companion(program: &OsStr) -> bool {
    let name = unversioned(path::split(path::to_bytes(program)).1);
    purity::is_tool(
        name,
        "addr2line as cpp gcov gdb ld nm objcopy objdump ranlib readelf size strings strip",
    )
}

/// The names of the compilers, the archivers and their companions on `PATH`.
pub fn tools_on_path(environment: &Environment) -> BTreeSet<String> {
    let entries = search_path(environment).into_iter().filter_map(|it| it.read_dir().ok());
    let names = entries.flatten().flatten().filter_map(|it| it.file_name().into_string().ok());
    let is_wanted = |name: &String| {
        (tool_named(name.as_bytes()).is_some_and(|it| it != Tool::Linker)
            || is_companion(name.as_ref()))
            && crate::find_program(name, environment).is_some()
    };
    names.filter(is_wanted).collect()
}

/// Whether the shell would find hone under this name.
pub fn leads_to_hone(program: &OsStr, environment: &Environment) -> bool {
    real_program(program, environment).is_some_and(|it| is_hone(&it))
}

/// The program that a link to hone stands for. A link to ccache is passed over too, since ccache
/// would find hone's link in turn.
pub fn next_program(link: &OsStr, environment: &Environment) -> Option<PathBuf> {
    candidates(Path::new(link).file_name()?, environment)
        .find(|it| it.canonicalize().is_ok_and(|real| !is_hone(&real) && !is_cache(&real)))
}

/// How many of the first words are `hone compile`, with any `--`.
pub fn length_of_prefix<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> usize {
    let is_prefix = words.next().is_some_and(|it| path::split(it).1 == b"hone")
        && words.next() == Some(b"compile");
    if is_prefix { 2 + usize::from(words.next() == Some(b"--")) } else { 0 }
}

/// The line with each compiler called directly, if hone is in front of any. A build does all that
/// the launcher would.
pub fn without_hone(line: &[u8], steps: &[Step], environment: &Environment) -> Option<Vec<u8>> {
    let mut edits = Vec::new();
    for Step { words, .. } in steps {
        let is_setting = |text: &[u8]| shell::is_assignment(text) || path::split(text).1 == b"env";
        let Some(first) = words.iter().position(|it| !is_setting(&it.text)) else { continue };
        let length = length_of_prefix(words[first..].iter().map(|it| &it.text[..]));
        let Some(tool) = words.get(first + length) else { continue };
        if !is_tool(path::from_bytes(&tool.text).as_os_str()) {
            continue;
        }
        match behind_link(&tool.text, environment) {
            Some(real) => edits.push((words[first].start..tool.end, shell::quote(real))),
            None => {
                edits.extend((length > 0).then(|| (words[first].start..tool.start, Vec::new())))
            }
        }
    }
    (!edits.is_empty()).then(|| shell::edit(line, edits))
}

fn behind_link(program: &[u8], environment: &Environment) -> Option<PathBuf> {
    let name = path::from_bytes(program).as_os_str();
    leads_to_hone(name, environment).then(|| next_program(name, environment))?
}

/// A hard link or a copy has no telling name, so this process's own file counts as well.
fn is_hone(real: &Path) -> bool {
    fn identity(file: &Path) -> Option<(u64, u64)> {
        file.metadata().ok().map(|it| (it.dev(), it.ino()))
    }
    static OWN: LazyLock<Option<(u64, u64)>> =
        LazyLock::new(|| identity("/proc/self/exe".as_ref()));
    real.ends_with("hone")
        || real.ends_with("hone-ninja")
        || (OWN.is_some() && identity(real) == *OWN)
}
