//! The settings that a variable can override, and the type that each has in a file.

use super::entry::{Checked, Entry};
use toml::de::DeValue;

#[derive(Clone, Copy)]
pub enum Type {
    Switch,
    Integer,
    Text,
    Path,
    /// A string, 0 or `false`.
    Size,
    /// Strings without commas.
    List,
    /// A table of strings.
    Pairs,
}

pub const KEYS: &[(&str, Type)] = &[
    ("jobs", Type::Integer),
    ("memory", Type::Size),
    ("jobserver", Type::Switch),
    ("trace", Type::Switch),
    ("precompile", Type::Switch),
    ("cache.enabled", Type::Switch),
    ("cache.dir", Type::Path),
    ("cache.size", Type::Size),
    ("cache.portable", Type::Switch),
    ("test.again", Type::List),
    ("lto.backend-flags", Type::Text),
    ("lto.merge-modules", Type::Switch),
    ("lto.order-inputs", Type::Switch),
    ("remote.address", Type::Text),
    ("remote.mode", Type::Text),
    ("remote.jobs", Type::Integer),
    ("remote.links", Type::Switch),
    ("remote.read-only", Type::Switch),
    ("remote.download", Type::Text),
    ("remote.timeout", Type::Integer),
    ("remote.instance", Type::Text),
    ("remote.platform", Type::Pairs),
    ("remote.endpoint", Type::Text),
    ("remote.region", Type::Text),
    ("remote.metadata-keys", Type::Switch),
    ("remote.allow", Type::List),
    ("remote.allow-cleartext", Type::Switch),
    ("remote.headers", Type::Pairs),
    ("remote.token-file", Type::Path),
    ("remote.credential-helper", Type::Path),
    ("remote.ca-file", Type::Path),
    ("remote.cert-file", Type::Path),
    ("remote.key-file", Type::Path),
];

impl Type {
    /// The value as its variable would have it.
    pub fn read(self, entry: &Entry<'_>) -> Checked<String> {
        match (self, entry.value) {
            (Self::Switch, _) | (Self::Size, DeValue::Boolean(false)) => {
                Ok(if entry.switch()? { "on" } else { "off" }.into())
            }
            (Self::Integer, _) | (Self::Size, DeValue::Integer(_)) => {
                Ok(entry.integer()?.to_string())
            }
            (Self::Path, _) => entry.path(),
            (Self::Text, _) | (_, DeValue::String(_)) => entry.text(),
            (Self::Size, _) => Err(entry.must_be("a size such as \"8G\"")),
            (Self::List, _) => Ok(entry.texts()?.join(",")),
            (Self::Pairs, _) => entry.entries()?.iter().map(pair).collect(),
        }
    }
}

fn pair(entry: &Entry<'_>) -> Checked<String> {
    match entry.text()? {
        value if value.contains('\n') => Err(entry.fault("must be a string of one line")),
        value => Ok(format!("{}={value}\n", entry.name)),
    }
}
