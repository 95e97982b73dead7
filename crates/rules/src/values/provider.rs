//! Providers: the typed records in which a target tells its users what it has.

use super::{Datum, Fields};
use anyhow::{Context, Result, bail, ensure};
use hone_starlark::unknown;
use starlark::environment::GlobalsBuilder;
use starlark::eval::{Arguments, Evaluator};
use starlark::starlark_module;
use starlark::typing::Ty;
use starlark::values::dict::DictRef;
use starlark::values::list::ListRef;
use starlark::values::type_repr::StarlarkTypeRepr;
use starlark::values::typing::TypeCompiled;
use starlark::values::{FrozenValue, Heap, StarlarkValue, Value, starlark_value};
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

/// The providers that hone itself reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Builtin {
    Default,
    Run,
    Test,
    Step,
}

#[derive(Default)]
pub struct FieldType {
    expected: Option<TypeCompiled<FrozenValue>>,
    /// `None` if it must be given.
    pub default: Option<Datum>,
    pub doc: String,
}

pub struct ProviderType {
    name: OnceLock<String>,
    pub doc: String,
    pub fields: Vec<(Arc<str>, Field)>,
}

pub struct Record {
    pub provider: Provider,
    pub fields: Fields,
}

handle!(Field(FieldType));
handle!(Provider(ProviderType));
handle!(Instance(Record));

static BUILTINS: LazyLock<[Provider; 4]> = LazyLock::new(|| {
    let (none, empty) = (|| Some(Datum::None), || Some(Datum::strings([""; 0])));
    let command = || {
        vec![
            ("args", None, "The command, as `cmd_args` takes it."),
            ("env", none(), "A dict of variables to set."),
            ("cwd", none(), "The directory to run it in."),
            ("obstacle", none(), "Why this machine cannot run it, if it cannot."),
        ]
    };
    let outputs = vec![
        ("default_output", none(), "Short for `default_outputs` of one artifact."),
        (
            "default_outputs",
            empty(),
            "What the target stands for in a list of sources or a command.",
        ),
        ("other_outputs", empty(), "What else is built with it."),
    ];
    let test = vec![
        ("timeout", Some(Datum::Int(300)), "In seconds; 0 for none."),
        ("labels", empty(), "Further names by which `hone test` chooses it."),
        ("should_fail", Some(Datum::Bool(false)), "It passes by failing."),
    ];
    let step = vec![("commands", empty(), "The `RunInfo`s to run, in order.")];
    [
        ("DefaultInfo", "What building a target makes.", outputs),
        (
            "RunInfo",
            "How to run a target: for `hone run`, and as a tool of other rules.",
            command(),
        ),
        (
            "TestInfo",
            "Makes a target a test. It runs in its build file's directory unless `cwd` is set.",
            [command(), test].concat(),
        ),
        (
            "StepInfo",
            "Makes a target a step, which `hone build` and `hone run` carry out when it is named.",
            step,
        ),
    ]
    .map(|(name, doc, fields)| {
        let field = |(name, default, doc): (&str, _, &str)| {
            (name.into(), Field(Arc::new(FieldType { expected: None, default, doc: doc.into() })))
        };
        let fields = fields.into_iter().map(field).collect();
        Provider(Arc::new(ProviderType { name: name.to_owned().into(), doc: doc.into(), fields }))
    })
});

impl Builtin {
    pub fn provider(self) -> &'static Provider {
        &BUILTINS[self as usize]
    }

    pub fn all() -> &'static [Provider] {
        &*BUILTINS
    }
}

impl Provider {
    pub fn name(&self) -> &str {
        self.name.get().map_or("a provider", String::as_str)
    }

    fn instantiate<'v>(&self, given: &[(&str, Value<'v>)]) -> Result<Instance> {
        let (names, provider) = (self.fields.iter().map(|field| &*field.0), self.name());
        if let Some((name, _)) = given.iter().find(|it| !names.clone().any(|name| name == it.0)) {
            bail!("{provider}: {}", unknown("field", name, names));
        }
        let mut fields = Vec::new();
        for (name, field) in &self.fields {
            let datum = match given.iter().find(|it| it.0 == &**name) {
                Some(&(_, value)) => {
                    if let Some(expected) = field.expected.filter(|it| !it.matches(value)) {
                        let kind = Datum::of(value)?.kind();
                        bail!("`{name}` of {provider} must be {expected}, not {kind}");
                    }
                    Datum::of(value).with_context(|| format!("in `{name}` of {provider}"))?
                }
                None => {
                    field.default.clone().with_context(|| format!("{provider} needs `{name}`"))?
                }
            };
            fields.push((name.clone(), datum));
        }
        if self == Builtin::Default.provider() {
            let one = Some(&fields[0].1).filter(|it| !matches!(it, Datum::None));
            let many = fields[1].1.as_list().context("`default_outputs` must be a list")?;
            let all: Arc<[_]> = one.into_iter().chain(many).cloned().collect();
            let are_artifacts = all.iter().all(|it| matches!(it, Datum::Artifact(_)));
            ensure!(are_artifacts, "the default outputs must be artifacts");
            fields[1].1 = Datum::List(all);
        }
        Ok(Instance(Arc::new(Record { provider: self.clone(), fields: Fields::new(fields) })))
    }
}

