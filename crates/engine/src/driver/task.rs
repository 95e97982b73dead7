//! What the engine knows of a running action, and what the executor is told of that.

use crate::Workspace;
use crate::freshness::{FileStates, Freshness, alias_of};
use foldhash::HashSet;
use hone_base::{Time, path};
use hone_executor::{ActionFiles, Task, TraceResult};
use hone_graph::{Action, ActionId, FileId, Flags, Graph, Kind, Locality, ToolModel, Traced, Work};
use hone_os::Found;
use hone_remote::Policy;
use std::path::PathBuf;
use std::sync::Arc;

/// An action from its start, through any stages, to its end.
pub struct Attempt {
    pub kind: Kind,
    pub started: Time,
    pub started_ms: u64,
    /// Why it runs.
    pub reasons: Vec<String>,
    /// As in [`hone_graph::Prepared`].
    pub settings: Vec<&'static str>,
    pub opaque_reason: Option<String>,
    /// It was up to date, and runs only to be compared.
    pub is_checked: bool,
    /// Its first output was on the server when it began.
    pub was_deferred: bool,
    /// Present if the action is traced. Its traced stages share the files and the model.
    pub traced: Option<(Arc<ActionFiles>, Arc<dyn ToolModel>)>,
    pub has_stages: bool,
    /// The directory of its first stage, which the files of the others are in or under.
    pub stage_directory: Option<Vec<u8>>,
    pub stage_output: Vec<u8>,
    pub stage_traces: Vec<TraceResult>,
}

impl Attempt {
    pub fn new(kind: Kind, started_ms: u64) -> Self {
        let (started, reasons, settings, opaque_reason, is_checked, was_deferred) =
            Default::default();
        let (traced, has_stages, stage_directory, stage_output, stage_traces) = Default::default();
        Self {
            kind,
            started,
            started_ms,
            reasons,
            settings,
            opaque_reason,
            is_checked,
            was_deferred,
            traced,
            has_stages,
            stage_directory,
            stage_output,
            stage_traces,
        }
    }
}

/// The task for a traced command of the action `id`, or of one of its stages.
pub fn traced_task(
    workspace: &mut Workspace<'_>,
    freshness: &mut Freshness<'_>,
    (id, attempt): (ActionId, &mut Attempt),
    (work, traced): (Work, &Traced),
    is_stage: bool,
    remote: Option<&Policy>,
) -> Task {
    let (model, action) = (&traced.model, workspace.graph.action(id));
    let files = || (Arc::new(files_of(action, freshness.files(), &**model)), model.clone());
    let mut task = Task::new(work, attempt.traced.get_or_insert_with(files).0.clone());
    (task.is_stage, task.check) = (is_stage, workspace.options.check.then(Vec::new));
    task.remote.stage_directory.clone_from(&attempt.stage_directory);
    if is_stage {
        return task;
    }
    let (policy, output) = (model.policy(), action.outputs()[0]);
    task.staged_since = attempt.has_stages.then_some(attempt.started);
    // An input scan finds only what is read, and the declared inputs may be thousands.
    if policy.refers_to_inputs || (remote.is_some() && traced.locality != Locality::Remote) {
        let inputs = inputs_behind_aliases(action, freshness.files()).into_iter();
        task.remote.inputs = inputs.map(|file| model.spell(workspace.graph.path(file))).collect();
    }
    if policy.refers_to_inputs {
        task.deferred_inputs =
            task.remote.inputs.iter().map(|it| path::from_bytes(it).into()).collect();
    }
    task.remote.may_execute = remote
        .is_some_and(|it| it.runs_links || traced.locality != Locality::PrefersLocal)
        && !policy.refers_to_inputs
        && !policy.is_precompiled
        && !action.is(Flags::LOCAL_ONLY);
    // An output that has been on this machine is never deferred, since another file may refer to it.
    task.remote.may_defer_output = remote.is_some()
        && policy.is_intermediate
        && (freshness.files().found(output) == Found::Missing || attempt.was_deferred)
        && !freshness.is_wanted(workspace, output);
    let Some(made) = workspace.journal.pure_trace(output).map(|trace| trace.made) else {
        return task;
    };
    // An archiver adds to what it finds, and would keep the member of a source that has gone.
    task.removes_outputs = policy.updates_outputs
        && !action.is(Flags::RESTAT)
        && freshness.checks().chunk_holds(workspace, made);
    if let Some(expected) = task.check.as_mut().filter(|_| attempt.is_checked) {
        let facts = workspace.journal.facts();
        let made = facts.chunk(made).iter().map(|&id| facts.fact(id));
        expected.extend(made.filter_map(|it| Some((it.name.to_vec(), it.value.file_digest()?))));
    }
    task
}

