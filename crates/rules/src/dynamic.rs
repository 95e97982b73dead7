//! `dynamic_output`: actions that are declared once some generated files can be read.
//!
//! Until then an alias stands for each of its outputs. Its expansion adds the actions, and gives
//! each alias its file.

use crate::evaluation::{Evaluation, KeptFunction};
use crate::registry::{Deferred, Registry, defer};
use crate::values::{Artifact, ArtifactContent, Context, Uses};
use crate::{Action, add_actions};
use anyhow::{Result, ensure};
use hone_base::Digest;
use hone_graph::{ActionId, Flags, Graph};
use serde::{Deserialize, Serialize};
use starlark::codemap::FileSpan;
use starlark::values::dict::AllocDict;
use std::rc::Rc;

const TRIGGER: &str = ":dynamic/";

#[derive(Clone, Serialize, Deserialize)]
pub struct Dynamic {
    /// Stable across evaluations. A nested one has the form `OUTER.OWN`.
    pub id: String,
    /// The files that its function may read.
    pub reads: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Expansion {
    pub actions: Vec<Action>,
    pub dynamics: Vec<Dynamic>,
    /// Each alias, and the file that it now stands for.
    bindings: Vec<(String, String)>,
}

/// What is needed to call a dynamic output's function.
#[derive(Clone)]
pub struct Call {
    pub function: KeptFunction,
    pub context: Context,
    pub reads: Vec<Artifact>,
    pub outputs: Vec<Artifact>,
    pub place: Option<FileSpan>,
    /// The deferred outputs of the registry that declared it, set when that is finished.
    pub deferred: Rc<Deferred>,
}

impl Dynamic {
    /// The id of the dynamic output that `file` triggers, if any.
    pub fn id_of(file: &[u8]) -> Option<&str> {
        str::from_utf8(file).ok()?.strip_prefix(TRIGGER)
    }
}

impl Expansion {
    /// Returns the actions that are new or amended.
    pub fn apply(&self, graph: &mut Graph) -> Result<Vec<ActionId>, String> {
        let mut changed = add_actions(graph, &self.actions)?;
        for (alias, file) in &self.bindings {
            let (alias, file) = (graph.file(alias.as_bytes()), graph.file(file.as_bytes()));
            let id = graph
                .producer(alias)
                .filter(|&id| graph.amend(id, &[], &[file], Flags::NONE).is_ok());
            changed.push(id.ok_or("an expansion does not fit the graph [this is a bug]")?);
        }
        Ok(changed)
    }
}

fn alias(id: &str, output: &Artifact) -> String {
    format!(":bound/{id}/{}", output.path)
}

pub fn declare(evaluation: &Evaluation, call: Call) -> Result<()> {
    ensure!(
        !call.reads.is_empty() && !call.outputs.is_empty(),
        "`dynamic` and `outputs` each need a file"
    );
    let own = Digest::of(call.outputs[0].path.as_bytes()).short();
    let id = evaluation
        .expanding
        .borrow()
        .as_ref()
        .map_or(own.clone(), |outer| format!("{outer}.{own}"));
    ensure!(id.matches('.').count() < 10, "dynamic outputs may be nested at most 10 deep");
    let (trigger, mut registry) = (format!("{TRIGGER}{id}"), evaluation.registry.borrow_mut());
    let reads = registry.files(&Uses { inputs: call.reads.clone(), ..Uses::default() });
    ensure!(call.reads.iter().all(|it| !it.is_directory), "`dynamic` takes files, not directories");
    registry.actions.push(Action::alias(trigger.clone(), reads.clone()));
    for output in &call.outputs {
        registry.bind(output)?;
        registry.deferred.insert(output.path.to_string(), alias(&id, output));
        let (after, expansion) = (vec![trigger.clone()], Some(trigger.clone()));
        let unbound = Action::alias(alias(&id, output), Vec::new());
        registry.actions.push(Action { after, expansion, ..unbound });
    }
    registry.dynamics.push(Dynamic { id: id.clone(), reads });
    evaluation.calls.borrow_mut().insert(id, call);
    Ok(())
}

/// Takes the registry, once nothing more will be declared in it.
pub fn finish_registry(evaluation: &Evaluation) -> Result<Registry, String> {
    let mut registry = evaluation.registry.take();
    registry.finish().map_err(|error| error.to_string())?;
    let (deferred, mut calls) = (Rc::new(registry.deferred.clone()), evaluation.calls.borrow_mut());
    for dynamic in &registry.dynamics {
        calls.entry(dynamic.id.clone()).and_modify(|call| call.deferred = deferred.clone());
    }
    Ok(registry)
}

pub fn expand(evaluation: &Evaluation, id: &str) -> Result<Expansion, String> {
    // The outer expansion may have been loaded from its record, and so has not declared this call.
    if let Some((outer, _)) =
        id.rsplit_once('.').filter(|_| !evaluation.calls.borrow().contains_key(id))
    {
        expand(evaluation, outer)?;
    }
    let call = evaluation
        .calls
        .borrow()
        .get(id)
        .cloned()
        .ok_or("the build files changed during the build")?;
    evaluation.expanding.replace(Some(id.to_owned()));
    let mut registry = Registry::default();
    registry.deferred.clone_from(&call.deferred);
    for output in &call.outputs {
        registry.deferred.remove(&*output.path);
        registry.declare(output, &call.context.owner).map_err(|error| error.to_string())?;
    }
    evaluation.registry.replace(registry);
    evaluation.run_alone(call.context.place.clone(), call.place.clone(), |eval| {
        let heap = eval.heap();
        let content =
            |file: &Artifact| ArtifactContent::new(evaluation.setup.absolute(&file.path).into());
        let arguments = [
            heap.alloc(call.context.clone()),
            heap.alloc(AllocDict(call.reads.iter().map(|it| (it.clone(), content(it))))),
            heap.alloc(AllocDict(call.outputs.iter().map(|it| (it.clone(), it.clone())))),
        ];
        evaluation.run_rule(&call.context, call.function, &arguments, eval).map(drop)
    })?;
    let Registry { actions, dynamics, deferred, .. } = finish_registry(evaluation)?;
    let binding = |output: &Artifact| {
        let mut file = output.path.to_string();
        defer(&deferred, &mut file);
        (alias(id, output), file)
    };
    Ok(Expansion { actions, dynamics, bindings: call.outputs.iter().map(binding).collect() })
}
