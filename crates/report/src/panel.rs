//! The live rows at the bottom of a terminal: the status, and what is running for how long.

use crate::lines::without_escapes;
use crate::status_format::clock;
use crate::tally::Tally;
use bstr::ByteSlice;
use hone_graph::ActionId;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const MAX_ROWS: usize = 12;
/// An estimate made sooner than this, or for less than this, is not worth reading.
const ESTIMATE_AFTER_MS: u64 = 1000;

/// Clears the panel, at whose start the cursor always rests.
pub const ERASE: &[u8] = b"\r\x1b[J";

#[derive(Default)]
pub struct Panel {
    /// Oldest first: each action, when it started, and its description.
    running: Vec<(ActionId, u64, String)>,
}

impl Panel {
    pub fn start(&mut self, action: ActionId, at_ms: u64, description: &[u8]) {
        self.running.push((action, at_ms, one_line(description)));
    }

    pub fn finish(&mut self, action: ActionId) {
        self.running.retain(|(other, ..)| *other != action);
    }

    pub fn clear(&mut self) {
        self.running.clear();
    }

    pub fn render(&self, status: &[u8], tally: &Tally, (columns, rows): (usize, usize)) -> Vec<u8> {
        // A row that fills the last column would wrap on some terminals.
        let width = columns.saturating_sub(1);
        let left = tally
            .estimate()
            .map(|(_, seconds)| seconds)
            .filter(|&seconds| tally.now_ms >= ESTIMATE_AFTER_MS && seconds >= 1.0);
        let left = left
            .map(|seconds| format!("  ({} left)", clock(seconds, seconds >= 3600.0)))
            .filter(|text| 2 * text.len() < width)
            .unwrap_or_default();
        let mut lines = vec![fit(status, width - left.len()) + &left];

        let room = MAX_ROWS.min(rows.saturating_sub(2));
        let shown = if self.running.len() > room { room.saturating_sub(1) } else { room };
        for (_, started, description) in self.running.iter().take(shown) {
            let age = tally.now_ms.saturating_sub(*started) as f64 / 1000.0;
            lines.push(elide(&format!("{age:7.1}s  {description}"), width));
        }
        if self.running.len() > shown && room > 0 {
            lines.push(elide(&format!("          and {} more", self.running.len() - shown), width));
        }
        let back =
            if lines.len() > 1 { format!("\x1b[{}A", lines.len() - 1) } else { String::new() };
        format!("\r{}\x1b[J{back}\r", lines.join("\x1b[K\n")).into_bytes()
    }
}

/// One row of at most `width` columns. It keeps its colours if it fits as it is.
pub fn fit(text: &[u8], width: usize) -> String {
    let plain = one_line(text);
    if plain.width() <= width && text.find_byteset("\n\r\t").is_none() {
        text.to_str_lossy().into_owned()
    } else {
        elide(&plain, width)
    }
}

fn one_line(text: &[u8]) -> String {
    without_escapes(text).to_str_lossy().replace(char::is_control, " ")
}

/// Cuts the middle out, since both a verb and a file's name are worth keeping.
fn elide(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let within = |mut room: usize| {
        move |character: &char| {
            room.checked_sub(character.width().unwrap_or(0)).map(|left| room = left).is_some()
        }
    };
    let room = width.saturating_sub(3);
    let end: Vec<_> = text.chars().rev().take_while(within(room - room / 2)).collect();
    text.chars()
        .take_while(within(room / 2))
        .chain("...".chars().take(width))
        .chain(end.into_iter().rev())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_never_exceeds_its_width() {
        assert_eq!(fit(b"Building a/long/path.o", 15), "Buildi...path.o");
        assert_eq!(fit(b"\x1b[1mfits\x1b[0m", 4), "\x1b[1mfits\x1b[0m");
        for width in 0..30 {
            assert!(fit("漢字のパス\nwith é.o".as_bytes(), width).width() <= width);
        }
    }
}
