//! What one file holds that can bear on the headers around it: its directives, and the names in its code.

use super::context::{Effect, Pragma, effects_of};
use super::mentions::Mentions;
use super::name::Name;
use crate::tokens::{is_name, tokens};
use bstr::ByteSlice;
use hone_base::text::without_byte_order_mark;
use std::sync::Arc;

/// Their values tell a precompiled header from its source.
const PLACE_MACROS: &str = "__INCLUDE_LEVEL__ __BASE_FILE__ __TIMESTAMP__";

const LONGEST_DECLARATION: usize = 100;

pub type Words = Vec<Box<[u8]>>;

#[derive(Debug, Default)]
pub struct Outline {
    pub items: Vec<Item>,
    /// The macro under which all of it is left out.
    pub guard: Option<Name>,
    pub minds_its_place: bool,
    pub uses_modules: bool,
    /// It may define a `static inline` variable that is initialised when the program starts.
    pub has_inline_member: bool,
}

#[derive(Debug)]
pub enum Item {
    Code(Code),
    /// `end` is the offset of the next line.
    Include {
        name: Vec<u8>,
        is_quoted: bool,
        end: usize,
    },
    Define(Box<[u8]>, Arc<Macro>),
    Undefine(Box<[u8]>),
    If(Words),
    /// `#else` has the condition 1.
    ElseIf(Words),
    Endif,
    Once,
    /// With the macro that it restores, if any.
    Pragma(Pragma, Option<Name>),
    /// It may change what any later header means. The text completes "the file …".
    Barrier(&'static str),
}

#[derive(Debug)]
pub struct Code {
    pub mentions: Mentions,
    pub tokens: usize,
    pub effects: Vec<Effect>,
}

#[derive(Debug, Default)]
pub struct Macro {
    /// Absent if it takes arguments.
    pub body: Option<Words>,
    pub effects: Vec<Effect>,
    pub mentions: Mentions,
}

impl Outline {
    pub fn of(whole: &[u8]) -> Self {
        let text = without_byte_order_mark(whole);
        let minds_its_place = PLACE_MACROS.split(' ').any(|it| text.contains_str(it));
        let mut outline = Self { minds_its_place, ..Self::default() };
        let (mut code, mut line, mut all) = (Vec::new(), Vec::new(), tokens(text).peekable());
        while all.peek().is_some() {
            line.clear();
            let mut end = whole.len();
            for token in all.by_ref() {
                if token == b"\n" {
                    end = token.as_ptr().addr() - whole.as_ptr().addr() + 1;
                    break;
                }
                line.push(token);
            }
            match &line[..] {
                [b"#", directive @ ..] => {
                    outline.add_code(&std::mem::take(&mut code));
                    outline.add_directive(directive, end);
                }
                [b"%", b":", ..] | [b"?", b"?", b"=", ..] => {
                    outline.items.push(Item::Barrier("spells a directive in an unusual way"))
                }
                _ => {
                    outline.uses_modules |= is_of_modules(&line);
                    code.extend_from_slice(&line);
                }
            }
        }
        outline.add_code(&code);
        outline.guard = guard_of(&outline.items);
        outline
    }

    fn add_code(&mut self, tokens: &[&[u8]]) {
        if tokens.is_empty() {
            return;
        }
        self.has_inline_member |= has_inline_member(tokens);
        let (mentions, effects) = (Mentions::of(tokens), effects_of(tokens, &[]));
        self.items.push(Item::Code(Code { mentions, tokens: tokens.len(), effects }));
    }

