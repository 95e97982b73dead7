//! Checks all that a command saw on a worker against this machine. If they agree, the command
//! would have done the same here.

use super::Cluster;
use crate::FactReader;
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_base::{layout, path};
use hone_graph::{QueryKind, Value};
use hone_os::{AccessKind, LOADER_CACHE};
use hone_remote::{Response, TracedAccess};

#[derive(Default)]
pub struct Comparison {
    /// What has been found here, for each path whose content agrees.
    pub agreed: HashMap<Vec<u8>, Value>,
    pub differences: Vec<Difference>,
}

pub struct Difference {
    pub path: Vec<u8>,
    pub kind: AccessKind,
    pub there: Value,
    pub here: Value,
}

/// Gives the response's absolute paths as they would be here, and drops the way down to its directory.
pub fn to_local_paths(response: &mut Response, here: &[u8], height: usize) {
    let above = |it: &&[u8]| path::split(it).0.filter(|it| it.len() > 1).map(<[u8]>::len);
    let lens = |start: &[u8]| -> Vec<_> {
        std::iter::successors(Some(start.len()), |&len| above(&&start[..len]))
            .take(height)
            .collect()
    };
    let (there, pairs) =
        (&response.directory, lens(&response.directory).into_iter().zip(lens(here)));
    let pairs: Vec<_> = pairs.map(|(theirs, ours)| (&there[..theirs], &here[..ours])).collect();
    response.accesses.retain_mut(|access| {
        let is_above = path::within(there, &access.path).is_some_and(|rest| !rest.is_empty());
        if is_above && matches!(access.kind, AccessKind::Look | AccessKind::ReadLink) {
            return false;
        }
        let moved = pairs.iter().find_map(|(theirs, ours)| {
            path::within(&access.path, theirs)
                .map(|_| [ours, &access.path[theirs.len()..]].concat())
        });
        moved.into_iter().for_each(|moved| access.path = moved);
        true
    });
}

/// `outputs` are relative. What stands here at their paths, and at the others that the command
/// writes, is to be replaced and does not count. For a command that declares none, everything counts.
pub fn compare(
    cluster: &Cluster,
    facts: &FactReader,
    response: &Response,
    outputs: Option<&[String]>,
) -> Comparison {
    let inner =
        |name: &[u8]| path::canonical(path::within(name, facts.directory()).unwrap_or(name));
    let writes = response.accesses.iter().filter(|it| it.kind.is_write() && outputs.is_some());
    let changed = writes.map(|access| inner(&access.path));
    let own: HashSet<_> =
        changed.chain(outputs.into_iter().flatten().map(|it| it.clone().into_bytes())).collect();
    let own_names: HashSet<_> = own.iter().map(|it| path::split(it).1).collect();
    let mut comparison = Comparison::default();
    for TracedAccess { kind, path: name, value } in &response.accesses {
        let is_own = || own_names.contains(path::split(name).1) && own.contains(&inner(name));
        let Some(there) = value.filter(|_| name != LOADER_CACHE && !is_own()) else { continue };
        let query = TracedAccess::query_kind(*kind);
        let here = facts.read(query, name).value;
        let agrees = match (there, here) {
            (Value::Absent, Value::Absent) | (Value::Directory, Value::Directory) => true,
            (Value::File(theirs), _) => here.file_digest() == Some(theirs),
            (Value::Bytes(_), _) if query == QueryKind::Content => {
                here.file_digest().and_then(|ours| cluster.quick_digest(name, ours)) == Some(there)
            }
            (Value::Bytes(_), _) => there == here,
            // The link to the checkout is a directory there, with the same files behind it.
            (Value::Absent, Value::Bytes(_)) if query == QueryKind::Link => {
                name.ends_with_str(layout::SOURCE_LINK) || name.starts_with(b"/etc/")
            }
            _ => false,
        };
        if !agrees {
            let difference = Difference { path: name.clone(), kind: *kind, there, here };
            comparison.differences.push(difference);
        } else if query == QueryKind::Content {
            comparison.agreed.insert(name.clone(), here);
        }
    }
    comparison
}

impl Difference {
    /// Starts with a verb, whose subject is the worker.
    pub fn describe(&self) -> String {
        let name = self.path.as_bstr();
        match (self.there, self.here) {
            (Value::Absent, _) if self.kind != AccessKind::ReadLink => format!("lacks {name}"),
            (_, Value::Absent) if self.kind != AccessKind::ReadLink => {
                format!("has {name}, which this machine lacks")
            }
            _ if self.kind == AccessKind::List => format!("has other files in {name}"),
            _ => format!("has a different {name}"),
        }
    }
}
