//! The record of a build that Make schedules. Each launcher appends a part, and they are joined at the end.

use super::{Heading, Line, VERSION};
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::{Stamp, publish};
use std::path::Path;

/// What [`Heading::manifest`] has in such a record.
pub const MAKEFILE: &str = "Makefile";

/// Of a build's actions, without their stages.
#[derive(Default)]
pub struct Counts {
    pub all: usize,
    pub cacheable: usize,
    pub restored: usize,
}

pub struct Parts<'a> {
    /// Its times are milliseconds since 1970.
    pub file: &'a Path,
    pub began_ms: u64,
    pub jobs: usize,
    pub inputs_of: &'a dyn Fn(&str) -> Vec<String>,
}

impl Parts<'_> {
    /// The earlier record stays if nothing has run. Write errors fail no build.
    pub fn join(&self, record: &Path) -> Counts {
        let parts = std::fs::read(self.file).unwrap_or_default();
        let _ = std::fs::remove_file(self.file);
        let jobs = Some(self.jobs).filter(|&it| it != usize::MAX);
        let heading = Heading {
            v: VERSION,
            time: (self.began_ms / 1000) as i64,
            jobs,
            manifest: MAKEFILE.into(),
        };
        let (mut text, mut counts) =
            (serde_json::to_vec(&heading).unwrap_or_default(), Counts::default());
        // For each output, the length of the longest chain that ends with it, and its place in the record.
        let (mut chains, mut index) = (HashMap::<String, (u64, u32)>::default(), 0);
        let ended = Line::Ended((Stamp::now() as u64 / 1_000_000).saturating_sub(self.began_ms));
        for mut line in
            parts.lines().filter_map(|it| serde_json::from_slice(it).ok()).chain([ended])
        {
            if let Line::Action(action) = &mut line {
                let owner = action.parent.as_ref().unwrap_or(&action.output).to_string();
                let mut names = (self.inputs_of)(&owner);
                names.extend(action.parent.is_none().then(|| owner.clone()));
                let before = names.iter().filter_map(|it| chains.get(it)).max().copied();
                (action.after, action.start_ms) =
                    (before.map(|it| it.1), action.start_ms.saturating_sub(self.began_ms));
                let chain = chains.entry(owner).or_default();
                *chain = (*chain).max((before.map_or(0, |it| it.0) + action.ms, index));
                index += 1;
                if action.parent.is_none() {
                    counts.all += 1;
                    let is_cacheable = action.cacheable && action.uncacheable.is_none();
                    counts.cacheable += usize::from(is_cacheable);
                    counts.restored +=
                        usize::from(is_cacheable && action.result.ends_with("restored"));
                }
            }
            text.push(b'\n');
            let _ = serde_json::to_writer(&mut text, &line);
        }
        if index > 0 {
            let _ = publish(record, &text);
        }
        counts
    }
}
