//! Putting values into a line for the shell, each in the form that stays text where it stands.

use super::arguments::{Arguments, Part, Quoting, Spelling, Style, parts_of};
use super::pipelines::{self, Writers};
use super::{Datum, Fields};
use anyhow::{Context, Result, bail, ensure};
use hone_base::shell::{Context as Quoted, Reader};
use std::sync::Arc;

#[derive(Default)]
struct Line {
    /// Assignments to the variables that carry values into a here-document.
    assignments: Vec<Part>,
    parts: Vec<Part>,
    text: String,
    reader: Reader,
}

pub fn substitute(template: &str, values: &Fields) -> Result<Vec<Part>> {
    ensure!(!template.is_empty(), "the command is empty");
    let mut writers = Writers::default();
    let parts = read(template, values, &mut writers)?;
    let strict = template.contains(['\n', ';']).then(|| Part::Text("set -e; ".into()));
    let Some(guarded) = writers.guard(template) else {
        return Ok(strict.into_iter().chain(parts).collect());
    };
    let parts = strict.into_iter().chain(read(&guarded, values, &mut Writers::default())?);
    let joined = Style { delimiter: Some(String::new()), ..Style::default() };
    let quoted = Style { quoting: Some(Quoting::Bare), ..Style::default() };
    let nested = |parts, style| Part::Nested(Arc::new(Arguments::new(parts, Vec::new(), style)));
    let line = nested(vec![nested(parts.collect(), joined)], quoted);
    Ok(vec![Part::Text("hone_line=".into()), line, Part::Text(pipelines::RUN.into())])
}

fn read(template: &str, values: &Fields, writers: &mut Writers) -> Result<Vec<Part>> {
    let (mut line, mut rest) = (Line::default(), template);
    while !rest.is_empty() {
        if line.reader.context() == Quoted::Commands {
            writers.see(template, template.len() - rest.len(), line.reader.open().len());
        }
        if let Some((datum, len)) = reference(rest, values)? {
            line.insert(datum).with_context(|| format!("{} cannot stand there", &rest[..len]))?;
            rest = &rest[len..];
            continue;
        }
        rest = rest.strip_prefix('$').filter(|after| after.starts_with('$')).unwrap_or(rest);
        let len = line.reader.advance(rest.as_bytes());
        line.text.push_str(&rest[..len]);
        rest = &rest[len..];
    }
    Ok([line.assignments, line.parts, vec![Part::Text(line.text.into())]].concat())
}

impl Line {
    fn insert(&mut self, value: &Datum) -> Result<()> {
        let words = |quoting| {
            let style =
                Style { quoting: Some(quoting), delimiter: Some(" ".into()), ..Style::default() };
            parts_of(value)
                .map(|parts| Part::Nested(Arc::new(Arguments::new(parts, Vec::new(), style))))
        };
        ensure!(
            !self.reader.is_lost(),
            "it follows a `case` within `$(…)`; set a variable of the shell to it first"
        );
        ensure!(
            !self.reader.open().contains(&Quoted::Backticks),
            "write `$(…)` in place of backticks"
        );
        let part = match self.reader.context() {
            Quoted::Commands | Quoted::Backticks => words(Quoting::Bare)?,
            Quoted::SingleQuotes => words(Quoting::InSingleQuotes)?,
            Quoted::DoubleQuotes => words(Quoting::InDoubleQuotes)?,
            Quoted::Arithmetic => {
                let text = Arguments::of(value)?.words(Spelling::Relative).join(" ");
                ensure!(text.parse::<i64>().is_ok(), "arithmetic takes an integer, not {text:?}");
                Part::Text(text.into())
            }
            Quoted::LiteralDocument => {
                bail!(
                    "the delimiter of its here-document is in quotes; drop them, or write `$$` for a `$`"
                )
            }
            Quoted::Document => {
                let name = format!("hone_{}", self.assignments.len());
                let [start, end] =
                    [format!("{name}='"), "'; ".into()].map(|it| Part::Text(it.into()));
                self.assignments.extend([start, words(Quoting::InSingleQuotes)?, end]);
                Part::Text(format!("${{{name}}}").into())
            }
        };
        self.parts.extend([Part::Text(std::mem::take(&mut self.text).into()), part]);
        self.reader.skip_text();
        Ok(())
    }
}

