//! The `[presets.NAME]` tables of `hone.toml`.

use super::entry::{Checked, Entry};
use crate::arguments::parse_sanitizer;
use hone_cc::Platform;
use hone_project::{Lto, Mode, Preset};
use toml::de::DeValue;

pub fn read(presets: &Entry<'_>) -> Checked<Vec<(String, Preset)>> {
    presets.entries()?.iter().map(|table| Ok((table.name.to_owned(), preset(table)?))).collect()
}

fn preset(table: &Entry<'_>) -> Checked<Preset> {
    let mut preset = Preset::default();
    for entry in table.entries()? {
        match entry.name {
            "mode" => preset.mode = Some(entry.choice(&Mode::ALL.map(|it| (it.name(), it)))?),
            "lto" => preset.lto = Some(entry.choice(&[("off", Lto::Off), ("thin", Lto::Thin)])?),
            "sanitize" => {
                let names = entry.items()?.into_iter().map(|it| it.parsed(parse_sanitizer));
                preset.sanitizers = Some(names.collect::<Checked<_>>()?);
            }
            "target" => preset.target = Some(entry.parsed(Platform::parse)?.to_string()),
            "options" => preset.options.extend(options(&entry)?),
            _ => return Err(entry.unknown(&["mode", "lto", "sanitize", "target", "options"])),
        }
    }
    Ok(preset)
}

fn options(table: &Entry<'_>) -> Checked<Vec<(String, String)>> {
    let (mut pending, mut options) = (table.entries()?, Vec::new());
    while let Some(entry) = pending.pop() {
        let text = match entry.value {
            // TOML takes the dots in a name for tables.
            DeValue::Table(_) => {
                pending.extend(entry.entries()?);
                continue;
            }
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(_) => entry.integer()?.to_string(),
            DeValue::Boolean(is_on) => is_on.to_string(),
            DeValue::Array(_) => serde_json::Value::from(entry.texts()?).to_string(),
            _ => return Err(entry.must_be("a boolean, an integer, a string or a list of strings")),
        };
        options.push((entry.key[table.key.len() + 1..].to_owned(), text));
    }
    Ok(options)
}
