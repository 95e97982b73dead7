//! `deps = msvc`: the inputs that a compiler names in its output under `/showIncludes`.

use bstr::ByteSlice;
use hone_base::path;
use std::collections::BTreeSet;

const DEFAULT_PREFIX: &[u8] = b"Note: including file: ";

/// Returns the inputs, and leaves the rest in `output`.
pub fn extract(output: &mut Vec<u8>, prefix: &[u8]) -> BTreeSet<Vec<u8>> {
    let prefix = if prefix.is_empty() { DEFAULT_PREFIX } else { prefix };
    let (mut inputs, mut rest, mut any_input) = (BTreeSet::new(), Vec::new(), false);
    for line in output.lines() {
        let lowercase = line.to_ascii_lowercase();
        match line.strip_prefix(prefix).map(|name| name.trim_start_with(|c| c == ' ')) {
            Some(name @ [_, ..]) => {
                any_input = true;
                if !["program files", "microsoft visual studio"]
                    .iter()
                    .any(|system| lowercase.contains_str(system))
                {
                    inputs.insert(path::canonical(name));
                }
            }
            // The compiler first echoes the name of the source.
            _ if !any_input
                && [".c", ".cc", ".cxx", ".cpp", ".c++"]
                    .iter()
                    .any(|ending| lowercase.ends_with_str(ending)) => {}
            _ => rest.extend(line.iter().chain(b"\n")),
        }
    }
    *output = rest;
    inputs
}
