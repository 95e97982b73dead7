//! Goes through a source and its headers in the compiler's order, without expanding anything.
//!
//! A branch whose condition is not known may be taken: its code counts against moving a header, and its
//! includes do not count as made.

use super::condition::{self, Definition, Scope};
use super::context::{Context, Effect};
use super::library::{BUILT_IN, FileIndex};
use super::mentions::Mentions;
use super::name::Name;
use super::outline::{Item, Macro, Outline};
use super::search::{Found, Header, Search};
use super::visibility::Visibility;
use crate::tokens::is_name;
use crate::word_list::{is_one_of, starts_with_any};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{Digest, path};
use std::rc::Rc;
use std::sync::Arc;

/// As many as compilers allow.
const MAX_DEPTH: usize = 200;
/// Ends a walk through headers that include each other without guards.
const MAX_ITEMS: usize = 2_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    No,
    Maybe,
    Yes,
}

/// An `#if` that is open.
struct Condition {
    outer: Reach,
    /// Whether one of its earlier branches was taken.
    taken: Reach,
    /// If its present branch is in doubt: the length of [`Walk::doubtful`] before it.
    doubtful_since: Option<usize>,
}

/// One `#include` among the leading directives of the source.
pub struct Leading {
    pub name: Vec<u8>,
    pub is_quoted: bool,
    /// Absent for one of the library's.
    pub header: Option<Header>,
    /// The offset of the next line.
    pub end: usize,
    /// The project's tokens of code up to here.
    pub tokens: usize,
    /// Nothing but includes comes before it, and it would do nothing if it came again.
    pub can_repeat: bool,
    /// A precompiled header can end here: no block, condition or pragma is open.
    pub is_at_rest: bool,
    /// As in [`Context`], up to here.
    pub raises_warning: Option<bool>,
}

pub struct Walk<'a> {
    pub search: Search<'a>,
    pub visibility: Visibility<'a>,
    pub leading: Vec<Leading>,
    /// Of the files that it has entered.
    pub outlines: Vec<Arc<Outline>>,
    /// Why none of the library's later headers can move.
    pub barrier: Option<String>,
    /// The library's files that count as entered only until the end of a branch that is in doubt.
    doubtful: Vec<FileIndex>,
    macros: HashMap<Name, Definition>,
    /// The definitions that no code has used yet.
    unused: HashMap<Name, Vec<Arc<Macro>>>,
    /// How surely each path has been entered, and whether its file says `#pragma once`.
    visited: HashMap<Vec<u8>, (Reach, bool)>,
    /// The contents of such files. A compiler may or may not take two with one content for one.
    once: HashSet<Digest>,
    context: Context,
    /// Some text could tell a precompiled header from its source, or has not been followed.
    minds_places: bool,
    tokens: usize,
    items: usize,
    current: Rc<[u8]>,
}

impl<'a> Walk<'a> {
    /// `flags` are the command's macros that the library has not been read with, as directives.
    pub fn through(search: Search<'a>, flags: &Outline, source: &Header) -> Result<Self, String> {
        let (leading, barrier, macros, unused, visited, context) = Default::default();
        let (doubtful, once, outlines, minds_places, tokens, items) = Default::default();
        let (visibility, current) = (Visibility::new(search.library), super::COMMAND.into());
        let mut walk = Self {
            search,
            visibility,
            leading,
            barrier,
            doubtful,
            macros,
            unused,
            visited,
            once,
            outlines,
            context,
            minds_places,
            tokens,
            items,
            current,
        };
        walk.read(flags, None, Reach::Yes, 1)?;
        walk.enter(source, Reach::Yes, 0)?;
        Ok(walk)
    }

    pub fn has_relative_paths(&self) -> bool {
        self.visited.keys().any(|it| !it.starts_with(b"/"))
    }

    fn enter(&mut self, header: &Header, reach: Reach, depth: usize) -> Result<(), String> {
        let name = || path::split(&header.path).1.as_bstr();
        let outline = self
            .search
            .outline(header)
            .ok_or_else(|| format!("{} is too large, or is being changed", name()))?;
        if outline.uses_modules {
            return Err(format!("{} uses modules", name()));
        } else if depth > MAX_DEPTH || self.items > MAX_ITEMS {
            return Err("its headers include each other too often".into());
        }
        let (asked, doubtful) = (reach, self.doubtful.len());
        let key = path::canonical(&header.path);
        let reach = match self.visited.get(&key) {
            _ if self.is_guarded_by_macro(&outline) => return Ok(()),
            Some((Reach::Yes, true)) => return Ok(()),
            Some((_, is_once))
                if reach == Reach::Maybe && (*is_once || outline.guard.is_some()) =>
            {
                return Ok(());
            }
            _ if self.once.contains(&header.digest) => Reach::Maybe,
            _ => reach,
        };
        self.visited.entry(key).or_insert_with(|| {
            self.outlines.push(outline.clone());
            (reach, false)
        });
        self.minds_places |= outline.minds_its_place;
        let includer = std::mem::replace(&mut self.current, header.path.clone());
        self.read(&outline, Some(header), reach, depth)?;
        self.forget_doubtful((reach != asked).then_some(doubtful));
        self.current = includer;
        Ok(())
    }

