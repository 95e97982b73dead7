//! The cache key of a task: all that is known of it before it runs.

use crate::{Executor, Reading, Task};
use bstr::ByteSlice;
use hone_base::{Digest, KeyBuilder, Stamp, Time, path};
use hone_graph::{InputSet, Places, Query, QueryKind, Value};
use hone_store::{CacheEntry, Description, short_hash};
use std::{fs, io};

/// Only `digest` has anything in it if the inputs are declared.
#[derive(Default)]
pub struct CacheKey {
    pub digest: Digest,
    /// The inputs that are in the key, as they were when it was made.
    pub inputs: Vec<(Query, Reading)>,
    pub description: Description,
    /// The places that the command names, for which the key has only markers.
    pub places: Places,
    pub began: Time,
    /// The choice of precompiled parts, which the second key must not overlook.
    pub choice: Vec<u8>,
}

impl CacheKey {
    /// The error completes "it is not cached, because …".
    pub fn of(executor: &Executor, task: &Task) -> Result<Self, String> {
        let Some(declared) = task.declared() else { return Self::of_traced(executor, task) };
        let inputs = digest_of(executor, &declared.inputs).map_err(|error| error.to_string())?;
        let digest = KeyBuilder::new("result").with(declared.identity).with(inputs).finish();
        Ok(Self { digest, ..Self::default() })
    }

    fn of_traced(executor: &Executor, task: &Task) -> Result<Self, String> {
        let (files, all_places, mut inputs) = (&task.files, &task.policy().places, Vec::new());
        for input in &files.inputs {
            let reading = executor.facts.read(QueryKind::Content, input);
            if matches!(reading.value, Value::Absent | Value::Unknown) {
                return Err(format!("its input {} is no file, so it always runs", input.as_bstr()));
            }
            inputs.push((Query::new(QueryKind::Content, input), reading));
        }
        let response = (!files.response_file.is_empty())
            .then(|| fs::read(path::from_bytes(&files.response_file)).unwrap_or_default());
        let command = task.model().identify(&task.line(), response.as_deref());
        let outputs: Vec<_> = files.outputs.iter().map(|it| all_places.anonymize(it)).collect();
        let anonymize = |query: &Query| Query::new(query.kind, all_places.anonymize(&query.name));
        let anonymous: Vec<_> =
            inputs.iter().map(|(query, it)| (anonymize(query), it.value)).collect();
        let digest = KeyBuilder::new("command")
            .with(&command)
            .with(outputs.join(&0))
            .with(CacheEntry::id_of(anonymous.iter().map(|(query, value)| (query, *value))))
            .finish();
        let names =
            anonymous.iter().map(|it| &it.0.name[..]).chain(outputs.iter().map(|it| &it[..]));
        let places = all_places.marked_in(&names.chain([&command[..]]).collect::<Vec<_>>());
        let hashes = anonymous.into_iter().map(|(query, value)| (query.name, short_hash(value)));
        let description = Description { command, inputs: hashes.collect() };
        Ok(Self { digest, inputs, description, places, began: Stamp::now(), choice: Vec::new() })
    }

    /// Whether an entry with these queries was made in the places that the command names now.
    pub fn has_places_of(&self, queries: &[(Query, u32)]) -> bool {
        Places::from_queries(queries.iter().map(|it| &it.0)) == self.places
    }
}

pub fn digest_of(executor: &Executor, files: &InputSet) -> io::Result<Digest> {
    files.digest(&|path| executor.facts.digests.of(path))
}
