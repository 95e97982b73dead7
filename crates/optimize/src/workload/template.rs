//! Puts a program's path into a line for the shell, so that it stays one word.

use bstr::ByteSlice;
use hone_base::shell::{Context, Reader};

/// `{}` is the program, in quotes or out of them, and `{{}}` is a pair of braces.
pub fn fill(line: &str, program: &[u8]) -> Vec<u8> {
    let (mut filled, mut rest, mut reader) = (Vec::new(), line.as_bytes(), Reader::default());
    let in_single_quotes = program.replace("'", r"'\''");
    while !rest.is_empty() {
        let (text, len) = match reader.context() {
            _ if rest.starts_with(b"{{}}") => (b"{}".to_vec(), 4),
            _ if !rest.starts_with(b"{}") => {
                let (piece, after) = rest.split_at(reader.advance(rest));
                filled.extend(piece);
                rest = after;
                continue;
            }
            Context::SingleQuotes => (in_single_quotes.clone(), 2),
            Context::DoubleQuotes => ([b"\"'", &in_single_quotes[..], b"'\""].concat(), 2),
            _ => ([b"'", &in_single_quotes[..], b"'"].concat(), 2),
        };
        filled.extend(text);
        reader.skip_text();
        rest = &rest[len..];
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 40, ..Default::default() })]
        #[test]
        fn the_shell_gets_any_path_back_however_it_is_quoted(program in r#"/[a é'"$`\\*;(){}#]{1,10}"#) {
            let line = r#"printf '%s|' {} "a {}" '{} b' "$(printf %s {})" \"{} "it's {{}}""#;
            let filled = fill(line, program.as_bytes());
            let printed = std::process::Command::new("/bin/sh").arg("-c").arg(filled.to_str().unwrap()).output().unwrap();
            let expected = format!("{program}|a {program}|{program} b|{program}|\"{program}|it's {{}}|");
            prop_assert_eq!(printed.stdout.as_bstr(), expected.as_bytes().as_bstr());
        }
    }
}
