//! Suggestions for misspelt names.

const MAX_EDITS: usize = 3;
const MAX_NAMED: usize = 20;

/// `", did you mean 'NAME'?"` for the nearest of `names`, or nothing if none is near.
pub fn did_you_mean<'a>(word: &[u8], names: impl IntoIterator<Item = &'a [u8]>) -> String {
    let word = String::from_utf8_lossy(word);
    let near = names
        .into_iter()
        .filter(|name| name.len().abs_diff(word.len()) <= MAX_EDITS)
        .map(String::from_utf8_lossy);
    near.map(|name| (strsim::levenshtein(&word, &name), name))
        .filter(|(edits, _)| *edits <= MAX_EDITS)
        .min_by_key(|(edits, _)| *edits)
        .map_or_else(String::new, |(_, name)| format!(", did you mean '{name}'?"))
}

/// Says that there is no `what` of this name, and which there are.
pub fn no_such<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(std::collections::BTreeSet::from_iter(known));
    let near = did_you_mean(name.as_bytes(), names.iter().map(|it| it.as_bytes()));
    let (shown, rest) = names.split_at(names.len().min(MAX_NAMED));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    match shown {
        [] => format!("there is no {what} '{name}', nor any other"),
        _ => {
            format!("there is no {what} '{name}'{near}\nhint: there are {}{more}", shown.join(", "))
        }
    }
}
