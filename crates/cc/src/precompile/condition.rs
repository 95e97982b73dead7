//! The value of the condition of an `#if`. `None` stands for one that is not known.

use super::outline::{Macro, header_name};
use crate::tokens::is_name;
use bstr::ByteSlice;
use std::sync::Arc;

/// Bounds the work on a condition, and on macros that name each other.
const MAX_STEPS: usize = 400;
/// By precedence, the weakest first. Any other operator makes the value unknown.
const OPERATORS: [&[&str]; 6] =
    [&["||"], &["&&"], &["= =", "! ="], &["<=", ">=", "<", ">"], &["+", "-"], &["*"]];

#[derive(Clone)]
pub enum Definition {
    Absent,
    Present(Arc<Macro>),
    Unknown,
}

pub trait Scope {
    fn definition(&mut self, name: &[u8]) -> Definition;
    fn has_include(&mut self, name: &[u8], is_quoted: bool) -> Option<bool>;
}

pub fn evaluate(words: &[Box<[u8]>], scope: &mut dyn Scope) -> Option<bool> {
    let mut terms = Vec::new();
    expand(words, scope, &mut terms, &mut 0)?;
    let mut rest = &terms[..];
    let value = binary(&mut rest, 0)?;
    Some(value.filter(|_| rest.is_empty())? != 0)
}

enum Term {
    Value(Option<i64>),
    Sign(Box<[u8]>),
}

fn expand(
    mut words: &[Box<[u8]>],
    scope: &mut dyn Scope,
    terms: &mut Vec<Term>,
    steps: &mut usize,
) -> Option<()> {
    while let [word, rest @ ..] = words {
        *steps += 1;
        (*steps < MAX_STEPS).then_some(())?;
        let (arguments, after) = rest.split_at(group_len(rest)?);
        words = after;
        let value = match &**word {
            b"defined" => {
                words = if arguments.is_empty() { rest.get(1..)? } else { after };
                match scope.definition(arguments.get(1).or(rest.first())?) {
                    Definition::Absent => Some(0),
                    Definition::Present(_) => Some(1),
                    Definition::Unknown => None,
                }
            }
            b"__has_include" => header_name(arguments.get(1..)?)
                .and_then(|(name, is_quoted)| scope.has_include(&name, is_quoted))
                .map(i64::from),
            b"true" => Some(1),
            b"not" | b"and" | b"or" => return None,
            [b'0'..=b'9', ..] => number(word),
            _ if is_name(word) && !arguments.is_empty() => None,
            _ if is_name(word) => match scope.definition(word) {
                Definition::Absent => Some(0),
                Definition::Present(ref it) if let Some(body) = &it.body => {
                    expand(body, scope, terms, steps)?;
                    continue;
                }
                _ => None,
            },
            _ => {
                terms.push(Term::Sign(word.clone()));
                words = rest;
                continue;
            }
        };
        terms.push(Term::Value(value));
    }
    Some(())
}

/// The length of the group in parentheses that `words` start with, or zero.
fn group_len(words: &[Box<[u8]>]) -> Option<usize> {
    if words.first().is_none_or(|it| **it != *b"(") {
        return Some(0);
    }
    let mut depth = 0;
    let is_end = |word: &[u8], depth: &mut i32| {
        *depth += i32::from(word == b"(") - i32::from(word == b")");
        *depth == 0
    };
    Some(words.iter().position(|word| is_end(word, &mut depth))? + 1)
}

fn number(word: &[u8]) -> Option<i64> {
    let digits = word.to_str().ok()?.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => i64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// Takes an operator, which may be several signs, from the start of `terms`.
fn take(terms: &mut &[Term], operator: &str) -> bool {
    let mut rest = *terms;
    for sign in operator.split(' ') {
        match rest {
            [Term::Sign(first), after @ ..] if **first == *sign.as_bytes() => rest = after,
            _ => return false,
        }
    }
    *terms = rest;
    true
}

/// The outer `None` is for a condition that cannot be read.
fn binary(terms: &mut &[Term], level: usize) -> Option<Option<i64>> {
    let Some(operators) = OPERATORS.get(level) else { return unary(terms) };
    let mut left = binary(terms, level + 1)?;
    while let Some(&operator) = operators.iter().find(|it| take(terms, it)) {
        left = apply(operator, left, binary(terms, level + 1)?);
    }
    Some(left)
}

fn unary(terms: &mut &[Term]) -> Option<Option<i64>> {
    if take(terms, "!") {
        return Some(unary(terms)?.map(|it| i64::from(it == 0)));
    } else if take(terms, "-") {
        return Some(apply("-", Some(0), unary(terms)?));
    } else if take(terms, "(") {
        return binary(terms, 0).filter(|_| take(terms, ")"));
    }
    let [Term::Value(value), rest @ ..] = *terms else { return None };
    *terms = rest;
    Some(*value)
}

fn apply(operator: &str, left: Option<i64>, right: Option<i64>) -> Option<i64> {
    let either_is = |truth: bool| [left, right].iter().flatten().any(|it| (*it != 0) == truth);
    let both = left.zip(right);
    match operator {
        "||" if either_is(true) => Some(1),
        "&&" if either_is(false) => Some(0),
        "||" | "&&" => both.map(|_| i64::from(operator == "&&")),
        "= =" => both.map(|(a, b)| i64::from(a == b)),
        "! =" => both.map(|(a, b)| i64::from(a != b)),
        "<=" => both.map(|(a, b)| i64::from(a <= b)),
        ">=" => both.map(|(a, b)| i64::from(a >= b)),
        "<" => both.map(|(a, b)| i64::from(a < b)),
        ">" => both.map(|(a, b)| i64::from(a > b)),
        "+" => left?.checked_add(right?),
        // A negative number compares differently with an unsigned one.
        "-" => left?.checked_sub(right?).filter(|it| *it >= 0),
        _ => left?.checked_mul(right?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tokens::tokens;

    struct Fixed;

    impl Scope for Fixed {
        fn definition(&mut self, name: &[u8]) -> Definition {
            let text: &[u8] = match name {
                b"SUM" => b"SUM 1 + 2",
                b"LOOP" => b"LOOP LOOP",
                b"MAYBE" => return Definition::Unknown,
                _ => return Definition::Absent,
            };
            let words: Vec<_> = tokens(text).collect();
            Definition::Present(Arc::new(Macro::of(words[0], &words[1..])))
        }

        fn has_include(&mut self, name: &[u8], _: bool) -> Option<bool> {
            Some(name == b"a/b.h")
        }
    }

    #[test]
    fn a_condition_is_known_only_if_no_unknown_part_can_change_it() {
        for (text, expected) in [
            ("defined(SUM) && !defined NONE", Some(true)),
            ("SUM * 2 == 5", Some(true)),
            ("201703L >= 0x10 && 010 != 8", Some(false)),
            ("MAYBE || SUM > 2", Some(true)),
            ("defined(MAYBE) && NONE", Some(false)),
            ("MAYBE || NONE", None),
            ("!(CALL(1, (2)))", None),
            ("__has_include(<a/b.h>) && !__has_include(\"c.h\")", Some(true)),
            ("1 ? 0 : 0", None),
            ("1 & 2", None),
            ("-1 > 0u", None),
            ("LOOP", None),
            ("", None),
        ] {
            let words: Vec<_> = tokens(text.as_bytes()).map(Into::into).collect();
            assert_eq!(evaluate(&words, &mut Fixed), expected, "{text}");
        }
    }
}
