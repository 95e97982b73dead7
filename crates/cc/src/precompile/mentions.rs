//! The names that a stretch of code uses, and how, as far as its tokens show.

use super::context::Block;
use super::name::{Name, precedes_use};
use crate::tokens::is_name;
use crate::word_list::is_one_of;
use foldhash::HashSet;

/// A call that is longer may have any number of arguments.
const LONGEST_CALL: usize = 400;
/// The library's namespaces. A name after another qualifier is the project's.
const NAMESPACES: &str = "std __gnu_cxx __cxxabiv1 abi";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Qualifier {
    None,
    /// None, inside a class or one of its members.
    InClass,
    Global,
    Library,
    /// A class or a namespace, which a directive or an alias may have made the library's.
    Other,
    /// Only a macro can change it: it is a member, it is being declared, or it is in a condition.
    OnlyMacro,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Call {
        arguments: u8,
        has_braces: bool,
    },
    /// A reference or a pointer, through which nothing is done here.
    Indirect,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mention {
    pub name: Name,
    pub qualifier: Qualifier,
    pub how: Use,
}

#[derive(Debug, Default)]
pub struct Mentions {
    /// Each once, in the order of the text.
    pub used: Vec<Mention>,
    /// Each with whether it is inside a class or a function, as far as this stretch shows.
    pub declared: Vec<(Name, bool)>,
    /// The declared names that may be data members.
    pub fields: Vec<Name>,
    /// It lets the library's names be used without `std::`.
    pub opens_library: bool,
}

impl Mentions {
    pub fn of(tokens: &[&[u8]]) -> Self {
        let (mut found, mut seen) = (Self::default(), HashSet::default());
        let at = |index: usize| tokens.get(index).copied().unwrap_or_default();
        let is_operated_on = |it: &&[&[u8]]| matches!(it[1], b"<<" | b">" | b"." | b"->" | b"[");
        let operands: HashSet<_> =
            tokens.windows(2).filter(is_operated_on).map(|it| it[0]).collect();
        // The open blocks, and the depth at which one of the library's began.
        let (mut blocks, mut library_block) = (Vec::new(), None);
        for (index, &token) in tokens.iter().enumerate() {
            let (before, after) = (at(index.wrapping_sub(1)), at(index + 1));
            let mut add = |word: &[u8], qualifier, how| {
                let mention = Mention { name: Name::of(word), qualifier, how };
                found.used.extend(seen.insert(mention).then_some(mention));
            };
            if let Some(implied) = implied_name([at(index.wrapping_sub(2)), before], token, after) {
                add(implied, Qualifier::Library, Use::Other);
                continue;
            }
            match token {
                b"{" => blocks.push(Block::after(&tokens[..index])),
                b"}" => {
                    blocks.pop();
                    library_block = library_block.filter(|it| *it < blocks.len());
                }
                _ if !is_name(token) => {}
                _ if is_one_of(token, NAMESPACES) => {
                    if before == b"namespace" && after == b"{" {
                        library_block = library_block.or(Some(blocks.len()));
                    } else {
                        found.opens_library |= is_in_namespace_head(&tokens[..index]);
                    }
                    add(token, Qualifier::Global, Use::Other);
                }
                _ => {
                    let how = use_of(&tokens[index + 1..], &operands);
                    let is_declared = is_declared(before, after, how);
                    let qualifier = match qualifier(&tokens[..index]) {
                        Qualifier::None if library_block.is_some() => Qualifier::Library,
                        Qualifier::None if is_declared => Qualifier::OnlyMacro,
                        Qualifier::None
                            if blocks
                                .iter()
                                .any(|it| matches!(it, Block::Class | Block::Member)) =>
                        {
                            Qualifier::InClass
                        }
                        qualifier => qualifier,
                    };
                    add(token, qualifier, how);
                    if is_declared {
                        let is_inner = blocks.last().is_some_and(|it| !it.holds_declarations());
                        found.declared.push((Name::of(token), is_inner));
                        let is_field = blocks.last().is_none_or(|it| *it == Block::Class)
                            && !matches!(after, b"(" | b")");
                        found.fields.extend(is_field.then(|| Name::of(token)));
                    }
                }
            }
        }
        found
    }
}

/// Whether the statement that `before` leaves open has the word `namespace`.
fn is_in_namespace_head(before: &[&[u8]]) -> bool {
    let mut head =
        before.iter().rev().take(12).take_while(|it| !matches!(**it, b";" | b"{" | b"}"));
    head.any(|it| *it == b"namespace")
}

/// The library's name that a piece of the language needs, or that a literal's suffix is.
fn implied_name<'a>(
    [before_that, before]: [&[u8]; 2],
    token: &'a [u8],
    after: &[u8],
) -> Option<&'a [u8]> {
    let digits = token.iter().take_while(|it| it.is_ascii_digit() || **it == b'\'').count();
    match (token, after) {
        (b"typeid", _) => Some(b"type_info"),
        (b"=", b"{") if before_that == b"auto" => Some(b"initializer_list"),
        (b":", b"{") if before_that != b"case" && before != b"default" => Some(b"initializer_list"),
        (b"new", b"(") => Some(b"bad_alloc"),
        (b"<=>", _) => Some(b"strong_ordering"),
        (b"s" | b"sv", _) if before.ends_with(b"\"") => Some(token),
        ([b'0'..=b'9', ..], _) if is_one_of(&token[digits..], "h min s ms us ns") => {
            Some(&token[digits..])
        }
        _ => None,
    }
}

