//! The functions by which a recipe declares its versions, variants and dependencies.

use super::State;
use crate::recipe::*;
use crate::spec::{MACHINE_KEYS, spelled};
use crate::{DependencyType, Source, Spec, Version, is_package_name};
use anyhow::{Context, Result, anyhow, bail, ensure};
use hone_starlark::unknown;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::dict::DictRef;
use starlark::values::list::ListRef;
use starlark::values::list_or_tuple::UnpackListOrTuple;
use starlark::values::none::NoneType;
use starlark::values::tuple::TupleRef;
use std::cell::RefMut;
use std::path::{Component, Path};

const MAX_DIRECTIVES: usize = 100_000;

/// The items of a list or a tuple, at any depth. Anything else but `None` is one item.
pub fn items(value: Value<'_>) -> Vec<Value<'_>> {
    let (mut pending, mut items) = (vec![value], Vec::new());
    // A list may contain itself.
    for _ in 0..MAX_DIRECTIVES {
        let Some(value) = pending.pop() else { break };
        let list = ListRef::from_value(value).map(|it| it.content());
        match list.or(TupleRef::from_value(value).map(|it| it.content())) {
            Some(inner) => pending.extend(inner.iter().rev()),
            None => items.extend(Some(value).filter(|it| !it.is_none())),
        }
    }
    items.extend(pending.pop());
    items
}

pub fn strings(value: Value<'_>) -> Result<Vec<String>> {
    let text = |item: Value<'_>| {
        let text = item.unpack_str().map(str::to_owned);
        text.with_context(|| {
            format!("expected a string, and not a value of type {}", item.get_type())
        })
    };
    items(value).into_iter().map(text).collect()
}

fn spec(text: &str) -> Result<Spec> {
    Ok(Spec::parse(text)?)
}

fn conditions(when: Option<Value<'_>>, owner: &str) -> Result<Vec<Spec>> {
    let texts = when.map(strings).transpose()?.unwrap_or_default();
    texts.iter().map(|text| condition(text, owner)).collect()
}

fn condition(text: &str, owner: &str) -> Result<Spec> {
    let spec = spec(text)?;
    ensure!(
        spec.is_condition(),
        "{text:?} is a condition, so it can have no Git reference, flags or doubled sign"
    );
    Ok(spec.about(owner))
}

fn sha256(digest: Option<String>) -> Result<Option<String>> {
    let is_wrong = |it: &&String| it.len() != 64 || !it.bytes().all(|it| it.is_ascii_hexdigit());
    match digest.as_ref().filter(is_wrong) {
        Some(wrong) => bail!("{wrong:?} is no SHA-256, which has 64 hexadecimal digits"),
        None => Ok(digest.map(|it| it.to_ascii_lowercase())),
    }
}

fn inner(path: &str) -> Result<()> {
    let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    let is_inner = Path::new(path).components().all(stays);
    ensure!(is_inner, "{path:?} must be a relative path with no `..`");
    Ok(())
}

/// The recipe, and the line of the directive that is running.
fn declaring<'a>(eval: &Evaluator<'_, 'a, '_>) -> Result<(RefMut<'a, Recipe>, usize)> {
    let state = State::of(eval)?;
    ensure!(
        state.running.get().is_none(),
        "a method cannot use a directive; give the directive a `when`"
    );
    let line = eval.call_stack_top_location().map_or(0, |it| it.file.find_line(it.span.begin()));
    Ok((state.recipe.borrow_mut(), line + 1))
}

fn state<T>(
    eval: &Evaluator<'_, '_, '_>,
    when: Option<Value<'_>>,
    list: fn(&mut Recipe) -> &mut Vec<Stated<T>>,
    what: impl FnOnce(&str) -> Result<T>,
) -> Result<NoneType> {
    let (mut recipe, line) = declaring(eval)?;
    let stated = Stated { what: what(&recipe.name)?, when: conditions(when, &recipe.name)?, line };
    let list = list(&mut recipe);
    ensure!(list.len() < MAX_DIRECTIVES, "a directive may be used at most 100,000 times");
    list.push(stated);
    Ok(NoneType)
}

