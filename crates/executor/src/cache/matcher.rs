//! Whether the facts of a cache entry still hold.

use crate::{FactReader, Reading, has_none_of};
use foldhash::HashMap;
use hone_base::{Digest, path};
use hone_graph::{Fact, Places, Query, QueryKind, Relocation, Value};
use hone_store::{CacheEntry, short_hash};
use std::io::ErrorKind;

/// The most reasons to give for one miss.
pub const MAX_REASONS: usize = 8;

/// The entries of a key share most of their queries, so each is asked once.
pub struct Matcher<'a> {
    reader: &'a FactReader,
    only_searches: bool,
    known: HashMap<&'a Query, Reading>,
    /// Whether each directory of a failed look-up is missing, which answers for all others in it.
    missing: HashMap<&'a [u8], bool>,
}

impl<'a> Matcher<'a> {
    pub fn new(reader: &'a FactReader, only_searches: bool, known: &'a [(Query, Reading)]) -> Self {
        let known = known.iter().map(|(query, it)| (query, *it)).collect();
        Self { reader, only_searches, known, missing: HashMap::default() }
    }

    fn ask(&mut self, query: &'a Query) -> Reading {
        *self.known.entry(query).or_insert_with(|| self.reader.read(query.kind, &query.name))
    }

    fn is_in_missing_directory(&mut self, query: &'a Query) -> bool {
        let directory = path::split(&query.name)
            .0
            .filter(|it| query.kind == QueryKind::Content && !it.is_empty());
        let is_missing =
            |it| path::from_bytes(it).metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound);
        directory.is_some_and(|it| *self.missing.entry(it).or_insert_with(|| is_missing(it)))
    }

    /// An entry's facts, if they all hold.
    pub fn confirm(&mut self, queries: &'a [(Query, u32)], id: Digest) -> Option<Vec<Fact>> {
        let facts = self.check(queries)?;
        (CacheEntry::id_of(facts.iter().map(|fact| (&fact.query, fact.value))) == id)
            .then_some(facts)
    }

    /// As [`Self::confirm`], but by short hashes alone, which is not enough to accept an entry.
    pub fn check(&mut self, queries: &'a [(Query, u32)]) -> Option<Vec<Fact>> {
        let (mut facts, absent) = (Vec::with_capacity(queries.len()), short_hash(Value::Absent));
        for (query, expected) in queries {
            let mut reading = match *expected == absent && self.is_in_missing_directory(query) {
                true => Reading::of(Value::Absent),
                false => self.ask(query),
            };
            if reading.value == Value::Directory && *expected == absent && self.only_searches {
                let names = queries.iter().map(|(query, _)| &query.name[..]);
                has_none_of(self.reader, &query.name, names).then_some(())?;
                reading = Reading::of(Value::Absent);
            }
            (short_hash(reading.value) == *expected).then_some(())?;
            facts.push(reading.to_fact(query.clone()));
        }
        Some(facts)
    }

    pub fn differences(&mut self, queries: &'a [(Query, u32)]) -> Vec<String> {
        let differences = queries.iter().filter_map(|(query, expected)| {
            let now = self.ask(query).value;
            (short_hash(now) != *expected)
                .then(|| query.describe_change(*expected == short_hash(Value::Absent), now))
        });
        differences.take(MAX_REASONS).collect()
    }
}

/// The queries of an entry as they are asked in `here`, if its command could have run there.
pub fn translate(
    queries: &[(Query, u32)],
    here: &Places,
) -> Option<(Relocation, Vec<(Query, u32)>)> {
    let relocation =
        Relocation::between(Places::from_queries(queries.iter().map(|it| &it.0)), here)?;
    let moved = queries.iter().map(|(query, hash)| match query.kind.names_a_path() {
        true => (Query::new(query.kind, relocation.apply(&query.name)), *hash),
        false => (query.clone(), *hash),
    });
    let moved = moved.collect();
    Some((relocation, moved))
}
