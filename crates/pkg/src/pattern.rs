//! Regular expressions, as Python spells them.

use anyhow::{Context, Result};
use fancy_regex::Regex;

pub fn compile(pattern: &str) -> Result<Regex> {
    let (mut spelt, mut rest) = (String::new(), pattern.chars());
    // Inside a character class, the offset in `spelt` at which its members start.
    let mut class = None;
    while let Some(next) = rest.next() {
        match (next, class) {
            ('\\', _) => match rest.next() {
                Some(plain @ ('<' | '>')) => spelt.push(plain),
                Some('Z') => spelt += r"\z",
                other => spelt.extend([next].into_iter().chain(other)),
            },
            ('[', None) => {
                spelt.push(next);
                spelt.extend(rest.as_str().starts_with('^').then(|| rest.next()).flatten());
                class = Some(spelt.len());
            }
            (']', Some(start)) if spelt.len() > start => {
                spelt.push(next);
                class = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => spelt.extend(['\\', next]),
            // Python's `$` also matches before a final line break.
            ('$', None) => spelt += r"(?:$|(?=\n\z))",
            _ => spelt.push(next),
        }
    }
    Regex::new(&spelt).with_context(|| format!("{pattern:?} is no regular expression"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_differs_from_rust_means_what_it_does_in_python() {
        for (pattern, text, found) in [
            (r"(a$)|b", "a\n", "a"),
            (r"\<x\>", "x <x>", "<x>"),
            (r"[][&&$]+", "a]&[$", "]&[$"),
            (r"[^]]\Z", "ab", "b"),
            (r"\${A}", "${A}", "${A}"),
        ] {
            let regex = super::compile(pattern).unwrap();
            assert_eq!(regex.find(text).unwrap().map(|it| it.as_str()), Some(found), "{pattern}");
        }
    }
}
