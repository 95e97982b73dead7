//! What a module's assembly may do. Looking for the bits of a word is far quicker than decoding every function.

use super::stream;
use aho_corasick::{AhoCorasick, AhoCorasickKind};
use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq)]
pub enum Mention {
    /// It reads a file during code generation, which no plan could name.
    File,
    /// It puts text in the object, which may be the name of an operand.
    Text,
    /// Some function has assembly.
    InlineAssembly,
}

/// Gives each kind of mention once.
pub fn find(module: &[u8]) -> Vec<Mention> {
    static SEARCH: LazyLock<(AhoCorasick, Vec<Mention>)> = LazyLock::new(|| {
        let files = [".incb", ".incl"].into_iter().flat_map(in_every_case);
        let others = [
            (".asci", Mention::Text),
            (".string", Mention::Text),
            ("srcloc", Mention::InlineAssembly),
        ];
        let words = files.map(|it| (it, Mention::File)).chain(others.map(|it| (it.0.into(), it.1)));
        let (mut forms, mut meanings) = (Vec::new(), Vec::new());
        for (word, meaning) in words {
            forms.extend(stream::unabbreviated_forms(&word));
            meanings.resize(forms.len(), meaning);
        }
        let search = AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(forms);
        (search.expect("the patterns are few and short"), meanings)
    });

    let mut found = Vec::new();
    for it in SEARCH.0.find_overlapping_iter(module) {
        let meaning = SEARCH.1[it.pattern().as_usize()];
        found.extend((!found.contains(&meaning)).then_some(meaning));
    }
    found
}

/// All spellings in upper and lower case, since the assembler ignores the case of directives.
fn in_every_case(directive: &str) -> Vec<String> {
    directive.chars().skip(1).fold(vec![".".to_owned()], |starts, letter| {
        let both =
            |start: String| [letter, letter.to_ascii_uppercase()].map(|it| format!("{start}{it}"));
        starts.into_iter().flat_map(both).collect()
    })
}
