//! Ninja's `-t` tools. What they print is parsed by generators and scripts, so it is Ninja's.

mod browse;
mod clean;
mod compdb;
mod dependencies;
mod graphviz;
mod invocation;
mod listings;
mod maintenance;
mod query;
mod walk;

pub use invocation::{Invocation, ToolError};

use bstr::ByteSlice;
use hone_base::did_you_mean;
use invocation::ToolResult;

pub struct Tool {
    pub name: &'static str,
    summary: &'static str,
    pub run: fn(&mut Invocation<'_>) -> ToolResult,
}

const fn tool(
    name: &'static str,
    run: fn(&mut Invocation<'_>) -> ToolResult,
    summary: &'static str,
) -> Tool {
    Tool { name, summary, run }
}

const TOOLS: &[Tool] = &[
    tool("browse", browse::browse, "serve the graph as web pages"),
    tool("clean", clean::clean, "remove built files"),
    tool("commands", listings::commands, "print the commands that build the targets"),
    tool("inputs", listings::inputs, "print all that the targets are built from"),
    tool("multi-inputs", listings::multi_inputs, "print each target beside each of its inputs"),
    tool("deps", dependencies::deps, "print the inputs that earlier builds discovered"),
    tool(
        "missingdeps",
        dependencies::missing,
        "find generated files that are read without being depended on",
    ),
    tool("graph", graphviz::graph, "print the targets' graph for Graphviz"),
    tool("query", query::query, "print what a file is made from, and what is made from it"),
    tool("targets", listings::targets, "print targets, by rule or by depth"),
    tool("compdb", compdb::by_rule, "print a JSON compilation database"),
    tool("compdb-targets", compdb::by_target, "print a JSON compilation database of some targets"),
    tool("recompact", maintenance::recompact, "drop outdated records from the logs"),
    tool("restat", maintenance::restat, "set the logged dates of outputs to their present ones"),
    tool("rules", listings::rules, "print the rules"),
    tool("cleandead", clean::clean_dead, "remove built files that the manifest no longer has"),
];

const LIST: Tool = tool("list", list, "");

pub fn names() -> Vec<&'static str> {
    TOOLS.iter().map(|tool| tool.name).collect()
}

pub fn find(name: &[u8]) -> Result<&'static Tool, String> {
    TOOLS.iter().chain([&LIST]).find(|tool| tool.name.as_bytes() == name).ok_or_else(|| {
        let suggestion = did_you_mean(name, TOOLS.iter().map(|tool| tool.name.as_bytes()));
        format!("unknown tool '{}'{suggestion}", name.as_bstr())
    })
}

fn list(call: &mut Invocation<'_>) -> ToolResult {
    writeln!(call.out, "ninja subtools:")?;
    TOOLS.iter().try_for_each(|tool| writeln!(call.out, "{:>11}  {}", tool.name, tool.summary))?;
    Ok(0)
}
