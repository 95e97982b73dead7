//! How two texts of a source differ, and a third text whose preprocessing shows whether that matters.

use super::has_word;
use super::lines::{self, Kind, Line, may_fall_through};
use bstr::ByteSlice;
use hone_graph::Edit;
use imara_diff::{Algorithm, Diff, InternedInput, Interner};
use std::collections::BTreeSet;
use std::ops::Range;

/// Each line that has moved is numbered from here, so that any use of `__LINE__` shows.
pub const MOVED_LINE: &str = "1987600000";
/// All that those numbers have in common.
pub const MOVED_MARK: &str = "19876";
const MAX_LINES: usize = 99_999;
const MAX_HUNKS: usize = 256;

struct Hunk {
    old: Range<usize>,
    new: Range<usize>,
}

pub struct Difference<'a> {
    pub path: &'a [u8],
    old: Vec<Line<'a>>,
    new: Vec<Line<'a>>,
    hunks: Vec<Hunk>,
    /// The index of the first new line, other than a definition or a condition, whose number has changed.
    first_moved: Option<usize>,
}

impl<'a> Difference<'a> {
    /// `None` if it matters, or if no trial could show that it does not.
    pub fn of(edit: &'a Edit, has_line_comments: bool) -> Option<Self> {
        let (old, new) = (
            lines::split(&edit.old, has_line_comments)?,
            lines::split(&edit.new, has_line_comments)?,
        );
        (edit.old.ends_with(b"\n") == edit.new.ends_with(b"\n") && new.last()?.number < MAX_LINES)
            .then_some(())?;
        let mut input = InternedInput {
            before: Vec::new(),
            after: Vec::new(),
            interner: Interner::new(new.len()),
        };
        input.update_before(old.iter().map(|it| (it.kind, &*it.text)));
        input.update_after(new.iter().map(|it| (it.kind, &*it.text)));
        let diff = Diff::compute(Algorithm::Myers, &input);
        let widen = |it: Range<u32>| it.start as usize..it.end as usize;
        let hunks: Vec<_> =
            diff.hunks().map(|it| Hunk { old: widen(it.before), new: widen(it.after) }).collect();
        let kept_old = (0..old.len()).filter(|&it| !diff.is_removed(it as u32));
        let mut kept = kept_old.zip((0..new.len()).filter(|&it| !diff.is_added(it as u32)));
        let has_moved = |&(from, to): &(usize, usize)| {
            matches!(new[to].kind, Kind::Code | Kind::Directive)
                && old[from].number != new[to].number
        };
        let first_moved = kept.find(has_moved).map(|it| it.1);
        let difference = Self { path: &edit.path, old, new, hunks, first_moved };
        difference.can_be_tried().then_some(difference)
    }

    pub fn shifts_code(&self) -> bool {
        self.first_moved.is_some()
    }

    pub fn is_only_of_comments(&self) -> bool {
        !self.shifts_code() && self.changed().all(|it| it.kind == Kind::Blank)
    }

