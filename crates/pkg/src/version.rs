//! Versions in Spack's order, and sets of them such as `5.7:6.0,6.2`.

use hone_cc::version::{BRANCHES, PRERELEASES};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Part {
    Word(Box<str>),
    /// The count of digits comes first, so that numbers of any size compare correctly.
    Number(usize, Box<str>),
    Branch(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Stage {
    Prerelease(usize, Option<Part>),
    Release,
}

/// Separators do not count: `1.2` and `1_2` are equal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    text: String,
    parts: Vec<Part>,
    stage: Stage,
}

/// The runs of digits and of letters, each with its offset.
pub(crate) fn runs(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    let mut end = 0;
    text.as_bytes().chunk_by(move |a, b| kind(a) == kind(b)).filter_map(move |run| {
        let start = end;
        end += run.len();
        run[0].is_ascii_alphanumeric().then(|| (start, &text[start..end]))
    })
}

impl Version {
    pub fn parse(text: &str) -> Result<Self, String> {
        let part = |(_, run): (usize, &str)| match run.trim_start_matches('0') {
            digits if run.as_bytes()[0].is_ascii_digit() => {
                Part::Number(digits.len(), digits.into())
            }
            _ if let Some(rank) = BRANCHES.iter().position(|it| *it == run) => Part::Branch(rank),
            _ => Part::Word(run.into()),
        };
        let mut parts: Vec<_> = runs(text).map(part).collect();
        if parts.is_empty() || !text.bytes().all(is_version_byte) {
            return Err(format!("{text:?} is no version: use letters, digits, '.', '-' and '_'"));
        }
        let rank = |word: &str| PRERELEASES.iter().position(|it| *it == word);
        let (stage, taken) = match &parts[..] {
            [_, .., Part::Word(word), number @ Part::Number(..)] if let Some(rank) = rank(word) => {
                (Stage::Prerelease(rank, Some(number.clone())), 2)
            }
            [_, .., Part::Word(word)] if let Some(rank) = rank(word) => {
                (Stage::Prerelease(rank, None), 1)
            }
            _ => (Stage::Release, 0),
        };
        parts.truncate(parts.len() - taken);
        Ok(Self { text: text.to_owned(), parts, stage })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Such as `develop` or `1.main`.
    pub fn is_branch(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Branch(_)))
    }

    pub fn is_prerelease(&self) -> bool {
        self.stage != Stage::Release
    }

    /// Whether a range that ends at `limit` reaches this one. `:1.2` reaches `1.2.9`.
    fn is_within(&self, limit: &Self) -> bool {
        self <= limit || (!limit.is_prerelease() && self.parts.starts_with(&limit.parts))
    }
}

pub(crate) fn is_version_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (&self.parts, &self.stage).cmp(&(&other.parts, &other.stage))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl Hash for Version {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.parts, &self.stage).hash(state);
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.text
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Range {
    /// `=1.2`
    Exactly(Version),
    /// `1.2:1.4`, which includes `1.4.9`. `1.2` is `1.2:1.2`.
    Between(Option<Version>, Option<Version>),
}

impl Range {
    pub fn contains(&self, version: &Version) -> bool {
        match self {
            Self::Exactly(exact) => exact == version,
            Self::Between(low, high) => {
                low.as_ref().is_none_or(|low| low <= version)
                    && high.as_ref().is_none_or(|high| version.is_within(high))
            }
        }
    }

    pub(crate) fn lowest(&self) -> Option<&Version> {
        match self {
            Self::Exactly(exact) => Some(exact),
            Self::Between(low, _) => low.as_ref(),
        }
    }

    fn intersects(&self, other: &Self) -> bool {
        self.lowest().max(other.lowest()).is_none_or(|it| self.contains(it) && other.contains(it))
    }
}

/// A union of ranges. With none, it has every version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Versions(pub Vec<Range>);

impl Versions {
    pub fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.is_any() || self.0.iter().any(|range| range.contains(version))
    }

    pub fn intersects(&self, other: &Self) -> bool {
        let meets = |range: &Range| other.0.iter().any(|it| it.intersects(range));
        self.is_any() || other.is_any() || self.0.iter().any(meets)
    }
}

/// With its `@`, or nothing if it has every version.
impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.0.iter().enumerate() {
            f.write_str(if index == 0 { "@" } else { "," })?;
            match range {
                Range::Exactly(exact) => write!(f, "={exact}")?,
                Range::Between(Some(low), Some(high)) if low == high => write!(f, "{low}")?,
                Range::Between(low, high) => {
                    let [low, high] = [low, high].map(|it| it.as_ref().map_or("", Version::as_str));
                    write!(f, "{low}:{high}")?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Spec;

    fn versions(text: &str) -> Versions {
        Spec::parse(text).unwrap().node.versions
    }

    #[test]
    fn the_order_is_spacks() {
        let order = "foo 1 1.beta.x 1.2 1.2.0alpha 1.2.0-beta2 1.2.0rc 1.2.0rc1 1.2.0rc10 1.2.0 1.2.0a \
            1.2.0.1 1.10 1.main 99999999999999999999999 stable trunk head master main develop";
        let order: Vec<_> =
            order.split_whitespace().map(|it| Version::parse(it).unwrap()).collect();
        for pair in order.windows(2) {
            assert!(pair[0] < pair[1], "{} {}", pair[0], pair[1]);
        }
        assert_eq!(Version::parse("1.02"), Version::parse("1_2"));
        assert!(["", "..", "1 2", "1/2", "é"].iter().all(|it| Version::parse(it).is_err()));
    }

    #[test]
    fn a_bare_version_is_a_range_and_an_equal_one_is_exact() {
        for (set, inside, outside) in [
            ("@1.2", "1.2 1.2.13 1.2.0rc1 1.2a", "1.20 1.3 1.1.9 1.2rc1 1.3rc1"),
            ("@=1.2", "1.2", "1.2.0"),
            ("@5.7:6.0,6.2", "5.7.1 6.0.2 6.2.4", "5.6 6.1 6.3"),
            ("@2:", "2 10 develop", "1.99 2rc1 foo"),
            ("@:2rc1", "1 2beta3 2rc1", "2rc2 2 2.1"),
            ("@1.2.3:1", "1.2.3 1.9", "1.2 2"),
        ] {
            let has = |text| versions(set).contains(&Version::parse(text).unwrap());
            assert!(inside.split(' ').all(has), "{set}");
            assert!(!outside.split(' ').any(has), "{set}");
        }
    }

    #[test]
    fn ranges_that_share_a_version_intersect() {
        for (one, other, expected) in [
            ("@1:", "@:1", true),
            ("@:3", "@3.1:", true),
            ("@:2.2", "@3:", false),
            ("@=3", "@3.1", false),
            ("@:1", "@:2", true),
        ] {
            assert_eq!(versions(one).intersects(&versions(other)), expected, "{one} {other}");
            assert_eq!(versions(other).intersects(&versions(one)), expected, "{other} {one}");
        }
    }
}
