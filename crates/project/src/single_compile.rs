//! The graph of one compile that Make has asked for, outside any manifest.

use hone_base::{path, shell};
use hone_cc::Invocation;
use hone_graph::{ActionText, FileId, Flags, Graph, NewAction};
use std::ffi::OsString;
use std::path::Path;

const SOURCE_SUFFIXES: [&str; 7] = ["c", "cc", "cpp", "cxx", "C", "S", "s"];

/// The graph and its output, if the command makes one object from one file.
pub fn prepare(command: &[OsString]) -> Option<(Graph, FileId)> {
    let line = bstr::join(" ", command.iter().map(shell::quote));
    let steps = shell::split(&line).filter(|_| line.len() <= shell::LONGEST_LINE)?;
    let compile = Invocation::of(steps.first()?)
        .filter(|it| it.kind() == hone_cc::kind::COMPILE && !it.has("-"))?;
    let is_source = |file: &&Path| {
        file.extension().is_some_and(|it| SOURCE_SUFFIXES.iter().any(|suffix| it == *suffix))
            && file.is_file()
    };
    let sources: Vec<_> =
        compile.arguments.iter().map(|it| path::from_bytes(it)).filter(is_source).collect();
    let [source] = sources[..] else { return None };
    let implied = Path::new(source.file_name()?).with_extension("o");
    let object = compile.output().map_or(&*implied, path::from_bytes);
    // The engine folds `..` away, which is wrong after a link.
    let is_plain = |file: &Path| {
        path::from_bytes(&path::canonical(path::to_bytes(file))).parent().is_some_and(|it| {
            it.join(".").canonicalize().ok() == file.with_file_name(".").canonicalize().ok()
        })
    };
    if object == Path::new("-")
        || object.exists() && !object.is_file()
        || !is_plain(source)
        || !is_plain(object)
    {
        return None;
    }

    let mut graph = Graph::default();
    let [input, output] =
        [source, object].map(|it| graph.file(&path::canonical(path::to_bytes(it))));
    let id = graph
        .add_action(&NewAction { outputs: &[output], inputs: &[input], ..NewAction::default() })
        .ok()?;
    graph.set_text(id, &ActionText { command: &line, ..ActionText::default() }, 0, Flags::NONE);
    Some((graph, output))
}
