//! Outcomes as JUnit XML.

use super::outcome::{Outcome, Verdict};
use anyhow::{Context, Result};
use hone_base::publish;
use std::path::Path;

pub fn write(file: &Path, suites: &[(&str, Vec<Outcome>)]) -> Result<()> {
    let (all, each) =
        (counts(suites.iter().flat_map(|it| &it.1)), suites.iter().map(|it| suite(it.0, &it.1)));
    let declaration = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
    let text =
        format!("{declaration}\n<testsuites {all}>\n{}</testsuites>\n", String::from_iter(each));
    // It may be a device or a pipe, which must not be replaced.
    let written =
        if file.exists() { std::fs::write(file, text) } else { publish(file, text.as_bytes()) };
    written.with_context(|| format!("cannot write {}", file.display()))
}

fn suite(name: &str, outcomes: &[Outcome]) -> String {
    let project = escape(name);
    let case = |outcome: &Outcome| {
        let failure = |kind, reason| {
            format!("      <failure type=\"{kind}\" message=\"{}\"/>\n", escape(reason))
        };
        let verdict = match &outcome.verdict {
            Verdict::Passed => String::new(),
            Verdict::Skipped => "      <skipped/>\n".into(),
            Verdict::Failed(reason) => failure("failure", reason),
            Verdict::TimedOut(reason) => failure("timeout", reason),
        };
        let (name, seconds, output) =
            (escape(&outcome.name), outcome.time.as_secs_f64(), escape(&outcome.output));
        format!(
            "    <testcase name=\"{name}\" classname=\"{project}\" time=\"{seconds:.3}\">\n\
             {verdict}      <system-out>{output}</system-out>\n    </testcase>\n"
        )
    };
    let cases: String = outcomes.iter().map(case).collect();
    format!("  <testsuite name=\"{project}\" {}>\n{cases}  </testsuite>\n", counts(outcomes.iter()))
}

fn counts<'a>(outcomes: impl Iterator<Item = &'a Outcome> + Clone) -> String {
    format!(
        "tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\" time=\"{:.3}\"",
        outcomes.clone().count(),
        outcomes.clone().filter(|it| it.fault().is_some()).count(),
        outcomes.clone().filter(|it| it.is_skipped()).count(),
        outcomes.map(|it| it.time.as_secs_f64()).sum::<f64>().abs()
    )
}

/// XML has no way at all to write most control characters.
fn escape(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '<' | '>' | '"' | '\r' => format!("&#{};", u32::from(c)),
        '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}' => {
            char::REPLACEMENT_CHARACTER.into()
        }
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}
