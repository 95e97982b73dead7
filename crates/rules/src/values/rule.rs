//! Rules, and what calling one does: it checks the attributes and runs the implementation at once.

use super::attribute::{Attribute, Coercion, Mismatch};
use super::context::Analysis;
use super::provider::Instance;
use super::target::Declared;
use super::{Actions, Artifact, ArtifactContent, Context, Datum, Fields, Target};
use crate::evaluation::{Evaluation, KeptFunction, Scope, caller};
use crate::place::Place;
use anyhow::{Context as _, Result, anyhow, bail, ensure};
use hone_starlark::{file_and_line, unknown};
use starlark::codemap::FileSpan;
use starlark::collections::SmallMap;
use starlark::environment::GlobalsBuilder;
use starlark::eval::{Arguments, Evaluator};
use starlark::starlark_module;
use starlark::values::typing::StarlarkCallable;
use starlark::values::{StarlarkValue, Value, starlark_value};
use std::fmt;
use std::sync::{Arc, OnceLock};

/// The arguments that every rule takes.
const COMMON: [&str; 3] = ["name", "default", "host"];
const MAX_NAME_BYTES: usize = 200;

pub struct Definition {
    name: OnceLock<String>,
    implementation: KeptFunction,
    pub doc: String,
    pub attributes: Vec<(Arc<str>, Attribute)>,
}

handle!(Rule(Definition));

/// A call of a rule.
struct Request {
    given: Fields,
    place: Place,
    settings: Fields,
    caller: Option<FileSpan>,
    for_host: bool,
}

impl Rule {
    pub fn name(&self) -> &str {
        self.name.get().map_or("rule", |name| name.trim_start_matches('_'))
    }

    fn request<'v>(
        &self,
        arguments: &Arguments<'v, '_>,
        eval: &Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Request> {
        let scope = Scope::of(eval)?;
        scope.refuse_in_rule("declare a target; call rules from an ordinary function")?;
        let positional: Vec<_> =
            arguments.positions(eval.heap())?.map(|name| ("name", name)).collect();
        let named = arguments.names_map()?.into_iter().map(|it| (it.0.as_str(), it.1));
        let given = Fields::of(positional.into_iter().chain(named))?;
        let known = self.attributes.iter().map(|it| &*it.0).chain(COMMON);
        if given.iter().filter(|it| &*it.0 == "name").count() != 1 {
            return Err(anyhow!("{self} takes a name, and then only named arguments").into());
        } else if let Some((name, _)) =
            given.iter().find(|it| !known.clone().any(|name| name == &*it.0))
        {
            return Err(anyhow!("{self}: {}", unknown("attribute", name, known)).into());
        }
        let (place, for_host) = (scope.place(), switch(&given, "host")?.unwrap_or(false));
        let settings = place.project.settings();
        Ok(Request { given, place, settings, caller: caller(eval), for_host })
    }

    fn declare<'v>(
        &self,
        request: Request,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Target> {
        let evaluation = Scope::of(eval)?.evaluation;
        let Request { given, place, settings, caller, for_host } = request;
        let for_host = for_host && evaluation.toolchains.is_cross();
        let name = target_name(&given)?;
        let attributes = self.coerce(&given, &place, for_host, eval)?;
        let root = place.project.root(for_host);
        let at =
            caller.as_ref().map(|place| format!(" ({})", file_and_line(place))).unwrap_or_default();
        let owner: Arc<str> = format!("{self} '{name}'{at}").into();
        let inner = place.directory.strip_prefix(&place.project.directory).unwrap_or("".as_ref());
        let directory =
            self.claim(evaluation, format!("{root}gen/{}", inner.join(&name).display()), &owner)?;
        let toolchains = evaluation.toolchains.clone();
        let context = Context::new(Analysis {
            name,
            owner,
            place,
            attributes,
            settings,
            for_host,
            toolchains,
            root,
            directory,
        });
        let argument = eval.heap().alloc(context.clone());
        let returned = evaluation.run_rule(&context, self.implementation, &[argument], eval)?;
        Ok(Target::new(Declared {
            rule: self.clone(),
            providers: providers(&Datum::of(returned)?)
                .with_context(|| format!("the implementation of {self}"))?,
            is_default: switch(&given, "default")?.unwrap_or(!for_host),
            for_host: OnceLock::new(),
            context,
            caller,
            given,
        }))
    }

