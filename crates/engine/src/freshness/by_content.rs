//! Whether a pure action is out of date: whether its command is the same, and its facts still hold.

use super::file_states::{Dates, Status, is_source};
use super::{Freshness, Reason, Verdict, alias_of};
use crate::Workspace;
use foldhash::HashMap;
use hone_base::checksum;
use hone_graph::{Action, ActionId, FileId, Flags, Graph};
use hone_os::Found;

impl Freshness<'_> {
    /// An expansion has given an alias further files.
    pub fn forget_aliases(&mut self) {
        self.aliases.clear();
    }

    /// Unless it `can_compare`, the outputs of the actions before this one are not final yet.
    pub fn judge_by_content(
        &mut self,
        workspace: &mut Workspace<'_>,
        id: ActionId,
        can_compare: bool,
    ) -> Result<Verdict, Reason> {
        let (declared, output) =
            (self.declared_checksum(workspace.graph, id), workspace.graph.action(id).outputs()[0]);
        if matches!(self.files.found(output), Found::Dangling(_))
            && self.is_wanted(workspace, output)
            && self.files.is_deferred(workspace.graph, output)
        {
            return Err(Reason::OutputMissing(output));
        }
        let action = workspace.graph.action(id);
        if let Some(&missing) =
            action.outputs().iter().find(|&&it| self.files.found(it) == Found::Missing)
        {
            return Err(Reason::OutputMissing(missing));
        }
        let (Some(run), Some(trace)) =
            (workspace.journal.run(output), workspace.journal.trace(output))
        else {
            return Err(Reason::NeverRan(output));
        };
        if run.unfinished {
            return Err(Reason::Unfinished(output));
        } else if trace.command_hash != action.command_hash() {
            return Err(Reason::CommandChanged(output));
        } else if trace.declared != declared {
            return Err(Reason::DeclaresOthers(output));
        } else if let Some(reason) = self.distrusted.get(&id) {
            return Err(reason.clone());
        }
        let mut follows_a_run = false;
        for input in self.inputs(workspace.journal, action) {
            match self.files.status(input) {
                // An action that reads the source through this output sees only the output's date.
                Status::Source if action.is(Flags::NAMES_INPUTS) => {
                    let dates = self.files.dates(input);
                    follows_a_run |= dates.modified.max(dates.replaced_at) > run.time
                }
                Status::Source => {}
                Status::Dirty if !can_compare => return Err(Reason::InputDirty(input)),
                Status::Dirty => follows_a_run = true,
                _ => {
                    follows_a_run |= self.files.dates(input).modified > run.time
                        && !is_source(workspace.graph, input)
                }
            }
        }
        if !self.checks.trace_holds(workspace, output) {
            return Err(Reason::FactsChanged(output));
        }
        match follows_a_run {
            _ if workspace.options.check => Err(Reason::Checking),
            true => Ok(Verdict::Redate),
            false => Ok(Verdict::Current(Dates::default())),
        }
    }

    /// Changes when the action, or an alias that it reads through, names other files.
    pub fn declared_checksum(&mut self, graph: &Graph, id: ActionId) -> u64 {
        let alias = |file: FileId| alias_of(graph, file).map(|it| it.id);
        let sum = |action: Action<'_>, aliases: &HashMap<ActionId, u64>| {
            let name = |&file: &FileId| checksum(graph.path(file));
            let behind =
                action.read_inputs().iter().filter_map(|&file| aliases.get(&alias(file)?)).copied();
            let names = action.outputs().iter().chain(action.read_inputs()).map(name);
            names.chain(behind).fold(0, u64::wrapping_add)
        };
        let aliases = &mut self.aliases;
        let aliases_of = |id| graph.action(id).read_inputs().iter().filter_map(|&file| alias(file));
        let mut stack: Vec<_> =
            aliases_of(id).filter(|it| !aliases.contains_key(it)).map(|it| (it, false)).collect();
        while let Some((next, is_entered)) = stack.pop() {
            if is_entered {
                aliases.insert(next, sum(graph.action(next), aliases));
            } else if let std::collections::hash_map::Entry::Vacant(entry) = aliases.entry(next) {
                entry.insert(0);
                stack.extend(
                    [(next, true)].into_iter().chain(aliases_of(next).map(|it| (it, false))),
                );
            }
        }
        sum(graph.action(id), aliases)
    }
}
