//! Which outputs may stay on the server, and which of those an action here could read.

use super::Build;
use super::launch::Job;
use crate::job::Done;
use crate::remote::fetch_placeholders;
use foldhash::HashSet;
use hone_exec::Found;
use hone_exec::remote::Placeholder;
use hone_graph::{ActionId, FileId, Flags, path};
use std::path::PathBuf;

#[derive(Default)]
pub(super) struct Placeholders {
    /// What the targets stand for. It is worked out when it is first needed.
    wanted: Option<HashSet<FileId>>,
    /// Actions with none among their outputs or before them.
    clear: HashSet<ActionId>,
}

impl Build<'_> {
    pub(super) fn is_placeholder(&self, file: FileId) -> bool {
        matches!(self.files.found(file), Found::Dangling(_))
            && Placeholder::at(path::from_bytes(self.graph.path(file))).is_some()
    }

    /// Whether the user has asked for it.
    pub(super) fn is_wanted(&mut self, file: FileId) -> bool {
        let (graph, roots) = (&*self.graph, &self.roots);
        let find = || {
            let (mut wanted, mut pending) = (HashSet::default(), roots.clone());
            while let Some(file) = pending.pop() {
                let alias = graph
                    .producer(file)
                    .map(|it| graph.action(it))
                    .filter(|it| it.is(Flags::PHONY));
                pending.extend(
                    alias.filter(|_| !wanted.contains(&file)).map_or(&[][..], |it| it.inputs()),
                );
                wanted.insert(file);
            }
            wanted
        };
        self.settings.downloads_all
            || self.placeholders.wanted.get_or_insert_with(find).contains(&file)
    }

    /// For a job that no tracer watches. It may read whatever is sure to have been built before
    /// it, unless it `keeps_to_inputs`.
    pub(super) fn after_fetching(&mut self, id: ActionId, keeps_to_inputs: bool, job: Job) -> Job {
        if !self.files.has_dangling_link() {
            return job;
        }
        let (mut files, mut seen, mut pending) =
            (Vec::<PathBuf>::new(), HashSet::default(), vec![id]);
        while let Some(action) = pending.pop() {
            for &input in self.graph.action(action).inputs() {
                let Some(producer) = self.graph.producer(input) else { continue };
                files.extend(
                    self.is_placeholder(input)
                        .then(|| path::from_bytes(self.graph.path(input)).into()),
                );
                let goes_on = !keeps_to_inputs || self.graph.action(producer).is(Flags::PHONY);
                if goes_on && !self.placeholders.clear.contains(&producer) && seen.insert(producer)
                {
                    pending.push(producer);
                }
            }
        }
        if files.is_empty() {
            self.placeholders.clear.extend(seen.into_iter().filter(|_| !keeps_to_inputs));
            return job;
        }
        files.sort();
        files.dedup();
        Box::new(
            move |tools| if fetch_placeholders(tools, &files) { job(tools) } else { Done::lost() },
        )
    }

    /// So that the next plan makes them all at once, and does not find them lost one link at a time.
    pub(super) fn remove_placeholders(&self) {
        let outputs = self.graph.actions().map(|action| action.outputs()[0]);
        let stayed = outputs.filter(|&output| self.is_placeholder(output));
        stayed.for_each(|output| self.disk.remove(self.graph.path(output)));
    }
}
