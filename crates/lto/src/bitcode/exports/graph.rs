//! A graph with cycles, in which a node's fingerprint covers all that it reaches and no numbering.

use foldhash::HashMap;
use hone_base::Digest;
use std::ops::Range;

pub type Fingerprint = [u8; 16];
pub type NodeId = u32;

/// The content of a node that is being read: its own words, and its edges in their places.
#[derive(Default)]
pub struct Draft {
    text: Vec<u8>,
    edges: Vec<NodeId>,
    /// A distinct node keeps its own fingerprint even if another node has the same content.
    pub is_distinct: bool,
}

impl Draft {
    /// A small word is one byte. Any other is a mark, and then all eight.
    #[inline]
    pub fn word(&mut self, word: u64) {
        if word < 0xfe {
            return self.text.push(word as u8);
        }
        self.text.push(0xfe);
        self.text.extend(word.to_le_bytes());
    }

    pub fn words(&mut self, words: &[u64]) {
        self.word(words.len() as u64);
        words.iter().for_each(|&word| self.word(word));
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.word(bytes.len() as u64);
        self.text.extend(bytes);
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn edge(&mut self, to: NodeId) {
        self.text.push(0xff);
        self.edges.push(to);
    }
}

#[derive(Clone, Default)]
struct Node {
    text: Range<usize>,
    edges: Range<usize>,
    is_distinct: bool,
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    text: Vec<u8>,
    edges: Vec<NodeId>,
}

impl Graph {
    /// Reserves memory for a module of `size` bytes.
    pub fn with_room_for(size: usize) -> Self {
        let (nodes, edges) = (Vec::with_capacity(size / 32), Vec::with_capacity(size / 8));
        Self { nodes, text: Vec::with_capacity(2 * size), edges }
    }

    pub fn next_id(&self) -> NodeId {
        self.nodes.len() as NodeId
    }

    /// Leaves `draft` empty, to be used again.
    pub fn add(&mut self, draft: &mut Draft) -> NodeId {
        self.nodes.push(Node::default());
        self.set(self.next_id() - 1, draft);
        self.next_id() - 1
    }

    /// A node's content, to add to and set again.
    pub fn draft(&self, id: NodeId) -> Draft {
        let is_distinct = self.nodes[id as usize].is_distinct;
        Draft { text: self.text(id).to_vec(), edges: self.edges(id).to_vec(), is_distinct }
    }

    pub fn set(&mut self, id: NodeId, draft: &mut Draft) {
        let (text, edges) = (self.text.len(), self.edges.len());
        self.text.append(&mut draft.text);
        self.edges.append(&mut draft.edges);
        self.nodes[id as usize] = Node {
            text: text..self.text.len(),
            edges: edges..self.edges.len(),
            is_distinct: std::mem::take(&mut draft.is_distinct),
        };
    }

    pub fn edges(&self, id: NodeId) -> &[NodeId] {
        &self.edges[self.nodes[id as usize].edges.clone()]
    }

    /// For each node, whether an edge leads there. `None` if one leads nowhere.
    pub fn targets(&self) -> Option<Vec<bool>> {
        let mut is_target = vec![false; self.nodes.len()];
        for &to in &self.edges {
            *is_target.get_mut(to as usize)? = true;
        }
        Some(is_target)
    }

    fn text(&self, id: NodeId) -> &[u8] {
        &self.text[self.nodes[id as usize].text.clone()]
    }
}

const UNVISITED: u32 = 0;
const FINISHED: u32 = u32::MAX;

/// Finds the strongly connected components by Tarjan's method, and so meets each after all that
/// it reaches.
pub struct Fingerprints<'g> {
    graph: &'g Graph,
    /// For a node on `open`, one more than its place there.
    marks: Vec<u32>,
    open: Vec<NodeId>,
    prints: Vec<Fingerprint>,
    /// How many distinct nodes have had each content.
    duplicates: HashMap<Fingerprint, u32>,
    buffer: Vec<u8>,
}

impl<'g> Fingerprints<'g> {
    /// `None` if an edge leads nowhere.
    pub fn new(graph: &'g Graph) -> Option<Self> {
        let count = graph.nodes.len();
        graph.edges.iter().all(|&to| (to as usize) < count).then(|| Self {
            graph,
            marks: vec![UNVISITED; count],
            open: Vec::new(),
            prints: vec![Fingerprint::default(); count],
            duplicates: HashMap::default(),
            buffer: Vec::new(),
        })
    }

    pub fn of(&mut self, root: NodeId) -> Fingerprint {
        // Each is a node, its edges that are still to be followed, and the lowest mark reached.
        let mut path = Vec::new();
        if self.marks[root as usize] == UNVISITED {
            path.push(self.enter(root));
        }
        while let Some((node, edges, lowest)) = path.last_mut() {
            match edges.next() {
                Some(&to) if self.marks[to as usize] == UNVISITED => path.push(self.enter(to)),
                Some(&to) => *lowest = self.marks[to as usize].min(*lowest),
                None => {
                    let (own, lowest) = (self.marks[*node as usize], *lowest);
                    path.pop();
                    if lowest == own {
                        self.finish(own as usize - 1);
                    } else if let Some((_, _, above)) = path.last_mut() {
                        *above = lowest.min(*above);
                    }
                }
            }
        }
        self.prints[root as usize]
    }

