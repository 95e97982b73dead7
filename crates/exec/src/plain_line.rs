//! Lines that need no shell. Starting one costs about a millisecond, which for a cheap command is
//! a fifth of the whole. Make saves it in the same way.

/// The words that dash or bash treat as their own.
const SHELL_WORDS: &str = ". alias bg bind break builtin caller case cd chdir command compgen complete continue coproc declare \
    dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts hash help history \
    if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source \
    suspend test then time times trap true type typeset ulimit umask unalias unset until wait while";

/// The commands of a line that is only plain words joined by `&&`, less any `:`. Each comes with
/// the rest of the line from its start, for the shell to take over if it cannot be started.
pub fn split(line: &[u8]) -> Option<Vec<(Vec<&str>, &str)>> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" _+-./,=:@%&".contains(&byte);
    let mut rest = Some(str::from_utf8(line).ok().filter(|line| line.bytes().all(is_plain))?);
    let mut commands = Vec::new();
    while let Some(remaining) = rest {
        let (text, after) = remaining
            .split_once("&&")
            .map_or((remaining, None), |(text, after)| (text, Some(after)));
        let words: Vec<_> = text.split_ascii_whitespace().collect();
        let program = *words
            .first()
            .filter(|program| !program.contains(['=', '%']) && !text.contains('&'))?;
        if SHELL_WORDS.split_ascii_whitespace().any(|word| word == program) {
            return None;
        }
        commands.extend((program != ":").then_some((words, remaining)));
        rest = after;
    }
    Some(commands)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_words_and_conjunctions_do_without_the_shell() {
        assert_eq!(
            split(b": x && cc -DA=1  a.c&& :").unwrap(),
            [(vec!["cc", "-DA=1", "a.c"], " cc -DA=1  a.c&& :")]
        );
        for line in [
            "",
            "a &&",
            "a & b",
            "a &&& b",
            "A=1 a",
            "cd a && b",
            "a > b",
            "a $b",
            "a 'b'",
            "a *",
            "a ~",
            "a; b",
            "a\nb",
        ] {
            assert_eq!(split(line.as_bytes()), None, "{line}");
        }
    }
}
