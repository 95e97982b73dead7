//! Lines that need no shell. Starting one costs about a millisecond, which for a cheap command is
//! a fifth of the whole. Make saves it in the same way.

use hone_base::{CommandLine, path};

/// The words that dash or bash treat as their own.
const SHELL_WORDS: &str = ". alias bg bind break builtin caller case cd chdir command compgen complete continue coproc declare \
    dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts hash help history \
    if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source \
    suspend test then time times trap true type typeset ulimit umask unalias unset until wait while";

/// The commands of a line that is only plain words joined by `&&`, less any `:`. Each comes with
/// the rest of the line from its start, for the shell to take over if it cannot be started.
pub fn split(line: &[u8]) -> Option<Vec<(CommandLine, &[u8])>> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b" _+-./,=:@%&".contains(byte);
    let steps = line.iter().all(is_plain).then(|| hone_base::shell::split(line))??;
    let ampersands = line.iter().filter(|&&byte| byte == b'&').count();
    (ampersands + 2 == 2 * steps.len() && steps.iter().all(|step| step.then_and)).then_some(())?;
    let mut commands = Vec::new();
    for step in steps {
        let (program, rest) = (&step.words[0].text[..], &line[step.words[0].start..]);
        let is_shell_word = SHELL_WORDS.split_ascii_whitespace().any(|it| it.as_bytes() == program);
        if is_shell_word || program.contains(&b'=') || program.contains(&b'%') {
            return None;
        } else if program != b":" {
            let arguments = step.words[1..].iter().map(|it| path::from_bytes(&it.text).into());
            let program = path::from_bytes(program).into();
            commands.push((CommandLine::Program(program, arguments.collect()), rest));
        }
    }
    Some(commands)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_words_and_conjunctions_do_without_the_shell() {
        let [(line, rest)] = &split(b": x && cc -DA=1  a.c&& :").unwrap()[..] else { panic!() };
        assert!(
            matches!(line, CommandLine::Program(cc, words) if cc == "cc" && words == &["-DA=1", "a.c"])
        );
        assert_eq!(rest, b"cc -DA=1  a.c&& :");
        for line in [
            "",
            "a &&",
            "a & b",
            "a &&& b",
            "a && && b",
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
            assert!(split(line.as_bytes()).is_none(), "{line}");
        }
    }
}
