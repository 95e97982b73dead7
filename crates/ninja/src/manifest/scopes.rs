//! Variables and rules, by scope. Values share one buffer, and names are numbers.

use crate::lexer::Piece;
use foldhash::HashMap;
use hone_graph::LabelId;
use std::ops::Range;

/// Values can double with each line, so without a limit a short file could fill any memory.
pub const MAX_VALUE_BYTES: usize = 64 << 20;
pub const TOO_LONG: &str = "a value is longer than the limit of 64 MiB";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(u32);

/// The variables that a rule may set, then those that stand for an edge's files.
const BUILT_IN: [&str; 14] = [
    "command",
    "depfile",
    "dyndep",
    "description",
    "deps",
    "generator",
    "pool",
    "restat",
    "rspfile",
    "rspfile_content",
    "msvc_deps_prefix",
    "in",
    "in_newline",
    "out",
];
pub const RULE_VARIABLES: usize = 11;

impl Name {
    pub const COMMAND: Self = Self(0);
    pub const DEPFILE: Self = Self(1);
    pub const DYNDEP: Self = Self(2);
    pub const DESCRIPTION: Self = Self(3);
    pub const DEPS: Self = Self(4);
    pub const GENERATOR: Self = Self(5);
    pub const POOL: Self = Self(6);
    pub const RESTAT: Self = Self(7);
    pub const RSPFILE: Self = Self(8);
    pub const RSPFILE_CONTENT: Self = Self(9);
    pub const MSVC_DEPS_PREFIX: Self = Self(10);
    pub const IN: Self = Self(11);
    pub const IN_NEWLINE: Self = Self(12);
    pub const OUT: Self = Self(13);

    /// Its place among a rule's variables, if a rule may set it.
    pub fn in_rule(self) -> Option<usize> {
        Some(self.0 as usize).filter(|&index| index < RULE_VARIABLES)
    }

    pub fn built_in_text(self) -> &'static str {
        BUILT_IN.get(self.0 as usize).unwrap_or(&"")
    }
}

pub type Value = Range<u32>;

pub enum Part {
    Text(Value),
    Variable(Name),
}

pub struct RuleDefinition {
    pub label: LabelId,
    pub variables: [Option<Vec<Part>>; RULE_VARIABLES],
}

#[derive(Default)]
pub struct Scope {
    pub parent: Option<usize>,
    pub variables: HashMap<Name, Value>,
    /// Indexes into `Scopes::rules`.
    pub rules: HashMap<Box<[u8]>, usize>,
}

pub struct Scopes {
    pub scopes: Vec<Scope>,
    pub rules: Vec<RuleDefinition>,
    /// The bindings of all edges, each edge's together and sorted by name.
    pub bindings: Vec<(Name, Value)>,
    names: HashMap<Box<[u8]>, Name>,
    values: Vec<u8>,
}

impl Scopes {
    pub fn new() -> Self {
        let names = (0..)
            .zip(BUILT_IN)
            .map(|(number, name)| (name.as_bytes().into(), Name(number)))
            .collect();
        Self {
            scopes: vec![Scope::default()],
            rules: Vec::new(),
            bindings: Vec::new(),
            names,
            values: Vec::new(),
        }
    }

    pub fn name(&mut self, text: &[u8]) -> Name {
        let next = Name(self.names.len() as u32);
        self.names
            .get(text)
            .copied()
            .unwrap_or_else(|| *self.names.entry(text.into()).or_insert(next))
    }

    pub fn text(&self, value: &Value) -> &[u8] {
        &self.values[value.start as usize..value.end as usize]
    }

    pub fn variable(&self, scope: usize, name: Name) -> Option<&Value> {
        self.outwards(scope).find_map(|scope| scope.variables.get(&name))
    }

    pub fn rule(&self, scope: usize, name: &[u8]) -> Option<usize> {
        self.outwards(scope).find_map(|scope| scope.rules.get(name).copied())
    }

    /// Closes the bindings of one edge, which began at `start`. The last of one name wins.
    pub fn end_bindings(&mut self, start: usize) -> Range<usize> {
        self.bindings[start..].sort_by_key(|(name, _)| name.0);
        start..self.bindings.len()
    }

    pub fn binding(&self, edge: &Range<usize>, name: Name) -> Option<&Value> {
        let bindings = &self.bindings[edge.clone()];
        let after = bindings.partition_point(|(bound, _)| bound.0 <= name.0);
        bindings[..after].last().filter(|(bound, _)| *bound == name).map(|(_, value)| value)
    }

    /// Evaluates `pieces` and keeps the result.
    pub fn store(&mut self, scope: usize, pieces: &[Piece<'_>]) -> Result<Value, &'static str> {
        let start = self.values.len();
        for piece in pieces {
            match *piece {
                Piece::Text(text) => self.values.extend_from_slice(text),
                Piece::Variable(name) => {
                    if let Some(value) =
                        self.names.get(name).and_then(|&name| self.variable(scope, name))
                    {
                        self.values.extend_from_within(value.start as usize..value.end as usize);
                    }
                }
            }
            if self.values.len() - start > MAX_VALUE_BYTES {
                return Err(TOO_LONG);
            }
        }
        let end = u32::try_from(self.values.len())
            .map_err(|_| "the variables hold more than the limit of 4 GiB")?;
        Ok(start as u32..end)
    }

    /// Evaluates `pieces` into `result`, looking at an edge's bindings before the scope's.
    pub fn evaluate(
        &self,
        scope: usize,
        edge: &Range<usize>,
        pieces: &[Piece<'_>],
        result: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        result.clear();
        for piece in pieces {
            result.extend_from_slice(match *piece {
                Piece::Text(text) => text,
                Piece::Variable(name) => {
                    let value =
                        |&name| self.binding(edge, name).or_else(|| self.variable(scope, name));
                    self.names.get(name).and_then(value).map_or(&[], |value| self.text(value))
                }
            });
            if result.len() > MAX_VALUE_BYTES {
                return Err(TOO_LONG);
            }
        }
        Ok(())
    }

    /// Keeps `pieces` for evaluating later, as a rule does.
    pub fn defer(&mut self, pieces: &[Piece<'_>]) -> Result<Vec<Part>, &'static str> {
        let part = |piece: &Piece<'_>| match *piece {
            Piece::Text(_) => self.store(0, &[*piece]).map(Part::Text),
            Piece::Variable(name) => Ok(Part::Variable(self.name(name))),
        };
        pieces.iter().map(part).collect()
    }

    fn outwards(&self, scope: usize) -> impl Iterator<Item = &Scope> {
        std::iter::successors(Some(&self.scopes[scope]), |scope| Some(&self.scopes[scope.parent?]))
    }
}
