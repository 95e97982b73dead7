//! Puts a program's path into a line for the shell, so that it stays one word.

use bstr::ByteSlice;

/// `{}` is the program, in quotes or out of them, and `{{}}` is a pair of braces.
pub fn fill(line: &str, program: &[u8]) -> Vec<u8> {
    let (mut filled, mut rest) = (Vec::new(), line.as_bytes());
    // What has been opened: a quote, or the bracket of a command whose output is substituted.
    let mut open = Vec::new();
    let in_single_quotes = program.replace("'", r"'\''");
    while let Some(&first) = rest.first() {
        let inside = open.last().copied();
        let len = match (rest, inside) {
            ([b'{', b'{', b'}', b'}', after @ ..], _) => {
                filled.extend(b"{}");
                rest = after;
                continue;
            }
            ([b'{', b'}', after @ ..], _) => {
                let (before, behind) = match inside {
                    Some(b'\'') => ("", ""),
                    Some(b'"') => ("\"'", "'\""),
                    _ => ("'", "'"),
                };
                filled.extend([before.as_bytes(), &in_single_quotes, behind.as_bytes()].concat());
                rest = after;
                continue;
            }
            ([b'\'', ..], Some(b'\'')) | ([b'"', ..], Some(b'"')) | ([b')', ..], Some(b'(')) => {
                open.pop();
                1
            }
            (_, Some(b'\'')) => 1,
            ([b'\\', _, ..], _) => 2,
            ([b'$', b'(', ..], _) => {
                open.push(b'(');
                2
            }
            ([b'\'' | b'"' | b'(', ..], None | Some(b'(')) => {
                open.push(first);
                1
            }
            _ => 1,
        };
        filled.extend(&rest[..len]);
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
