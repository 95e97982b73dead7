//! From runs of an instrumented program to a profile.

use crate::counts::Counts;
use crate::memo::{empty_directory, files_in};
use crate::tools::{Tools, output};
use crate::workload::Runner;
use crate::{Built, Work, raw_profile};
use anyhow::{Result, bail};
use hone_base::remove_tree;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

/// The name of a merged profile in its directory.
pub const COUNTS: &str = "counts.profdata";

/// Counters that are mapped onto the file, so they survive any exit, and `fork` shares them.
const MAPPED: &str = "%c%m.profraw";
/// Written at `exit`, with the targets of indirect calls, which mapped counters lack.
const AT_EXIT: &str = "%4m.profraw";

pub struct Trainer<'a> {
    pub tools: &'a Tools,
    pub runner: &'a Runner,
    pub built: &'a Built,
}

impl Trainer<'_> {
    /// Writes [`COUNTS`] in `directory`, and returns any warnings. With `wants_values` the work
    /// runs again to profile values too, and that profile is used if its counts agree with the
    /// first.
    pub fn count(&self, work: &Work, wants_values: bool, directory: &Path) -> Result<Vec<String>> {
        let (exact, mut warnings) = (directory.join(COUNTS), Vec::new());
        let (counts, damaged) = match self.gather(work, MAPPED, &exact)? {
            // A newer LLVM may write mapped counters in a form that hone cannot complete.
            (counts, 1..) if counts.0.is_empty() => self.gather(work, AT_EXIT, &exact)?,
            gathered => gathered,
        };
        let text = work.text();
        if counts.total() == 0.0 {
            let cause = match (damaged, work.runs_the_program()) {
                (1.., _) => "each profile that it wrote is empty or damaged",
                (0, false) => "it has no {}, which stands for the program",
                (0, true) => {
                    "it did not run the program, or ran it without the variable LLVM_PROFILE_FILE or the right to write there"
                }
            };
            bail!("the command `{text}` left no profile: {cause}");
        }
        warnings.extend((damaged > 0).then(|| {
            format!(
                "`{text}` left empty or damaged profiles, and {damaged} of its files are not used"
            )
        }));
        if wants_values {
            let richer = directory.join("richer.profdata");
            if self.gather(work, AT_EXIT, &richer)?.0.agrees_with(&counts) {
                fs::rename(&richer, &exact)?;
            }
            remove_tree(&richer);
        }
        Ok(warnings)
    }

    /// Also returns how many raw profiles were damaged.
    fn gather(&self, work: &Work, pattern: &str, merged: &Path) -> Result<(Counts, usize)> {
        let raw = merged.with_extension("raw");
        empty_directory(&raw)?;
        let profile = raw.join(pattern);
        let run = self.runner.run(work, self.built, Some(profile.as_ref()), self.runner.limit)?;
        if let Some(failure) = run.failure() {
            bail!("with the instrumented program, the command `{}` {failure}", work.text());
        }
        let (mut sound, mut damaged) = (Vec::new(), 0);
        for file in files_in(&raw) {
            let content = fs::read(&file).unwrap_or_default();
            // Other programs that the command runs may heed the variable, and count in their own way.
            if raw_profile::is_from_front_end(&content) {
                continue;
            } else if let Some(values) =
                raw_profile::missing_values(&content).filter(|_| pattern == MAPPED)
            {
                hone_base::publish(&file, &[&content[..], &values].concat())?;
            }
            let is_empty = content.is_empty();
            match !is_empty
                && output(self.tools.command("llvm-profdata")?.arg("show").arg(&file)).is_ok()
            {
                true => sound.push(file),
                false => damaged += 1,
            }
        }
        let counts = match sound.is_empty() {
            true => Counts::default(),
            false => {
                merge(self.tools, &sound, merged).and_then(|()| Counts::read(self.tools, merged))?
            }
        };
        remove_tree(&raw);
        Ok((counts, damaged))
    }

    /// Runs a program that BOLT has instrumented. `raw` has each binary's directory of profiles.
    /// For each binary that ran, they are merged into a file in `directory` that is named by its
    /// index.
    pub fn trace(&self, work: &Work, raw: &[PathBuf], directory: &Path) -> Result<()> {
        raw.iter().try_for_each(|it| empty_directory(it))?;
        if let Some(failure) = self.runner.run(work, self.built, None, self.runner.limit)?.failure()
        {
            bail!("with BOLT's instrumentation, the command `{}` {failure}", work.text());
        }
        for (index, raw) in raw.iter().enumerate() {
            // A process that is ended while it writes leaves half a line.
            let is_whole = |file: &PathBuf| fs::read(file).is_ok_and(|it| it.ends_with(b"\n"));
            let whole: Vec<_> = files_in(raw).into_iter().filter(is_whole).collect();
            if !whole.is_empty() {
                merge_traces(self.tools, &whole, &directory.join(index.to_string()))?;
            }
            empty_directory(raw)?;
        }
        Ok(())
    }
}

pub fn merge(tools: &Tools, profiles: &[PathBuf], merged: &Path) -> Result<()> {
    // A plain argument with a comma in it is taken for a weight and a file.
    let weighted = |it: &PathBuf| [OsStr::new("-weighted-input=1,"), it.as_ref()].join("".as_ref());
    let mut command = tools.command("llvm-profdata")?;
    command.args(["merge", "-num-threads=1", "-o"]).arg(merged);
    output(command.args(profiles.iter().map(weighted))).map(drop)
}

pub fn merge_traces(tools: &Tools, traces: &[PathBuf], merged: &Path) -> Result<()> {
    // There may be too many for a command line.
    let gathered = merged.with_added_extension("parts");
    empty_directory(&gathered)?;
    for (index, trace) in traces.iter().enumerate() {
        let part = gathered.join(index.to_string());
        fs::hard_link(trace, &part).or_else(|_| fs::copy(trace, &part).map(drop))?;
    }
    // `merge-fdata` splits a path at each comma, so it runs inside the directory.
    let text = output(tools.command("merge-fdata")?.current_dir(&gathered).arg("."));
    remove_tree(&gathered);
    let text = text?;
    // `merge-fdata` prints in hash order. Sorting keeps a committed profile from changing
    // needlessly.
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.sort_by_key(|line| (line.starts_with(|c: char| c.is_ascii_digit()), *line));
    Ok(fs::write(merged, lines.concat())?)
}
