//! A traced command as a server can do it. A worker's trace is played into the recording that a
//! run here would have, so its result has the same facts.

use super::own_files::is_plainly_inside;
use super::{Keyed, Recording, TracedJob};
use crate::Outcome;
use crate::job::{Done, Tools};
use crate::remote::{
    Arrival, Delivery, Executed, Request, Task, Trip, describe_products, fetch_placeholders,
};
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_exec::Exit;
use hone_exec::remote::{Fault, Glimpse, Order, Product, Report, SharedResult, Verb};
use hone_graph::{Aspect, Digest, Evidence, Probe, Role, path};
use hone_store::{Candidate, Content, Store};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

/// What the scheduler knows of an action that bears on doing it elsewhere.
#[derive(Default)]
pub struct Travel {
    pub may_execute: bool,
    pub is_compile: bool,
    /// Its first output need not be downloaded.
    pub may_stay: bool,
    /// All the files that it declares, even those that are not in its key.
    pub inputs: Vec<Vec<u8>>,
    /// For a stage of a link, or the link itself: where its stages' files are.
    pub own_directory: Option<Vec<u8>>,
}

impl Task for TracedJob {
    fn run(&self, tools: &Tools) -> Done {
        self.timed(tools, || Ok(self.restore_or_trace(tools))).unwrap_or_else(|_| Done::lost())
    }

    fn look_up(self: Arc<Self>, trip: &Trip<'_>) -> Result<Option<Arrival>, Fault> {
        let Trip { tools, cluster, cancel } = *trip;
        let keyed =
            cluster.gate.pass(|| self.keyed(tools)).map_err(|_| Fault::Unfit(String::new()))?;
        let stored = cluster.gate.pass(|| {
            let candidates = tools.store.as_ref()?.candidates(keyed.key);
            let mut answers = self.answers(tools, &keyed);
            let mut own = candidates.iter().filter(|it| keyed.is_local(&it.probes));
            own.find_map(|it| Some((answers.confirm(&it.probes, it.id)?, it.clone())))
        });
        if let (Some((read, candidate)), Some(store)) = (stored, tools.store.clone()) {
            let restore = move |job: &Self, tools: &Tools| {
                job.restore(tools, &store, keyed.key, &candidate, read)
            };
            return Ok(Some(self.arrival(restore)));
        }

        let shared = cluster.remote.look_up(keyed.key, cancel)?;
        let found = cluster.gate.pass(|| {
            let mut answers = self.answers(tools, &keyed);
            let mut usable = shared.iter().filter(|it| {
                keyed.is_local(&it.probes) && self.stray(tools, &it.products).is_none()
            });
            usable.find_map(|it| Some((answers.confirm(&it.probes, it.id)?, it.clone())))
        });
        let Some((read, SharedResult { probes, id, products, diagnostics })) = found else {
            return self.look_up_elsewhere(trip, keyed, &shared);
        };
        let delivery = match self.fetch(trip, products, self.travel.may_stay, false) {
            Err(Fault::Gone) => return Ok(None),
            delivery => delivery?,
        };
        Ok(Some(self.arrival(move |job, tools| {
            delivery.commit(&job.subject.outputs)?;
            let candidate = Candidate { probes, id, outputs: delivery.outputs(), diagnostics };
            let done = job.restored(tools, keyed.key, &candidate, read)?;
            let note = delivery.is_whole().then(|| job.keep(tools, &keyed, candidate)).flatten();
            Ok(Done { outcome: Outcome::RemoteRestored, note, ..done })
        })))
    }

    fn may_execute(&self) -> bool {
        self.travel.may_execute
    }

    fn execute(self: Arc<Self>, trip: &Trip<'_>) -> Result<Arrival, Fault> {
        let (purity, terms) = (&self.subject.purity, self.subject.purity.terms());
        let keyed = trip.cluster.gate.pass(|| self.keyed(trip.tools)).map_err(Fault::Unfit)?;
        let request = Request {
            forecast: &|also| purity.forecast(&self.line, also),
            declared: &self.travel.inputs,
            outputs: &self.subject.outputs,
            depfile: &self.subject.depfile,
            variables: &terms.variables,
            scope: terms.scope,
            checkout: terms.checkout.as_deref().or(terms.places.get(Role::Source)),
            is_compiler: self.travel.is_compile,
            review: &|report, order| self.review(trip.tools, report, order),
        };
        let (executed, delivery) = trip.execute_and_fetch(&request, |executed| {
            let may_stay = self.travel.may_stay && !executed.needs_search;
            self.fetch(
                trip,
                executed.report.products.clone(),
                may_stay,
                !executed.report.was_cached,
            )
        })?;
        Ok(self.arrival(move |job, tools| job.adopt(tools, &keyed, executed, &delivery)))
    }
}

