//! The facts on which traced actions rest. A compile has hundreds, most of them in the same order
//! as its neighbours', so each fact is held once, and so is each chunk of them that recurs.

use foldhash::HashMap;
use hone_base::{Digest, checksum};
use hone_graph::{Fact, QueryKind, Value};
use std::hash::BuildHasher;
use std::ops::Range;

/// A chunk ends after one name in this many, so that it ends in the same place wherever it occurs.
const TYPICAL_CHUNK: u64 = 24;

pub type FactId = u32;
pub type ChunkId = u32;

/// A [`Fact`] as the table holds it.
#[derive(Clone, Copy)]
pub struct FactRef<'a> {
    pub kind: QueryKind,
    pub name: &'a [u8],
    pub value: Value,
    pub fingerprint: u64,
}

/// What a traced action rested on when it last ran or was restored.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub command_hash: u64,
    /// A checksum of the names of its declared inputs and outputs.
    pub declared: u64,
    /// If not, Ninja's rules apply to it as well.
    pub is_pure: bool,
    /// As in [`hone_graph::CachePolicy`].
    pub only_searches: bool,
    pub read: Vec<ChunkId>,
    pub made: ChunkId,
    /// The key and the id of each cache entry that it came from or went to.
    pub entries: Vec<(Digest, Digest)>,
}

impl Trace {
    pub fn chunks(&self) -> impl Iterator<Item = ChunkId> + '_ {
        self.read.iter().copied().chain([self.made])
    }
}

struct Entry {
    kind: QueryKind,
    name: Range<usize>,
    value: Value,
    fingerprint: u64,
}

#[derive(Default)]
pub struct Facts {
    entries: Vec<Entry>,
    names: Vec<u8>,
    chunks: Vec<Range<usize>>,
    members: Vec<FactId>,
    /// By hash. They are filled on demand, since a build with nothing to do never needs them.
    fact_index: (HashMap<u64, FactId>, usize),
    chunk_index: (HashMap<u64, ChunkId>, usize),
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
        let Entry { kind, ref name, value, fingerprint } = self.entries[id as usize];
        FactRef { kind, name: &self.names[name.clone()], value, fingerprint }
    }

    #[inline]
    pub fn chunk(&self, id: ChunkId) -> &[FactId] {
        &self.members[self.chunks[id as usize].clone()]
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
        let FactRef { kind, name, value, fingerprint } = fact;
        self.has_dates |= kind == QueryKind::Date;
        self.names.extend_from_slice(name);
        let name = self.names.len() - name.len()..self.names.len();
        self.entries.push(Entry { kind, name, value, fingerprint });
        self.entries.len() as FactId - 1
    }

    pub fn add_chunk(&mut self, facts: &[FactId]) -> ChunkId {
        self.members.extend_from_slice(facts);
        self.chunks.push(self.members.len() - facts.len()..self.members.len());
        self.chunks.len() as ChunkId - 1
    }

    pub fn intern_fact(&mut self, fact: FactRef<'_>) -> FactId {
        while self.fact_index.1 < self.entries.len() {
            let id = self.fact_index.1 as FactId;
            self.fact_index.0.insert(hash(self.fact(id).identity()), id);
            self.fact_index.1 += 1;
        }
        match self.fact_index.0.get(&hash(fact.identity())) {
            Some(&id) if self.fact(id).identity() == fact.identity() => {
                self.set_fingerprint(id, fact.fingerprint);
                id
            }
            _ => self.add_fact(fact),
        }
    }

    pub fn intern_chunk(&mut self, given: &[Fact]) -> ChunkId {
        let intern = |Fact { query, value, fingerprint }: &Fact| {
            let (kind, name) = (query.kind, &query.name);
            self.intern_fact(FactRef { kind, name, value: *value, fingerprint: *fingerprint })
        };
        let facts: Vec<_> = given.iter().map(intern).collect();
        while self.chunk_index.1 < self.chunks.len() {
            let id = self.chunk_index.1 as ChunkId;
            self.chunk_index.0.insert(hash(self.chunk(id)), id);
            self.chunk_index.1 += 1;
        }
        match self.chunk_index.0.get(&hash(&facts[..])) {
            Some(&id) if self.chunk(id) == facts => id,
            _ => self.add_chunk(&facts),
        }
    }

    pub fn intern_chunks(&mut self, given: &[Fact]) -> Vec<ChunkId> {
        let ends_chunk = |fact: &Fact| checksum(&fact.query.name).is_multiple_of(TYPICAL_CHUNK);
        given.split_inclusive(ends_chunk).map(|chunk| self.intern_chunk(chunk)).collect()
    }
}

impl<'a> FactRef<'a> {
    fn identity(self) -> (QueryKind, &'a [u8], Value) {
        (self.kind, self.name, self.value)
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
