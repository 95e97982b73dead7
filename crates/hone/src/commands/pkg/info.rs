//! `hone pkg info`: what a recipe declares.

use crate::arguments::pkg::PkgArguments;
use crate::commands::output::print;
use anyhow::{Context, Result};
use hone_base::Environment;
use hone_pkg::{Recipe, Release, Stated};
use serde_json::{Map, Value, json};
use std::cmp::Reverse;

pub fn info(arguments: &PkgArguments, names: &[String], environment: &Environment) -> Result<i32> {
    let repository = arguments.settings(environment)?.1.repository()?;
    if names.is_empty() {
        let names = repository.names();
        print(&match arguments.json {
            true => format!("{:#}\n", json!({"names": names})),
            false => names.iter().map(|name| format!("{name}\n")).collect(),
        });
        return Ok(0);
    }
    let mut all = Vec::new();
    for name in names {
        let recipe = repository.recipe(name)?;
        let missing = || format!("there is no recipe for {name}{}", repository.did_you_mean(name));
        all.push(fields(&*recipe.with_context(missing)?));
    }
    print(&match arguments.json {
        true => {
            let object =
                |fields: Fields| Map::from_iter(fields.into_iter().map(|it| (it.0.into(), it.1)));
            format!("{:#}\n", json!({"recipes": Vec::from_iter(all.into_iter().map(object))}))
        }
        false => Vec::from_iter(all.iter().map(table)).join("\n"),
    });
    Ok(0)
}

/// Each is a string, a list of strings, or nothing.
pub type Fields = Vec<(&'static str, Value)>;

pub fn table(fields: &Fields) -> String {
    let mut text = String::new();
    for (name, value) in fields {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for (at, line) in
            values.iter().filter_map(Value::as_str).filter(|it| !it.is_empty()).enumerate()
        {
            text += &format!("{:16}{line}\n", if at == 0 { name } else { "" });
        }
    }
    text
}

fn lines<T>(directives: &[Stated<T>], show: impl Fn(&T) -> String) -> Value {
    directives.iter().map(|it| show(&it.what) + &it.condition()).collect()
}

fn fields(recipe: &Recipe) -> Fields {
    let mut releases = Vec::from_iter(&recipe.releases);
    releases.sort_by_key(|it| Reverse(&it.version));
    let version = |it: &Release| {
        let notes = [(it.is_preferred, " (preferred)"), (it.is_deprecated, " (deprecated)")];
        let notes: String = notes.iter().filter(|it| it.0).map(|it| it.1).collect();
        let source =
            recipe.source(&it.version).map_or_else(|error| error.to_string(), |it| it.to_string());
        format!("{}{notes}  {source}", it.version).trim_end().to_owned()
    };
    let variants = recipe.variants.iter().map(|stated| {
        let it = &stated.what;
        let default = match (it.is_switch, it.default.join(",")) {
            (true, value) => format!("{}{}", if value == "true" { '+' } else { '~' }, it.name),
            (false, value) => format!("{}={value} ({})", it.name, it.choices(usize::MAX)),
        };
        format!("{default}{}  {}", stated.condition(), it.description).trim_end().to_owned()
    });
    let words = |words: Vec<String>| words.join(", ");
    vec![
        ("name", json!(recipe.name)),
        ("description", json!(recipe.description)),
        ("file", json!(recipe.file.to_string_lossy())),
        ("homepage", json!(recipe.homepage)),
        ("licenses", lines(&recipe.licenses, String::clone)),
        ("maintainers", json!(recipe.maintainers)),
        ("tags", json!(recipe.tags)),
        ("versions", releases.into_iter().map(version).collect()),
        ("variants", variants.collect()),
        (
            "dependencies",
            lines(&recipe.dependencies, |it| {
                let types = words(it.types.iter().map(|it| it.name().into()).collect());
                format!("{} ({types})", it.spec)
            }),
        ),
        (
            "provides",
            lines(&recipe.provisions, |it| {
                words(it.iter().map(|it| format!("{}{}", it.0, it.1)).collect())
            }),
        ),
        ("conflicts", lines(&recipe.conflicts, |it| it.spec.to_string())),
        (
            "requires",
            lines(&recipe.requirements, |it| {
                Vec::from_iter(it.alternatives.iter().map(ToString::to_string)).join(" or ")
            }),
        ),
        ("resources", lines(&recipe.resources, |it| format!("{}  {}", it.name, it.source))),
        ("patches", lines(&recipe.patches, |it| it.source.clone())),
        (
            "unconverted",
            lines(&recipe.unconverted, |it| {
                format!("{}: {} (affects {})", it.origin, it.reason, it.affects.name())
            }),
        ),
    ]
}