    fn read(
        &mut self,
        outline: &Outline,
        file: Option<&Header>,
        mut reach: Reach,
        depth: usize,
    ) -> Result<(), String> {
        let mut conditions: Vec<Condition> = Vec::new();
        let (mut is_leading, mut follows_includes) = (depth == 0, true);
        self.items += outline.items.len();
        for item in &outline.items {
            // The compiler will skip these lines of the source, so a search from there cannot be among them.
            is_leading &= match item {
                Item::Code(_) | Item::Barrier(_) | Item::Once => false,
                Item::If(words) | Item::ElseIf(words) => {
                    !words.iter().any(|it| it.starts_with(b"__has_include"))
                }
                _ => true,
            };
            follows_includes &= matches!(item, Item::Include { .. });
            match item {
                Item::If(words) | Item::ElseIf(words) => {
                    let new = Condition { outer: reach, taken: Reach::No, doubtful_since: None };
                    conditions.extend(matches!(item, Item::If(_)).then_some(new));
                    if let Some(condition) = conditions.last_mut() {
                        reach = self.begin_branch(condition, words);
                    }
                }
                Item::Endif if let Some(condition) = conditions.pop() => {
                    self.forget_doubtful(condition.doubtful_since);
                    reach = condition.outer;
                }
                Item::Include { name, is_quoted, end } if reach != Reach::No => {
                    let header = self.include(name, *is_quoted, reach, depth)?;
                    if is_leading {
                        let is_at_rest = conditions.is_empty()
                            && self.context.is_at_rest()
                            && !self.minds_places;
                        let (name, is_quoted, end, tokens) =
                            (name.clone(), *is_quoted, *end, self.tokens);
                        let can_repeat = follows_includes
                            && header
                                .as_ref()
                                .map_or(!name.contains_str("assert"), |it| self.is_guarded(it));
                        self.leading.push(Leading {
                            name,
                            is_quoted,
                            header,
                            end,
                            tokens,
                            can_repeat,
                            is_at_rest,
                            raises_warning: self.context.raises_warning,
                        });
                    }
                }
                _ if reach == Reach::No => {}
                Item::Once if let Some(file) = file => {
                    self.visited.insert(path::canonical(&file.path), (reach, true));
                    self.once.insert(file.digest);
                }
                other => self.heed(other, reach),
            }
        }
        Ok(())
    }

    fn begin_branch(&mut self, condition: &mut Condition, words: &[Box<[u8]>]) -> Reach {
        self.forget_doubtful(condition.doubtful_since.take());
        if condition.outer == Reach::No || condition.taken == Reach::Yes {
            return Reach::No;
        }
        let holds = self.test(words);
        let own = if condition.taken == Reach::No { holds } else { holds.min(Reach::Maybe) };
        condition.taken = condition.taken.max(holds);
        condition.doubtful_since = (own == Reach::Maybe).then_some(self.doubtful.len());
        own.min(condition.outer)
    }

    fn forget_doubtful(&mut self, since: Option<usize>) {
        for file in self.doubtful.drain(since.unwrap_or(self.doubtful.len())..) {
            self.visibility.is_entered[file] = false;
        }
    }

    fn is_guarded(&self, header: &Header) -> bool {
        self.visited.get(&path::canonical(&header.path)) == Some(&(Reach::Yes, true))
            || self.search.outline(header).is_some_and(|it| self.is_guarded_by_macro(&it))
    }

    fn is_guarded_by_macro(&self, outline: &Outline) -> bool {
        matches!(outline.guard.and_then(|it| self.macros.get(&it)), Some(Definition::Present(_)))
    }

    fn heed(&mut self, item: &Item, reach: Reach) {
        match item {
            Item::Code(code) => {
                self.tokens += code.tokens;
                self.context.apply(&code.effects);
                self.use_names(&code.mentions);
            }
            Item::Define(word, definition) => {
                // Code that asks for a built-in test before it uses one gets the same from this stand-in.
                let is_no = |it: &Macro| it.body.is_none() && it.mentions.used.is_empty();
                if !(is_one_of(word, BUILT_IN) && is_no(definition) && reach == Reach::Yes) {
                    self.change_macro(word);
                }
                self.set(word, Definition::Present(definition.clone()), reach);
                self.context.define(Name::of(word), &definition.effects, reach == Reach::Yes);
                self.unused.entry(Name::of(word)).or_default().push(definition.clone());
            }
            Item::Undefine(word) => {
                self.visibility.on_macro_use(Name::of(word), &self.current);
                if !matches!(self.definition(word), Definition::Absent) {
                    self.change_macro(word);
                    self.set(word, Definition::Absent, reach);
                }
            }
            Item::Pragma(pragma, restored) => {
                self.context.apply(&[Effect::Pragma(*pragma)]);
                self.macros.extend(restored.map(|it| (it, Definition::Unknown)));
            }
            Item::Barrier(reason) => {
                self.minds_places = true;
                self.bar(reason)
            }
            _ => {}
        }
    }