    fn coerce(
        &self,
        given: &Fields,
        place: &Place,
        for_host: bool,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> starlark::Result<Fields> {
        let evaluation = Scope::of(eval)?.evaluation;
        let mut choose = |target: &Target, is_tool: bool| match (for_host || is_tool)
            && evaluation.toolchains.is_cross()
        {
            true => declare_for_host(target, eval),
            false => Ok(target.clone()),
        };
        let (mut coercion, mut fields) =
            (Coercion { evaluation, place, choose: &mut choose }, Vec::new());
        for (name, attribute) in &self.attributes {
            let value = given.get(name).or(attribute.default.as_ref());
            let value =
                value.ok_or_else(|| anyhow!("{self} needs `{name}`, of type {attribute}"))?;
            let coerced = coercion.coerce(attribute, value).map_err(|mismatch| match mismatch {
                Mismatch::Type(part) => {
                    anyhow!("`{name}` of {self} must be {attribute}, but has {}", part.kind())
                        .into()
                }
                Mismatch::Value(error) => error.context(format!("in `{name}` of {self}")).into(),
                Mismatch::Failed(error) => error,
            });
            fields.push((name.clone(), coerced?));
        }
        Ok(Fields::new(fields))
    }

    /// A library and a program often share a name, so only two targets of one rule clash.
    fn claim(
        &self,
        evaluation: &Evaluation,
        directory: String,
        owner: &Arc<str>,
    ) -> Result<String> {
        let mut owners = evaluation.owners.borrow_mut();
        for directory in [format!("{directory}/"), format!("{directory}.{self}/")] {
            match owners.get(&directory) {
                Some((rule, other)) if rule == self.name() => {
                    bail!("{other} has that name already")
                }
                Some(_) => {}
                None => {
                    owners.insert(directory.clone(), (self.name().to_owned(), owner.clone()));
                    return Ok(directory);
                }
            }
        }
        bail!("another target has that name already")
    }
}

fn declare_for_host(target: &Target, eval: &mut Evaluator<'_, '_, '_>) -> starlark::Result<Target> {
    if let Some(host_target) = target.for_host.get().or(target.context.for_host.then_some(target)) {
        return Ok(host_target.clone());
    }
    let (place, settings) = (target.context.place.clone(), target.context.settings.clone());
    let (given, caller) = (target.given.clone(), target.caller.clone());
    let request = Request { given, place, settings, caller, for_host: true };
    let host_target = target.rule.declare(request, eval)?;
    Ok(target.for_host.get_or_init(|| host_target).clone())
}

fn switch(given: &Fields, name: &str) -> Result<Option<bool>> {
    match given.get(name) {
        None => Ok(None),
        Some(&Datum::Bool(is_on)) => Ok(Some(is_on)),
        Some(other) => bail!("`{name}` must be True or False, not {}", other.kind()),
    }
}

fn target_name(given: &Fields) -> Result<String> {
    let name = given.get("name").unwrap_or(&Datum::None);
    let is_valid = |name: &&str| {
        !matches!(*name, "" | "." | "..")
            && name.len() <= MAX_NAME_BYTES
            && !name.contains(|c: char| c.is_control() || "/:".contains(c))
    };
    name.as_str().filter(is_valid).map(str::to_owned).with_context(|| {
        format!(
            "a target's name is a string of up to {MAX_NAME_BYTES} bytes with no `/` or `:`, not {}",
            name.kind()
        )
    })
}

fn providers(returned: &Datum) -> Result<Vec<Instance>> {
    let mut providers = Vec::<Instance>::new();
    let Some(items) = returned.as_list() else {
        bail!("it must return a list of providers, not {}", returned.kind());
    };
    for item in items {
        let Datum::Instance(instance) = item else {
            bail!("it must return providers, not {}", item.kind())
        };
        let provider = &instance.provider;
        ensure!(providers.iter().all(|it| it.provider != *provider), "it returns {provider} twice");
        providers.push(instance.clone());
    }
    Ok(providers)
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[starlark_value(type = "Rule")]
impl<'v> StarlarkValue<'v> for Rule {
    fn invoke(
        &self,
        _: Value<'v>,
        arguments: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let target = self.declare(self.request(arguments, eval)?, eval)?;
        Scope::of(eval)?.evaluation.targets.borrow_mut().push(target.clone());
        Ok(eval.heap().alloc(target))
    }

    fn export_as(&self, name: &str, _: &mut Evaluator<'v, '_, '_>) -> starlark::Result<()> {
        self.name.get_or_init(|| name.to_owned());
        Ok(())
    }
}

#[starlark_module]
#[starlark_types(Artifact as Artifact, Target as Target, Context as Context, Actions as Actions, ArtifactContent as ArtifactContent)]
pub fn rule_functions(builder: &mut GlobalsBuilder) {
    /// A rule: a function that declares a target. Besides its attributes it takes `name`, which may come
    /// first without the keyword; `default = False`, which leaves the target out of a plain `hone build`; and
    /// `host = True`, which in a cross build makes it for this machine.
    ///
    /// # Arguments
    /// * `impl`: Takes a `Context`, declares actions, and returns a list of providers. It runs when the rule is called.
    /// * `attrs`: The name of each attribute, and its type from `attrs`.
    fn rule<'v>(
        #[starlark(require = named)] r#impl: StarlarkCallable<'v>,
        #[starlark(require = named)] attrs: Option<SmallMap<String, &Attribute>>,
        #[starlark(require = named, default = "")] doc: &str,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Rule> {
        let attributes: Vec<(Arc<str>, _)> =
            attrs.into_iter().flatten().map(|it| (it.0.into(), it.1.clone())).collect();
        if let Some((name, _)) = attributes.iter().find(|it| COMMON.contains(&&*it.0)) {
            bail!("every rule has the attribute `{name}` already");
        }
        let implementation = KeptFunction::new(r#impl.0, eval)?;
        let (name, doc) = (OnceLock::new(), doc.into());
        Ok(Rule(Arc::new(Definition { name, implementation, doc, attributes })))
    }
}
