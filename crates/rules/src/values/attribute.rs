//! The types of a rule's attributes, and what each makes of an argument.

use super::arguments::Arguments;
use super::provider::{Builtin, Provider};
use super::{Artifact, Datum, Target};
use crate::evaluation::Evaluation;
use crate::place::Place;
use anyhow::{Result, anyhow, ensure};
use starlark::environment::GlobalsBuilder;
use starlark::starlark_module;
use starlark::values::list_or_tuple::UnpackListOrTuple;
use starlark::values::tuple::UnpackTuple;
use starlark::values::{StarlarkValue, Value, starlark_value};
use std::fmt;
use std::sync::Arc;

enum Type {
    Any,
    Bool,
    Int,
    Text,
    Choice(Vec<String>),
    Source { allows_directory: bool },
    Directory,
    Argument,
    Dependency { providers: Vec<Provider>, is_tool: bool },
    List(Attribute),
    Dict(Attribute, Attribute),
    Optional(Attribute),
    OneOf(Vec<Attribute>),
}

pub struct Specification {
    kind: Type,
    /// `None` if it must be given.
    pub default: Option<Datum>,
    pub doc: String,
}

handle!(Attribute(Specification));

pub enum Mismatch {
    /// The value, or this part of it, is of the wrong type.
    Type(Datum),
    /// The type is right, but the value is invalid.
    Value(anyhow::Error),
    /// Declaring a target for the host has failed.
    Failed(starlark::Error),
}

impl From<anyhow::Error> for Mismatch {
    fn from(error: anyhow::Error) -> Self {
        Self::Value(error)
    }
}

pub struct Coercion<'a> {
    pub evaluation: &'a Evaluation,
    pub place: &'a Place,
    /// Maps a target to the one to use, which is its host build if a tool is wanted in a cross build.
    pub choose: &'a mut dyn FnMut(&Target, bool) -> starlark::Result<Target>,
}

impl Coercion<'_> {
    pub fn coerce(&mut self, attribute: &Attribute, given: &Datum) -> Result<Datum, Mismatch> {
        Ok(match (&attribute.kind, given) {
            (Type::Any, _) | (Type::Bool, Datum::Bool(_)) | (Type::Int, Datum::Int(_)) => {
                given.clone()
            }
            (Type::Text, Datum::Text(_)) | (Type::Optional(_), Datum::None) => given.clone(),
            (Type::Choice(choices), Datum::Text(text))
                if choices.iter().any(|it| *it == **text) =>
            {
                given.clone()
            }
            (Type::Source { .. } | Type::Directory, _) => {
                only(given, self.files(attribute, given)?)?
            }
            (Type::Argument, Datum::Target(target)) => {
                Datum::Arguments(Arguments::of(&Datum::Target(self.target(target, false)?))?)
            }
            (Type::Argument, _)
                if let (Ok(it), false) = (Arguments::of(given), matches!(given, Datum::None)) =>
            {
                Datum::Arguments(it)
            }
            (Type::Dependency { providers, is_tool }, Datum::Target(target)) => {
                if let Some(missing) = providers.iter().find(|it| target.provider(it).is_none()) {
                    return Err(anyhow!("{target} has no {missing}").into());
                }
                Datum::Target(self.target(target, *is_tool)?)
            }
            (Type::List(inner), Datum::List(items) | Datum::Tuple(items)) => {
                let mut all = Vec::with_capacity(items.len());
                for item in items.iter() {
                    match inner.kind {
                        Type::Source { .. } => all.extend(self.files(inner, item)?),
                        _ => all.push(self.coerce(inner, item)?),
                    }
                }
                Datum::List(all.into())
            }
            (Type::Dict(key, value), Datum::Dict(items)) => {
                let items = items
                    .iter()
                    .map(|it| Ok((self.coerce(key, &it.0)?, self.coerce(value, &it.1)?)));
                Datum::Dict(items.collect::<Result<_, Mismatch>>()?)
            }
            (Type::Optional(inner), _) => self.coerce(inner, given)?,
            (Type::OneOf(choices), _) => {
                let mut mismatch = Mismatch::Type(given.clone());
                for choice in choices {
                    match (self.coerce(choice, given), &mismatch) {
                        (Ok(datum), _) => return Ok(datum),
                        (Err(failed @ Mismatch::Failed(_)), _) => return Err(failed),
                        (Err(value @ Mismatch::Value(_)), Mismatch::Type(_)) => mismatch = value,
                        _ => {}
                    }
                }
                return Err(mismatch);
            }
            _ => return Err(Mismatch::Type(given.clone())),
        })
    }

    fn target(&mut self, target: &Target, is_tool: bool) -> Result<Target, Mismatch> {
        (self.choose)(target, is_tool).map_err(Mismatch::Failed)
    }

    fn files(&mut self, attribute: &Attribute, given: &Datum) -> Result<Vec<Datum>, Mismatch> {
        let files = match given {
            Datum::Text(name) => vec![Artifact::source(self.evaluation, self.place, name)?],
            Datum::Artifact(artifact) => vec![artifact.clone()],
            Datum::Target(target) => self.target(target, false)?.outputs(),
            _ => return Err(Mismatch::Type(given.clone())),
        };
        let check = |file: Artifact| {
            let (is_wrong, what) = match attribute.kind {
                Type::Source { allows_directory } => {
                    (file.is_directory && !allows_directory, "a directory, not a file")
                }
                _ => (!file.is_directory, "a file, not a directory"),
            };
            if is_wrong {
                Err(anyhow!("'{}' is {what}", file.short_path()).into())
            } else {
                Ok(Datum::Artifact(file))
            }
        };
        files.into_iter().map(check).collect()
    }
}