    fn add_directive(&mut self, directive: &[&[u8]], end: usize) {
        let condition = |start: &[&str], rest: &[&[u8]]| {
            let start = start.iter().map(|it| it.as_bytes());
            start.chain(rest.iter().copied()).map(Into::into).collect()
        };
        self.items.push(match directive {
            [b"if", rest @ ..] => Item::If(condition(&[], rest)),
            [b"ifdef", rest @ ..] => Item::If(condition(&["defined"], rest)),
            [b"ifndef", rest @ ..] => Item::If(condition(&["!", "defined"], rest)),
            [b"elif", rest @ ..] => Item::ElseIf(condition(&[], rest)),
            // Older languages lack these, so their conditions are not known.
            [b"elifdef" | b"elifndef", rest @ ..] => Item::ElseIf(condition(&["?"], rest)),
            [b"else", ..] => Item::ElseIf(condition(&["1"], &[])),
            [b"endif", ..] => Item::Endif,
            [b"include", rest @ ..] => match header_name(rest) {
                Some((name, is_quoted)) => Item::Include { name, is_quoted, end },
                None => Item::Barrier("includes a file that a macro names"),
            },
            [b"define", name, rest @ ..] => {
                self.has_inline_member |= has_inline_member(rest);
                Item::Define((*name).into(), Arc::new(Macro::of(name, rest)))
            }
            [b"undef", name, ..] => Item::Undefine((*name).into()),
            [b"pragma", b"once"] => Item::Once,
            [b"pragma", words @ ..] => {
                let restored = if let [b"pop_macro", _, [b'"', name @ .., b'"'], ..] = words {
                    Some(Name::of(name))
                } else {
                    None
                };
                Item::Pragma(Pragma::of(words.iter().copied()).unwrap_or(Pragma::STRONG), restored)
            }
            [] | [b"error" | b"warning" | b"line" | b"ident" | [b'0'..=b'9', ..], ..] => return,
            _ => Item::Barrier("has a directive that hone does not follow"),
        });
    }
}

impl Macro {
    /// `name` and `rest` are parts of one text.
    pub fn of(name: &[u8], rest: &[&[u8]]) -> Self {
        let touches = |it: &&[u8]| *it == b"(" && it.as_ptr() == name.as_ptr_range().end;
        if !rest.first().is_some_and(touches) {
            let body = Some(rest.iter().map(|&it| it.into()).collect());
            return Self { body, mentions: Mentions::of(rest), effects: effects_of(rest, &[]) };
        }
        let (parameters, body) = rest.split_at(rest.iter().position(|it| *it == b")").unwrap_or(0));
        let (mut mentions, effects) = (Mentions::of(body), effects_of(body, parameters));
        let parameters: Vec<_> = parameters.iter().map(|it| Name::of(it)).collect();
        mentions.used.retain(|it| !parameters.contains(&it.name));
        Self { body: None, mentions, effects }
    }
}

fn has_inline_member(tokens: &[&[u8]]) -> bool {
    let is_variable = |start: usize| {
        let mut angles = 0;
        for &token in tokens[start..].iter().take(LONGEST_DECLARATION) {
            match token {
                b"<" => angles += 1,
                b">" => angles -= 1,
                b"constexpr" | b"constinit" | b"operator" => return false,
                b"(" if angles <= 0 => return false,
                b"=" | b"{" | b";" => return true,
                _ => {}
            }
        }
        false
    };
    let is_both = |it: &[&[u8]]| {
        matches!(
            it,
            [b"static", b"inline", _]
                | [b"inline", b"static", _]
                | [b"static", b"const", b"inline"]
                | [b"inline", b"const", b"static"]
        )
    };
    tokens.windows(3).enumerate().any(|(index, it)| is_both(it) && is_variable(index))
}

fn guard_of(items: &[Item]) -> Option<Name> {
    let [Item::If(condition), inner @ .., Item::Endif] = items else { return None };
    let mut depth = 0;
    for item in inner {
        match item {
            Item::ElseIf(_) | Item::Endif if depth == 0 => return None,
            Item::If(_) => depth += 1,
            Item::Endif => depth -= 1,
            _ => {}
        }
    }
    match &condition.iter().map(|it| &**it).collect::<Vec<_>>()[..] {
        [b"!", b"defined", name] | [b"!", b"defined", b"(", name, b")"] => Some(Name::of(name)),
        _ => None,
    }
}

/// The name of a header at the start of `words`, and whether it is in quotes.
pub fn header_name<Word: AsRef<[u8]>>(words: &[Word]) -> Option<(Vec<u8>, bool)> {
    let words: Vec<_> = words.iter().map(Word::as_ref).collect();
    match &words[..] {
        [[b'"', name @ .., b'"'], ..] => Some((name.to_vec(), true)),
        [b"<", rest @ ..] => {
            let parts = &rest[..rest.iter().position(|it| *it == b">")?];
            // Two names in a row had a space between them.
            let has_space = parts.windows(2).any(|it| is_name(it[0]) && is_name(it[1]));
            (!has_space).then(|| (parts.concat(), false))
        }
        _ => None,
    }
}

fn is_of_modules(line: &[&[u8]]) -> bool {
    match line {
        [b"module", b";"] | [b"export", b"module" | b"import", ..] => true,
        [b"import" | b"module", name, .., b";"] => {
            is_name(name) || matches!(name, [b'<' | b'"' | b':', ..])
        }
        _ => false,
    }
}
