//! `dynamic_output`: actions that are declared once some generated files can be read.
//!
//! Until then an alias stands for each of its outputs. Its expansion adds the actions, and gives
//! each alias its file.

use crate::evaluation::{Evaluation, Held};
use crate::sheet::{Deferred, Sheet, defer};
use crate::values::{Artifact, ArtifactContent, Context, Uses};
use crate::{Action, add_actions};
use anyhow::{Result, ensure};
use hone_graph::{ActionId, Digest, Flags, Graph};
use serde::{Deserialize, Serialize};
use starlark::codemap::FileSpan;
use starlark::values::dict::AllocDict;
use std::rc::Rc;

const TRIGGER: &str = ":dynamic/";

#[derive(Clone, Serialize, Deserialize)]
pub struct Dynamic {
    /// The same in each evaluation. That of one inside another is the other's, a dot and its own.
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

/// What is needed to call its function.
#[derive(Clone)]
pub struct Call {
    pub function: Held,
    pub context: Context,
    pub reads: Vec<Artifact>,
    pub outputs: Vec<Artifact>,
    pub place: Option<FileSpan>,
    /// Those of the sheet that it is on, once that is finished.
    pub deferred: Rc<Deferred>,
}

impl Dynamic {
    /// Its id, if `file` is the one whose expansion it is.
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

impl Evaluation {
    pub(crate) fn defer(&self, call: Call) -> Result<()> {
        ensure!(
            !call.reads.is_empty() && !call.outputs.is_empty(),
            "`dynamic` and `outputs` each need a file"
        );
        let own = Digest::of(call.outputs[0].path.as_bytes()).short();
        let id =
            self.expanding.borrow().as_ref().map_or(own.clone(), |outer| format!("{outer}.{own}"));
        ensure!(id.matches('.').count() < 10, "dynamic outputs may be nested at most 10 deep");
        let (trigger, mut sheet) = (format!("{TRIGGER}{id}"), self.sheet.borrow_mut());
        let reads = sheet.files(&Uses { inputs: call.reads.clone(), ..Uses::default() });
        ensure!(
            call.reads.iter().all(|it| !it.is_directory),
            "`dynamic` takes files, not directories"
        );
        sheet.actions.push(Action::alias(trigger.clone(), reads.clone()));
        for output in &call.outputs {
            sheet.bind(output)?;
            sheet.deferred.insert(output.path.to_string(), alias(&id, output));
            let (after, expansion) = (vec![trigger.clone()], Some(trigger.clone()));
            sheet.actions.push(Action {
                after,
                expansion,
                ..Action::alias(alias(&id, output), Vec::new())
            });
        }
        sheet.dynamics.push(Dynamic { id: id.clone(), reads });
        self.calls.borrow_mut().insert(id, call);
        Ok(())
    }

    /// Takes the sheet, which is complete.
    pub(crate) fn finish_sheet(&self) -> Result<Sheet, String> {
        let mut sheet = self.sheet.take();
        sheet.finish().map_err(|error| error.to_string())?;
        let (deferred, mut calls) = (Rc::new(sheet.deferred.clone()), self.calls.borrow_mut());
        for dynamic in &sheet.dynamics {
            calls.entry(dynamic.id.clone()).and_modify(|call| call.deferred = deferred.clone());
        }
        Ok(sheet)
    }

    pub(crate) fn expand(&self, id: &str) -> Result<Expansion, String> {
        // The expansion around it may have come from the record, and not from this evaluation.
        if let Some((outer, _)) =
            id.rsplit_once('.').filter(|_| !self.calls.borrow().contains_key(id))
        {
            self.expand(outer)?;
        }
        let call = self
            .calls
            .borrow()
            .get(id)
            .cloned()
            .ok_or("the build files changed during the build")?;
        self.expanding.replace(Some(id.to_owned()));
        let mut sheet = Sheet::default();
        sheet.deferred.clone_from(&call.deferred);
        for output in &call.outputs {
            sheet.deferred.remove(&*output.path);
            sheet.declare(output, &call.context.owner).map_err(|error| error.to_string())?;
        }
        self.sheet.replace(sheet);
        self.run_alone(call.context.place.clone(), call.place.clone(), |eval| {
            let heap = eval.heap();
            let content =
                |file: &Artifact| ArtifactContent::new(self.setup.absolute(&file.path).into());
            let arguments = [
                heap.alloc(call.context.clone()),
                heap.alloc(AllocDict(call.reads.iter().map(|it| (it.clone(), content(it))))),
                heap.alloc(AllocDict(call.outputs.iter().map(|it| (it.clone(), it.clone())))),
            ];
            self.run_rule(&call.context, call.function, &arguments, eval).map(drop)
        })?;
        let Sheet { actions, dynamics, deferred, .. } = self.finish_sheet()?;
        let binding = |output: &Artifact| {
            let mut file = output.path.to_string();
            defer(&deferred, &mut file);
            (alias(id, output), file)
        };
        Ok(Expansion { actions, dynamics, bindings: call.outputs.iter().map(binding).collect() })
    }
}
