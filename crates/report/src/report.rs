//! What `hone report` makes of a record. Its JSON is this module's types as they stand.

mod causes;
mod headers;
mod links;
mod page;
mod parse_costs;
mod precompiled;
mod trace;

pub use headers::{Header, HeaderCosts};
pub use parse_costs::ParseCosts;

use crate::record::{INTERRUPTED, Record, Recorded};
use causes::Cause;
use links::Link;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

const VERSION: u32 = 1;
const MAX_SLOWEST: usize = 100;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    summary: Summary,
    actions: Vec<Placed>,
}

/// It names actions by their places in the report.
#[derive(Serialize)]
struct Summary {
    version: u32,
    directory: String,
    /// Seconds since 1970.
    time: i64,
    status: &'static str,
    jobs: Option<usize>,
    wall_ms: u64,
    /// The sum of all actions' times.
    work_ms: u64,
    /// The number of actions with each result.
    results: BTreeMap<String, usize>,
    critical_path_ms: u64,
    critical_path: Vec<usize>,
    slowest: Vec<usize>,
    /// Why actions were out of date.
    reasons: Vec<Cause>,
    misses: Vec<Cause>,
    not_cached: Vec<Cause>,
    headers: Vec<Header>,
    precompiled: Option<precompiled::HeaderSavings>,
    parse_costs: Option<ParseCosts>,
    links: Vec<Link>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Placed {
    #[serde(flatten)]
    action: Recorded<'static>,
    /// No two actions of one lane overlap.
    lane: usize,
}

impl Report {
    /// `tidy` spells the paths in a text as people know them.
    pub fn new(
        record: Record,
        directory: String,
        headers: Vec<Header>,
        parse_costs: Option<ParseCosts>,
        tidy: &dyn Fn(&str) -> String,
    ) -> Self {
        let Record { heading, mut actions, notes, ended_ms } = record;
        let mut results = BTreeMap::new();
        for action in &mut actions {
            *results.entry(action.result.to_string()).or_default() += 1;
            let texts = action.reasons.to_mut().iter_mut().chain(action.misses.to_mut());
            texts.for_each(|text| *text = tidy(text));
        }
        let status = match ended_ms {
            None => "unfinished",
            _ if results.contains_key("failed") => "failed",
            _ if results.contains_key(INTERRUPTED) => INTERRUPTED,
            _ => "succeeded",
        };
        let (critical_path_ms, critical_path) = critical_path(&actions);
        let mut slowest: Vec<_> = (0..actions.len()).collect();
        slowest.sort_by_key(|&place| Reverse(actions[place].ms));
        slowest.truncate(MAX_SLOWEST);
        let ends = actions.iter().map(|action| action.start_ms + action.ms);
        let summary = Summary {
            version: VERSION,
            directory,
            time: heading.time,
            status,
            jobs: heading.jobs,
            wall_ms: ends.chain(ended_ms).max().unwrap_or(0),
            work_ms: actions.iter().map(|action| action.ms).sum(),
            results,
            critical_path_ms,
            critical_path,
            slowest,
            reasons: causes::gather(&actions, |it| it.reasons.iter().map(String::as_str).collect()),
            misses: causes::gather(&actions, causes::of_miss),
            not_cached: causes::gather(&actions, causes::of_refusal),
            headers,
            precompiled: precompiled::gather(&actions),
            parse_costs,
            links: links::gather(&actions),
            notes,
        };
        let lanes = lanes(&actions);
        let actions = actions.into_iter().zip(lanes).map(|(action, lane)| Placed { action, lane });
        Self { summary, actions: actions.collect() }
    }

    /// A summary.
    pub fn lines(&self) -> Vec<String> {
        let Summary { results, wall_ms, critical_path_ms, .. } = &self.summary;
        let counts: Vec<_> =
            results.iter().map(|(word, count)| format!("{count} {word}")).collect();
        let [wall, path] = [wall_ms, critical_path_ms].map(|&ms| ms as f64 / 1000.0);
        let counts = counts.join(", ");
        let first =
            format!("the last build took {wall:.1} s, and its critical path {path:.1} s: {counts}");
        [first].into_iter().chain(self.summary.precompiled.as_ref().map(|it| it.line())).collect()
    }
}

impl Recorded<'_> {
    fn title(&self) -> &str {
        self.description.as_ref().unwrap_or(&self.output)
    }

    fn was_executed(&self) -> bool {
        matches!(&*self.result, "ran" | "remote")
    }
}

/// The longest chain of actions that each had to wait for the one before, and its time.
fn critical_path(actions: &[Recorded<'_>]) -> (u64, Vec<usize>) {
    let mut lengths = Vec::with_capacity(actions.len());
    for action in actions {
        lengths.push(action.ms + action.after.map_or(0, |before| lengths[before as usize]));
    }
    let last = (0..actions.len()).max_by_key(|&place| lengths[place]);
    let before = |&place: &usize| actions[place].after.map(|it| it as usize);
    let mut path: Vec<_> = std::iter::successors(last, before).collect();
    path.reverse();
    (last.map_or(0, |place| lengths[place]), path)
}

/// Gives each action the first lane that is free when it starts.
fn lanes(actions: &[Recorded<'_>]) -> Vec<usize> {
    let mut order: Vec<_> = (0..actions.len()).collect();
    order.sort_by_key(|&place| (actions[place].start_ms, actions[place].ms));
    let (mut lanes, mut busy, mut free) =
        (vec![0; actions.len()], BinaryHeap::new(), BinaryHeap::new());
    for place in order {
        let Recorded { start_ms, ms, .. } = actions[place];
        while let Some(&Reverse((end_ms, lane))) = busy.peek()
            && end_ms <= start_ms
        {
            busy.pop();
            free.push(Reverse(lane));
        }
        lanes[place] = free.pop().map_or(busy.len(), |Reverse(lane)| lane);
        busy.push(Reverse((start_ms + ms, lanes[place])));
    }
    lanes
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn lanes_never_overlap_and_are_as_few_as_can_be(spans in prop::collection::vec((0..50u64, 1..20u64), 1..60)) {
            let action = |&(start_ms, ms)| Recorded { start_ms, ms, ..Recorded::default() };
            let lanes = lanes(&spans.iter().map(action).collect::<Vec<_>>());
            let mut most = 0;
            for time in 0..70 {
                let busy = spans.iter().zip(&lanes).filter(|((start, ms), _)| (*start..start + ms).contains(&time));
                let mut busy: Vec<_> = busy.map(|(_, lane)| lane).collect();
                busy.sort();
                prop_assert!(busy.windows(2).all(|pair| pair[0] != pair[1]));
                most = most.max(busy.len());
            }
            prop_assert_eq!(lanes.iter().max(), Some(&(most - 1)));
        }
    }
}