fn only(given: &Datum, mut files: Vec<Datum>) -> Result<Datum> {
    let count = files.len();
    ensure!(count == 1, "{} has {count} outputs; choose one from its `.outputs`", given.repr());
    Ok(files.remove(0))
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let either = |items: Vec<String>| items.join(" | ");
        f.write_str(&match &self.kind {
            Type::Any => "any".into(),
            Type::Bool => "bool".into(),
            Type::Int => "int".into(),
            Type::Text => "str".into(),
            Type::Choice(choices) => either(choices.iter().map(|it| format!("{it:?}")).collect()),
            Type::Source { .. } => "source".into(),
            Type::Directory => "directory".into(),
            Type::Argument => "argument".into(),
            Type::Dependency { is_tool: true, .. } => "tool".into(),
            Type::Dependency { providers, .. } => {
                let names = Vec::from_iter(providers.iter().map(Provider::name)).join(", ");
                if names.is_empty() { "target".into() } else { format!("target[{names}]") }
            }
            Type::List(inner) => format!("list[{inner}]"),
            Type::Dict(key, value) => format!("dict[{key}, {value}]"),
            Type::Optional(inner) => format!("{inner} | None"),
            Type::OneOf(choices) => either(choices.iter().map(Self::to_string).collect()),
        })
    }
}

#[starlark_value(type = "Attribute")]
impl<'v> StarlarkValue<'v> for Attribute {}

fn attribute(kind: Type, default: Option<Value<'_>>, doc: Option<String>) -> Result<Attribute> {
    let default = default.map(Datum::of).transpose()?;
    Ok(Attribute(Arc::new(Specification { kind, default, doc: doc.unwrap_or_default() })))
}

