//! The results of tests as JUnit XML.

use super::{Outcome, Verdict};

pub(super) fn report(project: &str, outcomes: &[Outcome<'_>]) -> String {
    let project = escape(project);
    let case = |outcome: &Outcome<'_>| {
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
            (escape(outcome.name), outcome.time.as_secs_f64(), escape(&outcome.output));
        format!(
            "    <testcase name=\"{name}\" classname=\"{project}\" time=\"{seconds:.3}\">\n\
             {verdict}      <system-out>{output}</system-out>\n    </testcase>\n"
        )
    };
    let counts = format!(
        "name=\"{project}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\" time=\"{:.3}\"",
        outcomes.len(),
        outcomes.iter().filter(|it| it.fault().is_some()).count(),
        outcomes.iter().filter(|it| it.is_skipped()).count(),
        outcomes.iter().map(|it| it.time).sum::<std::time::Duration>().as_secs_f64()
    );
    let cases: String = outcomes.iter().map(case).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite {counts}>\n{cases}  </testsuite>\n</testsuites>\n"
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
