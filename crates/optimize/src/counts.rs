//! The counters of a profile, and what follows from comparing two.

use crate::tools::{Tools, output};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::path::Path;

/// A function's name, after its file's if it is static, and a hash of its branches.
pub type Function = (String, u64);

/// Only the functions that ran.
#[derive(Default)]
pub struct Counts(pub BTreeMap<Function, Vec<u64>>);

pub struct Missed<'a> {
    pub function: &'a Function,
    /// The share of all counts that lies in code which the other profile never ran.
    pub share: f64,
    pub is_whole: bool,
}

impl Counts {
    pub fn read(tools: &Tools, profile: &Path) -> Result<Self> {
        let mut command = tools.command("llvm-profdata")?;
        command
            .args(["merge", "-text", "-sparse", "-o", "-"])
            .current_dir(profile.with_file_name(""));
        let text = output(command.arg(profile.file_name().unwrap_or_default()))?;
        Self::parse(&text).with_context(|| format!("cannot understand {}", profile.display()))
    }

    fn parse(text: &str) -> Option<Self> {
        let (lines, mut counts) = (text.lines().collect::<Vec<_>>(), Self::default());
        for (index, _) in lines.iter().enumerate().filter(|it| *it.1 == "# Func Hash:") {
            let mut numbers =
                lines[index..].iter().filter(|it| !it.starts_with('#')).map(|it| it.parse().ok());
            let (hash, len) = (numbers.next()??, numbers.next()??);
            let counters: Vec<u64> = numbers.take(len as usize).collect::<Option<_>>()?;
            if counters.iter().any(|&it| it > 0) {
                counts.0.insert((lines[index.checked_sub(1)?].to_owned(), hash), counters);
            }
        }
        Some(counts)
    }

    pub fn weight(&self, function: &Function) -> f64 {
        self.0.get(function).into_iter().flatten().map(|&it| it as f64).sum()
    }

    pub fn total(&self) -> f64 {
        self.0.values().flatten().map(|&it| it as f64).sum()
    }

    /// Whether both saw much the same work.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let (own, others) = (self.total(), other.total());
        let shared = |it| f64::min(self.weight(it) / own, other.weight(it) / others);
        (own - others).abs() < 0.1 * others && self.0.keys().map(shared).sum::<f64>() > 0.98
    }

    /// What ran here and never in `training`, with the heaviest first.
    pub fn missed_by(&self, training: &Self) -> Vec<Missed<'_>> {
        let (total, mut missed) = (self.total(), Vec::new());
        for (function, counters) in &self.0 {
            let trained = training.0.get(function);
            let is_missed =
                |index: usize| trained.and_then(|it| it.get(index)).is_none_or(|&it| it == 0);
            let untrained = counters.iter().enumerate().filter(|it| is_missed(it.0));
            let weight: f64 = untrained.map(|it| *it.1 as f64).sum();
            if weight > 0.0 {
                missed.push(Missed {
                    function,
                    share: weight / total,
                    is_whole: trained.is_none(),
                });
            }
        }
        missed.sort_by(|a, b| b.share.total_cmp(&a.share));
        missed
    }
}

/// The symbol, and the file of a static function.
pub fn split_name(name: &str) -> (&str, Option<&str>) {
    let Some((file, symbol)) = name.rsplit_once(';') else { return (name, None) };
    (symbol, Some(file.trim_start_matches(hone_base::layout::SOURCE_LINK).trim_start_matches('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(functions: &[(&str, &[u64])]) -> Counts {
        let record = |(name, counters): &(&str, &[u64])| {
            let values: String = counters.iter().map(|it| format!("{it}\n")).collect();
            format!(
                "{name}\n# Func Hash:\n7\n# Num Counters:\n{}\n# Counter Values:\n{values}# Num Value Kinds:\n1\n\n",
                counters.len()
            )
        };
        Counts::parse(&format!(":ir\n{}", functions.iter().map(record).collect::<String>()))
            .unwrap()
    }

    #[test]
    fn missed_code_is_a_whole_function_or_some_of_its_branches() {
        let training = counts(&[("main", &[1, 0]), ("a.c;idle", &[0]), ("f", &[9])]);
        let measuring = counts(&[("main", &[1, 2]), ("a.c;idle", &[5]), ("f", &[2])]);
        let missed = measuring.missed_by(&training);
        let missed: Vec<_> =
            missed.iter().map(|it| (&it.function.0[..], it.share, it.is_whole)).collect();
        assert_eq!(missed, [("a.c;idle", 0.5, true), ("main", 0.2, false)]);
    }

    #[test]
    fn work_that_is_lost_or_counted_twice_does_not_agree() {
        let whole = counts(&[("parent", &[1000]), ("child", &[50])]);
        assert!(counts(&[("parent", &[1003]), ("child", &[49])]).agrees_with(&whole));
        assert!(!counts(&[("parent", &[1000])]).agrees_with(&whole));
        assert!(!counts(&[("parent", &[2000]), ("child", &[100])]).agrees_with(&whole));
        assert!(!counts(&[]).agrees_with(&whole));
    }
}
