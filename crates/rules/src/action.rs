//! An action as a build file declares it, and its place in a graph.

use hone_base::checksum;
pub(crate) use hone_base::shell::quote_text as quote;
use hone_graph::{ActionId, ActionText, Flags, Graph, LabelId, NewAction};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// An action with no command is an alias: it stands for its inputs, and makes no file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Action {
    pub outputs: Vec<String>,
    pub(crate) inputs: Vec<String>,
    /// Order-only inputs: built first, and tracked only if the command reads them.
    pub(crate) after: Vec<String>,
    pub(crate) expansion: Option<String>,
    pub(crate) command: String,
    pub(crate) category: String,
    pub(crate) description: String,
    pub(crate) depfile: String,
    pub(crate) response_file: String,
    pub(crate) response_content: String,
    pub(crate) backend_flags: String,
    pub(crate) is_opaque: bool,
    pub(crate) is_local: bool,
    pub(crate) is_volatile: bool,
    pub(crate) only_names_inputs: bool,
    pub(crate) sees_all_variables: bool,
}

impl Action {
    pub(crate) fn alias(name: String, inputs: Vec<String>) -> Self {
        Self { outputs: vec![name], inputs, ..Self::default() }
    }

    pub fn is_alias(&self) -> bool {
        self.command.is_empty()
    }

    fn flags(&self) -> Flags {
        if self.is_alias() {
            return Flags::PHONY;
        }
        Flags::DECLARED
            | Flags::OPAQUE.when(self.is_opaque)
            | Flags::LOCAL_ONLY.when(self.is_local)
            | Flags::NAMES_INPUTS.when(self.only_names_inputs)
            | Flags::SEES_ALL_VARIABLES.when(self.sees_all_variables)
            | Flags::VOLATILE.when(self.is_volatile)
            | Flags::RECORDS_INPUTS.when(!self.depfile.is_empty())
    }

    /// Includes the list of inputs, so that removing an input reruns the action.
    fn command_hash(&self) -> u64 {
        let texts = [&self.command, &self.response_content, &self.backend_flags, &self.depfile];
        let mut hash = u64::from(self.is_opaque);
        for text in texts.into_iter().chain(&self.inputs).chain(&self.after) {
            hash =
                checksum(&[hash.to_le_bytes(), checksum(text.as_bytes()).to_le_bytes()].concat());
        }
        hash
    }
}

/// Returns the actions that were added. An alias is named after its members, so an existing one is reused.
pub fn add_actions(graph: &mut Graph, actions: &[Action]) -> Result<Vec<ActionId>, String> {
    let (mut labels, mut added) = (HashMap::<&str, LabelId>::new(), Vec::new());
    for action in actions {
        let outputs: Vec<_> = action.outputs.iter().map(|it| graph.file(it.as_bytes())).collect();
        if action.is_alias() && graph.producer(outputs[0]).is_some() {
            continue;
        }
        let inputs = action.inputs.iter().chain(&action.after);
        let inputs: Vec<_> = inputs.map(|it| graph.file(it.as_bytes())).collect();
        let category = action.category.as_str();
        let new = NewAction {
            label: *labels.entry(category).or_insert_with(|| graph.add_label(category.as_bytes())),
            outputs: &outputs,
            inputs: &inputs,
            order_only_inputs: action.after.len(),
            expansion: action.expansion.as_ref().map(|it| graph.file(it.as_bytes())),
            ..NewAction::default()
        };
        let id = graph.add_action(&new).map_err(|twice| {
            format!("two actions make {}", String::from_utf8_lossy(graph.path(twice.file)))
        })?;
        let texts = ActionText {
            command: action.command.as_bytes(),
            description: action.description.as_bytes(),
            depfile: action.depfile.as_bytes(),
            response_file: action.response_file.as_bytes(),
            response_content: action.response_content.as_bytes(),
            input_prefix: b"",
            stage_arguments: action.backend_flags.as_bytes(),
        };
        graph.set_text(id, &texts, action.command_hash(), action.flags());
        added.push(id);
    }
    Ok(added)
}

pub(crate) fn command_line<S: AsRef<str>>(words: &[S]) -> String {
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The shell assignments that set these variables for the command after them.
pub(crate) fn assignments(variables: &[(String, String)]) -> String {
    variables.iter().map(|(name, value)| format!("{name}={} ", quote(value))).collect()
}
