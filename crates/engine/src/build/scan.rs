//! The walk from the targets to their sources that finds what has to wait for what.
//! It keeps its own stack, so the graph may be of any depth.

use super::{Build, State};
use crate::file_states::Status;
use crate::reason::Reason;
use crate::{BuildError, Lookahead};
use bstr::ByteSlice;
use hone_graph::{ActionId, Discovery, FileId, Flags, Listed};

/// The lists of an action's inputs, in the order of the walk.
const READ: usize = 0;
const DISCOVERED: usize = 1;
const LISTS: usize = 3;

struct Frame {
    action: ActionId,
    /// The output through which the walk came to the action.
    via: FileId,
    entered: bool,
    list: usize,
    position: usize,
}

#[derive(Default)]
struct Walk {
    stack: Vec<Frame>,
    /// The actions that are not current, each after those that it waits for.
    pending: Vec<ActionId>,
    /// Declared sources that do not exist, and what needs each.
    missing: Vec<(FileId, Option<FileId>)>,
}

enum Examined {
    Ready,
    WaitsFor(ActionId),
    /// The producer has to be visited first.
    Visit(ActionId),
    Cycle(ActionId),
}

impl Build<'_> {
    /// Looks at every file that the walk will meet, on all cores at once.
    pub(super) fn stat_all_reachable(&mut self, targets: &[FileId], lookahead: Option<Lookahead>) {
        let graph = &*self.graph;
        let (mut wanted, mut seen) =
            (vec![false; graph.file_count()], vec![false; graph.action_count()]);
        let mut stack = Vec::new();
        let mut want = |files: &[FileId], stack: &mut Vec<ActionId>| {
            for &file in files {
                if !std::mem::replace(&mut wanted[file.index()], true) {
                    stack.extend(
                        graph
                            .producer(file)
                            .filter(|id| !std::mem::replace(&mut seen[id.index()], true)),
                    );
                }
            }
        };
        want(targets, &mut stack);
        while let Some(id) = stack.pop() {
            let action = graph.action(id);
            for files in
                [action.outputs(), action.inputs(), action.validations(), self.discovered(action)]
            {
                want(files, &mut stack);
            }
        }
        // Files that were declared together tend to lie together.
        let files = graph.file_ids().filter(|file| wanted[file.index()]);
        self.files.stat_all(graph, files, lookahead.map(Lookahead::finish).unwrap_or_default());
        if self.journal.facts().fact_count() > 0 {
            let actions: Vec<_> =
                graph.actions().map(|action| action.id).filter(|id| seen[id.index()]).collect();
            self.check_all(actions.into_iter());
        }
    }

    pub(super) fn scan_roots(&mut self) -> Result<(), BuildError> {
        self.scan_from(0, Vec::new())
    }

    /// Scans actions that were waiting when an expansion amended them.
    pub(super) fn scan_amended(&mut self, amended: &[ActionId]) -> Result<(), BuildError> {
        let waiting: Vec<_> = amended
            .iter()
            .copied()
            .filter(|id| self.nodes[id.index()].state == State::Waiting)
            .collect();
        waiting.iter().for_each(|&id| self.unvisit(id));
        self.scan_from(self.roots.len(), waiting)
    }

    /// Forgets every judgement that has not been acted on, and scans again.
    pub(super) fn rescan(&mut self) -> Result<(), BuildError> {
        self.unvisit_all();
        self.scan_roots()
    }

    fn scan_from(
        &mut self,
        first_root: usize,
        mut actions: Vec<ActionId>,
    ) -> Result<(), BuildError> {
        let (mut walk, mut next_root) = (Walk::default(), first_root);
        loop {
            for id in actions.drain(..) {
                self.walk_from(self.graph.action(id).outputs()[0], &mut walk)?;
            }
            while let Some(&root) = self.roots.get(next_root) {
                next_root += 1;
                self.walk_from(root, &mut walk)?;
            }
            match std::mem::take(&mut self.misjudged) {
                files if files.is_empty() => break,
                // One more scan of the whole settles all its expansions, for less than an index costs.
                _ if first_root == 0 => {
                    self.unvisit_all();
                    (walk, next_root) = (Walk::default(), 0);
                }
                files => actions = self.unvisit_readers(files),
            }
        }
        if let Some(&(file, dependent)) =
            walk.missing.iter().find(|(file, _)| self.is_declared_and_missing(*file))
        {
            let name = |file| self.graph.path(file).as_bstr();
            let needed =
                dependent.map(|file| format!(", needed by '{}',", name(file))).unwrap_or_default();
            return Err(
                format!("'{}'{needed} missing and no known rule to make it", name(file)).into()
            );
        }
        self.prioritize(&walk.pending);
        Ok(())
    }

    fn walk_from(&mut self, root: FileId, walk: &mut Walk) -> Result<(), BuildError> {
        while let Examined::Visit(producer) = self.examine(root)? {
            self.push(walk, producer, root);
            while !walk.stack.is_empty() {
                self.step(walk)?;
            }
        }
        if self.is_declared_and_missing(root) {
            walk.missing.push((root, None));
        }
        Ok(())
    }

    fn push(&mut self, walk: &mut Walk, action: ActionId, via: FileId) {
        self.node(action).state = State::Visiting;
        walk.stack.push(Frame { action, via, entered: false, list: READ, position: 0 });
    }

    /// Deals with the next input of the action on top of the stack, or with the action itself.
    fn step(&mut self, walk: &mut Walk) -> Result<(), BuildError> {
        let Some(frame) = walk.stack.last_mut() else { return Ok(()) };
        let (id, via) = (frame.action, frame.via);
        if !frame.entered {
            // The expansion may add inputs and outputs, so it comes before them.
            if let Some(file) =
                self.graph.action(id).expansion().filter(|file| !self.expanded.contains(file))
            {
                match self.examine(file)? {
                    Examined::Visit(producer) => {
                        self.push(walk, producer, file);
                        return Ok(());
                    }
                    Examined::Cycle(producer) => return self.break_cycle(walk, producer, file),
                    Examined::WaitsFor(_) => drop(self.awaited_expansions.insert(file)),
                    Examined::Ready => drop(self.expand(file)?),
                }
            }
            frame.entered = true;
            self.enter(id)?;
        }
        while let Some(input) = self.next_unsettled_input(frame) {
            match self.examine(input)? {
                Examined::Visit(producer) => {
                    self.push(walk, producer, input);
                    return Ok(());
                }
                Examined::Cycle(producer) => return self.break_cycle(walk, producer, input),
                Examined::WaitsFor(producer) => self.add_wait(id, producer),
                Examined::Ready
                    if frame.list <= DISCOVERED && self.is_declared_and_missing(input) =>
                {
                    walk.missing.push((input, Some(via)));
                }
                Examined::Ready => {}
            }
            frame.position += 1;
        }
        walk.stack.pop();
        if self.conclude_scan(id)? {
            walk.pending.push(id);
            // As in Ninja, a missing order-only input matters only to an action that is not current.
            let order_only = self.graph.action(id).order_only_inputs().iter();
            walk.missing.extend(
                order_only
                    .filter(|&&file| self.is_declared_and_missing(file))
                    .map(|&file| (file, Some(via))),
            );
        }
        Ok(())
    }

    fn next_unsettled_input(&self, frame: &mut Frame) -> Option<FileId> {
        let action = self.graph.action(frame.action);
        while frame.list < LISTS {
            let list = match frame.list {
                READ => action.read_inputs(),
                DISCOVERED => self.discovered(action),
                _ => action.order_only_inputs(),
            };
            let settled = |file: &FileId| {
                matches!(self.files.status[file.index()], Status::Source | Status::Current)
            };
            if let Some(skipped) = list[frame.position..].iter().position(|file| !settled(file)) {
                frame.position += skipped;
                return Some(list[frame.position]);
            }
            (frame.list, frame.position) = (frame.list + 1, 0);
        }
        None
    }

    fn examine(&mut self, file: FileId) -> Result<Examined, BuildError> {
        let Some(producer) = self.graph.producer(file) else {
            if self.files.status[file.index()] == Status::Unexamined {
                let exists = self.files.date_source(self.graph, self.journal, file)?;
                self.files.status[file.index()] =
                    if exists { Status::Source } else { Status::Missing };
            }
            return Ok(Examined::Ready);
        };
        Ok(match self.nodes[producer.index()].state {
            State::Unvisited => Examined::Visit(producer),
            State::Visiting => Examined::Cycle(producer),
            State::Current | State::Done => Examined::Ready,
            _ => Examined::WaitsFor(producer),
        })
    }

    /// Looks for the action's outputs, and for the inputs that it discovered last time.
    fn enter(&mut self, id: ActionId) -> Result<(), BuildError> {
        let action = self.graph.action(id);
        for &output in action.outputs() {
            self.files.stat(self.graph, output)?;
        }
        if self.nodes[id.index()].generation == 0 {
            self.roots.extend(action.validations());
        }
        let output = action.outputs()[0];
        let time = self.files.found(output).modified();
        let distrust = match action.discovery() {
            Discovery::Nowhere => None,
            Discovery::Journal => match self.journal.run(output).and_then(|run| run.discovered) {
                None => Some(Reason::DiscoveredMissing(output)),
                // Its outputs are judged by their content.
                Some(_) if self.pure_trace(id).is_some() => None,
                Some(discovered) => {
                    (time > discovered.output_time).then_some(Reason::DiscoveredOutdated {
                        output,
                        recorded: discovered.output_time,
                        time,
                    })
                }
            },
            Discovery::Depfile => {
                let listed = self.front_end.listed_inputs(self.graph, id)?;
                self.grow();
                match listed {
                    Listed::Inputs(inputs) => self.listed.insert(id, inputs).and(None),
                    Listed::Unknown(reason) => Some(Reason::Depfile(reason)),
                }
            }
        };
        if let Some(reason) = distrust {
            self.distrust(id, reason);
        }
        Ok(())
    }

    fn distrust(&mut self, id: ActionId, reason: Reason) {
        self.node(id).distrusted = true;
        self.distrusted.insert(id, reason);
    }

    /// A cycle through discovered inputs is only a memory of older sources: the action that has
    /// them runs and discovers them anew. Any other cycle is an error.
    fn break_cycle(
        &mut self,
        walk: &mut Walk,
        start: ActionId,
        file: FileId,
    ) -> Result<(), BuildError> {
        let first = walk.stack.iter().rposition(|frame| frame.action == start).unwrap_or(0);
        let cycle = &walk.stack[first..];
        if let Some(offset) =
            cycle.iter().rposition(|frame| frame.entered && frame.list == DISCOVERED)
        {
            for abandoned in walk.stack.split_off(first + offset + 1) {
                self.roots.extend(self.graph.action(abandoned.action).validations());
                self.unvisit(abandoned.action);
            }
            let frame = &mut walk.stack[first + offset];
            frame.position = 0;
            self.distrust(frame.action, Reason::DiscoveredCycle(frame.via));
            return Ok(());
        }
        let files =
            [file].into_iter().chain(cycle[1..].iter().map(|frame| frame.via)).chain([file]);
        let names: Vec<_> = files.map(|file| self.graph.path(file).to_str_lossy()).collect();
        let action = self.graph.action(start);
        let names_itself = cycle.len() == 1
            && action.is(Flags::PHONY)
            && action.outputs().len() == 1
            && action.read_inputs().len() == action.explicit_inputs().len();
        let flag = if names_itself { " [-w phonycycle=err]" } else { "" };
        Err(format!("dependency cycle: {}{flag}", names.join(" -> ")).into())
    }

    fn is_declared_and_missing(&self, file: FileId) -> bool {
        self.files.status[file.index()] == Status::Missing && self.graph.is_declared(file)
    }
}
