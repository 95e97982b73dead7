//! The walk from the targets to their sources that finds what has to wait for what.
//! It keeps its own stack, so the graph may be of any depth.

use super::Scanner;
use crate::Workspace;
use crate::freshness::{Reason, Status, Verdict};
use crate::plan::State;
use bstr::ByteSlice;
use hone_base::Error;
use hone_graph::{ActionId, FileId, Flags};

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

impl Scanner<'_> {
    /// Walks from `actions`, and from the roots that start at `first_root`.
    pub(super) fn scan_from(
        &mut self,
        workspace: &mut Workspace<'_>,
        first_root: usize,
        mut actions: Vec<ActionId>,
    ) -> Result<(), Error> {
        let (mut walk, mut next_root) = (Walk::default(), first_root);
        loop {
            for id in actions.drain(..) {
                self.walk_from(workspace, workspace.graph.action(id).outputs()[0], &mut walk)?;
            }
            while let Some(&root) = self.roots.get(next_root) {
                next_root += 1;
                self.walk_from(workspace, root, &mut walk)?;
            }
            match std::mem::take(&mut self.misjudged) {
                files if files.is_empty() => break,
                // One more scan of the whole settles all its expansions, for less than an index costs.
                _ if first_root == 0 => {
                    self.unvisit_all(workspace);
                    (walk, next_root) = (Walk::default(), 0);
                }
                files => actions = self.unvisit_readers(workspace, files),
            }
        }
        if let Some(&(file, dependent)) =
            walk.missing.iter().find(|(file, _)| self.is_declared_and_missing(workspace, *file))
        {
            let name = |file| workspace.graph.path(file).as_bstr();
            let needed =
                dependent.map(|file| format!(", needed by '{}',", name(file))).unwrap_or_default();
            let message = format!("'{}'{needed} missing and no known rule to make it", name(file));
            return Err(Error::input(message));
        }
        self.prioritize(workspace, &walk.pending);
        Ok(())
    }

    fn walk_from(
        &mut self,
        workspace: &mut Workspace<'_>,
        root: FileId,
        walk: &mut Walk,
    ) -> Result<(), Error> {
        while let Examined::Visit(producer) = self.examine(workspace, root)? {
            self.push(walk, producer, root);
            while !walk.stack.is_empty() {
                self.step(workspace, walk)?;
            }
        }
        if self.is_declared_and_missing(workspace, root) {
            walk.missing.push((root, None));
        }
        Ok(())
    }

    fn push(&mut self, walk: &mut Walk, action: ActionId, via: FileId) {
        self.plan.set_state(action, State::Visiting);
        walk.stack.push(Frame { action, via, entered: false, list: READ, position: 0 });
    }

    /// Deals with the next input of the action on top of the stack, or with the action itself.
    fn step(&mut self, workspace: &mut Workspace<'_>, walk: &mut Walk) -> Result<(), Error> {
        let Some(frame) = walk.stack.last_mut() else { return Ok(()) };
        let (id, via) = (frame.action, frame.via);
        if !frame.entered {
            // The expansion may add inputs and outputs, so it comes before them.
            if let Some(file) =
                workspace.graph.action(id).expansion().filter(|file| !self.expanded.contains(file))
            {
                match self.examine(workspace, file)? {
                    Examined::Visit(producer) => {
                        self.push(walk, producer, file);
                        return Ok(());
                    }
                    Examined::Cycle(producer) => {
                        return self.break_cycle(workspace, walk, producer, file);
                    }
                    Examined::WaitsFor(_) => drop(self.awaited_expansions.insert(file)),
                    Examined::Ready => drop(self.expand(workspace, file)?),
                }
            }
            frame.entered = true;
            self.freshness.look_at_outputs(workspace, id)?;
            if self.plan.is_first_scan(id) {
                self.roots.extend(workspace.graph.action(id).validations());
            }
        }
        while let Some(input) = self.next_unsettled_input(workspace, frame) {
            match self.examine(workspace, input)? {
                Examined::Visit(producer) => {
                    self.push(walk, producer, input);
                    return Ok(());
                }
                Examined::Cycle(producer) => {
                    return self.break_cycle(workspace, walk, producer, input);
                }
                Examined::WaitsFor(producer) => self.plan.add_wait(id, producer),
                Examined::Ready
                    if frame.list <= DISCOVERED
                        && self.is_declared_and_missing(workspace, input) =>
                {
                    walk.missing.push((input, Some(via)));
                }
                Examined::Ready => {}
            }
            frame.position += 1;
        }
        walk.stack.pop();
        if self.conclude_scan(workspace, id)? {
            walk.pending.push(id);
            // As in Ninja, a missing order-only input matters only to an action that is not current.
            let order_only = workspace.graph.action(id).order_only_inputs().iter();
            let missing = order_only.filter(|&&file| self.is_declared_and_missing(workspace, file));
            walk.missing.extend(missing.map(|&file| (file, Some(via))));
        }
        Ok(())
    }

    fn next_unsettled_input(&self, workspace: &Workspace<'_>, frame: &mut Frame) -> Option<FileId> {
        let action = workspace.graph.action(frame.action);
        while frame.list < LISTS {
            let list = match frame.list {
                READ => action.read_inputs(),
                DISCOVERED => self.freshness.discovered(workspace.journal, action),
                _ => action.order_only_inputs(),
            };
            let settled = |&file: &FileId| {
                matches!(self.freshness.files().status(file), Status::Source | Status::Current)
            };
            if let Some(skipped) = list[frame.position..].iter().position(|file| !settled(file)) {
                frame.position += skipped;
                return Some(list[frame.position]);
            }
            (frame.list, frame.position) = (frame.list + 1, 0);
        }
        None
    }

    fn examine(&mut self, workspace: &mut Workspace<'_>, file: FileId) -> Result<Examined, Error> {
        let Some(producer) = workspace.graph.producer(file) else {
            self.freshness.files_mut().examine_source(workspace, file)?;
            return Ok(Examined::Ready);
        };
        Ok(match self.plan.state(producer) {
            State::Unvisited => Examined::Visit(producer),
            State::Visiting => Examined::Cycle(producer),
            State::Current | State::Done => Examined::Ready,
            _ => Examined::WaitsFor(producer),
        })
    }

    /// A cycle through discovered inputs is only a memory of older sources: the action that has
    /// them runs and discovers them anew. Any other cycle is an error.
    fn break_cycle(
        &mut self,
        workspace: &mut Workspace<'_>,
        walk: &mut Walk,
        start: ActionId,
        file: FileId,
    ) -> Result<(), Error> {
        let first = walk.stack.iter().rposition(|frame| frame.action == start).unwrap_or(0);
        let cycle = &walk.stack[first..];
        if let Some(offset) =
            cycle.iter().rposition(|frame| frame.entered && frame.list == DISCOVERED)
        {
            for abandoned in walk.stack.split_off(first + offset + 1) {
                self.roots.extend(workspace.graph.action(abandoned.action).validations());
                self.unvisit(workspace, abandoned.action);
            }
            let frame = &mut walk.stack[first + offset];
            frame.position = 0;
            self.freshness.distrust(frame.action, Reason::DiscoveredCycle(frame.via));
            return Ok(());
        }
        let files =
            [file].into_iter().chain(cycle[1..].iter().map(|frame| frame.via)).chain([file]);
        let names: Vec<_> = files.map(|file| workspace.graph.path(file).to_str_lossy()).collect();
        let action = workspace.graph.action(start);
        let names_itself = cycle.len() == 1
            && action.is(Flags::PHONY)
            && action.outputs().len() == 1
            && action.read_inputs().len() == action.explicit_inputs().len();
        let flag = if names_itself { " [-w phonycycle=err]" } else { "" };
        Err(Error::input(format!("dependency cycle: {}{flag}", names.join(" -> "))))
    }

    /// Judges an action whose inputs have been examined. Returns whether it is anything but current.
    fn conclude_scan(
        &mut self,
        workspace: &mut Workspace<'_>,
        id: ActionId,
    ) -> Result<bool, Error> {
        self.index_inputs(workspace, id);
        let is_blocked = self.plan.is_blocked(id);
        let is_dirty = !matches!(self.judge(workspace, id, !is_blocked)?, Verdict::Current(_));
        // A phony action with no inputs makes its readers run, but nothing has to wait for it.
        let action = workspace.graph.action(id);
        let is_idle = !is_dirty || (action.is(Flags::PHONY) && action.inputs().is_empty());
        let is_current = is_idle && !is_blocked && self.plan.waiters(id).next().is_none();
        match is_current {
            true => self.plan.set_state(id, State::Current),
            false => self.plan.begin_waiting(id),
        }
        Ok(!is_current)
    }

    fn is_declared_and_missing(&self, workspace: &Workspace<'_>, file: FileId) -> bool {
        self.freshness.files().status(file) == Status::Missing && workspace.graph.is_declared(file)
    }
}
