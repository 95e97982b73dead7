//! The tools that list targets, rules, commands and inputs.

use super::invocation::{Invocation, ToolError, ToolResult};
use super::walk;
use crate::manifest::shell_quote;
use crate::numbers::leading_number;
use crate::targets;
use bstr::ByteSlice;
use hone_base::did_you_mean;
use hone_graph::{FileId, Flags, Graph};
use std::collections::BTreeSet;

pub fn targets(call: &mut Invocation<'_>) -> ToolResult {
    let graph = &call.load()?.graph;
    let arguments = std::mem::take(&mut call.arguments);
    let mode = arguments.first().map_or(&b"depth"[..], Vec::as_slice);
    match (mode, arguments.get(1).filter(|second| !second.is_empty())) {
        (b"depth", depth) => tree(call, graph, depth.map_or(1, |depth| leading_number(depth)))?,
        (b"all", _) => {
            for action in graph.actions() {
                action
                    .output_paths()
                    .try_for_each(|output| call.line(&[output, b": ", action.label()]))?;
            }
        }
        (b"rule", None) => {
            let inputs = graph.actions().flat_map(|action| action.inputs());
            for &source in inputs.filter(|&&input| graph.producer(input).is_none()) {
                call.line(&[graph.path(source)])?;
            }
        }
        (b"rule", Some(rule)) => {
            let actions = graph.actions().filter(|action| action.label() == rule);
            let outputs: BTreeSet<_> = actions.flat_map(|action| action.output_paths()).collect();
            outputs.into_iter().try_for_each(|output| call.line(&[output]))?;
        }
        (mode, _) => {
            let suggestion = did_you_mean(mode, ["rule", "depth", "all"].map(str::as_bytes));
            return Err(format!("unknown target tool mode '{}'{suggestion}", mode.as_bstr()).into());
        }
    }
    Ok(0)
}

/// A depth of zero or less has no limit.
fn tree(call: &mut Invocation<'_>, graph: &Graph, depth: i64) -> Result<(), ToolError> {
    let mut pending: Vec<_> =
        targets::roots(graph)?.into_iter().rev().map(|root| (root, 0)).collect();
    while let Some((file, level)) = pending.pop() {
        let indent = b"  ".repeat(level);
        let Some(action) = graph.producer(file).map(|id| graph.action(id)) else {
            call.line(&[&indent, graph.path(file)])?;
            continue;
        };
        if level > graph.action_count() {
            return Err(format!("dependency cycle through {}", graph.path(file).as_bstr()).into());
        }
        call.line(&[&indent, graph.path(file), b": ", action.label()])?;
        if depth <= 0 || (level as i64) + 1 < depth {
            pending.extend(action.inputs().iter().rev().map(|&input| (input, level + 1)));
        }
    }
    Ok(())
}

pub fn rules(call: &mut Invocation<'_>) -> ToolResult {
    let usage = "usage: ninja -t rules [options]\n\noptions:\n  -d  add each rule's description";
    let given = call.options("hd", &[], usage)?;
    for rule in call.load()?.rules() {
        match rule.description.as_ref().filter(|_| given.has('d')) {
            Some(description) => writeln!(call.out, "{}: {description}", rule.name)?,
            None => writeln!(call.out, "{}", rule.name)?,
        }
    }
    Ok(0)
}

pub fn commands(call: &mut Invocation<'_>) -> ToolResult {
    let usage = "usage: ninja -t commands [options] [targets]\n\noptions:\n  -s  only each target's own command";
    let given = call.options("hs", &[], usage)?;
    let mut manifest = call.load()?;
    let mut files = targets::resolve(&mut manifest, &call.arguments)?;
    if !given.has('s') {
        files = walk::inputs_first(&manifest.graph, &files).collect();
    }
    let mut actions =
        walk::producers(&manifest.graph, files).filter(|action| !action.is(Flags::PHONY));
    actions.try_for_each(|action| call.line(&[action.text().command]))?;
    Ok(0)
}

pub fn inputs(call: &mut Invocation<'_>) -> ToolResult {
    let usage = "usage: ninja -t inputs [options] [targets]\n\noptions:\n  \
        -0, --print0            end each path with a zero byte\n  \
        -E, --no-shell-escape   do not quote paths\n  \
        -d, --dependency-order  put each input after its own inputs, and do not sort";
    let long =
        &[("help", 'h'), ("no-shell-escape", 'E'), ("print0", '0'), ("dependency-order", 'd')];
    let given = call.options("h0Ed", long, usage)?;
    let mut manifest = call.load()?;
    let roots = targets::resolve(&mut manifest, &call.arguments)?;
    let spell = |file| {
        let (path, mut quoted) = (manifest.graph.path(file), Vec::new());
        shell_quote(path, &mut quoted);
        if given.has('E') { path.to_vec() } else { quoted }
    };
    let mut paths: Vec<_> = inputs_of(&manifest.graph, &roots).map(spell).collect();
    if !given.has('d') {
        paths.sort();
    }
    let end = if given.has('0') { b"\0" } else { b"\n" };
    paths.iter().try_for_each(|path| call.out.write_all(&[&path[..], end].concat()))?;
    Ok(0)
}

pub fn multi_inputs(call: &mut Invocation<'_>) -> ToolResult {
    let usage = "usage: ninja -t multi-inputs [options] [targets]\n\noptions:\n  \
        -d, --delimiter=TEXT  put TEXT between a target and its input, not a tab\n  \
        -0, --print0          end each pair with a zero byte";
    let given =
        call.options("d:h0", &[("help", 'h'), ("delimiter", 'd'), ("print0", '0')], usage)?;
    let (between, end) =
        (given.value('d').unwrap_or(b"\t"), if given.has('0') { b"\0" } else { b"\n" });
    let mut manifest = call.load()?;
    for root in targets::resolve(&mut manifest, &call.arguments)? {
        let graph = &manifest.graph;
        inputs_of(graph, &[root]).try_for_each(|input| {
            call.out.write_all(&[graph.path(root), between, graph.path(input), end].concat())
        })?;
    }
    Ok(0)
}

/// The inputs of `roots`, each after its own inputs, without phony ones. A root is listed only if
/// it is an input of another root.
fn inputs_of<'a>(graph: &'a Graph, roots: &[FileId]) -> impl Iterator<Item = FileId> + use<'a> {
    let actions = walk::producers(graph, roots.iter().copied());
    let direct: Vec<_> = actions.flat_map(|action| action.inputs()).copied().collect();
    let is_real = move |&file: &FileId| {
        graph.producer(file).is_none_or(|id| !graph.action(id).is(Flags::PHONY))
    };
    walk::inputs_first(graph, &direct).filter(is_real)
}