fn word(value: Value<'_>) -> Result<String> {
    ensure!(
        matches!(value.get_type(), "string" | "int" | "bool"),
        "a variant's value must be a string, and not a value of type {}",
        value.get_type()
    );
    Ok(spelled(&value.to_str()).to_owned())
}

/// Each is a value, or what `conditional` returned.
fn choices(values: Value<'_>, owner: &str) -> Result<Vec<(String, Vec<Spec>)>> {
    let choice = |item| match DictRef::from_value(item) {
        Some(it) => {
            Ok((word(it.get_str("value").unwrap_or(item))?, conditions(it.get_str("when"), owner)?))
        }
        None => Ok((word(item)?, Vec::new())),
    };
    items(values).into_iter().map(choice).collect()
}

fn checked(variant: Variant) -> Result<Variant> {
    let Variant { name, default, values, .. } = &variant;
    ensure!(is_package_name(name), "{name:?} is no name for a variant");
    ensure!(!MACHINE_KEYS.contains(&&**name), "'{name}' describes the machine, and is no variant");
    ensure!(!default.is_empty(), "the variant '{name}' needs a default");
    ensure!(variant.is_multi || default.len() == 1, "several defaults need `multi = True`");
    let known = values.iter().map(|it| &*it.0);
    match default.iter().find(|it| !values.is_empty() && !known.clone().any(|value| value == *it)) {
        Some(stray) => bail!("the default is wrong: {}", unknown("value", stray, known)),
        None => Ok(variant),
    }
}

fn defaults(default: Value<'_>, is_multi: bool) -> Result<Vec<String>> {
    let words = items(default).into_iter().map(word).collect::<Result<Vec<_>>>()?;
    let split =
        |word: &String| word.split(',').map(|it| spelled(it.trim()).into()).collect::<Vec<_>>();
    Ok(if is_multi { words.iter().flat_map(split).collect() } else { words })
}

