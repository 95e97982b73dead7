//! The tokens of C or C++, and the files that preprocessed ones came from.

use bstr::ByteSlice;

/// The longest first. Other operators may be read a character at a time.
const OPERATORS: [&[u8]; 9] = [b"...", b"<=>", b"::", b"->", b"<<", b"<=", b">=", b"&&", b"||"];

#[derive(Default)]
pub struct Preprocessed<'a> {
    pub tokens: Vec<&'a [u8]>,
    /// The files that the preprocessor entered.
    pub files: Vec<Vec<u8>>,
}

impl<'a> Preprocessed<'a> {
    pub fn read(text: &'a [u8]) -> Self {
        let (mut source, mut position) = (Self::default(), 0);
        while position < text.len() {
            let rest = &text[position..];
            let starts_line = position == 0 || text[position - 1] == b'\n';
            position += match rest {
                [b'#', b' ', b'0'..=b'9', ..] if starts_line => {
                    let line = &rest[..rest.find_byte(b'\n').unwrap_or(rest.len())];
                    source.files.extend(entered_file(line));
                    line.len()
                }
                [first, ..] if first.is_ascii_whitespace() => 1,
                _ => {
                    let len = token_len(rest).min(rest.len());
                    source.tokens.push(&rest[..len]);
                    len
                }
            };
        }
        source
    }
}

/// The tokens of a source, without its comments. The end of each logical line is the token `\n`.
pub fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        loop {
            let skipped = match text {
                [] => return None,
                [b' ' | b'\t' | b'\r' | b'\x0b' | b'\x0c', ..] => 1,
                [b'\\', b'\n', ..] => 2,
                [b'\\', b'\r', b'\n', ..] => 3,
                [b'/', b'*', rest @ ..] => rest.find("*/").map_or(text.len(), |end| end + 4),
                [b'/', b'/', ..] => spliced_line_len(text),
                _ => break,
            };
            text = &text[skipped..];
        }
        let (token, rest) = text.split_at(token_len(text).min(text.len()));
        text = rest;
        Some(token)
    })
}

/// Up to the first newline that is not spliced away.
pub fn spliced_line_len(text: &[u8]) -> usize {
    let is_end = |at: &usize| {
        let blanks =
            text[..*at].iter().rev().take_while(|it| b" \t\r\x0b\x0c".contains(it)).count();
        !text[..at - blanks].ends_with(b"\\")
    };
    text.find_iter("\n").find(is_end).unwrap_or(text.len())
}

pub fn is_name(token: &[u8]) -> bool {
    token.first().is_some_and(|it| !it.is_ascii_digit()) && token.iter().all(is_in_name)
}

pub fn is_string(token: &[u8]) -> bool {
    token.len() > 1 && token.ends_with(b"\"")
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$".contains(byte)
}

fn token_len(text: &[u8]) -> usize {
    // A number may have apostrophes between its digits.
    let is_number = text[0].is_ascii_digit();
    let len = text.iter().take_while(|it| is_in_name(it) || (is_number && **it == b'\'')).count();
    match (&text[..len], &text[len..]) {
        (b"R" | b"LR" | b"uR" | b"UR" | b"u8R", [b'"', rest @ ..]) => {
            let end = [b")", &rest[..rest.find_byte(b'(').unwrap_or(0)], b"\""].concat();
            len + 1 + rest.find(&end).map_or(0, |start| start + end.len())
        }
        ([], [quote @ (b'"' | b'\''), ..]) => {
            let mut end = 1;
            while let Some(byte) = text.get(end).filter(|&it| it != quote && *it != b'\n') {
                end += if *byte == b'\\' { 2 } else { 1 };
            }
            // A pragma or a comment of the assembler may have a lone apostrophe.
            if text.get(end) == Some(quote) { end + 1 } else { 1 }
        }
        ([], _) => OPERATORS.iter().find(|it| text.starts_with(it)).map_or(1, |it| it.len()),
        _ => len,
    }
}

/// The file of a marker such as `# 1 "a.h" 1 3`, if its first flag is 1.
pub fn entered_file(line: &[u8]) -> Option<Vec<u8>> {
    let (start, end) = (line.find_byte(b'"')?, line.rfind_byte(b'"')?);
    let mut rest = line.get(start + 1..end).filter(|_| line[end..].starts_with(b"\" 1"))?;
    let mut file = Vec::new();
    while let Some((&byte, after)) = rest.split_first() {
        let octal = || u8::from_str_radix(after.get(..3)?.to_str().ok()?, 8).ok();
        let (byte, len) = match byte {
            b'\\' => octal().map_or((*after.first()?, 2), |it| (it, 4)),
            _ => (byte, 1),
        };
        file.push(byte);
        rest = &rest[len..];
    }
    // Clang enters `<built-in>` and `<command line>` as if they were files.
    (!file.starts_with(b"<")).then_some(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_are_whole_and_line_markers_give_files() {
        let text = "# 1 \"<built-in>\" 1\n# 1 \"/caf\\303\\251/a.h\" 1 3\nf('\"', 1'0, \"a\\\"b\", R\"x()\")x\")->g\n# 2 \"b.c\" 2\n";
        let source = Preprocessed::read(text.as_bytes());
        assert_eq!(source.files, ["/café/a.h".as_bytes()]);
        let expected = r#"f ( '"' , 1'0 , "a\"b" , R"x()")x" ) -> g"#;
        assert_eq!(source.tokens.join(&b' ').as_bstr(), expected);
    }
}
