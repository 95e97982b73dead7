//! Shell lines: as much of the grammar as is needed to find their commands, and quoting.

mod reader;

pub use reader::{Context, Reader};

use bstr::ByteSlice;
use std::ffi::OsStr;
use std::ops::Range;

/// The shell gets its line as one argument, which Linux limits to 128 KiB.
pub const LONGEST_LINE: usize = 100 << 10;

/// One command of a line.
#[derive(Debug, Default, PartialEq)]
pub struct Step {
    /// Without their quotes. Expansions stay as they were written.
    pub words: Vec<Word>,
    /// Where its text ends in the line.
    pub end: usize,
    pub redirects: bool,
    /// Whether `&&` or the end of the line follows, and no other operator.
    pub then_and: bool,
}

#[derive(Debug, PartialEq)]
pub struct Word {
    pub text: Vec<u8>,
    pub start: usize,
    pub end: usize,
    /// The shell may put something else in its place.
    pub expands: bool,
}

impl Step {
    /// Whether it changes the shell that runs it, or is part of a compound command. `cd` aside.
    pub fn affects_shell(&self) -> bool {
        const WORDS: &str = ". source eval exec export unset set umask ulimit alias trap read exit pushd popd \
            command { } ! if then else elif fi for while until do done case esac";
        let first = &self.words[0].text;
        self.words.iter().all(|word| is_assignment(&word.text))
            || first.ends_with(b"()")
            || WORDS.split_whitespace().any(|word| word.as_bytes() == first)
    }
}

pub fn is_assignment(word: &[u8]) -> bool {
    word.split_once_str("=").is_some_and(|(name, _)| {
        !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
    })
}

/// `None` if a quote or a bracket is left open.
pub fn split(line: &[u8]) -> Option<Vec<Step>> {
    let (mut steps, mut step, mut position) = (Vec::new(), Step::default(), 0);
    loop {
        let (len, then_and) = match line[position..] {
            [] => (0, true),
            [b'&', b'&', ..] => (2, true),
            [b'|', b'|', ..] => (2, false),
            [b'&' | b'|' | b';' | b'\n', ..] => (1, false),
            [b' ' | b'\t', ..] => {
                position += 1;
                continue;
            }
            [b'<' | b'>', ..] => {
                step.redirects = true;
                position += 1 + usize::from(matches!(line.get(position + 1), Some(b'&' | b'|')));
                continue;
            }
            [b'#', ..] => {
                position += line[position..].iter().take_while(|&&byte| byte != b'\n').count();
                continue;
            }
            _ => {
                step.words.push(read_word(line, &mut position)?);
                step.end = position;
                continue;
            }
        };
        if !step.words.is_empty() {
            steps.push(Step { then_and, ..std::mem::take(&mut step) });
        }
        if len == 0 {
            return Some(steps);
        }
        position += len;
    }
}

/// A subshell or a substitution is kept whole, as part of a word.
fn read_word(line: &[u8], position: &mut usize) -> Option<Word> {
    use Context::*;
    let (mut text, mut reader) = (Vec::new(), Reader::default());
    let (start, mut expands) = (*position, line[*position] == b'~');
    while let rest @ [byte, ..] = &line[*position..] {
        let (context, is_outside) = (reader.context(), reader.open().is_empty());
        match byte {
            b' ' | b'\t' | b'\n' | b'&' | b'|' | b';' | b'<' | b'>' if is_outside => break,
            b')' if is_outside => return None,
            b'$' | b'`' => expands |= context != SingleQuotes,
            b'(' | b'*' | b'?' => expands |= context == Commands,
            _ => {}
        }
        let piece = &rest[..reader.advance(rest)];
        *position += piece.len();
        match piece {
            [b'\'' | b'"' | b'`'] if reader.context() != context => {}
            _ if context == SingleQuotes => text.extend(piece),
            [b'\\'] => return None,
            [b'\\', b'\n'] => {}
            [b'\\', rest @ ..] if context == Commands || b"$`\"\\".contains(&rest[0]) => {
                text.extend(rest)
            }
            _ => text.extend(piece),
        }
    }
    reader.open().is_empty().then_some(Word { text, start, end: *position, expands })
}

pub fn quote_bytes(word: &[u8]) -> Vec<u8> {
    // After a dash, an equals sign cannot make an assignment.
    let plain: &[u8] = if word.starts_with(b"-") { b"_+-./,@=" } else { b"_+-./,@" };
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || plain.contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.to_vec();
    }
    let parts: Vec<_> = word.split(|&byte| byte == b'\'').collect();
    [b"'", &parts.join(&br"'\''"[..])[..], b"'"].concat()
}

/// Spells `word` so that the shell takes it as one argument, exactly as it is.
pub fn quote(word: impl AsRef<OsStr>) -> Vec<u8> {
    quote_bytes(word.as_ref().as_encoded_bytes())
}

/// The same as text, for a message or for a word that is UTF-8.
pub fn quote_text(word: impl AsRef<OsStr>) -> String {
    String::from_utf8_lossy(&quote(word)).into_owned()
}

/// Replaces parts of a line. They must be in order, and not overlap.
pub fn edit(line: &[u8], edits: impl IntoIterator<Item = (Range<usize>, Vec<u8>)>) -> Vec<u8> {
    let (mut edited, mut done) = (Vec::new(), 0);
    for (range, text) in edits {
        edited.extend(line[done..range.start].iter().chain(&text));
        done = range.end;
    }
    edited.extend(&line[done..]);
    edited
}

#[cfg(test)]
mod tests {
    use super::*;
    use bstr::ByteSlice;
    use proptest::prelude::*;

    fn show(line: &str) -> Option<String> {
        let step = |step: Step| {
            let words = bstr::join("|", step.words.into_iter().map(|word| word.text));
            format!(
                "{}{}{}",
                words.as_bstr(),
                if step.redirects { " >" } else { "" },
                if step.then_and { " + " } else { " ? " }
            )
        };
        Some(split(line.as_bytes())?.into_iter().map(step).collect())
    }

    #[test]
    fn commands_are_found_between_operators() {
        assert_eq!(
            show(r#": && cc -o 'a b' "\$O" c\ d&&:"#).unwrap(),
            ": + cc|-o|a b|$O|c d + : + "
        );
        assert_eq!(
            show("a 2>&1 | b; (c && d) || e # && f").unwrap(),
            "a|2|1 > ? b ? (c && d) ? e + "
        );
        assert_eq!(show("cc $(x && y) '&&'").unwrap(), "cc|$(x && y)|&& + ");
        assert_eq!(show("echo 'open"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_quoted_word_reads_back(word in r#"[a '"\\$`&|;<>()#\né=]{0,8}"#) {
            let steps = split(&quote(&word)).unwrap();
            prop_assert_eq!(steps.len(), 1);
            prop_assert_eq!(&steps[0].words, &[Word { text: word.into_bytes(), start: 0, end: steps[0].end, expands: false }]);
        }
    }
}
