//! Which headers and templates take Clang longest, from its own traces of some compiles.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

const MAX_ROWS: usize = 100;

#[derive(Default, Serialize)]
pub struct ParseCosts {
    /// The sources that were timed.
    sources: Vec<String>,
    headers: Vec<Cost>,
    templates: Vec<Cost>,
}

#[derive(Clone, Default, Serialize)]
struct Cost {
    name: String,
    /// With all that it includes or instantiates.
    ms: u64,
    #[serde(skip)]
    microseconds: u64,
    count: u32,
    /// The files from a source to the header, or to the one that has the template.
    chain: Vec<String>,
}

#[derive(Deserialize)]
struct Trace {
    #[serde(rename = "traceEvents")]
    events: Vec<TraceEvent>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TraceEvent {
    name: String,
    ph: String,
    ts: u64,
    dur: u64,
    args: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    detail: String,
    file: String,
}

impl ParseCosts {
    /// Each trace comes with its source. `identify` gives one name to all spellings of a file.
    pub fn of(
        traces: impl Iterator<Item = (String, Vec<u8>)>,
        identify: &dyn Fn(&str) -> String,
    ) -> Option<Self> {
        let (mut sources, mut headers, mut templates) =
            (Vec::new(), HashMap::default(), HashMap::default());
        for (source, text) in traces {
            let Ok(Trace { events }) = serde_json::from_slice(&text) else { continue };
            let (events, source) = (in_order(events), identify(&source));
            let mut chains = HashMap::default();
            for (event, outer) in nested(events.iter().filter(|it| it.name == "Source")) {
                let files = outer.iter().chain([&event]).map(|it| identify(&it.args.detail));
                let chain: Vec<_> = [source.clone()].into_iter().chain(files).collect();
                add(&mut headers, identify(&event.args.detail), event.dur, &chain);
                chains.entry(&event.args.detail).or_insert(chain);
            }
            for (event, outer) in
                nested(events.iter().filter(|it| it.name.starts_with("Instantiate")))
            {
                let name = without_arguments(&event.args.detail);
                // A template that instantiates itself has that time already.
                if !outer.iter().any(|it| without_arguments(&it.args.detail) == name) {
                    add(
                        &mut templates,
                        name,
                        event.dur,
                        chains.get(&event.args.file).map_or(&[], Vec::as_slice),
                    );
                }
            }
            sources.push(source);
        }
        (!sources.is_empty()).then(|| Self {
            sources,
            headers: ranked(headers),
            templates: ranked(templates),
        })
    }
}

/// Clang writes the span of a header as two events, one right after the other.
fn in_order(events: Vec<TraceEvent>) -> Vec<TraceEvent> {
    let mut spans: Vec<TraceEvent> = Vec::new();
    for event in events {
        match (&*event.ph, spans.last_mut()) {
            ("e", Some(begun)) => begun.dur = event.ts.saturating_sub(begun.ts),
            _ => spans.push(event),
        }
    }
    spans.sort_by_key(|it| (it.ts, Reverse(it.dur)));
    spans
}

/// Each event with those that enclose it.
fn nested<'a>(
    events: impl Iterator<Item = &'a TraceEvent>,
) -> impl Iterator<Item = (&'a TraceEvent, Vec<&'a TraceEvent>)> {
    events.scan(Vec::<&TraceEvent>::new(), |open, event| {
        open.retain(|it| it.ts + it.dur > event.ts);
        let outer = open.clone();
        open.push(event);
        Some((event, outer))
    })
}

fn add(costs: &mut HashMap<String, Cost>, name: String, microseconds: u64, chain: &[String]) {
    let cost = costs.entry(name).or_default();
    (cost.microseconds, cost.count) = (cost.microseconds + microseconds, cost.count + 1);
    if cost.chain.is_empty() {
        cost.chain = chain.into();
    }
}

fn ranked(costs: HashMap<String, Cost>) -> Vec<Cost> {
    let named = |(name, cost): (String, Cost)| Cost { name, ms: cost.microseconds / 1000, ..cost };
    let mut costs: Vec<_> = costs.into_iter().map(named).collect();
    costs.sort_by_cached_key(|it| (Reverse(it.microseconds), it.name.clone()));
    costs.truncate(MAX_ROWS);
    costs
}

/// `a<b>::c<d>` becomes `a::c`.
fn without_arguments(name: &str) -> String {
    let (mut kept, mut depth) = (String::new(), 0usize);
    for character in name.chars() {
        let is_operator =
            depth == 0 && kept.trim_end_matches(['<', '>', '=', '-']).ends_with("operator");
        match character {
            '<' if !is_operator => depth += 1,
            '>' if !is_operator => depth = depth.saturating_sub(1),
            _ => kept.extend((depth == 0).then_some(character)),
        }
        // In `operator<<<T>`, the third sign starts the arguments.
        if kept.ends_with("<<<") {
            (_, depth) = (kept.pop(), 1);
        }
    }
    kept
}
