//! What a command must print, as far as runs of the baseline agree on it.

use bstr::ByteSlice;
use hone_base::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A longer output is known only by its digest.
const MAX_KEPT_BYTES: usize = 1 << 20;
const MAX_SHOWN_CHARS: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
pub enum Expectation {
    Exactly {
        digest: String,
        text: Option<String>,
    },
    /// The digest of the sorted lines.
    InAnyOrder(String),
    /// `None` is a word that varies, such as a time.
    Words(Vec<Option<String>>),
    Anything,
}

impl Expectation {
    /// There is at least one sample.
    pub fn learn(samples: &[&[u8]]) -> Self {
        let first = samples[0];
        if samples.iter().all(|it| *it == first) {
            let text = (first.len() <= MAX_KEPT_BYTES).then(|| first.to_str_lossy().into_owned());
            return Self::Exactly { digest: Digest::of(first).to_string(), text };
        } else if samples.iter().all(|it| sorted(it) == sorted(first)) {
            return Self::InAnyOrder(sorted(first));
        } else if first.len() > MAX_KEPT_BYTES {
            return Self::Anything;
        }
        let all: Vec<Vec<_>> = samples.iter().map(|it| words(it).collect()).collect();
        if all.iter().any(|it| it.len() != all[0].len()) {
            return Self::Anything;
        }
        let varies = |index: &usize| all.iter().any(|it| it[*index] != all[0][*index]);
        // If one time such as `0.25s` varies, another may have been equal by chance.
        let shapes: BTreeSet<_> = (0..all[0].len())
            .filter(varies)
            .map(|it| shape(&all[0][it]))
            .filter(|it| it != "0")
            .collect();
        let fixed = |(index, word): (usize, &String)| {
            (!varies(&index) && !shapes.contains(&shape(word))).then(|| word.clone())
        };
        let words: Vec<_> = all[0].iter().enumerate().map(fixed).collect();
        if words.iter().any(Option::is_some) { Self::Words(words) } else { Self::Anything }
    }

    pub fn difference(&self, output: &[u8]) -> Option<String> {
        match self {
            Self::Exactly { digest, .. } if *digest == Digest::of(output).to_string() => None,
            Self::Exactly { text, .. } => {
                let output = output.to_str_lossy();
                let lines = text
                    .as_ref()
                    .and_then(|text| first_difference(text.lines().map(Some), output.lines()));
                Some(lines.map_or("its bytes differ".into(), |it| format!("line {it}")))
            }
            Self::InAnyOrder(digest) => {
                (*digest != sorted(output)).then(|| "its lines differ, in any order".into())
            }
            Self::Words(expected) => {
                let found: Vec<_> = words(output).collect();
                let expected = expected.iter().map(Option::as_deref);
                first_difference(expected, found.iter().map(String::as_str))
                    .map(|it| format!("word {it}"))
            }
            Self::Anything => None,
        }
    }

    /// Whether it can tell anything about a variant.
    pub fn says_anything(&self) -> bool {
        !self.is_unknown() && self.difference(b"").is_some()
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Anything)
    }

    /// How much is left out of the comparison, if anything is.
    pub fn leniency(&self) -> Option<String> {
        match self {
            Self::InAnyOrder(_) => Some("its lines are compared in any order".into()),
            Self::Words(words) => Some(format!(
                "{} of its {} words are not compared",
                words.iter().filter(|it| it.is_none()).count(),
                words.len()
            )),
            Self::Exactly { .. } | Self::Anything => None,
        }
    }
}

fn first_difference<'a>(
    mut expected: impl Iterator<Item = Option<&'a str>>,
    mut found: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let show = |part: Option<&str>| {
        part.map_or("nothing".into(), |it| {
            format!("{:?}", it.chars().take(MAX_SHOWN_CHARS).collect::<String>())
        })
    };
    let pairs = std::iter::repeat_with(|| (expected.next(), found.next()))
        .take_while(|it| *it != (None, None));
    let (index, (expected, found)) = pairs.enumerate().find(|(_, pair)| match pair {
        (Some(expected), Some(found)) => expected.is_some_and(|it| it != *found),
        _ => true,
    })?;
    let expected = show(expected.map(|it| it.unwrap_or("…")));
    Some(format!("{} is {}, not {expected}", index + 1, show(found)))
}

fn words(text: &[u8]) -> impl Iterator<Item = String> {
    text.fields_with(|c| c.is_whitespace() || c == ',').map(|it| it.as_bstr().to_string())
}

/// The word with each run of digits replaced by one zero.
fn shape(word: &str) -> String {
    let mut shape: Vec<_> =
        word.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    shape.dedup_by(|a, b| (*a, *b) == ('0', '0'));
    shape.into_iter().collect()
}

fn sorted(text: &[u8]) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    Digest::of(&bstr::join("\n", lines)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn times_are_passed_over_and_the_results_beside_them_are_not() {
        let expected =
            Expectation::learn(&[b"sum 42 in 0.31s\nidle 0.00s", b"sum 42 in 0.29s\nidle 0.00s"]);
        assert_eq!(expected.difference(b"sum 42 in 0.11s\nidle 0.01s"), None);
        assert_eq!(
            expected.difference(b"sum 43 in 0.11s\nidle 0.01s").unwrap(),
            r#"word 2 is "43", not "42""#
        );
        assert!(expected.difference(b"sum 42 in 0.11s\nidle").is_some());
    }

    #[test]
    fn lines_of_threads_may_come_in_any_order() {
        let expected = Expectation::learn(&[b"a\nb\nc\n", b"b\na\nc\n"]);
        assert!(
            expected.difference(b"c\nb\na\n").is_none()
                && expected.difference(b"c\nb\nb\n").is_some()
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn every_sample_passes_and_steady_output_admits_nothing_else(samples in prop::collection::vec("[ab1. \n]{0,6}", 2..4)) {
            let samples: Vec<_> = samples.iter().map(String::as_bytes).collect();
            let expected = Expectation::learn(&samples);
            prop_assert!(samples.iter().all(|it| expected.difference(it).is_none()));
            let steady = Expectation::learn(&[samples[0], samples[0]]);
            prop_assert_eq!(steady.difference(samples[1]).is_none(), samples[0] == samples[1]);
        }
    }
}
