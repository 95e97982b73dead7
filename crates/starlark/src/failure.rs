//! An error in Starlark as a person reads it: the place, an excerpt and the calls that led there.

use crate::PRELUDE_DIRECTORY;
use starlark::ErrorKind;
use starlark::codemap::FileSpan;
use std::fmt;

const WIDEST_EXCERPT: usize = 120;
const MAX_FRAMES: usize = 16;
const LONGEST_MESSAGE: usize = 8000;

#[derive(Clone, Debug)]
pub struct Failure {
    message: String,
    /// The innermost place that is the user's own.
    place: Option<FileSpan>,
    /// Innermost first: each place, and the function that it is in.
    frames: Vec<(FileSpan, String)>,
}

impl Failure {
    pub fn new(message: String, place: Option<FileSpan>) -> Self {
        Self { message, place, frames: Vec::new() }
    }

    /// One that came from a file which this one loads gains the calls of this one.
    pub fn of(error: &starlark::Error) -> Self {
        let mut failure = match error.kind() {
            ErrorKind::Native(inner) | ErrorKind::Other(inner)
                if let Some(inner) = inner.downcast_ref::<Self>() =>
            {
                inner.clone()
            }
            ErrorKind::Fail(inner) => Self::new(inner.to_string().trim_start().to_owned(), None),
            ErrorKind::Native(inner) | ErrorKind::Other(inner) => {
                Self::new(format!("{inner:#}"), None)
            }
            kind => Self::new(kind.to_string(), None),
        };
        let (mut frames, mut function) = (Vec::new(), "the top level");
        for frame in &error.call_stack().frames {
            frames.extend(frame.location.clone().map(|place| (place, function.to_owned())));
            function = &frame.name;
        }
        let is_new = |place: &&FileSpan| frames.last().is_none_or(|last| last.0 != **place);
        let innermost =
            error.span().filter(is_new).map(|place| (place.clone(), function.to_owned()));
        failure.frames.extend(frames.into_iter().chain(innermost).rev());
        let mut places = failure.frames.iter().map(|frame| &frame.0);
        let own = places.find(|place| !place.filename().starts_with(PRELUDE_DIRECTORY));
        failure.place = failure.place.take().or(own.cloned());
        failure
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn reword(self, message: String) -> Self {
        Self { message, ..self }
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = &self.message[..self.message.floor_char_boundary(LONGEST_MESSAGE)];
        let Some(place) = self.place.as_ref().or(self.frames.first().map(|it| &it.0)) else {
            return f.write_str(message);
        };
        let span = place.resolve_span();
        let (number, column) = (span.begin.line + 1, span.begin.column);
        writeln!(f, "{}:{number}:{}: {message}", place.filename(), column + 1)?;

        let line = place.file.source_line(span.begin.line);
        let skipped = if column > WIDEST_EXCERPT - 20 { column - 40 } else { 0 };
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let shown: String = line.chars().skip(skipped).take(WIDEST_EXCERPT).map(visible).collect();
        let end = if span.end.line == span.begin.line { span.end.column } else { usize::MAX };
        let width = (end - skipped).min(shown.chars().count()).saturating_sub(column - skipped);
        let (margin, lead) = (" ".repeat(number.to_string().len()), " ".repeat(column - skipped));
        write!(f, "  {number} | {shown}\n  {margin} | {lead}{}", "^".repeat(width.max(1)))?;

        if self.frames.iter().any(|frame| frame.0 != *place) {
            f.write_str("\ncall stack, innermost first:")?;
            let hidden = MAX_FRAMES / 2..self.frames.len().saturating_sub(MAX_FRAMES / 2);
            for (index, (place, function)) in self.frames.iter().enumerate() {
                match hidden.contains(&index) {
                    true if index == hidden.start => write!(f, "\n  … {} more", hidden.len())?,
                    true => {}
                    false => write!(f, "\n  {}, in {function}", file_and_line(place))?,
                }
            }
        }
        Ok(())
    }
}

pub fn file_and_line(place: &FileSpan) -> String {
    format!("{}:{}", place.filename(), place.resolve_span().begin.line + 1)
}

/// Says what is allowed in place of a name that is not.
pub fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let near = hone_base::did_you_mean(name.as_bytes(), known.clone().map(str::as_bytes));
    match known.collect::<Vec<_>>().join(", ") {
        all if all.is_empty() => format!("there is no {what} '{name}', nor any other"),
        all if near.is_empty() => format!("there is no {what} '{name}'; there are: {all}"),
        all => format!("there is no {what} '{name}'{near} There are: {all}"),
    }
}
