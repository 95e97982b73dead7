//! The longest chain of dependencies that ends with each action. It is found as the build goes,
//! because stages and the inputs that dyndep files add are in no graph afterwards.

use foldhash::{HashMap, HashSet};
use hone_graph::{Action, ActionId, Flags};

/// Of chains that take as long, the one that ended later counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chain {
    pub ms: u64,
    /// The place of its last action in the record.
    pub last: Option<u32>,
}

/// An action's stages come in rounds, each added to the graph once the one before has finished.
#[derive(Default)]
struct Rounds {
    /// How many actions the graph had during the current round.
    known: usize,
    before_current: Chain,
    longest: Chain,
}

#[derive(Default)]
pub struct Chains {
    ending_with: HashMap<ActionId, Chain>,
    /// Actions that turned out to be up to date. Chains pass through them, as through aliases.
    spared: HashSet<ActionId>,
    rounds: HashMap<ActionId, Rounds>,
}

impl Chains {
    pub fn spare(&mut self, action: ActionId) {
        self.spared.insert(action);
    }

    /// The longest chain that leads to an action which has just ended.
    pub fn before(&mut self, action: Action<'_>) -> Chain {
        let of_inputs = self.of_inputs(action);
        let Some(stage) = action.stage() else {
            return self.rounds.remove(&action.id).unwrap_or_default().longest.max(of_inputs);
        };
        let graph = action.graph();
        if !self.rounds.contains_key(&stage.parent) {
            let longest = self.of_inputs(graph.action(stage.parent));
            self.rounds.insert(stage.parent, Rounds { longest, ..Rounds::default() });
        }
        let rounds = self.rounds.entry(stage.parent).or_default();
        if action.id.index() >= rounds.known {
            (rounds.known, rounds.before_current) = (graph.action_count(), rounds.longest);
        }
        rounds.before_current.max(of_inputs)
    }

    pub fn end(&mut self, action: Action<'_>, chain: Chain) {
        self.ending_with.insert(action.id, chain);
        if let Some(rounds) = action.stage().and_then(|it| self.rounds.get_mut(&it.parent)) {
            rounds.longest = rounds.longest.max(chain);
        }
    }

    /// Aliases may be nested to any depth, so this keeps a stack of its own.
    fn of_inputs(&mut self, action: Action<'_>) -> Chain {
        let graph = action.graph();
        let (mut stack, mut current) = (Vec::new(), (action.id, action.inputs(), Chain::default()));
        loop {
            let (id, inputs, longest) = &mut current;
            let Some(&input) = inputs.split_off_first() else {
                let (id, longest) = (*id, *longest);
                let Some(reader) = stack.pop() else { return longest };
                self.ending_with.insert(id, longest);
                current = reader;
                current.2 = current.2.max(longest);
                continue;
            };
            let Some(producer) = graph.producer(input).map(|it| graph.action(it)) else { continue };
            if let Some(&chain) = self.ending_with.get(&producer.id) {
                *longest = chain.max(*longest);
            } else if producer.is(Flags::PHONY) || self.spared.contains(&producer.id) {
                self.ending_with.insert(producer.id, Chain::default());
                let next = (producer.id, producer.inputs(), Chain::default());
                stack.push(std::mem::replace(&mut current, next));
            }
        }
    }
}
