//! The commands that Make has run through hone. They stand in for the graph, which only Make has.

use super::{MakePlan, tree};
use crate::single_compile::SingleCommand;
use crate::single_link;
use anyhow::{Result, bail};
use bstr::ByteSlice;
use hone_base::{did_you_mean, path, publish, shell};
use hone_cc::{Invocation, kind};
use hone_graph::{ActionText, Flags, Graph, NewAction};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

const FILE: &str = ".hone/commands";

/// Paths are relative to the directory that Make was started in, if they are inside it.
#[derive(Serialize, Deserialize)]
pub struct LoggedCommand {
    line: String,
    pub outputs: Vec<PathBuf>,
    pub inputs: Vec<PathBuf>,
    is_link: bool,
    /// The first output was not there before the first command that made it.
    is_own: bool,
    /// The stamp that the first output had before the command, and the one that it had when Make ended.
    before: Option<u64>,
    left: Option<u64>,
}

/// The last command for each output.
pub struct CommandLog<'a> {
    plan: &'a MakePlan,
    commands: BTreeMap<PathBuf, LoggedCommand>,
}

impl LoggedCommand {
    /// For a command that runs in `directory`, which is the current one.
    pub fn of(command: &SingleCommand, directory: &Path, plan: &MakePlan) -> Self {
        let name = |file: &Path| {
            // Libtool reaches a library through a link that has no version in its name.
            let real =
                (command.kind == kind::LINK && file.is_symlink()).then(|| file.canonicalize().ok());
            plan.name_of(&real.flatten().unwrap_or_else(|| directory.join(file)))
        };
        let names =
            |files: &[Vec<u8>]| Vec::from_iter(files.iter().map(|it| name(path::from_bytes(it))));
        let (mut inputs, is_link) = (names(&command.inputs), command.kind == kind::LINK);
        if is_link {
            inputs.extend(searched_libraries(&command.line).iter().map(|it| name(it)));
        }
        let before = command.outputs.first().and_then(|it| tree::stamp_of(path::from_bytes(it)));
        Self {
            is_own: before.is_none(),
            before,
            left: None,
            line: command.line.to_str_lossy().into(),
            outputs: names(&command.outputs),
            inputs,
            is_link,
        }
    }

    /// One write for each line, so that commands which run at once do not mix theirs. A failure fails no build.
    pub fn append(&self, plan: &MakePlan) {
        let file = File::options().append(true).create(true).open(plan.build.join(FILE));
        let _ = file.and_then(|mut it| it.write_all(&self.to_line()));
    }

    fn to_line(&self) -> Vec<u8> {
        [b"\n".to_vec(), serde_json::to_vec(self).unwrap_or_default()].concat()
    }
}

impl MakePlan {
    /// What logs and histories call the file at an absolute path.
    pub fn name_of(&self, file: &Path) -> PathBuf {
        let folded = path::canonical(path::to_bytes(file));
        let file = path::from_bytes(&folded);
        file.strip_prefix(&self.work).unwrap_or(file).to_owned()
    }
}

impl<'a> CommandLog<'a> {
    pub fn load(plan: &'a MakePlan) -> Self {
        let text = fs::read(plan.build.join(FILE)).unwrap_or_default();
        let all = text.lines().filter_map(|it| serde_json::from_slice::<LoggedCommand>(it).ok());
        let mut commands = BTreeMap::<PathBuf, LoggedCommand>::new();
        for mut command in all {
            let Some(output) = command.outputs.first().cloned() else { continue };
            let earlier = commands.remove(&output);
            let is_untouched = |it: &LoggedCommand| it.left.is_none() || it.left == command.before;
            command.is_own |= earlier.as_ref().is_some_and(|it| it.is_own && is_untouched(it));
            // An archiver may be given only the members that have changed.
            if let Some(earlier) = earlier.filter(|_| output.extension() == Some("a".as_ref())) {
                command.inputs.extend(earlier.inputs);
                command.inputs.sort();
                command.inputs.dedup();
            }
            commands.insert(output, command);
        }
        Self { plan, commands }
    }

    /// For when Make has ended: notes how it has left each output, and drops the commands that later ones have replaced.
    pub fn close(&mut self) {
        for (output, command) in self.commands.iter_mut().filter(|it| it.1.left.is_none()) {
            command.left = tree::stamp_of(&self.plan.work.join(output));
        }
        let text: Vec<_> = self.commands.values().flat_map(LoggedCommand::to_line).collect();
        let _ = publish(&self.plan.build.join(FILE), &text);
    }

