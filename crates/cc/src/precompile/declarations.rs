//! What the library declares in its namespaces, from its preprocessed tokens.

use super::name::Name;
use crate::tokens::is_name;
use crate::word_list::is_one_of;
use serde::{Deserialize, Serialize};

/// Each is followed by a group that declares nothing.
const DECORATIONS: &str = "__attribute__ __asm__ __asm asm noexcept throw decltype __typeof__ \
    typeof __typeof alignas requires explicit static_assert";
const CLASS_KEYS: &str = "class struct union enum";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Entity {
    /// The definition of a class or an enumeration.
    Class,
    /// Of a class template. One that has no other definition is defined by these.
    Specialization,
    /// A name for these types, or for types that are made of them.
    Alias(Vec<Name>),
    /// A using-declaration, which may bring in any functions.
    Using,
    Function(Signature),
    Other,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// The tokens of its parameters, less their names.
    pub words: Vec<Name>,
    pub arguments: std::ops::RangeInclusive<u8>,
}

pub struct Declaration {
    pub name: Name,
    pub is_global: bool,
    pub entity: Entity,
    /// The index of the first token of its statement.
    pub position: usize,
}

pub fn parse(tokens: &[&[u8]]) -> Vec<Declaration> {
    let mut found = Vec::new();
    // For each open block, whether it is a named namespace.
    let (mut blocks, mut at) = (Vec::<bool>::new(), 0);
    while at < tokens.len() {
        let (position, is_global) = (at, !blocks.contains(&true));
        let mut add = |word: &[u8], entity| {
            found.push(Declaration { name: Name::of(word), is_global, entity, position })
        };
        if tokens[at] == b"}" {
            blocks.pop();
            at += 1;
            continue;
        }
        let statement = statement(tokens, &mut at);
        let words: Vec<_> = statement.iter().map(|it| it[0]).collect();
        match &words[..] {
            [b"namespace", names @ .., b"{"] | [b"inline", b"namespace", names @ .., b"{"] => {
                names.iter().filter(|it| is_name(it)).for_each(|it| add(it, Entity::Other));
                blocks.push(true);
            }
            [b"extern", [b'"', ..], b"{"] => blocks.push(false),
            [b"using", b"namespace", ..] | [b"extern", b"template", ..] => {}
            [b"template", second, ..] if *second != b"<" => {}
            [b"using", .., b"::", name, b";"] if !words.contains(&&b"="[..]) => {
                add(name, Entity::Using)
            }
            _ => declare(&statement, &words, &mut add),
        }
    }
    found
}

