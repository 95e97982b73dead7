//! The logical lines of a source, less the comments that nothing can read.
//!
//! The language and its version are not known. Wherever they could decide what is a comment, the
//! text is kept whole, or the file is refused.

use crate::named_variables::is_in_name;
use crate::tokens::spliced_line_len;
use bstr::ByteSlice;
use std::borrow::Cow;

/// GCC drops the columns of a very long line.
const LONGEST_LINE: usize = 2000;
/// The starts of the characters that change the direction of text, of which GCC warns.
const BIDIRECTIONAL: [&[u8]; 2] = [b"\xe2\x80", b"\xe2\x81"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind<'a> {
    /// Nothing but blanks and comments. Its text is its indentation, which a warning reads.
    Blank,
    Code,
    /// `#define` or `#undef`.
    Macro(&'a [u8]),
    If,
    Else,
    Endif,
    /// Any other directive.
    Directive,
}

pub struct Line<'a> {
    pub kind: Kind<'a>,
    /// Up to the end of its last token, so every token keeps its column.
    pub text: Cow<'a, [u8]>,
    /// As it was written, with the newline at its end.
    pub whole: &'a [u8],
    pub number: usize,
}

/// `None` if it cannot be told what is a comment.
pub fn split(text: &[u8], has_line_comments: bool) -> Option<Vec<Line<'_>>> {
    let has_lone_return = text.find_iter("\r").any(|at| text.get(at + 1) != Some(&b'\n'));
    let has_trigraph = ["??/", "??'", "??="].iter().any(|it| text.contains_str(it));
    (!has_lone_return && !has_trigraph && !text.contains(&0)).then_some(())?;
    let (mut lines, mut rest, mut number) = (Vec::new(), text, 1);
    while !rest.is_empty() {
        let Extent { first, last, end } = extent(rest, has_line_comments)?;
        let whole = &rest[..end];
        let (code, after) = whole.split_at(last);
        let is_readable = is_readable(after) || whole.lines().any(|it| it.len() > LONGEST_LINE);
        let kind = first
            .map_or(Some(if is_readable { Kind::Code } else { Kind::Blank }), |at| {
                kind_of(&code[at..])
            })?;
        let mut add = |kind, text, whole| lines.push(Line { kind, text, whole, number });
        match kind {
            _ if is_readable || !whole.ends_with(b"\n") => add(kind, whole.into(), whole),
            Kind::Blank => add(kind, indentation(whole.lines()).into(), whole),
            _ => {
                add(kind, code.into(), whole);
                let more = indentation(after.lines().skip(1));
                (!more.is_empty()).then(|| add(Kind::Blank, more.into(), b""));
            }
        }
        number += whole.find_iter("\n").count();
        rest = &rest[end..];
    }
    Some(lines)
}

/// Whether a compiler may warn of these comments, or take one for a sign of falling through.
fn is_readable(comments: &[u8]) -> bool {
    let inner = comments.trim_ascii();
    let block = inner.strip_prefix(b"/*").and_then(|it| it.strip_suffix(b"*/"));
    let inner = block.unwrap_or(inner);
    // In a block, a splice counts only if it may join the signs that start or end one.
    let is_joining =
        |before: &[u8]| block.is_none() || before.last().is_none_or(|it| b"/*".contains(it));
    let has_splice =
        inner.lines().any(|it| it.trim_ascii_end().strip_suffix(b"\\").is_some_and(is_joining));
    let has_odd_byte = inner.iter().any(|it| it.is_ascii_control() && !b"\t\r\n".contains(it));
    has_splice
        || has_odd_byte
        || ["/*", "*/"].iter().any(|it| inner.contains_str(it))
        || may_fall_through(inner)
        || (!inner.is_ascii()
            && (!inner.is_utf8() || BIDIRECTIONAL.iter().any(|it| is_directed(inner, it))))
}

