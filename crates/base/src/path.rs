//! Paths as bytes: their canonical spelling, and conversions to the standard library's types.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub fn from_bytes(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

pub fn to_bytes<P: AsRef<OsStr> + ?Sized>(path: &P) -> &[u8] {
    path.as_ref().as_bytes()
}

/// The directory part and the last component. The directory is `None` for a bare name.
pub fn split(path: &[u8]) -> (Option<&[u8]>, &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (Some(&path[..slash.max(1)]), &path[slash + 1..]),
        None => (None, path),
    }
}

/// Drops `.`, doubled and trailing slashes, and `name/..`, without asking the file system.
pub fn canonicalize(path: &mut Vec<u8>) {
    if is_canonical(path) {
        return;
    }
    let root = usize::from(path[0] == b'/');
    let mut result = path[..root].to_vec();
    let mut removable = 0;
    for component in path.split(|&byte| byte == b'/') {
        match component {
            b"" | b"." => {}
            b".." if removable > 0 => {
                removable -= 1;
                let slash = result.iter().rposition(|&byte| byte == b'/');
                result.truncate(slash.unwrap_or(0).max(root));
            }
            _ => {
                removable += usize::from(component != b"..");
                if result.len() > root {
                    result.push(b'/');
                }
                result.extend_from_slice(component);
            }
        }
    }
    if result.is_empty() {
        result.push(b'.');
    }
    *path = result;
}

pub fn canonical(path: &[u8]) -> Vec<u8> {
    let mut path = path.to_vec();
    canonicalize(&mut path);
    path
}

/// Drops only what can never change which file is meant: `.`, and doubled and trailing slashes.
pub fn tidy(path: &[u8]) -> Cow<'_, [u8]> {
    if !path.is_empty() && is_canonical(path) {
        return path.into();
    }
    let parts: Vec<_> =
        path.split(|&byte| byte == b'/').filter(|part| !matches!(part, [] | [b'.'])).collect();
    match (path.starts_with(b"/"), parts.join(&b'/')) {
        (true, rest) => [b"/", &rest[..]].concat().into(),
        (false, rest) if rest.is_empty() => b".".into(),
        (false, rest) => rest.into(),
    }
}

/// What follows `directory` in `path`, without its slash, if the one is inside the other or is it.
pub fn within<'a>(path: &'a [u8], directory: &[u8]) -> Option<&'a [u8]> {
    match path.strip_prefix(directory)? {
        [b'/', rest @ ..] | rest @ [] => Some(rest),
        rest => (directory == b"/").then_some(rest),
    }
}

/// A quick test that passes nearly every path that a generator writes.
fn is_canonical(path: &[u8]) -> bool {
    let mut rest = path;
    while let Some(inner) = rest.strip_prefix(b"../") {
        rest = inner;
    }
    let climbed_to_slash = rest.len() < path.len() && rest.first() == Some(&b'/');
    // No early exit, so that the compiler can vectorise the scan.
    let odd_pair = rest
        .iter()
        .zip(rest.iter().skip(1))
        .fold(false, |odd, (&first, &second)| odd | (first == b'/') & (second | 1 == b'/'));
    !(odd_pair || climbed_to_slash || rest.first() == Some(&b'.') || path.last() == Some(&b'/'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn spellings_of_one_file_agree() {
        for (path, expected) in [
            ("", ""),
            ("./a", "a"),
            ("a//b/", "a/b"),
            ("a/b/../c", "a/c"),
            ("a/..", "."),
            ("a/../../b", "../b"),
            ("../../a/./b", "../../a/b"),
            ("..//a", "../a"),
            ("/a/../b", "/b"),
            ("/", "/"),
            ("/..", "/.."),
            (".hidden/..x", ".hidden/..x"),
        ] {
            assert_eq!(canonical(path.as_bytes()), expected.as_bytes(), "{path}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn the_quick_test_agrees_with_the_full_rewrite(path in "[a./]{1,12}") {
            let once = canonical(path.as_bytes());
            prop_assert_eq!(&once, &canonical(format!("{path}/.").as_bytes()));
            prop_assert_eq!(&once, &canonical(&once));
        }
    }
}
