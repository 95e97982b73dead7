//! The linker is run twice, and would give each warning about its options twice.

use hone_cc::shell::quote;
use std::path::Path;

/// The shell's line is limited, and warnings about options come first.
const MOST_BYTES: usize = 16 << 10;

/// The command `link`, less the warnings among `said`. The rest of its messages pass through `file`.
/// Only the shell itself does the work, so the link stays pure.
pub fn left_out(link: Vec<u8>, said: &str, file: &Path) -> Vec<u8> {
    let next_lines = said.lines().skip(1).chain([""]);
    let whole = said
        .lines()
        .zip(next_lines)
        .filter(|(line, next)| line.contains("warning: ") && !next.starts_with(">>>"));
    let mut room = MOST_BYTES;
    let patterns: Vec<_> = whole
        .map(|(line, _)| quote(line))
        .take_while(|pattern| room.checked_sub(pattern.len()).map(|left| room = left).is_some())
        .collect();
    if patterns.is_empty() {
        return link;
    }
    bstr::concat([
        b"{ { ",
        &link[..],
        b"; } 2>",
        &quote(file),
        b"; status=$?; while IFS= read -r line; do case $line in ",
        &bstr::join("|", patterns),
        br#") ;; *) printf '%s\n' "$line" ;; esac; done <"#,
        &quote(file),
        b" >&2; [ $status = 0 ]; }",
    ])
}
