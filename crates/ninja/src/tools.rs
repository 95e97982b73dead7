//! Ninja's `-t` tools. What they print is parsed by generators and scripts, so it is Ninja's.

mod browse;
mod clean;
mod compdb;
mod dependencies;
mod graphviz;
mod listings;
mod maintenance;
mod query;
mod walk;

use crate::getopt::Getopt;
use crate::{Manifest, ManifestError, Options};
use bstr::ByteSlice;
use hone_graph::did_you_mean;
use std::io::{self, Write};

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("{0}")]
    Error(String),
    #[error("{0}")]
    Fatal(String),
    #[error("{0}")]
    Usage(&'static str),
    #[error(transparent)]
    Output(#[from] io::Error),
}

impl From<String> for ToolError {
    fn from(message: String) -> Self {
        Self::Error(message)
    }
}

impl From<ManifestError> for ToolError {
    fn from(error: ManifestError) -> Self {
        match error {
            ManifestError::Fatal(message) => Self::Fatal(message),
            other => Self::Error(other.to_string()),
        }
    }
}

/// The exit status.
type Ran = Result<i32, ToolError>;

pub struct Invocation<'a> {
    pub manifest: &'a [u8],
    pub options: Options,
    pub arguments: Vec<Vec<u8>>,
    pub dry_run: bool,
    pub verbose: bool,
    pub out: &'a mut dyn Write,
    pub err: &'a mut dyn Write,
}

impl Invocation<'_> {
    fn load(&mut self) -> Result<Manifest, ToolError> {
        let mut manifest = Manifest::load(self.manifest, self.options)?;
        if !manifest.graph.verify_recipes() {
            manifest = Manifest::load_without_snapshot(self.manifest, self.options)?;
        }
        manifest
            .warnings()
            .iter()
            .try_for_each(|warning| writeln!(self.err, "ninja: warning: {warning}"))?;
        Ok(manifest)
    }

    /// Takes the options out of the arguments. `-h`, or one that is wrong, gives the usage.
    fn options(
        &mut self,
        letters: &'static str,
        long: &'static [(&'static str, char)],
        usage: &'static str,
    ) -> Result<Given, ToolError> {
        let mut getopt = Getopt::new(std::mem::take(&mut self.arguments), letters, long);
        let given: Result<Vec<_>, _> = getopt.by_ref().collect();
        self.arguments = getopt.into_operands();
        given.ok().map(Given).filter(|given| !given.has('h')).ok_or(ToolError::Usage(usage))
    }

    /// Writes bytes as they are, since a path need not be text.
    fn line(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        parts.iter().chain([&&b"\n"[..]]).try_for_each(|part| self.out.write_all(part))
    }
}

struct Given(Vec<(char, Vec<u8>)>);

impl Given {
    fn value(&self, letter: char) -> Option<&[u8]> {
        self.0.iter().rfind(|(given, _)| *given == letter).map(|(_, value)| &value[..])
    }

    fn has(&self, letter: char) -> bool {
        self.value(letter).is_some()
    }
}

pub struct Tool {
    pub name: &'static str,
    summary: &'static str,
    pub run: fn(&mut Invocation<'_>) -> Ran,
}

const fn tool(
    name: &'static str,
    run: fn(&mut Invocation<'_>) -> Ran,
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
        format!(
            "unknown tool '{}'{}",
            name.as_bstr(),
            did_you_mean(name, TOOLS.iter().map(|tool| tool.name.as_bytes()))
        )
    })
}

fn list(call: &mut Invocation<'_>) -> Ran {
    writeln!(call.out, "ninja subtools:")?;
    TOOLS.iter().try_for_each(|tool| writeln!(call.out, "{:>11}  {}", tool.name, tool.summary))?;
    Ok(0)
}