impl TracedJob {
    /// Looks for a result of another checkout, in the store and then among those of the server.
    fn look_up_elsewhere(
        self: Arc<Self>,
        trip: &Trip<'_>,
        keyed: Keyed,
        shared: &[SharedResult],
    ) -> Result<Option<Arrival>, Fault> {
        let (tools, gate) = (trip.tools, &trip.cluster.gate);
        let in_store = |store: &Store| {
            let candidates = store.candidates(keyed.key);
            let (candidate, found) = self.first_elsewhere(tools, &keyed, &candidates)?;
            Some((self.relocated(tools, store, candidate, &found)?, found))
        };
        if let Some(store) = tools.store.clone()
            && let Some((candidate, found)) = gate.pass(|| in_store(&store))
        {
            return Ok(Some(self.arrival(move |job, tools| {
                job.restore_relocated(tools, &store, &keyed, &candidate, found)
            })));
        }
        let find = || {
            shared
                .iter()
                .find_map(|it| Some((it, self.elsewhere(tools, &keyed, &it.probes, it.id)?)))
        };
        let Some((result, found)) = gate.pass(find).filter(|it| !it.1.is_bound) else {
            return Ok(None);
        };
        let SharedResult { mut products, diagnostics, .. } = result.clone();
        products.iter_mut().for_each(|it| it.path = found.relocation.apply(&it.path).into_owned());
        if self.stray(tools, &products).is_some() {
            return Ok(None);
        }
        let delivery = match self.fetch(trip, products, false, false) {
            Err(Fault::Gone) => return Ok(None),
            delivery => delivery?,
        };
        let outputs = delivery.outputs();
        let is_right = gate.pass(|| {
            self.can_relocate(tools, &found, &outputs, &|output, judge| {
                delivery.inspect(output, judge)
            })
        });
        Ok(is_right.then(|| {
            self.arrival(move |job, tools| {
                delivery.commit(&job.subject.outputs)?;
                let done = job.conclude_relocation(tools, &keyed, found, &outputs, &diagnostics)?;
                Ok(Done { outcome: Outcome::RemoteRestored, ..done })
            })
        }))
    }

    pub(super) fn share(&self, tools: &Tools, key: Digest, candidate: &Candidate) {
        if let Some(cluster) = tools.cluster.as_ref().filter(|it| !it.remote.policy().is_read_only)
            && !candidate.reveals_variable(&|name| self.subject.purity.is_public(name))
            && let Ok((products, files)) =
                describe_products(&candidate.outputs, &self.subject.depfile)
            && self.stray(tools, &products).is_none()
        {
            let Candidate { probes, id, diagnostics, .. } = candidate.clone();
            cluster.remote.share(key, SharedResult { probes, id, products, diagnostics }, files);
        }
    }

    fn arrival(
        self: Arc<Self>,
        work: impl FnOnce(&Self, &Tools) -> io::Result<Done> + Send + 'static,
    ) -> Arrival {
        Box::new(move |tools| {
            self.timed(tools, || work(&self, tools))
                .map_err(|error| format!("its result could not be used: {error}"))
        })
    }

    /// Does what every way of getting the result has in common.
    fn timed(&self, tools: &Tools, work: impl FnOnce() -> io::Result<Done>) -> io::Result<Done> {
        let (started, terms) = (Instant::now(), self.subject.purity.terms());
        let members = self.travel.inputs.iter().filter(|_| terms.refers_to_inputs);
        let members: Vec<PathBuf> = members.map(|it| path::from_bytes(it).into()).collect();
        if !fetch_placeholders(tools, &members) {
            return Ok(Done::lost());
        }
        let mut done = work()?;
        if let Some(traced) = &mut done.traced {
            traced.only_searches = terms.only_searches;
            self.staged_since
                .iter()
                .for_each(|&it| traced.add_consulted(tools, &self.consulted, it));
        }
        Ok(Done { ms: done.ms.max(started.elapsed().as_millis() as u32), ..done })
    }

    fn fetch(
        &self,
        trip: &Trip<'_>,
        products: Vec<Product>,
        may_stay: bool,
        is_new: bool,
    ) -> Result<Delivery, Fault> {
        let first = &self.subject.outputs[0];
        Delivery::fetch(
            trip,
            products,
            path::from_bytes(first),
            (may_stay.then_some(first), is_new),
        )
    }

