//! A tool skips a search directory that does not exist, and a later step of the build often makes
//! that directory. If this counted as a change, the next build would always have work to do.

use crate::FactReader;
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_base::path;
use std::fs;

/// Whether a tool that asked for `names` would find none of them in a directory that it had skipped.
/// Whatever it would look for there, it has looked for in some other directory.
pub fn has_none_of<'a>(
    facts: &FactReader,
    directory: &[u8],
    names: impl Iterator<Item = &'a [u8]>,
) -> bool {
    // Elsewhere, the mere presence of a directory may choose a toolchain.
    let inner = path::within(directory, facts.directory()).unwrap_or(directory);
    let is_ours = crate::traced::own_files::is_plainly_inside(inner);
    let Some(entries) = is_ours.then(|| fs::read_dir(path::from_bytes(directory)).ok()).flatten()
    else {
        return false;
    };
    let entries: HashSet<_> =
        entries.flatten().map(|entry| entry.file_name().into_encoded_bytes()).collect();
    let is_offered = |name: &[u8]| {
        let mut climbs = name.find_iter("/../").map(|start| [directory, &name[start..]].concat());
        name.split_str("/").any(|part| entries.contains(part))
            || climbs.any(|it| path::from_bytes(&it).is_file())
    };
    !names.filter(|&name| name != directory).any(is_offered)
}
