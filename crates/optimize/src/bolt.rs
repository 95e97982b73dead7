//! BOLT as a step after a link. The program is then where the project expects it, so tests,
//! installs and any later steps of the link get the rewritten one.

use crate::elf::Binary;
use crate::layout::TUNING_DIRECTORY;
use crate::tools::{self, Tools, last_lines};
use anyhow::{Context, Result, bail, ensure};
use hone_base::{Digest, OrCannot, path, publish, publish_link};
use hone_cc::{Invocation, ListedProgram};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The command of `hone` that calls [`run_step`].
pub const STEP: &str = "bolt-step";
/// A link to `hone` in the build directory, so that commands do not say where it is installed.
const PROGRAM: &str = "hone-bolt";

const OPTIMISING: &str = "-reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions \
    -split-all-cold -split-eh -icf=safe";
/// Without these, the output is padded by megabytes, and crashes after GNU `strip`.
const STRIPPABLE: &str = "-use-gnu-stack -no-huge-pages";

pub(crate) struct Step<'a> {
    pub tools: &'a Tools,
    pub task: Task<'a>,
}

pub(crate) enum Task<'a> {
    /// Each process leaves a profile in this directory, which must exist when it runs.
    Instrument(&'a Path),
    Optimize(&'a Path),
}

impl Step<'_> {
    /// `adopt` gives the name that a profile has in the build directory.
    pub fn arguments(&self, adopt: &mut dyn FnMut(&Path) -> Result<String>) -> Result<Vec<String>> {
        let text =
            |path: &Path| path.to_str().map(str::to_owned).context("BOLT needs paths in UTF-8");
        // BOLT looks for its runtime beside the path by which it is started, so resolve links.
        let bolt = text(&self.tools.find("llvm-bolt")?.canonicalize()?)?;
        let mut arguments = vec![text(&self.tools.find("llvm-strip")?)?, bolt];
        match self.task {
            Task::Instrument(directory) => arguments.extend([
                "-instrument".into(),
                format!("-instrumentation-file={}/process", text(directory)?),
                "-instrumentation-file-append-pid".into(),
                // Without `-v=1`, BOLT does not name the functions that it skips.
                "-v=1".into(),
            ]),
            Task::Optimize(profile) => {
                arguments.push(format!("-data={}", adopt(profile)?));
                let options = OPTIMISING.split_whitespace().chain(STRIPPABLE.split_whitespace());
                arguments.extend(options.map(str::to_owned));
            }
        }
        Ok(arguments)
    }
}

pub(crate) fn instruments(arguments: &[String]) -> bool {
    arguments.iter().any(|it| it == "-instrument")
}

/// Lets a link with the step be traced and cached.
pub fn generator() -> ListedProgram {
    ListedProgram { program: PROGRAM.into(), variables: Some(Vec::new()) }
}

pub(crate) fn provide_step() -> Result<()> {
    let (link, own) = (Path::new(TUNING_DIRECTORY).join(PROGRAM), std::env::current_exe()?);
    let own = own.with_file_name("hone").canonicalize().unwrap_or(own);
    if fs::read_link(&link).ok().as_ref() != Some(&own) {
        publish_link(&link, &own).or_cannot("make the link", &link)?;
    }
    Ok(())
}

