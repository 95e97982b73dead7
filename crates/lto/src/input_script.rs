//! Linker scripts that only list inputs, such as glibc's `libc.so`.

use bstr::ByteSlice;

/// Each name, and whether it stands in `AS_NEEDED`. `None` if the script does anything else.
pub fn parse(text: &[u8]) -> Option<Vec<(&[u8], bool)>> {
    let mut tokens = tokenize(text)?.into_iter();
    let mut inputs = Vec::new();
    while let Some(command) = tokens.next() {
        let lists_inputs = match command {
            b"INPUT" | b"GROUP" => true,
            b"OUTPUT_FORMAT" => false,
            _ => return None,
        };
        (tokens.next()? == b"(").then_some(())?;
        let mut as_needed = false;
        loop {
            match tokens.next()? {
                b")" if !std::mem::take(&mut as_needed) => break,
                b")" => {}
                b"AS_NEEDED" if !as_needed => {
                    as_needed = (tokens.next()? == b"(").then_some(true)?
                }
                b"(" | b"AS_NEEDED" => return None,
                name => inputs.extend(lists_inputs.then_some((name, as_needed))),
            }
        }
    }
    Some(inputs)
}

fn tokenize(mut text: &[u8]) -> Option<Vec<&[u8]>> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_ascii_start();
        let (token, rest) = match text {
            [] => return Some(tokens),
            [b'/', b'*', rest @ ..] => (None, rest.split_once_str("*/")?.1),
            [b',' | b';', rest @ ..] => (None, rest),
            [b'"', rest @ ..] => {
                rest.split_once_str("\"").map(|(token, rest)| (Some(token), rest))?
            }
            _ => {
                let len = text.find_byteset(b"(),; \t\r\n").unwrap_or(text.len()).max(1);
                (Some(&text[..len]), &text[len..])
            }
        };
        tokens.extend(token);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lists_of_inputs_are_understood() {
        let script =
            b"/* x */ OUTPUT_FORMAT(elf64-x86-64)\r\nGROUP ( /a.so \"b c.a\", AS_NEEDED ( -ld ) e)";
        assert_eq!(
            parse(script).unwrap(),
            [(&b"/a.so"[..], false), (b"b c.a", false), (b"-ld", true), (b"e", false)]
        );
        assert_eq!(parse(b"INPUT(a.o) SECTIONS { }"), None);
        assert_eq!(parse(b"INPUT(a.o"), None);
    }
}
