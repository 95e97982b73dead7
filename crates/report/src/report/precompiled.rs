//! What precompiled headers did for a build.

use super::causes::{self, Cause};
use crate::record::Recorded;
use hone_graph::PartRole;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// In protobuf's compiles, a header spares about this many percent of the time that it takes to make.
const SPARED_BY_CLANG: i64 = 65;
const SPARED_BY_GCC: i64 = 35;

#[derive(Serialize)]
pub struct HeaderSavings {
    /// An estimate for the headers that this build has made, less its surveys. `None` if it has made none.
    saved_ms: Option<i64>,
    headers: Vec<Header>,
    /// Why compiles ran as they stand.
    fallbacks: Vec<Cause>,
}

#[derive(Default, Serialize)]
struct Header {
    description: String,
    /// The time to make it, if this build did.
    ms: Option<u32>,
    /// An estimate of what its users are spared, less `ms`.
    saved_ms: Option<i64>,
    users: Vec<usize>,
}

/// `None` if the build precompiled nothing, and had no cause to.
pub fn gather(actions: &[Recorded<'static>]) -> Option<HeaderSavings> {
    actions.iter().find(|it| it.precompilation.is_some())?;
    let (mut by_output, mut surveys_ms) = (BTreeMap::<_, Header>::new(), 0);
    for (place, action) in actions.iter().enumerate() {
        let Some(account) = &action.precompilation else { continue };
        for part in &account.parts {
            if part.role == PartRole::Survey {
                surveys_ms += part.obtained.as_ref().map_or(0, |it| i64::from(it.1));
                continue;
            }
            let header = by_output.entry(&part.output).or_default();
            let result = part.obtained.as_ref().map(|it| it.0.as_str());
            header.description.clone_from(&part.description);
            header.ms = header.ms.or(part
                .obtained
                .as_ref()
                .filter(|_| result == Some("ran"))
                .map(|it| it.1));
            header
                .users
                .extend((account.fallback.is_none() && result != Some("failed")).then_some(place));
        }
    }
    for (output, header) in &mut by_output {
        let spared = if output.ends_with(".gch") { SPARED_BY_GCC } else { SPARED_BY_CLANG };
        header.saved_ms =
            header.ms.map(|ms| i64::from(ms) * (header.users.len() as i64 * spared - 100) / 100);
    }
    let mut headers: Vec<_> = by_output.into_values().collect();
    let saved_ms =
        headers.iter().filter_map(|it| it.saved_ms).reduce(|a, b| a + b).map(|it| it - surveys_ms);
    headers.sort_by_key(|it| Reverse((it.saved_ms, it.users.len())));
    let fallbacks = causes::gather(actions, |action| {
        let account = action.precompilation.iter().filter(|_| action.was_executed());
        account.filter_map(|it| it.fallback.as_deref()).collect()
    });
    Some(HeaderSavings { saved_ms, headers, fallbacks })
}

impl HeaderSavings {
    pub fn line(&self) -> String {
        let users: std::collections::BTreeSet<_> =
            self.headers.iter().flat_map(|it| &it.users).collect();
        let saved = self.saved_ms.map_or(String::new(), |ms| {
            format!(
                "; {} about {:.1} s of CPU",
                if ms < 0 { "lost" } else { "saved" },
                ms.abs() as f64 / 1000.0
            )
        });
        let plain: usize = self.fallbacks.iter().map(Cause::count).sum();
        let (users, headers) = (users.len(), self.headers.len());
        format!(
            "precompiled headers: {headers}; compiles with one: {users}, without: {plain}{saved}"
        )
    }
}
