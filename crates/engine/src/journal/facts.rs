//! The facts on which traced actions rest. A compile has hundreds, most of them the same as its
//! neighbours', so each fact is held once, and so is each chunk of them that recurs.
//!
//! Most are failed look-ups, of each header in each search directory before its own. Those of one
//! name are one fact, a *search*, whose directories are a chunk.

use foldhash::HashMap;
use hone_base::checksum;
use hone_graph::{Fact, QueryKind, Value};
use std::hash::BuildHasher;
use std::ops::Range;

/// A chunk ends after one fact in this many, so that it ends in the same place wherever it occurs.
const TYPICAL_CHUNK: u64 = 16;

/// Indexing a fact costs about this much less than a build spends on one that it records.
const CHEAPER_TO_INDEX: usize = 8;
/// Fewer facts are indexed in no time.
const FEW: usize = 10_000;

pub type FactId = u32;
pub type ChunkId = u32;

/// A [`Fact`] as the table holds it.
#[derive(Clone, Copy)]
pub struct FactRef<'a> {
    pub kind: QueryKind,
    pub name: &'a [u8],
    pub value: Value,
    /// For a search, the directories in none of which `name` was found.
    pub directories: Option<ChunkId>,
    pub fingerprint: u64,
}

#[derive(Clone, Copy)]
enum Answer {
    /// An index of `Facts::values`.
    Value(u32),
    AbsentFrom(ChunkId),
}

struct Entry {
    /// Its name starts where that of the entry before it ends.
    name_end: u32,
    kind: QueryKind,
    answer: Answer,
    fingerprint: u64,
}

/// Facts and chunks by their hashes. In a large journal, a small build indexes only the traces that
/// it replaces. What that misses is held twice, which costs a few bytes and one more check.
#[derive(Default)]
struct Index {
    facts: HashMap<u64, FactId>,
    chunks: HashMap<u64, ChunkId>,
    /// How many facts have been looked up while it was not whole.
    lookups: usize,
    is_whole: bool,
}

#[derive(Default)]
pub struct Facts {
    entries: Vec<Entry>,
    names: Vec<u8>,
    values: Vec<Value>,
    chunks: Vec<Range<u32>>,
    members: Vec<FactId>,
    index: Index,
    /// The facts whose fingerprint the journal's file does not have yet.
    pub unsaved: Vec<FactId>,
    pub has_dates: bool,
}

impl Facts {
    pub fn fact_count(&self) -> usize {
        self.entries.len()
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    #[inline]
    pub fn fact(&self, id: FactId) -> FactRef<'_> {
        let Entry { name_end, kind, answer, fingerprint } = self.entries[id as usize];
        let name_start = id.checked_sub(1).map_or(0, |it| self.entries[it as usize].name_end);
        let name = &self.names[name_start as usize..name_end as usize];
        let (value, directories) = match answer {
            Answer::Value(index) => (self.values[index as usize], None),
            Answer::AbsentFrom(directories) => (Value::Absent, Some(directories)),
        };
        FactRef { kind, name, value, directories, fingerprint }
    }

    /// The name of a fact, or all the paths at which a search found nothing.
    pub fn paths(&self, id: FactId) -> Vec<Vec<u8>> {
        let FactRef { name, directories, .. } = self.fact(id);
        let inside = |&it: &FactId| path_in(self.fact(it).name, name);
        directories.map_or(vec![name.to_vec()], |it| self.chunk(it).iter().map(inside).collect())
    }

    #[inline]
    pub fn chunk(&self, id: ChunkId) -> &[FactId] {
        let Range { start, end } = self.chunks[id as usize];
        &self.members[start as usize..end as usize]
    }

    pub fn set_fingerprint(&mut self, id: FactId, fingerprint: u64) {
        if fingerprint != 0
            && std::mem::replace(&mut self.entries[id as usize].fingerprint, fingerprint)
                != fingerprint
        {
            self.unsaved.push(id);
        }
    }

    pub fn add_fact(&mut self, fact: FactRef<'_>) -> FactId {
        let FactRef { kind, name, value, directories, fingerprint } = fact;
        self.has_dates |= kind == QueryKind::Date;
        self.names.extend_from_slice(name);
        let answer = directories.map(Answer::AbsentFrom).unwrap_or_else(|| {
            self.values.push(value);
            Answer::Value(self.values.len() as u32 - 1)
        });
        self.entries.push(Entry { name_end: self.names.len() as u32, kind, answer, fingerprint });
        self.entries.len() as FactId - 1
    }

    pub fn add_chunk(&mut self, facts: impl Iterator<Item = FactId>) -> ChunkId {
        let start = self.members.len() as u32;
        self.members.extend(facts);
        self.chunks.push(start..self.members.len() as u32);
        self.chunks.len() as ChunkId - 1
    }