    /// The first product that is not this command's to write.
    fn stray<'a>(&self, tools: &Tools, products: &'a [Product]) -> Option<&'a Product> {
        let inner =
            |it: &[u8]| path::canonical(path::within(it, tools.observer.directory()).unwrap_or(it));
        let outputs: Vec<_> = self.subject.outputs.iter().map(|it| inner(it)).collect();
        let own_directory = self.travel.own_directory.as_deref().map(inner);
        let is_allowed = |Product { path: name, content, .. }: &Product| {
            let file = path::tidy(path::within(name, tools.observer.directory()).unwrap_or(name));
            let is_in = |directory: &Vec<u8>| path::within(&file, directory).is_some();
            let is_beside = || {
                own_directory.iter().any(is_in)
                    || *file == inner(&self.subject.depfile)
                    || self.subject.purity.may_write(&outputs, &file)
            };
            self.subject.outputs.contains(name)
                || (!name.is_empty() && *name == self.subject.depfile)
                || (is_plainly_inside(&file)
                    && *file != *b"."
                    && (outputs.iter().any(is_in)
                        || (!matches!(content, Content::Link(_)) && is_beside())))
        };
        let leaves = products.iter().filter(|it| !matches!(it.content, Content::Directory));
        let leaves: HashSet<_> = leaves.map(|it| inner(&it.path)).collect();
        let is_under_leaf = |product: &Product| {
            let file = inner(&product.path);
            file.find_iter("/").any(|end| leaves.contains(&file[..end]))
        };
        products.iter().find(|product| !is_allowed(product) || is_under_leaf(product))
    }

    fn review(&self, tools: &Tools, report: &Report, order: &Order) -> Result<bool, String> {
        if let Some(product) = self.stray(tools, &report.products) {
            return Err(format!("it writes {}, which it does not declare", product.path.as_bstr()));
        }
        let paths = |verb| report.steps.iter().filter(move |step| step.verb == verb);
        let is_there = |name: &&[u8]| {
            !report.steps.iter().any(|it| it.glimpse == Some(Glimpse::Absent) && it.path == *name)
        };
        let review = self.subject.purity.review(&Evidence {
            executed: paths(Verb::Execute).map(|step| &step.path[..]).filter(is_there).collect(),
            opened: paths(Verb::Read).map(|step| &step.path[..]).collect(),
            printed: !report.output.is_empty(),
            ..Evidence::default()
        });
        let is_withheld = |probe: &&Probe| match probe.aspect {
            Aspect::Variable | Aspect::Ambient => {
                probe.name.is_empty()
                    || (std::env::var_os(path::from_bytes(&probe.name)).is_some()
                        && !order.variables.iter().any(|(name, _)| name.as_bytes() == probe.name))
            }
            aspect => aspect == Aspect::Processor,
        };
        match (review.objection, review.probes.iter().find(is_withheld)) {
            (Some(objection), _) => Err(objection.text().into()),
            (_, Some(probe)) if probe.name.is_empty() => {
                Err("it depends on this machine's variables or processor".into())
            }
            (_, Some(probe)) => {
                Err(format!("it heeds the variable {}, which is not sent", probe.name.as_bstr()))
            }
            _ => Ok(review.probes.iter().any(|probe| probe.aspect == Aspect::Place)),
        }
    }

    fn adopt(
        &self,
        tools: &Tools,
        keyed: &Keyed,
        executed: Executed,
        delivery: &Delivery,
    ) -> io::Result<Done> {
        let Executed { report, agreed, .. } = executed;
        self.remove_outputs();
        let mut recording = Recording::new(&tools.observer, self, keyed);
        report.steps.iter().for_each(|step| recording.see(step.verb.on(&step.path)));
        let committed = delivery.commit(&self.subject.outputs);
        let (mut traced, candidate) = recording.conclude(&report.output);
        let is_moved = |fact: &&crate::journal::Observed| match fact.probe.aspect {
            Aspect::Content => agreed.get(&fact.probe.name).is_some_and(|&seen| seen != fact.seen),
            aspect => aspect == Aspect::Date,
        };
        let moved = traced
            .read
            .iter()
            .find(is_moved)
            .map(|it| format!("{} changed", it.probe.name.as_bstr()));
        let fault = committed.err().map(|it| it.to_string()).or(moved);
        let (Some(candidate), None) = (candidate, &fault) else {
            self.remove_outputs();
            let objection = traced.objection.map(|objection| objection.text().to_owned());
            return Err(io::Error::other(fault.or(objection).unwrap_or_default()));
        };
        self.share(tools, keyed.key, &candidate);
        traced.results.push((keyed.key, candidate.id));
        let note = delivery.is_whole().then(|| self.keep(tools, keyed, candidate)).flatten();
        let done = Done::ran(Exit { output: report.output, ..Exit::default() }, report.ms);
        let outcome = if report.was_cached { Outcome::RemoteRestored } else { Outcome::Remote };
        Ok(Done { outcome, note, traced: Some(Box::new(traced)), ..done })
    }
}
