//! What one file is made from, and what is made from it.

use super::invocation::{Invocation, ToolResult};
use crate::{Discoveries, Manifest, targets};
use hone_graph::{Action, FileId, Graph};

pub fn query(call: &mut Invocation<'_>) -> ToolResult {
    let mut manifest = call.load()?;
    if call.arguments.is_empty() {
        return Err("expected a target to query".to_owned().into());
    }
    let mut discoveries = Discoveries::default();
    for name in std::mem::take(&mut call.arguments) {
        let file = targets::resolve_one(&mut manifest, &name)?;
        expand_producer(call, &mut manifest, &mut discoveries, file)?;
        let graph = &manifest.graph;
        let list = |call: &mut Invocation<'_>, heading: &str, files: Vec<FileId>| {
            if !files.is_empty() || heading == "outputs" {
                writeln!(call.out, "  {heading}:")?;
            }
            files.into_iter().try_for_each(|file| call.line(&[b"    ", graph.path(file)]))
        };
        call.line(&[graph.path(file), b":"])?;
        if let Some(action) = graph.producer(file).map(|id| graph.action(id)) {
            call.line(&[b"  input: ", action.label()])?;
            marked_inputs(action).try_for_each(|(mark, input)| {
                call.line(&[b"    ", mark.as_bytes(), graph.path(input)])
            })?;
            list(call, "validations", action.validations().to_vec())?;
        }
        list(call, "outputs", made_from(graph, file, Action::inputs))?;
        list(call, "validation for", made_from(graph, file, Action::validations))?;
    }
    Ok(0)
}

/// Loads the dyndep file of the action that makes `file`, or warns that it cannot.
pub fn expand_producer(
    call: &mut Invocation<'_>,
    manifest: &mut Manifest,
    discoveries: &mut Discoveries,
    file: FileId,
) -> std::io::Result<()> {
    let graph = &mut manifest.graph;
    let dyndep = graph.producer(file).and_then(|id| graph.action(id).expansion());
    match dyndep.map(|dyndep| discoveries.expand(graph, dyndep)) {
        Some(Err(message)) => writeln!(call.err, "ninja: warning: {message}\n"),
        _ => Ok(()),
    }
}

/// Each input, with the mark that a manifest puts before its kind.
pub fn marked_inputs(action: Action<'_>) -> impl Iterator<Item = (&'static str, FileId)> {
    let implicit = &action.read_inputs()[action.explicit_inputs().len()..];
    let lists =
        [("", action.explicit_inputs()), ("| ", implicit), ("|| ", action.order_only_inputs())];
    lists.into_iter().flat_map(|(mark, files)| files.iter().map(move |&file| (mark, file)))
}

/// The outputs of the actions that have `file` in a list, once for each time that it stands there.
pub fn made_from<'a>(
    graph: &'a Graph,
    file: FileId,
    list: fn(&Action<'a>) -> &'a [FileId],
) -> Vec<FileId> {
    let uses = graph.actions().flat_map(|action| {
        list(&action).iter().filter(move |&&listed| listed == file).map(move |_| action)
    });
    uses.flat_map(|action| action.outputs()).copied().collect()
}
