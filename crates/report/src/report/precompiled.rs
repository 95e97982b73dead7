//! What precompiled headers did for a build.

use super::causes::{self, Cause};
use crate::record::Recorded;
use hone_graph::PartRole;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct HeaderSavings {
    headers: Vec<Header>,
    /// Why compiles ran as they stand.
    fallbacks: Vec<Cause>,
}

#[derive(Default, Serialize)]
struct Header {
    description: String,
    /// The time to make it, if this build did.
    ms: Option<u32>,
    /// An estimate: each user but one is spared as much as it took to make.
    saved_ms: Option<u64>,
    users: Vec<usize>,
}

/// `None` if the build precompiled nothing, and had no cause to.
pub fn gather(actions: &[Recorded<'static>]) -> Option<HeaderSavings> {
    actions.iter().find(|it| it.precompilation.is_some())?;
    let mut by_output = BTreeMap::<_, Header>::new();
    for (place, action) in actions.iter().enumerate() {
        let Some(account) = &action.precompilation else { continue };
        for part in account.parts.iter().filter(|it| it.role != PartRole::Survey) {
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
    let mut headers: Vec<_> = by_output.into_values().collect();
    for header in &mut headers {
        header.saved_ms =
            header.ms.map(|ms| u64::from(ms) * header.users.len().saturating_sub(1) as u64);
    }
    headers.sort_by_key(|it| Reverse((it.saved_ms, it.users.len())));
    let fallbacks = causes::gather(actions, |action| {
        let account = action.precompilation.iter().filter(|_| action.was_executed());
        account.filter_map(|it| it.fallback.as_deref()).collect()
    });
    Some(HeaderSavings { headers, fallbacks })
}

impl HeaderSavings {
    pub fn line(&self) -> String {
        let users: std::collections::BTreeSet<_> =
            self.headers.iter().flat_map(|it| &it.users).collect();
        let saved = self.headers.iter().filter_map(|it| it.saved_ms).sum::<u64>() as f64 / 1000.0;
        let plain: usize = self.fallbacks.iter().map(Cause::count).sum();
        let (users, headers) = (users.len(), self.headers.len());
        format!(
            "precompiled headers: {headers}; compiles with one: {users}, without: {plain}; saved: about {saved:.1} s"
        )
    }
}
