//! The plan: the state of each action in this build, and which actions wait for which.

use hone_graph::{ActionId, Graph};
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Unvisited,
    /// On the scanner's stack.
    Visiting,
    /// Nothing to do, and nothing to wait for.
    Current,
    Waiting,
    Queued,
    Running,
    /// Has begun, and waits for its stages or is queued again after them.
    Staged,
    Done,
    Failed,
}

#[derive(Clone, Copy, Default)]
struct Node {
    state: State,
    /// Announced as an action that will run.
    is_expected: bool,
    /// Counts the action's scans. A wait from an earlier scan is void.
    generation: u32,
    /// How many actions this one waits for.
    waits: u32,
    /// One more than the index in `Plan::waits` of the latest wait for this action, or zero.
    last_wait: u32,
    /// The length of the longest path from here to a target.
    priority: u64,
}

/// A link in the list of the actions that wait for one action.
#[derive(Clone, Copy)]
struct Wait {
    waiter: ActionId,
    generation: u32,
    previous: u32,
}

#[derive(Default)]
pub struct Plan {
    nodes: Vec<Node>,
    waits: Vec<Wait>,
    /// Actions that wait for nothing any longer, and have yet to be judged again.
    unblocked: VecDeque<ActionId>,
    /// How many actions are neither current nor over.
    unfinished: usize,
    expected: usize,
    /// Whether an action that was queued has been reset.
    has_reset_queued: bool,
}

impl Plan {
    /// Makes room for the actions that the graph has gained.
    pub fn grow(&mut self, graph: &Graph) {
        self.nodes.resize(graph.action_count(), Node::default());
    }

    #[inline]
    pub fn state(&self, id: ActionId) -> State {
        self.nodes[id.index()].state
    }

    #[inline]
    pub fn set_state(&mut self, id: ActionId, state: State) {
        self.nodes[id.index()].state = state;
    }

    pub fn is_first_scan(&self, id: ActionId) -> bool {
        self.nodes[id.index()].generation == 0
    }

    pub fn is_blocked(&self, id: ActionId) -> bool {
        self.nodes[id.index()].waits > 0
    }

    pub fn is_expected(&self, id: ActionId) -> bool {
        self.nodes[id.index()].is_expected
    }

    /// Call it only to change the answer of `is_expected`.
    pub fn set_expected(&mut self, id: ActionId, is_expected: bool) {
        self.nodes[id.index()].is_expected = is_expected;
        self.expected = if is_expected { self.expected + 1 } else { self.expected - 1 };
    }

    pub fn expected_count(&self) -> usize {
        self.expected
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished == 0
    }

    pub fn priority(&self, id: ActionId) -> u64 {
        self.nodes[id.index()].priority
    }

    /// The actions that wait for this one must have their priorities already.
    pub fn set_cost(&mut self, id: ActionId, cost: u64) {
        let after = self.waiters(id).map(|waiter| self.priority(waiter)).max();
        self.nodes[id.index()].priority = cost + after.unwrap_or(0);
    }

    pub fn add_wait(&mut self, waiter: ActionId, awaited: ActionId) {
        let previous = self.nodes[awaited.index()].last_wait;
        let node = &mut self.nodes[waiter.index()];
        node.waits += 1;
        self.waits.push(Wait { waiter, generation: node.generation, previous });
        self.nodes[awaited.index()].last_wait = self.waits.len() as u32;
    }

    /// The latest first.
    pub fn waiters(&self, awaited: ActionId) -> impl Iterator<Item = ActionId> + '_ {
        let link = |number: u32| number.checked_sub(1).map(|index| self.waits[index as usize]);
        std::iter::successors(link(self.nodes[awaited.index()].last_wait), move |wait| {
            link(wait.previous)
        })
        .filter(|wait| wait.generation == self.nodes[wait.waiter.index()].generation)
        .map(|wait| wait.waiter)
    }

    /// For an action whose waits have all been added.
    pub fn begin_waiting(&mut self, id: ActionId) {
        self.unfinished += 1;
        self.set_state(id, State::Waiting);
        self.unblock_if_free(id);
    }

    pub fn unblock_if_free(&mut self, id: ActionId) {
        if !self.is_blocked(id) {
            self.unblocked.push_back(id);
        }
    }

    /// One of the actions that `waiter` waits for no longer holds it up.
    pub fn end_wait(&mut self, waiter: ActionId) {
        self.nodes[waiter.index()].waits -= 1;
        self.unblock_if_free(waiter);
    }

    pub fn next_unblocked(&mut self) -> Option<ActionId> {
        self.unblocked.pop_front()
    }

    pub fn set_done(&mut self, id: ActionId) {
        self.set_state(id, State::Done);
        self.unfinished -= 1;
    }

    /// Puts an action back to before the scanner met it.
    pub fn reset(&mut self, id: ActionId) {
        let node = &mut self.nodes[id.index()];
        self.unfinished -= usize::from(matches!(node.state, State::Waiting | State::Queued));
        self.has_reset_queued |= node.state == State::Queued;
        (node.state, node.waits, node.generation) = (State::Unvisited, 0, node.generation + 1);
    }

    /// Whether the scheduler's queue has come to hold an action that is no longer `Queued`.
    pub fn take_has_reset_queued(&mut self) -> bool {
        std::mem::take(&mut self.has_reset_queued)
    }
}
