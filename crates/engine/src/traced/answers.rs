//! Whether the facts of an earlier run still hold.

use super::{MOST_REASONS, offers_nothing};
use crate::job::Tools;
use crate::journal::Observed;
use foldhash::HashMap;
use hone_exec::Sighting;
use hone_graph::{Digest, Probe, Seen};
use hone_store::{Candidate, mark};

/// Candidates share most of their probes, so each is asked once.
pub struct Answers<'a> {
    tools: &'a Tools,
    only_searches: bool,
    known: HashMap<&'a Probe, Sighting>,
}

impl<'a> Answers<'a> {
    pub fn new(tools: &'a Tools, only_searches: bool, known: &'a [(Probe, Sighting)]) -> Self {
        let known = known.iter().map(|(probe, it)| (probe, *it)).collect();
        Self { tools, only_searches, known }
    }

    fn ask(&mut self, probe: &'a Probe) -> Sighting {
        *self
            .known
            .entry(probe)
            .or_insert_with(|| self.tools.observer.observe(probe.aspect, &probe.name))
    }

    /// A candidate's facts, if they all hold.
    pub fn confirm(&mut self, probes: &'a [(Probe, u32)], id: Digest) -> Option<Vec<Observed>> {
        let facts = self.check(probes)?;
        (Candidate::id_of(facts.iter().map(|fact| (&fact.probe, fact.seen))) == id).then_some(facts)
    }

    /// The same by their marks alone, which is not enough to accept a candidate.
    pub fn check(&mut self, probes: &'a [(Probe, u32)]) -> Option<Vec<Observed>> {
        let mut facts = Vec::with_capacity(probes.len());
        for (probe, expected) in probes {
            let mut sighting = self.ask(probe);
            if sighting.seen == Seen::Directory
                && *expected == mark(Seen::Absent)
                && self.only_searches
            {
                let names = probes.iter().map(|(probe, _)| &probe.name[..]);
                offers_nothing(&self.tools.observer, &probe.name, names).then_some(())?;
                sighting = Sighting::of(Seen::Absent);
            }
            (mark(sighting.seen) == *expected).then_some(())?;
            facts.push(Observed {
                probe: probe.clone(),
                seen: sighting.seen,
                witness: sighting.witness(),
            });
        }
        Some(facts)
    }

    pub fn differences(&mut self, probes: &'a [(Probe, u32)]) -> Vec<String> {
        let differences = probes.iter().filter_map(|(probe, expected)| {
            let now = self.ask(probe).seen;
            (mark(now) != *expected)
                .then(|| probe.describe_change(*expected == mark(Seen::Absent), now))
        });
        differences.take(MOST_REASONS).collect()
    }
}
