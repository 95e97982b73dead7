//! What a change to each header would cost. It covers the whole build directory, since the last
//! build may have compiled one file.

use crate::Entry;
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_engine::Journal;
use hone_graph::{Action, ActionId, FileId, Flags, Graph};
use serde::Serialize;
use std::cmp::Reverse;

/// A linker's depfile names these.
const BINARIES: [&str; 9] = [".a", ".so", ".o", ".obj", ".lib", ".tbd", ".dylib", ".pch", ".gch"];
const PRECOMPILED: [&str; 3] = [".pch", ".gch", ".pcm"];

#[derive(Default, Serialize)]
pub struct Header {
    path: String,
    /// It belongs to the machine or its toolchain, and not to the project.
    system: bool,
    /// How many actions read it.
    readers: u32,
    /// Their times together, when they last ran.
    ms: u64,
    /// How many have only ever been restored here, and count as the median of the others.
    untimed: u32,
}

pub struct HeaderCosts<'a> {
    pub graph: &'a Graph,
    pub journal: &'a Journal,
    pub history: &'a [Entry<'a>],
    /// The inputs in depfiles that stay on disk.
    pub listed: &'a [(ActionId, Vec<FileId>)],
    /// Gives one name to all spellings of a file, and says whether it is the system's.
    pub identify: &'a dyn Fn(&[u8]) -> (String, bool),
}

impl<'a> HeaderCosts<'a> {
    /// The costliest first.
    pub fn rank(&self) -> Vec<Header> {
        let listed: HashMap<_, _> = self.listed.iter().map(|(id, it)| (*id, &it[..])).collect();
        let found = |action: Action<'_>| {
            let own = listed.get(&action.id).copied();
            own.unwrap_or_else(|| self.journal.discovered(action.outputs()[0]))
        };
        let is_reader = |it: &Action<'_>| !it.is(Flags::REGENERATES) && !found(*it).is_empty();
        let readers: Vec<_> = self.graph.actions().filter(is_reader).collect();
        let times = self.times(&readers);
        let mut known: Vec<_> = times.iter().flatten().copied().collect();
        known.sort_unstable();
        let median = known.get(known.len() / 2).copied().unwrap_or(0);

        // Each header keeps its last reader, so that no action is counted twice.
        let (mut headers, mut by_name) =
            (Vec::<(Header, Option<ActionId>)>::new(), HashMap::default());
        let mut places = vec![None; self.graph.file_count()];
        for (action, ms) in readers.into_iter().zip(times) {
            // GCC leaves the headers in a precompiled one out of its readers' depfiles.
            let producers = action.read_inputs().iter().filter_map(|&it| self.graph.producer(it));
            let precompiled = producers.map(|id| self.graph.action(id));
            let precompiled =
                precompiled.filter(|it| PRECOMPILED.iter().any(|end| it.name().ends_with_str(end)));
            for source in precompiled.chain([action]) {
                for &file in
                    found(source).iter().filter(|it| !source.explicit_inputs().contains(it))
                {
                    let place = *places[file.index()].get_or_insert_with(|| {
                        let name = Some(self.graph.path(file)).filter(|name| !is_binary(name))?;
                        let (path, system) = (self.identify)(name);
                        Some(*by_name.entry(path.clone()).or_insert_with(|| {
                            headers.push((Header { path, system, ..Header::default() }, None));
                            headers.len() - 1
                        }))
                    });
                    if let Some((header, last)) = place.map(|place| &mut headers[place])
                        && last.replace(action.id) != Some(action.id)
                    {
                        header.readers += 1;
                        header.ms += u64::from(ms.unwrap_or(median));
                        header.untimed += u32::from(ms.is_none());
                    }
                }
            }
        }
        let mut headers: Vec<_> = headers.into_iter().map(|(header, _)| header).collect();
        headers.sort_by_cached_key(|it| (it.system, Reverse((it.ms, it.readers)), it.path.clone()));
        headers
    }

    /// The journal's time may be that of a restore, so it counts only for what another tool built.
    fn times(&self, actions: &[Action<'_>]) -> Vec<Option<u32>> {
        let mut timed: HashMap<&str, Option<u32>> = HashMap::default();
        for entry in self.history {
            let ms = timed.entry(&entry.outputs[0]).or_default();
            *ms = entry.ms.or(*ms);
        }
        let time = |action: &Action<'_>| match timed.get(&*action.name().to_str_lossy()) {
            Some(&ms) => ms,
            None => self.journal.run(action.outputs()[0]).map(|run| run.ms),
        };
        actions.iter().map(time).collect()
    }
}

fn is_binary(name: &[u8]) -> bool {
    BINARIES.iter().any(|end| name.ends_with_str(end)) || name.contains_str(".so.")
}
