//! `hone.toml`: the project's, and the user's.

pub mod packages;
mod presets;

use crate::environment::REMOTE_KEYS;
use anyhow::{Context, Result, bail, ensure};
use hone_cc::Generator;
use hone_ninja::did_you_mean;
use hone_project::{LtoOptions, Preset};
use serde::Deserialize;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use toml::{Table, Value};

pub const NAME: &str = "hone.toml";
const LARGEST: u64 = 1 << 20;
const GENERATORS: &str = "cache.generators";
const PRESETS: &str = "presets";
const KEYS: [&str; 10] = [
    "jobs",
    "memory",
    "jobserver",
    "trace",
    "cache.enabled",
    "cache.dir",
    "cache.size",
    "cache.portable",
    GENERATORS,
    PRESETS,
];

pub struct SettingsFile {
    pub path: PathBuf,
    /// By dotted key, each as its variable would have it.
    values: Vec<(String, String)>,
    pub generators: Vec<Generator>,
    pub presets: Vec<(String, Preset)>,
    pub packages: Option<packages::Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listed {
    program: String,
    variables: Option<Vec<String>>,
}

impl SettingsFile {
    /// `None` if the directory has none.
    pub fn load(directory: &Path) -> Result<Option<Self>> {
        let path = directory.join(NAME);
        let mut text = String::new();
        match File::open(&path).and_then(|file| file.take(LARGEST + 1).read_to_string(&mut text)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            // A home directory may be another user's, as it is under `su`.
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && path.metadata().is_err() =>
            {
                return Ok(None);
            }
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut file = Self {
            path,
            values: Vec::new(),
            generators: Vec::new(),
            presets: Vec::new(),
            packages: None,
        };
        file.parse(&text, directory).with_context(|| format!("in {}", file.path.display()))?;
        Ok(Some(file))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    fn parse(&mut self, text: &str, directory: &Path) -> Result<()> {
        ensure!(text.len() as u64 <= LARGEST, "the file is larger than 1 MiB");
        let mut table: Table = text.trim_start_matches('\u{feff}').parse()?;
        self.presets = table.remove(PRESETS).map(presets::read).transpose()?.unwrap_or_default();
        self.packages =
            table.remove("pkg").map(|it| packages::Table::read(it, directory)).transpose()?;
        let flatten = |(name, value): (String, Value)| match value {
            Value::Table(inner) => {
                inner.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect()
            }
            value => vec![(name, value)],
        };
        let lto_keys = LtoOptions::NAMES.iter().map(|name| format!("lto.{name}"));
        let known: Vec<_> =
            KEYS.iter().chain(&REMOTE_KEYS).map(|&it| it.into()).chain(lto_keys).collect();
        for (key, value) in table.into_iter().flat_map(flatten) {
            if !known.contains(&key) {
                match did_you_mean(key.as_bytes(), known.iter().map(String::as_bytes)) {
                    near if near.is_empty() => {
                        bail!("unknown setting '{key}'; there are {}", known.join(", "))
                    }
                    near => bail!("unknown setting '{key}'{near}"),
                }
            }
            let text = match value {
                Value::Array(items) if key == GENERATORS => {
                    self.generators = items
                        .into_iter()
                        .map(|item| generator(item, directory))
                        .collect::<Result<_>>()?;
                    continue;
                }
                _ if key == GENERATORS => bail!("{key} must be a list"),
                Value::Table(pairs) if ["remote.headers", "remote.platform"].contains(&&*key) => {
                    let line = |(name, value)| match value {
                        Value::String(value) if !value.contains('\n') => {
                            Ok(format!("{name}={value}\n"))
                        }
                        _ => bail!("each value in {key} must be a string of one line"),
                    };
                    pairs.into_iter().map(line).collect::<Result<_>>()?
                }
                Value::String(text) => text,
                Value::Integer(number) => number.to_string(),
                Value::Boolean(is_on) => if is_on { "on" } else { "off" }.to_owned(),
                other => bail!("{key} cannot be of type {}", other.type_str()),
            };
            self.values.push((key, text));
        }
        Ok(())
    }
}

fn generator(item: Value, directory: &Path) -> Result<Generator> {
    let Listed { program, variables } = match item {
        Value::String(program) => Listed { program, variables: None },
        item => item.try_into().context(
            "each generator must be a name, a path, or a table with `program` and `variables`",
        )?,
    };
    ensure!(!program.is_empty(), "a generator has an empty name");
    let program = match program.contains('/') {
        // It may be a program that the build has yet to make.
        true => directory
            .join(&program)
            .canonicalize()
            .or_else(|_| std::path::absolute(directory.join(&program)))?,
        false => program.into(),
    };
    Ok(Generator { program, variables })
}
