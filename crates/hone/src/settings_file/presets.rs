//! The `[presets.NAME]` tables of `hone.toml`.

use crate::arguments::parse_sanitizer;
use anyhow::{Context, Result, anyhow, bail};
use hone_cc::Platform;
use hone_project::{Lto, Mode, Preset};
use serde::Deserialize;
use toml::{Table, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    mode: Option<Mode>,
    lto: Option<Lto>,
    sanitize: Option<Vec<String>>,
    target: Option<String>,
    #[serde(default)]
    options: Table,
}

pub fn read(presets: Value) -> Result<Vec<(String, Preset)>> {
    let Value::Table(presets) = presets else {
        bail!("`presets` must be a table, such as [presets.NAME]")
    };
    let named = |(name, table): (String, Value)| {
        let preset = preset(table).with_context(|| format!("in the preset {name}"))?;
        Ok((name, preset))
    };
    presets.into_iter().map(named).collect()
}

fn preset(table: Value) -> Result<Preset> {
    let Written { mode, lto, sanitize, target, options } = table.try_into()?;
    sanitize
        .iter()
        .flatten()
        .try_for_each(|name| parse_sanitizer(name).map(drop))
        .map_err(|it| anyhow!(it))?;
    let target = target.as_deref().map(Platform::parse).transpose().map_err(|it| anyhow!(it))?;
    let mut preset = Preset {
        mode,
        lto,
        sanitizers: sanitize,
        target: target.map(|it| it.to_string()),
        ..Preset::default()
    };
    let mut pending: Vec<_> = options.into_iter().collect();
    while let Some((name, value)) = pending.pop() {
        let text = match value {
            // TOML takes the dots in a name for tables.
            Value::Table(inner) => {
                pending
                    .extend(inner.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)));
                continue;
            }
            Value::String(text) => text,
            Value::Integer(number) => number.to_string(),
            Value::Boolean(is_on) => is_on.to_string(),
            Value::Array(items) if items.iter().all(Value::is_str) => {
                serde_json::to_string(&items)?
            }
            _ => bail!(
                "the option {name} must be a boolean, an integer, a string or a list of strings"
            ),
        };
        preset.options.insert(name, text);
    }
    Ok(preset)
}
