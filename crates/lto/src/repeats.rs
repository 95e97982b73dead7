//! The linker is run twice, and would give each warning about its options twice.

use hone_base::shell::quote;
use std::path::Path;

/// The shell's line is limited, and warnings about options come first.
const MAX_BYTES: usize = 16 << 10;

/// Wraps the command `link` so that it does not print again what is in `warnings`. Its messages
/// pass through `file`. Only shell built-ins are used, so the link reads no undeclared file.
pub fn left_out(link: Vec<u8>, warnings: &str, file: &Path) -> Vec<u8> {
    let next_lines = warnings.lines().skip(1).chain([""]);
    let whole = warnings
        .lines()
        .zip(next_lines)
        .filter(|(line, next)| line.contains("warning: ") && !next.starts_with(">>>"));
    let mut room = MAX_BYTES;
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
