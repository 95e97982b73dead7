//! An error in a file, with its line and an excerpt, laid out as Ninja does.

use bstr::ByteSlice;
use std::fmt;

const EXCERPT_WIDTH: usize = 72;

#[derive(Debug, thiserror::Error)]
pub struct SyntaxError {
    pub file: String,
    pub line: usize,
    pub message: String,
    pub excerpt: String,
    column: usize,
}

impl SyntaxError {
    pub(crate) fn new(file: &[u8], text: &[u8], offset: usize, message: String) -> Self {
        let (file, line) = (
            file.to_str_lossy().into_owned(),
            1 + memchr::memchr_iter(b'\n', &text[..offset]).count(),
        );
        Self { file, line, message, excerpt: String::new(), column: 0 }.showing(text, offset)
    }

    /// Takes the excerpt from another place. Ninja reports some faults of a statement at the line
    /// after it, and the number is kept for the tools that compare with it.
    pub(crate) fn showing(mut self, text: &[u8], offset: usize) -> Self {
        // At the end of the file there is nothing to show but the last line.
        let offset = if offset == text.len() {
            text.trim_end_with(|c| c == '\n' || c == '\r').len()
        } else {
            offset
        };
        let line_start = text[..offset].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let column = (offset - line_start).min(line.len());
        let start = if column < EXCERPT_WIDTH { 0 } else { column - EXCERPT_WIDTH / 2 };
        let end = line.len().min(start + EXCERPT_WIDTH);
        let dots = |cut: bool| if cut { "..." } else { "" };
        let printable = line[start..end]
            .chars()
            .map(|c| if c.is_control() && c != '\t' { '\u{fffd}' } else { c });
        self.excerpt = format!(
            "{}{}{}",
            dots(start > 0),
            printable.collect::<String>(),
            dots(end - start == EXCERPT_WIDTH)
        );
        self.column = dots(start > 0).len() + line[start..column].chars().count();
        self
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, message, excerpt, column } = self;
        write!(formatter, "{file}:{line}: {message}\n{excerpt}\n{:column$}^ near here", "")
    }
}
