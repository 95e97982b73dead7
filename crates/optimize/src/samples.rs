//! From a recording of `perf` to profiles for Clang and for BOLT.
//!
//! Only the sampled addresses are used, since few virtual machines can record branches.

use crate::elf::Binary;
use crate::tools::{Tools, output};
use anyhow::{Context, Result, bail, ensure};
use hone_base::Environment;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub struct Recording {
    /// For each recorded file, the samples at each of its offsets.
    pub files: BTreeMap<PathBuf, BTreeMap<u64, u64>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Frame {
    function_name: String,
    line: u32,
    start_line: u32,
}

/// A function, or one copy of it that was inlined. A place is a line, counted from its start.
#[derive(Default)]
struct Sampled {
    total: u64,
    places: BTreeMap<u32, u64>,
    inlined: BTreeMap<(u32, String), Sampled>,
}

impl Recording {
    pub fn read_all(file: &Path, environment: &Environment) -> Result<Self> {
        let mut command = Command::new(perf(environment)?);
        command.args(["script", "-f", "-G", "-F", "ip,dso", "--show-mmap-events", "-i"]).arg(file);
        let script = output(command.stdin(Stdio::null()))
            .with_context(|| format!("cannot read the recording {}", file.display()))?;
        Ok(Self::parse(&script))
    }

    /// Reads the samples of files that have the names of `binaries`, in any directory.
    pub fn read(file: &Path, binaries: &[PathBuf], environment: &Environment) -> Result<Self> {
        let mut all = Self::read_all(file, environment)?;
        let seen: BTreeSet<_> = all.files.keys().map(|it| it.display().to_string()).collect();
        all.files
            .retain(|recorded, _| binaries.iter().any(|it| it.file_name() == recorded.file_name()));
        ensure!(
            !all.files.is_empty(),
            "the recording {} has no samples of a program called {}{}",
            file.display(),
            binaries[0].file_name().unwrap_or_default().display(),
            seen.iter().take(8).map(|it| format!("\n    it has some of {it}")).collect::<String>()
        );
        Ok(all)
    }

    fn parse(script: &str) -> Self {
        let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let mapping = |line| {
            let (start, rest) = str::split_once(line, ": [")?.1.split_once('(')?;
            let (len, rest) = rest.split_once(") @ ")?;
            let file = rest.split_once("]: ")?.1.split_once(' ')?.1;
            Some((file, hex(start)?, hex(len)?, hex(rest.split([' ', ']']).next()?)?))
        };
        let (mut mappings, mut files) =
            (HashMap::<_, Vec<_>>::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for line in script.lines().map(str::trim) {
            if line.starts_with("PERF_RECORD_MMAP") {
                mapping(line).into_iter().for_each(|it| mappings.entry(it.0).or_default().push(it));
            } else if let Some((address, file)) = line.split_once(" (")
                && let (Some(address), Some(file)) = (hex(address), file.strip_suffix(')'))
                && let Some((_, start, _, offset)) = mappings
                    .get(file)
                    .and_then(|all| all.iter().rfind(|it| address.wrapping_sub(it.1) < it.2))
            {
                let samples = files.entry(file.into()).or_default();
                *samples.entry(address - start + offset).or_default() += 1;
            }
        }
        Self { files }
    }

    /// Writes a sample profile as text. `Err` inside says why the recording cannot give one.
    pub fn write_for_clang(&self, tools: &Tools, profile: &Path) -> Result<Result<(), String>> {
        #[derive(Deserialize)]
        struct Answer {
            #[serde(rename = "Symbol", default)]
            frames: Vec<Frame>,
        }

        let mut functions = BTreeMap::<String, Sampled>::new();
        for (file, samples) in &self.files {
            let binary = Binary::read(file).context("the recorded program must still be there")?;
            let locate = |(&offset, &count)| Some((binary.address_of(offset)?, count));
            let samples: Vec<_> = samples.iter().filter_map(locate).collect();
            let addresses: String = samples.iter().map(|it| format!("{:#x}\n", it.0)).collect();
            fs::write(profile, addresses)?;
            let mut command = tools.command("llvm-symbolizer")?;
            command.args(["--output-style=JSON", "--no-demangle", "--no-debuginfod", "--obj"]);
            let answers = output(command.arg(file).stdin(fs::File::open(profile)?))?;
            for (answer, (_, count)) in answers.lines().zip(samples) {
                let frames = serde_json::from_str::<Answer>(answer)?.frames;
                let has_lines =
                    frames.iter().all(|it| it.start_line > 0 && it.line >= it.start_line);
                if has_lines && let Some(outermost) = frames.last() {
                    let function = functions.entry(outermost.function_name.clone()).or_default();
                    function.add(&frames, count);
                }
            }
        }
        let mut text = String::new();
        for (name, function) in &functions {
            writeln!(text, "{name}:{}:0", function.total)?;
            function.write(&mut text, 1)?;
        }
        fs::write(profile, text)?;
        Ok(if functions.is_empty() {
            Err("the recorded program has no debug information; record one built with -g".into())
        } else {
            Ok(())
        })
    }

    /// Writes nothing for a binary that has no samples.
    pub fn write_for_bolt(
        &self,
        tools: &Tools,
        recording: &Path,
        binary: &Path,
        profile: &Path,
    ) -> Result<()> {
        let Some(recorded) = self.files.keys().find(|it| it.file_name() == binary.file_name())
        else {
            return Ok(());
        };
        let content = Binary::read(recorded)?;
        if !content.has_section(".symtab") || content.has_section(".note.bolt_info") {
            bail!("the recorded {} is stripped, or BOLT's own work", recorded.display());
        }
        let mut command = tools.command("perf2bolt")?;
        command.arg(recorded).args(["-nl", "-p"]).arg(recording).arg("-o").arg(profile);
        output(&mut command).map(drop)
    }
}

pub fn perf(environment: &Environment) -> Result<PathBuf> {
    hone_cc::find_program("perf", environment)
        .context("there is no perf; on Debian, `apt-get install linux-perf`")
}

impl Sampled {
    /// The last frame is this function's.
    fn add(&mut self, frames: &[Frame], count: u64) {
        let Some((own, inner)) = frames.split_last() else { return };
        // The format has sixteen bits for a line.
        let place = (own.line - own.start_line) & 0xffff;
        self.total += count;
        match inner.last() {
            Some(callee) => {
                let call = (place, callee.function_name.clone());
                self.inlined.entry(call).or_default().add(inner, count)
            }
            None => *self.places.entry(place).or_default() += count,
        }
    }

    fn write(&self, text: &mut String, depth: usize) -> std::fmt::Result {
        for (line, count) in &self.places {
            writeln!(text, "{:depth$}{line}: {count}", "")?;
        }
        for ((line, name), callee) in &self.inlined {
            writeln!(text, "{:depth$}{line}: {name}:{}", "", callee.total)?;
            callee.write(text, depth + 1)?;
        }
        Ok(())
    }
}