/// The value that `text` starts by naming, and the length of the reference.
fn reference<'a>(text: &str, values: &'a Fields) -> Result<Option<(&'a Datum, usize)>> {
    let Some(after) = text.strip_prefix('$') else { return Ok(None) };
    let (name, len) = match after.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
        Some((inner, _)) => (inner, inner.len() + 3),
        None => {
            let len =
                after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
            (&after[..len], len + 1)
        }
    };
    let indexed = name.strip_suffix(']').and_then(|it| it.split_once('['));
    let (name, index) = indexed.map_or((name, None), |it| (it.0, Some(it.1)));
    let (Some(value), Some(index)) = (values.get(name), index) else {
        return Ok(values.get(name).map(|value| (value, len)));
    };
    let items = value.as_list().unwrap_or(std::slice::from_ref(value));
    let item = index.parse().ok().and_then(|index: usize| items.get(index));
    item.map(|item| Some((item, len))).with_context(|| {
        format!("{} is out of range: `{name}` has {} items", &text[..len], items.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_value_is_refused_where_it_could_not_stay_text() {
        let values = Fields::new(vec![("v".into(), "x".into())]);
        for template in [
            "echo `echo $v`",
            "echo $(( $v ))",
            "cat <<'E'\n$v\nE",
            "echo \"$(case a in a) echo $v;; esac)\"",
        ] {
            assert!(substitute(template, &values).is_err(), "{template}");
        }
    }

    #[test]
    fn a_pipeline_fails_with_any_of_its_commands_unless_its_reader_has_had_enough() {
        let values = Fields::new(vec![("v".into(), "it's".into())]);
        let run = |template: &str| {
            let style = Style { delimiter: Some(String::new()), ..Style::default() };
            let line = Arguments::new(substitute(template, &values).unwrap(), Vec::new(), style);
            let line = line.words(Spelling::Relative).concat();
            let output = std::process::Command::new("sh").args(["-c", &line]).output().unwrap();
            (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
        };
        for (template, status, output) in [
            ("(echo $v; exit 3) | cat", 3, "it's\n"),
            ("echo a | sh -c 'kill -9 $$$$' | cat; echo never", 137, ""),
            ("x=\"$(false | cat)\"; echo never", 1, ""),
            ("{ false; echo never; } | cat", 1, ""),
            ("false | cat || echo 'a\\tb|'", 0, "a\tb|\n"),
            ("yes $v 2>&1 | head -1 && echo b", 0, "it's\nb\n"),
            ("if yes | cat | grep -q y; then echo found; fi", 0, "found\n"),
            (
                "for it in a b; do yes $it | head -1; done | while read it; do echo $it; done",
                0,
                "a\nb\n",
            ),
            ("echo -n {a,b} | rev", 0, "}b,a{"),
            ("sort() { cat | tac; }; printf 'a\\nb\\n' | sort", 0, "b\na\n"),
            ("sh -c 'trap \"\" PIPE; yes; exit 1' 2>/dev/null | head -1", 0, "y\n"),
            ("false | head -1; echo never", 1, ""),
            ("if sh -c 'echo a; exit 1' | grep -c a; then echo found; fi", 0, "1\nfound\n"),
            ("x='c|d'; echo \"$(echo a)/$(echo b | rev)\" ${x%|*}", 0, "a/b c\n"),
            ("while :; do echo a; done |\n  head -1", 0, "a\n"),
            ("case $(yes | head -1) in x | y) echo z;; esac", 0, "z\n"),
            ("case a in b | a) yes | head -1;; c|d) ;; esac | cat", 0, "y\n"),
            ("cat <<E | cat # a | b\n$v | c\nE\necho a \\\n | cat", 0, "it's | c\na\n"),
            ("! false | cat && echo $(( 1 | 2 )) ${none:-a}", 0, "3 a\n"),
            ("f() { yes; }; f | head -1; echo \"${none:-a|b}\" ${v}|cat", 0, "y\na|b it's\n"),
        ] {
            assert_eq!(run(template), (status, output.into()), "{template}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 60, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_value_stays_text_wherever_it_stands(value in r#"[ a'"$`\\;()*#é\n]{0,8}x"#) {
            let values = Fields::new(vec![("v".into(), value.as_str().into()), ("n".into(), Datum::Int(2))]);
            let template = "# it's $v\nprintf '%s|' $v \"$v\" '${v[0]}' \"$(printf %s $v)\" '$$v' $((2 << ${n}))\ncat <<-END\nit's $v|\n\tEND\nprintf %s $v";
            let style = Style { delimiter: Some(String::new()), ..Style::default() };
            let line = Arguments::new(substitute(template, &values).unwrap(), Vec::new(), style);
            let output = std::process::Command::new("sh").arg("-c").arg(line.words(Spelling::Relative).concat()).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{value}|").repeat(4) + &format!("$v|8|it's {value}|\n{value}"));
        }
    }
}
