//! What linker scripts say of input files. Some, such as glibc's `libc.so`, only list them.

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

/// Whether a script may add inputs, or treat some by their names, which staging changes. The
/// start-up files keep theirs.
pub fn names_files(text: &[u8]) -> bool {
    const COMMANDS: [&str; 6] = ["INPUT", "GROUP", "INCLUDE", "STARTUP", "SEARCH_DIR", "OUTPUT"];
    const KEYWORDS_AND_OPERATORS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789*/&|~!?<>:";
    let Some(tokens) = tokenize(text) else { return true };
    let is_file = |token: &[u8]| {
        let name = token.rsplit(|byte| b"{}=+-".contains(byte)).next().unwrap_or_default();
        // Before a bracket stands a keyword, an operator, an output section or a pattern of files.
        let is_keyword = name.iter().all(|byte| KEYWORDS_AND_OPERATORS.contains(byte));
        let is_section = name.starts_with(b".") && !name.contains(&b'/');
        !(is_keyword || is_section || name.starts_with(b"*crt"))
    };
    let mut excluding = false;
    tokens.windows(2).any(|pair| {
        excluding = pair[0] == b"EXCLUDE_FILE" || (excluding && pair[0] != b")");
        COMMANDS.iter().any(|command| command.as_bytes() == pair[0])
            || ((excluding || pair[1] == b"(")
                && pair[0] != b"("
                && pair[0] != b")"
                && is_file(pair[0]))
            || (pair[0].ends_with(b".o") && !pair[0].starts_with(b"*crt"))
    })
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

    #[test]
    fn a_script_that_goes_by_file_names_is_told_from_one_that_does_not() {
        let sections = |text: &str| format!("ENTRY(go) SECTIONS {{ .t (NOLOAD) : {{ {text} }} }}");
        for plain in ["*(.a .b.*) . = ALIGN(8);", "KEEP(*(EXCLUDE_FILE(*crtend.o) .ctors))"] {
            assert!(!names_files(sections(plain).as_bytes()), "{plain}");
        }
        for named in ["*a.o(.t)", "*libx.a:*(.t)", "*(EXCLUDE_FILE(*a*) .t)", "a.o", "INCLUDE x"] {
            assert!(names_files(sections(named).as_bytes()), "{named}");
        }
    }
}
