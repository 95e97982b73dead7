//! Places: the paths by which commands name the checkout and the build directory.
//!
//! A cache key has a marker for each place, so that all checkouts look under one key. A result
//! records the places that it was made in, and is moved to others only if that is shown to be right.

use crate::{Query, QueryKind};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Build,
    Source,
    /// The source directory as a generator has worked it into the names of outputs.
    SourceInNames,
    /// The source directory as a path from the build directory.
    RelativeSource,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub role: Role,
    pub path: Vec<u8>,
}

/// At most one place for each role, the longest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Places(Vec<Place>);

/// From the places where a result was made to those where it is wanted.
#[derive(Clone)]
pub struct Relocation {
    pub from: Places,
    pub to: Places,
}

impl Role {
    const ALL: [Self; 4] = [Self::Build, Self::Source, Self::SourceInNames, Self::RelativeSource];

    /// No command or path can hold a null character.
    fn marker(self) -> &'static [u8] {
        match self {
            Self::Build => b"\0<build>",
            Self::Source => b"\0<source>",
            Self::SourceInNames => b"\0<source-in-names>",
            Self::RelativeSource => b"\0<relative-source>",
        }
    }
}

impl Place {
    /// Whether `bytes` may have the path in them, in any context.
    pub fn occurs_in(&self, bytes: &[u8]) -> bool {
        // `..` occurs in any large file by chance.
        let is_whole = |start: usize| {
            self.role != Role::RelativeSource || ends_path(&bytes[start + self.path.len()..])
        };
        memchr::memmem::find_iter(bytes, &self.path).any(is_whole)
    }

    /// Whether a path starts at `start` of `text` with the whole of this one.
    fn starts_at(&self, text: &[u8], start: usize) -> bool {
        let Some(rest) = text[start..].strip_prefix(&self.path[..]) else { return false };
        let lead = text[..start].rsplit(|byte| is_delimiter(byte) || *byte == 0x1b).next();
        // What it is joined to may be a flag such as `-I`, or the code for a colour.
        let is_first = matches!(lead, Some(lead @ ([] | [b'-' | b'[' | b'0'..=b'9', ..])) if !lead.contains(&b'/'));
        (is_first || self.role == Role::SourceInNames) && ends_path(rest)
    }
}

fn is_delimiter(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || b"\"'=,:;@()\\\0".contains(byte)
}

/// Whether a directory's name is whole if `rest` follows it.
fn ends_path(rest: &[u8]) -> bool {
    rest.first().is_none_or(|next| *next == b'/' || is_delimiter(next))
}

impl Places {
    pub fn new(places: impl IntoIterator<Item = Place>) -> Self {
        let mut places: Vec<_> = places.into_iter().filter(|it| it.path.len() > 1).collect();
        places.sort_by_key(|it| (std::cmp::Reverse(it.path.len()), it.role as u8));
        Self(places)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Place> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, role: Role) -> Option<&[u8]> {
        self.iter().find(|it| it.role == role).map(|it| &it.path[..])
    }

    /// The innermost place that `file` is in.
    pub fn enclosing(&self, file: &[u8]) -> Option<&Place> {
        self.iter().find(|it| hone_base::path::within(file, &it.path).is_some())
    }

    /// `text` with a marker for each place.
    pub fn anonymize<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.replace(text, |place| place.role.marker())
    }

    /// The places whose markers are in any of `texts`.
    pub fn marked_in(&self, texts: &[&[u8]]) -> Self {
        let is_marked = |place: &&Place| {
            texts.iter().any(|text| memchr::memmem::find(text, place.role.marker()).is_some())
        };
        Self(self.iter().filter(is_marked).cloned().collect())
    }

    /// The queries by which a result records these places among its facts.
    pub fn to_queries(&self) -> impl Iterator<Item = Query> {
        self.iter()
            .map(|it| Query::new(QueryKind::Origin, [&[it.role as u8], &it.path[..]].concat()))
    }

    pub fn from_queries<'a>(queries: impl Iterator<Item = &'a Query>) -> Self {
        Self::new(queries.filter(|it| it.kind == QueryKind::Origin).filter_map(|query| {
            let (role, path) = query.name.split_first()?;
            Some(Place { role: *Role::ALL.get(usize::from(*role))?, path: path.to_vec() })
        }))
    }

    fn replace<'a, 'b>(
        &'b self,
        text: &'a [u8],
        new: impl Fn(&'b Place) -> &'b [u8],
    ) -> Cow<'a, [u8]> {
        let (mut replaced, mut done) = (Vec::new(), 0);
        for start in memchr::memchr2_iter(b'/', b'.', text) {
            if start >= done
                && let Some(place) = self.iter().find(|it| it.starts_at(text, start))
            {
                replaced.extend([&text[done..start], new(place)].concat());
                done = start + place.path.len();
            }
        }
        if done == 0 { text.into() } else { [&replaced, &text[done..]].concat().into() }
    }
}

