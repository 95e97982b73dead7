//! Makes a pipeline fail if any of its commands does, unless the cause is a reader that exits early.
//!
//! `pipefail` alone would fail `yes | head`, and make `seq 99999 | grep -q 5` false by chance.

use std::ops::Range;

/// Goes at the start of a writer, which is a subshell. A pipe that has lost its reader counts as
/// ready for input, which tells a writer that was cut short from one that has failed.
const FORGIVE_BROKEN_PIPE: &str =
    "{ trap '[ $$? = 0 ] || ! read -t 0 <&1 || exit 0' EXIT; trap 'exit 0' PIPE; ";
/// In a condition only the last command decides, as in any shell, unless a writer was killed.
const FORGIVE_FAILURE: &str =
    "{ trap '[ $$? != 137 ] || kill -9 $$$$; exit 0' EXIT; trap 'exit 0' PIPE; ";
const AFTER_WRITER: &str = "; } ";
/// Follows the assignment of the whole line to `hone_line`. dash lacks `read -t`, so bash runs the
/// line, with options that make it act like dash. BusyBox's shell needs no help.
pub const RUN: &str = "; if command -v bash >/dev/null; then BASH_ENV= exec bash +B -O xpg_echo \
    -O inherit_errexit -o pipefail -c \"$hone_line\" sh \"$@\"; fi; set -o pipefail; eval \"$hone_line\"";

/// These read all their input, so their writer cannot get `SIGPIPE` and needs no guard.
const WHOLE_READERS: &str = "cat sort uniq wc tr cut tee tail gzip xz base64 cksum sha256sum";

/// Finds the commands of a template that write to a pipe.
#[derive(Default)]
pub struct Writers {
    /// For each depth of brackets and quotes, where the current command starts.
    starts: Vec<Option<usize>>,
    /// Where each compound command that is open starts, and whether it is a `case`.
    compounds: Vec<(usize, bool)>,
    /// The depth of a `case` whose `in` is yet to come. Its subject may have commands and brackets.
    subject_depth: Option<usize>,
    /// The patterns of a `case` come next, among which `|` is no pipe.
    expects_pattern: bool,
    /// Between `if` and `then`, or `while` and `do`.
    is_in_condition: bool,
    /// The end of the `${…}` that is open, in which `|` is no pipe.
    expansion_end: usize,
    /// Each with whether it is in a condition.
    found: Vec<(Range<usize>, bool)>,
}

impl Writers {
    /// Call this for each position of `template` that is outside quotes, in order.
    pub fn see(&mut self, template: &str, place: usize, depth: usize) {
        self.starts.resize(depth + 1, None);
        let (start, (before, rest)) = (&mut self.starts[depth], template.split_at(place));
        let is_end = |c: char| c.is_whitespace() || ";&|()<>".contains(c);
        let starts_word = before.chars().next_back().is_none_or(is_end);
        let word = rest.split(is_end).next().filter(|_| starts_word).unwrap_or_default();
        let is_in_case = self.compounds.last().is_some_and(|it| it.1);
        match rest.chars().next().unwrap_or_default() {
            _ if place < self.expansion_end => {}
            '{' if before.ends_with('$') => {
                self.expansion_end = place + rest.find('}').unwrap_or(0)
            }
            _ if word == "in" && self.subject_depth == Some(depth) => {
                (self.subject_depth, self.expects_pattern) = (None, true)
            }
            _ if self.expects_pattern && word != "esac" => {
                (self.expects_pattern, *start) = (!rest.starts_with(')'), None)
            }
            '&' | '|' if before.ends_with(['<', '>']) => {}
            '|' if !rest.starts_with("||") => {
                self.found.extend(start.take().map(|it| (it..place, self.is_in_condition)))
            }
            // The head of a function is no part of its first command.
            '(' if rest[1..].trim_start().starts_with(')') => *start = None,
            ')' => *start = None,
            ';' | '&' | '|' | '\n' => {
                (self.expects_pattern, *start) = (is_in_case && rest.starts_with(";;"), None)
            }
            ' ' | '\t' | '#' | '\\' if !rest.starts_with('\\') || rest.starts_with("\\\n") => {}
            _ if start.is_some() || !starts_word => {}
            _ => match word {
                "if" | "while" | "until" | "{" => {
                    self.compounds.push((place, false));
                    self.is_in_condition |= word != "{";
                }
                "for" | "case" => {
                    self.compounds.push((place, word == "case"));
                    (self.subject_depth, *start) = ((word == "case").then_some(depth), Some(place));
                }
                "fi" | "done" | "}" | "esac" => {
                    (self.expects_pattern, *start) = (false, self.compounds.pop().map(|it| it.0))
                }
                "then" | "do" | "elif" => self.is_in_condition = word == "elif",
                "else" | "!" => {}
                _ => *start = Some(place),
            },
        }
    }

    /// Wraps the writers that need a guard. `None` if the template has no pipeline.
    pub fn guard(self, template: &str) -> Option<String> {
        let mut marks = Vec::new();
        for (writer, is_in_condition) in self.found.iter().rev() {
            let reader = template[writer.end + 1..].trim_start();
            let is_cut_short =
                marks.contains(&(template.len() - reader.len(), FORGIVE_BROKEN_PIPE));
            if *is_in_condition || is_cut_short || !reads_to_the_end(reader) {
                let before = if *is_in_condition { FORGIVE_FAILURE } else { FORGIVE_BROKEN_PIPE };
                marks.extend([(writer.start, before), (writer.end, AFTER_WRITER)]);
            }
        }
        marks.sort_unstable();
        let mut guarded = template.to_owned();
        marks.iter().rev().for_each(|&(place, text)| guarded.insert_str(place, text));
        (!self.found.is_empty()).then_some(guarded)
    }
}

/// For the text from the start of a command to the end of the template.
fn reads_to_the_end(command: &str) -> bool {
    let mut words = command.split_whitespace();
    let (name, operand) = (words.next().unwrap_or_default(), words.find(|it| !it.starts_with('-')));
    match name {
        "sed" => !command.contains(['q', 'Q']) && !command.contains("-f"),
        "awk" => !command.contains("exit") && !command.contains("BEGIN") && !command.contains("-f"),
        // Given a file, it would not read the pipe at all.
        _ => {
            WHOLE_READERS.split(' ').any(|it| it == name)
                && (["tr", "tee"].contains(&name)
                    || operand.is_none_or(|it| it.starts_with(['>', '|', '&', ';'])))
        }
    }
}
