//! What each test was last seen to use of the build directory, so that only that need be built for it.
//!
//! It is a guess. After the tests have run, whatever else they used is built, and they run again.

use foldhash::{HashMap, HashSet};
use hone_base::layout::STATE_DIRECTORY;
use hone_base::path;
use hone_graph::{FileId, Flags, Graph};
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

    /// The outputs among `needs`, or in a directory that is. Only what `all` leads to counts, so that
    /// a test which lists a directory starts no `install`.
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
            files.extend(outputs.filter(|&&it| is_needed(path::from_bytes(graph.path(it)))));
        }
        files
    }
}
