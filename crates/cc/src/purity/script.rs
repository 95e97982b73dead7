//! What a shell script that stands for a tool depends on, beyond the files that it is seen to use.

use crate::word_list::is_one_of;
use bstr::ByteSlice;

/// Words with which a script runs text that is not its own, or learns what no probe can ask again.
const BEYOND_READING: &str = ". source eval sh bash dash declare compgen times";
const CHANCE: &str =
    "RANDOM SRANDOM SECONDS EPOCHSECONDS EPOCHREALTIME PPID BASHPID HOSTNAME UID EUID";

#[derive(Debug, Default, PartialEq)]
pub struct Script {
    /// The script's words. Any of them may be a flag that it passes to the tool.
    pub words: Vec<Vec<u8>>,
    pub variables: Vec<Vec<u8>>,
}

/// `None` if it may depend on more. Errs towards more variables.
pub fn read(text: &[u8]) -> Option<Script> {
    let mut script = Script::default();
    for line in text.lines().filter(|line| !line.trim_ascii_start().starts_with(b"#")) {
        if ["$$", "${!", "%(", "export -p"].iter().any(|mark| line.contains_str(mark)) {
            return None;
        }
        for command in line.split(|byte| b";&|(){}`".contains(byte)) {
            let mut words = command.fields_with(char::is_whitespace);
            let program = words.find(|word| !is_one_of(word, "if then else do ! exec"));
            if program.is_some_and(|it| is_one_of(hone_base::path::split(it).1, BEYOND_READING)) {
                return None;
            }
        }
        let is_gap = |byte: &u8| byte.is_ascii_whitespace() || b"\"';&|()`{}".contains(byte);
        for word in line.split(is_gap).filter(|word| !word.is_empty()) {
            // An assignment's value is a word too.
            let value = word.split_once_str("=").filter(|_| !word.starts_with(b"-"));
            script.words.push(value.map_or(word, |(_, value)| value).to_vec());
        }
        // In arithmetic, a variable needs no dollar.
        let in_arithmetic = line.contains_str("((");
        let mut start = 0;
        for name in line.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_') {
            let before = &line[..start];
            let is_read = in_arithmetic
                || ["$", "${", "${#", "-v "].iter().any(|it| before.ends_with_str(it));
            if is_read && name.first().is_some_and(|byte| !byte.is_ascii_digit()) {
                (!is_one_of(name, CHANCE)).then_some(())?;
                script.variables.push(name.to_vec());
            }
            start += name.len() + 1;
        }
    }
    Some(script)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_and_flags_are_found_and_indirection_is_refused() {
        let script = read(b"#!/bin/sh\nF=-g\nexec \"${REAL:-gcc}\" $F $1 -I . \"$@\"\n").unwrap();
        assert_eq!(script.variables, [&b"REAL"[..], b"F"]);
        assert!(script.words.contains(&b"-g".to_vec()));
        for text in
            [". ./flags", "true && eval x", "cc -DA=$RANDOM", "cc ${!name}", "exec /bin/sh x"]
        {
            assert_eq!(read(text.as_bytes()), None, "{text}");
        }
    }
}
