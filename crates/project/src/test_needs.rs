//! What each test was last seen to use of the build directory, so that only that need be built for it.
//!
//! It is a guess. After the tests have run, whatever else they used is built, and they run again.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::layout::STATE_DIRECTORY;
use hone_base::path;
use hone_base::shell::{self, Step};
use hone_cc::Invocation;
use hone_graph::{Action, FileId, Flags, Graph};
use std::path::{Path, PathBuf};

pub struct TestNeeds {
    file: PathBuf,
    /// Paths from the build directory. One with a slash at its end stands for all that is in it.
    by_test: HashMap<String, Vec<String>>,
}

impl TestNeeds {
    pub fn load(build: &Path) -> Self {
        let file = build.join(STATE_DIRECTORY).join("test-needs.json");
        Self { by_test: crate::generator::read_json(&file).unwrap_or_default(), file }
    }

    pub fn of(&self, test: &str) -> Option<&[String]> {
        self.by_test.get(test).map(Vec::as_slice)
    }

    /// `None` if it is not known.
    pub fn set(&mut self, test: &str, needs: Option<Vec<String>>) {
        match needs {
            Some(needs) => self.by_test.insert(test.into(), needs),
            None => self.by_test.remove(test),
        };
    }

    /// Without the file, everything is built.
    pub fn save(&self) {
        let _ = serde_json::to_vec(&self.by_test).map(|it| hone_base::publish(&self.file, &it));
    }

    /// Of what `all` leads to: the outputs among `needs` or in a directory that is, and those of
    /// each command that may write files which it does not declare.
    pub fn files_among(graph: &Graph, all: &[FileId], needs: &HashSet<String>) -> Vec<FileId> {
        let has = |file: &Path, end: &str| needs.contains(&format!("{}{end}", file.display()));
        let is_needed = |file: &Path| {
            file.ancestors().any(|it| has(it, "")) || file.parent().is_some_and(|it| has(it, "/"))
        };
        let (mut pending, mut seen, mut files) = (all.to_vec(), HashSet::default(), Vec::new());
        while let Some(file) = pending.pop() {
            let Some(action) =
                graph.producer(file).filter(|&it| seen.insert(it)).map(|it| graph.action(it))
            else {
                continue;
            };
            pending.extend(action.inputs());
            let outputs = action.outputs().iter().filter(|_| !action.is(Flags::PHONY));
            let is_plain = only_writes_its_outputs(action);
            files.extend(
                outputs.filter(|&&it| !is_plain || is_needed(path::from_bytes(graph.path(it)))),
            );
        }
        files
    }
}

/// Whether it is a compile or a link with no step of the project's own, whose outputs are in the build directory.
fn only_writes_its_outputs(action: Action<'_>) -> bool {
    let is_known = |step: &Step| Invocation::of(step).is_some() || step.words[0].text == b":";
    let is_plain = || {
        let steps = shell::split(action.text().command).unwrap_or_default();
        // An archive is removed before it is made.
        let is_archive = action.label().contains_str("STATIC");
        let is_removal =
            |step: &Step| is_archive && step.words.iter().take(3).any(|it| it.text == b"rm");
        steps.iter().all(|it| is_known(it) || is_removal(it))
    };
    let is_inside = |file: &[u8]| !file.starts_with(b"/") && !file.starts_with(b"..");
    let has_label = |parts: &[&str]| parts.iter().any(|it| action.label().contains_str(it));
    action.output_paths().all(is_inside)
        && (has_label(&["_COMPILER", "_SCAN", "_DYNDEP", "SHSYM", "CMAKE_SYMLINK"])
            && !action.text().command.contains_str(" && cd ")
            || (has_label(&["_LINKER"]) && is_plain()))
}
