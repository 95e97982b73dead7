//! Depfiles: the subset of Make's syntax that compilers write.

use crate::SyntaxError;
use foldhash::HashSet;
use hone_base::text::without_byte_order_mark;
use std::borrow::Cow;

#[derive(Debug, Default, PartialEq)]
pub struct Depfile<'a> {
    pub targets: Vec<Cow<'a, [u8]>>,
    /// The inputs of all rules, without duplicates.
    pub inputs: Vec<Cow<'a, [u8]>>,
}

pub fn parse<'a>(file: &[u8], text: &'a [u8]) -> Result<Depfile<'a>, Box<SyntaxError>> {
    let text = without_byte_order_mark(text);
    let error = |offset, message: &str| {
        Err(Box::new(SyntaxError::new(file, text, offset, message.to_owned())))
    };
    let mut depfile = Depfile::default();
    let (mut targets, mut inputs) = (HashSet::default(), HashSet::default());
    // `is_stub`: the rule's target is an input of an earlier one, as `-MP` writes them.
    let (mut after_colon, mut is_stub, mut any_colon, mut first_name) = (false, false, false, None);
    let mut position = 0;
    loop {
        match text[position..] {
            [] => break,
            [b'\n', ..] => (after_colon, is_stub) = (false, false),
            [b'\\', b'\n', ..] => position += 1,
            [b'\\', b'\r', b'\n', ..] => position += 2,
            [byte, ..] if is_separator(byte) => {}
            _ => {
                let start = position;
                let (name, ends_targets) = read_name(text, &mut position);
                // A lone bar starts Make's order-only inputs, which count like the others.
                if !matches!(&name[..], b"" | b"|") {
                    first_name.get_or_insert(start);
                    if inputs.contains(&name) {
                        is_stub |= !after_colon;
                    } else if after_colon && is_stub {
                        return error(start, "inputs may not also have inputs");
                    } else if after_colon {
                        inputs.insert(name.clone());
                        depfile.inputs.push(name);
                    } else if targets.insert(name.clone()) {
                        depfile.targets.push(name);
                    }
                }
                after_colon |= ends_targets;
                any_colon |= ends_targets;
                continue;
            }
        }
        position += 1;
    }
    match first_name {
        Some(offset) if !any_colon => error(offset, "expected ':' in depfile"),
        _ => Ok(depfile),
    }
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | 0)
}

/// Reads one name, undoing GCC's escapes. Also returns whether a colon ended it.
fn read_name<'a>(text: &'a [u8], position: &mut usize) -> (Cow<'a, [u8]>, bool) {
    let start = *position;
    let is_plain = |&&byte: &&u8| !is_separator(byte) && byte != b'\\' && byte != b'$';
    *position += text[start..].iter().take_while(is_plain).count();
    let mut name = Cow::Borrowed(&text[start..*position]);
    while let rest @ [first, ..] = &text[*position..]
        && !is_separator(*first)
    {
        let slashes = rest.iter().take_while(|&&byte| byte == b'\\').count();
        // How many backslashes stay, the byte after them, and how much that consumes.
        let (kept, byte, len) = match (slashes, &rest[slashes..]) {
            (0, [b'$', b'$', ..]) => (0, Some(b'$'), 2),
            (0, _) => (0, Some(*first), 1),
            (1, [b'\n', ..] | [b'\r', b'\n', ..]) => break,
            (_, [b' ', ..]) if slashes % 2 == 1 => (slashes / 2, Some(b' '), slashes + 1),
            (_, [b'#', ..]) => (slashes - 1, Some(b'#'), slashes + 1),
            (_, [b':', next, ..]) if !is_separator(*next) => (slashes - 1, Some(b':'), slashes + 1),
            _ => (slashes, None, slashes),
        };
        name.to_mut().extend(std::iter::repeat_n(b'\\', kept).chain(byte));
        *position += len;
    }
    let ends_targets = name.ends_with(b":");
    match &mut name {
        Cow::Borrowed(name) if ends_targets => *name = &name[..name.len() - 1],
        Cow::Owned(name) if ends_targets => drop(name.pop()),
        _ => {}
    }
    (name, ends_targets)
}

#[cfg(test)]
mod tests {
    use super::*;
    use bstr::ByteSlice;

    #[track_caller]
    fn check(text: &str, expected: &str) {
        let found = parse(b"x.d", text.as_bytes()).map_or_else(
            |error| format!("{}: {}", error.line, error.message),
            |depfile| {
                [depfile.targets, depfile.inputs]
                    .map(|names| bstr::join(",", names).as_bstr().to_string())
                    .join(" <- ")
            },
        );
        assert_eq!(found, expected);
    }

    #[test]
    fn odd_names_survive() {
        check(
            r"a\ b.o: c\ d.h e\#f.h g$$h.h i[0].h 100%.h é.h",
            "a b.o <- c d.h,e#f.h,g$h.h,i[0].h,100%.h,é.h",
        );
        check(r"o: c:\dir\x.h a\:b.h a:b.h x;y*.h", r"o <- c:\dir\x.h,a:b.h,x;y*.h");
        check(r"o: ends\\ a\\\ b", r"o <- ends\\,a\ b");
    }

    #[test]
    fn crlf_is_lf() {
        check("\u{feff}o: a \\\r\n b\\\r\n c\r\n\r\nb:\r\n", "o <- a,b,c");
    }

    #[test]
    fn rules_are_united_and_stubs_are_not_targets() {
        check("o: a\no: b a\np o : c\n\na:\nb:\n", "o,p <- a,b,c");
        check("", " <- ");
    }

    #[test]
    fn errors_name_their_line() {
        check("\n\no a", "3: expected ':' in depfile");
        check("o: a\na: b\n", "2: inputs may not also have inputs");
    }
}
