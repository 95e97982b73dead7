//! Actions that are ready to run, longest remaining path first, each within its pool.

use hone_graph::{ActionId, Graph, PoolId};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    priority: u64,
    /// Ties go to the action that was declared first, as in Ninja.
    action: Reverse<ActionId>,
    pool: usize,
}

impl Entry {
    pub fn action(&self) -> ActionId {
        self.action.0
    }
}

struct Pool {
    /// `None` for no limit.
    free: Option<u32>,
    waiting: BinaryHeap<Entry>,
}

pub struct Queue {
    /// Each of these holds a place in its pool.
    ready: BinaryHeap<Entry>,
    pools: Vec<Pool>,
}

impl Queue {
    pub fn new(graph: &Graph) -> Self {
        let pool = |depth| Pool { free: (depth > 0).then_some(depth), waiting: BinaryHeap::new() };
        let pools = graph.pools().map(|limit| pool(limit.depth)).collect();
        Self { ready: BinaryHeap::new(), pools }
    }

    pub fn push(&mut self, action: ActionId, pool: PoolId, priority: u64) {
        let entry = Entry { priority, action: Reverse(action), pool: pool.index() };
        match &mut self.pools[entry.pool] {
            Pool { free: None, .. } => self.ready.push(entry),
            pool => pool.waiting.push(entry),
        }
    }

    /// The action keeps its place in its pool until `release`.
    pub fn pop(&mut self) -> Option<Entry> {
        for pool in &mut self.pools {
            while let Some(free @ 1..) = &mut pool.free
                && let Some(entry) = pool.waiting.pop()
            {
                *free -= 1;
                self.ready.push(entry);
            }
        }
        self.ready.pop()
    }

    /// Undoes `pop`.
    pub fn put_back(&mut self, entry: Entry) {
        self.ready.push(entry);
    }

    pub fn release(&mut self, pool: PoolId) {
        if let Some(free) = &mut self.pools[pool.index()].free {
            *free += 1;
        }
    }

    pub fn retain(&mut self, keep: impl Fn(ActionId) -> bool) {
        self.ready.retain(|entry| {
            if let (false, Some(free)) = (keep(entry.action()), &mut self.pools[entry.pool].free) {
                *free += 1;
            }
            keep(entry.action())
        });
        self.pools.iter_mut().for_each(|pool| pool.waiting.retain(|entry| keep(entry.action())));
    }
}
