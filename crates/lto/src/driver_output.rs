//! What `clang -###` says that it would run. Staging that line, not the driver's, leaves the
//! choice of start-up files, libraries and LTO options to Clang.

use crate::declined::{Declined, Staged, decline};
use crate::linker_line::{Arguments, Linker};
use bstr::ByteSlice;
use hone_base::path;
use hone_cc::{OLDEST_STAGED_LLVM, major_version, response_file};
use std::path::Path;

pub struct DriverOutput {
    pub version: u32,
    /// More than one for a universal output.
    pub links: Vec<(Linker, Arguments)>,
    /// What comes after them: `lipo` and `dsymutil`.
    pub later_commands: Vec<Arguments>,
    /// The driver's warnings. It is not run again, so hone must print them.
    pub warnings: String,
}

impl DriverOutput {
    pub fn parse(text: &[u8]) -> Staged<Self> {
        let (jobs, remarks): (Vec<_>, Vec<_>) =
            text.lines_with_terminator().partition(|line| line.starts_with(b" \""));
        if jobs.is_empty() || remarks.iter().any(|line| line.contains_str("error: ")) {
            // The unchanged link is about to give the same error.
            return Err(Declined::NotThinLto);
        }
        let Some(version) =
            major_version(text, "clang version ").filter(|&version| version >= OLDEST_STAGED_LLVM)
        else {
            return Err(Declined::Toolchain(format!(
                "staging needs Clang {OLDEST_STAGED_LLVM} or later"
            )));
        };
        if !jobs.iter().all(|job| job.trim_ascii_end().ends_with(b"\"")) {
            return decline("one of its arguments holds a newline");
        }
        let mut jobs: Vec<_> = jobs.into_iter().map(response_file::split).collect();
        if jobs.iter().any(|job| job.get(1).is_some_and(|first| first.starts_with(b"-cc1"))) {
            return decline("its command does more than link; compile in a command of its own");
        }
        let is_later = |job: &Arguments| {
            ["lipo", "dsymutil"].iter().any(|name| path::split(&job[0]).1.contains_str(name))
        };
        let later_commands = jobs.split_off(jobs.iter().position(is_later).unwrap_or(jobs.len()));
        let links = jobs.into_iter().map(|job| Ok((linker_of(path::from_bytes(&job[0]))?, job)));
        let warnings = remarks.iter().filter(|line| line.contains_str("warning: "));
        let warnings = warnings.map(|line| line.to_str_lossy()).collect();
        Ok(Self { version, links: links.collect::<Staged<_>>()?, later_commands, warnings })
    }
}

/// Tells the linker by its name. The thin link checks that later.
fn linker_of(program: &Path) -> Staged<Linker> {
    let real = program.canonicalize().unwrap_or_default();
    let [own, real] = [program, &real].map(|file| path::split(path::to_bytes(file)).1);
    if own.starts_with(b"ld64.lld") {
        Ok(Linker::MachO)
    } else if own.starts_with(b"ld.lld") || real == b"lld" || real == b"ld.lld" {
        Ok(Linker::Lld)
    } else if real.ends_with(b"ld.bfd") || real == b"ld" || real.ends_with(b"-ld") {
        Ok(Linker::Gnu)
    } else {
        Err(Declined::Toolchain(format!(
            "the linker is {}, neither lld nor GNU ld; add -fuse-ld=lld",
            program.display()
        )))
    }
}
