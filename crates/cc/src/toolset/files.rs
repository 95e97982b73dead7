//! The files that decide what a compiler makes.

use super::{Family, Toolset};
use crate::response_file;
use crate::search::find_program;
use bstr::ByteSlice;
use hone_base::{Environment, path};
use std::path::PathBuf;
use std::process::{Command, Stdio};

impl Toolset {
    /// The real paths of the drivers, of the programs that they run to compile, and of the libraries
    /// and files of flags that belong to those. They are found through any wrapper.
    pub fn files(&self, environment: &Environment) -> Vec<PathBuf> {
        let mut files = vec![self.program.clone()];
        for (command, language) in [(&self.cc, "c"), (&self.cxx, "c++")] {
            files.extend(
                command
                    .iter()
                    .filter(|it| !it.starts_with('-'))
                    .filter_map(|it| find_program(it, environment)),
            );
            if let (Some((program, rest)), true) =
                (command.split_first(), self.family != Family::Zig)
            {
                let mut driver = Command::new(program);
                driver.args(rest).args(&self.flags).env("LC_ALL", "C").stdin(Stdio::null());
                driver.args(["-###", "-c", "-x", language, "/dev/null", "-o", "/dev/null"]);
                let printed = driver.output().map(|it| it.stderr).unwrap_or_default();
                files.extend(printed.lines().filter_map(|it| named_file(it, environment)));
            }
        }
        let mut files: Vec<_> = files.iter().filter_map(|it| it.canonicalize().ok()).collect();
        let is_clang = |it: &&PathBuf| {
            it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"clang"))
        };
        let is_llvms = |it: &PathBuf| {
            ["/libLLVM", "/libclang"].iter().any(|name| path::to_bytes(it).contains_str(name))
        };
        if let Some(clang) = files.iter().find(is_clang) {
            let mut clang = Command::new(clang);
            let listed = clang.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").output();
            let listed = listed.map(|it| it.stdout).unwrap_or_default();
            files.extend(loaded_libraries(&listed).filter(is_llvms));
        }
        files.sort();
        files.dedup();
        files
    }
}

/// The shared libraries in what the dynamic loader prints under `LD_TRACE_LOADED_OBJECTS`.
pub fn loaded_libraries(text: &[u8]) -> impl Iterator<Item = PathBuf> {
    text.lines().filter_map(|line| {
        Some(path::from_bytes(line.split_once_str(" => ")?.1.rsplit_once_str(" (")?.0).to_owned())
    })
}

/// The program or file of flags that a line of `-###` output names. Commands start with a space.
fn named_file(line: &[u8], environment: &Environment) -> Option<PathBuf> {
    let mut starts = ["Configuration file: ", "Reading specs from "].into_iter();
    match starts.find_map(|it| line.strip_prefix(it.as_bytes())) {
        Some(file) => Some(path::from_bytes(file).into()),
        None => find_program(
            path::from_bytes(response_file::split(line.strip_prefix(b" ")?).first()?),
            environment,
        ),
    }
}
