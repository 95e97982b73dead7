//! Whether an opaque action is out of date: Ninja's rules, and the changes that dates hide.

use super::file_states::{Dates, Status};
use super::{Freshness, Reason};
use crate::Workspace;
use hone_base::{Stamp, Time};
use hone_graph::{Action, ActionId, FileId, Flags};
use hone_os::Found;

impl Freshness<'_> {
    /// The dates of the action's newest inputs if it is up to date, or else why it is not.
    /// Its inputs must have been examined, and its outputs looked for.
    pub fn judge_by_date(&self, workspace: &Workspace<'_>, id: ActionId) -> Result<Dates, Reason> {
        let action = workspace.graph.action(id);
        if let Some(reason) = self.distrusted.get(&id) {
            return Err(reason.clone());
        }
        let mut newest = Dates::default();
        for list in [action.read_inputs(), self.discovered(workspace.journal, action)] {
            for &input in list {
                match self.files.status(input) {
                    Status::Dirty => return Err(Reason::InputDirty(input)),
                    Status::Missing => return Err(Reason::InputMissing(input)),
                    _ => {}
                }
                let dates = self.files.dates(input);
                newest.modified = newest.modified.max(dates.modified);
                newest.replaced_at = newest.replaced_at.max(dates.replaced_at);
            }
        }
        if action.is(Flags::REGENERATES) && workspace.journal.run(action.outputs()[0]).is_some() {
            let inputs = self.inputs(workspace.journal, action);
            newest.modified = inputs.map(|input| self.believable_date(input)).max().unwrap_or(0);
        }
        for &output in action.outputs() {
            self.judge_output(workspace, action, output, newest)?;
        }
        Ok(newest)
    }

    fn judge_output(
        &self,
        workspace: &Workspace<'_>,
        action: Action<'_>,
        output: FileId,
        newest: Dates,
    ) -> Result<(), Reason> {
        let found = self.files.found(output);
        if action.is(Flags::PHONY) {
            let missing = action.inputs().is_empty() && found == Found::Missing;
            return if missing { Err(Reason::PhonyMissing(output)) } else { Ok(()) };
        }
        let (run, generator) = (workspace.journal.run(output), action.is(Flags::REGENERATES));
        let has_lost_target =
            matches!(found, Found::Dangling(_)) && run.is_none_or(|run| !run.left_dangling_link);
        if found == Found::Missing || has_lost_target {
            return Err(Reason::OutputMissing(output));
        }
        let input_with = |matches: &dyn Fn(Dates) -> bool| {
            self.inputs(workspace.journal, action)
                .find(|&input| matches(self.files.dates(input)))
                .unwrap_or(output)
        };
        let input = || input_with(&|dates| dates.modified >= newest.modified);

        // Making a directory again does not change its date, so only the record can speak for it.
        let dated_by_record =
            run.is_some() && (action.is(Flags::RESTAT) || matches!(found, Found::Directory(_)));
        if !dated_by_record && found.modified() < newest.modified {
            let (time, input_time) = (found.modified(), newest.modified);
            return Err(Reason::OutputOlder { output, time, input: input(), input_time });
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
            let (time, input_time) = (run.time, newest.modified);
            return Err(Reason::RecordOlder { output, time, input: input(), input_time });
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
        let modified = self.files.dates(input).modified;
        match self.files.found(input).stamp() {
            Some(stamp) if modified > stamp.changed && modified > Stamp::now() => stamp.changed,
            _ => modified,
        }
    }
}