#[starlark_module]
pub fn directives(builder: &mut GlobalsBuilder) {
    #[expect(clippy::too_many_arguments, reason = "they are Starlark's keywords")]
    fn version(
        #[starlark(require = pos)] name: &str,
        sha256: Option<String>,
        #[starlark(require = named)] url: Option<String>,
        #[starlark(require = named, default = true)] expand: bool,
        #[starlark(require = named)] git: Option<String>,
        #[starlark(require = named)] branch: Option<String>,
        #[starlark(require = named)] tag: Option<String>,
        #[starlark(require = named)] commit: Option<String>,
        #[starlark(require = named, default = false)] submodules: bool,
        #[starlark(require = named)] path: Option<String>,
        #[starlark(require = named, default = false)] preferred: bool,
        #[starlark(require = named, default = false)] deprecated: bool,
        eval: &mut Evaluator,
    ) -> anyhow::Result<NoneType> {
        let (mut recipe, line) = declaring(eval)?;
        let version = Version::parse(name).map_err(|message| anyhow!(message))?;
        ensure!(recipe.releases.len() < 5000, "a recipe may have at most 5,000 versions");
        if let Some(other) = recipe.release(&version) {
            bail!("the version {name} is declared on line {} already", other.line);
        }
        let is_fetched =
            [&sha256, &url, &git, &branch, &tag, &commit].iter().any(|it| it.is_some());
        ensure!(path.is_none() || !is_fetched, "a version with a `path` can have no other source");
        ensure!(path.as_deref() != Some(""), "the `path` is empty");
        recipe.releases.push(Release {
            version,
            line,
            is_preferred: preferred,
            is_deprecated: deprecated,
            sha256: self::sha256(sha256)?,
            url,
            expand,
            git,
            branch,
            tag,
            commit,
            submodules,
            path,
        });
        Ok(NoneType)
    }

    #[expect(clippy::too_many_arguments, reason = "as for `version`")]
    fn variant<'v>(
        name: String,
        default: Option<Value<'v>>,
        description: Option<String>,
        #[starlark(require = named)] values: Option<Value<'v>>,
        #[starlark(require = named, default = false)] multi: bool,
        #[starlark(require = named)] groups: Option<UnpackListOrTuple<Value<'v>>>,
        #[starlark(require = named)] non_features: Option<Value<'v>>,
        #[starlark(require = named, default = false)] sticky: bool,
        #[starlark(require = named)] when: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let what = |owner: &str| {
            let default = default.unwrap_or(Value::new_bool(false));
            let mut variant = Variant {
                name,
                description: description.unwrap_or_default(),
                is_multi: multi || groups.is_some(),
                is_sticky: sticky,
                non_features: non_features.map(strings).transpose()?.unwrap_or_default(),
                default: defaults(default, multi || groups.is_some())?,
                values: choices(values.unwrap_or(Value::new_none()), owner)?,
                ..Variant::default()
            };
            for group in groups.into_iter().flatten() {
                let values = choices(group, owner)?;
                variant.groups.push(values.iter().map(|it| it.0.clone()).collect());
                variant.values.extend(values);
            }
            if variant.values.is_empty() && default.unpack_bool().is_some() {
                variant.values = ["true", "false"].map(|it| (it.to_owned(), Vec::new())).into();
            }
            variant.is_switch = !variant.is_multi
                && !variant.values.is_empty()
                && variant.values.iter().all(|it| it.0 == "true" || it.0 == "false");
            checked(variant)
        };
        state(eval, when, |it| &mut it.variants, what)
    }

    fn build_system<'v>(
        #[starlark(args)] systems: Value<'v>,
        #[starlark(require = named)] default: Option<String>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let what = |owner: &str| {
            let values = choices(systems, owner)?;
            let default = default.or(values.first().map(|it| it.0.clone())).into_iter().collect();
            checked(Variant { name: "build_system".into(), default, values, ..Variant::default() })
        };
        state(eval, None, |it| &mut it.variants, what)
    }

    fn depends_on<'v>(
        spec: &str,
        when: Option<Value<'v>>,
        r#type: Option<Value<'v>>,
        #[starlark(require = named, default = false)] extends: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let what = |_: &str| {
            let spec = self::spec(spec)?;
            ensure!(
                !spec.node.name.is_empty(),
                "a dependency must start with the name of a package"
            );
            let names = r#type.map_or(Ok(vec!["build".into(), "link".into()]), strings)?;
            ensure!(!names.is_empty(), "a dependency needs a type");
            let known = DependencyType::ALL;
            let types = names.iter().map(|name| {
                let found = known.into_iter().find(|it| it.name() == name);
                found.with_context(|| unknown("type", name, known.iter().map(|it| it.name())))
            });
            Ok(Dependency { spec, types: types.collect::<Result<_>>()?, is_extended: extends })
        };
        state(eval, when, |it| &mut it.dependencies, what)
    }

    fn conflicts<'v>(
        spec: &str,
        when: Option<Value<'v>>,
        msg: Option<String>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let what = |owner: &str| Ok(Conflict { spec: condition(spec, owner)?, message: msg });
        state(eval, when, |it| &mut it.conflicts, what)
    }

    fn requires<'v>(
        #[starlark(args)] specs: Value<'v>,
        #[starlark(require = named, default = "one_of")] policy: &str,
        #[starlark(require = named)] when: Option<Value<'v>>,
        #[starlark(require = named)] msg: Option<String>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let what = |owner: &str| {
            let policies = ["one_of", "any_of"];
            ensure!(policies.contains(&policy), unknown("policy", policy, policies.into_iter()));
            let alternatives = conditions(Some(specs), owner)?;
            ensure!((1..=1000).contains(&alternatives.len()), "`requires` takes 1 to 1,000 specs");
            Ok(Requirement { alternatives, is_exclusive: policy == "one_of", message: msg })
        };
        state(eval, when, |it| &mut it.requirements, what)
    }

    fn provides<'v>(
        #[starlark(args)] specs: Value<'v>,
        #[starlark(require = named)] when: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let provided = |text: &String| {
            let node = spec(text)?.node;
            ensure!(
                !node.name.is_empty(),
                "{text:?} must start with the name of a virtual package"
            );
            Ok((node.name, node.versions))
        };
        let what = |_: &str| strings(specs)?.iter().map(provided).collect();
        state(eval, when, |it| &mut it.provisions, what)
    }

    fn patch<'v>(
        #[starlark(require = pos)] source: String,
        #[starlark(require = named)] sha256: Option<String>,
        #[starlark(require = named, default = 1)] level: u32,
        #[starlark(require = named, default = ".")] working_dir: &str,
        #[starlark(require = named, default = false)] reverse: bool,
        #[starlark(require = named)] when: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let (sha256, working_dir) = (self::sha256(sha256)?, working_dir.to_owned());
        let patch = Patch { source, sha256, level, working_dir, reverse };
        match patch.is_url() {
            true => ensure!(patch.sha256.is_some(), "a patch from a URL needs a `sha256`"),
            false => inner(&patch.source)?,
        }
        inner(&patch.working_dir)?;
        state(eval, when, |it| &mut it.patches, |_| Ok(patch))
    }

    #[expect(clippy::too_many_arguments, reason = "as for `version`")]
    fn resource<'v>(
        name: String,
        #[starlark(require = named)] url: Option<String>,
        #[starlark(require = named)] sha256: Option<String>,
        #[starlark(require = named, default = true)] expand: bool,
        #[starlark(require = named)] git: Option<String>,
        #[starlark(require = named)] branch: Option<String>,
        #[starlark(require = named)] tag: Option<String>,
        #[starlark(require = named)] commit: Option<String>,
        #[starlark(require = named, default = false)] submodules: bool,
        #[starlark(require = named, default = "")] destination: &str,
        #[starlark(require = named)] placement: Option<Value<'v>>,
        #[starlark(require = named)] when: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let source = match (url, self::sha256(sha256)?, git) {
            (Some(url), Some(sha256), _) => Source::Archive { urls: vec![url], sha256, expand },
            (None, _, Some(url)) => Source::Git { url, branch, tag, commit, submodules },
            _ => bail!("a resource needs a `url` and its `sha256`, or a `git`"),
        };
        let placement = match placement.map(|it| (it, DictRef::from_value(it))) {
            Some((_, Some(parts))) => {
                parts.iter().map(|it| (it.0.to_str(), it.1.to_str())).collect()
            }
            Some((whole, None)) => vec![(String::new(), whole.to_str())],
            None => Vec::new(),
        };
        ensure!(
            expand || !placement.is_empty(),
            "a resource that is not unpacked needs a `placement`"
        );
        let paths = placement.iter().flat_map(|it| [&*it.0, &*it.1]);
        paths.chain([destination]).try_for_each(inner)?;
        let resource = Resource { name, source, destination: destination.into(), placement };
        state(eval, when, |it| &mut it.resources, |_| Ok(resource))
    }

    fn license<'v>(
        #[starlark(require = pos)] identifier: String,
        #[starlark(require = named)] when: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        state(eval, when, |it| &mut it.licenses, |_| Ok(identifier))
    }

    fn maintainers<'v>(
        #[starlark(args)] names: Value<'v>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        declaring(eval)?.0.maintainers.extend(strings(names)?);
        Ok(NoneType)
    }

    fn unconverted<'v>(
        origin: String,
        reason: String,
        #[starlark(require = named, default = "build")] affects: &str,
        #[starlark(require = named)] when: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        if State::of(eval)?.running.get().is_some() {
            bail!(
                "this build needs what was not converted: {origin}: {reason}\nhint: write that in place of the `unconverted` line"
            );
        }
        let found = Affects::ALL.into_iter().find(|it| it.name() == affects);
        let known = Affects::ALL.into_iter().map(Affects::name);
        let affects = found.with_context(|| unknown("effect", affects, known))?;
        state(eval, when, |it| &mut it.unconverted, |_| Ok(Unconverted { origin, reason, affects }))
    }
}
