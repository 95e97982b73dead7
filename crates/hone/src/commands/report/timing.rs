//! Has Clang time some of the last build's compiles. Timing them all as they run would slow each by a tenth.

use bstr::ByteSlice;
use hone_base::{Command, Environment, path};
use hone_cc::precompile::timing_lines;
use hone_graph::Graph;
use hone_os::{LocalRunner, Runner};
use hone_report::Record;

/// Unless the user names a number, at most this many sources, whose compiles took at most this long together.
const SOURCES: usize = 6;
const BUDGET_MS: u64 = 15_000;

/// Each source with its trace. Call it in the build directory.
pub fn traces<'a>(
    record: &'a Record,
    graph: &'a Graph,
    asked: Option<usize>,
    environment: &'a Environment,
) -> impl Iterator<Item = (String, Vec<u8>)> + 'a {
    let count = asked.unwrap_or(if record.has_precompiled() { SOURCES } else { 0 });
    let mut budget = asked.map_or(BUDGET_MS, |_| u64::MAX);
    let runner = LocalRunner::default();
    let trace = move |(output, ms): (&str, u64)| {
        let rest = budget.checked_sub(ms)?;
        let action = graph.action(graph.producer(graph.find(output.as_bytes())?)?);
        let file = tempfile::NamedTempFile::new().ok()?.into_temp_path();
        let (source, lines) =
            timing_lines(action.text().command, path::to_bytes(&*file), environment)?;
        budget = rest;
        lines.into_iter().find(|line| {
            runner.run(&Command::shell(line.clone()), None).is_ok_and(|it| it.is_success())
        })?;
        Some((source.to_str_lossy().into_owned(), std::fs::read(&file).ok()?))
    };
    record.compiles().into_iter().filter_map(trace).take(count)
}
