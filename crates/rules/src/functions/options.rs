//! Typed options. A wrong value does not stop the evaluation at once, so that all are reported together.

mod kind;

use crate::evaluation::{Scope, caller};
use crate::place::Project;
use crate::values::Datum;
use crate::{OptionEntry, Setup};
use anyhow::{Result, anyhow, bail, ensure};
use hone_starlark::{Failure, unknown};
use kind::Kind;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::list_or_tuple::UnpackListOrTuple;
use starlark::values::none::NoneOr;
use std::sync::Arc;

#[derive(Default)]
pub struct Options {
    pub entries: Vec<OptionEntry>,
    faults: Vec<Failure>,
}

/// The arguments that all options share.
struct Common<'v> {
    name: &'v str,
    default: Option<Value<'v>>,
    help: Option<&'v str>,
    variable: Option<&'v str>,
}

impl Options {
    /// A command must not run with the placeholder for a wrong value.
    pub fn allow_commands(&self, setup: &Setup) -> Result<()> {
        ensure!(self.faults.is_empty() || setup.lists_options, "an option is wrong");
        Ok(())
    }

    /// Reports wrong values and unknown names. An incomplete evaluation may not have reached a
    /// declaration, so it reports only likely misspellings.
    pub fn check(
        &self,
        setup: &Setup,
        subprojects: &[Arc<Project>],
        is_complete: bool,
    ) -> Result<(), String> {
        let mut given = Vec::new();
        for name in setup.defines.keys().filter(|name| !setup.remembered.contains(name)) {
            given.push(("-D".to_owned(), name.clone()));
        }
        if let Some((preset, values)) = &setup.preset {
            given.extend(values.keys().map(|name| (format!("the preset {preset}"), name.clone())));
        }
        for project in subprojects {
            let origin = format!("the `options` of the subproject {}", project.name);
            given.extend(project.given.iter().map(|it| (origin.clone(), project.qualify(&it.0))));
        }
        let known = self.entries.iter().map(|entry| entry.name.as_str());
        let is_near = |name: &str| {
            !hone_base::did_you_mean(name.as_bytes(), known.clone().map(str::as_bytes)).is_empty()
        };
        let strays = given.into_iter().filter(|(_, name)| {
            !known.clone().any(|it| it == name)
                && (is_complete || (!self.faults.is_empty() && is_near(name)))
        });
        let strays = strays
            .map(|(origin, name)| format!("{origin}: {}", unknown("option", &name, known.clone())));
        let faults: Vec<_> = strays.chain(self.faults.iter().map(Failure::to_string)).collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
    }
}

/// The value that the user or a parent project has given, and where from.
fn given(scope: &Scope<'_>, common: &Common<'_>, name: &str) -> Result<Option<(Datum, String)>> {
    let (setup, project) = (&scope.evaluation.setup, scope.place().project);
    let variable = common.variable.map(|it| anyhow::Ok((scope.variable(it)?, it))).transpose()?;
    let defined = setup.defines.get(name).map(|text| (text.as_str().into(), "-D".to_owned()));
    // To a shell script, an empty variable is one that is not set.
    let from_variable = || {
        variable.and_then(|(text, name)| {
            Some((text.filter(|it| !it.is_empty())?.into(), format!("the variable {name}")))
        })
    };
    let preset = || {
        setup.preset.as_ref().and_then(|(preset, values)| {
            Some((values.get(name)?.as_str().into(), format!("the preset {preset}")))
        })
    };
    let inherited =
        || Some((project.given.get(common.name)?.clone(), "the parent project".to_owned()));
    Ok(defined.or_else(from_variable).or_else(preset).or_else(inherited))
}