fn qualifier(before: &[&[u8]]) -> Qualifier {
    let mut rest = before;
    let mut qualifier = match before {
        [.., b"." | b"->"] => return Qualifier::OnlyMacro,
        [.., b">", b"::"] => return Qualifier::Other,
        [.., b"::"] => Qualifier::Global,
        _ => return Qualifier::None,
    };
    while let [earlier @ .., outer, b"::"] = rest
        && is_name(outer)
        && !precedes_use(outer)
    {
        if is_one_of(outer, NAMESPACES) {
            return Qualifier::Library;
        }
        (rest, qualifier) = (earlier, Qualifier::Other);
    }
    qualifier
}

fn is_declared(before: &[u8], after: &[u8], how: Use) -> bool {
    match before {
        b"struct" => matches!(after, b"{" | b":"),
        b"using" => after == b"=",
        // These may as well be operators before a call.
        b"*" | b"&" | b"&&" | b">" => !matches!(how, Use::Call { .. }) && after != b"::",
        _ => is_name(before) && !precedes_use(before) && after != b"::",
    }
}

/// `rest` follows a name. `operands` are the names through which the code does something.
fn use_of(mut rest: &[&[u8]], operands: &HashSet<&[u8]>) -> Use {
    if let Some(len) = template_arguments(rest) {
        rest = &rest[len..];
    }
    match rest {
        [b"(", b")", ..] => Use::Call { arguments: 0, has_braces: false },
        [b"(", inner @ ..] => {
            let (mut depth, mut arguments, mut has_braces, mut at) = (0, 1u8, false, 0);
            while let Some(&token) = inner.get(at).filter(|_| at < LONGEST_CALL) {
                match token {
                    b")" if depth == 0 => return Use::Call { arguments, has_braces },
                    b"," if depth == 0 => arguments = arguments.saturating_add(1),
                    b"(" | b"[" | b"{" => depth += 1,
                    b")" | b"]" | b"}" => depth -= 1,
                    b"<" => at += template_arguments(&inner[at..]).map_or(0, |len| len - 1),
                    _ => {}
                }
                has_braces |= token == b"{";
                at += 1;
            }
            Use::Other
        }
        // What a function returns may be used anywhere.
        [b"&" | b"*", function, b"(", ..] if *function != b"operator" => Use::Other,
        [b"&" | b"*", variable, ..] if !operands.contains(variable) => Use::Indirect,
        _ => Use::Other,
    }
}

/// The number of tokens from a `<` at the start to its `>`, if those can be a template's arguments.
fn template_arguments(tokens: &[&[u8]]) -> Option<usize> {
    (*tokens.first()? == b"<").then_some(())?;
    let (mut angles, mut parentheses) = (0, 0);
    for (index, &token) in tokens.iter().enumerate().take(LONGEST_CALL) {
        match token {
            b"(" => parentheses += 1,
            b")" if parentheses > 0 => parentheses -= 1,
            b")" | b";" | b"{" | b"}" | b"?" => return None,
            b"<" if parentheses == 0 => angles += 1,
            b">" if parentheses == 0 => angles -= 1,
            _ => {}
        }
        if angles == 0 {
            return Some(index + 1);
        }
    }
    None
}
