//! What `clang -###` says that it would run. Staging that line, not the driver's, leaves the
//! choice of start-up files, libraries and LTO options to Clang.

use crate::declined::{Declined, Staged, decline};
use bstr::ByteSlice;
use hone_cc::{OLDEST_STAGED_LLVM, major_version, response_file};
use hone_graph::path;
use std::path::PathBuf;

pub struct DriverOutput {
    pub version: u32,
    pub linker: PathBuf,
    pub arguments: Vec<Vec<u8>>,
    /// The driver is not run again, so they are ours to show.
    pub warnings: String,
}

impl DriverOutput {
    pub fn parse(text: &[u8]) -> Staged<Self> {
        let (jobs, remarks): (Vec<_>, Vec<_>) =
            text.lines_with_terminator().partition(|line| line.starts_with(b" \""));
        if remarks.iter().any(|line| line.contains_str("error: ")) {
            // The unchanged link is about to give the same error.
            return Err(Declined::NotThinLto);
        }
        let [job] = jobs[..] else {
            return decline("its command does more than link; compile in a command of its own");
        };
        let Some(version) =
            major_version(text, "clang version ").filter(|&version| version >= OLDEST_STAGED_LLVM)
        else {
            return Err(Declined::Toolchain(format!(
                "staging needs Clang {OLDEST_STAGED_LLVM} or later"
            )));
        };
        if !job.trim_ascii_end().ends_with(b"\"") {
            return decline("one of its arguments holds a newline");
        }
        let mut arguments = response_file::split(job);
        let linker = path::from_bytes(&arguments.remove(0)).to_owned();
        let is_named = |name: &str| {
            linker.file_name().is_some_and(|own| path::to_bytes(own).starts_with_str(name))
        };
        if is_named("ld64") {
            return Err(Declined::Toolchain("only ELF links are staged".into()));
        }
        if !is_named("ld.lld")
            && !linker
                .canonicalize()
                .is_ok_and(|real| real.ends_with("lld") || real.ends_with("ld.lld"))
        {
            return Err(Declined::Toolchain(format!(
                "the linker is {}, not lld; add -fuse-ld=lld",
                linker.display()
            )));
        }
        let warnings = remarks
            .iter()
            .filter(|line| line.contains_str("warning: "))
            .map(|line| line.to_str_lossy())
            .collect();
        Ok(Self { version, linker, arguments: response_file::expand(arguments), warnings })
    }
}

/// The shared libraries in what the dynamic loader prints under `LD_TRACE_LOADED_OBJECTS`.
pub fn loaded_libraries(text: &[u8]) -> impl Iterator<Item = PathBuf> {
    text.lines().filter_map(|line| {
        Some(path::from_bytes(line.split_once_str(" => ")?.1.rsplit_once_str(" (")?.0).to_owned())
    })
}
