//! The graph of `hone link`: one link command, outside any manifest.

use hone_base::layout::{STATE_DIRECTORY, create_state_directory};
use hone_base::{Digest, path, publish, shell};
use hone_cc::{Invocation, response_file};
use hone_graph::{ActionText, FileId, Flags, Graph, NewAction};
use hone_lto::Links;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub struct SingleLink {
    pub graph: Graph,
    pub output: FileId,
    /// Each output has its own, beside it, so that links can run at once.
    pub state_directory: PathBuf,
}

/// `None` if the command is no link, or makes no file.
pub fn prepare(command: &[OsString]) -> io::Result<Option<SingleLink>> {
    let spell = |words: &[OsString]| bstr::join(" ", words.iter().map(shell::quote));
    let mut line = spell(command);
    let steps = shell::split(&line).unwrap_or_default();
    let Some(link) =
        steps.first().and_then(Invocation::of).filter(|link| link.kind() == hone_cc::kind::LINK)
    else {
        return Ok(None);
    };
    let asks_a_question =
        link.arguments.iter().all(|argument| argument.starts_with(b"-")) && link.output().is_none();
    let output = link.output().unwrap_or(b"a.out");
    let file = path::from_bytes(output);
    let parent = file.with_file_name("");
    if asks_a_question
        || output == b"-"
        || (file.exists() && !file.is_file())
        || !parent.join(".").is_dir()
    {
        return Ok(None);
    }
    let state_directory = state_directory_of(file);
    create(&state_directory)?;
    if line.len() > shell::LONGEST_LINE {
        let arguments = state_directory.join("arguments.rsp");
        publish(&arguments, &response_file::join(&link.arguments))?;
        line = [spell(&command[..=link.program]), b" @".to_vec(), shell::quote(arguments)].concat();
    }

    let mut graph = Graph::default();
    let output = graph.file(output);
    let id = graph
        .add_action(&NewAction { outputs: &[output], ..NewAction::default() })
        .map_err(|_| io::Error::other("a new graph is not empty"))?;
    graph.set_text(id, &ActionText { command: &line, ..ActionText::default() }, 0, Flags::NONE);
    Ok(Some(SingleLink { graph, output, state_directory }))
}

pub(crate) fn state_directory_of(output: &Path) -> PathBuf {
    let name = Digest::of(path::split(path::to_bytes(output)).1).short();
    output.with_file_name(STATE_DIRECTORY).join(format!("link-{name}"))
}

fn create(state_directory: &Path) -> io::Result<()> {
    let (shared, mut tries) = (state_directory.with_file_name(""), 8);
    loop {
        match create_state_directory(&shared).and_then(|()| fs::create_dir_all(state_directory)) {
            // Another link has just removed the shared directory.
            Err(error) if error.kind() == io::ErrorKind::NotFound && tries > 0 => tries -= 1,
            result => return result,
        }
    }
}

/// A link without bitcode leaves nothing beside its output. Errors only leave a directory there.
pub fn remove_unless_staged(state_directory: &Path) {
    if !Links::has_files(state_directory) {
        remove(state_directory);
    }
}

pub(crate) fn remove(state_directory: &Path) {
    if fs::remove_dir_all(state_directory).is_err() {
        return;
    }
    let shared = state_directory.with_file_name("");
    let ignore = shared.join(".gitignore");
    if fs::read_dir(&shared).is_ok_and(|entries| entries.count() == 1)
        && let Ok(rules) = fs::read(&ignore)
        && fs::remove_file(&ignore).is_ok()
        && fs::remove_dir(&shared).is_err()
    {
        // Another link has just begun to use the directory.
        let _ = fs::write(ignore, rules);
    }
}
