//! Refuses code that would overflow the parser's stack.

const MAX_BRACKETS: usize = 100;
/// Each operator, call or `elif` is a level of the syntax tree.
const MAX_LEVELS: usize = 5000;

/// The error is an offset and a message.
pub fn check_nesting(code: &str) -> Result<(), (usize, String)> {
    // For the statement and then each open bracket, the operators since its last comma.
    let (mut operators, mut total) = (vec![0], 0);
    // For each open block, its indentation and how many `elif`s it has had in a row.
    let mut blocks: Vec<(usize, usize)> = Vec::new();
    // Commas between the parameters of a lambda end no expression.
    let (mut at, mut starts_line, mut in_lambda) = (0, true, false);
    while let Some(&byte) = code.as_bytes().get(at) {
        let rest = &code[at..];
        let mut len = rest.chars().next().map_or(1, char::len_utf8);
        if std::mem::take(&mut starts_line)
            && !rest.trim_start_matches([' ', '\t']).starts_with(['\n', '#'])
        {
            let indent = rest.len() - rest.trim_start_matches([' ', '\t']).len();
            let same = blocks.iter().find(|block| block.0 == indent).map_or(0, |block| block.1);
            blocks.retain(|block| block.0 < indent);
            blocks.push((indent, if rest[indent..].starts_with("elif") { same + 1 } else { 0 }));
            total = blocks.iter().map(|block| block.1).sum();
        }
        let mut deepens = false;
        match byte {
            b'#' => len = rest.find('\n').unwrap_or(rest.len()),
            b'"' | b'\'' => len = string_len(rest.as_bytes()),
            b'\\' if rest.starts_with("\\\n") => len = 2,
            b'\n' if operators.len() == 1 => (operators[0], starts_line) = (0, true),
            b',' if !in_lambda => total -= operators.last_mut().map_or(0, std::mem::take),
            b':' => in_lambda = false,
            b')' | b']' | b'}' if operators.len() > 1 => total -= operators.pop().unwrap_or(0),
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
                len = rest
                    .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                    .unwrap_or(rest.len());
                in_lambda |= &rest[..len] == "lambda";
                deepens = ["not", "and", "or", "if", "for", "in", "lambda"].contains(&&rest[..len]);
            }
            _ => deepens = b"([{+-*/%&|^~<>.".contains(&byte),
        }
        if let (true, Some(count)) = (deepens, operators.last_mut()) {
            (*count, total) = (*count + 1, total + 1);
        }
        operators.extend(b"([{".contains(&byte).then_some(0));
        if operators.len() > MAX_BRACKETS + 1 || blocks.len() > MAX_BRACKETS + 1 {
            return Err((
                at,
                format!("brackets and blocks may be nested at most {MAX_BRACKETS} deep"),
            ));
        } else if total > MAX_LEVELS {
            return Err((
                at,
                format!(
                    "an expression may have at most {MAX_LEVELS} operators, and an `if` as many branches"
                ),
            ));
        }
        at += len;
    }
    Ok(())
}

/// Up to the closing quote, or to the end of the line or file if there is none.
fn string_len(text: &[u8]) -> usize {
    let quote = if text.starts_with(&[text[0]; 3]) { &text[..3] } else { &text[..1] };
    let mut at = quote.len();
    while at < text.len() && !(quote.len() == 1 && text[at] == b'\n') {
        if text[at..].starts_with(quote) {
            return at + quote.len();
        }
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    at.min(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn deep_code_is_refused_and_long_code_is_not() {
        let deep = [
            "x = ".to_owned() + &"[".repeat(101),
            "x = 1".to_owned() + &" + 1".repeat(6000),
            "x = ".to_owned() + &"not ".repeat(6000),
            "x = f".to_owned() + &"()".repeat(6000),
            "x = ".to_owned() + &"lambda a, b: ".repeat(6000),
            "if x:\n  pass\n".to_owned() + &"elif x:\n  pass\n".repeat(6000),
            (0..102).map(|depth| " ".repeat(depth) + "if x:\n").collect(),
        ];
        deep.iter().for_each(|code| assert!(check_nesting(code).is_err(), "{}", &code[..30]));
        let long = [
            "x = [".to_owned() + &"f(-1) + 'a',\n".repeat(20000) + "]",
            "x = 'é([{' # ([{\n".repeat(20000),
            "x = '''\n".to_owned() + &"(".repeat(200) + "'''",
            "if x:\n  pass\nelif x:\n  pass\n".repeat(6000),
        ];
        long.iter().for_each(|code| assert_eq!(check_nesting(code), Ok(())));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn short_code_of_any_kind_passes(code in r#"(elif|lambda|[ \n\\'"é#(),:\[\]+a]){0,90}"#) {
            prop_assert_eq!(check_nesting(&code), Ok(()));
        }
    }
}
