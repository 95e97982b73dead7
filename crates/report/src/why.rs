//! Puts an action's history into words.

use crate::history::Entry;
use hone_engine::command_difference;
use hone_graph::Stamp;
use std::collections::HashSet;
use std::fmt::Write;

/// How many rebuilt inputs are explained in all.
const MOST_FOLLOWED: usize = 12;

/// Explains the entry at `index`, and then the rebuilt inputs that led to it.
pub fn explain(entries: &[Entry<'_>], index: usize) -> String {
    let (mut text, mut pending, mut seen) = (String::new(), vec![(index, 0)], HashSet::new());
    while let Some((index, depth)) = pending.pop().filter(|_| seen.len() <= MOST_FOLLOWED) {
        if !seen.insert(index) {
            continue;
        }
        for line in describe(entries, index, depth == 0).lines() {
            let _ = writeln!(text, "{}{line}", "    ".repeat(depth));
        }
        let causes =
            entries[index].after.iter().rev().filter_map(|file| last_before(entries, index, file));
        pending.extend(causes.map(|cause| (cause, depth + 1)));
    }
    text
}

fn describe(entries: &[Entry<'_>], index: usize, is_subject: bool) -> String {
    let entry = &entries[index];
    let verb = match &*entry.result {
        "restored" => "was restored from the cache",
        "remote" => "was built on a remote worker",
        "remote-restored" => "was restored from the remote cache",
        "failed" => "failed to build",
        _ => "was built",
    };
    let when = if is_subject { format!(" {}", ago(entry.time)) } else { " before it".into() };
    let earlier = last_before(entries, index, &entry.outputs[0]).map(|it| &entries[it].command);
    let difference =
        earlier.and_then(|old| command_difference(old.as_bytes(), entry.command.as_bytes()));
    let mut text = list(
        &format!("{} {verb}{when}, because:", entry.outputs[0]),
        entry.reasons.iter().chain(&difference),
    );
    if !entry.misses.is_empty() {
        text += &list("It missed the cache, because:", entry.misses.iter());
    }
    if let Some(objection) = &entry.objection {
        text += &format!("It is not cached, because {objection}.\n");
    }
    text
}

fn last_before(entries: &[Entry<'_>], index: usize, file: &str) -> Option<usize> {
    entries[..index].iter().rposition(|entry| entry.outputs.iter().any(|output| output == file))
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
