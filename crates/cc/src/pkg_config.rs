//! The flags that pkg-config prints.

use crate::response_file;
use bstr::ByteSlice;
use hone_base::path;

/// Flags that are joined to a directory, or followed by one.
const BEFORE_DIRECTORY: [&str; 6] = ["-isystem", "-idirafter", "-iquote", "-I", "-L", "-F"];

/// The words of its output, with each directory put under `sysroot` unless it is there already.
/// pkg-config can do that itself, but its releases disagree on what "already" means.
pub fn flags(output: &[u8], sysroot: &str) -> Vec<String> {
    let sysroot = path::tidy(sysroot.as_bytes());
    let is_root = matches!(&sysroot[..], b"" | b"." | b"/");
    let (mut words, mut follows_flag) = (Vec::new(), false);
    for word in response_file::split(output) {
        let flag = BEFORE_DIRECTORY.iter().find(|flag| word.starts_with_str(flag));
        let (start, directory) = word.split_at(flag.map_or(0, |flag| flag.len()));
        let moves = (flag.is_some() || follows_flag)
            && !is_root
            && directory.starts_with(b"/")
            && path::within(&path::tidy(directory), &sysroot).is_none();
        let root = if moves { &sysroot[..] } else { b"" };
        words.push([start, root, directory].concat().to_str_lossy().into_owned());
        follows_flag = flag.is_some() && directory.is_empty();
    }
    words
}

/// What a command has printed, as text. pkgconf puts a backslash before each byte of an accent.
pub fn decode(output: &[u8]) -> String {
    let is_escape = |index: usize| {
        output[index] == b'\\' && output.get(index + 1).is_some_and(|next| !next.is_ascii())
    };
    let unescaped = (0..output.len()).filter(|&it| !is_escape(it)).map(|it| output[it]);
    String::from_utf8(output.to_vec())
        .or_else(|_| String::from_utf8(unescaped.collect()))
        .unwrap_or_else(|_| output.to_str_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sysroot_is_applied_once_and_by_component() {
        let output =
            br"-I/sys/usr -I/system/usr -isystem /a\ b -L/l -DX=/x -framework A -framework B";
        assert_eq!(
            flags(output, "/sys/").join("|"),
            "-I/sys/usr|-I/sys/system/usr|-isystem|/sys/a b|-L/sys/l|-DX=/x|-framework|A|-framework|B"
        );
        assert_eq!(flags(b"-I/usr/x\n", "/"), ["-I/usr/x"]);
    }
}
