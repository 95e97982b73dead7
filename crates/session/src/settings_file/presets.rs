//! The `[defaults]` and `[presets.NAME]` tables of `hone.toml`.

use super::entry::{Checked, Entry};
use hone_base::Environment;
use hone_cc::{Mode, Platform};
use hone_project::{Lto, Preset};
use std::path::Path;
use toml::de::DeValue;

/// The keys of a preset. Only `[defaults]` may have the last.
pub const KEYS: [&str; 10] =
    ["mode", "lto", "sanitize", "target", "cc", "cxx", "profile", "generator", "options", "preset"];

pub fn read(
    presets: &Entry<'_>,
    directory: &Path,
    environment: &Environment,
) -> Checked<Vec<(String, Preset)>> {
    let named = |table: &Entry<'_>| {
        Ok((table.name.to_owned(), preset(table, &KEYS[..KEYS.len() - 1], directory, environment)?))
    };
    presets.entries()?.iter().map(named).collect()
}

pub fn defaults(table: &Entry<'_>, directory: &Path, environment: &Environment) -> Checked<Preset> {
    preset(table, &KEYS, directory, environment)
}

fn preset(
    table: &Entry<'_>,
    keys: &[&str],
    directory: &Path,
    environment: &Environment,
) -> Checked<Preset> {
    let mut preset = Preset::default();
    for entry in table.entries()? {
        let own = &mut preset.configuration;
        match entry.name {
            "mode" => own.mode = Some(entry.choice(&Mode::ALL.map(|it| (it.name(), it)))?),
            "lto" => own.lto = Some(entry.choice(&[("off", Lto::Off), ("thin", Lto::Thin)])?),
            "sanitize" => {
                let names = entry.items()?.into_iter().map(|it| it.parsed(parse_sanitizer));
                own.sanitizers = Some(names.collect::<Checked<_>>()?);
            }
            "target" => own.target = Some(entry.parsed(Platform::parse)?.to_string()),
            "cc" | "cxx" => drop(own.variables.insert(entry.name.to_uppercase(), entry.text()?)),
            "profile" => {
                let named = Some(entry.path()?).filter(|it| it != "none");
                own.profile = Some(named.map(|it| directory.join(it)).unwrap_or_default());
            }
            "generator" => {
                own.generator = Some(
                    entry
                        .choice(&["cmake", "meson", "make", "autotools"].map(|it| (it, it)))?
                        .into(),
                )
            }
            "preset" if keys.contains(&entry.name) => own.preset = Some(entry.text()?),
            "options" => add_options(&entry, &mut preset)?,
            _ => return Err(entry.unknown(keys)),
        }
    }
    let variables = &mut preset.configuration.variables;
    if let Some(cxx) = variables.get("CC").and_then(|it| hone_cc::cxx_beside(it, environment)) {
        variables.entry("CXX".into()).or_insert(cxx);
    }
    Ok(preset)
}

fn add_options(table: &Entry<'_>, preset: &mut Preset) -> Checked<()> {
    let mut pending = table.entries()?;
    while let Some(entry) = pending.pop() {
        let name = entry.key[table.key.len() + 1..].to_owned();
        let text = match entry.value {
            // TOML takes the dots in a name for tables.
            DeValue::Table(_) => {
                pending.extend(entry.entries()?);
                continue;
            }
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(_) => entry.integer()?.to_string(),
            DeValue::Boolean(is_on) => is_on.to_string(),
            DeValue::Array(_) => {
                preset.lists.insert(name.clone());
                serde_json::Value::from(entry.texts()?).to_string()
            }
            _ => return Err(entry.must_be("a boolean, an integer, a string or a list of strings")),
        };
        preset.configuration.defines.insert(name, text);
    }
    Ok(())
}

pub fn parse_sanitizer(name: &str) -> Result<String, &'static str> {
    let is_name =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    is_name
        .then(|| name.to_owned())
        .ok_or("expected a sanitizer's name, such as address, undefined, thread, memory or leak")
}
