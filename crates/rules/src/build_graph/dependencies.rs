//! Gives an evaluation its packages. They are solved together, and only an evaluation can say which
//! are wanted, so it runs with a guess, and again until the guess was right.

use super::probes::ProbeRunner;
use crate::{Answer, Dependency, Description, Host, Interpreter, Package, Probe, Setup};
use anyhow::{Error, Result, bail};
use hone_graph::{FactSource, Memo};
use hone_project::Configuration;
use hone_project::vendored::{Offer, Vendored};
use std::sync::Arc;

/// A build file may stop at each package that is only guessed, and each then costs a round.
const MAX_ROUNDS: usize = 100;

/// Solves and installs packages for an evaluation.
pub trait Packages {
    /// Installs `wanted`, and returns a package for each. It is quick if nothing has changed.
    fn provide(
        &mut self,
        wanted: &[Dependency],
        configuration: &Configuration,
    ) -> Result<Vec<Package>>;
}

pub type Provided = Vec<(Dependency, Package)>;

/// The host for one round. It answers from `guess`, and records what was asked.
pub struct GuessingHost<'h> {
    host: &'h mut dyn Host,
    guess: &'h Provided,
    asked: Provided,
    /// Output before the first package is the same in each round, so only the first round prints it.
    is_repeat: bool,
    held_back: Vec<String>,
}

impl<'h> GuessingHost<'h> {
    pub fn new(host: &'h mut dyn Host, guess: &'h Provided, is_repeat: bool) -> Self {
        Self { host, guess, asked: Vec::new(), is_repeat, held_back: Vec::new() }
    }
}

impl Host for GuessingHost<'_> {
    fn probe(&mut self, probe: &Probe) -> Result<Answer, String> {
        self.host.probe(probe)
    }

    fn package(&mut self, dependency: &Dependency) -> Result<Package, String> {
        let package = find(self.guess, dependency).cloned();
        let package = package.unwrap_or(Package { version: "0".into(), ..Package::default() });
        if find(&self.asked, dependency).is_none() {
            self.asked.push((dependency.clone(), package.clone()));
        }
        Ok(package)
    }

    fn vendored(&mut self, project: &Vendored) -> Result<Memo<Offer>, String> {
        if self.asked.iter().any(|it| find(self.guess, &it.0).is_none()) {
            return Err("its packages are not installed yet".into());
        }
        let mut project = project.clone();
        let libraries = self.asked.iter().filter(|it| !it.0.is_tool);
        for prefix in libraries.flat_map(|it| &it.1.prefixes) {
            let known = &mut project.configuration.packages;
            known.extend((!known.contains(prefix)).then(|| prefix.clone()));
        }
        self.host.vendored(&project)
    }

    fn facts(&self) -> Arc<dyn FactSource> {
        self.host.facts()
    }

    fn print(&mut self, text: &str) {
        if !self.asked.is_empty() {
            self.held_back.push(text.to_owned());
        } else if !self.is_repeat {
            self.host.print(text);
        }
    }

    fn peak_kb(&self) -> Option<u64> {
        self.host.peak_kb()
    }
}

/// What the packages are now, for the same dependencies.
pub fn refresh(earlier: &Provided, setup: &Setup, packages: &mut dyn Packages) -> Result<Provided> {
    let wanted: Vec<_> = earlier.iter().map(|it| it.0.clone()).collect();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let found = packages.provide(&wanted, &super::configuration_of(setup))?;
    Ok(wanted.into_iter().zip(found).collect())
}

/// `guess` is what an earlier evaluation was given.
pub fn evaluate(
    setup: &Setup,
    prober: &mut ProbeRunner<'_>,
    packages: &mut dyn Packages,
    mut guess: Provided,
) -> Result<(Interpreter, Description, Provided)> {
    for round in 0..MAX_ROUNDS {
        prober.asked.clear();
        let mut host = GuessingHost::new(prober, &guess, round > 0);
        let outcome = Interpreter::evaluate(setup, &mut host);
        let GuessingHost { asked, held_back, .. } = host;
        // A failed evaluation may have named only some packages, and a subset may solve differently.
        let is_part = outcome.is_err()
            && !asked.is_empty()
            && asked.iter().all(|it| find(&guess, &it.0).is_some());
        let used = if is_part { &guess } else { &asked };
        // A list of options is not worth installing anything for, unless it cannot be had otherwise.
        let may_guess = setup.lists_options && outcome.is_ok();
        let right = if may_guess { used.clone() } else { refresh(used, setup, packages)? };
        if right == *used {
            held_back.iter().filter(|_| !may_guess).for_each(|text| prober.print(text));
            return outcome
                .map(|(interpreter, description)| (interpreter, description, right))
                .map_err(Error::msg);
        }
        guess = right;
    }
    bail!(
        "the build files never settle on their packages: what they ask for depends on what they get"
    )
}

fn find<'a>(provided: &'a Provided, dependency: &Dependency) -> Option<&'a Package> {
    provided.iter().find(|it| it.0.is_like(dependency)).map(|it| &it.1)
}
