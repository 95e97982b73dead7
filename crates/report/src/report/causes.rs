//! Gathers actions by their reasons.

use crate::record::Recorded;
use foldhash::HashMap;
use serde::Serialize;
use std::cmp::Reverse;

#[derive(Serialize)]
pub struct Cause {
    reason: String,
    /// The total time of the actions.
    ms: u64,
    actions: Vec<usize>,
}

impl Cause {
    pub fn count(&self) -> usize {
        self.actions.len()
    }
}

/// The costliest first. An action counts for each of its reasons.
pub fn gather<'a>(
    actions: &'a [Recorded<'static>],
    reasons: fn(&'a Recorded<'static>) -> Vec<&'a str>,
) -> Vec<Cause> {
    let mut all: HashMap<String, Vec<usize>> = HashMap::default();
    for (place, action) in actions.iter().enumerate() {
        for reason in reasons(action) {
            let places = all.entry(generalised(reason, &action.output)).or_default();
            places.extend((places.last() != Some(&place)).then_some(place));
        }
    }
    let cause = |(reason, places): (String, Vec<usize>)| Cause {
        reason,
        ms: places.iter().map(|&place| actions[place].ms).sum(),
        actions: places,
    };
    let mut causes: Vec<_> = all.into_iter().map(cause).collect();
    causes.sort_by_cached_key(|cause| (Reverse(cause.ms), cause.reason.clone()));
    causes
}

/// Why a cacheable action missed the cache.
pub fn of_miss<'a>(action: &'a Recorded<'_>) -> Vec<&'a str> {
    match &action.misses[..] {
        _ if !action.cacheable || !action.was_executed() => Vec::new(),
        [] if action.module.is_some() => action.reasons.iter().map(String::as_str).collect(),
        [] if action.parent.is_some() => vec!["a stage of a link found no result in the cache"],
        [] => vec!["the cache had no result for it, or is off"],
        misses => misses.iter().map(String::as_str).collect(),
    }
}

/// Why an action is never cached.
pub fn of_refusal<'a>(action: &'a Recorded<'_>) -> Vec<&'a str> {
    match &action.uncacheable {
        _ if action.cacheable || !action.was_executed() => Vec::new(),
        Some(uncacheable) => vec![uncacheable],
        None if action.parent.is_some() => vec!["it is a stage that prepares a link"],
        None => vec!["it is no compiler, archiver, linker or listed generator"],
    }
}

/// Without what differs between actions that have the same reason: their outputs, and dates.
pub fn generalised(reason: &str, output: &str) -> String {
    let is_dates = |text: &str| text.ends_with(')') && text.contains(" vs ");
    let reason = reason.rsplit_once(" (").filter(|it| is_dates(it.1)).map_or(reason, |it| it.0);
    // Only whole phrases, since an output may be called anything.
    let phrases = [
        ("output ", " ", "its output "),
        ("recorded mtime of ", " ", "its recorded mtime "),
        ("command line changed for ", "", "its command line changed"),
        ("command line not found in log for ", "", "it has never run here"),
        ("the last command for ", " ", "its last command "),
        ("deps for '", "' ", "its deps "),
        ("stored deps info out of date for '", "'", "its stored deps are out of date"),
        ("something that ", " ", "something that it "),
    ];
    let shortened = phrases.into_iter().find_map(|(before, after, general)| {
        let rest = reason.strip_prefix(before)?.strip_prefix(output)?.strip_prefix(after)?;
        (rest.is_empty() || !after.is_empty()).then(|| [general, rest].concat())
    });
    shortened.unwrap_or_else(|| reason.to_owned())
}
