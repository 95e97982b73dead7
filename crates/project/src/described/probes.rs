//! Answers an evaluation's probes by having their actions built.

use super::Surroundings;
use foldhash::{HashMap, HashSet};
use hone_graph::{Builder, Digest, Graph, remove_tree};
use hone_rules::{Answer, Host, Probe, add_actions};
use std::path::Path;

pub struct Answers<'a> {
    /// Without one, every probe must be up to date already, and the evaluation is a repeat.
    builder: Option<&'a mut dyn Builder>,
    surroundings: Surroundings,
    known: HashMap<Probe, Answer>,
    pub asked: Vec<(Probe, Digest)>,
}

impl<'a> Answers<'a> {
    pub fn new(builder: Option<&'a mut dyn Builder>, surroundings: Surroundings) -> Self {
        Self { builder, surroundings, known: HashMap::default(), asked: Vec::new() }
    }

    /// Checks them all at once. If one has changed, the evaluation that follows finds the rest answered.
    pub fn still_hold(&mut self, earlier: &[(Probe, Digest)]) -> bool {
        let probes: Vec<_> = earlier.iter().map(|it| &it.0).collect();
        probes.iter().all(|probe| probe.can_run())
            && self.answer(&probes).is_ok()
            && earlier.iter().all(|(probe, digest)| self.known[probe].digest() == *digest)
    }

    fn answer(&mut self, probes: &[&Probe]) -> Result<(), String> {
        if let (Some(builder), [_, ..]) = (&mut self.builder, probes) {
            let mut graph = Graph::default();
            let ids =
                add_actions(&mut graph, &probes.iter().map(|it| it.action()).collect::<Vec<_>>())?;
            let targets: Vec<_> = ids.iter().map(|&id| graph.action(id).outputs()[0]).collect();
            graph.end_declarations();
            builder.build(&mut graph, &targets)?;
        }
        for &probe in probes {
            self.known.insert(probe.clone(), probe.answer()?);
        }
        Ok(())
    }
}

impl Host for Answers<'_> {
    fn probe(&mut self, probe: &Probe) -> Result<Answer, String> {
        if !self.known.contains_key(probe) {
            self.answer(&[probe])?;
        }
        let answer = self.known[probe].clone();
        if !self.asked.iter().any(|it| it.0 == *probe) {
            self.asked.push((probe.clone(), answer.digest()));
        }
        Ok(answer)
    }

    fn print(&mut self, text: &str) {
        (self.surroundings.print)(text);
    }

    fn peak_kb(&self) -> Option<u64> {
        (self.surroundings.peak_kb)()
    }
}

/// Removes the answers that the build files no longer ask for.
pub fn forget_others(probes: &[(Probe, Digest)]) {
    let kept: HashSet<_> = probes.iter().flat_map(|it| it.0.action().outputs).collect();
    for entry in Path::new(Probe::DIRECTORY).read_dir().into_iter().flatten().flatten() {
        if entry.path().extension().is_some() && !kept.contains(&*entry.path().to_string_lossy()) {
            remove_tree(&entry.path());
        }
    }
}
