//! The statements of a manifest. Recipes are evaluated last, because they see the final values of
//! their scope's variables.

use super::edge_variables::{Edge, EdgeVariables, PHONY, RecipeWriter};
use super::origin::{Files, ManifestError, Options, Origin, Rule};
use super::scopes::{Name, RuleDefinition, Scope, Scopes};
use crate::lexer::{Lexer, Parsed, Piece, Token};
use crate::numbers::{leading_number, major_and_minor};
use crate::{SyntaxError, VERSION, unreadable};
use bstr::ByteSlice;
use foldhash::HashMap;
use hone_base::path;
use hone_base::text::without_byte_order_mark;
use hone_graph::{FileId, Graph, NewAction, Pool, PoolId};
use std::collections::BTreeMap;

/// The limit on all that is read, and again on all paths and on all recipes.
pub const MAX_TEXT: u64 = 4 << 30;
const MAX_INCLUDE_DEPTH: usize = 200;
const MAX_INCLUDES: usize = 200_000;

pub fn parse(
    file: &[u8],
    files: &mut dyn Files,
    options: Options,
) -> Result<(Graph, Origin), ManifestError> {
    let mut parser = Parser::new(files, options);
    let (text, identity) = parser
        .files
        .read(file)
        .map_err(|error| ManifestError::Unreadable(unreadable(file, &error)))?;
    parser.file(file, &text, identity, 0)?;
    drop(text);
    parser.finish()
}

struct Parser<'f> {
    files: &'f mut dyn Files,
    graph: Graph,
    origin: Origin,
    scopes: Scopes,
    pools: HashMap<Vec<u8>, PoolId>,
    /// For each action: its edge, and the file and offset of its statement.
    edges: Vec<(Edge, usize, usize)>,
    outermost_rules: BTreeMap<String, Option<String>>,
    /// The name of every file read.
    names: Vec<Vec<u8>>,
    /// The files being read, outermost first: their index in `names`, and their identity.
    open: Vec<(usize, u128)>,
    bytes_read: u64,
    bytes_of_paths: u64,
    scratch: Vec<u8>,
}

/// Buffers that each build statement reuses.
#[derive(Default)]
struct Statement<'t> {
    value: Vec<Piece<'t>>,
    /// The pieces of all its paths, and where each path ends.
    pieces: Vec<Piece<'t>>,
    ends: Vec<usize>,
    files: Vec<FileId>,
}

impl<'t> Statement<'t> {
    /// Reads a list of paths if it starts with `introducer`, or if it needs none. Returns its length.
    fn paths(&mut self, lexer: &mut Lexer<'t>, introducer: Option<Token>) -> Parsed<usize> {
        let before = self.ends.len();
        if introducer.is_none_or(|token| lexer.take(token)) {
            while lexer.path(&mut self.pieces)? {
                self.ends.push(self.pieces.len());
            }
        }
        Ok(self.ends.len() - before)
    }
}

impl<'f> Parser<'f> {
    fn new(files: &'f mut dyn Files, options: Options) -> Self {
        let (mut graph, mut scopes) = (Graph::default(), Scopes::new());
        scopes.rules.push(RuleDefinition {
            label: graph.add_label(b"phony"),
            variables: Default::default(),
        });
        scopes.scopes[0].rules.insert(b"phony"[..].into(), PHONY);
        Self {
            files,
            graph,
            origin: Origin { options, ..Origin::default() },
            scopes,
            pools: [(b"console".to_vec(), PoolId::CONSOLE)].into_iter().collect(),
            edges: Vec::new(),
            outermost_rules: [("phony".to_owned(), None)].into(),
            names: Vec::new(),
            open: Vec::new(),
            bytes_read: 0,
            bytes_of_paths: 0,
            scratch: Vec::new(),
        }
    }

    fn file(
        &mut self,
        name: &[u8],
        text: &[u8],
        identity: u128,
        scope: usize,
    ) -> Result<(), ManifestError> {
        self.open.push((self.names.len(), identity));
        self.names.push(name.to_vec());
        let (lexer, statement) = (&mut Lexer::new(name, text), &mut Statement::default());
        loop {
            match lexer.token() {
                Token::Build => self.build(lexer, scope, statement)?,
                Token::Rule => self.rule(lexer, scope)?,
                Token::Pool => self.pool(lexer, scope)?,
                Token::Default => self.default_targets(lexer, scope)?,
                Token::Include => self.include(lexer, scope)?,
                Token::Subninja => {
                    self.scopes.scopes.push(Scope { parent: Some(scope), ..Scope::default() });
                    self.include(lexer, self.scopes.scopes.len() - 1)?;
                }
                Token::Name => {
                    lexer.unread();
                    self.variable(lexer, scope, &mut statement.value)?;
                }
                Token::Newline => {}
                Token::End => break,
                token => lexer.unexpected(token)?,
            }
        }
        self.open.pop();
        Ok(())
    }

