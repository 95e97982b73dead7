//! From the targets on a command line to files of the graph.

use crate::Manifest;
use crate::logs::DepsLog;
use bstr::ByteSlice;
use hone_base::{did_you_mean, path};
use hone_graph::{FileId, Graph};

/// The default targets if `names` is empty.
pub fn resolve(manifest: &mut Manifest, names: &[Vec<u8>]) -> Result<Vec<FileId>, String> {
    if !names.is_empty() {
        return names.iter().map(|name| resolve_one(manifest, name)).collect();
    }
    let defaults: Vec<_> = manifest.graph.defaults().collect();
    if defaults.is_empty() { roots(&manifest.graph) } else { Ok(defaults) }
}

/// `FILE^` is the first output made from `FILE`.
pub fn resolve_one(manifest: &mut Manifest, name: &[u8]) -> Result<FileId, String> {
    let name = path::canonical(name);
    if name.is_empty() {
        return Err("empty path".into());
    }
    let (name, wants_user) =
        name.strip_suffix(b"^").map_or((&name[..], false), |name| (name, true));
    let graph = &manifest.graph;
    let known =
        graph.find(name).filter(|&file| graph.is_declared(file) || graph.producer(file).is_some());
    if let Some(file) = known {
        if !wants_user {
            return Ok(file);
        }
        if let Some(user) = graph.actions().find(|action| action.inputs().contains(&file)) {
            return Ok(user.outputs()[0]);
        }
    }
    // A header is known only from the depfiles of earlier builds.
    let deps = DepsLog::load(manifest.log_directory());
    let user = deps.records().find(|record| record.inputs().any(|input| input == name));
    match user.map(|record| record.output) {
        Some(user) if wants_user => Ok(manifest.graph.file(user)),
        Some(_) => Ok(manifest.graph.file(name)),
        None if known.is_some() => Err(format!("'{}' has no out edge", name.as_bstr())),
        None => Err(format!("unknown target '{}'{}", name.as_bstr(), suggestion(graph, name))),
    }
}

/// The outputs that nothing reads.
pub fn roots(graph: &Graph) -> Result<Vec<FileId>, String> {
    let mut is_read = vec![false; graph.file_count()];
    for input in graph.actions().flat_map(|action| action.inputs()) {
        is_read[input.index()] = true;
    }
    let outputs = graph.actions().flat_map(|action| action.outputs());
    let roots: Vec<_> = outputs.copied().filter(|output| !is_read[output.index()]).collect();
    if roots.is_empty() && graph.action_count() > 0 {
        return Err("could not determine root nodes of build graph".into());
    }
    Ok(roots)
}

fn suggestion(graph: &Graph, name: &[u8]) -> String {
    match name {
        b"clean" => ", did you mean 'ninja -t clean'?".into(),
        b"help" => ", did you mean 'ninja -h'?".into(),
        _ => did_you_mean(
            name,
            graph.file_ids().filter(|&file| graph.is_declared(file)).map(|file| graph.path(file)),
        ),
    }
}
