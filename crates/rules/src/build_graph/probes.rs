//! Answers an evaluation's probes by having their actions built.

use super::{ConfigureVendored, HostServices};
use crate::{Answer, Host, Probe, add_actions};
use foldhash::{HashMap, HashSet};
use hone_base::{Digest, layout, remove_tree};
use hone_graph::{Builder, FactSource, Graph, Memo};
use hone_project::vendored::{Offer, Vendored};
use std::path::Path;
use std::sync::Arc;

pub struct ProbeRunner<'a> {
    /// `None` when an evaluation is repeated, and every probe is up to date already.
    builder: Option<&'a mut dyn Builder>,
    /// Likewise for vendored projects.
    pub configure: Option<ConfigureVendored<'a>>,
    services: HostServices,
    known: HashMap<Probe, Answer>,
    pub asked: Vec<(Probe, Digest)>,
}

impl<'a> ProbeRunner<'a> {
    pub fn new(builder: Option<&'a mut dyn Builder>, services: HostServices) -> Self {
        Self { builder, configure: None, services, known: HashMap::default(), asked: Vec::new() }
    }

    /// Runs all earlier probes together. If one has changed, the next evaluation reuses these answers.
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
            builder.build(&mut graph, &targets).map_err(|it| it.to_string())?;
        }
        for &probe in probes {
            self.known.insert(probe.clone(), probe.answer()?);
        }
        Ok(())
    }
}

impl Host for ProbeRunner<'_> {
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

    fn vendored(&mut self, project: &Vendored) -> Result<Memo<Offer>, String> {
        match self.configure {
            Some(configure) => configure(project).map_err(|error| format!("{error:#}")),
            None => project.recorded().ok_or("it has been removed during the build".into()),
        }
    }

    fn facts(&self) -> Arc<dyn FactSource> {
        self.services.facts.clone()
    }

    fn print(&mut self, text: &str) {
        (self.services.print)(text);
    }

    fn peak_kb(&self) -> Option<u64> {
        (self.services.peak_kb)()
    }
}

/// Removes the answers that the build files no longer ask for.
pub fn forget_others(probes: &[(Probe, Digest)]) {
    let kept: HashSet<_> = probes.iter().flat_map(|it| it.0.action().outputs).collect();
    for entry in Path::new(layout::PROBES).read_dir().into_iter().flatten().flatten() {
        if entry.path().extension().is_some() && !kept.contains(&*entry.path().to_string_lossy()) {
            remove_tree(&entry.path());
        }
    }
}
