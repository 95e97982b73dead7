//! The graph in Graphviz's language.

use super::invocation::{Invocation, ToolResult};
use super::{query, walk};
use crate::{Discoveries, targets};
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_graph::FileId;

pub fn graph(call: &mut Invocation<'_>) -> ToolResult {
    let mut manifest = call.load()?;
    let roots = targets::resolve(&mut manifest, &call.arguments)?;
    // An expansion can bring in actions that have expansions of their own.
    let (mut discoveries, mut expanded) = (Discoveries::default(), HashSet::default());
    while let files @ [_, ..] = &walk::outputs_first(&manifest.graph, &roots)
        .filter(|&file| expanded.insert(file))
        .collect::<Vec<_>>()[..]
    {
        files.iter().try_for_each(|&file| {
            query::expand_producer(call, &mut manifest, &mut discoveries, file)
        })?;
    }

    let (graph, out) = (&manifest.graph, &mut *call.out);
    // Scripts expect nodes to be named like addresses.
    let node = |file: FileId| format!("\"{:#x}\"", 2 * file.index() + 2);
    writeln!(
        out,
        "digraph ninja {{\nrankdir=\"LR\"\nnode [fontsize=10, shape=box, height=0.25]\nedge [fontsize=10]"
    )?;
    let mut drawn = HashSet::default();
    for file in walk::outputs_first(graph, &roots) {
        let label = graph.path(file).replace("\\", "/").replace("\"", "\\\"");
        writeln!(out, "{} [label=\"{}\"]", node(file), label.as_bstr())?;
        let Some(id) = graph.producer(file).filter(|&id| drawn.insert(id)) else { continue };
        let action = graph.action(id);
        let rule = action.label().as_bstr();
        if let ([input], [output]) = (action.inputs(), action.outputs()) {
            writeln!(out, "{} -> {} [label=\" {rule}\"]", node(*input), node(*output))?;
            continue;
        }
        let hub = format!("\"{:#x}\"", 2 * action.id.index() + 1);
        writeln!(out, "{hub} [label=\"{rule}\", shape=ellipse]")?;
        for &output in action.outputs() {
            writeln!(out, "{hub} -> {}", node(output))?;
        }
        for (index, &input) in action.inputs().iter().enumerate() {
            let style = if index < action.read_inputs().len() { "" } else { " style=dotted" };
            writeln!(out, "{} -> {hub} [arrowhead=none{style}]", node(input))?;
        }
    }
    writeln!(out, "}}")?;
    Ok(0)
}