/// Dashes, quotes and bullets share those starts.
fn is_directed(text: &[u8], start: &[u8]) -> bool {
    text.find_iter(start).any(|at| matches!(text.get(at + 2), Some(0x8e..=0x8f | 0xa6..=0xae)))
}

pub fn may_fall_through(text: &[u8]) -> bool {
    let lower = text.to_ascii_lowercase();
    lower
        .split_str("fall")
        .skip(1)
        .any(|it| it.trim_start_with(|c| "s-_ \t\r\n*".contains(c)).starts_with(b"thr"))
}

fn indentation<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let of_line = |line: &'a [u8]| match line.trim_ascii_start().len() {
        0 => [&[][..], b"\n"],
        len => [&line[..line.len() - len], b"/\n"],
    };
    lines.flat_map(of_line).flatten().copied().collect()
}

fn kind_of(code: &[u8]) -> Option<Kind<'_>> {
    let code = code.strip_prefix(b"\xef\xbb\xbf").unwrap_or(code).trim_ascii_start();
    let Some(rest) = code.strip_prefix(b"#") else {
        return (!code.starts_with(b"%:") && !code.starts_with(b"\\")).then_some(Kind::Code);
    };
    let (name, rest) = word_at(rest)?;
    Some(match name {
        b"define" | b"undef" => Kind::Macro(word_at(rest).filter(|it| !it.0.is_empty())?.0),
        b"if" | b"ifdef" | b"ifndef" => Kind::If,
        b"else" | b"elif" => Kind::Else,
        b"endif" => Kind::Endif,
        // Older languages lack these, and so see other groups.
        b"elifdef" | b"elifndef" => return None,
        _ => Kind::Directive,
    })
}

/// The next name and what follows it. `None` if a comment or a splice may hide a part of it.
fn word_at(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.iter().take_while(|it| is_in_name(**it)).count());
    let is_cut =
        matches!(rest, [b'\\' | b'$' | 0x80.., ..]) || (word.is_empty() && rest.starts_with(b"/"));
    (!is_cut).then_some((word, rest))
}

/// Where a line's first token starts, where its last one ends, and where the next line starts.
struct Extent {
    first: Option<usize>,
    last: usize,
    end: usize,
}

fn extent(text: &[u8], has_line_comments: bool) -> Option<Extent> {
    let (mut first, mut last, mut at) = (None, 0, 0);
    while let Some(&byte) = text.get(at) {
        let rest = &text[at..];
        let is_in_header_name = || {
            let before = &text[at.saturating_sub(LONGEST_LINE)..at];
            first.is_some_and(|it: usize| matches!(text[it], b'#' | 0xef))
                && before.rfind_byte(b'<') > before.rfind_byte(b'>')
                && ["include", "import", "embed"].iter().any(|it| before.contains_str(it))
        };
        let len = match rest {
            [b'\n', ..] => return Some(Extent { first, last, end: at + 1 }),
            [b' ' | b'\t' | b'\r', ..] => {
                at += 1;
                continue;
            }
            [b'/', b'*' | b'/', ..] if is_in_header_name() => return None,
            [b'/', b'*', inner @ ..] => {
                let len = inner.find("*/")?;
                (!inner[..len].find_iter("*\\").any(|it| splice_len(&inner[it + 1..]).is_some()))
                    .then_some(())?;
                at += len + 4;
                continue;
            }
            [b'/', b'/', ..] => {
                at += has_line_comments.then(|| spliced_line_len(rest))?;
                continue;
            }
            [b'\\', ..] if let Some(len) = splice_len(rest) => {
                // A splice may join the two characters that start a comment, or the parts of a raw string's start.
                let (before, after) = (text[..at].last(), rest.get(len));
                let joins = matches!(
                    (before, after),
                    (Some(b'/'), Some(b'/' | b'*' | b'\\')) | (Some(b'R'), _)
                );
                (!joins).then_some(len)?
            }
            [b'"', inner @ ..] if is_raw_prefix(&text[..at]) => {
                let delimiter = &inner[..inner.find_byte(b'(').filter(|it| *it <= 16)?];
                let end = [b")", delimiter, b"\""].concat();
                1 + inner.find(&end)? + end.len()
            }
            [b'"' | b'\'', ..] => {
                let is_separator = byte == b'\'' && ends_with_number(&text[..at]);
                match literal_len(rest).filter(|_| !is_separator) {
                    Some(len) => len,
                    // It is an apostrophe in prose or in a number, so the rest may be anything.
                    None => {
                        let line = &rest[..spliced_line_len(rest)];
                        (!line.contains_str("/*") && !line.contains_str("R\""))
                            .then_some(line.len())?
                    }
                }
            }
            _ => 1,
        };
        first.get_or_insert(at);
        at += len;
        last = at;
    }
    Some(Extent { first, last, end: text.len() })
}

