//! Derives a result from an earlier run that differs in ways which the front end shows not to matter.

use super::ActionCache;
use super::matcher::Matcher;
use crate::traced::own_files::facts_of;
use crate::{ActionResult, Outcome, TraceResult, traced};
use foldhash::HashSet;
use hone_base::{Command, Digest, is_device, path};
use hone_graph::{EarlierRun, Edit, Fact, Query, QueryKind, SecondKey, Text, Trial, Value};
use hone_os::{Access, AccessKind, LOADER_CACHE, Tracing};
use hone_store::{CacheEntry, Content, EarlierCommand, Mode, NewFile, Output, Store, short_hash};
use std::io::Write;
use std::{fs, io};

/// Each comparison reads sources, and few edits lead back to an older state.
const MAX_COMPARISONS: usize = 4;

impl ActionCache<'_> {
    /// Puts the outputs in place, and adds the result under the task's own key.
    pub fn derive(&self, command: &Command) -> Option<ActionResult> {
        let (store, second_key, line) = self.second_key()?;
        let mut commands = store.earlier_commands(&self.name_under(&*second_key));
        commands.sort_by_key(|it| it.line != line);
        let newest = |it: &EarlierCommand| {
            store.entries(it.key).into_iter().find(|it| self.key.has_places_of(&it.queries))
        };
        let mut runs =
            commands.iter().filter_map(|it| Some((it, newest(it)?))).take(MAX_COMPARISONS);
        let (facts, outputs, diagnostics) = runs.find_map(|(earlier, entry)| {
            let (facts, outputs) =
                self.compare(store, &*second_key, (&earlier.line, &entry), command)?;
            Some((facts, outputs, entry.diagnostics))
        })?;

        let outputs = put_in_place(outputs).ok()?;
        let made = facts_of(&self.executor.facts, &self.task.files, &outputs).ok()?;
        let entry = CacheEntry::new(&facts, outputs, diagnostics.clone());
        let trace = TraceResult { read: facts, made, is_as_it_seems: true, ..Default::default() };
        let mut result = ActionResult::obtained(Outcome::Restored, diagnostics);
        result.trace = Some(Box::new(trace));
        self.add(entry, true, &mut result);
        Some(result)
    }

    /// Lets later runs be compared with one that has these facts. A failure costs only that.
    pub(super) fn keep_under_second_key(&self, facts: &[Fact]) -> Option<()> {
        let (store, second_key, line) = self.second_key()?;
        for Fact { query, value, .. } in facts.iter().filter(|it| is_file(it)) {
            if second_key.keeps_text_of(&query.name) {
                store.keep_text(&query.name, *value).ok()?;
            }
        }
        store
            .add_earlier_command(
                &self.name_under(&*second_key),
                EarlierCommand { key: self.key.digest, line },
            )
            .ok()
    }

    fn name_under(&self, second_key: &dyn SecondKey) -> Vec<u8> {
        [second_key.name(), &self.key.choice].concat()
    }

    fn second_key(&self) -> Option<(&Store, Box<dyn SecondKey + '_>, Vec<u8>)> {
        let (task, store) = (self.task, self.executor.store.as_deref()?);
        task.traced().filter(|_| !task.is_stage && task.staged_since.is_none())?;
        let line = task.line();
        Some((store, task.model().second_key(&line)?, line))
    }

    /// The facts and the outputs of a run now.
    fn compare(
        &self,
        store: &Store,
        second_key: &dyn SecondKey,
        (line, entry): (&[u8], &CacheEntry),
        command: &Command,
    ) -> Option<(Vec<Fact>, Vec<Text>)> {
        let (reader, mut queries) = (&self.executor.facts, entry.queries.clone());
        let (mut edits, mut old_values) = (Vec::new(), Vec::new());
        for (index, (query, hash)) in queries.iter_mut().enumerate() {
            if query.kind != QueryKind::Content
                || *hash == short_hash(Value::Absent)
                || !second_key.keeps_text_of(&query.name)
            {
                continue;
            }
            let now = reader.read(query.kind, &query.name).value;
            if short_hash(now) != *hash {
                let (old, new) = (
                    store.text(&query.name, *hash)?,
                    fs::read(path::from_bytes(&query.name)).ok()?,
                );
                (now.file_digest()? == Digest::of(&new)).then_some(())?;
                let value =
                    if matches!(now, Value::File(_)) { Value::File } else { Value::Executable };
                old_values.push((index, value(Digest::of(&old))));
                edits.push(Edit { path: query.name.clone(), old, new });
                *hash = short_hash(now);
            }
        }
        let mut facts = self.matcher().check(&queries)?;
        let mut values: Vec<_> = facts.iter().map(|it| (&it.query, it.value)).collect();
        old_values.into_iter().for_each(|(index, old)| values[index].1 = old);
        (CacheEntry::id_of(values.into_iter()) == entry.id).then_some(())?;

        let files: Vec<_> =
            facts.iter().filter(|it| is_file(it)).map(|it| &it.query.name[..]).collect();
        let outputs = &|| {
            let text =
                |it: &Output| Some(Text { path: it.path.clone(), bytes: store.bytes_of(it)? });
            entry.outputs.iter().map(text).collect()
        };
        let earlier = EarlierRun {
            line,
            edits: &edits,
            files: &files,
            diagnostics: &entry.diagnostics,
            outputs,
        };
        // The manifest may know better than any trace why an input counts.
        self.key.inputs.iter().all(|(input, _)| files.contains(&&input.name[..])).then_some(())?;
        let mut added = Vec::new();
        let outputs = second_key.derive(&earlier, &mut |trial| {
            self.try_out(trial, command, &facts).map(|it| added.extend(it)).is_some()
        })?;
        let declared = &self.task.files;
        let is_expected = |it: &Text| {
            declared.outputs.contains(&it.path)
                || declared.depfile == it.path
                || entry.outputs.iter().any(|old| old.path == it.path)
        };
        let is_made = |file: &Vec<u8>| outputs.iter().any(|it| it.path == *file);
        (outputs.iter().all(is_expected) && declared.outputs.iter().all(is_made)).then_some(())?;

        let mut known: HashSet<_> = facts.iter().map(|it| it.query.clone()).collect();
        facts.extend(added.into_iter().filter(|it| known.insert(it.query.clone())));
        // What has just been examined must be what the facts describe.
        let of_files = facts.iter().filter(|it| is_file(it));
        let of_files: Vec<_> =
            of_files.map(|it| (it.query.clone(), short_hash(it.value))).collect();
        Matcher::new(reader, false, &[]).check(&of_files)?;
        Some((facts, outputs))
    }

    /// Runs a trial. Returns the facts of what it has looked for besides the `known` ones.
    fn try_out(&self, trial: &Trial<'_>, command: &Command, known: &[Fact]) -> Option<Vec<Fact>> {
        let (reader, scratch) = (&self.executor.facts, path::to_bytes(trial.scratch));
        let contents = known.iter().filter(|it| it.query.kind == QueryKind::Content);
        let known: HashSet<_> = contents.map(|it| &it.query.name[..]).collect();
        let (mut added, mut is_sound) = (Vec::new(), true);
        let on_access = &mut |access: Access<'_>| {
            let Access::Path(kind, file) = access else { return is_sound = false };
            let file = path::tidy(file).into_owned();
            let is_aside =
                is_device(&file) || file == LOADER_CACHE || path::within(&file, scratch).is_some();
            if is_aside || kind == AccessKind::ReadLink || known.contains(&file[..]) {
                return;
            }
            let reading = reader.read(QueryKind::Content, &file);
            // Programs are among the facts by what `PATH` leads to, and directories by what is in them.
            let is_on_path =
                reader.search_path().iter().any(|it| Some(&it[..]) == path::split(&file).0);
            match reading.value {
                Value::Directory => {}
                Value::Absent if is_on_path => {}
                Value::Absent => added.push(reading.to_fact(Query::new(QueryKind::Content, file))),
                _ => is_sound = false,
            }
        };
        let command = Command { line: trial.line.clone(), ..traced::as_traced(reader, command) };
        let tracing = Tracing::new(self.task.policy().scope, reader.directory(), on_access);
        let result = self
            .executor
            .spawn(&command, Some(Tracing { substitutes: &trial.substitutes, ..tracing }));
        (is_sound && !result.has_failed() && result.exit.output.is_empty()).then_some(added)
    }
}

fn is_file(fact: &Fact) -> bool {
    fact.query.kind == QueryKind::Content && fact.value.file_digest().is_some()
}

/// No output is replaced until all have been written.
fn put_in_place(texts: Vec<Text>) -> io::Result<Vec<Output>> {
    let (mut files, mut outputs) = (Vec::new(), Vec::new());
    for Text { path: name, bytes } in texts {
        let mut file = NewFile::create(path::from_bytes(&name), 0o666)?;
        file.write_all(&bytes)?;
        files.push(file.close());
        outputs.push(Output::new(name, Content::File(Digest::of(&bytes), Mode::Plain)));
    }
    files.into_iter().try_for_each(|it| it.commit())?;
    Ok(outputs)
}
