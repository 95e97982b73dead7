//! An immutable copy of a Starlark value, which outlives the file that made it.

use super::arguments::Arguments;
use super::artifact::{Artifact, OutputArtifact};
use super::command_arguments::CommandArguments;
use super::provider::Instance;
use super::target::Target;
use super::transitive_set::TransitiveSet;
use anyhow::{Context, Result, bail, ensure};
use starlark::values::dict::{AllocDict, DictRef};
use starlark::values::float::StarlarkFloat;
use starlark::values::list::{AllocList, ListRef};
use starlark::values::record::Record;
use starlark::values::structs::{AllocStruct, StructRef};
use starlark::values::tuple::{AllocTuple, TupleRef};
use starlark::values::{FrozenValue, Heap, UnpackValue, Value, ValueLike};
use std::sync::Arc;

const MAX_DEPTH: usize = 100;

#[derive(Clone)]
pub enum Datum {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    List(Arc<[Datum]>),
    Tuple(Arc<[Datum]>),
    Dict(Arc<[(Datum, Datum)]>),
    Struct(Fields),
    Artifact(Artifact),
    Output(Artifact),
    Target(Target),
    Arguments(Arc<Arguments>),
    Set(TransitiveSet),
    Instance(Instance),
    /// Anything else from a file that has ended, such as a function.
    Frozen(FrozenValue),
}

#[derive(Clone, Default)]
pub struct Fields(Arc<[(Arc<str>, Datum)]>);

impl Datum {
    pub fn of(value: Value<'_>) -> Result<Self> {
        Self::at_depth(value, 0)
    }

    pub fn or_none(value: Option<Value<'_>>) -> Result<Self> {
        value.map_or(Ok(Self::None), Self::of)
    }

    fn at_depth(value: Value<'_>, depth: usize) -> Result<Self> {
        ensure!(
            depth < MAX_DEPTH,
            "a value may be nested at most {MAX_DEPTH} deep, and cannot contain itself"
        );
        let inner = |value| Self::at_depth(value, depth + 1);
        let field = |(name, value): (&str, _)| anyhow::Ok((Arc::from(name), inner(value)?));
        Ok(match () {
            _ if let Some(text) = value.unpack_str() => text.into(),
            _ if value.is_none() => Self::None,
            _ if let Some(it) = value.unpack_bool() => Self::Bool(it),
            _ if let Some(it) = Artifact::from_value(value) => Self::Artifact(it.clone()),
            _ if let Some(it) = CommandArguments::from_value(value) => {
                Self::Arguments(it.snapshot())
            }
            _ if let Some(it) = OutputArtifact::from_value(value) => {
                Self::Output(Artifact::clone(it))
            }
            _ if let Some(it) = ListRef::from_value(value) => {
                Self::List(it.iter().map(inner).collect::<Result<_>>()?)
            }
            _ if let Some(it) = TupleRef::from_value(value) => {
                Self::Tuple(it.iter().map(inner).collect::<Result<_>>()?)
            }
            _ if let Some(it) = DictRef::from_value(value) => Self::Dict(
                it.iter()
                    .map(|(key, value)| Ok((inner(key)?, inner(value)?)))
                    .collect::<Result<_>>()?,
            ),
            _ if let Some(it) = StructRef::from_value(value) => Self::Struct(Fields(
                it.iter().map(|it| field((it.0.as_str(), it.1))).collect::<Result<_>>()?,
            )),
            _ if let Some(it) = Target::from_value(value) => Self::Target(it.clone()),
            _ if let Some(it) = TransitiveSet::from_value(value) => Self::Set(it.clone()),
            _ if let Some(it) = Instance::from_value(value) => Self::Instance(it.clone()),
            _ if value.get_type() == "int" => {
                let number = i64::unpack_value(value).ok().flatten();
                Self::Int(number.context("an integer must fit in 64 bits")?)
            }
            _ if let Some(it) = value.downcast_ref::<StarlarkFloat>() => Self::Float(it.0),
            _ if let Some(it) = Record::from_value(value) => {
                Self::Struct(Fields(it.iter().map(field).collect::<Result<_>>()?))
            }
            _ if let Some(frozen) = value.unpack_frozen() => Self::Frozen(frozen),
            _ => bail!(
                "a value of type {} cannot be kept here, unless it comes from a loaded file",
                value.get_type()
            ),
        })
    }

    pub fn to_value<'v>(&self, heap: Heap<'v>) -> Value<'v> {
        let inner = |datum: &Self| datum.to_value(heap);
        match self {
            Self::None => Value::new_none(),
            Self::Bool(it) => Value::new_bool(*it),
            Self::Int(it) => heap.alloc(*it),
            Self::Float(it) => heap.alloc(*it),
            Self::Text(it) => heap.alloc(&**it),
            Self::List(items) => heap.alloc(AllocList(items.iter().map(inner))),
            Self::Tuple(items) => heap.alloc(AllocTuple(items.iter().map(inner))),
            Self::Dict(items) => {
                heap.alloc(AllocDict(items.iter().map(|it| (inner(&it.0), inner(&it.1)))))
            }
            Self::Struct(fields) => {
                heap.alloc(AllocStruct(fields.iter().map(|it| (&*it.0, inner(&it.1)))))
            }
            Self::Artifact(it) => heap.alloc(it.clone()),
            Self::Output(it) => heap.alloc(OutputArtifact::new(it.clone())),
            Self::Target(it) => heap.alloc(it.clone()),
            Self::Arguments(it) => heap.alloc(CommandArguments::new(it.clone())),
            Self::Set(it) => heap.alloc(it.clone()),
            Self::Instance(it) => heap.alloc(it.clone()),
            Self::Frozen(it) => it.to_value(),
        }
    }

    pub fn structure<const N: usize>(fields: [(&str, Datum); N]) -> Self {
        Self::Struct(Fields(fields.into_iter().map(|(name, value)| (name.into(), value)).collect()))
    }

    pub fn strings(items: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::List(items.into_iter().map(|item| item.as_ref().into()).collect())
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Datum]> {
        if let Self::List(items) | Self::Tuple(items) = self { Some(items) } else { None }
    }

    /// As Starlark would write it.
    pub fn repr(&self) -> String {
        Heap::temp(|heap| self.to_value(heap).to_repr())
    }

    /// For a message about a value that is not what was expected.
    pub fn kind(&self) -> String {
        match self {
            Self::None => "None".into(),
            Self::Text(text) if text.len() < 80 => format!("the string {}", self.repr()),
            Self::Bool(_) | Self::Int(_) | Self::Float(_) | Self::Target(_) | Self::Artifact(_) => {
                self.repr()
            }
            _ => format!("a value of type {}", Heap::temp(|heap| self.to_value(heap).get_type())),
        }
    }
}

impl From<&str> for Datum {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Datum {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl Fields {
    pub fn new(fields: Vec<(Arc<str>, Datum)>) -> Self {
        Self(fields.into())
    }

    pub fn of<'v>(named: impl IntoIterator<Item = (impl AsRef<str>, Value<'v>)>) -> Result<Self> {
        let field = |(name, value): (_, _)| {
            let name: &str = AsRef::as_ref(&name);
            Ok((name.into(), Datum::of(value).with_context(|| format!("in `{name}`"))?))
        };
        named.into_iter().map(field).collect::<Result<_>>().map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&Datum> {
        self.0.iter().find(|field| &*field.0 == name).map(|field| &field.1)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|field| field.0.to_string()).collect()
    }
}

impl std::ops::Deref for Fields {
    type Target = [(Arc<str>, Datum)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
