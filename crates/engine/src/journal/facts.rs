//! The facts on which traced actions rest. A compile has hundreds, most of them in the same order
//! as its neighbours', so each fact is held once, and so is each run of them that recurs.

use foldhash::HashMap;
use hone_graph::{Aspect, Digest, Probe, Seen, checksum};
use std::hash::BuildHasher;
use std::ops::Range;

/// A run ends after one name in this many, so that it ends in the same place wherever it occurs.
const TYPICAL_RUN: u64 = 24;

pub type FactId = u32;
pub type RunId = u32;

#[derive(Clone, Debug)]
pub struct Observed {
    pub probe: Probe,
    pub seen: Seen,
    /// See [`hone_exec::Observer::recheck`].
    pub witness: u64,
}

#[derive(Clone, Copy)]
pub struct Fact<'a> {
    pub aspect: Aspect,
    pub name: &'a [u8],
    pub seen: Seen,
    pub witness: u64,
}

/// What a traced action rested on when it last ran or was restored.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub command_hash: u64,
    /// A checksum of the names of its declared inputs and outputs.
    pub declared: u64,
    /// If not, Ninja's rules apply to it as well.
    pub is_pure: bool,
    /// As in [`hone_graph::Terms`].
    pub only_searches: bool,
    pub read: Vec<RunId>,
    pub made: RunId,
    /// The key and the candidate of each result in the store that it came from or went to.
    pub results: Vec<(Digest, Digest)>,
}

struct Entry {
    aspect: Aspect,
    name: Range<usize>,
    seen: Seen,
    witness: u64,
}

#[derive(Default)]
pub struct Facts {
    entries: Vec<Entry>,
    names: Vec<u8>,
    runs: Vec<Range<usize>>,
    members: Vec<FactId>,
    /// By hash. They are filled on demand, since a build with nothing to do never needs them.
    fact_index: (HashMap<u64, FactId>, usize),
    run_index: (HashMap<u64, RunId>, usize),
    /// Those whose witness the journal's file does not have yet.
    pub unsaved: Vec<FactId>,
    pub has_dates: bool,
}

impl Facts {
    pub fn fact_count(&self) -> usize {
        self.entries.len()
    }

    pub fn run_count(&self) -> usize {
        self.runs.len()
    }

    #[inline]
    pub fn fact(&self, id: FactId) -> Fact<'_> {
        let Entry { aspect, ref name, seen, witness } = self.entries[id as usize];
        Fact { aspect, name: &self.names[name.clone()], seen, witness }
    }

    #[inline]
    pub fn run(&self, id: RunId) -> &[FactId] {
        &self.members[self.runs[id as usize].clone()]
    }

    pub fn set_witness(&mut self, id: FactId, witness: u64) {
        if witness != 0
            && std::mem::replace(&mut self.entries[id as usize].witness, witness) != witness
        {
            self.unsaved.push(id);
        }
    }

    pub fn add_fact(&mut self, fact: Fact<'_>) -> FactId {
        let Fact { aspect, name, seen, witness } = fact;
        self.has_dates |= aspect == Aspect::Date;
        self.names.extend_from_slice(name);
        let name = self.names.len() - name.len()..self.names.len();
        self.entries.push(Entry { aspect, name, seen, witness });
        self.entries.len() as FactId - 1
    }

    pub fn add_run(&mut self, facts: &[FactId]) -> RunId {
        self.members.extend_from_slice(facts);
        self.runs.push(self.members.len() - facts.len()..self.members.len());
        self.runs.len() as RunId - 1
    }

    pub fn intern_fact(&mut self, fact: Fact<'_>) -> FactId {
        while self.fact_index.1 < self.entries.len() {
            let id = self.fact_index.1 as FactId;
            self.fact_index.0.insert(hash(self.fact(id).identity()), id);
            self.fact_index.1 += 1;
        }
        match self.fact_index.0.get(&hash(fact.identity())) {
            Some(&id) if self.fact(id).identity() == fact.identity() => {
                self.set_witness(id, fact.witness);
                id
            }
            _ => self.add_fact(fact),
        }
    }

    pub fn intern_run(&mut self, observed: &[Observed]) -> RunId {
        let intern = |Observed { probe, seen, witness }: &Observed| {
            self.intern_fact(Fact {
                aspect: probe.aspect,
                name: &probe.name,
                seen: *seen,
                witness: *witness,
            })
        };
        let facts: Vec<_> = observed.iter().map(intern).collect();
        while self.run_index.1 < self.runs.len() {
            let id = self.run_index.1 as RunId;
            self.run_index.0.insert(hash(self.run(id)), id);
            self.run_index.1 += 1;
        }
        match self.run_index.0.get(&hash(&facts[..])) {
            Some(&id) if self.run(id) == facts => id,
            _ => self.add_run(&facts),
        }
    }

    pub fn intern_runs(&mut self, observed: &[Observed]) -> Vec<RunId> {
        let ends_run = |fact: &Observed| checksum(&fact.probe.name).is_multiple_of(TYPICAL_RUN);
        observed.split_inclusive(ends_run).map(|run| self.intern_run(run)).collect()
    }
}

impl<'a> Fact<'a> {
    fn identity(self) -> (Aspect, &'a [u8], Seen) {
        (self.aspect, self.name, self.seen)
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
