//! Makes the depfile of a precompiled compile list what a plain compile's does.
//!
//! GCC leaves out the files in a precompiled header, and Clang adds the one that hone wrote.

use super::is_own_file;
use bstr::ByteSlice;
use hone_base::{path, publish};
use std::collections::BTreeSet;
use std::{fs, io};

/// `lists` are the depfiles of the precompiled headers. The headers are sorted, so that their order
/// does not tell what was precompiled.
pub fn complete(file: &[u8], source: &[u8], lists: &[Vec<u8>]) -> io::Result<()> {
    let own = fs::read(path::from_bytes(file))?;
    let lists: Vec<_> =
        lists.iter().map(|it| fs::read(path::from_bytes(it))).collect::<Result<_, _>>()?;
    let completed = completed(&own, source, &lists)
        .ok_or_else(|| io::Error::other("it has no rule for the source"))?;
    publish(path::from_bytes(file), &completed)
}

fn completed(own: &[u8], source: &[u8], lists: &[Vec<u8>]) -> Option<Vec<u8>> {
    let Rule { targets, mut inputs, rest } = Rule::of(own)?;
    let escaped = path::canonical(&crate::escape_for_depfile(source));
    let source = *inputs.iter().find(|it| path::canonical(it) == escaped)?;
    for list in lists {
        inputs.extend(Rule::of(list)?.inputs);
    }
    let headers: BTreeSet<_> =
        inputs.into_iter().filter(|it| !is_own_file(it) && *it != source).collect();
    let mut text = [targets, b": ", source].concat();
    headers.iter().for_each(|it| text.extend([b" \\\n ", *it].concat()));
    text.push(b'\n');
    // `-MP` has asked for an empty rule for each header.
    if !rest.trim_ascii().is_empty() {
        headers.iter().for_each(|it| text.extend([it, &b":\n"[..]].concat()));
    }
    Some(text)
}

/// The first rule of a depfile. Its paths are still escaped.
struct Rule<'a> {
    targets: &'a [u8],
    inputs: Vec<&'a [u8]>,
    rest: &'a [u8],
}

impl<'a> Rule<'a> {
    fn of(text: &'a [u8]) -> Option<Self> {
        let (targets, text) = text.split_once_str(": ")?;
        let (mut inputs, mut start) = (Vec::new(), 0);
        for end in 0..text.len() {
            let is_escaped = text[..end].ends_with(b"\\");
            match text[end] {
                b'\n' if is_escaped => start = end + 1,
                b' ' | b'\n' if !is_escaped => {
                    inputs.extend((start < end).then(|| &text[start..end]));
                    start = end + 1;
                    if text[end] == b'\n' {
                        break;
                    }
                }
                _ => {}
            }
        }
        Some(Self { targets, inputs, rest: &text[start..] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_added_once_and_hones_own_file_is_not() {
        let list = b"x.gch: .hone/stages/precompiled/1/hone.h /usr/b \\\n /a\\ b.h\n".to_vec();
        let own = b"a\\ b.o: \\\n  z.h a.cc /usr/b\n\nz.h:\n";
        let expected =
            "a\\ b.o: a.cc \\\n /a\\ b.h \\\n /usr/b \\\n z.h\n/a\\ b.h:\n/usr/b:\nz.h:\n";
        assert_eq!(completed(own, b"./a.cc", &[list]).unwrap().as_bstr(), expected);
    }
}
