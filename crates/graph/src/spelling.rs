//! Suggestions for misspelt names.

const MOST_EDITS: usize = 3;

/// `", did you mean 'NAME'?"` for the nearest of `names`, or nothing if none is near.
pub fn did_you_mean<'a>(word: &[u8], names: impl IntoIterator<Item = &'a [u8]>) -> String {
    let word = String::from_utf8_lossy(word);
    let near = names
        .into_iter()
        .filter(|name| name.len().abs_diff(word.len()) <= MOST_EDITS)
        .map(String::from_utf8_lossy);
    near.map(|name| (strsim::levenshtein(&word, &name), name))
        .filter(|(edits, _)| *edits <= MOST_EDITS)
        .min_by_key(|(edits, _)| *edits)
        .map_or_else(String::new, |(_, name)| format!(", did you mean '{name}'?"))
}
