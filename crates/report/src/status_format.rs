//! `NINJA_STATUS`: the text before each action's description.

use crate::tally::Tally;

#[derive(Clone)]
pub struct StatusFormat(String);

impl Default for StatusFormat {
    fn default() -> Self {
        Self("[%f/%t] ".into())
    }
}

impl StatusFormat {
    pub fn new(format: &str) -> Result<Self, String> {
        let mut characters = format.chars();
        while characters.any(|character| character == '%') {
            match characters.next() {
                Some(letter) if "%strufocpewEWP".contains(letter) => {}
                other => {
                    let letter = String::from_iter(other);
                    return Err(format!("unknown placeholder '%{letter}' in $NINJA_STATUS"));
                }
            }
        }
        Ok(Self(format.to_owned()))
    }

    pub(crate) fn render(&self, tally: &Tally) -> String {
        let (mut text, mut characters) = (String::new(), self.0.chars());
        while let Some(character) = characters.next() {
            match (character == '%').then(|| characters.next()).flatten() {
                Some(letter) => {
                    text += &placeholder(letter, tally).unwrap_or_else(|| "?".to_owned())
                }
                None => text.push(character),
            }
        }
        text
    }
}

fn placeholder(letter: char, tally: &Tally) -> Option<String> {
    let elapsed = tally.now_ms as f64 / 1000.0;
    let left = || tally.estimate().map(|(_, seconds)| seconds);
    let with_hours = || elapsed.max(left().unwrap_or(0.0)) >= 3600.0;
    Some(match letter {
        's' => tally.started.to_string(),
        't' => tally.total.to_string(),
        'r' => tally.running.to_string(),
        'u' => tally.total.saturating_sub(tally.started).to_string(),
        'f' => tally.finished.to_string(),
        'o' => format!("{:.1}", (elapsed > 0.0).then(|| tally.finished as f64 / elapsed)?),
        'c' => format!("{:.1}", tally.recent_rate()?),
        'p' => format!("{:3}%", 100 * tally.finished / tally.total.max(1)),
        'P' => format!("{:3}%", (100.0 * tally.estimate().map_or(0.0, |(done, _)| done)) as u32),
        'e' => format!("{elapsed:.3}"),
        'E' => format!("{:.3}", left()?),
        'w' => clock(elapsed, with_hours()),
        'W' => clock(left()?, with_hours()),
        other => other.to_string(),
    })
}

pub(crate) fn clock(seconds: f64, with_hours: bool) -> String {
    let seconds = seconds as u64;
    match with_hours {
        true => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        false => format!("{:02}:{:02}", seconds / 60, seconds % 60),
    }
}
