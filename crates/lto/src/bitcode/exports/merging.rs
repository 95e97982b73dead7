//! Debug information that LLVM merges by name as it loads modules: C++ types and their members.
//!
//! The first node of a name to be loaded stands for all. A backend loads more of a module than it
//! imports, so a node that is never imported can still take the place of one that is.

use super::graph::{Fingerprint, Fingerprints, Graph, NodeId};
use super::table::{Exports, Loaded, Name};
use foldhash::{HashMap, HashSet};
use std::ops::Range;

#[derive(Default)]
pub struct Merging {
    /// Each node that is merged, and the string of its name.
    pub names: HashMap<NodeId, NodeId>,
    /// The scope of each of them that is no type. It is merged only within a type that is, which C has none of.
    pub scopes: HashMap<NodeId, NodeId>,
    /// Types that are loaded whole, and so complete a declaration that the importer has.
    pub definitions: HashSet<NodeId>,
    /// Where loading starts: named metadata, the lists of compile units, and what globals have attached.
    pub roots: Vec<NodeId>,
    /// Without an index, LLVM loads all of the module's metadata.
    pub has_index: bool,
    /// For each node, the last walk that reached it.
    visits: Vec<u32>,
    walks: u32,
}

impl Merging {
    /// Fills in `exports.loaded`. Returns the fingerprints that every importer may depend on.
    pub fn load(
        &mut self,
        graph: &Graph,
        prints: &mut Fingerprints<'_>,
        of_module: &[NodeId],
        exports: &mut Exports,
    ) -> Vec<Fingerprint> {
        let is_merged_type = |it| self.names.contains_key(it) && !self.scopes.contains_key(it);
        let unmerged = self.scopes.iter().filter(|it| !is_merged_type(it.1));
        for node in unmerged.map(|it| *it.0).collect::<Vec<_>>() {
            self.names.remove(&node);
        }
        let roots = if self.has_index { self.roots.clone() } else { of_module.to_vec() };
        let mut for_all = Vec::new();
        for node in self.walk(graph, &roots, true) {
            let fingerprint = prints.of(node);
            for_all.extend(self.definitions.contains(&node).then_some(fingerprint));
            let nearest = self.walk(graph, graph.edges(node), false);
            let leads_to = self.add_names(nearest, prints, exports);
            exports.loaded.push(Loaded { name: self.name(node, prints), fingerprint, leads_to });
        }
        exports.loaded.sort_unstable_by_key(|it| (it.name, it.fingerprint));
        for_all.sort_unstable();
        for_all
    }

    /// Adds to `exports` the names of the merged nodes that `root` reaches, and returns their
    /// range.
    pub fn reached(
        &mut self,
        graph: &Graph,
        prints: &mut Fingerprints<'_>,
        root: NodeId,
        exports: &mut Exports,
    ) -> Range<usize> {
        let nodes = self.walk(graph, &[root], true);
        self.add_names(nodes, prints, exports)
    }

    fn add_names(
        &self,
        nodes: Vec<NodeId>,
        prints: &mut Fingerprints<'_>,
        exports: &mut Exports,
    ) -> Range<usize> {
        let start = exports.merged_names.len();
        exports.merged_names.extend(nodes.into_iter().map(|it| self.name(it, prints)));
        start..exports.merged_names.len()
    }

    fn name(&self, node: NodeId, prints: &mut Fingerprints<'_>) -> Name {
        let mut own = |node| Name::from_le_bytes(prints.of(self.names[node]).as_chunks().0[0]);
        own(&node) ^ self.scopes.get(&node).map_or(0, |scope| own(scope).rotate_left(1))
    }

    /// The merged nodes that `roots` reach. The walk goes on past a merged node only if `is_whole`.
    fn walk(&mut self, graph: &Graph, roots: &[NodeId], is_whole: bool) -> Vec<NodeId> {
        if self.names.is_empty() {
            return Vec::new();
        }
        self.visits.resize(graph.next_id() as usize, 0);
        self.walks += 1;
        let (mut pending, mut found) = (roots.to_vec(), Vec::new());
        while let Some(node) = pending.pop() {
            let Some(visit) = self.visits.get_mut(node as usize) else { continue };
            if std::mem::replace(visit, self.walks) != self.walks {
                let is_merged = self.names.contains_key(&node);
                found.extend(is_merged.then_some(node));
                pending.extend(if is_whole || !is_merged { graph.edges(node) } else { &[] });
            }
        }
        found
    }
}
