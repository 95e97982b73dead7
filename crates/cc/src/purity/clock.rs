//! Whether a generator's outputs tell the time. Programs read the clock without a system call, so
//! no tracer sees that, but what they write of it can be recognised.

use bstr::ByteSlice;
use hone_base::{Mapping, Stamp, path};
use hone_graph::TraceSummary;
use std::fs::File;
use std::ops::RangeInclusive;
use time::UtcDateTime;

const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 24 * 60 * 60;
/// Every time zone differs from UTC by a multiple of this many seconds.
const QUARTER_HOUR: i64 = 15 * 60;
/// Formats keep a binary time in their headers. Further on, a match would mostly be chance.
const HEADER: usize = 4096;

#[derive(Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Told {
    Nothing,
    Year,
    Time,
}

/// Whether a script asks for the time in a form of its own, which no search of the outputs may find.
pub fn is_formatted(mentions: &super::mentions::Mentions<'_>) -> bool {
    let asks = ["strftime", "datetime.now(", "utcnow(", ".today(", "localtime", "Time.now"];
    asks.iter().any(|it| mentions.word(it)) && !mentions.word("SOURCE_DATE_EPOCH")
}

pub fn in_outputs(summary: &TraceSummary<'_>) -> Told {
    let run = Run::new(summary.began / SECOND - 1..=Stamp::now() / SECOND);
    let texts = summary.written.iter().map(|it| Mapping::whole(&File::open(path::from_bytes(it))?));
    texts.flatten().map(|text| run.told_in(&text)).max().unwrap_or(Told::Nothing)
}

/// Whether preprocessed text has what `__TIME__` or `__TIMESTAMP__` may have expanded to.
pub fn has_a_time_of_day(text: &[u8]) -> bool {
    let is_time = |colon: usize| {
        number(text, colon.checked_sub(2)?, 2)?;
        number(text, colon + 1, 2).and(number(text, colon + 4, 2))?;
        (text[colon + 3] == b':').then_some(())
    };
    text.find_iter(":").any(|it| is_time(it).is_some())
}

struct Run {
    /// Since the epoch.
    seconds: RangeInclusive<i64>,
    /// The run's date in any time zone, in the usual spellings.
    dates: Vec<String>,
    year: String,
}

impl Run {
    fn new(seconds: RangeInclusive<i64>) -> Self {
        let at =
            |second| UtcDateTime::from_unix_timestamp(second).unwrap_or(UtcDateTime::UNIX_EPOCH);
        let mut dates = Vec::new();
        for moment in [-DAY, 0, DAY].map(|shift| at(seconds.end() + shift)) {
            let (year, month, day) = (moment.year(), moment.month() as u8, moment.day());
            for by in ["", "-", "/", ".", "_"] {
                dates.push(format!("{year}{by}{month:02}{by}{day:02}"));
                dates.push(format!("{day:02}{by}{month:02}{by}{year}"));
                dates.push(format!("{month:02}{by}{day:02}{by}{year}"));
            }
            let name = moment.month().to_string();
            for name in [&name[..3], &name] {
                for day in [format!("{day}"), format!("{day:2}"), format!("{day:02}")] {
                    dates.extend(["", ","].map(|comma| format!("{name} {day}{comma} {year}")));
                    dates.push(format!("{day} {name} {year}"));
                }
            }
        }
        Self { year: at(*seconds.end()).year().to_string(), seconds, dates }
    }

    fn told_in(&self, text: &[u8]) -> Told {
        let has_year = text.contains_str(&self.year);
        if self.has_seconds(text)
            || self.has_time_of_day(text)
            || (has_year && self.dates.iter().any(|date| text.contains_str(date)))
        {
            Told::Time
        } else if has_year {
            Told::Year
        } else {
            Told::Nothing
        }
    }

    /// Whether `text` has the run's Unix time, in decimal or as a binary word.
    fn has_seconds(&self, text: &[u8]) -> bool {
        let is_now = |second: i64| self.seconds.contains(&second);
        let ends = [self.seconds.start(), self.seconds.end()].map(|it| (it / 100_000).to_string());
        let mut starts = ends.iter().flat_map(|digits| text.find_iter(digits));
        let mut words = text[..text.len().min(HEADER)].array_windows::<4>();
        starts.any(|start| number(text, start, 10).is_some_and(is_now))
            || words.any(|&it| {
                [u32::from_le_bytes(it), u32::from_be_bytes(it)]
                    .into_iter()
                    .any(|it| is_now(it.into()))
            })
    }

    /// Whether `text` has the run's time of day as `H:MM:SS`, in any time zone.
    fn has_time_of_day(&self, text: &[u8]) -> bool {
        let second_at = |colon: usize| {
            number(text, colon.checked_sub(1)?, 1)?;
            (text.get(colon + 3) == Some(&b':')).then_some(())?;
            Some(number(text, colon + 1, 2)? * 60 + number(text, colon + 4, 2)?)
        };
        let (start, end) = (self.seconds.start(), self.seconds.end());
        let mut seconds = text.find_iter(":").filter_map(second_at);
        seconds.any(|second| (second - start).rem_euclid(QUARTER_HOUR) <= end - start)
    }
}

fn number(text: &[u8], start: usize, len: usize) -> Option<i64> {
    let digits = text.get(start..start + len).filter(|it| it.iter().all(u8::is_ascii_digit))?;
    digits.to_str().ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_of_the_run_is_recognised_in_each_form_and_no_other_time_is() {
        // From 2023-11-14 22:13:20 UTC.
        let run = Run::new(1_700_000_000..=1_700_000_002);
        for text in ["t=1700000001.5", "1700000002123", "2023-11-15", "Nov 14 2023", "03:43:21"] {
            assert_eq!(run.told_in(text.as_bytes()), Told::Time, "{text}");
        }
        assert_eq!(run.told_in(&1_700_000_001u32.to_le_bytes()), Told::Time);
        assert_eq!(run.told_in(b"(c) 2023, since 2023-01-02"), Told::Year);
        assert_eq!(run.told_in(b"1700000003 22:13:23 2022-11-14 a:13:20"), Told::Nothing);
    }
}