impl Relocation {
    /// `None` unless both have the same roles.
    pub fn between(from: Places, to: &Places) -> Option<Self> {
        (from.0.len() == to.0.len() && from.iter().all(|it| to.get(it.role).is_some()))
            .then(|| Self { from, to: to.clone() })
    }

    pub fn apply<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.from.replace(text, |place| self.to.get(place.role).unwrap_or(&place.path))
    }

    /// The old places that have changed.
    pub fn left(&self) -> impl Iterator<Item = &Place> {
        self.from.iter().filter(|it| self.to.get(it.role) != Some(&it.path))
    }

    /// The new places that have changed.
    pub fn entered(&self) -> impl Iterator<Item = &Place> {
        self.to.iter().filter(|it| self.from.get(it.role) != Some(&it.path))
    }

    /// This relocation, for text in which paths are spelled by `spell`.
    #[must_use]
    pub fn spelled(&self, spell: impl Fn(&[u8]) -> Vec<u8>) -> Self {
        let all = |places: &Places| {
            Places::new(places.iter().map(|it| Place { role: it.role, path: spell(&it.path) }))
        };
        Self { from: all(&self.from), to: all(&self.to) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn places(source: &str, build: &str) -> Places {
        let names = format!(".dir{source}");
        let all = [(Role::Source, source), (Role::Build, build), (Role::SourceInNames, &names)];
        Places::new(all.map(|(role, path)| Place { role, path: path.into() }))
    }

    #[test]
    fn only_whole_paths_are_moved_and_the_innermost_place_wins() {
        let relocation =
            Relocation::between(places("/a", "/a/out"), &places("/b c", "/x")).unwrap();
        for (text, expected) in [
            ("-I/a -I/a/out/gen /a/output/y.c", "-I/b c -I/x/gen /b c/output/y.c"),
            ("/usr/a/y.h /a2/y.h inner/a/y.h", "/usr/a/y.h /a2/y.h inner/a/y.h"),
            ("-Wl,-rpath,/a/out:/a -DD=\"/a\"", "-Wl,-rpath,/x:/b c -DD=\"/b c\""),
            ("t.dir/a/y.o", "t.dir/b c/y.o"),
            ("\x1b[01;35m\x1b[K/a/y.c:1", "\x1b[01;35m\x1b[K/b c/y.c:1"),
        ] {
            assert_eq!(relocation.apply(text.as_bytes()), expected.as_bytes(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn texts_with_one_key_are_relocations_of_each_other(parts in prop::collection::vec("S|B|-I| |/|x|=|\\.dir", 0..8)) {
            let (one, two) = (places("/one", "/one/b"), places("/2/two", "/out"));
            let spell = |source, build| parts.concat().replace('S', source).replace('B', build).into_bytes();
            let (first, second) = (spell("/one", "/one/b"), spell("/2/two", "/out"));
            let is_one_key = one.anonymize(&first) == two.anonymize(&second);
            let moved = Relocation::between(one, &two).unwrap().apply(&first).into_owned();
            prop_assert_eq!(is_one_key, moved == second);
        }

        #[test]
        fn a_search_finds_all_that_a_key_leaves_out(text in r#"(\.\.|[/;,'=)@x "]){0,6}"#) {
            let place = Place { role: Role::RelativeSource, path: "..".into() };
            let is_left_out = Places::new([place.clone()]).anonymize(text.as_bytes()) != text.as_bytes();
            prop_assert!(!is_left_out || place.occurs_in(text.as_bytes()));
        }
    }
}
