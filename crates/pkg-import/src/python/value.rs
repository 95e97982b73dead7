//! Python's values, and how Starlark spells those that it has too.

use super::{Class, Function, MAX_ITEMS, Scope};
use crate::sources::Fault;
use hone_pkg::Version;
use std::cell::RefCell;
use std::cmp::Ordering;
use std::rc::Rc;

#[derive(Clone)]
pub enum Value<'a> {
    None,
    Bool(bool),
    Int(i64),
    Text(Rc<str>),
    /// Also a set, in the order of its items.
    List(Rc<RefCell<Vec<Self>>>),
    Tuple(Rc<[Self]>),
    Dict(Rc<RefCell<Vec<(Self, Self)>>>),
    Version(Rc<Version>),
    Function(Rc<Function<'a>>),
    Class(Rc<Class<'a>>),
    Module(Rc<Scope<'a>>),
    /// A name of Python's or Spack's, with its module, such as `os.path.join`.
    Builtin(Rc<str>),
    /// An object, and a method that is bound to it.
    Bound(Rc<(Self, Self)>),
    /// What `conditional` returns: values, and their conditions.
    Conditional(Rc<(Vec<Self>, Vec<String>)>),
    Groups(Rc<Groups<'a>>),
    /// What `patch` returns: its index among the directives.
    Patch(usize),
    /// The value of a name whose assignment failed. It is an error only if it is used.
    Unknown(Rc<Fault>),
}

/// What `disjoint_sets` and its like return.
#[derive(Clone)]
pub struct Groups<'a> {
    pub sets: Vec<Vec<Value<'a>>>,
    pub default: Value<'a>,
    pub non_features: Vec<Value<'a>>,
}

#[derive(Default)]
pub struct Arguments<'a> {
    pub positional: Vec<Value<'a>>,
    pub named: Vec<(String, Value<'a>)>,
}

impl<'a> Arguments<'a> {
    pub fn of(positional: Vec<Value<'a>>) -> Self {
        Self { positional, named: Vec::new() }
    }

    pub fn take(&mut self, name: &str) -> Option<Value<'a>> {
        let index = self.named.iter().position(|it| it.0 == name)?;
        Some(self.named.remove(index).1)
    }
}

/// A string as Starlark spells it.
pub fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        _ if c.is_control() => format!("\\u{:04x}", c as u32),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// A tuple as Starlark spells it, from the spellings of its items.
pub fn tuple(items: &[String]) -> String {
    format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
}

impl<'a> Value<'a> {
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::Text(text.as_ref().into())
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(Rc::new(RefCell::new(items.into_iter().collect())))
    }

    pub fn tuple(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Tuple(items.into_iter().collect())
    }

    pub fn dict(pairs: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let entries = Rc::<RefCell<Vec<_>>>::default();
        pairs.into_iter().for_each(|(key, value)| insert(&entries, key, value));
        Self::Dict(entries)
    }

    pub fn set(items: Vec<Self>) -> Self {
        let is_first = |at: &usize| !items[..*at].iter().any(|it| it.equals(&items[*at]));
        Self::list((0..items.len()).filter(is_first).map(|at| items[at].clone()))
    }

    pub fn builtin(name: &str) -> Self {
        let name = name.strip_prefix("spack.package.").unwrap_or(name);
        match name {
            "sys.platform" | "host_platform().name" => Self::text("linux"),
            "sys.byteorder" => Self::text("little"),
            "os.pathsep" => Self::text(":"),
            "os.sep" => Self::text("/"),
            _ => Self::Builtin(name.into()),
        }
    }

    pub fn kind(&self) -> String {
        match self {
            Self::None => "None",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Tuple(_) => "a tuple",
            Self::Dict(_) => "a dict",
            Self::Version(_) => "a version",
            Self::Function(_) | Self::Bound(_) => "a function",
            Self::Class(_) => "a class",
            Self::Module(_) => "a module",
            Self::Builtin(name) => return format!("`{name}`"),
            _ => "an object of Spack's",
        }
        .into()
    }

    pub fn is_true(&self) -> Result<bool, String> {
        Ok(match self {
            Self::None => false,
            Self::Bool(value) => *value,
            Self::Int(value) => *value != 0,
            Self::Text(text) => !text.is_empty(),
            Self::List(_) | Self::Tuple(_) | Self::Dict(_) => !self.items()?.is_empty(),
            Self::Builtin(name) => return Err(format!("the value of `{name}` is not known")),
            _ => true,
        })
    }

    /// The items that iterating over the value yields.
    pub fn items(&self) -> Result<Vec<Self>, String> {
        Ok(match self {
            Self::List(items) => items.borrow().clone(),
            Self::Tuple(items) => items.to_vec(),
            Self::Dict(entries) => entries.borrow().iter().map(|it| it.0.clone()).collect(),
            Self::Text(text) => text.chars().map(|it| Self::text(it.to_string())).collect(),
            Self::Groups(groups) => groups.sets.concat(),
            Self::Conditional(it) => {
                it.0.iter()
                    .map(|value| Self::Conditional(Rc::new((vec![value.clone()], it.1.clone()))))
                    .collect()
            }
            _ => return Err(format!("{} has no items", self.kind())),
        })
    }

    /// Python's `str`, for the values of which that is plain.
    pub fn show(&self) -> Result<String, String> {
        Ok(match self {
            Self::None => "None".into(),
            Self::Bool(value) => if *value { "True" } else { "False" }.into(),
            Self::Int(value) => value.to_string(),
            Self::Text(text) => text.to_string(),
            Self::Version(version) => version.to_string(),
            Self::List(_) | Self::Tuple(_) => match self.literal()? {
                text if text.contains(['\'', '\\']) => {
                    return Err("its quoting is not known".into());
                }
                text => text.replace('"', "'"),
            },
            _ => return Err(format!("{} cannot be made a string", self.kind())),
        })
    }

    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, Self::None) => true,
            (Self::Builtin(one), Self::Builtin(other)) => one == other,
            (Self::Class(one), Self::Class(other)) => Rc::ptr_eq(one, other),
            (Self::Dict(one), Self::Dict(other)) => {
                let (one, other) = (one.borrow(), other.borrow());
                let is_shared = |it: &(Self, Self)| {
                    other
                        .iter()
                        .any(|(k, v)| k.equals(&it.0) && v.compare(&it.1) == Some(Ordering::Equal))
                };
                one.len() == other.len() && one.iter().all(is_shared)
            }
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }

    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        self.compare_within(other, &mut { MAX_ITEMS })
    }

    /// A list may contain itself, so there is a budget.
    fn compare_within(&self, other: &Self, budget: &mut usize) -> Option<Ordering> {
        *budget = budget.checked_sub(1)?;
        match (self, other) {
            (Self::None, Self::None) => Some(Ordering::Equal),
            (Self::Bool(one), Self::Bool(other)) => Some(one.cmp(other)),
            (Self::Int(one), Self::Int(other)) => Some(one.cmp(other)),
            (Self::Text(one), Self::Text(other)) => Some(one.cmp(other)),
            (Self::Version(one), Self::Version(other)) => Some(one.cmp(other)),
            (Self::List(_), Self::List(_)) | (Self::Tuple(_), Self::Tuple(_)) => {
                let (one, other) = (self.items().ok()?, other.items().ok()?);
                let mut orders =
                    one.iter().zip(&other).map(|(one, other)| one.compare_within(other, budget));
                orders
                    .find(|it| *it != Some(Ordering::Equal))
                    .unwrap_or(Some(one.len().cmp(&other.len())))
            }
            _ => None,
        }
    }

    pub fn is_too_long(&self) -> bool {
        match self {
            Self::Text(text) => text.len() > MAX_ITEMS,
            Self::List(items) => items.borrow().len() > MAX_ITEMS,
            Self::Tuple(items) => items.len() > MAX_ITEMS,
            _ => false,
        }
    }

    pub fn literal(&self) -> Result<String, String> {
        self.literal_within(&mut { MAX_ITEMS })
    }

    fn literal_within(&self, budget: &mut usize) -> Result<String, String> {
        *budget = budget.checked_sub(1).ok_or("the value is too large")?;
        let mut all = |items: &[Self]| {
            items.iter().map(|it| it.literal_within(budget)).collect::<Result<Vec<_>, _>>()
        };
        Ok(match self {
            Self::None | Self::Bool(_) | Self::Int(_) => self.show()?,
            Self::Text(text) => quote(text),
            Self::Version(version) => format!("Version({})", quote(version.as_str())),
            Self::List(items) => format!("[{}]", all(&items.borrow())?.join(", ")),
            Self::Tuple(items) => tuple(&all(items)?),
            Self::Dict(entries) => {
                let entries = entries.borrow();
                let entries = entries
                    .iter()
                    .map(|(key, value)| Ok(all(&[key.clone(), value.clone()])?.join(": ")));
                format!("{{{}}}", entries.collect::<Result<Vec<_>, String>>()?.join(", "))
            }
            Self::Unknown(fault) => return Err(fault.reason.clone()),
            _ => return Err(format!("Starlark has nothing for {}", self.kind())),
        })
    }
}

pub fn insert<'a>(
    entries: &RefCell<Vec<(Value<'a>, Value<'a>)>>,
    key: Value<'a>,
    value: Value<'a>,
) {
    let index = entries.borrow().iter().position(|it| it.0.equals(&key));
    match index {
        Some(index) => entries.borrow_mut()[index].1 = value,
        None => entries.borrow_mut().push((key, value)),
    }
}
