//! The values that each kind of option takes.

use crate::evaluation::Scope;
use crate::place::Place;
use crate::values::Datum;

pub enum Kind {
    Bool,
    Int(Option<i64>, Option<i64>),
    Choice(Vec<String>),
    Text,
    Path { must_exist: bool },
    List(Option<Vec<String>>),
}

impl Kind {
    /// Completes "it must be …".
    pub fn describe(&self) -> String {
        match self {
            Self::Bool => "true or false".into(),
            Self::Int(None, None) => "an integer".into(),
            Self::Int(Some(min), None) => format!("an integer of at least {min}"),
            Self::Int(None, Some(max)) => format!("an integer of at most {max}"),
            Self::Int(Some(min), Some(max)) => format!("an integer from {min} to {max}"),
            Self::Choice(choices) => format!("one of {}", choices.join(", ")),
            Self::Text => "a string".into(),
            Self::Path { must_exist: false } => "a path".into(),
            Self::Path { must_exist: true } => "a path that exists".into(),
            Self::List(None) => "a list, with commas".into(),
            Self::List(Some(choices)) => format!("a list, with commas, of {}", choices.join(", ")),
        }
    }

    /// Parses the text that a user gave.
    pub fn parse(&self, text: &str, place: &Place) -> Option<Datum> {
        let is_in =
            |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
        let datum = match self {
            Self::Bool if is_in(["true", "on", "yes", "1"]) => Datum::Bool(true),
            Self::Bool => is_in(["false", "off", "no", "0"]).then_some(Datum::Bool(false))?,
            Self::Int(..) => Datum::Int(text.trim().parse().ok()?),
            Self::List(_) if text.starts_with('[') => {
                Datum::strings(serde_json::from_str::<Vec<String>>(text).ok()?)
            }
            Self::List(_) => {
                Datum::strings(text.split(',').map(str::trim).filter(|item| !item.is_empty()))
            }
            Self::Choice(choices) if !choices.iter().any(|it| it == text) => text.trim().into(),
            _ => text.into(),
        };
        self.take(&datum, place)
    }

    /// Checks a value that a build file gave, and resolves it if it is a path.
    pub fn take(&self, datum: &Datum, place: &Place) -> Option<Datum> {
        let is_among = |item: &Datum, choices: Option<&Vec<String>>| {
            item.as_str()
                .is_some_and(|text| choices.is_none_or(|all| all.iter().any(|it| it == text)))
        };
        let fits = match (self, datum) {
            (Self::Bool, Datum::Bool(_)) | (Self::Text, Datum::Text(_)) => true,
            (Self::Int(min, max), Datum::Int(it)) => {
                (min.unwrap_or(i64::MIN)..=max.unwrap_or(i64::MAX)).contains(it)
            }
            (Self::Choice(choices), _) => is_among(datum, Some(choices)),
            (Self::Path { .. }, Datum::Text(name)) if !name.is_empty() => {
                return Some(place.resolve(name).to_string_lossy().into_owned().into());
            }
            (Self::List(choices), Datum::List(items)) => {
                items.iter().all(|it| is_among(it, choices.as_ref()))
            }
            _ => false,
        };
        fits.then(|| datum.clone())
    }

    pub fn exists(&self, value: &Datum, scope: &Scope<'_>) -> bool {
        match (self, value) {
            (Self::Path { must_exist: true }, Datum::Text(path)) => {
                scope.presence((**path).into()).is_some()
            }
            _ => true,
        }
    }

    /// Replaces a wrong value, so that the evaluation can go on to the other options.
    pub fn placeholder(&self) -> Datum {
        match self {
            Self::Bool => Datum::Bool(false),
            Self::Int(min, max) => Datum::Int(min.or(*max).unwrap_or(0)),
            Self::Choice(choices) => choices[0].as_str().into(),
            Self::Text => "".into(),
            Self::Path { .. } => ".".into(),
            Self::List(_) => Datum::strings([""; 0]),
        }
    }
}

/// As the user would give it.
pub fn spell(value: &Datum) -> Option<String> {
    match value {
        Datum::Bool(it) => Some(it.to_string()),
        Datum::Int(it) => Some(it.to_string()),
        Datum::List(items) => {
            Some(items.iter().filter_map(Datum::as_str).collect::<Vec<_>>().join(","))
        }
        other => other.as_str().map(str::to_owned),
    }
}