    /// Lets the facts of a trace that is about to be replaced be found again.
    pub fn index_chunks(&mut self, chunks: &[ChunkId]) {
        for &chunk in chunks.iter().filter(|_| !self.index.is_whole).collect::<Vec<_>>() {
            if self.index.chunks.insert(hash(self.chunk(chunk)), chunk) == Some(chunk) {
                continue;
            }
            for id in self.chunk(chunk).to_vec() {
                let (key, directories) =
                    (hash(self.fact(id).identity()), self.fact(id).directories);
                self.index.facts.insert(key, id);
                self.index_chunks(directories.as_slice());
            }
        }
    }

    fn index_all(&mut self) {
        let facts = (0..self.fact_count() as FactId).map(|id| (hash(self.fact(id).identity()), id));
        let chunks = (0..self.chunk_count() as ChunkId).map(|id| (hash(self.chunk(id)), id));
        self.index =
            Index { facts: facts.collect(), chunks: chunks.collect(), lookups: 0, is_whole: true };
    }

    pub fn intern_fact(&mut self, fact: FactRef<'_>) -> FactId {
        self.index.lookups += 1;
        if !self.index.is_whole && self.fact_count() < FEW + CHEAPER_TO_INDEX * self.index.lookups {
            self.index_all();
        }
        let key = hash(fact.identity());
        match self.index.facts.get(&key) {
            Some(&id) if self.fact(id).identity() == fact.identity() => {
                self.set_fingerprint(id, fact.fingerprint);
                id
            }
            _ => {
                self.index.facts.insert(key, self.fact_count() as FactId);
                self.add_fact(fact)
            }
        }
    }

    pub fn intern_chunk(&mut self, facts: &[FactId]) -> ChunkId {
        let key = hash(facts);
        match self.index.chunks.get(&key) {
            Some(&id) if self.chunk(id) == facts => id,
            _ => {
                self.index.chunks.insert(key, self.chunk_count() as ChunkId);
                self.add_chunk(facts.iter().copied())
            }
        }
    }

    pub fn intern_made(&mut self, given: &[Fact]) -> ChunkId {
        let facts: Vec<_> = given.iter().map(|it| self.intern_fact(it.into())).collect();
        self.intern_chunk(&facts)
    }

    /// `split` gives the directory and the name of a failed look-up.
    pub fn intern_read<'a>(
        &mut self,
        given: &'a [Fact],
        mut split: impl FnMut(&'a [u8]) -> (&'a [u8], &'a [u8]),
    ) -> Vec<ChunkId> {
        let (mut ids, mut searches) = (Vec::new(), Vec::<(FactRef<'_>, Vec<_>)>::new());
        let (mut directory_ids, mut by_name) = (HashMap::default(), HashMap::default());
        for fact in given.iter().map(FactRef::from) {
            if (fact.kind, fact.value) != (QueryKind::Content, Value::Absent) {
                ids.push(self.intern_fact(fact));
                continue;
            }
            let (directory, name) = split(fact.name);
            let index = *by_name.entry(name).or_insert_with(|| {
                searches.push((FactRef { name, fingerprint: 0, ..fact }, Vec::new()));
                searches.len() - 1
            });
            let intern = || self.intern_fact(FactRef::searched(directory));
            searches[index].1.push(*directory_ids.entry(directory).or_insert_with(intern));
        }
        for (search, directories) in searches {
            let directories = Some(self.intern_chunk(&directories));
            ids.push(self.intern_fact(FactRef { directories, ..search }));
        }
        // In this order the facts that many share come together, whatever order each read them in.
        ids.sort_unstable();
        let ends_chunk = |id: &FactId| checksum(&id.to_le_bytes()).is_multiple_of(TYPICAL_CHUNK);
        ids.split_inclusive(ends_chunk).map(|chunk| self.intern_chunk(chunk)).collect()
    }
}

impl<'a> From<&'a Fact> for FactRef<'a> {
    fn from(Fact { query, value, fingerprint }: &'a Fact) -> Self {
        let (kind, name) = (query.kind, &query.name);
        Self { kind, name, value: *value, directories: None, fingerprint: *fingerprint }
    }
}

impl<'a> FactRef<'a> {
    /// One directory of a search. No trace has it as a fact: it is there for its fingerprint.
    fn searched(name: &'a [u8]) -> Self {
        let (kind, value) = (QueryKind::Identity, Value::Directory);
        Self { kind, name, value, directories: None, fingerprint: 0 }
    }

    fn identity(self) -> (QueryKind, &'a [u8], Value, Option<ChunkId>) {
        (self.kind, self.name, self.value, self.directories)
    }
}

pub fn path_in(directory: &[u8], name: &[u8]) -> Vec<u8> {
    match directory {
        b"." => name.to_vec(),
        b"/" => [directory, name].concat(),
        _ => [directory, b"/", name].concat(),
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
