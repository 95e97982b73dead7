//! Debug information that LLVM merges by name as it loads modules: C++ types and their members.
//!
//! The first node of a name to be loaded stands for all. A backend loads more of a module than it
//! imports, so a node that is never imported can still take the place of one that is.

use super::graph::{Fingerprints, Graph, NodeId};
use super::{Fingerprint, Offers};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A hash of the string by which a node is merged.
pub type Name = u64;

/// A merged node that is loaded whatever is imported.
#[derive(PartialEq, Debug, Serialize, Deserialize)]
pub struct Loaded {
    pub name: Name,
    pub fingerprint: Fingerprint,
    /// The nearest merged nodes that it leads to.
    leads_to: Range<usize>,
}

#[derive(Default)]
pub struct Merging {
    /// Each node that is merged, and the string of its name.
    pub names: HashMap<NodeId, NodeId>,
    /// Types that are loaded whole, and so complete a declaration that the importer has.
    pub definitions: HashSet<NodeId>,
    /// Where loading starts: named metadata, the lists of compile units, and what globals have attached.
    pub roots: Vec<NodeId>,
    /// Without one, all of the module's metadata is loaded.
    pub has_index: bool,
    /// For each node, the last walk that reached it.
    visits: Vec<u32>,
    walks: u32,
}

impl Merging {
    /// Fills in what `offers` has of loaded nodes. Returns the fingerprints of those that any importer may depend on.
    pub fn load(
        &mut self,
        graph: &Graph,
        prints: &mut Fingerprints<'_>,
        of_module: &[NodeId],
        offers: &mut Offers,
    ) -> Vec<Fingerprint> {
        let roots = if self.has_index { self.roots.clone() } else { of_module.to_vec() };
        let mut for_all = Vec::new();
        for node in self.walk(graph, &roots, true) {
            let fingerprint = prints.of(node);
            for_all.extend(self.definitions.contains(&node).then_some(fingerprint));
            let nearest = self.walk(graph, graph.edges(node), false);
            let leads_to = self.add_names(nearest, prints, offers);
            offers.loaded.push(Loaded { name: self.name(node, prints), fingerprint, leads_to });
        }
        offers.loaded.sort_unstable_by_key(|it| (it.name, it.fingerprint));
        for_all.sort_unstable();
        for_all
    }

    /// Adds to `offers` the names of all that `root` reaches, and returns their place there.
    pub fn reached(
        &mut self,
        graph: &Graph,
        prints: &mut Fingerprints<'_>,
        root: NodeId,
        offers: &mut Offers,
    ) -> Range<usize> {
        let nodes = self.walk(graph, &[root], true);
        self.add_names(nodes, prints, offers)
    }

    fn add_names(
        &self,
        nodes: Vec<NodeId>,
        prints: &mut Fingerprints<'_>,
        offers: &mut Offers,
    ) -> Range<usize> {
        let start = offers.merged_names.len();
        offers.merged_names.extend(nodes.into_iter().map(|it| self.name(it, prints)));
        start..offers.merged_names.len()
    }

    fn name(&self, node: NodeId, prints: &mut Fingerprints<'_>) -> Name {
        Name::from_le_bytes(prints.of(self.names[&node]).as_chunks().0[0])
    }

    /// The merged nodes among `roots` and beyond them. It goes past those only if it `is_whole`.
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

impl Offers {
    /// Adds to `names` all that the loaded nodes of those names lead to, in any of `sources`.
    pub fn close_names(sources: &[&Self], names: &mut HashSet<Name>) {
        let mut count = 0;
        while std::mem::replace(&mut count, names.len()) != names.len() {
            for source in sources {
                for loaded in &source.loaded {
                    if names.contains(&loaded.name) {
                        names.extend(&source.merged_names[loaded.leads_to.clone()]);
                    }
                }
            }
        }
    }
}
