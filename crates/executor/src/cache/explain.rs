//! Why the store could not give a result.

use super::matcher::MAX_REASONS;
use crate::Task;
use crate::key::CacheKey;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_store::Description;

#[derive(Default)]
pub struct Miss {
    pub reasons: Vec<String>,
    /// The store has a result that differs in nothing but the checkout or the build directory.
    pub is_by_place: bool,
}

impl Miss {
    pub fn because(reason: String) -> Self {
        Self { reasons: vec![reason], is_by_place: false }
    }

    pub(super) fn by_place() -> Self {
        let reason = "only its place differs: the store has this result from another checkout or build \
            directory, but it may depend on the path of the build directory or the checkout";
        Self { is_by_place: true, ..Self::because(reason.into()) }
    }
}

/// The task's first output, as any checkout would name it.
pub fn name_of(task: &Task) -> Vec<u8> {
    match task.observed() {
        Some(observed) => observed.name.clone().into_bytes(),
        None => task.policy().places.anonymize(&task.files.outputs[0]).into_owned(),
    }
}

pub(super) fn new_key(latest: Option<Description>, key: &CacheKey) -> Vec<String> {
    let Some(latest) = latest else {
        return vec!["the store has no result for this output".into()];
    };
    let before: HashMap<_, _> = latest.inputs.iter().map(|(name, hash)| (name, hash)).collect();
    let mut reasons = Vec::from_iter(command_difference(&latest.command, &key.description.command));
    for ((name, hash), (input, _)) in key.description.inputs.iter().zip(&key.inputs) {
        if reasons.len() < MAX_REASONS && before.get(name).is_some_and(|old| *old != hash) {
            reasons.push(format!("the content of {} changed", input.name.as_bstr()));
        }
    }
    match reasons[..] {
        [] if latest.inputs != key.description.inputs => vec!["it declares other inputs".into()],
        [] => vec!["its result has left the store".into()],
        _ => reasons,
    }
}

/// For an observed command that has no entry under its key.
pub(super) fn never_kept(latest: Option<Description>, key: &CacheKey) -> String {
    match latest.map(|it| command_difference(&it.command, &key.description.command)) {
        None => "it has not run before".into(),
        Some(None) => "its last run was not kept".into(),
        Some(Some(difference)) => difference,
    }
}

/// The words that a command has gained and lost. `None` if it is the same.
pub fn command_difference(old: &[u8], new: &[u8]) -> Option<String> {
    const MAX_WORDS: usize = 12;
    let only_in = |verb: &str, one: &[u8], other: &[u8]| {
        let is_gap = |c: char| c.is_whitespace() || c == '\0';
        let other: HashSet<_> = other.fields_with(is_gap).collect();
        let words: Vec<_> = one.fields_with(is_gap).filter(|word| !other.contains(word)).collect();
        let more = if words.len() > MAX_WORDS { " …" } else { "" };
        let shown = words[..words.len().min(MAX_WORDS)].join(&b' ');
        (!words.is_empty()).then(|| format!("{verb} {}{more}", shown.as_bstr()))
    };
    let changes: Vec<_> =
        [only_in("gained", new, old), only_in("lost", old, new)].into_iter().flatten().collect();
    (old != new).then(|| match changes[..] {
        [] => "the command has the same words in another order or number".into(),
        _ => format!("the command {}", changes.join(" and ")),
    })
}
