//! Options by GNU getopt's rules, which scripts that call Ninja rely on: clusters such as `-vj4`,
//! options after operands, and any unambiguous start of a long option.

use bstr::ByteSlice;
use std::collections::VecDeque;

pub struct Getopt {
    /// Each letter, followed by a colon if it takes a value.
    letters: &'static str,
    /// Each long option and the character that stands for it, which need not be in `letters`.
    long: &'static [(&'static str, char)],
    arguments: VecDeque<Vec<u8>>,
    cluster: Vec<u8>,
    operands: Vec<Vec<u8>>,
}

impl Getopt {
    pub fn new(
        arguments: Vec<Vec<u8>>,
        letters: &'static str,
        long: &'static [(&'static str, char)],
    ) -> Self {
        Self {
            letters,
            long,
            arguments: arguments.into(),
            cluster: Vec::new(),
            operands: Vec::new(),
        }
    }

    /// The operands met so far, and all that has not been read.
    pub fn into_operands(mut self) -> Vec<Vec<u8>> {
        self.operands.extend(self.arguments);
        self.operands
    }

    fn takes_value(&self, letter: char) -> bool {
        self.letters.contains(&format!("{letter}:"))
    }

    fn short(&mut self) -> Result<(char, Vec<u8>), String> {
        let letter = char::from(self.cluster.remove(0));
        if letter == ':' || !self.letters.contains(letter) {
            return Err(format!("invalid option -- '{letter}'"));
        }
        let value = match self.takes_value(letter) {
            false => Vec::new(),
            true if !self.cluster.is_empty() => std::mem::take(&mut self.cluster),
            true => self
                .arguments
                .pop_front()
                .ok_or_else(|| format!("option requires an argument -- '{letter}'"))?,
        };
        Ok((letter, value))
    }

    fn long(&mut self, option: &[u8]) -> Result<(char, Vec<u8>), String> {
        let (start, value) = option
            .split_once_str("=")
            .map_or((option, None), |(start, value)| (start, Some(value.to_vec())));
        let matching: Vec<_> =
            self.long.iter().filter(|(name, _)| name.as_bytes().starts_with(start)).collect();
        let (name, letter) = match matching[..] {
            [only] => *only,
            [] => return Err(format!("unrecognized option '--{}'", option.as_bstr())),
            _ => return Err(format!("option '--{}' is ambiguous", start.as_bstr())),
        };
        match (self.takes_value(letter), value) {
            (false, None) => Ok((letter, Vec::new())),
            (false, Some(_)) => Err(format!("option '--{name}' doesn't allow an argument")),
            (true, value) => {
                let value = value.or_else(|| self.arguments.pop_front());
                Ok((
                    letter,
                    value.ok_or_else(|| format!("option '--{name}' requires an argument"))?,
                ))
            }
        }
    }
}

/// Each option and its value, which is empty if it takes none.
impl Iterator for Getopt {
    type Item = Result<(char, Vec<u8>), String>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.cluster.is_empty() {
            let argument = self.arguments.pop_front()?;
            match &argument[..] {
                b"--" => self.operands.extend(self.arguments.drain(..)),
                [b'-', b'-', option @ ..] => return Some(self.long(option)),
                [b'-', cluster @ ..] if !cluster.is_empty() => self.cluster = cluster.to_vec(),
                _ => self.operands.push(argument),
            }
        }
        Some(self.short())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> String {
        let arguments = line.split(' ').map(Into::into).collect();
        let mut options =
            Getopt::new(arguments, "vj:", &[("verbose", 'v'), ("version", 'V'), ("jobs", 'j')]);
        let show = |(letter, value): (char, Vec<u8>)| format!("{letter}{}", value.as_bstr());
        match options.by_ref().map(|option| option.map(show)).collect::<Result<Vec<_>, _>>() {
            Ok(found) => format!(
                "{} / {}",
                found.join(" "),
                bstr::join(" ", options.into_operands()).as_bstr()
            ),
            Err(message) => message,
        }
    }

    #[test]
    fn options_are_read_as_gnu_getopt_reads_them() {
        assert_eq!(read("a -vj4 b -j -v --verb --jobs=2 - -- -v"), "v j4 j-v v j2 / a b - -v");
        assert_eq!(read("--ver"), "option '--ver' is ambiguous");
        assert_eq!(read("-vx"), "invalid option -- 'x'");
        assert_eq!(read("-j"), "option requires an argument -- 'j'");
    }
}
