//! A pure stage as a server can do it.

use super::PureJob;
use crate::Outcome;
use crate::job::{Ahead, Done, Tools, unwritable};
use crate::journal::PureRun;
use crate::remote::{Arrival, Delivery, Request, Task, Trip, describe_products};
use hone_exec::Exit;
use hone_exec::remote::{Fault, Product, SharedResult};
use hone_graph::{Digest, Forecast, Program, Pure, Stage, Work, path};
use hone_store::{Content, Mode, Output};
use std::path::PathBuf;
use std::sync::Arc;

pub struct PureTask {
    pub stage: Arc<Stage>,
    pub outputs: Vec<PathBuf>,
    pub previous: Option<PureRun>,
    pub checks: bool,
}

impl PureTask {
    pub fn run_after(&self, tools: &Tools, ahead: Option<Box<Ahead>>) -> Done {
        let mut done = self.job(tools).run(ahead);
        // The compiler's own messages name no original file.
        if let Outcome::Failed { .. } = done.outcome {
            let line = format!("hone: error: this stage failed: {}\n", self.stage.description);
            done.exit.output.extend(line.bytes());
        }
        done
    }

    fn pure(&self) -> &Pure {
        match &self.stage.work {
            Work::Pure(pure) => pure,
            _ => unreachable!("only a pure stage is made a task"),
        }
    }

    fn job<'a>(&'a self, tools: &'a Tools) -> PureJob<'a> {
        let Self { outputs, previous, checks, .. } = self;
        PureJob { tools, pure: self.pure(), outputs, previous: *previous, checks: *checks }
    }

    /// The products are the outputs in order, whatever paths they came with.
    fn fetch(&self, trip: &Trip<'_>, products: Vec<Product>) -> Result<Delivery, Fault> {
        let is_file = |product: &Product| product.blob().is_some() && product.size > 0;
        if products.len() != self.outputs.len() || !products.iter().all(is_file) {
            return Err(Fault::Unfit("it left no output on a worker".into()));
        }
        let rename = |(product, output)| Product {
            path: path::to_bytes::<PathBuf>(output).into(),
            ..product
        };
        let products = products.into_iter().zip(&self.outputs).map(rename).collect();
        Delivery::fetch(trip, products, &self.outputs[0], (None, true))
    }

    fn arrival(self: Arc<Self>, key: Digest, delivery: Delivery, mut done: Done) -> Arrival {
        Box::new(move |tools| {
            let job = self.job(tools);
            delivery
                .commit(&[])
                .map_err(|error| format!("its result could not be used: {error}"))?;
            let outputs = job.output_stamps().filter(|_| job.pure.inputs.is_unchanged());
            let outputs = outputs.ok_or("its inputs changed while it ran")?;
            let previous = self.previous.unwrap_or_default();
            done.pure_run =
                Some(PureRun { key, outputs, ms: previous.ms.max(done.ms), ..previous });
            job.pure.twins.succeed(key, job.outputs, &done.exit.output);
            if let Some(store) = &tools.store {
                let kept = store.keep(key, job.outputs, &done.exit.output);
                done.note = kept.err().map(|error| unwritable(store, &error));
            }
            if done.outcome == Outcome::Remote {
                job.share(key, &done.exit.output);
            }
            Ok(done)
        })
    }
}

impl Task for PureTask {
    fn run(&self, tools: &Tools) -> Done {
        self.run_after(tools, None)
    }

    fn look_up(self: Arc<Self>, trip: &Trip<'_>) -> Result<Option<Arrival>, Fault> {
        let (job, store) = (self.job(trip.tools), trip.tools.store.as_ref());
        let is_at_hand = |key| {
            job.is_up_to_date(key)
                || job.pure.twins.first(key).is_some()
                || store.is_some_and(|it| it.has_result(key))
        };
        let key = trip.cluster.gate.pass(|| job.key().ok().filter(|&key| !is_at_hand(key)));
        let key = key.ok_or(Fault::Unfit(String::new()))?;
        let Some(shared) =
            trip.cluster.remote.look_up(key, trip.cancel)?.into_iter().find(|it| it.id == key)
        else {
            return Ok(None);
        };
        let delivery = match self.fetch(trip, shared.products) {
            Err(Fault::Gone | Fault::Unfit(_)) => return Ok(None),
            delivery => delivery?,
        };
        let done = Done::ran(Exit { output: shared.diagnostics, ..Exit::default() }, 0);
        Ok(Some(self.arrival(key, delivery, Done { outcome: Outcome::RemoteRestored, ..done })))
    }

    fn may_execute(&self) -> bool {
        self.pure().reads.is_some()
    }

    fn execute(self: Arc<Self>, trip: &Trip<'_>) -> Result<Arrival, Fault> {
        let (job, pure) = (self.job(trip.tools), self.pure());
        let key = job.key().map_err(|error| Fault::Unfit(error.to_string()))?;
        let bytes = |files: &[PathBuf]| {
            files.iter().map(|it| path::to_bytes(it).to_vec()).collect::<Vec<_>>()
        };
        let line = bstr::join(" && ", pure.first.iter().chain([&pure.program]).map(shell_line));
        let forecast =
            || Forecast { line: line.clone(), portable_line: line.clone(), ..Forecast::default() };
        let outputs = bytes(&self.outputs);
        let request = Request {
            forecast: &|_| Ok(forecast()),
            declared: &bytes(&pure.reads.iter().flat_map(|reads| reads()).collect::<Vec<_>>()),
            outputs: &outputs,
            depfile: b"",
            variables: &pure.program.environment,
            scope: hone_graph::Scope::Files,
            checkout: None,
            is_compiler: true,
            review: &|_, _| Ok(false),
        };
        let here = trip.tools.observer.directory();
        let (executed, delivery) = trip.execute_and_fetch(&request, |executed| {
            let made = |output: &Vec<u8>| {
                let inner = path::canonical(path::within(output, here).unwrap_or(output));
                executed.report.products.iter().find(|product| product.path == inner).cloned()
            };
            self.fetch(trip, outputs.iter().filter_map(made).collect())
        })?;
        let report = executed.report;
        let outcome = if report.was_cached { Outcome::RemoteRestored } else { Outcome::Remote };
        let done = Done::ran(Exit { output: report.output, ..Exit::default() }, report.ms);
        Ok(self.arrival(key, delivery, Done { outcome, ..done }))
    }
}

impl PureJob<'_> {
    /// For a stage whose outputs are in place.
    pub(super) fn share(&self, key: Digest, diagnostics: &[u8]) {
        let Some(cluster) =
            self.tools.cluster.as_ref().filter(|it| !it.remote.policy().is_read_only)
        else {
            return;
        };
        let output = |file: &PathBuf| {
            let content = Content::File(Digest::of_file(file)?, Mode::Plain);
            Ok(Output::new(path::to_bytes(file).into(), content))
        };
        let outputs = self.outputs.iter().map(output).collect::<std::io::Result<Vec<_>>>();
        if let Ok((mut products, files)) = outputs.and_then(|it| describe_products(&it, b"")) {
            products.iter_mut().for_each(|product| product.path.clear());
            let result = SharedResult {
                probes: Vec::new(),
                id: key,
                products,
                diagnostics: diagnostics.into(),
            };
            cluster.remote.share(key, result, files);
        }
    }
}

fn shell_line(program: &Program) -> Vec<u8> {
    let words = [program.path.as_os_str()]
        .into_iter()
        .chain(program.arguments.iter().map(|it| it.as_os_str()));
    bstr::join(" ", words.map(|word| hone_graph::quote_for_shell(word.as_encoded_bytes())))
}