    fn include(
        &mut self,
        name: &[u8],
        is_quoted: bool,
        reach: Reach,
        depth: usize,
    ) -> Result<Option<Header>, String> {
        match self.search.find(name, is_quoted, &self.current) {
            Found::Library(_) if let Some(reason) = self.context.objection_to(name) => {
                self.bar(reason)
            }
            Found::Library(_) if self.barrier.is_some() => {}
            Found::Library(file) if reach == Reach::Yes => self.enter_library(file)?,
            Found::Library(file) => self.doubtful.extend(self.visibility.enter(file)),
            Found::File(header) => {
                let precompiled = [&header.path[..], b".gch"].concat();
                if self.tokens == 0 && depth == 0 && self.search.host.exists(&precompiled) {
                    return Err("the project has its own precompiled header".into());
                }
                return self.enter(&header, reach, depth + 1).map(|()| Some(header));
            }
            Found::Nothing if reach == Reach::Yes => {
                return Err(format!("{} is not found", name.as_bstr()));
            }
            Found::Nothing => {}
        }
        Ok(None)
    }

    fn enter_library(&mut self, header: FileIndex) -> Result<(), String> {
        let files = &self.search.library.files;
        for (name, _) in
            self.visibility.enter(header).into_iter().flat_map(|it| &files[it].includes)
        {
            if let Some(shadow) = self.search.shadow_of(name) {
                return Err(format!(
                    "{} takes the place of <{}>",
                    shadow.path.as_bstr(),
                    name.as_bstr()
                ));
            }
        }
        Ok(())
    }

    fn use_names(&mut self, mentions: &Mentions) {
        if self.barrier.is_some() {
            return;
        }
        self.visibility.on_code(mentions, &self.current);
        self.expand(mentions.used.iter().map(|it| it.name).collect());
    }

    /// The body of a macro counts where it is first used. The library can only have grown by any later use.
    fn expand(&mut self, mut pending: Vec<Name>) {
        while let Some(name) = pending.pop() {
            for definition in self.unused.remove(&name).into_iter().flatten() {
                self.visibility.on_code(&definition.mentions, &self.current);
                pending.extend(definition.mentions.used.iter().map(|it| it.name));
            }
        }
    }

    fn test(&mut self, words: &[Box<[u8]>]) -> Reach {
        // The name of a header is not made of macros.
        let ends = |it: &&[u8]| !it.starts_with(b"__has_include");
        let words_of_macros =
            words.iter().map(|it| &**it).take_while(ends).filter(|it| is_name(it));
        let names: Vec<_> = words_of_macros.map(Name::of).collect();
        names.iter().for_each(|&name| self.visibility.on_macro_use(name, &self.current));
        let tests_value = |it: &&[Box<[u8]>]| !matches!(&*it[0], b"defined" | b"(");
        let expanded = words.windows(2).filter(tests_value).map(|it| &it[1]).chain(words.first());
        self.expand(expanded.map(|it| Name::of(it)).collect());
        match condition::evaluate(words, self) {
            Some(true) => Reach::Yes,
            Some(false) => Reach::No,
            None => Reach::Maybe,
        }
    }

    /// The library's files that have this name must not come before the change.
    fn change_macro(&mut self, word: &[u8]) {
        let (name, library) = (Name::of(word), self.search.library);
        if library.in_macros.contains(&name) {
            self.bar(&format!("changes the macro `{}`", word.as_bstr()));
        }
        let users = library.users.get(&name).into_iter().flatten().copied();
        self.visibility.hold(users, name, &self.current);
    }

    fn set(&mut self, word: &[u8], definition: Definition, reach: Reach) {
        self.macros.insert(
            Name::of(word),
            if reach == Reach::Yes { definition } else { Definition::Unknown },
        );
    }

    fn bar(&mut self, reason: &str) {
        self.barrier
            .get_or_insert_with(|| format!("{} {reason}", path::split(&self.current).1.as_bstr()));
    }
}

impl Scope for Walk<'_> {
    fn definition(&mut self, word: &[u8]) -> Definition {
        let name = Name::of(word);
        self.visibility.on_macro_use(name, &self.current);
        let is_entered = |file: &FileIndex| self.visibility.is_entered[*file];
        match (self.macros.get(&name), self.search.library.macros.get(&name)) {
            (Some(own), None) => own.clone(),
            (Some(own @ Definition::Present(_)), _) => own.clone(),
            (None, Some(defined)) if matches!(&defined.files[..], [file] if is_entered(file)) => {
                Definition::Present(defined.definition())
            }
            (None, None) if is_one_of(word, BUILT_IN) || !starts_with_any(word, "__has_ __is_") => {
                Definition::Absent
            }
            _ => Definition::Unknown,
        }
    }

    fn has_include(&mut self, name: &[u8], is_quoted: bool) -> Option<bool> {
        Some(!matches!(self.search.find(name, is_quoted, &self.current), Found::Nothing))
    }
}
