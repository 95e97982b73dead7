//! Puts an action's history into words.

use crate::history::Entry;
use hone_base::Stamp;
use hone_executor::command_difference;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::fmt::Write;

/// How many rebuilt inputs are explained in all.
const MAX_FOLLOWED: usize = 12;

/// Explains the entry at `index`, and then the rebuilt inputs that led to it.
pub fn explain(entries: &[Entry<'_>], index: usize) -> String {
    let mut text = String::new();
    for (index, depth) in trail(entries, index) {
        for line in describe(entries, index, depth == 0).lines() {
            let _ = writeln!(text, "{}{line}", "    ".repeat(depth));
        }
    }
    text
}

/// The same, with the rebuilt inputs under `after`.
pub fn explain_as_json(entries: &[Entry<'_>], index: usize) -> Value {
    let object = |(index, _): (usize, usize)| {
        let Entry { outputs, time, result, misses, uncacheable, command, .. } = &entries[index];
        json!({
            "outputs": outputs, "time": time, "result": result, "reasons": reasons(entries, index),
            "misses": misses, "not_cached": uncacheable, "command": command,
        })
    };
    let mut subject = object((index, 0));
    subject["after"] = trail(entries, index).into_iter().skip(1).map(object).collect();
    subject
}

/// The entry and those that led to it, each with how far back it is.
fn trail(entries: &[Entry<'_>], index: usize) -> Vec<(usize, usize)> {
    let (mut trail, mut pending, mut seen) = (Vec::new(), vec![(index, 0)], HashSet::new());
    while let Some((index, depth)) = pending.pop().filter(|_| seen.len() <= MAX_FOLLOWED) {
        if !seen.insert(index) {
            continue;
        }
        trail.push((index, depth));
        let causes =
            entries[index].after.iter().rev().filter_map(|file| last_before(entries, index, file));
        pending.extend(causes.map(|cause| (cause, depth + 1)));
    }
    trail
}

fn reasons(entries: &[Entry<'_>], index: usize) -> Vec<String> {
    let entry = &entries[index];
    if entry.is_observed {
        return entry.reasons.to_vec();
    }
    let earlier = last_before(entries, index, &entry.outputs[0]).map(|it| &entries[it].command);
    let difference =
        earlier.and_then(|old| command_difference(old.as_bytes(), entry.command.as_bytes()));
    entry.reasons.iter().cloned().chain(difference).collect()
}

fn describe(entries: &[Entry<'_>], index: usize, is_subject: bool) -> String {
    let entry = &entries[index];
    let verb = match &*entry.result {
        "ran" if entry.is_observed => "ran",
        "failed" if entry.is_observed => "ran and failed",
        "restored" => "was restored from the cache",
        "remote" => "was built on a remote worker",
        "remote-restored" => "was restored from the remote cache",
        "failed" => "failed to build",
        _ => "was built",
    };
    let when = if is_subject { format!(" {}", ago(entry.time)) } else { " before it".into() };
    let heading = format!("{} {verb}{when}, because:", entry.outputs[0]);
    let mut text = list(&heading, reasons(entries, index).iter());
    if !entry.misses.is_empty() {
        text += &list("It missed the cache, because:", entry.misses.iter());
    }
    if let Some(uncacheable) = &entry.uncacheable {
        text += &format!("It is not cached, because {uncacheable}.\n");
    }
    text
}

fn last_before(entries: &[Entry<'_>], index: usize, file: &str) -> Option<usize> {
    entries[..index]
        .iter()
        .rposition(|entry| !entry.is_observed && entry.outputs.iter().any(|output| output == file))
}

fn list<'a>(heading: &str, items: impl Iterator<Item = &'a String>) -> String {
    items.fold(format!("{heading}\n"), |text, item| format!("{text}  - {item}\n"))
}

fn ago(time: i64) -> String {
    let seconds = Stamp::now() / 1_000_000_000 - time;
    let units = [(86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds")];
    let unit = units.iter().find(|(length, _)| seconds >= 2 * length);
    unit.map_or("just now".into(), |(length, name)| format!("{} {name} ago", seconds / length))
}