fn declare<'v>(
    kind: &Kind,
    common: &Common<'v>,
    eval: &Evaluator<'v, '_, '_>,
) -> Result<Value<'v>> {
    let scope = Scope::of(eval)?;
    scope.refuse_in_rule("declare an option")?;
    let is_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    ensure!(
        !common.name.is_empty() && common.name.chars().all(is_name),
        "an option's name is made of letters, digits, `_`, `-` and `.`"
    );
    let (place, allowed) = (scope.place(), kind.describe());
    let name = place.project.qualify(common.name);
    if scope.evaluation.options.borrow().entries.iter().any(|entry| entry.name == name) {
        bail!("the option '{name}' has been declared already");
    }
    let default = match common.default.map(Datum::of).transpose()? {
        None => None,
        Some(Datum::None) => Some(Datum::None),
        Some(it) => Some(
            kind.take(&it, &place)
                .ok_or_else(|| anyhow!("the default must be {allowed}, not {}", it.repr()))?,
        ),
    };
    let given = given(scope, common, &name)?;
    let value = match &given {
        Some((Datum::Text(text), _)) => kind.parse(text, &scope.evaluation.top),
        Some((datum, _)) => kind.take(datum, &place),
        None => default.clone(),
    };
    let value = value.filter(|value| kind.exists(value, scope));
    let fault = match (&value, &given, &default) {
        (Some(_), ..) => None,
        (None, Some((datum, origin)), _) => Some(format!(
            "the option '{name}' must be {allowed}, but {origin} gives {}",
            datum.repr()
        )),
        (None, None, Some(default)) => Some(format!(
            "the option '{name}' must be {allowed}, but its default is {}",
            default.repr()
        )),
        (None, None, None) => {
            let variable =
                common.variable.map(|it| format!(" or the variable {it}")).unwrap_or_default();
            Some(format!(
                "the option '{name}' is required: give -D {name}=VALUE{variable}, with {allowed}"
            ))
        }
    };
    let mut options = scope.evaluation.options.borrow_mut();
    options.faults.extend(fault.map(|message| Failure::new(message, caller(eval))));
    options.entries.push(OptionEntry {
        name,
        allowed,
        help: common.help.unwrap_or_default().into(),
        variable: common.variable.map(Into::into),
        default: default.as_ref().and_then(kind::spell),
        value: value.as_ref().and_then(kind::spell),
        is_required: default.is_none(),
        origin: given.map(|it| it.1),
    });
    Ok(value.or(default).unwrap_or_else(|| kind.placeholder()).to_value(eval.heap()))
}

/// Each declares an option and returns its value. One with no `default` is required; a default may be
/// `None`. `env` names a variable that sets it, and `help` is shown by `hone options`.
///
/// # Examples
/// ```python
/// shared = option.bool("shared", default = False, help = "Build a shared library")
/// level = option.int("level", default = 3, min = 0, max = 9, env = "DEMO_LEVEL")
/// codecs = option.list("codecs", default = ["zip"], choices = ["zip", "xz"])
/// ```
#[starlark_module]
pub fn option_functions(builder: &mut GlobalsBuilder) {
    /// Set by `true`, `on`, `yes` or `1`, and by their opposites.
    fn bool<'v>(
        name: &'v str,
        #[starlark(require = named)] default: Option<Value<'v>>,
        #[starlark(require = named)] help: Option<&'v str>,
        #[starlark(require = named)] env: Option<&'v str>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        declare(&Kind::Bool, &Common { name, default, help, variable: env }, eval)
    }

    /// An integer, from `min` to `max` inclusive.
    fn int<'v>(
        name: &'v str,
        #[starlark(require = named)] default: Option<Value<'v>>,
        #[starlark(require = named, default = NoneOr::None)] min: NoneOr<i64>,
        #[starlark(require = named, default = NoneOr::None)] max: NoneOr<i64>,
        #[starlark(require = named)] help: Option<&'v str>,
        #[starlark(require = named)] env: Option<&'v str>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let kind = Kind::Int(min.into_option(), max.into_option());
        declare(&kind, &Common { name, default, help, variable: env }, eval)
    }

    /// One of `choices`.
    fn choice<'v>(
        name: &'v str,
        choices: UnpackListOrTuple<String>,
        #[starlark(require = named)] default: Option<Value<'v>>,
        #[starlark(require = named)] help: Option<&'v str>,
        #[starlark(require = named)] env: Option<&'v str>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        ensure!(!choices.items.is_empty(), "there must be a choice");
        declare(&Kind::Choice(choices.items), &Common { name, default, help, variable: env }, eval)
    }

    /// Any text. See `c_string`.
    fn string<'v>(
        name: &'v str,
        #[starlark(require = named)] default: Option<Value<'v>>,
        #[starlark(require = named)] help: Option<&'v str>,
        #[starlark(require = named)] env: Option<&'v str>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        declare(&Kind::Text, &Common { name, default, help, variable: env }, eval)
    }

    /// A path, which it makes absolute: the user's from the top source directory, and the default from the build file's.
    fn path<'v>(
        name: &'v str,
        #[starlark(require = named)] default: Option<Value<'v>>,
        #[starlark(require = named, default = false)] must_exist: bool,
        #[starlark(require = named)] help: Option<&'v str>,
        #[starlark(require = named)] env: Option<&'v str>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        declare(&Kind::Path { must_exist }, &Common { name, default, help, variable: env }, eval)
    }

    /// A list of strings, each of `choices` if there are any. It is written with commas, or as JSON.
    fn list<'v>(
        name: &'v str,
        #[starlark(require = named)] default: Option<Value<'v>>,
        #[starlark(require = named)] choices: Option<UnpackListOrTuple<String>>,
        #[starlark(require = named)] help: Option<&'v str>,
        #[starlark(require = named)] env: Option<&'v str>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let kind = Kind::List(choices.map(|it| it.items));
        declare(&kind, &Common { name, default, help, variable: env }, eval)
    }
}