/// The types of a rule's attributes. Each also takes `default` and `doc`; one with no default must be given.
#[starlark_module]
pub fn attribute_types(builder: &mut GlobalsBuilder) {
    /// Any value, as it is.
    fn any<'v>(default: Option<Value<'v>>, doc: Option<String>) -> anyhow::Result<Attribute> {
        attribute(Type::Any, default, doc)
    }

    /// `True` or `False`.
    fn bool<'v>(default: Option<Value<'v>>, doc: Option<String>) -> anyhow::Result<Attribute> {
        attribute(Type::Bool, default, doc)
    }

    /// An integer.
    fn int<'v>(default: Option<Value<'v>>, doc: Option<String>) -> anyhow::Result<Attribute> {
        attribute(Type::Int, default, doc)
    }

    /// A string.
    fn string<'v>(default: Option<Value<'v>>, doc: Option<String>) -> anyhow::Result<Attribute> {
        attribute(Type::Text, default, doc)
    }

    /// One of these strings.
    fn r#enum<'v>(
        choices: UnpackListOrTuple<String>,
        default: Option<Value<'v>>,
        doc: Option<String>,
    ) -> anyhow::Result<Attribute> {
        ensure!(!choices.items.is_empty(), "there must be a choice");
        attribute(Type::Choice(choices.items), default, doc)
    }

    /// A path, an artifact or a target with one output; the rule gets an `Artifact`. In a list, a target gives all its outputs.
    fn source<'v>(
        #[starlark(require = named)] default: Option<Value<'v>>,
        #[starlark(require = named)] doc: Option<String>,
        #[starlark(require = named, default = false)] allow_directory: bool,
    ) -> anyhow::Result<Attribute> {
        attribute(Type::Source { allows_directory: allow_directory }, default, doc)
    }

    /// As `source`, for a directory.
    fn directory<'v>(default: Option<Value<'v>>, doc: Option<String>) -> anyhow::Result<Attribute> {
        attribute(Type::Directory, default, doc)
    }

    /// Anything that `cmd_args` takes; the rule gets a `cmd_args`.
    fn arg<'v>(default: Option<Value<'v>>, doc: Option<String>) -> anyhow::Result<Attribute> {
        attribute(Type::Argument, default, doc)
    }

    /// A target with these providers.
    fn dep<'v>(
        providers: Option<UnpackListOrTuple<&Provider>>,
        default: Option<Value<'v>>,
        doc: Option<String>,
    ) -> anyhow::Result<Attribute> {
        let providers = providers.into_iter().flatten().cloned().collect();
        attribute(Type::Dependency { providers, is_tool: false }, default, doc)
    }

    /// A target that actions run, so it needs a `RunInfo` unless other providers are named. In a cross build
    /// the rule gets a twin of it, built with its dependencies for the host.
    fn exec_dep<'v>(
        providers: Option<UnpackListOrTuple<&Provider>>,
        default: Option<Value<'v>>,
        doc: Option<String>,
    ) -> anyhow::Result<Attribute> {
        let providers = providers.map_or(vec![Builtin::Run.provider()], |it| it.items);
        let providers = providers.into_iter().cloned().collect();
        attribute(Type::Dependency { providers, is_tool: true }, default, doc)
    }

    /// A list or a tuple.
    fn list<'v>(
        inner: &Attribute,
        default: Option<Value<'v>>,
        doc: Option<String>,
    ) -> anyhow::Result<Attribute> {
        attribute(Type::List(inner.clone()), default, doc)
    }

    /// A dict.
    fn dict<'v>(
        key: &Attribute,
        value: &Attribute,
        default: Option<Value<'v>>,
        doc: Option<String>,
    ) -> anyhow::Result<Attribute> {
        attribute(Type::Dict(key.clone(), value.clone()), default, doc)
    }

    /// `inner` or `None`, which is its default.
    fn option<'v>(
        inner: &Attribute,
        default: Option<Value<'v>>,
        doc: Option<String>,
    ) -> anyhow::Result<Attribute> {
        attribute(Type::Optional(inner.clone()), default.or(Some(Value::new_none())), doc)
    }

    /// The first of these that fits.
    fn one_of<'v>(
        #[starlark(args)] choices: UnpackTuple<&Attribute>,
        default: Option<Value<'v>>,
        doc: Option<String>,
    ) -> anyhow::Result<Attribute> {
        attribute(Type::OneOf(choices.into_iter().cloned().collect()), default, doc)
    }
}