impl PartialEq for Provider {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[starlark_value(type = "Provider")]
impl<'v> StarlarkValue<'v> for Provider {
    fn invoke(
        &self,
        _: Value<'v>,
        arguments: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        arguments.no_positional_args(eval.heap())?;
        let given: Vec<_> =
            arguments.names_map()?.into_iter().map(|it| (it.0.as_str(), it.1)).collect();
        Ok(eval.heap().alloc(self.instantiate(&given)?))
    }

    fn export_as(&self, name: &str, _: &mut Evaluator<'v, '_, '_>) -> starlark::Result<()> {
        self.name.get_or_init(|| name.to_owned());
        Ok(())
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        Ok(Self::from_value(other) == Some(self))
    }

    /// As an annotation, it takes the instance of any provider.
    fn eval_type(&self) -> Option<Ty> {
        Some(Instance::starlark_type_repr())
    }
}

impl Instance {
    pub fn is(&self, builtin: Builtin) -> bool {
        self.provider == *builtin.provider()
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> =
            self.fields.iter().map(|it| format!("{} = {}", it.0, it.1.repr())).collect();
        write!(f, "{}({})", self.provider, fields.join(", "))
    }
}

#[starlark_value(type = "Provider instance")]
impl<'v> StarlarkValue<'v> for Instance {
    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        Some(self.fields.get(name)?.to_value(heap))
    }

    fn dir_attr(&self) -> Vec<String> {
        self.fields.names()
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.expected.iter().try_for_each(|expected| write!(f, "{expected}"))
    }
}

#[starlark_value(type = "ProviderField")]
impl<'v> StarlarkValue<'v> for Field {}

fn typed<'v>(
    expected: Value<'v>,
    default: Option<Value<'v>>,
    doc: &str,
    eval: &Evaluator<'v, '_, '_>,
) -> Result<Field> {
    let expected = TypeCompiled::new(expected, eval.heap())?;
    ensure!(
        default.is_none_or(|it| expected.matches(it)),
        "the default is not of the type {expected}"
    );
    let (expected, default) =
        (Some(expected.to_frozen(eval.frozen_heap())), default.map(Datum::of).transpose()?);
    Ok(Field(Arc::new(FieldType { expected, default, doc: doc.into() })))
}

#[starlark_module]
#[starlark_types(Instance as Provider)]
pub fn provider_functions(builder: &mut GlobalsBuilder) {
    /// A type of provider. Calling it with named fields makes one, which holds copies of them: a record
    /// becomes a struct. `target[MyInfo]` finds it in a target.
    ///
    /// # Arguments
    /// * `fields`: A list of names, which default to `None`; or a dict from names to types or `provider_field`s.
    fn provider<'v>(
        fields: Value<'v>,
        #[starlark(require = named, default = "")] doc: &str,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Provider> {
        let listed: Vec<_> = match (ListRef::from_value(fields), DictRef::from_value(fields)) {
            (Some(names), _) => names.iter().map(|name| (name, None)).collect(),
            (_, Some(fields)) => fields.iter().map(|(name, field)| (name, Some(field))).collect(),
            _ => bail!("`fields` must be a list or a dict"),
        };
        let field = |(name, given): (Value<'v>, Option<Value<'v>>)| {
            let field = match given {
                None => Field(Arc::new(FieldType {
                    default: Some(Datum::None),
                    ..FieldType::default()
                })),
                Some(given) if let Some(field) = Field::from_value(given) => field.clone(),
                Some(given) => typed(given, None, "", eval)?,
            };
            Ok((name.unpack_str().context("the name of a field must be a string")?.into(), field))
        };
        let fields = listed.into_iter().map(field).collect::<Result<_>>()?;
        Ok(Provider(Arc::new(ProviderType { name: OnceLock::new(), doc: doc.into(), fields })))
    }

    /// A field of a provider, with its type. Without a default it must be given.
    fn provider_field<'v>(
        #[starlark(require = pos)] expected: Value<'v>,
        #[starlark(require = named)] default: Option<Value<'v>>,
        #[starlark(require = named, default = "")] doc: &str,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Field> {
        typed(expected, default, doc, eval)
    }
}