/// Compilers allow blanks between the backslash and the newline.
fn splice_len(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(b"\\")?;
    let blanks = rest.iter().take_while(|it| b" \t\r\x0b\x0c".contains(it)).count();
    (rest.get(blanks) == Some(&b'\n')).then_some(blanks + 2)
}

fn literal_len(line: &[u8]) -> Option<usize> {
    let mut at = 1;
    while *line.get(at)? != line[0] {
        at += match (splice_len(&line[at..]), line[at]) {
            (Some(len), _) => len,
            (None, b'\n') => return None,
            // A splice after it would change what it escapes.
            (None, b'\\') => splice_len(&line[at + 1..]).is_none().then_some(2)?,
            _ => 1,
        };
    }
    Some(at + 1)
}

fn last_word(before: &[u8], also: &[u8]) -> usize {
    before.len()
        - before.iter().rev().take_while(|it| is_in_name(**it) || also.contains(it)).count()
}

fn is_raw_prefix(before: &[u8]) -> bool {
    matches!(&before[last_word(before, b"")..], b"R" | b"LR" | b"uR" | b"UR" | b"u8R")
}

fn ends_with_number(before: &[u8]) -> bool {
    let word = &before[last_word(before, b".")..];
    word.split_str(".").any(|it| it.first().is_some_and(u8::is_ascii_digit))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(text: &str) -> Option<String> {
        let lines = split(text.as_bytes(), true)?;
        Some(lines.iter().map(|it| it.text.to_str_lossy()).collect::<Vec<_>>().join("|"))
    }

    #[test]
    fn only_a_comment_after_the_last_token_of_its_line_is_dropped() {
        for (text, expected) in [
            ("a; // b\r\n  /* c\n d */\n", Some("a;|  /\n /\n")),
            ("/* a */ b; /* c\n  d */\n", Some("/* a */ b;|  /\n")),
            ("s = \"// a\\\"\"; // b\n", Some("s = \"// a\\\"\";")),
            ("R\"x(\n// a\n)x\" // b\n", Some("R\"x(\n// a\n)x\"")),
            ("1'000 // it's\n", Some("1'000 // it's")),
            ("#define A /* a */ \\\n 1 // b\n", Some("#define A /* a */ \\\n 1")),
            ("// a \\\nb\nc\n", Some("// a \\\nb\n|c")),
            ("a; /* falls through */\n", Some("a; /* falls through */\n")),
            ("/* a \\\nb */\n", Some("/\n/\n")),
            ("/* a /\\\n* b */\n", Some("/* a /\\\n* b */\n")),
            ("/* a /* b */\n", Some("/* a /* b */\n")),
            ("// a \u{202e}\n", Some("// a \u{202e}\n")),
            ("// a \u{2014} b\n", Some("/\n")),
            ("#include <a//b.h>\n", None),
            ("#error don't /* a\n", None),
            ("/\\\n* a */\n", None),
            ("/* a *\\\n/ b /* c */\n", None),
            ("// a ??/\nb\n", None),
            ("# /* a */ if 1\n", None),
            ("/* a\n", None),
        ] {
            assert_eq!(kept(text).as_deref(), expected, "{text}");
        }
    }
}