    /// The macros whose definitions differ.
    pub fn macros(&self) -> impl Iterator<Item = &'a [u8]> {
        self.changed()
            .filter_map(|it| if let Kind::Macro(name) = it.kind { Some(name) } else { None })
    }

    /// Whether the new text has this name, other than in the definitions that differ.
    pub fn mentions(&self, name: &[u8]) -> bool {
        let is_own = |(index, line): &(usize, &Line<'_>)| {
            matches!(line.kind, Kind::Macro(_))
                && self.hunks.iter().any(|it| it.new.contains(index))
        };
        let mut naming = self.new.iter().enumerate().filter(|it| has_word(&it.1.text, name));
        naming.any(|it| !is_own(&it))
    }

    /// Each new definition of one of these macros, with its name.
    pub fn definitions(&self, poisoned: &BTreeSet<Vec<u8>>) -> Vec<(&'a [u8], &'a [u8])> {
        let added = self.hunks.iter().flat_map(|it| &self.new[it.new.clone()]);
        let named = added.filter_map(|it| {
            if let Kind::Macro(name) = it.kind { Some((name, it.whole)) } else { None }
        });
        named.filter(|it| poisoned.contains(it.0)).collect()
    }

    /// Whether it has `#line`, by which warnings name another file.
    pub fn renames_lines(&self) -> bool {
        self.old.iter().chain(&self.new).filter(|it| it.kind == Kind::Directive).any(|line| {
            let rest = line.text.split_once_str("#").map_or(&b""[..], |it| it.1.trim_ascii_start());
            rest.starts_with(b"line") || rest.first().is_some_and(u8::is_ascii_digit)
        })
    }

    /// The new text with an error at each line that differs, old or new. `None` if one is sure to be reached.
    pub fn variant(&self, poisoned: &BTreeSet<Vec<u8>>) -> Option<Vec<u8>> {
        let (mut text, mut depth, mut is_renumbered) = (Vec::new(), 0, false);
        let (mut hunks, guards) = (self.hunks.iter().peekable(), i32::from(self.has_guard()));
        let mut added = 0..0;
        for index in 0..=self.new.len() {
            let mut add = |line: &Line<'_>, is_changed: bool, is_old: bool| {
                depth += nesting(line);
                match line.kind {
                    Kind::If | Kind::Else | Kind::Endif => is_renumbered = false,
                    Kind::Blank if is_old => return Some(()),
                    Kind::Blank => {}
                    _ if is_changed && is_poisoned(line, poisoned) => return Some(()),
                    _ if is_changed => text.extend((depth > guards).then_some(b"#error\n")?),
                    Kind::Code | Kind::Directive
                        if self.first_moved.is_some_and(|it| it <= index) && !is_renumbered =>
                    {
                        text.extend(format!("#line {MOVED_LINE}\n").bytes());
                        is_renumbered = true;
                    }
                    _ => {}
                }
                if !is_old || matches!(line.kind, Kind::If | Kind::Else | Kind::Endif) {
                    text.extend(line.whole.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line.whole));
                    text.extend(
                        (!line.whole.is_empty() && !line.whole.ends_with(b"\n")).then_some(b'\n'),
                    );
                }
                Some(())
            };
            if let Some(hunk) = hunks.next_if(|it| it.new.start == index) {
                self.old[hunk.old.clone()].iter().try_for_each(|it| add(it, true, true))?;
                added = hunk.new.clone();
            }
            self.new.get(index).map_or(Some(()), |it| add(it, added.contains(&index), false))?;
        }
        Some(text)
    }

    fn changed(&self) -> impl Iterator<Item = &Line<'a>> {
        self.hunks
            .iter()
            .flat_map(|it| self.old[it.old.clone()].iter().chain(&self.new[it.new.clone()]))
    }

    fn can_be_tried(&self) -> bool {
        let is_whole = |lines: &[Line<'_>]| {
            let step = |depth: i32, line: &Line<'_>| {
                let is_inside = depth > 0 || !matches!(line.kind, Kind::Else | Kind::Endif);
                is_inside.then(|| depth + nesting(line))
            };
            lines.iter().try_fold(0, step) == Some(0)
        };
        let is_whole =
            |it: &Hunk| is_whole(&self.old[it.old.clone()]) && is_whole(&self.new[it.new.clone()]);
        let minds_numbers = |line: &Line<'_>| {
            matches!(line.kind, Kind::If | Kind::Else)
                && (line.text.replace("INLINE", "").contains_str("LINE")
                    || line.text.contains_str("COUNTER"))
        };
        let has_mark = |lines: &[Line<'_>]| {
            lines.first().is_some_and(|it| it.whole.starts_with(b"\xef\xbb\xbf"))
        };
        let moves_mark = self.hunks.first().is_some_and(|it| it.new.start == 0)
            && (has_mark(&self.old) || has_mark(&self.new));
        self.hunks.len() <= MAX_HUNKS
            && self.hunks.iter().all(|it| is_whole(it) && !self.may_change_warning(it))
            && !moves_mark
            && (self.hunks.is_empty() || !self.old.iter().chain(&self.new).any(minds_numbers))
            && (self.is_only_of_comments() || !self.renames_lines())
    }

    /// Whether a hunk may bring a warning of misleading indentation or of a wrong header guard, or
    /// part a comment on falling through from its label.
    fn may_change_warning(&self, hunk: &Hunk) -> bool {
        let (above, below) = (&self.new[..hunk.new.start], &self.new[hunk.new.end..]);
        let is_code = |it: &&Line<'_>| it.kind == Kind::Code;
        // A line that stands further left than two statements shows that they are apart.
        let loses_outdent = below.iter().find(is_code).is_some_and(|next| {
            let [old, new] =
                [&self.old[hunk.old.clone()], &self.new[hunk.new.clone()]].map(least_indentation);
            old < new && old < least_indentation(std::slice::from_ref(next))
        });
        let mut earlier = above.iter().filter(|it| it.kind != Kind::Blank);
        let follows_guard =
            earlier.next().is_some_and(|it| it.kind == Kind::If) && earlier.next().is_none();
        let has_macro = || {
            self.old[hunk.old.clone()]
                .iter()
                .chain(&self.new[hunk.new.clone()])
                .any(|it| matches!(it.kind, Kind::Macro(_)))
        };
        loses_outdent
            || (follows_guard && has_macro())
            || above.iter().rfind(is_code).is_some_and(|it| may_fall_through(&it.text))
    }

    /// Whether all of it is within the `#ifndef` that keeps it from being read twice.
    fn has_guard(&self) -> bool {
        let lines: Vec<_> = self.new.iter().filter(|it| it.kind != Kind::Blank).collect();
        let [first, Line { kind: Kind::Macro(name), .. }, inner @ .., _] = &lines[..] else {
            return false;
        };
        let stays_inside =
            |depth: i32, line: &&Line<'_>| Some(depth + nesting(line)).filter(|it| *it >= 0);
        first.kind == Kind::If
            && has_word(&first.text, name)
            && inner.iter().try_fold(0, stays_inside).is_some()
    }
}

/// In columns. A directive counts as not indented.
fn least_indentation(lines: &[Line<'_>]) -> usize {
    let width = |text: &[u8]| {
        let blanks = text.iter().take_while(|it| b" \t".contains(it));
        blanks.fold(0, |column, byte| if *byte == b'\t' { column / 8 * 8 + 8 } else { column + 1 })
    };
    let of_line = |line: &Line<'_>| match line.kind {
        Kind::Blank | Kind::Code => line.text.lines().filter(|it| !it.is_empty()).map(width).min(),
        _ => Some(0),
    };
    lines.iter().filter_map(of_line).min().unwrap_or(usize::MAX)
}

fn nesting(line: &Line<'_>) -> i32 {
    i32::from(line.kind == Kind::If) - i32::from(line.kind == Kind::Endif)
}

fn is_poisoned(line: &Line<'_>, poisoned: &BTreeSet<Vec<u8>>) -> bool {
    matches!(line.kind, Kind::Macro(name) if poisoned.contains(name))
}
