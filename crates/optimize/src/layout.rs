//! What a program is built from, as the graph has it.

use hone_base::path;
use hone_base::shell::{self, Step};
use hone_cc::{Invocation, Tool, response_file};
use hone_graph::{Action, ActionText, FileId, Flags, Graph};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Where a tuning keeps its files, within the build directory.
pub(crate) const TUNING_DIRECTORY: &str = ".hone/tuning";
const SYMLINK_VERB: &[u8] = b"cmake_symlink_executable";

/// Paths are relative to the build directory, and sorted.
#[derive(Clone, Default)]
pub struct Layout {
    pub program: PathBuf,
    /// The compiler that links the program. `None` if no compiler does.
    pub driver: Option<PathBuf>,
    /// The project's shared libraries on which it depends.
    pub libraries: Vec<PathBuf>,
    pub objects: Vec<PathBuf>,
}

impl Layout {
    pub fn of(graph: &Graph, program: &Path) -> Self {
        let mut layout = Self { program: program.to_owned(), ..Self::default() };
        let start = graph.find(path::to_bytes(program));
        walk(graph, start.as_slice(), |action, invocation| {
            let output = path::from_bytes(action.name());
            let is_object = output.extension().is_some_and(|it| it == "o" || it == "obj");
            match invocation.kind() {
                hone_cc::kind::COMPILE if is_object => layout.objects.push(output.into()),
                hone_cc::kind::LINK if output == program => {
                    let driver = &invocation.step.words[invocation.program].text;
                    layout.driver = Some(path::from_bytes(driver).into());
                }
                hone_cc::kind::LINK
                    if invocation.has("-shared") || invocation.has("-dynamiclib") =>
                {
                    layout.libraries.push(output.into())
                }
                _ => {}
            }
        });
        layout.libraries.sort();
        layout.objects.sort();
        layout
    }

    /// Follows `program` if it is CMake's symbolic link to a program with a versioned name.
    pub fn behind_symlink(graph: &Graph, program: PathBuf) -> PathBuf {
        let producer = graph.find(path::to_bytes(&program)).and_then(|it| graph.producer(it));
        let is_symlink = |action: &Action<'_>| {
            let has_verb = |step: &Step| step.words.iter().any(|it| it.text == SYMLINK_VERB);
            steps_of(*action).iter().any(has_verb)
        };
        let action = producer.map(|id| graph.action(id)).filter(is_symlink);
        let real = action.and_then(|it| it.inputs().first().copied());
        real.map_or(program, |file| path::from_bytes(graph.path(file)).into())
    }

    /// The output of each link that `targets` need.
    pub fn links(graph: &Graph, targets: &[FileId]) -> Vec<PathBuf> {
        let mut links = Vec::new();
        walk(graph, targets, |action, invocation| {
            if invocation.kind() == hone_cc::kind::LINK {
                links.push(path::from_bytes(action.name()).into());
            }
        });
        links.sort();
        links
    }
}

/// A compile's own inputs are not followed: what generates them is no part of the program.
fn walk(graph: &Graph, from: &[FileId], mut visit: impl FnMut(Action<'_>, &Invocation<'_>)) {
    let (mut pending, mut seen) = (from.to_vec(), HashSet::new());
    while let Some(file) = pending.pop() {
        let Some(id) = graph.producer(file).filter(|&id| seen.insert(id)) else { continue };
        let action = graph.action(id);
        let steps = steps_of(action);
        let invocation = drivers(&steps, &action.text()).next();
        invocation.iter().for_each(|it| visit(action, it));
        if invocation.is_none_or(|it| it.kind() != hone_cc::kind::COMPILE) {
            pending.extend(action.inputs());
        }
    }
}

pub(crate) fn steps_of(action: Action<'_>) -> Vec<Step> {
    match action.is(Flags::PHONY | Flags::REGENERATES) {
        true => Vec::new(),
        false => shell::split(action.text().command).unwrap_or_default(),
    }
}

/// The calls of a compiler in the build directory itself.
pub(crate) fn drivers<'a>(
    steps: &'a [Step],
    texts: &ActionText<'_>,
) -> impl Iterator<Item = Invocation<'a>> + use<'a> {
    // The response file is written only when the action starts.
    let pending = response_file::split(texts.response_content);
    let in_place = steps.iter().take_while(|step| step.words[0].text != b"cd");
    in_place.filter_map(Invocation::of).filter(|it| it.tool == Tool::Driver).map(move |mut it| {
        it.arguments.extend_from_slice(&pending);
        it
    })
}