    fn enter(&mut self, node: NodeId) -> (NodeId, std::slice::Iter<'g, NodeId>, u32) {
        self.open.push(node);
        self.marks[node as usize] = self.open.len() as u32;
        (node, self.graph.edges(node).iter(), self.open.len() as u32)
    }

    /// The open nodes from `start` on are one component.
    fn finish(&mut self, start: usize) {
        if let [node] = self.open[start..] {
            let content = self.content(node);
            let is_distinct = self.graph.nodes[node as usize].is_distinct;
            self.prints[node as usize] =
                if is_distinct { self.made_unique(content) } else { content };
        } else {
            self.finish_cycle(start);
        }
        self.open.drain(start..).for_each(|node| self.marks[node as usize] = FINISHED);
    }

    /// Numbers the members by a walk from the one with the rarest content, so that it does not
    /// matter where the cycle was entered. Each is then known by the whole and its number.
    fn finish_cycle(&mut self, start: usize) {
        let members = self.open[start..].to_vec();
        let contents: Vec<_> = members.iter().map(|&node| self.content(node)).collect();
        let mut counts = HashMap::<_, usize>::default();
        contents.iter().for_each(|content| *counts.entry(content).or_default() += 1);
        let rarity = |&member: &usize| (counts[&contents[member]], contents[member]);
        let mut order: Vec<_> = (0..members.len()).min_by_key(rarity).into_iter().collect();
        let (mut numbers, mut whole) = (vec![None; members.len()], Vec::new());
        numbers[order[0]] = Some(0);
        for next in 0..members.len() {
            whole.extend(contents[order[next]]);
            let marks = self.graph.edges(members[order[next]]).iter();
            for mark in marks.map(|&to| self.marks[to as usize]).filter(|&mark| mark != FINISHED) {
                let member = mark as usize - 1 - start;
                let number = *numbers[member].get_or_insert_with(|| {
                    order.push(member);
                    order.len() as u32 - 1
                });
                whole.extend(number.to_le_bytes());
            }
        }
        let whole = self.made_unique(fingerprint(&whole));
        for (number, member) in order.into_iter().enumerate() {
            self.prints[members[member] as usize] = numbered(whole, number as u32);
        }
    }

    /// An edge within the component counts as zeros.
    fn content(&mut self, node: NodeId) -> Fingerprint {
        let text = self.graph.text(node);
        self.buffer.clear();
        self.buffer.extend((text.len() as u32).to_le_bytes());
        self.buffer.extend(text);
        self.graph.edges(node).iter().for_each(|&to| self.buffer.extend(self.prints[to as usize]));
        fingerprint(&self.buffer)
    }

    fn made_unique(&mut self, content: Fingerprint) -> Fingerprint {
        match *self.duplicates.entry(content).and_modify(|count| *count += 1).or_insert(0) {
            0 => content,
            earlier => numbered(content, u32::MAX - earlier),
        }
    }
}

pub fn fingerprint(bytes: &[u8]) -> Fingerprint {
    Digest::of(bytes).0.as_chunks().0[0]
}

fn numbered(print: Fingerprint, number: u32) -> Fingerprint {
    let mut bytes = [0xff; 24];
    bytes[4..20].copy_from_slice(&print);
    bytes[20..].copy_from_slice(&number.to_le_bytes());
    fingerprint(&bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// Node `n` holds the word `n` and is stored at `places[n]`. They are asked for in that order.
    fn prints(edges: &[Vec<usize>], places: &[usize], changed: Option<usize>) -> Vec<Fingerprint> {
        let mut graph = Graph::default();
        edges.iter().for_each(|_| _ = graph.add(&mut Draft::default()));
        for (node, targets) in edges.iter().enumerate() {
            let mut draft = Draft::default();
            draft.words(&[node as u64, u64::from(changed == Some(node))]);
            targets.iter().for_each(|&to| draft.edge(places[to] as NodeId));
            graph.set(places[node] as NodeId, &mut draft);
        }
        let mut prints = Fingerprints::new(&graph).unwrap();
        (0..graph.next_id()).for_each(|node| _ = prints.of(node));
        places.iter().map(|&place| prints.of(place as NodeId)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_fingerprint_changes_with_what_it_reaches_and_never_with_the_numbering(
            edges in prop::collection::vec(prop::collection::vec(0..12usize, 0..3), 12),
            places in Just((0..12).collect::<Vec<usize>>()).prop_shuffle(),
            changed in 0..12usize,
        ) {
            let mut reaches: Vec<_> = (0..12).map(|node| node == changed).collect();
            for node in (0..12).cycle().take(144) {
                reaches[node] |= edges[node].iter().any(|&to| reaches[to]);
            }
            let before = prints(&edges, &(0..12).collect::<Vec<_>>(), None);
            let after = prints(&edges, &places, Some(changed));
            let differs: Vec<_> = before.iter().zip(&after).map(|(old, new)| old != new).collect();
            prop_assert_eq!(differs, reaches);
        }
    }

    #[test]
    fn two_distinct_nodes_are_not_one_node_twice() {
        let print = |second: NodeId| {
            let mut graph = Graph::default();
            (0..2)
                .for_each(|_| _ = graph.add(&mut Draft { is_distinct: true, ..Draft::default() }));
            let mut draft = Draft::default();
            [0, second].into_iter().for_each(|to| draft.edge(to));
            let root = graph.add(&mut draft);
            Fingerprints::new(&graph).unwrap().of(root)
        };
        assert_ne!(print(0), print(1));
    }
}
