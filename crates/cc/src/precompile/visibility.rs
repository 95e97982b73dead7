//! Which of the library's files a source has included so far, and which of the others may not come
//! any sooner than they do, because its text would then mean something else.

use super::declarations::Entity;
use super::library::{COMPILER, Declared, FileIndex, Library};
use super::mentions::{Mention, Mentions, Qualifier, Use};
use super::name::Name;
use foldhash::HashMap;
use std::rc::Rc;

/// A name in one of the project's files that keeps one of the library's in its place.
#[derive(Clone)]
pub struct Hold {
    pub name: Name,
    pub file: Rc<[u8]>,
}

pub struct Visibility<'a> {
    library: &'a Library,
    pub is_entered: Vec<bool>,
    pub holds: Vec<Option<Hold>>,
    /// What the project's code has declared, and whether only inside classes and functions.
    declared: HashMap<Name, bool>,
    is_library_open: bool,
}

impl<'a> Visibility<'a> {
    pub fn new(library: &'a Library) -> Self {
        let mut is_entered = vec![false; library.files.len()];
        is_entered[COMPILER] = true;
        let holds = vec![None; library.files.len()];
        Self { library, is_entered, holds, declared: HashMap::default(), is_library_open: false }
    }

    /// Returns the files that are new.
    pub fn enter(&mut self, header: FileIndex) -> Vec<FileIndex> {
        let new = self.library.closure(header, &|file| self.is_entered[file]);
        new.iter().for_each(|&file| self.is_entered[file] = true);
        new
    }

    pub fn hold(&mut self, files: impl IntoIterator<Item = FileIndex>, name: Name, by: &Rc<[u8]>) {
        for file in files.into_iter().filter(|&file| !self.is_entered[file]) {
            self.holds[file].get_or_insert_with(|| Hold { name, file: by.clone() });
        }
    }

    /// For a name that would be expanded, or found to be defined, if it were a macro.
    pub fn on_macro_use(&mut self, name: Name, by: &Rc<[u8]>) {
        let files = self.library.macros.get(&name).map_or(&[][..], |it| &it.files);
        if !files.iter().any(|&file| self.is_entered[file]) {
            self.hold(files.iter().copied(), name, by);
        }
    }

    pub fn on_code(&mut self, mentions: &Mentions, by: &Rc<[u8]>) {
        let declarations = &self.library.declarations;
        for &(name, is_inner) in
            mentions.declared.iter().filter(|it| declarations.contains_key(&it.0))
        {
            *self.declared.entry(name).or_insert(true) &= is_inner;
        }
        self.is_library_open |= mentions.opens_library;
        for mention in &mentions.used {
            self.on_macro_use(mention.name, by);
            let Some(all) = declarations.get(&mention.name) else { continue };
            for is_global in [true, false] {
                let found: Vec<_> =
                    all.iter().filter(|it| self.may_find(mention, it, is_global)).collect();
                self.hold(self.files_that_matter(mention, &found, all), mention.name, by);
            }
        }
    }

    fn may_find(&self, mention: &Mention, declared: &Declared, is_global: bool) -> bool {
        let is_call = matches!(mention.how, Use::Call { .. });
        let is_projects = self.declared.contains_key(&mention.name);
        declared.is_global == is_global
            && match (mention.qualifier, is_global) {
                (Qualifier::OnlyMacro, _) | (Qualifier::Library | Qualifier::Other, true) => false,
                (Qualifier::Global, true) | (Qualifier::Library, false) => true,
                (Qualifier::None | Qualifier::InClass, true) => is_call || !is_projects,
                (_, false) if self.is_library_open => is_call || !is_projects,
                // A call finds the functions in the namespaces of its arguments, unless it finds a member.
                (Qualifier::None | Qualifier::InClass, false) => {
                    let is_function = matches!(declared.entity, Entity::Function(_));
                    let finds_member = mention.qualifier == Qualifier::InClass
                        && self.declared.get(&mention.name) == Some(&true);
                    is_function && is_call && !finds_member && accepts(declared, mention.how)
                }
                (_, false) => false,
            }
    }

    /// The files among those of `found` that could change what `mention` means, or whether it compiles.
    fn files_that_matter(
        &self,
        mention: &Mention,
        found: &[&Declared],
        all: &[Declared],
    ) -> Vec<FileIndex> {
        let (seen, unseen): (Vec<&Declared>, Vec<_>) =
            found.iter().partition(|it| self.is_entered[it.file]);
        if seen.is_empty() {
            return unseen.iter().map(|it| it.file).collect();
        }
        let matters = |new: &&&Declared| match &new.entity {
            Entity::Class => {
                mention.how != Use::Indirect && !seen.iter().any(|it| it.entity == Entity::Class)
            }
            Entity::Function(signature) => {
                accepts(new, mention.how)
                    && !seen.iter().any(|it| it.entity == new.entity)
                    && !signature
                        .words
                        .iter()
                        .any(|&it| self.unseen_definitions(it).next().is_some())
            }
            // It brings in the functions of the other scope, which matters only if this one lacks some.
            Entity::Using => {
                let mut others = all.iter().filter(|it| it.is_global != new.is_global);
                others
                    .any(|it| matches!(it.entity, Entity::Function(_)) && accepts(it, mention.how))
                    && !seen.iter().any(|it| it.entity == Entity::Using && !new.is_global)
            }
            Entity::Specialization | Entity::Alias(_) | Entity::Other => false,
        };
        let mut files: Vec<_> = unseen.iter().filter(matters).map(|it| it.file).collect();
        for declared in seen.iter().filter(|_| mention.how != Use::Indirect) {
            if let Entity::Alias(types) = &declared.entity {
                files.extend(types.iter().flat_map(|&it| self.unseen_definitions(it)));
            }
        }
        files
    }

    /// The files that define a class of this name, if none of them has been entered.
    fn unseen_definitions(&self, name: Name) -> impl Iterator<Item = FileIndex> {
        let all = self.library.declarations.get(&name).map_or(&[][..], Vec::as_slice);
        let files = all.iter().filter(|it| it.entity == Entity::Class).map(|it| it.file);
        let is_seen = files.clone().any(|file| self.is_entered[file]);
        files.filter(move |_| !is_seen)
    }
}

/// Whether the number and the form of a call's arguments fit a function.
fn accepts(declared: &Declared, how: Use) -> bool {
    let (Entity::Function(signature), Use::Call { arguments, has_braces }) =
        (&declared.entity, how)
    else {
        return true;
    };
    signature.arguments.contains(&arguments)
        && (has_braces || !signature.words.contains(&Name::of(b"initializer_list")))
}
