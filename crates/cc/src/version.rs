//! The order of versions, and ranges of them such as `>=1.2, <2`.

use std::cmp::Ordering;

/// From oldest to newest. All are older than the release that they lead to.
pub const PRERELEASES: [&str; 3] = ["alpha", "beta", "rc"];
/// From oldest to newest. All are newer than any number.
pub const BRANCHES: [&str; 6] = ["stable", "trunk", "head", "master", "main", "develop"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    Prerelease(usize),
    End,
    Word(&'a str),
    /// The length is compared first, so that numbers of any size need no parsing.
    Number(usize, &'a str),
    Branch(usize),
}

fn parts(version: &str) -> impl Iterator<Item = Part<'_>> {
    let alike = |a: &u8, b: &u8| {
        (a.is_ascii_digit(), a.is_ascii_alphabetic())
            == (b.is_ascii_digit(), b.is_ascii_alphabetic())
    };
    let runs = version.as_bytes().chunk_by(alike).filter(|run| run[0].is_ascii_alphanumeric());
    let parts = runs.filter_map(|run| str::from_utf8(run).ok()).map(|run| {
        let place = |list: &[&str]| list.iter().position(|word| word.eq_ignore_ascii_case(run));
        match run.trim_start_matches('0') {
            digits if run.as_bytes()[0].is_ascii_digit() => Part::Number(digits.len(), digits),
            _ if let Some(place) = place(&PRERELEASES) => Part::Prerelease(place),
            _ => place(&BRANCHES).map_or(Part::Word(run), Part::Branch),
        }
    });
    parts.chain([Part::End])
}

pub fn compare(one: &str, other: &str) -> Ordering {
    parts(one).cmp(parts(other))
}

/// `range` is bounds joined by commas. A version with no operator stands for all that start with it.
pub fn is_in_range(version: &str, range: &str) -> Result<bool, String> {
    let mut holds = true;
    for bound in range.split(',').map(str::trim) {
        let limit = bound.trim_start_matches(['<', '>', '=', '!']);
        let (operator, limit) = (&bound[..bound.len() - limit.len()], limit.trim_start());
        let order = compare(version, limit);
        let is_version = limit.starts_with(|c: char| c.is_ascii_alphanumeric())
            && limit.chars().all(|c| c.is_ascii_alphanumeric() || ".-_+~".contains(c));
        holds &= match operator {
            ">=" if is_version => order.is_ge(),
            "<=" if is_version => order.is_le(),
            ">" if is_version => order.is_gt(),
            "<" if is_version => order.is_lt(),
            "=" | "==" if is_version => order.is_eq(),
            "!=" if is_version => order.is_ne(),
            "" if is_version => {
                order.is_ge()
                    && parts(limit).zip(parts(version)).all(|(a, b)| a == b || a == Part::End)
            }
            _ => {
                return Err(format!(
                    "'{range}' is no range of versions; write one such as '>=1.2' or '>=1.2, <2, !=1.5'"
                ));
            }
        };
    }
    Ok(holds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_prereleases_sort_before_a_release_and_branches_follow_all_numbers() {
        let order = "1.2 1.2.0alpha 1.2.0-beta2 1.2.0rc1 1.2.0~rc10 1.2.0 1.2.0a 1.2.0.1 1.10 \
            99999999999999999999999 main develop";
        let order: Vec<_> = order.split_whitespace().collect();
        for (index, one) in order.iter().enumerate() {
            for (other_index, other) in order.iter().enumerate() {
                assert_eq!(compare(one, other), index.cmp(&other_index), "{one} {other}");
            }
        }
        assert!(compare("1.02", "1.2").is_eq());
    }

    #[test]
    fn a_bare_version_is_a_range_and_an_equal_one_is_exact() {
        for (range, expected) in [
            ("1.2", true),
            ("=1.2", false),
            ("1.2.1", false),
            (">= 1.2, <2", true),
            ("!=1.2.13", false),
        ] {
            assert_eq!(is_in_range("1.2.13", range), Ok(expected), "{range}");
        }
        assert_eq!(is_in_range("1.2.0rc1", ">=1.2.0"), Ok(false));
        for range in ["", ">=", "=>1", ">=1 <2", "~1.2"] {
            assert!(is_in_range("1", range).is_err(), "{range}");
        }
    }
}
