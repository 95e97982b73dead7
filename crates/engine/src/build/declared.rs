//! Holding an action to what its author has declared.

use super::Build;
use crate::Outcome;
use crate::job::Done;
use bstr::ByteSlice;
use foldhash::HashSet;
use hone_exec::{Found, Links};
use hone_graph::{ActionId, Aspect, FileId, Seen, path};

impl Build<'_> {
    /// What an earlier run left could otherwise become a part of this one's result.
    pub(super) fn remove_outputs(&self, id: ActionId) {
        self.graph.action(id).output_paths().for_each(|output| self.disk.remove_tree(output));
        let facts = self.journal.facts();
        let earlier = self.pure_trace(id).into_iter().flat_map(|trace| facts.run(trace.made));
        let undeclared = earlier
            .map(|&fact| facts.fact(fact).name)
            .filter(|name| self.generated(name).is_none());
        undeclared.for_each(|file| self.disk.remove(file));
    }

    /// A file in a directory output has no producer of its own, so its date alone would be read too early.
    pub(super) fn add_enclosing_outputs(&self, discovered: &mut Vec<FileId>) {
        let enclosing = discovered
            .iter()
            .filter_map(|&file| self.generated(self.graph.path(file)).filter(|&it| it != file));
        let mut enclosing: Vec<_> = enclosing.collect();
        enclosing.sort();
        enclosing.dedup();
        discovered.extend(enclosing);
    }

    /// The output that a path names, or the directory output that it is in.
    fn generated(&self, name: &[u8]) -> Option<FileId> {
        let name = path::within(name, self.observer.directory()).unwrap_or(name);
        let name = path::canonical((!name.starts_with(b"/")).then_some(name)?);
        // An action waits for its own stages, though they are not among its inputs.
        let is_made = |&file: &FileId| {
            self.graph.producer(file).is_some_and(|it| self.graph.action(it).stage().is_none())
        };
        std::iter::successors(Some(&name[..]), |it| path::split(it).0)
            .filter_map(|it| self.graph.find(it))
            .find(is_made)
    }

    /// Fails an action that has left out an output, or used a generated file that nothing orders
    /// before it. Such a build would depend on which of the two actions ran first.
    pub(super) fn hold_to_declarations(&self, id: ActionId, done: &mut Done, found: &[FileId]) {
        let action = self.graph.action(id);
        let name = |file: FileId| self.graph.path(file).as_bstr();
        let mut faults: Vec<_> = self
            .unordered(id, self.generated_files_used(done, found))
            .into_iter()
            .map(|file| {
                format!(
                    "hone: error: {} reads the generated file {} without depending on it, which is a race\n\
                     hint: add the target that makes it to the sources, inputs or dependencies\n",
                    action.name().as_bstr(),
                    name(file)
                )
            })
            .collect();
        let has_failed = matches!(done.outcome, Outcome::Failed { .. });
        let is_missing = |file: &&[u8]| self.disk.stat(file, Links::Count) == Found::Missing;
        faults.extend(action.output_paths().filter(|_| !has_failed).filter(is_missing).map(|it| {
            format!("hone: error: the command did not write its output {}\n", it.as_bstr())
        }));
        if !faults.is_empty() {
            let output = &mut done.exit.output;
            output.extend(output.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
            output.extend(faults.concat().bytes());
            done.outcome = if has_failed { done.outcome } else { Outcome::Failed { code: 1 } };
        }
        done.traced.take_if(|_| matches!(done.outcome, Outcome::Failed { .. }));
    }

    /// Those that were looked for in vain count too: another time, they would have been there.
    fn generated_files_used(&self, done: &Done, discovered: &[FileId]) -> Vec<FileId> {
        let facts = done.traced.iter().flat_map(|traced| &traced.read);
        let traced = facts
            .filter(|fact| matches!(fact.probe.aspect, Aspect::Content | Aspect::Listing))
            .map(|fact| &fact.probe.name[..]);
        let names = traced.chain(discovered.iter().map(|&file| self.graph.path(file)));
        let mut files: Vec<_> = names
            .filter_map(|name| self.generated(name))
            .chain(self.sought_in_vain(done))
            .collect();
        files.sort();
        files.dedup();
        files
    }

    /// A compiler searches no directory that is yet to be made, so the trace of one that fails has
    /// only that. The generated files in it that it has complained of are those that it wanted.
    fn sought_in_vain(&self, done: &Done) -> Vec<FileId> {
        let facts =
            done.traced.iter().filter(|_| done.exit.code != 0).flat_map(|traced| &traced.read);
        let missing: HashSet<_> = facts
            .filter(|fact| fact.seen == Seen::Absent)
            .map(|fact| &fact.probe.name[..])
            .collect();
        let is_sought = |&file: &FileId| {
            let name = self.graph.path(file);
            let mut parents = std::iter::successors(path::split(name).0, |it| path::split(it).0);
            parents.any(|parent| {
                missing.contains(parent) && done.exit.output.contains_str(&name[parent.len() + 1..])
            })
        };
        let actions = self
            .graph
            .actions()
            .take_while(|_| !missing.is_empty())
            .filter(|it| it.stage().is_none());
        actions.flat_map(|action| action.outputs()).copied().filter(is_sought).collect()
    }

    /// Those of `files` whose producers the action does not wait for, directly or not.
    fn unordered(&self, id: ActionId, mut files: Vec<FileId>) -> Vec<FileId> {
        let mut sought: HashSet<_> =
            files.iter().filter_map(|&file| self.graph.producer(file)).collect();
        sought.remove(&id);
        let (mut seen, mut reached, mut next) = (HashSet::default(), vec![id], 0);
        while let (Some(&action), false) = (reached.get(next), sought.is_empty()) {
            next += 1;
            let inputs = self.graph.action(action).inputs().iter();
            for producer in inputs.filter_map(|&file| self.graph.producer(file)) {
                sought.remove(&producer);
                reached.extend(seen.insert(producer).then_some(producer));
            }
        }
        files.retain(|&file| self.graph.producer(file).is_some_and(|it| sought.contains(&it)));
        files
    }
}
