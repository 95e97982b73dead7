//! Whether an opaque action is out of date: Ninja's rules, and the changes that dates hide.

use super::Build;
use crate::file_states::{Dates, Status};
use crate::reason::Reason;
use hone_exec::Found;
use hone_graph::{Action, ActionId, Discovery, FileId, Flags, Stamp, Time};

impl Build<'_> {
    /// The inputs that the action was found to read besides those that it declares.
    #[inline]
    pub(super) fn discovered(&self, action: Action<'_>) -> &[FileId] {
        match action.discovery() {
            _ if self.nodes[action.id.index()].distrusted => &[],
            Discovery::Nowhere => &[],
            Discovery::Journal => self.journal.discovered(action.outputs()[0]),
            Discovery::Depfile => self.listed.get(&action.id).map_or(&[], Vec::as_slice),
        }
    }

    /// The dates of the action's newest inputs if it is up to date, or else why it is not.
    /// Its inputs must have been examined, and its outputs looked for.
    pub(super) fn staleness(&self, id: ActionId) -> Result<Dates, Reason> {
        let action = self.graph.action(id);
        if let Some(reason) =
            self.nodes[id.index()].distrusted.then(|| self.distrusted.get(&id)).flatten()
        {
            return Err(reason.clone());
        }
        let mut newest = Dates::default();
        for list in [action.read_inputs(), self.discovered(action)] {
            for &input in list {
                match self.files.status[input.index()] {
                    Status::Dirty => return Err(Reason::InputDirty(input)),
                    Status::Missing => return Err(Reason::InputMissing(input)),
                    _ => {}
                }
                let dates = self.files.dates[input.index()];
                newest.modified = newest.modified.max(dates.modified);
                newest.replaced_at = newest.replaced_at.max(dates.replaced_at);
            }
        }
        if action.is(Flags::GENERATOR) && self.journal.run(action.outputs()[0]).is_some() {
            newest.modified =
                self.inputs(action).map(|input| self.believable_date(input)).max().unwrap_or(0);
        }
        action
            .outputs()
            .iter()
            .try_for_each(|&output| self.output_staleness(action, output, newest))?;
        Ok(newest)
    }

    /// Every reason that `ninja -d explain` would give, of which `first` is one.
    pub(super) fn all_reasons(&mut self, id: ActionId, first: Reason) -> Vec<String> {
        if let Reason::FactsChanged(_) = first {
            return self.changed_facts(id);
        }
        let changing = |input: &FileId| {
            matches!(self.files.status[input.index()], Status::Dirty | Status::Missing)
        };
        let others = self.inputs(self.graph.action(id)).filter(changing).map(Reason::InputDirty);
        let own =
            (!matches!(first, Reason::InputDirty(_) | Reason::InputMissing(_))).then_some(first);
        own.into_iter().chain(others).map(|reason| reason.describe(self.graph)).collect()
    }

    fn output_staleness(
        &self,
        action: Action<'_>,
        output: FileId,
        newest: Dates,
    ) -> Result<(), Reason> {
        let found = self.files.found(output);
        if action.is(Flags::PHONY) {
            let missing = action.inputs().is_empty() && found == Found::Missing;
            return if missing { Err(Reason::PhonyMissing(output)) } else { Ok(()) };
        }
        let (run, generator) = (self.journal.run(output), action.is(Flags::GENERATOR));
        let has_lost_target =
            matches!(found, Found::Dangling(_)) && run.is_none_or(|run| !run.left_dangling_link);
        if found == Found::Missing || has_lost_target {
            return Err(Reason::OutputMissing(output));
        }
        let input_with = |matches: &dyn Fn(Dates) -> bool| {
            self.inputs(action)
                .find(|input| matches(self.files.dates[input.index()]))
                .unwrap_or(output)
        };
        let input = || input_with(&|dates| dates.modified >= newest.modified);

        // Making a directory again does not change its date, so only the record can speak for it.
        let dated_by_record =
            run.is_some() && (action.is(Flags::RESTAT) || matches!(found, Found::Directory(_)));
        if !dated_by_record && found.modified() < newest.modified {
            return Err(Reason::OutputOlder {
                output,
                time: found.modified(),
                input: input(),
                input_time: newest.modified,
            });
        }
        let Some(run) = run else {
            return if generator { Ok(()) } else { Err(Reason::NeverRan(output)) };
        };
        if run.unfinished {
            return Err(Reason::Unfinished(output));
        }
        if !generator && run.command_hash != action.command_hash() {
            return Err(Reason::CommandChanged(output));
        }
        if run.time < newest.modified {
            return Err(Reason::RecordOlder {
                output,
                time: run.time,
                input: input(),
                input_time: newest.modified,
            });
        }
        // A generator writes some of its own inputs, such as CMake's cache.
        let replaced = if generator {
            newest.replaced_at > run.time
        } else {
            newest.replaced_at >= run.started
        };
        if replaced && newest.replaced_at != 0 {
            return Err(Reason::InputReplaced(input_with(&|dates| {
                dates.replaced_at == newest.replaced_at
            })));
        }
        Ok(())
    }

    /// A date in the future would keep a generator running for ever. The inode knows the real one.
    fn believable_date(&self, input: FileId) -> Time {
        let modified = self.files.dates[input.index()].modified;
        match self.files.found(input).stamp() {
            Some(stamp) if modified > stamp.changed && modified > Stamp::now() => stamp.changed,
            _ => modified,
        }
    }

    pub(super) fn inputs<'b>(&'b self, action: Action<'b>) -> impl Iterator<Item = FileId> + 'b {
        action.read_inputs().iter().chain(self.discovered(action)).copied()
    }
}
