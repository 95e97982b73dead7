//! The variables of one build statement, and the recipe that they add up to.

use super::scopes::{MAX_VALUE_BYTES, Name, Part, Scopes, TOO_LONG};
use crate::logs::hash_command;
use bstr::ByteSlice;
use hone_graph::{ActionId, ActionText, FileId, Flags, Graph};
use std::ops::Range;

/// Rule variables may use each other, so their cost can grow even where their values are empty.
const MAX_LOOKUPS: usize = 1 << 20;

/// The index of the rule that every manifest has.
pub const PHONY: usize = 0;

/// What a build statement needs in order to be evaluated, once its scope's variables are final.
pub struct Edge {
    pub scope: usize,
    pub rule: usize,
    pub bindings: Range<usize>,
}

pub struct EdgeVariables<'a> {
    scopes: &'a Scopes,
    graph: &'a Graph,
    edge: &'a Edge,
    inputs: &'a [FileId],
    outputs: &'a [FileId],
    /// The rule variables being evaluated, outermost first.
    open: Vec<Name>,
    lookups: usize,
}

impl<'a> EdgeVariables<'a> {
    /// `inputs` and `outputs` are the explicit ones.
    pub fn new(
        scopes: &'a Scopes,
        graph: &'a Graph,
        edge: &'a Edge,
        inputs: &'a [FileId],
        outputs: &'a [FileId],
    ) -> Self {
        Self { scopes, graph, edge, inputs, outputs, open: Vec::new(), lookups: 0 }
    }

    /// Paths are quoted for the shell, except in the variables that are themselves paths.
    pub fn get(&mut self, name: Name, result: &mut Vec<u8>) -> Result<(), String> {
        result.clear();
        self.append(name, !matches!(name, Name::DEPFILE | Name::DYNDEP | Name::RSPFILE), result)
    }

    fn append(&mut self, name: Name, quote: bool, result: &mut Vec<u8>) -> Result<(), String> {
        let Self { scopes, edge, .. } = *self;
        self.lookups += 1;
        if self.lookups > MAX_LOOKUPS {
            return Err(
                "a rule's variables use each other more than the limit of a million times".into()
            );
        }
        match name {
            Name::IN => self.append_paths(self.inputs, b' ', quote, result),
            Name::IN_NEWLINE => self.append_paths(self.inputs, b'\n', quote, result),
            Name::OUT => self.append_paths(self.outputs, b' ', quote, result),
            _ => {
                let of_rule = name
                    .in_rule()
                    .and_then(|index| scopes.rules[edge.rule].variables[index].as_ref());
                // In Ninja a statement without bindings has no scope of its own, so there the
                // file's variables come before the rule's.
                let own = match of_rule {
                    Some(_) if edge.bindings.is_empty() => {
                        scopes.scopes[edge.scope].variables.get(&name)
                    }
                    _ => scopes.binding(&edge.bindings, name),
                };
                match (own, of_rule) {
                    (None, Some(parts)) => self.append_parts(name, parts, quote, result)?,
                    _ => result.extend_from_slice(
                        own.or_else(|| scopes.variable(edge.scope, name))
                            .map_or(&[], |value| scopes.text(value)),
                    ),
                }
            }
        }
        if result.len() > MAX_VALUE_BYTES { Err(TOO_LONG.into()) } else { Ok(()) }
    }

    fn append_parts(
        &mut self,
        name: Name,
        parts: &[Part],
        quote: bool,
        result: &mut Vec<u8>,
    ) -> Result<(), String> {
        if let Some(first) = self.open.iter().position(|&open| open == name) {
            let names: Vec<_> =
                self.open[first..].iter().chain([&name]).map(|name| name.built_in_text()).collect();
            return Err(format!("cycle in rule variables: {}", names.join(" -> ")));
        }
        self.open.push(name);
        for part in parts {
            match part {
                Part::Text(text) => result.extend_from_slice(self.scopes.text(text)),
                Part::Variable(name) => self.append(*name, quote, result)?,
            }
        }
        self.open.pop();
        Ok(())
    }

    fn append_paths(&self, files: &[FileId], separator: u8, quote: bool, result: &mut Vec<u8>) {
        for (index, &file) in files.iter().enumerate() {
            if index > 0 {
                result.push(separator);
            }
            if quote {
                shell_quote(self.graph.path(file), result);
            } else {
                result.extend_from_slice(self.graph.path(file));
            }
        }
    }
}

/// Buffers for one recipe after another.
#[derive(Default)]
pub struct RecipeWriter {
    texts: [Vec<u8>; 6],
    scratch: Vec<u8>,
}

impl RecipeWriter {
    /// Gives an action its recipe, and returns the size of that.
    pub fn write(
        &mut self,
        scopes: &Scopes,
        graph: &mut Graph,
        id: ActionId,
        edge: &Edge,
    ) -> Result<usize, String> {
        if edge.rule == PHONY {
            graph.set_text(id, &ActionText::default(), 0, Flags::PHONY);
            return Ok(0);
        }
        let action = graph.action(id);
        let (inputs, outputs) = (action.explicit_inputs(), action.explicit_outputs());
        let mut variables = EdgeVariables::new(scopes, graph, edge, inputs, outputs);
        let names = [
            Name::COMMAND,
            Name::DESCRIPTION,
            Name::DEPFILE,
            Name::RSPFILE,
            Name::RSPFILE_CONTENT,
            Name::MSVC_DEPS_PREFIX,
        ];
        for (name, text) in names.into_iter().zip(&mut self.texts) {
            variables.get(name, text)?;
        }
        let [command, description, depfile, response_file, response_content, input_prefix] =
            self.texts.each_ref().map(Vec::as_slice);
        let texts = ActionText {
            command,
            description,
            depfile,
            response_file,
            response_content,
            input_prefix,
            stage_arguments: b"",
        };

        variables.get(Name::DEPS, &mut self.scratch)?;
        let mut flags = match &self.scratch[..] {
            b"" => Flags::LISTS_INPUTS.when(!depfile.is_empty()),
            b"gcc" => Flags::RECORDS_INPUTS,
            b"msvc" => Flags::RECORDS_INPUTS | Flags::PRINTS_INPUTS,
            other => return Err(format!("unknown deps type '{}'", other.as_bstr())),
        };
        for (name, flag) in [(Name::RESTAT, Flags::RESTAT), (Name::GENERATOR, Flags::REGENERATES)] {
            variables.get(name, &mut self.scratch)?;
            flags = flags | flag.when(!self.scratch.is_empty());
        }
        graph.set_text(id, &texts, hash_command(&texts), flags);
        Ok(self.texts.iter().map(Vec::len).sum())
    }
}

/// Appends `word` quoted exactly as Ninja quotes it, since the command's hash depends on that.
pub fn shell_quote(word: &[u8], result: &mut Vec<u8>) {
    // No early exit, so that the compiler can vectorise the scan.
    let is_plain = |byte: u8| {
        byte.is_ascii_alphanumeric()
            | (byte == b'_')
            | (byte == b'+')
            | (b'-'..=b'/').contains(&byte)
    };
    if word.iter().fold(true, |plain, &byte| plain & is_plain(byte)) {
        result.extend_from_slice(word);
    } else {
        result.push(b'\'');
        result.extend(word.replace("'", r"'\''"));
        result.push(b'\'');
    }
}
