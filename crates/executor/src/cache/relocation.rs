//! Uses a result that was made in another checkout or build directory.
//!
//! Its facts must hold for the files that stand for its inputs here. Neither those inputs nor its
//! outputs may name the old place, and the front end must show that the path left no other mark.

use super::matcher::{Matcher, translate};
use super::{ActionCache, Hit, Miss};
use hone_base::{Digest, Mapping, is_installed, path, publish};
use hone_graph::{Fact, Query, QueryKind, Relocation};
use hone_store::{CacheEntry, Content, Output, Store, short_hash};
use std::fs::{self, File};
use std::io;

/// An earlier run that differs from this one in nothing but its place.
pub struct Relocatable {
    pub relocation: Relocation,
    /// The run's queries, with the paths of this checkout.
    queries: Vec<(Query, u32)>,
    pub facts: Vec<Fact>,
    /// The run is already known to depend on its place.
    pub is_bound: bool,
}

/// Gives the bytes of an output to a function, or fails.
type Inspect<'a> = &'a dyn Fn(&Output, &dyn Fn(&[u8]) -> bool) -> io::Result<bool>;

impl ActionCache<'_> {
    /// `None` unless one of `entries` differs only in its place.
    pub(super) fn find_relocated(
        &self,
        store: &Store,
        entries: &[CacheEntry],
    ) -> Option<Result<Hit, Miss>> {
        let (entry, found) =
            entries.iter().find_map(|it| Some((it, self.relocatable(&it.queries, it.id)?)))?;
        let mut entry = entry.clone();
        for output in &mut entry.outputs {
            output.path = found.relocation.apply(&output.path).into_owned();
        }
        let is_right = self
            .can_relocate(&found, &entry.outputs, &|output, judge| store.inspect(output, judge));
        let hit =
            Hit { entry, facts: found.facts, relocation: Some(found.relocation), downloaded: None };
        Some(is_right.then_some(hit).ok_or_else(Miss::by_place))
    }

    /// For an entry that cannot be used as it is.
    pub(super) fn relocatable(&self, original: &[(Query, u32)], id: Digest) -> Option<Relocatable> {
        self.task.traced()?;
        let (relocation, mut queries) = translate(original, &self.key.places)?;
        let count = queries.len();
        queries.retain(|(query, expected)| {
            query.kind != QueryKind::Place
                || short_hash(self.executor.facts.read(QueryKind::Place, b"").value) == *expected
        });
        let facts = self.matcher().check(&queries)?;
        let is_bound = queries.len() < count
            || queries.iter().any(|(query, _)| *query == Query::immovable())
            || self.task.is_stage
            || self.task.staged_since.is_some();
        let values = original.iter().zip(&facts).map(|((query, _), fact)| (query, fact.value));
        let holds = is_bound || CacheEntry::id_of(values) == id;
        holds.then_some(Relocatable { relocation, queries, facts, is_bound })
    }

    /// Whether the command would give these very `outputs` here. They have their new paths.
    pub(super) fn can_relocate(
        &self,
        found: &Relocatable,
        outputs: &[Output],
        inspect: Inspect<'_>,
    ) -> bool {
        let (task, reader) = (self.task, &self.executor.facts);
        let lacks_old_places =
            |bytes: &[u8]| !found.relocation.left().any(|it| it.occurs_in(bytes));
        let is_clean_output = |output: &Output| match &output.content {
            Content::File(..) if output.path != task.files.depfile => {
                inspect(output, &lacks_old_places).unwrap_or(false)
            }
            Content::Link(target) => lacks_old_places(target),
            _ => true,
        };
        // A path that came from a file or a variable leads to one place from both checkouts.
        let changed = || found.relocation.left().chain(found.relocation.entered());
        let is_clean = |bytes: &[u8]| !changed().any(|it| it.occurs_in(bytes));
        let is_clean_input = |Fact { query, value, .. }: &Fact| match query.kind {
            QueryKind::Variable => reader.environment.variable(&query.name).is_none_or(is_clean),
            QueryKind::Content if value.file_digest().is_some() => {
                let is_projects = found.relocation.to.enclosing(&query.name).is_some();
                let text = || Mapping::whole(&File::open(path::from_bytes(&query.name))?);
                (is_installed(&query.name) && !is_projects) || text().is_ok_and(|it| is_clean(&it))
            }
            _ => true,
        };
        let run = |line| self.executor.output_of(line);
        let files = found.facts.iter().filter(|it| it.value.file_digest().is_some());
        let files: Vec<_> = files.map(|it| &it.query.name[..]).collect();
        !found.is_bound
            && outputs.iter().all(is_clean_output)
            && found.facts.iter().all(is_clean_input)
            && task.model().ignores_place(&task.line(), &found.relocation, &files, &run)
            // What has just been examined must be what the facts describe.
            && Matcher::new(reader, task.policy().only_searches, &[]).check(&found.queries).is_some()
    }

    /// For a hit whose outputs are in place: makes it an entry of this place. Returns whether it was another's.
    pub(super) fn finish_relocation(&self, hit: &mut Hit) -> io::Result<bool> {
        let Some(relocation) = &hit.relocation else { return Ok(false) };
        let mut outputs = Vec::new();
        for Output { path: name, content, .. } in &hit.entry.outputs {
            let mut content = content.clone();
            if let (Content::File(digest, _), true) =
                (&mut content, *name == self.task.files.depfile)
            {
                let file = path::from_bytes(name);
                let text = self.task.model().relocate_depfile(&fs::read(file)?, relocation);
                publish(file, &text)?;
                *digest = Digest::of(&text);
            }
            outputs.push(Output::new(name.clone(), content));
        }
        let origins = hit.facts.iter_mut().filter(|fact| fact.query.kind == QueryKind::Origin);
        origins.zip(self.key.places.to_queries()).for_each(|(fact, query)| fact.query = query);
        let diagnostics = relocation.apply(&hit.entry.diagnostics).into_owned();
        hit.entry = CacheEntry::new(&hit.facts, outputs, diagnostics);
        Ok(true)
    }
}