/// The next statement, with each group in brackets as one element, and without decorations. It ends
/// after the `{` of a block of declarations.
fn statement<'a>(tokens: &'a [&'a [u8]], at: &mut usize) -> Vec<&'a [&'a [u8]]> {
    let mut parts: Vec<&[&[u8]]> = Vec::new();
    while let Some(&token) = tokens.get(*at).filter(|it| **it != b"}") {
        let before = parts.last().map_or(&b""[..], |it| it[0]);
        let has = |word: &str| parts.iter().any(|it| it[0] == word.as_bytes());
        let opens_block = token == b"{" && (has("namespace") || before.starts_with(b"\""));
        let len = match token {
            b"{" if opens_block => 1,
            b"(" | b"[" | b"{" => group_len(&tokens[*at..]),
            b"<" if is_name(before) && before != b"operator" => angle_len(&tokens[*at..]),
            _ => 1,
        };
        let ends_function = token == b"{" && has("(") && (!has("=") || has("operator"));
        let part = &tokens[*at..*at + len];
        *at += len;
        if token == b"(" && is_one_of(before, DECORATIONS) {
            parts.pop();
        } else if !matches!(part, [b"[", b"[", ..]) {
            parts.push(part);
        }
        if token == b";" || opens_block || ends_function {
            break;
        }
    }
    parts
}

fn declare(parts: &[&[&[u8]]], words: &[&[u8]], add: &mut dyn FnMut(&[u8], Entity)) {
    let is_alias = words.iter().any(|it| matches!(*it, b"typedef" | b"using"));
    let names = || words.iter().filter(|it| is_name(it)).map(|it| Name::of(it)).collect();
    let other = || if is_alias { Entity::Alias(names()) } else { Entity::Other };
    for (index, &word) in words.iter().enumerate() {
        let at = |index: usize| words.get(index).copied().unwrap_or_default();
        let (before, after) = (at(index.wrapping_sub(1)), at(index + 1));
        match (word, parts[index]) {
            (b"operator", _) => {
                let suffix = parts.get(index + 2).filter(|_| after == b"\"\"");
                return suffix.into_iter().for_each(|it| add(it[0], Entity::Other));
            }
            (b"=", _) => return,
            (b"(", [_, b"*", name, b")"]) => return add(name, other()),
            (b"{", body) if words.contains(&&b"enum"[..]) && !words.contains(&&b"class"[..]) => {
                let starts = body.windows(2).filter(|it| matches!(it[0], b"{" | b","));
                starts.filter(|it| is_name(it[1])).for_each(|it| add(it[1], Entity::Other));
            }
            _ if !is_name(word) || before == b"::" || is_one_of(word, CLASS_KEYS) => {}
            _ if is_one_of(before, CLASS_KEYS) => match after {
                b"{" | b":" | b"final" => add(word, Entity::Class),
                b"<" if words.contains(&&b"{"[..]) => add(word, Entity::Specialization),
                b";" => add(word, Entity::Other),
                _ => {}
            },
            _ if after == b"(" && !matches!(parts[index + 1], [_, b"*", _, b")"]) => {
                let function = Entity::Function(signature(parts[index + 1]));
                return add(word, if is_alias { other() } else { function });
            }
            _ if matches!(after, b";" | b"=" | b"[" | b",")
                && !words[..index].contains(&&b":"[..]) =>
            {
                add(word, other())
            }
            _ if after == b"{" && !words.iter().any(|it| is_one_of(it, CLASS_KEYS)) => {
                add(word, other())
            }
            _ => {}
        }
    }
}

fn signature(group: &[&[u8]]) -> Signature {
    let inner = group.get(1..group.len() - 1).unwrap_or_default();
    let (mut count, mut defaults, mut is_open, mut at) = (1u8, 0, false, 0);
    while let Some(&token) = inner.get(at) {
        count = count.saturating_add(u8::from(token == b","));
        defaults += u8::from(token == b"=");
        is_open |= token == b"...";
        at += match token {
            b"(" | b"[" | b"{" => group_len(&inner[at..]),
            b"<" => angle_len(&inner[at..]),
            _ => 1,
        };
    }
    count -= u8::from(matches!(inner, [] | [b"void"]));
    let ends_parameter = |index: usize| matches!(inner.get(index + 1), None | Some(&(b"," | b"=")));
    let kept = inner
        .iter()
        .enumerate()
        .filter(|(index, it)| !(it.starts_with(b"__") && ends_parameter(*index)));
    let least = count.saturating_sub(defaults + u8::from(is_open));
    Signature {
        words: kept.map(|(_, it)| Name::of(it)).collect(),
        arguments: least..=if is_open { u8::MAX } else { count },
    }
}

/// The length of the group that the first token opens.
fn group_len(tokens: &[&[u8]]) -> usize {
    let mut depth = 0;
    let is_end = |token: &&[u8]| {
        depth += i32::from(matches!(*token, b"(" | b"[" | b"{"));
        depth -= i32::from(matches!(*token, b")" | b"]" | b"}"));
        depth == 0
    };
    tokens.iter().position(is_end).map_or(tokens.len(), |end| end + 1)
}

/// As [`group_len`] for `<`, or 1 if that is a comparison.
fn angle_len(tokens: &[&[u8]]) -> usize {
    let (mut depth, mut at) = (0, 0);
    while let Some(&token) = tokens.get(at).filter(|it| !matches!(**it, b";" | b"}" | b")")) {
        depth += i32::from(token == b"<") - i32::from(token == b">");
        at += if matches!(token, b"(" | b"[" | b"{") { group_len(&tokens[at..]) } else { 1 };
        if depth == 0 {
            return at;
        }
    }
    1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tokens::tokens;

    #[test]
    fn each_kind_of_declaration_is_found_and_no_member_is() {
        let text = r#"extern "C" { extern int abs (int __x) noexcept (true) __attribute__ ((__const__));
            typedef struct { int quot; } div_t; typedef int (*compare) (int); enum { A = 1, B }; }
            namespace std __attribute__ ((v)) { using ::abs; template<typename T> class list;
            template<typename T, bool = true> class vector : public base<T> { void member(); };
            template<> struct hash<int> { }; typedef vector<char> text; enum class errc { c };
            template<typename T> [[nodiscard]] typename pick<T>::type min(T __a, T __b, pair<T, T> = 0) { return __a; }
            template<typename T> void vector<T>::member() { } inline bool operator==(text, text) { return 1; }
            inline constexpr int npos { 1 }; template<typename T> using ref = list<T>; }"#;
        let words: Vec<_> = tokens(text.as_bytes()).filter(|it| *it != b"\n").collect();
        let describe = |it: Declaration| {
            let word = words.iter().find(|word| Name::of(word) == it.name).unwrap();
            let kind = match it.entity {
                Entity::Class => " class".into(),
                Entity::Alias(_) => " alias".into(),
                Entity::Using => " using".into(),
                Entity::Function(it) => format!(" {:?}", it.arguments),
                Entity::Specialization => " special".into(),
                Entity::Other => String::new(),
            };
            format!("{}{}{kind}", if it.is_global { "::" } else { "" }, word.escape_ascii())
        };
        assert_eq!(
            parse(&words).into_iter().map(describe).collect::<Vec<_>>().join(", "),
            "::abs 1..=1, ::div_t alias, ::compare alias, ::A, ::B, ::std, abs using, list, vector class, \
             hash special, text alias, errc class, min 2..=3, npos, ref alias"
        );
    }
}
