//! Checks all that a command saw on a worker against this machine. If they agree, the command
//! would have done the same here.

use super::{Cluster, lock};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use hone_exec::remote::{Glimpse, Report, Step, Verb, quick_digest};
use hone_exec::{LOADER_CACHE, Observer};
use hone_graph::{Aspect, Digest, Seen, path};

#[derive(Default)]
pub struct Comparison {
    /// What has been found here, for each path whose content agrees.
    pub agreed: HashMap<Vec<u8>, Seen>,
    pub differences: Vec<Difference>,
}

pub struct Difference {
    pub path: Vec<u8>,
    pub verb: Verb,
    pub there: Glimpse,
    pub here: Seen,
}

/// Gives the report's absolute paths as they would be here, and drops the way down to its directory.
pub fn bring_home(report: &mut Report, here: &[u8], height: usize) {
    let above = |it: &&[u8]| path::split(it).0.filter(|it| it.len() > 1).map(<[u8]>::len);
    let lens = |start: &[u8]| -> Vec<_> {
        std::iter::successors(Some(start.len()), |&len| above(&&start[..len]))
            .take(height)
            .collect()
    };
    let (there, pairs) = (&report.directory, lens(&report.directory).into_iter().zip(lens(here)));
    let pairs: Vec<_> = pairs.map(|(theirs, ours)| (&there[..theirs], &here[..ours])).collect();
    report.steps.retain_mut(|step| {
        let is_above = path::within(there, &step.path).is_some_and(|rest| !rest.is_empty());
        if is_above && matches!(step.verb, Verb::Look | Verb::ReadLink) {
            return false;
        }
        let moved = pairs.iter().find_map(|(theirs, ours)| {
            path::within(&step.path, theirs).map(|_| [ours, &step.path[theirs.len()..]].concat())
        });
        moved.into_iter().for_each(|moved| step.path = moved);
        true
    });
}

/// `outputs` are relative. What stands at their paths here is to be replaced, and does not count.
pub fn compare(
    cluster: &Cluster,
    observer: &Observer,
    report: &Report,
    outputs: &[String],
) -> Comparison {
    let inner =
        |name: &[u8]| path::canonical(path::within(name, observer.directory()).unwrap_or(name));
    let changed =
        report.steps.iter().filter(|step| step.verb.changes()).map(|step| inner(&step.path));
    let own: HashSet<_> = changed.chain(outputs.iter().map(|it| it.clone().into_bytes())).collect();
    let own_names: HashSet<_> = own.iter().map(|it| path::split(it).1).collect();
    let mut comparison = Comparison::default();
    for Step { verb, path: name, glimpse } in &report.steps {
        let is_own = || own_names.contains(path::split(name).1) && own.contains(&inner(name));
        let Some(there) = glimpse.filter(|_| name != LOADER_CACHE && !is_own()) else { continue };
        let aspect = match verb {
            Verb::ReadLink => Aspect::Link,
            Verb::List => Aspect::Listing,
            _ => Aspect::Content,
        };
        let here = observer.observe(aspect, name).seen;
        let agrees = match (there, here) {
            (Glimpse::Absent, Seen::Absent) | (Glimpse::Directory, Seen::Directory) => true,
            (Glimpse::Value(theirs), Seen::Value(ours)) => theirs == ours,
            (Glimpse::File(theirs), _) => here.file_digest() == Some(theirs),
            (Glimpse::LargeFile(theirs), _) => {
                here.file_digest().and_then(|ours| cluster.quick_digest(name, ours)) == Some(theirs)
            }
            // The link to the checkout is a directory there, with the same files behind it.
            (Glimpse::Absent, Seen::Value(_)) if aspect == Aspect::Link => {
                name.ends_with_str(".hone/src") || name.starts_with(b"/etc/")
            }
            _ => false,
        };
        if !agrees {
            comparison.differences.push(Difference {
                path: name.clone(),
                verb: *verb,
                there,
                here,
            });
        } else if aspect == Aspect::Content {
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
            (Glimpse::Absent, _) if self.verb != Verb::ReadLink => format!("lacks {name}"),
            (_, Seen::Absent) if self.verb != Verb::ReadLink => {
                format!("has {name}, which this machine lacks")
            }
            _ if self.verb == Verb::List => format!("has other files in {name}"),
            _ => format!("has a different {name}"),
        }
    }
}

impl Cluster {
    fn quick_digest(&self, name: &[u8], digest: Digest) -> Option<u128> {
        let mut known = lock(&self.quick_digests);
        if let Some(&quick) = known.get(&digest) {
            return Some(quick);
        }
        let quick = quick_digest(path::from_bytes(name)).ok()?;
        known.insert(digest, quick);
        Some(quick)
    }
}
