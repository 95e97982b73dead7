//! The blocks and pragmas that are open at a place in a source, also by way of macros.

use super::name::Name;
use crate::named_variables::is_in_name;
use crate::tokens::is_name;
use crate::word_list::is_one_of;
use bstr::ByteSlice;
use foldhash::HashMap;
use std::rc::Rc;

/// Pragmas that leave the meaning of later text alone.
const HARMLESS_PRAGMAS: &str = "diagnostic system_header message warning region endregion mark \
    comment unroll nounroll loop ivdep omp push_macro pop_macro deprecated";
/// The head of a block is looked at only so far back.
const LONGEST_HEAD: usize = 200;
/// Bounds what one macro can stand for, and how deeply macros can nest.
const MAX_EFFECTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Block {
    Namespace,
    ExternC,
    ExternCxx,
    Class,
    /// The body of a member that is defined outside its class.
    Member,
    Other,
}

impl Block {
    /// `before` leads up to its `{`.
    pub fn after(before: &[&[u8]]) -> Self {
        let is_in_head = |it: &&&[u8]| !matches!(**it, b";" | b"{" | b"}");
        let head = &before[before.len()
            - before.iter().rev().take(LONGEST_HEAD).take_while(is_in_head).count()..];
        let has = |word: &str| head.contains(&word.as_bytes());
        match (head, head.iter().position(|it| *it == b"(").map(|it| &head[..it])) {
            ([.., b"extern", b"\"C\""], _) => Self::ExternC,
            ([.., b"extern", [b'"', ..]], _) => Self::ExternCxx,
            _ if has("namespace") => Self::Namespace,
            (
                _,
                Some(
                    [.., b"::", _]
                    | [.., b"::", b"~" | b"operator", _]
                    | [.., b"::", b"operator", _, _],
                ),
            ) => Self::Member,
            (_, None) if has("class") || has("struct") || has("union") => Self::Class,
            _ => Self::Other,
        }
    }

    pub fn holds_declarations(self) -> bool {
        matches!(self, Self::Namespace | Self::ExternC | Self::ExternCxx)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pragma {
    /// By how much it deepens the stack of some state.
    pushes: i32,
    /// It may change what later text means.
    is_strong: bool,
    /// Whether it turns a warning on, if it is about warnings.
    raises_warning: Option<bool>,
}

impl Pragma {
    /// `None` if `words` are only what a macro passes on.
    pub fn of<'a>(words: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let names = words.flat_map(|it| it.split(|byte| !is_in_name(*byte)));
        let names: Vec<_> =
            names.filter(|it| is_name(it) && *it != b"clang" && !is_shouted(it)).collect();
        let has = |start: &str| names.iter().take(3).any(|it| it.starts_with_str(start));
        let is_diagnostic = *names.first()? == b"diagnostic";
        Some(Self {
            pushes: i32::from(has("push")) - i32::from(has("pop") && !has("push")),
            is_strong: !is_one_of(names[0], HARMLESS_PRAGMAS),
            raises_warning: is_diagnostic.then(|| has("error") || has("warning")),
        })
    }

    /// For one that hone cannot read.
    pub const STRONG: Self = Self { pushes: 0, is_strong: true, raises_warning: None };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Open(Block),
    Close,
    Pragma(Pragma),
    /// A name that is written like a macro's.
    Macro(Name),
}

/// Of a stretch of code, or of the body of a macro that has these `parameters`.
pub fn effects_of(tokens: &[&[u8]], parameters: &[&[u8]]) -> Vec<Effect> {
    let mut effects = Vec::new();
    for (index, &token) in tokens.iter().enumerate() {
        let is_pragma = token == b"_Pragma" || (is_shouted(token) && token.contains_str("PRAGMA"));
        match (token, &tokens[index + 1..]) {
            (b"{", _) => add(&mut effects, Effect::Open(Block::after(&tokens[..index]))),
            (b"}", _) => add(&mut effects, Effect::Close),
            (_, [b"(", rest @ ..]) if is_pragma => {
                let words = rest.iter().copied().take_while(|it| *it != b")").take(LONGEST_HEAD);
                effects.extend(
                    Pragma::of(words.filter(|it| !parameters.contains(it))).map(Effect::Pragma),
                );
            }
            _ => {}
        }
        effects.extend(is_shouted(token).then(|| Effect::Macro(Name::of(token))));
    }
    effects
}

fn add(effects: &mut Vec<Effect>, effect: Effect) {
    match (effects.last(), effect) {
        (Some(Effect::Open(_)), Effect::Close) => drop(effects.pop()),
        _ => effects.push(effect),
    }
}

fn is_shouted(word: &[u8]) -> bool {
    word.len() > 2 && !word.iter().any(u8::is_ascii_lowercase) && is_name(word)
}

#[derive(Default)]
pub struct Context {
    blocks: Vec<Block>,
    /// The depth of all stacks of pragmas, and of those of strong ones.
    pushed: i32,
    strongly_pushed: i32,
    /// A strong pragma holds that nothing will undo.
    is_changed_for_good: bool,
    /// Whether any pragma has turned a warning on, if there has been one about warnings.
    pub raises_warning: Option<bool>,
    /// Those of each macro that has any, and the same with the macros among them replaced.
    effects: HashMap<Name, Rc<[Effect]>>,
    expanded: HashMap<Name, Rc<[Effect]>>,
}

impl Context {
    /// Of the definitions that may hold, one that does something counts.
    pub fn define(&mut self, name: Name, effects: &[Effect], is_sure: bool) {
        self.expanded.remove(&name);
        if !effects.is_empty() {
            self.effects.insert(name, effects.into());
        } else if is_sure {
            self.effects.remove(&name);
        }
    }

