//! Python's arithmetic, comparisons, indexing and slicing.

use super::strings::percent;
use super::{MAX_ITEMS, Value, too_long};
use ruff_python_ast::{CmpOp, Operator};

impl Value<'_> {
    pub fn operate(&self, operator: Operator, other: &Self) -> Result<Self, String> {
        let unknown = || format!("{} {operator} {} cannot be evaluated", self.kind(), other.kind());
        let like_self = |items: Vec<Self>| {
            if let Self::Tuple(_) = self { Self::tuple(items) } else { Self::list(items) }
        };
        Ok(match (self, operator, other) {
            (&Self::Int(one), _, &Self::Int(other)) => {
                let result = match operator {
                    Operator::Add => one.checked_add(other),
                    Operator::Sub => one.checked_sub(other),
                    Operator::Mult => one.checked_mul(other),
                    Operator::FloorDiv if other > 0 => one.checked_div_euclid(other),
                    Operator::Mod if other > 0 => one.checked_rem_euclid(other),
                    Operator::Pow => other.try_into().ok().and_then(|it| one.checked_pow(it)),
                    _ => None,
                };
                Self::Int(result.ok_or_else(unknown)?)
            }
            (Self::Text(one), Operator::Add, Self::Text(other)) => {
                Self::text(format!("{one}{other}"))
            }
            (Self::Text(template), Operator::Mod, _) => Self::text(percent(template, other)?),
            (Self::List(_), Operator::Add, Self::List(_))
            | (Self::Tuple(_), Operator::Add, Self::Tuple(_)) => {
                like_self([self.items()?, other.items()?].concat())
            }
            (Self::Text(_) | Self::List(_) | Self::Tuple(_), Operator::Mult, &Self::Int(times)) => {
                let (items, times) = (self.items()?, times.max(0) as usize);
                match self {
                    _ if items.len().max(1).saturating_mul(times) > MAX_ITEMS => {
                        return Err(too_long());
                    }
                    Self::Text(text) => Self::text(text.repeat(times)),
                    _ => like_self(vec![items; times].concat()),
                }
            }
            (Self::Dict(one), Operator::BitOr, Self::Dict(other)) => {
                Self::dict([&one.borrow()[..], &other.borrow()].concat())
            }
            _ => return Err(unknown()),
        })
    }

    pub fn relates(&self, operator: CmpOp, other: &Self) -> Result<bool, String> {
        let unknown = || format!("{} {operator} {} cannot be evaluated", self.kind(), other.kind());
        let order = || self.compare(other).ok_or_else(unknown);
        Ok(match (operator, self, other) {
            // Such as `os.name`, of which nothing is known.
            (_, Self::Builtin(_) | Self::Bound(_), _)
            | (_, _, Self::Builtin(_) | Self::Bound(_)) => return Err(unknown()),
            (CmpOp::Eq | CmpOp::Is, ..) => self.equals(other),
            (CmpOp::NotEq | CmpOp::IsNot, ..) => !self.equals(other),
            (CmpOp::In, Self::Text(part), Self::Text(whole)) => whole.contains(&**part),
            (CmpOp::In, ..) => other.items()?.iter().any(|it| it.equals(self)),
            (CmpOp::NotIn, ..) => !self.relates(CmpOp::In, other)?,
            (CmpOp::Lt, ..) => order()?.is_lt(),
            (CmpOp::LtE, ..) => order()?.is_le(),
            (CmpOp::Gt, ..) => order()?.is_gt(),
            (CmpOp::GtE, ..) => order()?.is_ge(),
        })
    }

    pub fn at(&self, index: &Self) -> Result<Self, String> {
        let found = match (self, index) {
            (Self::Dict(entries), _) => {
                entries.borrow().iter().find(|it| it.0.equals(index)).map(|it| it.1.clone())
            }
            (_, &Self::Int(index)) => {
                let items = self.items()?;
                let index = if index < 0 { index + items.len() as i64 } else { index };
                usize::try_from(index).ok().and_then(|it| items.get(it).cloned())
            }
            _ => None,
        };
        found.ok_or_else(|| {
            format!("{} has no item {}", self.kind(), index.literal().unwrap_or_default())
        })
    }

    pub fn slice(&self, start: Option<i64>, end: Option<i64>, step: i64) -> Result<Self, String> {
        let mut items = self.items()?;
        let len = items.len() as i64;
        let bound = |it: i64| if it < 0 { it + len } else { it }.clamp(0, len) as usize;
        match (start, end, step) {
            (None, None, -1) => items.reverse(),
            (_, _, 1..) => {
                let (start, end) = (bound(start.unwrap_or(0)), bound(end.unwrap_or(len)));
                items = items.into_iter().take(end).skip(start).step_by(step as usize).collect();
            }
            _ => return Err("a slice that goes backwards cannot be evaluated".into()),
        }
        Ok(match self {
            Self::Text(_) => {
                Self::text(items.iter().map(Self::show).collect::<Result<String, _>>()?)
            }
            Self::Tuple(_) => Self::tuple(items),
            _ => Self::list(items),
        })
    }
}
