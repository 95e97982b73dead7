//! Makes a pipeline fail if any of its commands does, other than by its reader having had enough.
//!
//! `pipefail` alone would fail `yes | head`, and make `seq 99999 | grep -q 5` false by chance.

use std::ops::Range;

/// Goes at the start of a writer, which is a subshell. 141 is the status after `SIGPIPE`.
const BEFORE_WRITER: &str = "{ trap '[ $$? != 141 ] || exit 0' EXIT; trap 'exit 0' PIPE; ";
const AFTER_WRITER: &str = "; } ";
/// Follows the assignment of the whole line to `hone_line`. Older releases of dash have no `pipefail`.
pub const RUN: &str = "; if (set -o pipefail) 2>/dev/null; then set -o pipefail; eval \"$hone_line\"; \
    else exec bash --posix -O xpg_echo -o pipefail -c \"$hone_line\" sh \"$@\"; fi";

/// Finds the commands of a template that write to a pipe.
#[derive(Default)]
pub struct Writers {
    /// For each depth of brackets and quotes, where the current command starts.
    starts: Vec<Option<usize>>,
    /// Where each compound command that is open starts, and whether it is a `case`.
    compounds: Vec<(usize, bool)>,
    /// The patterns of a `case` come next, among which `|` is no pipe.
    expects_pattern: bool,
    found: Vec<Range<usize>>,
}

impl Writers {
    /// For each piece of `template` that is outside quotes, in order.
    pub fn see(&mut self, template: &str, place: usize, depth: usize) {
        self.starts.resize(depth + 1, None);
        let (start, (before, rest)) = (&mut self.starts[depth], template.split_at(place));
        let is_end = |c: char| c.is_whitespace() || ";&|()<>".contains(c);
        let starts_word = before.chars().next_back().is_none_or(is_end);
        let word = rest.split(is_end).next().filter(|_| starts_word).unwrap_or_default();
        let is_in_case = self.compounds.last().is_some_and(|it| it.1);
        match rest.chars().next().unwrap_or_default() {
            _ if self.expects_pattern && word != "esac" => {
                (self.expects_pattern, *start) = (!rest.starts_with(')'), None)
            }
            '&' | '|' if before.ends_with(['<', '>']) => {}
            '|' if !rest.starts_with("||") => self.found.extend(start.take().map(|it| it..place)),
            ';' | '&' | '|' | '\n' => {
                (self.expects_pattern, *start) = (is_in_case && rest.starts_with(";;"), None)
            }
            ' ' | '\t' | '#' | '\\' if !rest.starts_with('\\') || rest.starts_with("\\\n") => {}
            _ if start.is_some() || !starts_word => {}
            _ => match word {
                "if" | "while" | "until" | "{" => self.compounds.push((place, false)),
                "for" | "case" => {
                    self.compounds.push((place, word == "case"));
                    (self.expects_pattern, *start) = (word == "case", Some(place));
                }
                "fi" | "done" | "}" | "esac" => {
                    (self.expects_pattern, *start) = (false, self.compounds.pop().map(|it| it.0))
                }
                "then" | "else" | "elif" | "do" | "!" => {}
                _ => *start = Some(place),
            },
        }
    }

    /// `None` if there are none.
    pub fn guard(self, template: &str) -> Option<String> {
        let marks =
            self.found.iter().flat_map(|it| [(it.start, BEFORE_WRITER), (it.end, AFTER_WRITER)]);
        let mut marks: Vec<_> = marks.collect();
        marks.sort_unstable();
        let mut guarded = template.to_owned();
        marks.iter().rev().for_each(|&(place, text)| guarded.insert_str(place, text));
        (!marks.is_empty()).then_some(guarded)
    }
}
