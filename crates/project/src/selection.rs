//! Which tests a command line names. It means the same for every kind of project.

use anyhow::{Result, bail, ensure};
use glob::Pattern;
use hone_base::no_such;
use std::collections::BTreeSet;

/// A test, as far as it can be named.
pub struct Nameable<'a> {
    pub name: &'a str,
    /// Its labels or suites, and the targets that it runs.
    pub groups: &'a [String],
    /// It runs if no test is named.
    pub is_default: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    pub wanted: &'a [String],
    pub unwanted: &'a [String],
}

impl Selection<'_> {
    pub fn is_empty(&self) -> bool {
        self.wanted.is_empty() && self.unwanted.is_empty()
    }

    /// The indexes of the tests that any of `words` names.
    pub fn named(words: &[String], tests: &[Nameable<'_>]) -> BTreeSet<usize> {
        words.iter().flat_map(|word| named_by(word, tests)).collect()
    }

    /// The indexes of the tests to run, in order.
    pub fn choose(&self, tests: &[Nameable<'_>]) -> Result<Vec<usize>> {
        let mut is_chosen: Vec<_> =
            tests.iter().map(|it| self.wanted.is_empty() && it.is_default).collect();
        for word in self.wanted {
            let named = named_by(word, tests);
            if named.is_empty() {
                bail!(no_such("test", word, tests.iter().map(|it| it.name)));
            }
            named.into_iter().for_each(|index| is_chosen[index] = true);
        }
        for index in self.unwanted.iter().flat_map(|word| named_by(word, tests)) {
            is_chosen[index] = false;
        }
        let chosen: Vec<_> = (0..tests.len()).filter(|&it| is_chosen[it]).collect();
        ensure!(!chosen.is_empty() || self.is_empty(), "no test is left after --exclude");
        Ok(chosen)
    }
}

/// A test's own name means that test alone. Any other word is a group, or a pattern for names and groups.
fn named_by(word: &str, tests: &[Nameable<'_>]) -> Vec<usize> {
    let pattern = Pattern::new(word).ok();
    let matches = |name: &str| name == word || pattern.as_ref().is_some_and(|it| it.matches(name));
    let is_name = tests.iter().any(|test| test.name == word);
    let is_named = |test: &Nameable<'_>| match is_name {
        true => test.name == word,
        false => matches(test.name) || test.groups.iter().any(|it| matches(it)),
    };
    (0..tests.len()).filter(|&it| is_named(&tests[it])).collect()
}
