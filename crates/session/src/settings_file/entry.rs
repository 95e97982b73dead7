//! A key of `hone.toml` with its value and its place, so that every error has a line.

use hone_base::did_you_mean;
use std::fmt::Display;
use toml::de::DeValue;

pub struct Fault {
    /// The byte offset in the text of the file.
    pub offset: usize,
    pub message: String,
}

pub type Checked<T> = Result<T, Fault>;

pub struct Entry<'a> {
    /// The full key: the names of the enclosing tables and its own, joined by dots.
    pub key: String,
    /// The last part of the key.
    pub name: &'a str,
    pub offset: usize,
    pub value: &'a DeValue<'a>,
}

impl<'a> Entry<'a> {
    pub fn root(value: &'a DeValue<'a>) -> Self {
        Self { key: String::new(), name: "", offset: 0, value }
    }

    /// The entries of a table, in the order of the file.
    pub fn entries(&self) -> Checked<Vec<Self>> {
        let table = self.value.as_table().ok_or_else(|| self.must_be("a table"))?;
        let dot = if self.key.is_empty() { "" } else { "." };
        let entries = table.iter().map(|(name, value)| Self {
            key: format!("{}{dot}{}", self.key, name.get_ref()),
            name: name.get_ref(),
            offset: name.span().start,
            value: value.get_ref(),
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.offset);
        Ok(entries)
    }

    pub fn items(&self) -> Checked<Vec<Self>> {
        let list = self.value.as_array().ok_or_else(|| self.must_be("a list"))?;
        let items = list.iter().enumerate().map(|(index, item)| Self {
            key: format!("{}[{index}]", self.key),
            name: self.name,
            offset: item.span().start,
            value: item.get_ref(),
        });
        Ok(items.collect())
    }

    pub fn text(&self) -> Checked<String> {
        self.value.as_str().map(str::to_owned).ok_or_else(|| self.must_be("a string"))
    }

    /// An empty path is refused, since it would mean the directory of the file.
    pub fn path(&self) -> Checked<String> {
        Some(self.text()?)
            .filter(|it| !it.is_empty())
            .ok_or_else(|| self.fault("is empty, but must be a path"))
    }

    pub fn texts(&self) -> Checked<Vec<String>> {
        self.items()?.iter().map(Self::text).collect()
    }

    pub fn integer(&self) -> Checked<i64> {
        let digits = self.value.as_integer().ok_or_else(|| self.must_be("an integer"))?;
        i64::from_str_radix(digits.as_str(), digits.radix())
            .map_err(|_| self.fault("is too large a number"))
    }

    /// Also accepts the words that the environment variable takes, such as "on".
    pub fn switch(&self) -> Checked<bool> {
        match (self.value.as_bool(), self.value.as_str()) {
            (Some(true), _) | (_, Some("on")) => Ok(true),
            (Some(false), _) | (_, Some("off")) => Ok(false),
            _ => Err(self.must_be("true or false")),
        }
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Checked<T> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        self.parsed(|text| {
            let found = choices.iter().find(|(word, _)| *word == text).map(|(_, it)| *it);
            found.ok_or_else(|| format!("expected one of {}", words.join(", ")))
        })
    }

    pub fn parsed<T, E: Display>(&self, parse: impl Fn(&str) -> Result<T, E>) -> Checked<T> {
        let text = self.text()?;
        parse(&text).map_err(|error| self.fault(format_args!("is '{text}': {error}")))
    }

    /// `rest` follows the key in a sentence.
    pub fn fault(&self, rest: impl Display) -> Fault {
        Fault { offset: self.offset, message: format!("{} {rest}", self.key) }
    }

    pub fn must_be(&self, expected: &str) -> Fault {
        let found = match self.value {
            DeValue::String(_) => "a string",
            DeValue::Integer(_) => "an integer",
            DeValue::Float(_) => "a fraction",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a date",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.fault(format_args!("must be {expected}, but is {found}"))
    }

    /// `names` are those that its table may have.
    pub fn unknown(&self, names: &[&str]) -> Fault {
        let table = &self.key[..self.key.len() - self.name.len()];
        let keys: Vec<_> = names.iter().map(|name| [table, name].concat()).collect();
        let advice = match did_you_mean(self.key.as_bytes(), keys.iter().map(String::as_bytes)) {
            near if near.is_empty() => format!("; there are {}", names.join(", ")),
            near => near,
        };
        self.unknown_with(&advice)
    }

    pub fn unknown_with(&self, advice: &str) -> Fault {
        Fault { offset: self.offset, message: format!("unknown setting '{}'{advice}", self.key) }
    }
}
