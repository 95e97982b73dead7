//! JSON compilation databases.

use super::invocation::{Invocation, ToolError, ToolResult};
use super::walk;
use crate::targets;
use bstr::ByteSlice;
use hone_base::{Environment, path};
use hone_graph::{Action, ActionText, Flags};
use std::io::{self, Write};

pub fn by_rule(call: &mut Invocation<'_>) -> ToolResult {
    let usage = "usage: ninja -t compdb [options] [rules]\n\noptions:\n  -x  put the content of response files in their place";
    let expand = call.options("hx", &[], usage)?.has('x');
    let manifest = call.load()?;
    let is_wanted = |action: &Action<'_>| {
        call.arguments.is_empty() || call.arguments.iter().any(|rule| rule == action.label())
    };
    write_database(call.out, manifest.graph.actions().filter(is_wanted), expand, call.environment)
}

pub fn by_target(call: &mut Invocation<'_>) -> ToolResult {
    let usage = "usage: ninja -t compdb-targets [options] targets\n\noptions:\n  -x  put the content of response files in their place";
    let expand = call.options("hx", &[], usage)?.has('x');
    if call.arguments.is_empty() {
        writeln!(call.err, "ninja: error: compdb-targets expects the name of at least one target")?;
        return Err(ToolError::Usage(usage));
    }
    let mut manifest = call.load()?;
    let roots = targets::resolve(&mut manifest, &call.arguments).map_err(ToolError::Fatal)?;
    let graph = &manifest.graph;
    if let Some(&source) = roots.iter().find(|&&root| graph.producer(root).is_none()) {
        let name = graph.path(source).as_bstr();
        return Err(ToolError::Fatal(format!(
            "'{name}' is not a target (i.e. it is not an output of any `build` statement)"
        )));
    }
    let actions = walk::producers(graph, walk::inputs_first(graph, &roots));
    write_database(
        call.out,
        actions.filter(|action| !action.is(Flags::PHONY)),
        expand,
        call.environment,
    )
}

fn write_database<'a>(
    out: &mut dyn Write,
    actions: impl Iterator<Item = Action<'a>>,
    expand: bool,
    environment: &Environment,
) -> ToolResult {
    out.write_all(b"[")?;
    for (index, action) in actions.filter(|action| !action.inputs().is_empty()).enumerate() {
        let texts = action.text();
        let expanded = expand.then(|| with_response_file(&texts)).flatten();
        let fields = [
            ("directory", path::to_bytes(&environment.directory)),
            ("command", expanded.as_deref().unwrap_or(texts.command)),
            ("file", action.graph().path(action.inputs()[0])),
            ("output", action.name()),
        ];
        out.write_all(if index == 0 { b"\n  {" } else { b",\n  {" })?;
        for (index, (name, value)) in fields.into_iter().enumerate() {
            write!(out, "{}\n    \"{name}\": ", if index == 0 { "" } else { "," })?;
            write_string(out, value)?;
        }
        out.write_all(b"\n  }")?;
    }
    out.write_all(b"\n]\n")?;
    Ok(0)
}

fn with_response_file(texts: &ActionText<'_>) -> Option<Vec<u8>> {
    let (before, after) =
        texts.command.split_once_str(Some(texts.response_file).filter(|name| !name.is_empty())?)?;
    let before = ["@", "-f ", "--option-file="]
        .iter()
        .find_map(|flag| before.strip_suffix(flag.as_bytes()))?;
    Some([before, &texts.response_content.replace("\n", " "), after].concat())
}

/// Bytes that are not UTF-8 pass through, since no escape could give the same path back.
fn write_string(out: &mut dyn Write, mut text: &[u8]) -> io::Result<()> {
    out.write_all(b"\"")?;
    while let Some(index) =
        text.iter().position(|&byte| byte < b' ' || byte == b'"' || byte == b'\\')
    {
        out.write_all(&text[..index])?;
        match b"\x08\x0c\n\r\t\"\\".find_byte(text[index]) {
            Some(which) => out.write_all(&[b'\\', b"bfnrt\"\\"[which]])?,
            None => write!(out, "\\u{:04x}", text[index])?,
        }
        text = &text[index + 1..];
    }
    out.write_all(text)?;
    out.write_all(b"\"")
}
