//! Clauses over booleans, and choices of one among many. It knows nothing of packages.

use foldhash::HashMap;
use std::ops::Not;

/// A boolean or its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Literal(pub u32);

pub const TRUE: Literal = Literal(0);
pub const FALSE: Literal = Literal(1);

impl Literal {
    pub fn boolean(self) -> usize {
        self.0 as usize / 2
    }
}

impl Not for Literal {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Choice(pub usize);

/// One of its literals must hold.
#[derive(Clone, Debug)]
pub struct Clause {
    pub literals: Vec<Literal>,
    /// The fact that the clause encodes. `None` if it only defines a boolean.
    pub fact: Option<usize>,
}

/// The search takes these in order, and never gives up an earlier one for a later.
#[derive(Clone, Copy, Debug)]
pub enum Preference {
    Holds(Literal),
    /// The earliest value of the choice that is possible.
    First(Choice),
}

pub struct Formula {
    /// For each boolean that stands for a subset of a choice's values, the choice and the subset.
    pub booleans: Vec<Option<(Choice, Vec<bool>)>>,
    /// The number of values of each choice.
    pub choices: Vec<usize>,
    pub clauses: Vec<Clause>,
    conjunctions: HashMap<Vec<Literal>, Literal>,
    subsets: HashMap<(Choice, Vec<bool>), Literal>,
}

pub struct Model {
    pub literals: Vec<bool>,
    pub choices: Vec<usize>,
}

impl Model {
    pub fn holds(&self, literal: Literal) -> bool {
        self.literals[literal.0 as usize]
    }
}

impl Clause {
    /// `None` if the clause always holds.
    pub fn new(literals: impl IntoIterator<Item = Literal>, fact: Option<usize>) -> Option<Self> {
        let mut literals: Vec<_> = literals.into_iter().filter(|&it| it != FALSE).collect();
        literals.sort_unstable();
        literals.dedup();
        let holds =
            literals.first() == Some(&TRUE) || literals.windows(2).any(|it| it[0] == !it[1]);
        (!holds).then_some(Self { literals, fact })
    }
}

impl Formula {
    pub fn new() -> Self {
        let (choices, clauses, conjunctions, subsets) = Default::default();
        Self { booleans: vec![None], choices, clauses, conjunctions, subsets }
    }

    pub fn boolean(&mut self) -> Literal {
        self.booleans.push(None);
        Literal(2 * (self.booleans.len() as u32 - 1))
    }

    pub fn choice(&mut self, values: usize) -> Choice {
        self.choices.push(values);
        Choice(self.choices.len() - 1)
    }

    /// Holds if the choice is one of the values that `accepts` takes.
    pub fn among(&mut self, choice: Choice, accepts: impl Fn(usize) -> bool) -> Literal {
        let mut values: Vec<_> = (0..self.choices[choice.0]).map(accepts).collect();
        // A set and its complement share a boolean.
        let is_negated = values.first() == Some(&true);
        values.iter_mut().for_each(|it| *it ^= is_negated);
        let key = (choice, values);
        let literal = match self.subsets.get(&key) {
            _ if !key.1.contains(&true) => FALSE,
            Some(&known) => known,
            None => {
                let literal = self.boolean();
                self.booleans[literal.boolean()] = Some(key.clone());
                self.subsets.insert(key, literal);
                literal
            }
        };
        if is_negated { !literal } else { literal }
    }

    pub fn add(&mut self, literals: impl IntoIterator<Item = Literal>, fact: Option<usize>) {
        self.clauses.extend(Clause::new(literals, fact));
    }

    pub fn any(&mut self, literals: impl IntoIterator<Item = Literal>) -> Literal {
        !self.all(literals.into_iter().map(Not::not))
    }

    pub fn all(&mut self, literals: impl IntoIterator<Item = Literal>) -> Literal {
        let Some(Clause { literals: negated, .. }) =
            Clause::new(literals.into_iter().map(Not::not), None)
        else {
            return FALSE;
        };
        match (&negated[..], self.conjunctions.get(&negated)) {
            ([], _) => TRUE,
            (&[only], _) => !only,
            (_, Some(&known)) => known,
            _ => {
                let whole = self.boolean();
                negated.iter().for_each(|&it| self.add([!whole, !it], None));
                self.add(negated.iter().copied().chain([whole]), None);
                self.conjunctions.insert(negated, whole);
                whole
            }
        }
    }

    /// Two-literal clauses which say that at most one of `literals` holds.
    pub fn exclusions(&mut self, literals: &[Literal]) -> Vec<[Literal; 2]> {
        let mut earlier = FALSE;
        let pair = |pair: &[Literal]| {
            earlier = self.any([earlier, pair[0]]);
            [!earlier, !pair[1]]
        };
        literals.windows(2).map(pair).collect()
    }
}