    pub fn apply(&mut self, effects: &[Effect]) {
        for &effect in effects {
            match effect {
                Effect::Open(block) => self.blocks.push(block),
                Effect::Close => drop(self.blocks.pop()),
                Effect::Macro(name) => self.expand(name, 0).iter().for_each(|it| self.apply(it)),
                Effect::Pragma(pragma) => {
                    self.pushed += pragma.pushes;
                    self.strongly_pushed += if pragma.is_strong { pragma.pushes } else { 0 };
                    self.is_changed_for_good |=
                        pragma.is_strong && pragma.pushes == 0 && self.strongly_pushed <= 0;
                    self.raises_warning = self.raises_warning.max(pragma.raises_warning);
                }
            }
        }
    }

    fn expand(&mut self, name: Name, depth: usize) -> Option<Rc<[Effect]>> {
        let own = self.effects.get(&name).filter(|_| depth < MAX_EFFECTS)?.clone();
        if !self.expanded.contains_key(&name) {
            // A macro is not expanded within itself.
            self.expanded.insert(name, Rc::default());
            let mut all = Vec::new();
            for &effect in &*own {
                match effect {
                    Effect::Macro(inner) => self
                        .expand(inner, depth + 1)
                        .iter()
                        .flat_map(|it| &**it)
                        .for_each(|it| add(&mut all, *it)),
                    other => add(&mut all, other),
                }
            }
            let all =
                if all.len() < MAX_EFFECTS { all } else { vec![Effect::Pragma(Pragma::STRONG)] };
            self.expanded.insert(name, all.into());
        }
        self.expanded.get(&name).cloned()
    }

    /// Why a standard header of this name would mean something else here. It completes "the file …".
    pub fn objection_to(&self, header: &[u8]) -> Option<&'static str> {
        let fits = |block: &Block| {
            *block == Block::ExternCxx || (*block == Block::ExternC && header.ends_with(b".h"))
        };
        if !self.blocks.iter().all(fits) {
            return Some("includes a standard header inside a block");
        }
        (self.is_changed_for_good || self.strongly_pushed != 0)
            .then_some("includes a standard header under a pragma")
    }

    /// Whether a precompiled header can end here. Compilers keep the state of few pragmas in one.
    pub fn is_at_rest(&self) -> bool {
        self.blocks.is_empty()
            && self.pushed == 0
            && self.strongly_pushed == 0
            && !self.is_changed_for_good
    }
}