    pub fn inputs_of(&self, output: &Path) -> &[PathBuf] {
        self.commands.get(output).map_or(&[], |it| &it.inputs)
    }

    /// Has Make build again the outputs that something else has replaced.
    pub fn backdate_replaced(&self) {
        let replaced = self.commands.keys().filter(|it| it.is_relative() && !self.is_as_left(it));
        replaced
            .map(|it| self.plan.work.join(it))
            .filter(|it| tree::is_binary(it))
            .for_each(|it| tree::backdate(&it));
    }

    fn is_as_left(&self, output: &Path) -> bool {
        let left = self.commands[output].left;
        left.is_none() || left == tree::stamp_of(&self.plan.work.join(output))
    }

    /// Removes the outputs in the tree that hone has made and nobody has changed, and the files of stages. Forgets all.
    pub fn remove_outputs(self) {
        for (first, command) in &self.commands {
            let is_own = command.is_own && self.is_as_left(first);
            for output in command.outputs.iter().filter(|it| it.is_relative()) {
                let file = self.plan.work.join(output);
                if is_own && output == first {
                    let _ = fs::remove_file(&file);
                }
                if command.is_link {
                    single_link::remove(&single_link::state_directory_of(&file));
                }
            }
        }
        let _ = fs::remove_file(self.plan.build.join(FILE));
    }

    /// The output of the link that has this path, or else this name.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let links =
            || self.commands.iter().filter(|it| it.1.is_link && self.exists(it.0)).map(|it| it.0);
        let wanted = self.plan.name_of(&self.plan.work.join(name));
        // Libtool leaves a script where the program is expected.
        let hidden = wanted.with_file_name(".libs").join(wanted.file_name().unwrap_or_default());
        let exact = links().find(|it| **it == wanted).or_else(|| links().find(|it| **it == hidden));
        let named: Vec<_> = links().filter(|it| it.file_name() == Some(name.as_ref())).collect();
        match (exact, &named[..]) {
            (Some(file), _) | (None, &[file]) => Ok(file.clone()),
            (None, []) => {
                let near = did_you_mean(
                    name.as_bytes(),
                    links().filter_map(|it| it.file_name()).map(path::to_bytes),
                );
                bail!("Make has linked no program '{name}'{near}")
            }
            _ => bail!("several programs are called '{name}'; name one by its path: {named:?}"),
        }
    }

    /// The commands whose outputs are still there.
    pub fn graph(&self) -> Graph {
        let mut graph = Graph::default();
        for command in self.commands.values() {
            let inputs: Vec<_> =
                command.inputs.iter().map(|it| graph.file(path::to_bytes(it))).collect();
            for output in command.outputs.iter().filter(|it| self.exists(it)) {
                let outputs = &[graph.file(path::to_bytes(output))];
                if let Ok(id) =
                    graph.add_action(&NewAction { outputs, inputs: &inputs, ..Default::default() })
                {
                    let text =
                        ActionText { command: command.line.as_bytes(), ..Default::default() };
                    graph.set_text(id, &text, 0, Flags::NONE);
                }
            }
        }
        graph
    }

    fn exists(&self, output: &Path) -> bool {
        self.plan.work.join(output).is_file()
    }
}

/// What a link's `-l` options find in the directories of its `-L` options.
fn searched_libraries(line: &[u8]) -> Vec<PathBuf> {
    let steps = shell::split(line).unwrap_or_default();
    let Some(link) = steps.first().and_then(Invocation::of) else { return Vec::new() };
    let values = |flag: &'static [u8]| {
        let pairs = link.arguments.iter().enumerate();
        pairs
            .filter_map(|(index, it)| match it.strip_prefix(flag)? {
                [] => link.arguments.get(index + 1).map(Vec::as_slice),
                joined => Some(joined),
            })
            .collect::<Vec<_>>()
    };
    let directories = values(b"-L");
    let find = |name: &[u8]| {
        let files = |directory: &&[u8]| {
            [&b".so"[..], b".a"].map(|end| [directory, &b"/lib"[..], name, end].concat())
        };
        directories
            .iter()
            .flat_map(files)
            .map(|it| path::from_bytes(&it).to_owned())
            .find(|it| it.is_file())
    };
    values(b"-l").into_iter().filter_map(find).collect()
}