    fn variable<'t>(
        &mut self,
        lexer: &mut Lexer<'t>,
        scope: usize,
        pieces: &mut Vec<Piece<'t>>,
    ) -> Result<(), ManifestError> {
        let name = lexer.binding(pieces)?;
        let value = self.scopes.store(scope, pieces).or_else(|message| lexer.error(message))?;
        if name == b"ninja_required_version" {
            let required = self.scopes.text(&value).as_bstr();
            let (ours, theirs) = (major_and_minor(VERSION.as_bytes()), major_and_minor(required));
            if ours < theirs {
                return Err(ManifestError::Fatal(format!(
                    "ninja version ({VERSION}) incompatible with build file ninja_required_version version ({required})."
                )));
            } else if ours.0 > theirs.0 {
                self.origin.warnings.push(format!(
                    "ninja executable version ({VERSION}) greater than build file ninja_required_version ({required}); \
                     versions may be incompatible."
                ));
            }
        }
        let name = self.scopes.name(name);
        self.scopes.scopes[scope].variables.insert(name, value);
        Ok(())
    }

    fn include(&mut self, lexer: &mut Lexer<'_>, scope: usize) -> Result<(), ManifestError> {
        let (mut pieces, mut name) = (Vec::new(), Vec::new());
        lexer.path(&mut pieces)?;
        self.scopes
            .evaluate(scope, &(0..0), &pieces, &mut name)
            .or_else(|message| lexer.error(message))?;
        let (text, identity) =
            self.files.read(&name).or_else(|error| lexer.error(unreadable(&name, &error)))?;
        if let Some(first) = self.open.iter().position(|&(_, open)| open == identity) {
            let chain =
                self.open[first..].iter().map(|&(file, _)| &self.names[file]).chain([&name]);
            lexer.error::<()>(format!("include cycle: {}", bstr::join(" -> ", chain).as_bstr()))?;
        }
        self.bytes_read += text.len() as u64;
        if self.open.len() > MAX_INCLUDE_DEPTH
            || self.names.len() > MAX_INCLUDES
            || self.bytes_read > MAX_TEXT
        {
            lexer.error::<()>(format!(
                "includes exceed a limit: {MAX_INCLUDE_DEPTH} deep, {MAX_INCLUDES} in all, or 4 GiB"
            ))?;
        }
        self.file(&name, &text, identity, scope)?;
        Ok(lexer.expect(Token::Newline)?)
    }

    fn pool(&mut self, lexer: &mut Lexer<'_>, scope: usize) -> Parsed<()> {
        let start = lexer.token_start();
        let name = lexer.name("pool name")?;
        lexer.expect(Token::Newline)?;
        if self.pools.contains_key(name) {
            return lexer.error(format!("duplicate pool '{}'", name.as_bstr()));
        }
        let (mut depth, mut pieces) = (None, Vec::new());
        while lexer.take(Token::Indent) {
            let key = lexer.binding(&mut pieces)?;
            if key != b"depth" {
                return lexer.error(format!("unexpected variable '{}'", key.as_bstr()));
            }
            self.scopes
                .evaluate(scope, &(0..0), &pieces, &mut self.scratch)
                .or_else(|message| lexer.error(message))?;
            depth = Some(
                u32::try_from(leading_number(&self.scratch))
                    .or_else(|_| lexer.error("invalid pool depth"))?,
            );
        }
        let Some(depth) = depth else {
            return lexer.statement_error(start, "expected 'depth =' line");
        };
        self.pools.insert(name.to_vec(), self.graph.add_pool(Pool { depth }));
        Ok(())
    }

    fn rule(&mut self, lexer: &mut Lexer<'_>, scope: usize) -> Parsed<()> {
        let start = lexer.token_start();
        let name = lexer.name("rule name")?;
        lexer.expect(Token::Newline)?;
        if self.scopes.scopes[scope].rules.contains_key(name) {
            return lexer.error(format!("duplicate rule '{}'", name.as_bstr()));
        }
        let mut rule =
            RuleDefinition { label: self.graph.add_label(name), variables: Default::default() };
        let (mut pieces, mut description) = (Vec::new(), None);
        while lexer.take(Token::Indent) {
            let key = lexer.binding(&mut pieces)?;
            let Some(index) = self.scopes.name(key).in_rule() else {
                return lexer.error(format!("unexpected variable '{}'", key.as_bstr()));
            };
            rule.variables[index] =
                Some(self.scopes.defer(&pieces).or_else(|message| lexer.error(message))?);
            if key == b"description" {
                description = Some(unevaluated(&pieces));
            }
        }
        let has = |name: Name| {
            name.in_rule()
                .and_then(|index| rule.variables[index].as_ref())
                .is_some_and(|parts| !parts.is_empty())
        };
        if has(Name::RSPFILE) != has(Name::RSPFILE_CONTENT) {
            return lexer
                .statement_error(start, "rspfile and rspfile_content need to be both specified");
        }
        if !has(Name::COMMAND) {
            return lexer.statement_error(start, "expected 'command =' line");
        }
        if scope == 0 {
            self.outermost_rules.insert(name.to_str_lossy().into_owned(), description);
        }
        self.scopes.scopes[scope].rules.insert(name.into(), self.scopes.rules.len());
        self.scopes.rules.push(rule);
        Ok(())
    }

    fn default_targets(&mut self, lexer: &mut Lexer<'_>, scope: usize) -> Parsed<()> {
        let mut pieces = Vec::new();
        if !lexer.path(&mut pieces)? {
            return lexer.error("expected target name");
        }
        while !pieces.is_empty() {
            self.evaluate_path(scope, &(0..0), &pieces).or_else(|message| lexer.error(message))?;
            match self.graph.find(&self.scratch) {
                Some(file) => self.graph.add_default(file),
                None => return lexer.error(format!("unknown target '{}'", self.scratch.as_bstr())),
            }
            pieces.clear();
            lexer.path(&mut pieces)?;
        }
        lexer.expect(Token::Newline)
    }

    fn build<'t>(
        &mut self,
        lexer: &mut Lexer<'t>,
        scope: usize,
        statement: &mut Statement<'t>,
    ) -> Parsed<()> {
        let start = lexer.token_start();
        statement.pieces.clear();
        statement.ends.clear();
        let outputs = [statement.paths(lexer, None)?, statement.paths(lexer, Some(Token::Pipe))?];
        if outputs == [0, 0] {
            return lexer.error("expected path");
        }
        lexer.expect(Token::Colon)?;
        let name = lexer.name("build command name")?;
        let Some(rule) = self.scopes.rule(scope, name) else {
            return lexer.error(format!("unknown build rule '{}'", name.as_bstr()));
        };
        let inputs = [
            statement.paths(lexer, None)?,
            statement.paths(lexer, Some(Token::Pipe))?,
            statement.paths(lexer, Some(Token::DoublePipe))?,
        ];
        statement.paths(lexer, Some(Token::PipeAt))?;
        lexer.expect(Token::Newline)?;

        let first_binding = self.scopes.bindings.len();
        while lexer.take(Token::Indent) {
            let name = lexer.binding(&mut statement.value)?;
            let value = self
                .scopes
                .store(scope, &statement.value)
                .or_else(|message| lexer.error(message))?;
            let name = self.scopes.name(name);
            self.scopes.bindings.push((name, value));
        }
        let edge = Edge { scope, rule, bindings: self.scopes.end_bindings(first_binding) };
        self.add_action(&edge, statement, outputs, inputs)
            .or_else(|message| lexer.statement_error(start, message))?;
        self.edges.push((edge, self.open.last().map_or(0, |&(file, _)| file), start));
        Ok(())
    }

    /// `outputs` and `inputs` are the lengths of the statement's lists. Validations are the rest.
    fn add_action(
        &mut self,
        edge: &Edge,
        statement: &mut Statement<'_>,
        outputs: [usize; 2],
        inputs: [usize; 3],
    ) -> Result<(), String> {
        statement.files.clear();
        let mut start = 0;
        for &end in &statement.ends {
            self.evaluate_path(edge.scope, &edge.bindings, &statement.pieces[start..end])?;
            statement.files.push(self.graph.file(&self.scratch));
            start = end;
        }
        let (all_outputs, rest) = statement.files.split_at(outputs.iter().sum());
        let (all_inputs, validations) = rest.split_at(inputs.iter().sum());
        let mut new = NewAction {
            label: self.scopes.rules[edge.rule].label,
            outputs: all_outputs,
            implicit_outputs: outputs[1],
            inputs: all_inputs,
            implicit_inputs: inputs[1],
            order_only_inputs: inputs[2],
            validations,
            ..NewAction::default()
        };

        // CMake 2.8.12 to 3.0 wrote phony statements that name themselves.
        let others: Vec<_>;
        if edge.rule == PHONY
            && outputs == [1, 0]
            && inputs[1] == 0
            && all_inputs.contains(&all_outputs[0])
            && !self.origin.options.phony_cycle_is_error
        {
            let is_other = |input: &&FileId| **input != all_outputs[0];
            others = all_inputs.iter().filter(is_other).copied().collect();
            (new.inputs, new.order_only_inputs) =
                (&others, all_inputs[inputs[0]..].iter().filter(is_other).count());
            let name = self.graph.path(all_outputs[0]).as_bstr();
            self.origin.warnings.push(format!(
                "phony target '{name}' names itself as an input; ignoring [-w phonycycle=warn]"
            ));
        }

        let explicit = (&all_inputs[..inputs[0]], &all_outputs[..outputs[0]]);
        let mut variables =
            EdgeVariables::new(&self.scopes, &self.graph, edge, explicit.0, explicit.1);
        variables.get(Name::POOL, &mut self.scratch)?;
        if !self.scratch.is_empty() {
            let unknown = || format!("unknown pool name '{}'", self.scratch.as_bstr());
            new.pool = *self.pools.get(&self.scratch).ok_or_else(unknown)?;
        }
        variables.get(Name::DYNDEP, &mut self.scratch)?;
        if !self.scratch.is_empty() {
            path::canonicalize(&mut self.scratch);
            let file = self.graph.find(&self.scratch).filter(|file| new.inputs.contains(file));
            new.expansion =
                Some(file.ok_or_else(|| {
                    format!("dyndep '{}' is not an input", self.scratch.as_bstr())
                })?);
        }
        self.graph.add_action(&new).map(drop).map_err(|twice| {
            match self.graph.path(twice.file).as_bstr() {
                name if twice.by_the_same_action => {
                    format!("{name} is defined as an output multiple times")
                }
                name => format!("multiple rules generate {name}"),
            }
        })
    }

    /// Leaves the canonical path in `scratch`.
    fn evaluate_path(
        &mut self,
        scope: usize,
        bindings: &std::ops::Range<usize>,
        pieces: &[Piece<'_>],
    ) -> Result<(), &'static str> {
        self.scopes.evaluate(scope, bindings, pieces, &mut self.scratch)?;
        self.bytes_of_paths += self.scratch.len() as u64;
        if self.bytes_of_paths > MAX_TEXT {
            return Err("the paths add up to more than the limit of 4 GiB");
        }
        path::canonicalize(&mut self.scratch);
        if self.scratch.is_empty() { Err("empty path") } else { Ok(()) }
    }

    fn finish(mut self) -> Result<(Graph, Origin), ManifestError> {
        self.graph.end_declarations();
        let ids: Vec<_> = self.graph.actions().map(|action| action.id).collect();
        let (mut writer, mut total) = (RecipeWriter::default(), 0);
        for (id, (edge, file, offset)) in ids.into_iter().zip(&self.edges) {
            let message = match writer.write(&self.scopes, &mut self.graph, id, edge) {
                Ok(size) if total + size as u64 <= MAX_TEXT => {
                    total += size as u64;
                    continue;
                }
                Ok(_) => "the commands add up to more than the limit of 4 GiB".to_owned(),
                Err(message) => message,
            };
            // Errors are rare, so the text is read again for them and not kept.
            let name = &self.names[*file];
            let text = self.files.read(name).unwrap_or_default().0;
            let text = without_byte_order_mark(&text);
            return Err(
                Box::new(SyntaxError::new(name, text, text.len().min(*offset), message)).into()
            );
        }
        let builddir = self.scopes.name(b"builddir");
        let directory = self.scopes.variable(0, builddir).map(|value| self.scopes.text(value));
        self.origin.build_directory = directory.unwrap_or_default().to_vec();
        let rule = |(name, description)| Rule { name, description };
        self.origin.rules = self.outermost_rules.into_iter().map(rule).collect();
        Ok((self.graph, self.origin))
    }
}

fn unevaluated(pieces: &[Piece<'_>]) -> String {
    let text = |piece: &Piece<'_>| match piece {
        Piece::Text(text) => text.to_str_lossy().into_owned(),
        Piece::Variable(name) => format!("${{{}}}", name.as_bstr()),
    };
    pieces.iter().map(text).collect()
}