fn files_of(action: Action<'_>, files: &FileStates<'_>, model: &dyn ToolModel) -> ActionFiles {
    let (graph, mut seen) = (action.graph(), HashSet::default());
    // The inputs whose content is in the key, and among the facts whether the command reads them or not.
    let keyed = match action.is(Flags::DECLARED) {
        true if action.is(Flags::NAMES_INPUTS) => Vec::new(),
        // Many actions may share a large set, and each pays only for what it is traced to read of it.
        true => {
            let inputs = action.read_inputs().iter().copied();
            inputs.filter(|&it| alias_of(graph, it).is_none()).collect()
        }
        false => inputs_behind_aliases(action, files),
    };
    let mut spell = |files: &[FileId]| {
        let spelled = files.iter().map(|&file| model.spell(graph.path(file)));
        spelled.filter(|name| seen.insert(name.clone())).collect::<Vec<_>>()
    };
    let (outputs, inputs, text) = (spell(action.outputs()), spell(&keyed), action.text());
    let (depfile, response_file) = (model.spell(text.depfile), text.response_file.to_vec());
    ActionFiles { inputs, outputs, depfile, response_file }
}

fn inputs_behind_aliases(action: Action<'_>, files: &FileStates<'_>) -> Vec<FileId> {
    let mut pending: Vec<_> = action.read_inputs().iter().rev().copied().collect();
    let (mut inputs, mut seen) = (Vec::new(), HashSet::default());
    while let Some(file) = pending.pop() {
        match alias_of(action.graph(), file) {
            _ if !seen.insert(file) => {}
            Some(alias) => {
                // A file of the alias's name counts as well, if there is one.
                inputs.extend((files.found(file) != Found::Missing).then_some(file));
                pending.extend(alias.read_inputs().iter().rev());
            }
            None => inputs.push(file),
        }
    }
    inputs
}

/// Finds the deferred outputs that work with no tracer could read.
#[derive(Default)]
pub struct DeferredInputs {
    /// Actions that have no deferred output, and depend on no action that has one.
    clear: HashSet<ActionId>,
}

impl DeferredInputs {
    /// The work may read whatever is sure to have been built before it, unless it `reads_only_declared`.
    pub fn before(
        &mut self,
        graph: &Graph,
        files: &mut FileStates<'_>,
        id: ActionId,
        reads_only_declared: bool,
    ) -> Vec<PathBuf> {
        let (mut deferred, mut seen) = (Vec::<PathBuf>::new(), HashSet::default());
        let mut pending = Vec::from_iter(files.has_dangling_link().then_some(id));
        while let Some(action) = pending.pop() {
            for &input in graph.action(action).inputs() {
                let Some(producer) = graph.producer(input) else { continue };
                if files.is_deferred(graph, input) {
                    deferred.push(path::from_bytes(graph.path(input)).into());
                }
                let goes_on = !reads_only_declared || graph.action(producer).is(Flags::PHONY);
                if goes_on && !self.clear.contains(&producer) && seen.insert(producer) {
                    pending.push(producer);
                }
            }
        }
        if deferred.is_empty() && !reads_only_declared {
            self.clear.extend(seen);
        }
        deferred.sort();
        deferred.dedup();
        deferred
    }
}