pub(crate) fn link_flags(link: &Invocation<'_>) -> Vec<&'static str> {
    let mut linkers = link.arguments.iter().filter(|it| it.starts_with(b"-fuse-ld="));
    let spare_header =
        linkers.next_back().is_some_and(|it| it.ends_with(b"lld")).then_some("-Wl,-z,wxneeded");
    ["-Wl,--emit-relocs"].into_iter().chain(spare_header).collect()
}

pub(crate) fn step_command(arguments: &[String], binary: &Path, strips: bool) -> Vec<OsString> {
    let own = [format!("{TUNING_DIRECTORY}/{PROGRAM}"), STEP.into(), "--".into()];
    let own =
        own.into_iter().chain([if strips { "strip" } else { "keep" }.into()]).map(OsString::from);
    own.chain([binary.into()]).chain(arguments.iter().map(Into::into)).collect()
}

/// Rewrites a binary in place. What BOLT says goes to a log, unless it fails.
pub fn run_step(arguments: &[OsString]) -> Result<()> {
    let [symbols, binary, strip, bolt, options @ ..] = arguments else {
        bail!("{STEP} is for hone's own use")
    };
    let (log, binary) = (log_of(binary.as_ref()), Path::new(".").join(binary));
    let (original, rewritten) = (Binary::read(&binary)?, binary.with_added_extension("bolt-new"));
    let mut command = Command::new(bolt);
    command.arg(&binary).arg("-o").arg(&rewritten).args(options);
    // With threads its warnings run into each other, and its output may differ from run to run.
    command.arg("-no-threads");
    command.args(original.has_section(".debug_info").then_some("-update-debug-sections"));
    let mut rewrite = || {
        let result = command.output().context("cannot run llvm-bolt")?;
        let said = last_lines(&result.stderr);
        ensure!(result.status.success(), "llvm-bolt failed ({}){said}", result.status);
        let warnings: BTreeSet<_> = bstr::ByteSlice::lines(&result.stderr[..]).collect();
        publish(&log, &bstr::join("\n", warnings))?;
        let mut new = Binary::read(&rewritten)?;
        new.restore_stack_header(&original)
            .context("BOLT would leave the stack executable; link with lld")?;
        fs::write(&rewritten, new.0)?;
        if symbols == "strip" {
            tools::output(Command::new(strip).arg(&rewritten))?;
        }
        anyhow::Ok(fs::rename(&rewritten, &binary)?)
    };
    rewrite().inspect_err(|_| drop([&rewritten, &binary].map(fs::remove_file)))
}

/// Why BOLT cannot rewrite this program here.
pub(crate) fn obstacle(program: &Binary, tools: &Tools) -> Option<String> {
    if let Some(format) = program.foreign_format() {
        return Some(format!("BOLT rewrites only ELF, and the program is {format}"));
    } else if !program.is_for_this_machine() {
        return Some("BOLT's instrumentation is only for this machine's architecture".into());
    }
    check_installed(tools).err().map(|it| it.to_string())
}

pub fn check_installed(tools: &Tools) -> Result<()> {
    ["llvm-bolt", "merge-fdata", "llvm-strip"].iter().try_for_each(|it| tools.find(it).map(drop))
}

/// The functions that ran, according to `profile`, and whose jumps BOLT could not follow. Those
/// that were called most come first.
pub(crate) fn skipped_functions(build: &Path, binary: &Path, profile: &str) -> Vec<String> {
    let mut calls = HashMap::<_, u64>::new();
    for line in profile.lines() {
        if let [_, _, _, _, callee, _, _, count] = line.split(' ').collect::<Vec<_>>()[..] {
            *calls.entry(bare(callee)).or_default() += count.parse().unwrap_or(0);
        }
    }
    let log = fs::read_to_string(build.join(log_of(binary))).unwrap_or_default();
    let named = log
        .lines()
        .filter_map(|line| line.split_once("failed to post-process indirect branches for "));
    // Every program has the C runtime's two `register_tm_clones` functions, so leave them out.
    let is_notable =
        |name: &&str| calls.contains_key(name) && !name.ends_with("register_tm_clones");
    let mut names: Vec<_> = named.map(|it| bare(it.1)).filter(is_notable).collect();
    names.sort_by_key(|name| (std::cmp::Reverse(calls[name]), *name));
    names.dedup();
    names.into_iter().map(str::to_owned).collect()
}

/// Without what BOLT and ThinLTO add to tell local functions apart.
fn bare(name: &str) -> &str {
    name.split(['/', '(', '.']).next().unwrap_or(name)
}

fn log_of(binary: &Path) -> PathBuf {
    format!("{TUNING_DIRECTORY}/bolt-{}.log", Digest::of(path::to_bytes(binary)).short()).into()
}
